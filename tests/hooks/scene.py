"""A clone with the hooks installed, and the ways in which a commit or a push can end."""

import os
import shutil
import time
from contextlib import contextmanager
from unittest import mock

from gitledger.git.repository import Repository
from gitledger.hooks.installation import Installation
from tests.support.world import Clone

HOLDER = ("src/auth.py", "task-001", "claude@linux")


def installation(clone, **options):
    return Installation(Repository(clone.path), **options)


def try_commit(clone, files, *options, env=None, message="Change"):
    clone.write(files)
    clone.git("add", "--all")
    return clone.git("commit", "--quiet", "--message", message, *options, check=False, env=env)


def sneak(clone, files):
    """Commit past the hook."""
    passes(try_commit(clone, files, "--no-verify"))
    return clone.git("rev-parse", "HEAD")


def push(clone, *arguments, env=None):
    return clone.git("push", "--quiet", *(arguments or ("origin", "HEAD")), check=False, env=env)


def passes(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def refused(done, *words):
    said = done.stdout + done.stderr
    assert done.returncode != 0, f"it passed: {said}"
    assert "Traceback" not in said and "next: " in said, said
    for word in words:
        assert word in said, said
    return said


def hold(clone, *files, agent="claude"):
    """Claim paths for another task, without leaving the current branch."""
    return clone.api(agent=agent).assign(clone.ready_task(*files))


@contextmanager
def clock_off_by(seconds):
    real = time.time
    with mock.patch("time.time", lambda: real() + seconds):
        yield


def is_stale(clone, task):
    return next(lock.stale for lock in clone.api().locks() if lock.task == task.id)


def unplug(clone):
    clone.git("remote", "set-url", "origin", clone.path.parent / "nowhere.git")


def without_the_program():
    """The environment of an editor's git."""
    folders = [each for each in os.environ["PATH"].split(os.pathsep) if not shutil.which("git-polaris", path=each)]
    return {"PATH": os.pathsep.join(folders)}


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    path.chmod(0o755)
    return path


def files_under(*folders):
    """Each file's bytes and mode, and each link's target."""
    return {
        path: os.readlink(path) if path.is_symlink() else (path.read_bytes(), path.stat().st_mode)
        for folder in folders
        for path in folder.rglob("*")
        if path.is_symlink() or path.is_file()
    }


def worktree(clone, name, *options):
    clone.git("worktree", "add", "--quiet", *options[:-1], clone.path.parent / name, options[-1])
    return Clone(clone.path.parent / name)


def states(clone, **options):
    return {hook.name: hook.state for hook in installation(clone, **options).status().hooks}
