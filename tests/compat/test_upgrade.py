"""A ledger that the release started is upgraded while the release is still in use."""

import os
import signal
import sys
from itertools import count
from pathlib import Path

import pytest

from tests.compat.test_interface import breaks
from tests.faults import saboteur
from tests.faults.scenes import nobody_leading, operations, register, titles, wait_for_queue
from tests.hooks.scene import passes, push, refused, try_commit
from tests.runner.scripts import Script
from tests.support.network import Network
from tests.support.world import Clone, World, finish

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("release")]
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs SIGSTOP or SIGKILL")


def says_upgrade(reply):
    said = f"{reply.error['message']} {reply.error['hint']}"
    return (reply.exit, reply["effect_dispatched"]) == (4, False) and "upgrade" in said


def holders(clone):
    return {task.id: task.claim.agent for task in clone.api().tasks() if task.claim}


def test_the_release_says_upgrade_and_changes_nothing(world, old, new):
    held, free = new.ready_task("src/auth.py"), new.ready_task("src/cart.py")
    old.run("assign", held, "--agent", "codex")
    new.api().upgrade()
    new.ready_task("docs/")
    fresh = type(old)(world.clone("fresh").path, old.program)
    before = world.git("for-each-ref")
    changes = [("assign", free), ("heartbeat", held, "--publish"), ("release", held), register("More"), ("sync",)]
    for command in changes:
        assert says_upgrade(old.run(*command, "--agent", "codex", exit=None)), command
    for clone in (old, fresh):
        for command in [("status",), ("init",), ("repair", "--yes")]:
            assert says_upgrade(clone.run(*command, exit=None)), command
        assert "upgrade" in clone.run("verify", "--full", exit=1)["problems"][0]["message"]
    # This one only makes the clone forget what it has seen.
    old.run("repair", "--follow", "--yes")
    assert says_upgrade(old.run("repair", "--yes", exit=None))
    assert world.git("for-each-ref") == before
    assert old.api().verify(full=True).problems == []


def test_a_claim_of_the_release_keeps_its_fence_and_lease_and_is_finished(world, old, new):
    task, branch = new.ready_task("src/auth.py"), "fix/issue-1-login"
    for command in [("assign", task), ("branch", task, branch), ("heartbeat", task, "--publish")]:
        old.run(*command, "--agent", "codex")
    claim = old.run("status", task)["task"]["claim"]
    new.api().upgrade()
    assert list(breaks({**claim, "lease": None}, new.run("status", task)["task"]["claim"])) == []

    agent = old.api(agent="codex")
    old.git("switch", "--quiet", "--create", branch)
    old.commit({"src/auth.py": "fixed = True\n"})
    agent.heartbeat(task)
    agent.pr(task, create=True)
    assert agent.merge(task, integrate=True).state == "done"
    assert new.api().verify(full=True).problems == []


@pytest.mark.parametrize(
    ("fault", "state"), [("lose-reply-and-link", "SUCCEEDED"), ("lose-request-and-link", "REJECTED")]
)
def test_an_open_ticket_of_the_release_is_settled_after_the_upgrade(world, old, new, fault, state):
    link = Network(world, old)
    link.next_pushes(fault)
    ticket = old.run(*register("Doubtful"), exit=3)["operation"]["id"]
    link.mend()
    new.api().upgrade()
    tip = world.tip()
    old.run("recover", exit=None)
    assert world.tip() == tip
    old.api().recover()
    assert {each.id: each.state for each in old.api().tickets()}[ticket] == state
    assert titles(new).count("Doubtful") == (state == "SUCCEEDED")


def test_a_run_that_the_release_left_unfinished_is_listed_and_resumed(world, old, new, tmp_path):
    task = new.ready_task("src/auth.py")
    began = Script(tmp_path, "began", "edit(text='# first half\\n')")
    old.run("run", task, "--rounds", 1, "--check", "git no-such-check", "--", *began, exit=1)
    [record] = old.run("runs", "--all")["runs"]
    new.api().upgrade()
    assert list(breaks(record, old.updated.run("runs", "--all")["runs"][0])) == []
    if new.api().status(task).state == "parked":
        new.api().unpark(task)
    old.updated.run("run", task, "--merge", "--", *Script(tmp_path, "ended", "edit(text='# second half\\n')"))
    assert world.git("show", "main:src/auth.py").endswith("# first half\n# second half")


@pytest.mark.parametrize("update", ["in place", "elsewhere", "hooks install"])
def test_the_hooks_of_the_release_fail_closed_and_work_again_once_it_is_updated(old, new, update):
    old.run("hooks", "install")
    new.api(agent="claude").assign(new.ready_task("src/auth.py"))
    old.start_task("src/cart.py")
    passes(try_commit(old, {"src/cart.py": "one\n"}))
    new.api().upgrade()
    refused(push(old), "upgrade")
    refused(try_commit(old, {"src/auth.py": "not mine\n"}))
    old.git("reset", "--quiet", "--hard")
    # A commit is judged by the last ledger that the clone saw.
    old.api().tasks()
    refused(try_commit(old, {"src/cart.py": "two\n"}), "upgrade")
    old.git("reset", "--quiet", "--hard")

    if update == "hooks install":
        old.updated.run("hooks", "install")
    else:
        launcher = old.path / ".git/polaris/launcher"
        python = Path(sys.executable).as_posix() if update == "in place" else "removed"
        launcher.write_bytes(launcher.read_bytes().replace(Path(old.program[0]).as_posix().encode(), python.encode()))
    passes(try_commit(old, {"src/cart.py": "three\n"}))
    passes(push(old))
    refused(try_commit(old, {"src/auth.py": "not mine\n"}), "task-001")


