"""Java, C#, C, C++, Ruby and PHP. Their files use each other's declarations by name, so that is how they are linked."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from gitledger.git.commit_files import CommitFiles
from gitledger.impact.syntax import (
    MEMBER,
    Definition,
    Grammar,
    Import,
    Language,
    Parsed,
    Summary,
    Target,
    define,
    field,
    folder_of,
    joined,
    text,
    words,
)

if TYPE_CHECKING:
    from tree_sitter import Node

_JAVA = Grammar(
    "tree_sitter_java",
    "language",
    "[(line_comment) (block_comment) (string_literal) (character_literal)] @inert",
)
_CSHARP = Grammar(
    "tree_sitter_c_sharp",
    "language",
    "[(comment) (string_literal) (verbatim_string_literal) (raw_string_literal) (string_content)] @inert",
)
_C = Grammar("tree_sitter_c", "language", "[(comment) (string_literal) (system_lib_string) (char_literal)] @inert")
_CPP = Grammar("tree_sitter_cpp", "language", _C.query + " (raw_string_literal) @inert")
_RUBY = Grammar("tree_sitter_ruby", "language", "[(comment) (string_content) (heredoc_content)] @inert")
_PHP = Grammar("tree_sitter_php", "language_php", "[(comment) (string_content) (text) (nowdoc_body)] @inert")

_TYPES = {
    "class_declaration", "interface_declaration", "enum_declaration", "record_declaration", "struct_declaration",
    "annotation_type_declaration", "trait_declaration", "class_specifier", "struct_specifier", "union_specifier",
    "enum_specifier", "class", "module",
}  # fmt: skip
_NAMED = {
    "method_declaration", "constructor_declaration", "compact_constructor_declaration", "destructor_declaration",
    "annotation_type_element_declaration", "enum_constant", "enum_member_declaration", "enum_case", "enumerator",
    "delegate_declaration", "event_declaration", "preproc_def", "preproc_function_def", "alias_declaration",
    "concept_definition", "method", "singleton_method", "alias",
}  # fmt: skip
_DECLARING = {
    "function_definition", "declaration", "field_declaration", "event_field_declaration", "constant_declaration",
    "property_declaration", "const_declaration", "type_definition",
}  # fmt: skip
_NAMESPACES = {"namespace_declaration", "namespace_definition", "file_scoped_namespace_declaration"}
_TRANSPARENT = {
    "enum_body_declarations", "declaration_list", "linkage_specification", "singleton_class", "body_statement",
    "preproc_if", "preproc_ifdef", "preproc_else", "preproc_elif", "if_statement", "compound_statement", "if", "unless",
    "then", "else", "ERROR",
}  # fmt: skip
_PARTS = {"variable_declaration", "variable_declarator", "property_element", "const_element"}

_FILE, _WITHIN, _PRIVATE = "file ", "in ", "private"
_INCLUDE = re.compile(
    rb"""^[ \t]*(?:#[ \t]*include|(?:require|include|autoload)\w*)\b[^"'<\n]*["'<]([^"'>\n]+)["'>]""", re.MULTILINE
)
_STATIC_IMPORT = re.compile(rb"^\s*(?:import|using)\s+static\s+[\w.]+\.(\w+|\*)\s*;", re.MULTILINE)
_DECORATIONS = (
    re.compile(rb"\b(?:class|struct)[ \t]+([A-Z][A-Z0-9_]+)[ \t]+(?!final\b)\w+\s*(?:final\s*)?[:{]"),
    re.compile(rb"(?:\b(?:void|bool|char|short|int|long|float|double|size_t)\b|\*)[ \t]*([A-Z][A-Z0-9_]+)[ \t]+\w+\("),
)
_COMPOUND = re.compile(r"[a-z0-9][A-Z]|[^\W_]_[^\W_]")
_LAST_NAME = re.compile(r"(\w+)\W*$")


def is_distinctive(name: str) -> bool:
    """Whether a name is made of several words. A single one, such as `get`, may well be a library's."""
    return bool(_COMPOUND.search(name))


class _Declared(NamedTuple):
    definition: Definition
    within: str
    """The innermost package, namespace or class around it, which a file must name to see it."""


