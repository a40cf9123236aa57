import pytest

from tests.support.installs import NoHistory, install_release
from tests.support.tools import leave_out
from tests.support.world import Clone


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """The words that start the first release."""
    try:
        return install_release(tmp_path_factory.mktemp("release"))
    except NoHistory as error:
        leave_out(str(error))


@pytest.fixture
def old(world, release):
    """A machine that has the release, and started the ledger with it."""
    clone = ReleasedClone(world.clone("old").path, release)
    clone.git("config", "polaris.node", "old")
    clone.run("init")
    return clone


@pytest.fixture
def new(world, old):
    """A machine that has this checkout's program."""
    clone = world.clone("new")
    clone.git("config", "polaris.node", "new")
    return clone


class ReleasedClone(Clone):
    """Its commands are the release's. `api()` and `updated` are this checkout's program in the same clone."""

    def __init__(self, path, program):
        super().__init__(path)
        self.program, self.updated = program, Clone(path)

    def start(self, *arguments, **options):
        return super().start(*arguments, program=self.program, **options)
