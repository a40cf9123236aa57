"""A person's word that a commit on the base branch finishes a task, whatever gates 1 to 7 would say."""

from dataclasses import replace

from gitledger.errors import Refused
from gitledger.format import authority, gates, limits
from gitledger.format.events import Action, Event, Person, Traits, by_forge
from gitledger.format.lifecycle import save, without_claim
from gitledger.format.models import PullRequest, Task
from gitledger.format.record import record
from gitledger.format.state import NextState, State
from gitledger.wording import refusals


@record
class Accept(Action, name="accept"):
    """A task is merged only once, so its signature cannot be used again."""

    traits = Traits(since=2, person=Person(gate=7), evidence=(by_forge(7),), carried_over=False)
    commit: str
    """It was seen on the base."""
    head: str
    """What it merged; or the commit itself."""
    reason: str
    number: int | None = None
    url: str | None = None


def accept(state: NextState, event: Event[Accept]) -> None:
    task, action = state.task(event.task), event.data
    may_be_accepted(state, task, action.reason)
    for commit in (action.commit, action.head):
        limits.check_text("commit", commit, limits.NAME)
    person = authority.person(event, state.policy)
    if state.task_that_merged(action.head) is None:
        state.index_merged(action.head, task.id)
    merged = replace(
        without_claim(task, "merged", person),
        state="merged",
        pr=PullRequest(action.head, event.time, action.number, action.url),
        merge_commit=action.commit,
        reason=f"accepted by {person}: {action.reason}",
        parked_for=None,
    )
    save(state, merged, event.time)


def may_be_accepted(state: State, task: Task, reason: str) -> None:
    limits.check_reason(reason)
    gates.is_unmerged(task)
    if task.issue is None:
        raise Refused("no_issue", *refusals.gate_closed("no_issue", task, state.policy), gate=0)
