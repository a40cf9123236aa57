"""Plans that are kept as checklists."""

import json

import pytest

from gitledger.errors import InputError
from gitledger.importers import import_tasks

SPEC_KIT = """\
---
description: "Work for the bell tower"
---
## Phase 1: Setup
- [X] T001 Make the folders
- [ ] T002 Buy rope
- [x] T003 Sweep
## Phase 2: Ringing
- [ ] T004 [P] [US1] Add the bell in `src/bell.py`
  - [ ] with a clapper
- [ ] **T005** [P] [US1] Add the ringer
### Tests
- [ ] T006 [P] Test both
- [ ] T007 Tune them (depends on T002-T004)

**Checkpoint**: it rings
## Notes
- [P] marks tasks that share no file
- [ ] Every story was tried
"""
KIRO = """\
- [ ] 1. Reading
  - _Requirements: 1_
  - [x] 1.1 Parse the log
  - [ ]* 1.2 Fuzz the parser
- [ ] 2. Drawing
- [-] 2.1 Draw the wind
  - Use arrows

  - _Requirements: 2.1_
- [ ] 2.2 Draw the rain
- [ ] 3. Checkpoint - all tests pass
- [ ] 4. Publish
- [ ]* 4.1 Test the page
- [ ] 5. Announce
"""
OPEN_SPEC = "## 1. Model\n- [ ] 1.1 Add the column\n- [ ] 1.2 Fill it\n\n## 2. View\n- [ ] 2.1 Show it\n"
TODO = """\
# Task
## High priority
- [ ] Mend the roof #bug @kim ~3d
    - [ ] Buy nails
    - [x] Borrow a ladder
* [v] Paint the gate
- Think about a pond
## Later
1. [ ] Plant a pear
## Garden
[ ] Rake
[x]Mow
- [ ] ~~Dig~~
- [a](https://example.com) is a link
```
- [ ] An example
```
<!--
- [ ] A dropped idea
-->
"""


def story(number, priority, passes=False, **fields):
    return {"id": f"US-{number}", "title": f"Story {number}", "priority": priority, "passes": passes, **fields}


