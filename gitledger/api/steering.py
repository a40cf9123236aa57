"""A person's hold on the whole fleet: what waits for them, and the pause."""

import time
from collections.abc import Callable

from gitledger.advice.waits import InboxItem, for_a_person
from gitledger.api import names, shown
from gitledger.api.session import Session
from gitledger.format import limits
from gitledger.format.events import Action, Event
from gitledger.format.fleet import Pause, Resume, next_revision, paused
from gitledger.format.models import Paused
from gitledger.format.state import State
from gitledger.text import redact


def inbox(session: Session) -> list[InboxItem]:
    """All that waits for a person."""
    snapshot = session.snapshot()
    items = for_a_person(snapshot.state, snapshot.leases(time.time()))
    shown.remember_inbox(session, snapshot.state, items)
    return items


def pause(session: Session, reason: str, *, now: bool = False, issue: int | str | None = None) -> Paused | None:
    """Let nothing be claimed or landed. With `now`, running agents are stopped too, and keep their work."""
    limits.check_reason(reason)
    return _steer(session, lambda revision: Pause(revision, redact(reason), now), issue)


def resume(session: Session, *, issue: int | str | None = None) -> None:
    """End the pause. `issue` is where a listed person confirmed this, when they do not sign it."""
    _steer(session, Resume, issue)


def _steer(session: Session, action: Callable[[int], Action], issue: int | str | None) -> Paused | None:
    def build(state: State) -> Event[Action]:
        event = session.propose(action(next_revision(state)))
        where = None if issue is None else names.number(issue, state.policy.repo)
        return session.as_person(event, state, where)

    return paused(session.writer.submit([build(session.snapshot().state)]).revision.state)
