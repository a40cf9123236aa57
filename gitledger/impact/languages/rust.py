"""Rust: `mod`, `use` and paths, followed through the module tree and the workspace's crates."""

import re
import tomllib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from gitledger.git.commit_files import CommitFiles
from gitledger.impact.syntax import (
    EVERYTHING,
    MEMBER,
    Definition,
    Grammar,
    Import,
    Language,
    Parsed,
    Role,
    Summary,
    Target,
    blanked,
    define,
    field,
    folder_of,
    folders_above,
    inside,
    joined,
    text,
)
from gitledger.system.textfile import decoded

if TYPE_CHECKING:
    from tree_sitter import Node

_GRAMMAR = Grammar(
    "tree_sitter_rust",
    "language",
    "[(line_comment) (block_comment) (string_content) (char_literal)] @inert",
)
# These are matched in the blanked code and not in the tree, which keeps the inside of a macro as bare tokens.
_USE = re.compile(rb"\buse\s+([\w\s:{},*#$\x80-\xff]+);|\bextern\s+crate\s+([\w\s]+);")
_MOD = re.compile(rb"\bmod\s+(?:r#)?(\w+)\s*;")
_BRACE = re.compile(rb"(?:\bmod\s+(?:r#)?(\w+)\s*)?\{|\}")
_PATH = re.compile(rb"(?<![\w:])[a-z_]\w*(?:::(?:r#)?\w+)+")
_MACRO = re.compile(rb"\bmacro_rules!\s*(\w+)|(?<!\w)(\w+)!\s*[(\[{]")
_INCLUDE = re.compile(rb'\binclude(?:_str|_bytes)?!\s*\(\s*r?#*"([^"\n]+)"')
_INCLUDE_FROM_CRATE = re.compile(rb'\binclude\w*!\s*\(\s*concat!\s*\(\s*env!\("CARGO_MANIFEST_DIR"\),\s*"([^"\n]+)"')
_MAIN = re.compile(rb"^(?:pub )?(?:async )?fn main\(", re.MULTILINE)
_TO_CARGO = re.compile(rb'println!\(\s*"cargo:')
_IMPORTING = re.compile(rb"\b(?:use|mod)\s[^;]*|\w+(?:::\w+)+")
_PATH_ATTRIBUTE = re.compile(rb'\bpath\s*=\s*"([^"\n]+)"[^;{}]*\Z')
_TOKEN = re.compile(r"[{},*]|\w+")
# Imports that are no path: a module's file, by its usual place or a stated one, and a macro's definition or use.
_CHILD, _FILE, _INLINE, _DEFINES_MACRO, _USES_MACRO = "mod ", "file ", "{}", "macro!", "!"
_FROM_CRATE = "/"


def _imports(parsed: Parsed) -> Iterator[Import]:
    inline = sorted(_inline_modules(parsed.code))
    yield from (Import(_INLINE, name) for *_, name in inline)

    def scope(found: re.Match[bytes]) -> list[str]:
        return [name for start, end, name in inline if start <= found.start() < end]

    for found in _MOD.finditer(parsed.code):
        name = found[1].decode()
        stated = _PATH_ATTRIBUTE.search(parsed.source, max(0, found.start() - 300), found.start())
        place = "/".join([*scope(found), stated[1].decode() if stated else name])
        yield Import((_FILE if stated else _CHILD) + place, alias=name)
    yield from (Import(_FILE + place.decode()) for place in _INCLUDE.findall(parsed.source))
    yield from (Import(_FILE + place.decode(), _FROM_CRATE) for place in _INCLUDE_FROM_CRATE.findall(parsed.source))
    uses = list(_USE.finditer(parsed.code))
    for found in uses:
        for names, alias in _leaves((found[1] or found[2]).decode("utf-8", "replace")):
            module = _from_file(names, scope(found))
            if alias == EVERYTHING:
                yield Import(module, EVERYTHING, "")
            else:
                yield Import(module, "", alias)
    for found in _PATH.finditer(blanked(parsed.code, (use.span() for use in uses))):
        yield Import(_from_file(found[0].decode().replace("r#", "").split("::"), scope(found)), alias=MEMBER)
    for defined, used in _MACRO.findall(parsed.code):
        yield Import(_DEFINES_MACRO if defined else _USES_MACRO, (defined or used).decode())


