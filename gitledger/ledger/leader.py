"""Group commit. Whoever holds the clone's write lock pushes every waiting request, and gives each its own answer.

A ticket is *in doubt* while a push that carried it could still land. It then gets no answer until the ledger either
shows it or has moved past that push's parent.
"""

import contextlib
import json
import random
import time
from pathlib import Path

from gitledger.errors import Failed, PolarisError
from gitledger.git.remote import Pushed, Verdict, clear_stale_locks
from gitledger.ledger import commits
from gitledger.ledger.batch import Batch, rejected, succeeded
from gitledger.ledger.replica import Replica
from gitledger.ledger.snapshot import Snapshot
from gitledger.rules.events import Barrier, revive_event
from gitledger.rules.models import Actor
from gitledger.rules.state import EVENT
from gitledger.rules.times import seconds_of
from gitledger.system.filelock import is_held
from gitledger.tickets.store import Tickets, blocked_by, unknown_outcome
from gitledger.tickets.ticket import Finding, Ticket

KIND = "ledger"
_LOST_REPLIES = 2
_STUCK_SECONDS = 6


def presence(tickets: Tickets, operation: str) -> Path:
    """The lock that a request's process holds for as long as it waits for its answer."""
    return tickets.folder / f"{operation}.waiting"


class Leader:
    """Use only while holding the write lock."""

    def __init__(self, replica: Replica, tickets: Tickets, actor: Actor, deadline: float) -> None:
        self.replica = replica
        self.tickets = tickets
        self.actor = actor
        self.deadline = deadline
        self.snapshot: Snapshot | None = None
        self.waiting: list[Ticket] = []
        self.orphans: list[Ticket] = []
        self.fresh_for: set[str] = set()
        """The tickets that were already waiting when we last fetched."""
        self.not_in_flight: set[str] = set()
        self.must_fetch = False
        self.losses = 0
        self.lost_replies = 0
        self.stuck_on: tuple[str, float] = ("", 0)
        self.paced_for = ""
        self.all_orphans = False

    def serve(self, own: Ticket) -> None:
        """Work until our own ticket has its answer."""
        try:
            self._scan()
            while any(ticket.id == own.id for ticket in self.waiting):
                if time.monotonic() > self.deadline:
                    hint = "try again; git config polaris.deadline SECONDS allows more time"
                    raise _OutOfTime("contention", f"gave up after losing {self.losses} races for the ledger", hint)
                self._round()
                self._scan()
        except Failed as failure:
            self._fail(failure, own)

    def look(self) -> None:
        """Answer each ticket whose process is gone, as far as reading the ledger can."""
        self.all_orphans = True
        self._scan()
        if self.orphans:
            self._fetch(self.orphans)

    def _scan(self) -> None:
        queue = [ticket for ticket in self.tickets.open() if ticket.kind == KIND and is_well_formed(ticket)]
        self.waiting = [ticket for ticket in queue if is_held(presence(self.tickets, ticket.id))]
        alive, targets = {t.id for t in self.waiting}, {t.target for t in self.waiting}
        everyone = self.all_orphans or any(target.startswith(Barrier.name) for target in targets)
        self.orphans = []
        for ticket in queue:
            if ticket.id not in alive and not self._in_doubt(ticket):
                self._answer(ticket, rejected(Failed("withdrawn", "its process ended before it was sent")))
            elif ticket.id not in alive and (everyone or ticket.target in targets):
                self.orphans.append(ticket)

    def _round(self) -> None:
        self.snapshot = self.snapshot or self.replica.known()
        doubtful = [ticket for ticket in self.waiting + self.orphans if self._in_doubt(ticket)]
        paced = self.snapshot is not None and self.snapshot.state.policy.push_interval_seconds > 0
        fetched = self.snapshot is None or self.must_fetch or bool(doubtful) or paced
        if fetched:
            self._fetch(doubtful)
        assert self.snapshot
        batch = self._judge(self.snapshot)
        if batch.is_empty:
            for ticket in self.waiting:
                if ticket.id in self.fresh_for:
                    self._answer(ticket, batch.answers[ticket.id])
            self.must_fetch = True
        elif batch.displaced and not fetched:
            self.must_fetch = True
        elif not self._pace(self.snapshot):
            self._push(batch)

    def _fetch(self, doubtful: list[Ticket]) -> None:
        waiting = {ticket.id for ticket in self.waiting}
        self.snapshot = self.replica.refresh()
        self.fresh_for, self.must_fetch = waiting, False
        for ticket in doubtful:
            self._look_up(self.snapshot, ticket)
        self._scan()

    def _look_up(self, snapshot: Snapshot, ticket: Ticket) -> None:
        commit = find_operation(self.replica, snapshot, ticket.id, ticket.parent)
        if commit:
            self._answer(ticket, succeeded(commit, f"the ledger holds it, in commit {commit[:12]}"))
            # Registering is the one request whose repetition no rule would catch.
            for retry in self.waiting if ticket in self.orphans and ticket.target.startswith("register") else ():
                if retry.target == ticket.target and not self._in_doubt(retry):
                    self._answer(retry, Finding("REJECTED", "an earlier attempt had done it", {"commit": commit}))
                    break
        elif snapshot.commit != ticket.parent:
            self.not_in_flight.add(ticket.id)
            if ticket in self.orphans:
                self._answer(ticket, rejected(Failed("withdrawn", "the ledger moved on without it")))

    def _judge(self, snapshot: Snapshot) -> Batch:
        batch = Batch(self.replica, snapshot, time.time())
        for ticket in self.waiting:
            batch.add(ticket)
        for ticket in self.orphans:
            batch.withdraw(ticket)
        if batch.is_empty and any(map(self._in_doubt, self.waiting + self.orphans)):
            batch.add_barrier(self.actor)
        return batch

    def _pace(self, snapshot: Snapshot) -> bool:
        """Wait until the fleet's last push is old enough; requests pile up meanwhile, and go out together."""
        interval = snapshot.state.policy.push_interval_seconds
        if not interval or self.paced_for == snapshot.commit:
            return False
        wait = seconds_of(json.loads(snapshot.tree.content(EVENT) or b"")["time"]) + interval - time.time()
        if wait <= 0:
            return False
        # The spread keeps clones from pushing together, and shrinks for one that has waited long.
        self.paced_for, self.losses = snapshot.commit, self.losses + 1
        pause = min(wait, interval) + random.uniform(0, interval / 3) / self.losses**2
        self.deadline += pause
        time.sleep(pause)
        return True

    def _push(self, batch: Batch) -> None:
        updates, parent = batch.updates(), batch.snapshot.commit
        arbiter = self.replica.place.arbiter
        were_clear = {ticket.id for ticket in batch.carried if not self._in_doubt(ticket)}
        for ticket in batch.carried:
            self.tickets.amend(ticket, parent=parent)
        self.not_in_flight -= were_clear
        began = time.monotonic()
        pushed = arbiter.push(updates)
        self.must_fetch = True
        if pushed.verdict is Verdict.APPLIED:
            self.replica.note_pushed(updates, batch.head)
            for ticket in self.waiting + self.orphans:
                self._answer(ticket, batch.answers[ticket.id])
            return
        if pushed.verdict is Verdict.UNKNOWN:
            self.lost_replies += 1
            if self.lost_replies >= _LOST_REPLIES:
                self._scan()
                self._fetch([ticket for ticket in self.waiting + self.orphans if self._in_doubt(ticket)])
                raise Failed("reply_lost", f"the push got no reply: {pushed.detail}", "git polaris recover")
            return
        self.not_in_flight |= were_clear
        if pushed.verdict is not Verdict.LOST_RACE:
            raise arbiter.failure(pushed)
        self._back_off(parent, pushed, time.monotonic() - began)

    def _back_off(self, parent: str, pushed: Pushed, round_trip: float) -> None:
        self.losses += 1
        place = self.replica.place
        if self.stuck_on[0] != parent:
            self.stuck_on = (parent, time.monotonic())
        elif place.is_local and clear_stale_locks(place.repository, place.ref.rpartition("/")[0]):
            return
        elif time.monotonic() - self.stuck_on[1] > _STUCK_SECONDS + 4 * round_trip:
            hint = "if a git process died on the remote, remove the .lock file that it left there"
            raise Failed(
                "push_declined", f"the remote keeps refusing, though nobody else writes: {pushed.detail}", hint
            )
        else:
            time.sleep(0.2)
        time.sleep(random.uniform(0, min(3, round_trip * min(1 + self.losses, 4))))

    def _fail(self, failure: Failed, own: Ticket) -> None:
        """Tell each request that provably was not applied. The rest stay open."""
        for ticket in map(self.tickets.reread, self.waiting):
            concerned = not isinstance(failure, _OutOfTime) or ticket.id == own.id
            if concerned and not self._in_doubt(ticket):
                blocker = next((orphan for orphan in self.orphans if orphan.target == ticket.target), None)
                error: PolarisError = blocked_by(blocker, failure.message) if blocker else failure
                self._answer(ticket, rejected(error))
        if not self.tickets.reread(own).is_settled:
            raise unknown_outcome(own, failure.message) from failure

    def _in_doubt(self, ticket: Ticket) -> bool:
        return ticket.parent is not None and ticket.id not in self.not_in_flight

    def _answer(self, ticket: Ticket, finding: Finding) -> None:
        self.tickets.advance(ticket, finding)
        if ticket.id not in {each.id for each in self.waiting}:
            with contextlib.suppress(OSError):
                presence(self.tickets, ticket.id).unlink()


class _OutOfTime(Failed):
    """Only the leader's own patience has run out; the next leader serves the rest."""


def find_operation(replica: Replica, snapshot: Snapshot, operation: str, since: str | None) -> str | None:
    """The last commit that a request wrote."""
    for commit in commits.walk(replica.objects, snapshot.commit, since):
        if (commits.operation_of(commit) or "").partition("-")[0] == operation:
            return commit.oid
    return None


def is_well_formed(ticket: Ticket) -> bool:
    try:
        return bool([revive_event(event) for event in ticket.intent["events"]]) and "may_repeat" in ticket.intent
    except (KeyError, TypeError, AttributeError):
        return False
