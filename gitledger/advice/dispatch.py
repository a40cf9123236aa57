"""Which task is handed out next."""

from collections.abc import Iterator, Sequence

from gitledger.advice.waits import waits_for
from gitledger.format import dag
from gitledger.format.leases import Leases
from gitledger.format.models import Task
from gitledger.format.state import State


def dispatchable(state: State, leases: Leases) -> Iterator[Task]:
    """The tasks that `assign` would accept now, in the order in which they are handed out."""
    for task in _in_order(state.open_tasks()):
        found = waits_for(task, state, leases)
        if found and found.is_claimable:
            yield task


def _in_order(tasks: Sequence[Task]) -> list[Task]:
    """The longest chain of dependants first; then the oldest."""
    graph = {task.id: task.waiting_on for task in tasks if task.waiting_on or task.dependants}
    chains = {task.id: 0 for task in tasks}
    for level in reversed(dag.levels(graph)):
        for name in level:
            for dependency in filter(chains.__contains__, graph[name]):
                chains[dependency] = max(chains[dependency], chains[name] + 1)
    # One that waits for another cannot be claimed, so there is no need to ask about it.
    free = [task for task in tasks if not task.waiting_on]
    return sorted(free, key=lambda task: -chains[task.id])
