"""The nine gates. Each function returns when its gate is open, and raises `Refused` when it is not."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from gitledger.errors import Refused
from gitledger.format import branches, risk, unicode
from gitledger.format.leases import Leases
from gitledger.format.models import FINISHED, ClosingFact, Diff, Holding, IssueFact, MergeFact, PullFact, Task
from gitledger.format.paths import as_lock, index_of, literal
from gitledger.format.policy import Policy
from gitledger.format.state import State
from gitledger.wording import refusals

# Which paths a branch may change. The hooks, CI and gates 6 and 7 all ask here.


class Trespass(NamedTuple):
    path: str
    holder: Holding | None
    """`None` when nobody locked the path."""


def trespasses(state: State, task: str | None, changed: Iterable[str]) -> list[Trespass]:
    """The changed paths that another task holds; and, for a task's branch, those that it has not locked."""
    shared = index_of(state.policy.shared_paths)
    held = state.holding(task) if task else None
    own = index_of(held.files + held.freed if held else ())
    found = []
    for path in sorted(changed):
        if own.covers(path) or state.never_locked.covers(path):
            continue
        others = [holding for holding in state.lock_index.owners_in_the_way(literal(path)) if holding.task != task]
        if others:
            found.append(Trespass(path, others[0]))
        elif task and not shared.covers(path):
            found.append(Trespass(path, None))
    return found


def trespass_refusal(subject: str, task: str | None, found: list[Trespass], leases: Leases, gate: int) -> Refused:
    conflicts = [leases.conflict(path, holder) for path, holder in found if holder]
    unlocked = [path for path, holder in found if not holder]
    paths = [path for path, _ in found]
    return Refused(
        "lock_conflict" if conflicts else "path_not_locked",
        *refusals.trespass(subject, task, paths, [as_lock(path) for path in unlocked], any_held=bool(conflicts)),
        gate=gate,
        details={"conflicts": conflicts, "unlocked": unlocked, "paths": paths},
        rows=[leases.row(path, holder) if holder else [path, "not locked"] for path, holder in found],
    )


_DEFAULTS = Policy()


# The gates.


class Closed(NamedTuple):
    gate: int | None
    code: str


def closed_gate(task: Task, policy: Policy) -> Closed | None:
    """The lowest gate that the task's record does not show as passed."""
    if task.state in FINISHED:
        return None
    if task.state == "parked":
        return Closed(None, "parked")
    if task.state == "merged":
        return Closed(8, "issue_open")
    if early := closed_before_claim(task, policy):
        return early
    if task.claim is None:
        return Closed(4, "not_claimed")
    if task.branch is None:
        return Closed(5, "no_branch")
    if task.pr is None:
        return Closed(6, "no_pull_request")
    if risk.is_held(task):
        return Closed(7, "approval_needed")
    if ledger_holds_reviews(policy) and task.pr.reviewed_head is None:
        return Closed(7, "review_needed")
    return Closed(7, "not_merged")


def closed_before_claim(task: Task, policy: Policy = _DEFAULTS) -> Closed | None:
    """Gates 0 to 3, which the task's own record decides."""
    if task.issue is None:
        return Closed(0, "no_issue")
    if unicode.is_blank(task.title) or unicode.is_blank(task.description):
        return Closed(1, "blank_description")
    if task.stranded_by or task.waiting_on:
        return Closed(2, "dependency_not_done")
    if risk.is_judged_by_diff(task, policy) and not task.flagged:
        return None
    if task.impact is None:
        return Closed(3, "no_impact")
    if not risk.is_known(task):
        return Closed(3, "unknown_impact")
    if risk.wants_approval(task, policy):
        return Closed(3, "approval_needed")
    return None


def ledger_holds_reviews(policy: Policy) -> bool:
    """A review is required, and there is no hosted forge to give it on."""
    return policy.require_review and not policy.forge_traits.keeps_pulls


