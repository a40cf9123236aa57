"""What the jobs of one process share."""

import threading
from collections.abc import Sequence
from functools import partial

from gitledger.advice.fields import tags
from gitledger.api.client import LedgerClient
from gitledger.runner import summary
from gitledger.runner.holder import Holder
from gitledger.runner.recall import RecallingRepository
from gitledger.runner.receipts import Receipts
from gitledger.runner.records import Run, RunStore
from gitledger.runner.roster import Roster
from gitledger.runner.settings import Settings


class Watcher:
    """Subclass it to follow the work. It is called from several threads, and its texts are not safe for a terminal."""

    def event(self, task: str | None, text: str) -> None:
        """A task has reached a step or an end, or waits for a person."""

    def output(self, task: str, lines: Sequence[str]) -> None:
        """What one of a task's commands has printed."""

    def tick(self, running: Sequence[Run]) -> None:
        """Called a few times a second, from the calling thread."""


class JobPool:
    def __init__(
        self, polaris: LedgerClient, settings: Settings, merge: bool, watcher: Watcher | None, has: Sequence[str] = ()
    ) -> None:
        identity = polaris.identity
        self.settings = settings
        self.merge = merge
        self.roster = Roster(settings)
        self.has = tuple(dict.fromkeys([*tags(has), *(tag for tag, _ in settings.agents_for)]))
        """What this machine has, for the tasks' needs."""
        self.watcher = Watcher() if watcher is None else watcher
        self.name = identity.agent if identity.is_named else settings.agent.preset or "runner"
        self.node = identity.node
        self.records = RunStore(polaris.repository.home)
        self.receipts = Receipts()
        self.running: dict[str, Run] = {}
        self.stopping = threading.Event()
        self.news = threading.Event()
        """Wakes the loop that hands out work."""
        self._clone = RecallingRepository(polaris.repository.root)

    def holder(self, run: Run | None = None) -> Holder:
        """A new object for one thread, in the name of the run."""
        if run is None:
            return Holder(self._clone, self.name, self.node)
        holder = Holder(self._clone, run.agent, run.node, run.fence)
        holder.session.extra_for = partial(summary.riding_on, run)
        return holder

    def stop(self) -> None:
        self.stopping.set()
        self.news.set()
