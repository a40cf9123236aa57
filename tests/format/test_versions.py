"""What each format may hold, and where the rules of formats 1 and 2 differ."""

import json
import random
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Literal, get_args, get_origin

import pytest

from gitledger.errors import InputError, PolarisError, Refused
from gitledger.format import apply, codec, events, extra, limits, models, planning, versions
from gitledger.format.models import PullFact
from gitledger.format.record import Record, record
from tests.support.memory import MemoryLedger, weighed

FIXTURES = Path(__file__).parents[1] / "ledger/fixtures"


def schema(version):
    """Every stored record of a format, with its fields and their choices."""
    found = {}

    def choices(kind):
        if is_dataclass(kind):
            describe(kind)
        return get_args(kind) if get_origin(kind) is Literal else [c for part in get_args(kind) for c in choices(part)]

    def describe(kind):
        found[getattr(kind, "name", kind.__name__)] = {
            each.name: sorted(c for c in choices(each.type) if each.metadata.get("choices", {}).get(c, 1) <= version)
            for each in fields(kind)
            if each.metadata.get("since", 1) <= version
        }

    actions = [kind for kind in events.ACTIONS.values() if kind.traits.since <= version]
    for kind in (events.Event, models.Task, models.Holding, models.Format, models.Pointer, *actions):
        describe(kind)
    return found


def refusal(call, *arguments, **keywords):
    with pytest.raises(PolarisError) as caught:
        call(*arguments, **keywords)
    return caught.value


def new(**given):
    return events.NewTask("Title", "Text", **given)


def issues(ledger):
    return [task.issue for task in ledger.state.open_tasks()]


@pytest.mark.parametrize("version", [1, 2, 3])
def test_whatever_came_after_a_released_format_says_so(version):
    assert schema(version) == json.loads((FIXTURES / f"format-{version}/schema.json").read_text())


def test_an_event_declares_every_trait_and_has_a_rule():
    with pytest.raises(TypeError, match="no traits"):
        type("Careless", (events.Action,), {}, name="careless")
    assert events.Traits._field_defaults == {}
    assert set(events.ACTIONS.values()) == set(apply._RULES)


def test_a_later_field_or_choice_is_unwritten_at_its_default_and_found_at_any_depth():
    @record
    class Inner(Record):
        mode: str = versions.since(2, default="old")
        kind: Literal["a", "b"] = versions.choices_since({"b": 2}, default="a")

    @record
    class Outer(Record):
        items: tuple[Inner, ...] | None = None

    assert codec.plain(Inner()) == {"kind": "a"}
    versions.require_fit(1, Outer((Inner(),)))
    for inner, words in ((Inner(mode="new"), "mode needs"), (Inner(kind="b"), "kind b needs")):
        assert words in refusal(versions.require_fit, 1, Outer((Inner(), inner))).message
        versions.require_fit(2, Outer((inner,)))


@pytest.mark.parametrize(
    "write",
    [
        lambda ledger: ledger.register(extra={"colour": "red"}),
        lambda ledger: ledger.submit(events.Edit(extra={"colour": "red"}), "task-001"),
        lambda ledger: ledger.submit(events.Barrier(), extra={"colour": "red"}),
    ],
)
def test_format_1_refuses_the_open_map_until_it_is_upgraded(write):
    ledger = MemoryLedger(format=1)
    ledger.register()
    before = dict(ledger.records)
    error = refusal(write, ledger)
    assert (error.code, ledger.records) == ("upgrade_needed", before)
    assert "colour needs format 2" in error.message
    assert "git polaris upgrade" in error.hint
    ledger.submit(events.Upgrade(2))
    write(ledger)


def test_no_event_takes_a_ledger_back_or_to_an_unknown_format():
    ledger = MemoryLedger()
    barrier = ledger.submit(events.Barrier())
    for version in range(-1, versions.NEWEST + 2):
        event = replace(barrier, type="upgrade", data=events.Upgrade(version), seq=barrier.seq + 1)
        event = replace(event, evidence=apply.evidence_for(event, ledger.state.policy))
        with pytest.raises((Refused, InputError)):
            apply.apply(ledger.state, event)


def test_an_edit_sets_and_removes_keys_of_the_open_map_even_under_a_claim():
    ledger = MemoryLedger()
    task = ledger.register(extra={"a": 1, "b": ["x"]})
    ledger.submit(events.Assign(), task)
    ledger.submit(events.Edit(extra={"a": None, "c": 0.5}), task)
    assert ledger.task(task).extra == {"b": ["x"], "c": 0.5}
    ledger.submit(events.Edit(extra={"b": None, "c": None}), task)
    assert b"extra" not in codec.canonical(ledger.task(task))


