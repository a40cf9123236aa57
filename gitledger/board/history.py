"""The stretch of history that the board shows. A live board reads each event once."""

from collections.abc import Iterator, Sequence

from gitledger.api.queries import history_of
from gitledger.api.views import EventView
from gitledger.format.times import seconds_of
from gitledger.ledger.snapshot import Snapshot

EVENTS = 100
HOURS = 24


class History:
    def __init__(self) -> None:
        self._known: list[EventView] = []

    def read(self, snapshot: Snapshot, now: float) -> tuple[list[EventView], list[EventView]]:
        """The latest `EVENTS`, and all of the last `HOURS`. Both are newest first."""
        events: list[EventView] = []
        within = []
        for event in _spliced(snapshot, self._known):
            if seconds_of(event.time) >= now - HOURS * 3600:
                within.append(event)
            elif len(events) >= EVENTS:
                break
            events.append(event)
        self._known = events
        return events[:EVENTS], within


def _spliced(snapshot: Snapshot, known: Sequence[EventView]) -> Iterator[EventView]:
    for event in history_of(snapshot):
        if known and event.commit == known[0].commit:
            yield from known
            return
        # A repair may void events that are known.
        if event.type == "repair":
            known = ()
        yield event
