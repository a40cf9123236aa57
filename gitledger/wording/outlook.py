"""For a cause that holds up many tasks: the reason, and one command for them all."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from gitledger.wording.steps import NextStep

if TYPE_CHECKING:
    from gitledger.format.policy import Policy

_PREPARED = {
    "no_issue": NextStep("no issue; to create them", "git polaris prepare --issues"),
    "blank_description": NextStep("no description or title; to use one for the other", "git polaris prepare --titles"),
    "dependency_cancelled": NextStep("a cancelled dependency; to drop it", "git polaris prepare --drop-cancelled"),
    "dependency_not_done": NextStep("other tasks come first; to see the order", "git polaris dag"),
    "no_impact": NextStep("no impact; to compute it", "git polaris prepare --impacts"),
}


def for_many(code: str, tasks: Sequence[str], policy: Policy) -> NextStep | None:
    key = " --key PATH" if policy.approver_keys else ""
    match code:
        case "no_paths" | "unknown_impact" if policy.approve_at != "landing":
            what = "no paths to compute an impact from" if code == "no_paths" else "an unknown impact"
            return NextStep(f"{what}; to judge finished diffs instead", f"git polaris init --unattended{key}")
        case "approval_needed":
            return NextStep("a risk that a person must approve", f"git polaris approve {' '.join(tasks)}{key}")
        case "parked":
            return NextStep("parked; to let them start", f"git polaris unpark {' '.join(tasks)}")
    return _PREPARED.get(code)
