"""The moment that `--since` names."""

import re
from datetime import datetime

from gitledger.errors import InputError
from gitledger.text import shorten

_UNITS = {
    spelling: seconds
    for seconds, spellings in {
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
        604800: "w week weeks",
    }.items()
    for spelling in spellings.split()
}
_PART = re.compile(r"([0-9]{1,12}(?:\.[0-9]+)?) *([a-z]+) *")


def moment(since: str, now: float) -> float:
    """`since` is an age, such as `1h30m`, or an ISO 8601 date or time. One that names no zone is local."""
    age = since.strip().lower().removesuffix("ago")
    parts = _PART.findall(age)
    if parts and not _PART.sub("", age) and all(unit in _UNITS for _, unit in parts):
        return max(0, now - sum(float(number) * _UNITS[unit] for number, unit in parts))
    try:
        return max(0, datetime.fromisoformat(since.strip().upper()).timestamp())
    except (ValueError, OverflowError, OSError):
        message = f"{shorten(since)!r} is neither an age nor a time"
        raise InputError("bad_since", message, "give --since 90m, 12h, 3d or 2026-01-31T18:00") from None
