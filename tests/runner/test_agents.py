"""Agents that fail, cost money and have habits; and what a person then sees, on any machine."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gitledger.runner import load_settings, people, work
from tests.support.network import script as shell_script

pytestmark = pytest.mark.slow
FIRST_CALL = "is_first = not (outside / 'called').exists(); signal('called')\n"


def test_an_outage_of_agent_or_reviewer_parks_nothing_and_no_turn_is_paid_twice(mac, script, work_off):
    task, down, second = mac.ready_task("src/auth.py"), script("sys.exit(75)"), script("edit()")
    reviewer = script(FIRST_CALL + "sys.exit(75 if is_first else 0)")

    worked = work_off(mac, down, fallback=[second], reviewer=reviewer, max_failures=1)

    assert (worked.error, worked.merged) == (None, [task])
    assert [run.code for run in worked.runs] == ["service_unavailable", None]
    assert [len(each.calls) for each in (down, second, reviewer)] == [1, 1, 2]
    assert [(each.agent, each.runs) for each in mac.api().report().agents] == [(Path(sys.executable).name, 2)]


def test_a_task_that_its_agent_keeps_giving_back_goes_to_a_person_who_is_told_once(mac, linux, script, tmp_path):
    task, usual = mac.ready_task("src/auth.py"), script("edit()")
    mac.api().edit(task, needs=["hard"])
    unwilling = script(f"subprocess.run([{sys.executable!r}, '-m', 'gitledger', 'release', task, '--reason', 'No.'])")
    told = tmp_path / "told"
    notify = [sys.executable, "-c", f"import sys; open({str(told)!r}, 'a').write(sys.stdin.read())"]

    def work_on(clone, **flags):
        settings = load_settings(clone.api(), agent=usual, agent_for={"hard": [unwilling]})
        return work(clone.api(), settings, until_empty=True, **flags)

    assert [run.state for run in work_on(mac).runs] == ["released", "parked"]
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit):
        # This worker dies before it has told anyone, and its mark lapses at once.
        patch.setattr(people, "run_owners", lambda *_: sys.exit())
        patch.setattr(people, "_NOTIFY_SECONDS", 0)
        work_on(mac, notify=notify)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda clone: work_on(clone, notify=notify), [mac, linux]))
    work_on(linux, notify=notify)

    (item,) = map(json.loads, told.read_text().splitlines())
    assert (item["task"], item["code"], usual.calls) == (task, "parked", [])
    assert "gave it back 2 times: No." in item["reason"]
    assert linux.api().report().runs == 2


def test_the_nights_work_and_its_cost_are_seen_on_another_machine(mac, linux, script, tmp_path, monkeypatch):
    first, second = mac.ready_task("src/auth.py"), mac.ready_task("src/cart.py")
    claude = script(
        "edit(); Path(outside, f'words{round}').write_text(' '.join(sys.argv))\n"
        "print(json.dumps({'type': 'result', 'session_id': 's1', 'total_cost_usd': 0.75 * round,"
        " 'usage': {'input_tokens': 100}}))"
    )
    shell_script(tmp_path / "bin/claude", f'exec {claude.line} "$@"')
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    polaris = mac.api()
    settings = load_settings(polaris, agent="preset:claude --model opus", check=[script("assert round == 2")])

    worked = work(polaris, settings, until_empty=True, merge=True, budget_usd=1)

    assert (worked.error.code, worked.merged, len(worked.runs)) == ("budget_spent", [first], 1)
    assert "--resume" not in (tmp_path / "words1").read_text()
    assert all(words in (tmp_path / "words2").read_text() for words in ("--resume s1", "--model opus"))
    assert "barrier" not in [event.type for event in polaris.log()]
    linux.api().park(second, "Not tonight.")
    report = linux.run("report", "--since", "1h")
    assert [report[key] for key in ("done", "returned", "waiting")] == [[first], [], [second]]
    assert (report["tokens"], report["cost_usd"]) == (200, 1.5)
    (summary,) = linux.run("runs", first)["summaries"]
    assert [summary[key] for key in ("node", "agent", "rounds")] == [worked.runs[0].node, "claude", 2]
    assert [each.agent for each in linux.api().stats().agents] == ["claude"]
    later = linux.run("report", "--since", "2999-01-01")
    assert (later["done"], later["tokens"], later["cost_usd"]) == ([], None, None)


def test_a_revert_is_in_the_inbox_until_it_is_undone_or_the_task_is_reopened(mac, linux, script, run, work_off):
    task = run(mac, mac.ready_task("src/auth.py"), script("edit()")).task

    def revert():
        mac.git("pull", "--quiet")
        mac.git("revert", "--no-edit", "-m", "1", "HEAD")
        mac.git("push", "--quiet")

    revert()
    assert [(each.task, each.code) for each in work_off(mac, script("pass")).waiting] == [(task, "reverted")]
    revert()
    mac.api().sync()
    assert linux.api().inbox() == []
    revert()
    mac.api().sync()
    assert [each.command for each in linux.api().inbox()] == [f"git polaris reopen {task} --reason TEXT"]
    linux.api().reopen(task, "It broke the login.")
    assert linux.api().inbox() == []


@pytest.mark.parametrize(
    ("habit", "is_kept"),
    [
        ("git('switch', '-c', 'mine'); edit(); git('commit', '-am', 'Mine')", False),
        ("git('worktree', 'add', 't/b'); os.chdir('t/b'); edit(); git('commit', '-am', 'B')", False),
        ("git('worktree', 'add', '--detach', 'b'); edit('b/src/cart.py'); edit()", True),
    ],
)
def test_allow_commits_covers_a_branch_or_a_worktree_of_the_agents_own(mac, script, run, habit, is_kept):
    ended = run(mac, mac.ready_task("src/auth.py"), script(habit), allow_commits=True, rounds=1)

    assert (ended.state, ended.reason) == ("done", None)
    assert mac.git("diff", "--name-only", "HEAD", ended.head) == "src/auth.py"
    assert bool(ended.worktree and Path(ended.worktree, "b/src/cart.py").exists()) == is_kept


@pytest.mark.parametrize(
    "damage",
    ["git('switch', 'main'); edit()", "git('switch', '-c', 'mine'); edit(); git('config', 'core.bare', 'true')"],
)
def test_allow_commits_covers_no_more_and_a_refused_turn_still_has_its_cost(mac, script, run, damage):
    agent = script("print(json.dumps({'type': 'result', 'total_cost_usd': 2}), flush=True); " + damage)
    ended = run(mac, mac.ready_task("src/auth.py"), agent, allow_commits=True)

    assert (ended.state, bool(ended.findings)) == ("parked", True)
    (summary,) = mac.api().run_summaries(ended.task)
    assert (summary.agent, summary.cost_usd) == (Path(sys.executable).name, 2)
