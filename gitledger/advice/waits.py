"""What a task waits for. Every way in shows this answer, and computes no other.

To add a cause, write a function like those that `_CAUSES` lists, and give it its place there. A task with such
a cause is then not dispatched; if it takes a person, the board and the workers say so.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

from gitledger.advice import returns
from gitledger.advice.fields import value_of
from gitledger.errors import Refused
from gitledger.format import gates, reverts, risk
from gitledger.format.fleet import paused, red_base
from gitledger.format.leases import Leases
from gitledger.format.machines import broken_machines
from gitledger.format.models import Holding, Task
from gitledger.format.paths import LockIndex, index_of
from gitledger.format.record import Record, record
from gitledger.format.state import State
from gitledger.format.times import seconds_of
from gitledger.text import count
from gitledger.wording import steps

# Who is next for a path. Under `auto_lock`, narrow tasks would otherwise keep a wide one waiting for ever.
#
# Tasks stand in one order, by priority and then age, and give way only to those before them. The first waits for
# holders alone, and no holder waits. So there is no deadlock.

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


# The causes.

RECENT_REVERT_SECONDS = 14 * 86400
_FOR_A_PERSON = (
    "parked", "no_issue", "blank_description", "unknown_impact", "approval_needed", "review_needed"
)  # fmt: skip


@record
class Next(Record):
    gate: int | None
    command: str
    """What moves the task on; or, when only another task can, what shows that one."""
    reason: str
    code: str
    tasks: tuple[str, ...] = ()
    """The tasks in the way."""
    holders: tuple[str, ...] = ()
    """Who holds them, each as `agent@node`."""
    needs_person: bool = False

    @property
    def is_claimable(self) -> bool:
        return self.gate == 4 and self.code in ("not_claimed", "lease_lapsed")


@record
class InboxItem(Record):
    task: str | None
    """`None` for what concerns the whole fleet."""
    code: str
    reason: str
    command: str
    node: str | None = None
    """The machine that it is about."""


class _Case(NamedTuple):
    task: Task
    state: State
    leases: Leases
    closed: gates.Closed


def waits_for(task: Task, state: State, leases: Leases) -> Next | None:
    """`None` when the task is finished."""
    closed = gates.closed_gate(task, state.policy)
    if closed is None:
        return None
    case = _Case(task, state, leases, closed)
    for cause in _CAUSES:
        if found := cause(case):
            return found
    return _at_gate(case, closed)


def for_a_person(state: State, leases: Leases) -> list[InboxItem]:
    """The inbox. A pause and a red base are each in it once, however many tasks they hold up."""
    items, behind_red_base = [], []
    for task in state.open_tasks():
        found = waits_for(task, state, leases)
        if found and found.code == "base_red":
            behind_red_base.append((task.id, found))
        elif found and found.needs_person:
            items.append(InboxItem(task.id, found.code, found.reason, found.command))
    for revert in reverts.stored(state).reverts:
        is_recent = revert.time is None or leases.now - seconds_of(revert.time) < RECENT_REVERT_SECONDS
        if is_recent and is_unexplained_revert(task := state.task(revert.task), state):
            items.append(InboxItem(task.id, "reverted", *steps.reverted(task, revert.commit, state.policy.base)))
    items[:0] = _machine_items(state, leases.now)
    if red := _red_base_item(state, behind_red_base):
        items.insert(0, red)
    if pause := paused(state):
        items.insert(0, InboxItem(None, "paused", *steps.paused(pause, state.policy)))
    return items


def is_unexplained_revert(task: Task, state: State) -> bool:
    """Of a reverted task: nobody ordered that, and its issue has had no other task yet."""
    if task.undoes or reverts.order_for(state, task.id):
        return False
    return task.issue is not None and state.task_of_issue(task.issue) == task


def _machine_items(state: State, now: float) -> list[InboxItem]:
    """While the base is known to be red, every machine would say so again."""
    broken = broken_machines(state, now).values()
    return [
        InboxItem(None, "machine_failed", *steps.broken_machine(each.node, each.trouble.reason, each.time), each.node)
        for each in broken
        if each.trouble.part != "base" or not red_base(state)
    ]


def _red_base_item(state: State, held: list[tuple[str, Next]]) -> InboxItem | None:
    """Where only the forge's CI has found the base red, that is known from the tasks that it stalled."""
    if red := red_base(state):
        step = steps.red_base(state.policy.base, red.commit, red.failure)
        reason, command = f"the fleet {step.reason}", step.command
    elif held:
        name, first = held[0]
        reason, command = f"{name} {first.reason}", first.command
    else:
        return None
    if held:
        reason += f" ({count(len(held), 'task')} in review cannot land)"
    return InboxItem(None, "base_red", reason, command)


