"""Leases, interrupts, killed runners and a failing remote."""

import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gitledger.runner import Watcher, list_runs
from gitledger.system.process import is_running
from tests.support.network import Network, wait_until
from tests.support.world import finish

pytestmark = pytest.mark.slow

STALLS = "edit(); signal('working'); time.sleep(600)"


def short_leases(clone, seconds=3):
    polaris = clone.api()
    polaris.set_policy("heartbeat_seconds", 1)
    polaris.set_policy("lease_seconds", seconds)


def test_the_lease_is_renewed_under_the_agent_the_checks_and_the_reviewer(mac, linux, script, run, signalled, tmp_path):
    short_leases(mac)
    task, watching = mac.ready_task("src/auth.py"), linux.api()
    agent, check, reviewer = (script(f"signal('in {n}'); wait_for('go {n}')\nif {n} == 0: edit()") for n in range(3))
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run, mac, task, agent, check=[check], reviewer=reviewer, timeout=120)
        for number in range(3):
            signalled(f"in {number}")
            before = watching.status(task).claim.expires_at
            wait_until(lambda before=before: watching.status(task).claim.expires_at > before, pause=0.5)
            (tmp_path / f"go {number}").touch()

    assert running.result().state == "done"


def test_a_lost_claim_stops_the_agent_and_leaves_the_task_to_its_new_holder(world, mac, linux, script, signalled):
    short_leases(mac)
    task, agent = mac.ready_task("src/auth.py"), script(STALLS)
    running = mac.start("run", task, "--", *agent)
    signalled("working")
    linux.api().release(task, force=True, reason="mine now")
    linux.api(agent="claude").assign(task)

    reply = finish(running)

    assert (reply.exit, reply.error["code"], reply["run"]["state"]) == (1, "claim_lost", "lost")
    assert not is_running(agent.calls[0]["pid"])
    assert "round 1" in Path(reply["run"]["worktree"], "src/auth.py").read_text()
    assert linux.api().status(task).claim.agent == "claude"
    assert world.git("branch", "--format=%(refname:short)") == "main"


def test_a_lease_that_cannot_be_renewed_stops_the_agent_and_the_next_start_tidies_up(
    world, mac, script, signalled, work_off
):
    short_leases(mac)
    mac.api().set_policy("missed_heartbeats", 100)
    task, agent, network = mac.ready_task("src/auth.py"), script(STALLS), Network(world, mac)
    running = mac.start("run", task, "--", *agent)
    signalled("working")
    network.cut()

    reply = finish(running)

    assert (reply.exit, reply.error["code"], reply["run"]["state"]) == (1, "lease_ended", "unsettled")
    assert not is_running(agent.calls[0]["pid"])
    network.mend()
    assert work_off(mac, script("pass")).merged == [task]
    assert [run.state for run in list_runs(mac.api())] == ["released", "done"]


def test_ctrl_c_stops_the_agents_and_hands_their_tasks_back(mac, script, signalled):
    tasks = [mac.ready_task("a.txt"), mac.ready_task("b.txt")]
    agent = script("signal(task); time.sleep(600)")
    # A shell starts a background job, which this test may be, with Ctrl-C ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    worker = mac.start("work", "--jobs", 2, "--", *agent)
    signal.signal(signal.SIGINT, before)
    for task in tasks:
        signalled(task)

    worker.send_signal(signal.SIGINT)
    reply = finish(worker)

    assert (reply.exit, reply["interrupted"], reply["effect_dispatched"]) == (0, True, True)
    assert [task.state for task in mac.api().tasks()] == ["ready", "ready"]
    assert not any(is_running(call["pid"]) for call in agent.calls)


def test_a_second_signal_quits_at_once_and_says_what_is_unknown(world, mac, script, signalled):
    mac.ready_task("src/auth.py")
    agent, network = script(STALLS), Network(world, mac)
    worker = mac.start("work", "--", *agent)
    signalled("working")
    network.next_pushes("hold")
    worker.terminate()
    network.wait_for_held_push()

    # One that follows at once is taken for git's echo of the first.
    wait_until(lambda: worker.terminate() or worker.poll() is not None, pause=0.5)
    reply = finish(worker)
    network.let_go()

    assert (reply.exit, reply["effect_dispatched"], reply["operation"]["state"]) == (3, None, "ADMISSION_UNKNOWN")
    assert not is_running(agent.calls[0]["pid"])


def test_a_killed_run_is_ended_on_the_next_start_and_its_edits_are_taken_up(world, mac, script, signalled, work_off):
    task, agent = mac.ready_task("src/auth.py"), script(STALLS)
    worker = mac.start("work", "--", *agent)
    signalled("working")
    assert [run.state for run in list_runs(mac.api())] == ["running"]
    worker.kill()
    worker.communicate()
    assert [run.state for run in list_runs(mac.api())] == ["killed"]
    assert is_running(agent.calls[0]["pid"])

    assert work_off(mac, script("edit(text='# and the rest\\n')")).merged == [task]

    assert not is_running(agent.calls[0]["pid"])
    assert world.git("show", "main:src/auth.py").endswith("round 1\n# and the rest")
    assert [(run.state, run.code) for run in list_runs(mac.api())] == [("released", "killed"), ("done", None)]


def test_a_remote_that_fails_for_a_while_costs_no_work(world, mac, script, work_off):
    task, network = mac.ready_task("src/auth.py"), Network(world, mac)

    class Saboteur(Watcher):
        def event(self, task, text):
            if "agent is working" in text:
                network.next_pushes("lose-reply-and-link")
            if "will try again" in text and task:
                network.mend()

    agent = script("edit()")
    worked = work_off(mac, agent, watcher=Saboteur())

    assert (worked.merged, worked.error, len(agent.calls)) == ([task], None, 1)
    assert network.faults_met() == {"lose-reply-and-link": 1}


def test_an_unknown_outcome_is_reported_as_unknown(world, mac, script, signalled, tmp_path):
    task, network = mac.ready_task("src/auth.py"), Network(world, mac)
    agent = script("signal('working'); wait_for('go'); sys.exit(1)")
    running = mac.start("run", task, "--", *agent, env={"POLARIS_DEADLINE": "10"})
    signalled("working")
    network.next_pushes("lose-reply-and-link")
    (tmp_path / "go").touch()

    reply = finish(running)

    assert (reply.exit, reply["effect_dispatched"], reply["operation"]["state"]) == (3, None, "ADMISSION_UNKNOWN")
    assert reply["run"]["state"] == "unsettled"
    network.mend()
    assert mac.run("work", "--until-empty", "--", *agent)["runs"] == []
    assert [run.state for run in list_runs(mac.api())] == ["parked"]


def test_a_base_that_the_remote_protects_leaves_the_task_in_review(world, mac, script, work_off):
    world.hook("update", '[ "$1" != refs/heads/main ]')
    task = mac.ready_task("src/auth.py")
    worked = work_off(mac, script("edit()"))

    assert (mac.api().status(task).state, [each.code for each in worked.waiting]) == ("reviewing", ["push_declined"])
