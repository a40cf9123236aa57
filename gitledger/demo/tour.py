"""The long demo: each gate and guard in turn, on a copy of this package's own source."""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

import gitledger
from gitledger.demo.stage import CLONES, Stage

# The long demo's last act: two workers finish a small DAG, and park the tasks of five bad agents.

_WORKERS = ("mac", "windows")
_HANGS = 104
# Each task's issue, its agent's part, the modules that the agent edits, and the issues that it waits for.
_GOOD = [
    (101, "edit", ["cli/claims.py"], []),
    (102, "edit", ["cli/queries.py"], []),
    (103, "edit", ["cli/board.py"], [101, 102]),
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


# The tour, and its other acts.

SHARED_FILE = "gitledger/cli/memo.py"
CORE_FILE = "gitledger/errors.py"
AGENTS = dict(zip(CLONES, ("codex", "claude", "openclaw"), strict=True))


def tour(stage: Stage) -> None:
    stage.build(_copy_source)
    for scene in (_plan, _race_and_deliver, _approval, _guard, fleet, _restore, _verify):
        scene(stage)


def _copy_source(clone: Path) -> None:
    source = Path(gitledger.__file__).parent
    shutil.copytree(source, clone / "gitledger", ignore=shutil.ignore_patterns("__pycache__"))
    (clone / ".polaris.toml").write_text("[run]\ncheck = []\n", encoding="utf-8", newline="\n")


def _plan(stage: Stage) -> None:
    stage.heading(f"One remote and three clones ({', '.join(CLONES)}) of real code: this package's source")
    stage.polaris("mac", "init")
    tasks = [
        {"title": "Note where memos are kept", "files": [SHARED_FILE], "risk": "LOW"},
        {"title": "Note how memos are promoted", "files": [SHARED_FILE], "risk": "LOW"},
        {"title": "Note the exit codes", "files": [CORE_FILE], "depends_on": ["#1", "#2"]},
    ]
    lines = [json.dumps({**task, "description": "Add one comment."}) + "\n" for task in tasks]
    (stage.folder / "tasks.jsonl").write_text("".join(lines), encoding="utf-8")
    stage.polaris("mac", "register", "--from", "../tasks.jsonl")
    stage.polaris("windows", "assign", "task-003", "--agent", AGENTS["windows"], exit=1)


def _race_and_deliver(stage: Stage) -> None:
    stage.heading("Two agents race for one file")
    wanted = {"mac": "task-001", "linux": "task-002"}
    racing = [stage.start(clone, "assign", task, "--agent", AGENTS[clone]) for clone, task in wanted.items()]
    first, second = sorted((each.result() for each in racing), key=lambda step: step.exit)
    winner, loser = stage.show(first).clone, stage.show(second, exit=1).clone
    stage.tell(f"{AGENTS[loser]} waits for the file, in the background")
    waiting = stage.start(loser, "assign", wanted[loser], "--agent", AGENTS[loser], "--wait", "200")

    stage.heading("Hooks hold everyone else to the lock")
    stage.polaris("windows", "hooks", "install")
    stage.polaris("windows", "locks")
    stage.append("windows", SHARED_FILE, "# A change by someone who does not hold this file.")
    stage.git("windows", "commit", "--all", "--message", "Touch a held file", shown=True, exit=1)
    stage.git("windows", "checkout", "--", ".")

    stage.heading("Only facts open a gate")
    task = wanted[winner]
    stage.polaris(winner, "branch", task, "my-branch", exit=1)
    _commit_on_a_branch(stage, winner, task, SHARED_FILE)
    stage.polaris(winner, "pr", task, exit=1)
    stage.polaris(winner, "pr", task, "--create")
    stage.tell("the agent says that it is done, but nothing is merged")
    stage.polaris(winner, "merge", task, exit=1)
    stage.polaris("windows", "merge", task, "--integrate")

    stage.heading("The merge frees the file, and the waiting agent gets it")
    stage.show(waiting.result())
    _deliver(stage, loser, wanted[loser], SHARED_FILE)


def _approval(stage: Stage) -> None:
    stage.heading("The dependencies are done; a risky change now needs a person")
    agent = AGENTS["windows"]
    stage.polaris("windows", "impact", "task-003", "--auto")
    stage.polaris("windows", "assign", "--next", "--agent", agent, exit=1)
    stage.polaris("windows", "approve", "task-003", "--agent", agent, exit=1)
    stage.polaris("mac", "approve", "task-003")
    stage.polaris("windows", "assign", "--next", "--agent", agent)
    _deliver(stage, "windows", "task-003", CORE_FILE)


def _guard(stage: Stage) -> None:
    stage.heading("The guard notices an agent that changes git's own state")
    stage.polaris("linux", "guard", "run", "--", "git", "config", "core.bare", "true", exit=1)
    stage.git("linux", "config", "core.bare", "false", shown=True)


def _restore(stage: Stage) -> None:
    stage.heading("Someone deletes the ledger; any clone restores it")
    stage.ask("mac", "status")
    stage.git("linux", "push", "--quiet", "origin", ":refs/polaris/ledger", shown=True)
    stage.polaris("mac", "status", exit=4)
    stage.polaris("mac", "repair", "--yes")


def _verify(stage: Stage) -> None:
    stage.heading("What happened, and the proof")
    stage.polaris("linux", "status", "--all")
    stage.git("remote.git", "log", "--oneline", "--first-parent", "main", shown=True)
    stage.polaris("linux", "verify", "--full")


def _commit_on_a_branch(stage: Stage, clone: str, task: str, path: str) -> None:
    branch = f"feature/issue-{int(task[5:])}-note"
    stage.polaris(clone, "branch", task, branch)
    stage.git(clone, "fetch", "origin")
    stage.git(clone, "switch", "--create", branch, "origin/main")
    stage.append(clone, path, f"# A note from {task}.")
    stage.git(clone, "commit", "--all", "--message", f"Add the note of {task}", shown=True)


def _deliver(stage: Stage, clone: str, task: str, path: str) -> None:
    _commit_on_a_branch(stage, clone, task, path)
    stage.polaris(clone, "pr", task, "--create")
    stage.polaris(clone, "merge", task, "--integrate")
