"""The impact of a finished change: the definitions that it changes or removes, and who uses them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

from gitledger.format.models import RISKS, Impact, Risk, highest
from gitledger.format.policy import Policy
from gitledger.git import history
from gitledger.git.commit_files import CommitFiles
from gitledger.git.repository import Repository
from gitledger.impact.analysis import LISTED, collector_paused, is_prose, listed, spelled
from gitledger.impact.changes import TOP_LEVEL, How, Version, differences
from gitledger.impact.graph import MAX_BYTES, Graph, is_vendored, spread, summarise
from gitledger.impact.languages import language_of, suffix_of
from gitledger.impact.languages.javascript import COMPONENTS
from gitledger.impact.syntax import MEMBER, Language, Target, folder_of, is_test, joined
from gitledger.impact.unseen import EMBEDDING, acts_unasked, is_source, mentions, names_at_stake, read_as_data, unseen
from gitledger.impact.users import Users
from gitledger.text import printable, shorten

_UNSEEN = "as imports do not show all that reaches it"
_MANY_TESTS = 10
_PROGRAMS = {".exe", ".dll", ".so", ".dylib", ".a", ".o", ".jar", ".class", ".wasm", ".node", ".pyd", ".pyc", ".whl"}


@dataclass(frozen=True)
class Change:
    """A definition that a diff changes, or a file when `name` is empty."""

    path: str
    name: str
    how: How | Literal["estimated"]
    direct: int
    users: tuple[str, ...]
    """The first of its direct dependants."""

    def __str__(self) -> str:
        return spelled(Target(self.path, self.name))


@dataclass(frozen=True)
class DiffImpact:
    risk: Risk
    """Never UNKNOWN: what cannot be analysed raises it, and `notes` say so."""
    symbols: int
    direct: int
    estimated: bool
    """Whether some dependants were found by a search for a name, and not by a grammar."""
    base: str
    head: str
    changes: tuple[Change, ...]
    """The most used first."""
    dependants: tuple[str, ...]
    notes: tuple[str, ...]

    def recorded(self) -> Impact:
        """As much of it as a ledger keeps."""
        return Impact(
            risk=self.risk,
            source="auto",
            symbols=self.symbols,
            direct=self.direct,
            dependants=self.dependants,
            targets=tuple(map(str, self.changes[:LISTED])),
            commit=self.head,
            note=shorten("; ".join(self.notes), 900) or None,
        )


def analyse_diff(repository: Repository, base: str, head: str, policy: Policy) -> DiffImpact:
    """Judge what landing the commit `head` on the commit `base` would change. Dependants are counted at `base`."""
    diff = _analysed(repository, base, head)
    paths_by_doubt = dict(diff.doubts)
    floors = {path: policy.floor_of_file(path) for path in diff.paths}
    top = highest(floors.values())
    if top != "LOW":
        paths_by_doubt[top, "by a risk floor"] = [path for path, floor in floors.items() if floor == top]
    nearest = list(dict.fromkeys(name for level in diff.levels for name in sorted(map(spelled, level))))
    direct = len(diff.levels[0])
    doubts = sorted(paths_by_doubt, key=lambda doubt: -RISKS.index(doubt[0]))
    return DiffImpact(
        risk=max([policy.risk_of(direct, len(nearest)), *(risk for risk, _ in doubts)], key=RISKS.index),
        symbols=len(nearest),
        direct=direct,
        estimated=any(change.how == "estimated" for change in diff.changes),
        base=base,
        head=head,
        changes=tuple(sorted(diff.changes, key=lambda change: (-change.direct, change.path, change.name))),
        dependants=tuple(map(printable, nearest[:LISTED])),
        notes=tuple(printable(f"at least {risk}, {why}: {listed(paths_by_doubt[risk, why])}") for risk, why in doubts),
    )


class _Analysed(NamedTuple):
    paths: Sequence[str]
    levels: Sequence[set[Target]]
    changes: Sequence[Change]
    doubts: Mapping[tuple[Risk, str], Sequence[str]]


@lru_cache(maxsize=64)
def _analysed(repository: Repository, base: str, head: str) -> _Analysed:
    """Gates 6 and 7 ask the same, unless the base has moved between them."""
    with collector_paused():
        diff = _Diff(repository, base, head)
        diff.analyse()
    return _Analysed(diff.paths, diff.levels, diff.changes, diff.doubts)


class _Diff:
    def __init__(self, repository: Repository, base: str, head: str) -> None:
        self._home = repository.home
        fork = history.merge_base(repository, base, head) or base
        self.paths = sorted(history.paths_between(repository, fork, head))
        self._old = CommitFiles(repository, fork)
        self._new = CommitFiles(repository, head)
        self._base = self._old if fork == base else CommitFiles(repository, base)
        if any(path in self._old.files and path not in self._base.files for path in self.paths):
            # The base has moved a file that the diff changes, so only the fork knows it by this name.
            self._base = self._old
        kept = self._old.files.keys() & self._new.files.keys()
        self._mode_changes = (self._old.executables ^ self._new.executables) & kept
        self._graphs: dict[tuple[str, Language], Graph] = {}
        self._languages: dict[Language, Users] = {}
        self._unread: dict[str, set[str]] = {}
        self._direct: set[Target] = set()
        self._files: set[str] = set()
        self.levels: list[set[Target]] = []
        self.changes: list[Change] = []
        self.doubts: dict[tuple[Risk, str], list[str]] = {}

    def at_least(self, risk: Risk, why: str, path: str) -> None:
        self.doubts.setdefault((risk, why), []).append(path)

    def analyse(self) -> None:
        wanted = [path for path in self.paths if not is_prose(path)]
        old = dict(self._old.read_many(path for path in wanted if path in self._old.files))
        new = dict(self._new.read_many(path for path in wanted if path in self._new.files))
        for path in self.paths:
            self._judge_entry(path)
            if is_prose(path):
                self._judge_prose(path)
            elif old.get(path) != new.get(path):
                self._judge_content(path, old.get(path), new.get(path))
        self._judge_tests(old, new)
        self._estimate()
        self.levels = [self._direct, *spread(self._direct, self._onward)[:-1]]

    def _judge_entry(self, path: str) -> None:
        """What the tree says of a path, whatever it holds."""
        if path in self._new.submodules or path in self._old.submodules:
            self.at_least("HIGH", "as the code of a submodule is not in the diff", path)
        elif path in self._new.links and _leads_out(path, self._new.link_target(path)):
            self.at_least("HIGH", "as a symbolic link leads out of the repository", path)
        elif path in self._new.links or path in self._old.links:
            self.at_least("MEDIUM", "as symbolic links are not followed", path)
            self._unread[path] = set()
        elif path in self._mode_changes:
            self.at_least("MEDIUM", "as a file's mode changes", path)

    def _judge_tests(self, old: Mapping[str, bytes], new: Mapping[str, bytes]) -> None:
        """The checks cannot catch the loss of the tests that they run. A move loses none."""
        before, after = ({path for path, text in each.items() if text and is_test(path)} for each in (old, new))
        if len(before) - len(after) >= _MANY_TESTS:
            for path in sorted(before - after):
                self.at_least("HIGH", "as many test files are removed", path)

    def _judge_prose(self, path: str) -> None:
        if path not in self._base.files:
            return
        if read_as_data(self._base, path):
            self.at_least("MEDIUM", "as a program or its build may read it", path)
        if users := {user for language in EMBEDDING for user in self._users(language).of_file(path)}:
            self.at_least("MEDIUM", "as it is built into the program", path)
            self._record(Target(path), "changed", users)

    def _judge_content(self, path: str, old: bytes | None, new: bytes | None) -> None:
        language = language_of(path)
        if new is None and is_test(path):
            self.at_least("MEDIUM", "as tests are removed", path)
        if new and b"\0" in new and (suffix_of(path) in _PROGRAMS or path in self._new.executables):
            self.at_least("HIGH", "as a compiled program cannot be read", path)
        elif language is None or is_vendored(path) or suffix_of(path) in COMPONENTS:
            self._leave_to_estimate(path, old, new)
        elif max(len(old or b""), len(new or b"")) > MAX_BYTES:
            self.at_least("MEDIUM", "as a file is too large to read", path)
            if old is not None:
                self._start(language, Target(path), "changed")
        elif old is not None:
            self._compare(language, path, old, new)
        else:
            self._judge_new(language, path)

    def _judge_new(self, language: Language, path: str) -> None:
        """New code has no dependants, unless a tool reads it unasked or it captures imports that were there before."""
        graph = self._graph(self._new, language)
        if graph.summaries[path].flaw and not is_test(path):
            self.at_least("MEDIUM", "as a file does not parse", path)
        if (doubt := unseen(graph, path)) and doubt.is_unasked:
            self.at_least("MEDIUM", _UNSEEN, path)
        if language.unqualified:
            return
        unchanged = (user for user in graph.dependants(path).difference(self.paths) if not is_test(user))
        if captured := {Target(user) for user in unchanged if path in graph.imported_by(user)}:
            self._files |= {user.path for user in captured}
            self._record(Target(path), "added", captured)

    def _compare(self, language: Language, path: str, old: bytes, new: bytes | None) -> None:
        users = self._users(language)
        doubt = acts_unasked(path, summarise(language, path, new or b""))
        doubt = doubt or unseen(self._graph(self._base, language), path)
        if is_test(path) and not doubt and not users.of_file(path):
            return
        before, after = Version(language, path, old), Version(language, path, new or b"")
        found = differences(before, after)
        if before.flaw or after.flaw:
            self.at_least("MEDIUM", "as a file does not parse", path)
        if new is None:
            found[TOP_LEVEL] = "removed"
        elif after.flaw and not before.flaw:
            found[TOP_LEVEL] = "changed"
        count = len(self.changes)
        for name, how in found.items():
            target = Target(path, name)
            if how == "added" and not (name in before.words or users.overrides(target)):
                continue
            if how == "removed" and name and name not in before.tokens:
                self._drop_import(users, target, after)
            else:
                self._start(language, target, how)
        differs = bool(found) or before.imports != after.imports
        if doubt and (len(self.changes) > count or (differs and doubt.is_unasked)):
            self.at_least("MEDIUM", _UNSEEN, path)

    def _drop_import(self, users: Users, target: Target, after: Version) -> None:
        """An import that its file no longer needs matters only to those who took the name from there."""
        found = users.of({target})
        if target.name not in after.words:
            found = {user for user in found if user.path != target.path}
        if found:
            self._record(target, "removed", found)

    def _start(self, language: Language, target: Target, how: How) -> None:
        users = self._users(language)
        if target.name in (TOP_LEVEL, "__getattr__") or (target.name == "init" and language.name == "go"):
            found = users.of_file(target.path)
            self._files |= {user.path for user in found}
        else:
            found = users.of({target})
        found |= users.unlinked(target)
        if not found and MEMBER in target.name:
            self.at_least("MEDIUM", "as a framework may call a member that nothing names", spelled(target))
        if how == "removed" and target.name == TOP_LEVEL:
            # A file that also stands for its definitions would be counted twice.
            found -= {Target(user.path) for user in self._direct if user.name}
        self._record(target, how, found)

    def _record(self, target: Target, how: How | Literal["estimated"], users: set[Target]) -> None:
        self._direct |= users
        names = tuple(map(printable, sorted(map(spelled, users))[:LISTED]))
        self.changes.append(Change(printable(target.path), printable(target.name), how, len(users), names))

    def _leave_to_estimate(self, path: str, old: bytes | None, new: bytes | None) -> None:
        if old is None:
            self.at_least("MEDIUM", "as a new file of this kind is not analysed", path)
        elif is_source(path):
            self._unread[path] = names_at_stake(path, old, new or b"")
        else:
            self._unread[path] = set()
        if old is not None:
            self.at_least("MEDIUM", "and estimated from where its name occurs", path)

    def _estimate(self) -> None:
        if not self._unread:
            return
        among = [path for path in self._base.files if not is_test(path) and not is_prose(path)]
        for path, users in mentions(self._base, self._unread, among).items():
            self._record(Target(path), "estimated", set(map(Target, users)))

    def _onward(self, reached: set[Target]) -> set[Target]:
        """Those who use what was reached. Code that runs on import reaches whoever imports its importers."""
        found: set[Target] = set()
        files = {target.path for target in reached if not target.name} & self._files
        for language, users in self._languages.items():
            found |= users.of(_within(language, reached))
            for path in files.intersection(self._graph(self._base, language).summaries):
                importers = users.of_file(path)
                self._files |= {importer.path for importer in importers}
                found |= importers
        return found

    def _users(self, language: Language) -> Users:
        if language not in self._languages:
            self._languages[language] = Users(self._graph(self._base, language))
        return self._languages[language]

    def _graph(self, snapshot: CommitFiles, language: Language) -> Graph:
        key = snapshot.commit, language
        if key not in self._graphs:
            self._graphs[key] = Graph(self._home, snapshot, language)
        return self._graphs[key]


def _within(language: Language, targets: Iterable[Target]) -> set[Target]:
    return {target for target in targets if language_of(target.path) is language}


def _leads_out(link: str, target: str) -> bool:
    first = joined(folder_of(link), target.replace("\\", "/")).partition("/")[0]
    return first.lower() in ("..", ".git") or target.startswith(("/", "\\")) or ":" in target
