"""Telling an agent that hangs from one that works quietly."""

import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from gitledger import lazy
from gitledger.system.process_tree import unless_gone

with lazy.imports():
    import psutil

_PAUSE = 1.0
"""Output and a process that are less than this apart belong together."""
_BUSY = 0.1
"""The share of a core. An agent that only waits keeps timers running, which takes less."""
_LOOKS = 10


class Allowance(NamedTuple):
    """How long an agent may be silent, given what it has printed."""

    seconds: float
    has_helpers: bool
    """Whether what it started before its first output, such as an MCP server, only stands by."""


class _Usage(NamedTuple):
    at: float
    own: float
    ended: float
    """The CPU time of the children that have ended."""


class Silence:
    """Of one command, which `keeper` has just started, and which prints to `files`."""

    def __init__(self, keeper: int, files: Sequence[Path], allowance: Callable[[], Allowance]) -> None:
        self._keeper, self._files, self._ask = keeper, files, allowance
        self._began = self._printed_at = self._active_at = time.monotonic()
        self._first_printed_at: float | None = None
        self._sizes = self._read_sizes()
        self._allowance: Allowance | None = None
        self._usage: _Usage | None = None

    def too_long(self) -> float | None:
        """Call it often. Returns the seconds that were allowed, once they have passed with no output and no work."""
        now = time.monotonic()
        if (sizes := self._read_sizes()) != self._sizes:
            self._sizes, self._allowance, self._usage = sizes, None, None
            self._printed_at = self._active_at = now
            self._first_printed_at = self._first_printed_at or now
        if now - self._printed_at < _PAUSE:
            return None
        self._allowance = self._allowance or self._ask()
        seconds = self._allowance.seconds
        if math.isinf(seconds) or (self._usage and now - self._usage.at < max(_PAUSE, seconds / _LOOKS)):
            return None
        is_first_look = self._usage is None
        if self._has_worked(now, self._allowance.has_helpers):
            self._active_at = now
        if is_first_look or now - self._active_at < seconds:
            return None
        return seconds

    def _read_sizes(self) -> list[int]:
        return [each.stat().st_size for each in self._files]

    def _has_worked(self, now: float, has_helpers: bool) -> bool:
        """Since the last look. A child that began with the last output is at work even while it only waits."""
        own = ended = 0.0
        births = []
        with unless_gone():
            keeper = psutil.Process(self._keeper)
            for process in keeper.children(recursive=True):
                with unless_gone():
                    times = process.cpu_times()
                    own += times.user + times.system
                    ended += times.children_user + times.children_system
                    if process.status() != psutil.STATUS_ZOMBIE:
                        births.append(self._began + process.create_time() - keeper.create_time())
        before, self._usage = self._usage, _Usage(now, own, ended)
        if before and (ended > before.ended or own - before.own > _BUSY * (now - before.at)):
            return True
        since = self._printed_at - _PAUSE
        if has_helpers:
            since = max(since, self._first_printed_at or since)
        # The oldest is the agent itself.
        return any(born > since for born in sorted(births)[1:])
