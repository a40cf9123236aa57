"""Rules for gates 5 to 8: branch, pull request, merge and close."""

from dataclasses import replace

from gitledger.errors import Refused
from gitledger.format import authority, comments, gates, limits, proof, reverts, risk
from gitledger.format.events import (
    Action,
    ApproveDiff,
    Branch,
    ClosePull,
    Done,
    Event,
    Merge,
    OpenPull,
    Person,
    RecordDiff,
    Review,
    Traits,
    by_forge,
)
from gitledger.format.fleet import forget_red_base
from gitledger.format.leases import Leases
from gitledger.format.lifecycle import save, without_claim
from gitledger.format.models import FINISHED, Approval, Note, PullRequest, Stall, Task
from gitledger.format.record import record
from gitledger.format.state import NextState, State
from gitledger.format.times import seconds_of
from gitledger.wording import refusals


def branch(state: NextState, event: Event[Branch]) -> None:
    task = held_at(state, event, 5)
    if task.pr and task.branch != event.data.branch:
        raise Refused("in_review", *refusals.branch_kept_in_review(task))
    gates.branch_names_the_issue(state, task, event.data.branch)
    save(state, replace(task, branch=event.data.branch), event.time)


def open_pull(state: NextState, event: Event[OpenPull]) -> None:
    task, fact = held_at(state, event, 6), event.data.fact
    gates.pull_request_fits(state, task, fact, _leases(event))
    pull = replace(
        task.pr or PullRequest(fact.head, event.time),
        head=fact.head, number=fact.number, url=fact.url, paths=fact.paths,
        base_commit=fact.base_commit, commits=fact.commits, fingerprint=fact.fingerprint, stall=None,
    )  # fmt: skip
    if event.data.left_to_a_person:
        pull = replace(pull, stall=Stall("not_merged", "", event.actor.node))
    if state.version >= 2 and pull.reviewed_head != fact.head:
        pull = replace(pull, reviewed_head=None, reviewed_by=None)
    if event.data.summary is not None:
        limits.check_text("summary", event.data.summary, limits.SUMMARY)
        pull = replace(pull, summary=event.data.summary)
    if state.policy.locks_in_review == "free":
        pull = replace(pull, frees_paths=True)
    task = gates.with_weighed_diff(state, task, fact, gate=6)
    save(state, replace(task, state="reviewing", pr=pull, kept=None), event.time)


def close_pull(state: NextState, event: Event[ClosePull]) -> None:
    task, fact = state.task(event.task), event.data.fact
    gates.is_unmerged(task)
    if state.version >= 3:
        save(state, _parked_for_closing(task, event), event.time)
        return
    if task.pr is None or fact.number is None or (fact.number, fact.state) != (task.pr.number, "closed"):
        raise Refused("pull_changed", *refusals.pull_changed(task))
    was_free = task.pr.frees_paths
    task = replace(task, state="implementing", pr=None)
    # The paths that it freed in review may be another's by now. Then it waits for them at gate 4.
    state.put(task)
    if was_free and gates.obstacles(state, task):
        task = without_claim(task, "released", str(event.actor))
    save(state, task, event.time)


def _parked_for_closing(task: Task, event: Event[ClosePull]) -> Task:
    """Also out of review: a person may close it while an agent mends it, or before gate 6."""
    fact, text = event.data.fact, event.data.text
    is_its_own = fact.number == task.pr.number if task.pr else fact.branch == task.branch
    if not is_its_own or fact.state != "closed" or fact.number in (None, task.closed_pull):
        raise Refused("pull_changed", *refusals.pull_changed(task))
    person = f"@{event.data.login}" if event.data.login else "someone"
    limits.check_text("login", person, limits.NAME)
    reason = f"{person} closed pull request #{fact.number}"
    if text:
        limits.check_text("comment", text, comments.LENGTH)
        reason += f": {text}"
        # `unpark` drops the reason, and the next agent must know it.
        task = replace(task, notes=(*task.notes, Note("review", person, reason, event.time))[-limits.NOTES_KEPT :])
    others = tuple(comment for comment in task.comments if comment.by != person)
    task = without_claim(task, "parked", person)
    return replace(task, state="parked", parked_for="request", reason=reason, comments=others, closed_pull=fact.number)


def review(state: NextState, event: Event[Review]) -> None:
    task = state.task(event.task)
    pull = in_review(state, task)
    reviewer = authority.person(event, state.policy)
    is_gits_own_work = task.diff is not None and task.diff.is_inverse
    if task.claim and task.claim.agent in (reviewer, event.actor.agent) and not is_gits_own_work:
        raise Refused("own_review", *refusals.own_review(task, task.claim.agent), gate=7)
    task = comments.settle(task, event.data.settles)
    save(state, replace(task, pr=replace(pull, reviewed_head=event.data.head, reviewed_by=reviewer)), event.time)


