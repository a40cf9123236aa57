"""The one landing. It carries out the planner's steps, and every command that moves the base calls it.

Checks take long, so after each run it looks at the remote again before it acts on the result.
"""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from itertools import count as count_from

from gitledger.advice.dispatch import landing_order
from gitledger.advice.waits import ready_to_land
from gitledger.api.landing import record_base
from gitledger.api.reverts import notice_dependencies
from gitledger.api.session import Session
from gitledger.api.views import TaskView, task_view
from gitledger.errors import Pending, Refused, Unavailable
from gitledger.format.fleet import red_base
from gitledger.format.models import ChecksFact, Task
from gitledger.format.state import State
from gitledger.judge.checks import Failure, Judge
from gitledger.landing import planner
from gitledger.landing.back_end import BackEnd, Batch, Moved, Shared
from gitledger.landing.chains import TRIAL_DUE, Chains, CheckedBy, Link
from gitledger.landing.checks import rests_on_the_forge
from gitledger.landing.hosted import PullRequests
from gitledger.landing.outcome import FOR_THE_AGENT, Listener, Outcome
from gitledger.landing.planner import Base, Chain, Change, Check, Entry, Hold, Push, Result, Return, Wait
from gitledger.landing.pushing import PushTheBase
from gitledger.landing.queue import MOST_RUNS_OVERTAKEN, Queue
from gitledger.landing.trials import Trials
from gitledger.ledger.heartbeats import LandingLease
from gitledger.settings import FILE, Settings
from gitledger.system.backoff import Backoff
from gitledger.system.filelock import FileLock
from gitledger.text import count

_MOST_IDLE_LOOKS = 50
_LONGEST_PAUSE_FOR_THE_FORGE = 15
_SECONDS_TO_SEEK_A_MEND = 900
_LONGEST_REST_ON_A_RED_BASE = 900


def land_one(session: Session, name: str, settings: Settings) -> TaskView:
    """`merge --integrate`. It waits for no forge, and a task that cannot land stays in review with whoever asked."""
    task, outcome = session.find(session.snapshot().state, name).id, Outcome()
    Landing(lambda: session, settings, threading.Event(), Listener(), returns=False).land([task], outcome)
    if task in outcome.held:
        raise outcome.held[task]
    snapshot = session.snapshot(fetch=False)
    return task_view(snapshot.state.task(task), snapshot.state, snapshot.leases(time.time()))


