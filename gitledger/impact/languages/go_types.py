"""What the terms of Go files stand for: enough of Go's types to tell whose field or method a selector names.

Pointers are ignored, and type arguments are not matched with parameters: a value of a generic or foreign type
just remembers which of the repository's types went into it, and may be any of them.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, cached_property
from typing import Literal, NamedTuple

from gitledger.impact.languages.go_terms import Facts, Term
from gitledger.impact.syntax import Target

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
