"""What a refusal says. The rule that refuses gives the code and the gate."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from gitledger.text import argument, count, lock_arguments, shorten
from gitledger.wording import steps

if TYPE_CHECKING:
    from gitledger.format.models import Claim, EndedClaim, Holding, IssueFact, MergeFact, Origin, PullFact, Task
    from gitledger.format.policy import Policy

Words = tuple[str, str]
"""The cause, and the next step."""

_STOP_WORK = "stop work on it; git polaris assign --next"
_ISSUE_FAULTS = {
    "closed": "is closed",
    "missing": "does not exist, or the token cannot see it",
    "deleted": "was deleted",
    "transferred": "was transferred to another repository",
    "pull_request": "is a pull request, not an issue",
}
_ENDINGS = {
    "released": "was released by",
    "forced": "was released by force by",
    "taken_over": "was taken over by",
    "merged": "ended with the merge, recorded by",
    "cancelled": "was cancelled by",
    "parked": "was parked by",
    "repaired": "was voided in a repair by",
    "sent_back": "ended with a correction of the task by",
}


# At any gate


def gate_closed(code: str, task: Task, policy: Policy) -> Words:
    step = steps.at_gate(code, task, policy)
    return f"{task.id} {step.reason}", step.command


def finished(task: Task) -> Words:
    return f"{task.id} is {task.state}", "git polaris dispatchable"


def merged(task: Task) -> Words:
    return f"{task.id} is merged", f"git polaris merge {task.id}"


def proof_needed(action: str, why: str, hint: str | None) -> Words:
    message = f"policy lets only its approvers do this ({action}), and {why}"
    return message, hint or "have an approver run it with --key PATH, naming their SSH key"


# Gates 0 to 3


def issue_unchecked(issue: int) -> Words:
    return f"issue #{issue} was not checked on the forge", "try again"


def issue_not_open(fact: IssueFact) -> Words:
    message = f"#{fact.number} {_ISSUE_FAULTS[fact.state]}"
    if fact.url:
        message += f" ({fact.url})"
    return message, "git polaris register --issue NUMBER, with an open issue"


def issue_taken(issue: int, other: Task) -> Words:
    return f"issue #{issue} already has a live task, {other.id}", f"git polaris status {other.id}"


def cycle(tasks: Sequence[str]) -> Words:
    message = f"the dependencies would form a cycle: {' -> '.join(tasks)}"
    return message, "drop one of these dependencies"


def impact_of_other_paths(task: Task) -> Words:
    message = f"the impact of {task.id} was computed for other paths"
    return message, f"git polaris impact {task.id} --auto, then try again"


def paths_need_approval(task: Task, paths: Sequence[str]) -> Words:
    message = f"with these paths {task.id} needs a person's approval"
    return message, f"git polaris approve {task.id} --files {lock_arguments(paths)}"


# Gate 4


def already_claimed(holding: Holding) -> Words:
    return f"{holding.task} is held by {holding.claim}", "git polaris assign --next"


def paths_held(task: Task, paths: int, holdings: Sequence[Holding]) -> Words:
    message = f"{task.id} needs {steps.held_paths(paths, holdings)}"
    if task.claim:
        return message, "go on without them, or try again when git polaris locks shows them free"
    return message, f"git polaris assign {task.id} --wait 300, or git polaris assign --next"


def no_takeover(task: Task) -> Words:
    return f"{task.id} takes held paths without a takeover", "git polaris locks"


def not_locked(task: Task, path: str) -> Words:
    return f"{task.id} has no lock spelled {path}", "git polaris locks"


def locks_kept_in_review(task: Task) -> Words:
    return f"{task.id} is in review, and keeps its paths until it is merged", _leave_review(task)


def claim_ended(task: Task, last: EndedClaim) -> Words:
    message = f"the claim of {last.claim} on {task.id} {_ENDINGS[last.how]} {last.by}"
    if task.claim:
        message += f"; {task.claim} holds it now"
    elif last.how == "sent_back":
        return message, f"git polaris status {task.id} shows what changed; to go on, git polaris assign {task.id}"
    return message, _STOP_WORK


def held_in_another_clone(task: Task) -> Words:
    message = f"{task.id} is held by {task.claim}, in another clone"
    return message, "as its holder, give --agent and --fence"


def wrong_fence(task: Task, fence: int | None) -> Words:
    return f"fence {fence} is not the one by which {task.claim} holds {task.id}", _STOP_WORK


def held_by_another(task: Task, agent: str) -> Words:
    return f"{task.id} is held by {task.claim}, not by {agent}", "git polaris assign --next"


def fixed_by_a_person(task: Task, claim: Claim) -> Words:
    """For a commit or a push to the branch of another's task in review."""
    message = f"{task.id} is in review, held by {claim}; to add a fix, commit and push in that name"
    variables = f"POLARIS_AGENT={argument(claim.agent)} POLARIS_FENCE={claim.fence}"
    return message, f"run the same git command with {variables} before it"


