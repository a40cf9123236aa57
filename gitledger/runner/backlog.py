"""What a worker does for the tasks that no agent is working on, and what it must leave to a person."""

import contextlib
import math
import random
import threading
import time
from dataclasses import dataclass, field

from gitledger.advice.dispatch import needs_are_met
from gitledger.advice.waits import InboxItem, Next, for_a_person, waits_for
from gitledger.api import reverts
from gitledger.errors import Failed, Pending, PolarisError, Refused
from gitledger.format.fleet import paused, red_base
from gitledger.format.leases import Leases
from gitledger.format.models import Stall, Task, task_number
from gitledger.format.notes import RecordStall
from gitledger.format.state import State
from gitledger.landing.loop import Landing
from gitledger.landing.outcome import Outcome
from gitledger.ledger.heartbeats import LandingLease
from gitledger.runner import endings
from gitledger.runner.ci_watch import CiWatch
from gitledger.runner.pool import Holder, JobPool
from gitledger.runner.records import run_of
from gitledger.system.backoff import Backoff
from gitledger.text import printable, redact, shorten
from gitledger.tickets.journal import report

_HEAD_START_SECONDS = 3
_LONGEST_PAUSE = 60
_SECONDS_PER_CHORE = 20
_MOST_TRIES = 5
_BYSTANDERS_PAUSE = 600
"""While another worker watches the forge. It may be stuck, or may not be able to run the checks."""
_BETWEEN_LOOKS_FOR_REVERTS = 600
_BETWEEN_LOOKS_AT_CI = 10


@dataclass(frozen=True)
class Waiting:
    """A task that only a person can move on."""

    task: str | None
    """`None` for what holds up the whole fleet."""
    code: str
    reason: str
    command: str | None


@dataclass
class _Chore:
    standing: tuple[object, ...]
    """The task, the policy and the pause as they were. When one changes, what was refused is tried again at once."""
    due: float
    deadline: float
    """Until when the forge's checks and its merge queue are worth waiting for, or a fault that passes."""
    tries: int = 0
    pauses: Backoff = field(default_factory=lambda: Backoff(2))
    error: PolarisError | None = None
    published: str | None = None
    """The code of the last stall that this worker wrote down."""

    @property
    def waits_for_the_base(self) -> bool:
        return self.error is not None and self.error.code == "base_red"

    @property
    def may_await_ci(self) -> bool:
        return self.error is None or (isinstance(self.error, Pending) and not self.is_stuck)

    @property
    def is_stuck(self) -> bool:
        if self.error is None or self.error.code == "head_changed":
            return False
        if isinstance(self.error, Pending):
            return time.monotonic() > self.deadline
        return not self.error.is_passing or (self.tries >= _MOST_TRIES and time.monotonic() > self.deadline)


class _Landing(threading.Thread):
    """Checks take long, and the worker must go on handing out tasks meanwhile."""

    def __init__(self, pool: JobPool, lander: Landing, chores: dict[str, _Chore]) -> None:
        super().__init__(daemon=True)
        self.pool, self.lander, self.chores = pool, lander, chores
        self.outcome = Outcome()
        self.error: PolarisError | None = None
        self.began = time.monotonic()
        self.has_ended = False

    def run(self) -> None:
        try:
            with self.pool.receipts.kept():
                self.lander.land(list(self.chores), self.outcome)
        except Exception as exception:
            self.error = report({}, exception).error
        finally:
            self.has_ended = True
            self.pool.news.set()


