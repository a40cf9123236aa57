"""mergegate, Beads and Task Master, each read for what its own tool means by it."""

import json
import shutil

import pytest

from gitledger.errors import InputError, Refused


def bead(name, *links, **fields):
    dependencies = [{"issue_id": name, "depends_on_id": target, "type": kind} for kind, target in links]
    return {"id": name, "title": name, "description": "Work.", "dependencies": dependencies, **fields}


def task(number, **fields):
    return {"id": number, "title": f"Task {number}", "description": "Work.", "status": "pending", **fields}


def test_mergegate_tasks_keep_their_ids_issues_and_dependencies(preview, fixtures):
    seen = preview(fixtures / "mergegate.json")
    assert seen.format == "mergegate"
    assert seen.states == {"setup": "done", "login": "draft", "cart": "draft", "deploy": "parked"}
    assert seen.edges == {"login": ["setup"], "cart": ["login"]}
    assert [each.issue for each in seen.tasks.values()] == [41, 45, 46, 47]
    assert seen.tasks["setup"].title == "型定義を追加する"
    assert seen.lost["the dependency on gone"] == ["deploy"]


def test_a_mergegate_lock_becomes_paths_and_its_evidence_only_a_note(preview, fixtures):
    seen = preview(fixtures / "mergegate.json")
    login, setup = seen.tasks["login"], seen.tasks["setup"]
    assert (login.files, login.claim, login.approval, login.branch) == (("src/auth.py",), None, None, None)
    assert (login.impact.risk, login.impact.symbols, login.impact.basis) == ("HIGH", 17, "asserted")
    assert (setup.merge_commit, setup.origin.fields["pr_number"]) == (None, "7")
    assert seen.lost["lock"] == seen.lost["approval"] == seen.lost["context_attachments"] == ["login"]
    assert "PRIVATE SNIPPET" not in repr(seen.tasks)


def test_a_low_risk_that_needed_a_person_does_not_open_gate_3(preview, fixtures):
    seen = preview(fixtures / "mergegate.json")
    assert seen.tasks["cart"].impact is None
    assert seen.lost["impact"] == ["cart"]


def test_mergegates_legacy_shape_needs_only_an_id_and_a_title(preview):
    lock = {"locked_by": "codex@mac", "ttl_secs": 300, "affected_files": ["a.py", "/etc/passwd"]}
    seen = preview({"tasks": [{"id": "a", "title": "A"}, {"id": "b", "title": "B", "state": "merged", "lock": lock}]})
    assert (seen.format, seen.states) == ("mergegate", {"a": "draft", "b": "done"})
    assert (seen.tasks["b"].files, seen.lost["a path"]) == (("a.py",), ["b"])


def test_beads_issues_wait_for_what_blocks_them_in_beads(preview, fixtures):
    seen = preview(fixtures / "beads.jsonl")
    assert seen.format == "beads"
    assert seen.edges == {"bd-2": ["bd-1"], "bd-3": ["bd-2", "bd-3.1"], "bd-3.1": ["bd-2"], "bd-4": ["bd-3.1"]}
    assert list(seen.states.values()) == ["done", "analyzing", "blocked", "blocked", "blocked", "parked"]
    login = seen.tasks["bd-2"]
    assert login.description == "Let café guests sign in.\n\n## Acceptance criteria\n\nA wrong password is refused."
    assert (login.issue, login.origin.state) == (45, "in_progress")
    assert (login.origin.fields["priority"], login.origin.fields["labels"]) == ("0", "auth, backend")


def test_what_beads_holds_besides_work_is_listed(preview, fixtures):
    assert preview(fixtures / "beads.jsonl").lost == {
        "memory record": ["line 8"],
        "tombstone record": ["bd-6"],
        "related link": ["bd-3.1"],
        "comments": ["bd-2"],
        "work in progress": ["bd-2"],
    }


