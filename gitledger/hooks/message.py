"""A commit message's trailers.

`git interpret-trailers` is not used: it rewrites the user's last paragraph, and runs their trailer commands.
"""

import os
import re
from pathlib import Path

from gitledger.errors import Refused
from gitledger.git.repository import Repository
from gitledger.guard import runner_commits

_SCISSORS = " ------------------------ >8 ------------------------"
_TRAILER = re.compile(r"[\w-]+: |\(cherry picked from commit |[ \t]+\S")
_AUTOMATIC_MARKS = "#;@!$%^&|:"


def refuse_borrowed_runner_trailer(repository: Repository, path: Path) -> None:
    text = _read(path)
    if runner_commits.has_runner_trailer(text) and not runner_commits.runner_is_committing(repository.home, text):
        message = f"the message has a {runner_commits.TRAILER} trailer, and the runner is not making this commit"
        raise Refused("runner_trailer", message, "take that line out of the message")


def add_task_trailer(repository: Repository, path: Path, task: str) -> None:
    lines = _read(path).split("\n")
    mark = _comment_mark(repository, lines)
    end = _end_of_message(lines, mark)
    said = _said(lines[:end], mark)
    trailer = f"Polaris-Task: {task}"
    # Git gives up a commit whose message was left empty or unedited. A trailer must not bring it back.
    if (
        trailer in said
        or all(line.startswith("Signed-off-by:") for line in said)
        or said == _template(repository, mark)
    ):
        return
    gap = [] if _ends_in_trailers(lines[:end], mark) else [""]
    line_end = "\r" if lines[end - 1].endswith("\r") else ""
    added = [line + line_end for line in (*gap, trailer)]
    path.write_bytes("\n".join([*lines[:end], *added, *(lines[end:] or [""])]).encode("utf-8", "surrogateescape"))


def _read(path: Path) -> str:
    return path.read_bytes().decode("utf-8", "surrogateescape")


def _comment_mark(repository: Repository, lines: list[str]) -> str:
    mark = repository.config("core.commentstring") or repository.config("core.commentchar") or "#"
    if mark.lower() != "auto":
        return mark
    # Git chose one that the message did not use, and its own comments have a line with the mark alone.
    return next((line for line in reversed(lines) if len(line) == 1 and line in _AUTOMATIC_MARKS), "#")


def _is_comment(line: str, mark: str) -> bool:
    # Without an editor, git keeps a line such as `#45 Fix the login`.
    is_kept = os.environ.get("GIT_EDITOR") == ":" and line[len(mark) : len(mark) + 1].strip()
    return line.startswith(mark) and not is_kept


def _end_of_message(lines: list[str], mark: str) -> int:
    end = next((number for number, line in enumerate(lines) if line.rstrip() == mark + _SCISSORS), len(lines))
    while end and (not lines[end - 1].strip() or _is_comment(lines[end - 1], mark)):
        end -= 1
    return end


def _said(lines: list[str], mark: str) -> list[str]:
    return [line.strip() for line in lines if line.strip() and not _is_comment(line, mark)]


def _template(repository: Repository, mark: str) -> list[str]:
    name = repository.config("commit.template")
    path = repository.root / os.path.expanduser(name or "")
    return _said(_read(path).split("\n"), mark) if path.is_file() else []


def _ends_in_trailers(lines: list[str], mark: str) -> bool:
    text = "\n".join(line.rstrip() for line in lines if not _is_comment(line, mark))
    _, gap, last = text.strip("\n").rpartition("\n\n")
    return bool(gap) and not last[0].isspace() and all(map(_TRAILER.match, last.split("\n")))
