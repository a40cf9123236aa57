"""A ledger that vanished, was rewound, forked or replaced is reported, and `repair` loses nothing unlisted."""

import os
import pty
import subprocess
from dataclasses import replace

import pytest

from gitledger.format import events
from gitledger.git.repository import Repository
from gitledger.ledger.audit import check_received
from tests.faults.scenes import forge_event, outcome, raises, register, remote_revision, rewrite_tip, titles
from tests.support.network import Network
from tests.support.world import LEDGER, PROGRAM, Clone, git


def rewind(world, events_back):
    world.git("update-ref", LEDGER, f"{LEDGER}~{events_back}")


def is_sound_for_all(world, *clones):
    return all(not each.api().verify(full=True).problems for each in (*clones, world.clone("auditor")))


ACCIDENTS = {
    "deleted": (lambda world: world.git("update-ref", "-d", LEDGER), "ledger_vanished"),
    "mirrored over": (lambda world: world.clone("stale").git("push", "--mirror"), "ledger_vanished"),
    "pointed at a blob": (lambda world: world.git("update-ref", LEDGER, "main:README.md"), "ledger_vanished"),
    "rewound": (lambda world: rewind(world, 1), "ledger_rewound"),
}


@pytest.mark.parametrize("accident", ACCIDENTS)
def test_a_lost_ledger_is_never_made_anew_or_followed_and_any_clone_restores_it(world, mac, linux, accident):
    happen, code = ACCIDENTS[accident]
    mac.ready_task(title="Work")
    tip = linux.api().snapshot().commit
    happen(world)
    refs = world.git("for-each-ref")
    reply = mac.run(*register("More"), exit=4)
    assert (outcome(reply), reply.error["code"]) == ((4, False, "REJECTED"), code)
    for attempt in (mac.api().tasks, mac.api().init):
        with raises(code):
            attempt()
    assert (mac.api().verify().problems[0].commit, mac.api().verify().problems[0].code) == (tip, code)
    plan = linux.run("repair", exit=1)
    assert (plan["applied"], plan["restores"], world.git("for-each-ref")) == (False, tip, refs)

    assert linux.run("repair", "--yes")["effect_dispatched"] is True
    assert (world.tip(), titles(mac)) == (tip, ["Work"])


def test_renewals_that_vanished_with_the_ledger_are_not_forgotten(world, mac, linux, clock):
    codex, task = mac.api(agent="codex"), mac.ready_task("a")
    codex.assign(task)
    linux.api().snapshot()
    clock.set(1000)
    trusted_until = codex.heartbeat().tasks[0].claim.expires_at
    world.clone("stale").git("push", "--mirror")
    clock.set(1010)
    linux.api().repair(apply=True)
    with raises("already_claimed"):
        linux.api(agent="claude").assign(task)
    assert codex.status(task).claim.expires_at >= trusted_until


def test_a_fork_keeps_both_tips_carries_what_it_can_and_lists_the_rest(world, mac, linux):
    shared = mac.ready_task("shared", title="Shared")
    linux.api().snapshot()
    ours = mac.api().register(title="Ours", description="What to do.", files=["a"], risk="LOW")
    mac.api().register(title="After ours", depends_on=[f"#{ours.issue}", shared])
    lost_fence = mac.api(agent="codex").assign(ours.id).claim.fence
    our_tip = world.tip()
    rewind(world, 3)
    assert linux.ready_task("b", title="Theirs") == ours.id
    linux.api(agent="claude").assign(ours.id)
    their_tip = world.tip()
    with raises("ledger_forked"):
        titles(mac)

    shown = mac.text("repair")
    assert (shown.returncode, world.tip()) == (1, their_tip)
    assert all(words in shown.stdout for words in ("carry over 2 commits", "leave behind 1 commit", our_tip[:12]))
    done = mac.run("repair", "--yes")
    assert [(each["commit"], each["type"]) for each in done["lost"]] == [(our_tip, "assign")]
    assert ([each["now"] for each in done["carried"]], done["ended_claims"]) == (
        [["task-004"], ["task-005"]],
        [ours.id],
    )
    assert {our_tip, their_tip} <= set(world.git("rev-list", LEDGER).split())
    tasks = {task.title: task for task in linux.api().tasks()}
    assert set(tasks["After ours"].depends_on) == {tasks["Ours"].id, shared}
    with raises("claim_lost"):
        linux.api(agent="claude").heartbeat(ours.id)
    with raises("not_claimed"):
        mac.api(agent="codex").heartbeat(ours.id)
    assert mac.api().assign(shared).claim.fence > lost_fence
    assert (mac.api().verify().lost, is_sound_for_all(world, mac, linux)) == ([our_tip], True)


