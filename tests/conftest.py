import fnmatch
import gc
import json
import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from gitledger.agents.presets import PRESETS
from tests.support.templates import Templates
from tests.support.world import Clone, git

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

GIT_CONFIG = """\
[user]
    name = Tester
    email = tester@example.com
[init]
    defaultBranch = main
[gc]
    auto = 0
[maintenance]
    auto = false
[receive]
    autoGc = false
[pack]
    threads = 1
[core]
    fsync = none
"""


def pytest_collection_finish():
    # Otherwise every full garbage collection walks all the tests and all that they import.
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def isolated_from_the_user(tmp_path_factory):
    """No test sees the user's git config, identity or tokens, and `git polaris` is the one under test."""
    config = tmp_path_factory.mktemp("home") / "gitconfig"
    # Scripted agents and checks talk to their tests through files. `tests/sandbox` takes this grant away.
    grant = json.dumps(tmp_path_factory.getbasetemp().as_posix())
    config.write_text(f'{GIT_CONFIG}[polaris "sandbox"]\n    write = {grant}\n')
    # Git's own template, without the dozen sample hooks that each of thousands of repositories would get.
    template = config.with_name("template")
    (template / "hooks").mkdir(parents=True)
    (template / "info").mkdir()
    (template / "info/exclude").touch()
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            is_the_users = name.startswith(("GIT_", "GH_", "GITHUB_", "POLARIS_", "SSH_", "CLAUDE_", "CODEX_"))
            if is_the_users and not name.startswith("POLARIS_TEST_"):
                patch.delenv(name)
        # A stand-in that is called `claude` would be lent the user's own settings, login and keys.
        for needs in (agent.needs for agent in PRESETS.values()):
            for name in [name for glob in needs.variables for name in fnmatch.filter(os.environ, glob)]:
                patch.delenv(name, raising=False)
            for folder in needs.folders:
                patch.setenv(folder.variable, str(config.with_name(folder.variable.lower())))
        patch.setenv("GIT_CONFIG_GLOBAL", str(config))
        patch.setenv("GIT_TEMPLATE_DIR", str(template))
        patch.setenv("GIT_CONFIG_NOSYSTEM", "1")
        # Without bytecode, each of the thousands of commands would compile the package again.
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        patch.setenv("GH_CONFIG_DIR", str(config.parent))
        patch.setenv("NO_PROXY", "127.0.0.1,localhost")
        patch.setenv("no_proxy", "127.0.0.1,localhost")
        if ref_format := os.environ.get("POLARIS_TEST_REF_FORMAT"):
            patch.setenv("GIT_DEFAULT_REF_FORMAT", ref_format)
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        yield


@pytest.fixture(scope="session")
def templates(isolated_from_the_user, tmp_path_factory):
    return Templates(tmp_path_factory.mktemp("templates"))


@pytest.fixture
def world(templates, tmp_path):
    return templates.world(tmp_path)


@pytest.fixture
def mac(templates, world):
    """A clone in which the ledger was started."""
    return templates.mac(world)


@pytest.fixture
def linux(world, mac):
    """A second clone, which has not yet seen the ledger."""
    clone = world.clone("linux")
    clone.git("config", "polaris.node", "linux")
    return clone


@pytest.fixture
def library(mac, tmp_path):
    """A repository beside the remote, which the base has as its submodule `lib`."""
    git(tmp_path, "init", "--quiet", "library")
    found = Clone(tmp_path / "library")
    found.commit({"f.txt": "old\n"})
    mac.git("-c", "protocol.file.allow=always", "submodule", "add", "../library", "lib")
    mac.git("commit", "--message", "Add the library")
    mac.git("push")
    return found
