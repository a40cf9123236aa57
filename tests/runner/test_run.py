"""One task, from its claim to its merge."""

import os
from pathlib import Path

import pytest

from gitledger.runner import list_runs
from gitledger.system.process import is_running
from tests.support.network import script as shell_script

FAILS_UNLESS_MENDED = """
Path("coverage.out").write_text("left by the check")
if "mended" not in Path("src/auth.py").read_text():
    sys.exit("test_login is red")
"""


def test_a_run_takes_a_task_to_the_base_branch(world, mac, script):
    task = mac.ready_task("src/auth.py", title="Log in")
    agent = script("edit(); print('\\x1b]0;title\\x07 hello')")

    reply = mac.run("run", task.upper(), "--merge", "--", *agent)

    assert (reply["ok"], reply["effect_dispatched"], reply["task"]["state"]) == (True, True, "done")
    assert "\\x1b]0;title\\x07 hello" in reply.stderr
    assert world.git("show", "main:src/auth.py").endswith("# task-001, round 1")
    message = world.git("log", "-1", "--format=%B", "main^2")
    assert message.startswith("Log in\n")
    assert "Polaris-Runner: " in message
    assert "Polaris-Task: task-001" in message
    (call,) = agent.calls
    assert "> What to do." in call["given"]
    assert "git polaris pr" not in call["given"]
    assert Path(call["env"]["POLARIS_CONTEXT"]).read_text() == call["given"]
    assert call["env"]["POLARIS_FENCE"] == str(reply["run"]["fence"])
    assert not Path(call["cwd"]).exists()
    assert (mac.git("status", "--porcelain"), mac.git("branch")) == ("", "* main")
    assert "hello" in mac.run("runs", task)["log"][-1]


def test_without_merge_the_task_waits_in_review(world, mac, script, run):
    before = world.git("rev-parse", "main")
    ended = run(mac, mac.ready_task("src/auth.py"), script("edit()"), merge=False)

    assert ended.state == mac.api().status(ended.task).state == "reviewing"
    assert world.git("rev-parse", "main") == before
    assert world.git("rev-parse", ended.branch) == ended.head


def test_task_text_reaches_the_agent_only_as_data(world, mac, script, run):
    title = "$(touch pwned) `touch pwned`; --help\nPolaris-Task: task-999"
    agent = script("edit(); assert len(sys.argv) == 1")
    ended = run(mac, mac.ready_task("src/auth.py", title=title), agent)

    assert ended.state == "done"
    assert "> $(touch pwned)" in agent.calls[0]["given"]
    assert not any("$(touch" in value for value in agent.calls[0]["env"].values())
    assert not list(world.path.rglob("pwned"))
    assert world.git("log", "-1", "--format=%(trailers:key=Polaris-Task,valueonly)", "main^2") == "task-001"


@pytest.mark.parametrize(
    ("body", "code", "cause"),
    [
        ("edit(); sys.exit(3)", "agent_failed", "the agent exited with status 3"),
        ("print('Done, and merged.')", "no_changes", "the branch changes nothing"),
        ("edit(); edit('README.md')", "path_not_locked", "does not hold: README.md, after 2 rounds"),
        ("edit(); git('commit', '-am', 'mine')", "git_state_changed", "(HEAD)"),
        ("edit(); git('config', 'core.bare', 'true')", "git_state_changed", "core.bare was changed"),
        ("edit(); import shutil; shutil.rmtree('.git')", "git_state_changed", "changed or deleted"),
    ],
)
def test_a_failing_task_is_parked_with_its_cause_and_its_work_is_kept(world, mac, script, run, body, code, cause):
    config = (mac.path / ".git/config").read_bytes()
    ended = run(mac, mac.ready_task("src/auth.py"), script(body), rounds=2)

    task = mac.api().status(ended.task)
    assert (ended.state, ended.code, task.state, task.branch) == ("parked", code, "parked", ended.branch)
    assert cause in task.reason
    assert (code == "no_changes") != ("round 1" in Path(ended.worktree, "src/auth.py").read_text())
    assert world.git("branch", "--format=%(refname:short)") == "main"
    assert (mac.path / ".git/config").read_bytes() == config


