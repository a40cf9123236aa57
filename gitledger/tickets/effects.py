"""Sending one change to the outside under a ticket. (Ledger events have their own queue; see `ledger.writer`.)"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from gitledger.errors import Failed, PolarisError
from gitledger.system.filelock import is_held, locked
from gitledger.tickets.store import Tickets, blocked_by, new_operation_id, slug, unknown_outcome
from gitledger.tickets.ticket import Finding, Ticket

Look = Callable[[Ticket], Finding]
"""Reads the remote to learn what became of a ticket. Raises `Failed` when the remote cannot be read."""
LOCK_WAIT_SECONDS = 600


class Turn:
    """The sole right to change one target from this clone."""

    def __init__(self, tickets: Tickets, target: str, look: Look) -> None:
        self.tickets = tickets
        self.target = target
        self.look = look
        earlier = [settle(tickets, ticket, look) for ticket in tickets.open(target)]
        self.unsettled = [ticket for ticket in earlier if not ticket.is_settled]

    def issue(self, kind: str, summary: str, intent: dict[str, Any], operation: str | None = None) -> Ticket:
        if self.unsettled:
            raise blocked_by(self.unsettled[0])
        return self.tickets.issue(operation or new_operation_id(), kind, self.target, summary, intent)

    def perform(self, kind: str, summary: str, intent: dict[str, Any], send: Callable[[Ticket], Finding]) -> Ticket:
        """Send once. Returns the ticket as `SUCCEEDED`, `REJECTED` or `ADMITTED`; else raises `OutcomeUnknown`.

        `send` marks the change with the ticket's id, and answers `ADMISSION_UNKNOWN` when the reply is lost.
        """
        ticket = self.issue(kind, summary, intent)
        reply = send(ticket)
        ticket = self.tickets.advance(ticket, reply)
        if ticket.state == "ADMISSION_UNKNOWN":
            ticket = settle(self.tickets, ticket, self.look)
        if ticket.state in ("ADMISSION_UNKNOWN", "UNKNOWN"):
            raise unknown_outcome(ticket, f"{reply.evidence}; {ticket.evidence}")
        return ticket


@contextmanager
def turn(tickets: Tickets, target: str, look: Look) -> Iterator[Turn]:
    """Wait for a living process that is changing the target, then try to settle what a dead one left.

    Read the facts that decide whether to send inside the block: the earlier change may turn out to have happened.
    """
    with target_lock(tickets, target):
        yield Turn(tickets, target, look)


@contextmanager
def target_lock(tickets: Tickets, target: str, wait_seconds: float = LOCK_WAIT_SECONDS) -> Iterator[None]:
    with locked(tickets.folder / f"{slug(target)}.lock", wait_seconds):
        yield


def is_being_changed(tickets: Tickets, ticket: Ticket) -> bool:
    """Whether a living process has its turn on the ticket's target, which even an unreadable one's name gives."""
    return is_held(tickets.folder / f"{ticket.path.name.partition('.')[0]}.lock")


def settle(tickets: Tickets, ticket: Ticket, look: Look) -> Ticket:
    """Settle by looking. A ticket that stays open comes back with the reason as its evidence."""
    if ticket.state == "UNKNOWN" or ticket.is_settled:
        return ticket
    return tickets.advance(ticket, examine(ticket, look))


def examine(ticket: Ticket, look: Look) -> Finding:
    """A look that fails shows nothing either way."""
    try:
        return look(ticket)
    except PolarisError as error:
        return Finding("ADMISSION_UNKNOWN", error.message)
    except (LookupError, TypeError, ValueError, AttributeError):
        return Finding("ADMISSION_UNKNOWN", "the ticket's intent is malformed")


def answer_for(ticket: Ticket, error: Failed) -> Failed:
    """Mark an error as the proven outcome of a `REJECTED` ticket."""
    error.operation = ticket.id
    return error
