"""The commands that a run starts. Each is a list of words: no shell reads it, and no task text is ever part of it."""

import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from gitledger.errors import InputError
from gitledger.text import redact

Role = Literal["setup", "agent", "check", "reviewer"]

_IMPLEMENT = "Do the task that standard input describes, and follow its rules."
_REVIEW = "Review the change that standard input describes, and end with the verdict line that it asks for."
_OPENCLAW = ("openclaw", "agent", "exec", "--message-file", "-", "--cwd", ".")
PRESETS: dict[str, dict[Role, tuple[str, ...]]] = {
    "claude": {
        "agent": (
            "claude", "-p", _IMPLEMENT, "--permission-mode", "acceptEdits",
            "--allowedTools", "Bash(git polaris lock:*)", "Bash(git polaris park:*)",
        ),
        "reviewer": ("claude", "-p", _REVIEW),
    },
    "codex": {
        "agent": ("codex", "exec", "--sandbox", "workspace-write", _IMPLEMENT),
        "reviewer": ("codex", "exec", "--sandbox", "read-only", _REVIEW),
    },
    "openclaw": {"agent": _OPENCLAW, "reviewer": _OPENCLAW},
}  # fmt: skip
_SHELL_WORDS = frozenset({"&&", "||", "|", ";", ">", ">>", "<", "2>&1", "&"})


class Program(NamedTuple):
    role: Role
    words: tuple[str, ...]
    preset: str | None = None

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
    preset = given.strip().lower() if isinstance(given, str) else ""
    if role in PRESETS.get(preset, ()):
        command = Program(role, PRESETS[preset][role], preset)
    else:
        command = Program(role, _split(given, source) if isinstance(given, str) else tuple(given))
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
