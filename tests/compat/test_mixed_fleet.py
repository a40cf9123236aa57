"""Machines are updated one by one, so the release and this program share a ledger of format 1."""

import json
import time

import pytest

from gitledger import OutcomeUnknown
from gitledger.format import events
from gitledger.runner import load_settings, run_task
from tests.compat.test_interface import breaks
from tests.faults.scenes import forge_event, register, titles
from tests.forge.hosts import StandInHost
from tests.forge.standin.hub import ROOT, Hub
from tests.runner.scripts import Script
from tests.support.network import Network
from tests.support.world import LEDGER

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("release")]


def plan(clone):
    person = clone.api()
    person.set_policy("risk_floors", "migrations/**=HIGH", how="add")
    task = clone.ready_task("migrations/*.sql", title='ログイン "quoted"')
    person.edit(task, description="More.", issue=45)
    person.attach(task, files=["src/cart.py"])
    person.impact(task, risk="CRITICAL")
    person.approve(task)
    person.park(task, "Later")
    person.unpark(task)
    person.cancel(task, "Unwanted")


def deliver(clone):
    task, agent = clone.start_task("src/auth.py"), clone.api(agent="codex")
    agent.lock(task.id, ["docs/"])
    agent.unlock(task.id, ["docs/"])
    clone.commit({"src/auth.py": "fixed = True\n"})
    agent.pr(task.id, create=True)
    clone.api().review(task.id)
    agent.merge(task.id, integrate=True)
    clone.git("switch", "--quiet", "main")


def take_over(clone, monkeypatch):
    now = time.time()
    with monkeypatch.context() as earlier:
        earlier.setattr(time, "time", lambda: now - 3600)
        clone.api(agent="gone").assign(clone.ready_task("lib/"))
    agent = clone.api(agent="codex")
    agent.release(agent.assign(clone.ready_task("lib/a.py")).id)


def mend(world, clone):
    link = Network(world, clone)
    for settle in (lambda _: clone.api().recover(), lambda ticket: clone.api().abandon(ticket.id, "Gone")):
        link.next_pushes("lose-request-and-link")
        with pytest.raises(OutcomeUnknown):
            clone.ready_task(title="Lost")
        link.mend()
        settle(clone.api().tickets()[-1])
    forge_event(world, events.Unpark(), "task-001")
    clone.api().repair(apply=True)


def test_the_release_verifies_every_kind_of_event_that_we_write(world, old, new, monkeypatch, tmp_path):
    plan(new)
    deliver(new)
    take_over(new, monkeypatch)
    polaris = new.api()
    settings = load_settings(polaris, agent=Script(tmp_path, "agent", "edit('README.md')"))
    run_task(polaris, new.ready_task("README.md"), settings, merge=True)
    mend(world, new)

    assert old.run("verify", "--full")["problems"] == []
    written = {event["type"] for event in old.run("log", "--limit", 500)["events"]}
    assert written | {"pr_closed"} == {name for name, kind in events.ACTIONS.items() if kind.traits.since == 1}
    assert json.loads(world.git("show", f"{LEDGER}:format.json"))["version"] == 1
    old.run(*register("From the release"))
    assert new.api().verify(full=True).problems == []
    for theirs, ours in zip(old.run("status", "--all")["tasks"], new.run("status", "--all")["tasks"], strict=True):
        assert list(breaks({**theirs, "next": None}, ours)) == []


def test_the_release_verifies_what_we_record_of_github(world, release, monkeypatch):
    monkeypatch.setenv("GH_TOKEN", "secret-of-owner")
    old = world.clone("old")
    with Hub(world.remote) as hub:
        old.run("init", "--forge", "github", "--repo", hub.repo, "--api-url", hub.url + ROOT, program=release)
        github = StandInHost(world.clone("new"), hub)
        task = github.in_review()
        github.set_state(task.pr, "closed")
        github.agent.sync()
        github.set_state(task.pr, "open")
        github.agent.pr(task.id, task.pr)
        assert github.agent.merge(task.id, integrate=True).state == "done"
        assert old.run("verify", "--full", "--forge", program=release)["problems"] == []
    assert "pr_closed" in {event["type"] for event in old.run("log", program=release)["events"]}


@pytest.mark.parametrize("holder", ["old", "new"])
def test_each_honours_the_others_locks_and_heartbeats(old, new, holder):
    holder, rival = (old, new) if holder == "old" else (new, old)
    held, wanted = new.ready_task("src/"), new.ready_task("src/auth.py")
    claimed = holder.run("assign", held, "--agent", "codex")["task"]["claim"]["expires_at"]
    holder.run("heartbeat", held, "--publish", "--agent", "codex")
    [conflict] = rival.run("assign", wanted, "--agent", "claude", exit=1).error["conflicts"]
    assert conflict["task"] == held and conflict["expires_at"] > claimed


@pytest.mark.parametrize(
    ("fault", "state"), [("lose-reply-and-link", "SUCCEEDED"), ("lose-request-and-link", "REJECTED")]
)
@pytest.mark.parametrize("sender", ["old", "new"])
def test_each_settles_the_others_open_ticket(world, old, sender, fault, state):
    sender, settler = (old, old.updated) if sender == "old" else (old.updated, old)
    link = Network(world, old)
    link.next_pushes(fault)
    ticket = sender.run(*register("Doubtful"), exit=3)["operation"]["id"]
    link.mend()
    assert {each["id"]: each["state"] for each in settler.run("recover")["tickets"]}[ticket] == state
    assert titles(old).count("Doubtful") == (state == "SUCCEEDED")
    assert sender.run("tickets", "--open")["tickets"] == []


def test_the_release_reads_our_run_records(old, tmp_path):
    polaris, task = old.api(), old.ready_task("src/auth.py")
    run_task(polaris, task, load_settings(polaris, agent=Script(tmp_path, "agent", "edit()")), merge=True)
    [theirs], [ours] = old.run("runs", "--all")["runs"], old.updated.run("runs", "--all")["runs"]
    assert theirs["task"] == task and list(breaks(theirs, ours)) == []
