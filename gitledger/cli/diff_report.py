"""The impact of a diff as text."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from gitledger.system.terminal import indented, table
from gitledger.text import count

if TYPE_CHECKING:
    from gitledger.impact.diff import Change, DiffImpact

_ROWS, _USERS = 20, 3


def diff_report(impact: "DiffImpact") -> Iterator[str]:
    reach = f"{count(impact.direct, 'direct dependant')}, {impact.symbols:,} in all"
    yield f"the impact of {impact.base[:8]}...{impact.head[:8]} is {impact.risk}: {reach}"
    yield from indented(impact.notes)
    rows = [[str(change), change.how, change.direct, _users(change)] for change in impact.changes[:_ROWS]]
    if rows:
        yield from table(rows, ["DEFINITION", "HOW", "USERS", "USED BY"])
    else:
        yield "it changes no existing definition outside the tests"
    if len(impact.changes) > _ROWS:
        yield f"and {len(impact.changes) - _ROWS:,} more, which --json lists"


def _users(change: "Change") -> str | None:
    more = ", ..." if change.direct > _USERS else ""
    return ", ".join(change.users[:_USERS]) + more or None
