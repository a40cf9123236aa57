"""Loosening a rule of a format fails here. The golden history shows the other side: what must still be accepted."""

import pytest

from gitledger.format.versions import NEWEST
from tests.format import corpus

SCENES = {version: corpus.scenes_of(version) for version in range(1, NEWEST + 1)}


@pytest.mark.parametrize(("version", "scene"), [(version, name) for version in SCENES for name in SCENES[version]])
def test_each_format_refuses_what_it_always_has(version, scene):
    assert corpus.misjudged(SCENES[version], scene, version) == []
