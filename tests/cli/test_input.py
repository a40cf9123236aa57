"""Bad input names its cause and changes nothing; odd input is ordinary."""

import json
import pickle
from pathlib import Path

import pytest

from gitledger import Failed, InputError
from gitledger.api.drafts import Draft
from gitledger.format import limits
from gitledger.git.objects import MissingObject
from tests.support.world import LEDGER, Clone

ODD = "-認証 \"quoted\" 'too' $(touch x)\n\nPolaris-Operation: 00000000000000000000000000000000\nPolaris-Task: task-999"


def test_outside_a_repository_and_before_init_it_says_what_to_do(world, tmp_path):
    (tmp_path / "plain").mkdir()
    outside = Clone(tmp_path / "plain").run("status", exit=2, env={"GIT_CEILING_DIRECTORIES": str(tmp_path)})
    assert outside.error["code"] == "not_a_repository"
    clone = world.clone("new")
    for command in (["status"], ["register", "--title", "T"]):
        assert clone.run(*command, exit=4).error["hint"] == "git polaris init"


def test_bad_input_is_exit_2_names_its_cause_and_changes_nothing(world, mac):
    mac.ready_task("a")
    mac.write({"tasks.jsonl": '{"title": "Good"}\n\n{"title": "Bad", "risk": "SEVERE"}\n'})
    tip = world.tip()
    for command, cause in [
        (["assign", "task-010"], "the nearest is task-001"),
        (["register", "--title", "T", "--files", "../elsewhere.py"], "outside the repository"),
        (["impact", "task-001", "--risk", "SEVERE"], "'SEVERE' is not a risk"),
        (["register", "--from", "tasks.jsonl"], "line 3"),
        (["policy", "set", "lease_secs", "5"], "lease_seconds"),
        (["asign"], "did you mean assign"),
        (["assign"], "either a task or --next"),
        (["status", "--frobnicate"], "--frobnicate"),
    ]:
        reply = mac.run(*command, exit=2)
        assert cause in reply.error["message"] and reply.error["hint"], reply
        assert (reply["ok"], reply["effect_dispatched"], reply["operation"]) == (False, False, None)
    assert world.tip() == tip


def test_each_kind_of_bad_field_is_an_input_error(world, mac):
    polaris, tip = mac.api(), world.tip()
    (mac.path / "out").symlink_to(world.path, target_is_directory=True)
    for fields, cause in [
        ({"files": [str(world.path / "elsewhere.py")]}, "outside"),
        ({"files": ["C:\\Windows\\a.py"]}, "outside"),
        ({"files": ["out/a.py"]}, "outside"),
        ({"files": ["src/auth.py,src/cart.py"]}, "one path or several"),
        ({"files": ["src/auth.py src/cart.py"]}, "one path or several"),
        ({"files": ["README.md\nsrc/cart.py"]}, "one path or several"),
        ({"files": ['"src/auth.py"']}, "quotes"),
        ({"files": ["src/auth.py:10-20"]}, "part of a file"),
        ({"files": ["src/auth.py::login"]}, "part of a file"),
        ({"files": ["src/*.{ts,tsx}"]}, "brace"),
        ({"files": [f"f{n}" for n in range(limits.PATHS_PER_TASK + 1)]}, "limit of 5,000"),
        ({"description": "x" * (limits.DESCRIPTION + 1)}, "limit of 200,000"),
        ({"description": "not UTF-8: \udcff"}, "UTF-8"),
        ({"issue": "forty-five"}, "not an issue"),
        ({"issue": 0}, "not an issue"),
        ({"depends_on": ["task-001"]}, "no task task-001"),
        ({"depends_on": ["#9"]}, "issue #9"),
    ]:
        with pytest.raises(InputError, match=cause):
            polaris.register(title="T", **fields)
    with pytest.raises(InputError, match="#7 is given twice"):
        polaris.register_many([Draft(title="T", issue=7)] * 2)
    with pytest.raises(InputError, match="limit of 20,000"):
        polaris.register_many([Draft(title="T")] * (limits.TASKS_PER_EVENT + 1))
    assert world.tip() == tip


