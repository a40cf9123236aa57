"""What a landing tells its caller: as it goes, and in the end."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from gitledger.errors import PolarisError, Refused
from gitledger.format.models import Task

FOR_THE_AGENT = ("merge_conflict", "conflict_markers", "acceptance_changed", "check_failed")
"""The codes for which a task is returned to its agent."""
BASE_BUSY = "base_busy"
_FAULTS = (*FOR_THE_AGENT, "checks_required", "paused", "base_checked_out", "push_declined", BASE_BUSY)


class Listener:
    """Subclass it to follow a landing. Its texts are not safe for a terminal."""

    def event(self, task: str | None, text: str) -> None:
        """A step has begun, or the landing waits."""

    def output(self, task: str, lines: Sequence[str]) -> None:
        """What a check has printed."""

    def landed(self, task: Task) -> None:
        """The task is done, by this landing or another."""

    def returned(self, task: Task, why: Refused) -> None:
        """The task has left review. It is as the ledger has it now: back in the queue, or parked."""

    def running(self) -> Collection[str]:
        """The tasks whose runs have not ended here. A landing does not pick them up by itself."""
        return ()


@dataclass
class Outcome:
    landed: list[str] = field(default_factory=list)
    returned: dict[str, PolarisError] = field(default_factory=dict)
    held: dict[str, PolarisError] = field(default_factory=dict)
    """The tasks that stay in review, each with why."""
    flaky: list[str] = field(default_factory=list)
    red_base: Refused | None = None
    has_checks: bool = False
    check_runs: int = 0

    def shortfall(self, named: Sequence[str]) -> PolarisError | None:
        """A task that only waits its turn, or for a person, is none unless it was asked for."""
        if self.returned:
            why = next(iter(self.returned.values()))
            message = f"returned {', '.join(self.returned)}: {why.message}"
            hint = f"git polaris status {next(iter(self.returned))}"
            return Refused(why.code, message, hint, gate=7, details=why.details, rows=why.rows)
        faults = (why for task, why in self.held.items() if task in named or why.code in _FAULTS)
        return self.red_base or next(faults, None)
