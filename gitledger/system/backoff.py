"""Pauses between tries, each longer than the last."""

import math
import time
from collections.abc import Iterator

from gitledger import lazy

with lazy.imports():
    import random


class Backoff:
    """Pauses of `first` seconds, then `factor` times the last, up to `longest`.

    `jitter` is the share of each pause that may be cut at random, so that rivals do not come back together.
    """

    def __init__(self, first: float, longest: float = math.inf, *, factor: float = 2, jitter: float = 0) -> None:
        self.longest = longest
        self._first = first
        self._factor = factor
        self._jitter = jitter
        self._pause = first

    def next_pause(self) -> float:
        """For a caller that waits in its own way, or schedules its next try."""
        pause = min(self._pause, self.longest)
        self._pause = pause * self._factor
        if self._jitter:
            pause *= 1 - self._jitter * random.random()
        return pause

    def sleep(self, deadline: float = math.inf) -> None:
        """Take the next pause, but not past `deadline`, a reading of `time.monotonic()`."""
        left = max(0, deadline - time.monotonic())
        time.sleep(min(self.next_pause(), left))

    def tries(self, count: int) -> Iterator[int]:
        """Count from 1 to `count`, with a pause between tries and none after the last."""
        for number in range(1, count + 1):
            if number > 1:
                self.sleep()
            yield number

    def reset(self) -> None:
        self._pause = self._first
