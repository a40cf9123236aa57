import re
from pathlib import Path

import pytest

from tests.guard.cases import CASES, score
from tests.guard.scene import Scene

TURNS = [
    pytest.param(case, place, id=re.sub(r"\W+", "-", f"{case.title} in {place}").strip("-"))
    for cases in CASES.values()
    for case in cases
    for place in case.places
]


@pytest.mark.parametrize(("case", "place"), TURNS)
def test_the_verdict_is_right(template, tmp_path, case, place):
    scene = Scene(template, tmp_path, place)
    if case.given:
        scene.person(case.given)
    scene.begin()

    for step in case.steps:
        scene.agent(step) if isinstance(step, str) else step(scene)
    verdict = scene.end(allow_commits=case.allow_commits)

    assert set(verdict.fields) == set(case.fields.split()), verdict
    assert all(change.what and change.undo for change in verdict.changes)
    if case.blames:
        assert any(case.blames in (change.command or "") for change in verdict.changes), verdict


def test_the_docs_count_exactly_the_cases_that_run():
    assert score() in (Path(__file__).parents[2] / "docs/speed.md").read_text(encoding="utf-8")
