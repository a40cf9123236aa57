"""One program's night on a replayed history: its workers, the faults, the person, and what the remote shows after."""

import json
import os
import shlex
import subprocess
import sys
import time
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path

from gitledger.api.drafts import Draft
from gitledger.errors import PolarisError
from gitledger.format.paths import as_lock
from tests.bench.patches import Conflict
from tests.bench.replay_agent import read_turns
from tests.support.installs import ROOT
from tests.support.network import script
from tests.support.world import PROGRAM, World, git

_ANSWERED = ("approval_needed", "parked")
_MOST_ANSWERS = 5
"""For one task, beside one for each turn that the usage limit refused. Unparking for ever would never end the night."""


@dataclass(frozen=True)
class Conditions:
    """Times are in seconds."""

    jobs: int = 39
    clones: int = 5
    turn: float = 60
    check: float = 6
    limit: float = 30
    """How long the usage limit lasts. It begins when half of the tasks have had their turn."""
    lease: int = 60
    patience: float = 600
    """The night ends when no task has been finished for so long."""


class Fleet:
    """Today's program, unattended: a task has no paths and no risk."""

    name = "today"

    def __init__(self, folder, history, conditions, program=PROGRAM):
        self.folder, self.history, self.conditions, self.program = Path(folder), history, conditions, program
        self.folder.mkdir()
        self.world = World.existing(self.folder)
        history.publish(self.world.remote)
        self.world.git("config", "core.logAllRefUpdates", "true")
        self.clones = [self._clone(f"machine-{number}") for number in range(conditions.clones)]
        self.person = self._clone("person")
        self.start_ledger()
        self.commits = self._register()
        plan = {"patches": str(history.patches.folder), "commits": self.commits, **asdict(conditions)}
        (self.folder / "plan.json").write_text(json.dumps(plan))
        for name in ("turns", "checked"):
            (self.folder / name).touch()
        checked = shlex.quote(str(self.folder / "checked"))
        self.check = script(self.folder / "check", f"sleep {conditions.check} && git write-tree >> {checked}\n")
        self.workers, self.killed = {}, None
        self.asked, self.restarts, self._open_items = [], 0, set()

    def start_ledger(self):
        self.person.run("init", "--unattended", program=self.program)

    def paths_and_risk(self, commit):
        return {}

    def _clone(self, name):
        clone = self.world.clone(name)
        clone.git("config", "polaris.node", name)
        # The agents make their patches in the history, which borrows the project's objects.
        history = Path(self.history.patches.folder)
        for folder in (self.folder, history):
            clone.git("config", "--add", "polaris.sandbox.write", str(folder))
        for folder in (ROOT, *(history / "objects/info/alternates").read_text().splitlines()):
            clone.git("config", "--add", "polaris.sandbox.read", str(folder))
        clone.git("config", "protocol.allow", "never")
        clone.git("config", "protocol.file.allow", "always")
        for address in self.history.submodule_addresses:
            resolved = os.path.normpath(self.world.remote / address) if address.startswith(".") else address
            clone.git("config", "--add", f"url.{self.history.patches.folder}.insteadOf", resolved)
        return clone

    def _register(self):
        """Returns each task's commit."""
        polaris, lease = self.person.api(), self.conditions.lease
        polaris.set_policy("heartbeat_seconds", max(1, lease // 5))
        polaris.set_policy("lease_seconds", lease)
        issues = {commit: number for number, commit in enumerate(self.history.commits, 1)}
        drafts = []
        for commit, issue in issues.items():
            title, description = self.history.words(commit)
            needed = [f"#{issues[each]}" for each in self.history.dependencies[commit]]
            stated = self.paths_and_risk(commit)
            drafts.append(Draft(issue=issue, title=title, description=description, depends_on=needed, **stated))
        return {task.id: self.history.commits[task.issue - 1] for task in polaris.register_many(drafts)}

    def work(self):
        polaris = self.person.api()
        began = last_news = time.monotonic()
        cpu_before, done = sum(os.times()[2:4]), 0
        try:
            for number in range(len(self.clones)):
                self._start_worker(number)
            while done < len(self.commits) and time.monotonic() - last_news < self.conditions.patience:
                time.sleep(min(2, self.conditions.turn / 4))
                self._answer(polaris)
                if (now := len(self.commits) - len(polaris.session.snapshot(fetch=False).state.open_tasks())) > done:
                    done, last_news = now, time.monotonic()
                self._kill_the_doomed()
                self._restart_workers()
        finally:
            self.seconds = time.monotonic() - began
            self._stop_workers()
        self.cpu_seconds = sum(os.times()[2:4]) - cpu_before

    def _start_worker(self, number):
        jobs = len(range(number, self.conditions.jobs, len(self.clones)))
        # -P: the replayed project may have a package `tests` too.
        agent = ["env", f"PYTHONPATH={ROOT}", sys.executable, "-SPm", "tests.bench.replay_agent", self.folder]
        words = ["work", "--merge", "--jobs", str(jobs), "--check", shlex.quote(str(self.check)), "--", *agent]
        with open(self.folder / f"machine-{number}.log", "a") as log:
            self.workers[number] = subprocess.Popen(
                [*self.program, *words], cwd=self.clones[number].path, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def _restart_workers(self):
        """One that gives up needs a person too. The killed one stays dead."""
        for number, worker in self.workers.items():
            if number != self.killed and worker.poll() is not None:
                self.restarts += 1
                self._start_worker(number)

    def _stop_workers(self):
        for worker in self.workers.values():
            worker.terminate()
        for worker in self.workers.values():
            worker.wait()

    def _kill_the_doomed(self):
        doomed = [turn.node for turn in read_turns(self.folder) if turn.step == "doomed"]
        if doomed and self.killed is None:
            self.killed = int(doomed[0].removeprefix("machine-"))
            self.workers[self.killed].kill()
            self.workers[self.killed].wait()
            (self.folder / "doomed/waiting").unlink()

    def _answer(self, polaris):
        """The person types the command that the inbox gives, if it is an approval or an unparking."""
        try:
            items = {(item.task, item.code, item.command) for item in polaris.inbox()}
        except PolarisError as error:
            print(f"the inbox failed: {error.message}", file=sys.stderr)
            return
        new, self._open_items = items - self._open_items, items
        for task, code, command in sorted(new, key=str):
            self.asked.append((task, "floor" if self._is_for_a_floor(polaris, task, code) else code))
            refused = sum(turn.step == "refused" and turn.task == task for turn in read_turns(self.folder))
            if code in _ANSWERED and sum(each == task for each, _ in self.asked) <= _MOST_ANSWERS + refused:
                self.person.run(*shlex.split(command)[2:], program=self.program, exit=None)
                self._open_items.remove((task, code, command))

    def _is_for_a_floor(self, polaris, task, code):
        policy = polaris.session.snapshot(fetch=False).state.policy
        return code == "approval_needed" and policy.floor_of(self.locks(self.commits[task])) != "LOW"

    def locks(self, commit):
        return tuple(map(as_lock, self.history.patches.edits(commit)))

    def figures(self):
        """By plain git wherever it can say: the remote's reflog has every value of the base."""
        lines = self.world.git("log", "--walk-reflogs", "--format=%H %T", "main", "--").splitlines()
        values = dict(map(str.split, lines))
        passed, kept = (self.folder / "checked").read_text().split(), self.world.git("rev-list", "main").split()
        done = [task.id for task in self.person.api().tasks(finished=True) if task.state == "done"]
        turns = Counter(turn.step for turn in read_turns(self.folder))
        others = [(task, code) for task, code in self.asked if code != "floor"]
        return {
            "tasks": len(self.commits),
            "done": len(done),
            "same_tree": self.world.git("rev-parse", "main^{tree}") == self.history.final_tree,
            "values": len(values),
            "unchecked": sum(tree not in passed for tree in values.values()),
            "lost": self._lost_files(done) + sum(commit not in kept for commit in values),
            "parked": len({task for task, code in others if code == "parked"}),
            "needed_a_person": len({task for task, _ in others}),
            "asked": dict(Counter(code for _, code in others)),
            "floors": len({task for task, code in self.asked if code == "floor"}),
            "restarts": self.restarts,
            "turns": turns["began"],
            "refused_turns": turns["refused"],
            "was_killed": self.killed is not None,
            "checks": len(passed),
            "seconds": self.seconds,
            "cpu_seconds": self.cpu_seconds,
            "is_verified": self.person.run("verify", "--full", program=self.program, exit=None).exit == 0,
        }

    def _lost_files(self, done):
        """Those in which the base differs from what the patches of its finished tasks give."""
        patches = self.history.patches
        try:
            tree = patches.tree_with(self.history.start, [self.commits[task] for task in self.commits if task in done])
        except Conflict:
            return len(done)
        tip = git(self.world.remote, "rev-parse", "main")
        return len({path for path, _ in patches.entries(tree).items() ^ patches.entries(tip).items()})


class ReleasedFleet(Fleet):
    """The first release, which is told each task's exact paths, and that its risk is LOW."""

    name = "first release"

    def start_ledger(self):
        self.person.run("init", program=self.program)

    def paths_and_risk(self, commit):
        return {"files": self.locks(commit), "risk": "LOW"}
