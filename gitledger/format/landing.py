"""What the ledger knows of the base branch's checks. It opens and closes no gate: a lander runs the checks itself."""

from gitledger.format import limits
from gitledger.format.events import Action, Event, Traits
from gitledger.format.record import Record, record
from gitledger.format.state import NextState, State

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
        return
    limits.check_text("failure", seen.failure, limits.TITLE)
    state.changes[RED_BASE] = RedBase(seen.commit, seen.checks, seen.failure, event.actor.node, event.time)


def forget_red_base(state: NextState) -> None:
    if red_base(state):
        state.changes[RED_BASE] = None
