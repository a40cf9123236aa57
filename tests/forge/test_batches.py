"""Several tasks in one pull request, on a forge with CI and no merge queue. `tests.bench batches` has the full size."""

import threading

import pytest

from gitledger import doctor
from gitledger.hooks.check import check_branch
from gitledger.landing import batches, loop
from gitledger.landing.outcome import Listener, Outcome
from gitledger.runner import load_settings
from tests.forge.ci import Ci, in_review, protect_on_gitea
from tests.forge.hosts import GiteaHost, error_of
from tests.forge.standin.hub import Protection
from tests.forge.standin.rulesets import Ruleset
from tests.forge.test_protection import push_to_base
from tests.support.gitea import OWNER

pytestmark = pytest.mark.slow


class Killed(BaseException):
    pass


def reviewed(host, remote, *clashes):
    """Tasks whose own CI has passed."""
    ci, tasks = Ci(host, remote), [in_review(host, each) for each in clashes]
    ci.note_values_of_the_base()
    ci.run()
    return ci, tasks


@pytest.fixture
def protected(github, hub):
    hub.protection = Protection(checks=("ci",), up_to_date=True)
    return github


def lander(host):
    settings = load_settings(host.person, for_landing=True)
    return loop.Landing(lambda: host.person.session, settings, threading.Event(), Listener())


def look(host, tasks):
    """One landing that waits for nothing, and remembers nothing of an earlier one."""
    outcome = Outcome()
    lander(host).land([task.id for task in tasks], outcome)
    return outcome


def codes(outcome):
    return [outcome.held[task].code for task in sorted(outcome.held)]


def open_pulls(hub):
    return [each.number for each in hub.threads.values() if each.pull and each.state == "open"]


def test_a_task_that_fails_only_beside_another_goes_back_and_the_rest_land(protected, hub, monkeypatch):
    ci, tasks = reviewed(protected, hub.remote, True, False, False, True)
    monkeypatch.setattr(loop.Landing, "_pause", ci.run)

    done = protected.person.land()

    *good, bad = tasks
    assert (done.landed, done.returned) == ([task.id for task in good], [bad.id])
    assert (len(ci.runs) - len(tasks), ci.untested()) == (4, [])
    assert (open_pulls(hub), ci.branches("polaris-batch-*")) == ([bad.pr], [])
    assert all(hub.threads[task.pr].pull.merged_at for task in good)
    assert protected.person.verify_forge() == []


@pytest.mark.xdist_group("gitea")
def test_on_gitea_the_base_gets_the_tested_commit_though_the_lander_dies(gitea_server, new_gitea_clone, monkeypatch):
    def die(*_):
        raise Killed

    monkeypatch.setenv("GITEA_TOKEN", gitea_server.tokens[OWNER])
    clone, repo = new_gitea_clone("batches")
    gitea_server.drop_update_hook(repo)
    host = GiteaHost(clone, gitea_server.api_url, repo, gitea_server.tokens.get)
    ci, tasks = reviewed(host, protect_on_gitea(gitea_server, repo), False, False)
    pause = loop.Landing._pause
    monkeypatch.setattr(loop.Landing, "_pause", lambda *arguments: ci.run() or pause(*arguments))
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(batches.OnePullRequest, "_await_on_base", die)
        lander(host).see_through([task.id for task in tasks], Outcome())

    assert host.person.land().landed == [task.id for task in tasks]
    assert (ci.runs[2:], ci.branches()) == ([host.base()], ["main"])
    assert host.call("GET", "/pulls?state=open") == []
    for task in tasks:
        commit = host.person.status(task.id).merge_commit
        assert f"the batch #{tasks[-1].pr + 1}, as {commit}" in host.comments(task.pr)[-1]["body"]
    assert host.person.verify_forge() == []


