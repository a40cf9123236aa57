"""What CI and the base's rules say, as GitHub really reports it."""

import json
import time
from types import SimpleNamespace

import pytest

from gitledger.forge import holds
from gitledger.forge.github import logs, readiness
from tests.forge.hosts import GiteaHost, error_of, verdict
from tests.forge.standin.actions import add_job, queue_run
from tests.forge.standin.feedback import add_check_run
from tests.forge.standin.hub import Protection
from tests.forge.standin.rulesets import Ruleset
from tests.forge.standin.server import Answer, Server
from tests.forge.test_hosted_landing import clock, let_pass, worker  # noqa: F401
from tests.forge.test_protection import head_of, integrate, push_to_base
from tests.support.gitea import OWNER, ScriptedRunner
from tests.support.network import wait_until
from tests.support.world import git

TOKEN = "ghp_" + "Ab1" * 12


def log_of(*output):
    lines = [
        "Current runner version: '2.330.0'",
        "##[group]Run pip install .", "pip install .", "##[endgroup]", "Successfully installed",
        "##[group]Run pytest", "\x1b[36;1mpytest\x1b[0m", "env:", "  DATABASE: hunter2", "##[endgroup]",
        *output,
        "##[error]Process completed with exit code 1.", "Post job cleanup.", "Cleaning up orphan processes",
    ]  # fmt: skip
    return "\ufeff" + "".join(f"2030-01-31T23:59:59.1234567Z {line}\r\n" for line in lines)


def test_of_a_log_only_the_failed_step_is_kept_without_its_variables_colours_and_secrets():
    assert logs.failing_part(log_of(f"\x1b[31mE  assert '{TOKEN}' == ''\x1b[0m")).splitlines() == [
        "Run pytest",
        "E  assert '***' == ''",
        "##[error]Process completed with exit code 1.",
    ]


def test_a_long_log_keeps_a_failure_in_its_middle_and_its_end_and_no_half_of_a_secret():
    passing = [f"--- PASS: Test{number}" for number in range(3000)]
    part = logs.failing_part(log_of(*passing, "--- FAIL: TestCart", "x " * 195 + TOKEN, *passing, "1 failed"))
    assert "--- FAIL: TestCart" in part and "1 failed" in part
    assert len(part) < 7100 and "ghp_" not in part


def test_a_log_with_no_marked_error_gives_its_end():
    assert logs.failing_part("one\ntwo\n") == "one\ntwo"


@pytest.fixture
def later(monkeypatch):
    """Call it with the seconds that have passed since the push."""

    def later(seconds):
        for module in (readiness, holds):
            monkeypatch.setattr(module, "time", SimpleNamespace(time=lambda: time.time() + seconds))

    return later


def standing(github, task):
    session = github.person.session
    state = session.snapshot(fetch=False).state
    return session.forge(state.policy).standings([state.task(task.id)])[task.id]


TESTS_REQUIRED = Ruleset("main", checks=("test",))
CASES = [
    # The ruleset; each run's workflow, event and jobs; what they come to.
    (None, [], "none"),
    (None, [("ci", "push", {})], "pending"),
    (None, [("ci", "push", {"test": "success"}), ("slow", "push", {})], "pending"),
    (None, [("ci", "push", {"test": "success", "docs": "failure"})], "failed"),
    (None, [("ci", "push", {"test": "cancelled"})], "stopped"),
    (None, [("ci", "push", {"test": "cancelled", "lint": "failure"})], "failed"),
    (None, [("ci", "push", {"test": "cancelled"}), ("ci", "push", {"test": "success"})], "passed"),
    (None, [("ci", "push", {"test": "failure"}), ("ci", "pull_request", {"test": "success"})], "failed"),
    (None, [("ci", "push", {"test": "failure"}), ("web", "push", {"test": "success"})], "failed"),
    (TESTS_REQUIRED, [("ci", "push", {"lint": "success"})], "pending"),
    (TESTS_REQUIRED, [("ci", "push", {"test": "success", "docs": "failure"})], "passed"),
    (TESTS_REQUIRED, [("ci", "push", {"test": "success", "docs": "pending"})], "passed"),
    (TESTS_REQUIRED, [("ci", "push", {"test": "success"}), ("ci", "pull_request", {})], "pending"),
    (TESTS_REQUIRED, [("ci", "push", {"build": "failure", "test": "skipped"})], "failed"),
    (Ruleset("ours", checks=("check",)), [("ci", "push", {"check": "success", "test": "failure"})], "failed"),
]


