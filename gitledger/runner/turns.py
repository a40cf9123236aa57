"""Running one command in a run's worktree: logged, guarded, timed, and stopped with all that it started."""

import math
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

from gitledger import guard
from gitledger.errors import Refused
from gitledger.git.command import scrubbed_environment
from gitledger.git.repository import Repository
from gitledger.guard.trace import Trace
from gitledger.runner import findings, job_numbers, replies
from gitledger.runner.commands import Program
from gitledger.runner.logs import Log
from gitledger.runner.pool import JobPool
from gitledger.runner.records import Run
from gitledger.runner.replies import Reply
from gitledger.system.keeper import KeptChild
from gitledger.text import duration

_LONGEST_GUARD_PAUSE = 10
_READ_BYTES = 64 * 1024 * 1024


class Exit(NamedTuple):
    status: int
    output: str
    """The end of all that it printed."""
    answer: str
    """A reviewer's standard output."""
    reply: Reply = Reply()

    def __str__(self) -> str:
        if self.status >= 0:
            return f"exited with status {self.status}"
        names = {number.value: number.name for number in signal.Signals}
        return f"was ended by {names.get(-self.status, f'signal {-self.status}')}"


class Turns:
    def __init__(
        self,
        pool: JobPool,
        run: Run,
        clone: Repository,
        path: Path,
        must_go_on: Callable[[], None],
        lease_end: Callable[[], float] = lambda: math.inf,
    ) -> None:
        """`must_go_on` raises when the run is to stop. No command outlives `lease_end`, whatever becomes of us."""
        self._lease_end = lease_end
        self._pool, self._run, self._clone, self._path, self._must_go_on = pool, run, clone, path, must_go_on
        self._guard = guard.Guard(path, private=True)
        self._last: guard.Run | None = None
        self.reply = Reply()
        """Of the last turn, though it was cut short."""
        self.is_intact = True
        """Whether the last turn left the git state alone, though it was cut short."""
        self._log = Log(Path(run.log), pool.settings.log_megabytes)
        self.job = job_numbers.LANDING

    def take(self, command: Program, prompt: str = "", env: Mapping[str, str] | None = None) -> Exit:
        """Raises `Refused` for a time-out, and for a change to the git state."""
        self.reply = Reply()
        self._must_go_on()
        folder = self._log.path.parent
        given = folder / f"{command.role}-{self._run.round}.md"
        if prompt:
            given.write_bytes(prompt.encode("utf-8", "backslashreplace"))
        reviews = command.role == "reviewer"
        answer = Log(folder / f"review-{self._run.round}.txt", self._pool.settings.log_megabytes)
        if reviews:
            answer.path.unlink(missing_ok=True)
        with (
            self._log.begin(f"{command.role}: {command}") as log,
            open(given if prompt else os.devnull, "rb") as stdin,
            answer.begin(None) if reviews else nullcontext(log) as stdout,
            self._guarded(command) as (tracing, look),
        ):

            def follow(final: bool = False) -> None:
                if reviews:
                    answer.limit(stdout)
                    log.write(answer.end() if final else b"")
                self._log.limit(log)
                for lines in self._log.new_lines(final):
                    self._pool.watcher.output(self._run.task or self._run.id, lines)

            ours = {**self._environment(command), **(env or {}), **({"POLARIS_CONTEXT": str(given)} if prompt else {})}
            with KeptChild(
                command.words_in(self._path), folder, self._lease_end, cwd=self._path, env={**ours, **tracing},
                stdin=stdin, stdout=stdout, stderr=log if reviews else subprocess.STDOUT,
            ) as child:  # fmt: skip
                try:
                    status = self._await(child, command, look, follow)
                finally:
                    child.stop()
                    follow(final=True)
                    if command.role in ("agent", "reviewer"):
                        said = (answer if reviews else self._log).end(_READ_BYTES).decode("utf-8", "replace")
                        self.reply = replies.read(said)
        output = self._log.end().decode("utf-8", "replace")
        return Exit(status, output, said if reviews else "", self.reply)

    def log(self, heading: str, text: str) -> None:
        with self._log.begin(heading) as log:
            log.write(f"{text}\n".encode("utf-8", "backslashreplace"))
            self._log.limit(log)

    @property
    def for_hooks(self) -> dict[str, str]:
        return {"POLARIS_AGENT": self._run.agent, "POLARIS_FENCE": str(self._run.fence), "POLARIS_JOB": str(self.job)}

    def commit(self, message: str, env: Mapping[str, str]) -> str:
        """A runner commit of what is staged. The user's hooks run."""
        if self._last is None:
            self._last = self._guard.begin()
            self._guard.end(self._last)
        return self._guard.commit(self._last, message, allow_empty=True, env={**self.for_hooks, **env})

    @contextmanager
    def _guarded(self, command: Program) -> Iterator[tuple[Mapping[str, str], Callable[[], None]]]:
        if command.role == "setup":
            # Installing hooks and submodules is its job, and it runs before any agent has.
            yield {}, lambda: None
            return
        turn = self._last = self._guard.begin()
        trace = Trace(Path(turn.env["GIT_TRACE2_EVENT"]))
        allowed = command.role == "agent" and self._pool.settings.allow_commits

        def judge(ask: Callable[..., guard.Verdict]) -> guard.Verdict:
            reached = findings.reaching_into(self._clone, trace)
            return findings.fitted(ask(turn, allow_commits=allowed), reached)

        try:
            yield turn.env, lambda: self._accept(command, judge(self._guard.check))
        finally:
            verdict = judge(self._guard.end)
            self.is_intact = verdict.ok
        self._accept(command, verdict)

    def _accept(self, command: Program, verdict: guard.Verdict) -> None:
        for note in (f"in the clone's config, {change.what}" for change in verdict.notes):
            if note not in self._run.notes:
                self._run.notes.append(note)
                self._pool.watcher.event(self._run.task, f"note: {note}")
        if not verdict.ok:
            self._run.findings = [change.as_json() for change in verdict.changes]
            refusal = verdict.refusal()
            refusal.message = f"while the {command.role} ran, {refusal.message}"
            raise refusal

    def _await(self, child: KeptChild, command: Program, look: Callable[[], None], follow: Callable[[], None]) -> int:
        limit, pause = self._pool.settings.timeout, 2.0
        deadline, next_look = time.monotonic() + limit, time.monotonic() + pause
        while (status := child.wait(0.2)) is None:
            follow()
            self._must_go_on()
            if time.monotonic() >= deadline and child.wait(0) is None:
                raise Refused("timed_out", f"the {command.role} timed out after {duration(limit)}")
            if time.monotonic() >= next_look:
                look()
                pause = min(2 * pause, _LONGEST_GUARD_PAUSE)
                next_look = time.monotonic() + pause
        if child.is_overdue:
            raise Refused("lease_ended", f"the lease ended while the {command.role} ran, so it was stopped", gate=4)
        if status:
            # A machine that shuts down ends the command and us together, which is no fault of the task's.
            self._pool.stopping.wait(0.2 if status < 0 or status > 128 else 0)
            self._must_go_on()
        return status

    def _environment(self, command: Program) -> dict[str, str]:
        run, is_agent = self._run, command.role == "agent"
        env = {name: value for name, value in scrubbed_environment().items() if name != "POLARIS_FENCE"}
        ceilings = filter(None, [str(self._path.parent), env.get("GIT_CEILING_DIRECTORIES")])
        return {
            **env,
            **({"POLARIS_FENCE": str(run.fence)} if is_agent else {}),
            "POLARIS_AGENT": run.agent if is_agent else f"{run.agent}/{command.role}",
            "POLARIS_NODE": run.node,
            "POLARIS_TASK": run.task or "",
            "POLARIS_BRANCH": str(run.branch),
            "POLARIS_ROUND": str(run.round),
            "POLARIS_RUN": str(self._log.path.parent),
            "POLARIS_JOB": str(self.job),
            "PWD": str(self._path),
            # With its `.git` deleted, the worktree must not turn out to be a folder of some other repository.
            "GIT_CEILING_DIRECTORIES": os.pathsep.join(ceilings),
        }