def claim_changed(task: Task) -> Words:
    hint = f"git polaris status {task.id}"
    if task.claim:
        return f"{task.id} was claimed anew by {task.claim} meanwhile", hint
    return f"{task.id} is not claimed", hint


def nothing_dispatchable(open_tasks: int) -> Words:
    message = f"no task can be claimed now ({count(open_tasks, 'open task')})"
    if open_tasks:
        return message, "git polaris status, or git polaris assign --next --wait 300"
    return message, "git polaris register -h"


def needs_unmet(task: Task, needs: Sequence[str]) -> Words:
    message = f"no task is offered to this machine; {task.id} is free, and needs {', '.join(needs)}"
    return message, f"on a machine that has that, git polaris assign --next --has {' '.join(needs)}"


# Gates 5 to 8


def branch_matches_no_pattern(task: Task, name: str, policy: Policy) -> Words:
    message = f"the branch {name} matches none of {', '.join(policy.branch_patterns)}"
    return message, _name_a_branch(task, policy)


def branch_of_another_issue(task: Task, name: str, issue: int | None, policy: Policy) -> Words:
    message = f"the branch {name} carries issue #{issue}, but {task.id} is for issue #{task.issue}"
    return message, _name_a_branch(task, policy)


def branch_of_another_task(task: Task, name: str, owner: str) -> Words:
    hint = f"git polaris branch {task.id} NAME, with a new branch"
    return f"the branch {name} belongs to {owner}", hint


def branch_kept_in_review(task: Task) -> Words:
    return f"{task.id} is in review on {task.branch}", _leave_review(task)


def pull_subject(pull: PullFact) -> str:
    return f"pull request #{pull.number}" if pull.number else f"the branch {pull.branch}"


def pull_unfit(code: str, task: Task, pull: PullFact, base: str) -> Words:
    faults = {
        "pull_from_fork": "comes from another repository",
        "wrong_branch": f"comes from {pull.branch}, not from {task.branch}",
        "wrong_base": f"targets {pull.base}, not {base}",
        "pull_closed": "was closed without being merged",
        "no_commits": f"has no commits of its own: {pull.base} has them all",
    }
    hint = f"open the right pull request, then git polaris pr {task.id}"
    if code == "no_commits":
        hint = f"commit to {task.branch} and push it, then git polaris pr {task.id}"
        hint += f"; or, if its work is on {base} already, {accepting(task, '--commit COMMIT')}"
    elif code in ("pull_from_fork", "wrong_branch") and pull.state == "merged":
        hint = accepting(task, f"--pr {pull.number}")
    elif code in ("pull_from_fork", "wrong_branch") and pull.state == "open":
        hint += f"; or, once this one is merged, {accepting(task, f'--pr {pull.number}')}"
    return f"{pull_subject(pull)} {faults[code]}", hint


def accepting(task: Task, what: str = "") -> str:
    command = " ".join(filter(None, [f"git polaris merge {task.id} --accept", what, "--reason TEXT"]))
    return f"as a person: {command}"


def head_returned(task: Task, head: str) -> Words:
    message = f"{task.branch} is still at {head[:12]}, which was returned from review"
    return message, f"git polaris status {task.id} shows why; commit a change, then git polaris pr {task.id} --create"


def head_merged_before(task: Task, head: str, earlier: Task) -> Words:
    message = f"{task.branch} has no commits of its own: {head[:12]} was merged for {earlier.id}"
    return message, f"git polaris branch {task.id} NAME, with a new branch"


def trespass(subject: str, task: str | None, paths: Sequence[str], locks: Sequence[str], any_held: bool) -> Words:
    message = f"{subject} changes {count(len(paths), 'path')} that it may not: {', '.join(paths[:5])}"
    if any_held:
        return message, "take the changes to held paths out of the commits, or wait until they are free"
    return message, f"git polaris lock {task} {lock_arguments(locks)}"


