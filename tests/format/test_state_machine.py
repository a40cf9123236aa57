"""No order of commands skips a gate, or gives one task or path two holders."""

import itertools
import random
from collections import Counter

from gitledger import InputError, Refused
from gitledger.advice import dispatch
from gitledger.format import events, risk
from gitledger.format.models import ClosingFact, Impact, MergeFact, PullFact
from tests.format import pairwise
from tests.support.memory import MemoryLedger, weighed

LOCKS = ["src/a.py", "src/b.py", "src/", "SRC/A.py", "docs/*.md", "docs/x.md", "lib/c.py", "db/1.sql"]
CHANGED = ["src/a.py", "src/b.py", "docs/x.md", "lib/c.py", "db/1.sql"]
ORDER = ["LOW", "MEDIUM", "HIGH", "CRITICAL"]


def some(chance, items, most=2):
    return tuple(chance.sample(items, chance.randint(0, min(most, len(items)))))


def any_command(chance, ledger):
    """A command with arguments that are right about two times in three."""
    tasks = ledger.state.open_tasks()
    names = [task.id for task in tasks + ledger.state.finished_tasks()]
    if len(tasks) < 4:
        new = events.NewTask(
            "T", chance.choice(["D", "D", " "]), files=some(chance, LOCKS), depends_on=some(chance, names, 1)
        )
        return events.Register((new,)), None, "a"
    task = ledger.task(chance.choice(names)) if chance.random() < 0.05 else chance.choice(tasks)

    def mostly(right, *wrong):
        return right if chance.random() < 0.85 else chance.choice(wrong)

    fence = mostly(task.claim and task.claim.fence, None, 3)
    own = tuple(path for path in CHANGED if any(pairwise.covers(lock, path) for lock in task.files))
    changed = mostly(own, some(chance, CHANGED))
    pull = weighed(
        PullFact(mostly(task.branch or "x", "other"), mostly("main", "dev"), task.id, mostly(1, 0), paths=changed)
    )
    common = [
        events.Edit(description=mostly("D", "")),
        events.RecordImpact(Impact(chance.choice([*ORDER, "LOW", "LOW", "UNKNOWN"]), "stated")),
        events.Approve(mostly(risk.digest(task) or "", "0")),
        events.Assign(mostly((), some(chance, LOCKS))),
        events.Branch(mostly(f"fix/issue-{task.issue}-x", "fix/issue-999-x", "main"), fence),
        events.OpenPull(pull, fence),
        events.Merge(weighed(MergeFact(task.id, changed, mostly("m", None))), fence),
        events.Done(ClosingFact(mostly(True, False))),
        events.Unpark(),
    ]
    rare = [
        events.Edit(files=some(chance, LOCKS)),
        events.Edit(depends_on=some(chance, names)),
        events.Lock(some(chance, LOCKS), fence),
        events.Unlock(task.files[:1], fence),
        events.Release(None, fence),
        events.Park("why", fence),
        events.Cancel("why", fence),
    ]
    action = chance.choice(common * 7 + rare)
    target = None if isinstance(action, events.Assign) and chance.random() < 0.2 else task.id
    return action, target, mostly(task.claim.agent if task.claim else "a", "b", "c")


