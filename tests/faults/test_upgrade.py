"""`upgrade`, and everything that reads or mends a ledger across it."""

import re
import shlex
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count

import pytest

from gitledger.format import events
from gitledger.format.models import Counters
from gitledger.format.state import FORMAT, Overlay, State
from gitledger.format.times import stamp
from gitledger.ledger import commits, replica
from gitledger.ledger.snapshot import Revision
from tests.faults import saboteur
from tests.faults.scenes import MALLORY, forge_event, home, raises, remote_revision, rewrite_tip, titles
from tests.support.world import LEDGER, Clone

FIGURES = {"run": {"cost_usd": 0.1 + 0.2, "tokens": 7, "whole": 1.0, "models": ["é"], "ok": True, "none": None}}


@pytest.fixture
def mac(world):
    return world.clone("mac").init_format(1)


def version(clone):
    return clone.api().snapshot().state.version


def is_sound(*clones):
    return all(clone.api().verify(full=True).problems == [] for clone in clones)


def register_with_extra(clone, title):
    session = clone.api().session
    action = events.Register((events.NewTask(title, "Text", extra=FIGURES),))
    return session.writer.submit([events.propose(action, session.actor, extra=FIGURES)])


def test_it_shows_its_plan_acts_only_when_told_and_only_once(world, mac):
    mac.api(agent="codex", node="far").assign(mac.ready_task("a"))
    tip, shown = world.tip(), mac.text("upgrade")
    assert (shown.returncode, world.tip()) == (1, tip)
    assert "from format 1 to format 2" in shown.stdout
    assert "1 claim, held on far" in shown.stdout
    done = mac.run("upgrade", "--yes")
    assert (done["applied"], done["previous"], done["format"]) == (True, 1, 2)
    tip, again = world.tip(), mac.run("upgrade")
    assert (again["applied"], again["format"], world.tip()) == (False, 2, tip)


def test_it_is_a_persons_and_needs_proof_where_there_are_approvers(mac, linux, make_key, monkeypatch):
    with monkeypatch.context() as patch, raises("agent_not_allowed"):
        patch.setenv("POLARIS_AGENT", "codex")
        mac.api().upgrade()
    alice = make_key("alice")
    mac.api().set_policy("approvers", f"{alice}.pub")
    for key in (None, make_key("mallory")):
        with raises("proof_needed"):
            mac.api(key=key).upgrade()
    assert mac.api(key=alice).upgrade().applied
    assert is_sound(linux)


def test_a_claim_and_its_lease_run_on(world, mac, linux):
    holder, task = mac.api(agent="codex"), mac.ready_task("a")
    holder.assign(task)
    holder.heartbeat(publish=True)
    before = holder.status(task).claim
    linux.api().upgrade()
    after = holder.status(task).claim
    assert (after.fence, after.expires_at) == (before.fence, before.expires_at)
    holder.heartbeat(publish=True)
    [ref] = world.git("for-each-ref", "--format=%(refname)", "refs/polaris/heartbeats").split()
    assert '"version": 1' in world.git("show", f"{ref}:heartbeats.json")
    assert holder.lock(task, ["b"]).files == ("a", "b")


def test_a_later_field_is_refused_without_a_ticket_until_some_clone_upgrades(world, mac, linux):
    tip, tickets = world.tip(), sorted((home(mac) / "tickets").rglob("*"))
    with raises("upgrade_needed"):
        register_with_extra(mac, "Early")
    assert (world.tip(), sorted((home(mac) / "tickets").rglob("*"))) == (tip, tickets)
    linux.api().upgrade()
    register_with_extra(mac, "Late")
    assert linux.api().snapshot().state.task("task-001").extra == FIGURES
    assert [event.extra for event in linux.api().log() if event.extra] == [FIGURES]
    assert is_sound(linux)


def test_a_later_field_in_format_1_is_invalid_and_is_repaired(world, mac):
    tip = remote_revision(world)
    upgraded = State(Overlay(tip.tree, {FORMAT: replace(tip.state.format, version=2)}))
    bad = forge_event(world, events.Register((events.NewTask("T", "D", extra={"a": 1}),)), judged_as=upgraded)
    assert [(each.commit, each.code) for each in mac.api().verify().problems] == [(bad, "upgrade_needed")]
    mac.api().repair(apply=True)
    assert (version(mac), titles(mac)) == (1, [])


@pytest.mark.parametrize(("start", "forged"), [(1, 2), (2, 1)])
def test_a_version_that_is_changed_by_hand_is_voided(world, mac, start, forged):
    mac.api().upgrade(apply=start == 2)
    good = world.tip()
    edit = {"format.json": lambda text: text.replace(f'"version": {start}', f'"version": {forged}')}
    bad = rewrite_tip(world, edit, parents=[good])
    done = mac.api().repair(apply=True)
    assert ([each.commit for each in done.voided], done.kept, version(mac)) == ([bad], None, start)


