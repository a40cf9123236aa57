"""Group commit. Whoever holds the clone's write lock pushes every waiting request, and gives each its own answer."""

import contextlib
import hashlib
import random
import time
from collections.abc import Sequence
from dataclasses import replace

from gitledger.errors import Failed, InputError, Refused, Unavailable
from gitledger.format import authority, codec
from gitledger.format.events import Action, Assign, Barrier, Branch, Event, Lock, propose, revive_event
from gitledger.format.models import Actor, Claim
from gitledger.format.times import seconds_of
from gitledger.git.command import Cause
from gitledger.git.remote import Pushed, PushStatus, Update
from gitledger.ledger import commits, heartbeats, proposals
from gitledger.ledger.queue import Queue, declined, moved, rejected, riders_of, succeeded, unchanged, withdrawn
from gitledger.ledger.replay import MALFORMED, proof_is_genuine
from gitledger.ledger.replica import Replica
from gitledger.ledger.snapshot import Revision, Snapshot
from gitledger.tickets.store import Tickets, blocked_by, new_operation_id, unknown_outcome
from gitledger.tickets.ticket import Finding, Ticket

_LOST_REPLIES = 2
_STUCK_SECONDS = 6
_LONGEST_SECONDS = 3
_RUSH_SECONDS = 1.2


class RetriesExhausted(Unavailable):
    """Only the leader gives up; the next one serves the rest of the queue."""


class Pacing:
    """How long a leader waits between pushes, and when it gives up."""

    def __init__(self, deadline: float) -> None:
        self._deadline = deadline
        self._losses = 0
        self._lost_replies: list[Pushed] = []
        self._paced_for = ("", 0)
        self._collided = False
        self._expected: list[str | None] = []
        self._expected_since = 0.0

    def require_more(self) -> None:
        if len(self._lost_replies) >= _LOST_REPLIES:
            message = f"the push got no reply: {self._lost_replies[-1].detail}"
            raise RetriesExhausted(
                "reply_lost", message, "try again; git config polaris.timeout <SECONDS> allows more time"
            )
        if time.monotonic() > self._deadline:
            message = f"gave up at the deadline, after losing {self._losses} races for the ledger"
            raise RetriesExhausted(
                "contention", message, "try again; git config polaris.deadline <SECONDS> allows more time"
            )

    def lose_reply(self, pushed: Pushed) -> None:
        self._lost_replies.append(pushed)

    def lose_race(self, updates: Sequence[Update], pushed: Pushed, round_trip: float, waiting: int) -> None:
        """Back off. A race that is lost again and again while nobody wins is a lock file on the remote."""
        self._losses, self._collided = self._losses + 1, True
        expected = [update.old for update in updates]
        if expected != self._expected:
            self._expected, self._expected_since = expected, time.monotonic()
        elif time.monotonic() - self._expected_since > _STUCK_SECONDS + 4 * round_trip:
            message = f"the remote keeps refusing, though nobody else writes: {pushed.detail}"
            hint = "see that pushurl names the repository that you fetch from; else remove a leftover .lock file there"
            raise Failed("push_declined", message, hint)
        else:
            time.sleep(0.5)
        time.sleep(random.uniform(0, window(round_trip, self._losses, waiting)))

    def pace(self, tip: Snapshot, clone: str) -> bool:
        """Wait for this clone's turn after the fleet's last push; requests pile up meanwhile, and go out together."""
        interval = tip.state.policy.push_interval_seconds
        if not interval:
            return False
        last = commits.event_of(tip)
        # Heartbeats and leases cannot wait, so each has used up an interval of its own.
        others = sum(seconds_of(last.time) < at <= time.time() for at in tip.heartbeat_times())
        if self._paced_for == (tip.commit, others):
            return False
        gap = interval * (1 + others + turn(clone, last.actor.clone, collided=self._collided) / 2)
        pause = min(gap, seconds_of(last.time) + gap - time.time())
        if pause <= 0:
            return False
        self._paced_for, self._collided = (tip.commit, others), False
        self._deadline += pause
        time.sleep(pause)
        return True


def window(round_trip: float, losses: int, waiting: int) -> float:
    """The longest pause after a lost race, with this many requests waiting in the clone.

    A queue means a rush, in which the refused push is a poor measure of the winner's. One that was stale took a
    fraction of that time, so its clone would come back too soon. One that collided on a busy host took several times
    as long, so the last clones would sleep while nobody writes.
    """
    if waiting <= 1:
        return min(round_trip * min(1 + losses, 4), _LONGEST_SECONDS)
    enough = max(_RUSH_SECONDS, 2 * round_trip)
    return min(2 * round_trip * waiting, enough, _LONGEST_SECONDS)


def turn(clone: str, last: str, *, collided: bool = False) -> float:
    """How far `clone` stands behind the one that pushed `last`, from 0 to 1, on a ring that every clone can work out.

    So waiting clones wake one after another, and each is served once before any is served twice. One that was beaten
    by its close neighbour goes next, on whichever side it stands.
    """
    distance = (_place(clone) - _place(last)) % 1 or 1
    return min(distance, 1 - distance) if collided else distance


