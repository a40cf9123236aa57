"""What format version 1 stored must open whole in every later release. Never rewrite these fixtures."""

import json
import shutil
from pathlib import Path

import pytest

from gitledger.format.events import ACTIONS
from gitledger.format.times import seconds_of
from tests.ledger.golden import reader
from tests.support import tools

GOLDEN = Path(__file__).parent / "fixtures/format-1"


@pytest.fixture
def clone(world):
    tools.program("ssh-keygen")
    return reader(world, GOLDEN / "ledger.bundle")


def test_every_type_of_event_replays_to_the_same_trees(clone):
    polaris = clone.api()
    found = polaris.verify(full=True)
    assert (found.problems, len(found.voided), len(found.lost)) == ([], 1, 1)
    assert {event.type for event in polaris.log()} == {name for name, kind in ACTIONS.items() if kind.traits.since == 1}
    tasks = polaris.tasks(finished=True)
    assert [task.state for task in tasks] == ["done", *["cancelled"] * 3, "done", *["cancelled"] * 2, "implementing"]
    assert (tasks[0].title, tasks[-1].approval.basis) == ('ログイン "quoted"\nline', "verified")


def test_its_heartbeat_still_renews_its_claim(world, clone):
    [ref] = world.git("for-each-ref", "--format=%(refname)", "refs/polaris/heartbeats").split()
    [renewed] = json.loads(world.git("show", f"{ref}:heartbeats.json"))["renewals"].values()
    claim = clone.api().status("#45").claim
    assert renewed > claim.claimed_at
    assert seconds_of(claim.expires_at) == pytest.approx(seconds_of(renewed) + 300, abs=0.002)


def test_its_tickets_open_and_settle(clone):
    shutil.copytree(GOLDEN / "tickets", clone.path / ".git/polaris/default/tickets")
    polaris = clone.api()
    assert [ticket.state for ticket in polaris.tickets()] == ["SUCCEEDED", "ADMISSION_UNKNOWN"]
    assert [ticket.state for ticket in polaris.recover()] == ["REJECTED"]
