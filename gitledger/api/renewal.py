"""Renewing leases in a thread of their own, so that no slow check, hook or push can let one lapse."""

import contextvars
import math
import threading
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gitledger.errors import PolarisError, Refused
from gitledger.format.leases import beat_interval
from gitledger.format.models import Task
from gitledger.ledger.snapshot import Snapshot

GRACE_SECONDS = 5.0


class Schedule(NamedTuple):
    task: str
    """The one whose lease ends first."""
    expiry: float
    interval: float


def schedule_of(snapshot: Snapshot, tasks: Sequence[Task]) -> Schedule | None:
    """`None` when none of the tasks is claimed."""
    leases = snapshot.leases(time.time())
    ends, intervals = [], []
    for task in tasks:
        if task.claim:
            # A lease does not run while its task is in review.
            ends.append((leases.expiry(task.claim) if task.pr is None else math.inf, task.id))
            intervals.append(beat_interval(task.claim, snapshot.state.policy))
    if not ends:
        return None
    expiry, first = min(ends)
    return Schedule(first, expiry, min(intervals))


class Renewer:
    """Calls `renew` on time while its `with` block lasts, and waits out any trouble short of a refusal.

    `schedule` reads what this clone knows, without the network. The owner calls `check` as often as it likes.
    """

    def __init__(
        self,
        renew: Callable[[], object],
        schedule: Callable[[], Schedule | None],
        on_trouble: Callable[[str], None] | None = None,
    ) -> None:
        self._renew, self._read_schedule, self._on_trouble = renew, schedule, on_trouble
        self._schedule = schedule()
        self._lost: Refused | None = None
        self._overdue_since: float | None = None
        self._stopping = threading.Event()
        # The owner's report covers the tickets that renewals issue.
        self._thread = threading.Thread(target=contextvars.copy_context().run, args=[self._keep], daemon=True)

    def __enter__(self) -> "Renewer":
        self._thread.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._stopping.set()
        if kind is not None and not issubclass(kind, Exception):
            return
        # A renewal under way is waited for, but not past the lease's end: the remote may hang.
        while not self._is_overdue(GRACE_SECONDS) and not self.has_ended(0.2):
            pass

    def expiry(self) -> float:
        """When the lease ends, unless it is renewed again."""
        schedule = self._schedule
        return schedule.expiry if schedule else math.inf

    def has_ended(self, wait: float = 0) -> bool:
        """Whether there is nothing more to renew, now or within `wait` seconds."""
        self._thread.join(wait)
        return not self._thread.is_alive()

    def check(self, grace: float = GRACE_SECONDS) -> None:
        """Raise `Refused` if a claim is lost or its lease has ended. Never blocks, whatever the remote does.

        A machine that wakes after the lease's end has `grace` seconds to renew it.
        """
        if self._lost:
            raise self._lost
        if (schedule := self._schedule) and self._is_overdue(grace):
            raise _ended(schedule.task, "the remote has not answered")

    def _is_overdue(self, grace: float) -> bool:
        schedule = self._schedule
        if schedule is None or time.time() < schedule.expiry:
            self._overdue_since = None
            return False
        self._overdue_since = self._overdue_since or time.monotonic()
        return time.monotonic() - self._overdue_since >= grace

    def _keep(self) -> None:
        began = time.monotonic()
        while self._schedule and not self._lost:
            if self._stopping.wait(max(0, began + self._schedule.interval - time.monotonic())):
                return
            began = time.monotonic()
            try:
                self._attempt()
            except Refused as refusal:
                self._lost = refusal
            except Exception as trouble:  # Whatever it is, the owner must not outlive the lease unnoticed.
                self._endure(trouble.message if isinstance(trouble, PolarisError) else str(trouble) or repr(trouble))

    def _attempt(self) -> None:
        try:
            self._renew()
        finally:
            # Even after a failure: another process of this clone may have renewed.
            self._schedule = self._read_schedule()

    def _endure(self, trouble: str) -> None:
        if self._schedule and time.time() >= self._schedule.expiry:
            self._lost = _ended(self._schedule.task, trouble)
        elif self._on_trouble:
            self._on_trouble(trouble)


def _ended(task: str, why: str) -> Refused:
    message = f"the lease on {task} has ended, and could not be renewed: {why}"
    return Refused("lease_ended", message, f"stop work; then git polaris heartbeat {task}", gate=4)
