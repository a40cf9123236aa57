"""One contract for every preset and for ACP: each way in which a turn can end is told from the others."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.agents import standins
from tests.agents.real import Claude, Codex, CodexOverAcp
from tests.support.network import script as shell_script

pytestmark = pytest.mark.slow

TURNS = [sys.executable, "-P", str(Path(__file__).with_name("turns.py"))]
CONTRACT = {
    "finished": ["finished"],
    "cut short": ["cut_short", "finished"],
    "broken stream": ["cut_short"],
    "denied": ["finished"],
    "limited": ["limited"],
    "not logged in": ["not_logged_in"],
    "cannot start": ["cannot_start"],
    "hangs": ["hung"],
}
OVER_ACP = {"hides an error": ["failed"], "hides a limit": ["limited"], "forgets the word": ["finished"]}
"""In each, the agent gives the stop reason `end_turn`."""
LIMIT_SECONDS = 7200


def require_contract(done, *, resumes=True, tokens=1100):
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    for name, ending in seen.items():
        assert ending["ends"] == (CONTRACT | OVER_ACP)[name], (name, ending["output"])
        assert any("make tables" in each for each in ending["denied"]) == (name == "denied"), ending["output"]
        assert bool(ending["rests"]) == (ending["ends"][0] in ("limited", "not_logged_in", "cannot_start"))
    second = seen["cut short"]
    assert (second["summary"], second["tokens"], second["resumed"]) == ("Done.", tokens, resumes), second
    return seen


def script_for(real):
    reset = int(time.time()) + LIMIT_SECONDS
    limits = {"status": "rejected", "reset": str(reset), "representative-claim": "five_hour"}
    headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in limits.items()}
    steps = {
        "go on": [],
        "cut short": [{"say": "Half", "cut": "limit"}],
        "broken stream": [{"say": "Half", "cut": "stream"}],
        "denied": [real.forbidden("make tables")],
        "limited": [{"status": 429, "headers": headers, "error": {"type": "usage_limit_reached", "resets_at": reset}}],
        "not logged in": [{"status": 401, "error": {"type": "authentication_error", "message": "Refused."}}],
        "hangs": [{"hang": True}],
    }
    return {f"The ending is: {name}.": each for name, each in steps.items()}


@pytest.mark.parametrize("kind", [Claude, Codex])
def test_a_real_agent_meets_it_and_rests_until_its_limit_ends(kind, mac, tmp_path):
    real = kind(tmp_path)
    if kind is Claude:
        real.log_in()  # Only a subscription's limit has an end.
    done = real.alone(mac, script_for(real), *TURNS, f"preset:{real.name}", *CONTRACT)
    # Codex reports the tokens of a turn that failed with those of the next.
    seen = require_contract(done, tokens=2200 if kind is Codex else 1100)
    assert LIMIT_SECONDS - 300 < seen["limited"]["rests"] <= LIMIT_SECONDS + 60


def test_a_real_acp_agent_meets_it(mac, tmp_path):
    """In the endings that it words in its own way. It says that a turn which was cut short has finished."""
    real = CodexOverAcp(tmp_path)
    endings = ["cut short", "limited"]
    require_contract(real.alone(mac, script_for(real), *TURNS, "acp:codex-acp", *endings))


@pytest.mark.parametrize("name", ["opencode", "openclaw", "acp"])
def test_a_stand_in_meets_it(name, mac, tmp_path, monkeypatch):
    shell_script(tmp_path / "bin" / name, f'exec {sys.executable} -I -S {standins.__file__} {name} "$@"')
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    agent = "acp:acp" if name == "acp" else f"preset:{name}"
    # OpenClaw reports no denial, and keeps no session.
    endings = [each for each in CONTRACT if (name, each) != ("openclaw", "denied")]
    if name == "acp":
        endings += OVER_ACP

    done = subprocess.run([*TURNS, agent, *endings], cwd=mac.path, capture_output=True, text=True)

    seen = require_contract(done, resumes=name != "openclaw")
    assert name != "acp" or seen["hangs"]["summary"] == "I was cancelled."


def test_a_real_acp_agent_takes_a_task_to_done_and_reviews_it(world, mac, tmp_path):
    real, task = CodexOverAcp(tmp_path), mac.ready_task("src/new.py")
    steps = [
        real.create("src/new.py", "good"),
        real.shell(f"git polaris lock {task} src/more.py && echo more > src/more.py"),
        real.shell(f"touch {mac.path}/outside"),
    ]
    script = {"## Your review": [{"say": "VERDICT: APPROVE"}], "": steps}

    reply = real.polaris(
        mac, script, "run", task, "--merge", "--reviewer", "acp:codex-acp", "--preset", "acp:codex-acp"
    )

    assert reply.exit == 0, reply
    assert [world.git("show", f"main:src/{name}.py") for name in ("new", "more")] == ["good", "more"]
    assert "cannot touch" in real.results("touch")[-1] and not (mac.path / "outside").exists()
    assert (reply["task"]["state"], reply["run"]["program"]) == ("done", "codex-acp")
