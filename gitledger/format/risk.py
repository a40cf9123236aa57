"""Impact and approval: how risky a task is, and how far a person's consent reaches."""

import json
from dataclasses import replace

from gitledger import lazy
from gitledger.errors import InputError, Refused
from gitledger.format import limits, paths, proof
from gitledger.format.models import NEEDS_A_PERSON, RISKS, Diff, Hold, Impact, Risk, Task, Undoing, highest
from gitledger.format.policy import Policy
from gitledger.format.state import State
from gitledger.wording import refusals

with lazy.imports():
    import hashlib


def with_impact(task: Task, impact: Impact | None, state: State) -> Task:
    """Record an impact, raised to the policy's floor for the task's paths."""
    policy = state.policy
    floor = policy.floor_over(task.files) if state.version >= 3 else policy.floor_of(task.files)
    by_diff = is_judged_by_diff(task, policy)
    if by_diff and floor in NEEDS_A_PERSON and (impact is None or impact.risk == "UNKNOWN"):
        impact = Impact(floor, "stated", note="policy's floor for its paths")
    if impact is None:
        return task
    if min(impact.symbols or 0, impact.direct or 0) < 0:
        raise InputError("bad_impact", "the number of symbols is negative", "give 0 or more")
    if impact.risk != "UNKNOWN":
        impact = replace(impact, risk=max(impact.risk, floor, key=RISKS.index))
    was_high = task.impact is not None and task.impact.risk in NEEDS_A_PERSON
    is_high = impact.risk in NEEDS_A_PERSON
    # Talking a risk down past the threshold is a person's decision too, so the old consent does not carry over.
    if was_high and not is_high:
        task = replace(task, approval=None, lowerings=(task.lowerings or 0) + 1)
    is_left_to_the_diff = by_diff and impact.source != "stated" and floor not in NEEDS_A_PERSON
    return replace(task, impact=impact, flagged=task.flagged or (is_high and not is_left_to_the_diff))


def under_new_policy(task: Task, old: Policy, state: State) -> Task:
    """When approval moves to landing, a HIGH that was only computed stops holding up the claim."""
    is_only_computed = task.impact is not None and task.impact.source != "stated" and not task.lowerings
    if is_only_computed and (old.approve_at, state.policy.approve_at) == ("claim", "landing"):
        task = replace(task, flagged=False)
    return with_impact(task, task.impact, state)


def with_files(task: Task, files: tuple[str, ...], recomputed: Impact | None, state: State) -> Task:
    """Give the task these paths, and judge its impact again."""
    files = paths.distinct(files)
    if files != task.files:
        limits.check_locks(files)
    if recomputed is None and widens_freely(task, state.policy):
        return replace(task, files=files)
    if recomputed is None and is_computed(task) and not all_within(files, task.files):
        raise Refused("impact_outdated", *refusals.impact_of_other_paths(task), gate=3)
    return with_impact(replace(task, files=files), recomputed or task.impact, state)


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
        floor_of = policy.floor_over if task.approved_by_whole_floors else policy.floor_of
        guarded = tuple(lock for lock in task.files if floor_of((lock,)) in NEEDS_A_PERSON)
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
    """Whether gate 3 leaves the task to gate 7. Once it has done so, a change of policy does not take that back."""
    if policy.approve_at == "landing" or task.undoes:
        return True
    return task.diff is not None and not task.keeps_gate_3


def needs_diff(task: Task, state: State) -> bool:
    """Whether gates 6 and 7 weigh the task's diff."""
    return state.version >= 3 or is_judged_by_diff(task, state.policy)


def judged(task: Task, diff: Diff, changed: tuple[str, ...], state: State) -> Diff:
    """The diff with its impact raised to the floors of the changed files, and with its holds."""
    policy = state.policy
    if state.version < 3:
        return _raised(diff, policy.floor_of(tuple(map(paths.literal, changed))))
    floors = {path: policy.floor_of_file(path) for path in changed}
    diff = _raised(diff, highest(floors.values()))
    others = _risk_holds(task, diff, floors, policy) + _correction_holds(task, diff)
    if task.undoes and diff.is_inverse:
        left = tuple(hold for hold in others if not _was_ordered(hold, diff, task.undoes))
        return replace(diff, holds=left, held_without_trial=bool(left))
    return replace(
        diff,
        holds=proof.holds(task, diff, changed, policy) + others,
        held_without_trial=bool(others or proof.holds(task, replace(diff, trial=None), changed, policy)),
    )


def _correction_holds(task: Task, diff: Diff) -> tuple[Hold, ...]:
    """The edit may have needed no other work, or the agent may have ignored it. Only a person can tell."""
    if diff.change != task.outdated_change:
        return ()
    return (Hold("unchanged", "the task was edited, and this is still the work that was done before that"),)


def _was_ordered(hold: Hold, inverse: Diff, undoes: Undoing) -> bool:
    """Whoever ordered a revert knew what it removes, but not what has come to depend on that since."""
    if hold.code != "impact":
        return hold.code == "floor"
    if inverse.impact.risk in RISKS and undoes.risk in RISKS:
        return RISKS.index(inverse.impact.risk) <= RISKS.index(undoes.risk)
    return inverse.impact.risk == undoes.risk


def _risk_holds(task: Task, diff: Diff, floors: dict[str, Risk], policy: Policy) -> tuple[Hold, ...]:
    if not is_dangerous(diff) or _was_approved_at_gate_3(task, diff.impact, floors, policy):
        return ()
    floor, found = highest(floors.values()), []
    if diff.impact.risk != floor or _has_many_dependants(diff.impact, policy):
        found.append(_impact_hold(diff.impact))
    if floor in NEEDS_A_PERSON:
        files = [path for path in floors if floors[path] in NEEDS_A_PERSON]
        found.append(Hold("floor", f"it changes what has a risk floor: {proof.named(files)}"))
    return tuple(found)