class _Source(Parsed):
    @cached_property
    def code(self) -> bytes:
        """With `->` as a dot, so that what follows it is known as a member."""
        return super().code.replace(b"->", b" .")

    @cached_property
    def declared(self) -> list[_Declared]:
        return list(self._declared_in(self.root.named_children, "", ""))

    def _declared_in(self, nodes: list["Node"], owner: str, within: str) -> Iterator[_Declared]:
        for whole in nodes:
            node = _unwrapped(whole)
            body = node.child_by_field_name("body")
            if node.type == "package_declaration":
                within = _last_name(text(node))
            elif node.type in _NAMESPACES and body is None:
                # Some versions of the grammar put what follows `namespace X;` inside it, and some beside it.
                within = _last_name(field(node, "name"))
                yield from self._declared_in(node.named_children, "", within)
            elif node.type in _NAMESPACES or _is_only_a_namespace(node):
                assert body
                yield from self._declared_in(body.named_children, "", _last_name(field(node, "name")) or within)
            elif node.type in _TRANSPARENT:
                yield from self._declared_in(node.named_children, owner, within)
            elif node.type in _TYPES:
                yield from self._type(node, whole, owner or within)
            else:
                yield from self._plain(node, whole, owner, within)

    def _type(self, node: "Node", whole: "Node", within: str) -> Iterator[_Declared]:
        name, body = _last_name(field(node, "name").partition("<")[0]), node.child_by_field_name("body")
        if body is None and node.type.endswith("_specifier"):
            return
        if name:
            yield _Declared(define(name, whole, self.source), within)
        # The constants of a C enum belong to the scope around it.
        owner = "" if node.type == "enum_specifier" else name
        if body and (name or not owner):
            yield from self._declared_in(body.named_children, owner, within)

    def _plain(self, node: "Node", whole: "Node", owner: str, within: str) -> Iterator[_Declared]:
        kind = node.child_by_field_name("type")
        has_type_inside = kind is not None and kind.type in _TYPES and kind.child_by_field_name("body") is not None
        names = list(_names(node))
        is_static = any(child.type == "storage_class_specifier" and child.text == b"static" for child in node.children)
        seen_within = _PRIVATE if is_static and not owner else within
        for name in names:
            full = f"{owner}.{name}" if owner and MEMBER not in name else name
            yield _Declared(define(full, whole, self.source), seen_within)
        if kind and has_type_inside and (field(kind, "name") or kind.type == "enum_specifier"):
            yield from self._type(kind, whole, within)


class _Decorated(_Source):
    """C or C++. The grammars take `class API Node {` for a function, and `int CDECL main(void)` for one named void."""

    def __init__(self, grammar: Grammar, source: bytes) -> None:
        self._macros = [found.span(1) for pattern in _DECORATIONS for found in pattern.finditer(source)]
        super().__init__(grammar, source, self._macros)

    @property
    def flaw(self) -> str:
        """A change to such a macro is not seen."""
        unread = [start for start, end in self._macros if self.code[start:end].strip()]
        if unread and not self.root.has_error:
            return f"has a macro inside a declaration at line {self.line_of(min(unread))}"
        return super().flaw


def _unwrapped(node: "Node") -> "Node":
    """What a C++ template declares, or the method in Ruby's `private def`."""
    if node.type == "template_declaration":
        return _unwrapped(node.named_children[-1])
    if node.type == "call" and (arguments := node.child_by_field_name("arguments")):
        return next((child for child in arguments.named_children if child.type == "method"), node)
    return node


def _is_only_a_namespace(node: "Node") -> bool:
    """Each file of a Ruby library opens its module again, and that alone does not make them all one."""
    body = node.child_by_field_name("body")
    if node.type != "module" or body is None:
        return False
    kinds = {child.type for child in body.named_children}
    return not kinds & {"method", "singleton_method", "singleton_class"} and bool(kinds & {"class", "module"})


def _names(node: "Node") -> Iterator[str]:
    if node.type in _NAMED:
        yield field(node, "name").lstrip(":")
    elif node.type in ("operator_declaration", "indexer_declaration", "conversion_operator_declaration"):
        yield "operator"
    elif node.type == "assignment" and field(node, "left")[:1].isupper():
        yield _last_name(field(node, "left"))
    elif node.type == "call" and field(node, "method").startswith("attr_"):
        yield from re.findall(r":(\w+)", field(node, "arguments"))
    elif node.type in _DECLARING or node.type in _PARTS:
        parts = [child for child in node.named_children if child.type in _PARTS]
        if name := field(node, "name"):
            yield name.lstrip("$")
        elif parts:
            yield from (name for part in parts for name in _names(part))
        elif node.type == "const_element":
            yield text(node.named_children[0])
        else:
            yield from map(_declarator_name, node.children_by_field_name("declarator"))


def _declarator_name(node: "Node") -> str:
    """C writes a name in the middle of its type. `ns::Session::close` gives `Session.close`."""
    while node.type.endswith("declarator") and node.named_children:
        node = node.child_by_field_name("declarator") or node.named_children[0]
    spelled = re.sub(r"operator\b.*", "operator", text(node), flags=re.DOTALL)
    return MEMBER.join(re.findall(r"\w+", re.sub(r"<.*>", "", spelled))[-2:])


