"""From a source's items to the entries of one registration, for one state of the ledger."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Literal

from gitledger.advice import fields
from gitledger.api import names
from gitledger.api.names import PathResolver
from gitledger.errors import InputError
from gitledger.forge.interface import Issue
from gitledger.format import acceptance, limits, paths
from gitledger.format.events import NewTask
from gitledger.format.extra import Extra
from gitledger.format.models import FINISHED, Origin, Task
from gitledger.format.state import State
from gitledger.importers import exports
from gitledger.importers.exports import tracker_of
from gitledger.importers.items import Item, Loss, Losses, Source, priority_of
from gitledger.text import count, shorten

# Which task an item is: what lets a second import add nothing.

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
        if prefix is None and (clashes := self._clashes(matched)):
            raise self._another_list(clashes)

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
        if re.fullmatch("#[0-9]{1,9}", name):
            return self._state.task_of_issue(int(name[1:]))
        return None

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
        """The title that it came with counts too: people edit tasks after an import."""
        then = (task.origin and task.origin.fields) or {}
        titles = (then.get("title", task.title), task.title)
        return names.tidy(storable(item.title)[:2000]) in map(names.tidy, titles)

    def _clashes(self, matched: list[Item]) -> list[Item]:
        """The items that may be other tasks than the ones that came under their ids. Skipping them would lose them."""
        renamed = list(filter(self.was_renamed, matched))
        if len(renamed) == len(matched) > 1:
            return renamed
        counted = [item for item in renamed if not item.has_unique_id]
        if len(renamed) == len(matched):
            return counted
        return [item for item in counted if not self._has_description(self.existing[item.id], item)]

    def _has_description(self, task: Task, item: Item) -> bool:
        return bool(item.description) and item.description == task.description

    def _another_list(self, clashes: list[Item]) -> InputError:
        first, task = clashes[0], self.existing[clashes[0].id]
        message = (
            f"{count(len(clashes), 'id')} came in before under another title: "
            f"{shorten(first.id)} is {shorten(first.title)!r} here, and {shorten(task.title)!r} as {task.id}"
        )
        hint = "for another list, add --prefix NAME; if the tasks were only renamed, add --prefix="
        return InputError("ambiguous_source", message, hint)


# Turning the source's dependencies into the ledger's.

_MOST_STEPS = 5_000_000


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
        self._break_cycles()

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

    def _break_cycles(self) -> None:
        """Each search goes through the whole graph."""
        size = len(self._targets) + sum(map(len, self._targets.values()))
        broken = 0
        while self._break_a_cycle():
            broken += 1
            if broken * size > _MOST_STEPS:
                message = (
                    f"the dependencies and the order of these tasks contradict each other {broken:,} times or more"
                )
                raise InputError("too_large", message, "put each task after those that it depends on")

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


class ImportPlan:
    def __init__(
        self,
        source: Source,
        state: State,
        prefix: str | None,
        resolver: PathResolver,
        look_up: Callable[[int], Issue | None],
    ) -> None:
        self._source = source
        self._state = state
        self._resolver = resolver
        self._look_up = look_up
        self._losses = Losses()
        self._taken: set[int] = set()
        self._arrivals = Arrivals(state, source, prefix)
        self._dependencies = Dependencies(source, self._arrivals, self._losses)
        self.existing = {name: task.id for name, task in self._arrivals.existing.items()}
        self.items = [item for item in source.items if item.id not in self.existing]
        limits.check_size("tasks at once", self.items, limits.TASKS_PER_EVENT, "split them into several files")
        self.entries = [self._entry(item) for item in self.items]
        for item in source.items:
            if item.id in self.existing:
                self._note_changes(item)

    @property
    def losses(self) -> list[Loss]:
        return self._source.losses.listed(without=self.existing) + self._losses.listed()

    def _entry(self, item: Item) -> NewTask:
        number, issue = self._issue(item)
        title = self._text(item, "title", item.title or (issue.title if issue else ""), limits.TITLE)
        text = self._text(item, "description", item.description or (issue.body if issue else ""), limits.DESCRIPTION)
        return NewTask(
            title, text, number, issue.fact if issue else None, self._locks(item), self._dependencies.references(item),
            item.impact, self._arrivals.origin(item), self._history(item), extra=self._advisory(item),
            acceptance=item.acceptance,
        )  # fmt: skip

    def _advisory(self, item: Item) -> Extra | None:
        extra: Extra = {}
        advisory = item.advisory if item.identity or item.advisory else {"priority": priority_of(item, self._losses)}
        for name, given in advisory.items():
            try:
                extra |= fields.map_for({name: given}) or {}
            except InputError as error:
                self._losses.add(item.id, f"the {name}", error.message)
        return extra or None

    def _history(self, item: Item) -> Literal["done", "cancelled", "parked"] | None:
        match item.standing:
            case "done" | "cancelled" | "parked":
                return item.standing
            case "started":
                self._losses.add(item.id, "work in progress", "the task arrives unclaimed, with no locks")
            # In our own export, blocked never means more than the dependencies say.
            case "blocked" if item.identity is None and not self._dependencies.hold_up(item):
                self._losses.add(item.id, "what blocks it", "no dependency does, so the task arrives parked")
                return "parked"
        needs_no_impact = self._state.policy.approve_at == "landing"
        if item.needed_a_person and needs_no_impact:
            return "parked"
        # It could be dispatched at once, ahead of whatever a mistyped dependency meant.
        if (item.impact or needs_no_impact) and self._dependencies.are_incomplete(item):
            self._losses.add(item.id, "readiness", "a dependency was not found, so the task arrives parked")
            return "parked"
        return None

    def _issue(self, item: Item) -> tuple[int | None, Issue | None]:
        try:
            return self._checked_issue(item, item.issue) if item.issue else (None, None)
        except InputError as error:
            instead = "arrives with none" if self._state.policy.forge_traits.keeps_issues else "gets the next number"
            self._losses.add(item.id, f"the issue {item.issue}", f"{error.message}, so the task {instead}")
            return None, None

    def _checked_issue(self, item: Item, typed: str) -> tuple[int, Issue | None]:
        """Gate 0, asked beforehand, so that one bad issue does not refuse the whole import."""
        policy = self._state.policy
        number = names.number(typed, policy.repo)
        if policy.forge_traits.keeps_issues and self._source.tracker not in (None, tracker_of(policy)):
            raise InputError("bad_issue", f"it is not one of {policy.repo}")
        if item.is_finished:
            return number, None
        other = self._state.task_of_issue(number)
        if number in self._taken or (other and other.state not in FINISHED):
            raise InputError("bad_issue", "another live task has it")
        if not policy.forge_traits.keeps_issues:
            return number, None
        issue = self._look_up(number)
        if issue is None or issue.fact.state != "open":
            raise InputError(
                "bad_issue", f"the forge shows it as {issue.fact.state}" if issue else "it was not checked"
            )
        self._taken.add(number)
        return number, issue

    def _text(self, item: Item, part: str, text: str, limit: int) -> str:
        kept = storable(text)
        if kept != text:
            self._losses.add(item.id, f"a character of the {part}", "it is a NUL, or not Unicode")
        if len(kept) > limit:
            self._losses.add(item.id, f"the end of the {part}", f"the limit is {limit:,} characters")
        return shorten(kept, limit)

    def _locks(self, item: Item) -> tuple[str, ...]:
        locks = []
        for path in item.files:
            try:
                locks.append(self._resolver.lock(path))
            except InputError as error:
                self._losses.add(item.id, "a path", error.message)
        return paths.distinct([*locks, *acceptance.locks(item.acceptance)])

    def _note_changes(self, item: Item) -> None:
        task = self._arrivals.existing[item.id]
        if self._arrivals.was_renamed(item):
            why = "a task is imported once; if this is another task with the same id, import it with --prefix NAME"
            self._losses.add(item.id, "a changed title", why)
        for name in self._dependencies.new_targets(item) if task.state not in FINISHED else ():
            self._losses.add(item.id, f"the wait for {name}", "a task is imported once; edit --depends-on adds it")
        if item.is_finished and task.state not in FINISHED:
            self._losses.add(item.id, f"the state {item.state!r}", "a task is imported once, and it is still open here")