def shown_state(stored: str, step: Next | None) -> str:
    """The ledger stores `ready` once gates 0 to 3 are open, whatever else stands in the way."""
    if stored == "ready" and step and not step.is_claimable:
        return "waiting"
    return stored


def held_paths(task: Task, state: State, leases: Leases) -> list[tuple[str, Holding]]:
    """Each path of the task that another holds, and that `assign` could not take over."""
    pairs = gates.obstacles(state, task)
    return [(path, holding) for path, holding in pairs if not leases.has_lapsed(holding)]


def is_long_review(task: Task, state: State, leases: Leases) -> bool:
    if task.pr is None or task.claim is None:
        return False
    return leases.now - seconds_of(task.pr.opened_at) > state.policy.long_review_seconds


def _question(case: _Case) -> Next | None:
    """Also while the run that asked still holds the task, since that run may have died."""
    if case.task.question is None:
        return None
    return replace(_at_gate(case, gates.Closed(None, "parked")), code="question")


def _pause(case: _Case) -> Next | None:
    """Only where the next step would be to claim or to land."""
    pause = paused(case.state)
    if pause is None:
        return None
    if case.closed.code not in ("not_claimed", "not_merged") and not _lapsed_lease(case):
        return None
    step = steps.paused(pause, case.state.policy)
    gate = 7 if case.task.pr else 4
    return Next(gate, step.command, f"waits, since {step.reason}", "paused")


def _reverted_dependency(case: _Case) -> Next | None:
    state = case.state
    if case.closed.code != "dependency_not_done" or case.task.stranded_by or not reverts.has_any(state):
        return None
    name = next((each for each in case.task.waiting_on if reverts.is_withdrawn(state, each)), None)
    if name is None:
        return None
    order, task = reverts.order_for(state, name), state.task(name)
    if order and order.through and name not in reverts.known_reverts(state):
        step = steps.dependency_being_reverted(name, order.through)
        return Next(2, step.command, step.reason, "dependency_reverted", (order.through,))
    latest = state.task_of_issue(task.issue) if task.issue else None
    successor = latest if latest and latest.id != name and latest.state != "cancelled" else None
    step = steps.dependency_reverted(case.task, task, successor)
    return Next(2, step.command, step.reason, "dependency_reverted", (name,), needs_person=True)


def _dependencies(case: _Case) -> Next | None:
    if case.closed.code != "dependency_not_done":
        return None
    task = case.task
    in_the_way = task.stranded_by or task.waiting_on
    holdings = filter(None, map(case.state.holding, in_the_way))
    holders = tuple(dict.fromkeys(str(holding.claim) for holding in holdings))
    found = _at_gate(case, case.closed)
    return replace(found, tasks=in_the_way, holders=holders, needs_person=bool(task.stranded_by))


def _locks(case: _Case) -> Next | None:
    if case.closed.code != "not_claimed":
        return None
    held = held_paths(case.task, case.state, case.leases)
    if not held:
        return None
    holdings = {holding.task: holding for _, holding in held}
    step = steps.paths_held(len({path for path, _ in held}), list(holdings.values()))
    holders = tuple(dict.fromkeys(str(holding.claim) for holding in holdings.values()))
    return Next(4, step.command, step.reason, "lock_conflict", tuple(holdings), holders)