def _role(parsed: Parsed) -> Role:
    if not _MAIN.search(parsed.code):
        return ""
    # A build script can have any name, but it talks to Cargo.
    return "global" if _TO_CARGO.search(parsed.source) else "program"


def _inline_modules(code: bytes) -> Iterator[tuple[int, int, str]]:
    opened: list[re.Match[bytes]] = []
    for brace in _BRACE.finditer(code):
        if brace[0] != b"}":
            opened.append(brace)
        elif opened and (opening := opened.pop())[1]:
            yield opening.start(), brace.end(), opening[1].decode()


def _leaves(tree: str) -> Iterator[tuple[list[str], str]]:
    """Each path in a use tree, with the name that it binds."""
    open_groups: list[list[str]] = [[]]
    names: list[str] = []
    for token in [*_TOKEN.findall(tree.replace("r#", "")), ","]:
        if token == "{":
            open_groups.append(open_groups[-1] + names)
        elif token not in ",}":
            names = [*names, token]
            continue
        elif names:
            path = open_groups[-1] + (names[:-2] if "as" in names else names)
            path = path[:-1] if len(path) > 1 and path[-1] in ("self", EVERYTHING) else path
            yield path, names[-1] if names[-1] != "self" else path[-1]
        if token == "}" and len(open_groups) > 1:
            open_groups.pop()
        names = []


def _from_file(names: list[str], scope: list[str]) -> str:
    """A path written in an inline module, as the file's top level would write it."""
    for _ in scope:
        if names[:1] == ["super"]:
            names = names[1:] if names[1:2] == ["super"] else ["self", *names[1:]]
    return "::".join(names)


def _definitions(parsed: Parsed) -> Iterator[Definition]:
    return _items(parsed.root.named_children, "", parsed.source)


def _items(nodes: list["Node"], owner: str, source: bytes) -> Iterator[Definition]:
    for node in nodes:
        name = field(node, "name")
        if node.type == "impl_item":
            kind = text(node.child_by_field_name("type")).partition("<")[0]
            yield from _items(inside(node, "body"), "".join(re.findall(r"\w+", kind)[-1:]) + ".", source)
        elif node.type == "mod_item":
            yield from _items(inside(node, "body"), owner, source)
        elif name and node.type.endswith(("_item", "macro_definition")):
            yield define(owner + name, node, source)
            if node.type == "trait_item":
                yield from _items(inside(node, "body"), name + ".", source)


