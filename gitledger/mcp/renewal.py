"""Renewing an agent's leases while its server runs: a model in the middle of an edit sends no heartbeats."""

import os
import sys
import threading
from collections.abc import Callable

from gitledger.api.polaris import Polaris
from gitledger.errors import PolarisError
from gitledger.mcp.tool import Payload
from gitledger.system.terminal import show


class KeptClaims:
    def __init__(self, connect: Callable[[], Polaris]) -> None:
        self._connect = connect
        self._threads: dict[int, threading.Thread] = {}

    def follow(self, answer: Payload) -> None:
        """Keep alive the claims that a successful `assign` or `heartbeat` has shown to be ours."""
        for task in answer.get("tasks") or [answer["task"]]:
            fence = task["claim"] and task["claim"]["fence"]
            if fence and not (fence in self._threads and self._threads[fence].is_alive()):
                self._threads[fence] = threading.Thread(target=self._renew, args=[task["id"]], daemon=True)
                self._threads[fence].start()

    def _renew(self, task: str) -> None:
        try:
            self._connect().keep_alive(task, os.getpid(), _warn)
        except (PolarisError, OSError) as error:
            _warn(f"{task} is no longer renewed: {error}")


def _warn(message: str) -> None:
    show([message], sys.stderr)
