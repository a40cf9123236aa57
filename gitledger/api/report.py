"""What the fleet has done, and figures of it, from the ledger alone."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from statistics import median
from typing import Any

from gitledger.advice.summaries import RUN_NAME, RunSummary, agent_of, summary_in, total
from gitledger.advice.waits import InboxItem, for_a_person, shown_state, waits_for
from gitledger.api import names, reverts, shown
from gitledger.api.names import since_moment
from gitledger.api.queries import history_of
from gitledger.api.session import Session
from gitledger.api.views import EventView
from gitledger.format import gates, paths, proof
from gitledger.format.events import Done, Repair
from gitledger.format.leases import Leases
from gitledger.format.models import Level, Task
from gitledger.format.notes import Rework
from gitledger.format.policy import Policy
from gitledger.format.record import Record, record
from gitledger.format.reverts import known_reverts, stored
from gitledger.format.state import OPEN, REPAIRS, State
from gitledger.format.times import seconds_of, stamp
from gitledger.ledger import commits
from gitledger.ledger.snapshot import Revision, Snapshot
from gitledger.ledger.tree import Tree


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
    proof: dict[str, Level]
    """The level of each that is done."""
    reverted: list[str]
    """Those that were done or reverted in that time, and whose work is off the base. They are not among `done`."""


def report(session: Session, *, since: str = "12h") -> Report:
    """`since` is an age or a time. A run counts once it has ended."""
    now = time.time()
    start, snapshot = since_moment(since, now), session.snapshot()
    events, state = list(history_of(snapshot, since=start)), snapshot.state
    found = report_of(events, start, state, snapshot.leases(now), _unrecorded_reverts(session, state, events))
    shown.remember_inbox(session, snapshot.state, found.inbox)
    return found


def report_of(
    events: Sequence[EventView], start: float, state: State, leases: Leases, unrecorded: Sequence[str] = ()
) -> Report:
    """`events` are those since `start`, newest first. `unrecorded` are reverted tasks that the ledger lacks."""
    runs = summaries_of(events)
    done, returns = _latest(events, Done.name), _latest(events, Rework.name)
    gone = {*known_reverts(state), *unrecorded}
    reverted = [name for name in (*done, *_reverted_since(state, start)) if name in gone]
    done = {name: event for name, event in done.items() if name not in gone}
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
        titles={name: state.task(name).title for name in (*done, *returns, *waiting, *reverted)},
        reasons={name: event.data["reason"] for name, event in returns.items()},
        proof={name: proof.level_of(state.task(name)) for name in done},
        reverted=list(dict.fromkeys(reverted)),
    )


def _reverted_since(state: State, start: float) -> list[str]:
    return [each.task for each in stored(state).reverts if each.time and seconds_of(each.time) >= start]


def _unrecorded_reverts(session: Session, state: State, events: Sequence[EventView]) -> list[str]:
    """A revert by hand is in the ledger only once a worker or `sync` has looked."""
    done = [state.task(name) for name in _latest(events, Done.name)]
    if session.offline or not done:
        return []
    return [each.task.id for each in reverts.since_they_began(session, state, done, session.base_commit())]


def run_summaries(session: Session, which: str) -> list[RunSummary]:
    """The ended runs of every machine, oldest first. `which` is a task, or the start of a run's id."""
    snapshot = session.snapshot()
    if names.as_task_id(which):
        return summaries_of(history_of(snapshot, session.find(snapshot.state, which).id))
    typed = names.tidy(which)
    return [each for each in summaries_of(history_of(snapshot)) if typed and each.id.startswith(typed)]


def last_run(session: Session, task: str, *, fetch: bool = True) -> RunSummary | None:
    """The summary of the run that holds the task in review, or held it last. `None` if that was no run."""
    snapshot = session.snapshot(fetch=fetch)
    return last_run_of(snapshot, session.find(snapshot.state, task))


def last_run_of(snapshot: Snapshot, task: Task) -> RunSummary | None:
    """It reads only the events since that run's claim."""
    claim = task.claim or (task.last_claim and task.last_claim.claim)
    if not claim or not (named := RUN_NAME.fullmatch(claim.agent)):
        return None
    for event in takewhile(lambda event: event.seq > claim.fence, history_of(snapshot, task.id)):
        summary = summary_in(event.extra, event.task, event.node, event.time)
        if summary and summary.id == named["run"]:
            return summary
    return None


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


# Figures from the ledger's history: where the time goes, and what is fought over.

Progress = Callable[[Sequence[Any]], Iterable[Any]]


@dataclass(frozen=True)
class Spread:
    """Seconds, one sample for each task. With no task, the figures are `None`."""

    tasks: int
    median: float | None
    p90: float | None
    longest: float | None


@dataclass(frozen=True)
class GateTime(Spread):
    """Of the tasks that have left the gate. `waiting` are there now."""

    gate: int
    waiting: int


@dataclass(frozen=True)
class AgentFigures:
    agent: str
    claims: int
    merged: int
    taken_over: int


@dataclass(frozen=True)
class PathFigures:
    path: str
    locks: int
    seconds: float


@dataclass(frozen=True)
class Stats:
    events: int
    states: dict[str, int]
    lead_time: Spread
    """From registration to done. Tasks that were imported as done have none."""
    cycle_time: Spread
    """From the first claim to done."""
    gates: list[GateTime]
    claims: int
    takeovers: int
    forced_releases: int
    agents: list[AgentFigures]
    most_locked: list[PathFigures]


