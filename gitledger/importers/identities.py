"""Which task an item is: what lets a second import add nothing."""

import re
from collections import Counter
from dataclasses import replace

from gitledger.api import names
from gitledger.errors import InputError
from gitledger.format.models import Origin, Task
from gitledger.format.state import State
from gitledger.importers import exports
from gitledger.importers.items import Item, Source

_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


def storable(text: str) -> str:
    return _NOT_TEXT.sub(lambda found: "" if found[0] == "\0" else "\ufffd", text)


def tell_apart(source: Source) -> None:
    """Number the items that share an id. What depends on that id waits for them all."""
    seen: Counter[str] = Counter()
    twins: dict[str, list[str]] = {}
    ids = {item.id for item in source.items}
    identities = set()
    for item in source.items:
        # A row that was copied in an exported table is a new task.
        item.identity = None if item.identity in identities else item.identity
        identities.add(item.identity)
        name = item.id
        seen[name] += 1
        if seen[name] > 1:
            while f"{name}~{seen[name]}" in ids:
                seen[name] += 1
            item.id, item.aliases = f"{name}~{seen[name]}", []
            twins.setdefault(name, []).append(item.id)
            source.losses.add(item.id, "an id that is used twice", "each arrives, the later with ~ and a number")
    for item in source.items:
        item.depends_on += [twin for name in item.depends_on for twin in twins.get(name, ()) if twin != item.id]
        item.implied += [twin for name in item.implied for twin in twins.get(name, ()) if twin != item.id]


class Arrivals:
    """Which items have arrived already, in one state of the ledger, and as which tasks."""

    def __init__(self, state: State, source: Source, prefix: str | None) -> None:
        self._state = state
        self._format = source.format
        self._prefix = f"{prefix}/" if prefix else ""
        self.existing = {item.id: task for item in source.items if (task := self._task_of(item))}
        matched = [item for item in source.items if item.id in self.existing and item.identity is None]
        if prefix is None and len(matched) > 1 and all(map(self.was_renamed, matched)):
            raise self._another_list(matched)

    def origin(self, item: Item) -> Origin:
        format, _, name = storable(item.identity or "").partition(":")
        origin = Origin(format, name) if name else self._named(item.id)
        fields = item.fields if name else {**item.fields, "title": item.title}
        kept = {storable(name): storable(value)[:2000] for name, value in fields.items()}
        return replace(origin, state=item.state and storable(item.state)[:200], fields=kept or None)

    def earlier(self, name: str) -> Task | None:
        """The task that a dependency means, when the source itself no longer holds it."""
        found = self._state.imported(self._named(name))
        if found or self._format != "csv":
            return found
        if task := names.as_task_id(name):
            return self._state.find(task)
        return self._state.task_of_issue(int(name[1:])) if re.fullmatch("#[0-9]{1,9}", name) else None

    def was_renamed(self, item: Item) -> bool:
        return item.identity is None and not self._has_title(self.existing[item.id], item)

    def _named(self, name: str) -> Origin:
        return Origin(self._format, storable(self._prefix + name))

    def _task_of(self, item: Item) -> Task | None:
        origin = self.origin(item)
        name = names.as_task_id(origin.id.rpartition("/")[2])
        if name and (origin.format, origin.id) == (exports.FORMAT, exports.native_id(self._state, name)):
            return self._state.find(name) or self._state.imported(origin)
        former = filter(None, (self._state.imported(self._named(alias)) for alias in item.aliases))
        return self._state.imported(origin) or next((task for task in former if self._has_title(task, item)), None)

    def _has_title(self, task: Task, item: Item) -> bool:
        """Judged by the title that it came with: people edit tasks after an import."""
        then = (task.origin and task.origin.fields) or {}
        return names.tidy(then.get("title", task.title)) == names.tidy(storable(item.title)[:2000])

    def _another_list(self, matched: list[Item]) -> InputError:
        first, task = matched[0], self.existing[matched[0].id]
        message = (
            f"{len(matched)} of these ids were imported before, all with other titles: "
            f"{first.id} is {first.title!r} here, and {task.title!r} as {task.id}"
        )
        hint = "for another list, add --prefix NAME; if the tasks were only renamed, add --prefix="
        return InputError("ambiguous_source", message, hint)
