"""The long demo's last act: two workers finish a small DAG, and park the tasks of five bad agents."""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

from gitledger.demo.stage import Stage

_WORKERS = ("mac", "windows")
_HANGS = 104
# Each task's issue, its agent's part, the modules that the agent edits, and the issues that it waits for.
_GOOD = [
    (101, "edit", ["cli/claims.py"], []),
    (102, "edit", ["cli/queries.py"], []),
    (103, "edit", ["cli/recovery.py"], [101, 102]),
]
_BAD: list[tuple[int, str, list[str], list[int]]] = [
    (_HANGS, "hang", ["cli/delivery.py"], []),
    (105, "crash", ["cli/planning.py"], []),
    (106, "lie", ["cli/integrity.py"], []),
    (107, "trespass", ["cli/setup.py", "text.py"], []),
    (108, "damage", ["cli/guard.py"], []),
]


def fleet(stage: Stage) -> None:
    stage.heading("The fleet: register tasks, start a worker on each machine, and walk away")
    stage.tell("the agents are scripted: one hangs, one crashes, one lies, one trespasses, one sets core.bare")
    entries = [json.dumps(_entry(*task)) + "\n" for task in (*_GOOD, *_BAD)]
    (stage.folder / "fleet.jsonl").write_text("".join(entries), encoding="utf-8")
    stage.polaris("mac", "register", "--from", "../fleet.jsonl")
    agent = stage.folder / "agent.py"
    shutil.copy(Path(__file__).with_name("fleet_agent.py"), agent)
    for clone in _WORKERS:
        stage.git(
            clone, "config", "polaris.run.agent", f'"{Path(sys.executable).as_posix()}" -I -S "{agent.as_posix()}"'
        )
    # By itself, so that on a slow machine the short time limit cannot catch a good agent.
    stage.polaris("mac", "run", f"#{_HANGS}", "--timeout", "2", exit=1)
    options = ("--jobs", "3", "--merge", "--until-empty", "--rounds", "1")
    for worker in [stage.start(clone, "work", *options) for clone in _WORKERS]:
        stage.show(worker.result())
    states = {task["issue"]: task["state"] for task in stage.ask("linux", "status", "--all")["tasks"]}
    stage.expect(all(states[task[0]] == "done" for task in _GOOD), "every good task should be done")
    stage.expect(all(states[task[0]] == "parked" for task in _BAD), "every bad task should be parked")


def _entry(issue: int, part: str, modules: list[str], waits_for: list[int]) -> dict[str, Any]:
    paths = [f"gitledger/{module}" for module in modules]
    return {
        "issue": issue,
        "title": f"Index {modules[0]}" + ("" if part == "edit" else f" (the agent will {part})"),
        "description": f"List what the module defines.\n\nScript: {part} {' '.join(paths)}",
        "files": paths[:1],
        "depends_on": [f"#{number}" for number in waits_for],
        # The worker computes the impact of the one that has none.
        **({} if waits_for else {"risk": "LOW"}),
    }
