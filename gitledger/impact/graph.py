"""Who depends on what, among the files of one language at one commit."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from gitledger.git.commit_files import CommitFiles
from gitledger.impact.cache import BlobCache
from gitledger.impact.languages import language_of
from gitledger.impact.reading import outline, summarise
from gitledger.impact.syntax import EVERYTHING, MEMBER, Import, Language, Resolver, Summary, Target, TypedResolver

T = TypeVar("T")
DEPTH = 3
_VENDORED = re.compile(r"(?:^|/)(?:node_modules/|vendor/[^/]+\.[^/]+/.*\.go$)")


def is_vendored(path: str) -> bool:
    """Whether a file is a package manager's copy of someone else's. Those are not read."""
    return bool(_VENDORED.search(path))


class _Edges(NamedTuple):
    users: dict[str, dict[str, list[tuple[str, str]]]]
    dependants: dict[str, set[str]]


class Graph:
    def __init__(self, home: Path, snapshot: CommitFiles, language: Language, planned: Sequence[str] = ()) -> None:
        """`planned` files do not exist yet, but imports that wait for them lead to them."""
        self.snapshot = snapshot
        self._language = language
        folder = home / "impact" / language.name
        paths = [p for p in snapshot.files if language_of(p) is language and not is_vendored(p)]
        cached = BlobCache(folder / "imports", snapshot, partial(summarise, language)).get(paths)
        self.summaries = {path: Summary([], []) for path in planned if language_of(path) is language}
        for path, (imports, *rest) in cached.items():
            self.summaries[path] = Summary(list(map(Import._make, imports)), *rest)
        self._outlines = BlobCache(folder / "uses", snapshot, partial(outline, language))
        self._origins: dict[Target, list[Target]] = {}
        self._offers: dict[str, dict[str, list[Target]]] = {}
        self._passed_on: set[Target] = set()
        """Names that a file has only by taking everything from another."""

    @cached_property
    def resolver(self) -> Resolver:
        return self._language.resolver(self.snapshot, self.summaries)

    @cached_property
    def typed(self) -> TypedResolver | None:
        """With one, `users` gives the definition that uses a target, and not the target's local name."""
        return self.resolver if isinstance(self.resolver, TypedResolver) else None

    def imported_by(self, path: str) -> set[str]:
        """The files that the file's own import statements name."""
        stated = (imported for imported in self.summaries[path].imports if imported.alias != MEMBER)
        return {target.path for imported in stated for target in self.resolver.targets(path, imported)} - {path}

    def dependants(self, path: str) -> set[str]:
        """The files that import this one, or use something of it through a re-export."""
        return self._edges.dependants.get(path, set()) - {path}

    def relying_on(self, path: str) -> set[str]:
        """Its dependants, and the files that get a name by way of its `export *` without naming the file."""
        found = self.dependants(path)
        names = [name for name in self.offered(path) if Target(path, name) in self._passed_on]
        barrels = [path]
        for barrel in barrels:
            found.update(user for name in names for user, _ in self.users(Target(barrel, name)))
            onward = {user for user, alias in self.users(Target(barrel)) if alias == EVERYTHING}
            barrels += onward.difference(barrels)
        return found - {path}

    def users(self, target: Target) -> list[tuple[str, str]]:
        """Each file that takes the target, with the name that it goes by there."""
        return self._edges.users.get(target.path, {}).get(target.name, [])

    def outlines(self, paths: Iterable[str]) -> dict[str, dict[str, str]]:
        return self._outlines.get(paths)

    @cached_property
    def _edges(self) -> _Edges:
        users, dependants = edges = _Edges(defaultdict(lambda: defaultdict(list)), defaultdict(set))
        for path, summary in self.summaries.items():
            for alias, target in self._links(path, summary):
                for step in self._origins.get(target) or self._trace(target):
                    users[step.path][step.name].append((path, alias))
                    if step == target or step not in self._passed_on:
                        dependants[step.path].add(path)
            for definition, (file, name) in self.typed.uses(path) if self.typed else ():
                users[file][name].append((path, definition))
                dependants[file].add(path)
        return edges

    def _links(self, path: str, summary: Summary) -> Iterator[tuple[str, Target]]:
        for imported in summary.imports:
            for target in self.resolver.targets(path, imported):
                if imported.name != EVERYTHING:
                    yield MEMBER + target.name if imported.alias == MEMBER else imported.alias, target
                    continue
                yield EVERYTHING, target
                if not target.name:
                    used = self.offered(target.path).keys() & summary.words.split()
                    public = self._exported(target.path, used)
                    taken = (Target(target.path, name) for name in used)
                    yield from ((each.name, each) for each in taken if each.name in public or each in self._passed_on)

    def _trace(self, target: Target) -> list[Target]:
        """The target, and each one that it is re-exported from."""
        if target not in self._origins:
            found = [target]
            for step in found:
                onward = self.offered(step.path).get(step.name, ()) if step.name else ()
                found += [origin for origin in onward if origin not in found]
            self._origins[target] = found
        return self._origins[target]

    def offered(self, path: str) -> dict[str, list[Target]]:
        """The names that can be imported from a file, each with where the file has it from."""
        if path not in self._offers:
            offers: dict[str, list[Target]] = {}
            sources = [path]
            for source in sources:
                own, starred = self._own_names(source)
                if source == path:
                    offers = own
                    shadowed = self._exported(path, self.summaries[path].defines if own else ())
                else:
                    for name in self._exported(source, own) - shadowed - {"default"}:
                        if name not in offers:
                            self._passed_on.add(Target(path, name))
                        offers.setdefault(name, []).append(Target(source, name))
                sources += [file for file in starred if file not in sources]
            self._offers[path] = offers
        return self._offers[path]

    def _exported(self, path: str, names: Iterable[str]) -> set[str]:
        """Those of a file's names that it hands to one that takes everything."""
        summary = self.summaries.get(path)
        if summary and summary.exports is not None:
            return set(summary.exports).intersection(names)
        return set(names)

    def _own_names(self, path: str) -> tuple[dict[str, list[Target]], list[str]]:
        """The names that a file defines or imports one by one, and the files from which it takes all."""
        summary = self.summaries.get(path) or Summary([], [])
        names: dict[str, list[Target]] = {name: [] for name in summary.defines}
        starred: list[str] = []
        for imported in summary.imports:
            if imported.name == EVERYTHING:
                starred += [target.path for target in self.resolver.targets(path, imported) if not target.name]
            elif imported.alias not in ("", MEMBER):
                names.setdefault(imported.alias, []).extend(self.resolver.targets(path, imported))
        return names, starred


def spread(starts: Iterable[T], step: Callable[[set[T]], set[T]], indirect: Iterable[T] = ()) -> list[set[T]]:
    """What is first reached at each depth. `indirect` joins at the second."""
    frontier = set(starts)
    seen = set(frontier)
    levels: list[set[T]] = []
    while len(levels) < DEPTH:
        frontier = step(frontier).union(indirect if len(levels) == 1 else ()) - seen
        seen |= frontier
        levels.append(frontier)
    return levels
