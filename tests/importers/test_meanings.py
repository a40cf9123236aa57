"""What a tracker means by its priorities, parents, links and states."""

import pytest

from gitledger.errors import InputError
from gitledger.importers import import_tasks
from tests.importers.test_formats import bead, task


def priorities(seen):
    return [each.priority for each in seen.tasks.values()]


def test_jira_links_parents_and_resolutions_need_no_option(preview, fixtures):
    seen = preview(fixtures / "jira.csv")
    assert seen.edges == {"P-1": ["P-2", "P-3"], "P-3": ["P-2"], "P-4": ["P-2"]}
    assert list(seen.states.values()) == [
        "blocked",
        "analyzing",
        "blocked",
        "blocked",
        "cancelled",
        "cancelled",
        "done",
    ]
    assert (priorities(seen), seen.lost) == ([2, 0, 3, 4, 1, 1, 1], {"work in progress": ["P-2"]})


@pytest.mark.parametrize(
    ("header", "words"),
    [
        (
            "Resumen,Clave de incidencia,Estado,Resolución,Categoría de estado,Prioridad,Clave principal,"
            "Entrada (Blocks),Salida (Blocks)",
            "Tareas por hacer,Finalizada,Listo,Duplicada,Alta",
        ),
        (
            "Résumé,Clé de ticket,État,Résolution,Catégorie d'état,Priorité,Clé parent,"
            "Lien du ticket entrant (Blocks),Lien de ticket sortant (Blocks)",
            "À faire,Terminé(e),Terminé,Doublon,Haute",
        ),
        (
            "Resumo,Chave da item,Status,Resolução,Categoria do status,Prioridade,Chave pai,"
            "Entrada (Blocks),Saída (Blocks)",
            "Tarefas pendentes,Concluído,Itens concluídos,Duplicado,Alta",
        ),
        (
            "Zusammenfassung,Vorgangsschlüssel,Status,Lösung,Statuskategorie,Priorität,Übergeordnet,"
            "Eingehende Vorgangsverknüpfung (Blocks),Ausgehende Vorgangsverknüpfung (Blocks)",
            "Zu erledigen,Erledigt,Fertig,Duplikat,Hoch",
        ),
    ],
    ids=["es", "fr", "pt", "de"],
)
def test_jira_in_another_language_needs_no_option(preview, header, words):
    new, done, category, duplicate, high = words.split(",")
    rows = [f"A,J-1,{new},,,{high},,,J-2", f"B,J-2,{new}", f"C,J-3,Live,,{category},,J-1", f"D,J-4,{done},{duplicate}"]
    seen = preview("\n".join([header, *rows]))
    assert seen.states == {"J-1": "draft", "J-2": "draft", "J-3": "done", "J-4": "cancelled"}
    assert (seen.edges, priorities(seen)[0], seen.lost) == ({"J-1": ["J-3"], "J-2": ["J-1"]}, 1, {})


def test_a_foreign_heading_means_nothing_in_an_english_table(preview):
    assert list(preview("Title,Principal\nLoan,500\n").lost) == ["column 'Principal'"]


def test_any_backlog_list_is_open_unless_its_name_says_more(preview):
    names = ["Product Backlog", "📋 Sprint 3 backlog", "Backlog (done)", "Backlog - on hold", "Tea corner"]
    seen = preview({
        "lists": [{"id": name, "name": name} for name in names],
        "cards": [{"id": name, "name": "A", "desc": "Work.", "idList": name} for name in names],
    })  # fmt: skip
    assert list(seen.states.values()) == ["analyzing", "analyzing", "parked", "parked", "parked"]


@pytest.mark.parametrize(
    ("text", "problem"),
    [("Title\n" + "Bake\n" * 400_000, "limit is 20,000"), ("Title\n" + "," * 300_000, "more than 200,000 cells")],
    ids=["rows", "cells"],
)
def test_a_table_far_past_a_limit_is_not_read_to_its_end(preview, text, problem):
    with pytest.raises(InputError, match=problem):
        preview(text + '\n"never closed')


