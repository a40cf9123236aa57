"""What is said when a task cannot be found, registered, edited or weighed."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gitledger.wording.refusals import Words

if TYPE_CHECKING:
    from gitledger.format.models import Origin, Task

_HOW_TO_REGISTER = "git polaris register -h"


def no_such_task(name: str, nearest: str | None) -> Words:
    if nearest is None:
        return f"there is no task {name}: none is registered", _HOW_TO_REGISTER
    return f"there is no task {name}; the nearest is {nearest}", f"git polaris status {nearest}"


def no_task_yet(name: str) -> Words:
    return f"there is no task {name} yet", "git polaris status"


def no_task_for_issue(reference: str) -> Words:
    return f"no task is registered for issue {reference}", "register that issue first"


def no_tasks() -> Words:
    return "there is no task to register", _HOW_TO_REGISTER


def duplicate_issue(issue: int) -> Words:
    return f"issue #{issue} is given twice", "give each issue once"


def bad_issue(issue: int, highest: int) -> Words:
    return f"{issue} is not an issue number from 1 to {highest:,}", "give --issue N"


def issue_numbers_used_up(highest: int) -> Words:
    message = f"automatic issue numbers have run out, since #{highest} was used"
    return message, "give --issue N"


def no_issue() -> Words:
    return "on this forge every task needs an issue", "git polaris register --issue N"


def already_imported(origin: Origin, earlier: Task) -> Words:
    message = f"{origin.id} was already imported, as {earlier.id}"
    return message, "import again: it leaves out what is there"


def history_without_origin(state: str) -> Words:
    return f"only an imported task can arrive {state}", "register it"


def fixed_while_held(task: Task) -> Words:
    message = f"{task.id} is held by {task.claim}, so its issue, paths and dependencies are fixed"
    return message, f"git polaris lock {task.id} PATH, or release it first"


def not_parked(task: Task) -> Words:
    return f"{task.id} is {task.state}, not parked", f"git polaris status {task.id}"


def not_attached(task: Task, source: str) -> Words:
    return f"{source} is not attached to {task.id}", f"git polaris context {task.id}"


def paths_changed(task: Task) -> Words:
    message = f"the paths of {task.id} changed during the analysis"
    return message, f"git polaris impact {task.id} --auto"


def nothing_to_approve(task: Task) -> Words:
    return f"{task.id} has no known impact to approve", f"git polaris impact {task.id} --risk RISK"


def approval_outdated(task: Task, digest: str) -> Words:
    message = f"the impact or the paths of {task.id} are not those of digest {digest}"
    return message, f"git polaris status {task.id}"