def has_reached(task: Task, gate: int, policy: Policy) -> None:
    """Every gate below `gate` is open, so none is skipped."""
    is_unfinished(task)
    closed = closed_gate(task, policy)
    if closed and (closed.gate is None or closed.gate < gate):
        raise Refused(closed.code, *refusals.gate_closed(closed.code, task, policy), gate=closed.gate)


def is_unfinished(task: Task) -> None:
    if task.state in FINISHED:
        raise Refused("finished", *refusals.finished(task))


def is_unmerged(task: Task) -> None:
    is_unfinished(task)
    if task.state == "merged":
        raise Refused("merged", *refusals.merged(task))


def issue_is_free(state: State, issue: int, fact: IssueFact | None) -> None:
    """Gate 0. On the git forge the ledger is the tracker, so there is no outside fact to check."""
    if state.policy.forge_traits.keeps_issues:
        if fact is None or fact.number != issue:
            raise Refused("issue_unchecked", *refusals.issue_unchecked(issue), gate=0)
        if fact.state != "open":
            raise Refused(f"issue_{fact.state}", *refusals.issue_not_open(fact), gate=0)
    other = state.task_of_issue(issue)
    if other and other.state not in FINISHED:
        raise Refused("issue_taken", *refusals.issue_taken(issue, other), gate=0, details={"task": other.id})


def obstacles(state: State, task: Task) -> list[tuple[str, Holding]]:
    """Each path of the task that another task's lock is in the way of."""
    if state.lock_index.is_empty:
        return []
    in_the_way = state.lock_index.owners_in_the_way
    own = state.holding(task.id)
    wanted = [lock for lock in state.locks(task) if not (own and lock in own.freed)]
    return [(lock, held) for lock in wanted for held in in_the_way(lock) if held.task != task.id]


def task_is_unclaimed(state: State, task: Task, leases: Leases, taken_over: Collection[str]) -> None:
    """Gate 4, for the task itself."""
    holding = state.holding(task.id)
    if holding and task.id not in taken_over:
        held: list[str | None] = [*holding.files] or [None]
        raise Refused(
            "already_claimed",
            *refusals.already_claimed(holding),
            gate=4,
            details={
                "holder": leases.conflict(None, holding),
                "conflicts": [leases.conflict(p, holding) for p in held],
            },
            rows=[leases.row(path, holding) for path in held],
        )


def paths_are_free(state: State, task: Task, leases: Leases, taken_over: Collection[str]) -> None:
    """Gate 4, for its paths: all are taken, or none."""
    held = [(path, holding) for path, holding in obstacles(state, task) if holding.task not in taken_over]
    if held:
        number = len({path for path, _ in held})
        holdings = {holding.task: holding for _, holding in held}
        raise Refused(
            "lock_conflict",
            *refusals.paths_held(task, number, list(holdings.values())),
            gate=4,
            details={"conflicts": [leases.conflict(path, holding) for path, holding in held]},
            rows=[leases.row(path, holding) for path, holding in held],
        )


def branch_names_the_issue(state: State, task: Task, name: str) -> None:
    """Gate 5."""
    policy = state.policy
    issue = branches.issue_in(policy.branch_patterns, name)
    if not branches.is_valid_name(name) or not branches.matches(policy.branch_patterns, name) or name == policy.base:
        words = refusals.branch_matches_no_pattern(task, name, policy)
    elif issue not in (None, task.issue):
        words = refusals.branch_of_another_issue(task, name, issue, policy)
    elif issue is None and (owners := [t.id for t in state.open_tasks() if t.branch == name and t.id != task.id]):
        words = refusals.branch_of_another_task(task, name, owners[0])
    else:
        return
    raise Refused("bad_branch_name", *words, gate=5)