@pytest.mark.parametrize(
    "bad",
    [
        {"Upper": 1}, {"é": 1}, {"a\n": 1}, {"a": float("nan")}, {"a": float("inf")}, {"a": 2**60}, {"a": "\0"},
        {"a": [[[[[1]]]]]}, {"a": "x" * extra.BYTES}, {f"k{number}": 1 for number in range(extra.KEYS + 1)},
    ],
)  # fmt: skip
def test_the_open_map_is_bounded(bad):
    ledger = MemoryLedger()
    assert isinstance(refusal(ledger.register, extra=bad), InputError)
    assert isinstance(refusal(ledger.submit, events.Barrier(), extra=bad), InputError)


def test_edits_cannot_grow_the_open_map_past_its_bound():
    ledger = MemoryLedger()
    task = ledger.register(extra={"a": "x" * 10_000})
    assert refusal(ledger.submit, events.Edit(extra={"b": "x" * 10_000}), task).code == "too_large"


@pytest.mark.parametrize("huge", [limits.ISSUE, limits.ISSUE - 1, 20261225])
def test_a_huge_issue_number_leaves_the_count_alone(huge):
    ledger = MemoryLedger()
    ledger.submit(events.Register((new(), new(issue=huge), new(issue=45))))
    ledger.submit(events.Edit(issue=huge - 1), ledger.register())
    ledger.register()
    assert issues(ledger) == [46, huge, 45, huge - 1, 48]


def test_numbering_that_ran_out_in_format_1_goes_on_after_the_upgrade():
    ledger = MemoryLedger(format=1)
    ledger.submit(events.Cancel("not needed"), ledger.register(issue=7))
    ledger.register(issue=limits.ISSUE)
    assert refusal(ledger.register).code == "bad_issue"
    ledger.submit(events.Upgrade(2))
    ledger.submit(events.Register((new(), new(issue=9), new())))
    assert issues(ledger) == [limits.ISSUE, 10, 9, 11]


@pytest.mark.parametrize("seed", range(10))
def test_every_issue_leads_to_a_task_that_has_it_and_no_automatic_number_is_in_use(seed):
    chance, ledger = random.Random(seed), MemoryLedger(format=1)
    numbers = [1, 2, 3, *range(planning.COUNTED, planning.COUNTED + 3), *[limits.ISSUE - 1] * (seed % 2)]
    for step in range(60):
        if step == seed * 3:
            ledger.submit(events.Upgrade(2))
        state = ledger.state
        live, used = state.open_tasks(), {task.issue for task in state.open_tasks() + state.finished_tasks()}
        free = [number for number in numbers if number not in {task.issue for task in live}]
        if live and chance.random() < 0.6:
            actions = [events.Cancel("no"), *(events.Edit(issue=number) for number in free[:1])]
            ledger.submit(chance.choice(actions), chance.choice(live).id)
        elif free and chance.random() < 0.6:
            ledger.register(issue=chance.choice(free))
        elif state.version == 2:
            assert ledger.task(ledger.register()).issue not in used
    state = ledger.state
    assert all(state.task_of_issue(task.issue).issue == task.issue for task in state.finished_tasks())
    assert all(state.task_of_issue(task.issue) == task for task in state.open_tasks())


@pytest.mark.parametrize("format", [1, 2])
def test_an_issue_that_a_task_leaves_leads_to_its_earlier_task_again(format):
    ledger = MemoryLedger(format=format)
    for _ in range(2):
        earlier = ledger.register(issue=5)
        ledger.submit(events.Cancel("not now"), earlier)
    ledger.submit(events.Edit(issue=6), ledger.register(issue=5))
    assert (ledger.state.task_of_issue(5) is None) == (format == 1)
    ledger.submit(events.Upgrade(2))
    assert ledger.state.task_of_issue(5).id == earlier


def test_a_branch_in_review_cannot_become_the_base():
    ledger = MemoryLedger()
    task, branch = ledger.register(), "fix/issue-1-x"
    fence = ledger.submit(events.Assign(), task).seq
    ledger.submit(events.Branch(branch, fence), task)
    ledger.submit(events.OpenPull(weighed(PullFact(branch, "main", "a" * 40, 1)), fence), task)
    policy = replace(ledger.state.policy, base=branch, revision=1)
    assert refusal(ledger.submit, events.SetPolicy(policy)).code == "tasks_in_flight"


def test_the_upgrade_names_the_cause_for_which_format_1_parked_a_task():
    ledger = MemoryLedger(format=1)
    lost, other = ledger.register("a"), ledger.register("b")
    for task in (lost, other):
        ledger.submit(events.Park("issue #1 was deleted on the forge"), task)
    ledger.submit(events.Upgrade(3))
    assert [ledger.task(task).parked_for for task in (lost, other)] == ["lost_issue", None]
