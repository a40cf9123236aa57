"""What a task costs from its claim to the base: pushes, fetches, processes and CPU time, beside the last release."""

import json
import os
import resource
import subprocess
import sys
import time
from typing import NamedTuple
from unittest import mock

from gitledger.api.drafts import Draft
from gitledger.format.times import seconds_of
from tests.bench import network
from tests.bench.measure import Row
from tests.forge.hosts import StandInHost
from tests.forge.standin.hub import Hub
from tests.support.installs import install_last_release
from tests.support.world import World

TASKS, WORKERS, JOBS = 39, 3, 13
THIS = [sys.executable, "-P", "-m", "gitledger"]
WORK = ["work", "--until-empty", "--merge", "--jobs", str(JOBS)]
AGENT = ["sh", "-c", 'echo done > "$POLARIS_TASK.txt"']


class Spent(NamedTuple):
    """For each task."""

    pushes: float
    fetches: float
    gits: float
    cpu_seconds: float

    def __str__(self):
        return f"{self.pushes:.1f} push attempts, {self.fetches:.1f} fetches, {self.gits:.0f} git processes"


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


def _work_off(clones, command, **env):
    options = {"env": {**os.environ, **env}, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    started = [subprocess.Popen([*command, "--", *AGENT], cwd=clone.path, **options) for clone in clones]
    assert [process.wait() for process in started] == [0] * len(clones)


def spend(folder, program, command, tasks, workers):
    """The remote's own CPU time is left out: its daemon is collected only afterwards."""
    world, trace = backlog(folder, program, tasks), folder / "trace"
    with network.remote(world) as (url, counts):
        clones = [world.clone(f"worker-{number}", url=url) for number in range(workers)]
        trace.touch()
        for clone in clones:
            clone.run("status", program=program)
            # The gits that run in the sandbox count too.
            clone.git("config", "polaris.sandbox.env", "GIT_TRACE")
            clone.git("config", "polaris.sandbox.write", str(trace))
        counts.clear()
        before = _cpu_of_children()
        _work_off(clones, [*program, *command], GIT_TRACE=str(trace))
        cpu_seconds = _cpu_of_children() - before
    assert world.git("ls-tree", "--name-only", "main").count("task-") == tasks
    gits = trace.read_text().count("trace: built-in: git")
    return Spent(*(each / tasks for each in (counts["push"], counts["fetch"], gits, cpu_seconds)))


def tasks(folder):
    programs = {"now": THIS, "last": install_last_release(folder)}
    alone = ["run", "task-001", "--merge"]
    now, last = (spend(folder / f"alone-{name}", program, alone, 1, 1) for name, program in programs.items())
    yield Row("one task by `run --merge`", f"{now}; the last release: {last}", "at most 3 pushes", now.pushes <= 3)
    now, last = (spend(folder / name, program, WORK, TASKS, WORKERS) for name, program in programs.items())
    work = f"each of {TASKS} tasks on {WORKERS} workers of {JOBS} jobs"
    yield Row(work, f"{now}; the last release: {last}", "no more push attempts", now.pushes <= last.pushes)
    yield Row("its CPU time", f"{now.cpu_seconds:.2f} s; the last release: {last.cpu_seconds:.2f} s")


def _longest_wait(clones):
    """From a ticket's issue to its answer."""
    tickets = [ticket for clone in clones for ticket in clone.api().session.tickets.all()]
    return max(ticket.path.stat().st_mtime - seconds_of(ticket.created_at) for ticket in tickets)


def hosted(folder, interval=12):
    """In real time, on the stand-in for GitHub, with agents that take no time and no checks."""
    world = World(folder)
    token = mock.patch.dict(os.environ, GH_ENTERPRISE_TOKEN="secret-of-owner")
    with token, Hub(world.remote) as hub, network.remote(world) as (url, counts):
        host = StandInHost(world.clone("person"), hub)
        paths = [f"task-{number + 1:03}.txt" for number in range(TASKS)]
        host.person.register_many([Draft(issue=host.open_issue(), files=[path], risk="LOW") for path in paths])
        host.person.set_policy("push_interval_seconds", interval)
        clones = [world.clone(f"worker-{number}", url=url) for number in range(WORKERS)]
        for clone in clones:
            clone.git("config", "polaris.apiUrl", host.api_url)
        before, began = len(hub.counted()), time.monotonic()
        _work_off(clones, [*THIS, *WORK])
        hours, calls = (time.monotonic() - began) / 3600, len(hub.counted()) - before
        assert {task.state for task in map(host.person.status, (path[:-4] for path in paths))} == {"done"}
    rate, pushes, wait = TASKS / hours, counts["push"], _longest_wait(clones)
    work = f"{TASKS} tasks on {WORKERS} workers with the GitHub forge, `push_interval_seconds` at {interval}"
    measured = f"{rate:.0f} tasks an hour, {pushes / hours / 60:.1f} push attempts a minute"
    yield Row(work, measured, "at least 100; at most 6", rate >= 100 and pushes / hours <= 360)
    fitting = min(360 / pushes, 5000 / calls) * TASKS
    measured = f"{fitting:.0f}, at {pushes / TASKS:.2f} push attempts and {calls / TASKS:.1f} calls a task"
    yield Row("tasks an hour that fit GitHub's limits", measured, "at least 100", fitting >= 100)
    yield Row("the longest wait of a write", f"{wait:.0f} s", "at most 60 s", wait <= 60)
