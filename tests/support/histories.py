"""Made-up histories for the planner: a queue, a base and checks that misbehave, all in memory.

The world knows which trees really pass, and holds each step of the planner against that. It has one limit: in one
landing, a task meets at most one fault (a flaky run, or an outage of any length). No finite number of runs could tell
a task that is unlucky every time from a bad one.
"""

import random
from collections import Counter
from itertools import count

from gitledger.landing.planner import Base, Change, Check, Entry, Hold, Push, Result, Return, Wait, carried_over, plan

BROKEN = "a person's mistake"
MOST_STEPS = 2000


class History:
    """A tree is the set of tasks in it, and perhaps `BROKEN`."""

    def __init__(self, seed, size=None, planner=plan):
        self.dice, self.plan = random.Random(seed), planner
        self.tasks = [f"task-{number}" for number in range(size or self.dice.randint(1, 7))]
        self.bad, self.menders, self.change_checks = set(), set(), set()
        self.clashes, self.conflicts, self.needs = [], [], {}
        self.flakiness = self.outages = self.moves = 0
        self.tree, self.commits, self.commit = frozenset(), count(1), "0"
        self.is_down, self.was_red, self.fault = False, False, 0
        self.landed, self.returned, self.passed = [], [], set()
        self.runs, self.seen = 0, Counter()

    def with_troubles(self):
        dice, tasks = self.dice, self.tasks
        self.bad, self.menders, self.change_checks = ({each for each in tasks if dice.random() < 0.12} for _ in "123")
        if len(tasks) > 1:
            self.clashes = [set(dice.sample(tasks, 2)) for _ in range(dice.choice((0, 0, 1, 2)))]
            self.conflicts = [set(dice.sample(tasks, 2)) for _ in range(dice.choice((0, 0, 1, 2)))]
            for _ in range(dice.choice((0, 0, 1, 2))):
                first, second = sorted(dice.sample(tasks, 2))
                self.needs.setdefault(second, set()).add(first)
        dice.shuffle(tasks)
        self.flakiness, self.outages, self.moves = (dice.choice((0, 0.1, 0.25)) for _ in "123")
        if dice.random() < 0.15:
            self.tree |= {BROKEN}
        return self

    def play(self):
        """One landing under the faults. Then they end, a person mends the base, and a second one must finish."""
        self.land()
        self.flakiness = self.outages = self.moves = 0
        self.is_down = False
        if BROKEN in self.tree:
            self.move_base(self.tree - {BROKEN})
        self.land()
        for task in self.waiting():
            assert self.needs.get(task, set()) - self.tree, f"{task} neither landed nor went back"
        return self

    def waiting(self):
        return [task for task in self.tasks if task not in self.tree and task not in self.returned]

    def land(self):
        self.queue, self.results, self.faults_met = self.waiting(), [], {}
        for _ in range(MOST_STEPS):
            step = self.plan([self.entry(task) for task in self.queue], Base(self.commit, self.was_red), self.results)
            self.seen[getattr(step, "cause", type(step).__name__)] += 1
            match step:
                case Check(chain):
                    self.check(chain)
                case Push(chain):
                    self.push(chain)
                case Return(change, cause):
                    self.send_back(change.task, cause)
                case Hold(changes, _):
                    self.queue = [task for task in self.queue if Change(task, "head") not in changes]
                case Wait():
                    assert not self.queue, "it waits with work to do"
            if not self.queue:
                return
        raise AssertionError("the landing does not end")

    def entry(self, task):
        needs = tuple(self.needs[task] - self.tree) if task in self.needs else ()
        return Entry(Change(task, "head"), needs, task in self.change_checks)

    def is_sound(self, tree):
        is_broken = BROKEN in tree and self.menders.isdisjoint(tree)
        return not is_broken and self.bad.isdisjoint(tree) and not any(pair <= tree for pair in self.clashes)

    def has_conflict(self, tree):
        return any(pair <= tree for pair in self.conflicts)

    def check(self, chain):
        tree = self.tree
        for end, change in enumerate(chain, 1):
            tree |= {change.task}
            if self.has_conflict(tree):
                self.results.append(Result(self.commit, chain[:end], "conflict"))
                return
        if chain and tree in self.passed:
            self.results.append(Result(self.commit, chain, "passed"))
            return
        self.runs += 1
        passes = not self.meets_fault(chain) and self.is_sound(tree)
        self.results.append(Result(self.commit, chain, "passed" if passes else "failed", self.runs))
        if passes:
            self.passed.add(tree)
        if not chain:
            self.was_red = not passes
        if self.dice.random() < self.moves:
            self.move_base(self.tree ^ {BROKEN} if self.dice.random() < 0.3 else self.tree)

    def meets_fault(self, chain):
        if not self.is_down:
            self.fault += 1
        self.is_down = self.dice.random() < (0.7 if self.is_down else self.outages)
        if not self.is_down and self.dice.random() >= self.flakiness:
            return False
        if any(self.faults_met.get(change, self.fault) != self.fault for change in chain):
            self.is_down = False
            return False
        self.faults_met.update(dict.fromkeys(chain, self.fault))
        self.seen["outage" if self.is_down else "flake"] += 1
        return True

    def move_base(self, tree):
        self.tree, self.commit = tree, str(next(self.commits))

    def push(self, chain):
        tasks, before = [change.task for change in chain], self.commit
        tree = self.tree.union(tasks)
        assert tree in self.passed, f"{tasks} never passed on this base"
        assert self.change_checks.isdisjoint(tasks[:-1]), "a task escaped the checks that another brought"
        for task in tasks:
            assert task not in self.landed, f"{task} lands twice"
            assert self.needs.get(task, set()).issubset(self.landed), f"{task} lands before what it needs"
            self.landed.append(task)
            self.queue.remove(task)
        self.move_base(tree)
        self.results = carried_over(self.results, before, chain, self.commit)
        self.was_red = False

    def send_back(self, task, cause):
        tree = self.tree | {task}
        if cause == "conflict":
            assert self.has_conflict(tree), f"{task} has no conflict"
        else:
            assert self.is_sound(self.tree), f"{task} is blamed on a red base"
            assert not self.is_sound(tree), f"{task} is good, and was blamed"
        self.returned.append(task)
        self.queue.remove(task)


def play(seeds, planner=plan):
    """How often each kind of step and fault came up."""
    seen = Counter()
    for seed in seeds:
        try:
            seen.update(History(seed, planner=planner).with_troubles().play().seen)
        except AssertionError as error:
            raise AssertionError(f"history {seed}: {error}") from error
    return seen


def runs_to_find(culprit, size):
    """How many runs of the checks it takes to land all but the one bad task, and to send that back."""
    history = History(0, size)
    history.bad = {history.tasks[culprit]}
    history.land()
    assert (history.returned, len(history.landed)) == (list(history.bad), size - 1)
    return history.runs
