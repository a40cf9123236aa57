"""What a worker does for the tasks that no agent is working on, and what it must leave to a person."""

import random
import time
from dataclasses import dataclass

from gitledger.advice.dispatch import needs_are_met
from gitledger.advice.waits import Next, waits_for
from gitledger.api import rework
from gitledger.errors import Pending, PolarisError
from gitledger.format.leases import Leases
from gitledger.format.models import Task
from gitledger.format.state import State
from gitledger.runner import endings
from gitledger.runner.holder import Holder
from gitledger.runner.pool import JobPool
from gitledger.runner.records import Run, run_of
from gitledger.tickets.report import report

_RELEASED_CODES = {"dependency_not_done": "dependency_cancelled"}
"""Where the first release's `waiting` has another code than its `next`."""
_HEAD_START_SECONDS = 3
_LONGEST_PAUSE = 60
_SECONDS_PER_CHORE = 20
_MOST_TRIES = 5


@dataclass(frozen=True)
class Waiting:
    """A task that only a person can move on."""

    task: str
    code: str
    reason: str
    command: str | None


@dataclass
class _Chore:
    standing: tuple[object, ...]
    """The task and the policy as they were. When either changes, what was refused is tried again at once."""
    due: float
    deadline: float
    """Until when the forge's own checks and its merge queue are worth waiting for."""
    tries: int = 0
    error: PolarisError | None = None

    @property
    def is_stuck(self) -> bool:
        if self.error is None or self.error.code == "head_changed":
            return False
        if isinstance(self.error, Pending):
            return time.monotonic() > self.deadline
        return not self.error.is_passing or self.tries >= _MOST_TRIES


class Backlog:
    def __init__(self, pool: JobPool, holder: Holder) -> None:
        self.pool, self.holder = pool, holder
        self.finished: list[str] = []
        self._chores: dict[str, _Chore] = {}

    def attend(self, state: State) -> bool:
        """Compute one missing impact, or finish one task in review. Returns whether there was one to try."""
        tasks = [task for task in state.open_tasks() if self._is_a_chore(task)]
        self._chores = {task.id: self._chore(task, state) for task in tasks}
        due = [task for task in tasks if self._chores[task.id].due <= time.monotonic()]
        if not due:
            return False
        # By chance, so that the workers of several machines seldom do the same one.
        task = random.choice(due)
        chore = self._chores[task.id]
        try:
            self._weigh(task) if task.state == "analyzing" else self._land(task)
        except Exception as exception:  # One file that cannot be analysed must not stop the running agents.
            chore.error = report({}, exception).error
        chore.tries += 1
        # However many tasks wait, asking about them must not use up a forge's hourly allowance.
        longest = max(_LONGEST_PAUSE, _SECONDS_PER_CHORE * len(tasks))
        chore.due = time.monotonic() + min(2 ** min(chore.tries, 20), longest)
        return True

    def may_move(self, state: State, leases: Leases) -> bool:
        """Whether something is under way that may yet give this worker work, with no person's help."""
        if any(not chore.is_stuck for chore in self._chores.values()):
            return True
        busy = [each for each in state.holdings() if not each.in_review and not leases.has_lapsed(each)]
        # Another worker's task becomes ours if that worker dies.
        if any(run_of(holding.claim.agent) for holding in busy):
            return True
        ours = [task for task in state.open_tasks() if needs_are_met(task, self.pool.has)]
        steps = filter(None, (waits_for(task, state, leases) for task in ours))
        awaited = {name for step in steps for name in step.tasks}
        return any(holding.task in awaited for holding in busy)

    def waiting(self, state: State, leases: Leases) -> list[Waiting]:
        found = (self._waiting(task.id, waits_for(task, state, leases)) for task in state.open_tasks())
        return list(filter(None, found))

    def _waiting(self, task: str, step: Next | None) -> Waiting | None:
        """The ledger's answer. Why a chore fails is the one thing that only this worker knows."""
        answer = None
        if step and step.needs_person:
            answer = Waiting(task, _RELEASED_CODES.get(step.code, step.code), f"it {step.reason}", step.command)
        chore = self._chores.get(task)
        if chore and chore.error and chore.is_stuck and (answer is None or answer.code == "not_merged"):
            return Waiting(task, chore.error.code, chore.error.message, chore.error.hint)
        return answer

    def _is_a_chore(self, task: Task) -> bool:
        if task.state == "analyzing":
            return task.impact is None
        is_a_jobs = task.claim is not None and run_of(task.claim.agent) in self.pool.running
        return task.state in ("reviewing", "merged") and not is_a_jobs

    def _chore(self, task: Task, state: State) -> _Chore:
        standing, known = (task.state, task.updated_at, state.policy.revision), self._chores.get(task.id)
        if known and known.standing == standing:
            return known
        # Another machine's run that has just reached review is most likely landing its work itself.
        is_anothers = task.claim and run_of(task.claim.agent) and not self._own_run(task)
        due = time.monotonic() + (_HEAD_START_SECONDS if is_anothers and not known else 0)
        return _Chore(standing, due, due + self.pool.settings.timeout)

    def _weigh(self, task: Task) -> None:
        if impact := self.holder.supply_impact(task):
            self.pool.watcher.event(task.id, f"its impact is {impact.risk}")

    def _land(self, task: Task) -> None:
        """Without `--merge`, this still records a merge that a person made, which frees the task's dependants."""
        if task.state == "reviewing" and self.holder.known_policy().forge_traits.keeps_pulls and self._heed(task):
            return
        run = self._own_run(task)
        try:
            self.holder.merge(task.id, integrate=self.pool.merge)
        except PolarisError as error:
            if error.code != "merge_conflict" or run is None:
                raise
            endings.send_back(self.pool, run, error)
            return
        self.finished.append(task.id)
        if run:
            run.code = run.reason = None
            endings.conclude(self.pool, run, "done")
        else:
            self.pool.watcher.event(task.id, "merged and done")

    def _heed(self, task: Task) -> bool:
        """Return the task to the queue, if the forge has something for its agent to mend."""
        if self.holder.snapshot(fetch=False).state.version < 2:
            return False
        returned = rework.follow(self.holder.session, task)
        if returned:
            self.pool.watcher.event(task.id, str(returned.reason))
        return returned is not None

    def _own_run(self, task: Task) -> Run | None:
        claim = task.claim or (task.last_claim and task.last_claim.claim)
        name = claim and run_of(claim.agent)
        return self.pool.records.find(name) if name else None
