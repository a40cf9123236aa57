"""A person's hold on the fleet: what waits for them, the pause, and an agent's questions."""

import contextlib
import os
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from gitledger import lazy
from gitledger.advice.waits import InboxItem, for_a_person
from gitledger.api import names, shown
from gitledger.api.session import Session
from gitledger.api.views import TaskView
from gitledger.errors import Failed, InputError, Refused
from gitledger.format import limits, notes, unicode
from gitledger.format.events import Action, Event
from gitledger.format.fleet import Pause, Resume, next_revision, paused
from gitledger.format.models import Paused, Task
from gitledger.format.notes import Answer, Ask, open_question
from gitledger.format.state import State
from gitledger.text import fenced, redact, shorten
from gitledger.wording import steps

with lazy.imports():
    from gitledger.api import corrections


def inbox(session: Session) -> list[InboxItem]:
    """All that waits for a person."""
    snapshot = session.snapshot()
    items = for_a_person(snapshot.state, snapshot.leases(time.time()))
    shown.remember_inbox(session, snapshot.state, items)
    return items


def pause(session: Session, reason: str, *, now: bool = False, issue: int | str | None = None) -> Paused | None:
    """Let nothing be claimed or landed. With `now`, running agents are stopped too, and keep their work."""
    limits.check_reason(reason)
    found = _steer(session, lambda revision: Pause(revision, reason, now), issue)
    corrections.empty_the_queue(session, session.snapshot(fetch=False).state)
    return found


def resume(session: Session, *, issue: int | str | None = None) -> None:
    """End the pause. `issue` is where a listed person confirmed this, when they do not sign it."""
    _steer(session, Resume, issue)


def _steer(session: Session, action: Callable[[int], Action], issue: int | str | None) -> Paused | None:
    def build(state: State) -> Event[Action]:
        event = session.propose(action(next_revision(state)))
        where = None if issue is None else names.number(issue, state.policy.repo)
        return session.as_person(event, state, where)

    return paused(session.writer.submit([build(session.snapshot().state)]).revision.state)


# An agent's question and a person's answer, in the ledger and on the task's issue.


def ask(session: Session, task: str, text: str) -> TaskView:
    """Set the task aside until a person answers. Its locks are freed, and it keeps its branch."""
    _require_text("question", text)
    action = partial(Ask, redact(text), keeps_claim="POLARIS_RUN" in os.environ)

    def build(_: State, found: Task) -> Event[Action]:
        if found.claim is None and session.identity.fence is None:
            return session.propose(action(), found)
        return session.as_holder(found, action)

    asked = session.change_task(task, build)
    state = session.snapshot(fetch=False).state
    # The question stands in the ledger whatever the forge does. `sync` and `work` post it later, or say why not.
    with contextlib.suppress(Failed, Refused):
        if is_on_issue(state, state.task(asked.id)):
            _post(session, state, state.task(asked.id))
    return asked


def answer(session: Session, task: str, text: str) -> TaskView:
    """Answer the task's question, which puts it back in the queue."""
    _require_text("answer", text)
    state = session.snapshot().state
    found = session.find(state, task)
    proposal = session.propose(Answer(open_question(found).seq, redact(text)), found)
    return for_a_worker(session, session.views(session.writer.submit([session.as_person(proposal, state)]))[0])


def for_a_worker(session: Session, view: TaskView) -> TaskView:
    """In an unattended fleet, a person who frees a task is not told to claim it, which would keep the workers off."""
    is_unattended = session.snapshot(fetch=False).state.policy.approve_at == "landing"
    if not is_unattended or session.identity.runs_as_agent or view.next is None or not view.next.is_claimable:
        return view
    step = steps.left_to_a_worker(view.id)
    return replace(view, next=replace(view.next, reason=step.reason, command=step.command))


def is_on_issue(state: State, task: Task) -> bool:
    """Whether the task has a question that can be answered on the forge."""
    return bool(task.question and task.issue and state.policy.forge_traits.keeps_issues)


def follow_question(session: Session, task: Task) -> str | None:
    """Post the question, unless it is there, and record any answer to it. Returns who answered."""
    state = session.snapshot(fetch=False).state
    assert task.issue
    replies = session.forge(state.policy).replies(task.issue, _key(state, task))
    if replies is None:
        _post(session, state, task)
    if not replies:
        return None
    login = replies[0].login
    said = [text if by == login else f"@{by} adds: {text}" for by, text in replies]
    text = shorten(redact("\n\n".join(said)), notes.LENGTH)
    session.writer.submit([session.propose(Answer(open_question(task).seq, text, login), task)])
    return f"@{login}"


def _post(session: Session, state: State, task: Task) -> None:
    assert task.issue
    text = (
        f"{task.id} waits for an answer to this question:\n\n{fenced(open_question(task).text)}\n\n"
        f"The next comment by someone with write access is taken as the answer. "
        f"Or run `git polaris answer {task.id} TEXT`."
    )
    session.forge(state.policy).comment(task.issue, text, _key(state, task))


def _key(state: State, task: Task) -> str:
    return f"question {state.format.ledger} {open_question(task).seq}"


def _require_text(what: str, text: str) -> None:
    if unicode.is_blank(text):
        raise InputError("bad_text", f"the {what} is blank", "give it some text")
