"""Installed as a user would install it, the command works outside the checkout."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support.installs import ROOT, install
from tests.support.world import Clone, git


@pytest.fixture
def source(tmp_path):
    """A repository of the project's files as they are now, committed or not."""
    copy = tmp_path / "source"
    ignore = shutil.ignore_patterns("__pycache__", ".*", "tests", "dist")
    shutil.copytree(ROOT, copy, ignore=ignore)
    git(copy, "init")
    Clone(copy).commit({})
    return copy


def wheel_of(source):
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True, capture_output=True
    )
    return next(source.glob("dist/*.whl"))


def demo_steps(folder, requirement, *options):
    """As someone who has no git identity."""
    scripts = install(folder / "env", requirement)
    env = {**os.environ, "PATH": scripts + os.pathsep + os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull}
    command = ["git", "polaris", "demo", "デモ run", "--json", *options]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert (folder / "env/share/man/man1/git-polaris.1").is_file()
    return json.loads(done.stdout)["steps"], done.stderr.decode().splitlines()


@pytest.mark.slow
def test_a_copy_from_a_wheel_plays_the_night_in_two_screens(tmp_path, source):
    _, shown = demo_steps(tmp_path, wheel_of(source))
    assert len(shown) <= 100
    git(tmp_path, "clone", "デモ run/remote.git", "morning")
    use = "from shop import money, receipt; print(receipt.receipt([2, 3]), money.price(100, 'L'))"
    said = subprocess.check_output([sys.executable, "-c", use], cwd=tmp_path / "morning", text=True)
    assert said == "Paid: 5 L1.00\n"
    assert "To do" not in (tmp_path / "morning/README.md").read_text()
    assert "    before: self.assertEqual(shipping(1000), 499)" in shown
    assert "1000), 499)" in (tmp_path / "morning/tests/test_shipping.py").read_text()


@pytest.mark.slow
def test_a_copy_from_a_git_url_plays_the_long_demo(tmp_path, source):
    steps, _ = demo_steps(tmp_path, f"git+{source.as_uri()}", "--long")
    refused_at = {gate for gate in range(9) for step in steps if f"refused at gate {gate}" in step["output"]}
    assert refused_at >= {2, 3, 4, 5, 6, 7}
    assert (steps[-1]["command"], steps[-1]["exit"]) == ("git polaris verify --full", 0)
    merged = git(tmp_path / "デモ run/remote.git", "show", "main:gitledger/cli/memo.py")
    assert "A note from task-001" in merged and "A note from task-002" in merged


def test_the_demo_leaves_a_folder_with_files_in_it_alone(mac):
    assert mac.run("demo", "src", exit=2).error["code"] == "not_empty"
    assert mac.git("status", "--short") == ""
