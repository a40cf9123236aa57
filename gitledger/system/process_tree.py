"""Finding and ending a process with all that it started."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from gitledger import lazy

with lazy.imports():
    import psutil

if TYPE_CHECKING:
    from psutil import Process

_POLL_SECONDS = 0.05
_MOST_SWEEPS = 20
_FOLLOW_SECONDS = 1


class ProcessTree:
    """The processes that `is_root` picks, with their descendants. Never this process, nor one that started it."""

    def __init__(self, is_root: Callable[["Process"], bool]) -> None:
        self._is_root = is_root
        self._followed: set[Process] = set()
        self._followed_at = 0.0

    @classmethod
    def of_child(cls, child: "subprocess.Popen[bytes]", mark: str | None = None) -> "ProcessTree":
        """The child, the rest of its session, and each process that has the variable `mark` in its environment."""

        def is_root(process: "Process") -> bool:
            # Once the child has been collected, its id can be a stranger's, unless its session still has members.
            if process.pid == child.pid:
                return child.returncode is None
            if sys.platform != "win32" and os.getsid(process.pid) == child.pid:
                return child.returncode is None or not psutil.pid_exists(child.pid)
            return mark is not None and mark in process.environ()

        return cls(is_root)

    def follow(self, pid: int) -> None:
        """Remember its descendants for when they have lost their parent, on systems where no keeper can adopt them."""
        if sys.platform != "linux" and time.monotonic() - self._followed_at >= _FOLLOW_SECONDS:
            self._followed_at = time.monotonic()
            with unless_gone():
                self._followed = _living(self._followed) | set(psutil.Process(pid).children(recursive=True))

    def members(self) -> "set[Process]":
        found = set()
        for pid in psutil.pids():
            with unless_gone():
                process = psutil.Process(pid)
                if process not in found and (process in self._followed or self._is_root(process)):
                    found |= {process, *process.children(recursive=True)}
        return _living(found - {psutil.Process(), *psutil.Process().parents()})

    def end(self, grace: float, ask: Callable[[], bool] | None = None) -> None:
        """Ask each to end, wait up to `grace` seconds, then kill. `ask` is another way to ask, and says if it did."""
        if not (members := self.members()):
            return
        if grace and not (ask and ask()):
            for process in members:
                with unless_gone():
                    process.terminate()
                    process.resume()
        _wait_for(members, grace)
        # A process can start another between being listed and being killed.
        for _ in range(_MOST_SWEEPS):
            members = _living(members) | self.members()
            if not members:
                return
            for process in members:
                with unless_gone():
                    process.kill()
            _wait_for(members, 0.5)


def unless_gone() -> contextlib.suppress:
    return contextlib.suppress(psutil.Error, OSError)


def _living(processes: "Iterable[Process]") -> "set[Process]":
    living = set()
    for process in processes:
        with unless_gone():
            if process.is_running() and process.status() != "zombie":
                living.add(process)
    return living


def _wait_for(processes: "set[Process]", seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while _living(processes) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
