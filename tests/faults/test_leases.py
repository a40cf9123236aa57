"""Leases, heartbeats, takeovers and fences. By default a lease lasts 300 s, and can be taken over after 420 s."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from gitledger.api import claims as claim_operations
from gitledger.errors import Refused
from gitledger.format.times import seconds_of
from gitledger.git.remote import Remote
from tests.faults.scenes import CENTURY, event_at, outcome, raises
from tests.support.network import wait_until
from tests.support.world import LEDGER, finish


@pytest.fixture
def codex(mac):
    return mac.api(agent="codex")


@pytest.fixture
def claude(linux):
    return linux.api(agent="claude")


@pytest.fixture
def task(mac):
    return mac.ready_task("src/auth.py")


@pytest.fixture
def agent(started):
    """A process for `heartbeat --watch` to watch."""
    return started(subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(600)"]))


def heartbeat_refs(world):
    return world.git("for-each-ref", "refs/polaris/heartbeats/")


def before_the_first_push_of(polaris, monkeypatch, step):
    real_push = Remote.push

    def push(remote, updates):
        if remote.repository is polaris.repository and steps:
            steps.pop()()
        return real_push(remote, updates)

    steps = [step]
    monkeypatch.setattr(Remote, "push", push)


def test_a_lease_can_be_taken_over_only_after_its_grace(world, clock, task, codex, claude):
    first = codex.assign(task).claim
    clock.set(419.9)
    assert [lock.stale for lock in claude.locks()] == [True]
    with raises("already_claimed"):
        claude.assign(task)
    clock.set(420)
    second = claude.assign(task).claim
    assert second.fence > first.fence
    assert event_at(world)["data"]["takeovers"] == [
        {"task": task, "fence": first.fence, "renewed_at": first.claimed_at}
    ]


def test_heartbeats_renew_a_whole_clone_in_one_push_and_stay_out_of_the_log(world, clock, mac, task, codex, claude):
    gemini = mac.api(agent="gemini")
    codex.assign(task)
    gemini.assign(mac.ready_task("src/cart.py"))
    tip = world.tip()
    clock.set(60)
    assert not gemini.heartbeat().published
    assert seconds_of(gemini.heartbeat().tasks[0].claim.expires_at) == clock.zero + 300
    clock.set(160)
    assert codex.heartbeat().published
    assert [seconds_of(lock.expires_at) - clock.zero for lock in claude.locks()] == [460, 360]
    assert (world.tip(), len(heartbeat_refs(world).splitlines())) == (tip, 1)
    assert world.git("rev-list", "--count", "--glob=refs/polaris/heartbeats/*") == "1"


def test_a_takeover_leaves_the_other_renewals_of_that_clone_alone(clock, mac, task, codex, claude):
    gemini = mac.api(agent="gemini")
    codex.assign(task)
    gemini.assign(mac.ready_task("src/cart.py"))
    clock.set(400)
    gemini.heartbeat()
    clock.set(430)
    claude.assign(task)
    assert [seconds_of(lock.expires_at) - clock.zero for lock in claude.locks()] == [730, 700]
    assert gemini.heartbeat(publish=True).published


def test_a_paused_holder_that_wakes_after_a_takeover_is_refused_everywhere(world, mac, clock, task, codex, claude):
    codex.assign(task)
    clock.set(500)
    claude.assign(task)
    tip, beats = world.tip(), heartbeat_refs(world)
    for words in (
        ["heartbeat"], ["heartbeat", task], ["lock", task, "b"], ["unlock", task, "src/auth.py"], ["release", task],
        ["branch", task, "feature/issue-1-work"], ["pr", task],
    ):  # fmt: skip
        reply = mac.run(*words, "--agent", "codex", exit=1)
        assert (reply.error["code"], reply["effect_dispatched"]) == ("claim_lost", False), words
        assert "claude@linux" in reply.error["message"]
    assert (world.tip(), heartbeat_refs(world)) == (tip, beats)


def test_an_old_fence_is_refused_even_when_the_same_agent_holds_the_task_again(mac, linux, task, codex):
    old = codex.assign(task).claim.fence
    with raises("not_holder"):
        linux.api(agent="codex").heartbeat(task)
    codex.release(task)
    new = codex.assign(task).claim.fence
    assert mac.run("release", task, env={"POLARIS_FENCE": str(old)}, exit=1).error["code"] == "claim_lost"
    assert linux.api(agent="codex", fence=new).heartbeat(task, publish=True).published


def test_a_renewal_that_lands_first_defeats_the_takeover(clock, task, codex, claude, monkeypatch):
    codex.assign(task)
    clock.set(500)
    before_the_first_push_of(claude, monkeypatch, codex.heartbeat)
    with raises("already_claimed"):
        claude.assign(task)
    assert claude.status(task).claim.agent == "codex"


def test_a_takeover_that_lands_first_defeats_the_renewal(clock, task, codex, claude, monkeypatch):
    codex.assign(task)
    clock.set(500)
    before_the_first_push_of(codex, monkeypatch, lambda: claude.assign(task))
    with raises("claim_lost"):
        codex.heartbeat()
    assert codex.status(task).claim.agent == "claude"


def test_a_heartbeat_racing_a_takeover_has_one_winner(clock, task, codex, claude, monkeypatch):
    codex.assign(task)
    holder, taker, real_push, to_meet = codex, claude, Remote.push, set()
    together = threading.Barrier(2, timeout=120)

    def push_at_the_same_moment(remote, updates):
        if remote.repository in to_meet:
            to_meet.remove(remote.repository)
            together.wait()
        return real_push(remote, updates)

    monkeypatch.setattr(Remote, "push", push_at_the_same_moment)
    with ThreadPoolExecutor() as pool:
        for race in range(1, 13):
            clock.set(500 * race)
            to_meet.update([holder.repository, taker.repository])
            renewal, takeover = pool.submit(holder.heartbeat, task), pool.submit(taker.assign, task)
            (loss,) = filter(None, [renewal.exception(), takeover.exception()])
            assert isinstance(loss, Refused)
            holder, taker = (taker, holder) if renewal.exception() else (holder, taker)
            assert taker.status(task).claim.agent == holder.identity.agent


@pytest.mark.parametrize("skew", [-120, -45, 0, 45, 120])
def test_skew_within_the_margin_never_gives_two_holders(clock, task, codex, claude, skew):
    """The holder's clock is `skew` ahead of the taker's."""
    codex.assign(task)
    clock.set(200 + skew)
    trusted_until = seconds_of(codex.heartbeat(publish=True).tasks[0].claim.expires_at) - clock.zero
    for taker_time in (200, trusted_until - skew - 0.01):
        clock.set(taker_time)
        with raises("already_claimed"):
            claude.assign(task)
    clock.set(trusted_until + 120)
    assert claude.assign(task).claim.agent == "claude"


@pytest.mark.parametrize("dated", ["claim", "renewal"])
def test_a_time_far_in_the_future_counts_from_when_it_was_first_seen(world, clock, task, codex, claude, dated):
    clock.set(CENTURY if dated == "claim" else 0)
    codex.assign(task)
    clock.set(CENTURY)
    codex.heartbeat()
    clock.set(0)
    for seconds in (10, 419):
        clock.wait(seconds)
        with raises("already_claimed"):
            claude.assign(task)
    clock.wait(1)
    assert claude.assign(task).claim.agent == "claude"
    assert world.clone("auditor").api().verify().problems == []


@pytest.mark.parametrize("dated", ["claim", "renewal"])
def test_no_step_of_a_slow_clock_between_looks_ages_a_live_lease(clock, task, codex, claude, dated):
    clock.set(0 if dated == "claim" else -200)
    codex.assign(task)
    if dated == "renewal":
        clock.set(0)
        codex.heartbeat(publish=True)
    for seconds in (-600, 0, -9000, -3000, -20000, -200, -600, -100, -600, 419):
        clock.set(seconds)
        with raises("already_claimed"):
            claude.assign(task)
    clock.set(420)
    assert claude.assign(task).claim.agent == "claude"


def test_a_plausible_date_outweighs_an_earlier_look_by_any_clock(clock, task, codex, claude):
    codex.assign(task)
    clock.set(-600)
    claude.locks()
    clock.wait(600)
    with raises("already_claimed"):
        claude.assign(task)


@pytest.mark.parametrize("upset", ["restart", "clock set back", "clock set forward"])
def test_a_lease_from_the_far_future_still_lapses_after_an_upset(clock, task, codex, claude, upset):
    clock.set(CENTURY)
    codex.assign(task)
    clock.set(0)
    claude.locks()
    if upset == "restart":
        clock.ticks = 5.0
    else:
        clock.set(-9000 if upset == "clock set back" else 9000)
    for seconds in (0, 419):
        clock.wait(seconds)
        with raises("already_claimed"):
            claude.assign(task)
    clock.wait(1)
    assert claude.assign(task).claim.agent == "claude"


def test_a_shorter_policy_does_not_cut_a_running_lease(clock, mac, task, codex, claude):
    codex.assign(task)
    mac.api().set_policy("lease_seconds", 1)
    clock.set(299)
    with raises("already_claimed"):
        claude.assign(task)


def test_a_one_second_lease_lapses_in_real_time(mac, linux, task, codex):
    for key, value in (("lease_seconds", 1), ("heartbeat_seconds", 1), ("missed_heartbeats", 0)):
        mac.api().set_policy(key, value)
    first = codex.assign(task).claim
    second = linux.run("assign", task, "--agent", "claude", "--wait", 120)["task"]["claim"]
    assert seconds_of(second["claimed_at"]) >= seconds_of(first.claimed_at) + 1


@pytest.mark.parametrize("junk", ["a blob", "the project's commit"])
def test_a_heartbeat_ref_full_of_nonsense_renews_nothing_and_is_replaced(world, task, codex, claude, junk):
    codex.assign(task)
    codex.heartbeat(publish=True)
    world.git("update-ref", heartbeat_refs(world).split()[-1], "main:README.md" if junk == "a blob" else "main")
    assert len(claude.locks()) == 1
    assert codex.heartbeat(publish=True).published


def test_the_heartbeats_of_an_earlier_ledger_do_not_age_a_new_claim(world, mac, clock, task, codex, claude):
    fence = codex.assign(task).claim.fence
    codex.heartbeat(publish=True)
    world.git("update-ref", "-d", LEDGER)
    clock.set(9000)
    codex.follow_remote()
    codex.init()
    assert codex.assign(mac.ready_task("src/auth.py")).claim.fence == fence
    with raises("already_claimed"):
        claude.assign(task)


def test_a_person_ends_a_claim_by_force_and_the_holder_is_told(mac, linux, task, codex, claude):
    codex.assign(task)
    with raises("agent_not_allowed"):
        claude.release(task, force=True, reason="mine now")
    assert linux.run("release", task, "--force", exit=2)["effect_dispatched"] is False
    assert linux.run("release", task, "--force", "--reason", "it hangs")["task"]["state"] == "ready"
    with raises("claim_lost") as caught:
        codex.heartbeat()
    assert "by force by Tester" in caught.value.message


def test_a_forced_release_does_not_hit_a_newer_claim(linux, task, codex, monkeypatch):
    codex.assign(task)
    person = linux.api()
    before_the_first_push_of(person, monkeypatch, lambda: (codex.release(task), codex.assign(task)))
    with raises("claim_changed"):
        person.release(task, force=True, reason="it hangs")


@pytest.fixture
def watcher(world, mac, link, task, codex, agent, started):
    """`heartbeat --watch`, once it has renewed. It beats every second, and publishes each beat."""
    mac.api().set_policy("lease_seconds", 3)
    mac.api().set_policy("missed_heartbeats", 0)
    codex.assign(task)
    process = started(mac.start("heartbeat", task, "--watch", agent.pid))
    wait_until(lambda: heartbeat_refs(world))
    return process


def test_watch_renews_while_the_process_lives_and_no_longer(world, watcher, agent):
    first = heartbeat_refs(world)
    wait_until(lambda: heartbeat_refs(world) != first)
    agent.kill()
    assert outcome(finish(watcher)) == (0, True, "SUCCEEDED")


def test_watch_ends_when_the_holder_releases(watcher, task, codex):
    codex.release(task)
    reply = finish(watcher)
    assert (reply.exit, reply["task"]["claim"]) == (0, None)


def test_watch_ends_with_a_refusal_when_the_lease_runs_out_unrenewed(watcher, link):
    link.cut()
    reply = finish(watcher)
    # The cut can fall between a push and its reply, and the outcome of that beat is then unknown.
    assert (reply.exit, reply.error.get("cause", reply.error["code"])) in [(1, "lease_ended"), (3, "lease_ended")]


def test_a_watcher_that_slept_through_a_takeover_and_a_release_is_refused(watcher, clock, task, claude):
    watcher.send_signal(signal.SIGSTOP)
    os.waitpid(watcher.pid, os.WUNTRACED)
    clock.set(9000)
    claude.assign(task)
    claude.release(task)
    watcher.send_signal(signal.SIGCONT)
    reply = finish(watcher)
    assert (reply.exit, reply.error["code"]) == (1, "claim_lost")
    assert "taken over by claude@linux" in reply.error["message"]


def test_a_watcher_stopped_during_a_later_beat_does_not_call_it_unsent(watcher, link):
    link.next_pushes("hold")
    link.wait_for_held_push()
    watcher.terminate()
    assert outcome(finish(watcher)) == (3, None, "ADMISSION_UNKNOWN")


def test_watch_waits_out_a_short_outage(mac, link, task, codex, agent, monkeypatch):
    mac.api().set_policy("heartbeat_seconds", 1)
    codex.assign(task)
    troubles = []

    def on_trouble(message):
        troubles.append(message)
        link.mend()
        codex.release(task)

    first = claim_operations.heartbeat
    monkeypatch.setattr(claim_operations, "heartbeat", lambda *given: (first(*given), link.cut())[0])
    assert codex.keep_alive(task, agent.pid, on_trouble).tasks[0].state == "ready"
    assert "connection refused" in troubles[0]


def test_watching_a_process_that_has_ended_is_an_input_error(task, codex, agent):
    codex.assign(task)
    agent.kill()
    agent.wait()
    with raises("no_such_process"):
        codex.keep_alive(task, agent.pid)
