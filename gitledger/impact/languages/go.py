"""Go: a file depends on those files, of whichever package, that define the names, fields and methods that it uses."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from gitledger.git.commit_files import CommitFiles
from gitledger.impact.syntax import (
    Definition,
    Grammar,
    Import,
    Language,
    Parsed,
    Role,
    Summary,
    Target,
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

# A Go file as terms: its types and expressions, written with package-level names alone.
#
# Local names are replaced by what they were given, so `s := auth.Login(); s.Close()` uses
# `member(call(member(name(auth), Login)), Close)`. The terms need no other file, so they can be cached by blob.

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
                whole = spec if len(specs) > 1 else node
                for name in _names(spec):
                    yield define(name, whole, source)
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

# What the terms of Go files stand for: enough of Go's types to tell whose field or method a selector names.
#
# Pointers are ignored, and type arguments are not matched with parameters: a value of a generic or foreign type
# just remembers which of the repository's types went into it, and may be any of them.

Shapes = frozenset[tuple[str, int, int]]
"""Methods, each by its name and how many parameters and results it has."""

_READ, _WRITE, _CLOSE = ("Read", 1, 2), ("Write", 1, 2), ("Close", 0, 1)
# `error` is left out: every `err.Error()` would depend on every type of error.
_STANDARD_INTERFACES: dict[str, Shapes] = {
    "fmt.Stringer": frozenset({("String", 0, 1)}),
    "http.Handler": frozenset({("ServeHTTP", 2, 0)}),
    "io.Reader": frozenset({_READ}),
    "io.Writer": frozenset({_WRITE}),
    "io.Closer": frozenset({_CLOSE}),
    "io.ReadCloser": frozenset({_READ, _CLOSE}),
    "io.WriteCloser": frozenset({_WRITE, _CLOSE}),
    "io.ReadWriter": frozenset({_READ, _WRITE}),
    "io.ReadWriteCloser": frozenset({_READ, _WRITE, _CLOSE}),
}


class Package:
    def __init__(self) -> None:
        self.files: list[str] = []
        self.names: dict[str, list[Target]] = defaultdict(list)
        self.methods: dict[str, list[Target]] = defaultdict(list)
        """By the name of their type."""


class _Type(NamedTuple):
    kind: Literal["named", "written", "package", "foreign"]
    path: str = ""
    """The file that declares, writes or imports it."""
    name: str = ""
    place: int = 0
    """The term of a written type."""
    holds: tuple["_Type", ...] = ()


class _Member(NamedTuple):
    targets: list[Target]
    path: str
    place: int
    holds: tuple[_Type, ...]
    is_method: bool
    interface: _Type | None = None
    """The interface through which a call of it goes."""
    depth: int = 0
    """How many embedded types lie on the way to it."""


_FOREIGN = _Type("foreign")
_Meaning = tuple[_Type, list[Target]]


class Types:
    def __init__(
        self,
        facts: Mapping[str, Facts],
        packages: Mapping[str, Package],
        imported: Callable[[str, str], list[Package]],
    ) -> None:
        """`packages` has each file's own, and `imported` gives those that a file knows by a name."""
        self._facts = facts
        self._packages = packages
        self._imported = imported
        self._meanings: dict[tuple[str, int, tuple[_Type, ...]], _Meaning] = {}
        self._members: dict[_Type, dict[str, _Member]] = {}
        self._open: set[_Type] = set()
        """Types that embed a foreign one, and so have methods that cannot be listed."""
        self._implementers: dict[Shapes, list[_Type]] = {}
        self._runs: dict[tuple[Shapes, str], list[Target]] = {}
        # Both are asked the same few things for every call in the repository.
        self._shapes = cache(self._find_shapes)
        self._reachable = cache(self._find_reachable)

    def uses(self, path: str) -> Iterator[tuple[str, Target]]:
        facts = self._facts[path]
        # A term's parts come before it, so in this order none needs deep recursion.
        meanings = [self._meaning(path, place) for place in range(len(facts.terms))]
        for definition, places in facts.uses.items():
            for target in {target for place in places for target in meanings[place][1]}:
                yield definition, target

    def _type(self, path: str, place: int, holds: tuple[_Type, ...] = ()) -> _Type:
        return self._meaning(path, place, holds)[0]

    def _meaning(self, path: str, place: int, holds: tuple[_Type, ...] = ()) -> _Meaning:
        """A term's type, and the definitions that it names. `holds` is what its type parameters may be."""
        key = path, place, holds
        if key not in self._meanings:
            self._meanings[key] = _FOREIGN, []  # Code that does not compile can define a thing by itself.
            self._meanings[key] = self._evaluate(path, place, holds)
        return self._meanings[key]

    def _evaluate(self, path: str, place: int, holds: tuple[_Type, ...]) -> _Meaning:
        kind, *parts = self._facts[path].terms[place]
        if kind == "plain":
            return _FOREIGN, []
        if kind == "name":
            return self._name(path, parts[0])
        if kind in ("container", "function", "struct", "interface"):
            return _Type("written", path, place=place, holds=holds), []
        first = self._type(path, parts[0], holds)
        if kind == "keyed" and self._term(self._underlying(first))[0] == "container":
            return self._name(path, parts[1])
        if kind in ("member", "keyed"):
            return self._select(first, parts[1])
        if kind == "parameter":
            return _Type("foreign", holds=self._within([*holds, first])), []
        if kind == "generic":
            return first._replace(holds=self._within(self._type(path, each, holds) for each in parts[1])), []
        if kind == "call":
            if self._is_type_name(path, parts[0]):
                return first, []
            return self._result(first, parts[1], [self._type(path, each, holds) for each in parts[2]]), []
        return self._item(first, is_key=kind == "key"), []

    def _name(self, path: str, name: str) -> _Meaning:
        if self._imported(path, name):
            return _Type("package", path, name), []
        return self._declared([self._packages[path], *self._imported(path, ".")], name)

    def _declared(self, packages: list[Package], name: str) -> _Meaning:
        """Build tags can give a name several definitions. All are used, and the first gives the type."""
        targets = [target for package in packages for target in package.names.get(name, ())]
        if not targets:
            return _Type("foreign", name=name), []
        path = targets[0].path
        facts = self._facts[path]
        if name in facts.aliases:
            return self._type(path, facts.types[name]), targets
        if name in facts.types:
            return _Type("named", path, name), targets
        return self._type(path, facts.values[name]), targets

    def _is_type_name(self, path: str, place: int) -> bool:
        kind = self._facts[path].terms[place][0]
        if kind not in ("name", "member"):
            return kind in ("container", "generic") and self._term(self._type(path, place))[0] != "function"
        return any(target.name in self._facts[target.path].types for target in self._meaning(path, place)[1])

    def _select(self, holder: _Type, name: str) -> _Meaning:
        if holder.kind == "package":
            return self._declared(self._imported(holder.path, holder.name), name)
        if shapes := _STANDARD_INTERFACES.get(holder.name):
            return _FOREIGN, self._dispatched(shapes, name)
        if member := self._members_of(holder).get(name):
            found = self._type(member.path, member.place, member.holds)
            if member.interface:
                return found, member.targets + self._dispatched(self._shapes(member.interface), name)
            return found, member.targets
        held = self._within([holder])
        fitting = [self._select(each, name) for each in held if name in self._members_of(each)]
        if len(fitting) == 1:
            return fitting[0]
        if fitting:
            either = _Type("foreign", holds=self._within(found for found, _ in fitting))
            return either, [target for _, targets in fitting for target in targets]
        spelled = f"{holder.name}.{name}"
        return _Type("foreign", name=spelled if spelled in _STANDARD_INTERFACES else "", holds=holder.holds), []

    def _result(self, callee: _Type, index: int, arguments: list[_Type]) -> _Type:
        function = self._underlying(callee)
        holds = self._within([*function.holds, *arguments])
        kind, *parts = self._term(function)
        if kind == "function" and index < len(parts[1]):
            return self._type(function.path, parts[1][index], holds)
        return _Type("foreign", holds=holds)

    def _item(self, holder: _Type, *, is_key: bool) -> _Type:
        container = self._underlying(holder)
        kind, *parts = self._term(container)
        if kind != "container":
            return holder  # An iterator, or a generic function with its type argument.
        # Ranging over a channel gives its elements where a map gives its keys.
        place = parts[0] if is_key and parts[0] else parts[1]
        return self._type(container.path, place, container.holds)

    def _term(self, found: _Type) -> Term:
        return self._facts[found.path].terms[found.place] if found.kind == "written" else (found.kind,)

    def _underlying(self, found: _Type) -> _Type:
        seen = set()
        while found.kind == "named" and found[:3] not in seen:
            seen.add(found[:3])
            found = self._type(found.path, self._facts[found.path].types[found.name], found.holds)
        return found

    def _within(self, types: Iterable[_Type]) -> tuple[_Type, ...]:
        return tuple(sorted({inner for each in types for inner in self._reachable(each)}))

    def _find_reachable(self, start: _Type) -> list[_Type]:
        """The types with members that can be had from one, by indexing, calling or unwrapping it."""
        found = [start]
        for each in found:
            inner = self._underlying(each._replace(holds=()))
            kind, *parts = self._term(inner)
            reached = [*each.holds, *inner.holds]
            if kind == "container":
                reached += [self._type(inner.path, place) for place in parts]
            elif kind == "function":
                reached += [self._type(inner.path, place) for place in (*parts[0], *parts[1])]
            found += [other for other in dict.fromkeys(reached) if other not in found]
        kept = (each for each in found if self._term(each)[0] in ("named", "struct", "interface"))
        return [each._replace(holds=()) for each in kept]

    def _members_of(self, holder: _Type) -> dict[str, _Member]:
        if holder in self._members:
            return self._members[holder]
        members = self._members[holder] = {}
        if holder.kind == "named":
            for method in self._packages[holder.path].methods.get(holder.name, ()):
                place = self._facts[method.path].values[method.name]
                member = _Member([], method.path, place, holder.holds, is_method=True)
                members.setdefault(method.name.partition(".")[2], member).targets.append(method)
        record = self._underlying(holder)
        kind, *parts = self._term(record)
        if kind not in ("struct", "interface"):
            return members
        owner, own, embedded = parts
        interface = holder if kind == "interface" else None
        for name, place in own:
            target = Target(record.path, f"{owner}.{name}" if owner else "")
            members.setdefault(name, _Member([target], record.path, place, record.holds, bool(interface), interface))
        for place in embedded:
            self._promote(holder, self._type(record.path, place, record.holds), interface)
        return members

    def _promote(self, holder: _Type, embedded: _Type, interface: _Type | None) -> None:
        members = self._members[holder]
        for name, member in list(self._members_of(embedded).items()):
            promoted = member._replace(depth=member.depth + 1, interface=interface or member.interface)
            if name not in members or promoted.depth < members[name].depth:
                members[name] = promoted
        if embedded.kind == "foreign" or embedded in self._open:
            self._open.add(holder)

    def _find_shapes(self, holder: _Type) -> Shapes:
        methods = ((name, member) for name, member in self._members_of(holder).items() if member.is_method)
        terms = ((name, self._facts[member.path].terms[member.place]) for name, member in methods)
        return frozenset((name, len(term[1]), len(term[2])) for name, term in terms)

    @cached_property
    def _concrete(self) -> dict[_Type, Shapes]:
        named = (_Type("named", path, name) for path, facts in self._facts.items() for name in facts.types)
        return {each: self._shapes(each) for each in named if self._term(self._underlying(each))[0] != "interface"}

    def _dispatched(self, interface: Shapes, name: str) -> list[Target]:
        """The methods that a call through an interface may run. A struct that embeds another passes the call on."""
        if (interface, name) not in self._runs:
            targets: set[Target] = set()
            passed = [interface]
            for shapes in passed:
                for member in filter(None, (self._members_of(each).get(name) for each in self._implementing(shapes))):
                    targets.update(member.targets)
                    if member.interface and (onward := self._shapes(member.interface)) not in passed:
                        passed.append(onward)
            self._runs[interface, name] = list(targets)
        return self._runs[interface, name]

    def _implementing(self, interface: Shapes) -> list[_Type]:
        if interface not in self._implementers:
            fitting = (each for each, has in self._concrete.items() if self._implements(each, has, interface))
            self._implementers[interface] = list(fitting)
        return self._implementers[interface]

    def _implements(self, candidate: _Type, has: Shapes, interface: Shapes) -> bool:
        if candidate not in self._open:
            return interface <= has
        # What it embeds may supply exported methods, but is not taken to supply most of them.
        missing = [name for name, _, _ in interface - has]
        members = self._members_of(candidate)
        return 2 * len(missing) <= len(interface) and all(name[0].isupper() and name not in members for name in missing)