class _Crates:
    """A file that no `mod` declares is the root of a crate: a library, a program, a test or an example."""

    def __init__(self, snapshot: CommitFiles, summaries: Mapping[str, Summary]) -> None:
        self.unreadable: list[str] = []
        self._summaries = summaries
        self._files = {*snapshot.files, *summaries}
        self._libraries: dict[str, list[Target]] = defaultdict(list)
        self._read_manifests(snapshot)
        self._parents: dict[str, list[str]] = defaultdict(list)
        self._macros: dict[str, list[str]] = defaultdict(list)
        self._bound: dict[tuple[str, str], list[Import]] = defaultdict(list)
        for path, summary in summaries.items():
            for imported in summary.imports:
                if imported.module == _DEFINES_MACRO:
                    self._macros[imported.name].append(path)
                elif imported.module != _USES_MACRO and imported.alias != MEMBER:
                    self._bound[path, imported.alias or imported.name].append(imported)
                for child in self._declared(path, imported):
                    self._parents[child.path].append(path)
        self._modules: dict[tuple[str, str], list[Target]] = {}

    def _read_manifests(self, snapshot: CommitFiles) -> None:
        renamed: list[tuple[str, str]] = []
        self._packages: set[str] = set()
        for path, content in snapshot.read_many(p for p in snapshot.files if p.rpartition("/")[2] == "Cargo.toml"):
            self._packages.add(folder_of(path))
            try:
                manifest = tomllib.loads(decoded(content))
                library = manifest.get("lib", {})
                root = Target(joined(folder_of(path), library.get("path", "src/lib.rs")))
                for name in {library.get("name"), manifest.get("package", {}).get("name")} - {None}:
                    self._libraries[name.replace("-", "_")] += [root] * (root.path in self._summaries)
                renamed += _renamed(manifest)
            except (ValueError, AttributeError, TypeError):
                self.unreadable.append(path)
        for alias, package in renamed:
            self._libraries[alias] = list(dict.fromkeys(self._libraries[alias] + self._libraries[package]))

    def _declared(self, path: str, imported: Import) -> list[Target]:
        folder, place = folder_of(path), imported.module.partition(" ")[2]
        if imported.module.startswith(_FILE):
            if imported.name == _FROM_CRATE:
                folder = self._package_of(path) or ""
            options = [joined(folder, place)]
        elif imported.module.startswith(_CHILD):
            owns_folder = path.rpartition("/")[2] in ("mod.rs", "lib.rs", "main.rs")
            homes = [folder] if owns_folder else [path.removesuffix(".rs"), folder]
            options = [joined(home, place + ending) for home in homes for ending in (".rs", "/mod.rs")]
        else:
            return []
        return [Target(option) for option in options if option in self._files][:1]

    def targets(self, path: str, imported: Import) -> list[Target]:
        if imported.module == _USES_MACRO:
            definers = self._macros.get(imported.name, [])
            if path in definers:
                return [Target(path, imported.name)]
            near = [file for file in definers if self._package_of(file) == self._package_of(path)]
            return [Target(file, imported.name) for file in near or definers]
        if imported.module in (_INLINE, _DEFINES_MACRO):
            return [Target(path)]
        if imported.module.startswith((_CHILD, _FILE)):
            return self._declared(path, imported)
        first, *rest = imported.module.split("::")
        reached = self._module(path, first) or self._libraries.get(first, [])
        for name in rest:
            reached = [target for at in reached for target in self._step(at, name)]
        return reached

    def _step(self, at: Target, name: str) -> list[Target]:
        """Where the next name of a path leads. Names past a definition are its members."""
        if at.name:
            return [at]
        return self._module(at.path, name) or [Target(at.path, name)]

    def _package_of(self, path: str) -> str | None:
        return next((folder for folder in folders_above(path) if folder in self._packages), None)

    def _module(self, path: str, name: str) -> list[Target]:
        """The modules that a name stands for in a file."""
        if (path, name) not in self._modules:
            self._modules[path, name] = []  # Imports can form a cycle.
            self._modules[path, name] = list(dict.fromkeys(self._find_module(path, name)))
        return self._modules[path, name]

    def _find_module(self, path: str, name: str) -> list[Target]:
        parents = self._parents.get(path, [])
        if name == "self" or (name == "crate" and not parents):
            return [Target(path)]
        if name == "crate":
            return [root for parent in parents for root in self._module(parent, name)]
        if name == "super":
            return [Target(parent) for parent in parents]
        if bound := self._bound.get((path, name)):
            return [target for imported in bound for target in self.targets(path, imported) if not target.name]
        globbed = (target for glob in self._bound.get((path, EVERYTHING), ()) for target in self.targets(path, glob))
        return [module for target in globbed if not target.name for module in self._module(target.path, name)]


def _renamed(table: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Dependencies that go by another name than their package's, in whichever table they stand."""
    for key, value in table.items():
        if isinstance(value, dict) and isinstance(value.get("package"), str):
            yield key.replace("-", "_"), value["package"].replace("-", "_")
        elif isinstance(value, dict):
            yield from _renamed(value)


RUST = Language(
    "rust",
    lambda _, source: Parsed(_GRAMMAR, source),
    _imports,
    _definitions,
    _Crates,
    importing=_IMPORTING,
    role=_role,
)
