"""What an import does to the ledger."""

import shutil

import pytest

from gitledger.errors import InputError, Refused
from gitledger.importers import import_tasks
from tests.support.world import LEDGER, finish


def sheet(clone, *rows):
    clone.write({"tasks.csv": "\n".join(["ID,Title,Description,Status,Depends on,Issue", *rows])})
    return clone.path / "tasks.csv"


def test_every_format_arrives_in_one_push_and_a_second_run_adds_nothing(world, mac, linux, fixtures):
    for name in ["mergegate.json", "beads.jsonl", "taskmaster.json", "sheet.csv", "backlog"]:
        before = world.tip()
        first = import_tasks(mac.api(), fixtures / name)
        after = world.tip()
        again = import_tasks(linux.api(), fixtures / name)
        assert world.git("rev-parse", f"{LEDGER}^") == before
        assert (again.tasks, world.tip()) == ([], after)
        assert again.existing == {task.origin.id: task.id for task in first.tasks}
    assert linux.api().locks() == []
    assert {each.basis for event in linux.api().log()[1:] for each in event.evidence} == {"asserted"}
    assert linux.run("verify", "--full")["ok"]


def test_a_dry_run_shows_the_same_tasks_and_changes_nothing(world, mac, fixtures):
    before = world.tip()
    dry = mac.run("import", fixtures / "beads.jsonl", "--dry-run")
    assert (dry["dry_run"], dry["effect_dispatched"], world.tip()) == (True, False, before)
    real = mac.run("import", fixtures / "beads.jsonl")
    for task in dry["tasks"] + real["tasks"]:
        del task["created_at"], task["updated_at"]
    assert (real["effect_dispatched"], real["tasks"], real["not_carried"]) == (True, dry["tasks"], dry["not_carried"])


def test_a_person_sees_what_came_and_what_did_not_even_from_a_pipe(mac):
    shown = mac.text("import", "-", "--column", "title=Was", input="Was,Dauer\nAnmelden \x1b[31m,3d\n").stdout
    assert "task-001" in shown and "column 'Dauer'" in shown and "imported 1 task from csv" in shown
    assert "\x1b" not in shown


def test_an_approval_given_elsewhere_must_be_given_again(mac, fixtures):
    polaris = mac.api()
    import_tasks(polaris, fixtures / "mergegate.json")
    polaris.edit("task-002", description="Let guests sign in.")
    with pytest.raises(Refused) as refused:
        polaris.assign("task-002")
    assert (refused.value.gate, refused.value.code) == (3, "approval_needed")


def test_imports_that_race_add_each_task_once(mac, linux, fixtures):
    started = [clone.start("import", fixtures / "taskmaster.json") for clone in (mac, linux, mac, linux)]
    replies = list(map(finish, started))
    assert [reply.exit for reply in replies] == [0, 0, 0, 0]
    assert sorted(len(reply["tasks"]) for reply in replies) == [0, 0, 0, 7]
    assert len(mac.api().tasks(finished=True)) == 7


def test_an_import_that_loses_a_race_adds_the_rest_and_links_to_the_winners_tasks(mac, linux, monkeypatch):
    polaris = mac.api()
    submit = polaris.register_entries

    def after_the_other_clone(entries):
        monkeypatch.undo()
        import_tasks(linux.api(), sheet(linux, "1,A,Work.,,,"))
        linux.ready_task(issue=9)
        return submit(entries)

    monkeypatch.setattr(polaris, "register_entries", after_the_other_clone)
    done = import_tasks(polaris, sheet(mac, "1,A,Work.,,,", "2,B,Work.,,1,9"))
    assert done.existing == {"1": "task-001"}
    assert [(task.id, task.issue, task.depends_on) for task in done.tasks] == [("task-003", 10, ("task-001",))]


def test_a_later_import_leaves_earlier_tasks_alone_and_says_what_changed(mac):
    polaris = mac.api()
    import_tasks(polaris, sheet(mac, "1,A,Work.,,,", "2,B,Work.,,,", "3,C,Work.,,,"))
    polaris.edit("task-001", title="Edited here")
    later = import_tasks(polaris, sheet(mac, "1,A,Work.,Done,,", "2,Renamed,Work.,,,", "4,D,Work.,,3 task-002,"))
    assert {loss.what: loss.ids for loss in later.not_carried} == {
        "the state 'Done'": ("1",),
        "a changed title": ("2",),
    }
    assert [task.depends_on for task in later.tasks] == [("task-003", "task-002")]
    assert [task.title for task in polaris.tasks()] == ["Edited here", "B", "C", "D"]


def test_another_list_with_the_same_ids_is_not_taken_for_the_first(mac):
    polaris = mac.api()
    import_tasks(polaris, sheet(mac, "1,A,Work.,,,", "2,B,Work.,,,"))
    other = sheet(mac, "1,X,Work.,,,", "2,Y,Work.,,1,")
    with pytest.raises(InputError, match="2 ids came in before under another title"):
        import_tasks(polaris, other)
    assert import_tasks(polaris, other, prefix="").tasks == []
    added = import_tasks(polaris, other, prefix="web").tasks
    assert [(task.origin.id, task.depends_on) for task in added] == [("web/1", ()), ("web/2", ("task-003",))]


@pytest.mark.parametrize(
    ("first", "second"),
    [(["1,A,Work.,,,"], ["1,X,Work.,,,", "2,Y,Work.,,,"]), (["1,Set up,,,,", "2,B,,,,"], ["1,Set up,,,,", "2,Y,,,,"])],
)
def test_one_clash_is_enough_where_ids_only_count(mac, first, second):
    polaris = mac.api()
    import_tasks(polaris, sheet(mac, *first))
    with pytest.raises(InputError, match="1 id came in before under another title"):
        import_tasks(polaris, sheet(mac, *second))
    assert len(import_tasks(polaris, sheet(mac, *second), prefix="ops").tasks) == 2


def test_jira_rows_that_came_in_under_their_titles_are_known_again_and_a_key_may_be_renamed(mac):
    """Release 0.2.0 read such an export with --column, and found no id in it."""
    mac.write({"old.csv": "Title\nRegar\n", "new.csv": "Resumen,Clave de incidencia\nRegar,H-1\nCavar,H-2\n"})
    polaris = mac.api()
    import_tasks(polaris, mac.path / "old.csv")
    again = import_tasks(polaris, mac.path / "new.csv", columns={"title": "Resumen"})
    assert (again.existing, [task.origin.id for task in again.tasks]) == ({"H-1": "task-001"}, ["H-2"])
    mac.write({"new.csv": "Resumen,Clave de incidencia\nCavar hondo,H-2\n"})
    assert [loss.what for loss in import_tasks(polaris, mac.path / "new.csv").not_carried] == ["a changed title"]


def test_a_backlog_task_that_is_archived_later_does_not_arrive_twice(mac, fixtures, tmp_path):
    folder = shutil.copytree(fixtures / "backlog", tmp_path / "backlog")
    import_tasks(mac.api(), folder)
    shutil.move(folder / "tasks/task-4 - Old-idea.md", folder / "archive/tasks")
    assert import_tasks(mac.api(), folder).tasks == []