def test_bad_policy_is_refused_and_good_policy_is_read_as_people_type_it(mac):
    polaris = mac.api()
    for key, value in [("lease_seconds", "0"), ("lease_seconds", "soon"), ("base", "a b"), ("approvers", "anyone")]:
        with pytest.raises(InputError, match=key):
            polaris.set_policy(key, value)
    mac.write({"failed.pub": "\n"})
    with pytest.raises(InputError, match="is empty"):
        polaris.set_policy("approvers", str(mac.path / "failed.pub"))
    assert polaris.set_policy("Lease-Seconds", " 45").lease_seconds == 45
    assert polaris.set_policy("shared_paths", ".\\CHANGELOG.md, docs/").shared_paths == ("CHANGELOG.md", "docs/")
    assert polaris.set_policy("shared_paths", "docs/", how="remove").shared_paths == ("CHANGELOG.md",)
    assert polaris.set_policy("exempt_branches", '["release/*"]').exempt_branches == ("release/*",)
    floors = mac.run("policy", "add", "risk_floors", "migrations/**=high")["policy"]["risk_floors"]
    assert floors == {"migrations/**": "HIGH"}


def test_the_base_may_be_typed_as_git_shows_it_and_a_missing_one_is_pointed_out(world):
    clone = world.clone("new")
    assert clone.run("init", "--base", "origin/main")["policy"]["base"] == "main"
    assert "no branch mian" in clone.run("policy", "set", "base", "mian").stderr


def test_an_error_survives_the_trip_to_another_process(world):
    with pytest.raises(Failed) as caught:
        world.clone("new").api().tasks()
    for error in (caught.value, MissingObject("0" * 40)):
        copy = pickle.loads(pickle.dumps(error))
        assert (type(copy), copy.as_json()) == (type(error), error.as_json())


def test_tasks_and_issues_are_found_as_people_type_them(mac):
    polaris = mac.api()
    polaris.register(title="First", issue="https://github.com/acme/shop/issues/2#issuecomment-1")
    polaris.register(title="Second", issue="＃４５")
    assert {polaris.status(typed).title for typed in ("TASK-002", " task-2 ", "#45", "45")} == {"Second"}
    with pytest.raises(InputError, match="could mean task-002, or issue #2"):
        polaris.status("2")
    with pytest.raises(InputError, match="could mean"):
        polaris.register(title="T", depends_on=[2])
    assert polaris.edit("#2", depends_on="task-002", files=Path("a.py")).depends_on == ("task-002",)
    polaris.edit("#2", depends_on=[])
    assert polaris.register(title="Third", depends_on=[45, "Task-001"]).depends_on == ("task-002", "task-001")


def test_odd_text_is_kept_whole_and_forges_no_trailer_or_option(world, mac):
    files = ["--upload-pack=x", "日本語 の 'ファイル'.md", "line\nbreak.txt"]
    fields = ["--title", ODD, "--description", ODD, "--risk", "LOW", *(f"--files={name}" for name in files)]
    task = mac.run("register", *fields)["task"]
    assert (task["title"], task["description"], task["files"]) == (ODD, ODD, files)
    polaris = mac.api(agent=ODD)
    polaris.assign("task-001")
    mac.git("switch", "--create", polaris.branch("task-001", "fix/issue-1-x").branch)
    mac.commit(dict.fromkeys(files, "text\n"))
    polaris.pr("task-001", create=True)
    polaris.merge("task-001", integrate=True)
    assert (
        world.git("log", "-1", "--format=%(trailers:only)", "main")
        == "Polaris-Task: task-001\nPolaris-Proof: unchecked"
    )
    trailers = world.git("log", "--reverse", "--format=%(trailers:only)", LEDGER).split("\n\n")
    assert trailers == [f"Polaris-Operation: {event.operation}" for event in polaris.log()]
    assert json.loads(world.git("show", f"{LEDGER}:finished/00/00/task-001.json"))["title"] == ODD


def test_a_path_is_the_same_lock_however_it_was_pasted(mac):
    mac.git("worktree", "add", "--detach", ".agents/one")
    spellings = [" src/auth.py", "src/auth.py \r\n", ":/src/auth.py", mac.path / ".agents/one/src/auth.py"]
    assert mac.api().register(title="T", files=[*spellings, "my notes.md"]).files == ("src/auth.py", "my notes.md")


def test_files_takes_several_paths_before_or_after_the_task(mac):
    task = mac.ready_task()
    claimed = mac.run("assign", "--files", "a.py", "b.py", task, "--files", "c.py", "--agent", "codex")["task"]
    assert claimed["files"] == ["a.py", "b.py", "c.py"]
