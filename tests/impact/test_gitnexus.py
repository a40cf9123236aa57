import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gitledger.errors import InputError
from gitledger.format.policy import Policy
from gitledger.impact.gitnexus import read_gitnexus

REPORT = json.loads(Path(__file__).with_name("gitnexus.json").read_bytes())


def read(**changes):
    return read_gitnexus(json.dumps(REPORT | changes), Policy())


def test_a_report_gives_its_figures_and_nearest_dependants():
    impact = read()
    assert (impact.risk, impact.source, impact.direct, impact.symbols) == ("LOW", "gitnexus", 2, 3)
    assert impact.dependants == ("src/cart.py::total", "src/pay.py::会計", "src/app.py::main")
    assert (impact.targets, impact.note) == (("login",), None)


def test_the_higher_of_its_risk_and_the_policys_counts():
    assert read(risk="high").risk == "HIGH"
    strict = read_gitnexus(json.dumps(REPORT), Policy(direct_thresholds=(1, 2, 9)))
    assert (strict.risk, strict.note) == ("HIGH", "GitNexus says LOW; policy's thresholds make it HIGH")


def test_a_list_that_was_cut_does_not_lower_the_counts():
    impact = read(byDepthCounts={"1": 150, "2": 70}, pagination={"limit": 2, "offset": 0, "truncated": True})
    assert (impact.risk, impact.direct, impact.symbols) == ("CRITICAL", 150, 220)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"error": "Target 'x' not found\x1b[2J", "impactedCount": 0}, "not found\\x1b[2J"),
        (
            {"status": "ambiguous", "impactedCount": None, "maxRisk": "LOW", "candidates": [{"name": "a"}]},
            "ambiguous: a",
        ),
        ({"risk": "UNKNOWN", "impactedCount": None}, "could not tell"),
        ({"partial": True, "risk": "HIGH"}, "at least HIGH"),
        ({"direction": "downstream"}, "--direction upstream"),
    ],
)
def test_no_whole_answer_is_unknown(changes, cause):
    impact = read(**changes)
    assert impact.risk == "UNKNOWN"
    assert cause in impact.note


def test_a_partial_answer_that_is_already_critical_stands():
    assert read(partial=True, risk="CRITICAL").risk == "CRITICAL"


@pytest.mark.parametrize(
    "text",
    [
        "", "{", "[]", "{}", pytest.param("[" * 100_000, id="deep"), '{"risk": "LOW"}',
        '{"risk": "SAFE", "impactedCount": 0}',
        '{"risk": "LOW", "impactedCount": -1}', '{"risk": "LOW", "impactedCount": NaN}',
        '{"risk": "LOW", "impactedCount": true}', '{"risk": "HIGH", "risk": "LOW", "impactedCount": 0}',
        '{"risk": "LOW", "impactedCount": 0, "partial": "yes"}', '{"risk": "LOW", "impactedCount": 0, "byDepth": [1]}',
    ],
)  # fmt: skip
def test_a_malformed_report_is_an_input_error(text):
    with pytest.raises(InputError, match="the GitNexus report"):
        read_gitnexus(text, Policy())


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "1", "LOW", "\n"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["1", "name", "direct"]), inner),
    max_leaves=4,
)


@settings(max_examples=100)
@given(st.sampled_from(sorted({*REPORT, "partial", "error", "status", "candidates"} - {"risk"})), VALUES)
def test_no_other_field_can_lower_a_reported_risk(key, value):
    try:
        assert read(risk="HIGH", **{key: value}).risk in ("HIGH", "CRITICAL", "UNKNOWN")
    except InputError as error:
        assert error.code == "bad_impact_report"
