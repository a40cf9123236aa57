"""What the documentation of Windows and macOS describes, acted out at the call to the system."""

import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from gitledger.git.command import run_git
from gitledger.sandbox import child as supervise
from gitledger.system import filelock, files, process, process_tree
from tests.support.network import script
from tests.system.test_supervise import SLEEPER, numbers_in, python


def act_as(monkeypatch, platform, module):
    monkeypatch.setattr(module, "sys", SimpleNamespace(platform=platform))


def test_a_committed_git_is_not_run(tmp_path, monkeypatch):
    for name in ("git", "git.exe"):
        script(tmp_path / name, "echo committed")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.pathsep.join([".", "", os.environ["PATH"]]))

    assert run_git(["version"], cwd=tmp_path).text.startswith("git version")


def test_windows_finds_a_program_by_its_ending_and_never_in_the_current_folder(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    for name in ("bin/agent", "bin/agent.cmd", "agent.exe", "other.exe"):
        script(tmp_path / name, "")
    monkeypatch.chdir(tmp_path)
    act_as(monkeypatch, "win32", process)
    env = {"PATH": str(tmp_path / "bin")}

    assert process.on_path("agent", env) == str(tmp_path / "bin/agent.cmd")
    with pytest.raises(FileNotFoundError):
        process.on_path("other", env)


@pytest.mark.parametrize("step", [filelock.is_held, lambda path: not filelock.FileLock(path).try_acquire()])
def test_a_lock_that_its_holder_is_deleting_is_opened_a_moment_later(tmp_path, monkeypatch, step):
    faults, real_open = [PermissionError()] * 2, os.open

    def refusing(*arguments, **options):
        if faults:
            raise faults.pop()
        return real_open(*arguments, **options)

    act_as(monkeypatch, "win32", files)
    monkeypatch.setattr(os, "open", refusing)

    assert (step(tmp_path / "lock"), faults) == (False, [])


def test_without_a_console_the_child_is_ended_all_the_same(monkeypatch):
    def no_console(*_):
        raise SystemError("returned a result with an exception set")

    with supervise.Child(python("time.sleep(120)")) as child:
        act_as(monkeypatch, "win32", supervise)
        monkeypatch.setattr(signal, "CTRL_BREAK_EVENT", 1, raising=False)
        monkeypatch.setattr(subprocess.Popen, "send_signal", no_console)

        assert child.stop() != 0


def test_a_daemon_whose_environment_is_hidden_is_remembered(tmp_path, monkeypatch):
    act_as(monkeypatch, "win32" if sys.platform == "win32" else "darwin", process_tree)
    monkeypatch.setattr(psutil.Process, "environ", lambda _: {})
    command = python(f"print(subprocess.Popen({SLEEPER}, start_new_session=True).pid, flush=True); time.sleep(120)")
    with (tmp_path / "log").open("w") as log, supervise.Child(command, stdout=log) as child:
        (daemon,) = numbers_in(tmp_path / "log", 1)
        child.wait(0)
        os.kill(child.pid, signal.SIGTERM)
        child.finish()

        child.stop()

    assert not process.is_running(daemon)
