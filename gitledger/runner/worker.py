"""The loop that hands whatever becomes dispatchable to a free job."""

import random
import threading
import time
from itertools import islice

from gitledger.advice import dispatch
from gitledger.errors import Failed, OutcomeUnknown, PolarisError, Refused
from gitledger.ledger.snapshot import Snapshot
from gitledger.runner import endings
from gitledger.runner.answers import AnswerWatch
from gitledger.runner.backlog import Backlog, Waiting
from gitledger.runner.job import Job
from gitledger.runner.pool import JobPool
from gitledger.runner.records import Run
from gitledger.text import count

_SHORTEST_PAUSE = 1.0
_LONGEST_PAUSE = 15
_AT_GATE_3 = ("unknown_impact", "approval_needed")


class Worker:
    def __init__(self, pool: JobPool, jobs: int, until_empty: bool, max_failures: int) -> None:
        self.pool, self.slots, self.until_empty, self.max_failures = pool, jobs, until_empty, max_failures
        self.holder = pool.holder()
        self.backlog = Backlog(pool, self.holder)
        self._answers = AnswerWatch(self.holder.session, pool.watcher)
        self.runs: list[Run] = []
        self.waiting: list[Waiting] = []
        self.error: PolarisError | None = None
        """Why it has stopped taking tasks."""
        self._jobs: dict[Job, threading.Thread] = {}
        self._failures = 0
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
                if self.until_empty and was_idle and not has_work and not self.backlog.may_move(state, leases):
                    return
            except (Failed, OutcomeUnknown) as error:
                self._endure(error)
            self._rest()

    def _rest(self) -> None:
        """The longer the ledger has stood still, the less often we ask."""
        pause = min(max(_SHORTEST_PAUSE, (time.monotonic() - self._last_change) / 8), _LONGEST_PAUSE)
        # The jitter keeps machines that were started together from asking together.
        self.pool.news.wait(random.uniform(0.7 * pause, pause))

    def _look(self) -> Snapshot:
        snapshot = self.holder.snapshot()
        if snapshot.commit != self._tip:
            self._tip, self._last_change = snapshot.commit, time.monotonic()
        if self._has_loose_ends:
            self._has_loose_ends = not endings.settle_abandoned(self.pool)
            return self.holder.snapshot(fetch=False)
        return snapshot

    def _dispatch(self, snapshot: Snapshot) -> bool:
        """Returns whether any task was free."""
        offered = dispatch.dispatchable(snapshot.state, snapshot.leases(time.time()), self.pool.has)
        free = list(islice(offered, self.slots))
        for _ in free[: self.slots - len(self._jobs)]:
            if self.pool.stopping.is_set():
                break
            try:
                job = Job(self.pool, None)
            except Refused:
                break  # Another machine was quicker.
            self.runs.append(job.run)
            self._jobs[job] = threading.Thread(target=job.carry_out, daemon=True)
            self._jobs[job].start()
        self._trouble = None
        return bool(free)

    def _collect(self) -> None:
        for job in [job for job in self._jobs if job.run.id not in self.pool.running]:
            self._jobs.pop(job).join()
            self._has_loose_ends |= job.run.state in ("unsettled", "running")
            if job.run.code == "cannot_start":
                self.error = job.error
            if job.run.code in endings.PUT_OFF:
                continue
            self._failures = 0 if job.run.state in ("done", "reviewing") else self._failures + 1
            if 0 < self.max_failures <= self._failures and not self.error and not self.pool.stopping.is_set():
                # An agent that is logged out, or out of credit, would otherwise park the whole backlog.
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
            first = "git polaris upgrade, then " if self.holder.snapshot(fetch=False).state.version < 2 else ""
            self.pool.watcher.event(
                None, f"to be asked only about dangerous diffs: {first}git polaris init --unattended"
            )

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
