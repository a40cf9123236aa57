"""Which diffs wait for a person, whatever policy the ledger began with."""

import pytest

from gitledger.api.setup import with_unattended
from gitledger.format import events, gates, risk
from gitledger.format.models import Impact, PullFact
from gitledger.format.policy import Policy
from tests.support.memory import MemoryLedger, weighed
from tests.unattended.scene import DANGEROUS, PROJECT, begun, push, refusal

UNATTENDED = vars(with_unattended(Policy(), [], []))


def approve(ledger, task):
    ledger.submit(events.Approve(risk.digest(ledger.task(task))), task, "person")


def holds_after(ledger, task, changed, found="LOW", **impact):
    """The codes that hold the task once this diff has passed gate 6."""
    ledger.submit(events.Assign(), task)
    fence, branch = ledger.task(task).claim.fence, f"fix/issue-{ledger.task(task).issue}-x"
    ledger.submit(events.Branch(branch, fence), task)
    if ledger.state.policy.auto_lock:
        ledger.submit(events.Lock((changed,), fence), task)
    pull = weighed(PullFact(branch, "main", "head", 1, paths=(changed,)), found, **impact)
    ledger.submit(events.OpenPull(pull, fence), task)
    codes = [hold.code for hold in ledger.task(task).diff.holds]
    assert gates.closed_gate(ledger.task(task), ledger.state.policy).code == (
        "approval_needed" if codes else "not_merged"
    )
    return codes


def test_a_stated_low_does_not_carry_a_much_used_signature_past_a_person(mac):
    push(mac, PROJECT)
    name = begun(mac, files=["shop/core.py"], risk="LOW")
    mac.commit(DANGEROUS)
    task = mac.api(agent="codex").pr(name, create=True)
    assert [hold.code for hold in task.holds] == ["impact"]
    assert [item.task for item in mac.api().inbox()] == [task.id]
    mac.git("push", "--quiet", "origin", "HEAD:main")
    assert refusal(mac.api().merge, task.id) == ("approval_needed", 7)
    assert mac.api().approve(task.id).holds == ()
    assert mac.api().merge(task.id).state == "done"


@pytest.mark.parametrize("policy", [{}, UNATTENDED], ids=["plain", "unattended"])
@pytest.mark.parametrize("lock", ["docs/", "docs/**", "**/*.md", "**"])
@pytest.mark.parametrize(("changed", "holds"), [("docs/x.md", []), ("docs/deep/agents.MD", ["floor"])])
def test_a_floor_meets_the_diff_and_not_the_folder(policy, lock, changed, holds):
    ledger = MemoryLedger(**policy)
    task = ledger.register(lock)
    assert ledger.task(task).state == "ready"
    assert holds_after(ledger, task, changed) == holds


@pytest.mark.parametrize("lock", ["db/", "db/2030/", "db/*.sql", "db/1.sql", "src/a.proto", "src/*.proto"])
def test_a_path_wholly_under_a_floor_waits_before_any_work(lock):
    ledger = MemoryLedger(risk_floors={"db/**": "HIGH", "**/*.proto": "HIGH"})
    assert ledger.task(ledger.register(lock)).state == "analyzing"


def test_policy_cannot_lower_the_floor_of_what_steers_the_fleet():
    ledger = MemoryLedger(risk_floors={".polaris.toml": "LOW"})
    assert holds_after(ledger, ledger.register(".polaris.toml"), ".polaris.toml") == ["floor"]


@pytest.mark.parametrize(
    ("lock", "changed", "found", "symbols", "holds"),
    [
        ("src/", "src/a.py", "HIGH", 20, []),
        ("src/", "src/a.py", "HIGH", 21, ["impact"]),
        ("src/", "src/a.py", "CRITICAL", 20, ["impact"]),
        ("src/", "src/a.py", "UNKNOWN", None, ["impact"]),
        ("src/", "src/AGENTS.md", "LOW", 0, ["floor"]),
        ("src/AGENTS.md", "src/AGENTS.md", "LOW", 0, []),
        (".github/workflows/", ".github/workflows/ci.yml", "LOW", 0, []),
    ],
)
def test_what_was_approved_at_gate_3_is_asked_again_only_if_the_diff_is_worse(lock, changed, found, symbols, holds):
    ledger = MemoryLedger()
    task = ledger.register(lock)
    ledger.submit(events.RecordImpact(Impact("HIGH", "stated", 20)), task)
    approve(ledger, task)
    assert holds_after(ledger, task, changed, found, symbols=symbols) == holds


def test_an_approval_does_not_reach_a_path_that_was_locked_after_it():
    ledger = MemoryLedger(**UNATTENDED)
    task = ledger.register("a.py", risk="HIGH")
    approve(ledger, task)
    ledger.submit(events.Edit(files=("a.py", "docs/")), task)
    assert ledger.task(task).state == "ready"
    assert holds_after(ledger, task, "b.py", "HIGH") == ["impact"]


def test_gate_3_stays_strict_for_a_task_whose_diff_was_weighed():
    ledger = MemoryLedger()
    task = ledger.register("a.py")
    holds_after(ledger, task, "a.py")
    ledger.submit(events.RecordImpact(Impact("HIGH", "auto"), ("a.py",)), task)
    assert gates.closed_gate(ledger.task(task), ledger.state.policy) == (3, "approval_needed")


def test_a_plain_ledger_of_the_last_release_judges_diffs_once_it_is_upgraded():
    ledger = MemoryLedger(format=2)
    task = ledger.register(".polaris.toml")
    ledger.submit(events.Upgrade(3), agent="person")
    assert holds_after(ledger, task, ".polaris.toml") == ["floor"]
