"""`push_interval_seconds`: clones space their ledger pushes, and take turns."""

import random
import time
from itertools import pairwise

import pytest

from gitledger.format.times import seconds_of
from gitledger.ledger.leader import turn
from tests.faults.scenes import CENTURY


def test_a_push_interval_spaces_the_fleets_pushes(mac, linux):
    mac.api().set_policy("push_interval_seconds", 1)
    for clone in (linux, mac, linux):
        clone.ready_task()
    times = [seconds_of(event.time) for event in mac.api().log()[1:]]
    assert all(later - earlier >= 0.999 for earlier, later in pairwise(times))


def test_an_event_dated_far_ahead_delays_the_next_push_by_one_turn_only(mac, linux, clock, monkeypatch):
    clock.set(CENTURY)
    mac.api().set_policy("push_interval_seconds", 30)
    clock.set(0)
    polaris, pauses = linux.api(), []
    monkeypatch.setattr(time, "sleep", pauses.append)
    polaris.register(title="Work")
    assert 30 <= max(pauses) <= 45


def test_the_clone_that_pushed_last_waits_longest(mac, linux, clock, monkeypatch):
    mac.api().set_policy("push_interval_seconds", 30)
    longest = []
    for clone in (mac, linux):
        pauses = []
        monkeypatch.setattr(time, "sleep", pauses.append)
        clone.api().register(title="Work")
        longest.append(max(pauses))
    assert 30 < longest[1] < longest[0] == 45


@pytest.mark.parametrize("count", [2, 5, 20])
def test_each_waiting_clone_is_served_once_before_any_is_served_twice(count):
    chance = random.Random(count)
    clones = [chance.randbytes(6).hex() for _ in range(count)]
    served = ["a clone that has left"]
    for _ in range(2 * count):
        served.append(min(clones, key=lambda clone: turn(clone, served[-1])))
    assert sorted(served[1 : count + 1]) == sorted(served[count + 1 :]) == sorted(clones)


def test_a_clone_that_its_neighbour_overtook_goes_next():
    clones = [f"clone-{number}" for number in range(5)]
    gap, overtaken, winner = min((turn(late, early), early, late) for early in clones for late in clones)
    assert turn(overtaken, winner) == pytest.approx(1 - gap)
    others = [turn(clone, winner) for clone in clones if clone != overtaken]
    assert turn(overtaken, winner, collided=True) < min(others)


@pytest.mark.parametrize("is_atomic", [True, False])
def test_a_heartbeat_goes_with_any_write_and_never_stops_one(world, mac, linux, link, clock, is_atomic):
    world.git("config", "receive.advertiseAtomic", str(is_atomic))
    task, codex = mac.start_task("src/auth.py"), mac.api(agent="codex")
    clock.set(60)
    assert not codex.heartbeat(task.id).published
    before = link.pushes()

    mac.ready_task()

    clock.set(330)
    assert link.pushes() - before == (1 if is_atomic else 2)
    assert [lock.stale for lock in linux.api().locks()] == [not is_atomic]


def test_a_heartbeat_does_not_wait_and_puts_off_the_next_write(mac, clock, monkeypatch):
    task, pauses = mac.start_task("src/auth.py"), []
    mac.api().set_policy("push_interval_seconds", 30)
    monkeypatch.setattr(time, "sleep", pauses.append)
    clock.set(5)
    assert mac.api(agent="codex").heartbeat(task.id, publish=True).published
    assert max(pauses, default=0) < 1
    mac.ready_task()
    assert max(pauses) == 45 + 30 - 5
