"""A long night: `python -m tests.bench.night`.

Small tasks meet the chaos run's faults, and a person who pushes to the base.
It shows that nothing is lost or doubled, and that a late task costs what an early one did. It needs Linux.
"""

import argparse
import contextlib
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import psutil

from gitledger.api.drafts import Draft
from tests.bench import chaos_checker
from tests.bench.chaos import FAULTS
from tests.support.network import Network
from tests.support.world import FILES, PROGRAM, World

_FILE = '"notes/$(echo $POLARIS_TASK | tail -c 3).txt"'
AGENT = ["sh", "-c", f'grep -qx "$POLARIS_TASK" {_FILE} || echo "$POLARIS_TASK" >> {_FILE}']
"""Each task adds its line to one of a hundred files, so the tree does not grow. A killed run may have left the line."""
_SETTINGS = '[run]\ncheck = ["test ! -e broken"]\n'
_NOTES = {f"notes/{number:02}.txt": "" for number in range(100)}
_PATIENCE_SECONDS, _SECONDS_TO_START = 600, 60


class Sample(NamedTuple):
    done: int
    cpu_seconds: float
    """So far, of the workers and all that they have started, the remote's git too."""
    memory_megabytes: float
    """Of the largest worker."""
    refs: int
    """In the remote and the workers' clones."""
    disk_megabytes: float
    """In and beside the workers' clones, git's objects apart."""
    objects_megabytes: float
    """Those objects: the history, and what git has not yet packed."""


def _megabytes(*arguments):
    sizes = subprocess.run(["du", "-sck", *arguments], capture_output=True, text=True).stdout
    return round(int(sizes.split()[-2]) / 1000, 1)


