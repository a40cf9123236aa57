"""What each release stored opens whole, and the work that it left in flight is finished after `upgrade`."""

import shlex
import sys
from pathlib import Path

import pytest

from gitledger.format.versions import NEWEST
from tests.compat.test_interface import breaks
from tests.faults.scenes import register, titles
from tests.hooks.scene import passes, push, refused, try_commit
from tests.runner.scripts import Script
from tests.sandbox.conftest import home  # noqa: F401
from tests.support.installs import RELEASES
from tests.support.network import Network, wait_until
from tests.support.world import Clone, finish

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("release"), pytest.mark.usefixtures("home")]


class ReleasedClone(Clone):
    """Its commands are the release's."""

    def __init__(self, path, program):
        super().__init__(path)
        self.program = program

    def start(self, *arguments, **options):
        return super().start(*arguments, program=self.program, **options)

    def text(self, *arguments, **options):
        return super().text(*arguments, program=self.program, **options)

    def ready_task(self, path):
        words = ("--title", "Work", "--description", "What to do.", "--files", path, "--risk", "LOW")
        return self.run("register", *words)["task"]["id"]

    def start_task(self, path):
        task = self.ready_task(path)
        issue = self.run("assign", task, "--agent", "codex")["task"]["issue"]
        branch = f"fix/issue-{issue}-work"
        self.run("branch", task, branch, "--agent", "codex")
        self.git("switch", "--quiet", "--create", branch, "--no-track", "origin/main")
        return task


@pytest.fixture(params=RELEASES, ids="format {}".format)
def old(request, world, release):
    """A machine that started the ledger with a release."""
    clone = ReleasedClone(world.clone("old").path, release(request.param))
    clone.commit({".polaris.toml": '[run]\ncheck = "git --version"\n'})
    clone.git("push", "--quiet")
    clone.run("init")
    return clone


@pytest.fixture
def updated(old):
    """The same clone, with this checkout's program."""
    return Clone(old.path)


def test_claims_and_reviews_open_whole_and_are_finished(world, old, updated):
    in_review = old.start_task("src/cart.py")
    old.commit({"src/cart.py": "reviewed = True\n"})
    old.run("pr", in_review, "--create", "--agent", "codex")
    claimed = old.start_task("src/auth.py")
    old.run("heartbeat", claimed, "--publish", "--agent", "codex")
    parked = old.ready_task("docs/")
    old.run("park", parked, "--reason", "Later")
    tasks, events = old.run("status", "--all")["tasks"], old.run("log")["events"]

    for event, ours in zip(events, updated.run("log")["events"], strict=True):
        assert list(breaks(event, ours)) == []
    for upgrades in (False, True):
        updated.api().upgrade(apply=upgrades)
        for task, ours in zip(tasks, updated.run("status", "--all")["tasks"], strict=True):
            claim = task["claim"] and {**task["claim"], "lease": None}
            assert list(breaks({**task, "next": None, "claim": claim}, ours)) == []
    assert "upgrade" in old.run("release", claimed, "--agent", "codex", exit=4).error["hint"]

    agent = updated.api(agent="codex")
    updated.commit({"src/auth.py": "claimed = True\n"})
    agent.heartbeat(claimed, publish=True)
    agent.pr(claimed, create=True)
    assert [agent.merge(task, integrate=True).state for task in (in_review, claimed)] == ["done", "done"]
    assert world.git("show", "main:src/cart.py", "main:src/auth.py") == "reviewed = True\nclaimed = True"
    assert agent.assign(updated.api().unpark(parked).id).state == "implementing"
    assert world.clone("fresh").api().verify(full=True).problems == []


@pytest.mark.parametrize(
    ("fault", "state", "upgrades_first"),
    [
        ("lose-reply-and-link", "SUCCEEDED", True),
        ("lose-request-and-link", "REJECTED", True),
        ("lose-request-and-link", "REJECTED", False),
    ],
)
def test_an_open_ticket_is_settled_before_or_after_the_upgrade(world, old, updated, fault, state, upgrades_first):
    link = Network(world, old)
    link.next_pushes(fault)
    ticket = old.run(*register("Doubtful"), exit=3)["operation"]["id"]
    link.mend()
    polaris = updated.api()
    polaris.upgrade(apply=upgrades_first)
    polaris.recover()
    assert {each.id: each.state for each in polaris.tickets()}[ticket] == state
    assert polaris.upgrade().format == NEWEST
    assert titles(updated).count("Doubtful") == (state == "SUCCEEDED")


def fail_its_check(old, task, folder):
    agent = Script(folder, "began", "edit(text='# first half\\n')")
    check = shlex.join([sys.executable, "-c", "exit('first half' in open('src/auth.py').read())"])
    old.run("run", task, "--rounds", 1, "--check", check, "--", *agent, exit=1)


def stop_it(old, task, folder):
    if sys.platform == "win32":
        pytest.skip("needs SIGTERM")
    agent = Script(folder, "began", "edit(text='# first half\\n'); signal('edited'); wait_for('never')")
    worker = old.start("run", task, "--", *agent)
    wait_until((folder / "edited").exists)
    worker.terminate()
    finish(worker)


@pytest.mark.parametrize("leave_unfinished", [fail_its_check, stop_it])
def test_a_run_that_was_left_unfinished_is_listed_and_resumed(world, old, updated, tmp_path, leave_unfinished):
    task, folder = old.ready_task("src/auth.py"), tmp_path / "open"
    leave_unfinished(old, task, folder)
    [record] = old.run("runs", "--all")["runs"]
    updated.api().upgrade()
    [ours] = updated.run("runs", "--all")["runs"]
    assert list(breaks(record, ours)) == []
    if updated.api().status(task).state == "parked":
        updated.api().unpark(task)
    updated.run("run", task, "--merge", "--", *Script(folder, "ended", "edit(text='# second half\\n')"))
    assert world.git("show", "main:src/auth.py").endswith("# first half\n# second half")


@pytest.mark.parametrize("update", ["in place", "elsewhere", "hooks install"])
def test_installed_hooks_judge_as_before_with_the_updated_program(old, updated, update):
    old.run("hooks", "install")
    old.run("assign", old.ready_task("src/auth.py"), "--agent", "claude")
    old.start_task("src/cart.py")
    if update == "hooks install":
        updated.run("hooks", "install")
    else:
        launcher = old.path / ".git/polaris/launcher"
        python = Path(sys.executable).as_posix() if update == "in place" else "removed"
        launcher.write_bytes(launcher.read_bytes().replace(Path(old.program[0]).as_posix().encode(), python.encode()))
    for upgrades in (False, True):
        updated.api().upgrade(apply=upgrades)
        passes(try_commit(old, {"src/cart.py": f"{upgrades}\n"}))
        passes(push(old))
        refused(try_commit(old, {"src/auth.py": "not mine\n"}), "task-001")
        old.git("reset", "--quiet", "--hard")


def test_a_server_hook_holds_the_upgrade_back_until_it_is_updated(world, old, updated):
    server = Clone(world.remote)
    server.run("hooks", "install", "--server", program=old.program)
    tip = world.tip()
    reply = updated.run("upgrade", "--yes", exit=None)
    assert reply["effect_dispatched"] is False and f"format version {NEWEST}" in reply.error["message"]
    assert world.tip() == tip
    server.run("hooks", "install", "--server")
    assert updated.api().upgrade().format == NEWEST
