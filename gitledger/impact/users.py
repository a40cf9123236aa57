"""The dependants that count for a diff: those of one language, without the tests."""

from collections.abc import Iterable

from gitledger.impact.inheritance import FamilyCallers
from gitledger.impact.syntax import MEMBER, Target, is_test
from gitledger.impact.unseen import lost_importers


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
