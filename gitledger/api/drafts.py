"""Tasks as they are handed in for registration."""

from collections.abc import Sequence
from dataclasses import dataclass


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
    place: str | None = None
    """Where the draft came from, such as `tasks.jsonl, line 3`; an error about it starts with this."""
    line: int | None = None
