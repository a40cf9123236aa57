"""Sending one change to the outside under a ticket: a push, or any other. Ledger events have their own queue."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from gitledger.errors import Failed, PolarisError
from gitledger.git import history, lfs
from gitledger.git.remote import Pushed, PushStatus, Remote, Update
from gitledger.git.repository import Repository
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


PUSH = "push"
_SENDS = 2
_UNMOVED = "unmoved"
"""The result of a look that found the ref where the push expects it."""


def push(
    turn: Turn,
    remote: Remote,
    updates: Sequence[Update],
    summary: str,
    *,
    kind: str = PUSH,
    operation: str | None = None,
) -> bool:
    """Whether the first update's ref now holds our commit; `False` means that someone else moved it first.

    Pushes that expect the same old value exclude each other. So one that is in doubt may be sent again under its own
    id, even with a newer commit, and at most one of them can land. If the earlier one does, the answer is `False`.
    """
    ref, old, new = updates[0]
    if kind == PUSH:
        lfs.upload(remote, updates)
    ticket = next((t for t in turn.unsettled if t.kind == kind and _expects(t, remote, ref, old)), None)
    in_doubt = ticket is not None
    if ticket:
        turn.tickets.adopt(ticket)
        ticket = turn.tickets.amend(ticket, intent={**ticket.intent, "commits": [*ticket.intent["commits"], new]})
        turn.unsettled = [other for other in turn.unsettled if other.id != ticket.id]
    else:
        ticket = turn.issue(kind, summary, {"remote": remote.name, "ref": ref, "old": old, "commits": [new]}, operation)
    for _ in range(_SENDS):
        pushed = remote.push(updates)
        if pushed.status is PushStatus.APPLIED:
            turn.tickets.advance(ticket, Finding("SUCCEEDED", f"{remote.label} accepted the push"))
            return True
        is_refusal = pushed.status is not PushStatus.UNKNOWN and not in_doubt
        if is_refusal and not pushed.may_be_echo:
            return _refused(turn, ticket, remote, pushed)
        in_doubt = True
        finding = examine(ticket, turn.look)
        ticket = turn.tickets.advance(ticket, finding)
        is_unmoved = ticket.state == "ADMISSION_UNKNOWN" and finding.result == _UNMOVED
        if is_refusal and (is_unmoved or ticket.state == "REJECTED"):
            return _refused(turn, ticket, remote, pushed)
        if ticket.is_settled:
            return ticket.state == "SUCCEEDED" and ticket.result in (None, new)
        if pushed.status is not PushStatus.UNKNOWN or not is_unmoved:
            break
    raise unknown_outcome(ticket, f"{pushed.detail}; {ticket.evidence}")


def look_at_push(repository: Repository, ticket: Ticket) -> Finding:
    remote, ref = Remote(repository, ticket.intent["remote"]), ticket.intent["ref"]
    current = remote.list_refs(ref).get(ref)
    if current in ticket.intent["commits"]:
        return Finding("SUCCEEDED", f"{ref} is at the pushed commit", current)
    if current == ticket.intent["old"]:
        return unmoved(ref)
    if current and not repository.commit_of(current):
        remote.fetch([ref])
    for commit in reversed(ticket.intent["commits"]):
        if current and history.is_ancestor(repository, commit, current):
            return Finding("SUCCEEDED", f"{ref} contains the pushed commit", commit)
    if current and not repository.commit_of(current):
        return Finding("ADMISSION_UNKNOWN", f"{ref} changed while we looked")
    return Finding("REJECTED", f"{ref} has moved on without the pushed commit")


def unmoved(ref: str) -> Finding:
    evidence = f"{ref} has not moved, so the push can still land; the same command finishes it"
    return Finding("ADMISSION_UNKNOWN", evidence, _UNMOVED)


def _expects(ticket: Ticket, remote: Remote, ref: str, old: str | None) -> bool:
    return [ticket.intent.get(key) for key in ("remote", "ref", "old")] == [remote.name, ref, old]


def _refused(turn: Turn, ticket: Ticket, remote: Remote, pushed: Pushed) -> bool:
    ticket = turn.tickets.advance(ticket, Finding("REJECTED", pushed.detail))
    if pushed.status is not PushStatus.LOST_RACE:
        raise answer_for(ticket, remote.failure(pushed))
    turn.tickets.discard(ticket)
    return False
