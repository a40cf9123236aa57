"""The tickets that the final report rests on. A fleet runs for weeks, and settled tickets are pruned meanwhile."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from gitledger.tickets import journal
from gitledger.tickets.ticket import Ticket

_UNKNOWN = ("ADMISSION_UNKNOWN", "UNKNOWN")


class Receipts:
    """Keeps every ticket whose outcome is unknown, and of the rest only the latest change that was made."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._in_use: dict[int, journal.Journal] = {}
        self._unknown: journal.Journal = {}
        self.latest_change: Ticket | None = None

    @contextmanager
    def kept(self) -> Iterator[None]:
        """Answer for the tickets that this thread issues in the block."""
        with journal.recording() as issued:
            self._in_use[id(issued)] = issued
            try:
                yield
            finally:
                self._sift(issued)
                del self._in_use[id(issued)]

    def unknown(self) -> list[Ticket]:
        return self._sift({})

    def hand_over(self) -> None:
        """Put them in the calling thread's journal, with those of threads that are still at work."""
        for issued in list(self._in_use.values()):
            self._sift(issued)
        self._sift({})
        if change := self.latest_change:
            journal.record(change.id, lambda: change)
        for operation, read in dict(self._unknown).items():
            journal.record(operation, read)

    def _sift(self, issued: journal.Journal) -> list[Ticket]:
        with self._lock:
            readers = self._unknown | issued
            tickets = journal.tickets_of(readers)
            made = [ticket for ticket in tickets if ticket.state in ("SUCCEEDED", "ADMITTED")]
            self.latest_change = made[-1] if made else self.latest_change
            unknown = [ticket for ticket in tickets if ticket.state in _UNKNOWN]
            self._unknown = {ticket.id: readers[ticket.id] for ticket in unknown}
            return unknown
