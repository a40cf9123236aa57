"""How a run ends when it does not reach review, and the ending of runs whose process was killed."""

import contextlib
import time
from collections.abc import Collection, Iterable, Sequence
from itertools import takewhile
from pathlib import Path

from gitledger.errors import Failed, OutcomeUnknown, PolarisError, Refused
from gitledger.format.events import Barrier
from gitledger.format.models import Task
from gitledger.format.state import State
from gitledger.format.times import stamp
from gitledger.impact.analysis import listed
from gitledger.landing.loop import Landing
from gitledger.landing.outcome import Listener
from gitledger.runner import isolation, summary, unsaved
from gitledger.runner.holder import Holder
from gitledger.runner.kept import WAITS
from gitledger.runner.pool import JobPool
from gitledger.runner.records import Run, RunState, RunStore, run_of
from gitledger.runner.roster import UNAVAILABLE
from gitledger.system.keeper import is_keeper
from gitledger.system.process_tree import ProcessTree
from gitledger.text import printable, redact, shorten

_ABOUT_THE_WORK = ("push_declined", "git_failed")
PUT_OFF = ("question", "paused", WAITS, UNAVAILABLE)
"""The codes of a run that has not failed: its task goes on later."""
_NOT_THE_TASKS_FAULT = (*PUT_OFF, "interrupted", "cannot_start", "lease_ended", "claim_lost")
_MOST_GIVE_BACKS = {"released": 2, WAITS: 5}
"""In a row, by the agent itself. One that names paths to wait for may well need several."""


def is_outside_trouble(error: PolarisError) -> bool:
    """Whether the fault lies with this machine, the remote or the forge, and so would meet any task."""
    if not isinstance(error, Failed | OutcomeUnknown):
        return False
    return error.is_passing or error.code not in _ABOUT_THE_WORK


def blame(run: Run, error: PolarisError) -> None:
    run.code, run.reason = error.code, shorten(printable(redact(error.message)), 2000)
    run.parks = not is_outside_trouble(error) and error.code not in _NOT_THE_TASKS_FAULT


def hand_back(pool: JobPool, run: Run) -> None:
    """Park or release the run's task. When the ledger cannot be told, the run stays `unsettled` for a later try."""
    try:
        state = _tell_the_ledger(pool, run)
    except PolarisError as error:
        state = "unsettled"
        pool.watcher.event(run.task, f"cannot hand it back yet: {error.message}")
    conclude(pool, run, state)


def own_run(pool: JobPool, task: Task) -> Run | None:
    """This clone's run that took the task to review."""
    claim = task.claim or (task.last_claim and task.last_claim.claim)
    name = claim and run_of(claim.agent)
    return pool.records.find(name) if name else None


def landing_for(pool: JobPool, *, takes_latecomers: bool = False) -> Landing:
    """One that ends the runs of the tasks that it lands or returns."""
    from gitledger.runner.checks import Checks

    return Landing(
        lambda: pool.holder().session,
        pool.settings,
        pool.stopping,
        _RunsInReview(pool),
        checks=Checks(pool, pool.holder()),
        merges=pool.merge,
        takes_latecomers=takes_latecomers,
    )


class _RunsInReview(Listener):
    def __init__(self, pool: JobPool) -> None:
        self._pool = pool

    def event(self, task: str | None, text: str) -> None:
        self._pool.watcher.event(task, text)

    def output(self, task: str, lines: Sequence[str]) -> None:
        self._pool.watcher.output(task, lines)

    def landed(self, task: Task) -> None:
        conclude_landed(self._pool, task)

    def returned(self, task: Task, why: Refused) -> None:
        run = own_run(self._pool, task)
        if run is None:
            self.event(task.id, str(task.reason))
            return
        blame(run, why)
        run.step, run.parks = "merge", False
        conclude(self._pool, run, "parked" if task.state == "parked" else "released")

    def running(self) -> Collection[str]:
        return {run.task for run in list(self._pool.running.values()) if run.task}


def conclude_landed(pool: JobPool, task: Task) -> None:
    if run := own_run(pool, task):
        run.code = run.reason = None
        conclude(pool, run, "done")
    else:
        pool.watcher.event(task.id, "merged and done")


def conclude(pool: JobPool, run: Run, state: RunState) -> None:
    if run.task is None and state != "unsettled":
        pool.records.forget(run)
        return
    run.state, run.ended_at = state, run.ended_at or stamp(time.time())
    if run.worktree and (state in ("done", "reviewing") or run.code in (WAITS, UNAVAILABLE)):
        _remove_unless_needed(pool, run)
    pool.records.save(run)
    words = {"done": "merged and done", "reviewing": "in review"}.get(state, state)
    kept = f"; its work is in {run.worktree}" if run.worktree else ""
    pool.watcher.event(run.task, f"{words}: {run.reason}{kept}" if run.reason else words)


def _remove_unless_needed(pool: JobPool, run: Run) -> None:
    if work := unsaved.only_copies(run, pool.holder().repository):
        note = printable(f"{run.worktree} is kept, since it has the only copy of {listed(work)}")
        if note not in run.notes:
            run.notes.append(note)
            pool.watcher.event(run.task, f"note: {note}")
    else:
        remove_worktree(run)


def remove_worktree(run: Run) -> None:
    """Whatever is in it. Ask `unsaved.only_copies` first."""
    if run.worktree and Path(run.worktree).name.endswith(run.id) and isolation.remove(Path(run.worktree)):
        run.worktree = None


