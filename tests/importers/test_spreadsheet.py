"""CSV as spreadsheets save it and people type it."""

import csv
import io

import pytest

from gitledger.errors import InputError


def saved(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def with_column(rows, index, *cells):
    return [rows[0], *([*row[:index], cell, *row[index + 1 :]] for row, cell in zip(rows[1:], cells, strict=True))]


def test_a_sheet_gives_tasks_with_their_dependencies_paths_and_risk(preview, fixtures):
    seen = preview(fixtures / "sheet.csv")
    assert (seen.format, seen.lost) == ("csv", {})
    assert seen.states == {"1": "done", "2": "analyzing", "3": "blocked"}
    assert seen.edges == {"2": ["1"], "3": ["1", "2"]}
    login, cart = seen.tasks["2"], seen.tasks["3"]
    assert (login.description, login.next.code) == ("Let café guests sign in, at last.", "approval_needed")
    assert (cart.issue, cart.files, cart.impact.risk) == (46, ("src/cart.py", "docs/"), "LOW")


SAVED_AS = {
    "semicolons": lambda rows: saved(rows, delimiter=";"),
    "excel's unicode text": lambda rows: saved(rows, delimiter="\t").encode("utf-16"),
    "all quoted, with a mark": lambda rows: "\ufeff" + saved(rows, quoting=csv.QUOTE_ALL),
    "old mac": lambda rows: saved(rows, lineterminator="\r"),
    "separator line": lambda rows: "sep=;\r\n" + saved(rows, delimiter=";"),
    "a title above": lambda rows: saved([["Tasks"], ["Name", "Shop"], [], *rows]),
    "a total below": lambda rows: saved([*rows, ["", "Total", "", "", "", "", "132"], [""] * 8]),
    "header repeated": lambda rows: saved([*rows[:2], [], rows[0], *rows[2:]]),
    "columns reversed": lambda rows: saved([[*reversed(row), ""] for row in rows]),
    "japanese headings": lambda rows: saved(
        [["番号", "件名", "説明", "状態", "依存", "ファイル", "ISSUE ", "リスク"], *rows[1:]]
    ),
    "formatted numbers": lambda rows: saved(
        with_column(with_column(rows, 0, "1.0", "２", "3.00"), 6, "4.1E+01", "45.0", "＃４６")
    ),
    "by title and issue": lambda rows: saved(with_column(rows, 4, "n/a", "set up ci", "#41 and #45")),
    "windows paths": lambda rows: saved(with_column(rows, 5, "-", ".\\src\\auth.py", "src\\cart.py\ndocs")),
    "decorated states": lambda rows: saved(with_column(rows, 3, "✅ done", "TODO", "")),
}


@pytest.mark.parametrize("how", SAVED_AS)
def test_a_sheet_reads_alike_however_it_was_saved(preview, fixtures, how):
    rows = list(csv.reader((fixtures / "sheet.csv").read_text("utf-8").splitlines()))
    assert preview(SAVED_AS[how](rows)).essence == preview(fixtures / "sheet.csv").essence


@pytest.mark.parametrize(("title", "encoding"), [("Café", "cp1252"), ("表を直す", "cp932")])
def test_a_code_page_is_never_guessed(preview, title, encoding):
    content = f"Title\n{title}\n".encode(encoding)
    with pytest.raises(InputError, match="line 2") as refused:
        preview(content)
    assert f"{encoding} (" in refused.value.hint
    assert list(preview(content, encoding=encoding).tasks) == [title]


def test_rows_without_ids_are_known_by_issue_or_title(preview):
    seen = preview('Task,Issue,Blocked by\n"Plan, then build",,\nTest,"1,045","Plan, then build"\nShip,,1045\n')
    assert seen.edges == {"#1045": ["Plan, then build"], "Ship": ["#1045"]}


def test_a_column_of_ticks_says_what_is_done(preview):
    assert list(preview("Name,Done\nA,TRUE\nB,FALSE\nC,x\nD,\nE,maybe\n").states.values()) == [
        "done", "draft", "done", "draft", "parked",
    ]  # fmt: skip


def test_a_task_may_be_called_total(preview):
    assert list(preview("ID,Title,Description\n1,Total,Add the tax.\n2,Count,\n").tasks) == ["1", "2"]


def test_cells_that_cannot_be_carried_are_listed(preview):
    seen = preview("ID,Title,Issue,Risk,Estimate,Depends on\n1,A,about 45,HGIH,3d,9\n")
    assert set(seen.lost) == {"the issue about 45", "the risk 'HGIH'", "column 'Estimate'", "the dependency on 9"}
    assert (seen.tasks["1"].issue, seen.tasks["1"].impact) == (1, None)


def test_a_mistyped_dependency_does_not_make_a_task_ready(preview):
    seen = preview("ID,Title,Description,Risk,Depends on\n1,A,Work.,low,\n2,B,Work.,low,l\n")
    assert (seen.states, seen.lost["the dependency on l"]) == ({"1": "ready", "2": "parked"}, ["2"])


def test_other_headings_can_be_named(preview):
    seen = preview("Aufgabe;Stand\nAnmelden;done\n", columns={"title": "aufgabe", "state": "Stand"})
    assert seen.states == {"Anmelden": "done"}


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("Aufgabe;Stand\nA;done\n", r"no title column \(line 1: Aufgabe, Stand\)"),
        ("Title,Status\nA,done\nPlan, then build,done\n", "line 3: the row has 3 cells"),
        ('Title,Status\n"A,done\nB,done\n', "line 2: a cell's double quotes"),
        ("Title,Status,Status\nA,done,open\n", "two columns are named 'Status'"),
        ("Title,Depends on\nA,#REF!\n", "line 2: Depends on holds the spreadsheet error"),
        ("Title,Status\n", "holds no task"),
    ],
)
def test_a_sheet_that_could_be_misread_is_refused_with_its_line(preview, content, said):
    with pytest.raises(InputError, match=said):
        preview(content)
