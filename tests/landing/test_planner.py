"""The base only gets a tree that passed, no good task is blamed, and each good task lands once."""

import pytest

from gitledger.landing.planner import Base, Change, Check, Entry, Hold, Push, Result, Return, plan
from tests.support import histories

ONE, OTHER = Change("task-001", "a"), Change("task-002", "b")
QUEUE = [Entry(ONE), Entry(OTHER)]


def test_the_promises_hold_through_thousands_of_histories():
    seen = histories.play(range(3000))

    kinds = ("Push", "failed", "conflict", "base_red", "dependency", "outage", "flake")
    assert min(seen[kind] for kind in kinds) > 100


def blames_at_once(queue, base, results):
    last = results[-1] if results else None
    if last and last.answer == "failed" and [last.chain] == [(entry.change,) for entry in queue[:1]]:
        return Return(last.chain[0], "failed")
    return plan(queue, base, results)


def overlooks_a_moved_base(queue, base, results):
    step = plan(queue, base, results)
    if isinstance(step, Check) and any(each.chain == step.chain != () and each.answer == "passed" for each in results):
        return Push(step.chain)
    return step


@pytest.mark.parametrize(("planner", "fault"), [(blames_at_once, "blamed"), (overlooks_a_moved_base, "never passed")])
def test_the_histories_catch_a_careless_planner(planner, fault):
    with pytest.raises(AssertionError, match=fault):
        histories.play(range(3000), planner)


def test_one_bad_branch_in_20_costs_at_most_8_runs():
    assert max(histories.runs_to_find(culprit, 20) for culprit in range(20)) <= 8


def test_a_remembered_pass_of_the_base_is_no_ground_for_blame():
    results = [Result("base", (), "passed", 0), Result("base", (ONE,), "failed", 1)]

    assert plan([Entry(ONE)], Base("base"), results) == Check(())


def test_the_search_for_a_change_that_mends_the_base_takes_the_latest_first_and_can_be_ended():
    results = [Result("base", (ONE, OTHER), "failed", 1), Result("base", (), "failed", 2)]

    assert plan(QUEUE, Base("base"), results) == Check((OTHER,))
    assert plan(QUEUE, Base("base", may_seek_mend=False), results) == Hold((ONE, OTHER), "base_red")


def test_a_change_that_a_gate_refuses_is_held_only_once_it_is_first_in_line():
    assert plan(QUEUE, Base("base"), [Result("base", (ONE, OTHER), "refused")]) == Check((ONE,))
    assert plan(QUEUE, Base("base"), [Result("base", (OTHER,), "refused")]) == Hold((OTHER,), "refused")
