"""A short night under faults. `python -m tests.bench.night` is the long one."""

import sys

import pytest

from tests.bench.night import Night


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it measures with GNU du")
def test_each_task_lands_once_and_leaves_no_ref_behind(tmp_path):
    night = Night(tmp_path, 6, workers=2, jobs=2, fault_every=2, lease=10)
    night.go(steps=1)

    assert night.violations() == {"lost": [], "doubled": [], "parked": [], "overwritten": [], "verify": []}
    assert night.injected.total() == 3
    for each in (night.world, *night.clones):
        assert "feature/" not in each.git("for-each-ref", "refs/heads", "refs/remotes")
