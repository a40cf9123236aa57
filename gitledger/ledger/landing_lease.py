"""The lease that lets one machine at a time run a landing's checks, or, under another name, watch a hosted forge.

It only saves work, so its pushes have no tickets and their failures are ignored. Its ref stands among the heartbeats,
so every fetch of the ledger brings it.
"""

import json
import time

from gitledger.errors import Pending
from gitledger.format.models import Actor
from gitledger.git.objects import commit_bytes, read_commit
from gitledger.git.remote import PushStatus, Update
from gitledger.ledger.replica import Replica
from gitledger.ledger.snapshot import Snapshot, is_commit
from gitledger.ledger.tree import Tree

_FILE = "landing.json"


class LandingLease:
    """A lease in this clone's name counts as ours, so a lander holds the clone's landing lock while it uses one."""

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
        objects, now = self._replica.objects, time.time()
        lease = {"clone": self._actor.clone, "node": self._actor.node, "at": now} if held else {}
        tree = Tree(objects, None).updated({_FILE: lease}, objects.write)
        content = commit_bytes(tree.oid or "", (), "git polaris", self._replica.email, now, "landing lease\n")
        return Update(self._replica.location.heartbeats + self._name, self._commit, objects.write("commit", content))


def holder_of(snapshot: Snapshot, now: float, name: str = "landing") -> tuple[str | None, str]:
    """Its clone and node. One that is nonsense, has lapsed or is dated far ahead holds nothing."""
    reader, commit = snapshot.tree.reader, snapshot.heartbeat_refs.get(name)
    if commit and is_commit(reader, commit):
        content = Tree(reader, read_commit(reader, commit).tree).content(_FILE)
        try:
            lease = json.loads(content or "{}")
            if abs(now - lease["at"]) < snapshot.state.policy.lease_seconds:
                return str(lease["clone"]), str(lease["node"])
        except (ValueError, TypeError, KeyError, RecursionError):
            pass
    return None, ""
