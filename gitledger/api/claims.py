"""Operations at gate 4: claims, locks and leases."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from gitledger import lazy
from gitledger.advice import dispatch, fields
from gitledger.advice.waits import free_branch
from gitledger.api import autolock, delivery
from gitledger.api.renewal import Renewer, Schedule, schedule_of
from gitledger.api.session import Session
from gitledger.api.views import Heartbeat, TaskView, task_view
from gitledger.errors import InputError, Refused
from gitledger.format import authority, events, gates, limits, risk
from gitledger.format.events import Action, Event
from gitledger.format.fleet import paused
from gitledger.format.models import AGAINST_THE_HOLDER, EndedClaim, Holding, Task
from gitledger.format.state import State
from gitledger.git import history
from gitledger.git.command import complaint
from gitledger.ledger import commits
from gitledger.ledger.identity import is_another_sessions, remember_session
from gitledger.ledger.snapshot import Revision, Snapshot
from gitledger.system import process
from gitledger.system.backoff import Backoff
from gitledger.text import argument
from gitledger.tickets import journal
from gitledger.wording import steps

with lazy.imports():
    from gitledger.api import acceptance, corrections
    from gitledger.forge.branches import Branches
    from gitledger.ledger import heartbeats


if TYPE_CHECKING:
    from gitledger.ledger.writer import Answer


_LONGEST_POLL_SECONDS = 10


def assign(
    session: Session, task: str | None = None, *, files: Sequence[str] = (), wait: float = 0, has: Sequence[str] = ()
) -> TaskView:
    """Claim the task, or with `None` the best one that is free, taking over leases that have lapsed.

    `files` adds to its paths. `wait` is how many seconds to keep trying while a gate is closed.
    `has` names this machine's tags, which must meet the needs of a task that is chosen for it.
    """
    more, tags = session.resolve_paths(files), fields.tags(has)

    deadline = time.monotonic() + wait
    backoff = Backoff(0.25, _LONGEST_POLL_SECONDS, factor=1.3, jitter=0.5)
    while True:
        try:
            if task is None and more:
                answer = _claim_next_with(session, more, tags)
            else:
                answer = _claim(session, task, more, tags)
            break
        except Refused as refusal:
            if refusal.code in ("finished", "merged") or time.monotonic() >= deadline:
                raise
        backoff.sleep(deadline)
    view = session.views(answer)[0]
    if claim := answer.revision.state.task(view.id).claim:
        remember_session(session.location, view.id, claim, session.identity.marks)
    if not answer.changed or (view.claim and view.claim.fence != answer.revision.state.counters.seq):
        # A repeat must not hand back a lease that is about to end.
        return _beat(session, [answer.revision.state.task(view.id)]).tasks[0]
    return view


def lock(session: Session, task: str, files: Sequence[str]) -> TaskView:
    """Add paths to a held task: all of them, or none. It never waits, so holders cannot deadlock."""
    more = session.resolve_paths(files)

    def build(state: State, found: Task) -> Event[Action]:
        impact = session.impact_with(state, found, found.files + more)
        return session.as_holder(found, lambda fence: events.Lock(more, fence, impact))

    try:
        return session.change_task(task, build)
    except Refused as refusal:
        autolock.note_refusal(session, task, more, refusal)
        raise


def unlock(session: Session, task: str, files: Sequence[str]) -> TaskView:
    freed = session.resolve_paths(files)
    return session.change_task(
        task, lambda _, found: session.as_holder(found, lambda fence: events.Unlock(freed, fence))
    )


def release(
    session: Session, task: str, *, force: bool = False, reason: str | None = None, files: Sequence[str] = ()
) -> TaskView:
    """Give the task back. With `force`, a person ends anyone's claim, and must say why.

    `files` adds to its paths, so that it is handed out again when those are free.
    """
    if files and force:
        raise InputError("bad_usage", "only the holder adds paths", f"release it, then git polaris edit {task} --files")
    if files:
        return autolock.wait_for(session, task, session.resolve_paths(files), reason)
    if not force:
        return session.change_task(
            task, lambda _, found: session.as_holder(found, lambda fence: events.Release(reason, fence))
        )
    limits.check_reason(reason or "")
    state = session.snapshot().state
    found = session.find(state, task)
    gates.is_unmerged(found)
    if found.claim is None:
        raise Refused("not_claimed", f"{found.id} is not claimed", f"git polaris status {found.id}", gate=4)
    proposal = session.propose(events.Release(reason, found.claim.fence, forced=True), found)
    answer = session.writer.submit([session.as_person(proposal, state)])
    if found.state == "reviewing":
        corrections.stop_merge(session, found)
    return session.views(answer)[0]


def heartbeat(session: Session, task: str | None = None, *, publish: bool = False) -> Heartbeat:
    """Renew the task's lease; with `None`, all that this agent holds in this clone.

    A renewal goes to the remote only when the published one is getting old, or with `publish`.
    """
    state = session.snapshot().state
    return _beat(session, _own_tasks(session, state, task), publish)


def keep_alive(
    session: Session, task: str | None, pid: int, on_trouble: Callable[[str], None] | None = None
) -> Heartbeat:
    """Renew for as long as the process lives and the claims are being worked on.

    An unreachable remote is waited out until the lease ends; a lost claim raises `Refused`.
    """
    if pid < 1 or not (lives := process.watch(pid))():
        raise InputError("no_such_process", f"no process has the id {pid}", "give the agent's process id")
    last = heartbeat(session, task)
    fences = {view.id: view.claim.fence for view in last.tasks if view.claim}

    def renew() -> None:
        nonlocal last
        journal.condense()
        session.snapshot()
        held = _still_held(session, fences)
        try:
            last = _beat(session, held) if held else last
        except Refused:
            # Its holder may have given a claim up between our fetch and our push.
            if len(_still_held(session, fences)) == len(held):
                raise

    def schedule() -> Schedule | None:
        nonlocal fences
        held = _still_held(session, fences)
        fences = {each.id: fences[each.id] for each in held}
        return schedule_of(session.snapshot(fetch=False), held)

    with Renewer(renew, schedule, on_trouble) as renewer:
        while lives() and not renewer.has_ended(wait=0.2):
            renewer.check()
    renewer.check()
    return Heartbeat(_current_views(session, [view.id for view in last.tasks]), last.published)


def _claim(session: Session, task: str | None, more: tuple[str, ...], has: Sequence[str]) -> "Answer":
    def build(state: State) -> Event[Action]:
        found = None if task is None else session.find(state, task)
        impact = session.impact_with(state, found, found.files + more) if found else None
        return session.propose(events.Assign(more, impact), found)

    return session.change(build, may_repeat=session.identity.is_named, has=has)


def _claim_next_with(session: Session, more: tuple[str, ...], has: Sequence[str]) -> "Answer":
    """Added paths need a computed impact anew, which cannot be done for a task that only the push will choose."""
    snapshot, refusal = session.snapshot(), None
    for candidate in dispatch.dispatchable(snapshot.state, snapshot.leases(time.time()), has):
        if not risk.is_computed(candidate):
            return _claim(session, None, more, has)
        try:
            return _claim(session, candidate.id, more, has)
        except Refused as error:
            refusal = refusal or error
            if error.code == "lock_conflict" and any(each["path"] in more for each in error.details["conflicts"]):
                break
    if refusal:
        raise refusal
    return _claim(session, None, more, has)


def _own_tasks(session: Session, state: State, task: str | None) -> list[Task]:
    if task is not None:
        found = session.find(state, task)
        session.require_holder(state, found)
        return [found]
    own = [
        state.task(each.task) for each in state.holdings() if session.identity.holds(each.claim, session.location.clone)
    ]
    if own:
        return own
    for found in state.open_tasks():
        last = found.last_claim
        if last and last.how != "released" and session.identity.holds(last.claim, session.location.clone):
            session.require_holder(state, found)
    raise Refused("not_holder", f"{session.identity.agent} holds no task here", "git polaris assign --next", gate=4)


def _beat(session: Session, tasks: Sequence[Task], publish: bool = False) -> Heartbeat:
    running = [task.claim for task in tasks if task.claim and task.pr is None]
    try:
        published = heartbeats.beat(session.writer.replica, session.tickets, running, publish=publish)
    except Refused:
        state = session.snapshot().state
        for task in tasks:
            _require_same_claim(state, task)
        raise
    state = session.snapshot(fetch=False).state
    if running and (pause := paused(state)) and pause.now:
        hint = "stop work, and keep what you have; it can go on after a person's git polaris resume"
        raise Refused("paused", steps.paused(pause, state.policy).reason, hint, gate=4)
    return Heartbeat(_current_views(session, [task.id for task in tasks]), published)


def _current_views(session: Session, names: Sequence[str]) -> list[TaskView]:
    snapshot = session.snapshot(fetch=False)
    leases = snapshot.leases(time.time())
    return [task_view(snapshot.state.task(name), snapshot.state, leases) for name in names]


def _still_held(session: Session, fences: dict[str, int]) -> list[Task]:
    """Those that are still ours. One that its holder gave up is dropped; one that was taken from it is an error."""
    snapshot, held = session.snapshot(fetch=False), []
    for task in map(snapshot.state.task, fences):
        if task.claim and task.claim.fence == fences[task.id]:
            held.append(task)
        elif (last := _ending(snapshot, task.id, fences[task.id])) is None:
            message = f"the ledger no longer has the claim on {task.id} with fence {fences[task.id]}"
            raise Refused("claim_lost", message, "stop work on it; git polaris assign --next", gate=4)
        elif last.how in AGAINST_THE_HOLDER:
            authority.holder(replace(task, last_claim=last), last.claim.agent, last.claim.fence, snapshot.state.policy)
    return held


def _ending(tip: Revision, task: str, fence: int) -> EndedClaim | None:
    """How a claim ended. A task remembers only its last one, and a holder may have slept through several."""
    for commit in commits.walk(tip.tree.reader, tip.commit):
        found = Revision.at(tip.tree.reader, commit.oid).state.find(task)
        last = found.last_claim if found else None
        if last is None or last.claim.fence <= fence:
            return last if last and last.claim.fence == fence else None
    return None


def _require_same_claim(state: State, task: Task) -> None:
    if task.claim:
        authority.holder(state.task(task.id), task.claim.agent, task.claim.fence, state.policy)


# Claiming a task and putting this worktree on its branch.


def start(session: Session, task: str | None, *, files: Sequence[str], wait: float, has: Sequence[str]) -> TaskView:
    """If git cannot switch, a claim that this made is given back."""
    if session.repository.work_tree is None:
        raise InputError("no_work_tree", "this repository has no work tree", "run it in a worktree")
    before = session.snapshot()
    wanted = None if task is None else session.find(before.state, task).id
    _require_a_free_worktree(session, before, wanted)
    held = {each.task: each for each in before.state.holdings()}
    if wanted in held and _is_ours(session, held[wanted]):
        view = heartbeat(session, wanted).tasks[0]
        view = lock(session, view.id, files) if files else view
    else:
        view = assign(session, wanted, files=files, wait=wait, has=has)
    try:
        view = _onto_its_branch(session, view)
    except Refused:
        assert view.claim
        if view.claim.fence > before.state.counters.seq:
            release(session, view.id, reason="its branch could not be checked out")
        raise
    if view.acceptance:
        acceptance.hand_out(session, session.snapshot(fetch=False).state.task(view.id))
    return view


def _is_ours(session: Session, holding: Holding) -> bool:
    claim, identity = holding.claim, session.identity
    if claim.agent != identity.agent or not identity.holds(claim, session.location.clone):
        return False
    return not is_another_sessions(session.location, holding.task, claim, identity.marks)


def _require_a_free_worktree(session: Session, snapshot: Snapshot, wanted: str | None) -> None:
    """Switching would change the files under whoever is working here."""
    branch, leases = session.repository.current_branch(), snapshot.leases(time.time())
    for each in snapshot.state.holdings():
        is_here = branch is not None and each.branch == branch and each.claim.clone == session.location.clone
        is_at_work = not each.in_review and not leases.has_lapsed(each)
        if is_here and is_at_work and each.task != wanted and not _is_ours(session, each):
            message = f"{each.claim.agent} is working on {each.task} in this worktree"
            hint = "git worktree add --detach <FOLDER>, and start there"
            raise Refused("worktree_in_use", message, hint, gate=4)


def _onto_its_branch(session: Session, view: TaskView) -> TaskView:
    state, repository = session.snapshot(fetch=False).state, session.repository
    name = view.branch or free_branch(state.task(view.id), state)
    view = view if view.branch else delivery.branch(session, view.id, name)
    base, pushed = Branches(session.location.arbiter, state.policy.base).fetch(name)
    if repository.commit_of(f"refs/heads/{name}") is None:
        _git(session, view, "switch", "--quiet", "--no-track", "--create", name, pushed or base)
        return view
    _git(session, view, "switch", "--quiet", name)
    if pushed and history.is_ancestor(repository, f"refs/heads/{name}", pushed):
        _git(session, view, "merge", "--quiet", "--ff-only", pushed)
    return view


def _git(session: Session, view: TaskView, *arguments: str) -> None:
    done = session.repository.run(*arguments, check=False)
    if not done.ok:
        message = f"git cannot check out {view.branch} here: {complaint(done)}"
        hint = f"mend that, then git polaris start {view.id}"
        if session.identity.is_explicit:
            hint += f" --agent {argument(session.identity.agent)}"
        raise Refused("cannot_switch", message, hint, gate=5)
