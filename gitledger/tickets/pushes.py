"""A compare-and-swap push of a ref, under a ticket."""

from collections.abc import Sequence

from gitledger.git import history, lfs
from gitledger.git.remote import Pushed, PushStatus, Remote, Update
from gitledger.git.repository import Repository
from gitledger.tickets.effects import Turn, answer_for, examine
from gitledger.tickets.store import unknown_outcome
from gitledger.tickets.ticket import Finding, Ticket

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
