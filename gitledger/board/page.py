"""The page: markup, style, script and data in one file, with a policy that lets it load nothing else."""

import base64
import hashlib
import json
import time
from functools import cache
from importlib.resources import files
from string import Template
from typing import Any, NamedTuple

from gitledger.advice import dispatch
from gitledger.advice.fields import values_of
from gitledger.advice.summaries import RunSummary
from gitledger.advice.waits import InboxItem, Next, held_paths, is_long_review, shown_state, waits_for
from gitledger.api.polaris import Polaris
from gitledger.api.report import Report, report_of, summaries_of
from gitledger.api.views import EventView
from gitledger.board import decisions
from gitledger.board.feed import PERIODS, FeedState, History
from gitledger.board.work import hold_of, work_of
from gitledger.display import GATE_NAMES
from gitledger.format import dag, gates, proof, risk
from gitledger.format.leases import Leases
from gitledger.format.models import Approval, Task
from gitledger.format.reverts import known_reverts
from gitledger.format.state import State
from gitledger.format.times import seconds_of
from gitledger.ledger.heartbeats import holder_of
from gitledger.ledger.snapshot import Snapshot
from gitledger.system.terminal import paragraphs
from gitledger.text import printable, shorten
from gitledger.wording.steps import LEVELS

# What the page shows, as plain data. Times are seconds since the epoch, so that the page can count down.

FINISHED = 100
_PROSE = 4000
_PROSE_OF_OLDER = 500
_KINDS = {
    "approval_needed": "approval",
    "review_needed": "review",
    "not_merged": "merge",
    "dependency_not_done": "cancelled dependency",
}


def picture(reading: FeedState, history: History | None = None) -> dict[str, Any]:
    snapshot = reading.snapshot
    state = reading.snapshot.state
    leases = reading.leases()
    unfinished = state.open_tasks()
    finished = state.finished_tasks()
    recent, older = _by_interest(finished, unfinished)
    tasks = unfinished + recent
    levels = dag.levels({task.id: task.depends_on for task in tasks})
    depths = {name: depth for depth, level in enumerate(levels) for name in level}
    queue = {task.id: place for place, task in enumerate(dispatch.claimable(state, leases))}
    reverted = known_reverts(state)
    history = history or History()
    latest, lately = history.read(snapshot, leases.now)
    reports = {
        period: report_of([event for event in lately if seconds_of(event.time) >= start], start, state, leases)
        for period, start in history.starts(leases.now).items()
    }
    inbox = reports[PERIODS[0]].inbox
    wanted = {item.task for item in inbox}
    shown = {
        "project": state.policy.repo or _folder_name(snapshot),
        "base": state.policy.base,
        "gates": GATE_NAMES,
        "finished": {name: sum(task.state == name for task in finished) for name in ("done", "cancelled")},
        "tasks": [
            {**_card(task, state, leases, reverted), "level": depths[task.id], "queue": queue.get(task.id)}
            for task in tasks
        ],
        "older": [_outline(task, None, reverted) for task in older],
        "wanted": [_wanted(item, state, leases) for item in inbox],
        "landing": _landing(snapshot, unfinished, leases),
        "events": [_event(event) for event in latest],
        "totals": [{"period": period, **_totals(report)} for period, report in reports.items()],
        "since": history.since,
        "runs": [run_of(run, with_words=run.task in wanted) for run in summaries_of(lately) if run.task in depths],
        "levels": LEVELS,
        "must_sign": bool(state.policy.approver_keys),
    }
    return {name: _visible(value) for name, value in shown.items()}


def _by_interest(finished: list[Task], unfinished: list[Task]) -> tuple[list[Task], list[Task]]:
    """The latest finished tasks, with those that an open task depends on; and the rest."""
    latest_first = sorted(finished, key=lambda task: task.updated_at, reverse=True)
    shown = {name for task in unfinished for name in task.depends_on} | {task.id for task in latest_first[:FINISHED]}
    return [task for task in latest_first if task.id in shown], [task for task in latest_first if task.id not in shown]


