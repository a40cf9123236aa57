"""What the page shows, as plain data. Times are seconds since the epoch, so that the page can count down."""

from itertools import islice
from typing import Any

from gitledger.advice import dispatch
from gitledger.advice.waits import Next, held_paths, waits_for
from gitledger.api.queries import history_of
from gitledger.api.views import EventView
from gitledger.board.feed import FeedState
from gitledger.display import GATE_NAMES
from gitledger.format import dag, risk
from gitledger.format.leases import Leases
from gitledger.format.models import Task
from gitledger.format.state import State
from gitledger.format.times import seconds_of
from gitledger.ledger.snapshot import Snapshot
from gitledger.system.terminal import paragraphs
from gitledger.text import printable, shorten

EVENTS = 100
FINISHED = 100
_DESCRIPTION = 4000
_PATHS = 200
_KINDS = {
    "approval_needed": "approval",
    "review_needed": "review",
    "not_merged": "long review",
    "dependency_not_done": "cancelled dependency",
}


def picture(reading: FeedState) -> dict[str, Any]:
    snapshot, state, leases = reading.snapshot, reading.snapshot.state, reading.leases()
    unfinished, finished = state.open_tasks(), state.finished_tasks()
    tasks = unfinished + _worth_showing(finished, unfinished)
    levels = dag.levels({task.id: task.depends_on for task in tasks})
    depths = {name: depth for depth, level in enumerate(levels) for name in level}
    queue = {task.id: place for place, task in enumerate(dispatch.claimable(state, leases))}
    waits = {task.id: waits_for(task, state, leases) for task in tasks}
    shown = {
        "project": state.policy.repo or _folder_name(snapshot),
        "base": state.policy.base,
        "gates": GATE_NAMES,
        "finished": {name: sum(task.state == name for task in finished) for name in ("done", "cancelled")},
        "tasks": [
            {**_card(task, waits[task.id], state, leases), "level": depths[task.id], "queue": queue.get(task.id)}
            for task in tasks
        ],
        "wanted": [_wanted(task, step) for task in unfinished if (step := waits[task.id]) and step.needs_person],
        "events": [_event(event) for event in islice(history_of(snapshot), EVENTS)],
    }
    return {name: _visible(value) for name, value in shown.items()}


def _worth_showing(finished: list[Task], unfinished: list[Task]) -> list[Task]:
    """The latest finished tasks, and those that an open task depends on."""
    needed = {name for task in unfinished for name in task.depends_on}
    latest_first = sorted(finished, key=lambda task: task.updated_at, reverse=True)
    return [task for place, task in enumerate(latest_first) if place < FINISHED or task.id in needed]


def _folder_name(snapshot: Snapshot) -> str:
    folder = snapshot.location.repository.common_dir
    return folder.parent.name if folder.name == ".git" else folder.name.removesuffix(".git")


def _card(task: Task, step: Next | None, state: State, leases: Leases) -> dict[str, Any]:
    impact = task.impact
    in_the_way = held_paths(task, state, leases) if step and step.code == "lock_conflict" else []
    return {
        "id": task.id,
        "issue": task.issue,
        "issue_url": task.issue_url,
        "title": task.title,
        "description": paragraphs(shorten(task.description, _DESCRIPTION)),
        "state": task.state,
        "reason": task.reason,
        "next": step and vars(step),
        "impact": impact and {"risk": impact.risk, "basis": impact.basis, "symbols": impact.symbols},
        "approved_by": task.approval and f"{task.approval.by} ({task.approval.basis})",
        "files": task.files[:_PATHS],
        "file_count": len(task.files),
        "depends_on": task.depends_on,
        "waiting_on": task.waiting_on,
        "obstacles": [{"path": path, "task": holding.task} for path, holding in in_the_way[:_PATHS]],
        "claim": _claim(task, leases),
        "branch": task.branch,
        "pull_url": task.pr and task.pr.url,
        "merge_commit": task.merge_commit,
        "updated": seconds_of(task.updated_at),
    }


def _claim(task: Task, leases: Leases) -> dict[str, Any] | None:
    claim = task.claim
    if claim is None:
        return None
    terms = {"lease": claim.lease_seconds, "grace": claim.grace_seconds}
    return {"holder": str(claim), "fence": claim.fence, "expires": None if task.pr else leases.expiry(claim), **terms}


def _wanted(task: Task, step: Next) -> dict[str, Any]:
    """An entry of the list of what only a person can do."""
    command = step.command
    if step.code == "approval_needed":
        # With the digest, the command approves what the page showed and nothing wider.
        command += f" --digest {risk.digest(task)}"
    kind = _KINDS.get(step.code, step.code.replace("_", " "))
    return {"task": task.id, "kind": kind, "why": step.reason, "command": command}


def _event(event: EventView) -> dict[str, Any]:
    return {
        "seq": event.seq,
        "type": event.type,
        "task": event.task,
        "tasks": len(event.tasks),
        "actor": event.actor,
        "time": seconds_of(event.time),
        "takeover": bool(event.data.get("takeovers")),
        "forced": bool(event.data.get("forced")),
    }


def _visible(value: Any) -> Any:
    """Control characters are spelled out, so that a bidirectional override cannot disguise a path."""
    if isinstance(value, str):
        return printable(value)
    if isinstance(value, dict):
        return {name: _visible(each) for name, each in value.items()}
    return list(map(_visible, value)) if isinstance(value, list | tuple) else value
