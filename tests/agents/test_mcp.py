"""The MCP server, as a real process, through the SDK's own client."""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import ExitStack

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, MCPError, StdioServerParameters, stdio_client

from gitledger.format.times import seconds_of
from gitledger.mcp.server import KeptClaims
from gitledger.mcp.tools import TOOLS
from tests.support.world import PROGRAM, Clone


class Agent:
    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def begin(self, tool, **arguments):
        return self.portal.start_task_soon(self.client.call_tool, tool, arguments)

    def call(self, tool, ok=True, **arguments):
        result = self.begin(tool, **arguments).result()
        answer = result.structured_content
        assert json.loads(result.content[0].text) == answer
        assert (answer["ok"], result.is_error) == (ok, not ok), answer
        return answer


@pytest.fixture
def connect():
    with start_blocking_portal() as portal, ExitStack() as servers:

        def start(clone, *options, mode="legacy"):
            command = StdioServerParameters(
                command=PROGRAM[0], args=[*PROGRAM[1:], "mcp", *options], cwd=clone.path, env=dict(os.environ)
            )
            client = Client(stdio_client(command), mode=mode, read_timeout_seconds=200)
            return Agent(portal, servers.enter_context(portal.wrap_async_context_manager(client)))

        yield start


def test_an_agent_takes_a_task_from_nothing_to_done(connect, world, mac):
    claude = connect(Clone(mac.path / "docs"), "--agent", "claude", mode="auto")
    task = claude.call("register", title="認証", description="Fix it.", issue=45, files=["src/auth.py"])["task"]
    assert (task["id"], task["issue"], task["files"]) == ("task-001", 45, ["src/auth.py"])
    assert claude.call("impact", task="#45")["task"]["impact"]["basis"] == "verified"
    claude.call("attach", task="task-001", files=["src/cart.py::total"])
    claimed = claude.call("start")
    assert (claimed["effect_dispatched"], claimed["operation"]["state"]) == (True, "SUCCEEDED")
    assert claimed["task"]["claim"]["agent"] == "claude"
    assert "def total" in claimed["context"]["text"]
    mac.commit({"src/auth.py": "fixed\n"})
    claude.call("pr", task="task-001", create=True)
    assert claude.call("merge", task="task-001", integrate=True)["task"]["state"] == "done"
    assert world.git("show", "main:src/auth.py") == "fixed"


def test_nothing_that_takes_a_person_can_be_done_even_when_a_person_started_it(connect, world, mac):
    risky, held = mac.ready_task("src/auth.py", risk="HIGH"), mac.ready_task("src/cart.py")
    mac.api(agent="codex").assign(held)
    tip, agent = world.tip(), connect(mac)
    tools = agent.portal.call(agent.client.list_tools).tools
    offered = {word for tool in tools for word in [tool.name, *tool.input_schema["properties"]]}
    assert {"assign", "files"} <= offered
    assert not offered & {"approve", "review", "repair", "init", "force", "abandon", "key", "value", "agent", "fence"}
    with pytest.raises(MCPError, match="no tool 'approve'"):
        agent.call("approve", task=risky)
    assert agent.call("assign", False, task=risky)["error"]["code"] == "approval_needed"
    assert agent.call("release", False, task=held, force=True, reason="Mine.")["error"]["code"] == "usage"
    assert agent.call("recover", False, abandon="abcd")["error"]["code"] == "usage"
    assert agent.call("policy", False, lease_seconds=1)["error"]["code"] == "usage"
    for tool in ("release", "park", "cancel"):
        assert agent.call(tool, False, task=held, reason="Mine.")["error"]["code"] == "not_holder"
    assert world.tip() == tip
    assert agent.call("impact", task=risky, risk="LOW")["task"]["next"]["code"] == "approval_needed"


def test_two_unnamed_servers_in_one_clone_are_two_agents(connect, mac):
    task = mac.ready_task("src/auth.py")
    calls = [agent.begin("assign", task=task) for agent in (connect(mac), connect(mac))]
    lost, won = sorted((call.result().structured_content for call in calls), key=lambda answer: answer["ok"])
    assert (won["ok"], lost["ok"], lost["effect_dispatched"]) == (True, False, False)
    assert lost["error"]["conflicts"][0]["agent"] == won["task"]["claim"]["agent"]


def test_a_claim_given_back_before_its_first_renewal_is_dropped_without_a_warning(mac, capsys, monkeypatch):
    timers = []
    monkeypatch.setattr(threading.Timer, "start", lambda timer: timers.append(timer))
    task = mac.ready_task("src/auth.py")
    KeptClaims(mac.api).follow(TOOLS["assign"].answer(mac.api, {"task": task}))
    mac.api().release(task)
    [timer] = timers
    assert 0 < timer.interval <= 30
    timer.function(*timer.args)
    assert capsys.readouterr().err == ""


def test_the_lease_is_renewed_with_no_call_from_the_agent(connect, mac, linux):
    for key, value in (("heartbeat_seconds", 1), ("missed_heartbeats", 100), ("lease_seconds", 3)):
        mac.api().set_policy(key, value)
    task = mac.ready_task("src/auth.py")
    ends = seconds_of(connect(mac).call("assign", task=task)["task"]["claim"]["expires_at"])
    deadline = time.monotonic() + 120
    while seconds_of(linux.api().status(task).claim.expires_at) < ends + 2:
        assert time.monotonic() < deadline
        time.sleep(0.5)


