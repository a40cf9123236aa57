"""A Go file as terms: its types and expressions, written with package-level names alone.

Local names are replaced by what they were given, so `s := auth.Login(); s.Close()` uses
`member(call(member(name(auth), Login)), Close)`. The terms need no other file, so they can be cached by blob.
"""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from gitledger.impact.syntax import Definition, Parsed, define, field, inside, text

if TYPE_CHECKING:
    from tree_sitter import Node

Term = tuple[Any, ...]
"""A kind and its parts. A part that is a term is given by its place in the file's list.

    ("plain",)                                  nothing that has members of ours: a number, a string
    ("name", name)
    ("member", holder, name)
    ("keyed", type, name)                       a key in a literal: a field of a struct, or a name in a map
    ("call", function, result, arguments)
    ("key", container), ("element", container)
    ("generic", type, arguments)
    ("parameter", constraint)                   a type parameter
    ("container", key, element)                 a slice, array, map or channel
    ("function", parameters, results)
    ("struct", owner, members, embedded), ("interface", owner, members, embedded)
"""
Scope = dict[str, int]
_PLAIN = 0
_NAMES = {"identifier", "type_identifier", "package_identifier"}
_LEAVES = {"comment", "interpreted_string_literal", "raw_string_literal", "int_literal", "import_declaration"}
_WRAPPERS = {"pointer_type", "parenthesized_type", "parenthesized_expression", "type_elem", "variadic_argument"}
_BLOCKS = {
    "block", "if_statement", "for_statement", "expression_switch_statement",
    "expression_case", "default_case", "communication_case",
}  # fmt: skip
_DECLARATIONS = {"type_declaration", "const_declaration", "var_declaration"}


class Facts(NamedTuple):
    terms: list[Term]
    types: dict[str, int]
    aliases: list[str]
    values: dict[str, int]
    """Variables, constants, functions, and methods as `Type.Method`."""
    uses: dict[str, list[int]]
    """The terms that each definition spells out."""


def facts(parsed: Parsed) -> Facts:
    reader = _Reader()
    for node in parsed.root.named_children:
        reader.top_level(node)
    uses = {name: sorted(terms) for name, terms in reader.uses.items()}
    return Facts(list(reader.terms), reader.types, reader.aliases, reader.values, uses)


def definitions(parsed: Parsed) -> Iterator[Definition]:
    source = parsed.source
    for node in parsed.root.named_children:
        if node.type in ("function_declaration", "method_declaration"):
            yield define(_function_name(node), node, source)
        elif node.type in _DECLARATIONS:
            specs = _specs(node)
            for spec in specs:
                yield from (define(name, spec if len(specs) > 1 else node, source) for name in _names(spec))
                if node.type == "type_declaration":
                    for member, names in _members(spec.child_by_field_name("type")):
                        yield from (define(f"{field(spec, 'name')}.{name}", member, source) for name in names)


def _function_name(node: "Node") -> str:
    if receiver := "".join(field(parameter, "type") for parameter in inside(node, "receiver")):
        return f"{_bare(receiver)}.{field(node, 'name')}"
    return field(node, "name")


def _bare(spelled_type: str) -> str:
    return spelled_type.partition("[")[0].rpartition(".")[2].strip("*() ")


def _specs(declaration: "Node") -> list["Node"]:
    groups = (child.named_children if "list" in child.type else [child] for child in declaration.named_children)
    return [spec for group in groups for spec in group if spec.type != "comment"]


def _names(node: "Node") -> list[str]:
    return [text(name) for name in node.children_by_field_name("name") if name.is_named]


def _members(node: "Node | None") -> Iterator[tuple["Node", list[str]]]:
    """The fields of a struct or the lines of an interface, each with the names that it declares."""
    if node and node.type == "struct_type" and node.named_children:
        for member in node.named_children[-1].named_children:
            if member.type == "field_declaration":
                yield member, _names(member) or [_bare(field(member, "type"))]
    elif node and node.type == "interface_type":
        yield from ((member, _names(member)) for member in node.named_children)


def _parts(node: "Node", name: str) -> list["Node"]:
    return [part for part in inside(node, name) if part.type != "comment"]