def _last_name(qualified: str) -> str:
    found = _LAST_NAME.search(qualified)
    return found[1] if found else ""


def _declared(parsed: Parsed) -> list[_Declared]:
    assert isinstance(parsed, _Source)
    return parsed.declared


def _definitions(parsed: Parsed) -> Iterator[Definition]:
    return (each.definition for each in _declared(parsed))


def _imports(parsed: Parsed) -> Iterator[Import]:
    """The first stands for all the names that the file uses. Then come its own, each with where it lives."""
    yield Import("")
    for definition, within in _declared(parsed):
        if MEMBER not in definition.name:
            yield Import(_WITHIN + within, definition.name)
    yield from (Import(_FILE + place.decode()) for place in _INCLUDE.findall(parsed.source))
    for name in map(bytes.decode, _STATIC_IMPORT.findall(parsed.code)):
        taken = words(parsed.code) if name == "*" or name[0].isupper() else {name}
        yield from (Import(MEMBER, word) for word in sorted(taken) if word[0] != MEMBER)


def _used(parsed: Parsed) -> set[str]:
    return words(parsed.code)


class _Names:
    def __init__(self, snapshot: CommitFiles, summaries: Mapping[str, Summary]) -> None:
        self.unreadable: list[str] = []
        self._summaries = summaries
        self._homes: dict[str, list[tuple[str, str]]] = defaultdict(list)
        self._endings: dict[str, list[str]] = defaultdict(list)
        members: dict[str, list[Target]] = defaultdict(list)
        for path, summary in summaries.items():
            self._endings[path.rpartition("/")[2]].append(path)
            for module, name, _ in summary.imports:
                within = module.removeprefix(_WITHIN)
                if module.startswith(_WITHIN) and (within != _PRIVATE or _is_header(path)):
                    self._homes[name].append((path, within))
            for name in summary.defines:
                if MEMBER in name and is_distinctive(member := name.rpartition(".")[2].rstrip("?!=")):
                    members[MEMBER + member].append(Target(path, name))
        # A member can be used on a value whose class the file never names. Its own name tells, if no other has it.
        self._members = {word: found for word, found in members.items() if len({each.name for each in found}) == 1}

    def targets(self, path: str, imported: Import) -> list[Target]:
        if imported.module.startswith(_FILE):
            return self._included(path, imported.module.removeprefix(_FILE))
        if imported.module:
            return []
        used = self._summaries[path].words.split()
        names = {word.lstrip(".") for word in used}
        found = [target for word in used for target in self._members.get(word, ())]
        own = set(self._summaries[path].defines)
        for name in sorted(names & self._homes.keys()):
            homes = self._homes[name]
            visible = [home for home, within in homes if not within or within in names]
            if name in own:
                visible = [home for home in visible if _is_header(home) or not _is_c(home)]
            elif not visible:
                visible = [home for home, _ in homes]
            found += [Target(home, name) for home in visible]
        return found

    def _included(self, path: str, place: str) -> list[Target]:
        place = place.lstrip("/") + (".rb" if _is_ruby(path, place) else "")
        beside = joined(folder_of(path), place)
        if beside in self._summaries:
            return [Target(beside)]
        namesakes = self._endings.get(place.rpartition("/")[2], ())
        return [Target(file) for file in namesakes if f"/{file}".endswith(f"/{place}")]


def _is_ruby(path: str, place: str) -> bool:
    return path.lower().endswith(SUFFIXES["ruby"]) and not place.endswith(".rb")


def _is_c(path: str) -> bool:
    return path.lower().endswith(SUFFIXES["c"])


def _is_header(path: str) -> bool:
    return _is_c(path) and not path.lower().endswith((".c", ".cc", ".cpp", ".cxx"))


def _parse_c(path: str, source: bytes) -> Parsed:
    """A `.h` file can hold either language."""
    if path.endswith(".c"):
        return _Decorated(_C, source)
    wide = _Decorated(_CPP, source)
    if wide.root.has_error and path.endswith(".h") and not (plain := _Decorated(_C, source)).root.has_error:
        return plain
    return wide


def _language(name: str, parse: Callable[[str, bytes], Parsed]) -> Language:
    return Language(name, parse, _imports, _definitions, _Names, _used)


SUFFIXES = {
    "java": (".java",),
    "csharp": (".cs",),
    "c": (".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".hxx", ".inl", ".ipp"),
    "ruby": (".rb", ".rake"),
    "php": (".php",),
}
DECLARED = (
    _language("java", lambda _, source: _Source(_JAVA, source)),
    _language("csharp", lambda _, source: _Source(_CSHARP, source)),
    _language("c", _parse_c),
    _language("ruby", lambda _, source: _Source(_RUBY, source)),
    _language("php", lambda _, source: _Source(_PHP, source)),
)
