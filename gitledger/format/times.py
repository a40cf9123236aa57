"""Times as the ledger spells them: ISO 8601 in UTC, to the millisecond."""

import re
from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LAST_SECOND = 253402300799
_STAMP = re.compile("[0-9]{4}-[0-9]{2}-[0-9]{2}T([01][0-9]|2[0-3]):[0-9]{2}:[0-9]{2}[.][0-9]{3}Z")
# Format 1 took what `fromisoformat` took, which differs between Pythons. This is all of it, oddities included.
_LOOSE = r"""(?xsa)
    (?P<year>\d{4}) (?P<dash>-?)
    (?: (?P<month>\d\d) (?P=dash) (?P<day>\d\d) | W (?P<week>\d\d) (?: (?P=dash) (?P<weekday>\d) )? ) .
    (?P<hour>\d\d) (?: (?P<colon>:?) (?P<minute>\d\d) (?: (?P=colon) (?P<second>\d\d) )? )?
    (?: [^Z+\-\x80-\U0010ffff]
      | (?: [.,] | (?(second) (?P=colon) | (?!) ) ) (?P<fraction>\d+) (?: (?<=\d{6}) [^Z+-]* )?
    )?
    Z (?: \0.* )?
"""


def stamp(seconds: float) -> str:
    moment = _EPOCH + timedelta(seconds=min(seconds, _LAST_SECOND))
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def is_stamp(time: str) -> bool:
    """Whether it is spelled as `stamp` spells a time, which every Python reads alike."""
    return _STAMP.fullmatch(time) is not None


def seconds_of(time: str) -> float:
    """Raises `ValueError` for anything but a time in UTC."""
    moment = datetime.fromisoformat(time) if is_stamp(time) else _loosely(time)
    return (moment - _EPOCH).total_seconds()


def _loosely(time: str) -> datetime:
    found = re.fullmatch(_LOOSE, time)
    if not found or not time.endswith("Z") or "T" not in time:
        raise ValueError(f"{time!r} is not a time in UTC")
    year, hour, minute, second = (int(found[part] or 0) for part in ("year", "hour", "minute", "second"))
    microsecond = int((found["fraction"] or "").ljust(6, "0")[:6])
    if found["week"]:
        day = datetime.fromisocalendar(year, int(found["week"]), int(found["weekday"] or 1))
    else:
        day = datetime(year, int(found["month"]), int(found["day"]))
    if (hour, minute, second, microsecond) == (24, 0, 0, 0):
        day, hour = day + timedelta(days=1), 0
    return day.replace(hour=hour, minute=minute, second=second, microsecond=microsecond, tzinfo=UTC)
