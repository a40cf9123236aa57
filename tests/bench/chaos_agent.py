"""One agent of the chaos run: it claims, renews, releases and registers, and writes down all that it is told."""

import contextlib
import json
import random
import time
from dataclasses import replace
from itertools import count

from gitledger import Polaris
from gitledger.errors import PolarisError
from gitledger.format.models import task_id
from gitledger.tickets import journal
from gitledger.tickets.journal import report


def live(folder, clone, name, seed, tasks):
    agent = Agent(clone, folder / "history" / name, random.Random(f"{seed} {name}"), tasks)
    for number in count():
        if (folder / "stop").exists():
            return
        agent.step(f"{name}.{number}")


def land(folder, clone, name, seed, tasks):
    """A lander, which takes a few at a time so that landing lasts as long as the faults do."""
    polaris, dice = Polaris(clone), random.Random(f"{seed} {name}")
    while not (folder / "stop").exists():
        with contextlib.suppress(PolarisError):
            waiting = [task.id for task in polaris.tasks() if task.id in tasks and task.state == "reviewing"]
            polaris.land(waiting[: dice.randint(1, 4)])
        time.sleep(dice.uniform(0, 2))


class Agent:
    def __init__(self, clone, diary, dice, tasks):
        self.polaris = Polaris(clone)
        self.diary = diary
        self.dice = dice
        self.tasks = tasks
        self.task = None
        self.holder = None

    def step(self, mark):
        polaris, roll = self.polaris, self.dice.random()
        if self.task is None and roll < 0.05:
            self.call(mark, "register", lambda: polaris.register(title=mark, description="New.", files=[mark]))
        elif self.task is None:
            # Each claim is made under a name of its own, which is how the checker finds it in the ledger.
            self.holder = mark
            polaris.identity = replace(polaris.identity, agent=mark, is_explicit=True, is_named=True)
            wanted = task_id(self.dice.randint(1, self.tasks))
            if self.call(mark, "assign", lambda: polaris.assign(wanted)) == 0:
                self.task = wanted
        elif roll < 0.2:
            if self.call(mark, "heartbeat", lambda: polaris.heartbeat(self.task, publish=True).tasks[0]) == 1:
                self.task = None
        else:
            self.call(mark, "release", lambda: polaris.release(self.task, reason=mark))
            self.task = None

    def call(self, mark, kind, operation):
        self.write(mark=mark, kind=kind, holder=self.holder, began=time.time())
        claim = None
        with journal.recording() as tickets:
            try:
                view = operation()
                verdict = report(tickets)
                if kind in ("assign", "heartbeat") and view.claim and view.claim.agent == self.holder:
                    claim = {"expires_at": view.claim.expires_at, "files": view.files}
            except Exception as exception:
                verdict = report(tickets, exception)
        self.write(mark=mark, ended=time.time(), exit=verdict.exit_code, reply=verdict.as_json(), claim=claim)
        if verdict.exit_code > 2:
            time.sleep(self.dice.uniform(1, 3))
        if verdict.exit_code == 3:
            with contextlib.suppress(PolarisError):
                self.polaris.recover()
        return verdict.exit_code

    def write(self, **entry):
        with open(self.diary, "a") as diary:
            diary.write(json.dumps(entry) + "\n")
