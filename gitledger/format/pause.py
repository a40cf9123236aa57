"""A person's pause of the whole fleet. It closes gate 4, and whoever is about to land asks here first."""

from gitledger.errors import Refused
from gitledger.format import authority, limits
from gitledger.format.events import Action, Event, Person, Traits
from gitledger.format.models import Paused
from gitledger.format.record import Record, record
from gitledger.format.state import NextState, State
from gitledger.wording import refusals, steps

PAUSE = "pause.json"


@record
class PauseRecord(Record):
    revision: int
    """Each pause and resume names the next, so that a signature serves once."""
    paused: Paused | None = None


@record
class Pause(Action, name="pause"):
    traits = Traits(since=2, person=Person(), evidence=(), carried_over=True)
    revision: int
    reason: str
    now: bool = False

    def is_in_effect(self, state: State, task: str | None) -> bool:
        known = paused(state)
        return known is not None and (known.reason, known.now) == (self.reason, self.now)


@record
class Resume(Action, name="resume"):
    traits = Traits(since=2, person=Person(), evidence=(), carried_over=True)
    revision: int

    def is_in_effect(self, state: State, task: str | None) -> bool:
        return paused(state) is None


def paused(state: State) -> Paused | None:
    return _stored(state).paused


def next_revision(state: State) -> int:
    return _stored(state).revision + 1


def require_running(state: State, gate: int | None) -> None:
    if found := paused(state):
        step = steps.paused(found, state.policy)
        raise Refused("paused", step.reason, step.command, gate=gate)


def pause(state: NextState, event: Event[Pause]) -> None:
    limits.check_reason(event.data.reason)
    by = authority.person(event, state.policy)
    _store(state, PauseRecord(event.data.revision, Paused(event.data.reason, by, event.time, event.data.now)))


def resume(state: NextState, event: Event[Resume]) -> None:
    _store(state, PauseRecord(event.data.revision))


def _stored(state: State) -> PauseRecord:
    return state.records.get(PAUSE, PauseRecord) or PauseRecord(0)


def _store(state: NextState, new: PauseRecord) -> None:
    if new.revision != next_revision(state):
        raise Refused("pause_changed", *refusals.pause_changed())
    state.changes[PAUSE] = new
