"""A claimed task in this process: its record, its lease, and waiting out a remote that fails."""

import time
from collections.abc import Callable, Mapping
from typing import TypeVar

from gitledger.api.renewal import Renewer, schedule_of
from gitledger.errors import InputError, PolarisError, Refused
from gitledger.format.models import Task
from gitledger.format.times import stamp
from gitledger.runner import endings
from gitledger.runner.pool import JobPool
from gitledger.runner.records import Phase
from gitledger.system.backoff import Backoff
from gitledger.text import duration

T = TypeVar("T")


class Job:
    """Making one claims the task, or with `None` the best that is free. `branches` are free names.

    The lease is renewed inside a `with` block of `renewer`.
    """

    def __init__(self, pool: JobPool, task: str | None, branches: Mapping[str, str]) -> None:
        self.pool = pool
        self.error: PolarisError | None = None
        self.number = 0
        self.run, self._lock = pool.records.begin(pool.name, pool.node)
        try:
            claimed = self._claim(task, branches)
        except BaseException:
            self._lock.release()
            raise
        assert claimed.claim
        self.task = claimed.id
        self.holder = pool.holder(self.run)
        self._lease_seconds = claimed.claim.lease_seconds
        self._renewing = pool.holder(self.run)
        self.renewer = Renewer(
            self._renew,
            lambda: schedule_of(self._renewing.snapshot(fetch=False), [claimed]),
            lambda trouble: self.say(f"cannot renew the lease yet: {trouble}"),
        )
        pool.running[self.run.id] = self.run

    @property
    def known_task(self) -> Task:
        return self.holder.known_task(self.task)

    @property
    def for_hooks(self) -> dict[str, str]:
        return {"POLARIS_AGENT": self.run.agent, "POLARIS_FENCE": str(self.run.fence), "POLARIS_JOB": str(self.number)}

    def enter(self, phase: Phase, text: str | None = None) -> None:
        self.must_go_on()
        self.run.step = phase
        if phase is Phase.AGENT and self.run.first_turn_at is None:
            self.run.first_turn_at = stamp(time.time())
        self.save()
        if text:
            self.say(text)

    def save(self) -> None:
        self.pool.records.save(self.run)

    def say(self, text: str) -> None:
        self.pool.watcher.event(self.task, text)

    def note(self, text: str) -> None:
        self.pool.note(self.run, text)

    def must_go_on(self) -> None:
        if self.pool.stopping.is_set():
            raise Refused("interrupted", "the runner was told to stop")
        self.renewer.check(grace=0)

    def require_claim(self) -> None:
        claim = self.known_task.claim
        if claim is None or claim.fence != self.run.fence:
            raise Refused("claim_lost", f"the claim on {self.task} has ended", gate=4)

    def retrying(self, step: Callable[[], T]) -> T:
        return waiting_out(step, self.pool, self.task, self._lease_seconds, self.must_go_on)

    def close(self) -> None:
        self._lock.release()
        del self.pool.running[self.run.id]
        self.pool.news.set()

    def _claim(self, task: str | None, branches: Mapping[str, str]) -> Task:
        run, records = self.run, self.pool.records
        try:
            claimed = self.pool.holder(run).claim(task, self.pool.has, branches)
        except PolarisError as error:
            if isinstance(error, Refused | InputError) or error.exit_code == 4:
                self._lock.release()
                records.forget(run)
            else:
                run.end_with(endings.ending_of(error))
                run.state = "unsettled"
                records.save(run)
            raise
        assert claimed.claim
        run.task, run.fence = claimed.id, claimed.claim.fence
        records.save(run)
        self.pool.watcher.event(claimed.id, f"claimed by {run.agent}: {claimed.title}")
        return claimed

    def _renew(self) -> None:
        with self.pool.receipts.kept():
            self._renewing.heartbeat(self.task)


def waiting_out(step: Callable[[], T], pool: JobPool, task: str, lease: float, must_go_on: Callable[[], None]) -> T:
    """Repeat a step while the remote or the forge fails. A step whose outcome is unknown first settles that.

    A fault that passes gets as long as a command may take, and whatever wait it asks for. Any other gets one lease.
    """
    began, backoff = time.monotonic(), Backoff(0.5, 30)
    while True:
        try:
            return step()
        except PolarisError as error:
            pause = backoff.next_pause()
            limit = max(lease, pool.settings.timeout) if error.is_passing else lease
            if not endings.is_outside_trouble(error) or time.monotonic() + pause > began + limit:
                raise
            pause = max(pause, error.retry_after or 0)
            pool.watcher.event(task, f"will try again in {duration(max(pause, 1))}: {error.message}")
        until = time.monotonic() + pause
        while (left := until - time.monotonic()) > 0:
            pool.stopping.wait(min(left, 1))
            must_go_on()
