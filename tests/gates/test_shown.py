"""`approve` covers what that person was last shown."""

import pytest

from gitledger.board import feed
from gitledger.mcp.tools import TOOLS
from tests.unattended.scene import begun, refusal

LOOKS = {
    "diff": lambda clone, task: clone.api().diff(task),
    "status of it": lambda clone, task: clone.api().status(task),
    "status of all": lambda clone, task: clone.api().tasks(),
    "inbox": lambda clone, task: clone.api().inbox(),
    "report": lambda clone, task: clone.api().report(),
    "board": lambda clone, task: feed.read(clone.api()),
}


def send(clone, task, text):
    clone.commit({"AGENTS.md": text})
    return clone.api(agent="codex").pr(task, create=True).diff.impact.digest


@pytest.fixture
def held(mac, linux):
    """A diff that waits for the person at `linux`."""
    task = begun(mac, files=["AGENTS.md"], risk="LOW")
    send(mac, task, "Be brief.\n")
    return task


def test_each_way_to_look_renews_what_an_approval_covers(mac, linux, held):
    linux.api().diff(held)
    for name, look in LOOKS.items():
        digest = send(mac, held, f"Unseen before {name}.\n")
        assert refusal(linux.api().approve, held) == ("approval_outdated", 7), name
        assert refusal(linux.api().approve_many, [held]) == ("approval_outdated", 7), name
        look(linux, held)
        assert linux.api().approve(held).diff_approval.digest == digest, name


def test_what_the_person_may_not_have_read_renews_nothing(mac, linux, held):
    linux.run("diff", held)
    digest = send(mac, held, "Unseen.\n")
    linux.api(agent="claude").diff(held)
    feed.reread(linux.api())
    linux.api().note(held, "Looks fine.")
    linux.run("dag")
    linux.run("merge", held, exit=1)
    error = linux.run("approve", held, exit=1).error
    assert (error["code"], error["hint"]) == ("approval_outdated", f"git polaris diff {held}")
    linux.run("approve", held, "--digest", digest)


@pytest.mark.parametrize(
    "look",
    [
        lambda clone, task: TOOLS["diff"].answer(lambda: clone.api(agent="claude"), {"task": task}),
        lambda clone, task: feed.reread(clone.api()),
        lambda clone, task: clone.run("merge", task, exit=1),
        lambda clone, task: clone.api().approve(task),
    ],
    ids=["through an agent", "live", "in a refusal", "by approving it"],
)
def test_any_first_sight_counts(mac, linux, held, look):
    look(linux, held)
    send(mac, held, "Unseen.\n")
    assert refusal(linux.api().approve, held) == ("approval_outdated", 7)


def test_paths_that_widened_unseen_are_not_approved_at_gate_3(mac, linux):
    task = mac.ready_task("src/auth.py", risk="HIGH")
    linux.api().inbox()
    mac.api().edit(task, files=["src/"])
    assert refusal(linux.api().approve, task) == ("approval_outdated", 3)
    assert refusal(linux.api().approve, task, files=["docs/"]) == ("approval_outdated", 3)
    linux.api().edit(task, files=["src/cart.py"])
    assert linux.api().approve(task).approval.files == ("src/cart.py",)


def test_whoever_was_told_of_a_diff_elsewhere_does_not_approve_a_later_one(mac, linux, held):
    mac.api().inbox()
    digest = send(mac, held, "Unseen.\n")
    assert refusal(linux.api().approve, held) == ("approval_outdated", 7)
    linux.api().diff(held)
    assert linux.api().approve(held).diff_approval.digest == digest