def stats(session: Session, *, top: int, progress: Progress) -> Stats:
    """Offline, the figures are those of the moment when the ledger was last seen."""
    snapshot = session.snapshot()
    now = (session.offline and snapshot.seen_at) or time.time()
    return stats_of(snapshot, now, top=top, progress=progress)


def stats_of(snapshot: Snapshot, now: float, *, top: int = 10, progress: Progress = iter) -> Stats:
    """Reads every valid event. Times are the writers' own clocks, so a span that skew made negative counts as 0."""
    reader, state = snapshot.tree.reader, snapshot.state
    voided = {commit for repair in state.records.under(REPAIRS, Repair).values() for commit in repair.voids}
    history = [commit.oid for commit in commits.walk(reader, snapshot.commit) if commit.oid not in voided][::-1]
    tally, before = _Tally(), Tree(reader, None)
    for commit in progress(history):
        revision = Revision.at(reader, commit)
        at = seconds_of(commits.event_of(revision).time)
        for task in _changed_tasks(revision, before):
            tally.see(task, state.policy, at)
        before = revision.tree
    leases, tasks = snapshot.leases(now), state.open_tasks() + state.finished_tasks()
    states = Counter(shown_state(task.state, waits_for(task, state, leases)) for task in tasks)
    return tally.figures(len(history), dict(states), now, top)


def _changed_tasks(revision: Revision, before: Tree) -> Iterator[Task]:
    """From the trees, since one event can also unblock dependants, displace holders or raise risks."""
    for path in revision.tree.differences(before):
        if path.startswith(OPEN + "/") and (task := revision.state.find(path.rpartition("/")[2].removesuffix(".json"))):
            yield task


def _spread(samples: Iterable[float]) -> Spread:
    ordered = sorted(round(sample, 3) for sample in samples)
    if not ordered:
        return Spread(0, None, None, None)
    return Spread(len(ordered), round(median(ordered), 3), ordered[math.ceil(0.9 * len(ordered)) - 1], ordered[-1])


class _Tally:
    def __init__(self) -> None:
        self.open: dict[str, tuple[Task, int | None, float]] = {}
        """Each open task as last seen, with the gate that it waited at and the time."""
        self.at_gate: defaultdict[int | None, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
        self.first_claims: dict[str, float] = {}
        self.lead_times: list[float] = []
        self.cycle_times: list[float] = []
        self.claims: Counter[str] = Counter()
        self.endings: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.spellings: dict[str, str] = {}
        self.locks: Counter[str] = Counter()
        self.held: defaultdict[str, float] = defaultdict(float)

    def see(self, task: Task, policy: Policy, at: float) -> None:
        old = self._close(task.id, at)
        old_claim = old.claim if old else None
        if old_claim and old_claim != task.claim and task.last_claim:
            self.endings[task.last_claim.how][agent_of(old_claim.agent)] += 1
        if task.claim and task.claim != old_claim:
            self.claims[agent_of(task.claim.agent)] += 1
            self.first_claims.setdefault(task.id, at)
        self.locks.update(self._held_by(task) - (self._held_by(old) if old and task.claim == old_claim else set()))
        if closed := gates.closed_gate(task, policy):
            self.open[task.id] = (task, closed.gate, at)
        elif task.state == "done":
            self.lead_times.append(max(0, at - seconds_of(task.created_at)))
            self.cycle_times.append(max(0, at - self.first_claims.pop(task.id, at)))

    def figures(self, events: int, states: dict[str, int], now: float, top: int) -> Stats:
        waiting = {name: gate for name, (_, gate, _) in self.open.items()}
        for name in waiting:
            self._close(name, now)
        merged, taken_over = self.endings["merged"], self.endings["taken_over"]
        most_locked = sorted(self.locks, key=lambda key: (-self.locks[key], -self.held[key], key))[:top]
        return Stats(
            events=events,
            states=states,
            lead_time=_spread(self.lead_times),
            cycle_time=_spread(self.cycle_times),
            gates=[self._gate_time(gate, waiting) for gate in range(9)],
            claims=self.claims.total(),
            takeovers=taken_over.total(),
            forced_releases=self.endings["forced"].total(),
            agents=[AgentFigures(who, made, merged[who], taken_over[who]) for who, made in self.claims.most_common()],
            most_locked=[PathFigures(self.spellings[k], self.locks[k], round(self.held[k], 3)) for k in most_locked],
        )

    def _close(self, name: str, at: float) -> Task | None:
        """Book the time since the task was last seen."""
        if name not in self.open:
            return None
        task, gate, since = self.open.pop(name)
        self.at_gate[gate][name] += max(0, at - since)
        for key in self._held_by(task):
            self.held[key] += max(0, at - since)
        return task

    def _held_by(self, task: Task) -> set[str]:
        held = {paths.fold(path): path for path in task.files} if task.claim else {}
        self.spellings.update(held)
        return set(held)

    def _gate_time(self, gate: int, waiting: dict[str, int | None]) -> GateTime:
        left = (seconds for name, seconds in self.at_gate[gate].items() if waiting.get(name) != gate)
        return GateTime(**vars(_spread(left)), gate=gate, waiting=sum(each == gate for each in waiting.values()))
