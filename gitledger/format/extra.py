"""The open map of a task or an event. Replay bounds it and carries it, and no rule reads it.

So a new key needs no new format. Anyone may have written a value: whoever reads one checks its type.
"""

import re
from typing import Any, NoReturn

from gitledger.errors import InputError
from gitledger.format import codec, limits

Extra = dict[str, Any]
KEYS = 64
BYTES = 16_384
DEPTH = 4
_LARGEST_NUMBER = 2**53
_KEY = re.compile("[a-z][a-z0-9_]{0,63}")


def merged(old: Extra | None, change: Extra | None) -> Extra | None:
    """The map with some keys set. A value of `None` removes its key."""
    if not change:
        return old
    check(change)
    result = {key: value for key, value in {**(old or {}), **change}.items() if value is not None}
    check(result)
    return result or None


def check(extra: Extra) -> None:
    limits.check_size("extra fields", extra, KEYS, "remove some")
    for key, value in extra.items():
        if not _KEY.fullmatch(key):
            _refuse(f"{key[:80]!r} is not a name of a-z, 0-9 and _, of at most 64 characters")
        _check_value(key, value, DEPTH)
    limits.check_size("bytes of extra fields", codec.canonical(extra), BYTES)


def _check_value(key: str, value: object, depth: int) -> None:
    if isinstance(value, str):
        limits.check_text(f"value of {key}", value, BYTES)
    elif isinstance(value, int | float):
        # This also keeps out NaN and the infinities, which are not JSON.
        if not abs(value) <= _LARGEST_NUMBER:
            _refuse(f"{key} holds a number that JSON cannot carry exactly")
    elif isinstance(value, dict | list | tuple):
        if depth == 0:
            _refuse(f"{key} is nested more than {DEPTH} deep")
        items = [*value, *value.values()] if isinstance(value, dict) else value
        for item in items:
            _check_value(key, item, depth - 1)


def _refuse(problem: str) -> NoReturn:
    raise InputError("bad_value", f"the extra field {problem}", "give a plain name and a small JSON value")
