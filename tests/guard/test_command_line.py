import os
import signal
import subprocess
import sys

import pytest

from gitledger.system.process import is_running
from tests.support.tools import leave_out
from tests.support.world import PROGRAM, finish


def posix_only():
    if sys.platform == "win32":
        leave_out("Windows has no POSIX signals")


def test_a_runner_begins_commits_checks_and_ends(scene):
    begun = scene.here.run("guard", "begin")
    assert begun["run"] not in str(begun["env"])
    assert "GIT_DIR" in begun["unset"]
    scene.here.write({"new.py": "pass\n"})

    made = scene.here.run("guard", "commit", "--run", begun["run"], "-m", "Start", "-m", "Why.", "--all")
    scene.there.run("guard", "commit", "--run", begun["run"], "-m", "Wait", "--allow-empty")
    scene.here.git("commit", "--allow-empty", "--message", "Mine", env=begun["env"])

    assert (made["effect_dispatched"], made["commit"]) == (True, scene.here.git("rev-parse", "HEAD^"))
    assert scene.here.run("guard", "check", begun["run"], exit=1)["fields"] == ["HEAD"]
    ended = scene.there.run("guard", "end", begun["run"], "--allow-commits")
    assert (ended["ok"], ended["fields"], ended["changes"]) == (True, [], [])
    assert scene.here.run("guard", "end", begun["run"], exit=2).error["code"] == "run_ended"


@pytest.mark.parametrize("damage", ["git config core.bare true", 'echo "[oops" >> .git/config'])
def test_end_and_run_report_when_the_damage_breaks_git(scene, damage):
    run = scene.main.run("guard", "begin")["run"]

    ran = scene.main.run("guard", "run", "--", "sh", "-c", damage, exit=1)
    ended = scene.main.run("guard", "end", run, exit=1)

    assert ran["fields"] == ended["fields"] == ["local-config"]
    assert ran["child"] == {"exit_code": 0, "signal": None}
    assert ended.error["code"] == "git_state_changed"


def test_a_finding_reads_as_what_by_and_undo_and_cannot_act_on_the_terminal(scene):
    done = scene.here.text("guard", "run", "git", "config", "a.\x1b[2J.key", "private")

    assert (done.returncode, done.stdout) == (1, "")
    what, by, undo, refusal, _ = done.stderr.splitlines()
    assert what.startswith("local-config: a.\\x1b[2J.key was added")
    assert by.startswith("  by:   git config ")
    assert "--unset-all" in undo
    assert refusal.startswith("refused: the git state changed (local-config)")
    assert "private" not in done.stderr and "\x1b" not in done.stderr


def test_input_and_output_are_the_childs_and_its_status_is_kept_apart(scene):
    done = scene.here.text("guard", "run", "--", "sh", "-c", 'cat; echo "$0" >&2; exit 7', "--json", input="hello\n")

    assert (done.returncode, done.stdout) == (0, "hello\n")
    assert done.stderr.splitlines()[:2] == ["--json", "the command exited with status 7"]


def test_under_json_the_childs_output_goes_to_standard_error(scene):
    reply = scene.here.run("guard", "run", "--", "sh", "-c", "echo hello; exit 1")

    assert (reply["fields"], reply["child"]["exit_code"], reply.stderr) == ([], 1, "hello\n")


def test_a_command_that_cannot_start_leaves_no_run_behind(scene):
    reply = scene.here.run("guard", "run", "--", "no-such-agent", exit=2)

    assert reply.error["code"] == "cannot_start"
    assert not list((scene.git_dir / "polaris/guard/runs").iterdir())


def test_a_git_dir_that_leaked_into_the_guard_does_not_choose_the_worktree(scene):
    script = "git rev-parse --abbrev-ref HEAD; git commit -q --allow-empty -m Mine"

    reply = scene.here.run("guard", "run", "--", "sh", "-c", script, env={"GIT_DIR": str(scene.git_dir)}, exit=1)

    assert (reply.stderr, reply["fields"]) == ("work\n", ["HEAD"])


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGHUP"])
def test_a_signal_reaches_the_childs_tree_and_the_verdict_still_comes(scene, name):
    posix_only()
    number = getattr(signal, name)
    # A test run that was started in the background would hand down an ignored signal.
    before = signal.signal(number, signal.SIG_DFL)
    guard = scene.here.start("guard", "run", "--", "sh", "-c", "git tag v1; sleep 120 & echo $!; wait")
    signal.signal(number, before)
    sleeper = int(guard.stderr.readline())

    guard.send_signal(number)
    reply = finish(guard)

    assert (reply.exit, reply["fields"], reply["child"]) == (1, ["tags"], {"exit_code": None, "signal": name})
    assert not is_running(sleeper)


def test_the_child_keeps_the_terminal_and_gets_one_interrupt_for_one_ctrl_c(scene):
    posix_only()
    agent = (
        "import signal, time\n"
        "seen = []\n"
        "signal.signal(signal.SIGINT, lambda *_: seen.append(1))\n"
        "print('heard', open('/dev/tty').readline(), flush=True)\n"
        "while not seen: time.sleep(0.02)\n"
        "time.sleep(0.5); print('interrupts', len(seen))"
    )
    login = (
        "import fcntl, os, signal, sys, termios; fcntl.ioctl(0, termios.TIOCSCTTY, 0);"
        "signal.signal(signal.SIGINT, signal.SIG_DFL); os.execv(sys.argv[1], sys.argv[1:])"
    )
    keyboard, terminal = os.openpty()
    guard = subprocess.Popen(
        [sys.executable, "-c", login, *PROGRAM, "guard", "run", "--", sys.executable, "-c", agent],
        cwd=scene.here.path, stdin=terminal, stdout=subprocess.PIPE, text=True, start_new_session=True,
    )  # fmt: skip
    os.write(keyboard, b"yes\n")
    assert guard.stdout.readline() == "heard yes\n"

    os.write(keyboard, b"\x03")

    assert (guard.stdout.read().strip(), guard.wait()) == ("interrupts 1", 0)
    os.close(keyboard)
    os.close(terminal)
