"""Where tickets live: `<target>.<id>.json` while open, `settled/<id>.json` afterwards.

The target is in the name so that even an unreadable ticket blocks its own target, and no other.
"""

import contextlib
import hashlib
import os
import re
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from gitledger.errors import OutcomeUnknown
from gitledger.format.times import stamp
from gitledger.system import files, sharing
from gitledger.tickets import journal
from gitledger.tickets.ticket import Finding, Ticket, decode

KEEP_SECONDS = 14 * 86400
MOST_SETTLED = 500
_LEAST_SECONDS = 600
_PRIVATE = 0o600
_PRUNED = ("settled/*", ".*.tmp", "*.waiting")


def new_operation_id() -> str:
    return os.urandom(16).hex()


def slug(target: str) -> str:
    if re.fullmatch(r"[a-z0-9-]{1,60}", target):
        return target
    return hashlib.sha256(target.encode("utf-8", "replace")).hexdigest()[:16]


class Tickets:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def issue(self, operation: str, kind: str, target: str, summary: str, intent: dict[str, Any]) -> Ticket:
        """Put a ticket on disk, durably. Only after this may its change be sent."""
        path = self.folder / f"{slug(target)}.{operation}.json"
        ticket = Ticket(operation, "ADMISSION_UNKNOWN", path, kind, target, summary, stamp(time.time()), intent)
        # Noted before the write, in case that is interrupted. Until it ends, no file means no ticket.
        journal.record(operation, lambda: self.reread(ticket) if self._exists(ticket) else None)
        files.write_atomically(path, ticket.encode(), sync=True, exclusive=True, mode=self._mode)
        self.adopt(ticket)
        return ticket

    def adopt(self, ticket: Ticket) -> None:
        """Make the running command answer for this ticket."""
        journal.record(ticket.id, lambda: self.reread(ticket))

    def reread(self, ticket: Ticket) -> Ticket:
        """The ticket as it is on disk now. This never raises: what cannot be read is `UNKNOWN`."""
        for path in (ticket.path, self._settled_path(ticket.id)):
            if found := _read(path, ticket.id):
                journal.remember(found)
                return found
        return Ticket(ticket.id, "UNKNOWN", ticket.path, evidence="the ticket's file is gone")

    def open(self, target: str | None = None) -> list[Ticket]:
        """The unsettled tickets, oldest first."""
        prefix = f"{slug(target)}." if target else ""
        return [ticket for ticket in self._list(self.folder, prefix) if not ticket.is_settled]

    def all(self) -> list[Ticket]:
        return sorted([*self._list(self.folder), *self._list(self.folder / "settled")], key=lambda t: t.created_at)

    def amend(self, ticket: Ticket, **changes: Any) -> Ticket:
        """Record, durably, what is about to be sent."""
        ticket = replace(ticket, **changes)
        files.write_atomically(ticket.path, ticket.encode(), sync=True, mode=self._mode)
        return ticket

    def advance(self, ticket: Ticket, finding: Finding) -> Ticket:
        """Move the ticket forwards; never backwards, and never over a file that cannot be read."""
        ticket = self.reread(ticket)
        if ticket.is_settled or ticket.state == "UNKNOWN":
            return ticket
        if finding.state in ("ADMISSION_UNKNOWN", "UNKNOWN"):
            return replace(ticket, evidence=finding.evidence)
        ticket = replace(ticket, state=finding.state, evidence=finding.evidence, result=finding.result)
        files.write_atomically(ticket.path, ticket.encode(), mode=self._mode)
        if ticket.is_settled:
            ticket = self._file_away(ticket)
            journal.remember(ticket)
        return ticket

    def abandon(self, ticket: Ticket, evidence: str) -> Ticket:
        if ticket.state != "UNKNOWN":
            return self.advance(ticket, Finding("ABANDONED", evidence))
        closed = Ticket(ticket.id, "ABANDONED", self._settled_path(ticket.id), intent={}, evidence=evidence)
        sharing.make_folder(closed.path.parent)
        files.move(ticket.path, closed.path.with_suffix(".unreadable"))
        return self.amend(closed, created_at=stamp(time.time()))

    def discard(self, ticket: Ticket) -> None:
        """Drop a ticket whose request was answered without any change."""
        journal.forget(ticket.id)
        for path in (ticket.path, self._settled_path(ticket.id)):
            path.unlink(missing_ok=True)

    def prune(self) -> None:
        """Remove old settled tickets, looking at most once a minute."""
        marker = self.folder / "pruned"
        with contextlib.suppress(OSError):
            if marker.exists() and abs(time.time() - marker.stat().st_mtime) < 60:
                return
            files.write_atomically(marker, b"")
            # What killed processes leave: answers that were not filed away, half-written files and unheld locks.
            unfiled = [ticket.path for ticket in self._list(self.folder) if ticket.is_settled]
            files.prune([*unfiled, *(path for each in _PRUNED for path in self.folder.glob(each))], KEEP_SECONDS)
            # A process that is suspended has yet to read its answer.
            awaited = {path.stem for path in self.folder.glob("*.waiting")}
            read = [path for path in self.folder.glob("settled/*.json") if path.stem not in awaited]
            files.prune(read, _LEAST_SECONDS, keep=MOST_SETTLED)

    @property
    def _mode(self) -> int:
        """In a shared clone, any member may have to send or settle a ticket."""
        sharing.make_folder(self.folder)
        return 0o660 if sharing.shared_mode(self.folder) else _PRIVATE

    def _file_away(self, ticket: Ticket) -> Ticket:
        path = self._settled_path(ticket.id)
        sharing.make_folder(path.parent)
        # Its owner may have read the answer and discarded it already.
        with contextlib.suppress(FileNotFoundError):
            files.move(ticket.path, path)
        return replace(ticket, path=path)

    def _settled_path(self, operation: str) -> Path:
        return self.folder / "settled" / f"{operation}.json"

    def _exists(self, ticket: Ticket) -> bool:
        return os.path.lexists(ticket.path) or os.path.lexists(self._settled_path(ticket.id))

    def _list(self, folder: Path, prefix: str = "") -> list[Ticket]:
        try:
            names = [name for name in os.listdir(folder) if name.startswith(prefix) and name.endswith(".json")]
        except FileNotFoundError:
            return []
        found = (_read(folder / name, name.split(".")[-2]) for name in names)
        return sorted(filter(None, found), key=lambda ticket: ticket.created_at)


def blocked_by(ticket: Ticket, why: str | None = None) -> OutcomeUnknown:
    """The error for a change that must wait until an earlier one's outcome is known."""
    message = f"the outcome of an earlier change here is still unknown (ticket {ticket.id}: {why or ticket.evidence})"
    hint = f"git polaris recover; if nothing can settle it, git polaris recover --abandon {ticket.id} --reason TEXT"
    return OutcomeUnknown("open_ticket", message, hint, details={"ticket": ticket.as_json()})


def unknown_outcome(ticket: Ticket, evidence: str) -> OutcomeUnknown:
    message = f"{ticket.summary or 'the change'} may or may not have been applied: {evidence}"
    return OutcomeUnknown("outcome_unknown", message, "git polaris recover")


def _read(path: Path, operation: str) -> Ticket | None:
    try:
        return decode(path, operation, files.read_bytes(path))
    except FileNotFoundError:
        if os.path.islink(path):
            return Ticket(operation, "UNKNOWN", path, evidence="it is a link to nowhere")
        return None
    except (OSError, ValueError, RecursionError) as error:
        return Ticket(operation, "UNKNOWN", path, evidence=f"the ticket cannot be read: {error}")
