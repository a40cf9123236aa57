"""Listing tickets, and settling those whose outcome is unknown."""

import contextlib
import json
import time
from dataclasses import replace

from gitledger.api.session import Session
from gitledger.errors import Failed, InputError, OutcomeUnknown, PolarisError, Refused
from gitledger.git.remote import Remote, Update
from gitledger.rules import events, limits
from gitledger.rules.times import stamp
from gitledger.system.filelock import is_held
from gitledger.tickets.ticket import Finding, Ticket

_RUNNING_COMMAND_SECONDS = 10


class Recovery(Session):
    def tickets(self) -> list[Ticket]:
        """Every ticket of this clone, oldest first. Settled ones are kept for two weeks."""
        return self._tickets.all()

    def recover(self) -> list[Ticket]:
        """Settle each open ticket by looking at the remote. Returns them all; one that is still open says why."""
        from gitledger.ledger import leader

        found, trouble = self._tickets.open(), None
        try:
            if any(ticket.kind == leader.KIND for ticket in found):
                self._writer.settle_orphans(self._actor)
        except (Failed, OutcomeUnknown) as error:
            trouble = error.message
        self._tickets.prune()
        deadline = time.monotonic() + _RUNNING_COMMAND_SECONDS
        return [
            self._awaited(ticket, deadline, trouble) if ticket.kind == leader.KIND else self._settled(ticket)
            for ticket in found
        ]

    def abandon(self, ticket: str, reason: str) -> Ticket:
        """Close a ticket that nothing can settle. Its outcome stays unknown; the decision is logged."""
        from gitledger.ledger import leader

        limits.check_reason(reason)
        if self.identity.runs_as_agent:
            raise Refused("agent_not_allowed", "only a person may abandon a ticket", "ask a person to run it")
        matches = [each for each in self._tickets.open() if len(ticket) >= 4 and each.id.startswith(ticket.lower())]
        if len(matches) != 1:
            raise InputError("no_such_ticket", f"{ticket} does not name exactly one open ticket", "git polaris tickets")
        found = matches[0]
        if is_held(leader.presence(self._tickets, found.id)):
            raise Refused(
                "ticket_in_use", f"the command of ticket {found.id} is still running", "wait for it, or end it"
            )
        entry = {"ticket": found.id, "by": str(self._actor), "reason": reason, "time": stamp(time.time())}
        with open(self._place.home / "abandoned.log", "a", encoding="utf-8") as log:
            log.write(json.dumps(entry) + "\n")
        closed = self._tickets.abandon(found, f"abandoned by {self._actor}: {reason}")
        # A remote that is gone for good is the usual reason to abandon, so the ledger's entry cannot be a condition.
        try:
            self._writer.submit([self._propose(events.Abandon(found.id, reason))])
        except Failed as failure:
            return replace(closed, evidence=f"{closed.evidence} (logged in this clone only: {failure.message})")
        return closed

    def _awaited(self, ticket: Ticket, deadline: float, trouble: str | None) -> Ticket:
        from gitledger.ledger import leader

        while (running := is_held(leader.presence(self._tickets, ticket.id))) and time.monotonic() < deadline:
            time.sleep(0.05)
        now = self._tickets.reread(ticket)
        if now.state == "UNKNOWN" and not ticket.path.exists():
            return replace(ticket, state="REJECTED", evidence="its own command got a refusal for it")
        if now.is_settled:
            return now
        return replace(now, evidence="its command is still running" if running else trouble or "it is malformed")

    def _settled(self, ticket: Ticket) -> Ticket:
        from gitledger.ledger import heartbeats
        from gitledger.tickets import effects

        if ticket.state == "UNKNOWN":
            return ticket
        with effects.target_lock(self._tickets, ticket.target):
            if not ticket.path.exists() and self._tickets.reread(ticket).state == "UNKNOWN":
                return replace(ticket, state="REJECTED", evidence="its own command saw it lose a race")
            now = effects.settle(self._tickets, self._tickets.reread(ticket), self._look)
            if now.is_settled or now.kind != heartbeats.KIND:
                return now
            # The very same push again: it says only that a holder was alive when it was first sent.
            with contextlib.suppress(PolarisError, KeyError):
                intent = now.intent
                Remote(self.repository, intent["remote"]).push(
                    [Update(intent["ref"], intent["old"], intent["commits"][-1])]
                )
            return effects.settle(self._tickets, now, self._look)

    def _look(self, ticket: Ticket) -> Finding:
        from gitledger.ledger import heartbeats
        from gitledger.tickets import pushes

        if ticket.kind == pushes.PUSH:
            return pushes.look_at_push(self.repository, ticket)
        if ticket.kind == heartbeats.KIND:
            return heartbeats.look(self._replica, ticket)
        return self._forge(self.snapshot(fetch=False).state.policy).look(ticket)
