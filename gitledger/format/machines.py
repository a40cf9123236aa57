"""The machines whose workers give their tasks back, each as it says of itself. No gate reads this."""

from typing import Literal

from gitledger.format import limits
from gitledger.format.events import Action, Event, Traits
from gitledger.format.record import Record, record
from gitledger.format.state import NextState, State
from gitledger.format.times import seconds_of

MACHINES = "machines.json"
Part = Literal["agent", "reviewer", "base", "other"]
"""What fails there. `base` is `setup` or a check, on the base by itself."""
_KEPT_SECONDS = 3 * 86400
"""A machine that is gone never says that it works again. This outlasts a weekend."""
_MOST_KEPT = 100


@record
class Trouble(Record):
    part: Part
    reason: str


@record
class Broken(Record):
    clone: str
    node: str
    trouble: Trouble
    time: str


@record
class MachinesRecord(Record):
    machines: tuple[Broken, ...]


@record
class ReportMachine(Action, name="machine"):
    """It is about the clone that writes it."""

    traits = Traits(since=3, person=None, evidence=(), carried_over=False)
    trouble: Trouble | None = None
    """`None` when it works again."""


def broken_machines(state: State, now: float) -> dict[str, Broken]:
    """By clone, the latest report last."""
    stored = state.records.get(MACHINES, MachinesRecord)
    machines = stored.machines if stored else ()
    return {each.clone: each for each in machines if now - seconds_of(each.time) < _KEPT_SECONDS}


def report_machine(state: NextState, event: Event[ReportMachine]) -> None:
    actor, trouble = event.actor, event.data.trouble
    machines = broken_machines(state, seconds_of(event.time))
    machines.pop(actor.clone, None)
    if trouble:
        limits.check_text("reason", trouble.reason, limits.TITLE)
        machines[actor.clone] = Broken(actor.clone, actor.node, trouble, event.time)
    _store(state, machines)


def note_passing_base(state: NextState, event: Event[Action]) -> None:
    """The event's writer has seen the base pass."""
    machines = broken_machines(state, seconds_of(event.time))
    own = machines.pop(event.actor.clone, None)
    if own and own.trouble.part == "base":
        _store(state, machines)


def _store(state: NextState, machines: dict[str, Broken]) -> None:
    if machines:
        state.changes[MACHINES] = MachinesRecord(tuple(machines.values())[-_MOST_KEPT:])
    elif state.records.get(MACHINES, MachinesRecord):
        state.changes[MACHINES] = None
