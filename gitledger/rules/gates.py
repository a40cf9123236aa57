"""The gates as first released, when a closed gate carried its own words."""

from typing import NamedTuple

from gitledger.format import gates
from gitledger.format.gates import *  # noqa: F403
from gitledger.format.models import Task
from gitledger.format.policy import Policy
from gitledger.wording import steps


class Closed(NamedTuple):  # type: ignore[no-redef]
    gate: int | None
    code: str
    reason: str
    command: str


def closed_gate(task: Task, policy: Policy) -> Closed | None:  # type: ignore[no-redef]
    return _worded(gates.closed_gate(task, policy), task, policy)


def closed_before_claim(task: Task) -> Closed | None:  # type: ignore[no-redef]
    return _worded(gates.closed_before_claim(task), task, Policy())


def _worded(closed: gates.Closed | None, task: Task, policy: Policy) -> Closed | None:
    if closed is None:
        return None
    return Closed._make((*closed, *steps.at_gate(closed.code, task, policy)))
