"""`land` of 20 branches, beside mergetrain's landing of the same branches: CPU time, and runs of the check."""

import json
import resource
import shlex
import shutil
import statistics
import subprocess
from typing import NamedTuple

from tests.bench import network
from tests.bench.fleet import AGENT, THIS, backlog
from tests.bench.measure import Row, ratio
from tests.support.world import World

BRANCHES, ROUNDS, BAD = 20, 3, "task-013.txt"
CHECK = 'echo >> "$0"; test ! -e "$1"'


class Spent(NamedTuple):
    cpu_seconds: float
    checks: int


def _in_review(folder):
    """The base has no check yet, so the bad branch gets there too."""
    world = backlog(folder, THIS, BRANCHES)
    world.clone("worker").run("work", "--until-empty", "--jobs", 4, "--", *AGENT, program=THIS)
    return world


def _ours(clone, check, runs):
    clone.git("config", "polaris.sandbox.write", str(runs))
    clone.run("status", program=THIS)
    return [*THIS, "land", "--check", check]


def _theirs(clone, check, runs):
    """Its unattended mode, which checks once. Putting the branches in its queue is not counted."""
    gates = [{"name": "check", "run": check}]
    clone.write({".git/info/exclude": ".mergetrain*\n"})
    clone.write({".mergetrain.yaml": json.dumps({"version": 2, "project": {"name": "bench"}, "gates": gates})})
    branches = clone.git("for-each-ref", "--format=%(refname:lstrip=3)", "refs/remotes/origin/feature").split()
    for branch in branches:
        clone.git("switch", "--quiet", branch)
        enqueue = ["mergetrain", "enqueue", "--auto", "--task", branch, "--branch", branch]
        subprocess.run(enqueue, cwd=clone.path, check=True, capture_output=True)
    clone.git("switch", "--quiet", "main")
    return ["mergetrain", "daemon", "--once"]


def _cpu_of_children():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def spend(folder, scene, prepare, bad):
    """The remote's own CPU time is left out."""
    shutil.copytree(scene.remote, folder / "remote.git")
    world, runs = World.existing(folder), folder / "runs"
    runs.touch()
    with network.remote(world) as (url, _):
        clone = world.clone("lander", url=url)
        command = prepare(clone, shlex.join(["sh", "-c", CHECK, str(runs), bad or "nothing"]), runs)
        before = _cpu_of_children()
        done = subprocess.run(command, cwd=clone.path, capture_output=True)
        cpu_seconds = _cpu_of_children() - before
    assert world.git("ls-tree", "--name-only", "main").count("task-") == BRANCHES - bool(bad), done
    return Spent(cpu_seconds, len(runs.read_text()))


def branches(folder):
    if not shutil.which("mergetrain"):
        yield Row("`land` beside mergetrain", "left out: mergetrain is not on PATH")
        return
    scene = _in_review(folder / "scene")
    for name, bad in (("good", None), ("with one bad", BAD)):
        ours, theirs = [], []
        for turn in range(ROUNDS):
            ours.append(spend(folder / f"ours-{bool(bad)}-{turn}", scene, _ours, bad))
            theirs.append(spend(folder / f"theirs-{bool(bad)}-{turn}", scene, _theirs, bad))
        seconds = [statistics.median(each.cpu_seconds for each in side) for side in (ours, theirs)]
        yield ratio(f"CPU for `land` of {BRANCHES} branches, {name}", *seconds, "mergetrain's", 1.0)
        checks = max(each.checks for each in ours)
        yield Row("its runs of the check", f"{checks}; mergetrain: {theirs[0].checks}", "at most 8", checks <= 8)
