"""What a run leaves in the ledger, under the key `run` of the open map of the event that ends it."""

import re
from collections.abc import Iterable
from typing import TypeVar

from gitledger.format.extra import Extra
from gitledger.format.record import Record, record
from gitledger.text import printable, redact, uncoloured

KEY = "run"
MOST_BYTES = 3000
"""Of the last words, and of the output. JSON can double each, and the open map holds 16 KiB."""
MOST_DENIED = 5
_MOST_READ = 100_000
RUN_NAME = re.compile(r"(?P<agent>.*)/run-(?P<run>[0-9a-f]{8})")
"""The name in which a run claims its task."""
_Number = TypeVar("_Number", int, float)


@record
class RunSummary(Record):
    id: str
    task: str
    node: str
    agent: str
    """The preset or the program that took the last turn, or would have taken the first."""
    rounds: int
    seconds: float
    outcome: str
    """`reviewing`, `parked`, `released` or `lost`. What became of the task afterwards is in its own state."""
    code: str | None
    tokens: int | None
    cost_usd: float | None
    sandbox: str | None
    """What confined its commands, or `off`."""
    ended_at: str
    fault: str | None = None
    """Whose failure ended it: `task`, `machine`, `service` or `nobody`."""
    last_words: str | None = None
    """What the agent said at the end of its last turn. Nothing has checked it."""
    output: str | None = None
    """The end of what the failing command printed."""
    denied: tuple[str, ...] = ()
    """The first commands that the agent's own permissions refused it."""
    kept_ref: str | None = None
    """Where the remote got its unfinished work. A later run replaces it."""


def agent_of(name: str) -> str:
    """All the runs of one agent count as that agent."""
    found = RUN_NAME.fullmatch(name)
    return found["agent"] if found else name


def summary_in(extra: Extra | None, task: str | None, node: str, time: str) -> RunSummary | None:
    """Anyone may have written the map, so a value of the wrong type counts as missing."""
    given = (extra or {}).get(KEY)
    if task is None or not isinstance(given, dict):
        return None
    texts = {key: value for key, value in given.items() if isinstance(value, str)}
    if "id" not in texts:
        return None
    tokens, denied = figure(given.get("tokens")), given.get("denied")
    if not isinstance(denied, list | tuple):
        denied = ()
    return RunSummary(
        id=texts["id"],
        task=task,
        node=node,
        agent=texts.get("agent", "unknown"),
        rounds=int(figure(given.get("rounds")) or 0),
        seconds=figure(given.get("seconds")) or 0,
        outcome=texts.get("outcome", "unknown"),
        code=texts.get("code"),
        sandbox=texts.get("sandbox"),
        tokens=None if tokens is None else int(tokens),
        cost_usd=figure(given.get("cost_usd")),
        ended_at=time,
        kept_ref=texts.get("kept_ref"),
        fault=texts.get("fault"),
        last_words=texts.get("last_words"),
        output=texts.get("output"),
        denied=tuple(each for each in denied if isinstance(each, str)),
    )


def start_of(text: str) -> str | None:
    """As much of a text's start as a summary holds, masked and safe to show. `None` if it is blank."""
    whole = _cleaned(text[:_MOST_READ]).encode()
    if len(whole) <= MOST_BYTES:
        return whole.decode() or None
    return whole[: MOST_BYTES - 3].decode(errors="ignore") + "…"


def end_of(text: str) -> str | None:
    """As `start_of`, for its end."""
    whole = _cleaned(text[-_MOST_READ:]).encode()
    if len(whole) <= MOST_BYTES:
        return whole.decode() or None
    return "…" + whole[3 - MOST_BYTES :].decode(errors="ignore")


def _cleaned(text: str) -> str:
    """It is masked before it is cut, since half of a secret could no longer be found."""
    lines = redact(uncoloured(text)).splitlines()
    return "\n".join(printable(line.expandtabs(4).rstrip()) for line in lines).strip("\n")


def figure(value: object) -> float | None:
    """The value, if it can be a count or a cost."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return value if 0 <= value < 1e12 else None


def total(figures: Iterable[_Number | None]) -> _Number | None:
    """The sum of those that are known, or `None` if none is."""
    known = [each for each in figures if each is not None]
    return round(sum(known), 6) if known else None
