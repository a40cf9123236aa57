"""In any reachable state, every way in names the same cause, and a suggested command with no blank is accepted."""

import copy

import pytest

from gitledger.advice.dispatch import outlook
from gitledger.advice.waits import for_a_person, waits_for
from gitledger.board.feed import FeedState
from gitledger.board.page import picture
from gitledger.context.briefing import next_step
from gitledger.mcp.tools import TOOLS
from gitledger.runner import load_settings
from gitledger.runner.backlog import Backlog
from gitledger.runner.pool import JobPool
from tests.advice.walks import BLANK, follow, walk

CAUSES = {
    "parked", "dependency_not_done", "no_impact", "approval_needed", "lock_conflict", "lease_lapsed", "not_claimed",
    "no_branch", "no_pull_request", "review_needed", "not_merged", "issue_open", "paused", "base_red", "checks_failed",
    "question", "blank_description", "unknown_impact",
}  # fmt: skip


@pytest.mark.slow
def test_a_suggested_command_with_no_blank_is_accepted_in_every_state():
    causes, cases = set(), set()
    for ledger in (each for seed in range(18) for each in walk(seed, 200)):
        state, leases = ledger.state, ledger.leases
        commands = {item.command for item in for_a_person(state, leases)}
        for task in state.open_tasks():
            step = waits_for(task, state, leases)
            commands |= {step.command, next_step(task, state)}
            causes.add(step.code)
            assert not task.question or (step.needs_person and task.question.text in step.reason)
            is_a_diff = (step.gate, step.code) == (7, "approval_needed")
            rare = {"diff": is_a_diff, "returned": task.returned, "stranded": task.stranded_by}
            cases |= {name for name, is_so in rare.items() if is_so}
        for command in sorted(commands):
            if not BLANK.search(command):
                trial = copy.copy(ledger)
                trial.records = dict(ledger.records)
                follow(trial, command)
    assert (causes, cases) == (CAUSES, {"diff", "returned", "stranded"})


def on_the_board(snapshot):
    shown = picture(FeedState(snapshot, None))
    steps = {card["id"]: (card["next"]["code"], card["next"]["reason"]) for card in shown["tasks"] if card["next"]}
    return steps, [(item["task"], item["command"]) for item in shown["wanted"]]


@pytest.mark.slow
def test_status_inbox_work_the_board_and_mcp_name_the_same_cause(mac, monkeypatch):
    polaris, causes = mac.api(), set()
    snapshot = polaris.snapshot()
    monkeypatch.setattr(polaris.session, "snapshot", lambda fetch=True: snapshot)
    worker = Backlog(JobPool(polaris, load_settings(polaris, for_landing=True), True, None), polaris)
    for ledger in (each for seed in range(9) for each in walk(seed, 200)):
        state, leases = ledger.state, ledger.leases
        snapshot.state, snapshot.leases = state, lambda now, leases=leases: leases
        steps = {task.id: task.next for task in polaris.tasks()}
        if {step.code for step in steps.values()} <= causes and state.counters.seq % 4:
            continue
        causes |= {step.code for step in steps.values()}

        inbox = polaris.inbox()
        wanted = [(name, step.code, step.reason, step.command) for name, step in steps.items() if step.needs_person]
        wanted = [each for each in wanted if each[1] != "base_red"]
        assert [(item.task, item.code, item.reason, item.command) for item in inbox if item.task] == wanted

        tasks = TOOLS["status"].answer(lambda: polaris, {"full": True})
        items = TOOLS["inbox"].answer(lambda: polaris, {})
        assert items["items"] == list(map(vars, inbox))
        told = {task["id"]: (task["next"]["code"], task["next"]["reason"]) for task in tasks["tasks"]}
        assert told == {name: (step.code, step.reason) for name, step in steps.items()}

        cards, listed = on_the_board(snapshot)
        assert cards == told
        for (task, command), (name, *_, suggested) in zip([each for each in listed if each[0]], wanted, strict=True):
            assert (task, command) == (name, suggested)

        for waiting, item in zip(worker.waiting(state, leases), inbox, strict=True):
            assert (waiting.task, waiting.command) == (item.task, item.command) and item.reason in waiting.reason
            assert waiting.code == item.code

        offered = {task.id for task in polaris.dispatchable().tasks}
        assert offered == {name for name, step in steps.items() if step.is_claimable}
        assert offered == set(outlook(state.open_tasks(), state, leases).can_start)
    assert causes == CAUSES
