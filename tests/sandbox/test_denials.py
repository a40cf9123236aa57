"""A failed command is told what the sandbox kept from it, by `doctor` and in a run."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from gitledger.sandbox import confine
from tests.support.network import script as shell_script
from tests.support.world import Clone

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the other systems' sandboxes were never run")


def finding(clone, check):
    return [each for each in clone.api().doctor() if each.check == check][-1]


def follow(clone, fix):
    subprocess.run(fix[fix.index("git config") :], shell=True, cwd=clone.path, check=True)


def test_doctor_leads_from_grant_to_grant_until_the_check_passes(mac, home, script, monkeypatch):
    Clone(home).write({"my data/words": "", ".tool.cfg": "", "out/old": ""})
    monkeypatch.setenv("MODEL_NAME", "small")
    body = (
        f"open('{home}/my data/words'); open(Path.home() / '.tool.cfg'); open('{home}/out/new', 'w'); env['MODEL_NAME']"
    )
    mac.git("config", "polaris.run.check", script(body).line)
    for name, grant in (
        ("read ~/my data/words", "read '~/my data/words'"),
        ("read ~/.tool.cfg", "read '~/.tool.cfg'"),
        ("write ~/out", "write '~/out'"),
        ("pass on MODEL_NAME", "env MODEL_NAME"),
    ):
        found = finding(mac, "checks")
        assert found.status == "problem" and name in found.message
        assert found.fix.endswith(f"git config --add polaris.sandbox.{grant}")
        follow(mac, found.fix)
    assert finding(mac, "checks").status == "ok"


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("cat {home}/.ssh/id_test", "gives every agent the credentials in it: git config"),
        ("set -u; echo $SHOP_TOKEN", "gives every agent the credentials in it: git config"),
        ("echo npm error code E401; false", "credentials in it: git config --add polaris.sandbox.read '~/.npmrc'"),
        ("cat {clone}/README.md", "shows every agent that part of your clone"),
        ("touch {home}/made-up", "would undo the sandbox"),
    ],
)
def test_a_parked_task_says_what_a_grant_would_give_away(mac, home, run, monkeypatch, command, said):
    Clone(home).write({".ssh/id_test": "made-up", ".npmrc": "//a.invalid/:_authToken=made-up"})
    monkeypatch.delenv("NPM_CONFIG_USERCONFIG", raising=False)
    monkeypatch.setenv("SHOP_TOKEN", "made-up")
    task = mac.ready_task("src/auth.py")
    run(mac, task, ["sh", "-c", command.format(home=home, clone=mac.path)])
    reason = mac.api().status(task).reason
    assert said in reason and "made-up" not in reason and "to grant it" not in reason


@pytest.mark.parametrize(
    ("code", "folder"),
    [("import pty; pty.openpty()", "/dev/pts"), ("__import__('multiprocessing').Lock()", "/dev/shm")],
)
def test_without_namespaces_the_advice_names_the_device_and_what_it_gives_away(mac, script, monkeypatch, code, folder):
    monkeypatch.setattr(confine, "can_have_own_mounts", lambda: False)
    mac.git("config", "polaris.run.check", script(code).line)
    fix = finding(mac, "checks").fix
    assert fix.startswith("this lets every agent") and fix.endswith(f"polaris.sandbox.write {folder}")
    follow(mac, fix)
    assert finding(mac, "checks").status == "ok"


def test_a_hook_that_is_denied_a_file_names_it_too(mac, home, run):
    (home / "words").touch()
    shell_script(mac.path / ".git/hooks/pre-commit", f"cat {home}/words")
    ended = run(mac, mac.ready_task("src/auth.py"), ["sh", "-c", "echo >> src/auth.py"], rounds=1)
    assert "git config --add polaris.sandbox.read '~/words'" in ended.reason


def test_a_failure_that_is_not_the_sandboxs_names_no_grant(mac, home):
    mac.git("config", "polaris.run.check", "sh -c 'echo NO_SUCH_NAME is not set; ./README.md'")
    found = finding(mac, "checks")
    assert found.status == "problem" and "sandbox" not in found.message
    assert "Permission denied" in Path(found.fix.rpartition(" ")[2]).read_text()


@pytest.fixture
def packages(mac, home):
    """The `site-packages` of a virtual environment, whose Python is the check."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home / "env"], check=True)
    mac.git("config", "polaris.run.check", f"{home}/env/bin/python -c 'import cart'")
    return next(home.glob("env/lib/python*/site-packages"))


def test_a_check_that_imports_the_copy_in_the_users_clone_fails_and_says_so(mac, packages, run):
    mac.commit({"src/cart.py": ""})
    mac.git("push")
    (packages / "shop.pth").write_text(f"{mac.path}/src\n")
    ended = run(mac, mac.ready_task("src/cart.py"), ["sh", "-c", "echo broken > src/cart.py"], rounds=1)
    assert ended.state == "parked"
    assert f"installed from your clone, {mac.path}/src, and not the work" in ended.reason


def test_no_check_runs_beside_a_copy_that_pip_made_of_the_clone(mac, packages):
    record = json.dumps({"url": mac.path.as_uri(), "dir_info": {}})
    Clone(packages).write({"cart.py": "", "shop-1.dist-info/direct_url.json": record})
    found = finding(mac, "checks")
    assert found.status == "problem" and "shop-1 was installed from this clone" in found.message
    task = mac.ready_task("src/cart.py")
    assert mac.run("run", task, "--", "true", exit=None).error["code"] == "installed_copy"
    assert [event.type for event in mac.api().log(task)] == ["register"]


def test_doctor_starts_the_agent_confined(mac, home, monkeypatch):
    (home / "settings").write_text("9.9")
    agent = shell_script(home / "bin/opencode", f"cat {home}/settings")
    monkeypatch.setenv("PATH", str(agent.parent), prepend=os.pathsep)
    mac.git("config", "polaris.run.agent", "opencode")
    follow(mac, finding(mac, "agent").fix)
    assert finding(mac, "agent").message == "opencode starts: 9.9"


def test_doctor_says_which_sandbox_there_is(mac, monkeypatch):
    assert finding(mac, "sandbox").message.startswith("landlock confines")
    monkeypatch.setattr(confine, "why_missing", lambda: "this system has none")
    assert finding(mac, "checks").status == "unknown"
    follow(mac, finding(mac, "sandbox").fix)
    assert finding(mac, "sandbox").status == "warning"
