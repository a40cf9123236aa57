"""Noticing that a done task's work was reverted, and giving its issue a new task."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from gitledger import lazy
from gitledger.api import queries
from gitledger.api.session import Session
from gitledger.api.views import TaskView
from gitledger.errors import Refused
from gitledger.format import events, gates, limits, risk
from gitledger.format.events import Action, Event, NewTask
from gitledger.format.fleet import RecordRevert, known_reverts
from gitledger.format.models import Task
from gitledger.format.state import State
from gitledger.text import redact

with lazy.imports():
    from gitledger.api import acceptance
    from gitledger.forge.reverts import reverted_task, standing_reverts


RECENT_SECONDS = 14 * 86400


class Undone(NamedTuple):
    task: Task
    commit: str
    message: str


def notice(session: Session) -> list[Undone]:
    """The recent reverts. The inbox is made to list just those, so one that was meant leaves it in the end."""
    found = list(reverted(session, time.time() - RECENT_SECONDS))
    state = session.snapshot(fetch=False).state
    known, seen = known_reverts(state), {each.task.id: each.commit for each in found}
    news = [name for name in known | seen if known.get(name) != seen.get(name)]
    if news:
        session.writer.submit([session.propose(RecordRevert(seen.get(name)), state.task(name)) for name in news])
    return found


def reverted(session: Session, since: float | None) -> Iterator[Undone]:
    """The done tasks whose work was reverted since then, and whose issue has had no other task yet."""
    state = session.snapshot(fetch=False).state
    repository, base = session.repository, session.base_commit()
    reverts = standing_reverts(repository, base, since, state.policy.shared_paths)
    if not reverts:
        return
    by_merge = {task.merge_commit: task for task in state.finished_tasks() if task.merge_commit}
    seen = set()
    for revert in reverts:
        task = reverted_task(repository, base, revert, by_merge)
        if task and task.issue and task.id not in seen and state.task_of_issue(task.issue) == task:
            seen.add(task.id)
            message = f"its commit {revert.undone[:12]} was reverted on {state.policy.base} by {revert.commit[:12]}"
            yield Undone(task, revert.commit, message)


def reopen(session: Session, task: str, reason: str) -> TaskView:
    """A new task for a done task's issue. Unclaimed tasks that depended on the old one wait for the new one."""
    limits.check_reason(reason)
    session.require_newest_format()
    state = session.snapshot().state
    old = session.find(state, task)
    issue = _issue_to_reopen(state, old)
    entry = _successor(session, state, old, redact(reason))
    if entry.acceptance and session.identity.runs_as_agent:
        message = f"only a person may reopen {old.id}, whose acceptance tests go to the new task"
        raise Refused("agent_not_allowed", message, "ask a person to run it")
    forge = session.forge(state.policy)
    forge.reopen_issue(issue)
    seen = forge.issue(issue)
    action = events.Register((replace(entry, fact=seen.fact if seen else None),))
    steps = [session.as_person(session.propose(action), state, issue)]
    steps += _waiting_again(session, state, old)
    new = session.writer.submit(steps).revision.state.task_of_issue(issue)
    assert new
    if old.attachments:
        session.writer.submit([session.propose(events.Attach(add=old.attachments), new)])
    return queries.status(session, new.id)


def _issue_to_reopen(state: State, task: Task) -> int:
    if task.state == "merged":
        gates.is_unmerged(task)
    if task.state != "done" or task.issue is None:
        hint = f"git polaris status {task.id}"
        if task.state == "cancelled" and task.issue:
            hint = f"git polaris register --issue {task.issue}"
        message = f"{task.id} is {task.state}, and only a done task with an issue can be reopened"
        raise Refused("not_done", message, hint)
    latest = state.task_of_issue(task.issue)
    if latest and latest.id != task.id and latest.state != "cancelled":
        message = f"issue #{task.issue} has had a new task since: {latest.id}, which is {latest.state}"
        raise Refused("issue_taken", message, f"git polaris status {latest.id}", gate=0, details={"task": latest.id})
    return task.issue


def _successor(session: Session, state: State, old: Task, reason: str) -> NewTask:
    """It keeps no approval: a person agreed to the work that failed."""
    merged = f", merged as {old.merge_commit[:12]}," if old.merge_commit else ""
    story = f"\n\n{old.id}{merged} did this before, and was reopened: {reason}"
    description = old.description.rstrip()[: limits.DESCRIPTION - len(story)] + story
    impact = old.impact
    if impact and risk.is_computed(old):
        impact = session.analyse(state.policy, old.files, impact.targets)
    tests = acceptance.undone(session, old) if old.acceptance else ()
    return NewTask(old.title, description, old.issue, files=old.files, impact=impact, extra=old.extra, acceptance=tests)


def _waiting_again(session: Session, state: State, old: Task) -> Iterator[Event[Action]]:
    for other in state.open_tasks():
        if old.id in other.depends_on and other.claim is None and other.state != "merged":
            rest = [name for name in other.depends_on if name != old.id]
            yield session.propose(events.Edit(depends_on=(*rest, f"#{old.issue}")), other)
