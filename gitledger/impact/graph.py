"""Who depends on what at one commit: the facts read from each file, their cache, and the graph of one language."""

import contextlib
import json
import re
import threading
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from gitledger.git.commit_files import CommitFiles
from gitledger.impact.languages import language_of, suffix_of
from gitledger.impact.syntax import (
    EVERYTHING,
    MEMBER,
    Definition,
    Import,
    Language,
    Parsed,
    Resolver,
    Summary,
    Target,
    TypedResolver,
    blanked,
    words,
)
from gitledger.system.files import read_bytes, write_atomically
from gitledger.system.textfile import decoded

if TYPE_CHECKING:
    from tree_sitter import Node

# What was read from each blob, kept so that only changed files are parsed again.
#
# Shards are replaced whole, so processes need no lock: the loser of a race only parses its files once more.

_SPARE_ENTRIES = 500
_PARSING = threading.Lock()
"""A worker's jobs begin together. One parses the repository, and the others find what it has saved."""
_GRAMMARS = ("python", "javascript", "typescript", "go", "rust", "java", "c_sharp", "c", "cpp", "ruby", "php")


class BlobCache:
    def __init__(self, folder: Path, snapshot: CommitFiles, compute: Callable[[str, bytes], Any]) -> None:
        self._folder = folder
        self._snapshot = snapshot
        self._compute = compute
        self._shards: dict[str, dict[str, Any]] = {}

    def get(self, paths: Iterable[str]) -> dict[str, Any]:
        """The facts for each path, as plain JSON values."""
        keys = {path: self._snapshot.files[path] + suffix_of(path) for path in paths}
        with _PARSING:
            absent = {key: path for path, key in keys.items() if key not in self._shard(key[0])}
            for path, content in self._snapshot.read_many(absent.values()):
                self._shard(keys[path][0])[keys[path]] = self._compute(path, content)
            for name in {key[0] for key in absent}:
                self._save(name)
        return {path: self._shards[key[0]][key] for path, key in keys.items()}

    def _shard(self, name: str) -> dict[str, Any]:
        if name not in self._shards:
            try:
                # zlib's checksum finds any damage, and the stamp any other reader's facts.
                stamp, _, entries = zlib.decompress(read_bytes(self._folder / name)).partition(b"\n")
                self._shards[name] = json.loads(entries) if stamp == _stamp() else {}
            except (OSError, zlib.error, ValueError):
                self._shards[name] = {}
        return self._shards[name]

    def _save(self, name: str) -> None:
        live = set(self._snapshot.files.values())
        entries = self._shards[name]
        stale = set([key for key in entries if key.partition(".")[0] not in live][:-_SPARE_ENTRIES])
        kept = json.dumps({key: facts for key, facts in entries.items() if key not in stale}, separators=(",", ":"))
        # A full or read-only disk makes the next analysis slower, and no less right.
        with contextlib.suppress(OSError):
            write_atomically(self._folder / name, zlib.compress(_stamp() + b"\n" + kept.encode(), 1))


@cache
def _stamp() -> bytes:
    """Changes whenever this package's code or a grammar does."""
    from importlib.util import find_spec

    grammars = (find_spec(f"tree_sitter_{name}") for name in _GRAMMARS)
    folders = [Path(spec.origin).parent for spec in grammars if spec and spec.origin]
    sizes = sorted(file.stat().st_size for folder in folders for file in folder.glob("_binding*"))
    code = b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.rglob("*.py")))
    return b"%d %d" % (zlib.crc32(code), zlib.crc32(repr(sizes).encode()))


# Turning one file into the facts that are cached for it.

MAX_BYTES = 2_000_000
BASE = "<"
"""In an outline, marks a name that a class may inherit from."""
_CLASS = re.compile(rb"\b(?:class|interface|struct|record|enum|trait)\s")
_MIXIN = re.compile(rb"^[ \t]*(?:include|extend|prepend|use)[ (].*", re.MULTILINE)


class Span(NamedTuple):
    name: str
    first: int
    last: int


