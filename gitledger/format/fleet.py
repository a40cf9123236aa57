"""What holds for the whole fleet: a pause, and a base that fails its checks."""

from gitledger.errors import Refused
from gitledger.format import authority, limits, machines
from gitledger.format.events import Action, Event, Person, Traits
from gitledger.format.models import Paused
from gitledger.format.record import Record, record
from gitledger.format.state import NextState, State
from gitledger.wording import refusals, steps

# A person's pause of the whole fleet. It closes gate 4, and whoever is about to land asks here first.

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


# What the ledger knows of the base branch's checks. It opens and closes no gate: a lander runs the checks itself.

RED_BASE = "red_base.json"


@record
class RedBase(Record):
    """A commit of the base that fails the checks with no task's change in it."""

    commit: str
    checks: str
    """The digest of the setup and check commands."""
    failure: str
    node: str
    time: str


@record
class CheckBase(Action, name="check_base"):
    traits = Traits(since=2, person=None, evidence=(), carried_over=False)
    commit: str
    checks: str
    failure: str | None = None
    """`None` when it passed."""

    def is_in_effect(self, state: State, task: str | None) -> bool:
        known = red_base(state)
        if known is None or self.failure is None:
            return known is None and self.failure is None
        return known.commit == self.commit


def red_base(state: State) -> RedBase | None:
    return state.records.get(RED_BASE, RedBase)


def check_base(state: NextState, event: Event[CheckBase]) -> None:
    seen = event.data
    limits.check_text("commit", seen.commit, limits.NAME)
    limits.check_text("digest of the checks", seen.checks, limits.NAME)
    if seen.failure is None:
        forget_red_base(state)
        machines.note_passing_base(state, event)
        return
    limits.check_text("failure", seen.failure, limits.TITLE)
    state.changes[RED_BASE] = RedBase(seen.commit, seen.checks, seen.failure, event.actor.node, event.time)


def forget_red_base(state: NextState) -> None:
    if red_base(state):
        state.changes[RED_BASE] = None
