"""Scenes that hundreds of tests begin with, made once by the real commands and then copied."""

import json
import os
import shutil
import time
from pathlib import Path

from tests.support.world import Clone, World


class Templates:
    def __init__(self, folder):
        self._plain, self._started = folder / "plain", folder / "started"
        self._plain.mkdir()
        World(self._plain)
        _copy(self._plain / "remote.git", self._started / "remote.git")
        start_ledger(World.existing(self._started))
        self._environment = _settings_in_environment()
        self._remote = _contents(self._plain / "remote.git")

    def world(self, path):
        _copy(self._plain / "remote.git", path / "remote.git")
        return World.existing(path)

    def mac(self, world):
        """What `start_ledger` gives. If an earlier fixture has changed the scene, it is really run."""
        if _contents(world.remote) != self._remote or _settings_in_environment() != self._environment:
            return start_ledger(world)
        for name in ("remote.git", "mac"):
            _copy(self._started / name, world.path / name)
        clone = Clone(world.path / "mac")
        clone.git("remote", "set-url", "origin", world.remote)
        clone.git("update-index", "--refresh")
        (clone.path / ".git/polaris/default/contact.json").write_text(json.dumps({"at": time.time()}))
        return clone


def start_ledger(world):
    clone = world.clone("mac")
    clone.git("config", "polaris.node", "mac")
    clone.api().init()
    return clone


def _copy(source, target):
    def copy_file(old, new):
        # Git's objects are read-only, and one that is there already is the same.
        if not os.path.exists(new) or os.access(new, os.W_OK):
            shutil.copy(old, new)

    shutil.copytree(source, target, copy_function=copy_file, dirs_exist_ok=True)


def _contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def _settings_in_environment():
    return {name: value for name, value in os.environ.items() if name.startswith(("GIT_", "POLARIS_"))}
