"""The tickets of the command that is running, from which its report is built."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from gitledger.tickets.ticket import Ticket

Journal = dict[str, Callable[[], Ticket | None]]
"""Each operation id, with a way to read its ticket from disk afresh."""

_current: ContextVar[Journal | None] = ContextVar("journal", default=None)


@contextmanager
def recording() -> Iterator[Journal]:
    """Collect the tickets that this thread issues."""
    journal: Journal = {}
    token = _current.set(journal)
    try:
        yield journal
    finally:
        _current.reset(token)


def record(operation: str, read: Callable[[], Ticket | None]) -> None:
    if (journal := _current.get()) is not None:
        journal[operation] = read


def forget(operation: str) -> None:
    if (journal := _current.get()) is not None:
        journal.pop(operation, None)


def tickets_of(journal: Journal) -> list[Ticket]:
    return [ticket for read in journal.values() if (ticket := read())]
