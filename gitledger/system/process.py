"""Running a program with a time limit, away from the terminal."""

import contextlib
import errno
import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from gitledger import lazy
from gitledger.system.process_tree import ProcessTree

with lazy.imports():
    import psutil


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


class Confinement(Protocol):
    def environment(self) -> dict[str, str]:
        """What a confined process gets in place of our variables."""

    def start(self, words: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
        """As `subprocess.Popen`."""

    def clear_up(self, child: "subprocess.Popen[bytes]") -> None:
        """After the child has ended."""


def on_path(program: str, env: Mapping[str, str] | None = None) -> str:
    """Where the program is installed, or `FileNotFoundError`. A name with a folder in it is not searched for.

    Windows and `shutil.which` look in the current folder first, which holds whatever was committed. So does any
    system, for a relative entry of PATH.
    """
    folders = [""] if os.path.dirname(program) else list(filter(os.path.isabs, os.get_exec_path(env)))
    endings = [""]
    if sys.platform == "win32":
        known = os.environ.get("PATHEXT", ".COM;.EXE;.BAT;.CMD").lower().split(";")
        if os.path.splitext(program)[1].lower() not in filter(None, known):
            endings = list(filter(None, known))
    for path in (os.path.join(folder, program + ending) for folder in folders for ending in endings):
        if os.path.isfile(path) and os.access(path, os.X_OK):
            return path
    raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), program)


def run(
    command: Sequence[str],
    *,
    timeout: float,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: bytes = b"",
    terminal: bool = False,
    within: Confinement | None = None,
) -> Finished:
    """Run to the end or to the time limit. Without `terminal`, the program has nowhere to ask for a password."""
    flags = 0
    if sys.platform == "win32" and not terminal:
        flags = subprocess.CREATE_NO_WINDOW
    pipe = subprocess.PIPE
    start = within.start if within else subprocess.Popen
    child = start(
        [on_path(command[0], env), *command[1:]], cwd=cwd, env=env, stdin=pipe, stdout=pipe, stderr=pipe,
        start_new_session=not terminal, creationflags=flags,
    )  # fmt: skip
    try:
        stdout, stderr = child.communicate(stdin, timeout)
    except subprocess.TimeoutExpired:
        return Finished(-1, *_stop(child), timed_out=True)
    except BaseException:
        _stop(child)
        raise
    finally:
        if within:
            within.clear_up(child)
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
