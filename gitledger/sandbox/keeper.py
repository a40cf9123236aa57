"""The keeper: a small process between us and a command, which goes on watching while we are suspended or dead.

It ends the command's tree at a time that we keep putting off. On Linux it also adopts the command's orphans, so a
daemon stays in the tree whatever it does to its session and its environment. It confines the command, and stays out of
the command's reach. We talk through files.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gitledger import lazy
from gitledger.sandbox import confine
from gitledger.sandbox.child import Child, cannot_start, startable
from gitledger.sandbox.rules import Rules
from gitledger.system.files import read_note, write_note
from gitledger.system.process_tree import ProcessTree

with lazy.imports():
    import ctypes

if TYPE_CHECKING:
    from psutil import Process

_ORDERS, _REPORT, _OVERDUE = "keeper-orders.json", "keeper-report.json", "keeper-overdue"
_POLL_SECONDS = 0.2
_SET_CHILD_SUBREAPER = 36
# Isolated, and with our own import path, so that no module of the command's folder or environment is run.
_START = "import sys; sys.path[:] = sys.argv[2:]; from gitledger.sandbox.keeper import keep; keep(sys.argv[1])"


class KeptChild(Child):
    """A child that does not outlive `until()`, a time as `time.time` gives it. `wait` passes on each new answer.

    `folder` serves one such child at a time.
    """

    def __init__(
        self,
        command: Sequence[str],
        folder: Path,
        until: Callable[[], float],
        rules: Rules | None = None,
        **options: Any,
    ) -> None:
        imports = [str(Path(__file__).parents[2]), *filter(os.path.isabs, sys.path)]
        super().__init__([sys.executable, "-I", "-S", "-c", _START, str(folder / _ORDERS), *imports], **options)
        self._kept, self._folder, self._until = startable(command, self._options["env"]), folder, until
        self._rules = rules
        self._told = until()

    @property
    def is_overdue(self) -> bool:
        """Whether the keeper has ended it for the time."""
        return (self._folder / _OVERDUE).exists()

    def wait(self, timeout: float) -> int | None:
        if (until := self._until()) != self._told:
            self._told = until
            write_note(self._folder / _ORDERS, {"until": until})
        keepers = super().wait(timeout)
        report = read_note(self._folder / _REPORT)
        if "error" in report:
            raise cannot_start(self._kept[0], report["error"])
        status: int | None = report.get("status", keepers)
        return status

    def _start(self) -> None:
        for name in (_REPORT, _OVERDUE):
            (self._folder / name).unlink(missing_ok=True)
        write_note(self._folder / _ORDERS, {"until": self._told})
        self._options["env"]["POLARIS_KEPT"] = json.dumps([self._kept, self._rules])
        super()._start()


def is_keeper(process: "Process", folders: Iterable[str]) -> bool:
    """Told by its arguments, since macOS can hide a process's environment."""
    words = process.cmdline()
    return _START in words and any(str(Path(folder, _ORDERS)) in words for folder in folders)


def keep(orders: str) -> None:
    """The keeper's whole life. It lasts until the command and all that it has adopted have ended."""
    report = Path(orders).with_name(_REPORT)
    for name in ("SIGTERM", "SIGINT", "SIGHUP", "SIGBREAK"):
        # Not SIG_IGN, which the command would inherit.
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), lambda *_: None)
    _adopt_orphans()
    words, rules = json.loads(os.environ.pop("POLARIS_KEPT"))
    try:
        command = confine.start(rules and Rules(*rules), words, process_group=None if sys.platform == "win32" else 0)
    except (OSError, ValueError) as error:
        write_note(report, {"error": str(getattr(error, "strerror", None) or error)})
        return
    ended = threading.Event()
    threading.Thread(target=_end_when_overdue, args=[Path(orders), ended]).start()
    try:
        for status in _reap(command):
            write_note(report, {"status": status})
    finally:
        ended.set()


def _adopt_orphans() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _reap(command: "subprocess.Popen[bytes]") -> Iterator[int]:
    """Yields the command's exit status, and ends when no child is left."""
    if sys.platform == "win32":
        yield command.wait()
        return
    with contextlib.suppress(ChildProcessError):
        while True:
            pid, status = os.wait()
            if pid == command.pid:
                yield os.waitstatus_to_exitcode(status)


def _end_when_overdue(orders: Path, ended: threading.Event) -> None:
    tree, until = ProcessTree(lambda process: process.pid == os.getpid()), 0.0
    while time.time() < (until := read_note(orders).get("until", until)):
        if ended.wait(min(_POLL_SECONDS, until - time.time())):
            return
        tree.follow(os.getpid())
    try:
        orders.with_name(_OVERDUE).touch()
    finally:
        tree.end(grace=0)