def _place(clone: str) -> float:
    return int.from_bytes(hashlib.sha256(codec.canonical(clone)).digest()[:4]) / 2**32


class Batch:
    """Judges the waiting requests, one after another, into a chain of commits.

    Its answers are true only if the chain lands; or, with no chain, if the snapshot is fresh.
    """

    def __init__(self, replica: Replica, snapshot: Snapshot, now: float) -> None:
        self.replica = replica
        self.snapshot = snapshot
        self.leases = snapshot.leases(now)
        self.head: Revision = snapshot
        self.answers: dict[str, Finding] = {}
        self.carried: list[Ticket] = []
        """The tickets whose events are in the chain."""
        self.displaced: list[Claim] = []
        self.riders: dict[str, Update] = {}

    @property
    def is_empty(self) -> bool:
        return self.head is self.snapshot

    def add(self, ticket: Ticket) -> None:
        """All of the request's events, or none of them."""
        head, displaced, written = self.head, [], 0
        has = ticket.intent.get("has", ())
        try:
            for proposal in map(revive_event, ticket.intent["events"]):
                operation = f"{ticket.id}-{written + 1}" if written else ticket.id
                event = self._resolve(head, replace(proposal, operation=operation), ticket.intent["may_repeat"], has)
                if event:
                    takeovers = event.data.takeovers if isinstance(event.data, Assign | Lock) else ()
                    displaced += [held.claim for each in takeovers if (held := head.state.holding(each.task))]
                    head, written = commits.append(self.replica.objects, head, event, self.replica.email), written + 1
                if event and isinstance(event.data, Assign):
                    head = self._with_branch(head, event, ticket)
        except (Refused, InputError) as refusal:
            self.answers[ticket.id] = rejected(refusal)
            return
        except MALFORMED as error:
            # The leader judges its neighbours' requests too, and one of those must not bring down the rest.
            message = f"the request is malformed ({type(error).__name__}: {error})"
            self.answers[ticket.id] = rejected(Failed("bad_request", message, "check the types of its arguments"))
            return
        riders = {update.ref: update for update in riders_of(ticket)}
        if written and (taken := riders.keys() & self.riders.keys()):
            self.answers[ticket.id] = rejected(moved(min(taken)))
        elif written:
            self.head = head
            self.riders |= riders
            self.displaced += displaced
            self.carried.append(ticket)
            self.answers[ticket.id] = succeeded(head.commit, "the remote accepted the push")
        else:
            self.answers[ticket.id] = unchanged(head.commit, "there was nothing to change")

    def add_barrier(self, actor: Actor) -> None:
        event = self._resolve(self.head, replace(propose(Barrier(), actor), operation=new_operation_id()), False)
        assert event
        self.head = commits.append(self.replica.objects, self.head, event, self.replica.email)

    def updates(self) -> list[Update]:
        """The ledger's own refs, without the riders."""
        ledger = Update(self.replica.location.ref, self.snapshot.commit, self.head.commit)
        return [ledger, *heartbeats.revocations(self.replica, self.snapshot, self.displaced, self.head.commit)]

    def _with_branch(self, head: Revision, claim: Event[Action], ticket: Ticket) -> Revision:
        """Gate 5 with the claim, if the request has a name for this task's branch. The claim stands without it."""
        task = head.state.task(claim.task)
        if task.branch is None and (name := ticket.intent.get("branches", {}).get(task.id)):
            proposal = replace(propose(Branch(name, claim.seq), claim.actor, task.id), operation=f"{claim.operation}-2")
            with contextlib.suppress(Refused, InputError):
                if event := self._resolve(head, proposal, False):
                    return commits.append(self.replica.objects, head, event, self.replica.email)
        return head

    def _resolve(
        self, head: Revision, proposal: Event[Action], may_repeat: bool, has: Sequence[str] = ()
    ) -> Event[Action] | None:
        authority.require_writable(head.state, proposal.data)
        event = proposals.resolve(head.state, proposal, self.leases, may_repeat=may_repeat, has=has)
        if event and event.proof:
            authority.check_proof(event, head.state.policy)
            if not proof_is_genuine(head, event):
                raise authority.proof_refusal(event.data, "its signature is not genuine")
        return event


