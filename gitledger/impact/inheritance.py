"""Dependants of a member that is inherited, overridden, or called without naming its class."""

import re
from collections import defaultdict
from functools import cached_property

from gitledger.impact.graph import Graph
from gitledger.impact.languages import language_of
from gitledger.impact.languages.declared import DECLARED, is_distinctive
from gitledger.impact.reading import BASE
from gitledger.impact.symbols import Callers
from gitledger.impact.syntax import MEMBER, Target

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
