"""The time at which a usage limit ends, as Claude Code and Codex write it for people."""

import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# "try again at Jan 2nd, 2027 3:05 PM", "resets Apr 10, 7pm (Europe/Paris)"
_STATED = re.compile(
    r"(?:try again at|resets) "
    rf"(?:(?P<month>{'|'.join(_MONTHS)})[a-z]* (?P<day>\d\d?)(?:st|nd|rd|th)?,? (?:(?P<year>\d{{4}}),? )?(?:at )?)?"
    r"(?P<hour>\d\d?)(?::(?P<minute>\d\d))? ?(?P<half>[ap])m(?: \((?P<zone>[\w/+-]{1,60})\))?",
    re.IGNORECASE | re.ASCII,
)
_JUST_NOW = timedelta(hours=1)
"""A time that has passed by less than this is a limit that is late in ending, and not tomorrow's."""


def time_in(words: str, now: float) -> float | None:
    """The end of the minute that is named, since both leave out the seconds. With no zone, it is local time."""
    stated = _STATED.search(" ".join(words.split()))
    if stated is None:
        return None
    try:
        today = datetime.fromtimestamp(now, ZoneInfo(stated["zone"]) if stated["zone"] else None)
        return _next(stated, today).timestamp() + 60
    except (ValueError, KeyError, OSError, OverflowError):
        return None


def _next(stated: re.Match[str], now: datetime) -> datetime:
    hour = int(stated["hour"]) % 12
    if stated["half"].lower() == "p":
        hour += 12
    moment = now.replace(hour=hour, minute=int(stated["minute"] or 0), second=0, microsecond=0)
    if not stated["month"]:
        return moment if moment > now - _JUST_NOW else moment + timedelta(days=1)
    month = _MONTHS.index(stated["month"].lower()) + 1
    year = int(stated["year"] or now.year + (month < now.month))
    return moment.replace(year=year, month=month, day=int(stated["day"]))