def summarise(language: Language, path: str, content: bytes) -> Summary:
    source = decoded(content).encode()
    if len(source) > MAX_BYTES:
        return _unread(source, f"is larger than {MAX_BYTES // 1_000_000} MB")
    parsed = language.parse(path, source)
    imports = list(dict.fromkeys(language.imports(parsed)))
    used: set[str] = set()
    if language.unqualified:
        used = language.unqualified(parsed)
    elif any(imported.name == EVERYTHING for imported in imports):
        used = words(parsed.code)
    defines = list(dict.fromkeys(definition.name for definition in _definitions(language, parsed)))
    exports = language.exports(parsed) if language.exports else None
    try:
        facts = language.facts(parsed) if language.facts else None
    except RecursionError:
        return _unread(source, "is nested too deeply")
    role = language.role(parsed) if language.role else ""
    unread = _all_words(_near_flaws(language, parsed)) if parsed.flaw else ""
    return Summary(imports, defines, " ".join(sorted(used)), parsed.flaw, unread, exports, facts, role)


def outline(language: Language, path: str, content: bytes) -> dict[str, str]:
    """The names that each definition uses, leaving out its members' own; under `""`, all that the file uses."""
    parsed = language.parse(path, decoded(content).encode())
    definitions = _definitions(language, parsed)
    used = {"": words(parsed.code)}
    for name, start, end in definitions:
        inner = ((d.start - start, d.end - start) for d in definitions if start < d.start and d.end <= end)
        own = blanked(parsed.code[start:end], inner)
        used.setdefault(name, set()).update(words(own), (BASE + base for base in _bases(parsed, start, own)))
    return {name: " ".join(sorted(names)) for name, names in used.items()}


def spans(path: str, source: str) -> list[Span] | None:
    """The lines of each definition in a file; `None` if its language is not known, or is only part of the file."""
    language = language_of(path)
    parsed = language and language.parse(path, encoded := source.encode())
    if not language or not parsed or len(parsed.source) != len(encoded):
        return None
    definitions = _definitions(language, parsed)
    return [Span(name, parsed.line_of(start), parsed.line_of(end - 1)) for name, start, end in definitions]


def matching(typed: str, names: list[str]) -> list[str]:
    """The names that a typed one can mean: itself, else members called so, else either in another letter case."""
    wanted = re.sub(r"::|#", ".", typed.strip().removesuffix("()"))
    for spelling in (str, str.casefold):
        exact = [name for name in names if spelling(name) == spelling(wanted)]
        if found := exact or [name for name in names if spelling(name).endswith("." + spelling(wanted))]:
            return list(dict.fromkeys(found))
    return []


def _bases(parsed: Parsed, start: int, code: bytes) -> set[str]:
    """The names in the heading of a class, and those that Ruby's or PHP's body mixes in."""
    parts = _MIXIN.findall(code)
    if keyword := _CLASS.search(code):
        token = parsed.root.descendant_for_byte_range(start + keyword.start(), start + keyword.end() - 1)
        body = token and token.parent and token.parent.child_by_field_name("body")
        parts.append(code[keyword.end() : body.start_byte - start if body else None])
    return {word.lstrip(".") for word in words(b" ".join(parts))}


def _definitions(language: Language, parsed: Parsed) -> list[Definition]:
    return [definition for definition in language.definitions(parsed) if definition.name]


def _unread(source: bytes, flaw: str) -> Summary:
    return Summary([], [], flaw=flaw, unread=_all_words(source))


def _near_flaws(language: Language, parsed: Parsed) -> bytes:
    """The text that may hide an import. Statements that parse were read like any others."""
    rest = parsed.source
    if not parsed.root.is_error:
        sound = (node for node in parsed.root.children if not node.has_error)
        rest = blanked(rest, (node.byte_range for node in sound if not _shares_line_with_flaw(node)))
    if language.importing:
        return b" ".join(found[0] for found in language.importing.finditer(rest))
    return rest


def _shares_line_with_flaw(node: "Node") -> bool:
    before, after = node.prev_sibling, node.next_sibling
    if before and before.has_error and before.end_point[0] == node.start_point[0]:
        return True
    return bool(after and after.has_error and after.start_point[0] == node.end_point[0])


def _all_words(source: bytes) -> str:
    return " ".join(sorted({word.lstrip(".") for word in words(source)}))


# Who depends on what, among the files of one language at one commit.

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
