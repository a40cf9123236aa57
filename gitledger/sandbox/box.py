"""Running a command in a checkout: confined, logged, timed, and stopped with all that it started."""

import math
import os
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from gitledger.errors import InputError, PolarisError, Refused
from gitledger.sandbox import denials
from gitledger.sandbox.child import Stream
from gitledger.sandbox.commands import CANCEL, Exit, Program, Stopped
from gitledger.sandbox.keeper import KeptChild, is_keeper
from gitledger.sandbox.log import Log
from gitledger.sandbox.silence import Allowance, Silence
from gitledger.sandbox.walls import Access, Walls
from gitledger.system import process
from gitledger.system.backoff import Backoff
from gitledger.system.process_tree import ProcessTree
from gitledger.text import duration

_MOST_READ_BYTES = 64 * 1024 * 1024
_POLL_SECONDS = 0.2
_CANCEL_SECONDS = 3
_OF_A_SESSION = (
    "CLAUDECODE", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_CHILD_SESSION", "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_CODE_SSE_PORT", "CLAUDE_CODE_MESSAGING_SOCKET", "CLAUDE_CODE_MESSAGING_TOKEN", "CODEX_THREAD_ID",
    "OPENCODE", "OPENCODE_PID", "GEMINI_CLI",
)  # fmt: skip
"""A coding agent that has started us sets these. Another that sees them refuses to start, or joins that session."""


