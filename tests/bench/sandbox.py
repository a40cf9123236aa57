"""What the sandbox adds to starting a command."""

import time

from gitledger.checkout.store import Checkouts
from gitledger.runner import load_settings
from gitledger.sandbox.box import Sandbox
from gitledger.sandbox.commands import Program
from gitledger.sandbox.log import Log
from tests.bench.measure import FLOOR, Cost, cost, ratio, side_by_side, with_tasks


def start(folder):
    """Each round makes a checkout, in which the rules are worked out, and then runs `true` there as a check."""
    world, _ = with_tasks(folder, 1)
    runs = {}
    for name, enabled in (("on", "true"), ("off", "false")):
        clone = world.clone(name)
        clone.git("config", "polaris.sandbox.enabled", enabled)
        bench = _Bench(clone.api(), folder / f"{name}.log")
        runs |= {f"checkout {name}": bench.make_checkout, f"command {name}": bench.run_command}
    took = side_by_side(floor=lambda _: cost(FLOOR, folder), **runs)
    for step, work in (("command", "starting a command"), ("checkout", "making a checkout")):
        more = took[f"{step} on"].seconds - took[f"{step} off"].seconds
        yield ratio(f"what the sandbox adds to {work}", more, took["floor"].seconds, "the floor", 0.5)


class _Bench:
    def __init__(self, polaris, log):
        self._polaris, self._base, self._log = polaris, polaris.base_commit(), Log(log, 1)
        self._settings = load_settings(polaris, for_landing=True)
        self._checkouts = Checkouts(polaris.session.location, "checks")
        self._path = self._checkouts.folder(None) / "bench"

    def make_checkout(self, _):
        began = time.perf_counter()
        self._worktree = self._checkouts.create(self._path, "bench", self._base, self._base, "bench", self._settings)
        return Cost(time.perf_counter() - began, 0)

    def run_command(self, _):
        box = Sandbox(self._worktree.walls, self._settings.access_for, self._log, 60, print, lambda: None)
        began = time.perf_counter()
        assert box.run(Program("check", ("true",)), {}).status == 0
        seconds = time.perf_counter() - began
        self._checkouts.give_back(self._path)
        return Cost(seconds, 0)
