from functools import cache

import pytest

from tests.support.installs import RELEASES, NoHistory, install_release
from tests.support.tools import leave_out


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """Gives the words that start the release which wrote a format."""

    @cache
    def program(version):
        try:
            return install_release(tmp_path_factory.mktemp("release"), RELEASES[version])
        except NoHistory as error:
            leave_out(str(error))

    return program
