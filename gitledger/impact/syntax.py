"""What is read from one source file, whatever its language."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, runtime_checkable

from gitledger import lazy
from gitledger.git.commit_files import CommitFiles

with lazy.imports():
    import tree_sitter

if TYPE_CHECKING:
    from tree_sitter import Node, Query

EVERYTHING = "*"
MEMBER = "."
_WORD = re.compile(r"(?:(?<!\.)\.\s*|::)?[\w$]+")
_DOTTED = re.compile(rb"[^\w$.\x80-\xff]([\w$\x80-\xff]++)\??\.([\w$\x80-\xff]++(?:\.[\w$\x80-\xff]++)*)")
_TEST = re.compile(
    r"(?:^|/)(?:tests?|__tests__|__mocks__|testdata|e2e|[^/]+[-_.][Tt]ests?|Tests?)/|^spec/"
    r"|(?:^|/)(?:test_[^/]*\.(?:py|rb|c|cc|cpp)|conftest\.py|tests?\.(?:py|rs))$"
    r"|(?:[._](?:test|spec|test-d|cy)|_unittest)\.\w+$|[a-z0-9]Tests?\.(?:java|cs|php|kt|swift|scala)$"
)
Role = Literal["", "program", "global"]
"""What a file says of how it is reached: it is run by itself, or it declares names that need no import."""


class Import(NamedTuple):
    module: str
    """As the language spells it; empty for the file itself."""
    name: str = ""
    """What is taken from the module: a name, `EVERYTHING`, or nothing for the module as a whole."""
    alias: str = ""
    """What the file calls it. `MEMBER` marks no statement but a use, such as `auth.login`."""


class Target(NamedTuple):
    path: str
    name: str = ""


class Definition(NamedTuple):
    name: str
    """`login`, or `Session.close` for a member."""
    start: int
    end: int


class Summary(NamedTuple):
    imports: list[Import]
    defines: list[str]
    words: str = ""
    """The names that the file uses, kept only where its imports do not tell."""
    flaw: str = ""
    """Why the file could not be read in full."""
    unread: str = ""
    """The words in those parts of it where the flaw may hide an import."""
    exports: list[str] | None = None
    """The names that taking everything from the file gives, if it says which; else all that it has."""
    facts: Any = None
    """What its language's `facts` made of it."""
    role: Role = ""


class Resolver(Protocol):
    """Finds the files that a language's imports stand for."""

    unreadable: list[str]
    """The manifests that it needed and could not understand."""

    def targets(self, path: str, imported: Import) -> list[Target]: ...


@runtime_checkable
class TypedResolver(Resolver, Protocol):
    """One that infers types, and so knows what each definition uses."""

    def uses(self, path: str) -> Iterable[tuple[str, Target]]: ...


class Grammar(NamedTuple):
    module: str
    function: str
    query: str
    """Captures comments and the text of strings as `inert`, and whatever else the language's reader needs."""


class Parsed:
    def __init__(self, grammar: Grammar, source: bytes, unread: Iterable[tuple[int, int]] = ()) -> None:
        """`unread` are the spans that would mislead the grammar."""
        language, self._query = _load(grammar)
        self.source = source
        # A parser serves one thread at a time, so it is not shared as its language and query are.
        self.root = tree_sitter.Parser(language).parse(blanked(source, unread)).root_node

    @cached_property
    def _captures(self) -> dict[str, list["Node"]]:
        return tree_sitter.QueryCursor(self._query).captures(self.root)

    def captured(self, name: str) -> list["Node"]:
        return sorted(self._captures.get(name, ()), key=lambda node: node.start_byte)

    @cached_property
    def code(self) -> bytes:
        """The source with its comments and strings blanked, and every byte still in its place."""
        return blanked(self.source, (node.byte_range for node in self._captures.get("inert", ())))

    @property
    def flaw(self) -> str:
        if not self.root.has_error:
            return ""
        node = self.root
        while deeper := next((child for child in node.children if child.has_error), None):
            node = deeper
        return f"does not parse at line {self.line_of(node.start_byte)}"

    def line_of(self, offset: int) -> int:
        return self.source.count(b"\n", 0, offset) + 1


