"""A remote that declines commits, and a base that does not stand still."""

import pytest

from gitledger.landing import loop
from gitledger.landing.planner import next_to_offer
from gitledger.runner import Watcher
from tests.landing.test_checks import in_review
from tests.support.landing import Ports


@pytest.mark.slow
def test_a_squash_of_work_that_the_base_has_already_is_no_merge_commit(world, mac):
    mac.api().set_policy("merge_method", "squash")
    mac.api().set_policy("locks_in_review", "free")
    changes = [{"f": "2\n", "g": "2\n"}, {"f": "2\n"}, {"f": "2\n", "g": "2\n"}]
    tasks = []
    for number, files in enumerate(changes):
        task = mac.start_task(*files)
        mac.commit(files, f"Change {number}")
        tasks.append(mac.api(agent="codex").pr(task.id, create=True).id)
    tasks.append(in_review(mac, {"h": "2\n"}))

    assert mac.api().land().landed == tasks
    assert world.git("rev-list", "--merges", "main") == ""
    assert mac.api().status(tasks[1]).merge_commit == world.git("rev-parse", "main~2")


@pytest.mark.slow
def test_a_commit_that_the_remote_declines_stops_no_other(world, mac):
    ports = Ports(world)
    tasks = ports.put_in_review(mac, 80, 81, 82, 83)
    world.hook("update", '[ "$1" != refs/heads/main ] || ! git cat-file -e "$3:ports/2" || ! echo too large')

    done = mac.api().land(check=[ports.check])

    declined = tasks.pop(1)
    assert (done.landed, ports.unchecked()) == (tasks, [])
    assert [(each.task, each.code) for each in done.waiting] == [(declined, "push_declined")]
    assert "too large" in done.error.message


@pytest.mark.parametrize("culprit", range(12))
def test_halving_finds_one_of_twelve_in_at_most_7_tries(culprit):
    waiting, suspects, tries = list(range(12)), [], 0
    while waiting:
        offered, tries = next_to_offer(waiting, suspects), tries + 1
        if culprit in offered and len(offered) > 1:
            suspects = offered
            continue
        waiting = [each for each in waiting if each not in offered]
        if offered == [culprit]:
            suspects = []
    assert tries <= 7


@pytest.mark.slow
def test_a_base_that_moves_during_every_run_is_in_the_inbox_and_gets_no_unchecked_tree(world, mac, linux, monkeypatch):
    class Person(Watcher):
        def event(self, task, text):
            if text.startswith("checking"):
                assert ports.push_by_hand(linux, {"docs/guide.md": f"{ports.runs}\n"})

    monkeypatch.setattr(loop, "MOST_RUNS_OVERTAKEN", 2)
    ports = Ports(world)
    (task,) = ports.put_in_review(mac, 80)

    done = mac.api().land(check=[ports.check], watcher=Person())
    assert (done.error.code, done.check_runs, ports.merged()) == ("base_busy", 3, [])
    assert [(item.task, item.code) for item in linux.api().inbox()] == [(task, "base_busy")]

    assert mac.api().land(check=[ports.check]).landed == [task]
    assert (linux.api().inbox(), ports.unchecked()) == ([], [])
