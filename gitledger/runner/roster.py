"""The agents and reviewers of one process: which a task gets, which are unavailable, and what they have cost."""

import threading
import time
from collections.abc import Sequence
from typing import NamedTuple

from gitledger.advice.fields import value_of
from gitledger.format.models import Task
from gitledger.runner.commands import Program
from gitledger.runner.settings import Settings

UNAVAILABLE = "service_unavailable"
"""The code of a run whose agent or reviewer could not work. It is no failure of the task's."""
_FIRST_WAIT = 2.0
_LONGEST_WAIT = 900.0


class _Outage(NamedTuple):
    wait: float
    until: float


class Roster:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._outages: dict[Program, _Outage] = {}
        self._lock = threading.Lock()
        self.spent_usd = 0.0
        self.reviewers = (settings.reviewer, *settings.reviewer_fallbacks) if settings.reviewer else ()

    def agents(self, task: Task) -> Sequence[Program]:
        """In the order in which they are tried: those of its first need that has any, or else the usual ones."""
        for need in value_of(task, "needs"):
            if chosen := [agent for tag, agent in self._settings.agents_for if tag == need]:
                return chosen
        return (self._settings.agent, *self._settings.fallbacks)

    def available(self, programs: Sequence[Program]) -> list[Program]:
        return [each for each in programs if self.wait_for([each]) == 0]

    def wait_for(self, programs: Sequence[Program]) -> float:
        """The seconds until one of them is worth trying."""
        outages = (self._outages.get(each) for each in programs)
        return max(0, min((each.until - time.monotonic() if each else 0 for each in outages), default=0))

    def can_serve(self, task: Task, *, is_probing: bool) -> bool:
        """After an outage one run finds out whether it is over, and the other jobs wait for that."""
        teams = [self.agents(task), *filter(None, [self.reviewers])]
        if is_probing:
            return all(any(each not in self._outages for each in team) for team in teams)
        return all(map(self.available, teams))

    def note_outage(self, program: Program) -> None:
        """The wait doubles with each try that fails. Jobs that fail together count as one try."""
        with self._lock:
            now, last = time.monotonic(), self._outages.get(program)
            if last is None:
                self._outages[program] = _Outage(_FIRST_WAIT, now + _FIRST_WAIT)
            elif now >= last.until:
                wait = min(2 * last.wait, _LONGEST_WAIT)
                self._outages[program] = _Outage(wait, now + wait)

    def note_service(self, program: Program) -> None:
        self._outages.pop(program, None)

    def spend(self, usd: float) -> None:
        with self._lock:
            self.spent_usd = round(self.spent_usd + usd, 6)