@pytest.mark.parametrize(
    "withheld",
    [
        set(),
        pytest.param({"checks"}, marks=pytest.mark.slow),
        pytest.param({"checks", "rollup"}, marks=pytest.mark.slow),
    ],
    ids=["classic token", "fine-grained token", "not even the rollup"],
)
def test_what_the_runs_of_a_head_come_to(github, hub, later, withheld):
    task, hub.withheld = github.in_review(), withheld
    later(600)
    for ruleset, runs, expected in CASES:
        hub.rulesets, hub.runs = [ruleset] if ruleset else [], []
        for workflow, event, jobs in runs:
            queue_run(hub, task.pull_request.head, workflow, event, **jobs)
        assert standing(github, task).checks == expected, (ruleset, runs)


def test_what_cannot_be_seen_or_has_not_reported_is_never_taken_for_a_pass(github, hub, later):
    task = github.in_review()
    head = task.pull_request.head

    def checks_after(seconds):
        later(seconds)
        return standing(github, task).checks

    hub.withheld = {"rulesets"}
    queue_run(hub, github.base(), test="success")
    assert (checks_after(0), checks_after(100)) == ("pending", "none")
    hub.runs, hub.checks[github.base()] = [], {"jenkins": "success"}
    assert (checks_after(800), checks_after(1000)) == ("pending", "none")
    hub.protection = Protection(checks=("jenkins",))
    assert (checks_after(800), checks_after(1000)) == ("pending", "stopped")

    hub.protection, hub.withheld = Protection(), {"checks"}
    queue_run(hub, head, test="success")
    add_check_run(hub, head, "of another app", "failure")
    assert checks_after(0) == "stopped"
    hub.withheld = {"checks", "actions"}
    assert "needs the permission Actions" in error_of(integrate, github, task).message

    hub.withheld, hub.checks = set(), {}
    queue_run(hub, head, "invalid").conclusion = "startup_failure"
    assert checks_after(0) == "failed"


@pytest.mark.slow
def test_a_check_that_turns_red_just_before_the_merge_stops_it_unless_the_base_calls_it_optional(github, hub):
    task = github.in_review()
    run = queue_run(hub, task.pull_request.head, test="success")
    hub.intercept("/files$", lambda serve: add_job(hub, run, "docs", "failure") and serve())
    assert (verdict(integrate, github, task), hub.seen("/merge$")) == ((1, 7, "merge_declined"), [])

    hub.protection = Protection(checks=("test",))
    assert github.person.sync(mirror=False).changes == []
    assert integrate(github, task).state == "done"


def test_a_fine_grained_token_brings_the_log_to_the_agent_and_does_not_go_to_the_logs_host(github, hub):
    task, hub.withheld = github.in_review(), {"checks"}
    run = queue_run(hub, task.pull_request.head)
    with Server(lambda request: Answer(200, log_of("E  KeyError: 'cart'", TOKEN, "secret-of-owner").encode())) as store:
        add_job(hub, run, "test", "failure", log_url=f"{store.url}/log?sig=signed")
        add_job(hub, run, "lint", "failure")
        github.person.sync(mirror=False)
    assert ["authorization" in request.headers for request in store.requests] == [False]
    test, lint = (note.text for note in github.person.status(task.id).notes)
    assert "Run pytest\nE  KeyError: 'cart'\n***\n***\n" in test
    assert lint.startswith("the check lint failed") and "its log could not be read" in lint
    assert "> E  KeyError: 'cart'" in github.person.context(task.id).text


@pytest.mark.slow
def test_our_own_workflow_blames_the_agent_only_for_the_step_that_judges_its_branch(github, hub):
    task = github.in_review()
    run = queue_run(hub, task.pull_request.head, "polaris")
    job = add_job(hub, run, "check", "failure", failed_step="Install git polaris")
    assert github.person.sync(mirror=False).changes == []
    assert 'its step "Install git polaris" failed' in error_of(integrate, github, task).message

    job.failed_step = "Check the branch's name and paths"
    assert [change.code for change in github.person.sync(mirror=False).changes] == ["returned"]


@pytest.mark.slow
def test_a_cancelled_run_is_started_again_twice_and_then_goes_to_a_person(github, hub, clock):  # noqa: F811
    task, hub.withheld = github.in_review(), {"actions: write"}
    run = queue_run(hub, task.pull_request.head, test="cancelled")
    assert verdict(integrate, github, task) == (1, 7, "ci_stopped")

    hub.withheld = set()
    hub.lose_reply("/rerun$")
    for attempt in (2, 3):
        assert (error_of(integrate, github, task).is_passing, run.attempt) == (True, attempt)
        add_job(hub, run, "test", "cancelled")
    workers = [worker(github.clone)]
    let_pass(20, clock, workers)
    assert ([item.code for item in github.person.inbox()], run.attempt) == (["ci_stopped"], 3)

    run.jobs[0].state = "success"
    let_pass(20, clock, workers)
    assert github.state(task) == "done"


