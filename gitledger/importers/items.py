"""What every reader makes of its format: items, and a list of what it could not carry."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from gitledger.format.models import Impact
from gitledger.system.textfile import composed
from gitledger.text import shorten

Standing = Literal["open", "started", "blocked", "parked", "done", "cancelled"]
"""A source's state, in the terms that decide how a task arrives."""
StateWords = Mapping[str, Standing]
"""What the user says that a tracker's own words mean."""


@dataclass
class Item:
    id: str
    place: str
    """Where it stands in the source, for an error."""
    title: str
    description: str = ""
    state: str | None = None
    """As the source spells it."""
    standing: Standing = "open"
    issue: str | None = None
    files: list[str] = field(default_factory=list)
    depends_on: list[str] = field(default_factory=list)
    implied: list[str] = field(default_factory=list)
    """Dependencies that follow from its place in a hierarchy. They give way where they would close a cycle."""
    impact: Impact | None = None
    fields: dict[str, str] = field(default_factory=dict)
    advisory: dict[str, object] = field(default_factory=dict)
    """The advisory fields of an exported task, as the file has them."""
    aliases: list[str] = field(default_factory=list)
    """Other ids under which an earlier import may have seen it."""
    identity: str | None = None
    """`FORMAT:ID`, for an exported task: it stays the same from ledger to ledger."""
    parent: str | None = None
    needed_a_person: bool = False
    """Its risk is dropped, because it did not show that it had to be approved."""

    @property
    def is_finished(self) -> bool:
        return self.standing in ("done", "cancelled")


@dataclass(frozen=True)
class Loss:
    what: str
    why: str
    ids: tuple[str, ...]
    """The source's ids, or the places in it, to which this happened."""


class Losses:
    def __init__(self) -> None:
        self._ids: dict[tuple[str, str], dict[str, None]] = {}

    def add(self, item: str, what: str, why: str = "a task has no place for it") -> None:
        self._ids.setdefault((shorten(what, 200), why), {})[item] = None

    def listed(self, without: Iterable[str] = ()) -> list[Loss]:
        skipped = set(without)
        kept = {loss: tuple(each for each in ids if each not in skipped) for loss, ids in self._ids.items()}
        return [Loss(what, why, ids) for (what, why), ids in kept.items() if ids]


@dataclass
class Source:
    format: str
    items: list[Item] = field(default_factory=list)
    losses: Losses = field(default_factory=Losses)
    tracker: str | None = None
    """Whose issue numbers the items carry, where the source says so: `OWNER/NAME`, or `git`."""
    states: StateWords = field(default_factory=dict)
    left_out: set[str] = field(default_factory=set)
    """The ids of records that are no work. Nothing waits for them."""

    def leave_out(self, name: str, what: str) -> None:
        self.left_out.add(name)
        self.losses.add(name, what, "it is no work to do")


def one_line(text: str) -> str:
    return composed(re.sub(r"[ \t\r\n\xa0]+", " ", text).strip())


def sectioned(description: str, sections: dict[str, str]) -> str:
    """One description from the several texts that other tools keep."""
    parts = [description, *(f"## {heading}\n\n{text}" for heading, text in sections.items() if text)]
    return "\n\n".join(filter(None, parts))
