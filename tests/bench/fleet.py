"""What a task costs from its claim to the base: pushes, fetches, processes and CPU time, beside the first release."""

import json
import os
import resource
import subprocess
import sys
from typing import NamedTuple

from tests.bench import network
from tests.bench.measure import Row, ratio
from tests.support.installs import install_release
from tests.support.world import World

TASKS, WORKERS, JOBS = 39, 3, 13
THIS = [sys.executable, "-P", "-m", "gitledger"]
AGENT = ["sh", "-c", 'echo done > "$POLARIS_TASK.txt"']


class Spent(NamedTuple):
    """For each task."""

    pushes: float
    fetches: float
    gits: float
    cpu_seconds: float

    def __str__(self):
        return f"{self.pushes:.2g} push attempts, {self.fetches:.2g} fetches, {self.gits:.0f} git processes"


def backlog(folder, program, tasks):
    folder.mkdir()
    world = World(folder)
    clone = world.clone("person")
    clone.run("init", program=program)
    task = {"title": "Work", "description": "What to do.", "risk": "LOW"}
    lines = [json.dumps({**task, "files": [f"task-{number + 1:03}.txt"]}) for number in range(tasks)]
    (folder / "tasks.jsonl").write_text("\n".join(lines))
    clone.run("register", "--from", folder / "tasks.jsonl", program=program)
    return world


def _cpu_of_children():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def spend(folder, program, command, tasks, workers):
    """The remote's own CPU time is left out: its daemon is collected only afterwards."""
    world, trace = backlog(folder, program, tasks), folder / "trace"
    with network.remote(world) as (url, counts):
        clones = [world.clone(f"worker-{number}", url=url) for number in range(workers)]
        for clone in clones:
            clone.run("status", program=program)
        counts.clear()
        before, env = _cpu_of_children(), {**os.environ, "GIT_TRACE": str(trace)}
        started = [
            subprocess.Popen([*program, *command, "--", *AGENT], cwd=clone.path, env=env, stdout=subprocess.DEVNULL)
            for clone in clones
        ]
        assert [process.wait() for process in started] == [0] * workers
        cpu_seconds = _cpu_of_children() - before
    assert world.git("ls-tree", "--name-only", "main").count("task-") == tasks
    gits = trace.read_text().count("trace: built-in: git")
    return Spent(*(each / tasks for each in (counts["push"], counts["fetch"], gits, cpu_seconds)))


def tasks(folder):
    programs = {"now": THIS, "first": install_release(folder)}
    alone = ["run", "task-001", "--merge"]
    together = ["work", "--until-empty", "--merge", "--jobs", str(JOBS)]
    now, first = (spend(folder / f"alone-{name}", program, alone, 1, 1) for name, program in programs.items())
    yield Row("one task by `run --merge`", f"{now}; the first release: {first}", "at most 3 pushes", now.pushes <= 3)
    now, first = (spend(folder / name, program, together, TASKS, WORKERS) for name, program in programs.items())
    work = f"each of {TASKS} tasks on {WORKERS} workers of {JOBS} jobs"
    yield Row(work, f"{now}; the first release: {first}", "at most 2 push attempts", now.pushes <= 2)
    yield ratio("its CPU time", now.cpu_seconds, first.cpu_seconds, "the first release's", 0.5)