@pytest.mark.slow
def test_a_ruleset_that_restricts_updates_goes_to_a_person_and_is_bypassed_only_by_their_word(github, hub, later):
    task, ruleset = github.in_review(), Ruleset("Freeze", kinds=("update",))
    hub.rulesets = [ruleset]
    error = error_of(integrate, github, task)
    assert (error.code, error.is_passing) == ("ruleset_blocks", False)
    assert '"Freeze" restricts updates of main, and the token may not bypass it' in error.message

    ruleset.bypass = "always"
    assert "git config --add polaris.bypassRuleset 1" in error_of(integrate, github, task).message
    github.person.session.repository.set_config("polaris.bypassRuleset", "1")
    ruleset.kinds = ("update", "required_signatures")
    assert "could skip other rules" in error_of(integrate, github, task).message
    ruleset.kinds = ("required_signatures",)
    later(200)
    assert not error_of(integrate, github, task).is_passing
    ruleset.kinds, ruleset.checks = ("update",), ("test",)
    assert error_of(integrate, github, task).is_passing
    assert hub.seen("/merge$") == []

    queue_run(hub, task.pull_request.head, test="success")
    assert integrate(github, task).state == "done"


@pytest.mark.slow
def test_an_approved_branch_is_updated_by_the_forge_so_that_the_approval_stands(github, hub):
    github.require_review()
    task, hub.protection = github.in_review(), Protection(up_to_date=True, approvals=1, last_push_approval=True)
    github.approve_head(task)
    push_to_base(github, {"other.py": ""})
    assert verdict(integrate, github, task) == (1, 7, "branch_updated")
    assert integrate(github, task).state == "done"


@pytest.mark.slow
@pytest.mark.parametrize("allowed", [("rebase", "squash"), ("rebase",)], ids=["squashed", "flattened"])
def test_a_joined_changelog_that_cannot_be_rebased_lands_as_one_commit(github, hub, allowed):
    github.person.set_policy("shared_paths", "CHANGELOG.md")
    github.person.set_policy("merge_method", "rebase")
    push_to_base(github, {"CHANGELOG.md": "# Changes\n"})
    task, hub.merge_methods = github.start(), allowed
    github.clone.commit({"CHANGELOG.md": "# Changes\n- Ours\n"})
    task = github.agent.pr(task.id, create=True)
    push_to_base(github, {"CHANGELOG.md": "# Changes\n- Theirs\n"})
    base = github.base()
    assert verdict(integrate, github, task) == (1, 7, "branch_updated")
    if "squash" not in allowed:
        assert verdict(integrate, github, task) == (1, 7, "branch_updated")
    assert integrate(github, task).state == "done"
    assert git(hub.remote, "rev-parse", "main^@") == base
    assert set(git(hub.remote, "show", "main:CHANGELOG.md").splitlines()) == {"# Changes", "- Ours", "- Theirs"}


@pytest.mark.slow
@pytest.mark.parametrize("is_landing", [False, True], ids=["idle", "during a long landing"])
def test_a_failure_after_a_long_wait_goes_back_within_ten_seconds(github, hub, clock, monkeypatch, is_landing):  # noqa: F811
    task, watcher = github.in_review(), worker(github.clone)
    hub.checks[head_of(hub, task)] = {"ci": "pending"}
    let_pass(130, clock, [watcher], step=10)
    if is_landing:
        watcher._landing = SimpleNamespace(has_ended=False, began=clock.now)
        monkeypatch.setattr(watcher, "finish_landing", lambda: None)
    hub.checks[head_of(hub, task)] = {"ci": "failure"}
    let_pass(10, clock, [watcher], step=10)
    assert github.person.status(task.id).returns == 1


@pytest.fixture
def own_gitea(gitea_server, new_gitea_clone, monkeypatch, request):
    monkeypatch.setenv("GITEA_TOKEN", gitea_server.tokens[OWNER])
    clone, repo = new_gitea_clone(request.node.name[:40])
    gitea_server.drop_update_hook(repo)
    return GiteaHost(clone, gitea_server.api_url, repo, gitea_server.tokens.get)


@pytest.mark.slow
@pytest.mark.xdist_group("gitea")
def test_on_gitea_a_cancelled_job_blames_nobody_and_a_failed_one_brings_its_log(gitea_server, own_gitea):
    job = {"runs-on": "scripted", "steps": [{"run": "pytest"}]}
    workflow = {"name": "ci", "on": ["pull_request"], "jobs": {"one": job, "two": job}}
    push_to_base(own_gitea, {".gitea/workflows/ci.yml": json.dumps(workflow)})
    runner, task = ScriptedRunner(gitea_server, own_gitea.repo), own_gitea.in_review()

    wait_until(lambda: runner.end_next_job("CANCELLED", "Stopped"), pause=0.3)
    assert standing(own_gitea, task).checks == "pending"
    wait_until(lambda: runner.end_next_job("FAILURE", "E  KeyError: 'cart'", TOKEN), pause=0.3)
    own_gitea.person.sync(mirror=False)
    [note] = own_gitea.person.status(task.id).notes
    assert note.text.endswith("E  KeyError: 'cart'\n***")
