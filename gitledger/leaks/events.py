"""Masking the free text of an event, which the ledger would keep for good."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

from gitledger.format.events import Action, Event
from gitledger.format.record import Record
from gitledger.masking import mask
from gitledger.text import redact

_MASKS: dict[str, Callable[[str], str]] = {
    # A task's own words keep a harmless `ssh://git@host`, which its agent may need.
    **dict.fromkeys(("title", "description", "append", "fields", "extra"), mask),
    **dict.fromkeys(("text", "reason", "note", "detail", "before", "after"), redact),
}
"""By the name of the field, in whichever record. Other fields hold names, paths and ids, which must stay exact."""


def masked(event: Event[Action], learn_values: Callable[[], None]) -> Event[Action]:
    """`learn_values` takes time, so it is called only if the event has any free text."""
    learn_once = cache(learn_values)

    def within(value: Any, hide: Callable[[str], str] | None) -> Any:
        if isinstance(value, Record):
            old = vars(value)
            new = {name: within(each, _MASKS.get(name)) for name, each in old.items()}
            return value if new == old else replace(value, **new)  # type: ignore[type-var]
        if isinstance(value, tuple | list):
            return type(value)(within(each, hide) for each in value)
        if isinstance(value, dict):
            return {key: within(each, hide) for key, each in value.items()}
        if hide and value and isinstance(value, str):
            learn_once()
            return hide(value)
        return value

    result: Event[Action] = within(event, None)
    return result
