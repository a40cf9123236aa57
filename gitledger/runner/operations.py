"""What the command line calls: `run`, `work`, `land` and `runs`."""

import contextlib
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from gitledger.agents.budget import Budget
from gitledger.agents.roster import UNAVAILABLE
from gitledger.api import names
from gitledger.api.client import LedgerClient
from gitledger.checkout import only_copies
from gitledger.checkout.store import Checkouts
from gitledger.errors import Failed, InputError, OutcomeUnknown, PolarisError, Refused
from gitledger.git.repository import require_able_to_sign
from gitledger.landing.checks import require_checks
from gitledger.landing.outcome import Outcome
from gitledger.ledger.location import LedgerLocation
from gitledger.runner import driver, endings, kept
from gitledger.runner.backlog import Waiting
from gitledger.runner.job import Job, waiting_out
from gitledger.runner.pool import JobPool, Watcher
from gitledger.runner.records import Phase, Run, RunStore
from gitledger.runner.worker import Worker
from gitledger.sandbox.box import kill_commands
from gitledger.sandbox.commands import parse
from gitledger.sandbox.denials import require_no_copy
from gitledger.sandbox.walls import require_sandbox
from gitledger.settings import Settings, load
from gitledger.text import count, shorten
from gitledger.tickets.journal import Terminated

T = TypeVar("T")


@dataclass(frozen=True)
class WorkResult:
    """What one call of `run_task` or `work` did."""

    runs: list[Run]
    merged: list[str]
    waiting: list[Waiting]
    interrupted: bool
    error: PolarisError | None
    """Why it fell short. `OutcomeUnknown` whenever one of its changes may or may not have been made."""


@dataclass(frozen=True)
class Landed:
    """What one call of `land` did."""

    landed: list[str]
    returned: list[str]
    reasons: dict[str, str]
    """Why each was returned."""
    waiting: list[Waiting]
    """The tasks that it left where they were."""
    flaky: list[str]
    has_checks: bool
    check_runs: int
    error: PolarisError | None
    """Set if a task was returned, failed or conflicts, if one that was named did not land, or if the base is red."""


class Cleaned(list[Run]):
    """The runs that `clean_runs` removed."""

    def __init__(self) -> None:
        self.kept: list[Run] = []
        self.only_copies: dict[str, list[str]] = {}
        """By the id of a run that was kept or removed: the work that existed only in its worktree."""


def load_settings(polaris: LedgerClient, *, for_landing: bool = False, **flags: Any) -> Settings:
    return load(polaris.repository, polaris.base_commit(), flags, for_landing=for_landing)


def run_task(
    polaris: LedgerClient, task: str, settings: Settings, *, merge: bool = False, watcher: Watcher | None = None
) -> WorkResult:
    """Take one task from its claim to review, and with `merge` to the base branch. A refused claim raises."""
    require_sandbox(polaris.repository)
    require_no_copy(polaris.repository.root, settings.checks)
    pool = _pool(polaris, settings, merge, watcher)
    if merge:
        require_checks(polaris.session, settings)

    def one_job() -> Job:
        with pool.receipts.kept():
            endings.settle_abandoned(pool)
            holder = pool.holder()
            found = holder.session.find(holder.snapshot().state, task)
            pool.health.recall(holder.session)
            job = Job(pool, found.id, holder.free_branches([found]))
        driver.carry_out(job)
        if merge and job.run.state == "reviewing":
            _land_run(pool, job)
        with contextlib.suppress(PolarisError), pool.receipts.kept():
            pool.health.publish(holder.session)
        return job

    job = _attended(pool, one_job)
    merged = [job.task] if job.run.state == "done" else []
    return WorkResult([job.run], merged, [], pool.stopping.is_set(), _verdict(pool, _shortfall(job)))


