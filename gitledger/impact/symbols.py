"""Dependants of a function, a class or a method: the definitions that use its name where it can be seen."""

from collections import defaultdict
from collections.abc import Iterable

from gitledger.impact.graph import Graph
from gitledger.impact.syntax import MEMBER, Target, folder_of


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
