"""Who is next for a path. Under `auto_lock`, narrow tasks would otherwise keep a wide one waiting for ever.

Tasks stand in one order, by priority and then age, and give way only to those before them. The first waits for
holders alone, and no holder waits. So there is no deadlock.
"""

from collections.abc import Iterable
from typing import NamedTuple
from weakref import WeakKeyDictionary

from gitledger.advice.fields import value_of
from gitledger.format import gates
from gitledger.format.models import Task
from gitledger.format.paths import LockIndex
from gitledger.format.state import State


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


def _wanted(state: State) -> Iterable[tuple[str, _Waiter]]:
    """One that needs a rare machine, or waits for a review, may wait long. It keeps no path from the others."""
    for task in state.open_tasks():
        if task.state != "ready" or value_of(task, "needs"):
            continue
        holdings = [holding for _, holding in gates.obstacles(state, task)]
        if (holdings or task.kept) and not any(holding.in_review for holding in holdings):
            waiter = _Waiter(_place(task), task.id, frozenset(holding.task for holding in holdings))
            yield from ((lock, waiter) for lock in state.locks(task))


def _place(task: Task) -> tuple[int, int]:
    return value_of(task, "priority"), int(task.id.rpartition("-")[2])
