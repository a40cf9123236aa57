"""One run, from the claim to its end."""

import time
from collections.abc import Callable
from typing import TypeVar

from gitledger.errors import InputError, PolarisError, Refused
from gitledger.format.leases import beat_interval
from gitledger.runner import endings
from gitledger.runner.lease import Lease
from gitledger.runner.pool import JobPool
from gitledger.runner.rounds import Rounds
from gitledger.tickets.report import report

T = TypeVar("T")
_LONGEST_PAUSE = 30


class Job:
    """Making one claims the task, or with `None` the best that is free."""

    def __init__(self, pool: JobPool, task: str | None) -> None:
        self.pool = pool
        self.error: PolarisError | None = None
        self.run, self._lock = pool.records.begin(pool.name, pool.node)
        try:
            self.task = self._claim(task)
        except BaseException:
            self._lock.release()
            raise
        pool.running[self.run.id] = self.run

    def carry_out(self) -> None:
        """Whatever goes wrong is in `error` and in the run's record."""
        try:
            with self.pool.receipts.kept():
                try:
                    self._deliver()
                except Exception as exception:
                    self.error = report({}, exception).error
                    assert self.error
                    endings.blame(self.run, self.error)
                    endings.hand_back(self.pool, self.run)
        except OSError as error:
            self.pool.watcher.event(self.task, f"cannot write the run's record: {error}")
        finally:
            self._lock.release()
            del self.pool.running[self.run.id]
            self.pool.news.set()

    def enter(self, step: str, text: str | None = None) -> None:
        self.must_go_on()
        self.run.step = step
        self.pool.records.save(self.run)
        if text:
            self.pool.watcher.event(self.task, text)

    def must_go_on(self) -> None:
        if self.pool.stopping.is_set():
            raise Refused("interrupted", "the runner was told to stop")
        if self._lease.lost:
            raise self._lease.lost

    def patiently(self, step: Callable[[], T]) -> T:
        """Wait out a remote that fails, for up to one lease. A step whose outcome is unknown first settles that."""
        deadline, pause = time.monotonic() + self._patience, 0.5
        while True:
            try:
                return step()
            except PolarisError as error:
                if not endings.is_outside_trouble(error) or time.monotonic() + pause > deadline:
                    raise
                self.pool.watcher.event(self.task, f"will try again: {error.message}")
            self.pool.stopping.wait(pause)
            self.must_go_on()
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _claim(self, task: str | None) -> str:
        run, records = self.run, self.pool.records
        claimant = self.pool.holder(run)
        try:
            view = claimant.assign(task)
        except PolarisError as error:
            if isinstance(error, Refused | InputError) or error.exit_code == 4:
                self._lock.release()
                records.forget(run)
            else:
                endings.blame(run, error)
                run.state = "unsettled"
                records.save(run)
            raise
        assert view.claim
        run.task, run.fence = view.id, view.claim.fence
        records.save(run)
        self.pool.watcher.event(view.id, f"claimed by {run.agent}: {view.title}")
        return view.id

    def _deliver(self) -> None:
        self.holder = self.pool.holder(self.run)
        claim, policy = self.holder.known_task(self.task).claim, self.holder.known_policy()
        if claim is None or claim.fence != self.run.fence:
            raise Refused("claim_lost", f"the claim on {self.task} has ended", gate=4)
        self._patience = claim.lease_seconds
        with Lease(self.pool, self.run, claim, beat_interval(claim, policy)) as self._lease:
            Rounds(self).play()
            self.enter("pull request")
            self.patiently(lambda: self.holder.open_pull_request(self.task))
            self.patiently(lambda: self.holder.pr(self.task))
        self._land()

    def _land(self) -> None:
        """From here on anyone can finish the task, so nothing that fails is held against it."""
        if self.pool.merge:
            self.run.step = "merge"
            try:
                self.holder.merge(self.task, integrate=True)
            except PolarisError as error:
                self.error = error
                if error.code == "merge_conflict":
                    return endings.send_back(self.pool, self.run, error)
                endings.blame(self.run, error)
        return endings.conclude(self.pool, self.run, "done" if self.pool.merge and not self.error else "reviewing")
