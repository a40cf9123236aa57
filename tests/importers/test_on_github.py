"""Importing where issues live on the forge, so that gate 0 has something to check."""

import pytest

from gitledger.errors import Failed
from gitledger.importers import export_tasks, import_tasks
from tests.support.world import World


def test_only_an_issue_that_the_forge_shows_open_comes_with_a_task(github):
    live, closed = github.open_issue("Login", "From the issue."), github.open_issue()
    github.set_state(closed, "closed")
    rows = [f"a,A,,{live}", f"b,B,,{closed}", "c,C,,999", "d,D,,", f"e,E,done,{closed}", f"f,F,,{live}"]
    github.clone.write({"tasks.csv": "\n".join(["ID,Title,Status,Issue", *rows])})
    done = import_tasks(github.person, github.clone.path / "tasks.csv")
    assert [(task.issue, task.next and task.next.gate) for task in done.tasks] == [
        (live, 3), (None, 0), (None, 0), (None, 0), (closed, None), (None, 0),
    ]  # fmt: skip
    assert (done.tasks[0].title, done.tasks[0].description) == ("A", "From the issue.")
    assert [loss.ids for loss in done.not_carried] == [("b",), ("c",), ("f",)]


def test_prepare_opens_one_issue_for_each_task_that_waits_for_one(github):
    github.clone.write({"tasks.csv": "ID,Title,Description,Status\na,Same,Work.,\nb,Same,Work.,\nc,Later,,on hold"})
    (held,) = [
        each for each in import_tasks(github.person, github.clone.path / "tasks.csv").held_up if each.code == "no_issue"
    ]
    assert (held.tasks, held.command) == (("task-001", "task-002"), "git polaris prepare --issues")
    lines = []
    first, second = github.person.prepare(issues=True, progress=lines.append).tasks
    assert lines[1:] == [f"1 of 2: task-001 has issue #{first.issue}", f"2 of 2: task-002 has issue #{second.issue}"]
    assert first.issue != second.issue
    assert (github.person.issue(first.issue).title, first.description, first.next.gate) == ("Same", "Work.", 3)
    assert github.person.prepare(issues=True).tasks == []


def test_a_forge_that_cannot_be_asked_stops_the_import(world, github, fixtures, monkeypatch):
    before = world.tip()
    monkeypatch.setenv("GH_ENTERPRISE_TOKEN", "wrong")
    with pytest.raises(Failed):
        import_tasks(github.clone.api(), fixtures / "sheet.csv")
    assert world.tip() == before


def test_a_git_ledgers_issue_numbers_are_not_taken_for_githubs(github, tmp_path):
    (tmp_path / "other").mkdir()
    other = World(tmp_path / "other").clone("other")
    other.api().init()
    other.ready_task(issue=github.open_issue("Unrelated"))
    other.write({"export.json": export_tasks(other.api()).text()})
    assert [task.issue for task in import_tasks(github.person, other.path / "export.json").tasks] == [None]
