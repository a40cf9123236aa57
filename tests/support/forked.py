"""The command in a process of its own, forked from one that has imported the package.

Importing is two thirds of what a command costs, and the tests run thousands. `Clone.start`, hooks, agents and the
manual's examples still start a new Python.
"""

import contextlib
import multiprocessing
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from gitledger.__main__ import main

_READ_AT_THE_START = ("PYTHON", "LANG", "LC_", "SSL_")
_PRELOADED = [
    __name__, "gitledger.cli.boundary", "gitledger.cli.claims", "gitledger.cli.delivery", "gitledger.cli.planning",
    "gitledger.cli.queries", "gitledger.cli.runner", "gitledger.api.polaris", "gitledger.api.delivery",
    "gitledger.api.planning", "gitledger.ledger.replay", "gitledger.runner", "gitledger.reading",
    "gitledger.forge.github.forge", "pydantic.type_adapter", "pygit2", "psutil", "pytest",
]  # fmt: skip
_LONGEST_SECONDS = 240


def _start_up_variables(env):
    return {name: value for name, value in env.items() if name.startswith(_READ_AT_THE_START)}


_USUAL = _start_up_variables(os.environ)
_USUAL.pop("PYTHONDONTWRITEBYTECODE", None)


def can_run(env):
    """Benchmarks must pay for the imports. Threads that wait for such processes take each other's exit status."""
    is_a_test = "PYTEST_CURRENT_TEST" in env and threading.current_thread() is threading.main_thread()
    return is_a_test and sys.platform == "linux" and _start_up_variables(env) == _USUAL


def run(arguments, cwd, env, input=""):
    """As `subprocess.run` with text."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED)
    with contextlib.ExitStack() as stack:
        streams = [Path(stack.enter_context(tempfile.NamedTemporaryFile()).name) for _ in range(3)]
        streams[0].write_text(input, encoding="utf-8")
        process = context.Process(target=_be_the_command, args=(arguments, cwd, env, streams))
        process.start()
        stack.callback(process.kill)
        process.join(_LONGEST_SECONDS)
        assert process.exitcode is not None, f"{arguments} did not end"
        printed = [path.read_text(encoding="utf-8") for path in streams[1:]]
    return subprocess.CompletedProcess(arguments, process.exitcode, *printed)


def _be_the_command(arguments, cwd, env, streams):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    tempfile.tempdir = None
    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_RDWR | os.O_APPEND), number)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    sys.argv = ["git-polaris", *arguments]
    main()
