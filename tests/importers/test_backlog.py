"""Backlog.md. The files in fixtures/backlog are as version 1.52.0 of the program wrote them."""

import shutil

import pytest

from gitledger.errors import InputError


@pytest.fixture
def backlog(tmp_path):
    def write(*fronts, config=None, folder="backlog"):
        (tmp_path / folder / "tasks").mkdir(parents=True)
        for number, front in enumerate(fronts, 1):
            (tmp_path / folder / f"tasks/task-{number} - Work.md").write_text(f"---\n{front}\n---\nWork.\n", "utf-8")
        if config:
            (tmp_path / folder / "config.yml").write_text(config, "utf-8")
        return tmp_path

    return write


def test_each_folder_gives_its_tasks_their_state(preview, fixtures):
    seen = preview(fixtures / "backlog")
    assert seen.states == {
        "TASK-1": "analyzing", "TASK-2": "blocked", "TASK-2.1": "blocked", "TASK-4": "analyzing",
        "TASK-5": "blocked", "TASK-3": "done", "DRAFT-1": "parked", "archive/TASK-5": "cancelled",
    }  # fmt: skip
    assert seen.edges == {
        "TASK-2": ["TASK-1", "TASK-2.1"], "TASK-2.1": ["TASK-1"], "TASK-5": ["TASK-2", "TASK-3"],
        "archive/TASK-5": ["TASK-2", "TASK-4"],
    }  # fmt: skip
    assert seen.lost == {"comments": ["TASK-1"], "work in progress": ["TASK-2"], "a page": ["docs/doc-1 - Notes.md"]}
    assert seen.tasks["TASK-2"].title == "カートの合計を直す"


def test_a_task_keeps_its_sections_without_their_markers(preview, fixtures):
    login = preview(fixtures / "backlog").tasks["TASK-1"]
    assert (login.title, login.files) == ('Add login: OAuth & "remember me"', ("src/auth.py",))
    assert login.description == (
        "Let users sign in.\n\n## Why\nSupport asks for it.\n\n"
        "## Acceptance Criteria\n- [x] #1 A wrong password is refused\n- [ ] #2 The session lasts 30 days\n\n"
        "## Definition of Done\n- [ ] #1 Docs updated\n\n## Implementation Plan\n\n1. Form\n2. Session"
    )
    assert (login.origin.fields["assignee"], login.origin.fields["labels"]) == ("@codex", "auth, backend")


def test_the_project_its_tasks_folder_and_windows_line_ends_give_the_same(preview, fixtures, tmp_path):
    shutil.copytree(fixtures / "backlog", tmp_path / ".backlog")
    for path in (tmp_path / ".backlog").rglob("*.*"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    expected = preview(fixtures / "backlog").essence
    assert preview(tmp_path).essence == preview(tmp_path / ".backlog/tasks").essence == expected


def test_one_file_can_be_imported_alone(preview, fixtures):
    assert preview(next((fixtures / "backlog/drafts").iterdir())).states == {"DRAFT-1": "parked"}


def test_ids_match_in_any_case_padding_or_former_prefix(preview, backlog):
    seen = preview(backlog(
        "id: BACK-001\ntitle: A", "id: BACK-1.10\ntitle: B", "id: BACK-1.1\ntitle: C",
        "id: BACK-2\ntitle: D\ndependencies: [back-1, task-1.10]", "id: BACK-3\ntitle: E\ndependencies:\n- 1.10",
    ))  # fmt: skip
    assert seen.edges == {"BACK-2": ["BACK-001", "BACK-1.10"], "BACK-3": ["BACK-1.10"]}


def test_values_stay_text_and_a_bare_at_name_is_accepted(preview, backlog):
    front = "id: task-1\ntitle: No\nassignee: [@ann, @bo]\nreporter: @cy\ncreated_date: 01-02-25\nmilestone: null"
    task = preview(backlog(front)).tasks["task-1"]
    assert task.origin.fields == {"title": "No", "assignee": "@ann, @bo", "reporter": "@cy", "created_date": "01-02-25"}


def test_the_last_configured_status_means_finished(preview, backlog):
    fronts = [f"id: t-{n}\ntitle: A\nstatus: {status}" for n, status in enumerate(["Idea", "QA", "LIVE", "Odd"])]
    seen = preview(backlog(*fronts, config="statuses: [Idea, QA, Live]"))
    assert list(seen.states.values()) == ["analyzing", "analyzing", "done", "parked"]


def test_a_finished_task_in_the_archive_stays_done(preview, backlog):
    project = backlog("id: t-1\ntitle: A", config="statuses: [To Do, Done, Dropped]")
    (project / "backlog/archive/tasks").mkdir(parents=True)
    for number, status in ((2, "Done"), (3, "To Do")):
        front = f"---\nid: t-{number}\ntitle: B\nstatus: {status}\n---\n"
        (project / f"backlog/archive/tasks/t-{number}.md").write_text(front)
    assert list(preview(project).states.values()) == ["analyzing", "done", "cancelled"]


def test_the_root_config_can_name_the_folder(preview, backlog):
    project = backlog("id: t-1\ntitle: A\nstatus: Live", folder="plans/work")
    (project / "backlog.config.yml").write_text("backlog_directory: plans/work\nstatuses: [Idea, Live]")
    assert preview(project).states == {"t-1": "done"}


def test_a_file_that_is_no_task_is_listed(preview, backlog):
    project = backlog("id: t-1\ntitle: A")
    for name in ("readme.md", "ideas.md"):
        (project / "backlog/tasks" / name).write_text("# Notes\n")
    assert preview(project).lost == {"a file": ["tasks/ideas.md"]}


def test_tasks_in_subfolders_arrive_and_every_other_file_is_listed(preview, backlog):
    project = backlog("id: t-1\ntitle: A\nsubtasks: [T-2]", config="statuses: [Idea, Live]")
    for name, text in {
        "tasks/epic/deep/t-2 - B.md": "---\nid: t-2\ntitle: B\nstatus: Live\n---\n",
        "completed/2025/t-3 - C.md": "---\nid: t-3\ntitle: C\n---\n",
        "tasks/epic/sketch.png": "",
        "someday/t-4 - D.md": "---\nid: t-4\ntitle: D\n---\n",
    }.items():
        (project / "backlog" / name).parent.mkdir(parents=True, exist_ok=True)
        (project / "backlog" / name).write_text(text)
    seen = preview(project)
    assert (seen.states, seen.edges) == ({"t-1": "analyzing", "t-2": "done", "t-3": "done"}, {"t-1": ["t-2"]})
    assert seen.lost == {"a file": ["tasks/epic/sketch.png"], "a page": ["someday/t-4 - D.md"]}
    assert preview(project / "backlog/tasks/epic/deep/t-2 - B.md").states == {"t-2": "done"}


def test_broken_front_matter_is_refused_with_its_file_and_line(preview, backlog):
    with pytest.raises(InputError, match=r"task-1 - Work\.md, line 3: not valid YAML"):
        preview(backlog("id: t-1\ntitle: Fix: this"))
