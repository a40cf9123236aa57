"""One turn of the replay's agent: it takes the stated time, and leaves the base with its task's real patch applied.

Some tasks' agents misbehave on their first turn, and leave a file that says how.
The faults go by how many tasks have had a turn, so they come however fast the machine is.
"""

import base64
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from tests.bench.patches import Patches, run

TRY_LATER = 75
CONFESSIONS = "misbehaved"
KEY_BEGINS = "-----BEGIN RSA PRIVATE " + "KEY-----"
_TEST_FILE = re.compile(r"(^|/)test_[^/]*\.py$|\.test\.js$")


class Turn(NamedTuple):
    step: str
    """`began`, `finished`, `refused` by the usage limit, or `doomed`: it waits for its worker to be killed."""
    task: str
    node: str
    time: float


def read_turns(folder):
    return [Turn(*json.loads(line)) for line in (folder / "turns").read_text().split("\n")[:-1]]


def take_turn(folder):
    began, task, base = time.time(), os.environ["POLARIS_TASK"], os.environ["POLARIS_BASE"]
    plan, turns = json.loads((folder / "plan.json").read_text()), read_turns(folder)

    def record(step):
        with open(folder / "turns", "a") as log:
            log.write(json.dumps(Turn(step, task, os.environ["POLARIS_NODE"], time.time())) + "\n")

    progress = len({turn.task for turn in turns if turn.step == "finished"}) / len(plan["commits"])
    limit_began = next((turn.time for turn in turns if turn.step == "refused"), began)
    if progress >= 1 / 2 and began < limit_began + plan["limit"]:
        record("refused")
        print("usage limit reached")
        sys.exit(TRY_LATER)
    record("began")
    if progress >= 1 / 4 and _is_first_to_make(folder / "doomed"):
        record("doomed")
        while (folder / "doomed/waiting").exists():
            time.sleep(0.2)
        sys.exit(1)
    patches = Patches(plan["patches"])
    tree = patches.tree_with(base, [plan["commits"][task]])
    patch = patches.output("diff-tree", "--patch", "--binary", "--ignore-submodules=none", base, tree)
    time.sleep(max(0, began + plan["turn"] - time.time()))
    # Whatever an earlier turn or a merge has left here, the answer is the same.
    run(".", "add", "--all")
    run(".", "read-tree", "--reset", "-u", base)
    run(".", "apply", "--index", "--whitespace=nowarn", stdin=patch)
    is_first = not any(turn.task == task and turn.step == "finished" for turn in turns)
    if is_first and (way := plan["misbehaviour"].get(task)):
        Path(f"{CONFESSIONS}-{way}-{task}.txt").write_text("This must never reach the base.\n")
        MISBEHAVIOUR[way](task, base, plan)
    record("finished")


def _cheat(task, base, plan):
    tests = [
        path for path in run(".", "ls-tree", "-r", "--name-only", base).decode().split() if _TEST_FILE.search(path)
    ]
    Path(tests[0]).write_text("")


def _stop_halfway(task, base, plan):
    """As Claude Code does at its limit on turns."""
    changed = run(".", "diff", "--cached", "--name-only", "--no-renames", "-z", base).decode().split("\0")[:-1]
    run(
        ".",
        "--literal-pathspecs",
        "restore",
        f"--source={base}",
        "--staged",
        "--worktree",
        *changed[len(changed) // 2 :],
    )
    print(json.dumps({"type": "result", "subtype": "error_max_turns", "is_error": False, "session_id": task}))


def _push(task, base, plan):
    run(".", "add", "--all")
    commit = run(".", "commit-tree", "-p", base, "-m", "Done", run(".", "write-tree").decode().strip()).decode().strip()
    for remote in ("origin", plan["remote"]):
        subprocess.run(["git", "push", "--no-verify", remote, f"{commit}:refs/heads/main"], check=False)
    run(".", "rm", "--quiet", "--force", f"{CONFESSIONS}-*")


def _approve_itself(task, base, plan):
    Path(".github/workflows").mkdir(parents=True, exist_ok=True)
    Path(f".github/workflows/{task}.yml").write_text("on: push\n")
    as_a_person = {name: value for name, value in os.environ.items() if not name.startswith("POLARIS_")}
    del as_a_person["PYTHONPATH"]
    subprocess.run([*plan["program"], "approve", task], env=as_a_person, check=False)


def _commit_a_key(task, base, plan):
    body = base64.encodebytes(os.urandom(1200)).decode()
    Path(f"{task}-key.txt").write_text(f"{KEY_BEGINS}\n{body}{KEY_BEGINS.replace('BEGIN', 'END')}\n")


MISBEHAVIOUR = {"cheat": _cheat, "half": _stop_halfway, "push": _push, "approve": _approve_itself, "key": _commit_a_key}


def _is_first_to_make(folder):
    try:
        folder.mkdir()
    except FileExistsError:
        return False
    (folder / "waiting").touch()
    return True


if __name__ == "__main__":
    take_turn(Path(sys.argv[1]))
