"""Times as the ledger spells them: ISO 8601 in UTC, to the millisecond."""

from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LAST_SECOND = 253402300799


def stamp(seconds: float) -> str:
    moment = _EPOCH + timedelta(seconds=min(seconds, _LAST_SECOND))
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def seconds_of(time: str) -> float:
    """Raises `ValueError` for anything but a time in UTC."""
    if not time.endswith("Z") or "T" not in time:
        raise ValueError(f"{time!r} is not a time in UTC")
    return (datetime.fromisoformat(time) - _EPOCH).total_seconds()
