"""How gates and errors are shown, by commands, hooks and the board alike."""

import sys

from gitledger.errors import PolarisError
from gitledger.system.terminal import Line, indented, styled, table
from gitledger.text import printable

GATE_NAMES = (
    "issue",
    "description",
    "dependencies",
    "impact",
    "file locks",
    "branch",
    "pull request",
    "merge",
    "close",
)
_VERDICTS = {1: "refused", 2: "error", 3: "outcome unknown", 4: "failed"}
_MOST_ROWS = 50


def error_lines(error: PolarisError) -> list[str]:
    """The verdict, the facts behind it, and the command to run next."""
    at_gate = "" if error.gate is None else f" at gate {error.gate} ({GATE_NAMES[error.gate]})"
    verdict = styled(_VERDICTS[error.exit_code] + at_gate, "red", sys.stderr)
    more = [f"  and {len(error.rows) - _MOST_ROWS:,} more; --json lists them"] if len(error.rows) > _MOST_ROWS else []
    return [
        Line(f"{verdict}: {printable(error.message)}"),
        *indented(table(error.rows[:_MOST_ROWS])),
        *more,
        *([f"next: {error.hint}"] if error.hint else []),
    ]
