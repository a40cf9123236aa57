"""Leaving a run's summary in the ledger, on the event that ends the run."""

import time
from itertools import takewhile

from gitledger.advice.summaries import KEY, RunSummary
from gitledger.api.queries import history_of
from gitledger.api.report import summaries_of
from gitledger.format.events import Action, Barrier, OpenPull, Park, Release
from gitledger.format.extra import Extra
from gitledger.format.times import seconds_of
from gitledger.ledger.snapshot import Snapshot
from gitledger.runner.records import Run


def riding_on(run: Run, action: Action) -> Extra | None:
    outcomes = {OpenPull: "reviewing", Release: "released", Park: "parked", Barrier: run.state}
    if type(action) not in outcomes:
        return None
    ended = seconds_of(run.ended_at) if run.ended_at else time.time()
    summary = {
        "id": run.id,
        "agent": run.program,
        "rounds": run.round,
        "seconds": round(ended - seconds_of(run.started_at), 1),
        "outcome": outcomes[type(action)],
        "code": run.code,
        "tokens": run.tokens,
        "cost_usd": run.cost_usd,
        "finished": run.head if run.awaits_review else None,
    }
    return {KEY: {key: value for key, value in summary.items() if value is not None}}


def since_claim(snapshot: Snapshot, task: str, fence: int) -> list[RunSummary]:
    events = takewhile(lambda event: event.seq > fence, history_of(snapshot))
    return [each for each in summaries_of(events) if each.task == task]
