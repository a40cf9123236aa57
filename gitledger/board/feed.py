"""Following the ledger for a display that stays up while the remote is down."""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gitledger.api import shown
from gitledger.api.names import since_moment
from gitledger.api.polaris import Polaris
from gitledger.api.queries import history_of
from gitledger.api.views import EventView
from gitledger.errors import Failed
from gitledger.format.leases import Leases
from gitledger.format.times import seconds_of
from gitledger.ledger.snapshot import Snapshot


class FeedState(NamedTuple):
    snapshot: Snapshot
    as_of: float | None
    """When this state was last known to be current."""
    trouble: str | None = None
    """Why it could not be brought up to date."""
    offline: bool = False

    def leases(self) -> Leases:
        """As they stood at `as_of`: a renewal made since then is not known here."""
        current = self.snapshot.leases(time.time())
        return current._replace(now=self.as_of or current.now)


def read(polaris: Polaris, *, is_live: bool = False) -> FeedState:
    snapshot = polaris.snapshot()
    shown.remember(polaris.session, snapshot.state, snapshot.state.open_tasks(), replacing=not is_live)
    return FeedState(snapshot, snapshot.seen_at if polaris.offline else time.time(), offline=polaris.offline)


def reread(polaris: Polaris, last: FeedState | None = None) -> FeedState:
    """Fresh state, or else the last that is known and the reason. Raises only if there is nothing to show."""
    try:
        return read(polaris, is_live=True)
    except (Failed, OSError) as failure:
        if last:
            return last._replace(trouble=str(failure))
        try:
            known = Polaris(polaris.repository.cwd, offline=True).snapshot()
        except Failed:
            raise failure from None
        return FeedState(known, known.seen_at, str(failure))


# The stretch of history that the board shows. A live board reads each event once.

EVENTS = 100
PERIODS = ("24h", "3d", "7d")
"""For the totals, each as `--since` takes it."""


class History:
    def __init__(self, since: str | None = None) -> None:
        self.since = since
        self._known: list[EventView] = []

    def starts(self, now: float) -> dict[str, float]:
        """When each period began."""
        return {period: since_moment(period, now) for period in filter(None, (*PERIODS, self.since))}

    def read(self, snapshot: Snapshot, now: float) -> tuple[list[EventView], list[EventView]]:
        """The latest `EVENTS`, and all of the longest period. Both are newest first."""
        events: list[EventView] = []
        start, within = min(self.starts(now).values()), []
        for event in _spliced(snapshot, self._known):
            if seconds_of(event.time) >= start:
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
