"""No work is lost: in nested repositories, to a copy of the clone, to `runs --clean`, or to an agent past its lease."""

import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

from gitledger.runner import clean_runs, list_runs
from gitledger.system.process import is_running
from tests.runner.test_stopping import STALLS, short_leases
from tests.support.network import Network, wait_until
from tests.support.world import Clone, finish

pytestmark = pytest.mark.slow
CHECK_OUT = "git('-c', 'protocol.file.allow=always', 'submodule', 'update', '--init')"
COMMIT_INSIDE = "edit('lib/f.txt'); git('-C', 'lib', 'commit', '--all', '--message', 'Patch')"


@pytest.mark.parametrize(
    ("setup", "work", "named"),
    [
        (CHECK_OUT, "edit('lib/f.txt')", "lib/f.txt"),
        (CHECK_OUT + "; edit('lib/f.txt', 'built')", "edit('lib/f.txt')", "lib/f.txt"),
        (CHECK_OUT, COMMIT_INSIDE, "(Patch) in lib"),
        ("pass", "edit('lib/new.txt')", "lib/new.txt"),
        ("pass", "git('init', 'src/inner'); edit('src/inner/new.txt')", "src/inner/new.txt"),
    ],
    ids=["an edit", "an edit on top of the setup's", "a commit", "not checked out", "a new repository"],
)
def test_work_in_a_nested_repository_parks_the_task_and_is_kept(mac, library, script, run, setup, work, named):
    ended = run(mac, mac.ready_task("src/", "lib"), script(f"edit(); {work}"), setup=[script(setup)])

    assert (ended.state, ended.code, named in ended.reason) == ("parked", "nested_work", True)
    cleaned = clean_runs(mac.api())
    assert (cleaned, Path(ended.worktree).exists()) == ([], True)
    assert any(named in piece for piece in cleaned.only_copies[ended.id])


def test_a_submodule_that_setup_built_may_be_moved_to_a_published_commit(world, mac, library, script, run):
    newer = library.commit({"f.txt": "new"})
    agent = script(f"git('-C', 'lib', 'checkout', {newer!r})")
    ended = run(mac, mac.ready_task("lib"), agent, setup=[script(CHECK_OUT + "; edit('lib/built')")], merge=False)

    assert (ended.state, ended.worktree, world.git("rev-parse", f"{ended.branch}:lib")) == ("reviewing", None, newer)


def test_a_second_round_does_not_undo_the_bases_move_of_a_submodule(world, mac, library, script, run):
    newer = library.commit({"f.txt": "new"})
    mac.git("update-index", "--cacheinfo", f"160000,{newer},lib")
    mac.git("commit", "--message", "Move the library")
    check = script("sys.exit(round == 1)")
    setup = script(f"{CHECK_OUT}; git('-C', {str(mac.path)!r}, 'push')")

    ended = run(mac, mac.ready_task("src/auth.py", "lib"), script("edit()"), setup=[setup], check=[check])

    assert (ended.state, ended.round, world.git("rev-parse", "main:lib")) == ("done", 2, newer)


def test_work_in_an_ignored_repository_keeps_the_worktree_of_a_task_that_is_done(mac, script, run):
    (mac.path / ".git/info").mkdir(exist_ok=True)
    mac.write({".git/info/exclude": "deps/\n"})
    ended = run(mac, mac.ready_task("src/auth.py"), script("edit(); git('init', 'deps/x'); edit('deps/x/fix')"))

    assert (ended.state, Path(ended.worktree, "deps/x/fix").exists()) == ("done", True)
    assert "only copy of deps/x/fix" in ended.notes[0]


def test_ignored_files_that_the_agent_wrote_are_named_and_outlive_the_worktree(mac, script, run):
    (mac.path / ".git/info").mkdir(exist_ok=True)
    mac.write({".git/info/exclude": "out/\n"})
    mac.git("config", "polaris.run.logMegabytes", "1")
    setup = script("os.makedirs('out/__pycache__'); os.mkdir('out/tool'); edit('out/built')")
    caches = "edit('out/__pycache__/a.pyc'); edit('out/tool/CACHEDIR.TAG'); edit('out/tool/entry')"
    agent = script(f"edit(); edit('out/result.csv'); edit('out/huge', 'x' * 1_000_000); {caches}")

    ended = run(mac, mac.ready_task("src/auth.py"), agent, setup=[setup])

    copies = Path(ended.log).with_name("ignored")
    assert (ended.state, ended.worktree, sorted(os.listdir(copies / "out"))) == ("done", None, ["huge", "result.csv"])
    assert ended.notes == [f"the agent wrote out/huge, out/result.csv, which git ignores; see {copies}"]
    assert sorted(clean_runs(mac.api()).only_copies[ended.id]) == ["out/huge", "out/result.csv"]
    assert (copies / "out/huge").stat().st_size == 1_000_000


