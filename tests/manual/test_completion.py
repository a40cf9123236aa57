"""Completion: what is suggested, and that the real shells get it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import click
import pytest

from gitledger.cli.main import root
from gitledger.cli.manual import PATHS, suggest
from tests.support.tools import leave_out, program
from tests.support.world import World

GIT_COMPLETION = Path("/usr/share/bash-completion/completions/git")
TYPED = {
    "git polaris dispa": "git polaris dispatchable",
    "git-polaris unpark ": "git-polaris unpark task-003",
    "git -c color.ui=never polaris release t": "git -c color.ui=never polaris release task-002",
    "git polaris dag --format=me": "git polaris dag --format=mermaid",
    "git polaris lock task-002 src/ca": "git polaris lock task-002 src/cart.py",
}


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """One task is ready, one held and one parked. The remote is gone, so nothing can be fetched."""
    world = World(tmp_path_factory.mktemp("completion"))
    clone = world.clone("mac")
    clone.api().init()
    clone.ready_task(title="Log in\x1b[2J")
    clone.api(agent="codex").assign(clone.ready_task("src/auth.py", title="Fix: $(touch ran) `touch ran`"))
    clone.api().park(clone.ready_task(), "later")
    clone.git("remote", "set-url", "origin", world.path / "gone.git")
    return clone


def suggestions(line):
    return suggest(click.Context(root), line.split(" "))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("unl", ["unlock"]),
        ("--agent codex --json unl", ["unlock"]),
        ("help unl", ["unlock"]),
        ("policy ", ["add", "remove", "set"]),
        ("policy set lea", ["lease_seconds"]),
        ("assign --w", ["--wait"]),
        ("assign --js", ["--json"]),
        ("status ", ["task-001", "task-002", "task-003"]),
        ("status TASK-002", ["task-002"]),
        ("assign --wait 5 ", ["task-001", "task-002"]),
        ("register --depends-on task-001 task-003", ["task-003"]),
        ("register --files a b ", [PATHS]),
        ("lock task-002 a ", [PATHS]),
        ("impact task-001 --risk h", ["HIGH"]),
        ("dag --format = d", ["dot"]),
        ("dag --format =", ["text", "mermaid", "dot"]),
        ("register --title ", []),
        ("nonsense ", []),
    ],
)
def test_what_can_follow(clone, monkeypatch, line, expected):
    monkeypatch.chdir(clone.path)
    assert list(suggestions(line)) == expected


def test_a_title_cannot_act_on_the_terminal(clone, monkeypatch):
    monkeypatch.chdir(clone.path)
    assert suggestions("status ")["task-001"] == "ready: Log in\\x1b[2J"


def test_outside_a_repository_there_are_no_tasks_and_no_error(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert suggestions("status ") == {}


def after_tab(clone, home, shell, setup):
    """Type each line and a tab into an interactive shell, and have it echo what the line became."""
    if sys.platform == "win32":
        leave_out("Windows has no pty")
    keys = "".join([f"{setup}\n", *(f"{line}\t\x01echo BECAME'': \n" for line in TYPED), "echo THE''END\n"])
    ours, theirs = os.openpty()
    env = {**os.environ, "HOME": str(home), "TERM": "xterm", "COLUMNS": "200"}
    process = subprocess.Popen(
        shell, cwd=clone.path, env=env, stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True
    )
    os.close(theirs)
    seen = b""
    try:
        os.write(ours, keys.encode())
        while b"THEEND" not in seen:
            seen += os.read(ours, 4096) or pytest.fail(f"the shell ended after {seen}")
    finally:
        process.kill()
        process.wait()
        os.close(ours)
    assert not (clone.path / "ran").exists()
    return re.findall(r"BECAME: ([^\r\n]*)", seen.decode())


def test_bash(clone, tmp_path):
    if not GIT_COMPLETION.exists():
        leave_out("git's completion for bash is not installed")
    setup = f'source {GIT_COMPLETION}; eval "$(git polaris completion bash)"'
    assert after_tab(clone, tmp_path, [program("bash"), "--norc", "-i"], setup) == list(TYPED.values())


def test_zsh(clone, tmp_path):
    setup = 'bindkey -e; autoload compinit; compinit -u -D; eval "$(git polaris completion zsh)"'
    assert after_tab(clone, tmp_path, [program("zsh"), "-f", "-i"], setup) == list(TYPED.values())


def test_fish(clone, tmp_path):
    script = "; ".join(["git polaris completion fish | source", *(f"complete -C '{line}'" for line in TYPED)])
    folders = dict.fromkeys(["HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"], str(tmp_path))
    done = subprocess.run(
        [program("fish"), "-c", script], cwd=clone.path, env=os.environ | folders, capture_output=True, text=True
    )
    assert [line.split("\t")[0] for line in done.stdout.splitlines()] == [line.split()[-1] for line in TYPED.values()]
    assert not (clone.path / "ran").exists()
