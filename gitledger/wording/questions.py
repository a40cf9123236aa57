"""Refusals about questions: a message and a next step."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gitledger.wording.refusals import Words

if TYPE_CHECKING:
    from gitledger.format.models import Task


def question_is_open(task: Task) -> Words:
    return f"{task.id} waits for the answer to a question", f"git polaris answer {task.id} TEXT"


def no_question(task: Task) -> Words:
    return f"{task.id} has no open question", f"git polaris note {task.id} TEXT"


def question_changed(task: Task) -> Words:
    return f"{task.id} has asked another question since", f"git polaris status {task.id}"
