"""The nine gates. Each function returns when its gate is open, and raises `Refused` when it is not."""

from collections.abc import Collection
from typing import NamedTuple

from gitledger.errors import Refused
from gitledger.format import branches, permits, risk
from gitledger.format.facts import ClosingFact, IssueFact, MergeFact, PullFact
from gitledger.format.leases import Leases
from gitledger.format.models import FINISHED, Holding, Task
from gitledger.format.policy import Policy
from gitledger.format.state import State
from gitledger.text import count

_ISSUE_FAULTS = {
    "closed": "is closed",
    "missing": "does not exist, or the token cannot see it",
    "deleted": "was deleted",
    "transferred": "was transferred to another repository",
    "pull_request": "is a pull request, not an issue",
}


class Closed(NamedTuple):
    """What a task waits at, and the command that moves it on."""

    gate: int | None
    code: str
    reason: str
    command: str


def closed_gate(task: Task, policy: Policy) -> Closed | None:
    """The lowest gate that the task's record does not show as passed."""
    name = task.id
    if task.state in FINISHED:
        return None
    if task.state == "parked":
        return Closed(None, "parked", f"is parked: {task.reason}", f"git polaris unpark {name}")
    if task.state == "merged":
        return Closed(8, "issue_open", "is merged, but its issue is not yet closed", f"git polaris merge {name}")
    if early := closed_before_claim(task):
        return early
    if task.claim is None:
        return Closed(4, "not_claimed", "is not claimed", f"git polaris assign {name}")
    if task.branch is None:
        branch = branches.suggest(policy.branch_patterns, task.issue, task.title)
        return Closed(5, "no_branch", "has no branch", f"git polaris branch {name} {branch}")
    if task.pr is None:
        create = " --create" if policy.forge == "github" else ""
        return Closed(6, "no_pull_request", "has no pull request", f"git polaris pr {name}{create}")
    if policy.require_review and policy.forge == "git" and task.pr.reviewed_head is None:
        return Closed(7, "review_needed", "needs a person's review", f"git polaris review {name}")
    return Closed(7, "not_merged", "is not merged", f"git polaris merge {name} --integrate")


def closed_before_claim(task: Task) -> Closed | None:
    """Gates 0 to 3, which the task's own record decides."""
    name = task.id
    if task.issue is None:
        return Closed(0, "no_issue", "has no issue", f"git polaris edit {name} --issue NUMBER")
    for part, text in (("title", task.title), ("description", task.description)):
        if not text.strip():
            return Closed(1, "blank_description", f"has no {part}", f"git polaris edit {name} --{part} TEXT")
    if task.stranded_by:
        live = " ".join(other for other in task.depends_on if other not in task.stranded_by)
        command = f"git polaris edit {name} " + (f"--depends-on {live}" if live else "--no-depends-on")
        return Closed(2, "dependency_not_done", f"waits for {task.stranded_by[0]}, which was cancelled", command)
    if task.waiting_on:
        reason = f"waits for {', '.join(task.waiting_on[:10])}"
        return Closed(2, "dependency_not_done", reason, f"git polaris status {task.waiting_on[0]}")
    if task.impact is None:
        return Closed(3, "no_impact", "has no recorded impact", f"git polaris impact {name} --auto")
    if not risk.is_known(task):
        reason = f"has an unknown impact ({task.impact.note or 'it could not be analysed'})"
        return Closed(3, "unknown_impact", reason, f"git polaris impact {name} --risk RISK")
    if risk.wants_approval(task):
        what = f"{task.impact.risk} risk" if task.impact.risk in ("HIGH", "CRITICAL") else "lowered risk"
        return Closed(3, "approval_needed", f"needs a person's approval of its {what}", f"git polaris approve {name}")
    return None


def has_reached(task: Task, gate: int, policy: Policy) -> None:
    """Every gate below `gate` is open, so none is skipped."""
    is_unfinished(task)
    closed = closed_gate(task, policy)
    if closed and (closed.gate is None or closed.gate < gate):
        raise Refused(closed.code, f"{task.id} {closed.reason}", closed.command, gate=closed.gate)


def is_unfinished(task: Task) -> None:
    if task.state in FINISHED:
        raise Refused("finished", f"{task.id} is {task.state}", "git polaris dispatchable")


def is_unmerged(task: Task) -> None:
    is_unfinished(task)
    if task.state == "merged":
        raise Refused("merged", f"{task.id} is merged", f"git polaris merge {task.id}")


def issue_is_free(state: State, issue: int, fact: IssueFact | None) -> None:
    """Gate 0. On the git forge the ledger is the tracker, so there is no outside fact to check."""
    if state.policy.forge != "git":
        if fact is None or fact.number != issue:
            raise Refused("issue_unchecked", f"issue #{issue} was not checked on the forge", "try again", gate=0)
        if fact.state != "open":
            message = f"#{issue} {_ISSUE_FAULTS[fact.state]}" + (f" ({fact.url})" if fact.url else "")
            raise Refused(
                f"issue_{fact.state}", message, "git polaris register --issue NUMBER, with an open issue", gate=0
            )
    other = state.task_of_issue(issue)
    if other and other.state not in FINISHED:
        message = f"issue #{issue} already has a live task, {other.id}"
        raise Refused("issue_taken", message, f"git polaris status {other.id}", gate=0, details={"task": other.id})


