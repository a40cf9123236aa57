"""`land`: every value that it gives the base is a tree on which the checks passed."""

import signal
import time
from itertools import count

import pytest

from gitledger.errors import Pending, Refused
from gitledger.format.fleet import red_base
from gitledger.ledger.heartbeats import LandingLease
from gitledger.runner import Watcher
from tests.faults import saboteur
from tests.support.landing import Ports
from tests.support.network import Network
from tests.support.world import finish

pytestmark = pytest.mark.slow


@pytest.fixture
def ports(world):
    """Whatever the test does, the base is never given an unchecked tree and never loses a commit."""
    ports = Ports(world)
    yield ports
    assert (ports.unchecked(), ports.overwritten()) == ([], [])


@pytest.fixture
def land(ports):
    return lambda clone, *tasks, **flags: clone.api().land(tasks, **{"check": [ports.check], **flags})


@pytest.mark.parametrize(("culprits", "most_runs"), [([], 1), ([20], 8)])
def test_32_tasks_land_in_few_runs_of_the_checks(mac, ports, land, culprits, most_runs):
    tasks = ports.put_in_review(mac, *("broken" if number in culprits else number for number in range(32)))
    done = land(mac)

    assert done.returned == [tasks[number] for number in culprits]
    assert done.landed == ports.merged() == [task for task in tasks if task not in done.returned]
    assert done.check_runs == ports.runs <= most_runs


def test_of_two_that_fail_together_the_later_goes_back_with_the_output(world, mac, linux, ports):
    first, second, third = ports.put_in_review(mac, 80, 80, 81)
    reply = linux.run("land", "--check", ports.check[0], exit=1)

    assert (reply["landed"], reply["returned"], reply.error["code"]) == ([first, third], [second], "check_failed")
    returned, landed = mac.api().status(second), mac.api().status(third)
    assert (returned.claim, returned.notes[-1].kind) == (None, "checks")
    assert "bad port: 80" in returned.notes[-1].text
    assert (landed.checked.tree, landed.checked.node) == (world.git("rev-parse", "main^{tree}"), "linux")
    assert mac.api().verify(full=True).problems == []


def test_the_most_urgent_of_two_that_clash_lands(mac, ports, land):
    _, urgent = ports.put_in_review(mac, 80, 80)
    mac.api().edit(urgent, priority=0)

    assert land(mac).landed == [urgent]


@pytest.mark.parametrize("is_atomic", [True, False])
def test_a_push_to_the_base_during_the_checks_is_checked_too(world, mac, linux, ports, land, is_atomic):
    class Person(Watcher):
        def event(self, task, text):
            if text.startswith("checking") and not ports.runs:
                assert ports.push_by_hand(linux, {"ports/theirs": "80\n"})

    world.git("config", "receive.advertiseAtomic", str(is_atomic))
    clashing, good = ports.put_in_review(mac, 80, 81)
    done = land(mac, watcher=Person())

    assert (done.landed, done.returned) == ([good], [clashing])
    assert mac.api().status(good).checked.tree == world.git("rev-parse", "main^{tree}")


def test_a_red_base_blames_nobody_and_takes_only_a_change_that_mends_it(mac, linux, ports, land):
    (innocent,) = ports.put_in_review(mac, 80)
    ports.push_by_hand(linux, {"docs/guide.md": "Red", "ports/theirs": "broken\n"})
    done = land(mac)

    assert (done.landed, done.returned, done.error.code) == ([], [], "base_red")
    seen = linux.api().status(innocent)
    assert (seen.state, seen.next.code, seen.notes) == ("reviewing", "base_red", ())
    unchecked = land(linux, check=[])
    assert (unchecked.landed, unchecked.error.code) == ([], "checks_required")

    mac.git("pull", "--quiet")
    mend = mac.start_task("ports/theirs")
    mac.commit({"ports/theirs": "81\n"})
    mac.api(agent="codex").pr(mend.id, create=True)
    assert sorted(land(mac).landed) == [innocent, mend.id]
    assert red_base(linux.api().snapshot().state) is None


