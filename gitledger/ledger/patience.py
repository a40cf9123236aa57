"""How long a leader waits between pushes, and when it gives up."""

import random
import time
from collections.abc import Sequence

from gitledger.errors import Failed
from gitledger.git.remote import Pushed, Update
from gitledger.ledger import commits
from gitledger.ledger.snapshot import Revision
from gitledger.rules.times import seconds_of

_LOST_REPLIES = 2
_STUCK_SECONDS = 6


class OutOfPatience(Failed):
    """Only the leader gives up; the next one serves the rest of the queue."""


class Patience:
    def __init__(self, deadline: float) -> None:
        self._deadline = deadline
        self._losses = 0
        self._lost_replies: list[Pushed] = []
        self._paced_for = ""
        self._expected: list[str | None] = []
        self._expected_since = 0.0

    def require_more(self) -> None:
        if len(self._lost_replies) >= _LOST_REPLIES:
            message = f"the push got no reply: {self._lost_replies[-1].detail}"
            raise OutOfPatience("reply_lost", message, "try again; git config polaris.timeout SECONDS allows more time")
        if time.monotonic() > self._deadline:
            message = f"gave up at the deadline, after losing {self._losses} races for the ledger"
            raise OutOfPatience(
                "contention", message, "try again; git config polaris.deadline SECONDS allows more time"
            )

    def lose_reply(self, pushed: Pushed) -> None:
        self._lost_replies.append(pushed)

    def lose_race(self, updates: Sequence[Update], pushed: Pushed, round_trip: float) -> None:
        """Back off. A race that is lost again and again while nobody wins is a lock file on the remote."""
        self._losses += 1
        expected = [update.old for update in updates]
        if expected != self._expected:
            self._expected, self._expected_since = expected, time.monotonic()
        elif time.monotonic() - self._expected_since > _STUCK_SECONDS + 4 * round_trip:
            message = f"the remote keeps refusing, though nobody else writes: {pushed.detail}"
            hint = "see that pushurl names the repository that you fetch from; else remove a leftover .lock file there"
            raise Failed("push_declined", message, hint)
        else:
            time.sleep(0.5)
        time.sleep(random.uniform(0, min(3, round_trip * min(1 + self._losses, 4))))

    def pace(self, tip: Revision) -> bool:
        """Wait until the fleet's last push is old enough; requests pile up meanwhile, and go out together."""
        interval = tip.state.policy.push_interval_seconds
        if not interval or self._paced_for == tip.commit:
            return False
        wait = seconds_of(commits.event_of(tip).time) + interval - time.time()
        if wait <= 0:
            return False
        # The spread keeps clones from pushing together, and shrinks for one that has waited long.
        self._paced_for, self._losses = tip.commit, self._losses + 1
        pause = min(wait, interval) + random.uniform(0, interval / 3) / self._losses**2
        self._deadline += pause
        time.sleep(pause)
        return True
