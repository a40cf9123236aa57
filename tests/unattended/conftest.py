import pytest

from tests.runner.conftest import run, script, signalled, work_off  # noqa: F401
from tests.unattended.scene import PROJECT


@pytest.fixture
def fleet(mac):
    """A clone whose project has one much-used function, with the policy of `init --unattended`."""
    mac.commit(PROJECT, "Grow")
    mac.git("push", "--quiet", "origin", "main")
    mac.api().init(unattended=True)
    return mac