class Language(NamedTuple):
    name: str
    parse: Callable[[str, bytes], Parsed]
    imports: Callable[[Parsed], Iterable[Import]]
    definitions: Callable[[Parsed], Iterable[Definition]]
    resolver: Callable[[CommitFiles, Mapping[str, Summary]], Resolver]
    unqualified: Callable[[Parsed], set[str]] | None = None
    """For a language whose files use each other's names without importing them: the names that one uses."""
    exports: Callable[[Parsed], list[str] | None] | None = None
    facts: Callable[[Parsed], Any] | None = None
    """Whatever else its resolver needs to know of a file, as JSON values."""
    importing: re.Pattern[bytes] | None = None
    """Matches all text that could be an import. Without it, any word near a flaw may be the use of another file."""
    role: Callable[[Parsed], Role] | None = None


@cache
def _load(grammar: Grammar) -> tuple["tree_sitter.Language", "Query"]:
    language = tree_sitter.Language(lazy.load(grammar.module, grammar.function)())
    return language, tree_sitter.Query(language, grammar.query)


def blanked(source: bytes, spans: Iterable[tuple[int, int]]) -> bytes:
    kept = bytearray(source)
    for start, end in spans:
        kept[start:end] = b" " * (end - start)
    return bytes(kept)


def words(code: bytes) -> set[str]:
    """The names in some code. One that follows a dot or `::` is given as `.name`."""
    found = set(_WORD.findall(code.decode("utf-8", "replace")))
    return {MEMBER + word.lstrip(".:").lstrip() if word[0] in ".:" else word for word in found}


def members(code: bytes, holders: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each use of something inside one of the names, once: `auth` and `tokens.issue` for `auth.tokens.issue`."""
    if wanted := {holder.encode() for holder in holders}:
        for holder, rest in sorted(set(_DOTTED.findall(code.replace(b"...", b" ")))):
            if holder in wanted:
                yield holder.decode(), rest.decode("utf-8", "replace")


def text(node: "Node | None") -> str:
    return (node.text or b"").decode("utf-8", "replace") if node else ""


def field(node: "Node", name: str) -> str:
    return text(node.child_by_field_name(name))


def inside(node: "Node", name: str) -> list["Node"]:
    """The named children of one of the node's fields."""
    holder = node.child_by_field_name(name)
    return holder.named_children if holder else []


def define(name: str, node: "Node", source: bytes) -> Definition:
    """A definition, with the comments, attributes and decorators on the lines right above it."""
    start = node.start_byte
    above = node.prev_named_sibling
    while above and above.type.endswith(("comment", "attribute_item", "decorator")):
        line_start = source.rfind(b"\n", 0, above.start_byte) + 1
        if source.count(b"\n", above.end_byte - 1, start) > 1 or source[line_start : above.start_byte].strip():
            break
        start, above = above.start_byte, above.prev_named_sibling
    return Definition(name, start, node.end_byte)


def is_test(path: str) -> bool:
    """By its path. Maven and Gradle ship all that lies in `src/main/`, whatever it is called."""
    return bool(_TEST.search(path)) and "src/main/" not in path


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def folders_above(path: str) -> Iterator[str]:
    """The path's folder, then each one up to the root, which is the empty string."""
    while path:
        path = folder_of(path)
        yield path


def joined(folder: str, relative: str) -> str:
    """The path from the root. One that leaves the repository keeps a `..`, and so names no file."""
    names = folder.split("/") if folder else []
    for name in relative.split("/"):
        if name == ".." and names and names[-1] != "..":
            names.pop()
        elif name not in ("", "."):
            names.append(name)
    return "/".join(names)
