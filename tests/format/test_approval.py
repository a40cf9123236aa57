from dataclasses import replace

import pytest

from gitledger import Refused
from gitledger.format import events, risk
from gitledger.format.models import Impact
from tests.support.memory import MemoryLedger


def approve(ledger, task):
    ledger.submit(events.Approve(risk.digest(ledger.task(task))), task, "person")


def state_after(ledger, task, level, symbols=None):
    ledger.submit(events.RecordImpact(Impact(level, "stated", symbols)), task)
    return ledger.task(task).state


@pytest.fixture
def ledger():
    return MemoryLedger(risk_floors={"migrations/**": "HIGH"})


def test_an_approval_covers_a_smaller_impact_and_no_larger_one(ledger):
    task = ledger.register("src/")
    assert state_after(ledger, task, "HIGH", 20) == "analyzing"
    approve(ledger, task)
    assert state_after(ledger, task, "HIGH", 10) == "ready"
    assert state_after(ledger, task, "HIGH", 21) == "analyzing"
    assert state_after(ledger, task, "CRITICAL", 10) == "analyzing"


@pytest.mark.parametrize("detour", [[], ["UNKNOWN"], ["MEDIUM"]])
@pytest.mark.parametrize("approved_first", [False, True])
def test_talking_a_risk_down_needs_a_person(ledger, detour, approved_first):
    task = ledger.register("src/a.py", risk="HIGH")
    if approved_first:
        approve(ledger, task)
    assert {state_after(ledger, task, level) for level in [*detour, "LOW"]} == {"analyzing"}
    approve(ledger, task)
    assert ledger.task(task).state == "ready"


def test_consent_to_one_lowering_serves_for_no_later_one(ledger):
    task = ledger.register("src/a.py", risk="HIGH")
    state_after(ledger, task, "LOW")
    first = risk.digest(ledger.task(task))
    approve(ledger, task)
    assert [state_after(ledger, task, level) for level in ("HIGH", "LOW")] == ["analyzing"] * 2
    with pytest.raises(Refused, match="not those of digest"):
        ledger.submit(events.Approve(first), task, "person")


def test_an_approval_does_not_reach_to_paths_added_later(ledger):
    task = ledger.register("src/", risk="HIGH")
    approve(ledger, task)
    with pytest.raises(Refused) as refusal:
        ledger.submit(events.Assign(("docs/a.md",)), task)
    assert (refusal.value.gate, refusal.value.hint) == (3, f"git polaris approve {task} --files docs/a.md")
    assert ledger.submit(events.Assign(("src/inside.py",)), task)


def test_a_floor_applies_to_a_path_that_a_holder_adds(ledger):
    task = ledger.register("src/a.py")
    fence = ledger.submit(events.Assign(), task).seq
    with pytest.raises(Refused) as refusal:
        ledger.submit(events.Lock(("migrations/1.sql",), fence), task)
    assert refusal.value.code == "approval_needed"


def test_a_new_floor_closes_gate_3_for_tasks_that_were_ready(ledger):
    task = ledger.register("src/a.py")
    ledger.submit(events.SetPolicy(replace(ledger.state.policy, revision=1, risk_floors={"src/": "CRITICAL"})))
    assert (ledger.task(task).state, ledger.task(task).impact.risk) == ("analyzing", "CRITICAL")


def test_an_approval_of_what_the_person_saw_is_refused_once_that_has_changed(ledger):
    task = ledger.register("src/a.py", risk="HIGH")
    seen = risk.digest(ledger.task(task))
    ledger.submit(events.Edit(files=("**",)), task)
    with pytest.raises(Refused, match="not those of digest"):
        ledger.submit(events.Approve(seen), task, "person")
