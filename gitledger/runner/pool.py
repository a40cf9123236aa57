"""What the jobs of one process share."""

import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from gitledger.advice.fields import tags, value_of
from gitledger.agents.roster import Roster, Team
from gitledger.api import conversation, diffs
from gitledger.api.client import LedgerClient
from gitledger.api.delivery import summary_of
from gitledger.api.session import Session
from gitledger.forge.branches import Branches
from gitledger.format import risk
from gitledger.format.events import Action, Assign, Event, RecordImpact
from gitledger.format.models import Diff, Impact, Task
from gitledger.format.policy import Policy
from gitledger.format.state import State
from gitledger.git import history
from gitledger.git.repository import Repository
from gitledger.ledger.location import LedgerLocation
from gitledger.runner.health import Health
from gitledger.runner.recall import RecallingRepository
from gitledger.runner.records import Phase, Run, RunStore
from gitledger.settings import Settings
from gitledger.tickets import journal
from gitledger.tickets.ticket import Ticket
from gitledger.wording.steps import branch_name

_UNKNOWN = ("ADMISSION_UNKNOWN", "UNKNOWN")
_NEARLY_THERE = (Phase.VETTING, Phase.COMMIT, Phase.PUSH)
_LONGEST_WAIT_FOR_COMPANY, _BETWEEN_LOOKS_FOR_COMPANY = 2, 0.05


class Watcher:
    """Subclass it to follow the work. It is called from several threads, and its texts are not safe for a terminal."""

    def event(self, task: str | None, text: str) -> None:
        """A task has reached a step or an end, or waits for a person."""

    def output(self, task: str, lines: Sequence[str]) -> None:
        """What one of a task's commands has printed."""

    def tick(self, running: Sequence[Run]) -> None:
        """Called a few times a second, from the calling thread."""


class Holder(LedgerClient):
    """The ledger's operations, with the few things that only a runner asks. For one thread."""

    def __init__(self, clone: Repository, agent: str, node: str, fence: int | None = None) -> None:
        self.session = Session(clone, agent=agent, node=node, fence=fence, key=None)

    @property
    def location(self) -> LedgerLocation:
        return self.session.location

    def known_policy(self) -> Policy:
        return self.snapshot(fetch=False).state.policy

    def known_task(self, task: str) -> Task:
        return self.snapshot(fetch=False).state.task(task)

    def tips(self, branch: str | None) -> tuple[str, str | None]:
        """Where the base and the branch are on the arbiter now."""
        return Branches(self.session.location.arbiter, self.known_policy().base).fetch(branch)

    def free_branches(self, tasks: Sequence[Task]) -> dict[str, str]:
        """The usual name for each task's branch, unless this clone or the arbiter has such a branch already."""
        patterns = self.known_policy().branch_patterns
        names = {task.id: branch_name(patterns, task.issue, task.title) for task in tasks if task.branch is None}
        if not names:
            return {}
        taken = self.location.arbiter.list_refs("refs/heads/*") | self.repository.refs("refs/heads/")
        return {task: name for task, name in names.items() if f"refs/heads/{name}" not in taken}

    def claim(self, task: str | None, has: Sequence[str], branches: Mapping[str, str]) -> Task:
        """Gate 4 for the task, or with `None` for the best that is free; and gate 5 if `branches` has it."""

        def build(state: State) -> Event[Action]:
            return self.session.propose(Assign(), None if task is None else self.session.find(state, task))

        answer = self.session.change(build, has=has, branches=branches)
        return answer.revision.state.task(answer.tasks[0])

    def supply_impact(self, task: Task) -> Impact | None:
        """The analysis can take a while. What a person or another worker has recorded meanwhile stands."""
        impact = self.session.analyse(self.known_policy(), task.files, ())
        now = self.snapshot().state.task(task.id)
        if now.impact or (now.state, now.files) != (task.state, task.files):
            return None
        self.session.writer.submit([self.session.propose(RecordImpact(impact, task.files), task)])
        return self.known_task(task.id).impact

    def open_pull_request(
        self, task: str, passed: Iterable[object] = (), known: Diff | None = None, summary: str | None = None
    ) -> str | None:
        """Open it on the forge, without passing gate 6: what the ledger shows in review, any worker may land."""
        policy, found = self.known_policy(), self.known_task(task)
        if policy.forge_traits.keeps_pulls:
            # Its body gives the diff's impact, level and holds, which gate 6 has yet to record.
            base, head = self.tips(found.branch)
            if head:
                found = self._as_at_gate_6(found, base, head, known)
        with conversation.parking_if_closed(self.session, found):
            return self.session.forge(policy).open_pull(found, [*map(str, passed)], summary_of(found, summary))

    def _as_at_gate_6(self, task: Task, base: str, head: str, known: Diff | None) -> Task:
        state = self.snapshot(fetch=False).state
        diff = diffs.weigh(self.session, state.policy, task, head, base, known=known)
        changed = tuple(history.paths_of_branch(self.repository, base, head))
        task = risk.with_diff(task, risk.judged(task, diff, changed, state), state)
        return replace(task, impact=diff.impact)


