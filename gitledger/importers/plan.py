"""From a source's items to the entries of one registration, for one state of the ledger."""

from collections.abc import Callable
from typing import Literal

from gitledger.advice import fields
from gitledger.api import names
from gitledger.api.spelling import PathResolver
from gitledger.errors import InputError
from gitledger.forge.interface import Issue
from gitledger.format import limits, paths
from gitledger.format.events import NewTask
from gitledger.format.extra import Extra
from gitledger.format.models import FINISHED
from gitledger.format.state import State
from gitledger.importers.dependencies import Dependencies
from gitledger.importers.exports import tracker_of
from gitledger.importers.identities import Arrivals, storable
from gitledger.importers.items import Item, Loss, Losses, Source
from gitledger.importers.priorities import priority_of
from gitledger.text import shorten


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
        return paths.distinct(locks)

    def _note_changes(self, item: Item) -> None:
        task = self._arrivals.existing[item.id]
        if self._arrivals.was_renamed(item):
            why = "a task is imported once; if this is another task with the same id, import it with --prefix NAME"
            self._losses.add(item.id, "a changed title", why)
        for name in self._dependencies.new_targets(item) if task.state not in FINISHED else ():
            self._losses.add(item.id, f"the wait for {name}", "a task is imported once; edit --depends-on adds it")
        if item.is_finished and task.state not in FINISHED:
            self._losses.add(item.id, f"the state {item.state!r}", "a task is imported once, and it is still open here")
