"""Agents and landers on several clones, under random kills, lost replies and partitions: `python -m tests.bench.chaos`.

The seed fixes each agent's choices and the order of the faults; how they interleave is up to the machine. It needs a
POSIX shell.
"""

import argparse
import contextlib
import json
import multiprocessing
import os
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from gitledger.api.drafts import Draft
from gitledger.errors import PolarisError
from tests.bench import chaos_agent, chaos_checker
from tests.support.landing import Ports
from tests.support.network import Network, script
from tests.support.world import World

FAULTS = ["kill"] * 4 + ["lose-reply"] * 2 + ["lose-request", "lose-reply-and-link", "delay", "partition"]
PRELOADED = [
    "tests.bench.chaos_agent",
    "gitledger.api.polaris",
    "gitledger.runner",
    "gitledger.ledger.writer",
    "pygit2",
    "pydantic",
]
FORCING_GIT = """\
for word; do
    shift
    case $word in --force-with-lease=*) word=--force;; esac
    set -- "$@" "$word"
done
exec "{git}" "$@"
"""


class Run:
    def __init__(
        self, folder, *, agents=39, clones=5, seed=1, lease=20, fault_every=12, compare_and_swap=True, landings=0
    ):
        self.folder = Path(folder)
        self.seed = seed
        self.dice = random.Random(seed)
        self.fault_every, self.deck = fault_every, []
        self.tasks = 6 * agents
        self.world = World(self.folder)
        self.world.git("config", "receive.autogc", "false")
        self.clones = [self.world.clone(f"clone-{number}") for number in range(clones)]
        self.start_ledger(lease)
        # Every fourth change clashes with the one before it.
        self.ports, self.person = Ports(self.world), self.world.clone("person")
        self.ports.require_on_base(self.person)
        for clone in self.clones:
            clone.git("config", "polaris.sandbox.write", str(self.ports.log))
        self.wanted = [number - (number % 4 == 3) for number in range(landings)]
        self.in_review = self.ports.put_in_review(self.clones[0], *self.wanted) if landings else []
        self.first_lander = agents
        self.networks = [Network(self.world, clone) for clone in self.clones]
        self.search_path = os.environ["PATH"]
        if not compare_and_swap:
            shim = script(self.folder / "bin" / "git", FORCING_GIT.format(git=shutil.which("git")))
            self.search_path = f"{shim.parent}{os.pathsep}{self.search_path}"
        (self.folder / "history").mkdir()
        self.processes = multiprocessing.get_context("forkserver")
        self.processes.set_forkserver_preload(PRELOADED)
        self.agents = [None] * (agents + (3 if landings else 0))
        self.lives = Counter()
        self.injected = Counter()

    def start_ledger(self, lease):
        """Each task has two of a common stock of paths, so that tasks conflict with each other."""
        polaris = self.clones[0].api()
        polaris.init()
        for key, value in (("lease_seconds", lease), ("heartbeat_seconds", 1)):
            polaris.set_policy(key, value)
        stock = [f"src/part{number}.py" for number in range(2 * self.tasks)]
        polaris.register_many(
            [
                Draft(title="Stock", description="Work.", files=self.dice.sample(stock, 2), risk="LOW")
                for _ in range(self.tasks)
            ]
        )

    def go(self, operations, progress=lambda done: None):
        try:
            for slot in range(len(self.agents)):
                self.spawn(slot)
            faults = 0
            while (done := self.begun()) < operations:
                assert all(agent.is_alive() for agent in self.agents), "an agent died of its own accord"
                while faults < done // self.fault_every:
                    faults += 1
                    self.inject()
                    progress(faults * self.fault_every)
                self.heal(older_than=4)
                time.sleep(0.3)
            self.wind_down()
        finally:
            for agent in filter(None, self.agents):
                agent.kill()
        figures, violations = chaos_checker.check(self.folder)
        for network in self.networks:
            self.injected.update(network.faults_met())
        unsound = [problem.message for problem in self.world.clone("auditor").api().verify(full=True).problems]
        figures |= {"faults": dict(self.injected), "landed": len(self.ports.merged()), "check_runs": self.ports.runs}
        return figures, {**violations, "verify": unsound, "landing": list(self.wrong_landings())}

    def wrong_landings(self):
        yield from (f"{commit} was never checked" for commit in self.ports.unchecked())
        yield from (f"{commit} was overwritten" for commit in self.ports.overwritten())
        yield from chaos_checker.failing_bases(self.world.remote)
        merged = self.ports.merged()
        landed = sorted(self.wanted[self.in_review.index(task)] for task in merged)
        if landed != sorted(set(self.wanted)):
            yield f"each port should have landed once: {landed}"
        done = [event["task"] for event in chaos_checker.read_ledger(self.world.remote) if event["type"] == "done"]
        if sorted(done) != sorted(merged):
            yield f"done are {done}, and merged are {merged}"

    def spawn(self, slot):
        self.lives[slot] += 1
        clone = self.clones[slot % len(self.clones)].path
        life, tasks = chaos_agent.live, self.tasks
        if slot >= self.first_lander:
            life, tasks = chaos_agent.land, self.in_review
        arguments = (self.search_path, life, self.folder, clone, f"a{slot}-{self.lives[slot]}", self.seed, tasks)
        self.agents[slot] = self.processes.Process(target=_agent, args=arguments)
        self.agents[slot].start()

    def begun(self):
        return sum(path.read_bytes().count(b'"began"') for path in (self.folder / "history").iterdir())

    def inject(self):
        # Dealt from a deck, so that even a short run has every kind.
        self.deck = self.deck or self.dice.sample(FAULTS, len(FAULTS))
        fault, slot = self.deck.pop(), self.dice.randrange(len(self.agents))
        if self.in_review and self.dice.random() < 0.25:
            slot = self.dice.randrange(self.first_lander, len(self.agents))
            self.injected["push by hand"] += self.ports.push_by_hand(self.person, {"README.md": str(time.time())})
        network = self.networks[slot % len(self.networks)]
        if fault == "kill":
            self.agents[slot].kill()
            self.agents[slot].join()
            self.spawn(slot)
            self.injected[fault] += 1
        elif fault == "partition":
            network.cut()
            self.injected[fault] += 1
        else:
            network.next_pushes(fault)

    def heal(self, older_than):
        for network in self.networks:
            if network.seconds_down() > older_than:
                network.mend()

    def wind_down(self):
        (self.folder / "stop").touch()
        for network in self.networks:
            network.remove()
        for agent in self.agents:
            agent.join()
        if self.in_review:
            self.clones[0].api().land()
        for clone in self.clones:
            with contextlib.suppress(PolarisError):
                clone.api().recover()