def obstacles(state: State, task: Task) -> list[tuple[str, Holding]]:
    """Each path of the task that another task's lock is in the way of."""
    pairs = ((lock, holding) for lock in task.files for _, holding in state.lock_index.conflicting(lock))
    return list({(lock, held.task): (lock, held) for lock, held in pairs if held.task != task.id}.values())


def task_is_unclaimed(state: State, task: Task, leases: Leases, taken_over: Collection[str]) -> None:
    """Gate 4, for the task itself."""
    holding = state.holding(task.id)
    if holding and task.id not in taken_over:
        held: list[str | None] = [*holding.files] or [None]
        raise Refused(
            "already_claimed",
            f"{task.id} is held by {holding.claim}",
            "git polaris assign --next",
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
        holders = ", ".join(dict.fromkeys(f"{holding.task} ({holding.claim})" for _, holding in held[:5]))
        wait = f"git polaris assign {task.id} --wait 300, or git polaris assign --next"
        raise Refused(
            "lock_conflict",
            f"{task.id} needs {count(number, 'path')} that {'is' if number == 1 else 'are'} held by {holders}",
            "go on without them, or try again when git polaris locks shows them free" if task.claim else wait,
            gate=4,
            details={"conflicts": [leases.conflict(path, holding) for path, holding in held]},
            rows=[leases.row(path, holding) for path, holding in held],
        )


def branch_names_the_issue(state: State, task: Task, name: str) -> None:
    """Gate 5."""
    policy = state.policy
    issue = branches.issue_in(policy.branch_patterns, name)
    if not branches.is_valid_name(name) or not branches.matches(policy.branch_patterns, name) or name == policy.base:
        fault = f"matches none of {', '.join(policy.branch_patterns)}"
    elif issue not in (None, task.issue):
        fault = f"carries issue #{issue}, but {task.id} is for issue #{task.issue}"
    elif issue is None and (owners := [t.id for t in state.open_tasks() if t.branch == name and t.id != task.id]):
        fault = f"belongs to {owners[0]}"
    else:
        return
    hint = f"git polaris branch {task.id} {branches.suggest(policy.branch_patterns, task.issue, task.title)}"
    raise Refused("bad_branch_name", f"the branch {name} {fault}", hint, gate=5)


def pull_request_fits(state: State, task: Task, pull: PullFact, leases: Leases) -> None:
    """Gate 6."""
    subject = f"pull request #{pull.number}" if pull.number else f"the branch {pull.branch}"
    faults = {
        "pull_from_fork": pull.from_fork and "comes from another repository",
        "wrong_branch": pull.branch != task.branch and f"comes from {pull.branch}, not from {task.branch}",
        "wrong_base": pull.base != state.policy.base and f"targets {pull.base}, not {state.policy.base}",
        "pull_closed": pull.state == "closed" and "was closed without being merged",
        "no_commits": pull.commits < 1 and f"has no commits of its own: {pull.base} has them all",
    }
    for code, fault in faults.items():
        if fault:
            hint = f"commit to {task.branch} (an empty commit, if its work is merged already) and push it"
            hint = f"{hint if code == 'no_commits' else 'open the right pull request'}, then git polaris pr {task.id}"
            raise Refused(code, f"{subject} {fault}", hint, gate=6)
    head_is_its_own(state, task, pull.head, gate=6)
    if found := permits.trespasses(state, task.id, pull.paths):
        raise permits.trespass_refusal(subject, task.id, found, leases, gate=6)


def head_is_its_own(state: State, task: Task, head: str, gate: int) -> None:
    """One merge finishes one task, though its branch may outlive it."""
    if earlier := state.task_that_merged(head):
        message = f"{task.branch} has no commits of its own: {head[:12]} was merged for {earlier.id}"
        raise Refused("no_commits", message, f"git polaris branch {task.id} NAME, with a new branch", gate=gate)


def head_may_land(state: State, task: Task, merge: MergeFact, leases: Leases) -> None:
    """Gate 7's conditions on the head, which `merge --integrate` also checks before it merges."""
    head_is_its_own(state, task, merge.head, gate=7)
    if found := permits.trespasses(state, task.id, merge.paths):
        refusal = permits.trespass_refusal(f"the branch {task.branch}", task.id, found, leases, gate=7)
        if merge.commit and refusal.code == "lock_conflict":
            refusal.hint = (
                f"it is merged already, so tell the holders; when they are done, git polaris lock {task.id} PATH"
            )
        raise refusal
    reviewed = merge.reviewed_by or (task.pr and task.pr.reviewed_head == merge.head)
    if state.policy.require_review and not reviewed:
        message = f"policy asks for someone else's approving review of {merge.head[:12]}, and there is none"
        hint = (
            f"git polaris review {task.id}" if state.policy.forge == "git" else "ask for a review on the pull request"
        )
        raise Refused("review_needed", message, hint, gate=7)


def is_merged(state: State, task: Task, merge: MergeFact, leases: Leases) -> None:
    """Gate 7."""
    if merge.commit is None:
        message = f"{task.branch} is not merged into {state.policy.base}" + (f": {merge.note}" if merge.note else "")
        raise Refused("not_merged", message, f"git polaris merge {task.id} --integrate", gate=7)
    head_may_land(state, task, merge, leases)


def issue_is_closed(task: Task, closing: ClosingFact) -> None:
    """Gate 8."""
    if not closing.issue_closed:
        raise Refused("issue_open", f"issue #{task.issue} is still open", f"git polaris merge {task.id}", gate=8)
