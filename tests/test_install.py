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


@pytest.mark.parametrize("requirement", [wheel_of, lambda source: f"git+{source.as_uri()}"], ids=["wheel", "git"])
def test_an_installed_copy_runs_the_demo_with_no_git_identity(tmp_path, source, requirement):
    scripts = install(tmp_path / "env", requirement(source))
    env = {**os.environ, "PATH": scripts + os.pathsep + os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull}
    done = subprocess.run(["git", "polaris", "demo", "デモ run", "--json"], cwd=tmp_path, env=env, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    steps = json.loads(done.stdout)["steps"]
    refused_at = {gate for gate in range(9) for step in steps if f"refused at gate {gate}" in step["output"]}
    assert refused_at >= {2, 3, 4, 5, 6, 7}
    assert (steps[-1]["command"], steps[-1]["exit"]) == ("git polaris verify --full", 0)
    merged = git(tmp_path / "デモ run/remote.git", "show", "main:gitledger/cli/graphs.py")
    assert "A note from task-001" in merged and "A note from task-002" in merged
    assert (tmp_path / "env/share/man/man1/git-polaris.1").is_file()


def test_the_demo_leaves_a_folder_with_files_in_it_alone(mac):
    assert mac.run("demo", "src", exit=2).error["code"] == "not_empty"
    assert mac.git("status", "--short") == ""
