import itertools
import random

import pytest

from gitledger import Refused
from gitledger.advice import dispatch
from gitledger.format import dag, events
from gitledger.format.models import task_id
from tests.support.memory import MemoryLedger


def test_each_task_stands_one_level_after_its_latest_dependency():
    chance = random.Random(5)
    for _ in range(50):
        order = chance.sample([task_id(number) for number in range(990, 1020)], 30)
        graph = {task: chance.sample(order[:at], min(at, chance.randint(0, 3))) for at, task in enumerate(order)}
        depth = {task: level for level, tasks in enumerate(dag.levels(graph)) for task in tasks}
        assert depth == {task: max((depth[other] + 1 for other in graph[task]), default=0) for task in order}


def test_a_cycle_is_refused_and_printed_in_the_order_of_its_dependencies():
    graph = {"task-001": ["task-002"], "task-002": ["task-003"], "task-003": ["task-001"], "task-004": ["task-001"]}
    with pytest.raises(Refused) as refusal:
        dag.levels(graph)
    cycle = refusal.value.details["cycle"]
    assert len(cycle) == 4 and all(after in graph[task] for task, after in itertools.pairwise(cycle))
    assert " -> ".join(cycle) in refusal.value.message


def test_a_chain_of_thousands_needs_no_recursion():
    ledger = MemoryLedger()
    chain = [events.NewTask("T", "D", depends_on=(f"entry:{index + 1}",)) for index in range(2999)]
    ledger.submit(events.Register((*chain, events.NewTask("T", "D"))))
    assert dag.levels({task.id: task.depends_on for task in ledger.state.open_tasks()})[0] == ["task-3000"]


def test_the_task_with_the_longest_chain_behind_it_is_dispatched_first():
    ledger = MemoryLedger()
    alone, wide, deep = ledger.register(), ledger.register(), ledger.register()
    for _ in range(3):
        ledger.register(depends_on=(wide,))
    ledger.register(depends_on=(ledger.register(depends_on=(deep,)),))
    assert [task.id for task in dispatch.dispatchable(ledger.state, ledger.leases)] == [deep, wide, alone]
