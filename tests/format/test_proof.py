"""The rules that turn what was read and run into holds and a level."""

from dataclasses import replace

import pytest

from gitledger import Refused
from gitledger.format import events, proof, risk
from gitledger.format.models import ChecksFact, Diff, Hold, Impact, MergeFact, PullFact, Trial
from tests.support.memory import MemoryLedger

EDITED = Hold("breaks_tests", "test_total has another assertion", "tests/test_shop.py", "test_total", "12", "7")
LOST = Hold("loses_tests", "test_tax is gone", "tests/test_shop.py", "test_tax")
KEPT = Trial("base", "checks", is_conclusive=True)
PROVED = replace(KEPT, shows_the_change=True)


class Review:
    """One task, whose diff changes `shop.py`."""

    def __init__(self, **policy):
        self.ledger = ledger = MemoryLedger(approve_at="landing", **policy)
        self.id = ledger.register("shop.py", risk=None)
        ledger.submit(events.Assign(), self.id)
        ledger.submit(events.Branch("feature/issue-1-shop", self.task.claim.fence), self.id)

    @property
    def task(self):
        return self.ledger.task(self.id)

    def diff(self, level="LOW", **facts):
        return Diff("head", "head", "fork", "change", Impact(level, "auto", symbols=9), judge="judge", **facts)

    def open(self, **facts):
        """The codes for which it then waits."""
        pull = PullFact(self.task.branch, "main", "head", 1, paths=("shop.py",), diff=self.diff(**facts))
        self.ledger.submit(events.OpenPull(pull, self.task.claim.fence), self.id)
        return [hold.code for hold in self.task.diff.holds] if risk.diff_wants_approval(self.task) else []

    def approve(self, digest=None):
        self.ledger.submit(events.ApproveDiff(digest or risk.diff_digest(self.task)), self.id, "person")

    def merge(self, checked=None, **facts):
        fact = MergeFact("head", ("shop.py",), "merge", "merge", diff=self.diff(**facts))
        self.ledger.submit(events.Merge(fact, self.task.claim.fence, checked), self.id)


@pytest.mark.parametrize(
    ("trial", "codes"),
    [
        (None, ["breaks_tests", "loses_tests"]),
        (replace(KEPT, is_conclusive=False), ["breaks_tests", "loses_tests"]),
        (KEPT, ["loses_tests"]),
        (replace(KEPT, holds=(EDITED,)), ["loses_tests", "breaks_tests"]),
    ],
)
def test_a_changed_assertion_holds_until_a_trial_clears_it(trial, codes):
    assert Review().open(findings=(EDITED, LOST), trial=trial) == codes


def test_gate_7_derives_the_holds_itself():
    review = Review()
    review.open()
    with pytest.raises(Refused, match="test_tax"):
        review.merge(findings=(LOST,), holds=())


def test_an_approval_outlasts_a_hold_that_goes_and_not_one_that_comes():
    review = Review()
    review.open(findings=(EDITED, LOST))
    digest = risk.diff_digest(review.task)
    review.approve()
    assert review.open(findings=(EDITED, LOST), trial=KEPT) == []
    assert review.open(findings=(EDITED, LOST), trial=replace(KEPT, holds=(EDITED,))) == []

    assert review.open(findings=(LOST, replace(LOST, test="test_total"))) == ["loses_tests"] * 2
    with pytest.raises(Refused, match="not that of digest"):
        review.approve(digest)
    assert review.open(findings=(LOST,), level="HIGH") == ["loses_tests", "impact"]


@pytest.mark.parametrize(
    ("facts", "level"),
    [
        ({}, "unchecked"),
        ({"trial": PROVED}, "unchecked"),
        ({"passed": True, "trial": KEPT}, "checked"),
        ({"checked": ChecksFact("tree", "checks", "node")}, "checked"),
        ({"checked": ChecksFact("tree", "checks", "node"), "trial": PROVED}, "proved"),
    ],
)
def test_no_level_is_given_without_a_pass(facts, level):
    review = Review()
    review.open()
    review.merge(**facts)
    assert proof.level_of(review.task) == level


@pytest.mark.parametrize(
    ("glob", "trial", "codes"), [("*.py", KEPT, ["unproved"]), ("*.py", PROVED, []), ("src/", KEPT, [])]
)
def test_require_proof_holds_what_is_only_checked(glob, trial, codes):
    assert Review(require_proof=(glob,)).open(passed=True, trial=trial) == codes


@pytest.mark.parametrize(
    ("policy", "facts", "codes"),
    [
        ({}, {}, []),
        ({"trust_proof": False}, {}, ["impact"]),
        ({}, {"trial": KEPT}, ["impact"]),
        ({}, {"level": "CRITICAL"}, ["impact"]),
        ({}, {"level": "UNKNOWN"}, ["impact"]),
        ({}, {"findings": (LOST,)}, ["loses_tests", "impact"]),
    ],
)
def test_trust_proof_answers_for_a_high_impact_alone(policy, facts, codes):
    review = Review(**{"trust_proof": True, **policy})
    assert review.open(level="HIGH") == ["impact"]
    assert review.open(**{"level": "HIGH", "passed": True, "trial": PROVED, **facts}) == codes


def test_trust_proof_answers_for_no_floor_and_no_stated_high():
    proved = {"level": "HIGH", "passed": True, "trial": PROVED}
    review = Review(trust_proof=True)
    policy = review.ledger.state.policy
    state = review.ledger.state
    diff = risk.judged(review.task, review.diff(**proved), ("shop.py", "AGENTS.md"), state)
    assert not proof.is_trusted(review.task, diff, policy)

    diff = risk.judged(review.task, review.diff(**proved), ("shop.py",), state)
    assert proof.is_trusted(review.task, diff, policy)
    assert not proof.is_trusted(replace(review.task, impact=Impact("HIGH", "stated")), diff, policy)
