"""The impact of changing a task's files, or some symbols, at one commit."""

import gc
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from gitledger.format.models import Impact
from gitledger.format.paths import LockIndex, fold, is_glob
from gitledger.format.policy import Policy
from gitledger.git.commit_files import CommitFiles
from gitledger.git.repository import Repository
from gitledger.impact.graph import DEPTH, Graph, is_vendored, matching, spread
from gitledger.impact.languages import LANGUAGES, language_of, suffix_of
from gitledger.impact.languages.javascript import COMPONENTS, MANIFEST
from gitledger.impact.syntax import Language, Target, folder_of, folders_above
from gitledger.impact.unseen import EMBEDDING, Unseen, hidden_by_flaws, read_as_data, risk_with, unseen
from gitledger.impact.users import FamilyCallers
from gitledger.text import count, printable, shorten

# The files that a task's locks stand for at a commit, sorted by what can be said about them.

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
    # Comparing beginnings first spares most of a large repository the index.
    beginnings = tuple(re.split(r"[^\w./-]", fold(lock))[0].rstrip("/") for lock in found)
    for path in (*snapshot.files, *snapshot.links):
        if not fold(path).startswith(beginnings):
            continue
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


# The analysis of those files.

LISTED = 50
# Python runs these for every file below their folder, though none imports them.
_ENCLOSING = ("__init__.py", "conftest.py")


def analyse(
    repository: Repository, commit: str, locks: Sequence[str], symbols: Sequence[str], policy: Policy
) -> Impact:
    """Count the dependants at depths 1 to 3: of the symbols, and of each lock that holds none of them."""
    analysis = _Analysis(repository, commit, locks)
    with collector_paused():
        if symbols:
            analysis.from_symbols(symbols)
        elif locks:
            analysis.from_files()
        else:
            analysis.causes.append("the task names no files")
    nearest = [printable(name) for level in analysis.levels for name in sorted(level)]
    direct, total = len(analysis.levels[0]), len(nearest)
    counted = total > 0 or not analysis.causes
    remarks = analysis.remarks
    if analysis.causes:
        remarks = [listed(analysis.causes, "; ")]
    elif analysis.doubts:
        remarks.insert(0, listed((doubt.reason for doubt in analysis.doubts), "; "))
    if analysis.causes and total:
        remarks.append(f"what could be analysed is {policy.risk_of(direct, total)} by itself")
    return Impact(
        risk="UNKNOWN" if analysis.causes else risk_with(policy, direct, total, analysis.doubts),
        source="auto",
        symbols=total if counted else None,
        direct=direct if counted else None,
        dependants=tuple(nearest[:LISTED]),
        targets=tuple(symbols),
        commit=commit,
        note=shorten(printable("; ".join(remarks)), 900) or None,
    )


