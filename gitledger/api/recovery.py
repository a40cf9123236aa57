"""Listing tickets, and settling those whose outcome is unknown."""

import contextlib
import json
import os
import time
from dataclasses import replace
from functools import partial

from gitledger import lazy
from gitledger.api.session import Session
from gitledger.errors import Failed, InputError, OutcomeUnknown, PolarisError, Refused
from gitledger.format import events, limits
from gitledger.format.times import stamp
from gitledger.git.remote import Remote, Update
from gitledger.ledger import queue
from gitledger.system.filelock import is_held
from gitledger.system.sharing import appending
from gitledger.tickets import effects, journal
from gitledger.tickets.ticket import Finding, Ticket

with lazy.imports():
    from gitledger.ledger import heartbeats
    from gitledger.tickets import effects


_RUNNING_COMMAND_SECONDS = 10
_RUNNING = "its command is still running"


def tickets(session: Session) -> list[Ticket]:
    """Every ticket of this clone, oldest first. Settled ones are kept for two weeks."""
    return session.tickets.all()


def recover(session: Session) -> list[Ticket]:
    """Settle each open ticket by looking at the remote. Returns them all; one that is still open says why."""
    found, trouble = session.tickets.open(), None
    with journal.recording(nested=True) as own:
        try:
            if any(ticket.kind == queue.KIND for ticket in found):
                session.writer.settle_orphans(session.actor)
        except (Failed, OutcomeUnknown) as error:
            trouble = error.message
    # The push that moves the tip past a doubtful one can lose its reply too.
    found += [ticket for ticket in journal.tickets_of(own) if not ticket.is_settled]
    session.tickets.prune()
    deadline = time.monotonic() + _RUNNING_COMMAND_SECONDS
    looked = [
        _awaited(session, ticket, deadline, trouble)
        if ticket.kind == queue.KIND
        else _settled(session, ticket, deadline)
        for ticket in found
    ]
    # A command that was still running has taken its refusal, and its ticket with it.
    return [ticket for ticket in looked if ticket.state != "UNKNOWN" or os.path.lexists(ticket.path)]


def abandon(session: Session, ticket: str, reason: str) -> Ticket:
    """Close a ticket that nothing can settle. Its outcome stays unknown; the decision is logged."""
    limits.check_reason(reason)
    if session.identity.runs_as_agent:
        raise Refused("agent_not_allowed", "only a person may abandon a ticket", "ask a person to run it")
    writer, found = session.writer, _open_ticket(session, ticket.strip())
    with writer.sole_writer() if found.kind == queue.KIND else contextlib.nullcontext():
        if is_held(queue.presence(session.tickets, found.id)) or effects.is_being_changed(session.tickets, found):
            message = f"the command of ticket {found.id} is still running"
            raise Refused("ticket_in_use", message, "wait for it, or end it")
        entry = {"ticket": found.id, "by": str(session.actor), "reason": reason, "time": stamp(time.time())}
        with appending(session.location.home / "abandoned.log") as log:
            log.write(json.dumps(entry).encode() + b"\n")
        closed = session.tickets.abandon(found, f"abandoned by {session.actor}: {reason}")
    # A remote that is gone for good is the usual reason to abandon, so the ledger's entry cannot be a condition.
    try:
        writer.submit([session.propose(events.Abandon(found.id, reason))])
    except Failed as failure:
        return replace(closed, evidence=f"{closed.evidence} (logged in this clone only: {failure.message})")
    return closed


def _open_ticket(session: Session, typed: str) -> Ticket:
    """By its id, or by the first four or more characters of it."""
    tickets = session.tickets.open()
    matches = [each for each in tickets if each.id == typed]
    matches = matches or [each for each in tickets if len(typed) >= 4 and each.id.startswith(typed.lower())]
    if len(matches) != 1:
        raise InputError("no_such_ticket", f"{typed} does not name exactly one open ticket", "git polaris tickets")
    return matches[0]


def _awaited(session: Session, ticket: Ticket, deadline: float, trouble: str | None) -> Ticket:
    while (running := is_held(queue.presence(session.tickets, ticket.id))) and time.monotonic() < deadline:
        time.sleep(0.05)
    now = session.tickets.reread(ticket)
    if now.is_settled or now.state == "UNKNOWN":
        return now
    if not queue.is_well_formed(now):
        return replace(now, evidence="the ticket's intent is malformed")
    return replace(now, evidence=_RUNNING if running else trouble or "its command has only just ended")


def _settled(session: Session, ticket: Ticket, deadline: float) -> Ticket:
    if ticket.state == "UNKNOWN":
        return ticket
    try:
        with effects.target_lock(session.tickets, ticket.target, deadline - time.monotonic()):
            now = effects.settle(session.tickets, session.tickets.reread(ticket), partial(_look, session))
            return now if now.is_settled else _finish_heartbeat(session, now)
    except Failed:
        now = session.tickets.reread(ticket)
        return now if now.is_settled else replace(now, evidence=_RUNNING)


def _finish_heartbeat(session: Session, ticket: Ticket) -> Ticket:
    """The very same push again: it says only that a holder was alive when it was first sent."""
    if ticket.kind != heartbeats.KIND or session.offline:
        return ticket
    with contextlib.suppress(PolarisError, LookupError, TypeError):
        intent = ticket.intent
        update = Update(intent["ref"], intent["old"], intent["commits"][-1])
        session.location.clear_stale_locks([update])
        session.tickets.adopt(ticket)
        Remote(session.repository, intent["remote"]).push([update])
    return effects.settle(session.tickets, ticket, partial(_look, session))


def _look(session: Session, ticket: Ticket) -> Finding:
    if ticket.kind == effects.PUSH:
        return effects.look_at_push(session.repository, ticket)
    if ticket.kind == heartbeats.KIND:
        return heartbeats.look(session.replica, ticket)
    return session.forge(session.snapshot(fetch=False).state.policy).look(ticket)
