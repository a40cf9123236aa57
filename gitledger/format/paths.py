"""Locks: what one covers, and when two conflict.

A lock is a string relative to the repository root: a file (`src/a.py`), a directory (`src/`) or a glob (`src/**/*.py`).
`*` and `?` stay inside one name, `**` stands for any number of names, and everything else is literal.
"""

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import groupby, takewhile
from typing import Generic, NamedTuple, TypeVar

from gitledger.errors import InputError
from gitledger.format.unicode import composed, is_blank
from gitledger.format.unicode import fold as fold
from gitledger.text import shorten

# Comparing one glob with many at once.
#
# A glob is a pattern of names, in which `**` is the star; a name is a pattern of characters, in which `*` is.
# At both levels we walk the query once, and keep for each position the set of patterns that can have got there.
# A set is the bits of one integer, so a step costs little more for five thousand patterns than for one.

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


# Locks.

T = TypeVar("T")
MAX_PATH_LENGTH = 1024
MAX_STARS = 16
MAX_AFTER_WILDCARD = 160
# Private-use stand-ins for wildcards that are part of a real file's name.
_AS_LITERAL = str.maketrans("*?", "\U0010fffc\U0010fffd")


class _Shape(NamedTuple):
    names: tuple[str, ...]
    stem: tuple[str, ...]
    """The names before the first wildcard."""

    @property
    def is_file(self) -> bool:
        return len(self.stem) == len(self.names)

    @property
    def is_directory(self) -> bool:
        return self.names[len(self.stem) :] == (ANY_DEPTH,)

    @property
    def is_plain(self) -> bool:
        return self.is_file or self.is_directory


def is_glob(lock: str) -> bool:
    return "*" in lock or "?" in lock


def normalise(typed: str, folder: str = "") -> str:
    """The lock for a relative path as it was typed in `folder`, a directory of the repository."""
    text = composed(typed).replace("\\", "/")
    if is_blank(text):
        raise InputError("bad_path", "a path is empty", "name a file, a directory or a glob")
    if len(text) > MAX_PATH_LENGTH or any(char == "\0" or "\ud800" <= char <= "\udfff" for char in text):
        message = (
            f"{shorten(typed)!r} is no usable path: it must be valid Unicode of at most {MAX_PATH_LENGTH} characters"
        )
        raise InputError("bad_path", message, "lock its directory instead")
    names: list[str] = []
    for name in [*composed(folder).split("/"), *text.split("/")]:
        if text.startswith("/") or (name == ".." and not names):
            raise outside(typed)
        if name == ".." and names[-1] == ANY_DEPTH:
            raise InputError("bad_path", f"{typed!r} is ambiguous: '..' follows '**'", "write it without '..'")
        if name == "..":
            names.pop()
        elif name not in ("", "."):
            names.append(name)
    if ".git" in map(fold, names):
        raise InputError("bad_path", f"{typed!r} is inside .git, which no commit can change", "name a tracked path")
    is_directory = text.rpartition("/")[2] in ("", ".", "..")
    return "/".join(names) + ("/" if is_directory else "") if names else ANY_DEPTH


def outside(typed: str) -> InputError:
    return InputError("path_outside_repository", f"{typed!r} is outside the repository", "name a path inside it")


def check_globs(locks: Iterable[str]) -> None:
    """A glob costs each clone that compares it about the square of its length after the first wildcard."""
    for lock in filter(_is_too_complex, locks):
        message = (
            f"the glob {shorten(lock)!r} is too complex: it may have {MAX_STARS} stars, "
            f"and {MAX_AFTER_WILDCARD} characters after its first wildcard"
        )
        raise InputError("too_large", message, "lock a directory, or a simpler glob")


def _is_too_complex(lock: str) -> bool:
    if not is_glob(lock):
        return False
    rest = re.split("[*?]", lock, maxsplit=1)[1]
    return len(re.findall("[*]+", lock)) > MAX_STARS or len(rest) > MAX_AFTER_WILDCARD


def distinct(locks: Iterable[str]) -> tuple[str, ...]:
    """The locks in their order, keeping the first spelling of each."""
    kept: dict[str, str] = {}
    for lock in locks:
        kept.setdefault(fold(lock), lock)
    return tuple(kept.values())


def literal(path: str) -> str:
    """A real file's path as a pattern that matches that file alone, whatever its name holds."""
    return path.translate(_AS_LITERAL)


def as_lock(path: str) -> str:
    """A valid lock that covers a real file: the narrowest, since not every name can be a lock itself."""
    # In a lock a backslash separates names, as on Windows.
    lock = composed(literal(path)).replace("\\", "?")
    if is_blank(lock):
        lock = "?" * len(lock)
    if len(lock) <= MAX_PATH_LENGTH and not _is_too_complex(lock):
        return lock
    start = lock.partition("?")[0][: MAX_PATH_LENGTH - len("*/")]
    is_in_the_last_name = "/" not in lock[len(start) :]
    return start + ("*" if is_in_the_last_name else "*/")


