"""A worker's clone does not grow with the number of tasks."""

import pytest

from gitledger.runner import list_runs, records

pytestmark = pytest.mark.slow


def test_only_the_newest_runs_of_done_tasks_keep_their_logs(mac, script, run, work_off, monkeypatch):
    monkeypatch.setattr(records, "MOST_OF_DONE_TASKS", 1)
    parked, _, newest = (mac.ready_task(f"task-00{number}.txt") for number in (1, 2, 3))
    assert run(mac, parked, script("pass")).state == "parked"
    work_off(mac, script("edit(task + '.txt')"))

    work_off(mac, script("pass"))

    assert [(each.task, each.state) for each in list_runs(mac.api())] == [(parked, "parked"), (newest, "done")]


def test_kept_work_leaves_this_clone_once_another_machine_has_landed_its_task(mac, linux, script, run, work_off):
    landed, open_task = mac.ready_task("task-001.txt"), mac.ready_task("task-002.txt")
    for task in (landed, open_task):
        assert run(mac, task, script("edit(task + '.txt'); sys.exit(1)"), rounds=1).state == "parked"
    linux.api().unpark(landed)
    assert run(linux, landed, script("edit(task + '.txt')"), check=["true"]).state == "done"

    work_off(mac, script("pass"))

    kept = mac.git("for-each-ref", "refs/polaris-seen/default/kept")
    assert open_task in kept and landed not in kept
