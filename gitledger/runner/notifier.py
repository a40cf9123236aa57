"""Telling a person of each inbox item, once for the whole fleet."""

import hashlib
import json
import time

from gitledger.advice.waits import InboxItem, for_a_person
from gitledger.errors import PolarisError
from gitledger.format import codec
from gitledger.format.pause import next_revision
from gitledger.format.state import State
from gitledger.ledger.side_refs import Told
from gitledger.runner.commands import Program
from gitledger.runner.holder import Holder
from gitledger.runner.pool import Watcher
from gitledger.system import process
from gitledger.text import duration

_SECONDS = 60
"""How long the command may take, and how long it is left alone after it has failed."""


class Notifier:
    def __init__(self, command: Program, holder: Holder, watcher: Watcher) -> None:
        self._command, self._holder, self._watcher = command, holder, watcher
        self._due = 0.0

    def tell(self) -> None:
        """New items are marked first, so that no other worker tells of them too. One that fails is unmarked again."""
        if time.monotonic() < self._due:
            return
        snapshot = self._holder.snapshot(fetch=False)
        items = {
            _key(each, snapshot.state): each for each in for_a_person(snapshot.state, snapshot.leases(time.time()))
        }
        told = Told(self._holder.session.replica, snapshot)
        new = [key for key in items if key not in told.keys]
        if told.keys == items.keys() or not told.replace(items.keys()):
            return
        for place, key in enumerate(new):
            if trouble := self._send(items[key]):
                self._watcher.event(items[key].task, f"cannot notify: {trouble}; it is tried again later")
                self._due = time.monotonic() + _SECONDS
                latest = Told(self._holder.session.replica, self._holder.snapshot())
                latest.replace(latest.keys - set(new[place:]))
                return

    def _send(self, item: InboxItem) -> str | None:
        """Returns what went wrong."""
        line, name = json.dumps(codec.plain(item)) + "\n", self._command.name
        try:
            ended = process.run(self._command.words, timeout=_SECONDS, stdin=line.encode())
        except (OSError, PolarisError) as error:
            return f"{name} cannot start: {error}"
        if ended.timed_out:
            return f"{name} timed out after {duration(_SECONDS)}"
        return f"{name} exited with status {ended.status}" if ended.status else None


def _key(item: InboxItem, state: State) -> str:
    """The same cause is news again after another run or question. A reason can hold a time, so it is left out."""
    occasion: object = next_revision(state) if item.code == "paused" else None
    if item.task:
        task = state.task(item.task)
        claim = task.claim or (task.last_claim and task.last_claim.claim)
        occasion = (claim and claim.fence, task.question and task.question.seq)
    return hashlib.sha256(json.dumps([item.task, item.code, occasion]).encode()).hexdigest()[:16]
