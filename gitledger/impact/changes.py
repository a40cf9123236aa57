"""Which definitions differ between two versions of a source file. Comments and layout make no difference."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple

from gitledger.impact.syntax import EVERYTHING, MEMBER, Import, Language, field, text, words
from gitledger.system.textfile import decoded

if TYPE_CHECKING:
    from tree_sitter import Node

How = Literal["removed", "signature", "changed", "added"]
TOP_LEVEL = ""
"""The name of the code that stands outside every definition."""

_FUNCTION = re.compile(r"function|method|constructor|lambda|func_literal")
_LITERAL = re.compile(r"string|heredoc|regex|char")
_DIRECTIVE = re.compile(
    rb"#!|//go:|//export |// \+build|///\s*<reference|.*(@jsx|coding[:=]|frozen_string_literal|#cgo|#include)",
    re.DOTALL,
)
_IMPORTS = {
    "import_statement", "import_from_statement", "import_declaration", "use_declaration", "extern_crate_declaration",
    "using_directive", "namespace_use_declaration", "preproc_include",
}  # fmt: skip
_LOADS = re.compile(rb"""(const|let|var)\s[^=]+=\s*require\([^()]*\);?|require(_relative)?[ (]+["'][^"']+["']\)?""")
_GROUPS = {"impl_item", "mod_item", "namespace_definition", "namespace_declaration"}
_MEMBER_LISTS = {"interface_body", "object_type", "class_body", "enum_body"}
_PACKAGES = {"package_clause", "package_declaration"}


class Token(NamedTuple):
    depth: int
    """In the syntax tree, so that indentation counts where it has a meaning."""
    text: bytes
    in_body: bool
    optional_field: str
    """The field that it belongs to, if a type can gain that field and its users need not know."""


class Version:
    """One version of a file, as the tokens of each definition without those of its members."""

    def __init__(self, language: Language, path: str, content: bytes) -> None:
        parsed = language.parse(path, decoded(content).encode())
        self.flaw = parsed.flaw
        self.words = words(parsed.code)
        self.imports = {imported for imported in language.imports(parsed) if imported.alias != MEMBER}
        self.package = b""
        self.tokens: dict[str, list[Token]] = defaultdict(list)
        self._source = parsed.source
        definitions = [definition for definition in language.definitions(parsed) if definition.name]
        self._names: dict[tuple[int, int], list[str]] = defaultdict(list)
        for name, start, end in definitions:
            self._names[start, end].append(name)
            self.tokens[name] = []
        self._ahead = sorted(self._names, key=lambda span: (-span[0], span[1]))
        self._open: list[tuple[int, int]] = []
        self._read(parsed.root)

    def _read(self, root: "Node") -> None:
        pending = [(root, Token(0, b"", False, ""))]
        while pending:
            node, place = pending.pop()
            names = self._names_at(node.start_byte)
            if _is_silent(node) or (names == [TOP_LEVEL] and _is_import(node)):
                continue
            if node.type in _PACKAGES:
                self.package = b"".join((node.text or b"").split())
            elif node.type == "file_scoped_namespace_declaration":
                self.package = field(node, "name").encode()
                pending += ((child, place) for child in reversed(node.named_children[1:]))
            elif node.type in _GROUPS or _is_for_type_checkers(node):
                pending += reversed(list(self._grouped(node, place)))
            elif node.child_count and not _LITERAL.search(node.type):
                pending += reversed(list(_children(node, place)))
            else:
                token = place._replace(text=place.text + self._source[node.start_byte : node.end_byte])
                for name in names:
                    self.tokens[name].append(token)

    def _grouped(self, node: "Node", place: Token) -> Iterator[tuple["Node", Token]]:
        """The heading of an `impl` or a namespace is part of each thing in it, and nothing by itself."""
        body = node.child_by_field_name("body") or node.child_by_field_name("consequence")
        if body is None:
            self.package += b"" if node.type == "mod_item" else node.text or b""
            return
        heading = b"".join(self._source[node.start_byte : body.start_byte].split())
        for child in (*body.named_children, *node.children_by_field_name("alternative")):
            yield child, place._replace(text=place.text + heading)

    def _names_at(self, offset: int) -> list[str]:
        """The innermost definitions around an offset. Offsets must come in rising order."""
        while self._ahead and self._ahead[-1][0] <= offset:
            self._open.append(self._ahead.pop())
        while self._open and self._open[-1][1] <= offset:
            self._open.pop()
        return self._names[self._open[-1]] if self._open else [TOP_LEVEL]


def differences(old: Version, new: Version) -> dict[str, How]:
    """What became of each name that the file defined or imported, and which names are new."""
    found: dict[str, How] = {}
    for name in dict.fromkeys([*old.tokens, *new.tokens]):
        if how := _difference(name, old, new):
            found[name] = how
    still_bound = {imported.alias for imported in new.imports}
    for imported in sorted(old.imports - new.imports):
        # Nobody can take `os.path` by that name from a file that imports it.
        if imported.alias and MEMBER not in imported.alias:
            found.setdefault(imported.alias, "changed" if imported.alias in still_bound else "removed")
    if _whole_imports(old.imports) - _whole_imports(new.imports) or old.package != new.package:
        found[TOP_LEVEL] = "changed"
    listed, still_listed = ({token.text.strip(b"'\"") for token in v.tokens.get("__all__", ())} for v in (old, new))
    for unlisted in sorted(name.decode() for name in listed - still_listed):
        if unlisted.isidentifier():
            found.setdefault(unlisted, "changed")
    return found


def _difference(name: str, old: Version, new: Version) -> How | None:
    if name != TOP_LEVEL and name not in old.tokens:
        return "added"
    if name != TOP_LEVEL and name not in new.tokens:
        return "removed"
    before = old.tokens.get(name, [])
    fields = {"", *(token.optional_field for token in before)}
    after = [token for token in new.tokens.get(name, []) if token.optional_field in fields]
    if before == after:
        return None
    is_function = name != TOP_LEVEL and any(token.in_body for token in before)
    if is_function and _signature(before) != _signature(after):
        return "signature"
    return "changed"


def _signature(tokens: list[Token]) -> list[bytes]:
    return [token.text for token in tokens if not token.in_body]


def _whole_imports(imports: set[Import]) -> set[str]:
    """The modules whose every name a file passes on, or that are part of it."""
    return {imported.module for imported in imports if imported.name == EVERYTHING}


def _children(node: "Node", place: Token) -> Iterator[tuple["Node", Token]]:
    body = node.child_by_field_name("body") if _FUNCTION.search(node.type) else None
    lists_members = node.type in _MEMBER_LISTS
    inner = place._replace(depth=place.depth + 1)
    for child in node.children:
        if lists_members and child.type in (",", ";"):
            continue
        if child == body:
            yield child, inner._replace(in_body=True)
        elif not (place.in_body or place.optional_field) and (name := _optional_field(child)):
            yield child, inner._replace(optional_field=name)
        else:
            yield child, inner


def _optional_field(node: "Node") -> str:
    if node.type == "property_signature" and any(child.type == "?" for child in node.children):
        return field(node, "name")
    if node.type == "field_declaration" and node.parent and node.parent.parent:
        return field(node, "name") if node.parent.parent.type == "struct_type" else ""
    if node.type == "assignment" and field(node, "type") and field(node, "right"):
        # At the top of a file it is a definition of its own, which is new or not by its name.
        return field(node, "left")
    return ""


def _is_silent(node: "Node") -> bool:
    """A comment or a docstring, unless a compiler takes orders from it."""
    if node.type.endswith("comment"):
        return not _DIRECTIVE.match(node.text or b"")
    if node.type != "expression_statement" or node.named_child_count != 1:
        return False
    string = node.named_children[0]
    kinds = {child.type for child in string.children}
    return string.type == "string" and "string_start" in kinds and "interpolation" not in kinds


def _is_import(node: "Node") -> bool:
    """An import that only binds names. One that is there for its effects is code like any other."""
    if node.type == "import_statement" and node.child_by_field_name("source"):
        return node.named_child_count > 1
    if node.type == "export_statement":
        return any(child.type in ("export_clause", "namespace_export", "*") for child in node.children)
    if node.type in ("lexical_declaration", "variable_declaration", "call"):
        return bool(_LOADS.fullmatch(node.text or b""))
    return node.type in _IMPORTS


def _is_for_type_checkers(node: "Node") -> bool:
    return node.type == "if_statement" and text(node.child_by_field_name("condition")).endswith("TYPE_CHECKING")