def test_a_second_repair_of_one_fork_does_not_edit_the_task_that_took_the_id(world, mac, linux):
    linux.api().snapshot()
    task, ahead = mac.ready_task(title="Ours"), world.clone("ahead")
    ahead.api().cancel(task, "meant for ours")
    cancellation = world.tip()
    rewind(world, 2)
    assert linux.ready_task(title="Theirs") == task
    mac.api().repair(apply=True)
    assert [each.commit for each in ahead.api().repair(apply=True).lost] == [cancellation]
    assert (titles(linux), is_sound_for_all(world, mac, linux, ahead)) == (["Theirs", "Ours"], True)


def test_a_fork_with_a_bad_tip_is_repaired_in_one_go(world, mac, linux):
    linux.api().snapshot()
    mac.ready_task(title="Ours")
    rewind(world, 1)
    linux.ready_task(title="Theirs")
    bad = forge_event(world, events.Release(), "task-001")
    assert [each.commit for each in mac.api().repair(apply=True).voided] == [bad]
    assert (titles(linux), is_sound_for_all(world, mac, linux)) == (["Theirs", "Ours"], True)


@pytest.mark.parametrize("first_parent", ["main", f"{LEDGER}~2"])
def test_a_merge_that_puts_the_ledger_second_strands_nobody(world, mac, linux, first_parent):
    mac.ready_task(title="Seen")
    linux.ready_task(title="Unseen")
    unseen = world.tip()
    rewrite_tip(world, parents=[first_parent, LEDGER])
    assert unseen in [each.commit for each in mac.api().repair(apply=True).lost]
    assert (titles(linux), mac.ready_task(), is_sound_for_all(world, mac, linux)) == (["Seen"], "task-003", True)


def test_a_clone_with_no_memory_lists_what_a_bad_merge_had_put_aside(world, mac, linux):
    mac.ready_task(title="One")
    mac.ready_task(title="Two")
    accepted = world.git("rev-list", "--reverse", "-2", LEDGER).split()
    rewrite_tip(world, parents=[f"{LEDGER}~2", LEDGER])
    assert [each.commit for each in linux.api().repair(apply=True).lost] == accepted
    assert linux.api().verify().lost == accepted


@pytest.mark.parametrize("by", ["a new ledger", "the project's branch"])
def test_a_replaced_ledger_is_brought_back_and_its_replacement_kept(world, mac, linux, by):
    mac.ready_task(title="Real")
    world.git("update-ref", "-d", LEDGER)
    if by == "a new ledger":
        linux.api().init()
        linux.ready_task(title="SideCommit")
    else:
        world.git("update-ref", LEDGER, "main")
    strays = world.git("rev-list", "--reverse", LEDGER).split()
    with raises("ledger_replaced"):
        titles(mac)
    done = mac.api().repair(apply=True)
    assert ([each.commit for each in done.lost], done.kept) == (strays, strays[-1])
    assert (titles(linux), is_sound_for_all(world, mac, linux)) == (["Real"], True)


def test_a_clone_can_give_its_ledger_up_for_the_remotes(world, mac):
    mac.ready_task()
    tip = world.tip()
    rewind(world, 1)
    assert mac.run("repair", "--follow", exit=1).error["code"] == "not_confirmed"
    assert mac.run("repair", "--follow", "--yes")["forgotten"] == tip
    assert titles(mac) == []
    assert tip in mac.git("for-each-ref")