@contextmanager
def collector_paused() -> Iterator[None]:
    """A graph is a great many small objects and no garbage, which the collector would search again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def listed(items: Iterable[str], separator: str = ", ") -> str:
    unique = list(dict.fromkeys(items))
    return separator.join(unique[:3]) + (f"{separator}and {len(unique) - 3:,} more" if len(unique) > 3 else "")


class _Analysis:
    def __init__(self, repository: Repository, commit: str, locks: Sequence[str]) -> None:
        self._home = repository.home
        self._snapshot = CommitFiles(repository, commit)
        self._locks = locks
        self._scope = scope_of(self._snapshot, locks)
        self._graphs: dict[str, Graph] = {}
        self.levels: list[set[str]] = [set() for _ in range(DEPTH)]
        self.causes: list[str] = []
        """Why the risk is UNKNOWN."""
        self.doubts: list[Unseen] = []
        """Why it is not LOW."""
        self.remarks: list[str] = []

    def from_files(self) -> None:
        scope = self._scope
        self.causes += scope.opaque
        loose = scope.assets + scope.prose
        for language in LANGUAGES:
            starts = [path for path in scope.sources + scope.planned if language_of(path) is language]
            if language in EMBEDDING:
                starts += [path for path in scope.assets + scope.prose if self._graph(language).dependants(path)]
            if starts:
                self._spread_files(self._graph(language), starts)
            loose = [path for path in loose if path not in starts]
        self.causes += [not_understood(path) for path in loose if path in scope.assets]
        self.doubts += filter(None, (read_as_data(self._snapshot, path) for path in loose))
        if scope.planned:
            self.remarks.append(f"not there yet: {listed(scope.planned)}")
        if loose:
            self.remarks.append(f"{count(len(loose), 'file')} of prose or images, taken to have no dependants")

    def _spread_files(self, graph: Graph, starts: list[str]) -> None:
        enclosing = {folder_of(path) for path in starts if path.rpartition("/")[2] in _ENCLOSING}
        below = [path for path in graph.summaries if enclosing and not enclosing.isdisjoint(folders_above(path))]
        levels = spread(starts, lambda paths: set[str]().union(*map(graph.dependants, paths)), below)
        self._doubt(graph, [Target(path) for path in starts], levels[0])
        for known, found in zip(self.levels, levels, strict=True):
            known |= found

    def from_symbols(self, symbols: Sequence[str]) -> None:
        found = [target for symbol in symbols for target in self._find(symbol)]
        for language in LANGUAGES:
            if starts := [target for target in found if language_of(target.path) is language]:
                graph = self._graph(language)
                levels = spread(starts, FamilyCallers(graph).of)
                self._doubt(graph, starts, {user.path for user in levels[0]})
                for known, users in zip(self.levels, levels, strict=True):
                    known |= set(map(spelled, users))
        # Naming a harmless symbol must not hide the task's other paths.
        index = LockIndex((lock, lock) for lock in self._locks)
        named = {lock for target in found for lock, _ in index.covering(target.path)}
        others = [lock for lock in self._locks if lock not in named]
        if found and others:
            self._scope = scope_of(self._snapshot, others)
            self.from_files()

    def _find(self, symbol: str) -> list[Target]:
        """The one definition that the symbol means. The task's own files are searched first."""
        typed, separator, name = symbol.strip().partition("::")
        if separator and any(mark in typed for mark in "./\\"):
            searches = [self._file_named(typed)]
            if not searches[0]:
                return []
        else:
            name, searches = symbol, [self._scope.sources, [*filter(language_of, self._snapshot.files)]]
        for paths in searches:
            summaries = {path: self._graph_of(path).summaries.get(path) for path in paths}
            defined = [Target(path, each) for path, summary in summaries.items() if summary for each in summary.defines]
            meant = set(matching(name, [target.name for target in defined]))
            found = [target for target in defined if target.name in meant]
            if len(found) > 1:
                self.causes.append(f"{symbol} is ambiguous: {listed(map(spelled, found))}")
            if found:
                return found if len(found) == 1 else []
        flaws = [f" ({path} {summary.flaw})" for path, summary in summaries.items() if summary and summary.flaw]
        self.causes.append(f"no definition of {symbol} was found{''.join(flaws[:1])}")
        return []

    def _file_named(self, typed: str) -> list[str]:
        path = typed.replace("\\", "/").removeprefix("./")
        files = self._snapshot.files
        paths = [path]
        if path not in files:
            paths = [file for file in files if fold(file) == fold(path)]
        if not paths or not language_of(path):
            self.causes.append(not_understood(path) if paths else f"{path} is no file on the base branch")
            return []
        return paths

    def _doubt(self, graph: Graph, starts: list[Target], direct: set[str]) -> None:
        self.causes += hidden_by_flaws(graph, starts, direct)
        existing = [path for path in dict.fromkeys(start.path for start in starts) if path in self._snapshot.files]
        for doubt in filter(None, (unseen(graph, path) for path in existing)):
            if doubt.dependants is None:
                self.causes.append(doubt.reason)
            else:
                self.doubts.append(doubt)
        flawed = [path for path, summary in graph.summaries.items() if summary.flaw]
        if unread := flawed + graph.resolver.unreadable:
            self.remarks.append(f"not read in full: {listed(unread)}")

    def _graph_of(self, path: str) -> Graph:
        language = language_of(path)
        assert language
        return self._graph(language)

    def _graph(self, language: Language) -> Graph:
        if language.name not in self._graphs:
            self._graphs[language.name] = Graph(self._home, self._snapshot, language, self._scope.planned)
        return self._graphs[language.name]


def spelled(target: Target) -> str:
    return f"{target.path}::{target.name}" if target.name else target.path
