"""Three workers on three clones finish a 40-task DAG on a real code base, despite five bad agents and a kill."""

import ast
import json
import random
import subprocess
import sys
from collections import Counter
from pathlib import Path

import _pytest
import pytest

from gitledger.api.drafts import Draft
from gitledger.demo import fleet_agent
from gitledger.runner import list_runs
from gitledger.system.process import is_running
from tests.support.network import script as shell_script
from tests.support.network import wait_until
from tests.support.world import PROGRAM, World

AGENT = [sys.executable, "-I", "-S", fleet_agent.__file__]
PATIENCE = 1500
BAD = {
    3: ("hang", "the agent timed out"),
    9: ("crash", "the agent exited with status 1"),
    14: ("damage", "core.bare was changed"),
    22: ("lie", "the branch changes nothing"),
    30: ("trespass", "does not hold: _pytest/__init__.py"),
}


def code_base():
    """The top-level modules of pytest."""
    return {f"_pytest/{path.name}": path.read_bytes() for path in Path(_pytest.__file__).parent.glob("*.py")}


def plan(modules):
    """Forty tasks on 25 modules, so that locks collide. Every fifth has no impact yet."""
    chance, good = random.Random(6), []
    for number in range(1, 41):
        part, path = BAD.get(number, ["edit"])[0], modules[number % 25]
        also = " _pytest/__init__.py" if part == "trespass" else ""
        waits_for = chance.sample(good, chance.randint(0, 2)) if number > 12 else []
        yield Draft(
            title=f"Index {path}", description=f"Script: {part} {path}{also}", files=[path],
            depends_on=[f"#{each}" for each in waits_for], risk="LOW" if number % 5 else None,
        )  # fmt: skip
        good += [number] if part == "edit" else []


def start_worker(clone, agent, timeout):
    # A run that loses its lease on a starved machine is done again, and must not count towards giving up.
    options = ["--jobs", "4", "--merge", "--until-empty", "--max-failures", "0", "--timeout", str(timeout)]
    with open(f"{clone.path}.json", "w") as report, open(f"{clone.path}.log", "w") as progress:
        command = [*PROGRAM, "work", "--json", *options, "--", *agent]
        return subprocess.Popen(command, cwd=clone.path, stdout=report, stderr=progress)


def meanwhile(worker, condition):
    wait_until(lambda: condition() or worker.poll() is not None, PATIENCE, pause=0.2)
    assert worker.poll() is None, "the worker has ended too early"


def report_of(clone, worker):
    assert worker.wait(PATIENCE) == 0, Path(f"{clone.path}.json").read_text() + Path(f"{clone.path}.log").read_text()
    return json.loads(Path(f"{clone.path}.json").read_text())


@pytest.mark.timeout(2 * PATIENCE)
@pytest.mark.slow
def test_the_show(tmp_path, request):
    files = code_base()
    world = World(tmp_path, files | {".polaris.toml": "[run]\ncheck = []\n"})
    mac, linux, doomed = clones = [world.clone(name) for name in ("mac", "linux", "doomed")]
    for clone in clones:
        clone.git("config", "polaris.node", clone.path.name)
    polaris = mac.api()
    polaris.init()
    linux.run("hooks", "install")
    for key, value in {
        "heartbeat_seconds": 6, "lease_seconds": 24, "missed_heartbeats": 1,
        "direct_thresholds": "5,500,1000", "total_thresholds": "30,500,1000",
    }.items():  # fmt: skip
        polaris.set_policy(key, value)
    tasks = polaris.register_many(list(plan(sorted(name for name in files if "__" not in name))))
    stall, stalled = tmp_path / "stall", tmp_path / "stalled"
    stalling = shell_script(tmp_path / "stalling", f'[ -e "{stall}" ] || exec "$@"\necho $$ >> "{stalled}"; sleep 600')

    def start(clone, agent, timeout):
        worker = start_worker(clone, agent, timeout)
        request.addfinalizer(worker.terminate)
        return worker

    views = {clone: clone.api() for clone in clones}
    victim = start(doomed, [stalling, *AGENT], PATIENCE)
    meanwhile(victim, lambda: any(run.state == "done" for run in list_runs(views[doomed])))
    stall.touch()
    workers = {clone: start(clone, AGENT, 20) for clone in (mac, linux)}
    meanwhile(victim, lambda: stalled.exists() and stalled.read_text())
    for clone, worker in workers.items():
        meanwhile(worker, lambda clone=clone: list_runs(views[clone]))
    victim.kill()
    victim.wait()
    reports = [report_of(clone, worker) for clone, worker in workers.items()]

    ended = {task.issue: task for task in polaris.tasks(finished=True)}
    good = [task for task in tasks if task.issue not in BAD]
    assert {number: task.state for number, task in ended.items()} == {
        task.issue: "parked" if task.issue in BAD else "done" for task in tasks
    }
    for number, (_, cause) in BAD.items():
        assert cause in ended[number].reason
    landed = [line.split()[1].rstrip(":") for line in main_line(world)]
    assert Counter(landed) == Counter(task.id for task in good)
    assert Counter(event.task for event in polaris.log() if event.type == "merge") == Counter(landed)
    assert all(landed.index(earlier) < landed.index(task.id) for task in good for earlier in task.depends_on)
    assert sum(len(task.depends_on) for task in good) > 20
    mac.git("pull", "--quiet")
    for task in tasks:
        edits = (mac.path / task.files[0]).read_text("utf-8").count(f"\nTASK_{task.issue:03} = ")
        assert edits == (task.issue not in BAD)
        ast.parse((mac.path / task.files[0]).read_bytes())
    assert (mac.path / "_pytest/__init__.py").read_bytes() == files["_pytest/__init__.py"]
    assert any(event.data.get("takeovers") for event in polaris.log())
    assert all(report["merged"] and len(report["waiting"]) == len(BAD) for report in reports)
    assert [clone.git("config", "core.bare") for clone in clones] == ["false"] * 3
    assert not [run for report in reports for run in report["runs"] if run["code"] == "internal_error"]
    assert linux.run("verify", "--full")["problems"] == []

    assert "killed" in {run.state for run in list_runs(doomed.api())}
    assert report_of(doomed, start(doomed, AGENT, 20))["runs"] == []
    assert not {"killed", "running", "unsettled"} & {run.state for run in list_runs(doomed.api())}
    assert not any(is_running(int(pid)) for pid in stalled.read_text().split())


def main_line(world):
    return world.git("log", "--first-parent", "--merges", "--reverse", "--format=%s", "main").splitlines()
