"""A clone with two worktrees, in one of which an agent is guarded."""

import os
import shutil
import subprocess

from gitledger.guard import Guard
from tests.support.world import Clone, World

PLACES = ("linked", "main")


def build_template(path):
    World(path).clone("main")
    shutil.rmtree(path / "seed")
    for hooks in (path / "remote.git/hooks", path / "main/.git/hooks"):
        shutil.rmtree(hooks, ignore_errors=True)
        hooks.mkdir()
    main = Clone(path / "main")
    main.git("remote", "set-url", "origin", "../remote.git")
    main.commit({"CHANGES.md": "# Changes\n"}, "Second")
    main.git("tag", "v0")
    main.git("branch", "spare")
    main.git("push", "--quiet", "origin", "main")


class Scene:
    """`here` is the agent's worktree, on `branch`. `there` is a person's: the main checkout, or the linked one."""

    def __init__(self, template, path, place="linked"):
        shutil.copytree(template, path, dirs_exist_ok=True)
        self.path = path
        self.remote = Clone(path / "remote.git")
        self.main = Clone(path / "main")
        self.git_dir = self.main.path / ".git"
        linked = self.add_worktree("work")
        self.here, self.there = (linked, self.main) if place == "linked" else (self.main, linked)
        self.branch, self.other_branch = ("work", "main") if place == "linked" else ("main", "work")
        self.guard = Guard(self.here.path)
        self.run = None

    def add_worktree(self, name, *options):
        self.main.git("worktree", "add", "--quiet", "-b", name, self.path / name, *options)
        return Clone(self.path / name)

    def begin(self):
        self.run = self.guard.begin()

    def end(self, **options):
        return self.guard.end(self.run, **options)

    def agent(self, script):
        """Run a shell script as the agent."""
        return self._sh(script, self.here.path, self.run.environment())

    def person(self, script):
        """Run one in the other worktree, untraced."""
        return self._sh(script, self.there.path, os.environ)

    def runner_commit(self, message):
        return self.guard.commit(self.run, message, allow_empty=True)

    def _sh(self, script, cwd, env):
        paths = {"HERE": self.here.path, "THERE": self.there.path, "COMMON": self.git_dir, "TMP": self.path}
        names = {name: path.as_posix() for name, path in paths.items()}
        names |= {"MINE": self.branch, "THEIRS": self.other_branch}
        done = subprocess.run(["sh", "-ec", script], cwd=cwd, env={**env, **names}, capture_output=True, text=True)
        assert done.returncode == 0, f"{script}: {done.stdout}{done.stderr}"
        return done.stdout.strip()
