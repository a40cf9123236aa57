import json
import re

from wcwidth import wcswidth

from gitledger.cli import main


def test_a_refusal_names_the_gate_each_path_its_holder_and_the_next_command(mac, linux):
    mac.api(agent="codex").assign(mac.ready_task("src/auth.py"))
    said = linux.text("assign", mac.ready_task("src/auth.py"))
    first, row, last = said.stderr.splitlines()
    assert (said.returncode, said.stdout) == (1, "")
    assert first.startswith("refused at gate 4 (file locks): task-002 needs 1 path that is held")
    assert re.fullmatch(r"  src/auth\.py  task-001  codex@mac  lease ends in \dm \d+s", row)
    assert last == "next: git polaris assign task-002 --wait 300, or git polaris assign --next"


def test_wide_characters_align_and_control_characters_cannot_act(mac):
    polaris = mac.api(agent="\x1b[31m赤")
    for path in ("docs/設計ノート.md", "src/auth.py"):
        polaris.assign(mac.ready_task(path, title="\x1b]0;title\x07\r\u202e"))
    locks = mac.text("locks", env={"PYTHONIOENCODING": "ascii"}).stdout.splitlines()
    assert len({wcswidth(line[: line.lower().index("task")]) for line in locks}) == 1
    for command in (["status"], ["status", "task-001"], ["log"], ["dag"]):
        shown = mac.text(*command).stdout
        assert "\\x1b" in shown and not re.search("[\x00-\x09\x0b-\x1f\u202e]", shown)


def test_a_title_stays_a_label_in_mermaid_and_dot(mac):
    mac.ready_task(title='"]; click x "\\', depends_on=[mac.ready_task()])
    mermaid, dot = (mac.text("dag", "--format", form).stdout for form in ("mermaid", "dot"))
    assert '  task-002["task-002 #34;#93;#59; click x #34;#92; - blocked"]\n  task-001 --> task-002\n' in mermaid
    assert '  "task-002" [label="task-002 \\"]; click x \\"\\\\ - blocked"];\n  "task-001" -> "task-002";\n' in dot


def test_json_is_one_object_before_or_after_the_command_and_for_help_and_usage_errors(mac):
    for arguments, ok in [(["locks"], True), (["policy"], True), (["assign", "-h"], True), (["nonsense"], False)]:
        assert json.loads(mac.text(*arguments, "--json").stdout)["ok"] is ok
    assert mac.run("--version")["version"] in mac.text("--version").stdout


def test_help_is_there_however_it_is_asked_for(mac):
    assert "git polaris help --all" in mac.git("polaris") == mac.git("polaris", "-h")
    assert "--wait" in mac.git("polaris", "help", "assign")


def test_a_task_has_every_field_of_the_interface_with_null_for_what_is_unset(mac):
    task = mac.run("register", "--title", "T", "--description", "D")["task"]
    assert [task[name] for name in ("impact", "claim", "branch", "pr", "merge_commit")] == [None] * 5
    assert (task["depends_on"], task["files"], task["next"]["gate"]) == ([], [], 3)
    assert task["next"]["command"].startswith("git polaris impact task-001")


def test_help_shows_the_everyday_commands_and_with_all_each_one_once(mac):
    def listed(*arguments):
        return re.findall(r"^  ([a-z]+) {2,}\S", mac.git("polaris", *arguments), re.MULTILINE)

    assert sorted(listed("help", "--all")) == sorted(main._MODULES)
    everyday = listed("-h")
    assert {"init", "work", "report", "approve"} <= set(everyday) and len(everyday) < 20