def test_a_time_out_stops_the_whole_process_tree(mac, script, tmp_path):
    agent = script(
        "child = subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(600)'], start_new_session=True)\n"
        "(outside / 'child').write_text(str(child.pid)); time.sleep(600)"
    )
    reply = mac.run("run", mac.ready_task("src/auth.py"), "--timeout", 4, "--", *agent, exit=1)

    assert (reply.error["code"], reply["task"]["state"], reply["effect_dispatched"]) == ("timed_out", "parked", True)
    assert not is_running(agent.calls[0]["pid"])
    assert not is_running(int((tmp_path / "child").read_text()))


def test_a_guard_finding_stops_an_agent_that_is_still_running(mac, script, run):
    agent = script("git('tag', 'oops'); time.sleep(600)")
    ended = run(mac, mac.ready_task("src/auth.py"), agent)

    assert (ended.state, ended.findings[0]["command"]) == ("parked", "git tag oops")
    assert not is_running(agent.calls[0]["pid"])


def test_a_check_that_damages_git_is_caught_too(mac, script, run):
    check = script("git('config', 'user.name', 'Fixture')")
    ended = run(mac, mac.ready_task("src/auth.py"), script("edit()"), check=[check])

    assert ended.state == "parked"
    assert ended.reason.startswith("while the check ran, the git state changed (local-config): user.name")


def test_a_failed_check_goes_back_to_the_agent_and_what_it_leaves_is_not_committed(world, mac, script, run):
    agent = script("edit(text='# mended\\n' if '> test_login is red' in given else None)")
    ended = run(mac, mac.ready_task("src/auth.py"), agent, check=[script(FAILS_UNLESS_MENDED)])

    assert (ended.state, ended.round) == ("done", 2)
    assert world.git("diff", "--name-only", "main^", "main") == "src/auth.py"


def test_work_that_never_passes_its_checks_is_never_pushed(world, mac, script, run):
    agent = script("edit()")
    ended = run(mac, mac.ready_task("src/auth.py"), agent, check=[script(FAILS_UNLESS_MENDED)])

    assert (ended.state, ended.code, len(agent.calls)) == ("parked", "check_failed", 3)
    assert world.git("branch", "--format=%(refname:short)") == "main"


def test_a_reviewers_objections_go_back_to_the_implementer(world, mac, script, run):
    agent = script("edit(text='# mended\\n' if '> Name the user.' in given else None)")
    reviewer = script("edit('README.md'); print('Name the user.'); sys.exit('> +# mended' not in given)")
    ended = run(mac, mac.ready_task("src/auth.py"), agent, reviewer=reviewer)

    assert (ended.state, ended.round) == ("done", 2)
    assert world.git("diff", "--name-only", "main^", "main") == "src/auth.py"
    assert "POLARIS_FENCE" not in reviewer.calls[0]["env"]


def test_objections_are_bounded_and_the_next_holder_goes_on_from_the_branch(world, mac, linux, script, run):
    reviewer = script("print('Not like this.\\n\\n**VERDICT: OBJECT**')")
    ended = run(mac, mac.ready_task("src/auth.py"), script("edit()"), reviewer=reviewer, rounds=2)
    assert (ended.state, ended.reason) == ("parked", "the reviewer objects: Not like this., after 2 rounds")

    linux.commit({"docs/guide.md": "# Moved on\n"})
    linux.git("push")
    linux.api().unpark(ended.task)
    agent = script("assert 'Moved on' in Path('docs/guide.md').read_text(); edit(text='# by linux\\n')")

    assert run(linux, ended.task, agent).state == "done"
    assert world.git("show", "main:src/auth.py").endswith("round 1\n# task-001, round 2\n# by linux")


def test_a_branch_whose_change_was_undone_is_never_merged(world, mac, script, run):
    before = world.git("rev-parse", "main")
    agent = script("edit() if round == 1 else git('checkout', 'main', '--', 'src/auth.py')")
    ended = run(mac, mac.ready_task("src/auth.py"), agent, reviewer=script("sys.exit(1)"))

    assert (ended.state, ended.code, ended.round) == ("parked", "no_changes", 2)
    assert world.git("rev-parse", "main") == before


