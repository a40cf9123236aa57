"""What format version 3 stored must open whole in every later release. Never rewrite these fixtures."""

import shutil
from pathlib import Path

import pytest

from gitledger.format.events import ACTIONS
from gitledger.format.times import seconds_of
from tests.ledger.golden import reader
from tests.support import tools

GOLDEN = Path(__file__).parent / "fixtures/format-3"


@pytest.fixture
def clone(world):
    tools.program("ssh-keygen")
    return reader(world, GOLDEN / "ledger.bundle")


def test_every_type_of_event_replays_to_the_same_trees(clone):
    polaris = clone.api()
    found = polaris.verify(full=True)
    assert (found.problems, len(found.voided)) == ([], 1)
    types = {name for name, kind in ACTIONS.items() if kind.traits.since <= 3}
    assert types - {event.type for event in polaris.log()} == {"upgrade"}
    tasks = polaris.tasks(finished=True)
    levels = {task.proof.level for task in tasks if task.state == "done"}
    assert levels == {"unchecked", "checked", "proved", "accepted"}
    held, blocked, _, parked, claimed = tasks[-5:]
    assert [hold.code for hold in held.holds] == ["breaks_tests"]
    assert (blocked.state, parked.state, claimed.approval.basis) == ("blocked", "parked", "verified")
    assert seconds_of(claimed.claim.expires_at) > seconds_of(claimed.claim.claimed_at) + 300.05, "by its heartbeat"


def test_its_tickets_settle_and_its_run_opens_with_its_summary(clone):
    shutil.copytree(GOLDEN / "tickets", clone.path / ".git/polaris/default/tickets")
    runs = shutil.copytree(GOLDEN / "runs", clone.path / ".git/polaris/runs")
    [record] = runs.glob("*/run.json")
    record.write_text(record.read_text().replace("CLONE", clone.path.as_posix()))
    polaris = clone.api()
    [run] = polaris.runs()
    [summary] = polaris.run_summaries(run.task)
    assert (run.id, run.fault, run.output, run.kept_ref) == (summary.id, "task", "no good", summary.kept_ref)
    assert [ticket.state for ticket in polaris.tickets()] == ["SUCCEEDED", "ADMISSION_UNKNOWN"]
    assert [ticket.state for ticket in polaris.recover()] == ["REJECTED"]


def test_a_ledger_that_began_in_format_2_replays_across_its_upgrade(world):
    polaris = reader(world, GOLDEN / "upgraded.bundle").api()
    assert polaris.verify(full=True).problems == []
    assert [task.state for task in polaris.tasks(finished=True)] == ["done", "blocked", "done", "implementing"]
