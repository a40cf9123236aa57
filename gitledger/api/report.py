"""What the fleet has done, from the ledger alone."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence

from gitledger.advice.summaries import RunSummary, summary_in, total
from gitledger.advice.waits import InboxItem, for_a_person
from gitledger.api import names, shown
from gitledger.api.queries import history_of
from gitledger.api.session import Session
from gitledger.api.since import moment
from gitledger.api.views import EventView
from gitledger.format.events import Done
from gitledger.format.leases import Leases
from gitledger.format.notes import Rework
from gitledger.format.record import Record, record
from gitledger.format.state import State
from gitledger.format.times import stamp


@record
class Usage(Record):
    """Of one agent on one machine."""

    agent: str
    node: str
    runs: int
    seconds: float
    tokens: int | None
    cost_usd: float | None


@record
class Report(Record):
    since: str
    done: list[str]
    returned: list[str]
    """Sent back from review in that time, whatever has become of them."""
    waiting: list[str]
    """For a person, now."""
    tokens: int | None
    cost_usd: float | None
    """Like `tokens`, the sum over the runs that reported it; `None` if none did."""
    runs: int
    runs_without_cost: int
    agents: list[Usage]
    inbox: list[InboxItem]
    titles: dict[str, str]
    reasons: dict[str, str]
    """Why each was last returned."""


def report(session: Session, *, since: str = "12h") -> Report:
    """`since` is an age or a time. A run counts once it has ended."""
    now = time.time()
    start, snapshot = moment(since, now), session.snapshot()
    found = report_of(list(history_of(snapshot, since=start)), start, snapshot.state, snapshot.leases(now))
    shown.remember_inbox(session, snapshot.state, found.inbox)
    return found


def report_of(events: Sequence[EventView], start: float, state: State, leases: Leases) -> Report:
    """`events` are those since `start`, newest first."""
    runs = summaries_of(events)
    done, returns = _latest(events, Done.name), _latest(events, Rework.name)
    inbox = for_a_person(state, leases)
    waiting = [item.task for item in inbox if item.task]
    return Report(
        since=stamp(start),
        done=list(done),
        returned=list(returns),
        waiting=waiting,
        tokens=total(run.tokens for run in runs),
        cost_usd=total(run.cost_usd for run in runs),
        runs=len(runs),
        runs_without_cost=sum(run.cost_usd is None for run in runs if run.rounds),
        agents=_usage(runs),
        inbox=inbox,
        titles={name: state.task(name).title for name in (*done, *returns, *waiting)},
        reasons={name: event.data["reason"] for name, event in returns.items()},
    )


def run_summaries(session: Session, which: str) -> list[RunSummary]:
    """The ended runs of every machine, oldest first. `which` is a task, or the start of a run's id."""
    snapshot = session.snapshot()
    if names.as_task_id(which):
        return summaries_of(history_of(snapshot, session.find(snapshot.state, which).id))
    typed = names.tidy(which)
    return [each for each in summaries_of(history_of(snapshot)) if typed and each.id.startswith(typed)]


def summaries_of(events: Iterable[EventView]) -> list[RunSummary]:
    """One for each run, oldest first. `events` are newest first, as `history_of` gives them."""
    found: dict[str, RunSummary] = {}
    for event in events:
        if summary := summary_in(event.extra, event.task, event.node, event.time):
            found.setdefault(summary.id, summary)
    return list(found.values())[::-1]


def _latest(events: Sequence[EventView], kind: str) -> dict[str, EventView]:
    return {event.task: event for event in reversed(events) if event.type == kind and event.task}


def _usage(runs: Iterable[RunSummary]) -> list[Usage]:
    groups: defaultdict[tuple[str, str], list[RunSummary]] = defaultdict(list)
    for run in runs:
        groups[run.agent, run.node].append(run)
    return [
        Usage(
            agent=agent,
            node=node,
            runs=len(group),
            seconds=round(sum(run.seconds for run in group), 1),
            tokens=total(run.tokens for run in group),
            cost_usd=total(run.cost_usd for run in group),
        )
        for (agent, node), group in sorted(groups.items())
    ]