@pytest.fixture
def project(tmp_path):
    def write(files):
        for name, text in {".git/HEAD": "", **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return tmp_path

    return write


def test_spec_kits_steps_wait_for_the_last_that_has_work_left(preview):
    seen = preview(SPEC_KIT)
    assert seen.format == "speckit"
    assert seen.edges == {
        "tasks/T004": ["tasks/T002"],
        "tasks/T005": ["tasks/T002"],
        "tasks/T006": ["tasks/T004", "tasks/T005"],
        "tasks/T007": ["tasks/T002", "tasks/T004", "tasks/T003", "tasks/T006"],
        "tasks/Every story was tried": ["tasks/T007"],
    }


def test_a_task_has_its_lines_and_names_the_documents_beside_its_list(preview, project):
    folder = project({"specs/007-bell/tasks.md": SPEC_KIT, "specs/007-bell/spec.md": "", "specs/007-bell/x.md": ""})
    seen = preview(folder)
    bell = seen.tasks["007-bell/T004"]
    assert (bell.title, bell.files, bell.origin.fields["labels"]) == ("Add the bell in `src/bell.py`", (), "US1")
    assert bell.description == (
        "Add the bell in `src/bell.py`\n\n- [ ] with a clapper\n\n## Plan\n\n"
        "This task is from `specs/007-bell/tasks.md`.\n- See also `specs/007-bell/spec.md`.\n\nUnder: Phase 2: Ringing"
    )
    assert (seen.states["007-bell/T001"], seen.states["007-bell/Every story was tried"]) == ("done", "parked")
    for inner in ("specs", "specs/007-bell", "specs/007-bell/tasks.md"):
        assert preview(folder / inner).essence == seen.essence


def test_kiros_groups_checkpoints_and_optional_tasks_hold_nothing_up(preview, project):
    seen = preview(project({"tasks.md": KIRO}))
    assert (seen.format, list(seen.states)) == ("kiro", ["1.1", "1.2", "2.1", "2.2", "4", "4.1", "5"])
    assert seen.edges == {"2.2": ["2.1"], "4": ["2.2"], "4.1": ["4"], "5": ["4"]}
    assert [name for name, state in seen.states.items() if state == "parked"] == ["1.2", "4.1"]
    assert (seen.lost["a box that only groups others"], seen.lost["a checkpoint"]) == (["1", "2"], ["3"])
    assert all(text in seen.tasks["2.1"].description for text in ("Use arrows", "Requirements", "Part of: Drawing"))
    assert "of their own:\n- Test the page" in seen.tasks["4"].description


def test_kiros_waves_overrule_the_files_order(preview, project):
    waves = json.dumps({"waves": [{"id": 0, "tasks": ["2.2", "1.1"]}, {"id": 1, "tasks": ["2.1", "4"]}]})
    seen = preview(project({"tasks.md": f"{KIRO}\n```json\n{waves}\n```\n"}))
    assert seen.edges == {"1.2": ["2.2"], "2.1": ["2.2"], "4": ["2.2"], "4.1": ["2.1", "4"], "5": ["2.1", "4"]}
    broken = preview(project({"tasks.md": f"{KIRO}\n```json\n{waves[:-3]}\n```\n"}))
    assert (broken.edges["2.2"], broken.lost["the waves"]) == (["2.1"], ["tasks.md"])


def test_openspecs_changes_are_independent_and_its_archive_is_skipped(preview, project):
    names = ("add-age", "add-town", "archive/2030-01-01-old")
    seen = preview(project({f"openspec/changes/{name}/tasks.md": OPEN_SPEC for name in names} | {"TODO.md": TODO}))
    assert (seen.format, len(seen.tasks), seen.lost) == ("openspec", 6, {"another list": ["TODO.md"]})
    assert seen.edges == {
        f"{name}/{later}": [f"{name}/{earlier}"]
        for name in names[:2]
        for earlier, later in (("1.1", "1.2"), ("1.2", "2.1"))
    }


def test_nothing_waits_for_a_task_that_may_only_check(preview, project):
    titles = ["Add it", "Run pytest", "Verify the chart", "Run the generator", "Ship it"]
    seen = preview(project({"tasks.md": "".join(f"- [ ] 1.{n} {title}\n" for n, title in enumerate(titles, 1))}))
    assert seen.edges == {"1.2": ["1.1"], "1.3": ["1.1"], "1.4": ["1.1"], "1.5": ["1.4"]}


def test_ralphs_priority_is_its_order_and_no_urgency(preview, project):
    stories = [story(1, 10, acceptanceCriteria=["Sorted"]), story(2, 9), story(3, 1, True), story(4, "high")]
    plan = {"branchName": "ralph/oven", "userStories": stories}
    other = {"prd.json": '{"userStories": ["As a baker"]}', "tasks/prd-oven.md": "# Oven"}
    seen = preview(project({"scripts/ralph/prd.json": json.dumps(plan), **other}))
    assert seen.edges == {"oven/US-1": ["oven/US-2"], "oven/US-4": ["oven/US-1"]}
    assert (seen.states["oven/US-3"], {task.priority for task in seen.tasks.values()}) == ("done", {2})
    assert seen.tasks["oven/US-1"].description == "Story 1\n\n## Acceptance criteria\n\n- Sorted"


def test_a_todo_list_has_no_order_but_a_parent_waits(preview):
    seen = preview(TODO)
    assert seen.states == {
        "Mend the roof": "blocked", "Mend the roof / Buy nails": "analyzing", "Mend the roof / Borrow a ladder": "done",
        "Paint the gate": "parked", "Plant a pear": "parked", "Rake": "analyzing", "Mow": "done",
        "~~Dig~~": "cancelled",
    }  # fmt: skip
    roof = seen.tasks["Mend the roof"]
    assert (list(seen.edges), roof.priority, roof.origin.fields["assignee"]) == (["Mend the roof"], 1, "kim")
    assert seen.lost["a box in a code block or a comment"] == ["line 16", "line 19"]
    assert seen.lost["a bullet with no box"] == ["line 7", "line 14"]
    assert preview(TODO, states={"v": "done"}).states["Paint the gate"] == "done"


def test_bullets_are_tasks_only_when_that_is_asked_for(preview, project):
    folder = project({"todo.md": "# Ideas\n- Bake\n  - with rye\n- ~~Brew~~\n"})
    with pytest.raises(InputError) as refused:
        preview(folder)
    assert "--format todo" in refused.value.rows[0][2]
    assert preview(folder, format="todo").states == {"Bake": "analyzing", "~~Brew~~": "cancelled"}


@pytest.mark.parametrize("text", [SPEC_KIT, KIRO, OPEN_SPEC, TODO], ids=["speckit", "kiro", "openspec", "todo"])
def test_a_list_reads_the_same_however_it_was_saved(preview, text):
    expected = preview(text).essence
    for saved in (("\ufeff" + text.replace("\n", "\r\n")).encode(), text.encode("utf-16"), f"````md\n{text}````\n"):
        assert preview(saved).essence == expected
    assert preview(text.replace("- [ ]", "\x1b[32m- [ ]\x1b[0m")).essence == expected


@pytest.mark.parametrize(
    ("text", "format"),
    [
        ('Title,Description\nBake,"Steps:\n- [ ] knead"\n', "csv"),
        ("Done\tTitle\n[x]\tBake\n", "csv"),
        ("---\nid: task-1\ntitle: Bake\n---\n- [ ] knead\n", "backlog"),
        ("[ ] Bake\n", "todo"),
        ("- [ ] 2.0 release\n- [ ] Bake\n", "todo"),
    ],
)
def test_a_box_alone_does_not_decide_the_format(preview, text, format):
    assert preview(text).format == format


def test_a_tracker_comes_first_and_two_tools_need_a_choice(preview, project, fixtures):
    folder = project({".kiro/specs/sky/tasks.md": KIRO, "specs/007-bell/tasks.md": SPEC_KIT})
    with pytest.raises(InputError, match="several tools: kiro, speckit"):
        preview(folder)
    assert preview(folder, format="Spec Kit").format == "speckit"
    seen = preview(project({".beads/issues.jsonl": (fixtures / "beads.jsonl").read_text()}))
    assert (seen.format, len(seen.lost["another list"])) == ("beads", 2)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("".join(f"{'  ' * depth}- [ ] a\n" for depth in range(30)), "nested more than 20 deep"),
        ("- [ ] a\n" + "\n" * 100_001, "over the limit of 100,000"),
        ("- [ ] a\n" + ("- " * 19 + "a\n") * 6000, "bullets and quotation marks"),
        ("".join(f"# {n // 500}\n" * (n % 500 == 0) + f"- [ ] T{n} [P] a\n" for n in range(1000)), "dependencies in"),
    ],
    ids=["deep", "long", "stacked", "tangled"],
)
def test_a_list_past_a_limit_is_refused(preview, text, problem):
    with pytest.raises(InputError, match=problem):
        preview(text)


def test_another_clone_adds_only_the_new_boxes_and_a_renumbered_list_is_refused(mac, linux):
    mac.write({"tasks.md": OPEN_SPEC, "TODO.md": "- [ ] Bake\n"})
    for name in ("tasks.md", "TODO.md"):
        import_tasks(mac.api(), mac.path / name)
    linux.write({"tasks.md": OPEN_SPEC + "- [ ] 2.2 Sort by it\n", "TODO.md": "# Done\n- [x] Bake #rye\n"})
    assert import_tasks(linux.api(), linux.path / "TODO.md").tasks == []
    added = import_tasks(linux.api(), linux.path / "tasks.md").tasks
    assert [(task.title, task.depends_on) for task in added] == [("Sort by it", ("task-003",))]
    linux.write({"tasks.md": OPEN_SPEC.replace("Fill it", "Index it\n- [ ] 1.3 Fill it")})
    with pytest.raises(InputError, match=r"1\.2 is 'Index it' here, and 'Fill it' as task-002"):
        import_tasks(linux.api(), linux.path / "tasks.md")
