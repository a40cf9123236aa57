"""Bringing the ledger up to the forge's facts, and mirroring it back."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import field, replace

from gitledger.advice.waits import RECENT_REVERT_SECONDS
from gitledger.api import conversation, delivery, issues, reverts, steering
from gitledger.api.rework import return_if_objected
from gitledger.api.session import Session
from gitledger.errors import InputError, OutcomeUnknown, PolarisError, Refused
from gitledger.forge.interface import Forge, Issue, Standing
from gitledger.format import events, gates, risk
from gitledger.format.models import FINISHED, Proof, Task
from gitledger.format.policy import Policy
from gitledger.format.record import Record, record
from gitledger.format.state import State
from gitledger.wording.refusals import accepting

_FATES = {
    "closed": "was closed",
    "missing": "is missing",
    "deleted": "was deleted",
    "transferred": "was transferred",
    "pull_request": "is a pull request",
}


@record
class Note(Record):
    task: str
    code: str
    message: str
    hint: str | None = None


@record
class Synced(Record):
    changes: list[Note] = field(default_factory=list)
    unreconciled: list[Note] = field(default_factory=list)
    """Where the ledger and the forge disagree, and someone has to decide."""
    mirrored: list[str] = field(default_factory=list)
    """The tasks whose labels or project field had to change."""
    mirror_failures: list[Note] = field(default_factory=list)


def sync(session: Session, *, mirror: bool = True, full: bool = False) -> Synced:
    """Record what happened on the forge; then, with `mirror`, show each task's state there.

    With `full`, issues that were closed and last touched over two weeks ago are mirrored too, and reverts of any age
    are reported.
    """
    if session.offline:
        raise InputError("offline", "sync needs the forge", "run it without --offline")
    session.require_newest_format()
    result, state = Synced(), session.snapshot().state
    forge = session.forge(state.policy)
    _follow_pulls(session, forge, list(state.open_tasks()), result)
    since = None if full else time.time() - RECENT_REVERT_SECONDS
    result.unreconciled.extend(
        Note(task.id, "reverted", message, f"git polaris reopen {task.id} --reason TEXT")
        for task, _, message in reverts.notice(session, full=full)
    )
    if state.policy.forge_traits.keeps_issues:
        # The ledger is read before the issues: a task that is done in it has had its issue closed by then.
        state = session.snapshot().state
        live = [task.issue for task in state.open_tasks() if task.issue and task.state != "parked"]
        seen = forge.survey(live, since)
        state = _catch_up_with_closings(session, forge, state, seen, result)
        for task, issue in _paired(state, seen):
            with _reporting(task, result):
                _follow_issue(session, forge, state.policy, task, issue, result)
                if said := issues.follow_edit(session, forge, task, issue):
                    result.changes.append(Note(task.id, "issue_edited", said))
        if mirror:
            _mirror(forge, session.snapshot(fetch=False).state, seen, result)
    return result


def _follow_pulls(session: Session, forge: Forge, tasks: list[Task], result: Synced) -> None:
    standings = forge.standings([task for task in tasks if task.state != "merged" and (task.claim or task.returned)])
    for task in tasks:
        standing = standings.get(task.id) if standings else None
        is_unmerged = standings is not None and (standing is None or standing.state != "merged")
        if task.state in ("reviewing", "merged") or not is_unmerged:
            with _reporting(task, result):
                _follow_pull(session, forge, task, standing, result)


def _catch_up_with_closings(
    session: Session, forge: Forge, state: State, seen: dict[int, Issue], result: Synced
) -> State:
    """A merge since the pull requests were read has closed its issue by `Closes #N`. That is nobody's mistake.

    Returns the state to hold the issues against. Any other task that has been finished since is taken out of `seen`.
    """
    reported = {note.task for note in result.unreconciled}
    closed = {task.id for task, issue in _paired(state, seen) if task.claim and issue.fact.state == "closed"}
    if not closed - reported:
        return state
    now = session.snapshot().state
    _follow_pulls(session, forge, [now.task(name) for name in sorted(closed - reported)], result)
    now = session.snapshot(fetch=False).state
    for task, issue in _paired(state, seen):
        if task.state != "done" and issue.fact.state == "open" and now.task(task.id).state == "done":
            del seen[issue.fact.number]
    return now


def _follow_pull(session: Session, forge: Forge, task: Task, standing: Standing | None, result: Synced) -> None:
    if task.state == "merged":
        _finish(session, task, result)
    elif task.state == "reviewing":
        fact = None if standing and standing.state == "open" else forge.recorded_pull(task)
        if fact and fact.state == "merged":
            _finish(session, task, result)
        elif fact and fact.state == "closed":
            why = conversation.park(session, task, fact)
            result.changes.append(Note(task.id, why.code, why.message, why.hint))
        else:
            _follow_review(session, task, standing, result)
    elif task.latest_pull and not task.claim and (number := forge.merged_pull(task)):
        hint = accepting(task, f"--pr {number}")
        raise Refused("merged_unchecked", f"#{number} was merged after it was returned from review", hint)
    elif task.claim and task.branch and (number := forge.merged_pull(task)):
        hint = f"as its holder: git polaris pr {task.id} {number}, then git polaris merge {task.id}"
        hint += f"; or, {accepting(task, f'--pr {number}')}"
        raise Refused("merged_unchecked", f"#{number} was merged, and never passed gate 6", hint)


def _follow_review(session: Session, task: Task, standing: Standing | None, result: Synced) -> None:
    if standing:
        before, task = task, conversation.listen(session, task, standing)
        result.changes.extend(_news(before, task))
    if returned := return_if_objected(session, task, standing):
        result.changes.append(Note(task.id, "returned", str(returned.reason)))
    elif standing and _may_need_a_notice(task, standing):
        try:
            conversation.show(session, task.id, standing)
        except PolarisError as error:
            result.mirror_failures.append(Note(task.id, error.code, f"pull request: {error.message}", error.hint))


def _may_need_a_notice(task: Task, standing: Standing) -> bool:
    """Or need one withdrawn. An untouched pull request costs no call."""
    waits = risk.is_held(task) or bool(task.pr and task.pr.stall)
    return waits or standing.may_have_comments or standing.notice is not None


def _news(before: Task, task: Task) -> Iterator[Note]:
    for comment in task.comments:
        if comment not in before.comments:
            yield Note(task.id, "commented", f"a comment by {comment.by} holds it")
    if before.comments and not task.comments:
        yield Note(task.id, "settled", "no comment holds it any more")
    if task.diff_approval and task.diff_approval != before.diff_approval:
        yield Note(task.id, "approved", f"{task.diff_approval.by} approved it on its pull request")


def _finish(session: Session, task: Task, result: Synced) -> None:
    done = delivery.merge(session, task.id)
    result.changes.append(Note(task.id, "done", f"merged as {(done.merge_commit or '')[:12]}; the task is done"))


def _follow_issue(session: Session, forge: Forge, policy: Policy, task: Task, issue: Issue, result: Synced) -> None:
    fact = issue.fact
    if any(note.task == task.id for note in result.unreconciled) or task.state in ("merged", "cancelled"):
        return
    if fact.state != "open":
        _lose_issue(session, task, _reason(fact.number, fact.state), result)
    elif task.state == "done":
        hint = f"git polaris reopen {task.id} --reason TEXT, or close the issue"
        raise Refused("issue_reopened", f"issue #{fact.number} is open, and its task is done", hint)
    elif task.state == "parked" and task.parked_for == "lost_issue":
        session.writer.submit([session.propose(events.Unpark(), task)])
        result.changes.append(Note(task.id, "unparked", f"issue #{fact.number} is open again; unparked"))
    elif task.question and (by := steering.follow_question(session, task)):
        result.changes.append(Note(task.id, "answered", f"{by} answered on issue #{fact.number}"))
    elif issue.may_have_comments and (proof := approve_by_comment(session, forge, policy, task)):
        result.changes.append(Note(task.id, "approved", f"@{proof.by} approved it on issue #{fact.number}"))


def _lose_issue(session: Session, task: Task, reason: str, result: Synced) -> None:
    """Parking can be undone when the issue is reopened; cancelling could not."""
    if task.claim:
        hint = f"reopen the issue, or git polaris cancel {task.id} --reason TEXT"
        hint += f"; or, if a pull request solved it, {accepting(task, '--pr N')}"
        raise Refused("issue_closed", f"{reason}, while {task.claim} holds the task", hint)
    if task.state not in (*FINISHED, "parked"):
        park = events.Park(reason, cause="lost_issue")
        session.writer.submit([session.propose(park, task)])
        waiting = f", and still holds up {', '.join(task.dependants[:10])}" if task.dependants else ""
        result.changes.append(Note(task.id, "parked", f"{reason}; the task is parked{waiting}"))


def _reason(issue: int, fate: str) -> str:
    return f"issue #{issue} {_FATES[fate]} on the forge"


def approve_by_comment(session: Session, forge: Forge, policy: Policy, task: Task) -> Proof | None:
    """Record the approval that the task waits for, if an approver has given it on its issue."""
    closed = gates.closed_gate(task, policy)
    if not (task.issue and closed and closed.code == "approval_needed" and policy.approver_logins):
        return None
    action: events.Approve | events.ApproveDiff = events.Approve(risk.digest(task) or "")
    if closed.gate == 7:
        action = events.ApproveDiff(risk.diff_digest(task))
    if proof := forge.confirmation(task.issue, action.digest):
        session.writer.submit([replace(session.propose(action, task), proof=proof)])
    return proof


def _paired(state: State, seen: dict[int, Issue]) -> list[tuple[Task, Issue]]:
    return [(task, seen[number]) for number in sorted(seen) if (task := state.task_of_issue(number))]


def _mirror(forge: Forge, state: State, seen: dict[int, Issue], result: Synced) -> None:
    for mirror in forge.mirrors():
        for task, issue in _paired(state, seen):
            try:
                if issue.fact.state in ("open", "closed") and mirror.show(task, issue):
                    result.mirrored.extend({task.id} - set(result.mirrored))
            except PolarisError as error:
                result.mirror_failures.append(Note(task.id, error.code, f"{mirror.name}: {error.message}", error.hint))
                # Any other failure would only repeat itself for each task.
                if error.code not in ("no_such_option", "open_ticket"):
                    break


@contextmanager
def _reporting(task: Task, result: Synced) -> Iterator[None]:
    """One task's trouble does not hold up the others. An outage ends the run."""
    try:
        yield
    except PolarisError as error:
        # A change that the forge forbids, such as a comment on a locked issue, is that one task's trouble too.
        is_declined = error.operation and error.code in ("forge_forbidden", "forge_declined")
        if not (isinstance(error, Refused | OutcomeUnknown) or is_declined):
            raise
        code = "outcome_unknown" if isinstance(error, OutcomeUnknown) else error.code
        result.unreconciled.append(Note(task.id, code, error.message, error.hint))
