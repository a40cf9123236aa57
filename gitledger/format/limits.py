"""Bounds on what one task or one event may hold. All are far above real use."""

import re
from collections.abc import Sized

from gitledger.errors import InputError
from gitledger.format import paths, unicode

TITLE = 1_000
DESCRIPTION = 200_000
REASON = 10_000
SUMMARY = 4_000
NAME = 200
PATHS_PER_TASK = 5_000
DEPENDENCIES_PER_TASK = 5_000
NOTES_KEPT = 30
ATTACHMENTS_PER_TASK = 200
ACCEPTANCE_FILES = 100
ACCEPTANCE_BYTES = 1_000_000
TASKS_PER_EVENT = 20_000
ISSUE = 999_999_999

_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


def check_size(what: str, value: Sized, limit: int, hint: str = "shorten it") -> None:
    if len(value) > limit:
        raise InputError("too_large", f"{what}: {len(value):,} is over the limit of {limit:,}", hint)


def check_text(what: str, text: str, limit: int) -> None:
    check_size(f"characters in the {what}", text, limit)
    if _NOT_TEXT.search(text):
        raise InputError("bad_text", f"the {what} holds a NUL or bytes that are not UTF-8", "give it as UTF-8 text")


def check_reason(reason: str) -> None:
    check_text("reason", reason, REASON)
    if unicode.is_blank(reason):
        raise InputError("bad_text", "the reason is blank", "give one with --reason")


def check_path_count(locks: Sized) -> None:
    check_size("paths in one task", locks, PATHS_PER_TASK, "lock a directory or a glob instead")


def check_locks(locks: tuple[str, ...]) -> None:
    check_path_count(locks)
    for lock in locks:
        if paths.normalise(lock) != lock:
            raise InputError("bad_path", f"{lock!r} is not in normal form", f"write {paths.normalise(lock)!r}")
