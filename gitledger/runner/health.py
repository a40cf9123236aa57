"""Whether this machine can do tasks: telling its failures from a task's, resting after them, and what the fleet hears.

A *suspect* is a task whose agent, reviewer or hook failed in a way that says nothing of whose failure it was. If other
tasks then fail so too, it was the machine's. If another gets through, and the suspect fails again, it was the task's.
"""

import threading
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from gitledger.agents.roster import Team
from gitledger.api.session import Session
from gitledger.format import limits
from gitledger.format.machines import Broken, Part, ReportMachine, Trouble, broken_machines
from gitledger.format.models import Task
from gitledger.format.times import seconds_of
from gitledger.runner.records import Ending, Fault, Run
from gitledger.system.backoff import Backoff
from gitledger.text import shorten

_LONGEST_REST = 300
_SECONDS_LEFT_TO_OTHERS = 30
"""How long a suspect is not taken again, unless this machine has shown meanwhile that it works."""
_SECONDS_BETWEEN_REPORTS = 3600
_SAID_IT_WAS_DONE = "no_changes"
"""A task may well be done already. So it is parked at once, and it takes three of them to blame the machine."""


@dataclass
class _Suspect:
    run: Run
    part: Part
    team: Team | None
    due: float
    team_has_worked: bool = False

    def failed_like(self, other: "_Suspect") -> bool:
        """A hook that works refuses many a task, but each for its own reason."""
        if self.team_has_worked or (self.part, self.team) != (other.part, other.team):
            return False
        return self.team is not None or _output_of(self.run) == _output_of(other.run)


@dataclass(frozen=True)
class _Failure:
    trouble: Trouble
    code: str | None = None
    """`None` if an earlier process met it."""
    team: Team | None = None
    """Whose tasks it holds up; `None` for all."""


class Health:
    """For the threads of one process. Only a worker's has suspects and failures: a person watches a single run."""

    def __init__(self) -> None:
        self.is_a_workers = False
        self.tries = 0
        """The failures in a row. Jobs that fail together count as one."""
        self._lock = threading.RLock()
        self._failure: _Failure | None = None
        self._published: _Failure | None = None
        self._has_news = False
        self._rests = Backoff(2, _LONGEST_REST)
        self._rests_until = 0.0
        self._suspects: dict[str, _Suspect] = {}
        self._wrongly_parked: list[Run] = []

    @property
    def failing(self) -> Part | None:
        failure = self._failure
        return failure.trouble.part if failure else None

    @property
    def is_resting(self) -> bool:
        return time.monotonic() < self._rests_until

    # Whose failure it is

    def suspect(self, run: Run, part: Part, team: Team | None, *, has_company: bool) -> None:
        """Settle the fault of a run that would be parked. `has_company`: another task or machine could tell more."""
        with self._lock:
            earlier = self._suspects.pop(str(run.task), None)
            if earlier and earlier.team_has_worked:
                return
            suspect = _Suspect(run, part, team, time.monotonic() + _SECONDS_LEFT_TO_OTHERS)
            others = [each for each in self._suspects.values() if each.failed_like(suspect)]
            self._suspects[str(run.task)] = suspect
            said_done = run.code == _SAID_IT_WAS_DONE
            if len(others) >= (2 if said_done else 1) or self._concerns(part, team):
                self._wrongly_parked += [each.run for each in others if each.run.parks]
                for each in others:
                    each.run.parks = False
                run.end_with(Ending(str(run.code), f"on one task after another, {run.reason}", Fault.MACHINE))
                self.note_failure(run, part, team)
            elif has_company and not earlier and not said_done:
                run.end_with(Ending(str(run.code), str(run.reason), Fault.MACHINE))

    def suspects(self, run: Run) -> bool:
        suspect = self._suspects.get(str(run.task))
        return suspect is not None and suspect.run is run

    def note_failure(self, run: Run, part: Part, team: Team | None = None, reason: str | None = None) -> None:
        if not self.is_a_workers:
            return
        trouble = Trouble(part, shorten(reason or run.explanation, limits.TITLE))
        with self._lock:
            self._failure = _Failure(trouble, run.code or part, team)
            self.note_no_change()

    def note_no_change(self) -> None:
        """What was failing fails still."""
        with self._lock:
            self._has_news = True
            if not self.is_resting:
                self.tries += 1
                self._rests_until = time.monotonic() + self._rests.next_pause()

    def note_working(self, part: Part, team: Team | None = None) -> None:
        with self._lock:
            for name, each in list(self._suspects.items()):
                if (each.part, each.team) == (part, team):
                    each.team_has_worked = True
                    if each.run.parks:
                        del self._suspects[name]
            if self._concerns(part, team):
                self._failure, self._has_news = None, True
                self.tries, self._rests_until = 0, 0
                self._rests.reset()

    def take_wrongly_parked(self) -> list[Run]:
        """The runs that parked their task before it was clear that the machine was at fault."""
        with self._lock:
            ended = [run for run in self._wrongly_parked if run.state != "running"]
            self._wrongly_parked = [run for run in self._wrongly_parked if run not in ended]
        return ended

    def _concerns(self, part: Part, team: Team | None) -> bool:
        failure = self._failure
        return failure is not None and failure.trouble.part == part and failure.team in (None, team)

    # Which task to take

    def may_take(self, task: Task, teams: Collection[Team], *, is_probing: bool) -> bool:
        """After a rest one run finds out whether the machine works, and the other jobs wait for that."""
        with self._lock:
            if self._failure and self.tries and self._failure.team in (None, *teams):
                return not is_probing and not self.is_resting
            suspect = self._suspects.get(task.id)
            return suspect is None or suspect.team_has_worked or time.monotonic() >= suspect.due

    def telling(self, tasks: Sequence[Task]) -> Sequence[Task]:
        """Those whose run would tell something new, if there are any."""
        with self._lock:
            failed = {name for name, each in self._suspects.items() if not each.team_has_worked}
        return [task for task in tasks if task.id not in failed] or tasks

    # What the fleet hears

    def recall(self, session: Session) -> None:
        """Take on what an earlier process reported of this clone, so as to end that report."""
        if known := _own_report(session):
            self._failure = _Failure(known.trouble)

    def publish(self, session: Session) -> bool:
        """Returns whether it wrote to the ledger."""
        with self._lock:
            failure, has_news, self._has_news = self._failure, self._has_news, False
        if not has_news or not self._is_worth_a_push(failure, _own_report(session)):
            return False
        try:
            session.writer.submit([session.propose(ReportMachine(failure.trouble if failure else None))])
        except BaseException:
            self._has_news = True
            raise
        self._published = failure
        return True

    def _is_worth_a_push(self, failure: _Failure | None, known: Broken | None) -> bool:
        """The words can differ with each try, as when they hold a time."""
        if failure is None or known is None:
            return failure is not None or known is not None
        last = self._published
        if last is None or (last.code, known.trouble.part) != (failure.code, failure.trouble.part):
            return True
        return time.time() - seconds_of(known.time) > _SECONDS_BETWEEN_REPORTS


def _output_of(run: Run) -> str:
    """Without the names by which one run's checkout differs from another's."""
    return (run.output or "").replace(run.id, "").replace(str(run.task), "")


def _own_report(session: Session) -> Broken | None:
    return broken_machines(session.snapshot(fetch=False).state, time.time()).get(session.location.clone)
