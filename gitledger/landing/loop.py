"""The merge queue: every value that it gives the base is a tree on which the checks passed.

A pass looks at the remote, merges the queue into a chain, and acts on what is known of that chain. If it has to run
checks, it acts on nothing: they take long, so the next pass looks again, and finds their answers known.
"""

import random
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

from gitledger.advice.dispatch import landing_order
from gitledger.advice.waits import ready_to_land, waits_for
from gitledger.api import delivery, rework
from gitledger.api.landing import Chains, Link, require_may_land
from gitledger.api.session import Session
from gitledger.errors import Pending, Refused, Unavailable
from gitledger.forge.interface import Standing
from gitledger.format.delivery import in_review
from gitledger.format.events import Action, Event
from gitledger.format.facts import MergeFact
from gitledger.format.landing import red_base
from gitledger.format.models import NoteKind, Task
from gitledger.format.state import State
from gitledger.landing.hosted import PullRequests
from gitledger.landing.outcome import FOR_THE_AGENT, Listener, Outcome
from gitledger.landing.recorder import Recorder, record
from gitledger.ledger.side_refs import LandingLease, holder_of
from gitledger.system.filelock import FileLock
from gitledger.text import count

_MOST_IDLE_PASSES = 50
_CHAIN_WORTH_A_LEASE = 2
_LONGEST_PAUSE = 5
_LONGEST_WAIT_FOR_THE_FORGE = 60
_FRESH_SECONDS = 900