def after_trespass(task: Task, code: str, hint: str | None, is_merged: bool) -> str:
    """Whoever meets this at gate 7 is seldom the holder, who alone can lock."""
    if is_merged:
        return f"it is merged already; {accepting(task)}"
    if code == "path_not_locked" and task.claim:
        hint = f"in its holder's name: {hint} --agent {argument(task.claim.agent)} --fence {task.claim.fence}"
    return f"{hint}; or merge it by hand, and then, {accepting(task)}"


def pull_changed(task: Task) -> Words:
    message = f"{task.id} is not in review on a pull request that was closed"
    return message, f"git polaris status {task.id}"


def in_review_anew(task: Task) -> Words:
    return f"{task.id} has gone to review anew since this was found", f"git polaris status {task.id}"


def review_needed(task: Task, head: str, policy: Policy) -> Words:
    message = f"policy asks for someone else's approving review of {head[:12]}, and there is none"
    if not policy.forge_traits.keeps_pulls:
        return message, steps.at_gate("review_needed", task, policy).command
    return message, "ask for a review on the pull request"


def review_after_merge(task: Task) -> str:
    return f"it is merged already; as a person: git polaris review {task.id}, then git polaris merge {task.id}"


def own_review(task: Task, agent: str) -> Words:
    return f"{agent} holds {task.id}", "ask someone else to review it"


def claimed_anew_before_merge(task: Task) -> Words:
    return f"{task.id} was claimed anew meanwhile", f"git polaris merge {task.id}"


def not_merged(task: Task, merge: MergeFact, policy: Policy) -> Words:
    base, command = policy.base, steps.merging(task, policy)
    message = f"{task.branch} is not merged into {base}"
    if not merge.note:
        return message, command
    accept = accepting(task, "--commit COMMIT")
    hint = f"put the missing work up for review, then {command}; or, if a commit on {base} does the work, {accept}"
    return f"{message}: {merge.note}", hint


def issue_open(task: Task) -> Words:
    return f"issue #{task.issue} is still open", f"git polaris merge {task.id}"


def _leave_review(task: Task) -> str:
    return f"git polaris merge {task.id}, or git polaris release {task.id}"


def _name_a_branch(task: Task, policy: Policy) -> str:
    return steps.at_gate("no_branch", task, policy).command


# Finding, registering, editing and weighing a task

_HOW_TO_REGISTER = "git polaris register -h"


def no_such_task(name: str, nearest: str | None) -> Words:
    if nearest is None:
        return f"there is no task {name}: none is registered", _HOW_TO_REGISTER
    return f"there is no task {name}; the nearest is {nearest}", f"git polaris status {nearest}"


def no_task_yet(name: str) -> Words:
    return f"there is no task {name} yet", "git polaris status"


def no_task_for_issue(reference: str) -> Words:
    return f"no task is registered for issue {reference}", "register that issue first"


def no_tasks() -> Words:
    return "there is no task to register", _HOW_TO_REGISTER


def duplicate_issue(issue: int) -> Words:
    return f"issue #{issue} is given twice", "give each issue once"


def bad_issue(issue: int, highest: int) -> Words:
    return f"{issue} is not an issue number from 1 to {highest:,}", "give --issue N"


def issue_numbers_used_up(highest: int) -> Words:
    message = f"automatic issue numbers have run out, since #{highest} was used"
    return message, "give --issue N"


def no_issue() -> Words:
    return "on this forge every task needs an issue", "git polaris register --issue N"


def already_imported(origin: Origin, earlier: Task) -> Words:
    message = f"{origin.id} was already imported, as {earlier.id}"
    return message, "import again: it leaves out what is there"


def history_without_origin(state: str) -> Words:
    return f"only an imported task can arrive {state}", "register it"


def fixed_while_held(task: Task) -> Words:
    message = f"{task.id} is held by {task.claim}, so its issue, paths and dependencies are fixed"
    return message, f"git polaris lock {task.id} PATH, or release it first"


def acceptance_edited_meanwhile(task: Task) -> Words:
    return f"the acceptance tests of {task.id} were edited meanwhile", "run it again"