def _precedence(case: _Case) -> Next | None:
    """Whoever names the task may still claim it."""
    if case.closed.code != "not_claimed":
        return None
    if ahead := ahead_of(case.task, case.task.files, case.state):
        step = steps.gives_way(ahead)
    elif ahead := landing_first(case.task, case.state, case.leases.now):
        step = steps.lets_land(ahead)
    else:
        return None
    return Next(4, step.command, step.reason, "lock_conflict", ahead)


def _needs(case: _Case) -> Next | None:
    """Whoever names the task may still claim it."""
    if case.closed.code != "not_claimed" or not (tags := value_of(case.task, "needs")):
        return None
    step = steps.offered_only_with(case.task, tags)
    return Next(4, step.command, step.reason, "not_claimed")


def _lapsed_lease(case: _Case) -> Next | None:
    if case.closed.gate not in (5, 6):
        return None
    holding = case.state.holding(case.task.id)
    if holding is None or not case.leases.has_lapsed(holding):
        return None
    step = steps.lease_lapsed(case.task)
    return Next(4, step.command, step.reason, "lease_lapsed")


def _branch(case: _Case) -> Next | None:
    if case.closed.code != "no_branch":
        return None
    step = steps.no_branch(case.task, free_branch(case.task, case.state))
    return Next(5, step.command, step.reason, "no_branch")


def _approval(case: _Case) -> Next | None:
    """The command may be run hours later. With the digest, it approves what was shown and nothing wider."""
    if case.closed != (3, "approval_needed"):
        return None
    step = steps.approval(case.task, case.state.policy, risk.digest(case.task))
    return Next(3, step.command, step.reason, "approval_needed", needs_person=True)


def _diff(case: _Case) -> Next | None:
    if case.closed != (7, "approval_needed"):
        return None
    step = steps.diff_approval(case.task, risk.diff_digest(case.task), case.state.policy)
    return Next(7, step.command, step.reason, "approval_needed", needs_person=True)


def _red_base(case: _Case) -> Next | None:
    red = red_base(case.state) if case.closed.code == "not_merged" else None
    if red is None:
        return None
    step = steps.red_base(case.state.policy.base, red.commit, red.failure)
    return Next(7, step.command, step.reason, "base_red", needs_person=True)


def _stall(case: _Case) -> Next | None:
    stall = case.task.pr and case.task.pr.stall
    if case.closed.code != "not_merged" or not stall:
        return None
    step = steps.stalled(case.task, stall, case.state.policy)
    return Next(7, step.command, step.reason, stall.code, needs_person=True)


def _long_review(case: _Case) -> Next | None:
    if case.closed.code != "not_merged" or not is_long_review(case.task, case.state, case.leases):
        return None
    step = steps.long_review(case.task, case.state.policy)
    return Next(7, step.command, step.reason, "not_merged", needs_person=True)


_CAUSES: tuple[Callable[[_Case], Next | None], ...] = (
    _question,
    _reverted_dependency,
    _dependencies,
    _locks,
    _precedence,
    _approval,
    _diff,
    _pause,
    _needs,
    _lapsed_lease,
    _branch,
    _red_base,
    _stall,
    _long_review,
)
"""The first that applies is the answer. With none, it is the lowest closed gate."""


def _at_gate(case: _Case, closed: gates.Closed) -> Next:
    step = steps.at_gate(closed.code, case.task, case.state.policy)
    needs_person = closed.code in _FOR_A_PERSON
    return Next(closed.gate, step.command, step.reason, closed.code, needs_person=needs_person)


def free_branch(task: Task, state: State) -> str:
    """Under a pattern without the issue, two tasks with one title would be given one name."""
    titles = [task.title, f"{task.id} {task.title}"]
    if task.restarted_at:
        titles = [f"again {task.restarted_at} {task.title}"]
    for title in titles:
        name = steps.branch_name(state.policy.branch_patterns, task.issue, title)
        try:
            gates.branch_names_the_issue(state, task, name)
        except Refused:
            continue
        return name
    return "NAME"
