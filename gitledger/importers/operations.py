"""Importing and exporting."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal

from gitledger.advice.dispatch import HeldUp, outlook
from gitledger.api import acceptance
from gitledger.api.client import LedgerClient
from gitledger.api.names import PathResolver
from gitledger.api.queries import views_of
from gitledger.api.views import TaskView, task_view
from gitledger.errors import InputError, PolarisError, Refused
from gitledger.format import limits, planning
from gitledger.format.apply import check_format
from gitledger.format.events import Register, propose
from gitledger.format.models import Actor, task_id, task_number
from gitledger.format.state import NextState, State
from gitledger.format.times import stamp
from gitledger.importers import exports
from gitledger.importers.detection import ReadOptions, read_source
from gitledger.importers.items import Loss, Source, arrange, state_words
from gitledger.importers.plan import ImportPlan, tell_apart
from gitledger.ledger.snapshot import Snapshot

_LOST_A_RACE = ("already_imported", "issue_taken")
_ATTEMPTS = 20


@dataclass(frozen=True)
class Imported:
    format: str
    dry_run: bool
    tasks: list[TaskView]
    """Those that were added; in a dry run, as they would be."""
    existing: dict[str, str]
    """The source's ids that the ledger had already, each with its task."""
    not_carried: list[Loss]
    can_start: Sequence[str] = ()
    """Of all the source's tasks, new or not, those that could be claimed now."""
    held_up: Sequence[HeldUp] = ()


@dataclass(frozen=True)
class Exported:
    document: dict[str, Any]

    def text(self, format: Literal["json", "csv"] = "json") -> str:
        """A file's content, with its own line ends: write it as UTF-8, unchanged."""
        return exports.as_csv(self.document) if format == "csv" else exports.as_json(self.document)


def import_tasks(
    polaris: LedgerClient,
    path: str | Path,
    *,
    format: str | None = None,
    dry_run: bool = False,
    prefix: str | None = None,
    encoding: str | None = None,
    columns: Mapping[str, str] | None = None,
    tags: Sequence[str] = (),
    states: Mapping[str, str] | None = None,
) -> Imported:
    """Register, in one push, the tasks of a file or a folder that the ledger does not have yet."""
    polaris.session.learn_secrets()  # Before a long title is cut.
    snapshot = polaris.snapshot()
    # Some records are no tasks, and the ledger may have others already.
    most = 2 * limits.TASKS_PER_EVENT + snapshot.state.counters.next_task - 1
    how = ReadOptions(format, encoding, columns or {}, tags, state_words(states or {}), most)
    source = read_source(Path(path), how)
    _check_not_empty(source, path)
    arrange(source)
    tell_apart(source)
    resolver = PathResolver(polaris.repository, from_root=True)
    look_up = cache(lambda number: None if polaris.offline else polaris.issue(number))
    attempts = _ATTEMPTS
    while True:
        plan = ImportPlan(source, snapshot.state, prefix, resolver, look_up)
        try:
            tasks, state = _carry_out(plan, polaris, snapshot, dry_run)
            names = [*plan.existing.values(), *(task.id for task in tasks)]
            ahead = outlook(map(state.task, names), state, snapshot.leases(time.time()))
            return Imported(source.format, dry_run, tasks, plan.existing, plan.losses, ahead.can_start, ahead.held_up)
        except Refused as refusal:
            attempts -= 1
            if refusal.code not in _LOST_A_RACE or not attempts:
                raise
        snapshot = polaris.snapshot()


def export_tasks(polaris: LedgerClient, *, finished: bool = True) -> Exported:
    """Without `finished`, only those finished tasks stay that an open one depends on."""
    snapshot = polaris.snapshot()
    tasks = snapshot.state.open_tasks()
    needed = {name for task in tasks for name in task.depends_on} - {task.id for task in tasks}
    tasks += snapshot.state.finished_tasks() if finished else map(snapshot.state.task, needed)
    views = views_of(snapshot, sorted(tasks, key=lambda task: task_number(task.id)))
    return Exported(exports.document_of(snapshot.state, views))


def _check_not_empty(source: Source, path: str | Path) -> None:
    """An empty list is more often the wrong file than not, unless we wrote it."""
    if not source.items and source.format != exports.FORMAT:
        rows = [[loss.what, ", ".join(loss.ids[:5]), loss.why] for loss in source.losses.listed()]
        raise InputError("no_tasks", f"{path}, read as {source.format}, holds no task", "check the file", rows=rows)


def _carry_out(
    plan: ImportPlan, polaris: LedgerClient, snapshot: Snapshot, dry_run: bool
) -> tuple[list[TaskView], State]:
    if not plan.entries:
        return [], snapshot.state
    with _naming_the_place(plan):
        _require_no_secret(plan, polaris)
        if dry_run:
            return _rehearse(plan, snapshot)
        return polaris.register_entries(lambda _: plan.entries), polaris.snapshot(fetch=False).state


def _require_no_secret(plan: ImportPlan, polaris: LedgerClient) -> None:
    base = cache(polaris.base_commit)
    for index, entry in enumerate(plan.entries):
        if entry.acceptance:
            with planning.blame_entry(index):
                acceptance.require_no_secret(polaris.session, base(), entry.acceptance)


def _rehearse(plan: ImportPlan, snapshot: Snapshot) -> tuple[list[TaskView], State]:
    """Run the real rule on a copy of the state, so that a dry run refuses what an import would."""
    state, now = NextState(snapshot.state), time.time()
    event = propose(Register(tuple(plan.entries)), Actor("", "", ""))
    check_format(state, event)
    planning.register(state, replace(event, time=stamp(now)))
    first, leases = snapshot.state.counters.next_task, snapshot.leases(now)
    return [task_view(state.task(task_id(first + index)), state, leases) for index in range(len(plan.entries))], state


@contextmanager
def _naming_the_place(plan: ImportPlan) -> Iterator[None]:
    try:
        yield
    except PolarisError as error:
        if "entry" in error.details:
            error.message = f"{plan.items[error.details.pop('entry')].place}: {error.message}"
        raise