class Receipts:
    """The tickets that the final report rests on. A fleet runs for weeks, and settled tickets are pruned meanwhile.

    It keeps every ticket whose outcome is unknown, and of the rest only the latest change that was made.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._in_use: dict[int, journal.Journal] = {}
        self._unknown: journal.Journal = {}
        self.latest_change: Ticket | None = None

    @contextmanager
    def kept(self) -> Iterator[None]:
        """Answer for the tickets that this thread issues in the block."""
        with journal.recording() as issued:
            self._in_use[id(issued)] = issued
            try:
                yield
            finally:
                self._sift(issued)
                del self._in_use[id(issued)]

    def unknown(self) -> list[Ticket]:
        return self._sift({})

    def hand_over(self) -> None:
        """Put them in the calling thread's journal, with those of threads that are still at work."""
        for issued in list(self._in_use.values()):
            self._sift(issued)
        self._sift({})
        if change := self.latest_change:
            journal.record(change.id, lambda: change)
        for operation, read in dict(self._unknown).items():
            journal.record(operation, read)

    def _sift(self, issued: journal.Journal) -> list[Ticket]:
        with self._lock:
            readers = self._unknown | issued
            tickets = journal.tickets_of(readers)
            made = [ticket for ticket in tickets if ticket.state in ("SUCCEEDED", "ADMITTED")]
            self.latest_change = made[-1] if made else self.latest_change
            unknown = [ticket for ticket in tickets if ticket.state in _UNKNOWN]
            self._unknown = {ticket.id: readers[ticket.id] for ticket in unknown}
            return unknown


class JobPool:
    def __init__(
        self, polaris: LedgerClient, settings: Settings, merge: bool, watcher: Watcher | None, has: Sequence[str] = ()
    ) -> None:
        identity = polaris.identity
        self.settings = settings
        self.merge = merge
        self.roster = Roster()
        self.health = Health()
        self.has = tuple(dict.fromkeys([*tags(has), *(tag for tag, _ in settings.agents_for)]))
        """What this machine has, for the tasks' needs."""
        self.watcher = Watcher() if watcher is None else watcher
        self.name = identity.agent if identity.is_named else settings.agent.preset or "runner"
        self.node = identity.node
        self.records = RunStore(polaris.repository.home)
        self.receipts = Receipts()
        self.running: dict[str, Run] = {}
        self._ready_to_push: set[str] = set()
        self.stopping = threading.Event()
        self.news = threading.Event()
        """Wakes the loop that hands out work."""
        self.clone = RecallingRepository(polaris.repository.root)

    def holder(self, run: Run | None = None) -> Holder:
        """A new object for one thread, in the name of the run."""
        if run is None:
            return Holder(self.clone, self.name, self.node)
        holder = Holder(self.clone, run.agent, run.node, run.fence)
        holder.session.extra_for = run.summary_for
        return holder

    def agents_for(self, task: Task) -> Team:
        return self.settings.agents(value_of(task, "needs"))

    def await_company(self, run: Run) -> None:
        """Before a run's last push. Hosts ration pushes, so it waits a moment for runs that could share it."""
        self._ready_to_push.add(run.id)
        self._ready_to_push.intersection_update([*self.running])
        deadline = time.monotonic() + _LONGEST_WAIT_FOR_COMPANY
        while any(
            each.step in _NEARLY_THERE and each.id not in self._ready_to_push for each in [*self.running.values()]
        ):
            if time.monotonic() > deadline or self.stopping.wait(_BETWEEN_LOOKS_FOR_COMPANY):
                return

    def note(self, run: Run, text: str) -> None:
        if text not in run.notes:
            run.notes.append(text)
            self.watcher.event(run.task, f"note: {text}")

    def stop(self) -> None:
        self.stopping.set()
        self.news.set()
