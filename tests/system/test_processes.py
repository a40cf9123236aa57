"""Locks, time limits and the keeper. These need no git, so they can run under Wine."""

import subprocess
import sys
import time

import pytest

from gitledger.sandbox.keeper import KeptChild
from gitledger.system.filelock import FileLock, is_held
from gitledger.system.process import is_running, run

COUNTER = """
import sys
from pathlib import Path
from gitledger.system.filelock import locked
from gitledger.system.files import read_note, write_note
count = Path(sys.argv[1], "count.json")
for _ in range(50):
    with locked(count.with_name("lock"), 120):
        write_note(count, {"n": read_note(count).get("n", 0) + 1})
"""
HOLDER = """
import sys
from pathlib import Path
from gitledger.system.filelock import locked
with locked(Path(sys.argv[1]), 120):
    print(flush=True)
    input()
"""
SLEEPER = "import os, time; print(os.getpid(), flush=True); time.sleep(120)"


def test_a_lock_lets_one_process_in_at_a_time(tmp_path):
    counters = [subprocess.Popen([sys.executable, "-c", COUNTER, tmp_path]) for _ in range(3)]

    assert [each.wait() for each in counters] == [0, 0, 0]
    assert "150" in (tmp_path / "count.json").read_text()


def test_a_lock_is_free_when_its_holder_is_killed(tmp_path):
    lock, pipe = FileLock(tmp_path / "lock"), subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", HOLDER, lock.path], stdin=pipe, stdout=pipe) as holder:
        holder.stdout.readline()
        assert is_held(lock.path)
        assert not lock.try_acquire()
        holder.kill()

    assert lock.try_acquire()
    lock.release()


def test_a_program_is_ended_at_its_time_limit():
    assert run([sys.executable, "-c", SLEEPER], timeout=0.1).timed_out


def test_the_keeper_passes_on_a_status(tmp_path):
    with KeptChild([sys.executable, "-c", "raise SystemExit(7)"], tmp_path, lambda: 2.0**40) as child:
        while (status := child.wait(0.1)) is None:
            pass

    assert (status, child.is_overdue) == (7, False)


@pytest.mark.timeout(60)
def test_the_keeper_ends_a_command_whose_time_is_up(tmp_path):
    until, log = 2.0**40, tmp_path / "log"
    with log.open("w") as out, KeptChild([sys.executable, "-c", SLEEPER], tmp_path, lambda: until, stdout=out) as child:
        while not log.read_text().strip():
            time.sleep(0.02)
        until = 0.0
        while child.wait(0.1) is None:
            pass

    assert child.is_overdue
    assert not is_running(int(log.read_text()))
