"""The runner's answers to the `git polaris` calls that are made in its checkouts."""

import json
import os
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import click
import pytest

from gitledger import broker
from gitledger.api import autolock
from gitledger.checkout import own_git
from gitledger.checkout.broker import Broker
from gitledger.cli import in_a_run
from gitledger.cli.frame import Command, Group
from gitledger.errors import Failed, InputError, OutcomeUnknown, Refused
from gitledger.mcp.tools import TOOLS, commands
from gitledger.system import mailbox
from tests.agents.test_mcp import connect  # noqa: F401
from tests.conftest import GIT_CONFIG
from tests.runner.scripts import Script
from tests.support.network import wait_until
from tests.support.world import Clone

CALLS = """
def polaris(*words, env=None, cwd=None, input=""):
    command = ["git", "polaris", "--json", *words]
    done = subprocess.run(command, env=env, cwd=cwd, input=input, capture_output=True, text=True)
    assert done.stdout, done.stderr
    reply = json.loads(done.stdout)
    with open(outside / "replies", "a") as replies:
        print(words[0], done.returncode, reply.get("error", {}).get("code", "ok"), file=replies)
nameless = {name: value for name, value in env.items() if not name.startswith("POLARIS_")}
"""


def replies(folder):
    return (folder / "replies").read_text().splitlines()


# In a whole run.


@pytest.fixture
def outside(tmp_path, monkeypatch):
    """The only folder that is granted, so that neither the clone nor the remote can be reached."""
    folder, config = tmp_path / "outside", tmp_path / "gitconfig"
    folder.mkdir()
    config.write_text(f'{GIT_CONFIG}[polaris "sandbox"]\nwrite = {json.dumps(folder.as_posix())}\n')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(config))
    return folder


def test_an_agent_reads_locks_and_notes_but_cannot_decide_or_skip_the_checks(mac, run, outside):
    mac.run("hooks", "install")
    held = mac.ready_task("src/cart.py", risk="HIGH")
    task = mac.ready_task("src/auth.py")
    body = f"""
polaris("status", "{held}")
polaris("lock", task, "new.py", cwd="src", env=nameless)
polaris("note", task, "Saw a typo")
polaris("memo", "add", "-", input="The cart is slow.")
polaris("approve", "{held}", env=nameless)
edit("src/new.py")
git("add", "--all")
git("commit", "--message", "Add a file")
polaris("pr", task, "--create")
"""
    agent = Script(outside, "agent", CALLS + body)
    check = Script(outside, "check", CALLS + 'polaris("status", task)\npolaris("note", task, "From a check")')
    reviewer = Script(outside, "reviewer", CALLS + 'polaris("park", task, "--reason", "No")')
    assert run(mac, task, agent, allow_commits=True, check=[check], reviewer=reviewer).state == "done"

    by_the_agent = ["status 0 ok", "lock 0 ok", "note 0 ok", "memo 0 ok"]
    refused = ["approve 1 agent_not_allowed", "pr 1 agent_not_allowed"]
    by_the_others = ["status 0 ok", "note 1 agent_not_allowed", "park 1 agent_not_allowed"]
    assert replies(outside) == [*by_the_agent, *refused, *by_the_others]
    polaris = mac.api()
    assert polaris.status(held).approval is None
    assert [note.text for note in polaris.status(task).notes] == ["Saw a typo"]
    assert "src/new.py" in polaris.status(task).files
    assert [(memo.text, memo.task) for memo in polaris.memo_list()] == [("The cart is slow.", task)]


# In one checkout, which has no way to the remote.


class Checkout(Clone):
    def __init__(self, clone, folder):
        self.task = clone.ready_task("src/auth.py")
        claim = clone.api(agent="run-1").assign(self.task).claim
        holder = clone.api(agent="run-1", fence=claim.fence)
        holder.branch(self.task, "feature/issue-1-work")
        super().__init__(folder / "checkout")
        self.run_folder = folder / "run"
        base = holder.base_commit()
        clone.git("clone", "--quiet", "--shared", "--", clone.path, self.path)
        self.git("remote", "set-url", "origin", folder / "nowhere")
        self.git("switch", "--quiet", "--create", "feature/issue-1-work")
        location, own = holder.session.location, self.api().repository
        self.write({".git/polaris/clone": location.clone})
        own.update_refs(holder.repository.refs(location.known_ref))
        own_git.show_base(location, own, "main", base)
        self.broker = Broker(holder.session, self.path, self.run_folder)


@pytest.fixture
def checkout(mac, tmp_path):
    found = Checkout(mac, tmp_path)
    with closing(found.broker), found.broker.acting_on(found.task):
        yield found


