"""Why a pull request is not merged yet, as a refusal. `Pending` is for what may clear with nobody's help."""

import time

from gitledger.errors import Pending, Refused
from gitledger.forge.interface import Standing
from gitledger.format.models import Task

_SECONDS_TO_WORK_OUT_A_BLOCK = 120


def held(task: Task, standing: Standing) -> Refused:
    name = _name(task)
    if standing.hold == "draft":
        return Refused("merge_declined", f"{name} is a draft", hint(task), gate=7)
    if standing.checks == "pending":
        return checking(task)
    if standing.checks == "failed":
        return Refused("merge_declined", f"a check of {name} on the forge has not passed", hint(task), gate=7)
    if standing.checks == "stopped":
        message = f"the forge's checks of {name} give no verdict: {standing.why_checks}"
        return Refused("ci_stopped", message, f"mend that and run them again on the forge; then {_retry(task)}", gate=7)
    if standing.restriction:
        hint_for_a_person = f"merge {name} on the forge, or change the ruleset"
        return Refused("ruleset_blocks", f"{name} cannot merge: {standing.restriction}", hint_for_a_person, gate=7)
    if standing.wants_changes or standing.hold == "review":
        return Refused("merge_declined", f"{name} waits for an approving review on the forge", hint(task), gate=7)
    message = f"the forge's rules block {name}; a conversation may be open, or a signature or a deployment missing"
    is_new = time.time() - standing.changed_at < _SECONDS_TO_WORK_OUT_A_BLOCK
    kind = Pending if is_new else Refused
    return kind("merge_declined", message, hint(task), gate=7)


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


def flattened(task: Task, base: str) -> Pending:
    message = f"{task.branch} could not be rebased, so it is now one commit on {base}, which the forge has yet to check"
    return Pending("branch_updated", message, _retry(task), gate=7)


def hint(task: Task) -> str:
    return f"see {_name(task)} on the forge, then {_retry(task)}"


def _retry(task: Task) -> str:
    return f"git polaris merge {task.id} --integrate"


def _name(task: Task) -> str:
    return f"#{task.pr.number}" if task.pr else task.id
