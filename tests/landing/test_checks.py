"""Which checks count at a landing, and who is blamed when they fail."""

import json
import threading
import time
from types import SimpleNamespace

import pytest

from gitledger.errors import Refused
from gitledger.format.fleet import red_base
from gitledger.landing import loop
from gitledger.landing.outcome import Listener, Outcome
from gitledger.runner import load_settings
from tests.support.landing import Ports


@pytest.fixture
def ports(world):
    return Ports(world)


def settings(*checks):
    return {".polaris.toml": f"[run]\ncheck = {json.dumps(checks)}\n"}


def in_review(clone, files):
    task = clone.start_task(*files)
    clone.commit(files)
    return clone.api(agent="codex").pr(task.id, create=True).id


def refusal(operation, *arguments, **options):
    with pytest.raises(Refused) as caught:
        operation(*arguments, **options)
    return caught.value


def test_with_no_check_nothing_lands_and_no_agent_starts_until_the_base_says_so(tmp_path, mac, linux, ports):
    (task,) = ports.put_in_review(mac, 80)
    ports.push_by_hand(linux, {".polaris.toml": "[run]\n"})
    polaris, started = mac.api(), tmp_path / "started"
    run = polaris.run_settings(agent=["touch", str(started)])

    assert polaris.land().error.code == "checks_required"
    assert refusal(polaris.merge, task, integrate=True).code == "checks_required"
    assert refusal(polaris.run, mac.ready_task("a"), run, merge=True).code == "checks_required"
    assert refusal(polaris.work, run, merge=True, until_empty=True).code == "checks_required"
    assert (ports.merged(), started.exists()) == ([], False)

    ports.push_by_hand(linux, settings())
    assert polaris.land().landed == [task]


def test_integrate_runs_the_bases_checks_which_a_clone_cannot_hide(mac, linux, ports):
    good, bad = ports.put_in_review(mac, 80, "broken")
    mac.git("config", "polaris.run.check", "true")
    ports.require_on_base(linux)

    assert mac.api().merge(good, integrate=True).checked
    assert refusal(mac.api().merge, bad, integrate=True).code == "check_failed"
    assert (ports.merged(), mac.api().status(bad).state) == ([good], "reviewing")


@pytest.mark.slow
def test_a_machine_adds_its_own_checks_to_the_bases(mac, linux, ports):
    (task,) = ports.put_in_review(mac, 80)
    ports.require_on_base(linux)

    assert mac.api().land(check=["test ! -e ports"]).returned == [task]


@pytest.mark.slow
def test_a_task_must_pass_the_checks_that_one_ahead_of_it_brings(mac, ports):
    stricter = in_review(mac, settings(ports.check))
    mac.api().approve(stricter, digest=mac.api().diff(stricter).digest)
    mac.api().edit(stricter, priority=0)
    (bad,) = ports.put_in_review(mac, "broken")
    done = mac.api().land()

    assert (done.landed, done.returned) == ([stricter], [bad])


def test_an_outage_just_after_a_landing_blames_nobody(tmp_path, mac, linux, ports):
    first, *others = ports.put_in_review(mac, 80, 81, 82)
    outage = tmp_path / "outage"
    ports.push_by_hand(linux, settings(["test", "!", "-e", str(outage)]))
    assert mac.api().land([first]).landed == [first]

    outage.touch()
    done = mac.api().land()
    assert (done.returned, [(each.task, each.code) for each in done.waiting]) == ([], [(t, "base_red") for t in others])

    outage.unlink()
    assert mac.api().land().landed == others
    assert red_base(mac.api().snapshot().state) is None


@pytest.mark.slow
def test_an_outage_that_ends_before_the_base_is_checked_blames_nobody(tmp_path, mac, ports):
    (task,) = ports.put_in_review(mac, 80)
    done = mac.api().land(check=[["sh", "-c", '! mkdir "$0"', str(tmp_path / "over")]])

    assert (done.landed, done.returned, done.check_runs) == ([task], [], 3)


def test_conflict_markers_land_in_no_way_and_go_back_with_their_place(mac, ports):
    task = in_review(mac, {"docs/guide.md": "# Guide\n<<<<<<< ours\none\n=======\ntwo\n>>>>>>> theirs\n"})

    assert refusal(mac.api().merge, task, integrate=True).code == "conflict_markers"
    assert (mac.api().land().returned, ports.merged()) == ([task], [])
    note = mac.api().status(task).notes[-1]
    assert (note.kind, "docs/guide.md:2" in note.text) == ("conflict", True)


@pytest.mark.slow
def test_a_worker_rests_on_a_red_base_and_then_finds_that_the_outage_is_over(tmp_path, mac, ports, monkeypatch):
    tasks, outage, polaris = ports.put_in_review(mac, 80), tmp_path / "outage", mac.api()
    checks = load_settings(polaris, for_landing=True, check=[["test", "!", "-e", str(outage)]])
    landing = loop.Landing(lambda: polaris.session, checks, threading.Event(), Listener())
    first, second, third = Outcome(), Outcome(), Outcome()
    outage.touch()
    landing.land(tasks, first)
    outage.unlink()
    now = time.monotonic()
    monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=lambda: now))
    landing.land(tasks, second)
    monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=lambda: now + 900))
    landing.land(tasks, third)

    assert [(each.check_runs, each.landed) for each in (first, second, third)] == [(2, []), (0, []), (1, tasks)]
    assert second.held[tasks[0]].code == "base_red"