def pull_request_fits(state: State, task: Task, pull: PullFact, leases: Leases) -> None:
    """Gate 6."""
    base = state.policy.base
    faults = {
        "pull_from_fork": pull.from_fork,
        "wrong_branch": pull.branch != task.branch,
        "wrong_base": pull.base != base,
        "pull_closed": pull.state == "closed",
        "no_commits": pull.commits < 1,
    }
    for code, is_so in faults.items():
        if is_so:
            raise Refused(code, *refusals.pull_unfit(code, task, pull, base), gate=6)
    head_is_its_own(state, task, pull.head, gate=6)
    returned = task.returned
    if returned and returned.pull.head == pull.head and pull.state == "open" and not returned.is_correction:
        raise Refused("head_returned", *refusals.head_returned(task, pull.head), gate=6)
    if found := trespasses(state, task.id, pull.paths):
        refusal = trespass_refusal(refusals.pull_subject(pull), task.id, found, leases, gate=6)
        if pull.state == "merged":
            refusal.hint = refusals.after_trespass(task, refusal.code, refusal.hint, is_merged=True)
        raise refusal
    acceptance_tests_are_unchanged(task, pull.diff, gate=6)


def acceptance_tests_are_unchanged(task: Task, diff: Diff | None, gate: int) -> None:
    changed = [each.path for each in task.acceptance if diff is None or each not in diff.acceptance]
    if changed:
        words = refusals.acceptance_changed(task, changed)
        raise Refused("acceptance_changed", *words, gate=gate, details={"paths": changed})


def head_is_its_own(state: State, task: Task, head: str, gate: int) -> None:
    """One merge finishes one task, though its branch may outlive it."""
    if earlier := state.task_that_merged(head):
        raise Refused("no_commits", *refusals.head_merged_before(task, head, earlier), gate=gate)


def head_may_land(state: State, task: Task, merge: MergeFact, leases: Leases) -> None:
    """Gate 7's conditions on the head, which a landing also checks before it merges."""
    head_is_its_own(state, task, merge.head, gate=7)
    if found := trespasses(state, task.id, merge.paths):
        refusal = trespass_refusal(f"the branch {task.branch}", task.id, found, leases, gate=7)
        refusal.hint = refusals.after_trespass(task, refusal.code, refusal.hint, bool(merge.commit))
        raise refusal
    diff_is_harmless_or_approved(state, task, merge)
    # A comment stops a merge. It does not stop the record of one that a person has made.
    if task.comments and merge.commit is None:
        raise held(task, state.policy)
    reviewed = merge.reviewed_by or (task.pr and task.pr.reviewed_head == merge.head)
    if state.policy.require_review and not reviewed:
        message, hint = refusals.review_needed(task, merge.head, state.policy)
        if merge.commit and state.policy.forge_traits.keeps_pulls:
            hint = refusals.review_after_merge(task)
        raise Refused("review_needed", message, hint, gate=7)


def with_weighed_diff(state: State, task: Task, fact: PullFact | MergeFact, gate: int) -> Task:
    """The task with the fact's diff."""
    if not risk.needs_diff(task, state):
        return task
    if fact.diff is None or fact.diff.head != fact.head:
        raise Refused("diff_not_weighed", *refusals.not_weighed(task, fact.head, gate), gate=gate)
    return risk.with_diff(task, risk.judged(task, fact.diff, fact.paths, state), state)


def diff_is_harmless_or_approved(state: State, task: Task, merge: MergeFact) -> None:
    task = with_weighed_diff(state, task, merge, gate=7)
    acceptance_tests_are_unchanged(task, merge.diff, gate=7)
    if risk.diff_wants_approval(task):
        raise held(task, state.policy)


def held(task: Task, policy: Policy) -> Refused:
    digest = risk.diff_digest(task)
    return Refused("approval_needed", *refusals.not_approved(task, digest, policy), gate=7, details={"digest": digest})


def is_merged(state: State, task: Task, merge: MergeFact, leases: Leases) -> None:
    """Gate 7."""
    if merge.commit is None:
        raise Refused("not_merged", *refusals.not_merged(task, merge, state.policy), gate=7)
    head_may_land(state, task, merge, leases)


def issue_is_closed(task: Task, closing: ClosingFact) -> None:
    """Gate 8."""
    if not closing.issue_closed:
        raise Refused("issue_open", *refusals.issue_open(task), gate=8)
