"""Telling a machine's failure from a task's, and what a worker does about it."""

from types import SimpleNamespace

import pytest

from gitledger.runner import Watcher
from gitledger.runner.health import Health
from gitledger.runner.records import Ending, Fault, Run
from tests.bench import broken
from tests.runner.test_checks import on_the_base
from tests.support.network import script as shell_script

TEAM, OTHER_TEAM = ("claude",), ("codex",)


def play(story, has_company=True):
    """A letter is a task that fails at once; with `.` it changed nothing. `+` and `^` are turns that work."""
    health, faults = Health(), []
    health.is_a_workers = True
    for step in story.split():
        if step in "+^":
            health.note_working("agent", TEAM if step == "+" else OTHER_TEAM)
            continue
        run = Run("id", "agent", "node", "", "log", "parked", step[0])
        run.end_with(Ending("no_changes" if "." in step else "agent_failed", "it failed", Fault.TASK))
        health.suspect(run, "agent", TEAM, has_company=has_company)
        faults.append(run.fault)
    return health, " ".join(faults)


@pytest.mark.parametrize(
    ("story", "has_company", "faults", "is_broken", "unparked"),
    [
        ("a", True, "machine", False, ""),
        ("a", False, "task", False, ""),
        ("a a", True, "machine task", False, ""),
        ("a + a", True, "machine task", False, ""),
        ("a + b + a b", True, "machine machine task task", False, ""),
        ("a b", True, "machine machine", True, ""),
        ("a b a b", True, "machine machine machine machine", True, ""),
        ("a b ^ a", True, "machine machine machine", True, ""),
        ("a b + a b", True, "machine machine task task", False, ""),
        ("a b c", False, "task machine machine", True, "a"),
        ("a + b", False, "task task", False, ""),
        ("a. b.", True, "task task", False, ""),
        ("a. b. + c.", True, "task task task", False, ""),
        ("a. b. c.", True, "task task machine", True, "ab"),
    ],
)
def test_whose_failure_it_is(story, has_company, faults, is_broken, unparked):
    health, found = play(story, has_company)

    assert (found, health.failing == "agent") == (faults, is_broken)
    assert "".join(run.task for run in health.take_wrongly_parked()) == unparked


def test_a_broken_agent_rests_once_for_jobs_that_fail_together_and_holds_up_only_its_own_tasks():
    health, _ = play("a b c d")
    failed, new = SimpleNamespace(id="a"), SimpleNamespace(id="z")

    assert health.tries == 1
    assert [health.may_take(new, [team], is_probing=False) for team in (TEAM, OTHER_TEAM)] == [False, True]
    assert (health.telling([failed, new]), health.telling([failed])) == ([new], [failed])
    health.note_working("agent", TEAM)
    assert health.may_take(failed, [TEAM], is_probing=True)


@pytest.mark.slow
def test_with_one_of_three_workers_logged_out_all_tasks_land_and_the_inbox_has_one_item(tmp_path):
    way = broken.WAYS["login"]
    seen = broken.night(tmp_path, way, tasks=2)

    assert broken.is_as_promised(seen, way, 2), seen
    assert "/login" not in seen.inbox[0].reason


@pytest.mark.slow
@pytest.mark.parametrize("name", ["start", "flag"])
def test_the_task_is_given_back_and_any_clone_sees_the_cause(mac, linux, work_off, name):
    task, way = mac.ready_task("task-001.txt"), broken.WAYS[name]

    worked = work_off(mac, ["sh", "-c", way.agent], check=way.flags[1:], max_failures=1, rounds=1)

    (item,) = linux.api().inbox()
    assert (worked.error.code, item.code, item.node) == ("too_many_failures", "machine_failed", worked.runs[0].node)
    assert way.cause in item.reason
    assert linux.api().status(task).state == "ready"
    assert linux.api().last_run(task).rounds == (name == "flag")


@pytest.mark.slow
def test_a_mended_setup_leaves_the_inbox_though_no_task_is_left(mac, linux, script, work_off, tmp_path):
    on_the_base(mac, check=[], setup=[script("(outside / 'mended').exists() or sys.exit('no database')")])
    task, agent = mac.ready_task("src/auth.py"), script("edit()")
    work_off(mac, agent, max_failures=1)
    linux.api().cancel(task, "Done elsewhere.")
    assert ["no database" in item.reason for item in linux.api().inbox()] == [True]

    (tmp_path / "mended").touch()
    work_off(mac, agent)

    assert (linux.api().inbox(), agent.calls) == ([], [])


@pytest.mark.slow
def test_a_task_that_alone_makes_the_agent_fail_is_parked_once_another_has_worked(mac, script, work_off):
    bad, good = mac.ready_task("src/cart.py"), mac.ready_task("src/auth.py")

    worked = work_off(mac, script(f"task == {bad!r} and sys.exit('too long a prompt'); edit()"))

    assert [(run.task, run.state) for run in worked.runs] == [(bad, "released"), (good, "done"), (bad, "parked")]
    assert [(item.task, "too long a prompt" in item.reason) for item in mac.api().inbox()] == [(bad, True)]


@pytest.mark.slow
def test_a_task_that_was_parked_before_the_machine_was_known_to_be_broken_comes_back(mac, script, work_off):
    first, second = mac.ready_task("src/cart.py"), mac.ready_task("src/auth.py")
    mac.api().park(second, "Later.")

    class Lead(Watcher):
        def event(self, task, text):
            if task == first and text.startswith("parked"):
                mac.api().unpark(second)

    worked = work_off(mac, script("sys.exit('bad config')"), max_failures=2, watcher=Lead())

    assert "park" in [event.type for event in mac.api().log(first)]
    assert {task.state for task in mac.api().tasks()} == {"ready"}
    assert {run.state for run in worked.runs} == {"released"}


@pytest.mark.slow
@pytest.mark.parametrize(("hook", "reviewer"), [("echo no licence for $PWD; exit 1", "pass"), ("", "sys.exit(2)")])
def test_a_hook_or_reviewer_that_fails_each_task_alike_parks_none(mac, script, work_off, hook, reviewer):
    mac.ready_task("src/auth.py"), mac.ready_task("src/cart.py")
    shell_script(mac.path / ".git/hooks/pre-commit", hook)
    agent = script("edit('src/auth.py' if task == 'task-001' else 'src/cart.py')")

    work_off(mac, agent, rounds=1, max_failures=1, reviewer=script(reviewer).line)

    assert {task.state for task in mac.api().tasks()} == {"ready"}
    assert [item.code for item in mac.api().inbox()] == ["machine_failed"]


def test_a_hook_that_refuses_two_tasks_for_their_own_reasons_is_not_broken():
    health = Health()
    health.is_a_workers = True
    for task in ("task-001", "task-002"):
        run = Run("id", "agent", "node", "", "log", "parked", task, output=f"line {task[-1]} is too long")
        run.end_with(Ending("commit_refused", "git refused the commit", Fault.TASK))
        health.suspect(run, "other", None, has_company=False)
        assert (run.parks, health.failing) == (True, None)
