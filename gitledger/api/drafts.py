"""Tasks as they are handed in for registration."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gitledger.advice.fields import ADVISORY


class TaskField(NamedTuple):
    """A flag and a tool argument of `register` and `edit`, and a key of `--from`."""

    metavar: str
    help: str
    kinds: tuple[type, ...] = (str,)
    """What JSON may give for it, or for each of its items."""
    wanted: str = "text"
    """The same in words, for an error."""
    items: str | None = None
    """For a list, what its items are called."""


TASK_FIELDS = {
    "issue": TaskField(
        "N", "45, #45 or its URL. The git forge takes the next number.", (int, str), "a number, '#45' or a URL"
    ),
    "title": TaskField("TEXT", "By default, the issue's own."),
    "description": TaskField("TEXT", "What to do, and when it is done. By default, the issue's own."),
    "files": TaskField(
        "PATH...", "Files, directories or globs that it will change.", wanted="a list of paths", items="paths"
    ),
    "depends_on": TaskField(
        "TASK...",
        "Tasks, or issues, that must be done first.",
        (int, str),
        "a list of task ids or issues",
        items="dependencies",
    ),
    "risk": TaskField(
        "RISK", "A stated impact: LOW, MEDIUM, HIGH or CRITICAL.", wanted="LOW, MEDIUM, HIGH or CRITICAL"
    ),
    **{name: TaskField(each.metavar, each.help, (each.kind,), items=each.items) for name, each in ADVISORY.items()},
}


@dataclass(frozen=True, kw_only=True)
class Draft:
    issue: int | str | None = None
    title: str | None = None
    """With `None`, the issue's own."""
    description: str | None = None
    files: Sequence[str] = ()
    depends_on: Sequence[str | int] = ()
    """Task ids, or issues such as `#45`, which may belong to another draft of the same call."""
    risk: str | None = None
    priority: int | None = None
    needs: Sequence[str] = ()
    place: str | None = None
    """Where the draft came from, such as `tasks.jsonl, line 3`; an error about it starts with this."""
    line: int | None = None
