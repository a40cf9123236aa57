"""What holds at each step of a run: it is recorded, its lease is renewed, and it ends when it must."""

import time
from collections.abc import Callable
from typing import TypeVar

from gitledger.api.renewal import Renewer, schedule_of
from gitledger.errors import PolarisError, Refused
from gitledger.runner import endings
from gitledger.runner.pool import JobPool
from gitledger.runner.records import Run
from gitledger.text import duration

T = TypeVar("T")
_LONGEST_PAUSE = 30


class Steps:
    """The lease is renewed inside a `with` block of `renewer`."""

    def __init__(self, pool: JobPool, run: Run, task: str) -> None:
        self.pool, self.run, self.task = pool, run, task
        self.holder = pool.holder(run)
        claimed = self.holder.known_task(task)
        if claimed.claim is None or claimed.claim.fence != run.fence:
            raise Refused("claim_lost", f"the claim on {task} has ended", gate=4)
        self._lease_seconds = claimed.claim.lease_seconds
        # A holder serves one thread.
        self._renewing = pool.holder(run)
        self.renewer = Renewer(
            self._renew,
            lambda: schedule_of(self._renewing.snapshot(fetch=False), [claimed]),
            lambda trouble: pool.watcher.event(task, f"cannot renew the lease yet: {trouble}"),
        )

    def enter(self, step: str, text: str | None = None) -> None:
        self.must_go_on()
        self.run.step = step
        self.pool.records.save(self.run)
        if text:
            self.pool.watcher.event(self.task, text)

    def must_go_on(self) -> None:
        if self.pool.stopping.is_set():
            raise Refused("interrupted", "the runner was told to stop")
        self.renewer.check(grace=0)

    def retrying(self, step: Callable[[], T]) -> T:
        return waiting_out(step, self.pool, self.task, self._lease_seconds, self.must_go_on)

    def _renew(self) -> None:
        with self.pool.receipts.kept():
            self._renewing.heartbeat(self.task)


def waiting_out(step: Callable[[], T], pool: JobPool, task: str, lease: float, must_go_on: Callable[[], None]) -> T:
    """Repeat a step while the remote or the forge fails. A step whose outcome is unknown first settles that.

    A fault that passes gets as long as a command may take, and whatever wait it asks for. Any other gets one lease.
    """
    began, pause = time.monotonic(), 0.5
    while True:
        try:
            return step()
        except PolarisError as error:
            patience = max(lease, pool.settings.timeout) if error.is_passing else lease
            if not endings.is_outside_trouble(error) or time.monotonic() + pause > began + patience:
                raise
            wait = max(pause, error.retry_after or 0)
            pool.watcher.event(task, f"will try again in {duration(max(wait, 1))}: {error.message}")
        until = time.monotonic() + wait
        while (left := until - time.monotonic()) > 0:
            pool.stopping.wait(min(left, 1))
            must_go_on()
        pause = min(2 * pause, _LONGEST_PAUSE)
