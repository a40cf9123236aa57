"""Impact and approval: how risky a task is, and how far a person's consent reaches."""

import hashlib
import json
from dataclasses import replace

from gitledger.errors import InputError, Refused
from gitledger.format import limits, paths
from gitledger.format.models import RISKS, Impact, Risk, Task
from gitledger.format.policy import Policy
from gitledger.wording import refusals

_NEEDS_A_PERSON: tuple[Risk, ...] = ("HIGH", "CRITICAL")


def with_impact(task: Task, impact: Impact | None, policy: Policy) -> Task:
    """Record an impact, raised to the policy's floor for the task's paths."""
    if impact is None:
        return task
    if min(impact.symbols or 0, impact.direct or 0) < 0:
        raise InputError("bad_impact", "the number of symbols is negative", "give 0 or more")
    if impact.risk != "UNKNOWN":
        impact = replace(impact, risk=max(impact.risk, policy.floor_of(task.files), key=RISKS.index))
    was_high = task.impact is not None and task.impact.risk in _NEEDS_A_PERSON
    is_high = impact.risk in _NEEDS_A_PERSON
    # Talking a risk down past the threshold is a person's decision too, so the old consent does not carry over.
    if was_high and not is_high:
        task = replace(task, approval=None, lowerings=(task.lowerings or 0) + 1)
    return replace(task, impact=impact, flagged=task.flagged or is_high)


def with_files(task: Task, files: tuple[str, ...], recomputed: Impact | None, policy: Policy) -> Task:
    """Give the task these paths, and judge its impact again."""
    files = paths.distinct(files)
    if files != task.files:
        limits.check_locks(files)
    if recomputed is None and is_computed(task) and not all_within(files, task.files):
        raise Refused("impact_outdated", *refusals.impact_of_other_paths(task), gate=3)
    return with_impact(replace(task, files=files), recomputed or task.impact, policy)


def is_computed(task: Task) -> bool:
    return task.impact is not None and task.impact.source == "auto"


def is_known(task: Task) -> bool:
    return task.impact is not None and task.impact.risk != "UNKNOWN"


def wants_approval(task: Task) -> bool:
    if not task.flagged or task.impact is None or task.impact.risk == "UNKNOWN":
        return False
    given = task.approval
    return (
        given is None
        or RISKS.index(task.impact.risk) > RISKS.index(given.risk)
        or (task.impact.symbols or 0) > (given.symbols or 0)
        or not all_within(task.files, given.files)
    )


def digest(task: Task) -> str | None:
    """A short name for exactly what a person is asked to approve."""
    if task.impact is None:
        return None
    locks = sorted(map(paths.fold, task.files))
    subject = [task.id, task.issue, task.impact.risk, task.impact.symbols, locks, task.lowerings]
    return hashlib.sha256(json.dumps(subject).encode()).hexdigest()[:16]


def all_within(locks: tuple[str, ...], wider: tuple[str, ...]) -> bool:
    """Whether none of the locks reaches further than those in `wider`."""
    new = set(locks).difference(wider)
    return not new or all(map(paths.index_of(wider).includes, sorted(new)))
