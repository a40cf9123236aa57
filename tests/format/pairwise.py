"""The first release's comparison of locks, one pair at a time. The index must give the same answers."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import takewhile
from typing import NamedTuple

from gitledger.format.paths import ANY_DEPTH, fold, is_glob, literal


class _Shape(NamedTuple):
    names: tuple[str, ...]
    stem: tuple[str, ...]
    """The names before the first wildcard."""

    @property
    def is_file(self) -> bool:
        return len(self.stem) == len(self.names)


def covers(lock: str, path: str) -> bool:
    """Whether holding the lock permits changing the file."""
    return _could_match_both(_shape(lock).names, _shape(literal(path)).names)


def conflict(one: str, other: str) -> bool:
    """Whether some path matches both locks, or one is a file where the other needs a directory."""
    a, b = _shape(one), _shape(other)
    if any(file.is_file and rest.stem[: len(file.names)] == file.names for file, rest in ((a, b), (b, a))):
        return True
    return not (a.is_file and b.is_file) and _could_match_both(a.names, b.names)


def within(lock: str, wider: str) -> bool:
    """Whether `wider` certainly covers all that `lock` does."""
    inner, outer = _shape(lock), _shape(wider)
    if inner.is_file:
        return covers(wider, lock)
    is_subtree = outer.names == (*outer.stem, ANY_DEPTH)
    return inner == outer or (is_subtree and inner.stem[: len(outer.stem)] == outer.stem)


def in_order(found, lock):
    deepest = len(_shape(lock).stem) + 1
    return sorted(found, key=lambda entry: min(len(_shape(entry[0]).stem), deepest))


@cache
def _shape(lock: str) -> _Shape:
    names = tuple(name or ANY_DEPTH for name in fold(lock).split("/"))
    return _Shape(names, tuple(takewhile(lambda name: not is_glob(name), names)))


def _could_match_both(a: Sequence[str], b: Sequence[str]) -> bool:
    return _intersect(a, b, ANY_DEPTH, _one_name_fits_both)


def _one_name_fits_both(a: str, b: str) -> bool:
    if not is_glob(a) and not is_glob(b):
        return a == b
    return _intersect(a, b, "*", lambda x, y: x == y or "?" in (x, y))


def _intersect(a: Sequence[str], b: Sequence[str], star: str, fits: Callable[[str, str], bool]) -> bool:
    """Whether one sequence matches two patterns, in which `star` stands for any run of items."""
    seen = {(0, 0)}
    pending = [(0, 0)]
    while pending:
        i, j = pending.pop()
        if i == len(a) and j == len(b):
            return True
        x, y = a[i] if i < len(a) else None, b[j] if j < len(b) else None
        if star in (x, y):
            steps = [(i + 1, j)] * (x is not None) + [(i, j + 1)] * (y is not None)
        else:
            steps = [(i + 1, j + 1)] if x is not None and y is not None and fits(x, y) else []
        pending += [step for step in steps if step not in seen]
        seen.update(steps)
    return False
