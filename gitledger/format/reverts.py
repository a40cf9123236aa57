"""The done tasks whose work was seen to be reverted on the base. It opens and closes no gate."""

from gitledger.errors import Refused
from gitledger.format import limits
from gitledger.format.events import Action, Event, Traits
from gitledger.format.record import Record, record
from gitledger.format.state import NextState, State

REVERTS = "reverts.json"


@record
class Reverted(Record):
    task: str
    commit: str
    """The one that undid its work."""


@record
class RevertsRecord(Record):
    reverts: tuple[Reverted, ...]


@record
class RecordRevert(Action, name="revert"):
    traits = Traits(since=2, person=None, evidence=(), carried_over=False)
    commit: str | None = None
    """`None` takes the task off the list."""

    def is_in_effect(self, state: State, task: str | None) -> bool:
        return known_reverts(state).get(state.task(task).id) == self.commit


def known_reverts(state: State) -> dict[str, str]:
    """Each task, with the commit that undid it."""
    stored = state.records.get(REVERTS, RevertsRecord)
    return {each.task: each.commit for each in stored.reverts} if stored else {}


def record_revert(state: NextState, event: Event[RecordRevert]) -> None:
    task, commit = state.task(event.task), event.data.commit
    if task.state != "done":
        raise Refused("not_done", f"{task.id} is {task.state}, so it has no work to revert")
    reverts = [Reverted(*each) for each in known_reverts(state).items() if each[0] != task.id]
    if commit is not None:
        limits.check_text("commit", commit, limits.NAME)
        reverts.append(Reverted(task.id, commit))
    if reverts or known_reverts(state):
        state.changes[REVERTS] = RevertsRecord(tuple(reverts)) if reverts else None
