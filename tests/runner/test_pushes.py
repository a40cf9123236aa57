"""How many pushes a task takes, and that sending things together loses nothing."""

import threading

import pytest

from gitledger.runner import load_settings, pool
from gitledger.runner.pool import Holder
from gitledger.runner.recall import RecallingRepository
from gitledger.runner.records import Phase, Run
from tests.support.network import Network

pytestmark = pytest.mark.slow


def steps(clone, task):
    return [event.type for event in clone.api().log(task) if event.type != "register"]


@pytest.mark.parametrize(
    ("faults", "pushes"), [((), 3), (("lose-reply",) * 3, 3), (("lose-request", "lose-reply", "lose-request"), 5)]
)
def test_a_task_takes_three_pushes(world, mac, script, run, faults, pushes):
    task, link = mac.ready_task("src/auth.py"), Network(world, mac)
    link.next_pushes(*faults)

    ran = run(mac, task, script("edit()"))

    assert (ran.state, link.pushes()) == ("done", pushes)
    assert sorted(steps(mac, task)) == ["assign", "branch", "done", "merge", "pr"]
    assert (world.git("rev-parse", "main^2"), world.git("branch", "--list", ran.branch)) == (ran.head, "")


def test_a_remote_without_atomic_pushes_takes_them_one_by_one(world, mac, script, run):
    world.git("config", "receive.advertiseAtomic", "false")
    ran = run(mac, mac.ready_task("src/auth.py"), script("edit()"))
    assert (ran.state, world.git("rev-parse", "main^2")) == ("done", ran.head)


def test_a_claim_never_takes_over_a_branch_that_has_its_usual_name(world, mac, script, run):
    usual = "feature/issue-1-work"
    world.git("branch", usual, "main")
    task = mac.ready_task("src/auth.py")

    ran = run(mac, task, script("edit()"), merge=False)

    assert (ran.state, steps(mac, task).count("branch")) == ("reviewing", 1)
    assert ran.branch != usual
    assert world.git("rev-parse", usual) == world.git("rev-parse", "main")


def test_with_pacing_a_branch_moves_only_with_the_ledger(world, mac, script, run):
    """The reviewer's turn comes between the branch's push and gate 6."""
    task, log = mac.ready_task("src/auth.py"), world.path / "pushes"
    mac.api().set_policy("push_interval_seconds", 1)
    world.hook("post-receive", f"cut -d' ' -f3 | sort | xargs >> '{log.as_posix()}'")

    ran = run(mac, task, script("edit()"), reviewer=script("pass").line)

    ledger = "refs/polaris/ledger"
    assert log.read_text().splitlines() == [
        ledger, f"refs/heads/{ran.branch} {ledger}", ledger, f"refs/heads/{ran.branch} refs/heads/main {ledger}",
    ]  # fmt: skip


def test_only_a_chain_that_may_land_is_worth_the_landing_lease(world, mac, linux, script, run):
    """Tasks can wait for a person all night, and a worker looks at them again and again."""
    mac.api().set_policy("require_review", True)
    tasks = [mac.ready_task(f"task-00{number}.txt") for number in (1, 2)]
    for clone, task in zip((mac, linux), tasks, strict=True):
        run(clone, task, script("edit(task + '.txt')"), merge=False)
    link = Network(world, mac)
    assert (mac.api().land().landed, link.pushes()) == ([], 0)

    linux.api().set_policy("require_review", False)
    assert (mac.api().land().landed, link.pushes()) == (tasks, 2)


def test_a_runner_recalls_nothing_that_another_process_may_have_changed(mac, linux):
    holder = Holder(RecallingRepository(mac.path), "runner", "mac")
    theirs = linux.commit({"new.txt": ""})
    assert holder.snapshot().state.open_tasks() == holder.snapshot(fetch=False).state.open_tasks() == []
    assert holder.repository.commit_of(theirs) is None

    task = mac.ready_task()
    mac.git("fetch", "--quiet", linux.path, "main")

    assert (holder.known_task(task).id, holder.repository.commit_of(theirs)) == (task, theirs)


@pytest.mark.parametrize(("step", "is_awaited"), [(Phase.COMMIT, True), (Phase.AGENT, False)])
def test_a_run_that_is_ready_waits_only_for_those_that_could_share_its_push(mac, monkeypatch, step, is_awaited):
    monkeypatch.setattr(pool, "_LONGEST_WAIT_FOR_COMPANY", 600)
    jobs = pool.JobPool(mac.api(), load_settings(mac.api(), agent=["true"]), True, None)
    ready, other = (Run(name, "agent", "mac", "", "log", step=step) for name in ("ready", "other"))
    jobs.running.update(ready=ready, other=other)

    waiting = threading.Thread(target=jobs.await_company, args=[ready], daemon=True)
    waiting.start()
    waiting.join(0.3 if is_awaited else 60)
    assert waiting.is_alive() == is_awaited

    jobs.await_company(other)
    waiting.join(60)
    assert not waiting.is_alive()
