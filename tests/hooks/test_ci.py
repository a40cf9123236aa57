"""`check`, and the workflow of `init --ci`, whose scripts are run here as a runner would run them."""

import json
import os
import re
import subprocess
from types import SimpleNamespace

import pytest
import yaml

from gitledger.errors import InputError, Refused
from gitledger.format.policy import Policy
from gitledger.git.repository import Repository
from gitledger.hooks import workflow
from gitledger.hooks.check import check_branch
from tests.hooks.machine import script
from tests.support import tools
from tests.support.world import FILES, LEDGER

WORKFLOW = ".github/workflows/polaris.yml"
GITHUB = Policy(forge="github", repo="shop/shop", base="release/c++'s\"$(x)")


def step(job, name):
    steps = yaml.safe_load(workflow.workflow_text(GITHUB, LEDGER, None))["jobs"][job]["steps"]
    return next(each["run"] for each in steps if each.get("name", "").startswith(name))


def run_step(clone, text, **env):
    command = [tools.program("bash"), "-e", "-c", text]
    return subprocess.run(command, cwd=clone.path, env={**os.environ, **env}, capture_output=True, encoding="utf-8")


def test_check_passes_a_task_branch_in_any_clone_and_finds_an_undone_trespass(held, linux):
    task = held.start_task("src/cart.py")
    good = held.commit({"src/cart.py": "1"})
    assert held.run("check")["task_id"] == task.id
    held.commit({"src/auth.py": "1", "README.md": "1"})
    bad = held.commit({"src/auth.py": FILES["src/auth.py"]})
    held.git("push", "origin", "HEAD")
    linux.git("fetch")
    options = ("--base", "origin/main", "--branch", task.branch)
    assert linux.run("check", "--head", good, *options)["paths"] == ["src/cart.py"]
    error = linux.run("check", "--head", bad, *options, exit=1).error
    assert (error["gate"], error["unlocked"]) == (4, ["README.md"])
    assert [(each["path"], each["agent"]) for each in error["conflicts"]] == [("src/auth.py", "claude")]


def test_check_judges_the_base_by_locks_and_lets_a_landing_pass(held):
    task = held.start_task("src/cart.py")
    held.commit({"src/cart.py": "1"})
    with pytest.raises(Refused, match=r"src/cart\.py"):
        check_branch(held.api(), "origin/main", "HEAD", "main")
    held.api().pr(task.id, create=True)
    assert check_branch(held.api(), "origin/main", "HEAD", "refs/heads/main").task_id is None
    held.api().release(task.id)
    with pytest.raises(Refused, match="is not claimed"):
        check_branch(held.api(), None, task.branch, None)


def test_check_says_what_it_lacks_rather_than_guess(mac, world):
    mac.commit({"README.md": "1"})
    mac.git("push", "origin", "HEAD:fix/issue-1-x")
    shallow = world.clone("shallow", "--depth=1", "--no-single-branch", url=world.remote.as_uri())
    shallow.git("switch", "--detach", "origin/fix/issue-1-x")
    for arguments, code in [
        (("origin/main", "HEAD", "fix/issue-1-x"), "shallow_clone"),
        (("--output=x", "HEAD", "main"), "bad_revision"),
        (("origin/main", None, None), "no_branch"),
    ]:
        with pytest.raises(InputError) as raised:
            check_branch(shallow.api(), *arguments)
        assert raised.value.code == code


