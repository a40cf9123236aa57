"""What a person on another machine sees of a run."""

import random
from dataclasses import replace

import pytest

from gitledger.advice.summaries import end_of, start_of, summary_in
from gitledger.cli.runner import _totals
from gitledger.format import extra
from gitledger.format.events import Park
from gitledger.runner import WorkResult
from gitledger.runner.endings import after_review
from gitledger.runner.records import Ending, Fault, Run
from tests.advice.test_waits import advanced_to
from tests.support.memory import MemoryLedger

TOKEN = "ghp_" + "a1B2" * 9
RUN = Run("0a1b2c3d", "claude/run-0a1b2c3d", "mac", "2030-01-01T00:00:00.000Z", "log", task="task-001")


def test_any_clone_shows_a_parked_tasks_work_its_failing_output_and_the_agents_last_words(mac, linux, script, run):
    agent = script("edit(text='price + count\\n'); print('I chose addition.')")
    check = script(f"sys.exit('price' in Path('src/auth.py').read_text() and 'FAIL: test_total {TOKEN}')")
    task = run(mac, mac.ready_task("src/auth.py"), agent, check=[check], rounds=1).task

    shown = {command: linux.text(command, task).stdout for command in ("status", "runs", "diff")}

    for text in shown.values():
        assert "| FAIL: test_total ***" in text
        assert "| I chose addition." in text
    assert "+price + count" in shown["diff"]
    assert "approve" not in shown["diff"]
    assert f"git polaris diff {task}" in shown["status"]
    assert "the output ends: FAIL: test_total ***" in linux.api().status(task).reason
    assert "barrier" not in [event.type for event in linux.api().log()]


@pytest.mark.slow
def test_a_crashed_agents_edits_and_a_held_tasks_last_words_are_seen_elsewhere(mac, linux, script, run):
    mac.api().set_policy("require_review", True)
    task = run(mac, mac.ready_task("src/auth.py"), script("edit(text='# half\\n'); sys.exit('out of memory')")).task
    seen = linux.api().diff(task)
    assert ("+# half" in seen.patch, seen.digest, seen.last_run.output) == (True, None, "out of memory")

    linux.api().unpark(task)
    run(mac, task, script("edit(text='# whole\\n'); print('Finished it.')"))

    seen = linux.api().diff(task)
    assert ("+# half\n+# whole" in seen.patch, bool(seen.digest)) == (True, True)
    assert (seen.last_run.last_words, seen.last_run.output) == ("Finished it.", None)


def test_any_output_fits_the_ledger_and_no_cut_leaves_half_of_a_secret():
    chance = random.Random(1)
    pieces = ["\0", '"', "\\", "\n", "\r", "\t", "\x1b[31m", "\udcff", "\u202e", "😀", "x" * 40, f" {TOKEN} "]
    for _ in range(40):
        text = "".join(chance.choices(chance.sample(pieces, 2), k=4000))
        run = replace(RUN, last_words=start_of(text), output=end_of(text), denied=["😀" * 120] * 50)
        stored = run.summary_for(Park("why"))

        extra.check(stored)
        summary = summary_in(stored, run.task, run.node, run.started_at)
        said = f"{summary.last_words}{summary.output}"
        assert "a1B2" not in said
        assert said.replace("\n", "").isprintable()


def test_a_parked_reason_names_what_the_agent_was_denied_but_no_services_words():
    run = replace(RUN, denied=["make tables"], last_words="I may not run it.")
    run.end_with(Ending("no_changes", "the branch changes nothing", Fault.TASK))
    assert "denied permission for: make tables; the agent's words end: I may not run it." in run.explanation

    run.end_with(Ending("service_unavailable", "it is not logged in", Fault.MACHINE))
    assert (run.explanation, "last_words" in run.summary_for(Park("why"))["run"]) == ("it is not logged in", False)


def test_the_totals_add_up_and_a_run_that_was_sent_back_is_not_lost():
    ledger = MemoryLedger()
    task = advanced_to(ledger, ledger.register(), "not_merged")
    earlier = after_review(replace(RUN, state="reviewing", task=task.id), ledger.state)
    runs = [earlier, replace(RUN, state="done"), replace(RUN, state="released"), replace(RUN, state="parked")]

    line = _totals(WorkResult(runs, ["task-001", "task-009"], [], False, None))

    assert line == "4 runs: 1 merged, 1 sent back, 1 given back, 1 parked; also merged 1 task of other runs"