def test_it_ends_when_its_input_closes_or_it_is_told_to(mac):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}).encode() + b"\n"
    for end in (lambda server: server.stdin.close(), subprocess.Popen.terminate):
        with subprocess.Popen([*PROGRAM, "mcp"], cwd=mac.path, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
            server.stdin.write(request)
            server.stdin.flush()
            assert json.loads(server.stdout.readline())["result"]["serverInfo"]["name"] == "git-polaris"
            end(server)
            server.wait(timeout=120)
            assert server.stdout.read() == b""


def answer(clone, tool, **arguments):
    return TOOLS[tool].answer(lambda: clone.api(agent="claude"), arguments)


def test_tools_answer_with_the_command_lines_json(mac):
    first = mac.ready_task("src/auth.py")
    blocked = mac.ready_task(depends_on=[first])
    mac.ready_task(risk="HIGH")
    memo = answer(mac, "memo_add", text="The cache is cold.", task=first)["memo"]
    same = [
        ("status", {"full": True}, ["status"]),
        ("dispatchable", {"full": True}, ["dispatchable"]),
        ("dag", {}, ["dag"]),
        ("log", {"task": first}, ["log", first]),
        ("policy", {}, ["policy"]),
        ("context", {"task": first}, ["context", first]),
        ("memo_list", {}, ["memo", "list"]),
        ("recover", {}, ["recover"]),
        ("assign", {"task": blocked}, ["assign", blocked]),
        ("status", {"task": "task-009"}, ["status", "task-009"]),
    ]
    for tool, arguments, command in same:
        assert answer(mac, tool, **arguments) == mac.run(*command, "--agent", "claude", exit=None)
    assert answer(mac, "memo_promote", memo=memo["id"])["memo"]["state"] == "promoted"
    assert answer(mac, "memo_archive", memos=[memo["id"]])["memos"][0]["state"] == "archived"
    assert answer(mac, "status", limit=1)["omitted"] == 2
    assert answer(mac, "status") == answer(mac, "status", full=True)
    for number in range(20):
        mac.ready_task(f"more/{number}.py")
    for tool in ("status", "dispatchable"):
        assert answer(mac, tool)["brief"]
        brief, full = (answer(mac, tool, **given)["tasks"] for given in ({}, {"full": True}))
        assert len(brief) == len(full) and len(json.dumps(brief)) < len(json.dumps(full)) / 3
    assert answer(mac, "status")["tasks"][1]["next"] == {"code": mac.api().status(blocked).next.code}


def test_the_other_tools_each_make_their_change(mac):
    task = mac.ready_task("src/auth.py")

    def changed(tool, **arguments):
        return answer(mac, tool, task=task, **arguments)["task"]

    assert changed("edit", title="New")["title"] == "New"
    assert len(changed("attach", urls=["https://example.com/spec"])["attachments"]) == 1
    assert changed("detach", source="https://example.com/spec")["attachments"] == []
    assert changed("assign", files=["a.py"])["files"] == ["src/auth.py", "a.py"]
    assert changed("lock", files=["b.py"])["files"] == ["src/auth.py", "a.py", "b.py"]
    assert changed("unlock", files=["a.py"])["files"] == ["src/auth.py", "b.py"]
    assert [each["path"] for each in answer(mac, "locks")["locks"]] == ["src/auth.py", "b.py"]
    assert changed("branch", name="fix/issue-1-login")["branch"] == "fix/issue-1-login"
    assert changed("heartbeat")["claim"]["agent"] == "claude"
    assert changed("release")["state"] == "ready"
    assert changed("park", reason="Later.")["state"] == "parked"
    assert changed("unpark")["state"] == "ready"
    assert changed("cancel", reason="No need.")["state"] == "cancelled"


def test_a_fault_after_the_push_is_never_reported_as_nothing_sent(mac, monkeypatch):
    task = mac.ready_task("src/auth.py")
    with monkeypatch.context() as patch:
        patch.setattr("gitledger.api.session.task_view", lambda *_: 1 / 0)
        lost = answer(mac, "assign", task=task)
    assert (lost["ok"], lost["effect_dispatched"], lost["operation"]["state"]) == (False, None, "SUCCEEDED")
    assert answer(mac, "status", task=task)["task"]["claim"]["agent"] == "claude"


def test_a_ticket_that_cannot_be_settled_keeps_the_outcome_unknown(mac):
    settled = mac.api().tickets()[-1].path
    (settled.parent.parent / f"task-001.{'a' * 32}.json").write_text("{")
    assert [each["state"] for each in answer(mac, "tickets")["tickets"]] == ["UNKNOWN"]
    found = answer(mac, "recover")
    assert (found["error"]["code"], found["effect_dispatched"], len(found["tickets"])) == ("open_ticket", None, 1)


@pytest.mark.parametrize(("version", "words"), [(None, "it is not installed"), ("1.30.0", "1.30.0 is installed")])
def test_without_the_sdk_it_says_how_to_get_it(tmp_path, version, words):
    pretend = f"""
from importlib import metadata
def version(name):
    if {version!r}: return {version!r}
    raise metadata.PackageNotFoundError(name)
metadata.version = version
from gitledger.__main__ import main
main()"""
    error = Clone(tmp_path).run("mcp", program=[sys.executable, "-c", pretend], exit=4).error
    assert words in error["message"]
    assert "mcp extra" in error["hint"]