class Witness:
    """Keeps its own account of what was accepted, and says which gates each task has really passed."""

    def __init__(self):
        self.passed = {}
        self.approved = {}
        self.done = set()

    def saw(self, event, before, after):
        data = event.data
        if isinstance(data, events.Approve):
            self.approved[event.task] = (after.impact.risk, after.files)
        if isinstance(data, events.Assign | events.Lock | events.OpenPull | events.Merge):
            self.gates_1_to_3_are_open(after)
        if isinstance(data, events.Branch | events.OpenPull | events.Lock | events.Unlock | events.Release):
            assert (before.claim.agent, before.claim.fence) == (event.actor.agent, data.fence)
        if isinstance(data, events.Assign):
            assert before.claim is None or event.task in [takeover.task for takeover in data.takeovers]
            self.passed[event.task] = 5 if after.branch else 4
        if isinstance(data, events.Branch):
            assert data.branch == f"fix/issue-{after.issue}-x"
            self.advance(event.task, 5)
        if isinstance(data, events.OpenPull | events.Merge):
            assert all(any(pairwise.covers(lock, path) for lock in after.files) for path in data.fact.paths)
        if isinstance(data, events.OpenPull):
            assert (data.fact.branch, data.fact.base, data.fact.commits) == (after.branch, "main", 1)
            self.advance(event.task, 6)
        if isinstance(data, events.Merge):
            assert data.fact.commit
            self.advance(event.task, 7)
        if isinstance(data, events.Done):
            assert data.fact.issue_closed
            self.advance(event.task, 8)
            self.done.add(event.task)

    def advance(self, task, gate):
        assert self.passed[task] >= gate - 1, f"{task} skipped a gate on its way to {gate}"
        self.passed[task] = max(gate, self.passed[task])

    def gates_1_to_3_are_open(self, task):
        assert task.description.strip()
        assert set(task.depends_on) <= self.done
        assert task.impact.risk in ORDER
        if ORDER.index(task.impact.risk) >= 2 or "db/1.sql" in task.files:
            approved_risk, approved_files = self.approved[task.id]
            assert ORDER.index(approved_risk) >= max(2, ORDER.index(task.impact.risk))
            assert all(any(pairwise.within(lock, wider) for wider in approved_files) for lock in task.files)

    def check(self, state):
        tasks = state.open_tasks()
        held = [task for task in tasks if task.claim]
        assert [(task.id, task.files, task.claim) for task in held] == [
            (h.task, h.files, h.claim) for h in state.holdings()
        ]
        for one, other in itertools.combinations(held, 2):
            assert not any(pairwise.conflict(a, b) for a in one.files for b in other.files)
        for task in tasks:
            assert set(task.waiting_on) == set(task.depends_on) - self.done
            assert (task.state in ("implementing", "reviewing")) == (task.claim is not None)
            if task.claim is None and task.state != "merged":
                self.passed[task.id] = 0
        assert {task.id for task in state.finished_tasks() if task.state == "done"} == self.done


def accepts(ledger, task):
    trial = MemoryLedger()
    trial.records, trial.now = dict(ledger.records), ledger.now
    try:
        return bool(trial.submit(events.Assign(), task, "z"))
    except Refused:
        return False


def test_no_order_of_commands_skips_a_gate_or_doubles_a_holder():
    accepted, refused_at = Counter(), Counter()
    for seed in range(25):
        chance, ledger, witness = random.Random(seed), MemoryLedger(risk_floors={"db/": "HIGH"}), Witness()
        for step in range(500):
            ledger.now += chance.choice([1] * 60 + [450])
            action, task, agent = any_command(chance, ledger)
            before = ledger.state.open_tasks()
            try:
                event = ledger.submit(action, task, agent)
            except (Refused, InputError) as refusal:
                refused_at[refusal.gate] += 1
                continue
            if event and event.task:
                accepted[event.type] += 1
                accepted["takeover"] += len(getattr(event.data, "takeovers", ()))
                witness.saw(event, next(each for each in before if each.id == event.task), ledger.task(event.task))
            witness.check(ledger.state)
            if step % 5 == 0:
                free = {each.id for each in dispatch.dispatchable(ledger.state, ledger.leases)}
                assert free == {each.id for each in ledger.state.open_tasks() if accepts(ledger, each.id)}
    # The walk must really get everywhere, or it shows nothing.
    assert accepted["done"] >= 10 and accepted["takeover"] >= 5 and accepted["approve"] >= 20
    assert set(refused_at) >= {1, 2, 3, 4, 5, 6, 7, 8}
