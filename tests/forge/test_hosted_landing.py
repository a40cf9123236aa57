"""`land` and `work` on a hosted forge, and what they cost in calls."""

import os
import sys
import time
from collections import Counter
from types import SimpleNamespace

import pytest

from gitledger.forge.github.merging import Merger
from gitledger.landing import hosted, loop
from gitledger.ledger.leader import Pacing
from gitledger.runner import backlog, load_settings, run_task
from gitledger.runner.pool import JobPool
from tests.forge.standin.hub import Protection
from tests.forge.test_protection import head_of, push_to_base
from tests.support.network import wait_until
from tests.support.world import git

pytestmark = pytest.mark.slow
IN_REVIEW = int(os.environ.get("TASKS_IN_REVIEW", "4"))
NO_BAD_FILE = [sys.executable, "-I", "-S", "-c", "import os; assert not os.path.exists('bad')"]


@pytest.fixture
def clock(monkeypatch):
    """The runner's pauses between looks at the forge pass only when a test says so."""
    clock = SimpleNamespace(now=1000.0, time=time.time)
    clock.monotonic = lambda: clock.now
    for module in (backlog, hosted):
        monkeypatch.setattr(module, "time", clock)
    return clock


def worker(clone, merge=True, **flags):
    polaris = clone.api()
    pool = JobPool(polaris, load_settings(polaris, for_landing=True, **flags), merge, None)
    return backlog.Backlog(pool, pool.holder())


