"""Who is next for a path. Under `auto_lock`, narrow tasks would otherwise keep a wide one waiting for ever.

Tasks stand in one order, by priority and then age, and give way only to those before them. The first waits for
holders alone, and no holder waits. So there is no deadlock.
"""

from collections.abc import Iterable
from typing import NamedTuple
from weakref import WeakKeyDictionary

from gitledger.advice import returns
from gitledger.advice.fields import value_of
from gitledger.format import gates
from gitledger.format.models import Task
from gitledger.format.paths import LockIndex, index_of
from gitledger.format.state import State
from gitledger.format.times import seconds_of

_LANDING_SECONDS = 600


class _Waiter(NamedTuple):
    place: tuple[int, int]
    task: str
    waits_for: frozenset[str]


_QUEUES: WeakKeyDictionary[State, LockIndex[_Waiter]] = WeakKeyDictionary()


def ahead_of(task: Task, locks: Iterable[str], state: State) -> tuple[str, ...]:
    """The waiting tasks to which this one leaves these paths. Giving way to one that waits for it would help nobody."""
    if not state.policy.auto_lock:
        return ()
    if state not in _QUEUES:
        _QUEUES[state] = LockIndex(_wanted(state))
    rivals = {waiter for lock in locks for waiter in _QUEUES[state].owners_in_the_way(lock)}
    earlier = (waiter for waiter in rivals if waiter.place < _place(task) and task.id not in waiter.waits_for)
    return tuple(waiter.task for waiter in sorted(earlier))


def landing_first(task: Task, state: State, now: float) -> tuple[str, ...]:
    """For a task that a conflict returned, those that have freed its paths and are about to land.

    Mending it before they have landed would only earn it the next conflict.
    """
    if not any(note.kind == "conflict" for note in returns.to_mend(task)):
        return ()
    own = index_of(state.locks(task))
    near = (state.task(each.task) for each in state.holdings() if any(map(own.conflicting, each.freed)))
    return tuple(other.id for other in near if _is_about_to_land(other, state, now))


def ready_to_land(state: State) -> list[str]:
    """The tasks in review that the ledger knows no reason to hold."""
    return [each.task for each in state.holdings() if each.in_review and _is_ready(state.task(each.task), state)]


def _is_ready(task: Task, state: State) -> bool:
    return task.pr is not None and not task.pr.stall and gates.closed_gate(task, state.policy) == (7, "not_merged")


def _is_about_to_land(task: Task, state: State, now: float) -> bool:
    if task.pr is None or not _is_ready(task, state):
        return False
    return now - seconds_of(task.pr.opened_at) < _LANDING_SECONDS


def _wanted(state: State) -> Iterable[tuple[str, _Waiter]]:
    """One that needs a rare machine, or waits for a review, may wait long. It keeps no path from the others."""
    for task in state.open_tasks():
        if task.state != "ready" or value_of(task, "needs"):
            continue
        holdings = [holding for _, holding in gates.obstacles(state, task)]
        if (holdings or task.kept or task.returned) and not any(holding.in_review for holding in holdings):
            waiter = _Waiter(_place(task), task.id, frozenset(holding.task for holding in holdings))
            yield from ((lock, waiter) for lock in state.locks(task))


def _place(task: Task) -> tuple[int, int]:
    return value_of(task, "priority"), int(task.id.rpartition("-")[2])
