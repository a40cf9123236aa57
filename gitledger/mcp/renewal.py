"""Renewing an agent's leases while its server runs: a model in the middle of an edit sends no heartbeats."""

import os
import sys
import threading
import time
from collections.abc import Callable

from gitledger.api.polaris import Polaris
from gitledger.errors import PolarisError
from gitledger.format.times import seconds_of
from gitledger.mcp.tool import Payload
from gitledger.system.terminal import show

_LONGEST_PAUSE_SECONDS = 30


class KeptClaims:
    def __init__(self, connect: Callable[[], Polaris]) -> None:
        self._connect = connect
        self._threads: dict[int, threading.Thread] = {}

    def follow(self, answer: Payload) -> None:
        """Keep alive the claims that a successful `assign` or `heartbeat` has shown to be ours."""
        for task in answer.get("tasks") or [answer["task"]]:
            fence = task["claim"] and task["claim"]["fence"]
            if fence and not (fence in self._threads and self._threads[fence].is_alive()):
                self._threads[fence] = threading.Timer(_pause(task["claim"]), self._renew, [task["id"], fence])
                self._threads[fence].daemon = True
                self._threads[fence].start()

    def _renew(self, task: str, fence: int) -> None:
        try:
            polaris = self._connect()
            claim = polaris.snapshot(fetch=False).state.task(task).claim
            if claim and claim.fence == fence:
                polaris.keep_alive(task, os.getpid(), _warn)
        except (PolarisError, OSError) as error:
            _warn(f"{task} is no longer renewed: {error}")


def _pause(claim: Payload) -> float:
    """A fresh lease needs nothing yet, and its neighbours may still be waiting for their claims."""
    if claim["expires_at"] is None:
        return 0
    return min(_LONGEST_PAUSE_SECONDS, (seconds_of(claim["expires_at"]) - time.time()) / 10)


def _warn(message: str) -> None:
    show([message], sys.stderr)
