"""A command as the user gives it, and how it ended. No shell reads it, and no task text is ever part of it."""

import os
import shlex
import shutil
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from gitledger.errors import InputError
from gitledger.text import duration, redact

Role = Literal["setup", "agent", "check", "reviewer", "notify"]

CANCEL = "cancel"
"""A file in the folder that `POLARIS_RUN` names."""
_SHELL_WORDS = frozenset({"&&", "||", "|", ";", ">", ">>", "<", "2>&1", "&"})


class Program(NamedTuple):
    role: Role
    words: tuple[str, ...]
    preset: str | None = None
    arguments: tuple[str, ...] = ()
    """What the user adds to a preset."""
    client: tuple[str, ...] = ()
    """The words of our own program that starts it and talks to it. That one ends the turn when `CANCEL` appears."""

    def __str__(self) -> str:
        return redact(shlex.join(self.words))

    @property
    def name(self) -> str:
        """Short and free of arguments, which can be secret: this may go into the ledger."""
        return Path(self.words[0]).name

    @property
    def is_an_agent(self) -> bool:
        return self.role in ("agent", "reviewer")

    def words_in(self, folder: Path) -> list[str]:
        """Windows would look for `./test` in the runner's folder, and not in the child's."""
        program, *arguments = self.words
        if os.path.dirname(program):
            program = str(folder / program)
        return [*self.client, program, *arguments]


class Denial(NamedTuple):
    """What the sandbox kept from a command that failed. It holds only names, so it may go into the ledger."""

    what: str
    fix: str

    def __str__(self) -> str:
        return f"{self.what}; {self.fix}"


class Stopped(NamedTuple):
    """Why we ended an agent's process."""

    reason: Literal["time", "silence"]
    seconds: float

    def __str__(self) -> str:
        if self.reason == "time":
            return f"timed out after {duration(self.seconds)}"
        return f"was stopped after {duration(self.seconds)} of silence"


class Exit(NamedTuple):
    status: int
    output: str
    """The end of all that it printed."""
    denial: Denial | None = None
    stopped: Stopped | None = None

    def __str__(self) -> str:
        if self.stopped:
            return str(self.stopped)
        if self.denial:
            return f"{self._replace(denial=None)} ({self.denial})"
        if self.status >= 0:
            return f"exited with status {self.status}"
        names = {number.value: number.name for number in signal.Signals}
        return f"was ended by {names.get(-self.status, f'signal {-self.status}')}"


def parse(role: Role, given: str | Sequence[str], source: str, folder: Path) -> Program:
    """`source` says where it was given, for errors. A relative path to an agent starts at `folder`."""
    return located(Program(role, words_of(given, source)), source, folder)


def located(command: Program, source: str, folder: Path) -> Program:
    """Raises `InputError` unless this machine has the program."""
    if not command.words or not command.words[0] or any("\0" in word for word in command.words):
        raise InputError("bad_command", f"{source} is not a command", "give a program and its arguments")
    program = os.path.expanduser(command.words[0])
    if os.path.dirname(program) and not os.path.isabs(program):
        if command.role in ("setup", "check"):
            # The project's own script, which belongs to the code that it builds or tests.
            return command
        program = os.path.abspath(folder / program)
    if not shutil.which(program):
        hint = "check its name, and that it is installed, executable and on PATH"
        raise InputError("cannot_start", f"cannot start {redact(program)}, which {source} names", hint)
    return command._replace(words=(program, *command.words[1:]))


def words_of(given: str | Sequence[str], source: str) -> tuple[str, ...]:
    """A line is split at spaces and quotes."""
    if not isinstance(given, str):
        return tuple(given)
    reader = shlex.shlex(given, posix=True)
    reader.whitespace_split = True
    reader.commenters = ""
    if sys.platform == "win32":
        reader.escape = ""
    try:
        words = tuple(reader)
    except ValueError as error:
        raise InputError("bad_command", f"{source}: {str(error).lower()}", "check its quotes") from None
    for word in words:
        if word in _SHELL_WORDS:
            message = f"{source} holds {word}, and no shell reads it"
            raise InputError("bad_command", message, "give each command by itself, or write sh -c '...'")
    return words
