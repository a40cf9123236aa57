"""A worker's talk with people: telling them of each inbox item once for the fleet, and hearing their answers."""

import hashlib
import json
import time
from itertools import takewhile

from gitledger.advice.waits import InboxItem, for_a_person
from gitledger.api import steering
from gitledger.api.session import Session
from gitledger.errors import PolarisError
from gitledger.format import codec
from gitledger.format.fleet import next_revision
from gitledger.format.state import State
from gitledger.ledger.heartbeats import Told
from gitledger.runner.pool import Holder, Watcher
from gitledger.sandbox.box import run_owners
from gitledger.sandbox.commands import Program
from gitledger.system.backoff import Backoff

_SHORTEST_PAUSE = 30
_SECONDS_PER_QUESTION = 20
_NOTIFY_SECONDS = 60
"""How long the command may take, and how long it is left alone after it has failed."""


class Notifier:
    def __init__(self, command: Program, holder: Holder, watcher: Watcher) -> None:
        self._command, self._holder, self._watcher = command, holder, watcher
        self._due = 0.0

    def tell(self) -> None:
        """New items are marked first, so that no other worker tells of them too. That mark lapses if this one dies."""
        if time.monotonic() < self._due:
            return
        snapshot = self._holder.snapshot(fetch=False)
        items = {
            _key(each, snapshot.state): each for each in for_a_person(snapshot.state, snapshot.leases(time.time()))
        }
        told = Told(self._holder.session.replica, snapshot)
        new = [key for key in items if key not in told.keys]
        telling = dict.fromkeys(new, time.time() + (len(new) + 1) * _NOTIFY_SECONDS)
        if told.keys == items.keys() or not told.replace(items.keys(), told.telling | telling) or not new:
            return
        done = set(takewhile(lambda key: self._notify(items[key]), new))
        for _ in Backoff(0.5).tries(3):
            others = {key: until for key, until in told.telling.items() if key not in new}
            if told.replace(told.keys.difference(new) | done, others):
                return
            told = Told(self._holder.session.replica, self._holder.snapshot())

    def _notify(self, item: InboxItem) -> bool:
        trouble = run_owners(self._command, json.dumps(codec.plain(item)) + "\n", _NOTIFY_SECONDS)
        if trouble:
            self._watcher.event(item.task, f"cannot notify: {trouble}; it is tried again later")
            self._due = time.monotonic() + _NOTIFY_SECONDS
        return not trouble


def _key(item: InboxItem, state: State) -> str:
    """The same cause is news again after another run or question. A reason can hold a time, so it is left out."""
    occasion: object = next_revision(state) if item.code == "paused" else item.node
    if item.task:
        task = state.task(item.task)
        claim = task.claim or (task.last_claim and task.last_claim.claim)
        occasion = (claim and claim.fence, task.question and task.question.seq)
    return hashlib.sha256(json.dumps([item.task, item.code, occasion]).encode()).hexdigest()[:16]


class AnswerWatch:
    def __init__(self, session: Session, watcher: Watcher) -> None:
        self._session, self._watcher = session, watcher
        self._due = 0.0
        self._troubles: set[tuple[str, str]] = set()

    def look(self, state: State) -> bool:
        """Returns whether a question was answered. The more there are, the more seldom it asks the forge."""
        if time.monotonic() < self._due:
            return False
        asked = [task for task in state.open_tasks() if steering.is_on_issue(state, task)]
        if not asked:
            return False
        self._due = time.monotonic() + max(_SHORTEST_PAUSE, _SECONDS_PER_QUESTION * len(asked))
        is_answered = False
        for task in asked:
            try:
                by = steering.follow_question(self._session, task)
            except PolarisError as error:
                self._report(task.id, error)
                continue
            if by:
                self._watcher.event(task.id, f"{by} answered on issue #{task.issue}")
                is_answered = True
        return is_answered

    def _report(self, task: str, error: PolarisError) -> None:
        self._due = max(self._due, time.monotonic() + (error.retry_after or 0))
        if (task, error.code) not in self._troubles:
            self._troubles.add((task, error.code))
            self._watcher.event(task, f"cannot follow its question on the issue: {error.message}")
