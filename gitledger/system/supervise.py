"""A long-running child: its input and output, the signals meant for it, and the end of its whole process tree."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from gitledger.errors import InputError

if TYPE_CHECKING:
    import psutil

Stream = IO[Any] | int | None
"""As for `subprocess.Popen`: an open file, a descriptor, `DEVNULL` or `STDOUT`. `None` inherits ours."""

GRACE_SECONDS = 5.0
_POLL_SECONDS = 0.05
_ENDING = ("SIGINT", "SIGQUIT", "SIGBREAK", "SIGTERM", "SIGHUP")
_TYPED = _ENDING[:3]
_PASSED_ON = (*_ENDING, "SIGUSR1", "SIGUSR2")


class Child:
    """Use it in a `with` block, which starts it. A block that is left while it runs stops its tree.

    A `foreground` child stays in our process group and keeps our terminal, and while the block lasts it gets the
    signals that are sent to us. Any other child gets a session of its own, where Ctrl-C does not reach it.
    """

    def __init__(
        self,
        command: Sequence[str],
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        stdin: Stream = None,
        stdout: Stream = None,
        stderr: Stream = None,
        foreground: bool = False,
    ) -> None:
        if not command or not command[0]:
            raise InputError("no_command", "there is no command to run", "give one after --")
        self._command = list(command)
        self._foreground = foreground
        # Every descendant inherits this, so it is found even after it has left the group and lost its parent.
        self._mark = f"POLARIS_TREE_{os.urandom(8).hex().upper()}"
        self._options: dict[str, Any] = {"cwd": cwd, "stdin": stdin, "stdout": stdout, "stderr": stderr}
        self._options["env"] = {**(os.environ if env is None else env), self._mark: "1"}
        self._handlers: dict[int, Any] = {}
        self._early: list[int] = []
        self._process: subprocess.Popen[bytes] | None = None
        self._interrupted = False

    def __enter__(self) -> "Child":
        self._catch_signals()
        try:
            self._start()
        except BaseException:
            self._restore_signals()
            raise
        for number in self._early:
            self._send(number)
        return self

    def __exit__(self, *_: object) -> None:
        try:
            if self._interrupted or self._popen.poll() is None:
                self.stop()
        finally:
            self._restore_signals()

    @property
    def pid(self) -> int:
        return self._popen.pid

    def wait(self, timeout: float) -> int | None:
        """The exit status, or `None` if it still runs after `timeout`. Minus N means that signal N ended it."""
        try:
            return self._popen.wait(timeout)
        except subprocess.TimeoutExpired:
            return None

    def finish(self) -> int:
        """Wait as long as it takes."""
        return self._popen.wait()

    def stop(self, grace: float = GRACE_SECONDS) -> int:
        """End the child and its descendants: ask, wait `grace`, then kill. Also ends what a dead child left."""
        tree = self._tree()
        self._ask_to_end(tree)
        _wait_for(tree, grace)
        # A process can start another between being listed and being killed.
        for _ in range(20):
            if not (tree := set(filter(_lives, tree)) | self._tree()):
                break
            for process in tree:
                with _unless_gone():
                    process.kill()
            _wait_for(tree, 0.5)
        return self._popen.wait()

    @property
    def _popen(self) -> "subprocess.Popen[bytes]":
        assert self._process, "a Child starts when its with block does"
        return self._process

    def _start(self) -> None:
        program, *arguments = self._command
        if sys.platform == "win32":
            # Windows finds only .exe files by itself, and agents are often installed as .cmd files.
            program = shutil.which(program, path=self._options["env"].get("PATH")) or program
            self._options["creationflags"] = 0 if self._foreground else subprocess.CREATE_NEW_PROCESS_GROUP
        try:
            self._process = subprocess.Popen(
                [program, *arguments], start_new_session=not self._foreground, **self._options
            )
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            hint = "check its name, and that it is installed, executable and on PATH"
            raise InputError("cannot_start", f"cannot start {program}: {cause}", hint) from error

    def _catch_signals(self) -> None:
        if not self._foreground or threading.current_thread() is not threading.main_thread():
            return
        for number in (getattr(signal, name) for name in _PASSED_ON if hasattr(signal, name)):
            # What `nohup` made us ignore, the child must ignore too.
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                self._handlers[number] = signal.signal(number, self._pass_on)

    def _restore_signals(self) -> None:
        while self._handlers:
            signal.signal(*self._handlers.popitem())

    def _pass_on(self, number: int, _frame: object) -> None:
        if self._process is None:
            self._early.append(number)
        # The terminal has sent Ctrl-C to the child already, and many agents take a second one to mean "quit now".
        elif signal.Signals(number).name not in _TYPED or not _terminal_signals_our_group():
            self._send(number)

    def _send(self, number: int) -> None:
        """A signal that ends a program goes to all of its job, as a terminal's would: a shell does not pass it on."""
        ending = signal.Signals(number).name in _ENDING
        self._interrupted |= ending
        others = [process for process in self._tree() if process.pid != self.pid] if ending else []
        if sys.platform == "win32":
            self._popen.terminate()
            return
        with _unless_gone():
            os.kill(self.pid, number)
        for process in others:
            with _unless_gone():
                if os.getpgid(process.pid) == os.getpgrp():
                    process.send_signal(number)

    def _ask_to_end(self, tree: "set[psutil.Process]") -> None:
        if sys.platform == "win32" and not self._foreground:
            # There `terminate` kills. Ctrl-Break is the only request, and it needs a console.
            with contextlib.suppress(OSError):
                self._popen.send_signal(signal.CTRL_BREAK_EVENT)
                return
        for process in tree:
            with _unless_gone():
                process.terminate()
                process.resume()

    def _tree(self) -> "set[psutil.Process]":
        import psutil

        tree = set()
        oldest = psutil.Process().create_time()
        for pid in psutil.pids():
            with _unless_gone():
                process = psutil.Process(pid)
                if process not in tree and process.create_time() >= oldest and self._owns(process):
                    tree |= {process, *process.children(recursive=True)}
        return set(filter(_lives, tree))

    def _owns(self, process: "psutil.Process") -> bool:
        # Once the child has been collected, its id can be a stranger's, unless its session still has members.
        if process.pid == self.pid:
            return self._popen.returncode is None
        if sys.platform != "win32" and not self._foreground and os.getsid(process.pid) == self.pid:
            return self._popen.returncode is None or not _exists(self.pid)
        return self._mark in process.environ()


def _exists(pid: int) -> bool:
    import psutil

    return psutil.pid_exists(pid)


def _unless_gone() -> contextlib.suppress:
    import psutil

    return contextlib.suppress(psutil.Error, OSError)


def _lives(process: "psutil.Process") -> bool:
    with _unless_gone():
        return process.is_running() and process.status() != "zombie"
    return False


def _wait_for(tree: "set[psutil.Process]", seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while any(map(_lives, tree)) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)


def _terminal_signals_our_group() -> bool:
    if sys.platform == "win32":
        return True
    for descriptor in (0, 1, 2):
        with contextlib.suppress(OSError):
            return os.tcgetpgrp(descriptor) == os.getpgrp()
    return False