def _agent(search_path, life, *arguments):
    os.environ["PATH"] = search_path
    life(*arguments)


def _show(done):
    print(f"{done} operations", end="\r", file=sys.stderr, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("operations", 5000), ("agents", 39), ("clones", 5), ("seed", 1), ("lease", 20)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--landings", type=int, default=60, metavar="TASKS")
    parser.add_argument("--fault-every", type=int, default=12, metavar="OPERATIONS")
    parser.add_argument("--without-compare-and-swap", dest="compare_and_swap", action="store_false")
    parser.add_argument("--keep", metavar="FOLDER", help="Run in this new folder, and leave it there.")
    settings = vars(parser.parse_args())
    operations, keep, began = settings.pop("operations"), settings.pop("keep"), time.monotonic()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        config = Path(scratch, "gitconfig")
        config.write_text("[user]\nname = Chaos\nemail = chaos@example.com\n[init]\ndefaultBranch = main\n")
        os.environ.update(GIT_CONFIG_GLOBAL=str(config), GIT_CONFIG_NOSYSTEM="1")
        folder = Path(keep).absolute() if keep else Path(scratch, "run")
        folder.mkdir()
        figures, violations = Run(folder, **settings).go(operations, _show)
    counts = {kind: len(found) for kind, found in violations.items()}
    examples = {kind: found[:3] for kind, found in violations.items() if found}
    seconds = round(time.monotonic() - began)
    print(json.dumps({**figures, "seconds": seconds, "violations": counts, "examples": examples}, indent=2))
    sys.exit(1 if examples else 0)


if __name__ == "__main__":
    main()
