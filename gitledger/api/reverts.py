"""Noticing that a done task's work was reverted, and giving its issue a new task."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from gitledger import lazy
from gitledger.advice.waits import RECENT_REVERT_SECONDS, is_unexplained_revert
from gitledger.api import queries
from gitledger.api.session import Session
from gitledger.api.views import TaskView
from gitledger.errors import Refused
from gitledger.format import events, gates, limits, risk
from gitledger.format.events import Action, Event, NewTask
from gitledger.format.models import Task
from gitledger.format.reverts import RecordRevert, known_reverts
from gitledger.format.state import State
from gitledger.format.times import seconds_of
from gitledger.git import history
from gitledger.text import redact

with lazy.imports():
    from gitledger.api import acceptance
    from gitledger.forge.merged import entry_point
    from gitledger.forge.reverts import is_undone, reverted_tasks, standing_reverts

if TYPE_CHECKING:
    from gitledger.forge.reverts import Revert


_CLOCK_SKEW_SECONDS = 86400


class Undone(NamedTuple):
    task: Task
    commit: str
    message: str


def notice(session: Session, *, full: bool = False) -> list[Undone]:
    """Record the recent reverts, or with `full` all, and the work that is back. Returns those that nobody explained."""
    state = session.snapshot(fetch=False).state
    base = session.base_commit()
    standing = _standing(session, state, base, None if full else time.time() - RECENT_REVERT_SECONDS)
    found = list(_of_tasks(session, state, base, standing))
    seen = {each.task.id for each in found}
    steps = _news(session, state, found)
    for name, commit in known_reverts(state).items():
        if name not in seen and _is_back(session, state, base, commit, standing):
            steps.append(session.propose(RecordRevert(), state.task(name)))
    if steps:
        session.writer.submit(steps)
    return [each for each in found if is_unexplained_revert(each.task, state)]


def notice_dependencies(session: Session, state: State, tasks: Sequence[Task], base: str) -> bool:
    """For a landing on this commit of the base. Returns whether it has just recorded a revert, and must look again."""
    dependencies = [state.task(name) for task in tasks for name in task.depends_on]
    steps = _news(session, state, since_they_began(session, state, dependencies, base))
    if steps:
        session.writer.submit(steps)
    return bool(steps)


def since_they_began(session: Session, state: State, tasks: Sequence[Task], base: str) -> list[Undone]:
    """As `reverted`, going back far enough to find any revert of these tasks."""
    began = [seconds_of(task.created_at) for task in tasks if task.merge_commit]
    return reverted(session, state, base, min(began) - _CLOCK_SKEW_SECONDS) if began else []


def reverted(session: Session, state: State, base: str, since: float | None) -> list[Undone]:
    """The done tasks whose work was reverted since then, other than by a task of ours."""
    return list(_of_tasks(session, state, base, _standing(session, state, base, since)))


def _standing(session: Session, state: State, base: str, since: float | None) -> list["Revert"]:
    return standing_reverts(session.repository, base, since, state.policy.shared_paths)


def _of_tasks(session: Session, state: State, base: str, reverts: Sequence["Revert"]) -> Iterator[Undone]:
    if not reverts:
        return
    repository = session.repository
    merged = [task for task in state.finished_tasks() if task.merge_commit]
    # The rules keep track of what those did.
    ours = {task.merge_commit for task in merged if task.undoes}
    seen = set()
    for revert in reverts:
        if ours and entry_point(repository, base, revert.commit) in ours:
            continue
        message = f"its commit {revert.undone[:12]} was reverted on {state.policy.base} by {revert.commit[:12]}"
        for task in reverted_tasks(repository, base, revert, merged):
            if task.id not in seen:
                seen.add(task.id)
                yield Undone(task, revert.commit, message)


def _news(session: Session, state: State, found: Sequence[Undone]) -> list[Event[Action]]:
    known = known_reverts(state)
    return [session.propose(RecordRevert(each.commit), each.task) for each in found if each.task.id not in known]


def _is_back(session: Session, state: State, base: str, commit: str, standing: Sequence["Revert"]) -> bool:
    """Whether the commit that reverted a task was undone in its turn."""
    repository = session.repository
    if any(each.undone == commit for each in standing):
        return True
    if repository.commit_of(f"{commit}^") is None:
        return False
    if not history.is_ancestor(repository, commit, base):
        return True
    return is_undone(repository, commit, base, state.policy.shared_paths)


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
