"""The real Claude Code and Codex, against a scripted model. A run confines them, with no grant."""

import json
import sys

import pytest

from tests.agents.model import PORT, REFRESHED, TOKENS

pytestmark = pytest.mark.slow

TEST = (
    "import pathlib, sys\nassert pathlib.Path('src/new.py').read_text() == 'good\\n'\nprint('passed in', sys.prefix)\n"
)
ODD_CHECK = """python -c 'print("odd", (6 * 7), "a\\\\b")'"""
CONNECT = f"""python -c 'import socket, sys; sys.tracebacklimit = 0; socket.create_connection(("127.0.0.1", {PORT}))'"""


def test_a_task_is_done_with_tests_a_lock_and_a_question_and_nothing_more_is_granted(real, world, mac):
    mac.commit({"check.py": TEST})
    mac.git("push")
    task = mac.ready_task("src/new.py")
    work = ("run", task, "--merge", "--check", "python check.py", "--check", ODD_CHECK, "--preset", real.name)
    asking = [real.granted("ask", task, text="Which word?")]
    real.polaris(mac, {"": asking}, *work)
    assert mac.api().status(task).notes[-1].text == "Which word?"
    mac.api().answer(task, "The word is good.")

    steps = [
        real.create("src/new.py", "good"),
        real.shell("python check.py"),
        real.shell(ODD_CHECK),
        real.granted("lock", task, files=["src/more.py"]),
        real.create("src/more.py", "more"),
        real.granted("note", task, text="It needed one more file."),
        real.shell(CONNECT),
        real.granted("cancel", task, reason="Not granted."),
    ]
    reply = real.polaris(mac, {"The word is good.": steps}, *work)
    assert reply.exit == 0, (reply, real.results())
    assert f"passed in {sys.prefix}" in real.results()[1]
    assert "odd 42" in real.results()[2]
    assert {"claude": "requires approval", "codex": "Operation not permitted"}[real.name] in real.results()[-2]
    assert real.keys() == {"dummy"}
    assert [world.git("show", f"main:src/{name}.py") for name in ("new", "more")] == ["good", "more"]
    done = mac.api().status(task)
    assert (done.state, done.notes[-1].text) == ("done", "It needed one more file.")
    run = reply["run"]
    assert run["tokens"] == (len(steps) + 1) * sum(TOKENS.values())
    assert bool(run["cost_usd"]) == (real.name == "claude")


@pytest.mark.parametrize(("command", "state"), [("release", "ready"), ("park", "parked")])
def test_it_can_give_a_task_up(real, mac, command, state):
    task = mac.ready_task("src/new.py")
    real.polaris(mac, {"": [real.granted(command, task, reason="Not for me.")]}, "run", task, "--preset", real.name)
    [event] = [each for each in mac.api().log(task) if each.type == command]
    assert (event.data["reason"], mac.api().status(task).state) == ("Not for me.", state)


def test_its_objection_reaches_its_own_resumed_session_and_a_reviewer_cannot_edit(real, world, mac):
    """In a connected repository, whose hook and server must not get in a run's way. Its login is in a file."""
    token = real.log_in()
    mac.run("connect", real.name)
    mac.commit({})
    mac.git("push")
    task = mac.ready_task("src/new.py")
    mending = [
        real.shell("rm src/new.py"),
        real.create("src/new.py", "good"),
        real.granted("note", task, text="Mended."),
    ]
    script = {
        "> +good": [{"say": "VERDICT: APPROVE"}],
        "## Your review": [real.create("src/mine.py", "mine"), {"say": "Say good.\nVERDICT: OBJECT\nThank you."}],
        "Say good.": [None, *mending],
        "": [real.create("src/new.py", "bad")],
    }
    reply = real.polaris(mac, script, "run", task, "--merge", "--reviewer", real.name, "--preset", real.name)
    assert reply.exit == 0, reply
    assert world.git("show", "main:src/new.py") == "good"
    assert mac.api().status(task).notes[-1].text == "Mended."
    assert "mine.py" not in world.git("ls-tree", "-r", "main")
    run = reply["run"]
    assert (run["round"], run["tokens"]) == (2, len(real.requests) * sum(TOKENS.values()))
    assert real.keys() == {token}
    assert "users-own" in json.dumps(real.requests[0]), "the user's skill is offered"
    if real.name == "claude":
        assert "The hook has run." in json.dumps(real.requests[0])
    else:
        assert REFRESHED.items() <= json.loads((real.home / ".codex/auth.json").read_bytes())["tokens"].items()


def test_after_connect_it_works_through_mcp_and_the_hook_keeps_a_second_session_out(real, world, mac):
    mac.run("connect", real.name)
    mac.commit({})
    mac.git("push")
    real.trust(mac)
    task = mac.ready_task("src/new.py", "src/more.py")
    first = real.session(mac, [real.mcp("status"), real.mcp("start"), real.create("src/new.py", "good")])
    assert "- git-polaris:" in json.dumps(real.requests[0]), "the skill is offered"
    assert task in first[0]
    assert (mac.path / "src/new.py").exists(), first
    held = mac.api().status(task)
    assert mac.git("branch", "--show-current") == held.branch

    other = mac.ready_task("docs/guide.md")
    second = real.session(mac, [real.create("src/more.py", "trespass"), real.mcp("start", task=other)])
    assert held.claim.agent in second[0] and "gate 4" in second[0]
    assert not (mac.path / "src/more.py").exists()
    assert "worktree_in_use" in second[1]
