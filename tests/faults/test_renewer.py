"""The renewer's owner learns of the lease's end, whatever the remote does."""

import threading
import time

import pytest

from gitledger.api.renewal import Renewer, Schedule
from gitledger.errors import Refused


def test_the_owner_is_told_of_the_leases_end_while_a_renewal_hangs(monkeypatch):
    asked, answered, expiry = threading.Event(), threading.Event(), time.time() + 3600

    def hang():
        asked.set()
        answered.wait()

    with Renewer(hang, lambda: Schedule("task-001", expiry, 0.01)) as renewer:
        try:
            assert asked.wait(60)
            renewer.check(grace=0)
            monkeypatch.setattr(time, "time", lambda: expiry)
            with pytest.raises(Refused, match="lease on task-001 has ended"):
                renewer.check(grace=0)
        finally:
            answered.set()


def test_trouble_is_waited_out_and_a_refusal_is_not():
    troubles, failures = [], [Refused("claim_lost", "taken over"), OSError("no route")]

    def fail():
        raise failures.pop()

    with Renewer(fail, lambda: Schedule("task-001", time.time() + 3600, 0.01), troubles.append) as renewer:
        assert renewer.has_ended(wait=60)
    with pytest.raises(Refused, match="taken over"):
        renewer.check()
    assert troubles == ["no route"]
