"""What a run does with a turn that was cut short, denied, hung or over budget."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from acp import schema

from gitledger.agents.acp_client import Orders
from gitledger.agents.budget import Budget
from gitledger.agents.presets import PRESETS, Launch, parse_agent
from gitledger.agents.replies import Reply
from gitledger.agents.turns import Turn
from gitledger.errors import InputError
from gitledger.runner import load_settings, work
from gitledger.sandbox.commands import Exit, Program
from gitledger.sandbox.silence import Allowance, Silence
from gitledger.system.process_tree import ProcessTree
from tests.support.network import script as shell_script

SAY = """\
def say(**fields):
    result = {'type': 'result', 'subtype': 'success', 'is_error': False, 'session_id': 's1', 'result': 'Finished.'}
    print(json.dumps(result | fields), flush=True)
"""


@pytest.mark.slow
def test_a_turn_that_is_cut_short_goes_on_and_so_does_a_review(world, mac, script):
    agent = script(
        SAY + "edit(text=f'# part {round}\\n')\n"
        "if round == 2: say(subtype='error_max_turns')\n"
        "else: say(permission_denials=[{'tool_name': 'Bash', 'tool_input': {'command': 'make tables'}}])"
    )
    reviewer = script(
        SAY + "is_first = not (outside / 'read').exists(); signal('read')\n"
        "say(result='VERDICT: APPROVE', stop_reason='max_tokens' if is_first else 'end_turn')"
    )
    check = script("assert 'part 2' in Path('src/auth.py').read_text(), 'a part is missing'")
    task = mac.ready_task("src/auth.py")
    flags = ["--merge", "--check", check.line, "--reviewer", reviewer.line]

    done = subprocess.run(["git", "polaris", "run", task, *flags, "--", *agent], cwd=mac.path, capture_output=True)

    (ended,) = mac.api().runs()
    assert (ended.state, ended.round, ended.denied, len(reviewer.calls)) == ("done", 3, ["make tables"], 2)
    assert "part 3" in world.git("show", "main:src/auth.py")
    assert all(words in agent.calls[2]["given"] for words in ("limit on turns", "a part is missing"))
    assert b"Finished." in done.stdout and b"session_id" not in done.stdout
    assert "session_id" in Path(ended.log).read_text()


@pytest.mark.slow
def test_a_turn_that_never_finishes_is_parked_and_what_it_was_denied_is_named(mac, script, run):
    denial = {"tool_name": "Bash", "tool_input": {"command": "make tables"}}
    agent = script(SAY + f"edit(); say(subtype='error_max_turns', permission_denials=[{denial}])")

    ended = run(mac, mac.ready_task("src/auth.py"), agent, rounds=2)

    assert (ended.state, ended.code, bool(ended.kept_ref)) == ("parked", "turn_cut_short", True)
    assert all(words in mac.api().status(ended.task).reason for words in ("limit on turns", "make tables"))


@pytest.mark.slow
def test_work_that_timed_out_is_kept_and_an_agent_that_stays_after_its_result_has_finished(
    world, mac, linux, script, run
):
    task = mac.ready_task("src/auth.py")
    first = run(mac, task, "sh -c 'echo half >> src/auth.py; exec sleep 600'", timeout=3)
    assert (first.state, first.code) == ("parked", "timed_out")
    mac.api().unpark(task)

    second = run(linux, task, script(SAY + "edit(text='rest\\n'); say(); time.sleep(600)"), silence=3)

    assert (second.state, second.round) == ("done", 1)
    assert world.git("show", "main:src/auth.py").endswith("half\nrest")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="it needs sh")
@pytest.mark.parametrize(
    ("line", "is_stopped"),
    [
        ("exec sleep 600", True),
        ("sleep 600 & sleep 0.3; echo ready; wait", True),
        ("echo ready; sleep 0.9; echo running; sleep 600; :", False),
    ],
)
def test_silence_stops_no_agent_whose_child_is_at_work(line, is_stopped, tmp_path):
    with open(tmp_path / "log", "wb") as log:
        keeper = subprocess.Popen(["sh", "-c", 'sh -c "$0"; :', line], stdout=log, start_new_session=True)
    silence = Silence(keeper.pid, [tmp_path / "log"], lambda: Allowance(1, has_helpers=True))
    deadline = time.monotonic() + (60 if is_stopped else 4.5)
    try:
        while not (stopped := silence.too_long()) and time.monotonic() < deadline:
            time.sleep(0.05)
    finally:
        ProcessTree.of_child(keeper).end(grace=0)
        keeper.wait()
    assert bool(stopped) == is_stopped


def test_a_worker_inside_an_agents_session_does_not_pass_that_session_on(mac, script, run, monkeypatch):
    monkeypatch.setenv("CLAUDECODE", "1")
    monkeypatch.setenv("CLAUDE_CODE_USE_VERTEX", "1")
    mac.git("config", "polaris.sandbox.enabled", "false")
    agent = script("edit()")

    assert run(mac, mac.ready_task("src/auth.py"), agent, merge=False).state == "reviewing"
    assert [agent.calls[0]["env"].get(name) for name in ("CLAUDECODE", "CLAUDE_CODE_USE_VERTEX")] == [None, "1"]


def put_on_path(claude, tmp_path, monkeypatch):
    shell_script(tmp_path / "bin/claude", f'exec {claude.line} "$@"')
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)


@pytest.mark.slow
def test_a_run_that_spends_the_budget_is_given_back_with_its_work(mac, script, tmp_path, monkeypatch):
    claude = script(
        SAY + "edit(); left = float(sys.argv[sys.argv.index('--max-budget-usd') + 1])\n"
        "assert left == [2, 0.5][round - 1]\n"
        "say(subtype=['error_max_turns', 'error_max_budget_usd'][round - 1], total_cost_usd=[1.5, 2.1][round - 1])"
    )
    put_on_path(claude, tmp_path, monkeypatch)
    mac.ready_task("src/auth.py")
    polaris = mac.api()

    worked = work(polaris, load_settings(polaris, agent="claude", rounds=2), until_empty=True, budget_usd=2)

    (ended,) = worked.runs
    assert (worked.error.code, ended.state, ended.code) == ("budget_spent", "released", "budget_spent")
    assert (ended.cost_usd, bool(ended.kept_ref)) == (2.1, True)


@pytest.mark.slow
def test_jobs_share_the_budget_and_a_spent_share_uses_no_round(mac, script, tmp_path, monkeypatch):
    claude = script(
        SAY + "share = float(sys.argv[sys.argv.index('--max-budget-usd') + 1])\n"
        "signal(task); wait_for('task-001'); wait_for('task-002')\n"
        "share += float((outside / task).read_text() or 0); (outside / task).write_text(str(share))\n"
        "say(subtype='error_max_budget_usd', total_cost_usd=share)"
    )
    put_on_path(claude, tmp_path, monkeypatch)
    mac.ready_task("src/auth.py"), mac.ready_task("src/cart.py")
    polaris = mac.api()

    worked = work(polaris, load_settings(polaris, agent="claude", rounds=1), jobs=3, until_empty=True, budget_usd=6)

    assert [(run.state, run.code) for run in worked.runs] == [("released", "budget_spent")] * 2
    assert (sum(run.cost_usd for run in worked.runs), len(claude.calls)) == (6, 3)


def test_a_turn_waits_while_those_that_run_may_use_up_the_tokens():
    def stop():
        raise TimeoutError

    budget = Budget(tokens=100, jobs=4)
    budget.count(Turn(Program("agent", ("mine",)), Exit(0, ""), Reply(tokens=30)))
    with budget.share(stop), budget.share(stop), pytest.raises(TimeoutError), budget.share(stop):
        pass
    with budget.share(stop), budget.share(stop):
        pass


@pytest.mark.parametrize("flags", [["--preset", "codex"], ["--reviewer", "acp:codex-acp", "--", "git"]])
def test_dollars_alone_are_refused_for_an_agent_that_reports_no_cost(world, mac, tmp_path, monkeypatch, flags):
    for name in ("codex", "codex-acp"):
        shell_script(tmp_path / "bin" / name, "exit 1")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)

    error = mac.run("work", "--until-empty", "--budget-usd", "5", *flags, exit=2).error

    assert (error["code"], error["hint"]) == ("budget_not_counted", "add --budget-tokens N")


@pytest.mark.parametrize(
    ("limits", "role", "reply", "code"),
    [
        ({"usd": 5}, "agent", Reply(), "budget_not_counted"),
        ({"usd": 5}, "reviewer", Reply(), None),
        ({"tokens": 9}, "agent", Reply(cost_usd=1), "budget_not_counted"),
        ({"usd": 5, "tokens": 9}, "agent", Reply(tokens=8), None),
        ({"usd": 5, "tokens": 9}, "agent", Reply(tokens=9), "budget_spent"),
        ({"usd": 5}, "agent", Reply(cost_usd=0), None),
        ({}, "agent", Reply(), None),
    ],
)
def test_a_budget_that_is_spent_or_cannot_count_takes_no_more_tasks(limits, role, reply, code):
    budget = Budget(**limits)
    budget.count(Turn(Program(role, ("mine",)), Exit(0, ""), reply))
    assert getattr(budget.refusal(), "code", None) == code


def test_the_users_own_limit_and_settings_stay(monkeypatch):
    words = PRESETS["claude"].command(Launch(reviews=False, arguments=["--max-budget-usd=1"], budget_usd=9))
    assert [word for word in words if "budget" in word] == ["--max-budget-usd=1"]
    monkeypatch.setenv("OPENCODE_CONFIG_CONTENT", '{"model": "mine", "experimental": {"a": 1}}')
    config = json.loads(PRESETS["opencode"].variables()["OPENCODE_CONFIG_CONTENT"])
    assert config == {"model": "mine", "experimental": {"a": 1, "continue_loop_on_deny": True}}


@pytest.mark.parametrize("given", ["acp:git --acp", "ACP: git --acp", ["acp:git", "--acp"]])
def test_any_command_can_follow_acp(given):
    assert parse_agent("agent", given, "--preset", Path())[1:3] == (("git", "--acp"), "acp")
    with pytest.raises(InputError, match="is not a command"):
        parse_agent("agent", "acp:", "--preset", Path())


@pytest.mark.parametrize(
    ("kind", "subject", "allowed"),
    [
        ("read", "src/a.py", {"confined", "unconfined", "reviewer"}),
        ("read", "../other", {"confined", "reviewer"}),
        ("edit", "src/a.py", {"confined", "unconfined"}),
        ("edit", ".git/config", {"confined"}),
        ("execute", "pytest -q tests/a.py", {"confined", "unconfined"}),
        ("execute", "pytest -q ; make install", {"confined"}),
        ("execute", "pytest -q $(make)", {"confined"}),
        ("execute", "make", {"confined"}),
        ("other", "", set()),
        (None, "", set()),
    ],
)
def test_what_an_acp_agent_is_allowed_when_it_asks(kind, subject, allowed):
    locations = [] if kind == "execute" else [schema.ToolCallLocation(path=subject)]
    call = schema.ToolCallUpdate(tool_call_id="1", kind=kind, locations=locations, raw_input={"command": subject})
    cases = {"confined": (False, True), "unconfined": (False, False), "reviewer": (True, True)}
    assert {name for name, case in cases.items() if Orders(*case, None, [["pytest", "-q"]]).allow(call)} == allowed
