"""How a run ends, whose failure that was, and the ending of runs whose process was killed."""

import contextlib
import time
from collections.abc import Collection, Sequence
from itertools import islice, takewhile
from pathlib import Path

from gitledger.advice import dispatch
from gitledger.agents import budget
from gitledger.agents.prompts import CUT_SHORT
from gitledger.agents.roster import UNAVAILABLE
from gitledger.agents.turns import TurnFailed
from gitledger.api.queries import history_of
from gitledger.api.report import summaries_of
from gitledger.checkout import only_copies
from gitledger.checkout.store import Checkouts
from gitledger.errors import Failed, OutcomeUnknown, PolarisError, Refused
from gitledger.format.events import Barrier
from gitledger.format.models import Task
from gitledger.format.state import State
from gitledger.format.times import seconds_of, stamp
from gitledger.impact.analysis import listed
from gitledger.landing.loop import Landing
from gitledger.landing.outcome import Listener
from gitledger.ledger.location import LedgerLocation
from gitledger.ledger.snapshot import Snapshot
from gitledger.runner import kept
from gitledger.runner.pool import Holder, JobPool
from gitledger.runner.records import Ending, Fault, Phase, Run, RunState, run_of
from gitledger.sandbox.box import kill_commands
from gitledger.sandbox.user_hooks import PUSH_REFUSED
from gitledger.text import printable, redact, shorten

WAITS = "waits_for_paths"
RED_BASE = "base_red"
PUT_OFF = ("question", "sent_back", "paused", WAITS, budget.SPENT, UNAVAILABLE)
"""The codes of a run that has not failed: its task goes on later."""
_FAULTS = {
    "question": Fault.NOBODY,
    "paused": Fault.NOBODY,
    WAITS: Fault.NOBODY,
    budget.SPENT: Fault.NOBODY,
    "interrupted": Fault.NOBODY,
    "claim_lost": Fault.NOBODY,
    "cannot_start": Fault.MACHINE,
    "lease_ended": Fault.MACHINE,
    "no_sandbox": Fault.MACHINE,
    RED_BASE: Fault.MACHINE,
    UNAVAILABLE: Fault.SERVICE,
}
_ABOUT_THE_WORK = ("push_declined", "git_failed")
_MAY_BE_QUICK = ("agent_failed", CUT_SHORT, "no_changes")
_OF_A_HOOK = ("hook_cannot_run", "commit_refused", "commit_message_refused", PUSH_REFUSED)
_QUICK_SECONDS = 60
_RECENT_EVENTS = 50
_MOST_GIVE_BACKS = {"released": 2, WAITS: 5}
"""In a row, by the agent itself. One that names paths to wait for may well need several."""


def is_outside_trouble(error: PolarisError) -> bool:
    """Whether the fault lies with this machine, the remote or the forge, and so would meet any task."""
    if not isinstance(error, Failed | OutcomeUnknown):
        return False
    return error.is_passing or error.code not in _ABOUT_THE_WORK


def ending_of(error: PolarisError) -> Ending:
    fault = _FAULTS.get(error.code, Fault.TASK)
    if is_outside_trouble(error):
        fault = Fault.SERVICE if error.is_passing else Fault.MACHINE
    if isinstance(error, TurnFailed) and error.turn.end.is_the_machines:
        fault = Fault.MACHINE
    return Ending(error.code, shorten(printable(redact(error.message)), 2000), fault)


def hand_back(pool: JobPool, run: Run) -> None:
    """Keep the run's work, and park or release its task. If the ledger cannot be told, it stays `unsettled`."""
    try:
        state = _tell_the_ledger(pool, run)
    except PolarisError as error:
        state = "unsettled"
        pool.watcher.event(run.task, f"cannot hand it back yet: {error.message}")
    conclude(pool, run, state)


def own_run(pool: JobPool, task: Task) -> Run | None:
    """This clone's run that took the task to review."""
    name = run_of(_last_holder(task))
    return pool.records.find(name) if name else None


def _last_holder(task: Task) -> str:
    if task.claim:
        return task.claim.agent
    return task.last_claim.claim.agent if task.last_claim else ""


