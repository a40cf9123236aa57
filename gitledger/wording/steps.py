"""For each thing that a task can wait for: the reason, and the command that moves it on.

A reason continues a sentence that begins with the task. A word in capitals is a blank to fill in.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from gitledger.text import count, duration, shorten

if TYPE_CHECKING:
    from gitledger.format.models import Hold, Holding, Paused, Stall, Task
    from gitledger.format.policy import Policy


class NextStep(NamedTuple):
    reason: str
    command: str


def at_gate(code: str, task: Task, policy: Policy) -> NextStep:
    """The step for a code of `gates.closed_gate`."""
    name = task.id
    match code:
        case "parked" if task.question:
            asked = shorten(" ".join(task.question.text.split()), 500)
            return NextStep(f"asks: {asked}", f"git polaris answer {name} TEXT{_key(policy)}")
        case "parked":
            return NextStep(f"is parked: {task.reason}", f"git polaris unpark {name}")
        case "no_issue":
            return NextStep("has no issue", f"git polaris edit {name} --issue NUMBER")
        case "blank_description":
            part = "description" if task.title.strip() else "title"
            return NextStep(f"has no {part}", f"git polaris edit {name} --{part} TEXT")
        case "dependency_not_done":
            return _dependencies(task)
        case "no_impact":
            return NextStep("has no recorded impact", f"git polaris impact {name} --auto")
        case "unknown_impact":
            why = (task.impact and task.impact.note) or "it could not be analysed"
            return NextStep(f"has an unknown impact ({why})", f"git polaris impact {name} --risk RISK")
        case "approval_needed":
            return approval(task, policy)
        case "not_claimed":
            return NextStep("is not claimed", f"git polaris assign {name}")
        case "no_branch":
            return no_branch(task, branch_name(policy.branch_patterns, task.issue, task.title))
        case "no_pull_request":
            create = " --create" if policy.forge_traits.keeps_pulls else ""
            return NextStep("has no pull request", f"git polaris pr {name}{create}")
        case "review_needed":
            return NextStep("needs a person's review", f"git polaris review {name}{_key(policy)}")
        case "not_merged":
            return NextStep("is not merged", merging(task, policy))
        case "issue_open":
            return NextStep("is merged, but its issue is not yet closed", f"git polaris merge {name}")
    raise LookupError(f"no step is worded for {code}")


def paths_held(paths: int, holdings: Sequence[Holding]) -> NextStep:
    return NextStep(f"needs {held_paths(paths, holdings)}", f"git polaris status {holdings[0].task}")


def held_paths(paths: int, holdings: Sequence[Holding]) -> str:
    holders = ", ".join(f"{holding.task} ({holding.claim})" for holding in holdings[:5])
    verb = "is" if paths == 1 else "are"
    return f"{count(paths, 'path')} that {verb} held by {holders}"


def gives_way(ahead: Sequence[str]) -> NextStep:
    reason = f"is in line for a path, behind {', '.join(ahead[:5])}"
    return NextStep(reason, f"git polaris status {ahead[0]}")


def lets_land(ahead: Sequence[str]) -> NextStep:
    reason = f"has a conflict to mend, once {', '.join(ahead[:5])} has landed on the same paths"
    return NextStep(reason, f"git polaris status {ahead[0]}")


def offered_only_with(task: Task, tags: Sequence[str]) -> NextStep:
    reason = f"is not claimed, and is offered only with --has {' '.join(tags)}"
    return NextStep(reason, f"git polaris assign {task.id}")


LEVELS = {
    "unchecked": "it is not known to pass any check",
    "checked": "it passes the checks",
    "proved": "it passes the checks, and its tests fail without it",
    "accepted": "it passes the checks, with a person's tests that fail without it",
}


def hold_lines(holds: Iterable[Hold]) -> list[str]:
    lines = []
    for hold in holds:
        lines.append(f"{hold.code}: {hold.detail}")
        if hold.before:
            lines.append(f"  before: {hold.before}")
        if hold.after:
            lines.append(f"  after:  {hold.after}")
    return lines


def diff_approval(task: Task, digest: str, policy: Policy) -> NextStep:
    command = f"git polaris approve {task.id} --digest {digest}{_key(policy)}"
    if task.comments:
        return NextStep(_commented(task), command)
    assert task.diff
    impact = task.diff.impact
    reason = f"needs a person's approval of its {impact.risk} diff"
    if impact.risk == "UNKNOWN":
        reason = f"needs a person's approval of its diff, which could not be analysed ({impact.note})"
    if of_proof := [hold for hold in task.diff.holds or () if hold.code not in ("impact", "floor")]:
        more = f", and {len(of_proof) - 1} more" if len(of_proof) > 1 else ""
        reason = f"needs a person's approval of its diff, held as {of_proof[0].code}: {of_proof[0].detail}{more}"
    reason += f" (git polaris diff {task.id} shows it)"
    if policy.approver_logins and policy.forge_traits.checks_logins:
        reason += f"; an approver may comment '/polaris approve {digest}' on issue #{task.issue}"
    return NextStep(reason, command)


def _commented(task: Task) -> str:
    first, others = task.comments[0], len(task.comments) - 1
    reason = f"is held as commented: {first.by}: {shorten(' '.join(first.text.split()), 200)}"
    if others:
        reason += f", and {others} more"
    return f"{reason} (git polaris diff {task.id} shows every hold; rework hands comments to the agent)"


def left_to_a_worker(task: str) -> NextStep:
    return NextStep("waits for the next free worker", f"git polaris status {task}")


def lease_lapsed(task: Task) -> NextStep:
    reason = f"can be taken over, since the lease of {task.claim} has lapsed"
    return NextStep(reason, f"git polaris assign {task.id}")


def no_branch(task: Task, branch: str) -> NextStep:
    return NextStep("has no branch", f"git polaris branch {task.id} {branch}")


def red_base(base: str, commit: str, failure: str) -> NextStep:
    reason = f"waits for someone to mend {base}, which failed by itself at {commit[:12]}: {failure}"
    return NextStep(reason, "git polaris land")


def reverted(task: Task, commit: str, base: str) -> NextStep:
    reason = f"is done, but {commit[:12]} reverted its work on {base}; if that is to stay so, say why with revert"
    return NextStep(reason, f"git polaris reopen {task.id} --reason TEXT")


def dependency_reverted(task: Task, reverted: Task, successor: Task | None) -> NextStep:
    """`successor` is the task that has its issue now."""
    reason = f"waits for {reverted.id}, which was reverted"
    if successor is None:
        reason += "; to go on without it, edit the dependencies"
        return NextStep(reason, f"git polaris reopen {reverted.id} --reason TEXT")
    wanted = dict.fromkeys(successor.id if other == reverted.id else other for other in task.depends_on)
    return NextStep(reason, f"git polaris edit {task.id} --depends-on {' '.join(wanted)}")


def dependency_being_reverted(reverted: str, through: str) -> NextStep:
    return NextStep(f"waits for {reverted}, which {through} is about to revert", f"git polaris status {through}")


def paused(pause: Paused, policy: Policy) -> NextStep:
    """Its reason is a whole sentence, since it is about no task."""
    return NextStep(f"the fleet was paused by {pause.by}: {pause.reason}", f"git polaris resume{_key(policy)}")


def broken_machine(node: str, cause: str, time: str) -> NextStep:
    """Its reason is a whole sentence, since it is about no task."""
    reason = f"someone must mend the machine {node}, which could do no task at {time[:16]}Z: {cause}"
    return NextStep(reason, "git polaris doctor")


def stalled(task: Task, stall: Stall, policy: Policy) -> NextStep:
    """The command is our own, since anyone may have written the stall."""
    if stall.code == "not_merged":
        return NextStep("waits for a person to merge it", at_gate("not_merged", task, policy).command)
    return NextStep(f"could not be landed by {stall.node}: {stall.reason}", f"git polaris land {task.id}")


def long_review(task: Task, policy: Policy) -> NextStep:
    reason = "has been in review for long"
    if task.pr and not task.pr.frees_paths:
        reason += ", and keeps its locks"
    return NextStep(reason, merging(task, policy))


def branch_name(patterns: Sequence[str], issue: int | None, title: str) -> str:
    slug = "-".join(re.findall(r"[a-z0-9]+", title.lower()))[:40].strip("-") or "work"
    name = patterns[0].replace("{issue}", str(issue)).replace("{slug}", slug)
    return name.replace("*", f"issue-{issue}-{slug}")


def _dependencies(task: Task) -> NextStep:
    if not task.stranded_by:
        reason = f"waits for {', '.join(task.waiting_on[:10])}"
        return NextStep(reason, f"git polaris status {task.waiting_on[0]}")
    live = " ".join(other for other in task.depends_on if other not in task.stranded_by)
    option = f"--depends-on {live}" if live else "--no-depends-on"
    reason = f"waits for {task.stranded_by[0]}, which was cancelled"
    return NextStep(reason, f"git polaris edit {task.id} {option}")


def approval(task: Task, policy: Policy, digest: str | None = None) -> NextStep:
    risk = "lowered"
    if task.pr and task.diff and not task.flagged:
        risk = task.diff.impact.risk
    if task.impact and task.impact.risk in ("HIGH", "CRITICAL"):
        risk = task.impact.risk
    reason = f"needs a person's approval of its {risk} risk"
    bound = f" --digest {digest}" if digest else ""
    return NextStep(reason, f"git polaris approve {task.id}{bound}{_key(policy)}")


def merging(task: Task, policy: Policy) -> str:
    """Only `land` runs the checks, on which an unattended fleet relies."""
    if policy.require_checks or policy.approve_at == "landing":
        return f"git polaris land {task.id}"
    return f"git polaris merge {task.id} --integrate"


def _key(policy: Policy) -> str:
    return " --key PATH" if policy.approver_keys else ""


_PREPARED = {
    "no_issue": NextStep("no issue; to create them", "git polaris prepare --issues"),
    "blank_description": NextStep("no description or title; to use one for the other", "git polaris prepare --titles"),
    "dependency_cancelled": NextStep("a cancelled dependency; to drop it", "git polaris prepare --drop-cancelled"),
    "dependency_not_done": NextStep("other tasks come first; to see the order", "git polaris dag"),
    "no_impact": NextStep("no impact; to compute it", "git polaris prepare --impacts"),
}


def for_many(code: str, tasks: Sequence[str], policy: Policy) -> NextStep | None:
    """For a cause that holds up many tasks: the reason, and one command for them all."""
    key = _key(policy)
    match code:
        case "no_paths" | "unknown_impact" if policy.approve_at != "landing":
            what = "no paths to compute an impact from" if code == "no_paths" else "an unknown impact"
            return NextStep(f"{what}; to judge finished diffs instead", f"git polaris init --unattended{key}")
        case "approval_needed":
            return NextStep("a risk that a person must approve", f"git polaris approve {' '.join(tasks)}{key}")
        case "parked":
            return NextStep("parked; to let them start", f"git polaris unpark {' '.join(tasks)}")
    return _PREPARED.get(code)


def lease_standing(seconds_left: float, grace_seconds: int, in_review: bool) -> str:
    if in_review:
        return "in review"
    if seconds_left > 0:
        return f"lease ends in {duration(seconds_left)}"
    if seconds_left + grace_seconds <= 0:
        return f"lease ended {duration(-seconds_left)} ago; can be taken over"
    return f"lease ended; can be taken over in {duration(seconds_left + grace_seconds)}"
