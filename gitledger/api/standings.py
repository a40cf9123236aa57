"""Acting on how a pull request stands on the forge."""

from gitledger.api import rework
from gitledger.api.session import Session
from gitledger.api.views import TaskView
from gitledger.forge import holds
from gitledger.forge.interface import Standing
from gitledger.format import risk
from gitledger.format.models import Task

_DROPPED = "The queue tests the branch together with the base, and with the pull requests that are ahead of it."


def failed_for_want_of_approval(task: Task, standing: Standing) -> bool:
    """`check` fails in CI until a dangerous diff is approved, and says so until it is run again."""
    diff = task.diff
    return standing.checks == "failed" and diff is not None and diff.head == standing.head and bool(risk.holds_of(diff))


def heed(session: Session, task: Task, standing: Standing | None) -> TaskView | None:
    """Return a task in review to the queue, if its agent has something to mend. Asks nothing when all is well."""
    if standing and failed_for_want_of_approval(task, standing):
        standing = standing._replace(checks="pending")
    if standing and not standing.has_objection:
        return None
    if returned := rework.follow(session, task):
        return returned
    if standing is None or standing.dropped_for is None:
        return None
    refusal = holds.dropped(task, standing)
    return rework.send_back(session, task, "checks", f"{refusal.message}\n{_DROPPED}", standing.head)
