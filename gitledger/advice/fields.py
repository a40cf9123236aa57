"""A task's advisory fields. No gate reads them, so they live in its open map.

The flags, the keys of `--from`, the MCP arguments, `status`, export and import all follow from `ADVISORY`.
"""

import re
import unicodedata
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, NoReturn

from gitledger.errors import InputError
from gitledger.format.extra import Extra
from gitledger.format.models import Task
from gitledger.text import shorten

_MOST_TAGS = 32
_TAG = re.compile(r"\w[\w.:+=/-]{0,63}")


class Advisory(NamedTuple):
    metavar: str
    help: str
    default: object
    parse: Callable[[object], object]
    """From what was typed, imported or stored, to the value. Raises `InputError`."""
    kind: type = str
    """The type of the value, or of each of its items."""
    items: str | None = None
    """For a list, what its items are called."""


def priority(given: object) -> int:
    found = re.fullmatch(r"[Pp]?([0-4])(\.0)?", unicodedata.normalize("NFKC", str(given)).strip())
    if found is None:
        _refuse(given, "a priority", "give 0 (the most urgent) to 4; 2 is the default")
    return int(found[1])


def tags(given: object) -> tuple[str, ...]:
    """In lower case, each once. Commas and spaces separate them too."""
    texts = given if isinstance(given, list | tuple | set | frozenset) else [given]
    if not all(isinstance(text, str) for text in texts):
        _refuse(given, "a list of tags", "give each as text, such as gpu")
    words = unicodedata.normalize("NFKC", " ".join(map(str, texts))).lower().replace(",", " ").split()
    found = tuple(dict.fromkeys(words))
    for tag in found:
        if not _TAG.fullmatch(tag):
            _refuse(tag, "a tag", "begin with a letter or a digit, and use at most 64 of those and _.:+=/-")
    if len(found) > _MOST_TAGS:
        message = f"tags: {len(found):,} is over the limit of {_MOST_TAGS}"
        raise InputError("too_large", message, "give fewer")
    return found


ADVISORY = {
    "priority": Advisory("0..4", "0 is dispatched first; 2 is the default.", 2, priority, int),
    "needs": Advisory("TAG...", "Offer it only where --has gives all of these.", (), tags, items="needs"),
}


def value_of(task: Task, name: str) -> Any:
    """Anyone may have written the map, so a value that makes no sense counts as the default."""
    field = ADVISORY[name]
    if not task.extra or name not in task.extra:
        return field.default
    try:
        return field.parse(task.extra[name])
    except InputError:
        return field.default


def values_of(task: Task) -> dict[str, Any]:
    return {name: value_of(task, name) for name in ADVISORY}


def change_for(given: Mapping[str, object]) -> Extra | None:
    """The change to a task's map. A field given as `None` is left alone, and a default is not stored."""
    change: Extra = {}
    for name, field in ADVISORY.items():
        if given.get(name) is not None:
            value = field.parse(given[name])
            change[name] = None if value == field.default else value
    return change or None


def map_for(given: Mapping[str, object]) -> Extra | None:
    """A new task's map. With only defaults there is none."""
    change = change_for(given) or {}
    return {name: value for name, value in change.items() if value is not None} or None


def as_text(value: object) -> str:
    return ", ".join(map(str, value)) if isinstance(value, tuple | list) else str(value)


def _refuse(given: object, what: str, hint: str) -> NoReturn:
    raise InputError("bad_value", f"{shorten(repr(given))} is not {what}", hint)
