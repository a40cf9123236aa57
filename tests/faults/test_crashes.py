"""A writer, or the leader of a group, is killed or runs out of disk at each of its steps."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from gitledger.api.polaris import Polaris
from gitledger.format.events import NewTask
from gitledger.ledger import writer
from gitledger.system.filelock import FileLock
from tests.faults import saboteur
from tests.faults.scenes import (
    home,
    nobody_leading,
    operations,
    outcome,
    raises,
    register,
    ticket_files,
    titles,
    wait_for_queue,
)
from tests.support.network import wait_until
from tests.support.world import LEDGER, Clone, finish, git


def state_after_recover(clone, title):
    """What the clone's tickets say of the request, which must agree with the ledger."""
    polaris = clone.api()
    assert all(ticket.is_settled for ticket in polaris.recover())
    states = [ticket.state for ticket in polaris.tickets() if f'"{title}"' in json.dumps(ticket.intent)]
    assert titles(clone).count(title) == states.count("SUCCEEDED")
    assert len(states) <= 1
    return states[0] if states else None


@pytest.mark.slow
def test_a_writer_killed_at_any_step_is_in_the_ledger_once_or_not_at_all(mac, linux):
    seen = set()
    for step in count(1):
        # Each try loses its first race, so that the steps of a fetch and a second push are among them.
        linux.ready_task(title="Rival")
        process = mac.start(*register(f"Step {step}"), program=saboteur.program("kill", step))
        if saboteur.NOT_REACHED in process.communicate()[1]:
            break
        assert process.returncode == -signal.SIGKILL
        seen.add(state_after_recover(mac, f"Step {step}"))
    assert seen == {None, "REJECTED", "SUCCEEDED"}
    assert mac.api().verify(full=True).problems == []


@pytest.mark.slow
def test_the_followers_of_a_leader_killed_at_any_step_each_get_their_answer(world, mac, monkeypatch):
    leader = None

    class Follower(FileLock):
        def try_acquire(self):
            return leader is not None and leader.poll() is not None and super().try_acquire()

    monkeypatch.setattr(writer, "FileLock", Follower)
    seen = set()
    with ThreadPoolExecutor() as pool:
        for step in count(1):
            leader, names = None, [f"Follower {step}{letter}" for letter in "ab"]
            followers = [pool.submit(mac.ready_task, title=name) for name in names]
            wait_for_queue(mac, 2)
            leader = mac.start(*register(f"Leader {step}"), program=saboteur.program("kill", step))
            said = leader.communicate()[1]
            answers = [follower.result() for follower in followers]
            tasks = mac.api().tasks()
            assert [task.id for name in names for task in tasks if task.title == name] == answers
            seen.add(state_after_recover(mac, f"Leader {step}"))
            for path in ticket_files(mac):
                path.unlink()
            if saboteur.NOT_REACHED in said:
                break
    assert seen == {None, "REJECTED", "SUCCEEDED"}
    assert len(operations(world)) == len(set(operations(world)))


@pytest.mark.parametrize("first_to_land", ["the dead leader's push", "the follower's push"])
def test_a_dead_leaders_push_still_in_flight_doubles_nothing(world, mac, link, started, first_to_land):
    link.next_pushes("hold")
    with nobody_leading(mac):
        follower = started(mac.start(*register("Follower")))
        wait_for_queue(mac, 1)
        follower.send_signal(signal.SIGSTOP)
        os.waitpid(follower.pid, os.WUNTRACED)
    leader, before = started(mac.start(*register("Leader"))), world.tip()
    link.wait_for_held_push()
    leader.kill()
    leader.wait()
    if first_to_land == "the dead leader's push":
        link.let_go()
        wait_until(lambda: world.tip() != before)
    follower.send_signal(signal.SIGCONT)
    assert outcome(finish(follower)) == (0, True, "SUCCEEDED")
    link.let_go()
    expected = "SUCCEEDED" if first_to_land == "the dead leader's push" else "REJECTED"
    assert (state_after_recover(mac, "Leader"), titles(mac).count("Follower")) == (expected, 1)


