"""A ticket, and the states that it moves through."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

TICKET_VERSION = 1
TicketState = Literal["ADMISSION_UNKNOWN", "ADMITTED", "SUCCEEDED", "REJECTED", "ABANDONED", "UNKNOWN"]
"""`ABANDONED` was closed by a person with its outcome unknown. `UNKNOWN` is never stored: the file cannot be read."""
SETTLED: tuple[TicketState, ...] = ("SUCCEEDED", "REJECTED", "ABANDONED")


@dataclass(frozen=True)
class Ticket:
    id: str
    """The operation id, which the change itself carries too."""
    state: TicketState
    path: Path
    kind: str = ""
    target: str = ""
    summary: str = ""
    created_at: str = ""
    intent: Any = None
    parent: str | None = None
    """The ledger commit on which this was last pushed. Without one, it has never been sent."""
    evidence: str | None = None
    result: Any = None

    @property
    def is_settled(self) -> bool:
        return self.state in SETTLED

    def as_json(self) -> dict[str, Any]:
        shown = ("id", "state", "kind", "target", "summary", "created_at", "evidence")
        return {name: getattr(self, name) or None for name in shown} | {"path": str(self.path)}

    def encode(self) -> bytes:
        stored = {name: value for name, value in vars(self).items() if name != "path"}
        return json.dumps({"version": TICKET_VERSION, **stored}).encode() + b"\n"


class Finding(NamedTuple):
    """What a reply, or a look at the remote, showed of a ticket's change."""

    state: TicketState
    evidence: str
    result: Any = None


def decode(path: Path, operation: str, content: bytes) -> Ticket:
    """Raises `ValueError` for anything that is not exactly a ticket for this operation."""
    fields = json.loads(content)
    if not isinstance(fields, dict) or fields.pop("version", None) != TICKET_VERSION:
        raise ValueError("not a ticket of a version that this git polaris knows")
    if fields.keys() != Ticket.__dataclass_fields__.keys() - {"path"}:
        raise ValueError("it has the wrong fields")
    ticket = Ticket(path=path, **fields)
    texts = (ticket.kind, ticket.target, ticket.summary, ticket.created_at, ticket.parent or "", ticket.evidence or "")
    if not all(isinstance(text, str) for text in texts) or not isinstance(ticket.intent, dict):
        raise ValueError("a field has the wrong type")
    if ticket.id != operation or ticket.state not in get_args(TicketState)[:-1]:
        raise ValueError("its id or its state is wrong")
    return ticket
