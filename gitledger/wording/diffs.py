"""Refusals about a task's finished diff."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gitledger.wording import steps

if TYPE_CHECKING:
    from gitledger.format.models import Task
    from gitledger.format.policy import Policy


def not_weighed(task: Task, head: str, gate: int) -> tuple[str, str]:
    command = "pr" if gate == 6 else "merge"
    message = f"the diff of {task.id} at {head[:12]} was not analysed"
    return message, f"git polaris {command} {task.id}"


def recorded_meanwhile(task: Task) -> tuple[str, str]:
    return f"another diff of {task.id} was recorded meanwhile", f"git polaris status {task.id}"


def another_diff(task: Task, digest: str) -> tuple[str, str]:
    return f"the diff of {task.id} is not that of digest {digest}", f"git polaris diff {task.id}"


def not_approved(task: Task, digest: str, policy: Policy) -> tuple[str, str]:
    step = steps.diff_approval(task, digest, policy)
    return f"{task.id} {step.reason}", step.command
