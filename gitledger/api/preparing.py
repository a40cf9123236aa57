"""Giving many tasks at once what they lack before they can start, as after an import."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gitledger.advice.dispatch import HeldUp, outlook
from gitledger.api import planning
from gitledger.api.queries import views_of
from gitledger.api.session import Session
from gitledger.api.views import TaskView
from gitledger.format import events
from gitledger.format.events import Action
from gitledger.format.models import Task
from gitledger.text import count, shorten

# GitHub refuses a title over 256 characters, and a body over 65,536.
_ISSUE_TITLE, _ISSUE_BODY = 250, 60_000


@dataclass(frozen=True)
class Prepared:
    tasks: list[TaskView]
    """Those that were changed."""
    can_start: Sequence[str]
    held_up: Sequence[HeldUp]


def prepare(
    session: Session,
    *,
    titles: bool = False,
    issues: bool = False,
    drop_cancelled: bool = False,
    impacts: bool = False,
    progress: Callable[[str], None] = lambda _: None,
) -> Prepared:
    """Acts on every open task that is neither claimed nor parked. With no option, it only says what holds them up.

    `progress` gets a line for each issue that is opened.
    """
    changed: list[str] = []
    if titles:
        changed += _change_all(session, _described)
    if issues:
        lacking = [task for task in _waiting(session) if _wants_an_issue(task)]
        if lacking:
            progress(f"opening {count(len(lacking), 'issue')}; if you stop it, run it again to go on")
        for place, task in enumerate(lacking, 1):
            given = _give_an_issue(session, task)
            changed.append(given.id)
            progress(f"{place:,} of {len(lacking):,}: {given.id} has issue #{given.issue}")
    if drop_cancelled:
        changed += _change_all(session, _without_cancelled)
    if impacts:
        changed += _change_all(session, lambda task: _weighed(session, task))
    snapshot = session.snapshot()
    state = snapshot.state
    ahead = outlook(state.open_tasks(), state, snapshot.leases(time.time()))
    return Prepared(views_of(snapshot, list(map(state.task, dict.fromkeys(changed)))), ahead.can_start, ahead.held_up)


def _waiting(session: Session) -> list[Task]:
    tasks = session.snapshot().state.open_tasks()
    return [task for task in tasks if task.claim is None and task.state not in ("parked", "merged")]


def _change_all(session: Session, change: Callable[[Task], Action | None]) -> list[str]:
    """In one push."""
    steps = {task.id: session.propose(action, task) for task in _waiting(session) if (action := change(task))}
    if steps:
        session.writer.submit(list(steps.values()))
    return list(steps)


def _described(task: Task) -> Action | None:
    title, description = task.title.strip(), task.description.strip()
    if bool(title) == bool(description):
        return None
    return events.Edit(description=title) if title else events.Edit(title=_title_of(task))


def _title_of(task: Task) -> str:
    return task.title.strip() or shorten(task.description.strip().partition("\n")[0], 100)


def _without_cancelled(task: Task) -> Action | None:
    rest = tuple(name for name in task.depends_on if name not in task.stranded_by)
    return events.Edit(depends_on=rest) if task.stranded_by else None


def _weighed(session: Session, task: Task) -> Action | None:
    if task.impact or not task.files:
        return None
    return events.RecordImpact(session.analyse(session.snapshot(fetch=False).state.policy, task.files, ()), task.files)


def _wants_an_issue(task: Task) -> bool:
    return task.issue is None and bool(_title_of(task))


def _give_an_issue(session: Session, task: Task) -> TaskView:
    """An issue cannot be taken back, so each is recorded at once. The task's id keeps two with one text apart."""
    body = f"{shorten(task.description, _ISSUE_BODY)}\n\nTracked as {task.id}.".lstrip()
    forge = session.forge(session.snapshot(fetch=False).state.policy)
    session.require_newest_format()
    created = forge.create_issue(shorten(_title_of(task), _ISSUE_TITLE), body)
    return planning.edit(session, task.id, issue=created.fact.number)
