"""The tickets of the running command, and the report of its effects that is built from them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from gitledger.errors import Failed, OutcomeUnknown, PolarisError, Refused
from gitledger.text import redact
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


def remember(ticket: Ticket) -> None:
    """A settled ticket never changes, and its file may be pruned before a long command reports."""
    if ticket.is_settled and ticket.id in (_current.get() or {}):
        record(ticket.id, lambda: ticket)


def forget(operation: str) -> None:
    if (journal := _current.get()) is not None:
        journal.pop(operation, None)


def condense() -> None:
    """For a command that runs for weeks: keep only the open tickets, and the last change that was made."""
    journal = _current.get() or {}
    settled = [ticket for ticket in tickets_of(journal) if ticket.state in ("SUCCEEDED", "REJECTED")]
    last = [ticket.id for ticket in settled if ticket.state == "SUCCEEDED"][-1:]
    for ticket in settled:
        if ticket.id not in last:
            del journal[ticket.id]


def tickets_of(journal: Journal) -> list[Ticket]:
    return [ticket for read in journal.values() if (ticket := read())]


class Terminated(BaseException):
    """Raised in the main thread on SIGTERM, as `KeyboardInterrupt` is on Ctrl-C."""


class Report(NamedTuple):
    """What a command says about its effects. It comes from the tickets on disk, never from a default."""

    effect_dispatched: bool | None
    tickets: list[dict[str, Any]]
    error: PolarisError | None = None

    @property
    def exit_code(self) -> int:
        return self.error.exit_code if self.error else 0

    def as_json(self) -> dict[str, Any]:
        operations = [{"id": ticket["id"], "state": ticket["state"]} for ticket in self.tickets]
        unsettled = [each for each in operations if each["state"] in ("ADMISSION_UNKNOWN", "ADMITTED", "UNKNOWN")]
        return {
            "ok": self.error is None,
            "effect_dispatched": self.effect_dispatched,
            "operation": (unsettled or operations)[-1] if operations else None,
            **({"operations": operations[-100:]} if len(operations) > 1 else {}),
            **({"error": self.error.as_json()} if self.error else {}),
        }


def report(journal: Journal, exception: BaseException | None = None, *, foreseen: bool = False) -> Report:
    """`foreseen` says that the command ran to its end, and `exception` is the verdict that it chose."""
    tickets = tickets_of(journal)
    shown = [ticket.as_json() for ticket in tickets]
    if exception is None:
        return Report(_effect(tickets), shown)
    error = _as_error(exception)
    if isinstance(error, OutcomeUnknown):
        return Report(None, [*shown, *filter(None, [error.details.get("ticket")])], error)
    if not tickets:
        return Report(False, [], error)
    # A refusal is a verdict, and so is a ticket's own answer. Any other exception could have come at any point.
    all_known = all(ticket.state not in ("ADMISSION_UNKNOWN", "UNKNOWN") for ticket in tickets)
    if all_known and (foreseen or isinstance(error, Refused) or error.operation in journal):
        effect = _effect(tickets)
        if effect is False or not isinstance(error, Failed):
            return Report(effect, shown, error)
    return Report(None, shown, _unknown(error, tickets))


def _effect(tickets: list[Ticket]) -> bool | None:
    states = {ticket.state for ticket in tickets}
    if states & {"SUCCEEDED", "ADMITTED"}:
        return True
    return False if states <= {"REJECTED"} else None


def _unknown(error: PolarisError, tickets: list[Ticket]) -> OutcomeUnknown:
    states = ", ".join(f"{ticket.summary or ticket.id} is {ticket.state}" for ticket in tickets[-3:])
    message = f"{error.message}; by then a change may have gone out ({states})"
    details = {**error.details, "cause": error.code}
    return OutcomeUnknown(
        "outcome_unknown", message, "git polaris recover", gate=error.gate, details=details, rows=error.rows
    )


def _as_error(exception: BaseException) -> PolarisError:
    if isinstance(exception, PolarisError):
        return exception
    if isinstance(exception, KeyboardInterrupt | Terminated):
        return Failed("interrupted", "interrupted", "run the command again")
    if isinstance(exception, OSError):
        return Failed(
            "system_error", redact(str(exception)), "check the disk and the file's permissions, then try again"
        )
    message = redact(f"unexpected {type(exception).__name__}: {exception}")
    return Failed("internal_error", message, "this is a bug; POLARIS_DEBUG=1 shows where")
