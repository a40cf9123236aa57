import pytest

from tests.support.installs import NoHistory, install_release
from tests.support.tools import leave_out


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """The words that start the first release."""
    try:
        return install_release(tmp_path_factory.mktemp("release"))
    except NoHistory as error:
        leave_out(str(error))