class Landing:
    """For one thread at a time. It remembers failed trees between calls.

    `open_session` gives a new session at each call. Without `merges` it only follows the pull requests on a hosted
    forge. With `takes_latecomers` it also lands what comes to review while it waits for its turn.
    """

    def __init__(
        self,
        open_session: Callable[[], Session],
        settings: Any,
        stopping: threading.Event,
        listener: Listener,
        *,
        checks: Any,
        merges: bool = True,
        takes_latecomers: bool = False,
    ) -> None:
        self._settings, self._stopping, self._listener = settings, stopping, listener
        self._merges, self._takes_latecomers = merges, takes_latecomers
        self._session = open_session()
        self._lease = LandingLease(self._session.replica, self._session.actor)
        self._pulls = PullRequests(self._session, settings.timeout)
        self._recorder = Recorder(open_session)
        self.checks = checks

    def see_through(self, tasks: Sequence[str], outcome: Outcome) -> None:
        """As `land`, but it also waits for a hosted forge's checks and its merge queue."""
        pause, told = 2, None
        while True:
            self.land(tasks, outcome)
            tasks = [task for task, why in outcome.held.items() if isinstance(why, Pending)]
            if not tasks or not self._pulls.is_moving:
                return
            if told != (why := outcome.held[tasks[0]].message):
                self._listener.event(tasks[0], f"waiting: {why}")
                pause, told = 2, why
            self._pause(pause)
            pause = min(2 * pause, _LONGEST_WAIT_FOR_THE_FORGE)
            outcome.held = {task: why for task, why in outcome.held.items() if task not in tasks}

    def land(self, tasks: Sequence[str], outcome: Outcome) -> None:
        """Fill in the outcome, which stays true if this raises. It waits while another is landing."""
        self._outcome, self._queue, self._chains = outcome, list(tasks), Chains(self._session)
        lock = FileLock(self._session.location.home / "landing.lock")
        while not lock.try_acquire():
            self._pause(0.1)
        with ExitStack() as afterwards:
            afterwards.callback(lock.release)
            afterwards.callback(self._lease.give_up)
            afterwards.callback(self._await_records)
            outcome.has_checks, runs = bool(self._settings.checks), self.checks.runs
            try:
                self._work_off()
            finally:
                outcome.check_runs += self.checks.runs - runs

    def _await_records(self) -> None:
        failure = None
        for task, error in self._recorder.ended():
            self._queue.append(task.id)
            if error is None:
                self._conclude(self._known(task.id))
            elif isinstance(error, Refused):
                self._turn_down(task, error)
            else:
                failure = error
        if failure:
            raise failure

    def _work_off(self) -> None:
        idle, self._mend_deadline = 0, 0.0
        self.checks.forget_old_failures()
        seen, runs_before = {*self._queue, *self._ready(self._session.snapshot(fetch=False).state)}, self.checks.runs
        while idle < _MOST_IDLE_PASSES:
            waiting, runs, base = len(self._queue), self.checks.runs, self._chains.base
            is_our_turn = self._await_turn()
            if is_our_turn and self.checks.runs == runs_before:
                latecomers = [task for task in self._ready(self._state) if task not in seen]
                self._queue += latecomers
                seen.update(latecomers)
                waiting += len(latecomers)
            self._pass()
            if not self._queue:
                return
            has_learnt = runs < self.checks.runs and base == self._chains.base
            idle = 0 if has_learnt or len(self._queue) < waiting else idle + 1
            if idle > 1 and runs == self.checks.runs:
                self._pause(random.uniform(0, 0.1 * min(idle, 10)))
        raise Unavailable("contention", f"{self._state.policy.base} keeps moving", "git polaris land")

    def _ready(self, state: State) -> list[str]:
        """What comes to review while a worker waits for its turn shares that turn's run of the checks."""
        if not self._takes_latecomers or state.policy.forge_traits.keeps_pulls:
            return []
        running = self._listener.running()
        return [task for task in ready_to_land(state) if task not in running]

    def _await_turn(self) -> bool:
        """`False` if another machine is still landing, but nothing in the queue is left to merge."""
        pause, is_told = 0.5, False
        while True:
            self.must_go_on()
            self._snapshot = self._session.snapshot()
            self._state = self._snapshot.state
            try:
                self._lease.respect(self._snapshot)
                return True
            except Pending as busy:
                if self._queue and all(self._state.task(name).state != "reviewing" for name in self._queue):
                    return False
                if not is_told:
                    self._listener.event(None, f"waiting: {busy.message}")
            self._pause(pause)
            pause, is_told = min(1.5 * pause, _LONGEST_PAUSE), True

    def _pass(self) -> None:
        tasks = landing_order(self._state, [self._state.task(name) for name in self._queue])
        if self._state.policy.forge_traits.keeps_pulls:
            self._ask_the_forge(tasks)
        elif tasks and self._may_build(self._count_unhindered(tasks)):
            self._chains.fetch(self._state, tasks)
            heads = [(task, fact.head) for task in tasks if (fact := self._admit(task))]
            if self._may_build(len(heads)) and (links := self._chain(heads)):
                self._advance(links, heads)
        if not tasks and red_base(self._state) and self._settings.checks:
            self._look_at_red_base()

    def _may_build(self, length: int) -> bool:
        """Machines that build the same long chain waste all of that work but one's. The lease costs only a push."""
        clones = {holding.claim.clone for holding in self._state.holdings()}
        has_rivals = self._takes_latecomers or len(clones) > 1
        is_worth_it = has_rivals and length >= _CHAIN_WORTH_A_LEASE and not red_base(self._state)
        return not is_worth_it or self._lease.take()

    def _count_unhindered(self, tasks: Sequence[Task]) -> int:
        """From the ledger alone, which on format 1 cannot say what is stuck."""
        if self._state.version < 2:
            return 0
        leases = self._snapshot.leases(time.time())
        steps = (waits_for(task, self._state, leases) for task in tasks if task.state == "reviewing")
        return sum(not step.needs_person for step in steps if step)

    def _would_spoil_a_chain(self) -> bool:
        """Whether another machine has taken the lease since this pass began, as far as the clone has heard."""
        clone, _ = holder_of(self._session.snapshot(fetch=False), time.time())
        return clone not in (None, self._session.actor.clone)

    def _admit(self, task: Task) -> MergeFact | None:
        """The branch as it stands, if it is still to be merged and may be. Any other task leaves the queue."""
        try:
            if task.state == "done":
                self._queue.remove(task.id)
                self._listener.landed(task)
                return None
            if task.state != "merged":
                in_review(self._state, task)
                fact = self._chains.status(task)
                if fact.commit is None:
                    self._require_may_land(task, fact)
                    return fact
            self._finish(task)
        except Refused as refusal:
            self._turn_down(task, refusal)
        return None

    def _require_may_land(self, task: Task, fact: MergeFact) -> None:
        leases = self._snapshot.leases(time.time())
        require_may_land(self._state, task, fact, leases, is_checked=bool(self._settings.checks))
        red, policy = red_base(self._state), self._state.policy
        # A hosted forge runs checks of its own.
        if red and not self._settings.checks and not policy.forge_traits.keeps_pulls:
            message = f"{policy.base} failed by itself at {red.commit[:12]}, and no check is set here to try it again"
            raise Refused("checks_required", message, "git polaris land --check CMD", gate=7)

    def _chain(self, heads: Sequence[tuple[Task, str]]) -> list[Link]:
        """One that does not fit after the others stays in the queue: whether they land is not known yet."""
        links: list[Link] = []
        for task, head in heads:
            self.must_go_on()
            try:
                links.append(self._chains.link(task, head, links[-1].commit if links else self._chains.base))
            except Refused as refusal:
                if not links:
                    self._turn_down(task, refusal, head)
        return links

    def _advance(self, links: list[Link], heads: Sequence[tuple[Task, str]]) -> None:
        if (good := self._cleared(links, heads)) and not self._would_spoil_a_chain():
            checked = self.checks.passed(good[-1].commit) if self._settings.checks else None
            ending = self._lease.ending() if len(good) == len(self._queue) else []
            try:
                is_recorded = self._chains.push(good, checked, ending)
            except Refused as refusal:
                # The ledger judges the events once more. If it has changed, the next pass finds whom that concerns.
                if self._session.snapshot(fetch=False).commit == self._snapshot.commit:
                    self._turn_down(good[0].task, refusal)
                return
            if is_recorded:
                self._lease.is_ours &= not ending
                for link in good:
                    self._conclude(self._known(link.task.id))

    def _cleared(self, links: list[Link], heads: Sequence[tuple[Task, str]]) -> list[Link]:
        """The chain that may be pushed now. With none, checks were run, or tasks have left the queue."""
        if not self._settings.checks or self.checks.passed(links[-1].commit):
            return links
        runs = self.checks.runs
        try:
            good, culprit = self._search(links, heads)
        except _LeaseLost:
            return []
        if self.checks.runs > runs:
            return []
        if good:
            return good
        if culprit:
            self._blame(culprit)
        else:
            self._hold_for_red_base([task for task, _ in heads if task.id in self._queue])
        return []

    def _search(self, links: list[Link], heads: Sequence[tuple[Task, str]]) -> tuple[list[Link], Link | None]:
        """The longest start of the chain that is found to pass, and the link after it, which fails."""
        if self._passes(links):
            return links, None
        if not self._passes([]):
            return self._mending(heads), None
        passing = 0
        known = (number for number, link in enumerate(links, 1) if self.checks.failed(link.commit))
        failing = next(known, len(links))
        while failing - passing > 1:
            middle = (passing + failing) // 2
            if self._passes(links[:middle]):
                passing = middle
            else:
                failing = middle
        return links[:passing], links[passing]

    def _mending(self, heads: Sequence[tuple[Task, str]]) -> list[Link]:
        """A task that makes a red base pass; most likely the latest. A person may be mending the base meanwhile, or
        a better task arriving, so it stops after one run of the checks, and in the end gives up.
        """
        for task, head in sorted(heads, key=lambda each: each[0].updated_at, reverse=True):
            alone = self._chain([(task, head)]) if task.id in self._queue else []
            if not alone or self.checks.failed(alone[0].commit):
                continue
            self._mend_deadline = self._mend_deadline or time.monotonic() + _FRESH_SECONDS
            is_worth_it = self.checks.passed(alone[0].commit) or time.monotonic() < self._mend_deadline
            return alone if is_worth_it and self._passes(alone) else []
        return []

    def _passes(self, links: Sequence[Link]) -> bool:
        """Of the base with this chain on it."""
        base, name = self._chains.base, self._state.policy.base
        commit, task = (links[-1].commit, links[-1].task.id) if links else (base, None)
        if not links:
            self.checks.forget_old_pass(base)
        if not self.checks.is_known(commit):
            if not self._lease.take():
                raise _LeaseLost
            what = f"with {task if len(links) == 1 else count(len(links), 'task')}" if links else "by itself"
            self._listener.event(None, f"checking {name} {what}")
        if not links:
            return self.checks.judge_base(base, self.must_go_on) is None
        return self.checks.judge(commit, base, task, self.must_go_on) is None

    def _blame(self, link: Link) -> None:
        if failure := self.checks.failed(link.commit):
            message = f"merged into {self._state.policy.base}, {failure.message}"
            hint = f"mend {link.task.branch}, and push it; the output is in {self.checks.log}"
            self._turn_down(link.task, Refused("check_failed", message, hint, gate=7), link.fact.head, failure)

    def _hold_for_red_base(self, tasks: Sequence[Task]) -> None:
        if failure := self.checks.failed(self._chains.base):
            base = self._state.policy.base
            message = f"{base} fails by itself at {self._chains.base[:12]}: {failure.message}"
            hint = f"mend {base}, or land a change that does; the output is in {self.checks.log}"
            self._outcome.red_base = Refused("base_red", message, hint, gate=7)
            for task in tasks:
                self._turn_down(task, self._outcome.red_base)

    def _look_at_red_base(self) -> None:
        """With nothing to land, only this tells the other machines that a person has mended it."""
        self._chains.fetch(self._state, [])
        try:
            if not self._passes([]):
                self._hold_for_red_base([])
        except _LeaseLost:
            pass

    def _ask_the_forge(self, tasks: Sequence[Task]) -> None:
        """A hosted forge merges one pull request at a time, by its own rules. Only the lease keeps the base still."""
        self._pulls.look(self._state, tasks)
        for task in tasks:
            try:
                standing = self._pulls.open_standing(task)
                if task.state == "done":
                    self._admit(task)
                elif standing and (why := self._pulls.objection(task, standing)):
                    self._queue.remove(task.id)
                    self._outcome.returned[task.id] = why
                    self._listener.event(task.id, f"returned: {why.message}")
                elif standing and self._merges:
                    self._merge_on_the_forge(task, standing)
                    if task.id in (*self._queue, *self._outcome.landed, *self._recorder.under_way):
                        return
                elif self._is_paced and task.id not in self._recorder.refused:
                    self._finish(task)
                else:
                    self._pulls.sparingly(task, "gate 7", partial(delivery.merge, self._session, task.id))
                    self._conclude(self._known(task.id))
            except Refused as refusal:
                if refusal.code == "interrupted":
                    raise
                self._turn_down(task, refusal)

    def _merge_on_the_forge(self, task: Task, standing: Standing) -> None:
        """The task stays in the queue if checks were run: the next pass looks again."""
        self._pulls.require_its_turn(task, standing)
        self._require_may_land(task, self._pulls.status(task))
        self._chains.fetch(self._state, [task])
        self._pulls.require_head(task, standing)
        heads = [(task, standing.head)]
        links = self._chain(heads)
        if not links or not self._cleared(links, heads):
            return
        self._pulls.require_checked(task, standing)
        if not self._lease.take():
            return
        self._require_may_land(task, self._pulls.status(task, afresh=True))
        checked = self.checks.passed(links[0].commit) if self._settings.checks else None
        surprise, gate_7 = self._pulls.merge(task, standing, links[0].commit, checked)
        self._finish(task, gate_7)
        if surprise:
            message = f"{self._state.policy.base} moved during the merge, so {surprise[:12]} was not checked before"
            self._listener.event(task.id, message)
        if surprise and checked:
            self._look_at_red_base()

    @property
    def _is_paced(self) -> bool:
        return bool(self._state.policy.push_interval_seconds)

    def _finish(self, task: Task, gate_7: Sequence[Event[Action]] = ()) -> None:
        if self._is_paced:
            self._queue.remove(task.id)
            self._recorder.begin(task, gate_7)
        else:
            record(self._session, task, gate_7)
            self._conclude(self._known(task.id))

    def _conclude(self, task: Task) -> None:
        self._queue.remove(task.id)
        self._outcome.landed.append(task.id)
        self._listener.landed(task)
        for name in task.checked.flaky if task.checked else ():
            if name not in self._outcome.flaky:
                self._outcome.flaky.append(name)
                self._listener.event(task.id, f"{name} is flaky: it failed, and then passed")

    def _turn_down(self, task: Task, why: Refused, head: str | None = None, failure: Any = None) -> None:
        self._queue.remove(task.id)
        if why.code not in FOR_THE_AGENT:
            self._outcome.held[task.id] = why
            return
        assert task.pr
        kind: NoteKind = "conflict" if why.code == "merge_conflict" else "checks"
        text = f"{why.message}\n{failure.output if failure else ''}"
        try:
            rework.send_back(self._session, task, kind, text, head or task.pr.head)
        except Refused as refusal:
            self._outcome.held[task.id] = refusal
            return
        self._outcome.returned[task.id] = why
        self._listener.returned(self._known(task.id), why)

    def _known(self, task: str) -> Task:
        return self._session.snapshot(fetch=False).state.task(task)

    def must_go_on(self) -> None:
        if self._stopping.is_set():
            raise Refused("interrupted", "the runner was told to stop", "git polaris land")
        self._lease.renew()

    def _pause(self, seconds: float) -> None:
        self._stopping.wait(seconds)
        self.must_go_on()


class _LeaseLost(Exception):
    """Another machine took the lease first."""
