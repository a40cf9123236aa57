"""What a task waits for, and that the command beside it is accepted."""

import copy
import random
import re
import shlex
from collections import Counter

import pytest

from gitledger import InputError, Refused
from gitledger.advice import dispatch
from gitledger.advice.waits import waits_for
from gitledger.format import events, gates, risk
from gitledger.format.facts import ClosingFact, MergeFact, PullFact
from gitledger.format.models import Impact
from tests.format.test_state_machine import any_command
from tests.support.memory import MemoryLedger

BLANK = re.compile(r"\b(NUMBER|TEXT|RISK|NAME|PATH)\b")


def waits(ledger, task):
    return waits_for(ledger.task(task), ledger.state, ledger.leases)


def follow(ledger, command):
    """Do as the command says: as the holder where it is the holder's, and with a forge that agrees."""
    verb, name, *rest = shlex.split(command)[2:]
    task = ledger.task(name)
    agent, fence = (task.claim.agent, task.claim.fence) if task.claim else ("z", None)
    head = f"{name}-{ledger.state.counters.seq}"
    match verb:
        case "status":
            return
        case "assign":
            action, agent = events.Assign(), "z"
        case "unpark":
            action = events.Unpark()
        case "edit":
            action = events.Edit(depends_on=tuple(rest[1:]))
        case "impact":
            action = events.RecordImpact(Impact("LOW", "auto"), task.files)
        case "approve":
            action = events.Approve(risk.digest(task))
        case "branch":
            action = events.Branch(rest[0], fence)
        case "pr":
            action = events.OpenPull(PullFact(task.branch, "main", head, 1), fence)
        case "review":
            action, agent = events.Review(task.pr.head), "person"
        case "merge" if rest:
            action = events.Merge(MergeFact(task.pr.head, (), "m"), fence)
        case "merge":
            action = events.Done(ClosingFact(True))
    assert ledger.submit(action, name, agent), f"{command} changed nothing"


def advanced_to(ledger, task, code):
    while (step := waits(ledger, task)).code != code:
        follow(ledger, step.command)
    return ledger.task(task)


def test_a_suggested_command_with_no_blank_is_accepted_in_every_state():
    followed = Counter()
    for seed in range(12):
        chance = random.Random(seed)
        patterns = ("fix/{slug}", "fix/issue-{issue}-x") if seed % 2 else ("fix/issue-{issue}-{slug}",)
        ledger = MemoryLedger(
            format=1 + seed // 6, risk_floors={"db/": "HIGH"}, require_review=seed % 3 == 0, branch_patterns=patterns
        )
        for _ in range(200):
            ledger.now += chance.choice([1] * 30 + [450])
            try:
                ledger.submit(*any_command(chance, ledger))
            except (Refused, InputError):
                continue
            for task in ledger.state.open_tasks():
                step = waits(ledger, task.id)
                if not BLANK.search(step.command):
                    trial = copy.copy(ledger)
                    trial.records = dict(ledger.records)
                    follow(trial, step.command)
                    followed[step.code] += 1
    assert set(followed) == {
        "parked", "dependency_not_done", "no_impact", "approval_needed", "lock_conflict", "lease_lapsed",
        "not_claimed", "no_branch", "no_pull_request", "review_needed", "not_merged", "issue_open",
    }  # fmt: skip


def test_a_task_waits_for_the_holders_of_its_paths_until_their_leases_lapse():
    ledger = MemoryLedger()
    one, other, wide = ledger.register("src/a.py"), ledger.register("src/b.py"), ledger.register("src/")
    ledger.submit(events.Assign(), one, "codex")
    ledger.submit(events.Assign(), other, "claude")

    step = waits(ledger, wide)
    assert (step.gate, step.code, step.needs_person) == (4, "lock_conflict", False)
    assert (step.tasks, step.holders) == ((one, other), ("codex@node", "claude@node"))

    ledger.now += 3600
    assert waits(ledger, wide).command == f"git polaris assign {wide}"
    assert (waits(ledger, one).code, waits(ledger, one).command) == ("lease_lapsed", f"git polaris assign {one}")


def test_a_dependency_takes_a_person_only_when_it_is_cancelled():
    ledger = MemoryLedger()
    one, other = ledger.register(), ledger.register()
    last = ledger.register(depends_on=(one, other))
    assert (waits(ledger, last).tasks, waits(ledger, last).needs_person) == ((one, other), False)
    ledger.submit(events.Cancel("no"), other)
    assert (waits(ledger, last).tasks, waits(ledger, last).needs_person) == ((other,), True)


@pytest.mark.parametrize("version", [1, 2])
def test_a_new_head_waits_for_a_new_review(version):
    ledger = MemoryLedger(format=version, require_review=True)
    task = advanced_to(ledger, ledger.register(), "not_merged")
    pull = PullFact(task.branch, "main", "newer", 2)
    ledger.submit(events.OpenPull(pull, task.claim.fence), task.id, task.claim.agent)
    assert (waits(ledger, task.id).code, waits(ledger, task.id).needs_person) == ("review_needed", True)


def test_a_review_of_commits_pushed_since_the_pull_request_counts():
    ledger = MemoryLedger(require_review=True)
    task = advanced_to(ledger, ledger.register(), "review_needed")
    ledger.submit(events.Review("newer"), task.id, "person")
    assert waits(ledger, task.id).code == "not_merged"


def test_choosing_one_of_a_thousand_tasks_asks_about_that_one_alone(monkeypatch):
    ledger, asked = MemoryLedger(), []
    new = (events.NewTask("T", "D", files=(f"f{n}",), impact=Impact("LOW", "stated")) for n in range(1000))
    ledger.submit(events.Register(tuple(new)))
    obstacles = gates.obstacles
    monkeypatch.setattr(gates, "obstacles", lambda state, task: asked.append(task.id) or obstacles(state, task))
    assert [next(dispatch.dispatchable(ledger.state, ledger.leases)).id] == asked


def test_status_does_not_call_a_task_ready_while_its_paths_are_held(mac):
    held, behind = mac.ready_task("src/auth.py"), mac.ready_task("src/")
    mac.api(agent="codex", node="mac").assign(held)

    shown = mac.run("status", behind)["task"]
    assert (shown["state"], shown["next"]["tasks"], shown["next"]["needs_person"]) == ("ready", [held], False)
    assert re.search(rf"{behind} .* waiting .* paths of {held}", mac.text("status").stdout)