def test_linear_parents_and_archived_issues_need_no_option(preview, fixtures):
    seen = preview(fixtures / "linear.csv")
    assert seen.edges == {"E-1": ["E-2"], "E-2": ["E-3"]}
    assert list(seen.states.values()) == ["blocked", "analyzing", "done", "cancelled", "cancelled"]
    assert priorities(seen) == [2, 0, 1, 3, 2]


def test_both_of_trellos_exports_need_no_option(preview, fixtures):
    board = preview(fixtures / "trello.json")
    assert board.states == {"c1": "done", "c2": "cancelled", "c3": "analyzing", "c4": "cancelled"}
    assert board.tasks["c3"].description == "Add tax.\n\n## Checklists\n\nSteps\n- [x] Sum"
    assert (board.lost["comments"], board.lost["a template, separator or link card"]) == (["c3"], ["c5"])
    rows = "c1,Ship it,Soon.,Done,true\nc2,Old,Once.,To Do,true\n"
    assert preview(f"Card ID,Card Name,Card Description,List Name,Archived\n{rows}").essence == board.essence[:2]


def test_priority_arrives_as_priority(preview):
    assert priorities(preview([bead("a", priority=3), bead("b"), bead("c", priority=None)])) == [3, 0, 2]
    assert priorities(preview([bead("a")])) == [2]
    assert priorities(preview({"tasks": [task(1, priority="high", subtasks=[task(1)]), task(2)]})) == [1, 1, 2]
    seen = preview("Title,Priority\nA,P1 - High\nB,🔴 URGENT\nC,3.0\nD,5\nE,soon\nF,1.5\n")
    assert priorities(seen) == [1, 0, 3, 4, 2, 2]
    assert list(seen.lost.values()) == [["D"], ["E"], ["F"]]


@pytest.mark.parametrize(
    ("word", "typed"), [("Gereed", "gereed"), ("✔️ Готово", "готово"), ("✅", "✅"), ("New", "new")]
)
def test_a_trackers_own_word_can_be_given_a_meaning_in_every_format(preview, word, typed):
    for source in (
        f"ID,Title,Status\n1,A,{word}\n",
        [bead("1", status=word)],
        {"tasks": [task(1, status=word)]},
        {"tasks": [{"id": "1", "title": "A", "state": word}]},
        f"---\nid: 1\ntitle: A\nstatus: {word}\n---\n",
        {"lists": [{"id": "l", "name": word}], "cards": [{"id": "1", "name": "A", "idList": "l"}]},
    ):
        assert preview(source, states={typed: "done"}).states == {"1": "done"}


def test_a_word_cannot_mean_what_is_no_state(preview):
    with pytest.raises(InputError, match="'klaar', which is no state"):
        preview("Title\nA\n", states={"Erledigt": "klaar"})


def test_bookkeeping_records_are_listed_and_hold_nothing_up(preview):
    seen = preview([
        bead("agent", issue_type="agent"), bead("mr", issue_type="merge-request"), bead("role", labels=["gt:role"]),
        bead("x-wisp-1"), bead("patrol", issue_type="molecule"), bead("form", is_template=True),
        bead("step", ("parent-child", "form")), bead("work", ("blocks", "mr")),
    ])  # fmt: skip
    assert seen.states == {"work": "analyzing"}
    assert len({name for names in seen.lost.values() for name in names}) == 8


def test_a_cancelled_parent_parks_its_children_and_a_ring_of_parents_stops_nothing(preview):
    seen = preview("ID,Title,Status,Parent\n1,A,cancelled,\n2,B,,1\n3,C,,4\n4,D,,3\n5,E,,5\n6,F,,9\n")
    assert (seen.states["2"], len(seen.edges), seen.lost["a parent"]) == ("parked", 1, ["6"])


def test_a_new_child_of_an_earlier_task_is_reported(mac):
    for rows in ("1,A,", "1,A,\n2,B,1"):
        mac.write({"tasks.csv": f"ID,Title,Parent\n{rows}"})
        done = import_tasks(mac.api(), mac.path / "tasks.csv")
    assert [(loss.what, loss.ids) for loss in done.not_carried] == [("the wait for 2", ("1",))]
