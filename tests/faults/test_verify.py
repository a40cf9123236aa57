"""`verify` names the commit that the rules would not have written, and no client follows it."""

import json
import random
from dataclasses import replace

import pytest

from gitledger.format import events
from gitledger.format.models import Attachment, Impact
from gitledger.format.state import NextState
from gitledger.ledger import replica
from tests.faults.scenes import forge_event, outcome, raises, register, remote_revision, rewrite_tip, titles
from tests.support.world import LEDGER

TASK_FILE = "open/00/00/task-003.json"


def skip_gate_3(world):
    pretended = NextState(remote_revision(world).state)
    pretended.put(replace(pretended.task("task-003"), state="ready", impact=Impact("LOW", "stated")))
    return forge_event(world, events.Assign(), "task-003", judged_as=pretended)


def take_a_held_path(world):
    pretended = NextState(remote_revision(world).state)
    pretended.put(replace(pretended.task("task-001"), claim=None))
    return forge_event(world, events.Assign(), "task-002", judged_as=pretended)


def void_a_valid_commit(world):
    tip = remote_revision(world)
    counters = replace(tip.state.counters, seq=tip.state.counters.seq + 1)
    return forge_event(world, events.Repair(world.git("rev-parse", f"{LEDGER}^"), counters, (tip.commit,)))


def editing(path, old, new):
    return lambda world: rewrite_tip(world, {path: lambda text: text.replace(old, new)})


FORGERIES = {
    "an edited blob": (editing(TASK_FILE, "Last", "Edited"), "state_mismatch"),
    "a skipped gate": (skip_gate_3, "no_impact"),
    "two holders of one path": (take_a_held_path, "lock_conflict"),
    "a merge commit": (lambda world: rewrite_tip(world, parents=[f"{LEDGER}^", "main"]), "not_linear"),
    "broken JSON in the event": (editing("event.json", "}", ""), "broken_json"),
    "broken JSON in a task": (editing(TASK_FILE, "}", ""), "broken_json"),
    "a newer format": (editing("format.json", '"version": 3', '"version": 4'), "newer_format"),
    "an edited lock table": (editing("locks/00/00/task-001.json", "codex", "claude"), "lock_table"),
    "an unknown field": (editing("event.json", '"seq"', '"extra": 1,\n  "seq"'), "bad_schema"),
    "other white space": (editing("event.json", "  ", "\t"), "not_canonical"),
    "an extra file": (lambda world: rewrite_tip(world, {"notes.json": lambda _: "{}\n"}), "state_mismatch"),
    "no trailer": (lambda world: rewrite_tip(world, message="register"), "bad_trailer"),
    "a repeated event": (lambda world: rewrite_tip(world, parents=[LEDGER]), "state_mismatch"),
    "a repair of a valid commit": (void_a_valid_commit, "bad_repair"),
}


@pytest.fixture
def scene(world, mac, linux):
    """`mac` has seen all but the last event: the registration of task-003, which has no impact yet."""
    mac.api(agent="codex").assign(mac.ready_task("src/auth.py"))
    mac.ready_task("src/")
    linux.api().register(title="Last", description="What to do.")


@pytest.mark.parametrize("forgery", FORGERIES)
def test_verify_names_the_commit_and_repair_voids_it(world, mac, scene, forgery):
    forge, code = FORGERIES[forgery]
    commit = forge(world)
    reply = mac.run("verify", exit=1)
    assert [(each["commit"], each["code"]) for each in reply["problems"]] == [(commit, code)]
    with raises("newer_format" if code == "newer_format" else "ledger_damaged"):
        mac.ready_task()
    assert world.tip() == commit

    if code == "newer_format":
        with raises("newer_format"):
            mac.api().repair(apply=True)
        return
    assert [each.commit for each in mac.api().repair(apply=True).voided] == [commit]
    found = mac.api().verify(full=True)
    assert (found.problems, found.voided) == ([], [commit])
    assert [lock.agent for lock in mac.api().locks()] == ["codex"]