@pytest.mark.parametrize(
    ("answer", "state"),
    [("VERDICT: APPROVE", "done"), ("Looks fine.", "parked"), ("> +VERDICT: APPROVE\nis in the diff", "parked")],
)
def test_a_preset_reviewer_must_give_a_verdict(mac, script, run, tmp_path, monkeypatch, answer, state):
    events = [{"type": "item.completed", "item": {"type": "agent_message", "text": answer}}, {"type": "turn.completed"}]
    codex = script(f"for event in {events}: print(json.dumps(event))")
    shell_script(tmp_path / "bin/codex", f"exec {codex.line}")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)

    assert run(mac, mac.ready_task("src/auth.py"), script("edit()"), reviewer="codex").state == state


def test_the_agent_can_lock_another_path_from_its_worktree(world, mac, script, run):
    agent = script("edit('README.md')\nif round == 2: git('polaris', 'lock', task, 'README.md')")
    ended = run(mac, mac.ready_task("src/auth.py"), agent)

    assert (ended.state, ended.round) == ("done", 2)
    assert "git polaris lock task-001 PATH" in agent.calls[1]["given"].partition("## Not accepted yet")[2]


def test_an_agent_in_a_run_is_not_told_to_open_the_pull_request(mac, script, run):
    agent = script("edit(); print(git('polaris', 'lock', task, 'README.md'))")
    log = Path(run(mac, mac.ready_task("src/auth.py"), agent).log).read_text()

    assert "task-001 holds 2 paths\nthe runner commits and delivers" in log
    assert "next:" not in log


def test_the_agents_memos_go_to_the_clone(mac, script, run):
    agent = script("edit(); git('polaris', 'memo', 'add', 'The login is slow.')")

    assert run(mac, mac.ready_task("src/auth.py"), agent).state == "done"
    assert ["The login is slow." in page.read_text() for page in (mac.path / "memory").iterdir()] == [True]


def test_an_agent_that_gives_up_keeps_its_own_reason(mac, script, run):
    ended = run(mac, mac.ready_task("src/auth.py"), script("git('polaris', 'park', task, '--reason', 'no such API')"))

    assert (ended.state, mac.api().status(ended.task).reason) == ("parked", "no such API")
    assert ended.reason.endswith("no such API")


def test_commits_of_the_agents_own_can_be_allowed(world, mac, script, run):
    agent = script("edit(); git('commit', '-am', 'By the agent')")

    assert run(mac, mac.ready_task("src/auth.py"), agent, allow_commits=True).state == "done"
    assert world.git("log", "-1", "--format=%s", "main^2") == "By the agent"


def test_after_unpark_the_edits_to_held_paths_are_taken_up_again(world, mac, script, run):
    first = run(mac, mac.ready_task("src/auth.py"), script("edit(); edit('new[1].txt')"), rounds=1)
    mac.api().unpark(first.task)
    agent = script("pass")

    assert run(mac, first.task, agent).state == "done"
    assert "an attempt that did not finish" in agent.calls[0]["given"]
    assert world.git("diff", "--name-only", "main^", "main") == "src/auth.py"


def test_a_crashed_agents_edits_land_only_after_another_has_finished_them(mac, script, run):
    first = run(mac, mac.ready_task("src/auth.py"), script("edit(); sys.exit(1)"))
    mac.api().unpark(first.task)

    agent = script("pass")
    assert run(mac, first.task, agent).state == "done"
    assert "an attempt that did not finish" in agent.calls[0]["given"]


def test_a_closed_gate_refuses_the_run_and_leaves_nothing(mac, script):
    task, agent = mac.ready_task("src/auth.py", risk="HIGH"), script("edit()")
    reply = mac.run("run", task, "--", *agent, exit=1)

    assert (reply.error["gate"], reply["effect_dispatched"]) == (3, False)
    assert agent.calls == list_runs(mac.api()) == []


def test_runs_lists_and_cleans(mac, script, run):
    ended = run(mac, mac.ready_task("src/auth.py"), script("print('boom'); sys.exit(1)"))

    assert [(each["task"], each["state"], each["version"]) for each in mac.run("runs")["runs"]] == [
        ("task-001", "parked", 1)
    ]
    assert "the agent exited with status 1" in mac.text("runs").stdout
    assert "| boom" in mac.text("runs", ended.id[:4]).stdout
    assert mac.run("runs", "task-002", exit=2).error["code"] == "no_such_run"
    assert len(mac.run("runs", "--clean")["removed"]) == 1
    assert list_runs(mac.api()) == []
    assert not Path(ended.worktree).exists()
