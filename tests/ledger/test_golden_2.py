"""What format version 2 stored must open whole in every later release. Never rewrite these fixtures."""

import shutil
from pathlib import Path

import pytest

from gitledger.format.events import ACTIONS
from gitledger.format.times import seconds_of
from tests.ledger.golden import reader
from tests.support import tools

GOLDEN = Path(__file__).parent / "fixtures/format-2"


@pytest.fixture
def clone(world):
    tools.program("ssh-keygen")
    return reader(world, GOLDEN / "ledger.bundle")


def test_every_type_of_event_on_the_git_forge_replays_to_the_same_trees(clone):
    polaris = clone.api()
    found = polaris.verify(full=True)
    assert (found.problems, len(found.lost)) == ([], 1)
    types = {name for name, kind in ACTIONS.items() if kind.traits.since <= 2}
    assert types - {event.type for event in polaris.log()} == {"upgrade", "pr_closed"}
    tasks = polaris.tasks(finished=True)
    states = ["done", *["cancelled"] * 3, "done", "done", "ready", "ready", "implementing"]
    assert [task.state for task in tasks] == states
    assert (tasks[0].priority, list(tasks[0].needs), tasks[-1].approval.basis) == (0, ["gpu"], "verified")
    assert [(item.task, item.code) for item in polaris.inbox()] == [("task-001", "reverted")]
    claim = tasks[-1].claim
    assert seconds_of(claim.expires_at) > seconds_of(claim.claimed_at) + 300.05


def test_a_run_opens_with_its_summary(clone):
    runs = shutil.copytree(GOLDEN / "runs", clone.path / ".git/polaris/runs")
    [record] = runs.glob("*/run.json")
    record.write_text(record.read_text().replace("CLONE", clone.path.as_posix()))
    [summary], [run] = clone.api().run_summaries("task-006"), clone.api().runs()
    assert (run.id, run.state, run.program) == (summary.id, "done", "sh")
    assert (summary.node, summary.rounds) == ("mac", 1)


def test_a_ledger_that_began_in_format_1_replays_across_its_upgrade(world):
    polaris = reader(world, GOLDEN / "upgraded.bundle").api()
    assert polaris.verify(full=True).problems == []
    assert [polaris.status(issue).id for issue in ("#7", "#8")] == ["task-001", "task-002"]
    assert [task.state for task in polaris.tasks()] == ["ready", "implementing", "ready"]
