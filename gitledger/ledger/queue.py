"""A clone's queue of requests: its open ledger tickets, as the holder of the write lock sees them.

A ticket is *in doubt* while a push that carried it could still land. It then gets no answer until the ledger either
shows it or has moved past that push's parent. One whose process is gone is an *orphan*, and is never sent again.
"""

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path

from gitledger.errors import Failed, PolarisError, Unavailable
from gitledger.format.events import Barrier, Register, revive_event
from gitledger.git.remote import Update
from gitledger.ledger import commits
from gitledger.ledger.snapshot import Revision
from gitledger.system.filelock import is_held
from gitledger.tickets.store import Tickets
from gitledger.tickets.ticket import Finding, Ticket

KIND = "ledger"


def presence(tickets: Tickets, operation: str) -> Path:
    """The lock that a request's process holds for as long as it waits for its answer."""
    return tickets.folder / f"{operation}.waiting"


def succeeded(commit: str, evidence: str) -> Finding:
    return Finding("SUCCEEDED", evidence, {"commit": commit})


def unchanged(commit: str, evidence: str) -> Finding:
    return Finding("REJECTED", evidence, {"commit": commit})


def rejected(error: PolarisError) -> Finding:
    return Finding("REJECTED", error.message, {"error": error.pack()})


def withdrawn(why: str = "the ledger moved on without it, so it cannot land") -> Finding:
    return rejected(Unavailable("withdrawn", why, "run the command again"))


def is_well_formed(ticket: Ticket) -> bool:
    try:
        return bool([revive_event(event) for event in ticket.intent["events"]]) and "may_repeat" in ticket.intent
    except (KeyError, TypeError, AttributeError):
        return False


class Queue:
    """Use only while holding the write lock: then nobody else can put a ticket in doubt, or answer one."""

    def __init__(self, tickets: Tickets, own: str | None = None) -> None:
        """`own` is this process's request. Without one, every orphan is of interest."""
        self.tickets = tickets
        self.own = own
        self.waiting: list[Ticket] = []
        self.orphans: list[Ticket] = []
        """Those in doubt that stand in the way of a waiting request."""
        self._cleared: set[str] = set()

    def scan(self) -> None:
        queued = [ticket for ticket in self.tickets.open() if ticket.kind == KIND and is_well_formed(ticket)]
        self.waiting = list(filter(self._is_alive, queued))
        alive, targets = {each.id for each in self.waiting}, {each.target for each in self.waiting}
        everyone = self.own is None or any(target.startswith(Barrier.name) for target in targets)
        self.orphans = []
        for ticket in queued:
            if ticket.id not in alive and not self.in_doubt(ticket):
                self.answer(ticket, withdrawn("its process ended, and no push can carry it any more"))
            elif ticket.id not in alive and (everyone or ticket.target in targets):
                self.orphans.append(ticket)

    def length(self) -> int:
        """How many requests wait now, with those that came since the last scan."""
        return sum(map(self._is_alive, self.tickets.open()))

    def is_waiting(self, operation: str | None) -> bool:
        return any(ticket.id == operation for ticket in self.waiting)

    def in_doubt(self, ticket: Ticket) -> bool:
        return ticket.parent is not None and ticket.id not in self._cleared

    @property
    def doubtful(self) -> list[Ticket]:
        return list(filter(self.in_doubt, self.waiting + self.orphans))

    def look_up(self, fetched: Revision) -> None:
        """Settle what the ledger can. Scan before this, never after: a scan can bring in an orphan that did land."""
        for ticket in self.doubtful:
            if commit := _commit_of(ticket, fetched):
                self._answer_retry_of(ticket, commit)
                self.answer(ticket, succeeded(commit, f"the ledger holds it, in commit {commit[:12]}"))
            elif fetched.commit != ticket.parent:
                self._cleared.add(ticket.id)
                if not self.is_waiting(ticket.id):
                    self.answer(ticket, withdrawn())

    def put_in_doubt(self, carried: Sequence[Ticket], parent: str) -> Callable[[], None]:
        """Record a push before it starts. Call the result if the push provably came to nothing."""
        were_clear = {ticket.id for ticket in carried if not self.in_doubt(ticket)}
        amended = {ticket.id: self.tickets.amend(ticket, parent=parent) for ticket in carried}
        self.waiting = [amended.get(ticket.id, ticket) for ticket in self.waiting]
        self._cleared -= were_clear
        return lambda: self._cleared.update(were_clear)

    def answer(self, ticket: Ticket, finding: Finding) -> None:
        self.tickets.advance(ticket, finding)
        if not self.is_waiting(ticket.id):
            with contextlib.suppress(OSError):
                presence(self.tickets, ticket.id).unlink()
        self.waiting = [each for each in self.waiting if each.id != ticket.id]
        self.orphans = [each for each in self.orphans if each.id != ticket.id]

    def _is_alive(self, ticket: Ticket) -> bool:
        return ticket.id == self.own or is_held(presence(self.tickets, ticket.id))

    def _answer_retry_of(self, landed: Ticket, commit: str) -> None:
        """Registering is the one request whose repetition no rule would catch."""
        if self.is_waiting(landed.id) or not landed.target.startswith(Register.name):
            return
        retry = next((each for each in self.waiting if each.target == landed.target and not self.in_doubt(each)), None)
        if retry:
            self.answer(retry, unchanged(commit, "an earlier attempt had done it"))


def _commit_of(ticket: Ticket, ledger: Revision) -> str | None:
    """The last commit that a request wrote."""
    for commit in commits.walk(ledger.tree.reader, ledger.commit, ticket.parent):
        if (commits.operation_of(commit) or "").partition("-")[0] == ticket.id:
            return commit.oid
    return None


# Riders: other refs that move in the same atomic push as a request's events, or not at all.

_MOVED, _DECLINED = "rider_moved", "rider_declined"


class RidersRefused(Failed):
    """Neither the events nor the refs were changed."""

    @property
    def has_moved(self) -> bool:
        """A ref is not where the request expects it. Otherwise the remote declines to take them in one push."""
        return self.code == _MOVED


def riders_of(ticket: Ticket) -> list[Update]:
    return [Update(*each) for each in ticket.intent.get("riders", ())]


def moved(ref: str) -> RidersRefused:
    return RidersRefused(_MOVED, f"{ref} has moved", "run the command again")


def declined(detail: str) -> RidersRefused:
    return RidersRefused(_DECLINED, f"the remote declined the refs in one push: {detail}", "git polaris doctor")


def revived(error: PolarisError) -> PolarisError:
    """A ticket keeps an error's code, and not its subclass."""
    if error.code in (_MOVED, _DECLINED):
        return RidersRefused(error.code, error.message, error.hint)
    return error