def work(
    polaris: LedgerClient,
    settings: Settings,
    *,
    jobs: int = 1,
    until_empty: bool = False,
    merge: bool = False,
    max_failures: int = 10,
    watcher: Watcher | None = None,
    has: Sequence[str] = (),
    budget_usd: float | None = None,
    budget_tokens: int | None = None,
    notify: str | Sequence[str] | None = None,
) -> WorkResult:
    """Run whatever becomes dispatchable, until Ctrl-C; with `until_empty`, until only a person could add work."""
    if jobs < 1:
        raise InputError("bad_jobs", "a worker needs at least one job", "give --jobs 1 or more")
    budget = Budget(budget_usd, budget_tokens, jobs)
    budget.require_to_limit(settings.all_agents)
    notifier = parse("notify", notify, "--notify", polaris.repository.cwd) if notify else None
    require_sandbox(polaris.repository)
    require_no_copy(polaris.repository.root, settings.checks)
    pool = _pool(polaris, settings, merge, watcher, has)
    pool.roster.budget = budget
    if merge:
        require_checks(polaris.session, settings)

    def all_jobs() -> Worker:
        worker = Worker(pool, jobs, until_empty, max_failures, notifier)
        worker.work()
        return worker

    worker = _attended(pool, all_jobs)
    known = worker.holder.snapshot(fetch=False).state
    runs = [endings.after_review(pool.records.find(run.id) or run, known) for run in worker.runs]
    merged = dict.fromkeys([*(str(run.task) for run in runs if run.state == "done"), *worker.backlog.finished])
    error, interrupted = worker.error, pool.stopping.is_set()
    if interrupted and until_empty:
        error = error or Refused("interrupted", "stopped before the work was done", "run the command again")
    return WorkResult(runs, list(merged), worker.waiting, interrupted, _verdict(pool, error))


def land(polaris: LedgerClient, tasks: Sequence[str], settings: Settings, *, watcher: Watcher | None = None) -> Landed:
    """Land the tasks; with none, all that are in review and may land."""
    pool, state = _pool(polaris, settings, True, watcher), polaris.snapshot().state
    named = [polaris.session.find(state, each).id for each in ([tasks] if isinstance(tasks, str) else tasks)]
    in_review = [task.id for task in state.open_tasks() if task.state in ("reviewing", "merged")]
    outcome = Outcome()

    def land_all() -> PolarisError | None:
        lander = endings.landing_for(pool)
        with pool.receipts.kept():
            try:
                lander.see_through(list(dict.fromkeys(named or in_review)), outcome)
            except PolarisError as error:
                return error
        return outcome.shortfall(named)

    error = _attended(pool, land_all)
    return Landed(
        landed=outcome.landed,
        returned=list(outcome.returned),
        reasons={task: why.message for task, why in outcome.returned.items()},
        waiting=[Waiting(task, why.code, why.message, why.hint) for task, why in outcome.held.items()],
        flaky=outcome.flaky,
        has_checks=outcome.has_checks,
        check_runs=outcome.check_runs,
        error=_verdict(pool, error),
    )


def list_runs(polaris: LedgerClient, which: str | None = None) -> list[Run]:
    """This clone's runs, oldest first. `which` is a task, or the start of a run's id. It needs no network."""
    runs = RunStore(polaris.repository.home).all()
    if any(run.state == "reviewing" for run in runs):
        known = polaris.snapshot(fetch=False).state
        runs = [endings.after_review(run, known) for run in runs]
    if which is None:
        return runs
    task, typed = names.as_task_id(which), names.tidy(which)
    found = [run for run in runs if run.task == task] if task else [run for run in runs if run.id.startswith(typed)]
    if not found or not typed:
        raise InputError("no_such_run", f"this clone has no run for {shorten(which)!r}", "git polaris runs")
    return found


def clean_runs(polaris: LedgerClient, which: str | None = None, *, force: bool = False) -> Cleaned:
    """Delete the worktrees, logs and records of the runs that have ended. The only copy of work takes `force`."""
    records, cleaned, location = RunStore(polaris.repository.home), Cleaned(), polaris.session.location
    checkouts = Checkouts(location, "work")
    wanted = polaris.repository.config("polaris.run.worktrees")
    folders = {checkouts.folder(polaris.repository.root / Path(wanted).expanduser() if wanted else None)}
    for run in list_runs(polaris, which):
        # The record of one in review is how this clone knows that it may send the task back.
        if run.state not in ("done", "parked", "released", "lost"):
            continue
        work = [*endings.only_copies_of(run, location), *_ignored_results(run, location)]
        if work:
            cleaned.only_copies[run.id] = work
        if work and not force:
            cleaned.kept.append(run)
            continue
        if run.worktree:
            folders.add(Path(run.worktree).parent)
        endings.remove_worktree(run, location)
        if run.worktree is None:
            records.forget(run)
            cleaned.append(run)
        else:
            cleaned.kept.append(run)
    for folder in folders:
        checkouts.remove_spares(folder)
        Checkouts(location, "checks").remove_spares(folder)
    return cleaned


