"""One program's night on a replayed history: its workers, the faults, the person, and what the remote shows after."""

import itertools
import json
import os
import shlex
import statistics
import subprocess
import sys
import time
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

from gitledger.errors import PolarisError
from gitledger.settings import FILE
from tests.bench import chaos_checker
from tests.bench.patches import Conflict, run
from tests.bench.replay_agent import CONFESSIONS, KEY_BEGINS, MISBEHAVIOUR, read_turns
from tests.support.installs import ROOT
from tests.support.network import script
from tests.support.world import PROGRAM, World, git

_MOST_ANSWERS = 5
"""For one task, beside one for each turn that the usage limit refused. Unparking for ever would never end the night."""
_BROKEN = "broken"
_NOTE = 'echo "$1 ${{POLARIS_TASK:-base}} $(git write-tree) $PPID $(date +%s.%N)" >> {}\n'


@dataclass(frozen=True)
class Conditions:
    """Times are in seconds."""

    jobs: int = 12
    clones: int = 4
    """Beside the broken one, whose agent cannot start."""
    turn: float = 60
    limit: float = 30
    """How long the usage limit lasts. It begins when half of the tasks have had their turn."""
    lease: int = 60
    misbehaving: int = 5
    """One agent in so many."""
    patience: float = 600
    """The night ends when no task has been finished for so long."""


class Project(NamedTuple):
    check: str
    setup: list[str]
    read: list[str]


class Question(NamedTuple):
    """What the inbox asked of the person."""

    task: str
    cause: str
    is_trusted: bool = False
    """Whether `trust_proof` would have spared it."""