def test_an_open_parent_blocks_no_child_and_a_deferred_one_parks_them_all(preview):
    seen = preview([
        bead("open"), bead("a", ("parent-child", "open")),
        bead("later", defer_until="2999-01-01T00:00:00Z"), bead("b", ("parent-child", "later")),
        bead("c", ("parent-child", "b")), bead("past", defer_until="2001-01-01T00:00:00.123456789-08:00"),
    ])  # fmt: skip
    assert seen.edges == {"open": ["a"], "later": ["b"], "b": ["c"]}
    assert [name for name, state in seen.states.items() if state == "parked"] == ["later", "b", "c"]


def test_a_parent_that_waits_for_its_children_leaves_them_free(preview):
    children = [bead(name, ("parent-child", "epic")) for name in "ab"]
    assert preview([bead("epic", ("blocks", "a"), ("blocks", "b")), *children]).edges == {"epic": ["a", "b"]}


def test_of_two_lines_for_one_bead_the_later_update_counts(preview):
    closed = bead("a", status="closed", updated_at="2026-01-02T00:00:00Z")
    seen = preview([closed, bead("a", updated_at="2026-01-02T08:00:00+09:00")])
    assert (seen.states, seen.lost["an older line with the same id"]) == ({"a": "done"}, ["a"])


def test_a_state_of_unknown_meaning_is_neither_started_nor_built_on(preview):
    seen = preview([bead("a", status="with legal"), bead("b", ("blocks", "a")), bead("c", status="blocked")])
    assert seen.states == {"a": "parked", "b": "blocked", "c": "parked"}
    assert seen.lost["the state 'with legal'"] == ["a"]


def test_a_cycle_of_live_tasks_is_refused_and_shown_in_the_sources_ids(preview):
    with pytest.raises(Refused) as refused:
        preview([bead("a", ("blocks", "b")), bead("b", ("blocks", "a"))])
    assert (refused.value.gate, set(refused.value.details["cycle"])) == (2, {"a", "b"})


def test_a_cycle_in_history_and_a_task_that_waits_for_itself_do_not_stop_an_import(preview):
    seen = preview([bead("a", ("blocks", "b"), status="closed"), bead("b", ("blocks", "a"), ("blocks", "b"))])
    assert (seen.edges, sorted(seen.lost["the dependency on b"])) == ({"b": ["a"]}, ["a", "b"])


def test_task_masters_subtasks_become_tasks_and_tags_keep_their_ids_apart(preview, fixtures):
    seen = preview(fixtures / "taskmaster.json")
    assert seen.format == "taskmaster"
    assert seen.edges == {
        "2": ["1", "2.1", "2.2"], "2.1": ["1"], "2.2": ["2.1", "1"], "3": ["2.2"], "redesign/2": ["redesign/1"],
    }  # fmt: skip
    login = seen.tasks["2"]
    assert login.description.endswith(
        "## Details\n\nUse the session store.\n\n## Test strategy\n\nTry a wrong password."
    )
    assert (login.files, seen.tasks["2.1"].origin.fields["priority"]) == (("src/auth.py",), "high")


def test_one_tag_can_be_chosen(preview, fixtures):
    assert list(preview(fixtures / "taskmaster.json", tags=["redesign"]).tasks) == ["redesign/1", "redesign/2"]
    with pytest.raises(InputError, match="no tag 'nope'"):
        preview(fixtures / "taskmaster.json", tags=["nope"])


def test_the_order_of_tags_in_the_file_does_not_number_the_tasks(preview):
    assert list(preview({tag: {"tasks": [task(1)]} for tag in ("b", "master", "a")}).tasks) == ["1", "a/1", "b/1"]


def test_a_dependency_that_a_data_frame_lost_is_listed(preview):
    assert preview({"tasks": [task(1.0, dependencies=[float("nan")])]}).lost == {"the dependency on NaN": ["1"]}


def test_subtasks_that_share_an_id_both_arrive_and_are_both_waited_for(preview):
    seen = preview({"tasks": [task(1, subtasks=[task(1), task(1)]), task(2, dependencies=["1.1"])]})
    assert seen.edges == {"1": ["1.1", "1.1~2"], "2": ["1.1", "1.1~2"]}


def test_a_subtask_that_waits_for_its_own_task_makes_no_cycle(preview):
    seen = preview({"tasks": [task(7, subtasks=[task(1, dependencies=[7])])]})
    assert (seen.edges, seen.lost["the dependency on 7.1"]) == ({"7.1": ["7"]}, ["7"])


