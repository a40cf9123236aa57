"""The file of `register --from`: JSON Lines, or a JSON array."""

import re
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from gitledger.advice.fields import ADVISORY
from gitledger.api.drafts import TASK_FIELDS, Draft
from gitledger.errors import InputError
from gitledger.format import limits
from gitledger.system.jsonfile import bad_line, field_name, json_values
from gitledger.system.textfile import composed, read_text
from gitledger.text import shorten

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
    if key == "files" and (escaped := [path for path in items if re.search(r"[\b\f\n\r\t].", path)]):
        problem = f"the path {shorten(escaped[0])!r} holds a control character"
        raise bad_line(name, line, problem, "write it with /, or double each backslash")
    items = [composed(item.strip()) if isinstance(item, str) else item for item in items]
    return items if field.items else items[0]
