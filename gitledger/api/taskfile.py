"""The file of `register --from`: JSON Lines, or a JSON array."""

import json
import re
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from gitledger.api.drafts import Draft
from gitledger.errors import InputError
from gitledger.rules import limits
from gitledger.system.textfile import read_text
from gitledger.text import shorten

_SHAPES: dict[str, tuple[tuple[type, ...], str]] = {
    "issue": ((int, str), "a number, '#45' or a URL"),
    "title": ((str,), "text"),
    "description": ((str,), "text"),
    "files": ((str,), "a list of paths"),
    "depends_on": ((int, str), "a list of task ids or issues"),
    "risk": ((str,), "LOW, MEDIUM, HIGH or CRITICAL"),
}
_LISTS = ("files", "depends_on")
_SPACE = re.compile(r"[\s\ufeff\x1a]*")


def read_drafts(path: str | Path) -> list[Draft]:
    drafts = []
    try:
        for line, value in _values(read_text(path)):
            drafts.append(_draft(value, f"{path}, line {line}", line))
            limits.check_size(f"tasks in {path}", drafts, limits.TASKS_PER_EVENT, "split it into several files")
    except json.JSONDecodeError as error:
        raise _bad(f"{path}, line {error.lineno}", error.lineno, f"not valid JSON ({error.msg})") from None
    if not drafts:
        raise InputError(
            "no_tasks", f"{path} holds no task", 'write one a line, like {"title": "…", "description": "…"}'
        )
    return drafts


def _values(text: str) -> Iterator[tuple[int, Any]]:
    """Each top-level value, or each item of the one top-level array, with the line on which it starts."""
    decoder = json.JSONDecoder(object_pairs_hook=_Pairs)
    at = _skip(text, 0)
    in_array = text.startswith("[", at)
    at, line, counted = _skip(text, at + 1) if in_array else at, 1, 0
    while at < len(text) and not (in_array and text[at] == "]"):
        line, counted = line + text.count("\n", counted, at), at
        try:
            value, end = decoder.raw_decode(text, at)
        except (ValueError, RecursionError) as error:
            # In JSON Lines, an unfinished object is noticed only on the next line.
            precise = in_array and isinstance(error, json.JSONDecodeError)
            raise error if precise else json.JSONDecodeError(getattr(error, "msg", "too large"), text, at) from None
        yield line, value
        at = _skip(text, end)
        at = _skip(text, at + 1) if text.startswith(",", at) else at
    if in_array and (at == len(text) or _skip(text, at + 1) < len(text)):
        raise json.JSONDecodeError("the array must be closed, and nothing may follow it", text, at)


class _Pairs(list[tuple[str, Any]]):
    """An object's members, with any that repeat."""


def _skip(text: str, at: int) -> int:
    found = _SPACE.match(text, at)
    return found.end() if found else at


def _draft(value: Any, place: str, line: int) -> Draft:
    if not isinstance(value, _Pairs):
        raise _bad(place, line, "a task must be a JSON object")
    fields: dict[str, Any] = {}
    for typed, given in value:
        key = re.sub(r"[-\s]|(?<=[a-z])(?=[A-Z])", "_", typed.strip()).lower()
        if key not in _SHAPES:
            near = get_close_matches(key, _SHAPES, n=1)
            advice = f"did you mean {near[0]}?" if near else f"the fields are {', '.join(_SHAPES)}"
            raise _bad(place, line, f"unknown field {shorten(typed)!r}; {advice}")
        if key in fields:
            raise _bad(place, line, f"{key} is given twice")
        fields[key] = None if given is None or given == "" else _checked(key, given, place, line)
    return Draft(**{key: given for key, given in fields.items() if given is not None}, place=place, line=line)


def _checked(key: str, given: Any, place: str, line: int) -> Any:
    kinds, wanted = _SHAPES[key]
    items = given if key in _LISTS and type(given) is list else [given]
    items = [int(item) if isinstance(item, float) and item.is_integer() else item for item in items]
    if not all(type(item) in kinds for item in items):
        raise _bad(place, line, f"{key} must be {wanted}")
    return items if key in _LISTS else items[0]


def _bad(place: str, line: int, problem: str) -> InputError:
    return InputError(
        "bad_line", f"{place}: {problem}", "mend that line; nothing was registered", details={"line": line}
    )
