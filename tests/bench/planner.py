"""The landing's planner, through a million made-up histories."""

from tests.bench.measure import Row
from tests.support import histories

HISTORIES = 1_000_000


def promises(_folder):
    """It stops at the first history in which a promise is broken, and names its seed."""
    seen = histories.play(range(HISTORIES))
    faults = f"{seen['flake']:,} flaky runs, {seen['outage']:,} runs in an outage"
    steps = f"{seen['Push']:,} pushes, {seen['failed']:,} tasks blamed"
    yield Row(f"{HISTORIES:,} histories of a landing", f"{faults}, {steps}", "no promise broken", True)
    runs = [histories.runs_to_find(culprit, 20) for culprit in range(20)]
    yield Row("one bad branch in 20", f"{min(runs)} to {max(runs)} runs of the checks", "at most 8", max(runs) <= 8)