def test_a_batch_is_merged_only_while_it_is_current_and_nobody_objects(protected, hub, monkeypatch):
    ci, tasks = reviewed(protected, hub.remote, False, False, False)
    own = [task.pr for task in tasks]

    def batch():
        [number] = set(open_pulls(hub)) - set(own)
        assert ci.branches("polaris-batch-*") == [hub.threads[number].pull.branch]
        return number

    hub.answer("POST .*/pulls$", 401)
    assert error_of(look, protected, tasks).code == "bad_token"
    assert codes(look(protected, tasks)) == ["in_line"] * 3
    stale = batch()
    ci.run()
    push_to_base(protected, {".polaris.toml": "[run]\n"})
    base = protected.base()
    look(protected, tasks)
    number = batch()
    assert number != stale
    [name] = ci.branches("polaris-batch-*")
    assert len(check_branch(protected.person, base, ci.git("rev-parse", name), name).paths) == 3

    ci.run()
    protected.set_state(number, "closed")
    assert codes(look(protected, tasks)) == ["batch_stopped"] * 3
    protected.set_state(number, "open")
    protected.say(number, "Not yet, please.")
    assert codes(look(protected, tasks)) == ["batch_stopped"] * 3
    protected.call("POST", f"/pulls/{number}/reviews", {"event": "APPROVE"})

    # After the look that found all three ready.
    move = batches.OnePullRequest.move
    with monkeypatch.context() as patch:
        patch.setattr(batches.OnePullRequest, "move", lambda *a: patch.undo() or say_no() or move(*a))

        def say_no():
            protected.say(tasks[1].pr, "Please do not merge this yet.")

        assert codes(look(protected, tasks)) == ["in_line", "approval_needed", "in_line"]
    assert protected.base() == base

    ci.run()
    assert look(protected, tasks).landed == [tasks[0].id, tasks[2].id]
    assert (open_pulls(hub), ci.branches("polaris-batch-*")) == ([tasks[1].pr], [])
    assert protected.person.status(tasks[0].id).proof.level == "checked"


def test_where_the_forge_declines_a_batch_the_tasks_land_one_at_a_time(protected, hub, monkeypatch):
    ci, tasks = reviewed(protected, hub.remote, False, False)
    monkeypatch.setattr(loop.Landing, "_pause", ci.run)
    hub.answer("PUT .*/merge$", 405, {"message": "Repository rule violations found"})

    assert protected.person.land().landed == [task.id for task in tasks]
    assert (ci.untested(), open_pulls(hub), ci.branches("polaris-batch-*")) == ([], [], [])

    # A landing with nothing to land still removes a batch that was left behind.
    [withdrawn] = (each for each in hub.threads.values() if each.pull and each.pull.branch.startswith("polaris-"))
    ci.git("update-ref", f"refs/heads/{withdrawn.pull.branch}", withdrawn.pull.head)
    withdrawn.state = "open"
    protected.person.land()
    assert (open_pulls(hub), ci.branches("polaris-batch-*")) == ([], [])


def test_doctor_says_what_forbids_batches_and_what_would_allow_them(protected, hub):
    def finding():
        [found] = doctor.batches(protected.person.session)
        return found.status, f"{found.message}; {found.fix}"

    assert finding()[0] == "ok"
    protected.person.set_policy("merge_method", "squash")
    assert finding()[0] == "warning"
    assert "policy set merge_method merge" in finding()[1]
    hub.merge_methods = ("squash",)
    assert "does not allow merge commits" in finding()[1]
    hub.rulesets = [Ruleset("tidy", kinds=("required_linear_history",))]
    assert "linear history" in finding()[1]
    hub.graph.requires_resolution = True
    assert "resolved conversations" in finding()[1]
    hub.protection.approvals = 1
    assert "require_review" in finding()[1]
    hub.graph.queue = []
    assert finding()[0] == "ok"


def test_a_push_during_the_merge_call_of_a_batch_leaves_its_tasks_unchecked(github, hub):
    ci, tasks = reviewed(github, hub.remote, False, False)
    look(github, tasks)
    ci.run()
    hub.intercept("PUT .*/merge$", lambda serve: push_to_base(github, {"theirs": ""}) or serve())

    assert look(github, tasks).landed == [task.id for task in tasks]
    assert [github.person.status(task.id).proof.level for task in tasks] == ["unchecked"] * 2
