"""Judging a clone's waiting requests, one after another, into a chain of commits."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from gitledger.errors import Failed, InputError, Refused
from gitledger.format import authority
from gitledger.format.events import Action, Assign, Barrier, Branch, Event, Lock, propose, revive_event
from gitledger.format.models import Actor, Claim
from gitledger.git.remote import Update
from gitledger.ledger import commits, heartbeats, proposals
from gitledger.ledger.queue import rejected, succeeded, unchanged
from gitledger.ledger.replay import MALFORMED, proof_is_genuine
from gitledger.ledger.replica import Replica
from gitledger.ledger.riders import moved, riders_of
from gitledger.ledger.snapshot import Revision, Snapshot
from gitledger.tickets.store import new_operation_id
from gitledger.tickets.ticket import Finding, Ticket


class Batch:
    """Its answers are true only if the chain lands; or, with no chain, if the snapshot is fresh."""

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
