"""How long a clone pauses after it has lost a race."""

from concurrent.futures import ThreadPoolExecutor

from gitledger.git.remote import Remote
from gitledger.ledger import leader
from gitledger.ledger.leader import window
from tests.faults.scenes import titles, wait_for_queue


def test_a_queue_widens_a_short_pause_and_narrows_a_long_one():
    stale, collided, slow_host = 0.05, 0.7, 2
    assert window(stale, 1, waiting=1) == 2 * stale < window(stale, 1, waiting=2) < window(stale, 1, waiting=8) < 1
    assert window(collided, 3, waiting=8) == 2 * collided < window(collided, 3, waiting=1)
    assert window(slow_host, 1, waiting=8) == window(slow_host, 9, waiting=1) == 3


def test_requests_that_came_during_the_lost_push_count_as_waiting(mac, linux, monkeypatch):
    real_push, latecomers, counted = Remote.push, [], []
    linux.api().register(title="Rival")

    def push_as_one_more_comes(remote, updates):
        if not latecomers:
            latecomers.append(pool.submit(mac.api().register, title="Late"))
            wait_for_queue(mac, 2)
        return real_push(remote, updates)

    monkeypatch.setattr(Remote, "push", push_as_one_more_comes)
    monkeypatch.setattr(leader, "window", lambda round_trip, losses, waiting: counted.append(waiting) or 0)
    with ThreadPoolExecutor(1) as pool:
        mac.api().register(title="First")
    assert (counted, titles(mac)) == ([2], ["Rival", "First", "Late"])
