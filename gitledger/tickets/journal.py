"""The tickets of the command that is running, from which its report is built."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from gitledger.tickets.ticket import Ticket

Journal = dict[str, Callable[[], Ticket | None]]
"""Each operation id, with a way to read its ticket from disk afresh."""

_current: ContextVar[Journal | None] = ContextVar("journal", default=None)


@contextmanager
def recording(*, nested: bool = False) -> Iterator[Journal]:
    """Collect the tickets that this thread issues. With `nested`, the recording around this one gets them too."""
    journal: Journal = {}
    outer, token = _current.get(), _current.set(journal)
    try:
        yield journal
    finally:
        if nested and outer is not None:
            outer.update(journal)
        _current.reset(token)


def record(operation: str, read: Callable[[], Ticket | None]) -> None:
    if (journal := _current.get()) is not None:
        journal[operation] = read


def forget(operation: str) -> None:
    if (journal := _current.get()) is not None:
        journal.pop(operation, None)


def condense() -> None:
    """Keep only what a report needs: the open tickets, and the last change that was made.

    For a command that runs for weeks, whose early tickets get pruned.
    """
    journal = _current.get() or {}
    settled = [ticket for ticket in tickets_of(journal) if ticket.state in ("SUCCEEDED", "REJECTED")]
    last = [ticket.id for ticket in settled if ticket.state == "SUCCEEDED"][-1:]
    for ticket in settled:
        if ticket.id not in last:
            del journal[ticket.id]


def tickets_of(journal: Journal) -> list[Ticket]:
    return [ticket for read in journal.values() if (ticket := read())]
