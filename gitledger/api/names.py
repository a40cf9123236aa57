"""Tasks, issues and risks as people type them."""

import re
import unicodedata
from collections.abc import Sequence

from gitledger.errors import InputError
from gitledger.format.models import RISKS, Risk, task_id
from gitledger.format.state import State
from gitledger.text import shorten

_TASK = re.compile(r"task[-_ ]?([0-9]{1,9})")
_NUMBER = re.compile(r"#?([0-9]{1,9})")
_URL = re.compile(r"https?://[^/\s]+/(?:\S*/)?([^/\s]+/[^/\s]+)/(?:issues|pulls?)/([0-9]{1,9})(?:[/?#]\S*)?")


def tidy(typed: str | int) -> str:
    return unicodedata.normalize("NFKC", str(typed)).strip().lower()


def as_task_id(typed: str | int) -> str | None:
    found = _TASK.fullmatch(tidy(typed))
    return task_id(int(found[1])) if found else None


def as_number(typed: str | int, repo: str | None = None) -> int | None:
    """The number in `45`, `#45` or a URL. With `repo`, the URL must be that repository's."""
    if found := _NUMBER.fullmatch(tidy(typed)):
        return int(found[1])
    if found := _URL.fullmatch(tidy(typed)):
        if repo and found[1] != repo.lower():
            raise InputError(
                "bad_issue", f"that URL is of {found[1]}, and this ledger is for {repo}", f"use one of {repo}"
            )
        return int(found[2])
    return None


def number(typed: str | int, repo: str | None = None, what: str = "an issue") -> int:
    found = as_number(typed, repo)
    if not found:
        raise InputError("bad_issue", f"{shorten(str(typed))!r} is not {what}", "give 45, '#45' or its URL")
    return found


def refuse_ambiguous(state: State, typed: str | int) -> None:
    """A bare number stands for an issue, unless it is also the number of a different task."""
    bare = as_number(typed) if tidy(typed).isdigit() else None
    task = state.task_of_issue(bare) if bare else None
    if bare and task and task.id != task_id(bare) and state.find(task_id(bare)):
        message = f"{bare} could mean {task_id(bare)}, or issue #{bare}, which is {task.id}"
        raise InputError("ambiguous_task", message, f"write {task_id(bare)} or {task.id}")


def dependencies(state: State, typed: Sequence[str | int]) -> tuple[str, ...]:
    """Task ids, and issues as `#45`."""
    return tuple(_dependency(state, each) for each in ([typed] if isinstance(typed, str | int) else typed))


def _dependency(state: State, typed: str | int) -> str:
    refuse_ambiguous(state, typed)
    if task := as_task_id(typed):
        return task
    if issue := as_number(typed, state.policy.repo):
        return f"#{issue}"
    message = f"the dependency {shorten(str(typed))!r} is neither a task nor an issue"
    raise InputError("no_such_task", message, "give task-001, or '#45'")


def risk(typed: str) -> Risk:
    for known in RISKS:
        if known.lower() == tidy(typed):
            return known
    raise InputError("bad_risk", f"{shorten(typed)!r} is not a risk", f"give one of {', '.join(RISKS)}")