class Landing:
    """For one thread at a time. `open_session` gives a new session at each call.

    Without `merges` it only follows the pull requests on a hosted forge. Without `returns` it sends no task back to
    its agent. With `takes_latecomers` it also lands what comes to review while it waits for its turn.
    """

    def __init__(
        self,
        open_session: Callable[[], Session],
        settings: Settings,
        stopping: threading.Event,
        listener: Listener,
        *,
        merges: bool = True,
        returns: bool = True,
        takes_latecomers: bool = False,
    ) -> None:
        self._settings = settings
        self._stopping = stopping
        self._listener = listener
        self._takes_latecomers = takes_latecomers
        self._session = session = open_session()
        self._queue = Queue(session, open_session, listener, returns=returns)
        self._chains = Chains(session)
        self._lease = LandingLease(session.replica, session.actor)
        self._judge = Judge(session, settings, listener.output)
        self._trials = Trials(session, self._queue, self._lease, self._judge, listener, self.must_go_on)
        shared = Shared(session, self._queue, self._chains, self._lease, self._judge, self._trials)
        self._pushing = PushTheBase(shared, expects_rivals=takes_latecomers)
        self._pulls = PullRequests(shared, settings.timeout, merges=merges)

        self._results: list[Result] = []
        self._digest = ""
        """Of the checks that gave those results."""
        self._failures: dict[Chain, Failure] = {}
        """What the last failed run of each chain printed."""
        self._clock = count_from(1)
        self._results_last_until = 0.0

    def see_through(self, tasks: Sequence[str], outcome: Outcome) -> None:
        """As `land`, but it also waits for a hosted forge's checks and its merge queue."""
        backoff, told = Backoff(2, _LONGEST_PAUSE_FOR_THE_FORGE), None
        while True:
            self.land(tasks, outcome)
            tasks = [task for task, why in outcome.held.items() if isinstance(why, Pending)]
            if not tasks or not self._pulls.is_moving:
                return
            why = outcome.held[tasks[0]].message
            if why != told:
                self._listener.event(tasks[0], f"waiting: {why}")
                told = why
                backoff.reset()
            self._pause(backoff)
            for task in tasks:
                del outcome.held[task]

    def land(self, tasks: Sequence[str], outcome: Outcome) -> None:
        """Fill in the outcome, which stays true if this raises. It waits while another is landing."""
        lock, backoff = FileLock(self._session.location.home / "landing.lock"), Backoff(0.05, 0.2)
        while not lock.try_acquire():
            self._pause(backoff)
        with ExitStack() as afterwards:
            afterwards.callback(lock.release)
            afterwards.callback(self._lease.give_up)
            afterwards.callback(self._queue.await_records)
            self._queue.begin(tasks, outcome)
            outcome.has_checks = bool(self._settings.checks)
            self._chains.forget()
            self._trials.forget()
            self._pushing.forget_refusals()
            self._mend_until = time.monotonic() + _SECONDS_TO_SEEK_A_MEND
            if time.monotonic() >= self._results_last_until:
                self._forget_results()
            began, runs = time.monotonic(), outcome.check_runs
            self._work_off()
            if outcome.red_base is None:
                self._results_last_until = 0
            elif outcome.check_runs > runs:
                # A worker asks again every minute. On a red base it should not run the checks all the time.
                rest = min(4 * (time.monotonic() - began), _LONGEST_REST_ON_A_RED_BASE)
                self._results_last_until = time.monotonic() + rest

    def must_go_on(self) -> None:
        if self._stopping.is_set():
            raise Refused("interrupted", "the runner was told to stop", "git polaris land")
        self._lease.renew()

    # Looking at the remote

    def _work_off(self) -> None:
        queue, outcome = self._queue, self._queue.outcome
        seen = {*queue.tasks, *self._latecomers(self._session.snapshot(fetch=False).state)}
        runs_at_first, idle, backoff = outcome.check_runs, 0, Backoff(0.1, 1, jitter=1)
        overtaken, has_run = 0, False
        while idle < _MOST_IDLE_LOOKS:
            runs, base = outcome.check_runs, self._chains.base
            if self._await_turn() and runs == runs_at_first:
                latecomers = [task for task in self._latecomers(self._state) if task not in seen]
                queue.tasks += latecomers
                seen.update(latecomers)
            waiting = len(queue.tasks)
            self._look()
            if not queue.tasks:
                return
            if has_run and base != self._chains.base:
                overtaken += 1
            has_run = outcome.check_runs > runs
            has_learnt = has_run and base == self._chains.base
            if has_learnt or len(queue.tasks) < waiting:
                idle, overtaken = 0, 0
                backoff.reset()
                continue
            if overtaken >= MOST_RUNS_OVERTAKEN:
                self._hold_for_busy_base()
                return
            idle += 1
            if idle > 1 and outcome.check_runs == runs:
                self._pause(backoff)
        raise Unavailable("contention", f"{self._state.policy.base} keeps moving", "git polaris land")

    def _latecomers(self, state: State) -> list[str]:
        """What comes to review while a worker waits for its turn shares that turn's run of the checks."""
        if not self._takes_latecomers or state.policy.forge_traits.keeps_pulls:
            return []
        running = self._listener.running()
        return [task for task in ready_to_land(state) if task not in running]

    def _await_turn(self) -> bool:
        """`False` if another machine is still landing, but nothing in the queue is left to merge."""
        backoff, is_told = Backoff(0.5, 5, factor=1.5), False
        while True:
            self.must_go_on()
            self._snapshot = self._session.snapshot()
            self._state = self._snapshot.state
            self._session.require_newest_format()
            try:
                self._lease.respect(self._snapshot)
                return True
            except Pending as busy:
                states = {self._state.task(name).state for name in self._queue.tasks}
                if states and "reviewing" not in states:
                    return False
                if not is_told:
                    self._listener.event(None, f"waiting: {busy.message}")
                    is_told = True
            self._pause(backoff)

    def _look(self) -> None:
        state = self._state
        if not self._queue.tasks and red_base(state):
            # With nothing to land, only this tells the other machines that a person has mended it.
            self._check_base_alone()
        tasks = landing_order(state, [state.task(name) for name in self._queue.tasks])
        for task in tasks:
            if task.state == "done":
                self._queue.landed_elsewhere(task)
        tasks = [task for task in tasks if task.state != "done"]
        is_hosted = state.policy.forge_traits.keeps_pulls
        if not tasks:
            if is_hosted:
                self._pulls.remove_stray_batches(self._snapshot)
            return
        source = self._pulls if is_hosted else self._pushing
        for batch in source.batches(self._snapshot, tasks):
            if not self._follow_plan(batch, was_red=red_base(state) is not None):
                return

    def _check_base_alone(self) -> None:
        self._chains.fetch(self._state, [])
        if self._has_checks():
            self._follow_plan(Batch([], self._pushing), was_red=True)

    # Carrying out the planner's steps

    def _follow_plan(self, batch: Batch, *, was_red: bool) -> bool:
        """Returns whether the batch was settled with no need to look at the remote again."""
        self._tasks = {task.id: task for task, _ in batch.tasks}
        if notice_dependencies(self._session, self._state, list(self._tasks.values()), self._chains.base):
            return False
        self._refusals: dict[Chain, Refused] = {}
        self._queue.outcome.has_checks = self._has_checks()
        if self._digest != (digest := self._judge.digest(self._chains.base)):
            self._digest = digest
            self._forget_results()
        # What a gate refused may have been approved since.
        self._results = [each for each in self._results if each.answer in ("passed", "failed")]
        entries = [Entry(Change(task.id, fact.head), task.waiting_on, FILE in fact.paths) for task, fact in batch.tasks]
        while True:
            waiting = [entry for entry in entries if entry.change.task in self._queue.tasks]
            if entries and not waiting:
                return True
            base = Base(self._chains.base, was_red, time.monotonic() < self._mend_until)
            match planner.plan(waiting, base, self._results):
                case Check(chain):
                    links = self._links(chain)
                    if links is None or self._is_known_to_pass(chain, links):
                        continue
                    if not self._lease.take():
                        return False
                    self._run_checks(chain, links)
                    if waiting:
                        return False
                case Push(chain):
                    if links := self._links(chain):
                        return self._push(chain, links, batch.back_end) and len(waiting) == 1
                case Return(change, cause):
                    self._return(change, cause)
                case Hold(changes, "base_red"):
                    self._hold_for_red_base(changes)
                    return True
                case Hold(changes, "refused") if self._refusals[changes].code == TRIAL_DUE:
                    return False
                case Hold(changes, cause):
                    self._hold(changes, cause)
                case Wait():
                    return True

    def _links(self, chain: Chain) -> list[Link] | None:
        """`None` if one of the changes does not fit, which is then among the results."""
        links: list[Link] = []
        onto = self._chains.base
        for change in chain:
            self.must_go_on()
            try:
                links.append(self._chains.link(self._tasks[change.task], change.head, onto, self._checked_by()))
            except Refused as refusal:
                start = chain[: len(links) + 1]
                self._refusals[start] = refusal
                is_conflict = refusal.code in FOR_THE_AGENT
                self._results.append(Result(self._chains.base, start, "conflict" if is_conflict else "refused"))
                return None
            onto = links[-1].commit
        return links

    def _is_known_to_pass(self, chain: Chain, links: Sequence[Link]) -> bool:
        """Never of the base by itself: that is checked to learn whether it passes now."""
        if self._has_checks() and not (links and self._pass_of(links[-1].commit)):
            return False
        self._results.append(Result(self._chains.base, chain, "passed"))
        return True

    def _run_checks(self, chain: Chain, links: Sequence[Link]) -> None:
        base, name = self._chains.base, self._state.policy.base
        if links:
            commit, task = links[-1].commit, links[-1].task.id
            self._listener.event(None, f"checking {name} with {task if len(links) == 1 else count(len(links), 'task')}")
        else:
            commit, task = base, None
            self._listener.event(None, f"checking {name} by itself")
        self._queue.outcome.check_runs += 1
        failure = self._judge.check(base, commit, task, self.must_go_on).failure
        self._results.append(Result(base, chain, "failed" if failure else "passed", next(self._clock)))
        if failure:
            self._failures[chain] = failure
        if not links:
            self._mend_until = time.monotonic() + _SECONDS_TO_SEEK_A_MEND
            record_base(self._session, base, self._digest, failure.message if failure else None)

    def _push(self, chain: Chain, links: Sequence[Link], back_end: BackEnd) -> bool:
        """Returns whether the back end refused, which leaves the base as it was."""
        base, checked = self._chains.base, None
        if self._has_checks():
            checked = self._pass_of(links[-1].commit)
            if checked is None:
                # The judge has the last word on which tree has passed.
                self._forget_results()
                return False
        try:
            moved = back_end.move(links, checked)
        except Refused as refusal:
            self._queue.turn_down(links[0].task, refusal, chain[0].head)
            return True
        self._after_moving(base, chain, moved)
        return False

    def _after_moving(self, base: str, chain: Chain, moved: Moved) -> None:
        if moved.base:
            self._results = planner.carried_over(self._results, base, chain, moved.base)
            self._queue.outcome.red_base = None
        elif moved.unchecked:
            name, commit = self._state.policy.base, moved.unchecked[:12]
            self._listener.event(chain[0].task, f"{name} moved during the merge, so {commit} was not checked before")
            self._forget_results()
            self._check_base_alone()

    def _return(self, change: Change, cause: str) -> None:
        task = self._tasks[change.task]
        if cause == "conflict":
            self._queue.turn_down(task, self._refusals[(change,)], change.head)
            return
        failure = self._failures[(change,)]
        message = f"merged into {self._state.policy.base}, {failure.message}"
        hint = f"mend {task.branch}, and push it; the output is in {self._judge.log}"
        self._queue.turn_down(task, Refused("check_failed", message, hint, gate=7), change.head, failure.output)

    def _hold(self, changes: Chain, cause: str) -> None:
        for change in changes:
            task = self._tasks[change.task]
            why = self._refusals[(change,)] if cause == "refused" else _dependency_refusal(task)
            self._queue.turn_down(task, why)

    def _hold_for_red_base(self, changes: Chain) -> None:
        name = self._state.policy.base
        message = f"{name} fails by itself at {self._chains.base[:12]}: {self._failures[()].message}"
        hint = f"mend {name}, or land a change that does; the output is in {self._judge.log}"
        why = self._queue.outcome.red_base = Refused("base_red", message, hint, gate=7)
        for change in changes:
            self._queue.turn_down(self._tasks[change.task], why)

    def _hold_for_busy_base(self) -> None:
        names = list(self._queue.tasks)
        why = self._queue.report_busy_base(names)
        for name in names:
            self._queue.hold(name, why)

    def _has_checks(self) -> bool:
        return bool(self._judge.settings_on(self._chains.base).checks)

    def _checked_by(self) -> CheckedBy:
        if self._has_checks():
            return "us"
        return "the forge" if rests_on_the_forge(self._state, self._judge.settings_on(self._chains.base)) else "nothing"

    def _pass_of(self, commit: str) -> ChecksFact | None:
        verdict = self._judge.known(self._chains.base, commit)
        if verdict is None or verdict.failure:
            return None
        return ChecksFact(verdict.tree, verdict.digest, self._session.actor.node, verdict.flaky)

    def _forget_results(self) -> None:
        self._results = []
        self._failures = {}

    def _pause(self, backoff: Backoff) -> None:
        self._stopping.wait(backoff.next_pause())
        self.must_go_on()


def _dependency_refusal(task: Task) -> Refused:
    message = f"{task.id} depends on {', '.join(task.waiting_on)}, which must land first"
    return Refused("dependency_not_done", message, f"git polaris status {task.waiting_on[0]}", gate=7)
