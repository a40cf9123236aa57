"""What is said about the ledger itself: its format, its policy and its repair."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gitledger.wording.refusals import Words

if TYPE_CHECKING:
    from gitledger.format.models import Task


def pause_changed() -> Words:
    return "someone has paused or resumed the fleet meanwhile", "git polaris inbox"


def no_way_back(in_force: int) -> str:
    return f"the ledger has format {in_force}, and never goes back"


def policy_changed() -> Words:
    return "someone else changed the policy meanwhile", "run the same command again"


def forge_in_use(task: Task) -> Words:
    message = f"the forge cannot change under {task.id}, which is {task.state}"
    return message, "finish or cancel such tasks first"


def base_in_use(task: Task) -> str:
    return f"in format 1 the base cannot change under {task.id}, which is {task.state}"


def base_is_branch_of(task: Task) -> Words:
    message = f"{task.branch} is the branch of {task.id}, which cannot be merged into itself"
    return message, "choose another base, or finish or cancel that task first"


def repair_reuses_ids() -> Words:
    return "a repair may not use a task id or a fence again", "git polaris repair"


def repair_uses_up_ids() -> Words:
    return "a repair may not use up the task ids or the fences", "git polaris repair"
