"""A remote and its clones, driven as a user would drive them."""

import json
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

from tests.support import forked

PROGRAM = [sys.executable, "-m", "gitledger"]
LEDGER = "refs/polaris/ledger"
FILES = {
    ".polaris.toml": "[run]\ncheck = []\n",
    "README.md": "# Shop\n",
    "src/auth.py": "def login(user):\n    return True\n",
    "src/cart.py": "from src.auth import login\n\n\ndef total(items):\n    return sum(items)\n",
    "docs/guide.md": "# Guide\n",
}


def git(cwd, *arguments, check=True, env=None, input=None):
    """Run git and return what it printed; with `check=False`, the finished process."""
    done = subprocess.run(
        ["git", *map(str, arguments)], cwd=cwd, env={**os.environ, **(env or {})}, input=input,
        capture_output=True, encoding="utf-8", errors="replace",
    )  # fmt: skip
    if not check:
        return done
    assert done.returncode == 0, f"git {arguments}: {done.stdout}{done.stderr}"
    return done.stdout.strip()


class Reply(dict):
    """The JSON object that a command printed, with its exit code."""

    def __init__(self, exit, stdout, stderr):
        assert "Traceback" not in stderr, stderr
        assert stdout.strip(), f"exit {exit} and no JSON: {stderr}"
        super().__init__(json.loads(stdout))
        self.exit = exit
        self.stderr = stderr

    @property
    def error(self):
        return self["error"]


def finish(process):
    """Wait for a command begun with `Clone.start`."""
    stdout, stderr = process.communicate(timeout=240)
    return Reply(process.returncode, stdout, stderr)


class Clone:
    def __init__(self, path):
        self.path = Path(path)

    def git(self, *arguments, **options):
        return git(self.path, *arguments, **options)

    def write(self, files):
        for name, content in files.items():
            path = self.path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def commit(self, files, message="Change"):
        self.write(files)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--message", message)
        return self.git("rev-parse", "HEAD")

    def start(self, *arguments, env=None, program=PROGRAM):
        return subprocess.Popen(
            [*program, "--json", *map(str, arguments)], cwd=self.path, env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8",
        )  # fmt: skip

    def run(self, *arguments, exit=0, **options):
        """Run the command with `--json` in a real process. `exit=None` accepts any exit code."""
        done = self.text("--json", *arguments, **options)
        reply = Reply(done.returncode, done.stdout, done.stderr)
        assert exit is None or reply.exit == exit, f"exit {reply.exit}: {reply} {reply.stderr}"
        return reply

    def text(self, *arguments, env=None, input="", program=PROGRAM):
        """Run the command as a person would, and return the finished process."""
        words, env = list(map(str, arguments)), {**os.environ, **(env or {})}
        if program is PROGRAM and forked.can_run(env):
            return forked.run(words, self.path, env, input)
        return subprocess.run(
            [*program, *words], cwd=self.path, env=env, input=input, capture_output=True, encoding="utf-8"
        )

    def api(self, **who):
        """The same operations in this process: several times faster, so use it to set a scene."""
        from gitledger import Polaris

        return Polaris(self.path, **who)

    def init_format(self, version, **options):
        """Start the ledger in an older format, and return the clone."""
        with writing_format(version):
            self.api().init(**options)
        return self

    def ready_task(self, *files, title="Work", risk="LOW", **fields):
        """Register a task that has passed gate 3, and return its id."""
        from gitledger.api.drafts import Draft

        draft = Draft(title=title, description="What to do.", files=files, risk=risk, **fields)
        return self.api().register_many([draft])[0].id

    def start_task(self, *files, agent="codex"):
        """Register and claim a task, check out its new branch, and return the task."""
        polaris = self.api(agent=agent)
        task = polaris.assign(self.ready_task(*files))
        task = polaris.branch(task.id, f"feature/issue-{task.issue}-work")
        self.git("switch", "--quiet", "--create", task.branch, "--no-track", "origin/main")
        return task


def writing_format(version):
    """Sets a scene on an older ledger: for a while, this process takes that format for the newest."""
    return mock.patch("gitledger.format.versions.NEWEST", version)


class World:
    """A bare remote that holds a small project on `main`."""

    def __init__(self, path, files=FILES):
        self.path = Path(path)
        self.remote = self.path / "remote.git"
        git(self.path, "init", "--quiet", "--bare", self.remote)
        git(self.path, "init", "--quiet", "seed")
        seed = Clone(self.path / "seed")
        seed.commit(files, "Start")
        seed.git("push", "--quiet", self.remote, "main")

    @classmethod
    def existing(cls, path):
        world = cls.__new__(cls)
        world.path, world.remote = path, path / "remote.git"
        return world

    def clone(self, name, *options, url=None):
        git(self.path, "clone", "--quiet", *options, url or self.remote, name)
        return Clone(self.path / name)

    def git(self, *arguments, **options):
        """Run git in the remote."""
        return git(self.remote, *arguments, **options)

    def tip(self):
        return self.git("rev-parse", LEDGER)

    def hook(self, name, script):
        """Give the remote a hook, written in sh."""
        path = self.remote / "hooks" / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/sh\n{script}\n", newline="\n")
        path.chmod(0o755)
        return path
