"""Beginning a task in one step."""

from collections.abc import Sequence
from dataclasses import dataclass

from gitledger.api import starting
from gitledger.api.client import LedgerClient
from gitledger.api.views import TaskView
from gitledger.context.composition import Context
from gitledger.context.operations import build_context
from gitledger.errors import InputError


@dataclass(frozen=True)
class Begun:
    task: TaskView
    context: Context


def start(
    polaris: LedgerClient, task: str | None, *, files: Sequence[str], wait: float, has: Sequence[str], lines: int
) -> Begun:
    """The context shows the files as they are on the task's branch."""
    if lines < 1:
        raise InputError("bad_budget", "a context needs at least one line", "leave out --lines")
    view = starting.start(polaris.session, task, files=files, wait=wait, has=has)
    return Begun(view, build_context(polaris, view.id, lines=lines, at="HEAD"))