def let_pass(seconds, clock, workers, step=20):
    for each in workers:
        each.holder.snapshot()
    for _ in range(seconds // step):
        for each in workers:
            while each.attend(each.holder.snapshot(fetch=False).state):
                each.finish_landing()
            snapshot = each.holder.snapshot(fetch=False)
            each.publish_stalls(snapshot.state, snapshot.leases(time.time()))
        clock.now += step


def fleet(github, world):
    clones = [github.clone, *(world.clone(f"machine{number}") for number in range(4))]
    for clone in clones:
        clone.git("config", "polaris.apiUrl", github.api_url)
    return [worker(clone) for clone in clones]


def cost(hub, calls):
    """How many of them GitHub counts. `pytest -s` shows which."""
    counted = [each for each in hub.counted() if any(each is call for call in calls)]
    print(f"{len(counted)} counted of {len(calls)}:", Counter(each.line for each in counted).most_common(8))
    return len(counted)


def test_one_branch_at_a_time_is_updated_and_merged_only_once_the_forge_has_checked_that(github, hub, monkeypatch):
    github.person.set_policy("merge_method", "squash")
    first, second = github.in_review(), github.in_review()
    push_to_base(github, {"other.py": ""})
    stale = [head_of(hub, task) for task in (first, second)]
    hub.checks = {head: {"ci": "success"} for head in stale}
    tested = []

    def run_the_checks(_, seconds):
        [head] = set(git(hub.remote, "rev-parse", "--branches=feature/*").split()) - hub.checks.keys()
        hub.checks[head] = {"ci": "success"}
        tested.append(git(hub.remote, "rev-parse", f"{head}^{{tree}}"))

    monkeypatch.setattr(loop.Landing, "_pause", run_the_checks)
    done = github.person.land()
    assert (done.landed, done.error) == ([first.id, second.id], None)
    assert git(hub.remote, "rev-parse", "main~1^{tree}", "main^{tree}").split() == tested


def test_a_merge_is_recorded_as_checked_only_if_the_forge_made_the_checked_tree(github, hub):
    first, second = github.in_review(), github.in_review()
    assert github.person.land([first.id], check=[NO_BAD_FILE]).landed == [first.id]
    assert github.person.status(first.id).checked.tree == git(hub.remote, "rev-parse", "main^{tree}")

    hub.intercept("PUT .*/merge$", lambda serve: push_to_base(github, {"bad": ""}) or serve())
    done = github.person.land(check=[NO_BAD_FILE])
    assert (done.landed, done.error.code) == ([second.id], "base_red")
    assert github.person.status(second.id).checked is None


def test_with_pacing_the_next_merge_does_not_wait_for_the_last_ones_turn(github, hub, monkeypatch):
    tasks = [github.in_review().id for _ in range(2)]
    github.person.set_policy("push_interval_seconds", 1)
    pace = Pacing.pace

    def long_turn(*arguments):
        wait_until(lambda: len(hub.seen("PUT .*/merge$")) == 2)
        return pace(*arguments)

    monkeypatch.setattr(Pacing, "pace", long_turn)
    done = github.person.land(check=[NO_BAD_FILE])
    assert (done.landed, done.error) == (tasks, None)
    assert [(each.state, bool(each.checked)) for each in map(github.person.status, tasks)] == [("done", True)] * 2


def test_land_waits_for_the_queue_and_returns_what_it_drops(github, hub, monkeypatch):
    good, bad, hub.graph.queue = github.in_review(), github.in_review(), []

    def work_the_queue(_, seconds):
        assert hub.graph.queue == [good.pr, bad.pr]
        hub.land(hub.threads[good.pr])
        hub.graph.drop(bad.pr)

    monkeypatch.setattr(loop.Landing, "_pause", work_the_queue)
    done = github.person.land()
    assert (done.landed, done.returned) == ([good.id], [bad.id])
    assert (hub.seen("/merge$"), len(hub.seen("Enqueue"))) == ([], 2)


def test_checks_that_failed_with_a_red_base_run_again_when_it_is_mended(github, hub, clock):
    task, workers = github.in_review(), [worker(github.clone)]
    hub.checks = {github.base(): {"ci": "failure"}, head_of(hub, task): {"ci": "failure"}}
    # This one keeps the worker looking at CI all the while.
    other = github.in_review()
    hub.checks[head_of(hub, other)], hub.threads[other.pr].pull.is_draft = {"ci": "pending"}, True
    let_pass(20, clock, workers)
    push_to_base(github, {"mended.py": ""})
    let_pass(20, clock, workers)
    hub.checks = {head_of(hub, each): {"ci": "success"} for each in (task, other)}
    let_pass(20, clock, workers)
    found = github.person.status(task.id)
    assert (found.state, found.returns) == ("done", 0)


def test_a_task_with_a_ten_minute_ci_leaves_room_for_60_an_hour(github, hub, world, clock):
    """One query serves all the tasks in review, so the fleet pays for those by the hour and not by the task."""
    hub.protection, workers = Protection(checks=("ci",)), fleet(github, world)
    before = len(hub.seen("", "owner"))
    task = github.in_review()
    hub.checks[head_of(hub, task)] = {"ci": "pending"}
    let_pass(600, clock, workers, step=2)
    assert github.state(task) == "reviewing"
    hub.checks[head_of(hub, task)] = {"ci": "success"}
    let_pass(62, clock, workers[:1], step=2)
    assert github.state(task) == "done"
    calls = hub.seen("", "owner")[before:]
    queries = [each for each in calls if each.line == "query Standings"]
    watching = len(queries) * 3600 // 662
    assert watching + 60 * (cost(hub, calls) - len(queries)) <= 4000


def test_tasks_in_review_cost_a_fleet_and_an_idle_sync_few_calls(github, hub, world, clock):
    """The budget is 1,500 an hour for 39 tasks. `TASKS_IN_REVIEW=39 pytest -s` measures that."""
    hub.protection, workers = Protection(checks=("ci",), approvals=1), fleet(github, world)
    tasks = [github.in_review() for _ in range(IN_REVIEW)]
    hub.checks = {head_of(hub, task): {"ci": "success"} for task in tasks}
    before = len(hub.seen("", "owner"))
    let_pass(3600, clock, workers)
    assert cost(hub, hub.seen("", "owner")[before:]) <= 1500 * IN_REVIEW // 39

    github.person.sync()
    before = len(hub.seen("", "owner"))
    assert github.person.sync().changes == []
    calls = hub.seen("", "owner")[before:]
    assert cost(hub, calls) <= len(calls) <= 10


def test_another_worker_takes_over_the_watch(github, hub, world, clock):
    hub.protection, (first, second, *_) = Protection(approvals=1), fleet(github, world)
    task = github.in_review()
    let_pass(20, clock, [first])
    let_pass(20, clock, [second])
    github.approve_head(task)
    let_pass(120, clock, [second])
    assert github.state(task) == "reviewing"
    first.close()
    let_pass(20, clock, [second])
    assert second.finished == [task.id]


def test_a_diff_approved_by_comment_has_its_checks_run_again_and_lands(github, hub, clock):
    github.person.set_policy("approve_at", "landing")
    github.person.set_policy("shared_paths", "deploy.py")
    github.person.set_policy("risk_floors", "deploy.py=HIGH")
    github.person.set_policy("approvers", "@alice")
    task = github.start()
    github.clone.commit({"deploy.py": ""})
    task, workers = github.agent.pr(task.id, create=True), [worker(github.clone)]
    hub.checks[head_of(hub, task)] = {"check": "failure"}
    let_pass(20, clock, workers)
    assert (github.state(task), head_of(hub, task) in hub.checks) == ("reviewing", True)

    github.say(task.issue, f"/polaris approve {github.person.diff(task.id).digest}")
    let_pass(100, clock, workers)
    assert head_of(hub, task) not in hub.checks
    hub.checks[head_of(hub, task)] = {"check": "success"}
    let_pass(60, clock, workers)
    found = github.person.status(task.id)
    assert (found.state, found.returns) == ("done", 0)


def test_a_push_to_the_base_just_before_the_merge_call_is_checked_first(github, monkeypatch):
    task, call, pushes = github.in_review(), Merger._try, [{"bad": ""}]

    def push_then_call(*arguments):
        while pushes:
            push_to_base(github, pushes.pop())
        return call(*arguments)

    monkeypatch.setattr(Merger, "_try", push_then_call)
    done = github.person.land(check=[NO_BAD_FILE])
    assert (done.landed, done.error.code, github.state(task)) == ([], "base_red", "reviewing")


def test_a_push_during_the_merge_call_leaves_the_task_unchecked_and_the_base_is_checked(github, hub):
    task = github.register("a.py").id
    settings = load_settings(github.person, agent=["sh", "-c", "echo > a.py"], check=[NO_BAD_FILE])
    run_task(github.person, task, settings)
    hub.intercept("PUT .*/merge$", lambda serve: push_to_base(github, {"bad": ""}) or serve())

    assert github.person.land(check=[NO_BAD_FILE]).landed == [task]
    assert github.person.status(task).proof.level == "unchecked"
    assert [item.code for item in github.person.inbox()] == ["base_red"]
