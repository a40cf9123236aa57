"""A person's word on a pull request: their comments, their approval, and their closing it."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import cast

from gitledger.api.session import Session
from gitledger.errors import Failed, PolarisError, Refused
from gitledger.forge import holds
from gitledger.forge.interface import HostedForge, PullClosed, Standing
from gitledger.format import comments, delivery, events, fleet, gates, risk
from gitledger.format.comments import RecordComments
from gitledger.format.events import Action, Event
from gitledger.format.models import Proof, PullFact, Task


def last_look(session: Session, task: Task, head: str) -> None:
    """Call it just before a merge. It asks the ledger and the forge afresh, and refuses if a person has said no."""
    state = session.snapshot().state
    task = state.task(task.id)
    fleet.require_running(state, gate=7)
    delivery.in_review(state, task)
    standing = _standing(session, task)
    if standing.state == "merged":
        return
    if standing.state == "closed":
        raise park(session, task)
    if standing.head != head:
        message = f"{task.branch} moved from {head[:12]}, which was checked, to {standing.head[:12]}"
        raise Refused("head_changed", message, f"git polaris land {task.id}", gate=7)
    task = listen(session, task, standing)
    if risk.is_held(task):
        try_to_show(session, task.id)
        raise gates.held(task, state.policy)
    if standing.wants_changes or standing.hold == "draft":
        raise holds.held(task, standing)


def listen(session: Session, task: Task, standing: Standing | None = None) -> Task:
    """Record the comments that hold a task in review, and an approval of its diff. Returns the task as it is then."""
    standing = standing or _standing(session, task)
    heard = _forge(session).heard(task, standing)
    steps: list[Event[Action]] = []
    if heard.approval:
        steps.append(_approval(session, task, heard.approval))
    is_news = set(comments.sources(heard.comments)) - set(comments.sources(task.comments))
    own_removal = _dequeue(session, task) if is_news and standing.is_queued else None
    if comments.sources(heard.comments) != comments.sources(task.comments):
        steps.append(session.propose(RecordComments(heard.comments, own_removal), task))
    if not steps:
        return task
    now = session.writer.submit(steps).revision.state
    delivery.in_review(now, now.task(task.id))
    return now.task(task.id)


def withdraw(session: Session, task: Task) -> None:
    """Take a task that has left review out of the merge queue. That removal must not hold it when it is back."""
    if own_removal := _dequeue(session, task):
        known = session.snapshot(fetch=False).state.task(task.id).comments
        session.writer.submit([session.propose(RecordComments(known, own_removal), task)])


def park(session: Session, task: Task, pull: PullFact | None = None) -> Refused:
    """Park a task whose pull request was closed unmerged. Returns why it goes no further."""
    forge = _forge(session)
    pull = pull or forge.recorded_pull(task)
    assert pull.number
    login, text = forge.closing(pull.number) or (None, None)
    closing = events.ClosePull(pull, login, text or None)
    parked = session.writer.submit([session.propose(closing, task)]).revision.state.task(task.id)
    with contextlib.suppress(PolarisError):
        forge.show(parked, pull.number)
    return Refused("pull_closed", f"{task.id} is parked: {parked.reason}", f"git polaris unpark {task.id}", gate=6)


@contextlib.contextmanager
def parking_if_closed(session: Session, task: Task) -> Iterator[None]:
    """Around the opening of a pull request, which does not replace one that a person has closed."""
    try:
        yield
    except PullClosed as closed:
        raise park(session, task, closed.pull) from None


def show(session: Session, task: str, standing: Standing | None = None) -> None:
    """Bring the pull request's text, label and notice up to date with the ledger."""
    state = session.snapshot(fetch=False).state
    found = state.task(task)
    pull = found.latest_pull
    if state.policy.forge_traits.keeps_pulls and pull and pull.number:
        _forge(session).show(found, pull.number, standing)


def try_to_show(session: Session, task: str, standing: Standing | None = None) -> None:
    """No gate reads what is shown, so a failure stops nothing. `sync` reports it."""
    with contextlib.suppress(PolarisError):
        show(session, task, standing)


def _approval(session: Session, task: Task, proof: Proof) -> Event[Action]:
    """Where policy lists no approvers the ledger takes no proof, and only records whose word it was."""
    proposal = session.propose(events.ApproveDiff(risk.digest_without_comments(task)), task)
    if session.snapshot(fetch=False).state.policy.approvers:
        return replace(proposal, proof=proof)
    return replace(proposal, actor=replace(proposal.actor, agent=f"@{proof.by}"))


def _dequeue(session: Session, task: Task) -> str | None:
    """A merge queue would merge it whatever the ledger says. Returns the source of our own removal."""
    try:
        _forge(session).dequeue(task)
    except Failed as failure:
        if failure.is_passing:
            raise
        return None
    removal = _standing(session, task).removal
    return removal.source if removal else None


def find_standing(session: Session, task: Task) -> Standing | None:
    return (_forge(session).standings([task]) or {}).get(task.id)


def _standing(session: Session, task: Task) -> Standing:
    standing = find_standing(session, task)
    if standing is None:
        message = f"the forge shows no pull request for {task.id}"
        raise Refused("no_pull_request", message, f"git polaris pr {task.id} --create", gate=6)
    return standing


def _forge(session: Session) -> HostedForge:
    return cast(HostedForge, session.forge(session.snapshot(fetch=False).state.policy))
