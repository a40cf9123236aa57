"""The loop that hands whatever becomes dispatchable to a free job."""

import contextlib
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from gitledger.advice import dispatch
from gitledger.agents.roster import UNAVAILABLE
from gitledger.errors import Failed, OutcomeUnknown, PolarisError, Refused
from gitledger.format.models import Task
from gitledger.ledger.snapshot import Snapshot
from gitledger.runner import driver, endings
from gitledger.runner.backlog import Backlog, Waiting
from gitledger.runner.job import Job
from gitledger.runner.people import AnswerWatch, Notifier
from gitledger.runner.pool import JobPool
from gitledger.runner.records import Run
from gitledger.sandbox.commands import Program
from gitledger.system.backoff import Backoff
from gitledger.text import count, duration

_SHORTEST_PAUSE = 1.0
_PAUSE_WHILE_FULL = 5
"""A job that ends cuts it short."""
_FRESH_SECONDS = 2
_LONGEST_PAUSE = 15
_PROBE_SECONDS = 30
"""A run that has lasted so long has found its agent's service working."""
_LONGEST_OUTAGE = 6 * 3600
"""For a worker that is meant to end. It outlasts a usage limit of five hours."""
_MOST_NAMED_BRANCHES = 100
"""Other workers claim meanwhile, so names are made for more tasks than this one takes."""
_AT_GATE_3 = ("unknown_impact", "approval_needed")


