"""Reading the ledger."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING

from gitledger import lazy
from gitledger.advice import dispatch, fields
from gitledger.api import shown
from gitledger.api.names import since_moment
from gitledger.api.session import Session
from gitledger.api.views import Dispatchable, EventView, LockView, TaskView, lock_views, task_view
from gitledger.errors import InputError
from gitledger.format import codec
from gitledger.format.dag import levels
from gitledger.format.events import Register, Repair
from gitledger.format.models import Task, task_number
from gitledger.format.policy import Policy
from gitledger.format.times import seconds_of
from gitledger.ledger.snapshot import Revision, Snapshot
from gitledger.text import shorten

with lazy.imports():
    from gitledger.impact.diff import analyse_diff
    from gitledger.ledger import commits


if TYPE_CHECKING:
    from gitledger.impact.diff import DiffImpact

_OUT_OF_ORDER = 200
"""So many events in a row may come from a slow clock, and hide no newer one behind them."""


def status(session: Session, task: str) -> TaskView:
    snapshot = session.snapshot()
    found = session.find(snapshot.state, task)
    shown.remember_one(session, snapshot.state, found)
    return views_of(snapshot, [found])[0]


def tasks(session: Session, *, finished: bool = False) -> list[TaskView]:
    """The open tasks; with `finished`, the done and cancelled ones too."""
    snapshot = session.snapshot()
    found = tasks_of(snapshot, finished)
    shown.remember(session, snapshot.state, found)
    return views_of(snapshot, found)


def dispatchable(session: Session, *, has: Sequence[str] = ()) -> Dispatchable:
    """What `assign` would offer now to a machine with these tags, in order; and what gate 3 or a tag holds up."""
    tags = fields.tags(has)
    snapshot = session.snapshot()
    ordered = dispatch.in_order(snapshot.state.open_tasks())
    free: list[TaskView] = []
    elsewhere: list[TaskView] = []
    views = views_of(snapshot, ordered)
    for task, view in zip(ordered, views, strict=True):
        if view.next and view.next.is_claimable:
            (free if dispatch.needs_are_met(task, tags) else elsewhere).append(view)
    held_up = sorted((view for view in views if view.state == "analyzing"), key=lambda view: task_number(view.id))
    for_approval = [view for view in held_up if view.next and view.next.code == "approval_needed"]
    for_impact = [view for view in held_up if view.next and view.next.code != "approval_needed"]
    shown.remember(session, snapshot.state, [snapshot.state.task(view.id) for view in for_approval], replacing=False)
    return Dispatchable(free, for_impact, for_approval, elsewhere)


def locks(session: Session) -> list[LockView]:
    snapshot = session.snapshot()
    leases = snapshot.leases(time.time())
    state = snapshot.state
    holdings = [replace(each, files=tuple(state.locks(each))) for each in state.holdings()]
    return [view for holding in holdings for view in lock_views(holding, leases)]


def dag(session: Session, *, finished: bool = False) -> list[list[str]]:
    """Kahn's levels: each depends only on those before it."""
    return levels({task.id: task.depends_on for task in tasks_of(session.snapshot(), finished)})


def log(
    session: Session, task: str | None = None, *, limit: int | None = None, since: str | None = None
) -> list[EventView]:
    """Events, oldest first; with `limit`, only that many of the latest. `since` is an age or a time."""
    start = None if since is None else since_moment(since, time.time())
    snapshot = session.snapshot()
    name = None if task is None else session.find(snapshot.state, task).id
    return list(islice(history_of(snapshot, name, since=start), limit))[::-1]


def impact_diff(session: Session, base: str, head: str) -> "DiffImpact":
    """What merging `head` into `base` changes, and who uses it. A clone that has seen no ledger gets default policy."""
    known = session.replica.known()
    policy = known.state.policy if known else Policy()
    return analyse_diff(session.repository, _commit(session, base), _commit(session, head), policy)


def _commit(session: Session, revision: str) -> str:
    commit = session.repository.commit_of(revision)
    if commit is None:
        message = f"{shorten(revision)!r} names no commit in this clone"
        raise InputError("bad_revision", message, "give a branch, a tag or a commit; git fetch brings the remote's")
    return commit


def views_of(snapshot: Snapshot, tasks: list[Task]) -> list[TaskView]:
    state, leases = snapshot.state, snapshot.leases(time.time())
    return [task_view(task, state, leases) for task in tasks]


def history_of(snapshot: Snapshot, task: str | None = None, *, since: float | None = None) -> Iterator[EventView]:
    """The valid events, newest first. For one task: those about it, and the takeovers that displaced its holder."""
    reader, voided, too_old = snapshot.tree.reader, set[str](), 0
    for commit in commits.walk(reader, snapshot.commit):
        if commit.oid in voided:
            continue
        revision = Revision.at(reader, commit.oid)
        event = commits.event_of(revision)
        voided.update(event.data.voids if isinstance(event.data, Repair) else ())
        too_old = too_old + 1 if since is not None and seconds_of(event.time) < since else 0
        if too_old > _OUT_OF_ORDER:
            return
        if too_old:
            continue
        about = commits.tasks_of(revision, event)
        displaced = [takeover.task for takeover in getattr(event.data, "takeovers", ())]
        if task in (None, event.task, *about, *displaced):
            single = about[0] if len(about) == 1 else task if task in about else None
            # A registration's data is the tasks themselves, and can run to megabytes.
            data = {} if isinstance(event.data, Register) else codec.plain(event.data)
            yield EventView(
                event.seq, event.type, single, tuple(about), event.operation, event.actor.agent, event.actor.node,
                event.time, commit.oid, event.evidence, data, event.extra,
            )  # fmt: skip
            if task in about and isinstance(event.data, Register):
                return


def tasks_of(snapshot: Snapshot, finished: bool) -> list[Task]:
    tasks = snapshot.state.open_tasks()
    return sorted(tasks + snapshot.state.finished_tasks(), key=lambda task: task_number(task.id)) if finished else tasks
