"""The loop that hands whatever becomes dispatchable to a free job."""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from gitledger.advice import dispatch
from gitledger.agents.roster import UNAVAILABLE
from gitledger.errors import Failed, OutcomeUnknown, PolarisError, Refused
from gitledger.format.models import Task
from gitledger.judge.checks import Caller, Judge
from gitledger.ledger.snapshot import Snapshot
from gitledger.runner import driver, endings, tidying
from gitledger.runner.backlog import Backlog, Waiting
from gitledger.runner.job import Job
from gitledger.runner.people import AnswerWatch, Notifier
from gitledger.runner.pool import JobPool
from gitledger.runner.records import CUT_OFF, Ending, Fault, Phase, Run
from gitledger.sandbox.commands import Program
from gitledger.system.backoff import Backoff
from gitledger.text import count, duration

_SHORTEST_PAUSE = 1.0
_PAUSE_WHILE_FULL = 5
"""A job that ends cuts it short."""
_FRESH_SECONDS = 2
_LONGEST_PAUSE = 15
_JITTER = 0.3
"""It keeps machines that were started together from asking together."""
_PROBE_SECONDS = 30
"""A run that has lasted so long has found its agent's service working."""
_LONGEST_OUTAGE = 6 * 3600
"""For a worker that is meant to end. It outlasts a usage limit of five hours."""
_MOST_NAMED_BRANCHES = 100
"""Other workers claim meanwhile, so names are made for more tasks than this one takes."""
_RUNS_BETWEEN_TIDYING = 20
_AT_GATE_3 = ("unknown_impact", "approval_needed")


