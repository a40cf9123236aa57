"""When this clone first saw a claim or renewal dated in its future, so that a wrong clock holds no lock for ever.

The wrong clock may be ours, and may be set at any time. So a sighting is only as old as both the time of day and the
monotonic clock say. A restart or a sleep makes the monotonic clock say less, which can only delay a takeover.
"""

import contextlib
import time
from collections.abc import Iterable
from pathlib import Path

from gitledger.system import files

_JITTER = 0.5


def first_seen(path: Path, keys: Iterable[str], now: float) -> dict[str, float]:
    """For each key, when it was first seen, by today's time of day. Other keys are forgotten."""
    noted, ticks = files.read_note(path), time.monotonic()
    kept, found = {}, {}
    for key in keys:
        match noted.get(key):
            case [float(then), float(ticks_then)] if then <= now + _JITTER and ticks_then <= ticks:
                pass
            case _:
                then, ticks_then = float(now), ticks
        kept[key] = [then, ticks_then]
        found[key] = then
        if now - then > ticks - ticks_then + _JITTER:
            found[key] = now - (ticks - ticks_then)
    if kept != noted:
        with contextlib.suppress(OSError):
            files.write_note(path, kept)
    return found
