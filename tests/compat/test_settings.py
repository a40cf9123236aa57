"""Each released environment variable and git config key still has its effect. `tests/forge` has the forge's."""

import subprocess
from types import SimpleNamespace

import pytest

from gitledger import Draft, InputError, Refused
from gitledger.runner import load_settings, run_task
from gitledger.system import terminal
from tests.runner.scripts import Script
from tests.support.tools import program
from tests.support.world import LEDGER


@pytest.mark.parametrize("field", ["agent", "node"])
def test_who_acts_comes_from_the_environment_and_else_from_git_config(mac, monkeypatch, field):
    mac.git("config", f"polaris.{field}", "configured")
    assert getattr(mac.api().identity, field) == "configured"
    monkeypatch.setenv(f"POLARIS_{field.upper()}", "exported")
    assert getattr(mac.api().identity, field) == "exported"


def test_the_fence_in_the_environment_lets_another_clone_act_on_a_claim(mac, linux, monkeypatch):
    task = mac.api(agent="codex").assign(mac.ready_task("src/auth.py"))
    monkeypatch.setenv("POLARIS_FENCE", str(task.claim.fence))
    assert linux.api(agent="codex").release(task.id).claim is None


def test_a_task_in_the_environment_marks_an_agent(mac, monkeypatch):
    task = mac.ready_task("src/auth.py", risk="HIGH")
    monkeypatch.setenv("POLARIS_TASK", task)
    with pytest.raises(Refused):
        mac.api().approve(task)


def test_the_ledger_lies_on_the_configured_remote_and_ref(world):
    clone = world.clone("mac", "--origin", "hub")
    clone.git("config", "polaris.remote", "hub")
    clone.git("config", "polaris.ref", "refs/heads/ledger")
    clone.api().init()
    refs = world.git("for-each-ref", "--format=%(refname)").split()
    assert "refs/heads/ledger" in refs and LEDGER not in refs


@pytest.mark.parametrize("name", ["timeout", "deadline"])
@pytest.mark.parametrize("source", ["environment", "config"])
def test_a_time_limit_is_read_from_both_places(mac, monkeypatch, name, source):
    key = f"POLARIS_{name.upper()}" if source == "environment" else f"polaris.{name}"
    if source == "environment":
        monkeypatch.setenv(key, "soon")
    else:
        mac.git("config", key, "soon")
    with pytest.raises(InputError) as caught:
        mac.api().register_many([Draft(title="Title", description="Text")])
    assert key in f"{caught.value.message} {caught.value.hint}"


@pytest.mark.parametrize("source", ["config", ".polaris.toml"])
def test_the_runner_reads_each_of_its_keys(mac, source):
    commands = {
        role: f"git {role}" for role in ("agent", "setup", "check", "reviewer", "fallback", "reviewer_fallback")
    }
    values = {"rounds": 7, "timeout": 8, "context_lines": 900, "allow_commits": "true"}
    values |= {"check_retries": 2, "log_megabytes": 3}
    texts = {"copy": ".env", "commit_message": "fix: {title}", "agent_for": "gpu=git gpu", **commands}
    values |= texts
    mac.git("config", "polaris.run.worktrees", "../trees")
    if source == "config":
        for key, value in values.items():
            mac.git("config", f"polaris.run.{key.replace('_', '')}", value)
    else:
        lines = [f"{key} = {value if key not in texts else repr(value)}\n" for key, value in values.items()]
        mac.commit({source: "".join(["[run]\n", *lines])})
        mac.git("push", "--quiet")
    read = load_settings(mac.api())
    programs = (read.agent, *read.setup, *read.checks, read.reviewer, *read.fallbacks, *read.reviewer_fallbacks)
    assert [each.words[-1] for each in programs] == list(commands)
    assert [each.words[-1] for each in read.agents(["gpu"])] == ["gpu"]
    assert (read.check_retries, read.log_megabytes, read.copy, read.commit_message) == (2, 3, (".env",), "fix: {title}")
    assert (read.rounds, read.timeout, read.context_lines, read.allow_commits) == (7, 8, 900, True)
    assert read.worktrees.name == "trees"


def test_an_agent_and_a_reviewer_are_given_the_released_variables(mac, tmp_path):
    agent, reviewer = Script(tmp_path, "agent", "edit()"), Script(tmp_path, "reviewer", "")
    polaris = mac.api()
    run_task(polaris, mac.ready_task("src/auth.py"), load_settings(polaris, agent=agent, reviewer=reviewer))
    shared = {f"POLARIS_{name}" for name in ("TASK", "AGENT", "NODE", "BRANCH", "ROUND", "RUN", "CONTEXT", "BASE")}
    assert agent.calls[0]["env"].keys() >= {*shared, "POLARIS_FENCE", "POLARIS_JOB"}
    assert reviewer.calls[0]["env"].keys() >= {*shared, "POLARIS_PULL_REQUEST"}


def test_the_debug_variable_shows_where_an_error_came_from(mac):
    assert "Traceback" in mac.text("status", "task-009", env={"POLARIS_DEBUG": "1"}).stderr


def test_an_approver_signs_with_the_configured_key(mac, tmp_path):
    key = tmp_path / "key"
    subprocess.run([program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    mac.git("config", "polaris.signingKey", key)
    mac.api().set_policy("approvers", f"{key}.pub", how="add")
    assert mac.api().approve(mac.ready_task("src/auth.py", risk="HIGH")).approval.basis == "verified"


def test_no_color_switches_colour_off(monkeypatch):
    screen = SimpleNamespace(isatty=lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("WT_SESSION", "1")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert terminal.has_colour(screen)
    monkeypatch.setenv("NO_COLOR", "1")
    assert not terminal.has_colour(screen)