class LockIndex(Generic[T]):
    """Locks with their owners, searchable without comparing against each one.

    Two locks conflict when some path matches both, or one is a file where the other needs a directory.
    """

    def __init__(self, entries: Iterable[tuple[str, T]]) -> None:
        self._entries = list(entries)
        self._shapes = [_shape(lock) for lock, _ in self._entries]
        self._plain_at: dict[tuple[str, ...], list[int]] = {}
        self._under: dict[tuple[str, ...], list[int]] = {}
        for number, shape in enumerate(self._shapes):
            if shape.is_plain:
                self._plain_at.setdefault(shape.stem, []).append(number)
            for depth in range(len(shape.stem) + 1):
                self._under.setdefault(shape.stem[:depth], []).append(number)

    @property
    def is_empty(self) -> bool:
        return not self._entries

    def conflicting(self, lock: str) -> list[tuple[str, T]]:
        shape = _shape(lock)
        return [self._entries[number] for number in self._in_order(self._conflicting(shape), shape)]

    def owners_in_the_way(self, lock: str) -> list[T]:
        """The owners of the conflicting locks. Of locks in a row with one owner, only the first is looked at."""
        shape = _shape(lock)
        numbers = self._in_order(self._conflicting(shape), shape, once_an_owner=True)
        return [self._entries[number][1] for number in numbers]

    def owners_around(self, lock: str) -> list[T]:
        """The owners of the locks that this one lies inside. Only their wildcards can match its own."""
        return [owner for _, owner in self.covering(lock + ANY_DEPTH if lock.endswith("/") else lock)]

    def covers(self, path: str) -> bool:
        return self._covering(_shape(literal(path))) != 0

    def covering(self, path: str) -> list[tuple[str, T]]:
        """The locks that permit changing the file."""
        shape = _shape(literal(path))
        return [self._entries[number] for number in self._in_order(self._covering(shape), shape)]

    def includes(self, lock: str) -> bool:
        """Whether one of the locks certainly covers all that this one does."""
        if self.is_empty:
            return False
        shape = _shape(lock)
        if shape.is_file:
            return self._covering(shape) != 0
        return shape in self._distinct or any(self._shapes[each].is_directory for each in self._plain_above(shape))

    def _conflicting(self, shape: _Shape) -> int:
        found = bits(self._plain_above(shape)) | self._globs.meeting(shape.names)
        if shape.is_plain:
            return found | bits(self._under.get(shape.stem, ()))
        return found | self._plain.meeting(shape.names)

    def _covering(self, shape: _Shape) -> int:
        found = self._globs.meeting(shape.names)
        if not shape.is_file:
            return found | self._plain.meeting(shape.names)
        above = self._plain_above(shape)
        return found | bits([each for each in above if self._shapes[each].is_directory or self._shapes[each] == shape])

    def _plain_above(self, shape: _Shape) -> list[int]:
        return [each for depth in range(len(shape.stem) + 1) for each in self._plain_at.get(shape.stem[:depth], ())]

    def _in_order(self, found: int, shape: _Shape, *, once_an_owner: bool = False) -> Iterator[int]:
        """From the root down to the shape's stem, and then the rest. An event lists its takeovers in this order."""
        if not found:
            return
        for level in [*self._by_depth[: len(shape.stem) + 1], found]:
            while left := found & level:
                first = left & -left
                number = first.bit_length() - 1
                yield number
                found &= ~(self._same_owner[number] if once_an_owner else first)

    @cached_property
    def _globs(self) -> Globs:
        return Globs((shape.names, [number]) for number, shape in enumerate(self._shapes) if not shape.is_plain)

    @cached_property
    def _plain(self) -> Globs:
        return Globs((shape.names, [number]) for number, shape in enumerate(self._shapes) if shape.is_plain)

    @cached_property
    def _distinct(self) -> set[_Shape]:
        return set(self._shapes)

    @cached_property
    def _by_depth(self) -> list[int]:
        levels: list[list[int]] = [[] for _ in range(max(len(shape.stem) for shape in self._shapes) + 1)]
        for number, shape in enumerate(self._shapes):
            levels[len(shape.stem)].append(number)
        return list(map(bits, levels))

    @cached_property
    def _same_owner(self) -> list[int]:
        found: list[int] = []
        for _, run in groupby(owner for _, owner in self._entries):
            length = len(list(run))
            found += [((1 << length) - 1) << len(found)] * length
        return found


def index_of(locks: Iterable[str]) -> LockIndex[None]:
    return LockIndex((lock, None) for lock in locks)


def _shape(lock: str) -> _Shape:
    return _shape_of_folded(fold(lock))


@lru_cache(maxsize=16384)
def _shape_of_folded(lock: str) -> _Shape:
    names = tuple(name or ANY_DEPTH for name in lock.split("/"))
    return _Shape(names, tuple(takewhile(lambda name: not is_glob(name), names)))
