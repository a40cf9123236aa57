"""Tasks as they are handed in for registration: as drafts, or in a file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from gitledger.advice.fields import ADVISORY
from gitledger.errors import InputError
from gitledger.format import limits
from gitledger.system.jsonfile import bad_line, field_name, json_values
from gitledger.system.textfile import composed, read_text
from gitledger.text import shorten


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
    "acceptance": TaskField(
        "PATH...",
        "As a person: tests in the working tree, which must fail on the base and land unchanged.",
        wanted="a list of paths",
        items="acceptance tests",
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
    acceptance: Sequence[str] = ()
    priority: int | None = None
    needs: Sequence[str] = ()
    place: str | None = None
    """Where the draft came from, such as `tasks.jsonl, line 3`; an error about it starts with this."""
    line: int | None = None


# The file of `register --from`: JSON Lines, or a JSON array.

_OF_OTHER_TOOLS = ("tasks", "id", "status", "master")


def read_drafts(path: str | Path) -> list[Draft]:
    return parse_drafts(read_text(path), str(path))


def parse_drafts(text: str, path: str) -> list[Draft]:
    drafts = []
    for line, value in json_values(text, path):
        drafts.append(_draft(value, path, line))
        limits.check_size(f"tasks in {path}", drafts, limits.TASKS_PER_EVENT, "split it into several files")
    if not drafts:
        raise InputError(
            "no_tasks", f"{path} holds no task", 'write one a line, like {"title": "…", "description": "…"}'
        )
    return drafts


def _draft(value: Any, name: str, line: int) -> Draft:
    if not isinstance(value, dict):
        raise bad_line(name, line, "a task must be a JSON object")
    fields: dict[str, Any] = {}
    for typed, given in value.items():
        key = field_name(typed)
        if key not in TASK_FIELDS:
            raise bad_line(name, line, f"unknown field {shorten(typed)!r}; {_advice(key)}")
        if key in fields:
            raise bad_line(name, line, f"{key} is given twice")
        fields[key] = None if given is None or given == "" else _checked(key, given, name, line)
    known = {key: given for key, given in fields.items() if given is not None}
    return Draft(**known, place=f"{name}, line {line}", line=line)


def _advice(key: str) -> str:
    if near := get_close_matches(key, TASK_FIELDS, n=1, cutoff=0.65):
        return f"did you mean {near[0]}?"
    other_tool = "; git polaris import reads other tools' files" if key in _OF_OTHER_TOOLS else ""
    return f"the fields are {', '.join(TASK_FIELDS)}{other_tool}"


def _checked(key: str, given: Any, name: str, line: int) -> Any:
    if key in ADVISORY:
        return given  # Its own parser checks it when the task is registered.
    field = TASK_FIELDS[key]
    items = given if field.items and isinstance(given, list) else [given]
    items = [int(item) if isinstance(item, float) and item.is_integer() else item for item in items]
    if not all(type(item) in field.kinds for item in items):
        raise bad_line(name, line, f"{key} must be {field.wanted}")
    if key == "description":
        return composed(items[0])
    # JSON reads the `\t` of "src\tax.py" as a tab, and the task would lock a file that nobody has.
    if key in ("files", "acceptance") and (escaped := [path for path in items if re.search(r"[\b\f\n\r\t].", path)]):
        problem = f"the path {shorten(escaped[0])!r} holds a control character"
        raise bad_line(name, line, problem, "write it with /, or double each backslash")
    items = [composed(item.strip()) if isinstance(item, str) else item for item in items]
    return items if field.items else items[0]