class Worker:
    def __init__(
        self,
        pool: JobPool,
        jobs: int,
        until_empty: bool,
        max_failures: int,
        notify: Program | None,
    ) -> None:
        self.pool, self.slots, self.until_empty, self.max_failures = pool, jobs, until_empty, max_failures
        self.holder = pool.holder()
        self.backlog = Backlog(pool, self.holder)
        self._answers = AnswerWatch(self.holder.session, pool.watcher)
        self._notifier = Notifier(notify, self.holder, pool.watcher) if notify else None
        self._last_start = 0.0
        self._unserved_since: float | None = None
        self.runs: list[Run] = []
        self.waiting: list[Waiting] = []
        self.error: PolarisError | None = None
        """Why it has stopped taking tasks."""
        self._jobs: dict[Job, threading.Thread] = {}
        self._failures = 0
        self._pauses = Backoff(_SHORTEST_PAUSE, _LONGEST_PAUSE, factor=1.125, jitter=_JITTER)
        self._pauses_while_full = Backoff(_PAUSE_WHILE_FULL, factor=1, jitter=_JITTER)
        self._health = pool.health
        self._health.is_a_workers = True
        self._has_loose_ends = True
        self._next_tidying = 0
        self._has_advised = False
        self._tip = ""
        self._trouble: tuple[float, str] | None = None

    def work(self) -> None:
        try:
            self._loop()
        except BaseException:
            self.pool.stop()
            raise
        finally:
            for thread in self._jobs.values():
                thread.join()
            self.backlog.close()
            self._collect()
        with contextlib.suppress(PolarisError), self.pool.receipts.kept():
            self._report_health()
        if self._notifier and self.error:
            with contextlib.suppress(PolarisError):
                self._notifier.tell()

    def _loop(self) -> None:
        while True:
            self.pool.news.clear()
            self._collect()
            if self.pool.stopping.is_set() or self.error:
                return
            was_idle = not self._jobs
            try:
                with self.pool.receipts.kept():
                    snapshot = self._look()
                    if self._report_health():
                        continue
                    has_work = self._dispatch(snapshot)
                    if was_idle and not has_work and self._try_the_base():
                        continue
                    if self._answers.look(snapshot.state) or self.backlog.attend(snapshot.state):
                        continue
                    state, leases = snapshot.state, snapshot.leases(time.time())
                    if self.backlog.publish_stalls(state, leases):
                        continue
                self._announce(self.backlog.waiting(state, leases))
                if self._notifier:
                    self._notifier.tell()
                if was_idle and self._has_finished(has_work) and not self.backlog.may_move(state, leases):
                    if has_work:
                        self.error = self.pool.roster.budget.refusal()
                    return
            except (Failed, OutcomeUnknown) as error:
                self._endure(error)
            self._rest()

    def _has_finished(self, has_work: bool) -> bool:
        return self._is_over_budget() or (self.until_empty and not has_work)

    def _is_over_budget(self) -> bool:
        return self.pool.roster.budget.refusal() is not None

    def _rest(self) -> None:
        """The longer the ledger has stood still, the less often we ask."""
        pause = self._pauses.next_pause()
        if len(self._jobs) >= self.slots:
            pause = max(pause, self._pauses_while_full.next_pause())
        self.pool.news.wait(min(pause, self.backlog.seconds_to_spare()))

    def _look(self) -> Snapshot:
        snapshot = self.holder.snapshot(fetch=False) if self._jobs else None
        # The jobs fetch and push too. A worker that has none may be about to end, and must be sure.
        if snapshot is None or abs(time.time() - (snapshot.seen_at or 0)) > _FRESH_SECONDS:
            snapshot = self.holder.snapshot()
        if not self._tip:
            self._health.recall(self.holder.session)
        if snapshot.commit != self._tip:
            self._tip = snapshot.commit
            self._pauses.reset()
        if self._has_loose_ends:
            self._has_loose_ends = not endings.settle_abandoned(self.pool)
            snapshot = self.holder.snapshot(fetch=False)
        if len(self.runs) >= self._next_tidying:
            self._next_tidying = len(self.runs) + _RUNS_BETWEEN_TIDYING
            tidying.tidy(self.pool.records, self.holder, snapshot.state)
        return snapshot

    def _dispatch(self, snapshot: Snapshot) -> bool:
        """Returns whether any task was free."""
        offered = list(dispatch.dispatchable(snapshot.state, snapshot.leases(time.time()), self.pool.has))
        if chosen := self._choose(offered):
            self._start(chosen, self.holder.free_branches(offered[:_MOST_NAMED_BRANCHES]))
        self._trouble = None
        self._limit_outage(bool(offered) and not self._jobs and not self._is_over_budget())
        return bool(offered)

    def _choose(self, offered: list[Task]) -> list[str | None]:
        """A task for each free job. `None` leaves the choice to the push, where it cannot lose a race."""
        left = list(offered)
        chosen: list[str | None] = []
        while len(self._jobs) + len(chosen) < self.slots and not (
            self.pool.stopping.is_set() or self._is_over_budget()
        ):
            is_probing = bool(chosen) or (bool(self._jobs) and time.monotonic() - self._last_start < _PROBE_SECONDS)
            fitting = self._health.telling([task for task in left if self._may_take(task, is_probing)])
            if not fitting:
                break
            chosen.append(None if len(fitting) == len(left) else fitting[0].id)
            left.remove(fitting[0])
        return chosen

    def _start(self, chosen: list[str | None], branches: dict[str, str]) -> None:
        """The claims are made side by side, so that they share a push."""

        def claim(task: str | None) -> Job:
            with self.pool.receipts.kept():
                return Job(self.pool, task, branches)

        with ThreadPoolExecutor(len(chosen)) as threads:
            claims = [threads.submit(claim, task) for task in chosen]
        jobs = [each.result() for each in claims if not each.exception()]
        for job in sorted(jobs, key=lambda job: job.run.fence or 0):
            self._last_start = time.monotonic()
            self.runs.append(job.run)
            self._jobs[job] = threading.Thread(target=driver.carry_out, args=[job], daemon=True)
            self._jobs[job].start()
        for each in claims:
            with contextlib.suppress(Refused):  # Another machine was quicker.
                each.result()

    def _may_take(self, task: Task, is_probing: bool) -> bool:
        """An agent that gives its task back frees it before the run has ended."""
        if any(job.task == task.id for job in self._jobs):
            return False
        teams = list(filter(None, [self.pool.agents_for(task), self.pool.settings.reviewers]))
        if not self._health.may_take(task, teams, is_probing=is_probing):
            return False
        return all(self.pool.roster.can_serve(team, is_probing=is_probing) for team in teams)

    def _limit_outage(self, is_held_up: bool) -> None:
        if not is_held_up or self._unserved_since is None or not self.until_empty:
            return
        if time.monotonic() - self._unserved_since > _LONGEST_OUTAGE:
            message = f"no agent or reviewer has been available for {duration(_LONGEST_OUTAGE)}"
            self.error = Refused(UNAVAILABLE, message, f"git polaris runs {self.runs[-1].id}")

    def _collect(self) -> None:
        for job in [job for job in self._jobs if job.run.id not in self.pool.running]:
            self._jobs.pop(job).join()
            self._has_loose_ends |= job.run.state in ("unsettled", "running")
            if job.run.code == UNAVAILABLE:
                self._unserved_since = self._unserved_since or time.monotonic()
            else:
                self._unserved_since = None
            if job.run.fault is Fault.MACHINE and job.run.code not in CUT_OFF:
                self._note_machine_failure(job)
            elif job.run.code not in endings.PUT_OFF and not job.run.was_given_back:
                self._failures = 0 if job.run.state in ("done", "reviewing") else self._failures + 1
                self._limit_failures(self._failures, job.run)

    def _note_machine_failure(self, job: Job) -> None:
        """It costs no task, so only a worker that is meant to end gives up. A login is waited for as an outage is."""
        run = job.run
        if run.code == endings.RED_BASE:
            self._health.note_failure(run, "base")
        elif run.code in ("cannot_start", UNAVAILABLE) and run.step is Phase.REVIEWER:
            self._health.note_failure(run, "reviewer", self.pool.settings.reviewers)
        elif run.code in ("cannot_start", UNAVAILABLE):
            self._health.note_failure(run, "agent", self.pool.agents_for(job.known_task))
        elif not self._health.suspects(run):
            self._health.note_failure(run, "other")
        if self.until_empty and run.code != UNAVAILABLE:
            self._limit_failures(self._health.tries, run)

    def _limit_failures(self, in_a_row: int, last: Run) -> None:
        if 0 < self.max_failures <= in_a_row and not self.error and not self.pool.stopping.is_set():
            message = f"{count(in_a_row, 'run')} in a row failed; the last because {last.explanation}"
            self.error = Refused("too_many_failures", message, f"git polaris runs {last.id}")
            self.pool.watcher.event(None, f"taking no more tasks: {message}")

    def _report_health(self) -> bool:
        """Returns whether it wrote to the ledger."""
        unparked = [self._unpark(run) for run in self._health.take_wrongly_parked()]
        has_published = self._health.publish(self.holder.session)
        if has_published and not self._health.failing:
            self.pool.watcher.event(None, "this machine works again")
        return has_published or any(unparked)

    def _unpark(self, run: Run) -> bool:
        task = self.holder.snapshot().state.task(run.task)
        if task.state != "parked" or not task.last_claim or task.last_claim.claim.agent != run.agent:
            return False
        with contextlib.suppress(Refused):  # A person was quicker.
            self.holder.unpark(task.id)
            run.state = "released"
            run.end_with(Ending(str(run.code), str(run.reason), Fault.MACHINE))
            self.pool.records.save(run)
            self.pool.watcher.event(task.id, "unparked, since the failure was this machine's")
        return True

    def _try_the_base(self) -> bool:
        """With no task on offer, only this shows that `setup` and the checks pass here again. Returns whether so."""
        if self._health.failing != "base" or self._health.is_resting:
            return False

        def must_go_on() -> None:
            if self.pool.stopping.is_set():
                raise Refused("interrupted", "the runner was told to stop")

        base = self.holder.base_commit()
        self.pool.watcher.event(None, f"checking {self.holder.known_policy().base} by itself")
        with contextlib.suppress(Refused), self.pool.records.job_number() as number:
            judge = Judge(self.holder.session, self.pool.settings, self.pool.watcher.output, Caller(number))
            if judge.check(base, base, None, must_go_on).failure is None:
                self._health.note_working("base")
                return True
        self._health.note_no_change()
        return False

    def _announce(self, waiting: list[Waiting]) -> None:
        told = set(self.waiting)
        just_parked = {run.task for run in self.runs if run.state == "parked"}
        for each in waiting:
            if self.pool.merge and each.code == "not_merged":
                continue
            if each not in told and not (each.code == "parked" and each.task in just_parked):
                step = f"; next: {each.command}" if each.command else ""
                self.pool.watcher.event(each.task, f"waits for a person: {each.reason}{step}")
        self.waiting = waiting
        is_held = any(each.code in _AT_GATE_3 for each in waiting)
        if is_held and not self._has_advised and self.holder.known_policy().approve_at == "claim":
            self._has_advised = True
            self.pool.watcher.event(None, "to be asked only about dangerous diffs: git polaris init --unattended")

    def _endure(self, error: PolarisError) -> None:
        """A worker that is meant to end gives up on a failing remote after one lease. Any other waits for it."""
        self._has_loose_ends = True
        since, last = self._trouble or (time.monotonic(), "")
        self._trouble = since, error.code
        needs_a_person = error.code.startswith(("ledger_", "no_ledger", "newer_format"))
        if self.until_empty and (needs_a_person or time.monotonic() - since > self.holder.known_policy().lease_seconds):
            self.error = error
        elif error.code != last:
            self.pool.watcher.event(None, f"will try again: {error.message}; next: {error.hint}")
