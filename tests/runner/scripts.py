"""Scripted agents, checks and reviewers: a few lines of Python each."""

import json
import shlex
import sys
from pathlib import Path

PRELUDE = """\
import json, os, subprocess, sys, time
from pathlib import Path
env, given = os.environ, sys.stdin.read()
task, round = env["POLARIS_TASK"], int(env["POLARIS_ROUND"])
outside = Path({folder!r})
with open(outside / {name!r}, "a") as calls:
    print(json.dumps({{"given": given, "cwd": os.getcwd(), "env": dict(env), "pid": os.getpid()}}), file=calls)
def git(*words):
    return subprocess.run(["git", *words], check=True, capture_output=True, text=True).stdout
def edit(path="src/auth.py", text=None):
    with open(path, "a") as file:
        file.write(text or f"# {{task}}, round {{round}}\\n")
def signal(name):
    (outside / name).touch()
def wait_for(name):
    deadline = time.monotonic() + 200
    while not (outside / name).exists():
        assert time.monotonic() < deadline
        time.sleep(0.05)
"""


class Script(list):
    """A command's words. Each call of it is noted."""

    def __init__(self, folder, name, body):
        self._calls = Path(folder) / f"{name}.calls"
        path = Path(folder) / f"{name}.py"
        path.write_text(PRELUDE.format(folder=str(folder), name=self._calls.name) + body)
        super().__init__([sys.executable, "-I", "-S", str(path)])

    @property
    def line(self):
        return shlex.join(self)

    @property
    def calls(self):
        text = self._calls.read_text() if self._calls.exists() else ""
        return [json.loads(line) for line in text.split("\n")[:-1]]
