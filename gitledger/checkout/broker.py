"""The runner's answers to the `git polaris` calls of a checkout's commands.

Each call is carried out by a new process in the clone, `gitledger.broker`. What a caller may do depends on which
command the runner has started, never on what the call says of itself.
"""

import contextlib
import json
import sys
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from gitledger.api.session import Session
from gitledger.errors import Failed, InputError
from gitledger.git.command import scrubbed_environment
from gitledger.system import mailbox, process
from gitledger.text import duration

_POLL_SECONDS = 0.025


class Broker:
    """Answers until it is closed, in the name of `session`. `folder` has the run's log."""

    def __init__(self, session: Session, checkout: Path, folder: Path) -> None:
        self._clone = session.repository.root
        self._identity = session.identity
        self._folder = folder
        self._mailbox = mailbox.Mailbox(checkout / ".git")
        self._own_task: str | None = None
        self._one_call = threading.Lock()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    @contextlib.contextmanager
    def acting_on(self, task: str) -> Iterator[None]:
        """For the agent's turn. At any other time, a call may only read."""
        self._allow(task)
        try:
            yield
        finally:
            self._allow(None)

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self._mailbox.close()

    def _allow(self, task: str | None) -> None:
        with self._one_call:
            # What the last command has left behind is still that command's.
            self._answer_any()
            self._own_task = task

    def _serve(self) -> None:
        while not self._closing.wait(_POLL_SECONDS):
            with self._one_call:
                self._answer_any()

    def _answer_any(self) -> None:
        # On a full disk the caller gets no answer, and reports that the outcome is unknown.
        with contextlib.suppress(OSError):
            try:
                if request := self._mailbox.take():
                    self._mailbox.answer(self._carry_out(request))
            except InputError as error:
                self._mailbox.answer({"error": error.pack()})

    def _carry_out(self, request: bytes) -> Mapping[str, Any]:
        command = [sys.executable, "-P", "-m", "gitledger.broker"]
        try:
            ended = process.run(
                command, timeout=mailbox.MOST_SECONDS, cwd=self._clone, env=self._environment(), stdin=request
            )
        except OSError as error:
            failure = Failed("system_error", f"the runner cannot start this call: {error}", "try again")
            return {"error": failure.pack()}
        if ended.timed_out:
            return {"error": mailbox.unknown(f"the call was stopped after {duration(mailbox.MOST_SECONDS)}").pack()}
        try:
            return {**json.loads(ended.stdout), "notes": ended.stderr.decode("utf-8", "replace").splitlines()}
        except ValueError:
            return {"error": mailbox.unknown(f"the call's process ended with status {ended.status}").pack()}

    def _environment(self) -> dict[str, str]:
        may_act = self._own_task is not None
        return {
            **scrubbed_environment(),
            "POLARIS_AGENT": self._identity.agent if may_act else f"{self._identity.agent}/reader",
            "POLARIS_NODE": self._identity.node,
            "POLARIS_FENCE": str(self._identity.fence) if may_act else "",
            "POLARIS_TASK": self._own_task or "",
            "POLARIS_RUN": str(self._folder),
        }
