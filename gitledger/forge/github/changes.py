"""Every call that changes the forge: under a ticket, once, and settled by looking for its mark."""

import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any

from gitledger.errors import Failed
from gitledger.forge.github.client import Call, Declined, NoReply, Reply, declined
from gitledger.forge.github.replies import MARK
from gitledger.forge.github.site import Site
from gitledger.text import duration
from gitledger.tickets import effects
from gitledger.tickets.effects import Turn
from gitledger.tickets.store import Tickets
from gitledger.tickets.ticket import Finding, Ticket

Search = Callable[[Site, Ticket], Finding | None]
"""Looks for one kind of change on the forge. `None` says that there is no sign of it."""

# A server that was still at work when we gave up may go on for long.
_AFTER_TIMEOUT = 20


class Changes:
    """A request can land after its sender has gone. Its absence counts only once `settle_seconds` have passed."""

    def __init__(self, site: Site, tickets: Tickets, searches: Mapping[str, Search], settle_seconds: float) -> None:
        self.site = site
        self.tickets = tickets
        self.searches = searches
        self.settle_seconds = settle_seconds
        self._repo = site.repo.lower()
        self._sending: str | None = None

    def turn(self, target: str) -> AbstractContextManager[Turn]:
        return effects.turn(self.tickets, target, self.look)

    def send(
        self,
        turn: Turn,
        kind: str,
        summary: str,
        intent: dict[str, Any],
        call: Call | Callable[[str], Call],
        judge: Callable[[Reply], Finding | None] = lambda reply: Finding("SUCCEEDED", f"status {reply.status}"),
    ) -> Ticket:
        """Returns the ticket as `SUCCEEDED` or `ADMITTED`. Raises `Declined` when the forge said no.

        `call` may take the operation's id, to mark the change. `judge` reads a reply that claims success.
        """
        failures: list[Failed] = []

        def attempt(ticket: Ticket) -> Finding:
            self._sending = ticket.id
            try:
                return self._verdict(call(ticket.id) if callable(call) else call, summary, judge)
            except Failed as failure:
                failures.append(failure)
                return self._after(failure, ticket)

        intent = {**intent, "repo": self._repo, "lands_by": time.time() + self.settle_seconds}
        try:
            ticket = turn.perform(kind, summary, intent, attempt)
        finally:
            self._sending = None
        if ticket.state == "REJECTED":
            failure = (
                failures[0] if failures else Failed("forge_declined", f"{summary}: {ticket.evidence}", "try again")
            )
            raise effects.answer_for(ticket, failure)
        return ticket

    def look(self, ticket: Ticket) -> Finding:
        if ticket.kind not in self.searches or ticket.intent["repo"] != self._repo:
            return Finding("ADMISSION_UNKNOWN", f"it is no change of a known kind to {self._repo}")
        while True:
            remaining = ticket.intent["lands_by"] - time.time()
            if found := self.searches[ticket.kind](self.site, ticket):
                return found
            if remaining <= 0:
                return Finding("REJECTED", "the forge shows no sign of it, and its time to land has passed")
            if ticket.id == self._sending or remaining > self.settle_seconds:
                waiting = f"the forge shows no sign of it, but it can still land for {duration(remaining)}"
                return Finding("ADMISSION_UNKNOWN", waiting)
            time.sleep(min(remaining, 3))

    def _verdict(self, call: Call, summary: str, judge: Callable[[Reply], Finding | None]) -> Finding:
        reply = self.site.client.send(call)
        # GraphQL refuses with status 200. An error without a type is a crash, after which anything may be.
        if reply.status >= 300 or (reply.errors and all("type" in each for each in reply.errors)):
            raise declined(self.site.client.host, reply, summary)
        found = None if reply.errors else judge(reply)
        if found is None:
            raise NoReply(self.site.client.host, reply.complaint or f"status {reply.status} does not confirm it")
        return found

    def _after(self, failure: Failed, ticket: Ticket) -> Finding:
        if isinstance(failure, Declined) or (isinstance(failure, NoReply) and failure.unsent):
            return Finding("REJECTED", failure.message)
        factor = _AFTER_TIMEOUT if isinstance(failure, NoReply) and failure.timed_out else 1
        if self.tickets.reread(ticket).state != "UNKNOWN":
            self.tickets.amend(ticket, intent={**ticket.intent, "lands_by": time.time() + factor * self.settle_seconds})
        return Finding("ADMISSION_UNKNOWN", failure.message)


def mark(operation: str, key: str = "") -> str:
    """The first line of a text that we post. It does not show on the page."""
    return f"{MARK}{key + ' ' if key else ''}operation:{operation} -->"


def carries(body: str | None, word: str) -> bool:
    first = (body or "").partition("\n")[0]
    return first.startswith(MARK) and word in first.split()


def seen(is_there: object, what: str, result: Any = None) -> Finding | None:
    return Finding("SUCCEEDED", what, result) if is_there else None
