"""Renewing a run's lease in a thread of its own, so that no slow check, hook or push can let it lapse."""

import threading
import time

from gitledger.errors import PolarisError, Refused
from gitledger.format.leases import beat_interval
from gitledger.format.models import Claim
from gitledger.runner.pool import JobPool
from gitledger.runner.records import Run


class Lease:
    def __init__(self, pool: JobPool, run: Run, claim: Claim, interval: float) -> None:
        self.lost: Refused | None = None
        self._pool, self._run, self._claim, self._interval = pool, run, claim, interval
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._keep, daemon=True)

    def __enter__(self) -> "Lease":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._thread.join()

    def _keep(self) -> None:
        task, expiry, holder = str(self._run.task), time.time() + self._claim.lease_seconds, None
        due = time.monotonic() + self._interval
        while not self.lost and not self._ended.wait(max(0, due - time.monotonic())):
            due = time.monotonic() + self._interval
            try:
                holder = holder or self._pool.holder(self._run)
                with self._pool.receipts.kept():
                    holder.heartbeat(task)
                known = holder.snapshot(fetch=False)
                expiry = known.leases(time.time()).expiry(self._claim)
                self._interval = beat_interval(self._claim, known.state.policy)
            except Refused as refusal:
                self.lost = refusal
            except Exception as trouble:  # Whatever it is, the agent must not outlive the lease unnoticed.
                self._endure(task, trouble.message if isinstance(trouble, PolarisError) else repr(trouble), expiry)

    def _endure(self, task: str, trouble: str, expiry: float) -> None:
        if time.time() < expiry:
            self._pool.watcher.event(task, f"cannot renew the lease yet: {trouble}")
        else:
            self.lost = Refused("lease_ended", f"the lease has ended, and could not be renewed: {trouble}", gate=4)
