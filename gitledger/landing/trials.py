"""The trial of a change that reaches a landing without one, as a branch made by hand does."""

from collections.abc import Callable
from dataclasses import replace

from gitledger.api import acceptance, diffs
from gitledger.api.session import Session
from gitledger.format import fleet
from gitledger.format.models import MergeFact, Task
from gitledger.judge import proof
from gitledger.judge.checks import Judge
from gitledger.landing.outcome import Listener
from gitledger.landing.queue import Queue
from gitledger.ledger.heartbeats import LandingLease


class Trials:
    def __init__(
        self,
        session: Session,
        queue: Queue,
        lease: LandingLease,
        judge: Judge,
        listener: Listener,
        must_go_on: Callable[[], None],
    ) -> None:
        self._session = session
        self._queue = queue
        self._lease = lease
        self._judge = judge
        self._listener = listener
        self._must_go_on = must_go_on
        self._without_judge_files: set[tuple[str, str]] = set()
        """Heads, each with the digest of the checks. With this machine's own checks, the record cannot tell."""

    def forget(self) -> None:
        self._without_judge_files.clear()

    def run_if_due(self, task: Task, fact: MergeFact, base: str) -> bool:
        """Returns whether the landing must look again: the trial is on record now, or another machine is landing."""
        settings = self._judge.settings_on(base)
        if fact.commit or fact.diff is None or not settings.checks:
            return False
        key = (fact.head, self._judge.digest(base))
        may_touch_a_judge = fact.diff.judge or (settings.own_commands and key not in self._without_judge_files)
        if not may_touch_a_judge or not proof.is_due(fact.diff.trial, self._judge, base):
            return False
        session, state = self._session, self._session.snapshot(fetch=False).state
        task = state.task(task.id)
        read = diffs.read(session, state.policy, task, fact.head, base)
        if read is None or read.before != base:
            return False  # It conflicts, which the landing will say.
        prover = proof.Prover(
            self._judge,
            session.repository,
            base,
            read.after,
            task=task.id,
            tests=acceptance.on_base(session, task, base),
            is_red=fleet.red_base(state) is not None,
            confirms=proof.opens_a_gate(state.policy),
            must_go_on=self._must_go_on,
            say=self._announce(task),
        )
        if not prover.has_trial:
            self._without_judge_files.add(key)
            return False
        fleet.require_running(state, gate=7)
        if prover.needs_runs and not self._lease.take():
            return True
        known = replace(read.diff, trial=prover.trial())
        diff = diffs.weigh(session, state.policy, task, fact.head, base, known=known)
        diffs.recorded(session, state, task, replace(fact, diff=diff))
        return True

    def _announce(self, task: Task) -> Callable[[str], None]:
        def say(text: str) -> None:
            self._queue.outcome.check_runs += 1
            self._listener.event(task.id, text)

        return say
