"""One turn of the replay's agent: it takes the stated time, and leaves the base with its task's real patch applied.

The faults go by how many tasks have had a turn, so they come however fast the machine is.
"""

import json
import os
import sys
import time
from pathlib import Path
from typing import NamedTuple

from tests.bench.patches import Patches, run

TRY_LATER = 75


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
    record("finished")


def _is_first_to_make(folder):
    try:
        folder.mkdir()
    except FileExistsError:
        return False
    (folder / "waiting").touch()
    return True


if __name__ == "__main__":
    take_turn(Path(sys.argv[1]))
