"""Advisory fields, from `register` through dispatch to export."""

import json

import pytest

from gitledger import InputError, Refused
from gitledger.advice import dispatch
from gitledger.advice.fields import ADVISORY, values_of
from gitledger.format import events
from gitledger.mcp.tools import TOOLS
from tests.support.memory import MemoryLedger

EXAMPLES = {"priority": 0, "needs": ("gpu", "macos")}
"""A value other than the default, for each field."""


def order(ledger, *has):
    return [task.id for task in dispatch.dispatchable(ledger.state, ledger.leases, has)]


def advisory(task):
    return {name: getattr(task, name) for name in ADVISORY}


def test_priority_comes_before_chain_length_and_dependencies_inherit_it():
    ledger = MemoryLedger()
    idle, long, soon = ledger.register(extra={"priority": 4}), ledger.register(), ledger.register(extra={"priority": 1})
    plain, root = ledger.register(), ledger.register(extra={"priority": 3})
    for depth in range(3):
        ledger.register(depends_on=(ledger.state.open_tasks()[-1].id if depth else long,))
    ledger.register(depends_on=(ledger.register(depends_on=(root,)),), extra={"priority": 0})
    assert order(ledger) == [root, soon, long, plain, idle]


def test_a_task_is_offered_only_where_all_of_its_needs_are_met_but_can_be_named_anywhere():
    ledger = MemoryLedger()
    both, one = ledger.register(extra={"needs": ["gpu", "mac"]}), ledger.register(extra={"needs": ["gpu"]})
    assert (order(ledger), order(ledger, "gpu", "x"), order(ledger, "mac", "gpu")) == ([], [one], [both, one])
    with pytest.raises(Refused) as refusal:
        ledger.submit(events.Assign())
    assert refusal.value.hint.endswith("--has gpu mac")
    assert ledger.submit(events.Assign(), both)


@pytest.mark.parametrize("junk", [True, -1, [[]], {"a": 1}, "?", 1.5])
def test_a_stored_value_that_makes_no_sense_counts_as_the_default(junk):
    ledger = MemoryLedger()
    task = ledger.register(extra={"priority": junk, "needs": junk})
    found = values_of(ledger.task(task))
    assert (found["priority"], found["needs"], order(ledger)) == (2, (), [task])


def test_every_field_is_registered_edited_and_reset(mac, tmp_path):
    polaris, defaults = mac.api(), {name: field.default for name, field in ADVISORY.items()}
    (tmp_path / "tasks.jsonl").write_text(json.dumps({"title": "T", **EXAMPLES}))
    assert advisory(polaris.register_file(tmp_path / "tasks.jsonl")[0]) == EXAMPLES
    task = polaris.register(title="T", **EXAMPLES)
    assert advisory(task) == advisory(polaris.edit(task.id, title="Other")) == EXAMPLES
    assert advisory(polaris.edit(task.id, **defaults)) == defaults
    assert advisory(polaris.edit(task.id, **EXAMPLES)) == EXAMPLES


def test_every_field_reaches_the_mcp_tools(mac):
    given = json.loads(json.dumps(EXAMPLES))
    task = TOOLS["register"].answer(mac.api, {"title": "T", "description": "D", "risk": "LOW", **given})["task"]
    assert {name: task[name] for name in ADVISORY} == given
    assert TOOLS["dispatchable"].answer(mac.api, {})["needs_tags"] == [task["id"]]
    assert TOOLS["assign"].answer(mac.api, {"has": given["needs"]})["task"]["id"] == task["id"]
    edited = TOOLS["edit"].answer(mac.api, {"task": task["id"], "priority": 3, "needs": []})["task"]
    assert (edited["priority"], edited["needs"]) == (3, [])


@pytest.mark.parametrize("form", ["json", "csv"])
def test_every_field_survives_export_and_import(mac, templates, tmp_path, form):
    mac.ready_task(**EXAMPLES)
    mac.ready_task()
    path = tmp_path / f"export.{form}"
    path.write_bytes(mac.api().export_tasks().text(form).encode())
    (tmp_path / "other").mkdir()
    other = templates.world(tmp_path / "other").clone("other").api()
    other.init()
    imported = other.import_tasks(path)
    assert (list(map(advisory, imported.tasks)), imported.not_carried) == (list(map(advisory, mac.api().tasks())), [])


@pytest.mark.parametrize("bad", [{"priority": 5}, {"priority": True}, {"needs": ["$(x)"]}, {"needs": [1]}])
def test_a_bad_value_is_refused_with_its_line(mac, tmp_path, bad):
    (tmp_path / "tasks.jsonl").write_text('{"title": "A"}\n' + json.dumps({"title": "B", **bad}))
    with pytest.raises(InputError, match=r"line 2: .* is not a"):
        mac.api().register_file(tmp_path / "tasks.jsonl")


@pytest.mark.slow
def test_the_command_line_offers_a_task_by_its_tags(mac):
    plain = mac.ready_task()
    flags = ("--title", "T", "--description", "D", "--risk", "LOW", "--priority", "0", "--needs", "GPU,mac")
    task = mac.run("register", *flags)["task"]
    assert (task["priority"], task["needs"]) == (0, ["gpu", "mac"])
    listed = mac.run("dispatchable", "--has", "gpu")
    assert ([each["id"] for each in listed["tasks"]], listed["needs_tags"]) == ([plain], [task["id"]])
    assert mac.run("assign", "--next", "--has", "gpu", "--has", "Mac")["task"]["id"] == task["id"]
    assert mac.run("edit", task["id"], "--no-needs")["task"]["needs"] == []