class Leader:
    """Use only while holding the write lock."""

    def __init__(self, replica: Replica, tickets: Tickets, own: Ticket, actor: Actor, deadline: float) -> None:
        self.replica = replica
        self.own = own
        self.actor = actor
        self.queue = Queue(tickets, own.id)
        self.pacing = Pacing(deadline)
        self.fresh_for: set[str] = set()
        """The requests that were already waiting when we last began to fetch. Only they may be refused."""
        self.riders_refused: dict[str, Failed] = {}
        """By ticket. Like any refusal, it is given only once no earlier push of that request can land."""
        self.carries_heartbeats = True

    def serve(self) -> None:
        """Work until our own request has its answer. The first try is on the last known state, to save a fetch."""
        try:
            self.queue.scan()
            if self._is_unanswered and not self.queue.doubtful:
                self._try_on_known_state()
            while self._is_unanswered:
                self._round()
        except Failed as failure:
            self._fail(failure)

    @property
    def _is_unanswered(self) -> bool:
        return self.queue.is_waiting(self.own.id)

    def _try_on_known_state(self) -> None:
        known = self.replica.known()
        if known is None or known.state.policy.push_interval_seconds:
            return
        batch = self._judge(known)
        # A takeover needs the latest heartbeats, and a refusal the latest ledger.
        if not batch.is_empty and not batch.displaced:
            self._push(batch)

    def _round(self) -> None:
        snapshot = self._fetch()
        if not self._is_unanswered:
            return
        batch = self._judge(snapshot)
        if batch.is_empty:
            for ticket in self.queue.waiting:
                if ticket.id in self.fresh_for:
                    self.queue.answer(ticket, batch.answers[ticket.id])
            return
        self.pacing.require_more()
        if not self.pacing.pace(snapshot, self.actor.clone):
            self._push(batch)

    def _fetch(self) -> Snapshot:
        self.queue.scan()
        self.fresh_for = {ticket.id for ticket in self.queue.waiting}
        snapshot = self.replica.refresh()
        self.queue.scan()
        self.queue.look_up(snapshot)
        return snapshot

    def _judge(self, snapshot: Snapshot) -> Batch:
        batch = Batch(self.replica, snapshot, time.time())
        for ticket in self.queue.waiting:
            if ticket.id in self.riders_refused:
                batch.answers[ticket.id] = rejected(self.riders_refused[ticket.id])
            else:
                batch.add(ticket)
        if batch.is_empty and self.queue.doubtful:
            batch.add_barrier(self.actor)
        return batch

    def _push(self, batch: Batch) -> None:
        location, updates = self.replica.location, [*batch.updates(), *batch.riders.values()]
        arbiter, beat = location.arbiter, self._heartbeat(batch)
        updates += [beat] if beat else []
        came_to_nothing = self.queue.put_in_doubt(batch.carried, batch.snapshot.commit)
        began = time.monotonic()
        pushed = arbiter.push(updates)
        if pushed.status is PushStatus.APPLIED:
            # Our own copy is only a cache. Its trouble must not turn a known outcome into an unknown one.
            with contextlib.suppress(Failed, OSError):
                copied = [each for each in updates if each.ref.startswith((location.ref, location.heartbeats))]
                self.replica.note_pushed(copied, batch.head)
            self._hand_out(batch)
        elif pushed.status is PushStatus.UNKNOWN:
            self.pacing.lose_reply(pushed)
        elif self._drop_heartbeat(beat, pushed) or self._refuse_riders(batch, pushed):
            if not pushed.may_be_echo:
                came_to_nothing()
        elif pushed.status is PushStatus.LOST_RACE:
            if not pushed.may_be_echo:
                came_to_nothing()
            if not location.clear_stale_locks(updates):
                self.pacing.lose_race(updates, pushed, time.monotonic() - began, self.queue.length())
        else:
            if pushed.may_be_echo:
                self.queue.look_up(self.replica.refresh())
            came_to_nothing()
            raise arbiter.failure(pushed)

    def _heartbeat(self, batch: Batch) -> Update | None:
        # A takeover writes the same ref, if it displaces a claim of this clone's.
        if not self.carries_heartbeats or batch.displaced:
            return None
        return heartbeats.in_passing(self.replica, batch.snapshot, self.replica.location.clone, batch.leases.now)

    def _drop_heartbeat(self, beat: Update | None, pushed: Pushed) -> bool:
        """Whether the heartbeat may be why the push failed. No request must fail for it."""
        if beat is None or pushed.status is PushStatus.NOT_SENT or (pushed.stale and beat.ref not in pushed.stale):
            return False
        self.carries_heartbeats = False
        return True

    def _refuse_riders(self, batch: Batch, pushed: Pushed) -> bool:
        """Whether riders may be why the push failed. The requests that have none must not fail with them."""
        is_declined = pushed.status is PushStatus.DECLINED and pushed.cause is not Cause.SERVER_FAULT
        found = {}
        for ticket in batch.carried:
            for update in riders_of(ticket):
                if update.ref in pushed.stale:
                    found[ticket.id] = moved(update.ref)
                elif is_declined:
                    found[ticket.id] = declined(pushed.detail)
        self.riders_refused |= found
        return bool(found)

    def _hand_out(self, batch: Batch) -> None:
        for ticket in self.queue.waiting:
            self.queue.answer(ticket, batch.answers[ticket.id])
        for orphan in self.queue.orphans:
            self.queue.answer(orphan, withdrawn())

    def _fail(self, failure: Failed) -> None:
        """Tell each request that provably was not applied. The rest stay open."""
        for ticket in self.queue.waiting:
            concerned = ticket.id == self.own.id or not isinstance(failure, RetriesExhausted)
            if concerned and not self.queue.in_doubt(ticket):
                blocker = next((orphan for orphan in self.queue.orphans if orphan.target == ticket.target), None)
                error = blocked_by(blocker, failure.message) if blocker else failure
                self.queue.answer(ticket, rejected(error))
        if self._is_unanswered:
            raise unknown_outcome(self.own, failure.message) from failure
