"""Exports, and reading them back."""

import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gitledger.importers import export_tasks, import_tasks
from gitledger.importers.exports import guarded, unguarded
from tests.support.world import World

TRICKY = [
    '=HYPERLINK("http://example.com")',
    "+1",
    "-rf",
    "@ann",
    "＝1+1",
    "1.10",
    "007",
    "1-2",
    "TRUE",
    "Mar 3",
    "'=x",
]


@pytest.fixture
def elsewhere(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    clone = World(tmp_path / "elsewhere").clone("other")
    clone.api().init()
    return clone


def save(clone, format="json"):
    clone.write({f"export.{format}": export_tasks(clone.api()).text(format)})
    return clone.path / f"export.{format}"


def essence(clone):
    tasks = clone.api().tasks(finished=True)
    return [
        (t.id, t.issue, t.state, t.title, t.description, t.files, t.depends_on, t.impact and t.impact.risk)
        for t in tasks
    ]


@pytest.mark.parametrize("format", ["json", "csv"])
def test_an_export_reads_back_as_the_same_tasks_and_never_twice(mac, elsewhere, fixtures, format):
    polaris = mac.api()
    polaris.register(title="=1+1", description='- "One", two\n\n三', files=["src/", "my notes; old.md"], risk="MEDIUM")
    polaris.register(title="No text yet", depends_on=["task-001"])
    polaris.cancel(mac.ready_task(), "Not wanted")
    import_tasks(polaris, fixtures / "beads.jsonl")
    import_tasks(elsewhere.api(), save(mac, format))
    assert essence(elsewhere) == essence(mac)
    assert import_tasks(polaris, save(mac, format)).tasks == []
    assert import_tasks(polaris, save(elsewhere, format)).tasks == []
    assert import_tasks(elsewhere.api(), fixtures / "beads.jsonl").tasks == []


def test_a_table_keeps_what_import_reads(mac, preview):
    row = {"priority": "1", "assignee": "@ann", "labels": "a, b", "due": "2026-01-02", "type": "Bug", "parent": "P-0"}
    mac.write({"in.csv": f"ID,Title,{','.join(row)}\nP-1,A," + ",".join(f'"{cell}"' for cell in row.values())})
    import_tasks(mac.api(), mac.path / "in.csv")
    task = preview(save(mac, "csv")).tasks["P-1"]
    assert {"priority": str(task.priority), **task.origin.fields} == row


def test_the_export_of_an_empty_ledger_reads_back_too(mac):
    assert import_tasks(mac.api(), save(mac)).tasks == []


def test_two_ledgers_task_001_are_two_tasks(mac, elsewhere):
    mac.ready_task(title="Ours")
    elsewhere.ready_task(title="Theirs")
    added = import_tasks(elsewhere.api(), save(mac)).tasks
    assert [(task.id, task.issue, task.title) for task in added] == [("task-002", 2, "Ours")]


@pytest.mark.parametrize("format", ["json", "csv"])
def test_an_export_carries_nobody_past_a_gate(mac, elsewhere, format):
    polaris = mac.api()
    polaris.assign(polaris.approve(mac.ready_task("README.md", risk="HIGH")).id)
    polaris.impact(mac.ready_task(risk="CRITICAL"), "LOW")
    polaris.impact_auto(mac.ready_task("src/cart.py"))
    approved, lowered, computed = import_tasks(elsewhere.api(), save(mac, format)).tasks
    assert (approved.claim, approved.approval, approved.next.code) == (None, None, "approval_needed")
    assert (lowered.state, lowered.impact) == ("analyzing", None)
    assert (computed.impact.source, computed.impact.basis) == ("stated", "asserted")


def test_an_export_of_open_tasks_keeps_what_they_wait_for(mac, preview):
    polaris = mac.api()
    for title in ("Needed", "Forgotten"):
        polaris.cancel(mac.ready_task(title=title), "Not wanted")
    mac.ready_task(title="Waiting", depends_on=["task-001"])
    tasks = preview(export_tasks(polaris, finished=False).text()).tasks.values()
    assert [(task.title, task.state) for task in tasks] == [("Needed", "cancelled"), ("Waiting", "blocked")]


def test_the_command_writes_to_a_pipe_a_file_or_its_json(mac, preview):
    mac.ready_task(title="-日本語")
    assert json.loads(mac.text("export").stdout)["tasks"][0]["title"] == "-日本語"
    assert [task.title for task in preview(mac.run("export")).tasks.values()] == ["-日本語"]
    assert mac.run("export", "Tasks.CSV")["count"] == 1
    content = (mac.path / "Tasks.CSV").read_bytes().decode()
    assert content.startswith('\ufeff"id"')
    assert next(csv.DictReader(io.StringIO(content)))["title"] == "'-日本語"
    assert mac.run("export", "src", exit=2).error["code"] == "bad_file"


@pytest.mark.parametrize("text", [*TRICKY, "\t=1", " =1"])
def test_a_cell_that_a_spreadsheet_would_run_or_convert_is_guarded(text):
    assert guarded(text) == f"'{text}"


@pytest.mark.parametrize("text", ["Add login", "'Tis done", "Release 1.0", "task-001", ""])
def test_ordinary_text_is_left_alone(text):
    assert guarded(text) == text == unguarded(text)


@given(st.text("'=+-@ \t1.a＝"))
def test_a_guard_can_always_be_taken_off_again(text):
    assert unguarded(guarded(text)) == text
    assert not guarded(text).startswith(tuple("=+-@\t"))
