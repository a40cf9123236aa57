"""Which tasks can start, in what order, and what holds up the rest."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from gitledger.advice.fields import value_of
from gitledger.advice.waits import Next, waits_for
from gitledger.format import dag
from gitledger.format.leases import Leases
from gitledger.format.models import Task
from gitledger.format.record import Record, record
from gitledger.format.state import State
from gitledger.wording import steps


def dispatchable(state: State, leases: Leases, has: Collection[str] = ()) -> Iterator[Task]:
    """The claimable tasks that are offered to a machine with these tags."""
    return (task for task in claimable(state, leases) if needs_are_met(task, has))


def claimable(state: State, leases: Leases) -> Iterator[Task]:
    """The tasks that `assign` would accept now, in the order in which they are handed out."""
    for task in in_order(state.open_tasks()):
        found = waits_for(task, state, leases)
        if found and found.is_claimable:
            yield task


def landing_order(state: State, tasks: Sequence[Task]) -> list[Task]:
    """By inherited priority, then by time in review."""
    priorities, _ = _standings(state.open_tasks())
    return sorted(tasks, key=lambda task: (priorities.get(task.id, 0), task.pr.opened_at if task.pr else ""))


def needs_are_met(task: Task, has: Collection[str]) -> bool:
    return all(tag in has for tag in value_of(task, "needs"))


def in_order(tasks: Sequence[Task]) -> list[Task]:
    """By priority, which a task inherits from its dependants; then by their longest chain; then by age."""
    priorities, chains = _standings(tasks)
    # One that waits for another cannot be claimed, so there is no need to ask about it.
    free = [task for task in tasks if not task.waiting_on]
    return sorted(free, key=lambda task: (priorities[task.id], -chains[task.id]))


def _standings(tasks: Sequence[Task]) -> tuple[dict[str, int], dict[str, int]]:
    """Each task's inherited priority, and the length of its longest chain of dependants."""
    priorities = {task.id: value_of(task, "priority") for task in tasks}
    chains = dict.fromkeys(priorities, 0)
    graph = {task.id: task.waiting_on for task in tasks if task.waiting_on or task.dependants}
    for level in reversed(dag.levels(graph)):
        for name in level:
            for dependency in graph[name]:
                if dependency in chains:
                    priorities[dependency] = min(priorities[dependency], priorities[name])
                    chains[dependency] = max(chains[dependency], chains[name] + 1)
    return priorities, chains


@record
class HeldUp(Record):
    code: str
    tasks: tuple[str, ...]
    reason: str
    command: str


@record
class Outlook(Record):
    can_start: tuple[str, ...]
    held_up: tuple[HeldUp, ...]


def outlook(tasks: Iterable[Task], state: State, leases: Leases) -> Outlook:
    """Which tasks can start, and one command for each cause that holds up the rest. Those under way are in neither."""
    free = []
    causes: dict[str, dict[str, Next]] = defaultdict(dict)
    for task in tasks:
        found = waits_for(task, state, leases)
        if found and found.is_claimable:
            free.append(task.id)
        elif found and task.claim is None and task.state != "merged":
            causes[_cause(task, found)][task.id] = found
    return Outlook(tuple(free), tuple(_held_up(code, waiting, state) for code, waiting in causes.items()))


def _cause(task: Task, found: Next) -> str:
    """The code of `waits_for`, made finer where one command would not serve all of its tasks."""
    if found.code == "dependency_not_done" and task.stranded_by:
        return "dependency_cancelled"
    if found.code == "no_impact" and not task.files:
        return "no_paths"
    if found.code in ("no_issue", "blank_description") and not (task.title + task.description).strip():
        return "no_text"
    return found.code


def _held_up(code: str, waiting: dict[str, Next], state: State) -> HeldUp:
    names, first = tuple(waiting), next(iter(waiting.values()))
    step = steps.for_many(code, names, state.policy)
    reason, command = step or (f"{names[0]} {first.reason}", first.command)
    return HeldUp(code, names, reason, command)