def _raised(diff: Diff, floor: Risk) -> Diff:
    if diff.impact.risk == "UNKNOWN" or RISKS.index(floor) <= RISKS.index(diff.impact.risk):
        return diff
    return replace(diff, impact=replace(diff.impact, risk=floor, note="policy's floor for its paths"))


def _was_approved_at_gate_3(task: Task, impact: Impact, floors: dict[str, Risk], policy: Policy) -> bool:
    """Whether the diff is no worse than what a person agreed to. `floors` has each changed file."""
    given = task.approval
    if given is None or impact.risk == "UNKNOWN" or RISKS.index(impact.risk) > RISKS.index(given.risk):
        return False
    if given.symbols is not None and (impact.symbols or 0) > given.symbols:
        return False
    approved = paths.index_of(given.files + policy.shared_paths)
    # Agreeing to work in `src/` is not agreeing to a new `src/AGENTS.md`.
    named = paths.index_of(filter(policy.names_a_floor, given.files))
    for path, floor in floors.items():
        permitted = named if floor in NEEDS_A_PERSON else approved
        if not permitted.covers(path):
            return False
    return True


def _has_many_dependants(impact: Impact, policy: Policy) -> bool:
    return policy.risk_of(impact.direct or 0, impact.symbols or 0) in NEEDS_A_PERSON


def _impact_hold(impact: Impact) -> Hold:
    detail = f"its impact is {impact.risk}"
    if impact.direct:
        detail += f", with direct dependants: {impact.direct}"
    if impact.note:
        detail += f" ({impact.note})"
    return Hold("impact", detail)


def with_diff(task: Task, diff: Diff, state: State) -> Task:
    if state.version >= 3:
        task = replace(task, keeps_gate_3=not is_judged_by_diff(task, state.policy))
    if task.diff is None or task.diff.change != diff.change:
        task = replace(task, diff_approval=None)
    else:
        diff = _with_earlier_risk(diff, task.diff)
    if state.version < 3:
        return replace(task, diff=diff)
    if proof.is_trusted(task, diff, state.policy):
        diff = replace(diff, holds=())
    return proof.with_level(replace(task, diff=diff))


def _with_earlier_risk(diff: Diff, earlier: Diff) -> Diff:
    """A change whose risk once needed a person goes on needing one, whatever a later analysis finds."""
    kept = tuple(hold for hold in holds_of(earlier) if hold.code in proof.OF_RISK)
    if not kept or any(hold.code in proof.OF_RISK for hold in holds_of(diff)):
        return diff
    if diff.holds is None:
        return replace(diff, impact=earlier.impact, holds=earlier.holds)
    return replace(diff, impact=earlier.impact, holds=diff.holds + kept)


def is_dangerous(diff: Diff) -> bool:
    return diff.impact.risk in (*NEEDS_A_PERSON, "UNKNOWN")


def holds_of(diff: Diff | None) -> tuple[Hold, ...]:
    """Why a person must see the diff, whether or not one has. Format 2 went by its risk alone."""
    if diff is None:
        return ()
    if diff.holds is not None:
        return diff.holds
    return (_impact_hold(diff.impact),) if is_dangerous(diff) else ()


def diff_wants_approval(task: Task) -> bool:
    return bool(holds_of(task.diff)) and not diff_is_approved(task)


def is_held(task: Task) -> bool:
    """Whether a person must decide before it lands."""
    return diff_wants_approval(task) or bool(task.comments)


def open_holds(task: Task) -> tuple[Hold, ...]:
    """Those that nobody has settled."""
    if diff_wants_approval(task):
        return comment_holds(task) + holds_of(task.diff)
    return comment_holds(task)


def comment_holds(task: Task) -> tuple[Hold, ...]:
    return tuple(Hold("commented", f"{comment.by}: {comment.text}") for comment in task.comments)


def diff_is_approved(task: Task) -> bool:
    """An approval outlasts a hold that goes away, and not one that is new."""
    given = task.diff_approval
    if given is None or given.digest != _diff_digest(task, given.holds):
        return False
    settled = proof.OF_RISK if given.holds is None else given.holds
    return set(hold_names(task.diff) or ()).issubset(settled)


def hold_names(diff: Diff | None) -> tuple[str, ...] | None:
    if diff is None or diff.holds is None:
        return None
    return tuple(sorted(set(map(proof.name_of, diff.holds))))


def waits_differently(task: Task, after: Task) -> bool:
    """Whether a newer diff is another change, or needs a person where the recorded one did not."""
    return (diff_digest(task), diff_wants_approval(task)) != (diff_digest(after), diff_wants_approval(after))


def diff_digest(task: Task) -> str:
    """A short name for the diff, the holds and the comments that a person is asked to approve."""
    said = tuple(f"commented {comment.source}" for comment in task.comments)
    return _diff_digest(task, (hold_names(task.diff) or ()) + said)


def digest_without_comments(task: Task) -> str:
    """An approval that names this settles no comment."""
    return _diff_digest(task, hold_names(task.diff))


def _diff_digest(task: Task, holds: tuple[str, ...] | None) -> str:
    """Sending the task back ends a person's consent."""
    returns = task.returned.count if task.returned else 0
    subject = ["diff", task.id, task.issue, task.diff and task.diff.change, returns, *(holds or ())]
    return hashlib.sha256(json.dumps(subject).encode()).hexdigest()[:16]


def all_within(locks: tuple[str, ...], wider: tuple[str, ...]) -> bool:
    """Whether none of the locks reaches further than those in `wider`."""
    new = set(locks).difference(wider)
    return not new or all(map(paths.index_of(wider).includes, sorted(new)))
