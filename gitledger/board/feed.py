"""Following the ledger for a display that stays up while the remote is down."""

import time
from typing import NamedTuple

from gitledger.api.polaris import Polaris
from gitledger.errors import Failed
from gitledger.format.leases import Leases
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


def read(polaris: Polaris) -> FeedState:
    snapshot = polaris.snapshot()
    return FeedState(snapshot, snapshot.seen_at if polaris.offline else time.time(), offline=polaris.offline)


def reread(polaris: Polaris, last: FeedState | None = None) -> FeedState:
    """Fresh state, or else the last that is known and the reason. Raises only if there is nothing to show."""
    try:
        return read(polaris)
    except (Failed, OSError) as failure:
        if last:
            return last._replace(trouble=str(failure))
        try:
            known = Polaris(polaris.repository.cwd, offline=True).snapshot()
        except Failed:
            raise failure from None
        return FeedState(known, known.seen_at, str(failure))
