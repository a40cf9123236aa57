"""Rules for a task's finished diff: recording its impact, and a person's approval of it."""

from dataclasses import replace

from gitledger.errors import Refused
from gitledger.format import authority, delivery, risk
from gitledger.format.events import ApproveDiff, Event, RecordDiff
from gitledger.format.lifecycle import save
from gitledger.format.models import Approval
from gitledger.format.state import NextState
from gitledger.wording import refusals


def record_diff(state: NextState, event: Event[RecordDiff]) -> None:
    task = state.task(event.task)
    delivery.in_review(state, task)
    if event.data.follows != (task.diff and task.diff.change):
        raise Refused("head_changed", *refusals.recorded_meanwhile(task), gate=7)
    save(state, risk.with_diff(task, event.data.diff, state), event.time)


def approve_diff(state: NextState, event: Event[ApproveDiff]) -> None:
    task, digest = state.task(event.task), event.data.digest
    delivery.in_review(state, task)
    if task.diff is None or risk.diff_digest(task) != digest:
        raise Refused("approval_outdated", *refusals.another_diff(task, digest), gate=7)
    approver = authority.person(event, state.policy)
    basis, impact = authority.basis_of(event), task.diff.impact
    approval = Approval(approver, basis, digest, impact.risk, impact.symbols)
    save(state, replace(task, diff_approval=approval), event.time)