def acceptance_changed(task: Task, paths: list[str]) -> Words:
    named = ", ".join(paths[:3]) + (f" and {len(paths) - 3} more" if len(paths) > 3 else "")
    message = f"{task.id} must land its acceptance tests as they were given, and these differ or are missing: {named}"
    holder = f" --agent {argument(task.claim.agent)}" if task.claim else ""
    return message, f"git polaris start {task.id}{holder} puts them back; commit and push them"


def bad_acceptance(path: str, why: str) -> Words:
    return f"the acceptance test {shorten(path)!r} {why}", "give the files again with --acceptance"


def acceptance_of_a_part() -> Words:
    return "a part cannot bring acceptance tests", "after the split, git polaris edit TASK --acceptance PATH"


def signed_before(earlier: Task) -> Words:
    return f"the very same was registered before, as {earlier.id}", "change its title or its description"


def not_parked(task: Task) -> Words:
    return f"{task.id} is {task.state}, not parked", f"git polaris status {task.id}"


def not_attached(task: Task, source: str) -> Words:
    return f"{source} is not attached to {task.id}", f"git polaris context {task.id}"


def paths_changed(task: Task) -> Words:
    message = f"the paths of {task.id} changed during the analysis"
    return message, f"git polaris impact {task.id} --auto"


def nothing_to_approve(task: Task) -> Words:
    return f"{task.id} has no known impact to approve", f"git polaris impact {task.id} --risk RISK"


def approval_outdated(task: Task, digest: str) -> Words:
    message = f"the impact or the paths of {task.id} are not those of digest {digest}"
    return message, f"git polaris status {task.id}"


# Questions


def question_is_open(task: Task) -> Words:
    return f"{task.id} waits for the answer to a question", f"git polaris answer {task.id} TEXT"


def no_question(task: Task) -> Words:
    return f"{task.id} has no open question", f"git polaris note {task.id} TEXT"


def question_changed(task: Task) -> Words:
    return f"{task.id} has asked another question since", f"git polaris status {task.id}"


# A task's finished diff


def not_weighed(task: Task, head: str, gate: int) -> Words:
    command = "pr" if gate == 6 else "merge"
    message = f"the diff of {task.id} at {head[:12]} was not analysed"
    return message, f"git polaris {command} {task.id}"


def recorded_meanwhile(task: Task) -> Words:
    return f"another diff of {task.id} was recorded meanwhile", f"git polaris status {task.id}"


def another_diff(task: Task, digest: str) -> Words:
    return f"the diff of {task.id} is not that of digest {digest}", f"git polaris diff {task.id}"


def not_approved(task: Task, digest: str, policy: Policy) -> Words:
    step = steps.diff_approval(task, digest, policy)
    return f"{task.id} {step.reason}", step.command


# The ledger itself: its format, its policy and its repair


def pause_changed() -> Words:
    return "someone has paused or resumed the fleet meanwhile", "git polaris inbox"


def no_way_back(in_force: int) -> str:
    return f"the ledger has format {in_force}, and never goes back"


def policy_changed() -> Words:
    return "someone else changed the policy meanwhile", "run the same command again"


def forge_in_use(task: Task) -> Words:
    message = f"the forge cannot change under {task.id}, which is {task.state}"
    return message, "finish or cancel such tasks first"


def base_in_use(task: Task) -> str:
    return f"in format 1 the base cannot change under {task.id}, which is {task.state}"


def base_is_branch_of(task: Task) -> Words:
    message = f"{task.branch} is the branch of {task.id}, which cannot be merged into itself"
    return message, "choose another base, or finish or cancel that task first"


def repair_reuses_ids() -> Words:
    return "a repair may not use a task id or a fence again", "git polaris repair"


def repair_uses_up_ids() -> Words:
    return "a repair may not use up the task ids or the fences", "git polaris repair"


def nothing_to_revert(task: Task) -> Words:
    hint = f"git polaris status {task.id}"
    if task.state == "merged":
        hint = f"git polaris merge {task.id}"
    elif task.state == "reviewing":
        hint = f"git polaris reject {task.id} --reason TEXT"
    return f"{task.id} is {task.state}, and only a done task can be reverted", hint


def revert_ordered_meanwhile(task: Task) -> Words:
    return f"the ledger changed while the revert of {task.id} was ordered", "run it again"


def revert_is_not_split(task: Task) -> Words:
    return f"{task.id} is a revert, which lands whole or not at all", f"git polaris cancel {task.id} --reason TEXT"
