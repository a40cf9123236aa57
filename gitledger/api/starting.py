"""Claiming a task and putting this worktree on its branch."""

import time
from collections.abc import Sequence

from gitledger import lazy
from gitledger.advice.waits import free_branch
from gitledger.api import claims, delivery
from gitledger.api.session import Session
from gitledger.api.views import TaskView
from gitledger.errors import InputError, Refused
from gitledger.format.models import Holding
from gitledger.git import history
from gitledger.git.command import complaint
from gitledger.ledger.identity import is_another_sessions
from gitledger.ledger.snapshot import Snapshot
from gitledger.text import argument

with lazy.imports():
    from gitledger.forge.branches import Branches


def start(session: Session, task: str | None, *, files: Sequence[str], wait: float, has: Sequence[str]) -> TaskView:
    """If git cannot switch, a claim that this made is given back."""
    if session.repository.work_tree is None:
        raise InputError("no_work_tree", "this repository has no work tree", "run it in a worktree")
    before = session.snapshot()
    wanted = None if task is None else session.find(before.state, task).id
    _require_a_free_worktree(session, before, wanted)
    held = {each.task: each for each in before.state.holdings()}
    if wanted in held and _is_ours(session, held[wanted]):
        view = claims.heartbeat(session, wanted).tasks[0]
        view = claims.lock(session, view.id, files) if files else view
    else:
        view = claims.assign(session, wanted, files=files, wait=wait, has=has)
    try:
        return _onto_its_branch(session, view)
    except Refused:
        assert view.claim
        if view.claim.fence > before.state.counters.seq:
            claims.release(session, view.id, reason="its branch could not be checked out")
        raise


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
            hint = "git worktree add --detach FOLDER, and start there"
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
