"""JavaScript and TypeScript: ES modules and CommonJS."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from gitledger.impact.languages.node import NodeModules
from gitledger.impact.syntax import (
    EVERYTHING,
    MEMBER,
    Definition,
    Grammar,
    Import,
    Language,
    Parsed,
    Role,
    define,
    field,
    inside,
    members,
    text,
)

if TYPE_CHECKING:
    from tree_sitter import Node

COMPONENTS = (".vue", ".svelte", ".astro")
"""Only their scripts are read. That finds what they import, but not the templates that use them."""

_QUERY = """
[(comment) (string_fragment) (regex_pattern)] @inert
[(import_statement) (export_statement)] @statement
(call_expression function: (import)) @load
(call_expression function: (identifier) @function (#eq? @function "require")) @load
"""
_JAVASCRIPT = Grammar("tree_sitter_javascript", "language", _QUERY + "(jsx_text) @inert")
_TYPESCRIPT = Grammar("tree_sitter_typescript", "language_typescript", _QUERY)
_TSX = Grammar("tree_sitter_typescript", "language_tsx", _QUERY + "(jsx_text) @inert")
_SCRIPT = re.compile(rb"""<script\b(?:[^>"']|"[^"]*"|'[^']*')*>(.*?)</script>|\A---\n(.*?)\n---""", re.DOTALL)
_TAKES_NAMES = re.compile(r"\w+\s*(?:type\s*)?\{\s*[\w$]")
_IMPORTING = re.compile(
    rb"""\b(?:import|export)\b[\w\s{},*$]*\bfrom\b.*|\b(?:from|import|require)\s*\(?\s*["'`].*|^\s*import\b.*""",
    re.MULTILINE,
)
_AMBIENT = re.compile(r"""declare\s+(?:global\b|module\s*["'])""")
_SHARED_OBJECT = re.compile(r"(?:globalThis|global|(?:Array|Date|Function|Number|Object|Promise|String)\.prototype)\.")
_LONE_AMPERSAND = re.compile(rb"(?<!&)&(?![&=])")
_GENERIC_SIGNATURE = re.compile(rb"""(?<=[\w\])>}'"])[ \t\r]*\n\s*(?=[ \t]<)""")
_BY_NAME = re.compile(
    rb"""(require\.resolve|(?:jest|vi)\.(?:mock|requireActual|importActual)|new URL)\(\s*["']([^"'\n]+)["']"""
)
_REFERENCE = re.compile(rb"""^///\s*<reference\s+path=["']([^"'\n]+)["']""", re.MULTILINE)
_EXPORTED = re.compile(r"(?:module\.)?exports\.([\w$]+)|([\w$]+)\.prototype(\.[\w$]+)")
_METHODS = ("method_definition", "method_signature", "abstract_method_signature", "field_definition")
_NAME = re.compile(r"[\w$]+")


def _parse(path: str, source: bytes) -> Parsed:
    name = path.lower()
    if name.endswith(COMPONENTS):
        return Parsed(_TYPESCRIPT, b"\n".join(script or front for script, front in _SCRIPT.findall(source)))
    if name.endswith((".ts", ".mts", ".cts")):
        # The grammar does not know `export type *`; for dependants it is the same as `export *`.
        return _parsed(_TYPESCRIPT, source.replace(b"export type *", b"export      *"))
    if name.endswith(".tsx"):
        return _parsed(_TSX, source)
    plain = _parsed(_JAVASCRIPT, source)
    # Most of Flow's annotations read as TypeScript.
    return typed if plain.flaw and not (typed := _parsed(_TSX, source)).flaw else plain


def _parsed(grammar: Grammar, source: bytes) -> Parsed:
    """Two common things that the grammars wrongly reject are respelled, with every byte still in its place."""
    parsed = Parsed(grammar, source)
    if not parsed.flaw:
        return parsed
    respelled = bytearray(source)
    if grammar is _TYPESCRIPT:
        # An overload that starts with `<T>` needs a semicolon before it.
        for gap in _GENERIC_SIGNATURE.finditer(parsed.code):
            respelled[gap.end()] = ord(";")
    else:
        # In JSX, a `&` is taken for the start of an entity.
        for found in _LONE_AMPERSAND.finditer(source):
            if _is_rejected(parsed.root.descendant_for_byte_range(*found.span())):
                respelled[found.start()] = ord("|")
    again = Parsed(grammar, bytes(respelled))
    return parsed if again.flaw else again


def _is_rejected(node: "Node | None") -> bool:
    return bool(node and (node.is_error or (node.parent and node.parent.is_error)))


def _exports(parsed: Parsed) -> list[str] | None:
    """`None` for CommonJS, whose exports are made as it runs."""
    statements = [node for node in parsed.root.named_children if node.type == "export_statement"]
    if not statements or parsed.flaw:
        return None
    names: list[str] = []
    for statement in statements:
        if statement.child_by_field_name("declaration"):
            if all(child.type != "default" for child in statement.children):
                names += [definition.name for definition in _declared(statement, parsed.source)]
        else:
            names += [imported.alias for imported in _of_statement(statement)]
    return sorted({name for name in names if name and MEMBER not in name})


def _role(parsed: Parsed) -> Role:
    if any(node.type == "ambient_declaration" and _AMBIENT.match(text(node)) for node in parsed.root.named_children):
        return "global"
    if any(_SHARED_OBJECT.match(left) for _, left, _ in _assignments(parsed.root)):
        return "global"
    return "program" if parsed.source.startswith(b"#!") else ""


def _imports(parsed: Parsed) -> Iterator[Import]:
    stated = [imported for node in parsed.captured("statement") for imported in _of_statement(node)]
    stated += [imported for node in parsed.captured("load") for imported in _of_call(node)]
    stated += _commonjs_exports(parsed.root)
    yield from stated
    holders = {imported.alias: imported.module for imported in stated if imported.alias and not imported.name}
    for holder, rest in members(parsed.code, holders):
        yield Import(holders[holder], rest.partition(".")[0], MEMBER)
    for call in _BY_NAME.finditer(parsed.source):
        if parsed.code.startswith(call[1], call.start()):
            yield Import(call[2].decode())
    yield from (Import("./" + path.decode()) for path in _REFERENCE.findall(parsed.source))


def _of_statement(statement: "Node") -> Iterator[Import]:
    module = field(statement, "source")[1:-1]
    kinds = [child.type for child in statement.children]
    if module and "*" in kinds:
        yield Import(module, EVERYTHING)
    elif module and not _TAKES_NAMES.match(text(statement)):
        yield Import(module)
    if "default" in kinds:
        value = statement.child_by_field_name("declaration") or statement.child_by_field_name("value")
        yield from _as_default(value)
    elif "=" in kinds:
        yield from _as_default(statement.named_children[0])
    for clause in statement.named_children:
        for part in clause.named_children if clause.type == "import_clause" else [clause]:
            if part.type == "identifier" and module:
                yield from _whole(module, text(part))
            elif part.type in ("namespace_import", "namespace_export"):
                yield Import(module, alias=text(part.children[-1]))
            elif part.type == "import_require_clause":
                yield from _whole(field(part, "source")[1:-1], text(part.named_children[0]))
            elif part.type in ("named_imports", "export_clause"):
                names = ((field(item, "name"), field(item, "alias")) for item in part.named_children)
                yield from (Import(module, name, alias or name) for name, alias in names if name)


def _whole(module: str, alias: str) -> Iterator[Import]:
    """Across ES modules and CommonJS, one name can stand for the default export or for all exports."""
    yield Import(module, "default", alias)
    yield Import(module, alias=alias)


def _as_default(value: "Node | None") -> Iterator[Import]:
    if value and (name := text(value) if value.type == "identifier" else field(value, "name")):
        yield Import("", name, "default")


def _of_call(call: "Node") -> Iterator[Import]:
    argument = next((node for node in inside(call, "arguments") if node.type != "comment"), None)
    if not argument or argument.type not in ("string", "template_string") or not (module := text(argument)[1:-1]):
        return
    module = re.sub(r"\$\{[^}]*\}", "*", module)
    user = call.parent.parent if call.parent and call.parent.type == "await_expression" else call.parent
    pattern = user.child_by_field_name("name") if user and user.type == "variable_declarator" else None
    if pattern and pattern.type == "identifier":
        yield from _whole(module, text(pattern))
    elif pattern and pattern.named_children:
        for item in pattern.named_children:
            name = field(item, "key") or field(item, "left") or text(item)
            yield Import(module, name, field(item, "value") or name) if _NAME.fullmatch(name) else Import(module)
    elif user and user.type == "assignment_expression" and field(user, "left") == "module.exports":
        yield Import(module, EVERYTHING)
        yield Import(module, "default", "default")
    else:
        yield Import(module)


def _assignments(root: "Node") -> Iterator[tuple["Node", str, "Node"]]:
    for statement in root.named_children:
        if statement.type == "expression_statement" and statement.named_children:
            assignment = statement.named_children[0]
            if assignment.type == "assignment_expression" and (value := assignment.child_by_field_name("right")):
                yield statement, field(assignment, "left"), value


def _commonjs_exports(root: "Node") -> Iterator[Import]:
    for _, left, value in _assignments(root):
        if left == "module.exports":
            yield from _as_default(value)
            pairs = ((field(item, "value"), field(item, "key")) for item in value.named_children if item.type == "pair")
            yield from (Import("", name, key) for name, key in pairs if _NAME.fullmatch(name))
        elif (exported := _EXPORTED.fullmatch(left)) and exported[1] and value.type == "identifier":
            yield Import("", text(value), exported[1])


def _definitions(parsed: Parsed) -> Iterator[Definition]:
    source = parsed.source
    for statement in parsed.root.named_children:
        yield from _declared(statement, source)
    for statement, left, value in _assignments(parsed.root):
        if left == "module.exports" and value.type == "object":
            for item in value.named_children:
                if (name := field(item, "name") or field(item, "key")) and not _NAME.fullmatch(field(item, "value")):
                    yield define(name, item, source)
        elif left == "module.exports" and value.type != "identifier":
            yield from _with_members(field(value, "name") or "default", statement, value, source)
        elif (exported := _EXPORTED.fullmatch(left)) and value.type != "identifier":
            yield define(exported[1] or exported[2] + exported[3], statement, source)


def _declared(statement: "Node", source: bytes) -> Iterator[Definition]:
    node = statement.child_by_field_name("declaration") or statement
    if node.type == "ambient_declaration" and node.named_children:
        node = node.named_children[0]
    if node.type == "expression_statement" and text(node).startswith("namespace "):
        node = node.named_children[0]
    if node.type in ("lexical_declaration", "variable_declaration"):
        for declarator in node.named_children:
            is_import = field(declarator, "value").startswith(("require(", "await import("))
            if is_import:
                continue
            for name in _bound(declarator.child_by_field_name("name")):
                yield from _with_members(name, statement, declarator.child_by_field_name("value") or node, source)
    elif node.type == "export_statement":
        if (value := node.child_by_field_name("value")) and value.type != "identifier":
            yield from _with_members(field(value, "name") or "default", statement, value, source)
    elif name := field(node, "name"):
        yield from _with_members(name, statement, node, source)


def _bound(pattern: "Node | None") -> Iterator[str]:
    """The names that a declaration binds: `a` and `c` for `{a, b: c = 1}`."""
    if not pattern:
        return
    if pattern.type in ("identifier", "shorthand_property_identifier_pattern"):
        yield text(pattern)
    elif inner := pattern.child_by_field_name("left") or pattern.child_by_field_name("value"):
        yield from _bound(inner)
    else:
        for part in pattern.named_children:
            yield from _bound(part)


def _with_members(name: str, statement: "Node", value: "Node", source: bytes) -> Iterator[Definition]:
    yield define(name, statement, source)
    for member in value.named_children if value.type == "object" else inside(value, "body"):
        if member.type.endswith(_METHODS):
            yield define(
                f"{name}.{field(member, 'name') or field(member, 'property')}".replace("#", ""), member, source
            )
        elif value.type == "internal_module":
            yield from (inner._replace(name=f"{name}.{inner.name}") for inner in _declared(member, source))


JAVASCRIPT = Language(
    "javascript", _parse, _imports, _definitions, NodeModules, exports=_exports, importing=_IMPORTING, role=_role
)
