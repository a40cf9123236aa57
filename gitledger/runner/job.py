"""One run, from the claim to review."""

from gitledger.api import delivery
from gitledger.errors import InputError, PolarisError, Refused
from gitledger.runner import endings
from gitledger.runner.pool import JobPool
from gitledger.runner.rounds import Rounds
from gitledger.runner.steps import Steps
from gitledger.tickets.report import report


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

    def _claim(self, task: str | None) -> str:
        run, records = self.run, self.pool.records
        claimant = self.pool.holder(run)
        try:
            view = claimant.assign(task, has=self.pool.has)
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
        steps = Steps(self.pool, self.run, self.task)
        with steps.renewer:
            self._play(Rounds(steps))
            steps.enter("pull request")
            steps.retrying(lambda: steps.holder.open_pull_request(self.task, self.pool.settings.checks))
            steps.retrying(lambda: delivery.to_review(steps.holder.session, self.task, will_land=self.pool.merge))
        endings.conclude(self.pool, self.run, "reviewing")

    def _play(self, rounds: Rounds) -> None:
        try:
            rounds.play()
        except Refused as refusal:
            if refusal.code in endings.PUT_OFF:
                try:
                    rounds.push_unfinished()
                except PolarisError as error:
                    self.pool.watcher.event(self.task, f"cannot push its unfinished work: {error.message}")
            raise
