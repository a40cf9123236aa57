"""For many tasks at once: which can start, and one command for each cause that holds up the rest."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from gitledger.advice.waits import Next, waits_for
from gitledger.format.leases import Leases
from gitledger.format.models import Task
from gitledger.format.state import State
from gitledger.wording import outlook as words


@dataclass(frozen=True)
class HeldUp:
    code: str
    tasks: tuple[str, ...]
    reason: str
    command: str


@dataclass(frozen=True)
class Outlook:
    can_start: tuple[str, ...]
    held_up: tuple[HeldUp, ...]


def outlook(tasks: Iterable[Task], state: State, leases: Leases) -> Outlook:
    """Tasks that are finished, or under way, are in neither part."""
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
    step = words.for_many(code, names, state.policy)
    reason, command = step or (f"{names[0]} {first.reason}", first.command)
    return HeldUp(code, names, reason, command)
