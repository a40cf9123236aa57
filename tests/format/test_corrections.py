"""Which edits send work back, and what a revert does to other tasks, by the rules alone."""

from dataclasses import replace

import pytest

from gitledger.errors import InputError
from gitledger.format import events, reverts, risk
from gitledger.format.models import ClosingFact, Diff, GivenFile, Hold, Impact, MergeFact, PullFact, Undoing
from tests.support.memory import MemoryLedger, weighed


def begin(ledger, task, *, to_review=True, diff=None):
    ledger.submit(events.Assign(), task)
    fence, branch = ledger.task(task).claim.fence, f"fix/issue-{ledger.task(task).issue}-a"
    ledger.submit(events.Branch(branch, fence), task)
    pull = PullFact(branch, "main", task, 1)
    if to_review:
        ledger.submit(events.OpenPull(replace(pull, diff=diff) if diff else weighed(pull), fence), task)
    return fence


def finished(ledger, task=None):
    task = task or ledger.register("a")
    fence = begin(ledger, task)
    ledger.submit(events.Merge(weighed(MergeFact(task, commit="c")), fence), task)
    ledger.submit(events.Done(ClosingFact(True)), task)
    return task


def ordered(ledger, task):
    ledger.submit(reverts.OrderRevert(reverts.stored(ledger.state).revision + 1, "Wrong."), task)
    carrier = ledger.register("a", risk=None)
    ledger.submit(reverts.TakeOrder(Undoing(task, "s", "c", "LOW")), carrier)
    return carrier


@pytest.mark.parametrize(
    ("edit", "by", "when_running", "in_review"),
    [
        (events.Edit(description="Other"), "lead", True, True),
        (events.Edit(append="More"), "lead", True, True),
        (events.Edit(acceptance=(GivenFile("t.py", ""),), files=("a", "t.py")), "lead", True, True),
        (events.Edit(description="Other"), "codex", False, True),
        (events.Edit(append="More"), "codex", False, False),
        (events.Edit(description="Text \r\n"), "lead", False, False),
        (events.Edit(acceptance=(), files=("a",)), "lead", False, False),
        (events.Edit(title="Other", extra={"priority": 0, "needs": ["gpu"]}), "lead", False, False),
    ],
)
def test_only_news_of_what_is_asked_sends_a_task_back(edit, by, when_running, in_review):
    for to_review, goes_back in ((False, when_running), (True, in_review)):
        ledger = MemoryLedger()
        task = ledger.register("a")
        begin(ledger, task, to_review=to_review)
        ledger.submit(edit, task, by)
        assert (ledger.task(task).claim is None, bool(ledger.task(task).notes)) == (goes_back, goes_back)


def test_dependants_wait_from_the_order_until_it_is_taken_back():
    ledger = MemoryLedger()
    task = finished(ledger)
    running = ledger.register("b", depends_on=(task,))
    begin(ledger, running, to_review=False)
    carrier = ordered(ledger, task)
    later = ledger.register("c", depends_on=(task,))
    assert [ledger.task(each).state for each in (running, later)] == ["blocked"] * 2
    with pytest.raises(InputError):
        ledger.submit(reverts.TakeOrder(Undoing(task, "s", "c", "LOW")), later)
    ledger.submit(events.Cancel("It was right."), carrier)
    assert [ledger.task(each).state for each in (running, later)] == ["ready"] * 2


@pytest.mark.parametrize(
    ("is_inverse", "impact", "codes"), [(True, "LOW", []), (True, "HIGH", ["impact"]), (False, "LOW", ["loses_tests"])]
)
def test_an_order_covers_only_the_exact_inverse_at_no_higher_risk(is_inverse, impact, codes):
    ledger = MemoryLedger()
    carrier = ordered(ledger, finished(ledger))
    lost = (Hold("loses_tests", "its test"),)
    diff = Diff(carrier, carrier, "fork", "change", Impact(impact, "auto"), findings=lost, is_inverse=is_inverse)
    begin(ledger, carrier, diff=diff)
    assert [hold.code for hold in risk.open_holds(ledger.task(carrier))] == codes


def test_a_revert_that_format_2_recorded_holds_its_dependants_after_the_upgrade():
    ledger = MemoryLedger(format=2)
    task = finished(ledger)
    dependant = ledger.register("b", depends_on=(task,))
    ledger.submit(reverts.RecordRevert("r"), task)
    assert ledger.task(dependant).state == "ready"
    ledger.submit(events.Upgrade(3))
    assert ledger.task(dependant).state == "blocked"


def test_reverting_a_revert_brings_the_task_back():
    ledger = MemoryLedger()
    task = finished(ledger)
    dependant = ledger.register("b", depends_on=(task,))
    carrier = finished(ledger, ordered(ledger, task))
    assert (list(reverts.known_reverts(ledger.state)), ledger.task(dependant).state) == ([task], "blocked")
    finished(ledger, ordered(ledger, carrier))
    assert (list(reverts.known_reverts(ledger.state)), ledger.task(dependant).state) == ([carrier], "ready")
