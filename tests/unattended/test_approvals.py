"""A person who approves while the workers are at it."""

import threading

import pytest

from gitledger.runner import Watcher
from tests.unattended.scene import DANGEROUS, in_review


@pytest.mark.slow
def test_an_approval_during_a_landing_is_not_asked_for_again(fleet, script, work_off):
    dangerous = in_review(fleet, DANGEROUS).id
    harmless = in_review(fleet, {"docs/new.md": "# New\n"}).id
    has_looked = threading.Event()

    class Person(Watcher):
        """The blank task shows when the worker's loop has seen the approval, while its landing still runs."""

        def event(self, task, text):
            if text.startswith("checking") and not has_looked.is_set():
                fleet.api().approve(dangerous)
                fleet.api().register(title="Blank")
                assert has_looked.wait(120)
            elif text.startswith("waits for a person") and task not in (dangerous, harmless):
                has_looked.set()

    assert work_off(fleet, script("pass"), watcher=Person(), check=[script("pass")]).merged == [harmless, dangerous]
    assert "stall" not in [event.type for event in fleet.api().log()]