def test_a_group_goes_out_in_one_push_and_each_request_gets_its_own_answer(mac, link):
    task = mac.ready_task("a")
    before = link.pushes()
    with ThreadPoolExecutor(4) as pool, nobody_leading(mac):
        claims = [pool.submit(mac.api(agent=agent).assign, task) for agent in ("codex", "claude")]
        wait_for_queue(mac, 2)
        malformed = pool.submit(mac.api().register_entries, lambda _: [NewTask("", "", depends_on=("entry:x",))])
        plain = pool.submit(mac.ready_task, "b")
        wait_for_queue(mac, 4)
    assert sorted(getattr(claim.exception(), "code", "won") for claim in claims) == ["already_claimed", "won"]
    assert (malformed.exception().code, plain.result(), link.pushes() - before) == ("bad_request", "task-002", 1)


def test_a_suspended_leader_holds_nobody_up_for_ever(mac):
    mac.git("config", "polaris.deadline", "0.2")
    with nobody_leading(mac), raises("outcome_unknown"):
        mac.ready_task(title="Work")
    assert state_after_recover(mac, "Work") == "REJECTED"


def test_a_disk_that_fills_at_any_step_never_makes_the_report_lie(mac):
    seen = set()
    for step in count(1):
        reply = mac.run(*register(f"Step {step}"), program=saboteur.program("disk-fills", step), exit=None)
        if saboteur.NOT_REACHED in reply.stderr:
            break
        assert "No space left" in reply.error["message"]
        seen.add((reply.exit, reply["effect_dispatched"], state_after_recover(mac, f"Step {step}")))
    assert seen == {(4, False, None), (3, None, "REJECTED"), (3, None, "SUCCEEDED")}


def test_with_no_room_for_the_ticket_nothing_is_sent(mac, link):
    reply = mac.run(*register("Work"), program=saboteur.program("no-room", 100), exit=4)
    assert (outcome(reply), link.pushes()) == ((4, False, None), 0)
    assert [path.name for path in (home(mac) / "tickets").glob("*.*")] == []


def leave_lock(clone, ref):
    path = clone.path / ".git" / f"{ref}.lock"
    if not (clone.path / ".git/reftable").exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        os.utime(path, (0, 0))
    return path


def test_lock_files_that_a_killed_git_left_in_the_clone_are_cleared(mac, linux):
    linux.ready_task(title="Theirs")
    for ref in ("known", "fetched/ledger"):
        leave_lock(mac, f"refs/polaris-seen/default/{ref}")
    (home(mac) / "write.lock").touch()
    mac.ready_task(title="Ours")
    assert titles(mac) == ["Theirs", "Ours"]


def test_a_repository_that_is_its_own_arbiter_clears_its_own_lock_files_and_no_others(tmp_path):
    git(tmp_path, "init", "--quiet", "alone")
    alone = Clone(tmp_path / "alone")
    alone.commit({"a": "a"})
    polaris = Polaris(alone.path, agent="codex")
    polaris.init()
    leave_lock(alone, LEDGER)
    others = leave_lock(alone, "refs/polaris/someone-elses")
    was_there = others.exists()
    polaris.assign(alone.ready_task("a"))
    leave_lock(alone, f"refs/polaris/heartbeats/{(alone.path / '.git/polaris/clone').read_text()}")
    assert polaris.heartbeat(publish=True).published
    assert others.exists() == was_there


def test_broken_notes_in_the_clone_stop_nothing(mac):
    codex = mac.api(agent="codex")
    fence = codex.assign(mac.ready_task("a")).claim.fence
    claim = mac.api(agent="claude").assign(mac.ready_task("b")).claim
    codex.heartbeat()
    (home(mac) / f"alive/{claim.fence}").write_text(json.dumps({"claim": claim.claimed_at, "at": 7}))
    (home(mac) / "sightings.json").write_text(json.dumps({f"{claim.fence} {claim.claimed_at}": "never"}))
    for name in ("fetches.json", "contact.json", f"alive/{fence}"):
        (home(mac) / name).write_bytes(b"\xff{")
    assert codex.heartbeat(publish=True).published
    assert len(codex.locks()) == 2