def test_repair_leaves_a_sound_ledger_alone(world, mac):
    tip = world.tip()
    assert (outcome(mac.run("repair", "--yes")), world.tip()) == ((0, False, None), tip)


def test_repair_survives_a_lost_reply(world, mac, link):
    forge_event(world, events.Release(), "task-001")
    link.next_pushes("lose-reply")
    assert mac.api().repair(apply=True).applied
    assert (link.pushes(), is_sound_for_all(world, mac)) == (1, True)


@pytest.mark.parametrize(("meanwhile", "exit"), [("nothing", 0), ("another commit", 1)])
def test_at_a_terminal_repair_does_only_what_it_showed(world, mac, started, meanwhile, exit):
    bad = forge_event(world, events.Release(), "task-001")
    keyboard, terminal = pty.openpty()
    process = started(subprocess.Popen([*PROGRAM, "repair"], cwd=mac.path, stdin=terminal, stdout=subprocess.PIPE))
    shown = b""
    while b"Repair?" not in shown:
        shown += process.stdout.read1() or pytest.fail(f"it did not ask: {shown}")
    assert bad[:12].encode() in shown
    if meanwhile == "another commit":
        forge_event(world, events.Barrier())
    os.write(keyboard, b"y\n")
    process.communicate()
    os.close(keyboard)
    os.close(terminal)
    assert (process.returncode, len(mac.api().verify().problems)) == (exit, 2 * exit)


def test_the_server_refuses_a_rewind_that_is_dressed_as_a_repair(world, mac):
    mac.ready_task()
    old = remote_revision(world)
    rewind(world, 1)
    earlier = remote_revision(world)
    counters = replace(old.state.counters, seq=earlier.state.counters.seq + 1)
    forge_event(world, events.Repair(earlier.commit, counters, kept=old.commit), judged_as=earlier.state)
    new = rewrite_tip(world, parents=[earlier.commit, old.commit])
    with raises("ledger_rewound"):
        check_received(Repository(world.remote), f"{old.commit} {new} {LEDGER}\n")
    check_received(Repository(world.remote), f"{earlier.commit} {new} {LEDGER}\n")


@pytest.fixture
def alone(tmp_path):
    """A repository with no remote, and a ledger in which codex holds a task."""
    git(tmp_path, "init", "--quiet", "alone")
    clone = Clone(tmp_path / "alone")
    clone.commit({"a": "a"})
    clone.api().init()
    clone.api(agent="codex").assign(clone.ready_task("a", title="Local"))
    return clone


@pytest.mark.parametrize("faults", [(), ("lose-reply",), ("lose-request",)])
def test_a_later_init_publishes_a_local_ledger_with_its_renewals(world, alone, faults):
    renewed = alone.api(agent="codex").heartbeat(publish=True).tasks[0].claim.expires_at
    alone.git("remote", "add", "origin", world.remote)
    Network(world, alone).next_pushes(*faults)
    assert [alone.api().init().created for _ in range(2)] == [True, False]
    other = world.clone("other")
    assert [lock.expires_at for lock in other.api().locks()] == [renewed]
    alone.ready_task(title="Shared")
    assert (titles(other), alone.git("for-each-ref", "refs/polaris/")) == (["Local", "Shared"], "")


def test_a_local_ledger_is_not_published_over_another(world, mac, alone):
    tip = world.tip()
    alone.git("remote", "add", "origin", world.remote)
    with raises("ledger_replaced"):
        alone.api().init()
    assert (world.tip(), titles(alone)) == (tip, ["Local"])
    alone.api().follow_remote()
    assert titles(alone) == []


def test_a_remote_that_goes_missing_is_never_a_switch_to_a_local_ledger(mac):
    mac.git("remote", "remove", "origin")
    for attempt in (mac.ready_task, mac.api().init):
        with raises("remote_missing"):
            attempt()
    assert mac.git("for-each-ref", "refs/polaris/") == ""
