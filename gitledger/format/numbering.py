"""Issue numbers: which one comes next on the git forge, and which task each one leads to."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from gitledger.errors import InputError
from gitledger.format import limits
from gitledger.format.state import COUNTERS, NextState, State
from gitledger.wording import refusals

COUNTED = 9_999_999
"""From format 2, a higher number that someone gives, such as a date or a typo, does not move the count."""


def reserve(state: NextState, issue: int) -> None:
    """Make automatic numbers go on after a number that someone gave."""
    if issue >= state.counters.next_issue and (state.version == 1 or issue <= COUNTED):
        state.changes[COUNTERS] = replace(state.counters, next_issue=issue + 1)


def allocate(state: NextState, given: Collection[int]) -> int:
    """The next automatic number. `given` are those that other tasks of the same event ask for."""
    if state.version == 1:
        number = state.counters.next_issue
    else:
        number = next(each for each in _candidates(state, given) if each not in given and not state.task_of_issue(each))
    if number > limits.ISSUE:
        raise InputError("bad_issue", *refusals.issue_numbers_used_up(limits.ISSUE))
    state.changes[COUNTERS] = replace(state.counters, next_issue=number + 1)
    return number


def vacate(state: NextState, issue: int) -> None:
    """A live task has left the issue. Format 1 then forgets the tasks that had it before."""
    state.index_issue(issue, None if state.version == 1 else _latest_finished(state).get(issue))


def restore_index(state: NextState) -> None:
    """Bring back the entries that format 1 forgot."""
    for issue, task in _latest_finished(state).items():
        if state.task_of_issue(issue) is None:
            state.index_issue(issue, task)


def _candidates(state: State, given: Collection[int]) -> Iterator[int]:
    yield from range(state.counters.next_issue, limits.ISSUE + 1)
    # The count was driven to its end, under format 1 or by a repair.
    used = [task.issue or 0 for task in state.open_tasks() + state.finished_tasks()]
    highest = max((number for number in [*used, *given] if number <= COUNTED), default=0)
    yield from range(max(highest, 0) + 1, limits.ISSUE + 1)


def _latest_finished(state: State) -> dict[int, str]:
    return {task.issue: task.id for task in state.finished_tasks() if task.issue}