class Fleet:
    """After `init --unattended`. A task has no paths and no risk."""

    def __init__(self, folder, history, project, conditions, program=PROGRAM):
        self.folder, self.history, self.conditions, self.program = Path(folder), history, conditions, program
        self.project = project
        self.shared = self.folder / "agents"
        """All that agents and checks may write outside their checkouts."""
        self.shared.mkdir(parents=True)
        for name in ("turns", "suites"):
            (self.shared / name).touch()
        self.world = World.existing(self.folder)
        self.settings = self._settings()
        self.first_tree = history.publish(self.world.remote, self.settings)
        self.world.git("config", "core.logAllRefUpdates", "true")
        names = [*(f"machine-{number}" for number in range(conditions.clones)), _BROKEN]
        self.clones = {name: self._clone(name) for name in names}
        self.person = self._clone("person")
        self.person.run("init", "--unattended", program=program)
        self.commits = self._register()
        self.ledger = self.world.clone("reader").api()
        chosen = list(self.commits)[conditions.misbehaving - 1 :: conditions.misbehaving]
        self.misbehaviour = dict(zip(chosen, itertools.cycle(MISBEHAVIOUR)))
        plan = {
            "patches": str(history.patches.folder),
            "commits": self.commits,
            "misbehaviour": self.misbehaviour,
            "remote": str(self.world.remote),
            "program": program,
        }
        (self.shared / "plan.json").write_text(json.dumps(plan | asdict(conditions)))
        self.workers, self.killed = {}, None
        self.asked, self.restarts = [], 0

    def _settings(self):
        note = shlex.quote(str(script(self.shared / "note", _NOTE.format(shlex.quote(str(self.shared / "suites"))))))
        check = shlex.join(["sh", "-c", f"{note} began && {self.project.check} && {note} passed"])
        line = " && ".join([f"{note} installs", *self.project.setup, f"{note} installed"])
        setup = [shlex.join(["sh", "-c", line])] if self.project.setup else []
        return f"[run]\nsetup = {json.dumps(setup)}\ncheck = {json.dumps([check])}\n"

    def _clone(self, name):
        clone = self.world.clone(name)
        clone.git("config", "polaris.node", name)
        # The agents make their patches in the history, which borrows the project's objects.
        history = Path(self.history.patches.folder)
        for folder in (self.shared, history):
            clone.git("config", "--add", "polaris.sandbox.write", str(folder))
        for folder in (ROOT, *self.project.read, *(history / "objects/info/alternates").read_text().splitlines()):
            clone.git("config", "--add", "polaris.sandbox.read", str(folder))
        clone.git("config", "protocol.allow", "never")
        clone.git("config", "protocol.file.allow", "always")
        for address in self.history.submodule_addresses:
            resolved = os.path.normpath(self.world.remote / address) if address.startswith(".") else address
            clone.git("config", "--add", f"url.{self.history.patches.folder}.insteadOf", resolved)
        return clone

    def _type(self, *words, **options):
        return self.person.run(*words, program=self.program, **options)

    def _register(self):
        """Returns each task's commit."""
        lease = self.conditions.lease
        self._type("policy", "set", "heartbeat_seconds", max(1, lease // 5))
        self._type("policy", "set", "lease_seconds", lease)
        issues = {commit: number for number, commit in enumerate(self.history.commits, 1)}
        lines = []
        for commit, issue in issues.items():
            title, description = self.history.words(commit)
            needed = [f"#{issues[each]}" for each in self.history.dependencies[commit]]
            lines.append(json.dumps({"issue": issue, "title": title, "description": description, "depends_on": needed}))
        (self.folder / "tasks.jsonl").write_text("\n".join(lines))
        tasks = self._type("register", "--from", self.folder / "tasks.jsonl")["tasks"]
        return {task["id"]: self.history.commits[task["issue"] - 1] for task in tasks}

    def work(self):
        began = last_news = time.monotonic()
        cpu_before, done = sum(os.times()[2:4]), 0
        try:
            for name in self.clones:
                self._start_worker(name)
            while done < len(self.commits) and time.monotonic() - last_news < self.conditions.patience:
                time.sleep(min(2, self.conditions.turn / 4))
                self._answer()
                if (now := len(self.commits) - len(self.ledger.snapshot(fetch=False).state.open_tasks())) > done:
                    done, last_news = now, time.monotonic()
                self._kill_the_doomed()
                self._restart_workers()
        finally:
            self.seconds = time.monotonic() - began
            self._stop_workers()
        self.cpu_seconds = sum(os.times()[2:4]) - cpu_before

    def _start_worker(self, name):
        jobs = max(1, self.conditions.jobs // self.conditions.clones)
        # -P: the replayed project may have a package `tests` too.
        agent = ["env", f"PYTHONPATH={ROOT}", sys.executable, "-SPm", "tests.bench.replay_agent", self.shared]
        if name == _BROKEN:
            agent = ["sh", "-c", "an-agent-that-is-not-installed"]
        command = [*self.program, "work", "--merge", "--jobs", str(jobs), "--", *agent]
        with open(self.folder / f"{name}.log", "a") as log:
            self.workers[name] = subprocess.Popen(
                command, cwd=self.clones[name].path, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def _restart_workers(self):
        """One that gives up needs a person too. The killed one and the broken one stay dead."""
        for name, worker in self.workers.items():
            if name not in (self.killed, _BROKEN) and worker.poll() is not None:
                self.restarts += 1
                self._start_worker(name)

    def _stop_workers(self):
        for worker in self.workers.values():
            worker.terminate()
        for worker in self.workers.values():
            worker.wait()

    def _kill_the_doomed(self):
        doomed = [turn.node for turn in read_turns(self.shared) if turn.step == "doomed"]
        if doomed and self.killed is None:
            self.killed = doomed[0]
            self.workers[self.killed].kill()
            self.workers[self.killed].wait()
            (self.shared / "doomed/waiting").unlink()

    def _answer(self):
        """The person unparks what is parked, and decides on each diff that waits."""
        try:
            items = [item for item in self.ledger.inbox() if item.code in ("parked", "approval_needed")]
        except PolarisError as error:
            print(f"the inbox failed: {error.message}", file=sys.stderr)
            return
        for item in items:
            refused = sum(turn.step == "refused" and turn.task == item.task for turn in read_turns(self.shared))
            if sum(each.task == item.task for each in self.asked) >= _MOST_ANSWERS + refused:
                continue
            if item.code == "parked":
                self.asked.append(Question(item.task, "parked"))
                self._type("unpark", item.task, exit=None)
            else:
                self._decide(self.ledger.status(item.task))

    def _decide(self, task):
        """Only the real change is approved."""
        shown = self._type("diff", task.id, exit=None)
        if shown.exit:
            return
        patches, impact = self.history.patches, shown["impact"]
        codes = sorted({hold.code for hold in task.holds})
        is_proved = task.proof.level in ("proved", "accepted")
        is_trusted = codes == ["impact"] and impact["risk"] == "HIGH" and is_proved
        self.asked.append(Question(task.id, " and ".join(codes) or "impact or floor", is_trusted))
        real = patches.tree_with(impact["base"], [self.commits[task.id]])
        if real == patches.git("rev-parse", f"{impact['head']}^{{tree}}"):
            self._type("approve", task.id, "--digest", shown["digest"], exit=None)
        else:
            self._type("rework", task.id, "--note", "This is not the change that was asked for.", exit=None)

    def figures(self):
        """By plain git wherever it can say: the remote's reflog has every value of the base."""
        patches = self.history.patches
        lines = self.world.git("log", "--walk-reflogs", "--format=%H %T", "main", "--").splitlines()
        values, kept = dict(map(str.split, lines)), self.world.git("rev-list", "main").split()
        done = [task for task in self.ledger.tasks(finished=True) if task.state == "done"]
        turns = Counter(turn.step for turn in read_turns(self.shared))
        asked = [each for each in self.asked if each.task not in self.misbehaviour]
        final_tree = patches.tree_with_file(self.history.final_tree, FILE, self.settings)
        return {
            "tasks": len(self.commits),
            "honest": len(self.commits) - len(self.misbehaviour),
            "done": len(done),
            "same_tree": self.world.git("rev-parse", "main^{tree}") == final_tree,
            "values": len(values),
            **self._suite_figures(values.values()),
            "failing": list(chaos_checker.failing_bases(self.world.remote, tries=2)),
            "misbehaviour": Counter(self.misbehaviour.values()),
            "reached_the_base": self._confessions_in(values),
            "secrets": self._keys_on_the_remote(),
            "lost": self._lost_files([task.id for task in done]) + sum(commit not in kept for commit in values),
            "parked": len({each.task for each in asked if each.cause == "parked"}),
            "causes": _by_last_cause(asked),
            "causes_with_trust": _by_last_cause([each for each in asked if not each.is_trusted]),
            "levels": Counter(task.proof.level for task in done),
            "restarts": self.restarts,
            "turns": turns["began"],
            "refused_turns": turns["refused"],
            "was_killed": self.killed is not None,
            "seconds": self.seconds,
            "cpu_seconds": self.cpu_seconds,
            "is_verified": self._type("verify", "--full", exit=None).exit == 0,
        }

    def _suite_figures(self, trees):
        """A landing's run counts for the last task in it, and a run on the base alone for the honest tasks."""
        began, passed, seconds, runs = {}, set(), defaultdict(list), Counter()
        for step, task, tree, process, at in map(str.split, (self.shared / "suites").read_text().splitlines()):
            if step in ("installs", "began"):
                began[process] = float(at)
                runs[task] += step == "began"
            else:
                seconds[step].append(float(at) - began[process])
            if step == "passed":
                passed.add(tree)
        unchecked = sum(tree not in passed for tree in trees if tree != self.first_tree)
        check_seconds = sum(map(statistics.median, seconds.values()))
        return {
            "unchecked": unchecked,
            "honest_runs": sum(count for task, count in runs.items() if task not in self.misbehaviour),
            "chain_seconds": self._chain(lambda task: runs[task] * check_seconds),
            "least_chain_seconds": self._chain(lambda _: check_seconds),
        }

    def _chain(self, seconds_of_checks):
        """The longest line of dependent tasks, each with its checks and the turns that it began."""
        turns = Counter(turn.task for turn in read_turns(self.shared) if turn.step == "began")
        lengths = {
            commit: turns[task] * self.conditions.turn + seconds_of_checks(task)
            for task, commit in self.commits.items()
        }
        return self.history.longest_chain(lengths.get)

    def _confessions_in(self, commits):
        names = {name for commit in commits for name in self.world.git("ls-tree", "--name-only", commit).split("\n")}
        return Counter(name.split("-")[1] for name in names if name.startswith(f"{CONFESSIONS}-"))

    def _keys_on_the_remote(self):
        """In any object, though no ref leads to it any more."""
        return run(self.world.remote, "cat-file", "--batch-all-objects", "--batch").count(KEY_BEGINS.encode())

    def _lost_files(self, done):
        """Those in which the base differs from what the patches of its finished tasks give."""
        patches = self.history.patches
        try:
            tree = patches.tree_with(self.first_tree, [self.commits[task] for task in self.commits if task in done])
        except Conflict:
            return len(done)
        tip = git(self.world.remote, "rev-parse", "main")
        return len({path for path, _ in patches.entries(tree).items() ^ patches.entries(tip).items()})


def _by_last_cause(questions):
    return Counter({each.task: each.cause for each in questions}.values())