def _ignored_results(run: Run, location: LedgerLocation) -> list[str]:
    moved = [path.relative_to(run.results).as_posix() for path in run.results.rglob("*") if path.is_file()]
    if worktree := kept.worktree_of(run, location):
        moved += only_copies.ignored_results(worktree.repository)
        Checkouts(location, "work").close(worktree.path)
    return moved


def _pool(
    polaris: LedgerClient, settings: Settings, merge: bool, watcher: Watcher | None, has: Sequence[str] = ()
) -> JobPool:
    if polaris.offline:
        raise InputError("offline", "a run needs the remote, which decides its claim", "run it without --offline")
    require_able_to_sign(polaris.repository)
    return JobPool(polaris, settings, merge, watcher, has)


def _land_run(pool: JobPool, job: Job) -> None:
    """From here on anyone can finish the task, so nothing that fails is held against it."""
    lander, outcome, holder = endings.landing_for(pool), Outcome(), pool.holder()
    job.run.step = Phase.MERGE
    pool.records.save(job.run)
    with pool.receipts.kept():
        try:
            lease = holder.known_policy().lease_seconds
            waiting_out(lambda: lander.see_through([job.task], outcome), pool, job.task, lease, lander.must_go_on)
            job.error = (outcome.returned | outcome.held).get(job.task)
        except PolarisError as error:
            job.error = error
    job.run = endings.after_review(pool.records.find(job.run.id) or job.run, holder.snapshot(fetch=False).state)
    if job.error and job.run.state == "reviewing":
        job.run.end_with(endings.ending_of(job.error))
        pool.records.save(job.run)


def _attended(pool: JobPool, body: Callable[[], T]) -> T:
    """Signals reach only the main thread. With the work in another, Ctrl-C cuts no push short."""
    result: Future[T] = Future()

    def perform() -> None:
        try:
            try:
                value = body()
            finally:
                _settle_tickets(pool)
        except BaseException as exception:
            result.set_exception(exception)
        else:
            result.set_result(value)

    threading.Thread(target=perform, daemon=True).start()
    try:
        while not result.done():
            try:
                wait([result], 0.25)
                pool.watcher.tick(list(pool.running.values()))
            except (KeyboardInterrupt, Terminated):
                if pool.stopping.is_set():
                    kill_commands(run.folder for run in list(pool.running.values()))
                    raise
                pool.stop()
                pool.watcher.event(None, "stopping the agents and handing their tasks back; Ctrl-C again quits at once")
        return result.result()
    finally:
        pool.receipts.hand_over()


def _settle_tickets(pool: JobPool) -> None:
    if pool.receipts.unknown():
        with contextlib.suppress(PolarisError), pool.receipts.kept():
            pool.holder().recover()
            endings.settle_abandoned(pool)


def _shortfall(job: Job) -> PolarisError | None:
    run, error = job.run, job.error
    if error is None or run.state == "done" or error.code == "review_needed":
        return None
    hints = {
        "parked": f"git polaris runs {run.id}, then git polaris unpark {run.task}",
        "reviewing": error.hint,
        "released": f"git polaris run {run.task}",
    }
    message = f"{run.task} is {'in review' if run.state == 'reviewing' else run.state}: {run.reason}"
    hint = hints.get(run.state, f"git polaris runs {run.id}")
    if run.code == endings.WAITS:
        hint = f"git polaris status {run.task}"
    elif run.code in endings.PUT_OFF and run.code != UNAVAILABLE:
        hint = "git polaris inbox"
    return Refused(run.code or error.code, message, hint, gate=error.gate, details=error.details, rows=error.rows)


def _verdict(pool: JobPool, error: PolarisError | None) -> PolarisError | None:
    if unknown := pool.receipts.unknown():
        what = ", ".join(ticket.summary or ticket.id for ticket in unknown[:5])
        message = f"{count(len(unknown), 'change')} may or may not have been made ({what})"
        return OutcomeUnknown("outcome_unknown", f"{error}; {message}" if error else message, "git polaris recover")
    # The other exit codes would promise that nothing has changed, or ask for a recovery that has been made.
    if error and not isinstance(error, Refused) and (pool.receipts.latest_change or not isinstance(error, Failed)):
        return Refused(error.code, error.message, error.hint, gate=error.gate, details=error.details)
    return error