def test_a_check_that_needs_a_retry_is_reported_as_flaky(tmp_path, mac, ports, land):
    (task,) = ports.put_in_review(mac, 80)
    second_time = ["sh", "-c", '! mkdir "$0"', str(tmp_path / "tried")]
    done = land(mac, check=[ports.check, second_time], check_retries=1)

    assert (done.landed, done.flaky, done.error) == ([task], ["check 2 (sh)"], None)
    assert mac.api().status(task).checked.flaky == ("check 2 (sh)",)


def test_policy_can_forbid_unchecked_landings(mac, ports, land):
    (task,) = ports.put_in_review(mac, 80)
    mac.api().set_policy("require_checks", True)

    assert land(mac, check=[]).error.code == "checks_required"
    with pytest.raises(Refused, match="require_checks") as caught:
        mac.api().merge(task, integrate=True)
    assert (caught.value.code, ports.merged()) == ("checks_required", [])
    assert land(mac).landed == [task]


def test_a_landing_without_checks_is_recorded_as_such(world, mac):
    (task,) = Ports(world).put_in_review(mac, 80)

    assert "with no checks set" in mac.text("land").stdout
    assert (mac.api().status(task).state, mac.api().status(task).checked) == ("done", None)


def test_a_second_machine_waits_for_the_lease_and_runs_no_check(mac, linux, ports, land):
    class Finisher(Watcher):
        def event(self, task, text):
            if text.startswith("waiting"):
                land(mac)

    tasks = ports.put_in_review(mac, 80, 81)
    session = mac.api().session
    lease = LandingLease(session.replica, session.actor)
    lease.respect(session.snapshot())
    assert lease.take()

    assert land(linux, watcher=Finisher()).check_runs == 0
    assert (ports.merged(), ports.runs) == (tasks, 1)


def test_a_machine_that_has_seen_anothers_lease_cannot_replace_it(mac, linux):
    sessions = [clone.api().session for clone in (mac, linux)]
    first, second = (LandingLease(session.replica, session.actor) for session in sessions)
    first.respect(sessions[0].snapshot())
    assert first.take()

    with pytest.raises(Pending, match="mac is landing"):
        second.respect(sessions[1].snapshot())
    assert not second.take()


def test_a_run_lands_the_tree_that_it_checked_without_checking_again(mac, ports, script, run):
    ended = run(mac, mac.ready_task("src/auth.py"), script("edit()"), check=[ports.check])

    assert (ended.state, ports.runs) == ("done", 1)


def test_a_pass_that_rests_on_a_file_added_to_an_ignored_folder_lands_nothing(world, mac, script, run):
    (mac.path / ".git/info").mkdir(exist_ok=True)
    mac.write({".git/info/exclude": "deps/\n"})
    before, task = world.git("rev-parse", "main"), mac.ready_task("src/")
    mac.write({"deps/declared": ""})
    agent = script("edit('src/uses'); edit('deps/installed-by-hand')")
    check = script("sys.exit(os.path.exists('src/uses') and not os.path.exists('deps/installed-by-hand'))")

    ended = run(mac, task, agent, copy=["deps/declared"], check=[check])

    assert (ended.code, world.git("rev-parse", "main")) == ("check_failed", before)


def test_work_that_breaks_the_setup_lands_nothing(world, mac, script, run):
    before, task = world.git("rev-parse", "main"), mac.ready_task("src/")
    setup = script("sys.exit(os.path.exists('src/bad-dependency'))")

    ended = run(mac, task, script("edit('src/bad-dependency')"), setup=[setup], check=[script("pass")])

    assert (ended.code, world.git("rev-parse", "main")) == ("check_failed", before)


def test_a_passing_push_fault_costs_no_second_turn(tmp_path, world, mac, ports, script, run):
    once = f'mkdir "{tmp_path}/$(cut -d" " -f3 | sort -r | grep -m1 ^refs/heads/ | tr / -)" 2>/dev/null || exit 0'
    world.hook("pre-receive", f"{once}\necho 'fatal error in commit_refs' >&2; exit 1")
    agent = script("edit()")
    ended = run(mac, mac.ready_task("src/auth.py"), agent, check=[ports.check])

    assert (ended.state, len(agent.calls), ports.runs) == ("done", 1, 1)
    assert len(list(tmp_path.glob("refs-heads-*"))) == 2


