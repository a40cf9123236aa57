"""The tasks that one landing has yet to settle, and the three ways out: landed, returned to the agent, or held."""

import contextlib
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context

from gitledger.api import delivery, landing, rework
from gitledger.api.session import Session
from gitledger.errors import Pending, PolarisError, Refused
from gitledger.format.events import Action, Event
from gitledger.format.models import NoteKind, Stall, Task
from gitledger.format.notes import RecordStall
from gitledger.landing.outcome import BASE_BUSY, FOR_THE_AGENT, Listener, Outcome

MOST_RUNS_OVERTAKEN = 5
"""After this many runs in a row during which the base moved, a person is told."""
_MOST_RECORDS_AT_ONCE = 40


class Queue:
    """Without `returns`, a task that its agent must mend is held like any other."""

    def __init__(
        self, session: Session, open_session: Callable[[], Session], listener: Listener, *, returns: bool
    ) -> None:
        self._session = session
        self._open_session = open_session
        self.listener = listener
        self._threads = ThreadPoolExecutor(_MOST_RECORDS_AT_ONCE)
        self._recording: list[tuple[Task, Future[None]]] = []
        self._refused_records: set[str] = set()
        self.returns = returns
        self.tasks: list[str] = []
        self.outcome = Outcome()

    def begin(self, tasks: Sequence[str], outcome: Outcome) -> None:
        self.tasks = list(tasks)
        self.outcome = outcome

    def landed(self, name: str) -> None:
        """This landing has passed gates 7 and 8 for it."""
        task = self._known(name)
        self.tasks.remove(name)
        self.outcome.landed.append(name)
        self.listener.landed(task)
        for check in task.checked.flaky if task.checked else ():
            if check not in self.outcome.flaky:
                self.outcome.flaky.append(check)
                self.listener.event(name, f"{check} is flaky: it failed, and then passed")

    def landed_elsewhere(self, task: Task) -> None:
        self.tasks.remove(task.id)
        landing.remove_local_refs(self._session, [task.id])
        self.listener.landed(task)

    def returned_for_the_forge(self, task: Task, why: Refused) -> None:
        self.tasks.remove(task.id)
        self.outcome.returned[task.id] = why
        self.listener.event(task.id, f"returned: {why.message}")

    def hold(self, name: str, why: PolarisError) -> None:
        self.tasks.remove(name)
        self.outcome.held[name] = why

    def report_busy_base(self, names: Sequence[str]) -> Pending:
        """Tell every machine's inbox that pushes to the base keep these tasks from landing. Returns why they wait."""
        session = self._session
        state = session.snapshot(fetch=False).state
        base = state.policy.base
        message = f"{base} gets new commits faster than the checks run, and only a tree that has passed may land"
        why = Pending(BASE_BUSY, message, f"stop pushing to {base} for one run of the checks", gate=7)
        stall = Stall(BASE_BUSY, f"{why.message}; {why.hint}", session.actor.node)
        tasks = [state.task(name) for name in names]
        news = [session.propose(RecordStall(task.pr.head, stall), task) for task in tasks if task.pr]
        with contextlib.suppress(Refused):  # One has left review meanwhile.
            session.writer.submit(news)
        return why

    def turn_down(self, task: Task, why: Refused, head: str | None = None, output: str = "") -> None:
        """Return it if its agent can mend the cause, and otherwise hold it."""
        if why.code == "interrupted":
            raise why
        if why.code not in FOR_THE_AGENT or not self.returns:
            self.hold(task.id, why)
            return
        self.tasks.remove(task.id)
        assert task.pr
        kind: NoteKind = "checks" if why.code == "check_failed" else "conflict"
        try:
            rework.send_back(self._session, task, kind, f"{why.message}\n{output}", head or task.pr.head)
        except Refused as refusal:
            self.outcome.held[task.id] = refusal
            return
        self.outcome.returned[task.id] = why
        self.listener.returned(self._known(task.id), why)

    def records_side_by_side(self, task: Task) -> bool:
        """Where policy paces pushes, each gate waits for a turn. Side by side, the tasks share those turns."""
        is_paced = self._session.snapshot(fetch=False).state.policy.push_interval_seconds > 0
        has_company = len(self.tasks) + len(self._recording) > 1
        return is_paced and has_company and task.id not in self._refused_records

    def record(self, task: Task, gate_7: Sequence[Event[Action]] = ()) -> None:
        """Pass gates 7 and 8 for a task that was merged without them. `gate_7` is that event, if it has been made."""
        if not self.records_side_by_side(task):
            _record(self._session, task, gate_7)
            self.landed(task.id)
            return
        self.tasks.remove(task.id)
        # In our context, so that its tickets go into our journal.
        ending = self._threads.submit(copy_context().run, lambda: _record(self._open_session(), task, gate_7))
        self._recording.append((task, ending))

    def await_records(self) -> None:
        begun, self._recording = self._recording, []
        failure = None
        for task, ending in begun:
            error = ending.exception()
            self.tasks.append(task.id)
            if error is None:
                self.landed(task.id)
                continue
            self._refused_records.add(task.id)
            if isinstance(error, Refused):
                self.turn_down(task, error)
            else:
                failure = error
        if failure:
            raise failure

    def _known(self, task: str) -> Task:
        return self._session.snapshot(fetch=False).state.task(task)


def _record(session: Session, task: Task, gate_7: Sequence[Event[Action]]) -> None:
    if gate_7:
        session.writer.submit(gate_7)
    delivery.merge(session, task.id)
