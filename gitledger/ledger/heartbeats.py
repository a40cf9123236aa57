"""The refs with no history, which stay out of the log: each clone's lease renewals, and two shared notes."""

import contextlib
import json
import time
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from functools import partial

from gitledger.errors import Pending, Refused, Unavailable
from gitledger.format.leases import beat_interval
from gitledger.format.models import Actor, Claim
from gitledger.format.state import Changes
from gitledger.format.times import seconds_of, stamp
from gitledger.git.objects import commit_bytes
from gitledger.git.remote import PushStatus, Update
from gitledger.ledger.replica import Replica
from gitledger.ledger.snapshot import HEARTBEATS, Heartbeats, Snapshot, file_in
from gitledger.ledger.tree import Tree
from gitledger.system import files
from gitledger.tickets import effects
from gitledger.tickets.store import Tickets, new_operation_id
from gitledger.tickets.ticket import Finding, Ticket

KIND = "heartbeat"
_REMEMBERED_PUSHES = 16
_ATTEMPTS = 10
PUSHING = "pushing"
"""The lease around a push of the base alone. Only a remote that takes the base and the ledger apart has its ref."""


def beat(replica: Replica, tickets: Tickets, claims: Sequence[Claim], *, publish: bool = False) -> bool:
    """Note that the holders live; and, if one's published renewal is getting old, publish the clone's notes.

    Returns whether it published. Raises `Refused` when a claim has been taken.
    """
    for claim in claims:
        note = {"at": stamp(time.time()), "claim": claim.claimed_at}
        files.write_note(replica.location.home / "alive" / str(claim.fence), note)
    by_clone = {claim.clone: [each for each in claims if each.clone == claim.clone] for claim in claims}
    published = [_publish(replica, tickets, clone, own, publish) for clone, own in by_clone.items()]
    return any(published)


def _publish(replica: Replica, tickets: Tickets, clone: str, own: list[Claim], always: bool) -> bool:
    with effects.turn(tickets, f"heartbeat-{clone}", partial(look, replica)) as turn:
        snapshot = replica.known() or replica.refresh()
        for _ in range(_ATTEMPTS):
            for claim in own:
                _require_unrevoked(snapshot, claim)
            leases = snapshot.leases(time.time())
            if not always and not any(leases.needs_publishing(claim, snapshot.state.policy) for claim in own):
                return False
            operation = turn.unsettled[0].id if turn.unsettled else new_operation_id()
            update = _update(replica, snapshot, clone, _renewed(replica, snapshot, clone, own, operation), operation)
            if effects.push(turn, replica.location.arbiter, [update], "a heartbeat", kind=KIND, operation=operation):
                replica.note_pushed([update])
                return True
            snapshot = replica.refresh()
            if snapshot.heartbeat_refs.get(clone) == update.old and not replica.location.clear_stale_locks([update]):
                time.sleep(0.5)
    raise Unavailable(
        "contention", "the heartbeat ref keeps changing, or is locked on the remote", "git polaris doctor"
    )


def in_passing(replica: Replica, snapshot: Snapshot, clone: str, now: float) -> Update | None:
    """The clone's notes, for a ledger push that is being made anyway, if one has moved its lease on noticeably."""
    leases, policy = snapshot.leases(now), snapshot.state.policy
    for claim, at in _noted_alive(replica, snapshot).items():
        if claim.clone == clone and at - seconds_of(leases.renewal(claim).at) >= beat_interval(claim, policy) / 2:
            beats = _renewed(replica, snapshot, clone, [], None)
            return _update(replica, snapshot, clone, beats, new_operation_id(), now)
    return None


def revocations(replica: Replica, snapshot: Snapshot, displaced: Sequence[Claim], nonce: str) -> list[Update]:
    """The updates that go into a takeover's atomic push, so that it and a renewal can never both succeed."""
    updates = []
    for clone in dict.fromkeys(claim.clone for claim in displaced):
        fences = [claim.fence for claim in displaced if claim.clone == clone]
        old = snapshot.heartbeats(clone)
        renewals = {fence: at for fence, at in old.renewals.items() if fence not in map(str, fences)}
        new = replace(old, renewals=renewals, revoked=(*_still_revoked(snapshot, old), *fences))
        updates.append(_update(replica, snapshot, clone, new, nonce))
    return updates


def extensions(replica: Replica, restored: Snapshot, nonce: str) -> list[Update]:
    """The updates that go into a repair's push, and start every lease anew.

    What deleted or rewound the ledger may have taken renewals with it that their holders still trust.
    """
    claims, now, updates = [holding.claim for holding in restored.state.holdings()], stamp(time.time()), []
    for clone in dict.fromkeys(claim.clone for claim in claims):
        old = restored.heartbeats(clone)
        renewals = {str(each.fence): now for each in claims if each.clone == clone and each.fence not in old.revoked}
        updates.append(_update(replica, restored, clone, replace(old, renewals=renewals), nonce))
    return updates