@pytest.mark.parametrize("is_atomic", [True, False])
def test_a_lander_killed_at_any_step_lands_each_task_once(world, mac, ports, land, is_atomic):
    world.git("config", "receive.advertiseAtomic", str(is_atomic))
    for step in count(1):
        (task,) = ports.put_in_review(mac, step)
        process = mac.start("land", "--check", ports.check[0], program=saboteur.program("kill-landing", step))
        if saboteur.NOT_REACHED in process.communicate()[1]:
            break
        assert process.returncode == -signal.SIGKILL
        assert land(mac).error is None
        assert (mac.api().status(task).state, bool(mac.api().status(task).checked)) == ("done", True)

    assert step > 4
    assert ports.merged() == [f"task-{number:03}" for number in range(1, step + 1)]
    assert mac.api().verify(full=True).problems == []


def test_three_workers_and_a_person_keep_the_base_green(world, mac, linux, ports, script):
    agent = script(
        "Path('ports').mkdir(exist_ok=True)\n"
        "port = task[-3:] if 'bad port' in given else '80'\n"
        "Path('ports', task).write_text(port + '\\n')"
    )
    tasks = [mac.ready_task(f"ports/task-00{number}") for number in (1, 2, 3)]
    clones, person = [mac, linux, world.clone("third")], world.clone("person")
    Network(world, linux).next_pushes("delay", "lose-reply", "lose-request", "lose-reply")
    options = ["work", "--until-empty", "--merge", "--check", ports.check[0], "--", *agent]
    workers = [clone.start(*options) for clone in clones]
    pushed = []
    while any(worker.poll() is None for worker in workers):
        if len(pushed) < min(ports.runs, 4) and ports.push_by_hand(person, {"docs/guide.md": f"{pushed}"}):
            pushed.append(ports.runs)
        time.sleep(0.1)

    assert [finish(worker).exit for worker in workers] == [0, 0, 0]
    assert (sorted(ports.merged()), bool(pushed)) == (tasks, True)
    assert any("bad port: 80" in call["given"] for call in agent.calls)
    assert mac.api().verify(full=True).problems == []


def test_a_turn_that_ended_before_an_outage_is_not_paid_for_again(world, mac, script, run, monkeypatch):
    monkeypatch.setattr("gitledger.runner.job.waiting_out", lambda step, *patience: step())
    outage = world.hook("pre-receive", "grep -q refs/heads/ || exit 0\necho 'fatal error in commit_refs' >&2; exit 1")
    task, agent = mac.ready_task("src/auth.py"), script("edit()")
    assert run(mac, task, agent).state == "released"

    outage.unlink()
    assert (run(mac, task, agent).state, len(agent.calls)) == ("done", 1)


def test_a_run_on_a_red_base_is_not_blamed(mac, linux, ports, land, script, run):
    ports.put_in_review(mac, 80)
    land(mac)
    ports.push_by_hand(linux, {"ports/theirs": "broken\n"})
    agent = script("edit()")
    ended = run(mac, mac.ready_task("src/auth.py"), agent, check=[ports.check])

    assert (ended.state, ended.code, len(agent.calls)) == ("reviewing", "base_red", 1)


def test_what_reaches_review_while_a_worker_waits_for_the_lease_shares_its_check(mac, linux, ports, script, work_off):
    tasks = ports.put_in_review(mac, 80)
    session = mac.api().session
    lease = LandingLease(session.replica, session.actor)
    lease.respect(session.snapshot())
    assert lease.take()

    class Waiting(Watcher):
        def event(self, task, text):
            if text.startswith("waiting") and lease.is_ours:
                tasks.extend(ports.put_in_review(mac, 81, 82))
                lease.give_up()

    assert work_off(linux, script("pass"), watcher=Waiting(), check=[ports.check]).merged == tasks
    assert (len(tasks), ports.runs) == (3, 1)