def test_a_server_hook_of_the_release_holds_the_upgrade_back_until_it_is_updated(world, old, new):
    server = Clone(world.remote)
    server.run("hooks", "install", "--server", program=old.program)
    new.ready_task("src/auth.py")
    tip = world.tip()
    reply = new.run("upgrade", "--yes", exit=None)
    assert reply["effect_dispatched"] is False and "format version 2" in reply.error["message"]
    assert world.tip() == tip
    server.run("hooks", "install", "--server")
    assert new.api().upgrade().format == 2


def test_a_claim_of_the_release_in_flight_during_the_upgrade_does_not_land_after_it(world, old, new):
    task, link = new.ready_task("src/auth.py"), Network(world, old)
    old.run("status")
    link.next_pushes("hold")
    claiming = old.start("assign", task, "--agent", "codex")
    try:
        link.wait_for_held_push()
        new.api().upgrade()
    finally:
        link.let_go()
    reply = finish(claiming)
    assert not reply["ok"] and "upgrade" in str(reply.error)
    assert all(ticket.is_settled for ticket in old.api().recover())
    assert holders(new) == {}


def test_an_upgrade_in_flight_keeps_the_claim_that_overtook_it(world, old, new):
    task, link = new.ready_task("src/auth.py"), Network(world, new)
    link.next_pushes("hold")
    upgrading = new.start("upgrade", "--yes")
    try:
        link.wait_for_held_push()
        old.run("assign", task, "--agent", "codex")
    finally:
        link.let_go()
    assert finish(upgrading)["format"] == 2
    assert holders(new) == {task: "codex"}
    assert new.api().verify(full=True).problems == []


def test_an_upgrade_racing_with_claims_of_both_programs_leaves_each_answer_true(world, old, new):
    tasks = [new.ready_task(f"src/{number}.py") for number in range(6)]
    machines = [old, new, old.updated] * 2
    claims = [clone.start("assign", task, "--agent", task) for clone, task in zip(machines, tasks, strict=True)]
    assert world.clone("person").run("upgrade", "--yes")["format"] == 2
    replies = dict(zip(tasks, map(finish, claims), strict=True))
    assert all(ticket.is_settled for ticket in old.api().recover())
    held = holders(new)
    for clone, (task, reply) in zip(machines, replies.items(), strict=True):
        assert reply["effect_dispatched"] in (task in held, None), reply
        assert reply["ok"] or "upgrade" in str(reply.error), reply
        assert reply["ok"] or clone is not new, reply
    assert len(operations(world)) == len(set(operations(world)))
    assert new.api().verify(full=True).problems == []


@posix_only
@pytest.mark.parametrize("leader", ["the release", "this program"])
def test_an_upgrade_and_a_claim_of_the_release_in_one_queue_each_get_a_true_answer(old, leader):
    task = old.ready_task("src/auth.py")
    starts = [lambda: old.updated.start("upgrade", "--yes"), lambda: old.start("assign", task, "--agent", "codex")]
    follow, lead = starts if leader == "the release" else reversed(starts)
    with nobody_leading(old):
        follower = follow()
        wait_for_queue(old, 1)
        follower.send_signal(signal.SIGSTOP)
        os.waitpid(follower.pid, os.WUNTRACED)
    try:
        led = finish(lead())
    finally:
        follower.send_signal(signal.SIGCONT)
    upgraded, claimed = (finish(follower), led) if leader == "the release" else (led, finish(follower))
    assert upgraded["effect_dispatched"] == (old.api().snapshot().state.version == 2), upgraded
    assert claimed["effect_dispatched"] in (task in holders(old), None), claimed
    assert old.api().upgrade().format == 2
    assert old.api().verify(full=True).problems == []


@posix_only
def test_an_upgrade_killed_at_any_step_happens_once_or_not_at_all(world, old, tmp_path):
    task = old.ready_task("src/auth.py")
    old.run("assign", task, "--agent", "codex")
    old.run("heartbeat", task, "--publish", "--agent", "codex")
    expires_at, seen = old.api().status(task).claim.expires_at, set()
    for step in count(1):
        (tmp_path / str(step)).mkdir()
        copy = World.existing(tmp_path / str(step))
        world.git("clone", "--quiet", "--mirror", world.remote, copy.remote)
        clone = copy.clone("person")
        process = clone.start("upgrade", "--yes", program=saboteur.program("kill", step))
        if saboteur.NOT_REACHED in process.communicate()[1]:
            break
        assert process.returncode == -signal.SIGKILL
        polaris = clone.api()
        assert all(ticket.is_settled for ticket in polaris.recover())
        seen.add(polaris.snapshot().state.version)
        assert polaris.upgrade().format == 2
        assert [event.type for event in polaris.log()].count("upgrade") == 1
        assert polaris.status(task).claim.expires_at == expires_at
        assert polaris.verify(full=True).problems == []
    assert seen == {1, 2}
