"""Dependants of a function, a class or a member: the definitions that use it where it can be seen."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from gitledger.impact.graph import BASE, Graph
from gitledger.impact.languages import language_of
from gitledger.impact.languages.declared import DECLARED, is_distinctive
from gitledger.impact.syntax import MEMBER, Target, folder_of, is_test
from gitledger.impact.unseen import lost_importers

# Dependants of a function, a class or a method: the definitions that use its name where it can be seen.


class Callers:
    """A dependant with no name is a file that uses the symbol outside any definition."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._index: dict[str, dict[str, list[str]]] = {}
        self._around: dict[str, set[str]] = {}

    def of(self, symbols: set[Target]) -> set[Target]:
        named = [symbol for symbol in symbols if symbol.name]
        if self._graph.typed:
            return {user for symbol in named for user in self._of_typed(symbol)}
        self._load({path for symbol in named for path in self._within_sight(symbol)})
        return {user for symbol in named for user in self._of_one(symbol)}

    def _of_typed(self, symbol: Target) -> set[Target]:
        found = {Target(*user) for user in self._graph.users(symbol)}
        found = {user for user in found if not _is_within(user, symbol)}
        owner, _, member = symbol.name.rpartition(".")
        if found or not (owner and member[:1].isupper()):
            return found
        # Another module may reach it through an interface or by reflection. So it counts as a part of its type,
        # whose users follow at the next depth.
        beside = (path for path in self._graph.summaries if folder_of(path) == folder_of(symbol.path))
        return {Target(path, owner) for path in beside if owner in self._graph.summaries[path].defines}

    def _of_one(self, symbol: Target) -> set[Target]:
        owner, _, member = symbol.name.rpartition(".")
        if not owner:
            return self._of_top_level(symbol)
        found = set[Target]()
        if not member.startswith("__") and member != "constructor":
            found = {user for path in self._within_sight(symbol) for user in self._using(path, MEMBER + member)}
        # A member that nothing names is run by the language or a framework, on behalf of whoever uses its owner.
        return found - {symbol, Target(symbol.path)} or self._of_one(Target(symbol.path, owner))

    def _of_top_level(self, symbol: Target) -> set[Target]:
        name = symbol.name
        found = self._using(symbol.path, name) - {Target(symbol.path)}
        aliases: dict[str, set[str]] = defaultdict(set)
        for path, alias in self._graph.users(symbol):
            aliases[path] |= {alias} if alias else {name, MEMBER + name}
        for path, names in aliases.items():
            found |= self._using(path, *names) or {Target(path)}
        for path, alias in self._graph.users(Target(symbol.path)):
            found |= self._using(path, MEMBER + name, *([] if alias else [name]))
        named_in = {user.path for user in found if user.name} | {symbol.path}
        inner = {user for user in found if _is_within(user, symbol)}
        return {user for user in found - inner if user.name or user.path not in named_in}

    def _within_sight(self, symbol: Target) -> set[str]:
        """A method can be called on a value that came through another file, by one that never imports its class."""
        near = {symbol.path} | self._graph.dependants(symbol.path)
        if MEMBER not in symbol.name:
            return near
        if symbol.path not in self._around:
            self._around[symbol.path] = near.union(*map(self._graph.dependants, near))
        return self._around[symbol.path]

    def _using(self, path: str, *words: str) -> set[Target]:
        names = {name for word in words for name in self._index[path].get(word, ())}
        return {Target(path, name) for name in names - {""} or names}

    def _load(self, paths: Iterable[str]) -> None:
        for path, uses in self._graph.outlines(path for path in paths if path not in self._index).items():
            index = self._index[path] = defaultdict(list)
            for name, words in uses.items():
                for word in words.split():
                    index[word].append(name)


def _is_within(user: Target, symbol: Target) -> bool:
    return user.path == symbol.path and f"{user.name}.".startswith(f"{symbol.name}.")


# Dependants of a member that is inherited, overridden, or called without naming its class.

_RUST_CONSTRUCTORS = ("new", "default")
_IMPLICIT = re.compile(
    r"__\w+__|__(construct|destruct|invoke|get|set|call|toString)|constructor|initialize|method_missing|to_s|hash"
    r"|[tT]oString|[eE]quals|hashCode|GetHashCode|compareTo|operator.*|drop|deref|deref_mut|fmt|eq|.*[^\w?!=].*|=+"
)


def is_implicit(symbol: Target) -> bool:
    """Whether the language runs this member for whoever uses its class, as it does a constructor."""
    owner, _, member = symbol.name.rpartition(".")
    return bool(owner) and (member == owner or bool(_IMPLICIT.fullmatch(member)))