class _Reader:
    def __init__(self) -> None:
        self.terms: dict[Term, int] = {("plain",): _PLAIN}
        self.types: dict[str, int] = {}
        self.aliases: list[str] = []
        self.values: dict[str, int] = {}
        self.uses: dict[str, set[int]] = {}
        self._enter("")

    def top_level(self, node: "Node") -> None:
        if node.type in ("function_declaration", "method_declaration"):
            self._enter(name := _function_name(node))
            self.values[name] = self._function(node, {})
        elif node.type == "type_declaration":
            for spec in _specs(node):
                self._enter(name := field(spec, "name"))
                self.types[name] = self._declared_type(spec, {}, name)
                if spec.type == "type_alias":
                    self.aliases.append(name)
        elif node.type in _DECLARATIONS:
            self.values |= self._declared_values(node, {}, is_top_level=True)
        elif node.type != "package_clause":
            self._enter("")
            self._read(node, {})

    def _enter(self, definition: str) -> None:
        self._used = self.uses.setdefault(definition, set())

    def _term(self, *term: Any) -> int:
        return self.terms.setdefault(term, len(self.terms))

    def _use(self, *term: Any) -> int:
        self._used.add(place := self._term(*term))
        return place

    def _part(self, node: "Node", name: str, scope: Scope) -> int:
        part = node.child_by_field_name(name)
        return self._read(part, scope) if part else _PLAIN

    def _read(self, node: "Node", scope: Scope) -> int:
        """Note what the node uses, add what it declares to the scope, and give its type."""
        kind = node.type
        if kind in _NAMES:
            name = text(node)
            return scope[name] if name in scope else self._use("name", name)
        if kind in _LEAVES:
            return _PLAIN
        if reader := _READERS.get(kind):
            return reader(self, node, scope)
        if kind in _BLOCKS:
            scope = dict(scope)
        found = _PLAIN
        for child in node.named_children:
            found = self._read(child, scope) or found
        return found if kind in _WRAPPERS else _PLAIN

    def _selector(self, node: "Node", scope: Scope) -> int:
        children = node.named_children
        return self._use("member", self._read(children[0], scope), text(children[-1]))

    def _call(self, node: "Node", scope: Scope, results: int = 1) -> list[int]:
        function = self._part(node, "function", scope)
        given = _parts(node, "type_arguments") + _parts(node, "arguments")
        arguments = tuple([self._read(argument, scope) for argument in given])
        if arguments and field(node, "function") in ("make", "new", "append"):
            return [arguments[0]]
        arguments = tuple(filter(None, arguments))
        return [self._term("call", function, result, arguments) for result in range(results)]

    def _index(self, node: "Node", scope: Scope) -> int:
        self._part(node, "index", scope)
        return self._term("element", self._part(node, "operand", scope))

    def _unary(self, node: "Node", scope: Scope) -> int:
        operand = self._part(node, "operand", scope)
        return self._term("element", operand) if field(node, "operator") == "<-" else operand

    def _binary(self, node: "Node", scope: Scope) -> int:
        # A loop, because generated code joins thousands of strings.
        found = _PLAIN
        while node.type == "binary_expression" and (left := node.child_by_field_name("left")):
            found = self._part(node, "right", scope)
            node = left
        return self._read(node, scope) or found

    def _first(self, node: "Node", scope: Scope) -> int:
        first, *_ = [self._read(child, scope) for child in node.named_children]
        return first

    def _converted(self, node: "Node", scope: Scope) -> int:
        self._part(node, "operand", scope)
        return self._part(node, "type", scope)

    def _generic(self, node: "Node", scope: Scope) -> int:
        generic, *arguments = [self._read(child, scope) for child in _flat(node)]
        return self._term("generic", generic, tuple(arguments))

    def _container(self, node: "Node", scope: Scope) -> int:
        parts = [self._read(child, scope) for child in node.named_children]
        return self._term("container", parts[0] if node.type == "map_type" else _PLAIN, parts[-1])

    def _literal(self, node: "Node", scope: Scope) -> int:
        return self._filled(self._part(node, "type", scope), _parts(node, "body"), scope)

    def _filled(self, kind: int, items: list["Node"], scope: Scope) -> int:
        for item in items:
            if item.type == "keyed_element":
                key, *_, item = item.named_children
                if text(key).isidentifier():
                    self._use("keyed", kind, text(key))
                else:
                    self._item(key, self._term("key", kind), scope)
            self._item(item, self._term("element", kind), scope)
        return kind

    def _item(self, item: "Node", implied: int, scope: Scope) -> None:
        for value in item.named_children:
            if value.type == "literal_value":
                self._filled(implied, value.named_children, scope)
            else:
                self._read(value, scope)

    def _function(self, node: "Node", outer: Scope) -> int:
        scope = self._with_type_parameters(node, outer)
        for receiver in _parts(node, "receiver"):
            for name in field(receiver, "type").partition("[")[2].strip("])").split(","):
                scope[name.strip()] = self._term("parameter", _PLAIN)
        inner = dict(scope)
        self._parameters(_parts(node, "receiver"), scope, inner)
        parameters = self._parameters(_parts(node, "parameters"), scope, inner)
        result = node.child_by_field_name("result")
        if result and result.type != "parameter_list":
            results: tuple[int, ...] = (self._read(result, scope),)
        else:
            results = self._parameters(_parts(node, "result"), scope, inner)
        self._part(node, "body", inner)
        return self._term("function", parameters, results)

    def _parameters(self, parameters: list["Node"], scope: Scope, inner: Scope) -> tuple[int, ...]:
        found: list[int] = []
        for parameter in parameters:
            kind = self._part(parameter, "type", scope)
            if parameter.type == "variadic_parameter_declaration":
                kind = self._term("container", _PLAIN, kind)
            names = _names(parameter)
            inner |= dict.fromkeys(names, kind)
            found += [kind] * max(len(names), 1)
        return tuple(found)

    def _with_type_parameters(self, node: "Node", outer: Scope) -> Scope:
        scope = dict(outer)
        for parameter in _parts(node, "type_parameters"):
            constraints = [self._read(each, scope) for each in inside(parameter, "type")] or [_PLAIN]
            scope |= dict.fromkeys(_names(parameter), self._term("parameter", constraints[0]))
        return scope

    def _record(self, node: "Node", scope: Scope, owner: str = "") -> int:
        """A struct or an interface. Only one that has an owner has definitions for members."""
        members: list[tuple[str, int]] = []
        embedded: list[int] = []
        for member, names in _members(node):
            if owner:
                self._enter(".".join([owner, *names[:1]]))
            if member.type == "field_declaration":
                kind = self._part(member, "type", scope)
            else:
                kind = self._read(member, scope)
            members += [(name, kind) for name in names]
            if not _names(member) and kind:
                embedded.append(kind)
        return self._term(node.type.removesuffix("_type"), owner, tuple(members), tuple(embedded))

    def _declared_type(self, spec: "Node", outer: Scope, owner: str = "") -> int:
        scope = self._with_type_parameters(spec, outer)
        written = spec.child_by_field_name("type")
        if written and written.type in ("struct_type", "interface_type"):
            return self._record(written, scope, owner)
        return self._part(spec, "type", scope)

    def _declared_values(self, node: "Node", scope: Scope, *, is_top_level: bool = False) -> Scope:
        declared: Scope = {}
        kinds: list[int] = []
        for spec in _specs(node):
            names = _names(spec)
            if is_top_level:
                self._enter(names[0] if names else "")
            # A constant with neither a type nor a value repeats the line above it.
            kinds = self._assigned(_parts(spec, "value"), len(names), scope) or kinds
            if spec.child_by_field_name("type"):
                kinds = [self._part(spec, "type", scope)] * len(names)
            declared |= zip(names, kinds + [_PLAIN] * len(names), strict=False)
            if not is_top_level:
                scope |= declared
        return declared

    def _local(self, node: "Node", scope: Scope) -> int:
        if node.type == "type_declaration":
            for spec in _specs(node):
                scope[field(spec, "name")] = self._declared_type(spec, scope)
        else:
            self._declared_values(node, scope)
        return _PLAIN

    def _assigned(self, values: list["Node"], wanted: int, scope: Scope) -> list[int]:
        if len(values) == 1 and values[0].type == "call_expression":
            return self._call(values[0], scope, wanted)
        return [self._read(value, scope) for value in values]

    def _binding(self, node: "Node", scope: Scope) -> int:
        names = [text(name) for name in _parts(node, "left")]
        if node.type == "short_var_declaration":
            kinds = self._assigned(_parts(node, "right"), len(names), scope)
        else:
            kinds = [self._part(node, "right", scope)]
        if node.type == "range_clause":
            kinds = [self._term("key", kinds[0]), self._term("element", kinds[0])]
        if any(child.type == ":=" for child in node.children):
            scope |= zip(names, kinds + [_PLAIN] * len(names), strict=False)
        else:
            self._part(node, "left", scope)
        return _PLAIN

    def _type_switch(self, node: "Node", outer: Scope) -> int:
        scope = dict(outer)
        self._part(node, "initializer", scope)
        value = self._part(node, "value", scope)
        for case in node.named_children:
            if case.type in ("type_case", "default_case"):
                named = [each for each in case.children_by_field_name("type") if each.is_named]
                kinds = [self._read(each, scope) for each in named]
                inner = scope | {field(node, "alias"): kinds[0] if len(kinds) == 1 else value}
                for statement in case.named_children[len(named) :]:
                    self._read(statement, inner)
        return _PLAIN


