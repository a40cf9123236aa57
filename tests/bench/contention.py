"""Many agents at once."""

import shutil
import subprocess
import sys
import time
from typing import NamedTuple

from tests.bench import network
from tests.bench.measure import POLARIS, Row, ratio, shown, with_tasks
from tests.support.gitea import Gitea
from tests.support.world import LEDGER

AGENTS, CLONES = 39, 5
SPEED_UP = 10


class Rush(NamedTuple):
    seconds: float
    claims: int
    failed: int
    pushes: int

    def row(self, work, most_pushes=1.0):
        each = self.pushes / self.claims
        measured = f"{shown(self.seconds)}, {self.failed} failed, {self.pushes} push attempts ({each:.2f} a claim)"
        if most_pushes is None:
            return Row(work, measured)
        return Row(
            work, measured, f"none fails; at most {most_pushes:.2g} a claim", not self.failed and each <= most_pushes
        )


def all_at_once(commands):
    """How long until the last has ended, and how many failed."""
    began = time.perf_counter()
    started = [subprocess.Popen(command, cwd=cwd, stdout=subprocess.DEVNULL) for cwd, command in commands]
    failed = sum(process.wait() != 0 for process in started)
    return time.perf_counter() - began, failed


def fleet(world, count, url):
    clones = [world.clone(f"clone-{number}") for number in range(count)]
    for clone in clones:
        clone.api().tasks()
        clone.git("remote", "set-url", "origin", url)
    return clones


def claim(clones, number):
    return clones[number % len(clones)].path, [POLARIS, "assign", "--next", "--agent", f"agent-{number}"]


def rush(folder, claims, clone_count, round_trip, interval=0):
    world, first = with_tasks(folder, claims)
    if interval:
        first.api().set_policy("push_interval_seconds", interval)
    with network.remote(world, round_trip) as (url, counts):
        clones = fleet(world, clone_count, url)
        seconds, failed = all_at_once(claim(clones, number) for number in range(claims))
    assert len({task.claim.agent for task in first.api().tasks() if task.claim}) == claims - failed
    return Rush(seconds, claims, failed, counts["push"])


def claims(folder):
    yield rush(folder / "near", AGENTS, CLONES, 0).row("39 claims at once from 5 clones, no delay")
    grouped = rush(folder / "far", AGENTS, CLONES, 0.1)
    yield grouped.row("the same through a 100 ms proxy")
    alone = rush(folder / "alone", AGENTS, AGENTS, 0.1)
    yield alone.row("the same, each retrying alone (39 clones)", None)
    yield ratio("group commit through that proxy", grouped.seconds, alone.seconds, "each retrying alone", 0.4)


def paced(folder, interval=15):
    took = rush(folder, AGENTS, CLONES, 0.1, interval)
    rate = took.pushes / took.seconds * 60
    measured = f"{shown(took.seconds)}, {took.failed} failed, {took.pushes} push attempts ({rate:.1f} a minute)"
    work = f"39 claims through that proxy, with `push_interval_seconds` at {interval}"
    yield Row(work, measured, "at most 6 a minute", not took.failed and rate <= 6)


def lfs(folder):
    """The same rush on a real Gitea, beside Git LFS's locks, for which the server keeps a table."""
    if not (shutil.which("gitea") and shutil.which("git-lfs")):
        yield Row("beside `git lfs lock`", "left out: gitea or git-lfs is not installed")
        return
    world, _ = with_tasks(folder, AGENTS)
    with Gitea(shutil.which("gitea")) as gitea:
        url = gitea.clone_url(gitea.create_repository("bench"))
        world.git("push", url, "main", LEDGER)
        clones = fleet(world, CLONES, url)
        ours = all_at_once(claim(clones, number) for number in range(AGENTS))
        theirs = all_at_once((clones[n % CLONES].path, ["git", "lfs", "lock", f"file{n}"]) for n in range(AGENTS))
    for work, (seconds, failed) in (("39 claims", ours), ("39 `git lfs lock` calls", theirs)):
        yield Row(f"{work} at once from 5 clones, on Gitea", f"{shown(seconds)}, {failed} failed")


def crowd(folder):
    small = rush(folder / "small", AGENTS, CLONES, 0)
    yield rush(folder / "large", 390, 10, 0).row("390 claims at once from 10 clones", small.pushes / small.claims)


def leases(folder, minutes=10):
    """Ten policy minutes, with every time in the policy a tenth of its default."""
    world, first = with_tasks(folder, AGENTS)
    first.api().set_policy("lease_seconds", 300 // SPEED_UP)
    first.api().set_policy("heartbeat_seconds", 60 // SPEED_UP)
    agents = subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE, text=True)
    with network.remote(world) as (url, counts):
        clones, watchers = fleet(world, CLONES, url), []
        for number in range(AGENTS):
            clone = clones[number % CLONES]
            task = clone.api(agent=f"agent-{number}").assign().id
            command = [POLARIS, "heartbeat", task, "--watch", str(agents.pid)]
            watchers.append(subprocess.Popen(command, cwd=clone.path, stdout=subprocess.DEVNULL))
        counts.clear()
        tip, stale = world.tip(), 0
        for _ in range(minutes):
            time.sleep(60 / SPEED_UP)
            stale += sum(lock.stale for lock in first.api().locks())
        pushes = counts["push"] / CLONES / minutes
        agents.communicate("\n")
        assert [watcher.wait() for watcher in watchers] == [0] * AGENTS
    commits = int(world.git("rev-list", "--count", f"{tip}..{LEDGER}"))
    measured = f"{pushes:.2f} pushes a minute per clone, {commits} ledger commits, {stale} leases seen stale"
    yield Row(
        "39 agents holding leases on 5 clones", measured, "at most 1; no commits", pushes <= 1 and not commits + stale
    )
