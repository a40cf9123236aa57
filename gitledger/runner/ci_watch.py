"""Looking at the forge often while its CI runs, so that a failure soon goes back to its agent.

A landing looks too, but only once a minute, and not while it runs checks or waits for another machine.
"""

import contextlib
from collections.abc import Callable, Sequence

from gitledger.api.rework import return_if_objected
from gitledger.api.session import Session
from gitledger.errors import Refused
from gitledger.forge.interface import Standing
from gitledger.format.models import Task
from gitledger.format.policy import Policy


class CiWatch:
    def __init__(self, session: Session, tell: Callable[[str, str], None]) -> None:
        self._session = session
        self._tell = tell
        self._last: dict[str, Standing] = {}

    @property
    def is_ci_running(self) -> bool:
        return any(each.state == "open" and each.checks == "pending" for each in self._last.values())

    def look(self, policy: Policy, tasks: Sequence[Task]) -> list[str]:
        """Returns the tasks whose checks have ended since the last look."""
        now = self._session.forge(policy).standings(tasks) or {}
        ended = []
        for task in tasks:
            standing, before = now.get(task.id), self._last.get(task.id)
            if standing is None or standing.state != "open" or standing.checks == "pending":
                continue
            # An older failure may be the base's, which the landing knows.
            was_failed = before is not None and (before.head, before.checks) == (standing.head, "failed")
            if standing.checks == "failed" and not was_failed:
                self._send_back(task, standing)
            if before and before.checks == "pending":
                ended.append(task.id)
        self._last = now
        return ended

    def _send_back(self, task: Task, standing: Standing) -> None:
        # The next landing meets the same refusal, such as a red base, and reports it.
        with contextlib.suppress(Refused):
            if returned := return_if_objected(self._session, task, standing):
                self._tell(task.id, str(returned.reason))