def test_a_cancelled_task_satisfies_no_dependant_and_that_is_said(preview):
    seen = preview({"tasks": [task(1, status="cancelled"), task(2, dependencies=[1])]})
    assert (seen.states, seen.lost["a way to start"]) == ({"1": "cancelled", "2": "blocked"}, ["2"])


def test_text_that_the_ledger_cannot_hold_is_cut_and_listed(preview):
    seen = preview([bead("a", title="x" * 1500, description="nul\0 and \ud83d")])
    assert (len(seen.tasks["a"].title), seen.tasks["a"].description) == (1000, "nul and \ufffd")
    assert set(seen.lost) == {"the end of the title", "a character of the description"}


def test_a_projects_folder_is_searched_and_two_tools_need_a_choice(preview, fixtures, tmp_path):
    (tmp_path / ".beads").mkdir()
    shutil.copy(fixtures / "beads.jsonl", tmp_path / ".beads/issues.jsonl")
    assert preview(tmp_path).format == "beads"
    shutil.copytree(fixtures / "backlog", tmp_path / "backlog")
    with pytest.raises(InputError, match="several tools: beads, backlog"):
        preview(tmp_path)
    assert preview(tmp_path, format="Backlog.md").format == "backlog"


SAVED_AS = {
    "bom and crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "utf-16": lambda text: text.encode("utf-16"),
    "fenced": lambda text: f"```json\n{text}```\n",
    "commented": lambda text: f"// exported by hand\n{text}",
    "last comma": lambda text: text.rstrip()[:-1] + ",}",
    "decomposed": lambda text: text.replace("é", "e\u0301"),
    "shouting": lambda text: text.replace('"done"', '" DONE. "').replace('"closed"', '"Ｃlosed"'),
}


@pytest.mark.parametrize("how", SAVED_AS)
@pytest.mark.parametrize("name", ["mergegate.json", "beads.jsonl", "taskmaster.json"])
def test_a_file_reads_alike_however_it_was_saved(preview, fixtures, name, how):
    assert preview(SAVED_AS[how]((fixtures / name).read_text("utf-8"))).essence == preview(fixtures / name).essence


@pytest.mark.parametrize(
    ("content", "options", "said"),
    [
        ("", {}, "is empty"),
        ("[]", {}, "holds no task"),
        ('{"tasks": []}', {}, "holds no task"),
        ('{"id": "a", "title": "A"}\n{"id": "b", "ti', {}, "line 2: not valid JSON"),
        ('{\n  "tasks": [\n    {"id" 1}\n  ]\n}', {}, "line 3: not valid JSON"),
        ('{"id": "a", "title": "A"}\n<<<<<<< HEAD\n', {}, "line 2: a merge conflict"),
        ('{"id": "a", "title": "A"}\n{"title": "B"}', {}, "line 2: it has no id"),
        ('{"id": "a", "title": ["A"]}', {}, "title must be text"),
        ('{"id": "a", "status": "open", "status": "closed"}', {}, "status is given twice"),
        ('{"title": "A", "files": []}', {}, "in no known format"),
        ('{"tasks": [{"id": 1, "state": "done", "status": "done"}]}', {}, "mergegate's or Task Master's"),
        (json.dumps({"tasks": [task(1)]}), {"format": "beads"}, "is a taskmaster file"),
        ('{"format": "git-polaris", "version": 2, "tasks": []}', {}, "newer git polaris"),
        ("x", {"format": "asana"}, "no format 'asana'"),
        (b"PK\x03\x04\x14\x00", {}, "a workbook"),
        ("[" * 100_000, {}, "too large"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause(preview, content, options, said):
    with pytest.raises(InputError, match=said) as refused:
        preview(content, **options)
    assert refused.value.hint


def test_a_huge_document_is_refused_before_it_is_parsed(preview):
    """The parser would complain of its end."""
    with pytest.raises(InputError) as refusal:
        preview('{"tasks": ' + "[" * 1_000_000)
    assert refusal.value.code == "too_large"