def landing_for(pool: JobPool, *, takes_latecomers: bool = False) -> Landing:
    """One that ends the runs of the tasks that it lands or returns."""

    return Landing(
        lambda: pool.holder().session,
        pool.settings,
        pool.stopping,
        _RunsInReview(pool),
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
        run.step = Phase.MERGE
        run.end_with(ending_of(why))
        conclude(self._pool, run, "parked" if task.state == "parked" else "released")

    def running(self) -> Collection[str]:
        return {run.task for run in list(self._pool.running.values()) if run.task}


def conclude_landed(pool: JobPool, task: Task) -> None:
    if run := own_run(pool, task):
        run.end_with(None)
        conclude(pool, run, "done")
    else:
        pool.watcher.event(task.id, "merged and done")


def conclude(pool: JobPool, run: Run, state: RunState) -> None:
    if run.task is None and state != "unsettled":
        pool.records.forget(run)
        return
    if state == "reviewing":
        pool.health.note_working("reviewer", pool.settings.reviewers)
        pool.health.note_working("other")
    run.state = state
    run.ended_at = run.ended_at or stamp(time.time())
    if run.worktree and (state in ("done", "reviewing", "released") or run.code == "question"):
        _free_worktree(pool, run)
    if run.worktree:
        Checkouts(pool.holder().location, "work").close(Path(run.worktree))
    pool.records.save(run)
    words = {"done": "merged and done", "reviewing": "in review"}.get(state, state)
    if run.reason:
        words += f": {run.explanation}"
    if run.reason and (place := run.worktree or run.kept_ref):
        words += f"; its work is in {place}"
    pool.watcher.event(run.task, words)


def only_copies_of(run: Run, location: LedgerLocation) -> list[str]:
    """In words: the edits and commits that only the run's worktree has."""
    if run.worktree is None or not Path(run.worktree).exists():
        return []
    was_delivered = run.state in ("done", "reviewing") or run.step is Phase.MERGE
    return only_copies.work_in(
        kept.worktree_of(run, location), location.repository, run.head if was_delivered else None
    )


def remove_worktree(run: Run, location: LedgerLocation) -> None:
    """Whatever is in it. Ask `only_copies_of` first."""
    if run.worktree and run.worktree.endswith(run.id) and Checkouts(location, "work").give_back(Path(run.worktree)):
        run.worktree = None


def _free_worktree(pool: JobPool, run: Run) -> None:
    """Unless it has the only copy of some work. Files that git ignores are moved beside the log."""
    path, location = Path(str(run.worktree)), pool.holder().location
    try:
        worktree = kept.worktree_of(run, location)
        if worktree:
            kept.empty_worktree(run, worktree)
        is_untouched = run.round == 0 and run.work is None
        if not is_untouched and (work := only_copies_of(run, location)):
            pool.note(run, printable(f"{path} is kept, since it has the only copy of {listed(work)}"))
            return
        if worktree and (results := only_copies.ignored_results(worktree.repository)):
            only_copies.move_out(path, results, run.results)
            pool.note(run, printable(f"the agent wrote {listed(results)}, which git ignores; see {run.results}"))
    except (PolarisError, OSError) as error:
        pool.note(run, printable(f"{path} is kept, since what is in it could not be saved: {error}"))
        return
    remove_worktree(run, location)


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


def after_review(run: Run, state: State) -> Run:
    """Any machine can finish a task that is in review, so the ledger knows better than the run's record."""
    if run.state == "reviewing" and run.task and (task := state.find(run.task)):
        run.state = _as_the_ledger_has_it(run, task, was_told=False)
        if run.state not in ("reviewing", "done"):
            run.step = Phase.MERGE
        # No claim is taken over in review, so none is lost there.
        if run.state == "lost" and task.state == "cancelled":
            run.state = "released"
            run.end_with(Ending("cancelled", f"its task was cancelled: {task.reason}", Fault.NOBODY))
        elif run.state == "lost":
            run.state = "released"
            run.end_with(Ending("sent_back", "it was sent back from review, and has had another run", Fault.NOBODY))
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
        kill_commands([run.folder])
        if run.code is None:
            run.end_with(Ending("killed", f"its runner was killed at the step '{run.step}'", Fault.MACHINE))
    with contextlib.suppress(PolarisError):
        # A push of its own may still be on its way.
        pool.holder().recover()
    hand_back(pool, run)


def _tell_the_ledger(pool: JobPool, run: Run) -> RunState:
    holder = pool.holder(run)
    state = holder.snapshot().state
    own = next((each for each in state.holdings() if each.claim.agent == run.agent), None)
    if own:
        run.task, run.fence = own.task, own.claim.fence
    if run.task is None:
        return "released"
    _keep_work(pool, run, state.task(run.task))
    if own and not own.in_review:
        _doubt_the_fault(pool, run, holder.snapshot(fetch=False))
        reason = f"{run.explanation} (run {run.id} on {run.node})"
        try:
            if run.parks:
                holder.park(run.task, reason)
            else:
                holder.release(run.task, reason=reason)
        except Refused:
            claim = holder.snapshot().state.task(run.task).claim
            if claim and claim.agent == run.agent:
                raise
        else:
            return "parked" if holder.known_task(run.task).state == "parked" else "released"
    return _ended_without_us(pool, holder, run, holder.known_task(run.task))


def _doubt_the_fault(pool: JobPool, run: Run, snapshot: Snapshot) -> None:
    if not run.parks or not pool.health.is_a_workers:
        return
    task = snapshot.state.task(run.task)
    if run.code == "reviewer_failed":
        pool.health.suspect(run, "reviewer", pool.settings.reviewers, has_company=_has_company(pool, run, snapshot))
    elif run.code in _OF_A_HOOK:
        pool.health.suspect(run, "other", None, has_company=_has_company(pool, run, snapshot))
    elif _failed_quickly(run, task):
        pool.health.suspect(run, "agent", pool.agents_for(task), has_company=_has_company(pool, run, snapshot))


def _failed_quickly(run: Run, task: Task) -> bool:
    """With no sign that the agent worked. A snapshot that may hold only earlier work or acceptance tests is none."""
    if run.code not in _MAY_BE_QUICK or run.first_turn_at is None or run.tokens:
        return False
    if run.kept and not task.last_claim and not task.acceptance:
        return False
    return time.time() - seconds_of(run.first_turn_at) < _QUICK_SECONDS


def _has_company(pool: JobPool, run: Run, snapshot: Snapshot) -> bool:
    """Whether this machine has another task to try, or another machine might try this one."""
    state = snapshot.state
    if any(each.task != run.task and run_of(each.claim.agent) and not each.in_review for each in state.holdings()):
        return True
    if any(dispatch.dispatchable(state, snapshot.leases(time.time()), pool.has)):
        return True
    recent = islice(history_of(snapshot), _RECENT_EVENTS)
    return any(event.node != run.node and run_of(event.actor) for event in recent)


def _keep_work(pool: JobPool, run: Run, task: Task) -> None:
    """The remote gets it only while no other holder has come."""
    is_ours = _last_holder(task) == run.agent
    if task.state in ("merged", "done") or (is_ours and task.pr):
        return
    try:
        kept.keep(pool, run, may_publish=is_ours and task.state != "cancelled")
    except (PolarisError, OSError) as error:
        pool.watcher.event(run.task, f"cannot push its unfinished work: {error}")


def _ended_without_us(pool: JobPool, holder: Holder, run: Run, task: Task) -> RunState:
    """The agent or someone else may have ended the claim. No event has carried the run's summary then."""
    since_claim = takewhile(lambda event: event.seq > (run.fence or 0), history_of(holder.snapshot(fetch=False)))
    was_told = any(each.id == run.id for each in summaries_of(since_claim))
    state = _as_the_ledger_has_it(run, task, was_told=was_told)
    run.was_given_back |= state == "released" and run.code in _MOST_GIVE_BACKS and not was_told
    if run.was_given_back and task.claim is None:
        times = _give_backs(pool, run)
        if times >= _MOST_GIVE_BACKS.get(str(run.code), 2):
            reason = f"its agent gave it back {times} times: {shorten(task.reason or '', 500)}"
            run.end_with(Ending("given_back", reason, Fault.TASK))
            with contextlib.suppress(Refused):
                holder.park(task.id, f"{reason} (run {run.id} on {run.node})")
                return "parked"
    if run.round and not was_told:
        run.state = state
        holder.session.writer.submit([holder.session.propose(Barrier(), task)])
    return state


def _give_backs(pool: JobPool, run: Run) -> int:
    earlier = [each for each in pool.records.all() if each.task == run.task and each.id != run.id]
    in_a_row = takewhile(lambda each: each.was_given_back and each.state == "released", reversed(earlier))
    return 1 + len(list(in_a_row))


def _as_the_ledger_has_it(run: Run, task: Task, *, was_told: bool) -> RunState:
    """With `was_told`, the runner itself ended the claim, and the run's own reason stands."""
    if task.claim and task.claim.agent == run.agent:
        return "reviewing"
    last = task.last_claim
    if not last or last.claim.agent != run.agent:
        return "lost"
    if last.how == "merged":
        run.end_with(None)
        return "done" if task.state == "done" else "reviewing"
    if task.kept and task.kept.fence == run.fence:
        run.end_with(Ending(WAITS, task.reason or "it waits for paths", Fault.NOBODY))
        return "released"
    if last.how == "sent_back":
        run.end_with(Ending("sent_back", task.reason or "its task was corrected", Fault.NOBODY))
        return "released"
    if last.how in ("parked", "released"):
        if not was_told:
            reason = f"{last.how} by {last.by}: {task.reason or 'no reason was given'}"
            run.end_with(Ending(last.how, reason, Fault.NOBODY))
        return last.how
    if run.code not in ("claim_lost", "killed"):
        reason = f"its claim was ended by {last.by} ({last.how.replace('_', ' ')})"
        run.end_with(Ending("claim_lost", reason, Fault.NOBODY))
    return "lost"
