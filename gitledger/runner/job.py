"""One run, from the claim to review."""

from collections.abc import Mapping

from gitledger.errors import InputError, PolarisError, Refused
from gitledger.runner import endings
from gitledger.runner.kept import WAITS
from gitledger.runner.pool import JobPool
from gitledger.runner.rounds import Rounds
from gitledger.runner.steps import Steps
from gitledger.tickets.journal import report


class Job:
    """Making one claims the task, or with `None` the best that is free. `branches` are free names."""

    def __init__(self, pool: JobPool, task: str | None, branches: Mapping[str, str]) -> None:
        self.pool = pool
        self.error: PolarisError | None = None
        self.run, self._lock = pool.records.begin(pool.name, pool.node)
        try:
            self.task = self._claim(task, branches)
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

    def _claim(self, task: str | None, branches: Mapping[str, str]) -> str:
        run, records = self.run, self.pool.records
        claimant = self.pool.holder(run)
        try:
            claimed = claimant.claim(task, self.pool.has, branches)
        except PolarisError as error:
            if isinstance(error, Refused | InputError) or error.exit_code == 4:
                self._lock.release()
                records.forget(run)
            else:
                endings.blame(run, error)
                run.state = "unsettled"
                records.save(run)
            raise
        assert claimed.claim
        run.task, run.fence = claimed.id, claimed.claim.fence
        records.save(run)
        self.pool.watcher.event(claimed.id, f"claimed by {run.agent}: {claimed.title}")
        return claimed.id

    def _deliver(self) -> None:
        steps = Steps(self.pool, self.run, self.task)
        with steps.renewer:
            self._play(Rounds(steps))
        endings.conclude(self.pool, self.run, "reviewing")

    def _play(self, rounds: Rounds) -> None:
        try:
            rounds.play()
        except Refused as refusal:
            try:
                # At the step `push`, that is what has just been refused.
                if self.run.step != "push":
                    rounds.shipment.push()
                if refusal.code in endings.PUT_OFF and refusal.code != WAITS:
                    rounds.push_unfinished()
            except PolarisError as error:
                self.pool.watcher.event(self.task, f"cannot push its unfinished work: {error.message}")
            raise
