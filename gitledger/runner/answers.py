"""A worker's watch for the answers that people give on issues."""

import time

from gitledger.api import questions
from gitledger.api.session import Session
from gitledger.errors import PolarisError
from gitledger.format.state import State
from gitledger.runner.pool import Watcher

_SHORTEST_PAUSE = 30
_SECONDS_PER_QUESTION = 20


class AnswerWatch:
    def __init__(self, session: Session, watcher: Watcher) -> None:
        self._session, self._watcher = session, watcher
        self._due = 0.0
        self._troubles: set[tuple[str, str]] = set()

    def look(self, state: State) -> bool:
        """Returns whether a question was answered. The more there are, the more seldom it asks the forge."""
        if time.monotonic() < self._due:
            return False
        asked = [task for task in state.open_tasks() if questions.is_on_issue(state, task)]
        if not asked:
            return False
        self._due = time.monotonic() + max(_SHORTEST_PAUSE, _SECONDS_PER_QUESTION * len(asked))
        is_answered = False
        for task in asked:
            try:
                by = questions.follow(self._session, task)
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