def test_racing_upgrades_and_claims_all_land_and_upgrade_once(world, mac, linux):
    tasks, third = [mac.ready_task(name) for name in "ab"], world.clone("third")
    with ThreadPoolExecutor() as pool:
        upgrades = [pool.submit(clone.api().upgrade) for clone in (mac, linux)]
        claims = [
            pool.submit(clone.api(agent="codex").assign, task)
            for clone, task in zip((linux, third), tasks, strict=True)
        ]
    assert sorted(each.result().applied for each in upgrades) == [False, True]
    assert [each.result().state for each in claims] == ["implementing"] * 2
    assert is_sound(third)


@pytest.mark.slow
def test_killed_at_any_step_it_happens_once(world, mac):
    for step in count(1):
        mac.start("upgrade", "--yes", program=saboteur.program("kill", step)).communicate()
        assert all(ticket.is_settled for ticket in mac.api().recover())
        if version(mac) == 2:
            break
    assert step > 1
    assert [event.type for event in mac.api().log()].count("upgrade") == 1
    assert is_sound(mac)


@pytest.mark.parametrize("window", [1, 2, 3])
def test_a_first_read_may_begin_before_at_or_after_the_upgrade(mac, linux, monkeypatch, window):
    mac.ready_task(title="Before")
    mac.api().upgrade()
    register_with_extra(mac, "Next")
    register_with_extra(mac, "Last")
    monkeypatch.setattr(replica, "FIRST_READ_EVENTS", window)
    assert titles(linux) == ["Before", "Next", "Last"]


def test_the_repair_of_a_fork_keeps_the_newer_format_and_what_needed_it(world, mac, linux, make_key):
    linux.api().snapshot()
    fork, alice = world.tip(), make_key("alice")
    mac.api().upgrade()
    register_with_extra(mac, "Ours")
    world.git("update-ref", LEDGER, fork)
    linux.ready_task(title="Theirs")
    linux.api().set_policy("approvers", f"{alice}.pub")
    done = mac.api(key=alice).repair(apply=True)
    assert (done.upgrades_to, done.lost, [each.type for each in done.carried]) == (2, [], ["register"])
    assert (version(linux), titles(linux), is_sound(mac, linux)) == (2, ["Theirs", "Ours"], True)


def test_format_1_work_on_the_lost_side_is_carried_into_format_2(world, mac, linux):
    linux.api().snapshot()
    fork = world.tip()
    mac.ready_task(title="Ours")
    world.git("update-ref", LEDGER, fork)
    linux.api().upgrade()
    assert mac.api().repair(apply=True).lost == []
    assert (version(mac), titles(linux), is_sound(mac, linux)) == (2, ["Ours"], True)


def sidelining(clone, before, kept):
    """A well-formed repair that goes on from before the upgrade."""
    objects = clone.api().session.replica.objects
    event = events.propose(events.Repair(before, Counters(9, 1, 1), kept=kept), MALLORY)
    evidence = (events.Evidence("asserted", "person"),)
    event = replace(event, operation="a" * 32, seq=9, time=stamp(time.time()), evidence=evidence)
    return commits.append(objects, Revision.at(objects, before), event, "m@example.com").commit


def test_a_downgrade_dressed_as_a_repair_is_a_fork_to_those_who_saw_the_upgrade(world, mac):
    before = world.tip()
    mac.api().upgrade()
    mac.git("push", "origin", f"{sidelining(mac, before, world.tip())}:{LEDGER}")
    with raises("ledger_forked"):
        titles(mac)
    mac.api().repair(apply=True)
    assert (version(mac), is_sound(mac)) == (2, True)


def test_the_pre_receive_hook_admits_the_upgrade_and_no_way_back(world, mac):
    Clone(world.remote).run("hooks", "install", "--server")
    before = world.tip()
    assert mac.api().upgrade().applied
    pushed = mac.git("push", "origin", f"{sidelining(mac, before, world.tip())}:{LEDGER}", check=False)
    assert "must go on from its tip" in pushed.stderr


@pytest.fixture
def in_review_on_a_renamed_base(world, mac):
    task = mac.start_task("a")
    mac.commit({"a": "1"})
    mac.git("push", "--quiet", "origin", task.branch)
    mac.api(agent="codex").pr(task.id)
    world.git("branch", "--move", "main", "trunk")
    return task.id


def test_in_format_2_a_task_in_review_follows_a_renamed_base(world, mac, in_review_on_a_renamed_base):
    mac.api().upgrade()
    mac.api().set_policy("base", "trunk")
    assert mac.api(agent="codex").merge(in_review_on_a_renamed_base, integrate=True).state == "done"
    assert world.git("show", "trunk:a") == "1"


@pytest.mark.slow
def test_in_format_1_the_hint_for_a_renamed_base_names_steps_that_work(mac, in_review_on_a_renamed_base):
    with raises("tasks_in_flight") as caught:
        mac.api().set_policy("base", "trunk")
    release, assign, pr, _ = re.findall(r"git polaris ([^,;.]+)", caught.value.hint)
    for step in (release, "policy set base trunk", assign, pr):
        mac.run(*shlex.split(step))
    assert mac.api().merge(in_review_on_a_renamed_base, integrate=True).state == "done"
