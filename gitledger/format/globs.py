"""Comparing one glob with many at once.

A glob is a pattern of names, in which `**` is the star; a name is a pattern of characters, in which `*` is.
At both levels we walk the query once, and keep for each position the set of patterns that can have got there.
A set is the bits of one integer, so a step costs little more for five thousand patterns than for one.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Sequence

ANY_DEPTH = "**"


def bits(numbers: Sequence[int]) -> int:
    if not numbers:
        return 0
    field = bytearray(max(numbers) // 8 + 1)
    for number in numbers:
        field[number // 8] |= 1 << number % 8
    return int.from_bytes(field, "little")


class _Patterns(ABC):
    star: str

    def __init__(self, patterns: Iterable[tuple[Sequence[str], Sequence[int]]]) -> None:
        """Each pattern comes with the numbers that stand for it in an answer."""
        self._columns: defaultdict[int, defaultdict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        ends: defaultdict[int, list[int]] = defaultdict(list)
        for pattern, numbers in patterns:
            ends[len(pattern)] += numbers
            for position, item in enumerate(pattern):
                self._columns[position][item] += numbers
        self._ends = {length: bits(numbers) for length, numbers in ends.items()}
        self._stars = {position: bits(column.pop(self.star, ())) for position, column in self._columns.items()}
        self._all = sum(self._ends.values())
        self._fits: dict[tuple[int, str], int] = {}

    def meeting(self, query: Sequence[str]) -> int:
        """The patterns for which something matches both them and the query."""
        if not self._all:
            return 0
        reached = {0: self._all}
        for item in query:
            if item == self.star:
                reached = self._past_anything(reached)
                continue
            reached = self._past(item, self._past_stars(reached))
            if not reached:
                return 0
        return sum(found & self._ends.get(position, 0) for position, found in self._past_stars(reached).items())

    @abstractmethod
    def _fitting(self, position: int, item: str) -> int:
        """The patterns whose item at the position is no star, and can be the same as this one."""

    def _past(self, item: str, reached: dict[int, int]) -> dict[int, int]:
        after: dict[int, int] = {}
        for position, found in reached.items():
            if position not in self._columns:
                continue
            if (position, item) not in self._fits:
                self._fits[position, item] = self._fitting(position, item)
            if staying := found & self._stars[position]:
                after[position] = after.get(position, 0) | staying
            if moving := found & self._fits[position, item]:
                after[position + 1] = after.get(position + 1, 0) | moving
        return after

    def _past_stars(self, reached: dict[int, int]) -> dict[int, int]:
        """A pattern's star may stand for nothing."""
        after = dict(reached)
        for position, moving in reached.items():
            while moving := moving & self._stars.get(position, 0):
                position += 1
                after[position] = after.get(position, 0) | moving
        return after

    def _past_anything(self, reached: dict[int, int]) -> dict[int, int]:
        """The query's star may stand for any stretch of a pattern."""
        after, moving = {}, 0
        for position in range(min(reached), len(self._columns) + 1):
            moving |= reached.get(position, 0)
            after[position] = moving
        return after


class _Names(_Patterns):
    star = "*"

    def _fitting(self, position: int, item: str) -> int:
        column = self._columns[position]
        if item == "?":
            return sum(map(bits, column.values()))
        return bits(column.get(item, ())) | bits(column.get("?", ()))


class Globs(_Patterns):
    star = ANY_DEPTH

    def __init__(self, patterns: Iterable[tuple[Sequence[str], Sequence[int]]]) -> None:
        super().__init__(patterns)
        self._names: dict[int, _Names] = {}

    def _fitting(self, position: int, item: str) -> int:
        if position not in self._names:
            self._names[position] = _Names(self._columns[position].items())
        return self._names[position].meeting(item)
