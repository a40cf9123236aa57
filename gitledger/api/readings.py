"""Reading a change with the base's settings, and putting what was found in the ledger's terms."""

import contextlib
import hashlib
import tomllib
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from gitledger.errors import InputError
from gitledger.format import codec
from gitledger.format.models import AcceptanceFile, Hold, HoldCode
from gitledger.git.commit_files import CommitFiles
from gitledger.git.repository import Repository
from gitledger.leaks.sources import SETTINGS_FILE
from gitledger.reading import Finding, Reading, read_change
from gitledger.sandbox.commands import words_of

Words = tuple[str, ...]
_MOST_OF_A_CODE = 20


def read(repository: Repository, before: str, after: str, more_commands: Sequence[Words] = ()) -> Reading:
    """`before` is a commit of the base. `more_commands` are those that this machine adds to its checks."""
    commands, judge_files = _settings(repository, before)
    return _read(repository, before, after, tuple(dict.fromkeys([*commands, *more_commands])), judge_files)


def judge_digest(
    repository: Repository, before: str, reading: Reading, tests: Sequence[AcceptanceFile] = ()
) -> str | None:
    """Names all of the base that a trial depends on. `None` for a change that needs none."""
    if not reading.judge_paths and not tests:
        return None
    commands, _ = _settings(repository, before)
    return hashlib.sha256(codec.canonical([reading.judge_digest, commands, *tests])).hexdigest()[:16]


def as_holds(findings: Iterable[Finding]) -> tuple[Hold, ...]:
    """A change can lose thousands of tests, and every clone keeps the ledger. So only the first are named."""
    by_code: dict[HoldCode, list[Hold]] = {}
    for each in findings:
        where = [text or None for text in (each.path, each.test, each.before, each.after)]
        by_code.setdefault(each.code, []).append(Hold(each.code, each.detail, *where))
    holds = []
    for code, found in by_code.items():
        holds += found[:_MOST_OF_A_CODE]
        if len(found) > _MOST_OF_A_CODE:
            holds.append(Hold(code, "there are more of this kind, which the diff shows"))
    return tuple(holds)


@lru_cache(maxsize=4)
def _read(repository: Repository, before: str, after: str, commands: tuple[Words, ...], globs: Words) -> Reading:
    return read_change(repository, before, after, commands=commands, judge_files=globs)


@lru_cache(maxsize=4)
def _settings(repository: Repository, base: str) -> tuple[tuple[Words, ...], Words]:
    """The base's commands and `judge_files`. This machine need not have the programs, as `settings` would demand."""
    commit = CommitFiles(repository, base)
    content = commit.read(SETTINGS_FILE) if SETTINGS_FILE in commit.files else b""
    table = {}
    # A landing refuses a file that it cannot read. The change that mends it must still get to review.
    with contextlib.suppress(ValueError, KeyError, TypeError):
        table = dict(tomllib.loads(content.decode("utf-8-sig"))["run"])
    commands = []
    for given in [*_listed(table.get("setup")), *_listed(table.get("check"))]:
        with contextlib.suppress(InputError, TypeError):
            commands.append(tuple(map(str, words_of(given, SETTINGS_FILE))))
    globs = [each.replace("\\", "/") for each in _listed(table.get("judge_files")) if isinstance(each, str)]
    return tuple(filter(None, commands)), tuple(each.removeprefix("./") for each in globs if each)


def _listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]