@pytest.mark.parametrize(
    ("work", "named"),
    [
        ("edit('new.txt')", "new.txt"),
        ("edit(); git('commit', '--all', '--message', 'Mine')", "(Mine)"),
        ("edit(); git('stash', 'push', '--message', 'Aside')", "Aside"),
        ("edit(); os.rename('.git', 'gone')", "all its files"),
    ],
)
def test_cleaning_takes_the_only_copy_of_work_only_when_forced_and_names_it(mac, script, run, work, named):
    ended = run(mac, mac.ready_task("src/auth.py"), script(f"{work}; sys.exit(1)"))

    reply = mac.run("runs", "--clean")
    assert (reply["removed"], [each["id"] for each in reply["kept"]]) == ([], [ended.id])
    assert named in " ".join(reply["only_copies"][ended.id])
    assert named in mac.text("runs", "--clean", "--force", ended.id).stdout
    assert not Path(ended.worktree).exists()


@pytest.mark.parametrize("is_in_sight", [True, False], ids=["beside it", "as on another machine"])
def test_a_copy_of_the_clone_leaves_the_originals_run_alone(mac, script, signalled, tmp_path, run, is_in_sight):
    task, other = mac.ready_task("src/auth.py"), mac.ready_task("a.txt")
    running = mac.start("run", task, "--", *script("edit(); signal('working'); wait_for('go')"))
    signalled("working")
    copy = Clone(shutil.copytree(mac.path, tmp_path / "copy", ignore=shutil.ignore_patterns("*.tmp", "*.lock")))
    if is_in_sight:
        assert copy.run("release", task, exit=1)
    else:
        (record,) = copy.path.glob(".git/polaris/runs/*/run.json")
        record.write_text(record.read_text().replace("output.log", "out/of/sight"))

    assert run(copy, other, script("edit('a.txt')")).state == "done"
    copy.run("runs", "--clean", "--force")

    (tmp_path / "go").touch()
    assert finish(running)["run"]["state"] == "reviewing"


def test_a_clone_that_was_moved_keeps_its_claims_and_its_runs(mac, script, run, tmp_path):
    ended = run(mac, mac.ready_task("a.txt"), script("sys.exit(1)"))
    task = mac.start_task("src/auth.py")
    moved = Clone(mac.path.rename(tmp_path / "moved"))

    assert moved.run("release", task.id)["task"]["state"] == "ready"
    assert [each.id for each in list_runs(moved.api())] == [ended.id]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGSTOP")
@pytest.mark.parametrize("fault", ["suspended", "killed", "the remote hangs"])
def test_the_agent_ends_with_its_lease(world, mac, script, signalled, fault):
    short_leases(mac, 4)
    task, agent, network = mac.ready_task("src/auth.py"), script(STALLS), Network(world, mac)
    running = mac.start("run", task, "--", *agent, env={"POLARIS_TIMEOUT": "10"})
    signalled("working")
    faults = {"suspended": lambda: os.kill(running.pid, signal.SIGSTOP), "killed": running.kill}
    faults.get(fault, network.fall_silent)()
    try:
        wait_until(lambda: not is_running(agent.calls[0]["pid"]), seconds=30)
    finally:
        network.mend()
        running.send_signal(signal.SIGCONT)

    running.communicate()
    (ended,) = list_runs(mac.api())
    assert (ended.code or ended.state, ended.parks) == ("killed" if fault == "killed" else "lease_ended", False)
    if ended.worktree:
        assert "round 1" in Path(ended.worktree, "src/auth.py").read_text()
    else:
        assert "round 1" in world.git("show", f"{ended.kept_ref}:src/auth.py")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a process adopt orphans")
def test_a_daemon_that_hides_ends_with_the_agent(mac, script, run, tmp_path):
    daemon = "subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(90)'], env={}, start_new_session=True)"
    agent = script(f"edit(); (outside / 'pid').write_text(str({daemon}.pid))")

    assert run(mac, mac.ready_task("src/auth.py"), agent, merge=False).state == "reviewing"
    assert not is_running(int((tmp_path / "pid").read_text()))
