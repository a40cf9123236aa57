"""Setting a task aside or ending it for good, and closing its pull request."""

from gitledger.api import conversation, corrections
from gitledger.api.session import Session
from gitledger.api.views import TaskView
from gitledger.errors import Failed, Pending, Refused
from gitledger.forge.quoting import block
from gitledger.format import events, gates, limits
from gitledger.format.events import Action, Event
from gitledger.format.models import Task
from gitledger.format.state import State


def park(session: Session, task: str, reason: str) -> TaskView:
    """Free the task's locks, keep its branch, and dispatch it no more until `unpark`."""
    limits.check_reason(reason)
    state = session.snapshot().state
    found = session.find(state, task)
    answer = session.writer.submit([_set_aside(session, state, found, events.Park, reason)])
    if found.state == "reviewing":
        corrections.stop_merge(session, found)
    return session.views(answer)[0]


def cancel(session: Session, task: str, reason: str) -> TaskView:
    """For good. A cancelled task satisfies no dependant. Its pull request is closed, with the reason."""
    limits.check_reason(reason)
    state = session.snapshot().state
    found = _unfinished(session, state, task)
    return _cancel(session, found, _set_aside(session, state, found, events.Cancel, reason))


def reject(session: Session, task: str, reason: str) -> TaskView:
    """As a person, cancel a task in review and close its pull request with the reason. Its branch stays."""
    limits.check_reason(reason)
    state = session.snapshot().state
    found = _unfinished(session, state, task)
    gates.is_unmerged(found)
    if found.pr is None or found.claim is None:
        message = f"{found.id} is not in review, so there is no work to reject"
        raise Refused("not_in_review", message, f"git polaris cancel {found.id} --reason TEXT", gate=7)
    action = events.Cancel(reason, found.claim.fence, forced=True)
    proposal = session.as_person(session.propose(action, found), state)
    corrections.unmerged_pull(session, state, found)
    return _cancel(session, found, proposal)


def _unfinished(session: Session, state: State, task: str) -> Task:
    """Repeating the command closes a pull request that an outage left open."""
    found = session.find(state, task)
    if found.state == "cancelled":
        _close_pull(session, state, found)
    gates.is_unfinished(found)
    return found


def _cancel(session: Session, task: Task, proposal: Event[Action]) -> TaskView:
    """The ledger comes first, so that no landing merges the task whatever the forge does."""
    answer = session.writer.submit([proposal])
    state = answer.revision.state
    _close_pull(session, state, state.task(task.id))
    if task.state == "reviewing":
        corrections.require_not_pushed(session, task)
    return session.views(answer)[0]


def _close_pull(session: Session, state: State, task: Task) -> None:
    # A later task for the same issue may have taken up the branch.
    if task.branch is None or any(other.branch == task.branch for other in state.open_tasks()):
        return
    try:
        session.forge(state.policy).close_pull(task, f"{task.id} was cancelled:\n\n{block(task.reason or '')}")
    except Failed as failure:
        message = f"{task.id} is cancelled, but a pull request from {task.branch} may still be open: {failure.message}"
        kind = Pending if failure.is_passing else Refused
        raise kind("pull_open", message, f"git polaris cancel {task.id} --reason TEXT") from None
    conversation.try_to_show(session, task.id)


def _set_aside(
    session: Session, state: State, task: Task, kind: type[events.Cancel] | type[events.Park], reason: str
) -> Event[Action]:
    last = task.last_claim
    was_replaced = last is not None and last.claim.fence == session.identity.fence and last.how != "released"
    if task.claim is None and not was_replaced:
        return session.propose(kind(reason), task)
    if (
        task.claim is None
        or session.identity.runs_as_agent
        or session.identity.holds(task.claim, session.location.clone)
    ):
        return session.as_holder(task, lambda fence: kind(reason, fence))
    # Ending someone else's claim is a forced release, whatever else it is.
    return session.as_person(session.propose(kind(reason, task.claim.fence, forced=True), task), state)
