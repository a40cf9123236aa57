"""Fitting a context's parts into a number of lines, and saying what did not fit."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from gitledger.text import count, printable, shorten

_MOST_LINES = 10**9
"""No context is as long, and a share of a far larger budget would overflow a float."""
_WIDTH = 400
_FRAME = 2
"""A part's heading, and the blank line above it."""


class Priority(IntEnum):
    RULES = 0
    ISSUE = 1
    WARNINGS = 2
    CONDITIONS = 3
    IMPACT = 4
    ATTACHED = 5
    FOUND = 6


@dataclass(eq=False)
class Part:
    source: str
    """Its name in the list of what was left out."""
    heading: str
    lines: list[str]
    priority: Priority
    order: Sequence[int] = ()
    """The indexes of its lines, the most wanted first; by default, from the top."""
    least: int = 1
    """Fewer lines than this are not worth showing."""
    share: float = 1
    """How much of the budget it may take before the parts below it have had their turn."""


@dataclass(frozen=True)
class Omission:
    source: str
    reason: str
    lines: int | None = None
    """How many lines were left out, where they were counted."""

    def __str__(self) -> str:
        return f"{self.source} ({self.reason})"


@dataclass
class _Allowance:
    left: int
    given: dict[Part, int] = field(default_factory=dict)

    def deal(self, limits: dict[Part, int]) -> None:
        """Hand out lines in turn, so that one long part does not starve the others of its priority."""
        while wanting := [part for part, limit in limits.items() if self.given.get(part, 0) < limit]:
            if not [part for part in wanting if self._give(part)]:
                return

    def _give(self, part: Part) -> bool:
        is_new = part not in self.given
        lines = min(part.least, len(part.lines)) if is_new else 1
        if (cost := lines + _FRAME * is_new) > self.left:
            return False
        self.left -= cost
        self.given[part] = self.given.get(part, 0) + lines
        return True


def fit(title: str, parts: Sequence[Part], skipped: Sequence[Omission], budget: int) -> tuple[str, list[Omission]]:
    """The text, which has at most `budget` lines with its own list of what was left out, and that list in full."""
    budget = min(budget, _MOST_LINES)
    reserved = 0
    while True:
        given = _allot(parts, budget - 1 - reserved, budget)
        omitted = [*(_omission(p, given.get(p, 0)) for p in parts if given.get(p, 0) < len(p.lines)), *skipped]
        footer = _footer(omitted, budget)
        if len(footer) <= reserved:
            break
        reserved = len(footer)
    body = [line for part in parts if part in given for line in _shown(part, given[part])]
    lines = [title, *body, *footer][-budget:]
    return "".join(shorten("\t".join(map(printable, line.split("\t"))), _WIDTH) + "\n" for line in lines), omitted


def _allot(parts: Sequence[Part], lines: int, budget: int) -> dict[Part, int]:
    allowance = _Allowance(lines)
    for priority in Priority:
        if priority is Priority.FOUND:
            # What a person wrote or attached is shown in full before anything that was only found.
            allowance.deal({part: len(part.lines) for part in parts if part.priority < priority})
        tier = [part for part in parts if part.priority is priority]
        allowance.deal({part: min(len(part.lines), max(part.least, int(part.share * budget))) for part in tier})
    allowance.deal({part: len(part.lines) for part in parts})
    return allowance.given


def _shown(part: Part, number: int) -> list[str]:
    kept = sorted((part.order or range(len(part.lines)))[:number])
    cut = f" [{number} of {count(len(part.lines), 'line')}]" if number < len(part.lines) else ""
    return ["", f"## {part.heading}{cut}", *(part.lines[index] for index in kept)]


def _omission(part: Part, shown: int) -> Omission:
    missing = len(part.lines) - shown
    amount = f"{missing:,} of {count(len(part.lines), 'line')}" if shown else count(missing, "line")
    return Omission(part.source, f"{amount} over budget", missing)


def _footer(omitted: list[Omission], budget: int) -> list[str]:
    if not omitted:
        return []
    if budget < 40:
        return [f"Left out: {_in_short(omitted)}"]
    room = budget // 20
    singly = omitted if len(omitted) <= room else omitted[: room - 1]
    rest = [f"- {_in_short(omitted[len(singly) :])}"] if singly != omitted else []
    return ["", "## Left out", *(f"- {omission}" for omission in singly), *rest]


def _in_short(omitted: list[Omission]) -> str:
    more = f", and {len(omitted) - 6:,} more" if len(omitted) > 6 else ""
    return ", ".join(shorten(omission.source) for omission in omitted[:6]) + more
