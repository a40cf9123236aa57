"""Gates 7 and 8 for what was merged without them.

Where policy paces pushes, each gate waits for a turn. Side by side, the tasks share those turns.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context

from gitledger.api import delivery
from gitledger.api.session import Session
from gitledger.format.events import Action, Event
from gitledger.format.models import Task

_MOST_AT_ONCE = 40


def record(session: Session, task: Task, merge: Sequence[Event[Action]]) -> None:
    """`merge` is gate 7's event, if the lander has made one."""
    if merge:
        session.writer.submit(merge)
    delivery.merge(session, task.id)


class Recorder:
    def __init__(self, open_session: Callable[[], Session]) -> None:
        self._open_session = open_session
        self._threads = ThreadPoolExecutor(_MOST_AT_ONCE)
        self.under_way: dict[str, tuple[Task, Future[None]]] = {}
        self.refused: set[str] = set()

    def begin(self, task: Task, merge: Sequence[Event[Action]]) -> None:
        # In our context, so that its tickets go into our journal.
        self.under_way[task.id] = task, self._threads.submit(copy_context().run, self._record, task, merge)

    def ended(self) -> Iterator[tuple[Task, BaseException | None]]:
        """Waits for all that were begun."""
        begun, self.under_way = self.under_way, {}
        for task, outcome in begun.values():
            if error := outcome.exception():
                self.refused.add(task.id)
            yield task, error

    def _record(self, task: Task, merge: Sequence[Event[Action]]) -> None:
        record(self._open_session(), task, merge)
