"""What surrounds a clone: its files, its PATH, its clock and its network."""

import os
import shutil
import time
from contextlib import contextmanager
from unittest import mock

from tests.support.world import Clone


@contextmanager
def clock_off_by(seconds):
    real = time.time
    with mock.patch("time.time", lambda: real() + seconds):
        yield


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