def _folder_name(snapshot: Snapshot) -> str:
    folder = snapshot.location.repository.common_dir
    return folder.parent.name if folder.name == ".git" else folder.name.removesuffix(".git")


def _outline(task: Task, step: Next | None, reverted: dict[str, str]) -> dict[str, Any]:
    """Enough to find a task by."""
    claim = task.claim or (task.last_claim and task.last_claim.claim)
    return {
        "id": task.id,
        "issue": task.issue,
        "issue_url": task.issue_url,
        "title": task.title,
        "state": task.state,
        "description": _prose(task.description, _PROSE_OF_OLDER),
        "files": task.files,
        "changed": task.latest_pull.paths if task.latest_pull else (),
        "node": claim and claim.node,
        "has_work": task.diff is not None,
        "reverted": reverted.get(task.id),
        "actions": [] if task.id in reverted else decisions.offered(task, step),
        "merge_commit": task.merge_commit,
        "updated": seconds_of(task.updated_at),
    }


def _card(task: Task, state: State, leases: Leases, reverted: dict[str, str]) -> dict[str, Any]:
    step = waits_for(task, state, leases)
    impact = task.impact
    pull = task.latest_pull
    in_the_way = held_paths(task, state, leases) if step and step.code == "lock_conflict" else []
    return {
        **_outline(task, step, reverted),
        **values_of(task),
        "description": _prose(task.description),
        "state": shown_state(task.state, step),
        "has_work": task.diff is not None or (step is not None and task.branch is not None and task.claim is None),
        "digest": decisions.digest_of(task, step),
        "holds": list(map(hold_of, risk.comment_holds(task) + risk.holds_of(task.diff))) if task.pr else [],
        "question": task.question and _prose(task.question.text),
        "reason": task.reason,
        "next": step and vars(step),
        "impact": impact and {"risk": impact.risk, "basis": impact.basis, "symbols": impact.symbols},
        "diff_risk": task.diff and task.diff.impact.risk,
        "approved_by": _approver(task.approval),
        "diff_approved_by": _approver(task.diff_approval) if risk.diff_is_approved(task) else None,
        "reviewed_by": pull and pull.reviewed_by,
        "file_count": len(task.files),
        "depends_on": task.depends_on,
        "waiting_on": task.waiting_on,
        "obstacles": [{"path": path, "task": holding.task} for path, holding in in_the_way],
        "claim": _claim(task, state, leases),
        "branch": task.branch,
        "pull_url": pull and pull.url,
        "checked": task.checked and {"node": task.checked.node, "flaky": task.checked.flaky},
        "proof": task.pr and proof.level_of(task),
        "returns": task.returned.count if task.returned else 0,
        "notes": [{**vars(note), "text": _prose(note.text), "time": seconds_of(note.time)} for note in task.notes],
    }


def _approver(approval: Approval | None) -> str | None:
    return f"{approval.by} ({approval.basis})" if approval else None


def _prose(text: str, length: int = _PROSE) -> list[str]:
    return paragraphs(shorten(text, length))


def _claim(task: Task, state: State, leases: Leases) -> dict[str, Any] | None:
    claim = task.claim
    holding = state.holding(task.id)
    if claim is None:
        return None
    return {
        "holder": str(claim),
        "agent": claim.agent,
        "node": claim.node,
        "fence": claim.fence,
        "expires": None if task.pr else leases.expiry(claim),
        "lease": claim.lease_seconds,
        "grace": claim.grace_seconds,
        "locks": state.locks(holding) if holding else [],
    }


def _wanted(item: InboxItem, state: State, leases: Leases) -> dict[str, Any]:
    """An item of the inbox, with the words for its badge."""
    kind = _KINDS.get(item.code, item.code.replace("_", " "))
    if item.code == "not_merged" and item.task and is_long_review(state.task(item.task), state, leases):
        kind = "long review"
    fields = dict(vars(item))
    return {"kind": kind, "why": fields.pop("reason"), **fields}


