"""Calls from a checkout's commands to its runner, through three files in the checkout's `.git`.

The runner makes them before any command starts, keeps them open, and never uses their names again. So no link or FIFO
that is put in their place can mislead it. Only who may write to that checkout can call.

    request   an id, and one line of JSON
    answer    that id, as soon as the runner has taken the call; and then one line of JSON
    alive     locked for as long as the runner answers
"""

import contextlib
import json
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gitledger import lazy
from gitledger.errors import Failed, InputError, OutcomeUnknown

with lazy.imports():
    from gitledger.system import filelock


MOST_BYTES = 1024 * 1024
"""Of one request."""
MOST_SECONDS = 300
"""For carrying out one call."""
_SECONDS_TO_WRITE = 5
_FOLDER = "polaris/calls"
_ID_BYTES = 32
_POLL_SECONDS = 0.01


def bad_request(fault: str) -> InputError:
    return InputError("bad_request", f"the runner cannot read this call: {fault}", "use the git polaris on PATH")


# The runner's end.


class Mailbox:
    def __init__(self, git_dir: Path) -> None:
        """Make it before any command has run in the checkout."""
        folder = git_dir / _FOLDER
        folder.mkdir(mode=0o700, parents=True)
        self._request = (folder / "request").open("x+b", buffering=0)
        self._answer = (folder / "answer").open("xb")
        self._alive = (folder / "alive").open("xb")
        filelock.hold_until_closed(self._alive.fileno())
        self._taken = b""
        self._unfinished: tuple[bytes, float] | None = None

    def take(self) -> bytes | None:
        """A new request, if there is one. It must be answered, also when this raises `InputError`."""
        name = self._read(_ID_BYTES)
        if len(name) < _ID_BYTES or name == self._taken:
            return None
        content = self._read(_ID_BYTES + MOST_BYTES + 1)
        name, request = content[:_ID_BYTES], content[_ID_BYTES:]
        is_too_long, is_whole = len(request) > MOST_BYTES, request.endswith(b"\n")
        if not is_too_long and not is_whole and not self._is_overdue(name):
            return None
        self._taken = name
        self._answer.seek(0)
        self._answer.truncate()
        self._write(name)
        if is_too_long:
            raise _too_long()
        if not is_whole:
            raise bad_request("it was cut short")
        return request

    def answer(self, fields: Mapping[str, Any]) -> None:
        self._write(json.dumps(fields).encode() + b"\n")

    def close(self) -> None:
        for file in (self._request, self._answer, self._alive):
            with contextlib.suppress(OSError):
                file.close()

    def _read(self, most: int) -> bytes:
        self._request.seek(0)
        return self._request.read(most)

    def _write(self, content: bytes) -> None:
        self._answer.write(content)
        self._answer.flush()

    def _is_overdue(self, name: bytes) -> bool:
        if self._unfinished is None or self._unfinished[0] != name:
            self._unfinished = name, time.monotonic()
        return time.monotonic() - self._unfinished[1] > _SECONDS_TO_WRITE


# The caller's end.


def of(common_dir: Path) -> Path | None:
    """The mailbox of this repository, if it is a runner's checkout."""
    folder = common_dir / _FOLDER
    return folder if os.path.isdir(folder) else None


def find() -> Path | None:
    """The mailbox of the repository that git would use here. It starts no process, since every command asks.

    No variable names it: a task's own tests would inherit that in their scratch repositories.
    """
    try:
        git_dir = _git_dir_here()
    except OSError:
        return None
    if git_dir is None:
        return None
    if git_dir.parent.name in ("worktrees", "modules") and git_dir.parent.parent.name == ".git":
        return of(git_dir.parent.parent)
    return of(git_dir)


def _git_dir_here() -> Path | None:
    here = Path.cwd()
    if named := os.environ.get("GIT_DIR"):
        return here / named
    for folder in (here, *here.parents):
        entry = folder / ".git"
        if entry.is_file():
            return Path(os.path.normpath(folder / os.fsdecode(entry.read_bytes()).removeprefix("gitdir:").strip()))
        if entry.is_dir():
            return entry
    return None


def call(folder: Path, request: Mapping[str, Any]) -> dict[str, Any]:
    """Hand a call to the runner, and wait for its answer."""
    content = json.dumps(request).encode() + b"\n"
    if len(content) > MOST_BYTES:
        raise _too_long()
    name = os.urandom(_ID_BYTES // 2).hex().encode()
    _require_runner(folder)
    with filelock.locked(folder / "turn", 2 * MOST_SECONDS):
        (folder / "request").write_bytes(name + content)
        try:
            return _await_answer(folder, name)
        except (Failed, OutcomeUnknown):
            raise
        except BaseException:
            raise unknown("this command was stopped before the runner had answered") from None


def unknown(why: str) -> OutcomeUnknown:
    hint = "git polaris recover, then git polaris status"
    return OutcomeUnknown("outcome_unknown", f"{why}; the call may or may not have been carried out", hint)


def _require_runner(folder: Path) -> None:
    try:
        is_alive = filelock.is_held(folder / "alive")
    except OSError as error:
        message = f"this command cannot reach its runner, since it may not write to {folder} ({error.strerror})"
        raise Failed("runner_unreachable", message, "call the MCP server's tool of the same name") from None
    if not is_alive:
        raise _runner_gone()


def _await_answer(folder: Path, name: bytes) -> dict[str, Any]:
    # The runner may first have to finish the call of a command that was killed.
    deadline = time.monotonic() + 2 * MOST_SECONDS + _SECONDS_TO_WRITE
    while time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
        # In this order, a runner that answers and then ends is not taken to have died first.
        is_alive = filelock.is_held(folder / "alive")
        content = (folder / "answer").read_bytes()
        is_taken = content.startswith(name)
        if is_taken and content.endswith(b"\n"):
            answer: dict[str, Any] = json.loads(content[_ID_BYTES:])
            return answer
        if not is_alive:
            raise unknown("the runner ended before it had answered") if is_taken else _runner_gone()
    raise unknown("the runner has not answered in time")


def _runner_gone() -> Failed:
    message = "this folder is a run's checkout, and its runner has ended"
    return Failed("runner_gone", message, "an agent should exit; a person can run this in the clone")


def _too_long() -> InputError:
    return InputError("too_long", f"a call to the runner may have at most {MOST_BYTES:,} bytes", "give less text")
