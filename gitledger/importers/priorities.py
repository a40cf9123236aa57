"""Other tools' priorities, on our scale from 0, the most urgent, to 4."""

import re
import unicodedata

from gitledger.importers.items import Item, Losses
from gitledger.importers.states import word

_WORDS = (
    "highest, urgent, critical, blocker, immediate, 最高, 緊急",
    "high, 高",
    "medium, med, normal, major, no priority, none, 中, 通常",
    "low, minor, 低",
    "lowest, trivial, 最低",
)
_LEVELS = {word(each): level for level, words in enumerate(_WORDS) for each in words.split(",")}
_LOWEST = len(_WORDS) - 1


def priority_of(item: Item, losses: Losses) -> int | None:
    typed = item.fields.get("priority", "")
    if numbered := re.match(r"[^\w-]*[Pp]?([0-9]{1,9})(?![.,][0-9]*[1-9])", unicodedata.normalize("NFKC", typed)):
        if int(numbered[1]) > _LOWEST:
            losses.add(item.id, f"the priority {typed!r}", f"it arrives as {_LOWEST}, the lowest")
        return min(int(numbered[1]), _LOWEST)
    if typed and word(typed) not in _LEVELS:
        losses.add(item.id, f"the priority {typed!r}", "its meaning is not known, so the task has the default")
    return _LEVELS.get(word(typed))