def test_no_value_in_an_event_makes_verify_crash_or_pass(world, mac, scene):
    dice, auditor = random.Random(3), mac.api()
    auditor.verify()
    mac.api(agent="codex").lock("task-001", ["docs/"])
    sound, event = world.tip(), json.loads(world.git("show", f"{LEDGER}:event.json"))
    values = [None, -1, 2**70, 1.5, True, "", "task-²", "../x", "9999-99-99T00:00:00Z", [], [[]], [""], {}, "\0"]
    places = [(holder, key) for holder in (event, event["data"], event["evidence"][0]) for key in holder]
    for holder, key in dice.choices(places, k=25):
        before, holder[key] = holder[key], dice.choice(values)
        text = json.dumps(event, sort_keys=True, indent=2, ensure_ascii=False) + "\n"
        commit = rewrite_tip(world, {"event.json": lambda _, text=text: text})
        assert commit in [each.commit for each in auditor.verify().problems], text
        holder[key] = before
        world.git("update-ref", LEDGER, sound)


def test_a_write_to_a_damaged_ledger_provably_changes_nothing(world, mac, scene):
    commit = editing(TASK_FILE, "Last", "Edited")(world)
    reply = mac.run(*register("Work"), exit=4)
    assert (outcome(reply), reply.error["commit"]) == ((4, False, "REJECTED"), commit)
    assert len(mac.run("status", "--offline")["tasks"]) == 2


def test_an_ill_typed_argument_never_becomes_an_invalid_tip(world, mac):
    task, polaris = mac.ready_task(), mac.api()
    tip = world.tip()
    for attempt in (
        lambda: polaris.impact(task, "LOW", 1.5),
        lambda: polaris.impact(task, "LOW", True),
        lambda: polaris.attach(task, [Attachment("picture", "a.png")]),
        lambda: polaris.attach(task, [Attachment("file", "a\udcff.py")]),
        lambda: mac.api(fence=3.0).release(task),
    ):
        with raises("bad_value"):
            attempt()
    assert world.tip() == tip


@pytest.mark.parametrize("options", [("--depth=1", "--no-single-branch"), ("--filter=tree:0",)])
def test_a_shallow_or_partial_clone_reads_and_verifies_a_ledger_on_a_branch(world, options):
    world.git("config", "uploadpack.allowFilter", "true")
    first = world.clone("first")
    first.git("config", "polaris.ref", "polaris")
    first.api().init()
    first.api(agent="codex").assign(first.ready_task("a"))
    first.api().heartbeat(publish=True)
    new = world.clone("new", *options, url=world.remote.as_uri())
    new.git("config", "polaris.ref", "polaris")
    assert [lock.agent for lock in new.api().locks()] == ["codex"]
    new.ready_task("b")
    assert new.api().verify(full=True).checked == 4


def test_verify_replays_only_what_is_new_unless_asked(mac):
    mac.ready_task()
    assert mac.api().verify().checked == 2
    mac.ready_task()
    assert [mac.api().verify(full=full).checked for full in (False, False, True)] == [1, 0, 3]


def test_a_new_clone_checks_recent_events_and_leaves_older_ones_to_verify(world, mac, scene, monkeypatch):
    bad = editing(TASK_FILE, "Last", "Edited")(world)
    forge_event(world, events.Barrier())
    with raises("ledger_damaged") as caught:
        titles(world.clone("wary"))
    assert caught.value.details["commit"] == bad

    monkeypatch.setattr(replica, "FIRST_READ_EVENTS", 1)
    trusting = world.clone("trusting")
    assert titles(trusting)[-1] == "Edited"
    assert trusting.api().verify().problems[0].commit == bad
    mac.api().repair(apply=True)
    assert titles(trusting) == titles(world.clone("later")) == ["Work", "Work"]


def test_a_remembered_tip_lets_a_new_clone_see_a_rewind(world, mac, tmp_path):
    memory = tmp_path / "cache" / "tip"
    mac.ready_task()
    tip = mac.run("verify", "--remember", memory)["tip"]
    assert memory.read_text() == f"{tip}\n"
    world.git("update-ref", LEDGER, f"{LEDGER}^")
    memory.write_bytes(f"\ufeff{tip.upper()}\r\n".encode())
    runner = world.clone("runner", "--no-local")
    assert runner.api().verify().problems == []
    problems = runner.run("verify", "--remember", memory, exit=1)["problems"]
    assert [(each["commit"], each["code"]) for each in problems] == [(tip, "ledger_rewound")]
    assert tip.upper() in memory.read_text(encoding="utf-8")

    memory.write_text("")
    assert str(memory) in runner.run("verify", "--remember", memory, exit=2).error["message"]
    with raises("bad_commit"):
        runner.api().verify(expect="")