# The language as the graph sees it.

_GRAMMAR = Grammar(
    "tree_sitter_go",
    "language",
    """[(comment) (interpreted_string_literal) (raw_string_literal)] @inert
    (import_spec) @import (package_clause (package_identifier) @package)""",
)
_MODULE = re.compile(r'^\s*module\s+\(?\s*"?([^\s"]+)', re.MULTILINE)
_REPLACE = re.compile(r"(\S+)(?:[ \t]+v\S+)?[ \t]*=>[ \t]*(\.\S*)")
_MAIN = re.compile(rb"^func main\(", re.MULTILINE)
_EMBED = re.compile(rb"^[ \t]*//go:embed[ \t](.*)", re.MULTILINE)
_PATTERN = re.compile(r'["`]([^"`]+)["`]|(\S+)')
_OWN_PACKAGE, _EMBEDDED = ".", "go:embed"


def _imports(parsed: Parsed) -> Iterator[Import]:
    """The first is always the file's own package, by name."""
    yield Import(_OWN_PACKAGE, next(map(text, parsed.captured("package")), ""))
    for spec in parsed.captured("import"):
        yield Import(field(spec, "path")[1:-1], field(spec, "name"))
    for line in _EMBED.findall(parsed.source):
        for quoted, bare in _PATTERN.findall(line.decode()):
            yield Import(_EMBEDDED, (quoted or bare).removeprefix("all:"))


