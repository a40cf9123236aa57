import json
import subprocess

import pytest

from tests.format import corpus


@pytest.mark.slow
def test_the_golden_refusals_of_format_1_are_the_first_releases_own(release):
    judged = json.loads(subprocess.check_output([release[0], "-P", corpus.__file__]))
    assert judged == {"rules": "gitledger.rules.apply", "wrong": []}