def test_a_call_prints_what_it_prints_in_the_clone(mac, checkout):
    for words in (["context", checkout.task, "--lines", "30"], ["policy"], ["status", "task-404"]):
        here, there = (each.text(*words) for each in (checkout, mac))
        assert (here.returncode, here.stdout, here.stderr) == (there.returncode, there.stdout, there.stderr)
    assert checkout.run("log") == mac.run("log")
    noted = checkout.run("note", "#1", "Seen", "--agent", "run-1")
    assert (noted["effect_dispatched"], noted["operation"]["state"]) == (True, "SUCCEEDED")


def test_another_task_or_another_name_is_refused(mac, checkout):
    other = mac.ready_task("src/cart.py")
    mac.api(agent="run-2").assign(other)
    tip = mac.api().snapshot().commit
    for words in (["release", other], ["release", checkout.task, "--agent", "run-2"], ["status", "--key", "k"]):
        assert checkout.run(*words, exit=1).error["code"] == "agent_not_allowed"
    assert mac.api().snapshot().commit == tip


def test_what_an_agent_reads_is_not_what_a_person_was_shown(mac, checkout):
    task = mac.ready_task("src/cart.py", risk="HIGH")
    for note in mac.path.glob(".git/polaris/*/shown/**/*.json"):
        note.unlink()
    checkout.run("status", task)
    assert not list(mac.path.glob(".git/polaris/*/shown/**/*.json"))


def test_revisions_are_those_of_the_checkout(checkout):
    checkout.commit({"src/auth.py": "def login(name):\n    return False\n"})
    assert checkout.run("impact", "--diff", "HEAD^", "HEAD")["impact"]["direct"] == 1
    assert "return False" in checkout.run("context", checkout.task, "--at", "HEAD")["context"]["text"]
    assert checkout.run("check")["paths"] == ["src/auth.py"]


def test_the_hooks_see_the_newest_ledger_and_lock_through_the_runner(mac, checkout):
    checkout.run("hooks", "install")
    mac.api().set_policy("auto_lock", "true")
    other = mac.ready_task("src/cart.py")
    mac.api(agent="run-2").assign(other)
    checkout.commit({"src/new.py": "new\n"})
    assert "src/new.py" in mac.api().status(checkout.task).files
    event = json.dumps({"tool_input": {"file_path": "src/cart.py"}})
    edited = checkout.text("hook", "pre-edit", input=event)
    assert edited.returncode == 0 and "src/cart.py is not locked yet" in edited.stderr
    assert autolock.last_refused(checkout.run_folder) == ("src/cart.py",)
    answer = mailbox.call(mailbox.of(checkout.path / ".git"), request("hook lock", {"paths": ["../elsewhere"]}))
    assert answer["error"]["code"] == "path_outside_repository"


def test_the_mcp_tools_go_to_the_runner(mac, checkout, connect):  # noqa: F811
    agent = connect(checkout)
    assert agent.call("lock", task=checkout.task, files=["src"])["task"]["files"][-1] == "src/"
    assert len(agent.call("status")["tasks"]) == 1
    assert agent.call("cancel", ok=False, task=checkout.task, reason="No")["error"]["code"] == "agent_not_allowed"
    assert agent.call("ask", task=checkout.task, text="Which?")["task"]["claim"]["agent"] == "run-1"


# The tables.


def request(name, values=(), **more):
    return {"command": name, "values": dict(values), "who": {}, "json": True, "offline": False, **more}


def is_admitted(name, values, own_task):
    try:
        broker.admit(broker.Request(**request(name, values)), own_task)
    except Refused:
        return False
    except InputError:
        pass  # It was allowed, and lacks an argument.
    return True


def test_each_command_and_tool_is_refused_unless_it_is_listed():
    every = {name.replace("_", " "): command for name, command in commands()}
    assert all(isinstance(command, Command | Group) for command in every.values())
    reads = {name for name in every if is_admitted(name, {}, None)}
    acts = {name for name in every if is_admitted(name, {}, "task-001")} - reads
    assert reads == set(in_a_run.READS)
    assert acts == {"lock", "unlock", "note", "ask", "release", "park", "heartbeat", "impact", "memo add", "recover"}
    assert all(tool.effect == "reads" for name, tool in TOOLS.items() if name.replace("_", " ") in reads)
    assert set(in_a_run.NEEDS_NO_LEDGER) <= {"", *every}

    allowed = in_a_run.READS | in_a_run.ON_ITS_OWN_TASK
    parameters = {(name, each.name): each for name in allowed for each in every[name].params if each.expose_value}
    refused = {f"{name} {key}" for name, key in parameters if not is_admitted(name, {key: "1"}, "task-001")}
    assert refused == {
        "context at", "heartbeat watch", "impact diff", "impact source", "recover abandon", "recover reason",
        "release force", "status interval", "status watch", "verify expect", "verify remember",
    }  # fmt: skip
    files = [key for key, each in parameters.items() if isinstance(each.type, click.Path | click.File)]
    assert {" ".join(key) for key in files} <= refused


