"""Why a pull request is not merged yet, as a refusal. `Pending` is for what may clear with nobody's help."""

from gitledger.errors import Pending, Refused
from gitledger.forge.interface import Standing
from gitledger.format.models import Task


def held(task: Task, standing: Standing) -> Refused:
    name = _name(task)
    if standing.hold == "draft":
        return Refused("merge_declined", f"{name} is a draft", hint(task), gate=7)
    if standing.checks == "pending":
        return checking(task)
    if standing.checks == "failed":
        return Refused("merge_declined", f"a check of {name} on the forge has not passed", hint(task), gate=7)
    if standing.wants_changes or standing.hold == "review":
        return Refused("merge_declined", f"{name} waits for an approving review on the forge", hint(task), gate=7)
    message = f"the forge's rules block {name}; a required check may not have reported, or a conversation may be open"
    return Pending("merge_declined", message, hint(task), gate=7)


def checking(task: Task) -> Pending:
    return Pending("merge_declined", f"the forge's checks of {_name(task)} are still running", hint(task), gate=7)


def queued(task: Task) -> Pending:
    return Pending("not_merged", f"{_name(task)} is queued on the forge, which is not yet a merge", hint(task), gate=7)


def in_line(task: Task, front: Task) -> Pending:
    message = f"{_name(task)} waits its turn while the forge checks {_name(front)}"
    return Pending("in_line", message, "git polaris land", gate=7)


def dropped(task: Task, standing: Standing) -> Refused:
    message = f"the merge queue dropped {_name(task)}: {standing.dropped_for}"
    return Refused("queue_dropped", message, "push a change to its branch, or queue it again on the forge", gate=7)


def updated(task: Task, base: str) -> Pending:
    message = f"{base} was merged into {task.branch}, and the forge has yet to check that"
    return Pending("branch_updated", message, f"git polaris merge {task.id} --integrate", gate=7)


def hint(task: Task) -> str:
    return f"see {_name(task)} on the forge, then git polaris merge {task.id} --integrate"


def _name(task: Task) -> str:
    return f"#{task.pr.number}" if task.pr else task.id
