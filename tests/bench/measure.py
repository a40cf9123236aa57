"""Timing whole processes, side by side."""

import os
import statistics
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from gitledger.api.drafts import Draft
from tests.support.world import World

POLARIS = str(Path(sys.executable).with_name("git-polaris"))
FLOOR = [sys.executable, "-c", "import click, pygit2, pydantic.main"]
ROUNDS = 15
# A child's peak memory starts at its parent's size, so a small process stands between the benchmark and the command.
_LAUNCHER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - began, used.ru_maxrss, used.ru_utime + used.ru_stime)
"""


class Row(NamedTuple):
    work: str
    measured: str
    target: str = ""
    met: bool | None = None

    def __str__(self):
        met = {None: "", True: "yes", False: "NO"}[self.met]
        return f"| {self.work} | {self.measured} | {self.target} | {met} |"


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    cpu_seconds: float = 0


def ratio(work, seconds, reference, name, most):
    measured = f"{seconds / reference:.2f} times {name} ({shown(seconds)} against {shown(reference)})"
    return Row(work, measured, f"at most {most:g}", seconds / reference <= most)


def shown(seconds):
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"


def cost(command, cwd, env=None):
    """Wall time, CPU time, and the peak memory of the largest process that the command runs."""
    launch = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)]
    seconds, peak, cpu = subprocess.check_output(launch, cwd=cwd, env={**os.environ, **(env or {})}).split()
    return Cost(float(seconds), int(peak) * (1 if sys.platform == "darwin" else 1024) / 1e6, float(cpu))


def side_by_side(rounds=ROUNDS, **runs):
    """Each run's median times and highest memory. They take turns, so that a busy moment slows all alike."""
    costs = {name: [] for name in runs}
    for turn in range(rounds + 1):
        for name, run in runs.items():
            costs[name].append(run(turn))
    return {
        name: Cost(
            statistics.median(each.seconds for each in found[1:]),
            max(each.megabytes for each in found),
            statistics.median(each.cpu_seconds for each in found[1:]),
        )
        for name, found in costs.items()
    }


def with_tasks(folder, count):
    """A world, and a clone that has registered this many ready tasks."""
    folder.mkdir(exist_ok=True)
    world = World(folder)
    clone = world.clone("first")
    clone.api().init()
    drafts = [
        Draft(
            title=f"Rework the handling of case {number}",
            description="Say what is wrong, change it, and add a test that would have caught it. " * 3,
            files=[f"src/part{number % 40}/file{number}.py", f"tests/test_file{number}.py"],
            risk="LOW",
        )
        for number in range(count)
    ]
    clone.api().register_many(drafts)
    return world, clone