class Backlog:
    def __init__(self, pool: JobPool, holder: Holder) -> None:
        self.pool, self.holder = pool, holder
        self.finished: list[str] = []
        self._chores: dict[str, _Chore] = {}
        self._lander = endings.landing_for(pool, takes_latecomers=True)
        self._landing: _Landing | None = None
        self._base_is_due = 0.0
        self._reverts_are_due = 0.0
        self._own_look_is_due = 0.0
        self._limited_until = 0.0
        self._is_hosted = False
        self._ci = CiWatch(holder.session, pool.watcher.event)
        self._ci_is_due = 0.0
        # A worker that does not merge must not keep one that does from looking.
        self._watch = LandingLease(
            holder.session.replica, holder.session.actor, "merging" if pool.merge else "watching"
        )

    def attend(self, state: State) -> bool:
        """Begin a landing, compute one missing impact, or record one merge. Returns whether there was one to try."""
        if self._landing and self._landing.has_ended:
            self.finish_landing()
            return True
        if self._look_for_reverts(state):
            return True
        tasks = [task for task in state.open_tasks() if self._is_a_chore(task)]
        self._chores = {task.id: self._chore(task, state) for task in tasks}
        self._is_hosted = state.policy.forge_traits.keeps_pulls
        if self._is_hosted and self._look_at_ci(state, tasks):
            return True
        due = [task for task in tasks if self._chores[task.id].due <= time.monotonic()]
        if self.pool.merge or self._is_hosted:
            if self._landing is None and self._begin_landing(state, [task for task in tasks if task.pr], due):
                return True
            due = [task for task in due if not task.pr]
        if not due:
            return False
        # By chance, so that the workers of several machines seldom do the same one.
        task = random.choice(due)
        error = None
        try:
            self._weigh(task) if task.state == "analyzing" else self._record_merge(task)
        except Exception as exception:  # One file that cannot be analysed must not stop the running agents.
            error = report({}, exception).error
        self._put_off(task.id, error)
        return True

    def close(self) -> None:
        self.finish_landing()
        with contextlib.suppress(PolarisError):
            self._watch.give_up()

    def finish_landing(self) -> None:
        """Wait for the landing that is under way, and take note of what it did."""
        landing, self._landing = self._landing, None
        if landing is None:
            return
        landing.join()
        outcome = landing.outcome
        self.finished += outcome.landed
        if landing.error and landing.error.is_passing:
            self._limited_until = time.monotonic() + (landing.error.retry_after or 0)
            self.pool.watcher.event(None, f"will try to land again: {landing.error.message}")
        for task, chore in landing.chores.items():
            # What was refused before the task changed, as by an approval, says nothing of it now.
            if self._chores.get(task) is chore and task not in outcome.landed and task not in outcome.returned:
                self._put_off(task, outcome.held.get(task, landing.error))
        if outcome.landed:
            for chore in self._chores.values():
                chore.deadline = time.monotonic() + self.pool.settings.timeout
        if outcome.landed and not outcome.red_base:
            self._chores = {task: each for task, each in self._chores.items() if not each.waits_for_the_base}

    def _look_for_reverts(self, state: State) -> bool:
        if time.monotonic() < self._reverts_are_due:
            return False
        self._reverts_are_due = time.monotonic() + _BETWEEN_LOOKS_FOR_REVERTS
        if not state.has_finished_tasks():
            return False
        with contextlib.suppress(Refused):
            reverts.notice(self.holder.session)
        return True

    def seconds_to_spare(self) -> float:
        """Until the next look at the forge's CI."""
        left = self._ci_is_due - time.monotonic()
        return left if left > 0 else math.inf

    def _look_at_ci(self, state: State, tasks: list[Task]) -> bool:
        now = time.monotonic()
        tasks = [task for task in tasks if task.state == "reviewing" and not self._chores[task.id].waits_for_the_base]
        if not tasks or now < max(self._ci_is_due, self._limited_until):
            return False
        is_busy = self._landing is not None and now - self._landing.began > _BETWEEN_LOOKS_AT_CI
        may_run = self._ci.is_ci_running or any(self._chores[task.id].may_await_ci for task in tasks)
        if not (is_busy or may_run) or not self._holds_the_watch():
            return False
        try:
            for task in self._ci.look(state.policy, tasks):
                self._chores[task].due = now
        except Failed as error:
            # The landing reports it. The forge is left alone for as long as it asks.
            self._limited_until = now + (error.retry_after or 0)
            self._ci_is_due = now + _LONGEST_PAUSE
            return False
        self._ci_is_due = time.monotonic() + _BETWEEN_LOOKS_AT_CI
        return True

    def _holds_the_watch(self) -> bool:
        try:
            self._watch.respect(self.holder.snapshot(fetch=False))
        except Pending:
            return False
        self._watch.renew()
        return self._watch.take()

    def _begin_landing(self, state: State, in_review: list[Task], due: list[Task]) -> bool:
        batch = [task for task in in_review if task in due]
        if batch and self._is_hosted:
            batch = in_review if self._may_look(batch) else []
        elif batch:
            batch = [task for task in in_review if task in due or not self._chores[task.id].tries]
        is_red = red_base(state) and self.pool.merge and time.monotonic() >= self._base_is_due
        if not batch and not is_red:
            return False
        self._base_is_due = time.monotonic() + _LONGEST_PAUSE
        self._landing = _Landing(self.pool, self._lander, {task.id: self._chores[task.id] for task in batch})
        self._landing.start()
        return True

    def _may_look(self, due: list[Task]) -> bool:
        """One worker watches the forge for the fleet. The others look when their own run ends, and seldom else."""
        now = time.monotonic()
        if now < self._limited_until:
            return False
        if self._holds_the_watch():
            return True
        is_new = any(not self._chores[task.id].tries and endings.own_run(self.pool, task) for task in due)
        if is_new or now >= self._own_look_is_due:
            self._own_look_is_due = now + _BYSTANDERS_PAUSE
            return True
        return False

    def _put_off(self, task: str, error: PolarisError | None) -> None:
        if chore := self._chores.get(task):
            chore.error = error
            chore.tries += 1
            # One query tells how all pull requests stand. On the git forge each task costs a fetch.
            chore.pauses.longest = _LONGEST_PAUSE
            if not self._is_hosted:
                chore.pauses.longest = max(_LONGEST_PAUSE, _SECONDS_PER_CHORE * len(self._chores))
            chore.due = time.monotonic() + max(chore.pauses.next_pause(), (error and error.retry_after) or 0)

    def may_move(self, state: State, leases: Leases) -> bool:
        """Whether something is under way that may yet give this worker work, with no person's help."""
        if paused(state):
            return self._landing is not None
        if self._landing or any(not chore.is_stuck for chore in self._chores.values()):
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
        """The inbox. Only what the ledger cannot hold comes from this worker, such as an outage."""
        found = [_as_waiting(item) for item in for_a_person(state, leases)]
        known = {each.task for each in found}
        of_the_fleet = {"paused", *(each.code for each in found if each.task is None)}
        own = {
            task: Waiting(task, error.code, error.message, error.hint)
            for task, error in self._stuck().items()
            if task not in known and error.code not in of_the_fleet
        }
        found = [*(each for each in found if each.task not in own), *own.values()]
        return sorted(found, key=lambda each: task_number(each.task) if each.task else 0)

    def publish_stalls(self, state: State, leases: Leases) -> bool:
        """Write down why tasks in review are stuck, for every machine's inbox. Returns whether there was news."""
        session, proposals = self.holder.session, []
        for name, error in self._stuck().items():
            task, chore = state.task(name), self._chores[name]
            is_lasting = isinstance(error, Refused) or not error.is_passing
            if task.pr and is_lasting and self._is_news(chore, task, waits_for(task, state, leases)):
                chore.published = self._stall_code(error)
                reason = f"{error.message}; {error.hint}" if error.hint else error.message
                stall = Stall(chore.published, shorten(printable(redact(reason)), 500), self.pool.node)
                proposals.append(session.propose(RecordStall(task.pr.head, stall), task))
        if not proposals:
            return False
        try:
            session.writer.submit(proposals)
        except Refused:
            return False  # One has landed meanwhile.
        return True

    def _stuck(self) -> dict[str, PolarisError]:
        return {task: chore.error for task, chore in self._chores.items() if chore.error and chore.is_stuck}

    def _is_news(self, chore: _Chore, task: Task, step: Next | None) -> bool:
        """Workers with different settings meet different refusals, so each writes what it has found once."""
        assert chore.error and task.pr and step
        code, stall = self._stall_code(chore.error), task.pr.stall
        if code == "base_red" and not self._is_hosted:
            return False
        if stall is None:
            return step.code == "not_merged"
        return step.code == stall.code != code and code not in ("not_merged", chore.published)

    def _stall_code(self, error: PolarisError) -> str:
        """As a stall, `not_merged` says that the merge is left to a person, and not that it was tried."""
        return "cannot_land" if self.pool.merge and error.code == "not_merged" else error.code

    def _is_a_chore(self, task: Task) -> bool:
        if task.state == "analyzing":
            return task.impact is None
        is_a_jobs = task.claim is not None and run_of(task.claim.agent) in self.pool.running
        return task.state in ("reviewing", "merged") and not is_a_jobs

    def _chore(self, task: Task, state: State) -> _Chore:
        standing = (task.state, task.updated_at, state.policy.revision, paused(state))
        known = self._chores.get(task.id)
        if known and known.standing == standing:
            return known
        # Another machine's run that has just reached review is most likely landing its work itself.
        is_anothers = task.claim and run_of(task.claim.agent) and not endings.own_run(self.pool, task)
        due = time.monotonic() + (_HEAD_START_SECONDS if is_anothers and not known else 0)
        if is_anothers and self.pool.health.failing == "base":
            due += _LONGEST_PAUSE  # A landing here would call the base red, though it may pass elsewhere.
        return _Chore(standing, due, due + self.pool.settings.timeout)

    def _weigh(self, task: Task) -> None:
        if impact := self.holder.supply_impact(task):
            self.pool.watcher.event(task.id, f"its impact is {impact.risk}")

    def _record_merge(self, task: Task) -> None:
        """One that a person made, which frees the task's dependants."""
        self.holder.merge(task.id)
        self.finished.append(task.id)
        endings.conclude_landed(self.pool, task)


def _as_waiting(item: InboxItem) -> Waiting:
    reason = f"it {item.reason}" if item.task else item.reason
    return Waiting(item.task, item.code, reason, item.command)