class Night:
    def __init__(self, folder, tasks, *, workers=3, jobs=4, fault_every=10, lease=20, seed=1):
        self.tasks, self.jobs, self.fault_every = tasks, jobs, fault_every
        self.dice, self.deck, self.injected = random.Random(seed), [], Counter()
        self.world = World(folder, FILES | _NOTES | {".polaris.toml": _SETTINGS})
        self.world.git("config", "core.logAllRefUpdates", "true")
        self.person = self.world.clone("person")
        self.ledger = self.person.api()
        self.person.run("init", "--unattended")
        self.ledger.set_policy("heartbeat_seconds", lease // 5)
        self.ledger.set_policy("lease_seconds", lease)
        self.clones = [self.world.clone(f"worker-{number}") for number in range(workers)]
        self.networks = [Network(self.world, clone) for clone in self.clones]
        self.workers, self.cpu_of_the_killed = {}, 0.0
        self.registered, self.by_hand = 0, []

    def go(self, steps=10):
        """Returns a sample before the first task, and after each step."""
        try:
            for number in range(len(self.clones)):
                self._start(number)
            samples = [self._sample(0)]
            for step in range(1, steps + 1):
                self._work_off(self.tasks * step // steps)
                samples.append(self._sample(self.registered))
                print(samples[-1], file=sys.stderr, flush=True)
        finally:
            for network in self.networks:
                network.remove()
            for worker in self.workers.values():
                if worker.poll() is None:
                    worker.terminate()
                    worker.wait()
        return samples

    def _start(self, number):
        command = [*PROGRAM, "work", "--merge", "--jobs", str(self.jobs), "--node", f"worker-{number}", "--", *AGENT]
        with open(self.world.path / f"worker-{number}.log", "a") as log:
            self.workers[number] = psutil.Popen(
                command, cwd=self.clones[number].path, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def _start_those_that_could_not(self):
        """A worker waits out an outage, but does not start in one: it exits 4, having changed nothing."""
        for number, worker in self.workers.items():
            if (status := worker.poll()) is not None:
                is_new = time.time() - worker.create_time() < _SECONDS_TO_START
                assert status == 4 and is_new, "a worker ended of its own accord"
                self._start(number)

    def _work_off(self, goal):
        """Each step has as many open tasks and as many faults, so that only the history differs."""
        paths = [f"notes/{number % 100:02}.txt" for number in range(self.registered + 1, goal + 1)]
        self.ledger.register_many([Draft(title="Note", description="Add a line.", files=[each]) for each in paths])
        done, self.registered, last_news = self.registered, goal, time.monotonic()
        while done < goal:
            time.sleep(1)
            self._start_those_that_could_not()
            assert time.monotonic() - last_news < _PATIENCE_SECONDS, f"the night is stuck: {self.ledger.inbox()}"
            for network in self.networks:
                if network.seconds_down() > 4:
                    network.mend()
            now = goal - len(self.ledger.snapshot().state.open_tasks())
            for _ in range(now // self.fault_every - done // self.fault_every):
                self._inject()
            if now > done:
                done, last_news = now, time.monotonic()

    def _inject(self):
        """The first worker is never killed, so that its memory has the whole night to grow."""
        self.deck = self.deck or self.dice.sample(FAULTS, len(FAULTS))
        fault, number = self.deck.pop(), self.dice.randrange(len(self.clones))
        if fault == "kill":
            number = number or 1
            with contextlib.suppress(psutil.NoSuchProcess):
                self.cpu_of_the_killed += sum(self.workers[number].cpu_times()[:4])
                self.workers[number].kill()
            self.workers[number].wait()
            self._start(number)
        elif fault == "partition":
            self.networks[number].cut()
        else:
            self.networks[number].next_pushes(fault)
        self.injected[fault] += 1
        self._push_by_hand()

    def _push_by_hand(self):
        self.person.git("fetch", "--quiet")
        self.person.git("reset", "--quiet", "--hard", "origin/main")
        commit = self.person.commit({"README.md": f"{time.time()}\n"}, "By hand")
        if not self.person.git("push", "--quiet", check=False).returncode:
            self.by_hand.append(commit)

    def _sample(self, done):
        workers, paths = self.workers.values(), [clone.path for clone in self.clones]
        refs = [each.git("for-each-ref") for each in (self.world, *self.clones)]
        folders = [*paths, *filter(Path.exists, (path.with_suffix(".runs") for path in paths))]
        return Sample(
            done,
            round(self.cpu_of_the_killed + sum(sum(worker.cpu_times()[:4]) for worker in workers), 1),
            round(max(worker.memory_info().rss for worker in workers) / 1e6, 1),
            sum(len(listing.splitlines()) for listing in refs),
            _megabytes("--exclude=objects", *folders),
            _megabytes(*(path / ".git/objects" for path in paths)),
        )

    def violations(self):
        """By plain git, apart from `verify`."""
        lines = Counter(self.world.git("grep", "-h", "task-", "main", "--", "notes").split())
        merges = Counter(self.world.git("log", "--first-parent", "--format=%s", "main").split())
        events = chaos_checker.read_ledger(self.world.remote)
        done = Counter(event["task"] for event in events if event["type"] == "done")
        names = [f"task-{number:03}" for number in range(1, self.tasks + 1)]
        kept = set(self.world.git("rev-list", "main").split())
        return {
            "lost": [name for name in names if not lines[name] or not done[name]],
            "doubled": [name for name in names if max(lines[name], merges[name], done[name]) > 1],
            "parked": [event["task"] for event in events if event["type"] == "park"],
            "overwritten": [commit for commit in self.by_hand if commit not in kept],
            "verify": [problem.message for problem in self.ledger.verify(full=True).problems],
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="work in this new folder, and leave it there")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="polaris-night-", ignore_cleanup_errors=True) as scratch:
        config = Path(scratch, "gitconfig")
        config.write_text("[user]\nname = Night\nemail = night@example.com\n[init]\ndefaultBranch = main\n")
        os.environ.update(GIT_CONFIG_GLOBAL=str(config), GIT_CONFIG_NOSYSTEM="1")
        folder = (options.keep or Path(scratch, "night")).resolve()
        folder.mkdir()
        night = Night(folder, options.tasks, seed=options.seed)
        samples = night.go(max(1, options.tasks // 100))
        violations = night.violations()
    first, last = (later.cpu_seconds - earlier.cpu_seconds for earlier, later in (samples[:2], samples[-2:]))
    figures = {"faults": night.injected, "pushes by hand": len(night.by_hand), "violations": violations}
    print(json.dumps({**figures, "CPU of the last step against the first": round(last / first, 2)}, indent=2))
    sys.exit(any(violations.values()))


if __name__ == "__main__":
    main()
