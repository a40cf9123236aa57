"""What a command says about its effects. It comes from the tickets on disk, never from a default."""

from typing import Any, NamedTuple

from gitledger.errors import Failed, OutcomeUnknown, PolarisError, Refused
from gitledger.text import redact
from gitledger.tickets.journal import Journal, tickets_of
from gitledger.tickets.ticket import Ticket


class Terminated(BaseException):
    """Raised in the main thread on SIGTERM, as `KeyboardInterrupt` is on Ctrl-C."""


class Report(NamedTuple):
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
