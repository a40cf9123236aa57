"""Landing in batches on a protected base with required CI, "up to date" and no merge queue."""

import json
import os
import shutil
import threading
import time
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest import mock

from gitledger.landing import batches, hosted
from gitledger.runner import backlog
from tests.bench.measure import Row
from tests.forge.ci import Ci, in_review, protect_on_gitea
from tests.forge.hosts import GiteaHost, StandInHost
from tests.forge.standin.hub import Hub, Protection
from tests.forge.test_hosted_landing import fleet, let_pass
from tests.support.gitea import OWNER, Gitea
from tests.support.world import World

TASKS, SECONDS_A_RUN = 12, 5


def _world(folder):
    folder.mkdir()
    return World(folder)


@contextmanager
def _stand_in(world):
    with mock.patch.dict(os.environ, GH_ENTERPRISE_TOKEN="secret-of-owner"), Hub(world.remote) as hub:
        hub.protection = Protection(checks=("ci",), up_to_date=True)
        host = StandInHost(world.clone("mac"), hub)
        yield host, Ci(host, world.remote)


@contextmanager
def _gitea(world):
    with Gitea(shutil.which("gitea")) as server, mock.patch.dict(os.environ, GITEA_TOKEN=server.tokens[OWNER]):
        server.add_user("alice")
        repo = server.create_repository("shop")
        world.git("push", "--quiet", server.clone_url(repo), "main")
        host = GiteaHost(world.clone("mac", url=server.clone_url(repo)), server.api_url, repo, server.tokens.get)
        yield host, Ci(host, protect_on_gitea(server, repo))


@contextmanager
def _running(ci):
    stop = threading.Event()

    def serve():
        while not stop.wait(0.5):
            for commit in ci.begin():
                threading.Timer(SECONDS_A_RUN, ci.end, [commit]).start()

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def _land(name, host, ci, clashing):
    tasks = [in_review(host, number in clashing) for number in range(TASKS)]
    ci.note_values_of_the_base()
    ci.run()
    with _running(ci):
        began = time.monotonic()
        landed = json.loads(host.clone.text("land", "--json").stdout)["landed"]
        seconds = time.monotonic() - began
    left_open = [task for task in tasks if task.id in landed and host.issue_state(task.pr) == "open"]
    assert (ci.untested(), left_open, ci.branches("polaris-batch-*")) == ([], [], [])
    runs = len(ci.runs) - TASKS
    measured = f"{len(landed)} landed; runs of CI beyond their own: {runs}; {seconds:.0f} s"
    if clashing:
        work = f"{TASKS} tasks on {name}, of which one fails beside another"
        return Row(work, measured, "11; at most 8", len(landed) == TASKS - 1 and runs <= 8)
    is_met = len(landed) == TASKS and runs <= 2 and seconds <= 120
    return Row(f"{TASKS} good tasks on {name}", measured, "12; at most 2; at most 120 s", is_met)


def _both(folder, name, forge):
    # The last place takes the most runs to find.
    for clashing in ((), (0, TASKS - 1)):
        with forge(_world(folder / f"{len(clashing)}")) as (host, ci):
            yield _land(name, host, ci, clashing)


def on_the_stand_in(folder):
    return _both(folder, "the stand-in for GitHub", _stand_in)


def on_gitea(folder):
    return _both(folder, "Gitea", _gitea)


def calls(folder, tasks=20, minutes_a_run=10):
    """A task comes to review each minute. Five workers share one token, on a simulated clock."""
    world, clock = _world(folder / "world"), SimpleNamespace(now=1000.0, time=time.time)
    clock.monotonic = lambda: clock.now
    with _stand_in(world) as (host, ci), ExitStack() as patches:
        for module in (backlog, hosted, batches):
            patches.enter_context(mock.patch.object(module, "time", clock))
        ci.note_values_of_the_base()
        workers, ends, opened, landed_at = fleet(host, world), {}, [], {}
        for minute in range(tasks + 4 * minutes_a_run):
            if minute < tasks:
                opened.append(in_review(host).id)
            for commit in ends.pop(minute, ()):
                ci.end(commit)
            ends[minute + minutes_a_run] = ci.begin()
            let_pass(60, clock, workers, step=10)
            landed_at |= {task: minute for each in workers for task in each.finished if task not in landed_at}
            if len(landed_at) == tasks:
                break
        assert (len(landed_at), ci.untested()) == (tasks, [])
        counted = host.hub.counted()
    changes = sum(not each.line.startswith(("GET", "query")) for each in counted)
    wait = max(landed_at[task] - minute for minute, task in enumerate(opened))
    work = f"{tasks} tasks in {tasks} minutes, with a CI of {minutes_a_run} minutes"
    yield Row(work, f"runs of CI beyond their own: {len(ci.runs) - tasks}; the longest wait: {wait} minutes")
    fitting = min(5000 / len(counted), 500 / changes) * tasks
    measured = f"{fitting:.0f}, at {len(counted) / tasks:.1f} calls a task, of which {changes / tasks:.1f} are changes"
    yield Row("tasks an hour that fit 5,000 calls and 500 changes", measured, "at least 60", fitting >= 60)
