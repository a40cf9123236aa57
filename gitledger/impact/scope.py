"""The files that a task's locks stand for at a commit, sorted by what can be said about them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from gitledger.format.paths import LockIndex, is_glob
from gitledger.git.commit_files import CommitFiles
from gitledger.impact.graph import is_vendored
from gitledger.impact.languages import language_of, suffix_of
from gitledger.impact.languages.javascript import COMPONENTS
from gitledger.impact.languages.node import MANIFEST

_PROSE = {".md", ".markdown", ".rst", ".adoc", ".txt", ".pdf", ".png", ".jpg", ".jpeg", ".gif", ".webp", ".svg", ".ico"}
_PROSE_NAMES = {"readme", "license", "licence", "copying", "notice", "authors", "changelog", ".gitignore"}
_MARKERS = {".gitkeep", ".keep", "py.typed"}
_BUILD_INPUT = re.compile(r"(requirements|constraints|cmakelists|runtime|robots).*\.txt$", re.IGNORECASE)
_IMPORTABLE = {".css", ".scss", ".sass", ".less", ".json"}


@dataclass
class Scope:
    sources: list[str] = field(default_factory=list)
    planned: list[str] = field(default_factory=list)
    """Source files, or patterns for them, that do not exist yet."""
    prose: list[str] = field(default_factory=list)
    assets: list[str] = field(default_factory=list)
    """Styles and JSON, which can be analysed only if a script imports them."""
    opaque: list[str] = field(default_factory=list)
    """For each of the rest, why it cannot be analysed."""


def covered(snapshot: CommitFiles, locks: Sequence[str]) -> dict[str, list[str]]:
    """The paths that each lock covers. A lock that was typed without its slash still covers a directory."""
    found: dict[str, list[str]] = {lock: [] for lock in locks}
    folders = [(lock + "/", lock) for lock in found if not lock.endswith("/") and not is_glob(lock)]
    index = LockIndex([*((lock, lock) for lock in found), *folders])
    for path in (*snapshot.files, *snapshot.links):
        for lock in {lock for _, lock in index.covering(path)}:
            found[lock].append(path)
    return found


def scope_of(snapshot: CommitFiles, locks: Sequence[str]) -> Scope:
    scope = Scope()
    by_lock = covered(snapshot, locks)
    for path in dict.fromkeys(path for lock, paths in by_lock.items() for path in paths or [lock]):
        link = next((link for link in snapshot.links if f"{path}/".startswith(f"{link}/")), None)
        exists, suffix = path in snapshot.files, suffix_of(path)
        if link:
            scope.opaque.append(f"{link} is {snapshot.links[link]}")
        elif language_of(path) and suffix not in COMPONENTS and not is_vendored(path):
            (scope.sources if exists else scope.planned).append(path)
        elif is_prose(path):
            scope.prose.append(path)
        elif exists and suffix in _IMPORTABLE and not MANIFEST.search(path):
            scope.assets.append(path)
        elif exists or (suffix and not is_glob(suffix)):
            scope.opaque.append(not_understood(path))
        else:
            scope.opaque.append(f"{path} matches no file, and does not say what kind of file it will hold")
    return scope


def is_prose(path: str) -> bool:
    name = path.rpartition("/")[2].lower()
    return name in _PROSE_NAMES | _MARKERS or (suffix_of(path) in _PROSE and not _BUILD_INPUT.search(path))


def not_understood(path: str) -> str:
    if is_vendored(path):
        return f"{path} is vendored, and vendored code is not read"
    return f"{path} is not Python, JavaScript, TypeScript, Go, Rust, Java, C#, C, C++, Ruby or PHP"
