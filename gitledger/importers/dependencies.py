"""Turning the source's dependencies into the ledger's."""

from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from gitledger.api import names
from gitledger.format.models import Task
from gitledger.importers.identities import Arrivals
from gitledger.importers.items import Item, Losses, Source


class Dependencies:
    """For each new item, the new items and the registered tasks that it depends on."""

    def __init__(self, source: Source, arrivals: Arrivals, losses: Losses) -> None:
        items = source.items
        self._left_out = source.left_out
        self._arrivals = arrivals
        self._losses = losses
        self._new = {item.id: item for item in items if item.id not in arrivals.existing}
        self._places = {name: f"entry:{index}" for index, name in enumerate(self._new)}
        self._ids = {names.tidy(item.id): item.id for item in items} | {item.id: item.id for item in items}
        self._dangling: set[str] = set()
        self._targets = {item.id: self._resolve(item) for item in self._new.values()}
        while self._break_a_cycle():
            pass

    def references(self, item: Item) -> tuple[str, ...]:
        targets = self._targets[item.id].values()
        if not item.is_finished and "cancelled" in map(_standing, targets):
            self._losses.add(item.id, "a way to start", "it depends on a cancelled task, until edit --depends-on")
        return tuple(each.id if isinstance(each, Task) else self._places[each.id] for each in targets)

    def hold_up(self, item: Item) -> bool:
        return any(_standing(each) != "done" for each in self._targets[item.id].values())

    def are_incomplete(self, item: Item) -> bool:
        return item.id in self._dangling

    def new_targets(self, item: Item) -> list[str]:
        """What an item that arrived earlier would wait for, had it arrived now."""
        named = dict.fromkeys(map(self._name, [*item.depends_on, *item.implied]))
        return [name for name in named if name in self._new and not self._new[name].is_finished]

    def _resolve(self, item: Item) -> dict[str, Item | Task]:
        targets: dict[str, Item | Task] = {}
        for typed in [*item.depends_on, *item.implied]:
            name = self._name(typed)
            target = self._new.get(name) or self._arrivals.existing.get(name) or self._arrivals.earlier(name)
            if target is not None and target is not item:
                targets[name] = target
            elif typed in self._left_out:
                self._losses.add(item.id, "a dependency on a record that is left out", "nothing waits for it")
            elif typed in item.depends_on:
                why = "that is the task itself" if target else "it is neither in the source nor from an earlier import"
                self._losses.add(item.id, f"the dependency on {typed}", why)
            if target is None and typed not in self._left_out:
                self._dangling.add(item.id)
        return targets

    def _name(self, typed: str) -> str:
        return self._ids.get(typed) or self._ids.get(names.tidy(typed), typed)

    def _break_a_cycle(self) -> bool:
        """Drop one edge that is only implied, or only history. A cycle of live tasks is left for gate 2 to refuse."""
        try:
            TopologicalSorter(self._targets).prepare()
        except CycleError as error:
            edges = [(self._new[name], target) for target, name in pairwise(error.args[1])]
            for item, target in sorted(edges, key=lambda edge: not edge[0].is_finished):
                if item.is_finished or target not in map(self._name, item.depends_on):
                    del self._targets[item.id][target]
                    self._losses.add(item.id, f"the dependency on {target}", "it would close a cycle")
                    return True
        return False


def _standing(target: Item | Task) -> str:
    return target.state if isinstance(target, Task) else target.standing
