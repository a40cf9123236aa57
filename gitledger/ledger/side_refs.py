"""Refs beside the ledger that only save work: the landing lease, and the inbox items that a person was told of.

Their pushes have no tickets, and a failure is ignored. They stand among the heartbeats, so every fetch brings them.
"""

import json
import time
from collections.abc import Set

from gitledger.errors import Pending
from gitledger.format.models import Actor
from gitledger.git.remote import PushStatus, Update
from gitledger.ledger.heartbeats import ref_update
from gitledger.ledger.replica import Replica
from gitledger.ledger.snapshot import Snapshot, file_in
from gitledger.tickets.store import new_operation_id

_LEASE_FILE = "landing.json"
_TOLD_REF = "told"
_TOLD_FILE = "told.json"


class LandingLease:
    """Lets one machine at a time run a landing's checks or, under another name, watch a hosted forge.

    A lease in this clone's name counts as ours, so a lander holds the clone's landing lock while it uses one.
    """

    def __init__(self, replica: Replica, actor: Actor, name: str = "landing") -> None:
        self._name = name
        self._replica = replica
        self._actor = actor
        self._commit: str | None = None
        self._seconds = 0
        self._renewed_at = 0.0
        self.is_ours = False

    def respect(self, snapshot: Snapshot) -> None:
        """Raises `Pending` while another machine holds it."""
        self._seconds = snapshot.state.policy.lease_seconds
        clone, node = holder_of(snapshot, time.time(), self._name)
        self.is_ours = clone == self._actor.clone
        if clone and not self.is_ours:
            raise Pending("landing_busy", f"{node} is landing now", "git polaris land", gate=7)
        # Only now, so that `take` can never replace a lease that another machine holds.
        self._commit = snapshot.heartbeat_refs.get(self._name)

    def take(self) -> bool:
        """`False` if another machine was quicker."""
        return self.is_ours or self._push(self._update(held=True), held=True) is not PushStatus.LOST_RACE

    def renew(self) -> None:
        if self.is_ours and time.monotonic() - self._renewed_at > self._seconds / 2:
            self._push(self._update(held=True), held=True)

    def ending(self) -> list[Update]:
        """What gives it up, for a push that is being made anyway."""
        return [self._update(held=False)] if self.is_ours else []

    def give_up(self) -> None:
        for update in self.ending():
            self._push(update, held=False)

    def _push(self, update: Update, *, held: bool) -> PushStatus:
        self._renewed_at = time.monotonic()
        status = self._replica.location.arbiter.push([update]).status
        if status is PushStatus.APPLIED:
            self._commit, self.is_ours = update.new, held
            self._replica.note_pushed([update])
        return status

    def _update(self, *, held: bool) -> Update:
        lease = {}
        if held:
            lease = {"clone": self._actor.clone, "node": self._actor.node, "at": time.time()}
        return ref_update(self._replica, self._name, self._commit, {_LEASE_FILE: lease}, "landing lease")


def holder_of(snapshot: Snapshot, now: float, name: str = "landing") -> tuple[str | None, str]:
    """Its clone and node. One that is nonsense, has lapsed or is dated far ahead holds nothing."""
    content = file_in(snapshot.tree.reader, snapshot.heartbeat_refs.get(name), _LEASE_FILE)
    try:
        lease = json.loads(content or "{}")
        if abs(now - lease["at"]) < snapshot.state.policy.lease_seconds:
            return str(lease["clone"]), str(lease["node"])
    except (ValueError, TypeError, KeyError, RecursionError):
        pass
    return None, ""


class Told:
    """Which inbox items a person has been told of. The list is changed by compare-and-swap."""

    def __init__(self, replica: Replica, snapshot: Snapshot) -> None:
        self._replica = replica
        self._commit = snapshot.heartbeat_refs.get(_TOLD_REF)
        self.keys = self._read()

    def replace(self, keys: Set[str]) -> bool:
        """`False` if another machine was quicker, or the push failed."""
        # Two who push the same bytes would both win.
        message = f"told {new_operation_id()}"
        update = ref_update(self._replica, _TOLD_REF, self._commit, {_TOLD_FILE: {"keys": sorted(keys)}}, message)
        if self._replica.location.arbiter.push([update]).status is not PushStatus.APPLIED:
            return False
        self._replica.note_pushed([update])
        self._commit, self.keys = update.new, set(keys)
        return True

    def _read(self) -> set[str]:
        content = file_in(self._replica.objects, self._commit, _TOLD_FILE)
        try:
            return set(map(str, json.loads(content or "{}")["keys"]))
        except (ValueError, TypeError, KeyError, RecursionError):
            return set()
