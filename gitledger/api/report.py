"""What the fleet has done, from the ledger alone."""

from collections.abc import Iterable

from gitledger.advice.summaries import RunSummary, summary_in
from gitledger.api.views import EventView


def summaries_of(events: Iterable[EventView]) -> list[RunSummary]:
    """One for each run, oldest first. `events` are newest first, as `history_of` gives them."""
    found: dict[str, RunSummary] = {}
    for event in events:
        if summary := summary_in(event.extra, event.task, event.node, event.time):
            found.setdefault(summary.id, summary)
    return list(found.values())[::-1]
