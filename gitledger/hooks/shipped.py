"""The shims that come with the package, and the launcher through which a clone's shims find the program."""

import json
import os
import re
import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from gitledger.git.repository import Repository
from gitledger.sandbox.user_hooks import SHIM_MARK
from gitledger.system import files

State = Literal["installed", "outdated", "broken", "missing"]


@dataclass(frozen=True)
class Hook:
    """One hook as it stands."""

    name: str
    state: State
    path: Path
    through: str | None = None
    """The hook manager or the agent that runs it."""
    earlier: Path | None = None
    """The hook that was there before, and still runs."""


def shim(name: str) -> bytes:
    package = Path(__file__).parent
    folder = package / "shims" if (package / "shims").is_dir() else package.parents[1] / "hooks"
    return (folder / name).read_bytes().replace(b"\r\n", b"\n")


def content_of(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


def is_shim(path: Path) -> bool:
    return SHIM_MARK in content_of(path)[:200]


def state_of(path: Path, wanted: bytes) -> State:
    if not is_shim(path):
        return "missing"
    return "installed" if content_of(path).replace(b"\r\n", b"\n") == wanted else "outdated"


def put_script(path: Path, content: bytes) -> bool:
    """Returns whether anything changed."""
    if content_of(path) == content and os.access(path, os.X_OK):
        return False
    files.write_atomically(path, content, mode=0o777)
    return True


def rewrite(path: Path, content: bytes) -> None:
    """Change a user's file, keeping its mode and any link to it."""
    target = Path(os.path.realpath(path))
    mode = target.stat().st_mode & 0o7777 if target.exists() else None
    files.write_atomically(target, content, mode=0o666 if mode is None else mode)
    if mode is not None:
        target.chmod(mode)


def as_json(path: Path, settings: object) -> bytes:
    """Indented as the file is now."""
    indent = re.search(rb'^([ \t]+)"', content_of(path), re.MULTILINE)
    text = json.dumps(settings, indent=indent[1].decode() if indent else 2, ensure_ascii=False)
    return with_its_line_ends(path, text + "\n")


def with_its_line_ends(path: Path, text: str) -> bytes:
    if b"\r\n" in content_of(path):
        text = re.sub("\r?\n", "\r\n", text)
    return text.encode("utf-8", "backslashreplace")


def launcher_path(repository: Repository) -> Path:
    return repository.home / "launcher"


def put_launcher(repository: Repository) -> bool:
    python = os.fsencode(shlex.quote(Path(sys.executable).as_posix()))
    return put_script(launcher_path(repository), shim("launcher").replace(b"@PYTHON@", python))


def program_of(repository: Repository) -> str | None:
    """What the shims would start, as far as the files show."""
    for line in os.fsdecode(content_of(launcher_path(repository))).split("\n"):
        if line.startswith("python=") and os.access(python := "".join(shlex.split(line[7:])), os.X_OK):
            return python
    return shutil.which("git-polaris")
