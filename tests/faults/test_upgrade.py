"""`upgrade`, and everything that reads or mends a ledger across it."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count

import pytest

from gitledger.format import events
from gitledger.format.models import Counters
from gitledger.format.state import FORMAT, Overlay, State
from gitledger.format.times import stamp
from gitledger.format.versions import NEWEST
from gitledger.ledger import commits, replica
from gitledger.ledger.snapshot import Revision
from tests.faults import saboteur
from tests.faults.scenes import MALLORY, forge_event, home, raises, remote_revision, rewrite_tip, titles
from tests.runner.scripts import Script
from tests.support.world import LEDGER, Clone, writing_format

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
    with writing_format(1):
        mac.api(agent="codex", node="far").assign(mac.ready_task("a"))
    tip, shown = world.tip(), mac.text("upgrade")
    assert (shown.returncode, world.tip()) == (1, tip)
    assert f"from format 1 to format {NEWEST}" in shown.stdout
    assert "1 claim, held on far" in shown.stdout
    done = mac.run("upgrade", "--yes")
    assert (done["applied"], done["previous"], done["format"]) == (True, 1, NEWEST)
    tip, again = world.tip(), mac.run("upgrade")
    assert (again["applied"], again["format"], world.tip()) == (False, NEWEST, tip)


def test_it_is_a_persons_and_needs_proof_where_there_are_approvers(mac, linux, make_key, monkeypatch):
    with monkeypatch.context() as patch, raises("agent_not_allowed"):
        patch.setenv("POLARIS_AGENT", "codex")
        mac.api().upgrade()
    alice = make_key("alice")
    with writing_format(1):
        mac.api().set_policy("approvers", f"{alice}.pub")
    for key in (None, make_key("mallory")):
        with raises("proof_needed"):
            mac.api(key=key).upgrade()
    assert mac.api(key=alice).upgrade().applied
    assert is_sound(linux)


def test_a_claim_and_its_lease_run_on(world, mac, linux):
    with writing_format(1):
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


def test_a_write_is_refused_without_a_ticket_until_some_clone_upgrades(world, mac, linux):
    tip, tickets = world.tip(), sorted((home(mac) / "tickets").rglob("*"))
    with raises("upgrade_needed"):
        register_with_extra(mac, "Early")
    assert (world.tip(), sorted((home(mac) / "tickets").rglob("*"))) == (tip, tickets)
    linux.api().upgrade()
    register_with_extra(mac, "Late")
    assert linux.api().snapshot().state.task("task-001").extra == FIGURES
    assert [event.extra for event in linux.api().log() if event.extra] == [FIGURES]
    assert is_sound(linux)


@pytest.mark.parametrize("older", range(1, NEWEST))
def test_an_older_ledger_refuses_each_change_before_any_effect(world, tmp_path, older):
    clone = world.clone("old").init_format(older)
    with writing_format(older):
        in_review = clone.start_task("a").id
        clone.commit({"a": "1"})
        clone.api(agent="codex").pr(in_review, create=True)
        claimed = clone.start_task("b").id
        clone.commit({"b": "1"})
        ready = clone.ready_task("c")
    holder, person, agent = clone.api(agent="codex"), clone.api(), Script(tmp_path, "agent", "edit('c')")
    settings = person.run_settings(agent=agent, check=["git --version"])
    refs = world.git("for-each-ref")
    for change in (
        lambda: holder.assign(ready),
        lambda: holder.release(claimed),
        lambda: holder.pr(claimed, create=True),
        lambda: holder.push_branch(claimed),
        lambda: holder.merge(in_review, integrate=True),
        lambda: person.land(check=["git --version"]),
        lambda: person.run(ready, settings),
        lambda: person.work(settings, until_empty=True),
        lambda: person.init(unattended=True),
        lambda: person.pause("Lunch"),
        person.sync,
    ):
        with raises("upgrade_needed") as refusal:
            change()
        assert "git polaris upgrade" in refusal.value.hint
    assert (world.git("for-each-ref"), agent.calls) == (refs, [])
    clone.git("config", "polaris.run.check", "git --version")
    found = {each.check: each for each in person.doctor()}
    assert found["ledger"].status == "problem" and "git polaris upgrade" in found["ledger"].fix
    assert found["checks"].status == "ok"


def test_a_later_field_in_format_1_is_invalid_and_is_repaired(world, mac):
    tip = remote_revision(world)
    upgraded = State(Overlay(tip.tree, {FORMAT: replace(tip.state.format, version=2)}))
    bad = forge_event(world, events.Register((events.NewTask("T", "D", extra={"a": 1}),)), judged_as=upgraded)
    assert [(each.commit, each.code) for each in mac.api().verify().problems] == [(bad, "upgrade_needed")]
    mac.api().repair(apply=True)
    assert (version(mac), titles(mac)) == (1, [])


@pytest.mark.parametrize(("start", "forged"), [(1, 2), (NEWEST, 1)])
def test_a_version_that_is_changed_by_hand_is_voided(world, mac, start, forged):
    mac.api().upgrade(apply=start == NEWEST)
    good = world.tip()
    edit = {"format.json": lambda text: text.replace(f'"version": {start}', f'"version": {forged}')}
    bad = rewrite_tip(world, edit, parents=[good])
    done = mac.api().repair(apply=True)
    assert ([each.commit for each in done.voided], done.kept, version(mac)) == ([bad], None, start)


def test_racing_upgrades_upgrade_once(world, mac, linux):
    with ThreadPoolExecutor() as pool:
        upgrades = [pool.submit(clone.api().upgrade) for clone in (mac, linux)]
    assert sorted(each.result().applied for each in upgrades) == [False, True]
    assert is_sound(world.clone("third"))


@pytest.mark.slow
def test_killed_at_any_step_it_happens_once(world, mac):
    for step in count(1):
        mac.start("upgrade", "--yes", program=saboteur.program("kill", step)).communicate()
        assert all(ticket.is_settled for ticket in mac.api().recover())
        if version(mac) == NEWEST:
            break
    assert step > 1
    assert [event.type for event in mac.api().log()].count("upgrade") == 1
    assert is_sound(mac)


@pytest.mark.parametrize("window", [1, 2, 3])
def test_a_first_read_may_begin_before_at_or_after_the_upgrade(mac, linux, monkeypatch, window):
    with writing_format(1):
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
    with writing_format(1):
        linux.ready_task(title="Theirs")
        linux.api().set_policy("approvers", f"{alice}.pub")
    done = mac.api(key=alice).repair(apply=True)
    assert (done.upgrades_to, done.lost, [each.type for each in done.carried]) == (NEWEST, [], ["register"])
    assert (version(linux), titles(linux), is_sound(mac, linux)) == (NEWEST, ["Theirs", "Ours"], True)


@pytest.mark.parametrize("is_upgraded", [False, True])
def test_format_1_work_on_the_lost_side_is_carried_into_the_newest_format(world, mac, linux, is_upgraded):
    linux.api().snapshot()
    fork = world.tip()
    with writing_format(1):
        mac.ready_task(title="Ours")
        world.git("update-ref", LEDGER, fork)
        linux.ready_task(title="Theirs")
    linux.api().upgrade(apply=is_upgraded)
    done = mac.api().repair(apply=True)
    assert (done.lost, done.upgrades_to) == ([], None if is_upgraded else NEWEST)
    assert (version(mac), titles(linux), is_sound(mac, linux)) == (NEWEST, ["Theirs", "Ours"], True)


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
    assert (version(mac), is_sound(mac)) == (NEWEST, True)


def test_the_pre_receive_hook_admits_the_upgrade_and_no_way_back(world, mac):
    Clone(world.remote).run("hooks", "install", "--server")
    before = world.tip()
    assert mac.api().upgrade().applied
    pushed = mac.git("push", "origin", f"{sidelining(mac, before, world.tip())}:{LEDGER}", check=False)
    assert "must go on from its tip" in pushed.stderr


def test_a_task_that_went_to_review_in_format_1_follows_a_renamed_base(world, mac):
    with writing_format(1):
        task = mac.start_task("a")
        mac.commit({"a": "1"})
        mac.git("push", "--quiet", "origin", task.branch)
        mac.api(agent="codex").pr(task.id)
    world.git("branch", "--move", "main", "trunk")
    mac.api().upgrade()
    mac.api().set_policy("base", "trunk")
    assert mac.api(agent="codex").merge(task.id, integrate=True).state == "done"
    assert world.git("show", "trunk:a") == "1"
