"""How long a leader waits between pushes, and when it gives up."""

import hashlib
import random
import time
from collections.abc import Sequence

from gitledger.errors import Failed, Unavailable
from gitledger.format import codec
from gitledger.format.times import seconds_of
from gitledger.git.remote import Pushed, Update
from gitledger.ledger import commits
from gitledger.ledger.snapshot import Snapshot

_LOST_REPLIES = 2
_STUCK_SECONDS = 6
_LONGEST_SECONDS = 3
_RUSH_SECONDS = 1.2


class RetriesExhausted(Unavailable):
    """Only the leader gives up; the next one serves the rest of the queue."""


class Pacing:
    def __init__(self, deadline: float) -> None:
        self._deadline = deadline
        self._losses = 0
        self._lost_replies: list[Pushed] = []
        self._paced_for = ("", 0)
        self._collided = False
        self._expected: list[str | None] = []
        self._expected_since = 0.0

    def require_more(self) -> None:
        if len(self._lost_replies) >= _LOST_REPLIES:
            message = f"the push got no reply: {self._lost_replies[-1].detail}"
            raise RetriesExhausted(
                "reply_lost", message, "try again; git config polaris.timeout SECONDS allows more time"
            )
        if time.monotonic() > self._deadline:
            message = f"gave up at the deadline, after losing {self._losses} races for the ledger"
            raise RetriesExhausted(
                "contention", message, "try again; git config polaris.deadline SECONDS allows more time"
            )

    def lose_reply(self, pushed: Pushed) -> None:
        self._lost_replies.append(pushed)

    def lose_race(self, updates: Sequence[Update], pushed: Pushed, round_trip: float, waiting: int) -> None:
        """Back off. A race that is lost again and again while nobody wins is a lock file on the remote."""
        self._losses, self._collided = self._losses + 1, True
        expected = [update.old for update in updates]
        if expected != self._expected:
            self._expected, self._expected_since = expected, time.monotonic()
        elif time.monotonic() - self._expected_since > _STUCK_SECONDS + 4 * round_trip:
            message = f"the remote keeps refusing, though nobody else writes: {pushed.detail}"
            hint = "see that pushurl names the repository that you fetch from; else remove a leftover .lock file there"
            raise Failed("push_declined", message, hint)
        else:
            time.sleep(0.5)
        time.sleep(random.uniform(0, window(round_trip, self._losses, waiting)))

    def pace(self, tip: Snapshot, clone: str) -> bool:
        """Wait for this clone's turn after the fleet's last push; requests pile up meanwhile, and go out together."""
        interval = tip.state.policy.push_interval_seconds
        if not interval:
            return False
        last = commits.event_of(tip)
        # Heartbeats and leases cannot wait, so each has used up an interval of its own.
        others = sum(seconds_of(last.time) < at <= time.time() for at in tip.heartbeat_times())
        if self._paced_for == (tip.commit, others):
            return False
        gap = interval * (1 + others + turn(clone, last.actor.clone, collided=self._collided) / 2)
        pause = min(gap, seconds_of(last.time) + gap - time.time())
        if pause <= 0:
            return False
        self._paced_for, self._collided = (tip.commit, others), False
        self._deadline += pause
        time.sleep(pause)
        return True


def window(round_trip: float, losses: int, waiting: int) -> float:
    """The longest pause after a lost race, with this many requests waiting in the clone.

    A queue means a rush, in which the refused push is a poor measure of the winner's. One that was stale took a
    fraction of that time, so its clone would come back too soon. One that collided on a busy host took several times
    as long, so the last clones would sleep while nobody writes.
    """
    if waiting <= 1:
        return min(round_trip * min(1 + losses, 4), _LONGEST_SECONDS)
    enough = max(_RUSH_SECONDS, 2 * round_trip)
    return min(2 * round_trip * waiting, enough, _LONGEST_SECONDS)


def turn(clone: str, last: str, *, collided: bool = False) -> float:
    """How far `clone` stands behind the one that pushed `last`, from 0 to 1, on a ring that every clone can work out.

    So waiting clones wake one after another, and each is served once before any is served twice. One that was beaten
    by its close neighbour goes next, on whichever side it stands.
    """
    distance = (_place(clone) - _place(last)) % 1 or 1
    return min(distance, 1 - distance) if collided else distance


def _place(clone: str) -> float:
    return int.from_bytes(hashlib.sha256(codec.canonical(clone)).digest()[:4]) / 2**32
