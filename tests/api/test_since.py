import time

import pytest

from gitledger.api.names import since_moment
from gitledger.errors import InputError


@pytest.mark.parametrize(
    ("since", "expected"),
    [("90s", 9910), ("1H30m", 4600), (" 1.5 hours ago", 4600), ("99w", 0), ("1970-01-01T01:00Z", 3600)],
)
def test_an_age_or_a_time(since, expected):
    assert since_moment(since, 10_000) == expected


@pytest.mark.parametrize("since", ["", "12", "-1h", "1 month", "h", "2026-13-01"])
def test_anything_else_is_refused(since):
    with pytest.raises(InputError, match="neither"):
        since_moment(since, 10_000)


def test_the_log_gives_reasons_and_looks_past_a_slow_clock(mac, monkeypatch):
    polaris, task = mac.api(), mac.ready_task("src/auth.py")
    now = time.time()
    for hours, step in [(3, lambda: polaris.park(task, "Not tonight.")), (0, lambda: polaris.unpark(task))]:
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda hours=hours: now + 3600 * hours)
            step()
    monkeypatch.setattr(time, "time", lambda: now + 3 * 3600)

    assert polaris.log(since="1h")[0].type == "park"
    assert "Not tonight." in mac.text("log", "--since", "1h").stdout
