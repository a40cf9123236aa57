"""People's comments on a task's pull request. Each keeps the task from landing until it is settled."""

from collections.abc import Collection
from dataclasses import replace

from gitledger.errors import InputError
from gitledger.format import gates, limits
from gitledger.format.events import Action, Event, Traits, by_forge
from gitledger.format.lifecycle import save
from gitledger.format.models import FINISHED, Comment, Task
from gitledger.format.record import record
from gitledger.format.state import NextState, State

KEPT = 25
"""A task holds the oldest. Settling those makes room for the next."""
LENGTH = 8_000
DEQUEUED = "dequeued/"
"""Begins the source of a removal from the merge queue, which holds a task as a comment does."""
_SETTLED_KEPT = 500


@record
class RecordComments(Action, name="comments"):
    """Anyone may propose it. A landing asks the forge again, so leaving one out gains nothing."""

    traits = Traits(since=3, person=None, evidence=(by_forge(7),), carried_over=False)
    comments: tuple[Comment, ...]
    """All that the forge shows as unsettled."""
    own_removal: str | None = None
    """The source of a removal from the merge queue that was made for those comments, and not by a person."""

    def is_in_effect(self, state: State, task: str | None) -> bool:
        """So is old news of a review that has ended."""
        found = state.task(task)
        if found.state != "reviewing":
            return self.own_removal is None or found.state in ("merged", *FINISHED)
        return self.own_removal is None and sources(unsettled(found, self.comments)) == sources(found.comments)


def record_comments(state: NextState, event: Event[RecordComments]) -> None:
    task, action = state.task(event.task), event.data
    gates.is_unmerged(task)
    if action.own_removal is None:
        gates.has_reached(task, 7, state.policy)
    limits.check_size("comments in one event", action.comments, KEPT)
    for comment in action.comments:
        limits.check_text("comment", comment.text, LENGTH)
        for name in (comment.source, comment.by, comment.time):
            limits.check_text("comment's source, author or time", name, limits.NAME)
    if action.own_removal is not None:
        limits.check_text("source", action.own_removal, limits.NAME)
        if not action.own_removal.startswith(DEQUEUED):
            raise InputError("bad_event", "only a person can settle a comment")
        task = settle(task, [action.own_removal])
    save(state, replace(task, comments=unsettled(task, action.comments)), event.time)


def settle(task: Task, named: Collection[str]) -> Task:
    """The task once a person has dealt with the comments that have these sources."""
    for source in named:
        limits.check_text("comment's source", source, limits.NAME)
    task = replace(task, settled_comments=(*task.settled_comments, *named)[-_SETTLED_KEPT:])
    return replace(task, comments=unsettled(task, task.comments))


def unsettled(task: Task, comments: Collection[Comment]) -> tuple[Comment, ...]:
    return tuple(comment for comment in comments if comment.source not in task.settled_comments)


def sources(comments: Collection[Comment]) -> tuple[str, ...]:
    return tuple(comment.source for comment in comments)