class Worker:
    def __init__(
        self,
        pool: JobPool,
        jobs: int,
        until_empty: bool,
        max_failures: int,
        notify: Program | None,
    ) -> None:
        self.pool, self.slots, self.until_empty, self.max_failures = pool, jobs, until_empty, max_failures
        self.holder = pool.holder()
        self.backlog = Backlog(pool, self.holder)
        self._answers = AnswerWatch(self.holder.session, pool.watcher)
        self._notifier = Notifier(notify, self.holder, pool.watcher) if notify else None
        self._last_start = 0.0
        self._unserved_since: float | None = None
        self.runs: list[Run] = []
        self.waiting: list[Waiting] = []
        self.error: PolarisError | None = None
        """Why it has stopped taking tasks."""
        self._jobs: dict[Job, threading.Thread] = {}
        self._failures = 0
        self._rests = Backoff(2, 60)
        self._rests_until = 0.0
        """While the base fails by itself, no task can get far."""
        self._has_loose_ends = True
        self._has_advised = False
        self._tip, self._last_change = "", time.monotonic()
        self._trouble: tuple[float, str] | None = None

    def work(self) -> None:
        try:
            self._loop()
        except BaseException:
            self.pool.stop()
            raise
        finally:
            for thread in self._jobs.values():
                thread.join()
            self.backlog.close()
            self._collect()
        if self._notifier and self.error:
            with contextlib.suppress(PolarisError):
                self._notifier.tell()

    def _loop(self) -> None:
        while True:
            self.pool.news.clear()
            self._collect()
            if self.pool.stopping.is_set() or self.error:
                return
            was_idle = not self._jobs
            try:
                with self.pool.receipts.kept():
                    snapshot = self._look()
                    has_work = self._dispatch(snapshot)
                    if self._answers.look(snapshot.state) or self.backlog.attend(snapshot.state):
                        continue
                    state, leases = snapshot.state, snapshot.leases(time.time())
                    if self.backlog.publish_stalls(state, leases):
                        continue
                self._announce(self.backlog.waiting(state, leases))
                if self._notifier:
                    self._notifier.tell()
                if was_idle and self._has_finished(has_work) and not self.backlog.may_move(state, leases):
                    if has_work:
                        self.error = self.pool.roster.budget.refusal()
                    return
            except (Failed, OutcomeUnknown) as error:
                self._endure(error)
            self._rest()

    def _has_finished(self, has_work: bool) -> bool:
        return self._is_over_budget() or (self.until_empty and not has_work)

    def _is_over_budget(self) -> bool:
        return self.pool.roster.budget.refusal() is not None

    def _rest(self) -> None:
        """The longer the ledger has stood still, the less often we ask."""
        shortest = _PAUSE_WHILE_FULL if len(self._jobs) >= self.slots else _SHORTEST_PAUSE
        pause = min(max(shortest, (time.monotonic() - self._last_change) / 8), _LONGEST_PAUSE)
        # The jitter keeps machines that were started together from asking together.
        self.pool.news.wait(random.uniform(0.7 * pause, pause))

    def _look(self) -> Snapshot:
        snapshot = self.holder.snapshot(fetch=False) if self._jobs else None
        # The jobs fetch and push too. A worker that has none may be about to end, and must be sure.
        if snapshot is None or abs(time.time() - (snapshot.seen_at or 0)) > _FRESH_SECONDS:
            snapshot = self.holder.snapshot()
        if snapshot.commit != self._tip:
            self._tip, self._last_change = snapshot.commit, time.monotonic()
        if self._has_loose_ends:
            self._has_loose_ends = not endings.settle_abandoned(self.pool)
            return self.holder.snapshot(fetch=False)
        return snapshot

    def _dispatch(self, snapshot: Snapshot) -> bool:
        """Returns whether any task was free."""
        offered = list(dispatch.dispatchable(snapshot.state, snapshot.leases(time.time()), self.pool.has))
        if chosen := self._choose(offered):
            self._start(chosen, self.holder.free_branches(offered[:_MOST_NAMED_BRANCHES]))
        self._trouble = None
        self._limit_outage(bool(offered) and not self._jobs and not self._is_over_budget())
        return bool(offered)

    def _choose(self, offered: list[Task]) -> list[str | None]:
        """A task for each free job. `None` leaves the choice to the push, where it cannot lose a race."""
        left = list(offered)
        chosen: list[str | None] = []
        while len(self._jobs) + len(chosen) < self.slots and not (
            self.pool.stopping.is_set() or self._is_over_budget()
        ):
            is_probing = bool(chosen) or (bool(self._jobs) and time.monotonic() - self._last_start < _PROBE_SECONDS)
            fitting = [task for task in left if self._may_take(task, is_probing)]
            if not fitting:
                break
            chosen.append(None if len(fitting) == len(left) else fitting[0].id)
            left.remove(fitting[0])
        return chosen

    def _start(self, chosen: list[str | None], branches: dict[str, str]) -> None:
        """The claims are made side by side, so that they share a push."""

        def claim(task: str | None) -> Job:
            with self.pool.receipts.kept():
                return Job(self.pool, task, branches)

        with ThreadPoolExecutor(len(chosen)) as threads:
            claims = [threads.submit(claim, task) for task in chosen]
        jobs = [each.result() for each in claims if not each.exception()]
        for job in sorted(jobs, key=lambda job: job.run.fence or 0):
            self._last_start = time.monotonic()
            self.runs.append(job.run)
            self._jobs[job] = threading.Thread(target=driver.carry_out, args=[job], daemon=True)
            self._jobs[job].start()
        for each in claims:
            with contextlib.suppress(Refused):  # Another machine was quicker.
                each.result()

    def _may_take(self, task: Task, is_probing: bool) -> bool:
        """An agent that gives its task back frees it before the run has ended."""
        if any(job.task == task.id for job in self._jobs):
            return False
        if time.monotonic() < self._rests_until:
            return False
        teams = filter(None, [self.pool.agents_for(task), self.pool.settings.reviewers])
        return all(self.pool.roster.can_serve(team, is_probing=is_probing) for team in teams)

    def _limit_outage(self, is_held_up: bool) -> None:
        if not is_held_up or self._unserved_since is None or not self.until_empty:
            return
        if time.monotonic() - self._unserved_since > _LONGEST_OUTAGE:
            message = f"no agent or reviewer has been available for {duration(_LONGEST_OUTAGE)}"
            self.error = Refused(UNAVAILABLE, message, f"git polaris runs {self.runs[-1].id}")

    def _collect(self) -> None:
        for job in [job for job in self._jobs if job.run.id not in self.pool.running]:
            self._jobs.pop(job).join()
            self._has_loose_ends |= job.run.state in ("unsettled", "running")
            if job.run.code == UNAVAILABLE:
                self._unserved_since = self._unserved_since or time.monotonic()
            else:
                self._unserved_since = None
            if job.run.code == "cannot_start":
                self.error = job.error
            if job.run.code == endings.RED_BASE:
                self._rests_until = time.monotonic() + self._rests.next_pause()
                if not self.until_empty and job.run.round <= 1:
                    continue
            else:
                self._rests.reset()
            if job.run.code in endings.PUT_OFF or job.run.was_given_back:
                continue
            self._failures = 0 if job.run.state in ("done", "reviewing") else self._failures + 1
            if 0 < self.max_failures <= self._failures and not self.error and not self.pool.stopping.is_set():
                # A broken agent or setup would otherwise park the whole backlog.
                message = f"{count(self._failures, 'run')} in a row failed; the last because {job.run.reason}"
                self.error = Refused("too_many_failures", message, f"git polaris runs {job.run.id}")
                self.pool.watcher.event(None, f"taking no more tasks: {message}")

    def _announce(self, waiting: list[Waiting]) -> None:
        told = set(self.waiting)
        just_parked = {run.task for run in self.runs if run.state == "parked"}
        for each in waiting:
            if each not in told and not (each.code == "parked" and each.task in just_parked):
                step = f"; next: {each.command}" if each.command else ""
                self.pool.watcher.event(each.task, f"waits for a person: {each.reason}{step}")
        self.waiting = waiting
        is_held = any(each.code in _AT_GATE_3 for each in waiting)
        if is_held and not self._has_advised and self.holder.known_policy().approve_at == "claim":
            self._has_advised = True
            self.pool.watcher.event(None, "to be asked only about dangerous diffs: git polaris init --unattended")

    def _endure(self, error: PolarisError) -> None:
        """A worker that is meant to end gives up on a failing remote after one lease. Any other waits for it."""
        self._has_loose_ends = True
        since, last = self._trouble or (time.monotonic(), "")
        self._trouble = since, error.code
        needs_a_person = error.code.startswith(("ledger_", "no_ledger", "newer_format"))
        if self.until_empty and (needs_a_person or time.monotonic() - since > self.holder.known_policy().lease_seconds):
            self.error = error
        elif error.code != last:
            self.pool.watcher.event(None, f"will try again: {error.message}; next: {error.hint}")
