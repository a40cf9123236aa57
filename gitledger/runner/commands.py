"""The commands that a run starts. Each is a list of words: no shell reads it, and no task text is ever part of it."""

import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from gitledger.errors import InputError
from gitledger.runner.presets import PRESETS, Launch
from gitledger.text import redact

Role = Literal["setup", "agent", "check", "reviewer", "notify"]

PRESET = "preset:"
"""Before the name of a preset that is given arguments. `claude --model opus` is a command of the user's own."""
_CONVERSING = ("agent", "reviewer")
_SHELL_WORDS = frozenset({"&&", "||", "|", ";", ">", ">>", "<", "2>&1", "&"})


class Program(NamedTuple):
    role: Role
    words: tuple[str, ...]
    preset: str | None = None
    arguments: tuple[str, ...] = ()
    """What the user adds to a preset."""

    def __str__(self) -> str:
        return redact(shlex.join(self.words))

    @property
    def name(self) -> str:
        """Short and free of arguments, which can be secret: this may go into the ledger."""
        return Path(self.words[0]).name

    def words_in(self, folder: Path) -> list[str]:
        """Windows would look for `./test` in the runner's folder, and not in the child's."""
        program, *arguments = self.words
        return [str(folder / program) if os.path.dirname(program) else program, *arguments]


def parse(role: Role, given: str | Sequence[str], source: str, folder: Path) -> Program:
    """`given` is a preset's name, a line or a list of words. `folder` is where it was given."""
    words = _split(given, source) if isinstance(given, str) else tuple(given)
    if role in _CONVERSING and isinstance(given, str) and given.strip().lower() in PRESETS:
        words = (PRESET + given.strip(),)
    command = Program(role, words)
    if role in _CONVERSING and words and words[0].lower().startswith(PRESET):
        command = _preset(role, words[0].lower().removeprefix(PRESET), words[1:], source)
    if not command.words or not command.words[0] or any("\0" in word for word in command.words):
        raise InputError("bad_command", f"{source} is not a command", "give a program and its arguments")
    program = os.path.expanduser(command.words[0])
    if os.path.dirname(program) and not os.path.isabs(program):
        if role in ("setup", "check"):
            # The project's own script, which belongs to the code that it builds or tests.
            return command
        program = os.path.abspath(folder / program)
    if not shutil.which(program):
        hint = "check its name, and that it is installed, executable and on PATH"
        raise InputError("cannot_start", f"cannot start {redact(program)}, which {source} names", hint)
    return command._replace(words=(program, *command.words[1:]))


def _preset(role: Role, name: str, arguments: tuple[str, ...], source: str) -> Program:
    if name not in PRESETS:
        raise InputError("bad_preset", f"{source} names no preset", f"the presets are {', '.join(PRESETS)}")
    return Program(role, tuple(PRESETS[name](Launch(role == "reviewer", arguments))), name, arguments)


def _split(line: str, source: str) -> tuple[str, ...]:
    reader = shlex.shlex(line, posix=True)
    reader.whitespace_split, reader.commenters = True, ""
    if sys.platform == "win32":
        reader.escape = ""
    try:
        words = tuple(reader)
    except ValueError as error:
        raise InputError("bad_command", f"{source}: {str(error).lower()}", "check its quotes") from None
    if found := next((word for word in words if word in _SHELL_WORDS), None):
        message = f"{source} holds {found}, and no shell reads it"
        raise InputError("bad_command", message, "give each command by itself, or write sh -c '...'")
    return words
