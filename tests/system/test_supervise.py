import signal
import subprocess
import sys
import time

import pytest

from gitledger.errors import InputError
from gitledger.sandbox.child import Child
from gitledger.system.process import is_running

SLEEPER = "[sys.executable, '-c', 'import time; time.sleep(120)']"


def python(source):
    return [sys.executable, "-c", f"import os, signal, subprocess, sys, time\n{source}"]


def numbers_in(log, wanted):
    """Wait until the child has printed that many process ids."""
    while len(words := log.read_text().split()) < wanted:
        time.sleep(0.02)
    return [int(word) for word in words]


def test_input_comes_from_a_file_and_output_goes_to_a_log(tmp_path):
    (tmp_path / "context").write_text("do this")
    command = python("print(sys.stdin.read(), flush=True); print('oh', file=sys.stderr); sys.exit(7)")

    with (
        (tmp_path / "context").open() as context,
        (tmp_path / "log").open("w") as log,
        Child(command, stdin=context, stdout=log, stderr=subprocess.STDOUT) as child,
    ):
        assert child.finish() == child.wait(0) == 7

    assert (tmp_path / "log").read_text() == "do this\noh\n"


def test_stopping_ends_descendants_that_left_the_group_and_spares_strangers(tmp_path):
    orphan = f"import subprocess, sys; print(subprocess.Popen({SLEEPER}, start_new_session=True).pid)"
    command = python(
        "signal.signal(signal.SIGTERM, signal.SIG_IGN)\n"
        f"print(subprocess.Popen({SLEEPER}, start_new_session=True).pid, flush=True)\n"
        f"subprocess.run([sys.executable, '-c', {orphan!r}])\n"
        "print(os.getpid(), flush=True); time.sleep(120)"
    )
    with (
        (tmp_path / "log").open("w") as log,
        Child(python("time.sleep(120)")) as stranger,
        Child(command, stdout=log) as child,
    ):
        tree = numbers_in(tmp_path / "log", 3)
        assert child.wait(0.01) is None

        assert child.stop(grace=0.1) != 0

        assert not any(map(is_running, tree))
        assert stranger.wait(0) is None
    assert not is_running(stranger.pid)


def test_stopping_asks_first(tmp_path):
    request = "SIGBREAK" if hasattr(signal, "SIGBREAK") else "SIGTERM"
    command = python(
        f"signal.signal(signal.{request}, lambda *_: sys.exit(5)); print(1, flush=True)\n"
        "for _ in range(1200): time.sleep(0.1)"
    )
    with (tmp_path / "log").open("w") as log, Child(command, stdout=log) as child:
        numbers_in(tmp_path / "log", 1)

        assert child.stop(grace=60) == 5


def test_what_an_ended_child_left_behind_can_be_stopped(tmp_path):
    command = python(f"print(subprocess.Popen({SLEEPER}).pid)")
    with (tmp_path / "log").open("w") as log, Child(command, stdout=log) as child:
        child.finish()
        (left,) = numbers_in(tmp_path / "log", 1)
        assert is_running(left)

        assert child.stop() == 0

    assert not is_running(left)


@pytest.mark.parametrize("command", [[], ["no-such-agent"], ["."], ["a\0b"]])
def test_a_command_that_cannot_start_is_an_input_error(command):
    handler = signal.getsignal(signal.SIGINT)

    with pytest.raises(InputError), Child(command, foreground=True):
        pass

    assert signal.getsignal(signal.SIGINT) is handler