def merge(state: NextState, event: Event[Merge]) -> None:
    task, fact = state.task(event.task), event.data.fact
    pull = in_review(state, task)
    if task.claim is None or task.claim.fence != event.data.fence:
        raise Refused("claim_changed", *refusals.claimed_anew_before_merge(task), gate=7)
    gates.is_merged(state, task, fact, _leases(event))
    task = gates.with_weighed_diff(state, task, fact, gate=7)
    pull = replace(pull, head=fact.head, paths=(), reviewed_by=fact.reviewed_by or pull.reviewed_by)
    state.index_merged(fact.head, task.id)
    checked = event.data.checked
    task = without_claim(task, "merged", str(event.actor))
    task = replace(task, state="merged", pr=pull, merge_commit=fact.commit, checked=checked, comments=())
    if state.version >= 3:
        task = proof.with_level(task)
    save(state, task, event.time)
    if checked:
        forget_red_base(state)


def done(state: NextState, event: Event[Done]) -> None:
    task = state.task(event.task)
    gates.has_reached(task, 8, state.policy)
    gates.issue_is_closed(task, event.data.fact)
    save(state, replace(task, state="done", dependants=()), event.time)
    for other in map(state.task, task.dependants):
        if other.state not in FINISHED:
            waiting = tuple(name for name in other.waiting_on if name != task.id)
            save(state, replace(other, waiting_on=waiting), event.time)
    reverts.after_done(state, task, event)


def held_at(state: State, event: Event[Branch | OpenPull], gate: int) -> Task:
    task = state.task(event.task)
    authority.holder(task, event.actor.agent, event.data.fence, state.policy)
    gates.has_reached(task, gate, state.policy)
    return task


def in_review(state: State, task: Task) -> PullRequest:
    gates.is_unmerged(task)
    gates.has_reached(task, 7, state.policy)
    assert task.pr
    return task.pr


def _leases(event: Event[Action]) -> Leases:
    return Leases(seconds_of(event.time), {})


# Rules for a task's finished diff: recording its impact, and a person's approval of it.


def record_diff(state: NextState, event: Event[RecordDiff]) -> None:
    task = state.task(event.task)
    in_review(state, task)
    if event.data.follows != (task.diff and task.diff.change):
        raise Refused("head_changed", *refusals.recorded_meanwhile(task), gate=7)
    save(state, risk.with_diff(task, event.data.diff, state), event.time)


def approve_diff(state: NextState, event: Event[ApproveDiff]) -> None:
    task, digest = state.task(event.task), event.data.digest
    in_review(state, task)
    of_the_diff = risk.digest_without_comments(task)
    if task.diff is None or digest not in (risk.diff_digest(task), of_the_diff):
        raise Refused("approval_outdated", *refusals.another_diff(task, digest), gate=7)
    approver = authority.person(event, state.policy)
    basis, impact = authority.basis_of(event), task.diff.impact
    approval = Approval(approver, basis, of_the_diff, impact.risk, impact.symbols, holds=risk.hold_names(task.diff))
    if digest != of_the_diff:
        task = comments.settle(task, comments.sources(task.comments))
    save(state, replace(task, diff_approval=approval), event.time)


# A person's word that a commit on the base branch finishes a task, whatever gates 1 to 7 would say.


@record
class Accept(Action, name="accept"):
    """A task is merged only once, so its signature cannot be used again."""

    traits = Traits(since=2, person=Person(gate=7), evidence=(by_forge(7),), carried_over=False)
    commit: str
    """It was seen on the base."""
    head: str
    """What it merged; or the commit itself."""
    reason: str
    number: int | None = None
    url: str | None = None


def accept(state: NextState, event: Event[Accept]) -> None:
    task, action = state.task(event.task), event.data
    may_be_accepted(state, task, action.reason)
    for commit in (action.commit, action.head):
        limits.check_text("commit", commit, limits.NAME)
    person = authority.person(event, state.policy)
    if state.task_that_merged(action.head) is None:
        state.index_merged(action.head, task.id)
    merged = replace(
        without_claim(task, "merged", person),
        state="merged",
        pr=PullRequest(action.head, event.time, action.number, action.url),
        merge_commit=action.commit,
        reason=f"accepted by {person}: {action.reason}",
        parked_for=None,
        proof=None,
    )
    save(state, merged, event.time)


def may_be_accepted(state: State, task: Task, reason: str) -> None:
    limits.check_reason(reason)
    gates.is_unmerged(task)
    if task.issue is None:
        raise Refused("no_issue", *refusals.gate_closed("no_issue", task, state.policy), gate=0)