def _landing(snapshot: Snapshot, unfinished: list[Task], leases: Leases) -> dict[str, Any]:
    """The tasks that lack only their merge, in a lander's order, and the machine that is landing now."""
    state = snapshot.state
    ready = [task for task in unfinished if gates.closed_gate(task, state.policy) == (7, "not_merged")]
    _, node = holder_of(snapshot, leases.now)
    return {"queue": [task.id for task in dispatch.landing_order(state, ready)], "node": node or None}


def _totals(report: Report) -> dict[str, Any]:
    return {
        "done": len(report.done),
        "returned": len(report.returned),
        "runs": report.runs,
        "runs_without_cost": report.runs_without_cost,
        "tokens": report.tokens,
        "cost_usd": report.cost_usd,
    }


def run_of(run: RunSummary, *, with_words: bool) -> dict[str, Any]:
    """Its words can be kilobytes, which is too much for every run on the board."""
    words = {"last_words": run.last_words, "output": run.output}
    shown = {name: _prose(text) if with_words and text else None for name, text in words.items()}
    return dict(_visible({**vars(run), **shown, "ended_at": seconds_of(run.ended_at)}))


def _event(event: EventView) -> dict[str, Any]:
    return {
        "seq": event.seq,
        "type": event.type,
        "task": event.task,
        "tasks": len(event.tasks),
        "actor": event.actor,
        "node": event.node,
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


# The page itself.

_SCRIPTS = (
    "dom.js",
    "words.js",
    "search.js",
    "layout.js",
    "graph.js",
    "lanes.js",
    "panels.js",
    "diff.js",
    "decide.js",
    "details.js",
    "main.js",
)
_DIFFS_WRITTEN = 10
_CHARACTERS_WRITTEN = 500_000


class PageData(NamedTuple):
    """One reading of the ledger, ready for the page."""

    board: dict[str, Any]
    version: str
    as_of: float | None
    trouble: str | None
    offline: bool
    work: dict[str, Any] | None = None
    """By task. A served page asks for it instead."""

    @staticmethod
    def of(reading: FeedState, history: History | None = None) -> "PageData":
        board = picture(reading, history)
        version = hashlib.sha256(json.dumps(board).encode()).hexdigest()
        return PageData(board, version, reading.as_of, reading.trouble, reading.offline)

    def with_work(self, polaris: Polaris) -> "PageData":
        """For the written page, which can ask for nothing: the diffs of the first tasks in the inbox."""
        wanted = {item["task"] for item in self.board["wanted"]}
        names = [task["id"] for task in self.board["tasks"] if task["id"] in wanted and task["has_work"]]
        work = {name: work_of(polaris, name, _CHARACTERS_WRITTEN) for name in names[:_DIFFS_WRITTEN]}
        return self._replace(work=work)

    def message(self, interval: float | None = None, have: str | None = None) -> str:
        """As JSON. `interval` is that of a live board; a page that has this version is told only how fresh it is."""
        board = None if have == self.version else self.board
        return json.dumps({**self._asdict(), "board": board, "now": time.time(), "interval": interval})


def page(edition: PageData, interval: float | None = None) -> str:
    style = _asset("board.css")
    script = '"use strict";\n' + "\n".join(map(_asset, _SCRIPTS))
    policy = f"default-src 'none'; style-src {_hashed(style)}; script-src {_hashed(script)}; img-src data:"
    policy += "; base-uri 'none'; form-action 'none'" + ("; connect-src 'self'" if interval else "")
    # With no `<` in it, a title can neither end the data's element nor open a comment in it.
    data = edition.message(interval).replace("<", "\\u003c")
    return Template(_asset("page.html")).substitute(policy=policy, style=style, script=script, data=data)


@cache
def _asset(name: str) -> str:
    return (files("gitledger.board") / "assets" / name).read_text(encoding="utf-8")


def _hashed(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