def look(replica: Replica, ticket: Ticket) -> Finding:
    ref = ticket.intent["ref"]
    clone = ref.rpartition("/")[2]
    snapshot = replica.refresh()
    if ticket.id in snapshot.heartbeats(clone).operations:
        return Finding("SUCCEEDED", f"{ref} lists it")
    if snapshot.heartbeat_refs.get(clone) == ticket.intent["old"]:
        return effects.unmoved(ref)
    return Finding("REJECTED", f"{ref} has moved on without it")


def _require_unrevoked(snapshot: Snapshot, claim: Claim) -> None:
    # A fetch can see a takeover's heartbeat ref without its ledger commit, so both are asked.
    held = any(holding.claim == claim for holding in snapshot.state.holdings())
    if not held or claim.fence in snapshot.heartbeats(claim.clone).revoked:
        raise Refused("claim_lost", f"the claim of {claim} has ended", "git polaris assign --next", gate=4)


def _renewed(replica: Replica, snapshot: Snapshot, clone: str, own: list[Claim], operation: str | None) -> Heartbeats:
    old = snapshot.heartbeats(clone)
    renewals = {fence: at for fence, at in old.renewals.items() if _may_be_live(snapshot, int(fence))}
    for claim, at in _noted_alive(replica, snapshot).items():
        published = renewals.get(str(claim.fence), claim.claimed_at)
        if claim.clone == clone and claim.fence not in old.revoked and at > seconds_of(published):
            renewals[str(claim.fence)] = stamp(at)
    renewals |= {str(claim.fence): stamp(time.time()) for claim in own}
    operations = old.operations
    if operation:
        operations = (*operations, operation)[-_REMEMBERED_PUSHES:]
    return replace(old, renewals=renewals, revoked=_still_revoked(snapshot, old), operations=operations)


def _noted_alive(replica: Replica, snapshot: Snapshot) -> dict[Claim, float]:
    """When each holder last beat in this clone. A note that cannot be read only says nothing."""
    claims = {str(holding.claim.fence): holding.claim for holding in snapshot.state.holdings()}
    alive = {}
    for path in (replica.location.home / "alive").glob("[0-9]*"):
        claim, note = claims.get(path.name), files.read_note(path)
        with contextlib.suppress(OSError, ValueError):
            if claim and note.get("claim") == claim.claimed_at:
                alive[claim] = seconds_of(str(note.get("at")))
            elif not claim and int(path.name) <= snapshot.state.counters.seq:
                # A higher fence is that of a claim which is newer than the snapshot.
                path.unlink()
    return alive


def _still_revoked(snapshot: Snapshot, beats: Heartbeats) -> tuple[int, ...]:
    """Once the ledger shows that a claim has ended, its revocation has done its work."""
    return tuple(fence for fence in beats.revoked if _may_be_live(snapshot, fence))


def _may_be_live(snapshot: Snapshot, fence: int) -> bool:
    # A fetch can see a heartbeat ref that is newer than its ledger.
    return fence > snapshot.state.counters.seq or any(each.claim.fence == fence for each in snapshot.state.holdings())


def _update(replica: Replica, snapshot: Snapshot, clone: str, beats: Heartbeats, nonce: str, at: float = 0) -> Update:
    old = snapshot.heartbeat_refs.get(clone)
    return ref_update(replica, clone, old, {HEARTBEATS: beats}, f"heartbeats {nonce}", at)


def ref_update(replica: Replica, name: str, old: str | None, content: Changes, message: str, at: float = 0) -> Update:
    """Replaces a ref among the heartbeats by a commit with no parent."""
    objects = replica.objects
    tree = Tree(objects, None).updated(content, objects.write)
    commit = commit_bytes(tree.oid or "", (), "git polaris", replica.email, at or time.time(), f"{message}\n")
    return Update(replica.location.heartbeats + name, old, objects.write("commit", commit))


# Refs beside the ledger that only save work: the landing lease, and the inbox items that a person was told of.
#
# Their pushes have no tickets, and a failure is ignored. They stand among the heartbeats, so every fetch brings them.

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
        self.keys, self.telling = self._read()
        """`telling` has a time for each key that a worker is telling of now. After it, that worker counts as dead."""

    def replace(self, keys: Set[str], telling: Mapping[str, float]) -> bool:
        """`False` if another machine was quicker, or the push failed."""
        # Two who push the same bytes would both win.
        message = f"told {new_operation_id()}"
        content = {"keys": sorted(keys), "telling": dict(telling)}
        update = ref_update(self._replica, _TOLD_REF, self._commit, {_TOLD_FILE: content}, message)
        if self._replica.location.arbiter.push([update]).status is not PushStatus.APPLIED:
            return False
        self._replica.note_pushed([update])
        self._commit, self.keys, self.telling = update.new, set(keys), dict(telling)
        return True

    def _read(self) -> tuple[set[str], dict[str, float]]:
        content = file_in(self._replica.objects, self._commit, _TOLD_FILE)
        try:
            stored = json.loads(content or "{}")
            keys, telling = set(map(str, stored["keys"])), dict(stored.get("telling", {}))
            live = {key: until for key, until in telling.items() if until > time.time()}
            return keys - (telling.keys() - live.keys()), live
        except (ValueError, TypeError, KeyError, RecursionError):
            return set(), {}
