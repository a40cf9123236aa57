"""Running a program with a time limit, away from the terminal."""

import contextlib
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from gitledger.system.process_tree import ProcessTree

_GRACE_SECONDS = 2


class Finished(NamedTuple):
    status: int
    stdout: bytes
    stderr: bytes
    timed_out: bool = False

    @property
    def ok(self) -> bool:
        return self.status == 0 and not self.timed_out

    @property
    def text(self) -> str:
        return self.stdout.decode("utf-8", "surrogateescape").removesuffix("\n")


def run(
    command: Sequence[str],
    *,
    timeout: float,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: bytes = b"",
    terminal: bool = False,
) -> Finished:
    """Run to the end or to the time limit. Without `terminal`, the program has nowhere to ask for a password."""
    flags = 0
    if sys.platform == "win32" and not terminal:
        flags = subprocess.CREATE_NO_WINDOW
    pipe = subprocess.PIPE
    child = subprocess.Popen(
        command, cwd=cwd, env=env, stdin=pipe, stdout=pipe, stderr=pipe,
        start_new_session=not terminal, creationflags=flags,
    )  # fmt: skip
    try:
        stdout, stderr = child.communicate(stdin, timeout)
    except subprocess.TimeoutExpired:
        return Finished(-1, *_stop(child), timed_out=True)
    except BaseException:
        _stop(child)
        raise
    return Finished(child.returncode, stdout, stderr)


def _stop(child: "subprocess.Popen[bytes]") -> tuple[bytes, bytes]:
    """End the child and its descendants; gently first, so that git removes its lock files."""
    ProcessTree.of_child(child).end(_GRACE_SECONDS)
    with contextlib.suppress(subprocess.TimeoutExpired, ValueError):
        return child.communicate(timeout=_GRACE_SECONDS)
    return b"", b""


def is_running(pid: int) -> bool:
    """Whether the process lives. A zombie, which has ended but was not yet collected, does not."""
    return watch(pid)()


def watch(pid: int) -> Callable[[], bool]:
    """`is_running` for the process that has this id now, and not for a later one that is given the same."""
    import psutil

    def lives() -> bool:
        try:
            return watched.is_running() and watched.status() != psutil.STATUS_ZOMBIE
        except psutil.AccessDenied:
            return True
        except psutil.NoSuchProcess:
            return False

    try:
        watched = psutil.Process(pid)
    except psutil.NoSuchProcess:
        return lambda: False
    return lives
