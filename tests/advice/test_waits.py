"""What a task waits for, and that the command beside it is accepted."""

import re

from gitledger.advice import dispatch
from gitledger.advice.waits import waits_for
from gitledger.format import events, gates
from gitledger.format.models import Impact, PullFact
from tests.advice.walks import follow
from tests.support.memory import MemoryLedger, weighed


def waits(ledger, task):
    return waits_for(ledger.task(task), ledger.state, ledger.leases)


def advanced_to(ledger, task, code):
    while (step := waits(ledger, task)).code != code:
        follow(ledger, step.command)
    return ledger.task(task)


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


def test_a_new_head_waits_for_a_new_review():
    ledger = MemoryLedger(require_review=True)
    task = advanced_to(ledger, ledger.register(), "not_merged")
    pull = weighed(PullFact(task.branch, "main", "newer", 2))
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
