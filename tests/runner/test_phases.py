"""A run is ended in each of its phases, and the next one lands the whole work, once."""

import signal
import sys

import pytest

from gitledger.runner import list_runs
from gitledger.runner.records import Phase
from tests.runner.test_stopping import short_leases
from tests.support.network import script as shell_script
from tests.support.network import wait_until

# The real command, which stands still once it has stored the phase, until the test has sent its signal.
PAUSING = """
import runpy, sys, time
from pathlib import Path
from gitledger.runner.records import RunStore
phase, folder, save = sys.argv.pop(1), Path(sys.argv.pop(1)), RunStore.save
def pausing(self, run):
    save(self, run)
    if run.step == phase and run.task and not (folder / "there").exists():
        (folder / "there").touch()
        while not (folder / "signalled").exists():
            time.sleep(0.02)
        time.sleep(0.3)
RunStore.save = pausing
runpy.run_module("gitledger", run_name="__main__")
"""
# No check can tell that the second half is missing. The first finished turn leaves a bug, which one can.
AGENT = """
file = Path('src/auth.py')
if 'first half' not in file.read_text():
    edit(text='# first half\\n# bug\\n')
    if (outside / 'stall').exists() and not (outside / 'there').exists():
        signal('there'); time.sleep(600)
if 'second half' not in file.read_text():
    edit(text='# second half\\n')
if 'Not accepted yet' in given:
    file.write_text(file.read_text().replace('# bug\\n', ''))
"""
PLACES = [*Phase, "the middle of a turn"]
CASES = [
    pytest.param(place, ending, is_elsewhere, id=f"{place}, {ending}, {'another' if is_elsewhere else 'same'} clone")
    for row, place in enumerate(PLACES)
    for column, ending in enumerate(("SIGTERM", "SIGKILL"))
    for is_elsewhere in (False, True)
    if (row + column) % 2 == is_elsewhere or place in (Phase.CHECKS, "the middle of a turn")
]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signals")
@pytest.mark.parametrize(("place", "ending", "is_elsewhere"), CASES)
def test_the_next_run_lands_the_whole_work_once(
    world, mac, linux, script, signalled, work_off, tmp_path, place, ending, is_elsewhere
):
    if ending == "SIGKILL" and is_elsewhere:
        short_leases(mac, 4)
    task, agent = mac.ready_task("src/auth.py"), script(AGENT)
    check = script("sys.exit('bug' in Path('src/auth.py').read_text())")
    setup, reviewer = script("pass"), script("signal('reviewing'); wait_for('moved')")
    if place == "the middle of a turn":
        (tmp_path / "stall").touch()
    if place != Phase.UPDATE:
        (tmp_path / "moved").touch()
    flags = ["--check", check.line, "--setup", setup.line, "--reviewer", reviewer.line, "--merge"]
    running = mac.start("run", task, *flags, "--", *agent, program=[sys.executable, "-c", PAUSING, place, tmp_path])
    if place == Phase.UPDATE:
        signalled("reviewing")
        linux.commit({"docs/guide.md": "moved\n"})
        linux.git("push")
        (tmp_path / "moved").touch()
    signalled("there")
    running.send_signal(getattr(signal, ending))
    (tmp_path / "signalled").touch()
    running.communicate()
    assert list_runs(mac.api())[0].state != "parked"

    work_off(linux if is_elsewhere else mac, agent, check=[check], setup=[setup], reviewer=reviewer)

    assert mac.api().status(task).state == "done"
    assert world.git("show", "main:src/auth.py").split("\n")[2:] == ["# first half", "# second half"]
    assert world.git("log", "--first-parent", "--format=%s", "main").count(f"Merge {task}") == 1
    assert world.git("for-each-ref", "refs/polaris/kept") == ""
    if ending == "SIGTERM" or not is_elsewhere:
        assert len(agent.calls) == (3 if place == "the middle of a turn" else 2), "a finished turn was paid for again"
    if ending == "SIGKILL" and is_elsewhere:
        work_off(mac, agent)


def test_a_run_that_is_stopped_before_its_turn_does_not_finish_the_last_ones_half(world, mac, script, run, tmp_path):
    task = mac.ready_task("src/auth.py")
    ask = "subprocess.run(['git', 'polaris', 'ask', task, 'Go on?'], check=True)"
    half = script(f"edit(text='# half\\n'); git('commit', '-am', 'Half'); {ask}")
    assert run(mac, task, half, allow_commits=True).code == "question"
    mac.api().answer(task, "Yes.")
    mac.commit({"docs/guide.md": "moved\n"})
    mac.git("push")
    hook = mac.path / ".git/hooks/commit-msg"
    shell_script(hook, f"touch {tmp_path}/in-hook; while [ ! -e {tmp_path}/go ]; do sleep 0.05; done")
    whole = script("edit(text='# whole\\n')")
    running = mac.start("run", task, "--merge", "--", *whole)
    wait_until((tmp_path / "in-hook").exists)
    running.terminate()
    assert "stopping" in next(line for line in running.stderr if "stopping" in line)
    (tmp_path / "go").touch()
    running.communicate()

    assert run(mac, task, whole).state == "done"
    assert world.git("show", "main:src/auth.py").endswith("# half\n# whole")


@pytest.mark.parametrize("hook", ["pre-commit", "pre-push"])
def test_unfinished_work_that_a_hook_refuses_stays_in_the_clone(world, mac, script, run, hook):
    shell_script(mac.path / ".git/hooks" / hook, "! grep -q secret src/auth.py")
    task = mac.ready_task("src/auth.py")

    assert run(mac, task, script("edit(text='# secret\\n'); sys.exit(75)")).state == "released"

    assert world.git("for-each-ref", "refs/polaris/kept") == ""
    mend = script("file = Path('src/auth.py'); file.write_text(file.read_text().replace('secret', 'mended'))")
    assert run(mac, task, mend).state == "done"
    assert world.git("show", "main:src/auth.py").endswith("# mended")
