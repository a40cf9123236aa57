"""What the detector found."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from gitledger.errors import Refused
from gitledger.text import count, printable, redact


@dataclass(frozen=True)
class Change:
    field: str
    """What kind of state changed: `HEAD`, `local-config`, `hooks`, `pushes` and so on."""
    what: str
    command: str | None = None
    """The agent's git command that did it, where that is known. Values and messages are left out of it."""
    undo: str | None = None
    stops: bool = True

    def as_note(self) -> "Change":
        return replace(self, stops=False, undo=None)

    def as_json(self) -> dict[str, str | None]:
        return {name: text and redact(text) for name, text in asdict(self).items() if name != "stops"}


@dataclass(frozen=True)
class Verdict:
    changes: tuple[Change, ...] = ()
    """What stops the run."""
    notes: tuple[Change, ...] = ()
    """What changed too, but is not known to be the agent's doing or is allowed."""
    traced: int = 0
    """How many git commands the agent was seen to run. 0 can mean that it was started without `Run.env`."""

    @property
    def ok(self) -> bool:
        return not self.changes

    @property
    def fields(self) -> list[str]:
        return list(dict.fromkeys(change.field for change in self.changes))

    @property
    def summary(self) -> str:
        """One line, fit to be the reason for parking a task."""
        if self.ok:
            return "the git state is as it should be"
        first, *rest = self.changes
        more = f", and {count(len(rest), 'more change')}" if rest else ""
        return printable(redact(f"the git state changed ({', '.join(self.fields)}): {first.what}{more}"))

    def as_json(self) -> dict[str, Any]:
        return {
            "fields": self.fields,
            "changes": [change.as_json() for change in self.changes],
            "notes": [note.as_json() for note in self.notes],
            "traced": self.traced,
        }

    def refusal(self) -> Refused:
        """The error for a verdict that is not `ok`."""
        hint = "nothing was undone: look at each change, and undo those that you did not want"
        return Refused("git_state_changed", self.summary, hint, details=self.as_json())