class FamilyCallers(Callers):
    """A class is taken to extend those that it names in its heading."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self._heirs: dict[Target, list[Target]] = {}

    def overrides(self, symbol: Target) -> bool:
        """Whether a member, which need not exist yet, takes the place of an inherited one or of the language's own."""
        owner, _, member = symbol.name.rpartition(".")
        if self._graph.typed or owner not in self._graph.summaries[symbol.path].defines:
            return False
        return is_implicit(symbol) or bool(self._ancestors_with(Target(symbol.path, owner), member))

    def uses(self, user: Target, *words: str) -> bool:
        self._load([user.path])
        return user in self._using(user.path, *words)

    def _of_one(self, symbol: Target) -> set[Target]:
        name, _, member = symbol.name.rpartition(".")
        if not name:
            self._load(self._within_sight(symbol))
            return self._of_top_level(symbol)
        owner = Target(symbol.path, name)
        if is_implicit(symbol):
            inheriting = [heir for heir in self._heirs_of(owner) if not self._defines(heir, member)]
            return {user for each in (owner, *inheriting) for user in self._of_one(each)} - {symbol}
        return self._naming(symbol, owner, member) or self._of_unnamed(owner)

    def _of_unnamed(self, owner: Target) -> set[Target]:
        """A member that nothing names may be run by a framework, on behalf of whoever uses its owner."""
        return self._of_one(owner)

    def _naming(self, symbol: Target, owner: Target, member: str) -> set[Target]:
        heirs = self._heirs_of(owner)
        family = {owner, *heirs, *self._ancestors_with(owner, member)}
        paths = self._sight(family, member)
        self._load(paths)
        word = member.rstrip("?!=")
        found = {user for path in paths for user in self._using(path, MEMBER + word)}
        if language_of(symbol.path) in DECLARED:
            # In these languages a class calls its own members by their bare names, and others can import them so.
            bare = {each.path for each in (owner, *heirs)}
            bare |= {path for path in paths if word in self._taken_by(path)}
            found |= {user for path in bare for user in self._using(path, word)}
        if symbol.path.endswith(".rs") and member in _RUST_CONSTRUCTORS:
            # Nearly every type has one, and a call spells out whose it means.
            naming = self._of_one(owner)
            found = {user for user in found if user in naming or user.name.startswith(owner.name + MEMBER)}
        found |= {Target(heir.path, f"{heir.name}.{member}") for heir in heirs if self._defines(heir, member)}
        named_in = {Target(user.path) for user in found if user.name}
        return found - named_in - {symbol, Target(symbol.path)}

    def _sight(self, family: set[Target], member: str) -> set[str]:
        """The files in which `.member` may mean the family's."""
        if is_distinctive(member) and family.issuperset(self._definers[member]):
            return set(self._graph.summaries)
        return {path for each in family for path in self._within_sight(Target(each.path, MEMBER + member))}

    def _taken_by(self, path: str) -> set[str]:
        return {imported.name for imported in self._graph.summaries[path].imports if imported.module == MEMBER}

    def _defines(self, owner: Target, member: str) -> bool:
        return owner in self._definers[member]

    def _heirs_of(self, owner: Target) -> list[Target]:
        if owner not in self._heirs:
            found = [owner]
            for each in found:
                users = sorted(self._of_one(each))
                found += [user for user in users if user not in found and self._extends(user, each)]
            self._heirs[owner] = found[1:]
        return self._heirs[owner]

    def _extends(self, user: Target, owner: Target) -> bool:
        if not user.name or MEMBER in user.name:
            return False
        aliases = (alias.lstrip(MEMBER) for path, alias in self._graph.users(owner) if path == user.path)
        return self.uses(user, *(BASE + name for name in (owner.name, *aliases)))

    def _ancestors_with(self, owner: Target, member: str) -> list[Target]:
        return [other for other in self._definers[member] if other != owner and owner in self._heirs_of(other)]

    @cached_property
    def _definers(self) -> dict[str, list[Target]]:
        """For each name of a member, the classes that define one."""
        definers: dict[str, list[Target]] = defaultdict(list)
        for path, summary in self._graph.summaries.items():
            for name in summary.defines:
                owner, _, member = name.rpartition(".")
                if owner:
                    definers[member].append(Target(path, owner))
        return definers


# The dependants that count for a diff: those of one language, without the tests.


class Users(FamilyCallers):
    def of(self, symbols: set[Target]) -> set[Target]:
        return {user for user in super().of(symbols) if not is_test(user.path) and not self._is_inline_test(user)}

    def of_file(self, path: str) -> set[Target]:
        return {Target(user) for user in self._graph.relying_on(path) if not is_test(user)}

    def unlinked(self, symbol: Target) -> set[Target]:
        """Those who name the symbol, and may reach it with no import or through an alias that leads nowhere."""
        graph = self._graph
        maybe = lost_importers(graph, symbol.path)
        if symbol.name in ("", "default"):
            return {Target(path) for path in maybe if not is_test(path)}
        is_ambient = symbol.path.endswith(".d.ts") and not graph.dependants(symbol.path)
        if is_ambient or graph.summaries[symbol.path].role == "global":
            maybe = graph.summaries.keys() - {symbol.path}
        self._load(maybe)
        word = symbol.name.rpartition(MEMBER)[2]
        return {user for path in maybe for user in self._using(path, word, MEMBER + word)}

    def _of_unnamed(self, owner: Target) -> set[Target]:
        return set()

    def _load(self, paths: Iterable[str]) -> None:
        super()._load(path for path in paths if path not in self._index and not is_test(path))

    def _using(self, path: str, *words: str) -> set[Target]:
        return super()._using(path, *words) if path in self._index else set()

    def _is_inline_test(self, user: Target) -> bool:
        """Rust keeps tests beside the code, under `#[test]` or `#[tokio::test]`."""
        return user.path.endswith(".rs") and bool(user.name) and self.uses(user, "test", ".test")
