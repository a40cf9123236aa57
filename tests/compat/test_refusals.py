import json
import subprocess
from pathlib import Path

import pytest

from tests.format import corpus
from tests.support.installs import RELEASES


@pytest.mark.slow
@pytest.mark.xdist_group("release")
@pytest.mark.parametrize("version", RELEASES)
def test_the_golden_refusals_of_a_format_are_its_releases_own(release, version):
    python = release(version)[0]
    judged = json.loads(subprocess.check_output([python, "-P", corpus.__file__, str(version)]))
    assert Path(judged["rules"]).is_relative_to(Path(python).parents[1])
    assert judged["wrong"] == []
