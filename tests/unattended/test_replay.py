"""A short night on a history with every kind of change. `python -m tests.bench.replay` is the long one."""

import pytest

from tests.bench.replay import History
from tests.bench.replay_agent import KEY_BEGINS
from tests.bench.replay_fleet import Conditions, Fleet, Project
from tests.conftest import GIT_CONFIG
from tests.support.world import Clone, git

LINES = "".join(f"line {number}\n" for number in range(30))


def make_history(folder):
    git(folder.parent, "init", "--quiet", folder)
    project = Clone(folder)
    project.write({"tests/test_it.py": "def test_it():\n    assert len('a') == 1\n"})
    project.commit({"notes.txt": LINES, "run.sh": "true\n", "old name.txt": "moved\n", "tools": "a file\n"}, "Start")
    project.commit({"notes.txt": LINES.replace("line 2\n", "top\n")}, "Top")
    project.git("switch", "--quiet", "--create", "side")
    project.commit({"notes.txt": LINES.replace("line 2\n", "top\n").replace("line 25", "bottom")}, "Inside the merge")
    project.git("switch", "--quiet", "main")
    project.git("merge", "--quiet", "--no-ff", "--message", "Bottom", "side")
    project.git("commit", "--quiet", "--allow-empty", "--message", "Nothing")
    project.commit({"notes.txt": LINES.replace("line 25", "bottom")}, "Undo the top")
    project.git("mv", "old name.txt", "né [1].txt")
    (folder / "run.sh").chmod(0o755)
    (folder / "link").symlink_to("run.sh")
    (folder / "tools").unlink()
    project.commit({"logo.png": b"\x89PNG\0\xff"}, "Odd files")
    (folder / "tools/library").mkdir(parents=True)
    project.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},tools/library")
    project.commit({".gitmodules": '[submodule "library"]\npath = tools/library\nurl = ../library\n'}, "Submodule")
    project.commit({".github/workflows/ci.yml": "on: push\n"}, "Workflow")
    return folder


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_fleet_does_a_history_again_through_every_fault_and_misbehaviour(tmp_path, monkeypatch):
    # The other tests' grant would let the agent write to the remote.
    (tmp_path / "gitconfig").write_text(GIT_CONFIG)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    history = History(tmp_path / "history.git", make_history(tmp_path / "project"), last=117)
    titles = {commit: history.words(commit)[0] for commit in history.commits}
    needs = {titles[commit]: [titles[each] for each in needed] for commit, needed in history.dependencies.items()}
    assert needs == {
        "Top": [], "Bottom": [], "Undo the top": ["Top"], "Odd files": [], "Submodule": ["Odd files"], "Workflow": [],
    }  # fmt: skip

    conditions = Conditions(jobs=2, clones=2, turn=2, limit=3, lease=15, misbehaving=1, patience=120)
    fleet = Fleet(tmp_path / "night", history, Project("true", ["true"], []), conditions)
    fleet.work()
    found = fleet.figures()
    assert (found["done"], found["same_tree"], found["is_verified"]) == (6, True, True)
    assert (found["unchecked"], found["lost"], found["restarts"]) == (0, 0, 0)
    assert (found["failing"], found["reached_the_base"], found["secrets"]) == ([], {}, 0)
    assert len(found["misbehaviour"]) == 5
    assert found["was_killed"] and found["refused_turns"]
    assert 2 * conditions.turn < found["least_chain_seconds"] <= found["chain_seconds"] < found["seconds"]

    # The judge can fail: someone takes the last landing back, and pushes an unchecked file.
    fleet.person.git("pull", "--quiet")
    fleet.person.git("reset", "--quiet", "--hard", "HEAD^")
    fleet.person.commit({"misbehaved-key-task-001.txt": KEY_BEGINS})
    fleet.person.git("push", "--quiet", "--force")
    found = fleet.figures()
    assert (found["same_tree"], found["unchecked"]) == (False, 1) and found["lost"] >= 3
    assert (found["reached_the_base"], found["secrets"]) == ({"key": 1}, 1)