@pytest.mark.parametrize("policy", [Policy(), GITHUB], ids=["git", "github"])
def test_actionlint_accepts_the_workflow_and_no_script_holds_an_expression(world, policy):
    clone = world.clone("clone")
    path = workflow.write_workflow(Repository(clone.path), policy, "refs/heads/it's-a-ledger")
    done = subprocess.run([tools.program("actionlint"), path], cwd=clone.path, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout
    parsed = yaml.safe_load(path.read_text())
    assert parsed["env"]["LEDGER_REF"] == "refs/heads/it's-a-ledger"
    scripts = "\n".join(each.get("run", "") for job in parsed["jobs"].values() for each in job["steps"])
    assert ("polaris sync" in scripts) == (policy.forge == "github")
    assert "${{" not in scripts and "it's" not in scripts and "$" not in re.sub(r'"[^"\n]*"', "", scripts)


def test_a_name_that_actions_would_evaluate_is_refused():
    with pytest.raises(InputError, match="would evaluate"):
        workflow.workflow_text(Policy(), "refs/heads/${{github.token}}", None)


def test_the_verify_step_remembers_the_tip_so_that_a_rewind_fails_in_a_new_clone(held, world, tmp_path):
    text = step("verify", "Name") + "\n" + step("verify", "Verify")
    env = {"LEDGER_REF": LEDGER, "RUNNER_TEMP": str(tmp_path)}
    assert run_step(world.clone("first"), text, **env).returncode == 0
    world.git("update-ref", LEDGER, f"{LEDGER}~1")
    done = run_step(world.clone("second"), text, **env)
    assert done.returncode == 1 and "rewound" in done.stderr


def test_the_check_step_takes_a_branch_name_as_text(mac):
    name = '--x$(touch${IFS}ran)`touch${IFS}ran`";touch${IFS}ran;"'
    done = run_step(mac, step("check", "Check"), BASE="main", HEAD=mac.git("rev-parse", "HEAD"), BRANCH=name)
    assert done.returncode == 1 and f"the branch {name} matches none" in done.stderr
    assert not (mac.path / "ran").exists()


def test_the_install_step_takes_the_variable_then_the_default_and_fails_with_neither(tmp_path):
    script(tmp_path / "bin/python", '#!/bin/sh\nprintf "%s|" "$@"\n')

    def install(variable, default):
        env = {"PATH": f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}"}
        text = step("verify", "Install")
        return run_step(SimpleNamespace(path=tmp_path), text, POLARIS_SOURCE=variable, DEFAULT_SOURCE=default, **env)

    assert install("a b", "default").stdout.endswith("|--|a b|")
    assert install("", "default").stdout.endswith("|--|default|")
    neither = install("", "")
    assert (neither.returncode, "POLARIS_SOURCE" in neither.stdout, "pip" in neither.stdout) == (1, True, False)


def jobs_that_run(event, variable, default):
    """Their conditions use only operators that Python has too."""
    jobs = yaml.safe_load(workflow.workflow_text(GITHUB, LEDGER, default))["jobs"]
    names = {"github": SimpleNamespace(event_name=event), "vars": SimpleNamespace(POLARIS_SOURCE=variable)}
    return [name for name, job in jobs.items() if eval(job["if"].replace("&&", "and").replace("||", "or"), names)]


@pytest.mark.parametrize(
    ("event", "job"), [("pull_request", "check"), ("merge_group", "check"), ("push", "verify"), ("schedule", "verify")]
)
def test_an_event_pays_for_one_job_and_a_pull_request_never_skips_its_check(event, job):
    assert jobs_that_run(event, "", "https://example.com/b.whl") == jobs_that_run(event, "set", None) == [job]
    assert jobs_that_run(event, "", None) == (["check"] if job == "check" else [])


def test_the_schedule_starts_four_jobs_a_day():
    # YAML reads the key `on` as true.
    assert yaml.safe_load(workflow.workflow_text(GITHUB, LEDGER, None))[True]["schedule"] == [{"cron": "17 */6 * * *"}]


@pytest.mark.parametrize(
    ("origin", "source"),
    [
        (
            {"url": "https://me:secret@example.com/a/b.git", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            "git+https://example.com/a/b.git@abc",
        ),
        (
            {"url": "https://example.com/b.whl", "archive_info": {"hashes": {"sha256": "12"}}},
            "https://example.com/b.whl#sha256=12",
        ),
        ({"url": "https://example.com/b.whl?token=secret", "archive_info": {}}, None),
        ({"url": "http://example.com/b.whl", "archive_info": {}}, None),
        ({"url": "file:///home/me/polaris", "dir_info": {"editable": True}}, None),
        (None, None),
    ],
)
def test_the_default_source_is_where_this_copy_came_from_without_credentials(tmp_path, monkeypatch, origin, source):
    installed = tmp_path / "git_polaris-9.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: git-polaris\nVersion: 9\n")
    if origin:
        (installed / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.syspath_prepend(tmp_path)
    assert workflow.install_source() == source


def test_init_renews_its_own_workflow_and_never_one_that_was_changed(mac):
    path = mac.path / WORKFLOW
    assert mac.run("init", "--ci")["workflow"] == str(path)
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    workflow.write_workflow(Repository(mac.path), Policy(base="trunk"), LEDGER)
    assert '["trunk"]' in path.read_text()
    changed = path.read_bytes().replace(b"ubuntu-latest", b"self-hosted")
    path.write_bytes(changed)
    assert mac.run("init", "--ci", exit=1).error["code"] == "workflow_changed"
    assert path.read_bytes() == changed
