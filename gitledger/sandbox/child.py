"""A long-running child: its input and output, the signals meant for it, and the end of its whole process tree."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import IO, Any, Self

from gitledger.errors import InputError
from gitledger.system.process import on_path
from gitledger.system.process_tree import ProcessTree, unless_gone

Stream = IO[Any] | int | None
"""As for `subprocess.Popen`: an open file, a descriptor, `DEVNULL` or `STDOUT`. `None` inherits ours."""

GRACE_SECONDS = 5.0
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

    def __enter__(self) -> Self:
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
            self._tree.follow(self.pid)
            return None

    def finish(self) -> int:
        """Wait as long as it takes."""
        return self._popen.wait()

    def stop(self, grace: float = GRACE_SECONDS) -> int:
        """End the child and its descendants: ask, wait `grace`, then kill. Also ends what a dead child left."""
        self._tree.end(grace, self._send_break)
        return self._popen.wait()

    @property
    def _popen(self) -> "subprocess.Popen[bytes]":
        assert self._process, "a Child starts when its with block does"
        return self._process

    def _start(self) -> None:
        command = startable(self._command, self._options["env"])
        if sys.platform == "win32":
            self._options["creationflags"] = 0 if self._foreground else subprocess.CREATE_NEW_PROCESS_GROUP
        try:
            self._process = subprocess.Popen(command, start_new_session=not self._foreground, **self._options)
        except (OSError, ValueError) as error:
            raise cannot_start(command[0], getattr(error, "strerror", None) or error) from error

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
        others = [process for process in self._tree.members() if process.pid != self.pid] if ending else []
        if sys.platform == "win32":
            self._popen.terminate()
            return
        with unless_gone():
            os.kill(self.pid, number)
        for process in others:
            with unless_gone():
                if os.getpgid(process.pid) == os.getpgrp():
                    process.send_signal(number)

    def _send_break(self) -> bool:
        """On Windows `terminate` kills. Ctrl-Break is the only request, and it needs a console."""
        if sys.platform == "win32" and not self._foreground:
            # Without one, some Pythons raise SystemError.
            with contextlib.suppress(OSError, SystemError):
                self._popen.send_signal(signal.CTRL_BREAK_EVENT)
                return True
        return False

    @cached_property
    def _tree(self) -> ProcessTree:
        return ProcessTree.of_child(self._popen, self._mark)


def startable(command: Sequence[str], env: Mapping[str, str]) -> list[str]:
    """Windows finds only .exe files by itself, and agents are often installed as .cmd files."""
    program, *arguments = command
    if sys.platform == "win32":
        try:
            program = on_path(program, env)
        except FileNotFoundError as error:
            raise cannot_start(program, error.strerror) from None
    return [program, *arguments]


def cannot_start(program: str, cause: object) -> InputError:
    hint = "check its name, and that it is installed, executable and on PATH"
    return InputError("cannot_start", f"cannot start {program}: {cause}", hint)


def _terminal_signals_our_group() -> bool:
    if sys.platform == "win32":
        return True
    for descriptor in (0, 1, 2):
        with contextlib.suppress(OSError):
            return os.tcgetpgrp(descriptor) == os.getpgrp()
    return False