def settle_abandoned(pool: JobPool) -> bool:
    """End the runs of this clone that were killed, or could not hand their task back. Returns whether all are ended."""
    states = []
    for found in pool.records.all():
        lock = pool.records.lock(found.id)
        if found.state == "killed" and _may_live_elsewhere(pool, found):
            continue
        if found.state in ("killed", "unsettled") and lock.try_acquire():
            try:
                if (run := pool.records.find(found.id)) and run.state in ("running", "unsettled"):
                    _settle(pool, run)
                    states.append(run.state)
            finally:
                lock.release()
    return "unsettled" not in states


def kill_commands(records: RunStore, runs: Iterable[Run]) -> None:
    """End what the runs started. Each such process has its run's folder in its environment."""
    kill_commands_of({str(records.folder(run.id)) for run in runs})


def kill_commands_of(folders: set[str]) -> None:
    ProcessTree(lambda each: is_keeper(each, folders) or each.environ().get("POLARIS_RUN") in folders).end(grace=0)


def after_review(run: Run, state: State) -> Run:
    """Any machine can finish a task that is in review, so the ledger knows better than the run's record."""
    if run.state == "reviewing" and run.task and (task := state.find(run.task)):
        run.state = _as_the_ledger_has_it(run, task)
    return run


def _may_live_elsewhere(pool: JobPool, run: Run) -> bool:
    """A copy of a clone, on another machine, cannot see the original's processes. The lease says whether they live."""
    if pool.records.began_here(run):
        return False
    snapshot = pool.holder().snapshot()
    leases = snapshot.leases(time.time())
    return any(each.claim.agent == run.agent and not leases.is_stale(each) for each in snapshot.state.holdings())


def _settle(pool: JobPool, run: Run) -> None:
    if run.state == "running":
        kill_commands(pool.records, [run])
        if run.code is None:
            run.code, run.reason = "killed", f"its runner was killed at the step '{run.step}'"
    with contextlib.suppress(PolarisError):
        # A push of its own may still be on its way.
        pool.holder().recover()
    hand_back(pool, run)


def _tell_the_ledger(pool: JobPool, run: Run) -> RunState:
    holder = pool.holder(run)
    state = holder.snapshot().state
    if own := next((each for each in state.holdings() if each.claim.agent == run.agent), None):
        run.task, run.fence = own.task, own.claim.fence
    if run.task is None:
        return "released"
    if own and not own.in_review:
        reason = f"{run.reason} (run {run.id} on {run.node})"
        try:
            if run.parks:
                holder.park(run.task, reason)
            else:
                holder.release(run.task, reason=reason)
        except Refused:
            if (claim := holder.snapshot().state.task(run.task).claim) and claim.agent == run.agent:
                raise
        else:
            return "parked" if holder.known_task(run.task).state == "parked" else "released"
    return _ended_without_us(pool, holder, run, holder.known_task(run.task))


def _ended_without_us(pool: JobPool, holder: Holder, run: Run, task: Task) -> RunState:
    """The agent or someone else may have ended the claim. No event has carried the run's summary then."""
    has_waited = run.code == WAITS
    state = _as_the_ledger_has_it(run, task)
    run.was_given_back |= state == "released" and run.code in _MOST_GIVE_BACKS and not has_waited
    if (
        run.was_given_back
        and task.claim is None
        and (times := _give_backs(pool, run)) >= _MOST_GIVE_BACKS.get(str(run.code), 2)
    ):
        run.code, run.reason = "given_back", f"its agent gave it back {times} times: {shorten(task.reason or '', 500)}"
        with contextlib.suppress(Refused):
            holder.park(task.id, f"{run.reason} (run {run.id} on {run.node})")
            return "parked"
    snapshot = holder.snapshot(fetch=False)
    if snapshot.state.version < 2 or not run.round:
        return state
    if not any(each.id == run.id for each in summary.since_claim(snapshot, task.id, run.fence or 0)):
        run.state = state
        holder.session.writer.submit([holder.session.propose(Barrier(), task)])
    return state


def _give_backs(pool: JobPool, run: Run) -> int:
    earlier = [each for each in pool.records.all() if each.task == run.task and each.id != run.id]
    in_a_row = takewhile(lambda each: each.was_given_back and each.state == "released", reversed(earlier))
    return 1 + len(list(in_a_row))


def _as_the_ledger_has_it(run: Run, task: Task) -> RunState:
    if task.claim and task.claim.agent == run.agent:
        return "reviewing"
    last = task.last_claim
    if not last or last.claim.agent != run.agent:
        return "lost"
    if last.how == "merged":
        run.code = run.reason = None
        return "done" if task.state == "done" else "reviewing"
    if task.kept and task.kept.fence == run.fence:
        run.code, run.reason = WAITS, task.reason or "it waits for paths"
        return "released"
    if last.how in ("parked", "released") and f"(run {run.id} " not in (task.reason or ""):
        run.code, run.reason = last.how, f"{last.how} by {last.by}: {task.reason or 'no reason was given'}"
    if last.how in ("parked", "released"):
        return last.how
    if run.code not in ("claim_lost", "killed"):
        run.code, run.reason = "claim_lost", f"its claim was ended by {last.by} ({last.how.replace('_', ' ')})"
    return "lost"
