"""Done tasks whose work was reverted, or is about to be. From format 3 they satisfy no dependant."""

from dataclasses import replace

from gitledger.errors import InputError, Refused
from gitledger.format import authority, corrections, limits
from gitledger.format.events import Action, Event, Person, Traits
from gitledger.format.lifecycle import save
from gitledger.format.models import Task, Undoing, task_id
from gitledger.format.record import Record, record
from gitledger.format.state import NextState, State
from gitledger.format.versions import since
from gitledger.wording import refusals

REVERTS = "reverts.json"


@record
class Reverted(Record):
    task: str
    commit: str
    """The one that undid its work."""
    time: str | None = since(3, default=None)
    """When that was recorded."""


@record
class Order(Record):
    """A person's decision that a task's work is to go."""

    task: str
    by: str
    reason: str
    through: str | None = None
    """The task that carries it out."""


@record
class RevertsRecord(Record):
    reverts: tuple[Reverted, ...]
    orders: tuple[Order, ...] = since(3, default=())
    revision: int = since(3, default=0)
    """Each order names the next, so that a signature serves once."""


_NONE = RevertsRecord(())


@record
class RecordRevert(Action, name="revert"):
    traits = Traits(since=2, person=None, evidence=(), carried_over=False)
    commit: str | None = None
    """`None`: its work is back."""

    def is_in_effect(self, state: State, task: str | None) -> bool:
        return known_reverts(state).get(state.task(task).id) == self.commit


@record
class OrderRevert(Action, name="order_revert"):
    traits = Traits(since=3, person=Person(gate=7), evidence=(), carried_over=False)
    revision: int
    reason: str


@record
class TakeOrder(Action, name="take_order"):
    """Makes the newest task the one that carries out an order. It is sent with that order and that registration."""

    traits = Traits(since=3, person=None, evidence=(), carried_over=False)
    undoes: Undoing


def stored(state: State) -> RevertsRecord:
    return state.records.get(REVERTS, RevertsRecord) or _NONE


def has_any(state: State) -> bool:
    return bool(stored(state).reverts or stored(state).orders)


def known_reverts(state: State) -> dict[str, str]:
    """Each task, with the commit that undid it."""
    return {each.task: each.commit for each in stored(state).reverts}


def order_for(state: State, task: str) -> Order | None:
    return next((each for each in stored(state).orders if each.task == task), None)


def is_withdrawn(state: State, task: str) -> bool:
    """Whether the done task satisfies no dependant."""
    return state.version >= 3 and (task in known_reverts(state) or order_for(state, task) is not None)


def require_done(task: Task) -> None:
    if task.state != "done":
        raise Refused("not_done", *refusals.nothing_to_revert(task))


# The rules.


def record_revert(state: NextState, event: Event[RecordRevert]) -> None:
    task, commit = state.task(event.task), event.data.commit
    require_done(task)
    if commit is None:
        _stands(state, task, event)
        return
    limits.check_text("commit", commit, limits.NAME)
    _is_undone(state, task, commit, event)


def order_revert(state: NextState, event: Event[OrderRevert]) -> None:
    task, action = state.task(event.task), event.data
    require_done(task)
    limits.check_reason(action.reason)
    if action.revision != stored(state).revision + 1 or order_for(state, task.id):
        raise Refused("revert_outdated", *refusals.revert_ordered_meanwhile(task))
    _store(state, replace(stored(state), revision=action.revision))
    _set_order(state, task.id, Order(task.id, authority.person(event, state.policy), action.reason))
    update_dependants(state, task.id, event)


def take_order(state: NextState, event: Event[TakeOrder]) -> None:
    """Its paths are no news to the person, so it skips gate 3. Its diff is judged like any other."""
    undoes = event.data.undoes
    if event.task != task_id(state.counters.next_task - 1):
        raise Refused("revert_outdated", *refusals.revert_ordered_meanwhile(state.task(undoes.task)))
    task, order = state.task(event.task), order_for(state, undoes.task)
    if order is None or order.through or task.undoes or task.claim or task.last_claim or task.id == undoes.task:
        raise InputError("bad_event", "it names no order that waits, or a task that is not new")
    original = state.task(undoes.task)
    if (undoes.commit, undoes.risk) != (original.merge_commit, original.diff and original.diff.impact.risk):
        raise InputError("bad_event", f"it does not describe what {original.id} landed")
    limits.check_text("commit", undoes.start, limits.NAME)
    _set_order(state, order.task, replace(order, through=task.id))
    save(state, replace(task, undoes=undoes, impact=None, flagged=False), event.time)


def after_done(state: NextState, task: Task, event: Event[Action]) -> None:
    """A task that carried out an order has undone another."""
    if task.undoes and task.merge_commit:
        _is_undone(state, state.task(task.undoes.task), task.merge_commit, event)


def after_cancelling(state: NextState, task: Task, event: Event[Action]) -> None:
    """Cancelling the task that was to carry out an order takes the order back."""
    if task.undoes:
        _set_order(state, task.undoes.task, None)
        update_dependants(state, task.undoes.task, event)


def after_upgrade(state: NextState, event: Event[Action]) -> None:
    for task, commit in known_reverts(state).items():
        _is_undone(state, state.task(task), commit, event)


def update_dependants(state: NextState, name: str, event: Event[Action]) -> None:
    """Have the open tasks that depend on a done one wait, or go on. Work that was built on it is sent back."""
    must_wait = is_withdrawn(state, name)
    for task in state.open_tasks():
        if name not in task.depends_on or task.state == "merged" or (name in task.waiting_on) == must_wait:
            continue
        if not must_wait:
            waiting = tuple(other for other in task.waiting_on if other != name)
            save(state, replace(task, waiting_on=waiting), event.time)
            continue
        if task.claim or task.last_claim:
            task = corrections.sent_back(task, event, f"{name}, on which it depends, is reverted", [])
        save(state, replace(task, waiting_on=(*task.waiting_on, name)), event.time)


def _is_undone(state: NextState, task: Task, commit: str, event: Event[Action]) -> None:
    _set_revert(state, task.id, Reverted(task.id, commit, event.time if state.version >= 3 else None))
    update_dependants(state, task.id, event)
    if task.undoes:
        _stands(state, state.task(task.undoes.task), event)


def _stands(state: NextState, task: Task, event: Event[Action]) -> None:
    _set_revert(state, task.id, None)
    order = order_for(state, task.id)
    is_under_way = order and order.through and state.task(order.through).state != "done"
    if not is_under_way:
        _set_order(state, task.id, None)
    update_dependants(state, task.id, event)
    after_done(state, task, event)


def _set_revert(state: NextState, task: str, new: Reverted | None) -> None:
    others = [each for each in stored(state).reverts if each.task != task]
    _store(state, replace(stored(state), reverts=(*others, *filter(None, [new]))))


def _set_order(state: NextState, task: str, new: Order | None) -> None:
    others = [each for each in stored(state).orders if each.task != task]
    _store(state, replace(stored(state), orders=(*others, *filter(None, [new]))))


def _store(state: NextState, new: RevertsRecord) -> None:
    if new != stored(state):
        state.changes[REVERTS] = None if new == _NONE else new