def _flat(generic: "Node") -> Iterator["Node"]:
    for child in generic.named_children:
        yield from child.named_children if child.type == "type_arguments" else [child]


_READERS: dict[str, Callable[[_Reader, "Node", Scope], int]] = {
    **dict.fromkeys(("selector_expression", "qualified_type"), _Reader._selector),
    "call_expression": lambda reader, node, scope: reader._call(node, scope)[0],
    "index_expression": _Reader._index,
    "unary_expression": _Reader._unary,
    "binary_expression": _Reader._binary,
    "slice_expression": _Reader._first,
    "composite_literal": _Reader._literal,
    "type_switch_statement": _Reader._type_switch,
    **dict.fromkeys(("type_assertion_expression", "type_conversion_expression"), _Reader._converted),
    **dict.fromkeys(("generic_type", "type_instantiation_expression"), _Reader._generic),
    **dict.fromkeys(
        ("slice_type", "array_type", "implicit_length_array_type", "map_type", "channel_type"), _Reader._container
    ),
    **dict.fromkeys(("func_literal", "function_type", "method_elem"), _Reader._function),
    **dict.fromkeys(("struct_type", "interface_type"), _Reader._record),
    **dict.fromkeys(("short_var_declaration", "range_clause", "receive_statement"), _Reader._binding),
    **dict.fromkeys(_DECLARATIONS, _Reader._local),
}
