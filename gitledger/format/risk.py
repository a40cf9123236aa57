"""Impact and approval: how risky a task is, and how far a person's consent reaches."""

import hashlib
import json
from dataclasses import replace

from gitledger.errors import InputError, Refused
from gitledger.format import limits, paths
from gitledger.format.models import RISKS, Diff, Impact, Risk, Task
from gitledger.format.policy import Policy
from gitledger.wording import refusals

_NEEDS_A_PERSON: tuple[Risk, ...] = ("HIGH", "CRITICAL")


def with_impact(task: Task, impact: Impact | None, policy: Policy) -> Task:
    """Record an impact, raised to the policy's floor for the task's paths."""
    floor, by_diff = policy.floor_of(task.files), is_judged_by_diff(task, policy)
    if by_diff and floor in _NEEDS_A_PERSON and (impact is None or impact.risk == "UNKNOWN"):
        impact = Impact(floor, "stated", note="policy's floor for its paths")
    if impact is None:
        return task
    if min(impact.symbols or 0, impact.direct or 0) < 0:
        raise InputError("bad_impact", "the number of symbols is negative", "give 0 or more")
    if impact.risk != "UNKNOWN":
        impact = replace(impact, risk=max(impact.risk, floor, key=RISKS.index))
    was_high = task.impact is not None and task.impact.risk in _NEEDS_A_PERSON
    is_high = impact.risk in _NEEDS_A_PERSON
    # Talking a risk down past the threshold is a person's decision too, so the old consent does not carry over.
    if was_high and not is_high:
        task = replace(task, approval=None, lowerings=(task.lowerings or 0) + 1)
    is_left_to_the_diff = by_diff and impact.source != "stated" and floor not in _NEEDS_A_PERSON
    return replace(task, impact=impact, flagged=task.flagged or (is_high and not is_left_to_the_diff))


def under_new_policy(task: Task, old: Policy, new: Policy) -> Task:
    """When approval moves to landing, a HIGH that was only computed stops holding up the claim."""
    is_only_computed = task.impact is not None and task.impact.source != "stated" and not task.lowerings
    if is_only_computed and (old.approve_at, new.approve_at) == ("claim", "landing"):
        task = replace(task, flagged=False)
    return with_impact(task, task.impact, new)


def with_files(task: Task, files: tuple[str, ...], recomputed: Impact | None, policy: Policy) -> Task:
    """Give the task these paths, and judge its impact again."""
    files = paths.distinct(files)
    if files != task.files:
        limits.check_locks(files)
    if recomputed is None and widens_freely(task, policy):
        return replace(task, files=files)
    if recomputed is None and is_computed(task) and not all_within(files, task.files):
        raise Refused("impact_outdated", *refusals.impact_of_other_paths(task), gate=3)
    return with_impact(replace(task, files=files), recomputed or task.impact, policy)


def widens_freely(task: Task, policy: Policy) -> bool:
    """Once work has begun, new paths are judged with the diff, floors and all. So a person is asked once."""
    has_begun = task.claim is not None or task.last_claim is not None
    return has_begun and policy.auto_lock and policy.approve_at == "landing"


def is_computed(task: Task) -> bool:
    return task.impact is not None and task.impact.source == "auto"


def is_known(task: Task) -> bool:
    return task.impact is not None and task.impact.risk != "UNKNOWN"


def wants_approval(task: Task, policy: Policy) -> bool:
    if not task.flagged or task.impact is None or task.impact.risk == "UNKNOWN":
        return False
    given = task.approval
    if given and is_judged_by_diff(task, policy):
        # The diff will be weighed, so only a higher statement or a new path under a floor asks again.
        is_higher = task.impact.source == "stated" and RISKS.index(task.impact.risk) > RISKS.index(given.risk)
        guarded = tuple(lock for lock in task.files if policy.floor_of((lock,)) in _NEEDS_A_PERSON)
        return is_higher or not all_within(guarded, given.files)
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


def is_judged_by_diff(task: Task, policy: Policy) -> bool:
    """A task whose diff has been weighed stays so when policy changes, since gate 3 may never have judged it."""
    return policy.approve_at == "landing" or task.diff is not None


def raised_to_floor(impact: Impact, changed: tuple[str, ...], policy: Policy) -> Impact:
    floor = policy.floor_of(tuple(map(paths.as_lock, changed)))
    if impact.risk == "UNKNOWN" or RISKS.index(floor) <= RISKS.index(impact.risk):
        return impact
    return replace(impact, risk=floor, note="policy's floor for its paths")


def with_diff(task: Task, diff: Diff) -> Task:
    """A change that once needed a person goes on needing one, whatever a later analysis finds."""
    if task.diff is None or task.diff.change != diff.change:
        return replace(task, diff=diff, diff_approval=None)
    if is_dangerous(task.diff) and not is_dangerous(diff):
        diff = replace(diff, impact=task.diff.impact)
    return replace(task, diff=diff)


def is_dangerous(diff: Diff) -> bool:
    return diff.impact.risk in (*_NEEDS_A_PERSON, "UNKNOWN")


def diff_wants_approval(task: Task) -> bool:
    if task.diff is None or not is_dangerous(task.diff):
        return False
    return task.diff_approval is None or task.diff_approval.digest != diff_digest(task)


def waits_differently(task: Task, after: Task) -> bool:
    """Whether a newer diff is another change, or needs a person where the recorded one did not."""
    return (diff_digest(task), diff_wants_approval(task)) != (diff_digest(after), diff_wants_approval(after))


def diff_digest(task: Task) -> str:
    """A short name for the diff that a person is asked to approve. Sending the task back ends their consent."""
    returns = task.returned.count if task.returned else 0
    subject = ["diff", task.id, task.issue, task.diff and task.diff.change, returns]
    return hashlib.sha256(json.dumps(subject).encode()).hexdigest()[:16]


def all_within(locks: tuple[str, ...], wider: tuple[str, ...]) -> bool:
    """Whether none of the locks reaches further than those in `wider`."""
    new = set(locks).difference(wider)
    return not new or all(map(paths.index_of(wider).includes, sorted(new)))
