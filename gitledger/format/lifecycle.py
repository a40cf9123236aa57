"""Steps that many rules share: storing a task in the state that it has earned, and ending its claim."""

from dataclasses import replace

from gitledger.errors import Refused
from gitledger.format import authority, gates
from gitledger.format.events import Cancel, Event, Park, Release
from gitledger.format.models import UNCLAIMED, EndedClaim, Ending, Task, TaskState
from gitledger.format.state import NextState
from gitledger.wording import refusals

_WAITING_AT: dict[int | None, TaskState] = {0: "draft", 1: "draft", 2: "blocked", 3: "analyzing"}


def save(state: NextState, task: Task, time: str) -> None:
    """An unclaimed task's state always follows from its lowest closed gate."""
    if task.question and task.state in UNCLAIMED:
        task = replace(task, state="parked", parked_for="question", reason="it waits for an answer")
    earned = task.state
    if earned in UNCLAIMED:
        closed = gates.closed_before_claim(task, state.policy)
        earned = _WAITING_AT[closed.gate] if closed else "ready"
    state.put(replace(task, state=earned, updated_at=time))


def without_claim(task: Task, how: Ending, by: str) -> Task:
    """The task keeps its branch, so that the next holder can go on from there."""
    if task.claim is None:
        return task
    return replace(task, state="ready", claim=None, pr=None, last_claim=EndedClaim(task.claim, how, by))


def give_up(state: NextState, task: Task, event: Event[Release | Cancel | Park], how: Ending) -> Task:
    """End a claim at the wish of its holder, or by a person's force."""
    if not event.data.forced:
        authority.holder(task, event.actor.agent, event.data.fence, state.policy)
        return without_claim(task, how, str(event.actor))
    if task.claim is None or task.claim.fence != event.data.fence:
        gates.is_unmerged(task)
        raise Refused("claim_changed", *refusals.claim_changed(task), gate=4)
    return without_claim(task, "forced", authority.person(event, state.policy))
