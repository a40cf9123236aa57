"""`revert`, and an edit's race with a merge, on each forge."""

import pytest

from gitledger.forge.github.merging import Merger
from gitledger.landing.batches import OnePullRequest
from gitledger.landing.loop import Landing
from tests.forge.conftest import ON_GITEA
from tests.forge.hosts import error_of
from tests.forge.standin.hub import Protection
from tests.forge.test_batches import look, reviewed

pytestmark = pytest.mark.slow


def files_on_the_base(host):
    host.clone.git("fetch", "--quiet")
    return set(host.clone.git("ls-tree", "-r", "--name-only", "origin/main").split())


def two_commits_in_review(host):
    task = host.start()
    host.work(task)
    host.work(task, "b.py")
    return host.agent.pr(task.id, create=True)


def land_another(host):
    host.clone.git("fetch", "--quiet")
    return host.person.merge(host.in_review().id, integrate=True)


@pytest.mark.parametrize(
    ("host", "method", "by_hand"),
    [
        ("plain_git", "squash", False),
        ("plain_git", "rebase", True),
        ("github", "rebase", False),
        pytest.param("gitea", "merge", False, marks=ON_GITEA.marks),
    ],
    indirect=["host"],
)
def test_revert_undoes_all_of_a_task_and_nothing_else_however_it_was_merged(host, method, by_hand):
    before = files_on_the_base(host)
    task = two_commits_in_review(host)
    other = land_another(host)
    if by_hand:
        host.merge_by_hand(task, method)
    else:
        host.person.set_policy("merge_method", method)
    host.person.merge(task.id, integrate=not by_hand)

    done = host.person.revert(task.id, "It broke the login.")

    assert files_on_the_base(host) == {*before, f"{other.files[0]}a.py"}
    assert (done.task.id, done.task.reverted, done.through.state) == (task.id, host.base(), "done")
    assert host.person.sync().unreconciled == []
    assert task.id not in [item.task for item in host.person.inbox()]


def test_an_edit_stops_a_merge_call_that_is_about_to_go_out(github, monkeypatch):
    task, base, call = github.in_review(), github.base(), Merger._try

    def edit_then_call(*arguments):
        github.clone.api(agent="lead").edit(task.id, description="Something else.")
        return call(*arguments)

    monkeypatch.setattr(Merger, "_try", edit_then_call)
    error_of(github.person.merge, task.id, integrate=True)
    assert (github.base(), github.state(task)) == (base, "ready")


def test_rework_fresh_closes_the_pull_request_and_keeps_its_branch(github):
    task = github.in_review()
    again = github.person.rework(task.id, "Start over.", fresh=True)
    assert (again.state, again.branch, again.pr) == ("ready", None, None)
    assert github.call("GET", f"/pulls/{task.pr}")["state"] == "closed"
    assert github.clone.git("ls-remote", "origin", task.branch)
    assert github.person.sync().changes == []
    assert github.agent.start(task.id).task.branch != task.branch


def test_an_edit_takes_the_pull_request_out_of_the_merge_queue_and_the_new_work_goes_back_in(github, hub):
    task, hub.graph.queue = github.in_review(), []
    error_of(github.person.merge, task.id, integrate=True)
    assert hub.graph.queue == [task.pr]
    github.person.edit(task.id, description="Something else.")
    assert hub.graph.queue == []

    github.work(github.agent.assign(task.id))
    github.agent.pr(task.id, create=True)
    error_of(github.person.merge, task.id, integrate=True)
    assert hub.graph.queue == [task.pr]


@pytest.mark.parametrize("command", ["park", "release"])
def test_ending_a_claim_takes_the_pull_request_out_of_the_merge_queue(github, hub, command):
    task, hub.graph.queue = github.in_review(), []
    error_of(github.person.merge, task.id, integrate=True)
    assert hub.graph.queue == [task.pr]
    if command == "park":
        github.person.park(task.id, "Not now.")
    else:
        github.person.release(task.id, force=True, reason="Not now.")
    assert hub.graph.queue == []


def test_a_pause_empties_the_merge_queue_and_the_task_goes_back_in_afterwards(github, hub):
    task, hub.graph.queue = github.in_review(), []
    look(github, [task])
    assert hub.graph.queue == [task.pr]
    github.person.pause("A freeze.")
    assert hub.graph.queue == []
    github.person.sync()
    github.person.resume()
    look(github, [task])
    assert (hub.graph.queue, github.state(task)) == ([task.pr], "reviewing")


def test_an_edit_stops_the_merge_of_a_batch_that_has_the_task(github, hub, monkeypatch):
    hub.protection = Protection(checks=("ci",), up_to_date=True)
    (ci, tasks), base, check = reviewed(github, hub.remote, False, False), github.base(), OnePullRequest._are_unchanged
    look(github, tasks)
    ci.run()

    def edit_after_the_last_look(*arguments):
        are_unchanged = check(*arguments)
        github.person.edit(tasks[0].id, description="Something else.")
        return are_unchanged

    monkeypatch.setattr(OnePullRequest, "_are_unchanged", edit_after_the_last_look)
    assert look(github, tasks).landed == []
    assert (github.base(), github.state(tasks[0])) == (base, "ready")


@pytest.mark.parametrize("through", ["a batch", "the queue"])
def test_revert_undoes_one_of_the_tasks_that_landed_together(github, hub, monkeypatch, through):
    ci, (undone, other) = reviewed(github, hub.remote, False, False)

    def let_the_forge_work(*_):
        ci.run()
        if hub.graph.queue:
            queue, hub.graph.queue = hub.graph.queue, None
            for number in queue:
                github.call("PUT", f"/pulls/{number}/merge", {"merge_method": "squash"})
            hub.graph.queue = []

    hub.protection = Protection(checks=("ci",), up_to_date=through == "a batch")
    hub.graph.queue = [] if through == "the queue" else None
    monkeypatch.setattr(Landing, "_pause", let_the_forge_work)
    assert sorted(github.person.land().landed) == [undone.id, other.id]
    before = files_on_the_base(github)

    done = github.person.revert(undone.id, "It broke the login.")

    assert before - files_on_the_base(github) == set(undone.pull_request.paths)
    assert (done.through.state, github.person.status(other.id).reverted) == ("done", None)
