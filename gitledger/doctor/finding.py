"""What one check found."""

from dataclasses import dataclass
from typing import Literal

from gitledger.errors import PolarisError


@dataclass(frozen=True)
class Diagnosis:
    check: str
    status: Literal["ok", "warning", "problem", "unknown"]
    """`unknown` is a check that could not be made, which is never shown as passed."""
    message: str
    fix: str | None = None


def problem_from(check: str, error: PolarisError) -> Diagnosis:
    # Elsewhere, the next step is often to run this very command.
    fix = error.hint if error.hint and "doctor" not in error.hint else "mend what the message names, then try again"
    return Diagnosis(check, "problem", error.message, fix)