def _role(parsed: Parsed) -> Role:
    return "program" if _MAIN.search(parsed.code) else ""


class _Modules:
    def __init__(self, snapshot: CommitFiles, summaries: Mapping[str, Summary]) -> None:
        self.unreadable: list[str] = []
        self._snapshot = snapshot
        self._summaries = summaries
        self._modules: dict[str, list[str]] = defaultdict(list)
        for path, content in snapshot.read_many(p for p in snapshot.files if p.rpartition("/")[2] == "go.mod"):
            if module := _MODULE.search(manifest := decoded(content)):
                self._modules[module[1]].append(folder_of(path))
            else:
                self.unreadable.append(path)
            for name, place in _REPLACE.findall(manifest):
                self._modules[name].append(joined(folder_of(path), place))
        self._folders: dict[str, dict[str, Package]] = defaultdict(lambda: defaultdict(Package))
        self._facts = {path: Facts(*summary.facts) for path, summary in summaries.items() if summary.facts}
        packages = {path: self._add(path) for path in self._facts}
        self._known: dict[str, dict[str, list[Package]]] = {}
        self._types = Types(self._facts, packages, lambda path, name: self._imported(path).get(name, []))

    def _add(self, path: str) -> Package:
        package = self._folders[folder_of(path)][self._summaries[path].imports[0].name]
        package.files.append(path)
        for name in (*self._facts[path].types, *self._facts[path].values):
            owner, _, method = name.partition(".")
            (package.methods if method else package.names)[owner].append(Target(path, name))
        return package

    def targets(self, path: str, imported: Import) -> list[Target]:
        """What an import brings about though none of its names is used."""
        if imported.module == _EMBEDDED:
            return [Target(file) for file in self._embedded(joined(folder_of(path), imported.name))]
        packages = self._packages_of(imported).values()
        if imported.name == "_":
            files = [file for package in packages for file in package.files]
        else:
            files = [target.path for package in packages for target in package.names.get("init", ())]
        return [Target(file) for file in files if not file.endswith("_test.go")]

    def uses(self, path: str) -> Iterator[tuple[str, Target]]:
        if path not in self._facts:
            return
        sees_tests = path.endswith("_test.go")
        for definition, target in self._types.uses(path):
            is_beside = sees_tests and folder_of(target.path) == folder_of(path)
            if target.name != "_" and (is_beside or not target.path.endswith("_test.go")):
                yield definition, target

    def _embedded(self, pattern: str) -> Iterator[str]:
        """A pattern that matches a folder takes all that is below it."""
        wanted = pattern.split("/")
        for file in self._snapshot.files:
            names = file.split("/")
            if len(names) >= len(wanted) and all(map(fnmatchcase, names, wanted)):
                yield file

    def _imported(self, path: str) -> dict[str, list[Package]]:
        """The repository's packages that a file imports, by the name that it gives them."""
        if path not in self._known:
            known = self._known[path] = {}
            for imported in self._summaries[path].imports:
                for (_, name), package in self._packages_of(imported).items():
                    known.setdefault(imported.name or name, []).append(package)
        return self._known[path]

    def _packages_of(self, imported: Import) -> dict[tuple[str, str], Package]:
        if imported.module in (_OWN_PACKAGE, _EMBEDDED):
            return {}
        folders = self._folders_of(imported.module)
        return {(folder, name): package for folder in folders for name, package in self._folders[folder].items()}

    def _folders_of(self, module: str) -> list[str]:
        prefixes = [module, *folders_above(module)]
        for prefix in prefixes:
            if prefix in self._modules:
                places = {joined(root, module[len(prefix) :]) for root in self._modules[prefix]}
                return sorted(places & self._folders.keys())
        if self._modules:
            return []
        # Without a go.mod, a package lies at the end of its import path.
        endings = [module[len(prefix) :].lstrip("/") for prefix in reversed(prefixes[1:])]
        return [place for place in endings if place in self._folders][:1]


GO = Language(
    "go", lambda _, source: Parsed(_GRAMMAR, source), _imports, definitions, _Modules, facts=facts, role=_role
)
