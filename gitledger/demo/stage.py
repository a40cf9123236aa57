"""A remote, its clones, and a transcript of all that is run in them."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gitledger.errors import Failed
from gitledger.git.command import git_environment
from gitledger.sandbox import confine
from gitledger.system import process
from gitledger.system.terminal import styled

CLONES = ("mac", "linux", "windows")
# -P: the clones hold a copy of this package, which must not be imported in its place.
PROGRAM = (sys.executable, "-P", "-m", "gitledger")
_TIMEOUT_SECONDS = 240


@dataclass(frozen=True)
class ShownCommand:
    clone: str
    command: str
    exit: int
    output: str


class Running:
    """A command under way, with both of its streams going to one file in the order that it wrote them."""

    def __init__(self, folder: Path, clone: str, command: Sequence[str], typed: str, env: dict[str, str]) -> None:
        self._folder, self._clone, self._typed = folder, clone, typed
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `stop`)
        self._child = subprocess.Popen(
            command, cwd=folder / clone, env=env, stdin=subprocess.DEVNULL, stdout=self._output, stderr=self._output
        )

    def result(self) -> ShownCommand:
        status = self._child.wait(_TIMEOUT_SECONDS)
        self._output.seek(0)
        output = self._output.read().decode("utf-8", "replace").replace(f"{self._folder}{os.sep}", "")
        return ShownCommand(self._clone, self._typed, status, output)

    def stop(self) -> None:
        self._child.terminate()
        self._child.wait()
        self._output.close()


class Stage:
    def __init__(self, folder: Path, say: Callable[[Iterable[str]], None]) -> None:
        self.folder = folder
        self.steps: list[ShownCommand] = []
        self._say = say
        self._started: list[Running] = []
        # The user's own git settings, identity and agent name stay out of it.
        kept = {name: value for name, value in git_environment().items() if not name.startswith("POLARIS_")}
        self._env = {name: value for name, value in kept.items() if not name.startswith("GIT_CONFIG")}
        self._env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_DEFAULT_HASH": "sha1"}
        self._no_sandbox = confine.why_missing()

    def build(self, write_files: Callable[[Path], None]) -> None:
        if self._no_sandbox:
            self.tell(f"the demo's own scripts run without a sandbox: {self._no_sandbox}")
        write_files(self.folder / CLONES[0])
        self.git(".", "init", "--bare", "--initial-branch=main", "remote.git")
        self.git(CLONES[0], "init", "--initial-branch=main")
        self.git(CLONES[0], "remote", "add", "origin", str(self.folder / "remote.git"))
        for clone in CLONES:
            if clone != CLONES[0]:
                self.git(".", "clone", "remote.git", clone)
            for key, value in (("user.name", "demo"), ("user.email", "demo@localhost"), ("polaris.node", clone)):
                self.git(clone, "config", key, value)
            if self._no_sandbox:
                self.git(clone, "config", "polaris.sandbox.enabled", "false")
            if clone == CLONES[0]:
                self.git(clone, "add", "--all")
                self.git(clone, "commit", "--message", "Start")
                self.git(clone, "push", "--set-upstream", "origin", "main")

    def heading(self, text: str) -> None:
        self._say(["", styled(f"== {text}", "bold")])

    def tell(self, text: str) -> None:
        self._say([styled(f"# {text}", "dim")])

    def polaris(self, clone: str, *arguments: str, exit: int = 0) -> ShownCommand:
        """Run a command and show it. The demo stops if it ends otherwise than expected."""
        return self.show(self.start(clone, *arguments).result(), exit)

    def start(self, clone: str, *arguments: str) -> Running:
        """Begin a command now; `show` its result later."""
        return self._start(clone, [*PROGRAM, *arguments], ["git", "polaris", *arguments])

    def ask(self, clone: str, *arguments: str) -> Any:
        """A command's JSON, for the demo's own use."""
        done = process.run(
            [*PROGRAM, "--json", *arguments], cwd=self.folder / clone, env=self._env, timeout=_TIMEOUT_SECONDS
        )
        return json.loads(done.stdout)

    def git(self, clone: str, *arguments: str, shown: bool = False, exit: int = 0) -> ShownCommand:
        step = self._start(clone, ["git", *arguments], ["git", *arguments]).result()
        return self.show(step, exit) if shown or step.exit != exit else step

    def show(self, step: ShownCommand, exit: int | None = 0, *, folded: bool = False) -> ShownCommand:
        self.steps.append(step)
        lines = step.output.splitlines()
        if folded and step.exit == exit:
            lines = [styled(f"[{len(lines)} lines not shown]", "dim")]
        ending = [styled(f"  [exit {step.exit}]", "red")] if step.exit else []
        self._say(
            [
                styled(f"{step.clone}$ {step.command}", "cyan"),
                *(f"  {line}" for line in lines),
                *ending,
            ]
        )
        self.expect(exit in (None, step.exit), f"{step.command} should have ended with exit {exit}")
        return step

    def expect(self, holds: bool, what: str) -> None:
        if not holds:
            raise Failed(
                "demo_failed", f"the demo went wrong: {what}", "git polaris demo DIR keeps its files to look at"
            )

    def append(self, clone: str, path: str, line: str) -> None:
        with open(self.folder / clone / path, "a", encoding="utf-8", newline="\n") as file:
            file.write(f"{line}\n")

    def close(self) -> None:
        for running in self._started:
            running.stop()

    def _start(self, clone: str, command: Sequence[str], typed: Sequence[str]) -> Running:
        self._started.append(Running(self.folder, clone, command, shlex.join(typed), self._env))
        return self._started[-1]
