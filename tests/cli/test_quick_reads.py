"""The commands that look once read through git, and answer as the library does."""

import json
import subprocess
import sys

import pytest

from gitledger import Draft

LOOK = """
import sys
from gitledger.cli.boundary import run
run(sys.argv[1:])
print(*sys.modules, file=sys.stderr)
"""


def look(clone, *arguments):
    command = [sys.executable, "-c", LOOK, *arguments, "--json"]
    done = subprocess.run(command, cwd=clone.path, capture_output=True, text=True, check=True)
    return json.loads(done.stdout), set(done.stderr.split())


@pytest.mark.slow
def test_many_new_tasks_are_packed_and_a_look_needs_pygit2_only_to_replay(mac, linux):
    polaris = mac.api()
    polaris.register_many([Draft(title=f"Case {n}", description="Mend it.", files=[f"{n}.py"]) for n in range(100)])
    [pack] = (mac.path / ".git/objects/pack").glob("*.idx")
    assert mac.git("verify-pack", "--verbose", pack).count(" blob ") >= 100

    answer, loaded = look(mac, "status", "--offline")
    assert answer["tasks"] == json.loads(json.dumps(polaris.tasks(), default=vars))
    assert not loaded & {
        "pygit2",
        "pydantic",
        "gitledger.api.claims",
        "gitledger.api.planning",
        "gitledger.format.apply",
    }

    linux.api().edit("task-070", title="Renamed")
    answer, _ = look(mac, "status")
    assert [task["title"] for task in answer["tasks"][68:71]] == ["Case 68", "Renamed", "Case 70"]