@dataclass
class Sandbox:
    """One checkout's commands, one at a time."""

    walls: Walls
    access_for: Callable[[Program, Walls], AbstractContextManager[tuple[Program, Access]]]
    """One command as it is to run, and what it gets meanwhile that the others in the checkout do not."""
    log: Log
    timeout: int
    show: Callable[[Sequence[str]], None]
    """Gets the lines that a command prints, as they come."""
    must_go_on: Callable[[], None]
    """Raises when the work is to stop."""
    lease_end: Callable[[], float] = lambda: math.inf
    """No command outlives this time, whatever becomes of us."""

    def __post_init__(self) -> None:
        self._answer: Log | None = None
        self._allowance: Callable[[], Allowance] | None = None

    @property
    def checkout(self) -> Path:
        return self.walls.checkout

    @property
    def folder(self) -> Path:
        return self.log.path.parent

    def run(
        self,
        command: Program,
        variables: Mapping[str, str],
        *,
        stdin: Path | None = None,
        answer: Log | None = None,
        look: Callable[[], None] = lambda: None,
    ) -> Exit:
        """Standard output goes to any `answer`. `look` is called now and then.

        Raises `Refused` for a time-out, except in a `turn`.
        """
        self.must_go_on()
        try:
            status, stopped, access = self._run(command, variables, stdin, answer, look)
        except InputError as error:
            # A project's own script can be missing from one branch. An agent's program is this machine's trouble.
            if error.code != "cannot_start" or command.is_an_agent:
                raise
            return Exit(127, error.message)
        output = self.log.end().decode("utf-8", "replace")
        if stopped:
            return Exit(status, output, stopped=stopped)
        if status:
            return Exit(status, output, denials.find(output, self.walls, access))
        return Exit(status, output)

    def answer(self, most: int = _MOST_READ_BYTES) -> str:
        """What the last command printed, though it was cut short."""
        if self._answer is None:
            return ""
        return self._answer.end(most).decode("utf-8", "replace")

    @contextmanager
    def turn(self, allowance: Callable[[], Allowance]) -> Iterator[None]:
        """An agent that runs in the block is stopped for silence too, and its `Exit` says why it was stopped."""
        self._answer, self._allowance = None, allowance
        try:
            yield
        finally:
            self._allowance = None

    def _run(
        self,
        command: Program,
        variables: Mapping[str, str],
        stdin: Path | None,
        answer: Log | None,
        look: Callable[[], None],
    ) -> tuple[int, Stopped | None, Access]:
        with ExitStack() as stack:
            command, access = stack.enter_context(self.access_for(command, self.walls))
            log = stack.enter_context(self.log.begin(f"{command.role}: {command}"))
            streams: dict[str, Stream] = {"stdout": log, "stderr": subprocess.STDOUT}
            if answer:
                answer.path.unlink(missing_ok=True)
                stdout = stack.enter_context(answer.begin(None))
                streams = {"stdout": stdout, "stderr": log}
            streams["stdin"] = stack.enter_context(open(stdin or os.devnull, "rb"))
            self._answer = answer or self.log

            def follow(final: bool = False) -> None:
                if answer:
                    answer.limit(stdout)
                if answer and final:
                    log.write(answer.end())
                self.log.limit(log)
                for lines in self.log.new_lines(final):
                    self.show(lines)

            # A shell opens /dev/stdout anew.
            access |= Access((self.folder,), (self.log.path, self._answer.path))
            words, rules = command.words_in(self.checkout), self.walls.rules(access)
            env = self._environment(access, variables)
            (self.folder / CANCEL).unlink(missing_ok=True)
            with KeptChild(words, self.folder, self.lease_end, rules, cwd=self.checkout, env=env, **streams) as child:
                try:
                    ended = self._await(child, command, look, follow)
                finally:
                    status = self._stop(child, command)
                    follow(final=True)
        if isinstance(ended, Stopped):
            return status, ended, access
        return ended, None, access

    def _stop(self, child: KeptChild, command: Program) -> int:
        """An agent that we talk to is first asked to end its turn, so that it can save its session."""
        try:
            if command.client:
                (self.folder / CANCEL).touch()
                child.wait(_CANCEL_SECONDS)
        finally:
            status = child.stop()
        return status

    def _await(
        self, child: KeptChild, command: Program, look: Callable[[], None], follow: Callable[[], None]
    ) -> int | Stopped:
        deadline = time.monotonic() + self.timeout
        silence = None
        if self._allowance and self._answer:
            silence = Silence(child.pid, [self.log.path, self._answer.path], self._allowance)
        looks = Backoff(2, 10)
        next_look = time.monotonic() + looks.next_pause()
        while (status := child.wait(_POLL_SECONDS)) is None:
            follow()
            self.must_go_on()
            if time.monotonic() >= deadline and child.wait(0) is None:
                stopped = Stopped("time", self.timeout)
                if silence:
                    return stopped
                raise Refused("timed_out", f"the {command.role} {stopped}")
            if silence and (seconds := silence.too_long()) and child.wait(0) is None:
                return Stopped("silence", seconds)
            if time.monotonic() >= next_look:
                look()
                next_look = time.monotonic() + looks.next_pause()
        if child.is_overdue:
            raise Refused("lease_ended", f"the lease ended while the {command.role} ran, so it was stopped", gate=4)
        if status < 0 or status > 128:
            # A machine that shuts down ends the command and us together, which is no fault of the task's.
            time.sleep(_POLL_SECONDS)
        if status:
            self.must_go_on()
        return status

    def _environment(self, access: Access, variables: Mapping[str, str]) -> dict[str, str]:
        env = self.walls.environment(access)
        for name in ("POLARIS_FENCE", *_OF_A_SESSION):
            env.pop(name, None)
        # With its `.git` deleted, the checkout must not turn out to be a folder of some other repository.
        ceilings = filter(None, [str(self.checkout.parent), env.get("GIT_CEILING_DIRECTORIES")])
        env["GIT_CEILING_DIRECTORIES"] = os.pathsep.join(ceilings)
        env["PWD"] = str(self.checkout)
        env["POLARIS_RUN"] = str(self.folder)
        return {**env, **variables}


def kill_commands(folders: Iterable[Path]) -> None:
    """End what a process that is gone had started. Each folder is one that a `Sandbox` logged to."""
    names = set(map(str, folders))
    ProcessTree(lambda each: is_keeper(each, names) or each.environ().get("POLARIS_RUN") in names).end(grace=0)


def run_owners(command: Program, text: str, seconds: int) -> str | None:
    """Run a command that the machine's owner wrote, outside any checkout. Returns what went wrong."""
    try:
        ended = process.run(command.words, timeout=seconds, stdin=text.encode())
    except (OSError, PolarisError) as error:
        return f"{command.name} cannot start: {error}"
    if ended.timed_out:
        return f"{command.name} timed out after {duration(seconds)}"
    if ended.status:
        return f"{command.name} exited with status {ended.status}"
    return None
