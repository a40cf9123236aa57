"""Locks: what one covers, and when two conflict.

A lock is a string relative to the repository root: a file (`src/a.py`), a directory (`src/`) or a glob (`src/**/*.py`).
`*` and `?` stay inside one name, `**` stands for any number of names, and everything else is literal.
"""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import takewhile
from typing import Generic, NamedTuple, TypeVar

from gitledger.errors import InputError
from gitledger.text import shorten

T = TypeVar("T")
MAX_PATH_LENGTH = 1024
ANY_DEPTH = "**"
# Private-use stand-ins for wildcards that are part of a real file's name.
_AS_LITERAL = str.maketrans("*?", "\U0010fffc\U0010fffd")


class _Shape(NamedTuple):
    names: tuple[str, ...]
    stem: tuple[str, ...]
    """The names before the first wildcard."""

    @property
    def is_file(self) -> bool:
        return len(self.stem) == len(self.names)


def fold(path: str) -> str:
    """The form in which two spellings of one name on macOS or Windows are equal."""
    if path.isascii():
        return path.lower()
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", path).casefold())


def is_glob(lock: str) -> bool:
    return "*" in lock or "?" in lock


def normalise(typed: str, folder: str = "") -> str:
    """The lock for a relative path as it was typed in `folder`, a directory of the repository."""
    text = unicodedata.normalize("NFC", typed).replace("\\", "/")
    if not text.strip():
        raise InputError("bad_path", "a path is empty", "name a file, a directory or a glob")
    if len(text) > MAX_PATH_LENGTH or any(char == "\0" or "\ud800" <= char <= "\udfff" for char in text):
        message = (
            f"{shorten(typed)!r} is no usable path: it must be valid Unicode of at most {MAX_PATH_LENGTH} characters"
        )
        raise InputError("bad_path", message, "lock its directory instead")
    names: list[str] = []
    for name in [*unicodedata.normalize("NFC", folder).split("/"), *text.split("/")]:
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


def distinct(locks: Iterable[str]) -> tuple[str, ...]:
    """The locks in their order, keeping the first spelling of each."""
    kept: dict[str, str] = {}
    for lock in locks:
        kept.setdefault(fold(lock), lock)
    return tuple(kept.values())


def as_lock(path: str) -> str:
    """A real file's path as a lock that matches that file alone, whatever its name holds."""
    return path.translate(_AS_LITERAL)


def covers(lock: str, path: str) -> bool:
    """Whether holding the lock permits changing the file."""
    return _could_match_both(_shape(lock).names, _shape(as_lock(path)).names)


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


class LockIndex(Generic[T]):
    """Locks with their owners, searchable without comparing against each one."""

    def __init__(self, entries: Iterable[tuple[str, T]]) -> None:
        self._at: dict[tuple[str, ...], list[tuple[str, T]]] = {}
        self._below: dict[tuple[str, ...], list[tuple[str, T]]] = {}
        for entry in entries:
            stem = _shape(entry[0]).stem
            self._at.setdefault(stem, []).append(entry)
            for depth in range(len(stem)):
                self._below.setdefault(stem[:depth], []).append(entry)

    def conflicting(self, lock: str) -> list[tuple[str, T]]:
        return [entry for entry in self._near(lock) if conflict(lock, entry[0])]

    def covering(self, path: str) -> list[tuple[str, T]]:
        return [entry for entry in self._near(as_lock(path)) if covers(entry[0], path)]

    def _near(self, lock: str) -> Iterator[tuple[str, T]]:
        stem = _shape(lock).stem
        for depth in range(len(stem) + 1):
            yield from self._at.get(stem[:depth], ())
        yield from self._below.get(stem, ())


@lru_cache(maxsize=16384)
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
