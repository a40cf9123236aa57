"""Clock skew, from what can prove it.

A time in the past proves nothing, since a record may simply be old. Three things do: a web server's `Date`, a record
dated in this clock's future, and an event dated before one that it follows.
"""

import re
import time
from collections.abc import Iterator
from email.utils import parsedate_to_datetime
from itertools import islice
from typing import NamedTuple

from gitledger.api.queries import history_of
from gitledger.doctor.finding import Diagnosis
from gitledger.format.policy import Policy
from gitledger.format.times import seconds_of
from gitledger.ledger.location import LedgerLocation
from gitledger.ledger.snapshot import Snapshot
from gitledger.text import duration

_RECENT_EVENTS = 100
_RECENT_SECONDS = 86400
_NOISE_SECONDS = 2
_DATE = re.compile(r"<= Recv header: date: ([^\r\n]+)", re.IGNORECASE)


class _Gap(NamedTuple):
    seconds: float
    """Two clocks differ by at least this much."""
    ahead: str
    behind: str
    evidence: str


def skew(location: LedgerLocation, snapshot: Snapshot | None, now: float) -> Iterator[Diagnosis]:
    policy = snapshot.state.policy if snapshot else Policy()
    margin = policy.heartbeat_seconds * policy.missed_heartbeats
    measured = _against_the_server(location)
    gaps = [*filter(None, [measured]), *(_in_the_ledger(snapshot, now) if snapshot else ())]
    worst = max(gaps, default=None)
    # Two clocks that are each off by half of the margin, in opposite ways, use up all of it.
    if worst and worst.seconds > max(margin / 2, _NOISE_SECONDS):
        message = (
            f"the clock of {worst.ahead} is at least {duration(worst.seconds)} ahead of that of {worst.behind} "
            f"({worst.evidence}); leases allow {duration(margin)}"
        )
        fix = "turn on time synchronisation (NTP) on whichever of them is wrong"
        yield Diagnosis("clock", "problem" if worst.seconds > margin else "warning", message, fix)
    elif measured:
        apart = f"about {duration(measured.seconds)} from the server's; leases allow {duration(margin)}"
        yield Diagnosis("clock", "ok", f"this clock is {apart}")
    elif location.is_local:
        yield Diagnosis("clock", "ok", "no other clone shares this ledger")
    else:
        yield Diagnosis("clock", "unknown", "the ledger shows no skew, but this remote tells no time to compare with")


def _against_the_server(location: LedgerLocation) -> _Gap | None:
    """Git makes the request, so that the user's proxy, certificates and credentials apply. Its trace is never shown."""
    remote = location.arbiter
    url = location.repository.run("ls-remote", "--get-url", "--", remote.name).text
    if not url.lower().startswith(("http://", "https://")):
        return None
    trace = {"GIT_TRACE_CURL": "2", "GIT_TRACE_CURL_NO_DATA": "1", "GIT_TRACE_REDACT": "1"}
    before = time.time()
    done = location.repository.run(
        "ls-remote", "--", remote.name, "HEAD", env=trace, timeout=remote.timeout, check=False
    )
    after = time.time()
    try:
        theirs = parsedate_to_datetime(_DATE.findall(done.stderr.decode("latin-1"))[-1]).timestamp()
    except (IndexError, ValueError):
        return None
    # The server read its clock at some moment of the request, and dropped the fraction of a second.
    return max(
        _Gap(max(0, theirs - after), "the server", "this machine", "by its Date header"),
        _Gap(max(0, before - theirs - 1), "this machine", "the server", "by its Date header"),
    )


def _in_the_ledger(snapshot: Snapshot, now: float) -> Iterator[_Gap]:
    later = None
    for event in islice(history_of(snapshot), _RECENT_EVENTS):
        dated = seconds_of(event.time)
        yield _Gap(dated - now, event.node, "this machine", f"event {event.seq} is dated in the future")
        # A clock that was wrong days ago may have been set since.
        if later and now - dated < _RECENT_SECONDS:
            evidence = f"event {later.seq} is dated before event {event.seq}"
            yield _Gap(dated - seconds_of(later.time), event.node, later.node, evidence)
        later = event
    for holding in snapshot.state.holdings():
        if at := snapshot.heartbeats(holding.claim.clone).renewals.get(str(holding.claim.fence)):
            evidence = f"a heartbeat for {holding.task} is dated in the future"
            yield _Gap(seconds_of(at) - now, holding.claim.node, "this machine", evidence)
