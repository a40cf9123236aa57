"""Renewing leases. Each clone has one ref with no history, so that heartbeats stay out of the log."""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from gitledger.errors import Refused, Unavailable
from gitledger.format.leases import beat_interval
from gitledger.format.models import Claim
from gitledger.format.state import Changes
from gitledger.format.times import seconds_of, stamp
from gitledger.git.objects import commit_bytes
from gitledger.git.remote import Update
from gitledger.ledger.replica import Replica
from gitledger.ledger.snapshot import HEARTBEATS, Heartbeats, Snapshot
from gitledger.ledger.tree import Tree
from gitledger.system import files
from gitledger.tickets import effects
from gitledger.tickets.store import Tickets, new_operation_id
from gitledger.tickets.ticket import Finding, Ticket

KIND = "heartbeat"
_REMEMBERED_PUSHES = 16
_ATTEMPTS = 10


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
            elif not claim and time.time() - path.stat().st_mtime > 86400:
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