def test_a_broken_request_gets_a_clear_error():
    chance = random.Random(19)
    odd = [None, True, -1, 1e999, 10**30, "", "\0", "\udc80", "--force", [], [[]], ["a", 1], ["a"], {}, {"a": 1}]
    allowed, codes = in_a_run.READS | in_a_run.ON_ITS_OWN_TASK, set()
    for _ in range(3000):
        name = chance.choice(sorted(allowed))
        fields = request(name, {key: chance.choice(odd) for key in allowed[name].split() if chance.random() < 0.7})
        if chance.random() < 0.2:
            fields[chance.choice(sorted(fields))] = chance.choice(odd)
        content = bytearray(json.dumps(fields).encode())
        if chance.random() < 0.3:
            at = chance.randrange(len(content))
            content[at : at + chance.randrange(3)] = chance.choice([chance.randbytes(2), b"[" * 5000, b"9" * 5000])
        try:
            broker.admit(broker.read_request(bytes(content)), "task-001")
            codes.add("admitted")
        except (InputError, Refused) as error:
            assert error.hint and len(error.message) < 300
            codes.add(error.code)
    assert codes == {"admitted", "bad_request", "agent_not_allowed"}


# The mailbox.


@pytest.fixture
def box(tmp_path):
    with closing(mailbox.Mailbox(tmp_path)) as found:
        yield found


def test_a_runner_that_has_ended_is_reported_and_so_is_an_unknown_outcome(box, tmp_path):
    folder = mailbox.of(tmp_path)
    with ThreadPoolExecutor(1) as pool:
        called = pool.submit(mailbox.call, folder, request("status"))
        wait_until(box.take)
        box.close()
        assert isinstance(called.exception(), OutcomeUnknown)
    with pytest.raises(Failed, match="its runner has ended"):
        mailbox.call(folder, request("status"))


def test_a_request_is_bounded_in_size_and_in_time(box, tmp_path, monkeypatch):
    folder = mailbox.of(tmp_path)
    with pytest.raises(InputError, match="at most"):
        mailbox.call(folder, request("note", {"text": "x" * mailbox.MOST_BYTES}))
    (folder / "request").write_bytes(b"a" * 32 + b"x" * 2 * mailbox.MOST_BYTES)
    with pytest.raises(InputError, match="at most"):
        box.take()
    (folder / "request").write_bytes(b"b" * 32 + b"{")
    assert box.take() is None
    monkeypatch.setattr(mailbox, "_SECONDS_TO_WRITE", -1)
    with pytest.raises(InputError, match="cut short"):
        box.take()
    assert box.take() is None


@pytest.mark.skipif(sys.platform == "win32", reason="an open file cannot be replaced there")
def test_the_runner_opens_nothing_that_is_put_in_the_mailbox(box, tmp_path):
    folder, precious = mailbox.of(tmp_path), tmp_path / "precious"
    precious.write_text("mine")
    (folder / "request").write_bytes(b"a" * 32 + b"{}\n")
    for name in ("request", "answer", "alive"):
        (folder / name).unlink()
    os.mkfifo(folder / "request")
    (folder / "answer").symlink_to(precious)
    assert box.take() == b"{}\n"
    box.answer({})
    assert precious.read_text() == "mine"


def test_calls_at_the_same_time_each_get_their_own_answer(box, tmp_path):
    done = threading.Event()

    def echo():
        while not done.wait(0.001):
            if taken := box.take():
                box.answer(json.loads(taken))

    with ThreadPoolExecutor(9) as pool:
        pool.submit(echo)
        try:
            answers = list(pool.map(lambda number: mailbox.call(mailbox.of(tmp_path), {"n": number}), range(8)))
        finally:
            done.set()
    assert answers == [{"n": number} for number in range(8)]


def test_the_runner_is_found_from_a_worktree_of_its_checkout_but_not_from_another_repository(checkout, monkeypatch):
    checkout.git("worktree", "add", "--quiet", "../side")
    checkout.git("init", "--quiet", "nested")
    own = checkout.path / ".git/polaris/calls"
    for folder, found in {"src": own, "../side/src": own, "nested": None}.items():
        monkeypatch.chdir(checkout.path / folder)
        assert mailbox.find() == found
