"""Unfinished work. It has one form: a snapshot commit under a ref of its own, which any machine can fetch.

A snapshot's parent is the last real commit, and its tree is the work. Its trailers say which claim left it, and whether
the agent had finished its turn. The task's branch gets only what `git commit` made, with the user's hooks.
"""

import contextlib
from functools import partial
from pathlib import Path

from gitledger.checkout import own_git
from gitledger.checkout.store import Checkouts
from gitledger.checkout.worktree import Worktree
from gitledger.errors import Failed, PolarisError
from gitledger.forge.branches import COPIES
from gitledger.format.models import Task
from gitledger.git.remote import Update
from gitledger.git.repository import commit_tree
from gitledger.leaks import scan
from gitledger.ledger import kept_refs
from gitledger.ledger.kept_refs import Work, local_prefix, remote_prefix
from gitledger.ledger.location import LedgerLocation
from gitledger.runner.pool import Holder, JobPool
from gitledger.runner.records import Phase, Run
from gitledger.sandbox import user_hooks
from gitledger.tickets import effects

_SUSPECT = ("git_state_changed", "nested_work")
"""The edits of a run that ended so stay in its worktree, for a person to look at."""


def keep(pool: JobPool, run: Run, *, may_publish: bool = True) -> None:
    """Leave the run's work for the next one. If it holds a secret or is declined, only this clone can go on from it."""
    if run.kept_ref or run.code in _SUSPECT:
        return
    holder = pool.holder(run)
    worktree = worktree_of(run, holder.location) if run.head else None
    if worktree is None:
        return
    if run.kept is None:
        run.kept = _snapshot(holder, worktree, run)
        pool.records.save(run)
    if run.kept is None or not may_publish:
        return
    if found := _leaks_in(holder, run):
        pool.note(run, f"its unfinished work stays in this clone: {scan.summary(found)}")
        return
    update = Update(f"{remote_prefix(holder.location, str(run.task))}-{run.kept[:12]}", None, run.kept)
    if _hooks_accept(holder, worktree, run, update) and _publish(holder, str(run.task), update):
        run.kept_ref = update.ref
        pool.records.save(run)
        drop(holder, str(run.task), but=run.kept)


def latest(pool: JobPool, holder: Holder, task: Task, tip: str | None) -> Work | None:
    """The newest work on the task that goes on from `tip`, its branch, whichever machine left it."""
    if task.last_claim is None:
        return None
    clone, prefix = holder.repository, local_prefix(holder.location, task.id)
    kept_refs.fetch(holder.location, task.id)
    found = [kept_refs.read(clone, commit) for commit in clone.refs(f"{prefix}-*", f"{prefix}/").values()]
    if task.kept and task.kept.commit and clone.commit_of(task.kept.commit):
        found.append(kept_refs.read(clone, task.kept.commit)._replace(fence=task.kept.fence))
    newest = kept_refs.newest(clone, [*_in_the_last_worktree(pool, task, found), *found], task, tip)
    if newest and newest.fence < task.corrected_at:
        return newest._replace(turn_finished=False)
    return newest


def drop(holder: Holder, task: str, but: str | None = None) -> None:
    """Delete the snapshots that the branch, or a later snapshot, has replaced. One that stays behind does no harm."""
    prefix = local_prefix(holder.location, task)
    for ref, commit in holder.repository.refs(f"{prefix}-*", f"{prefix}/").items():
        if commit == but:
            continue
        with contextlib.suppress(PolarisError):
            deletion = Update(remote_prefix(holder.location, task) + ref.removeprefix(prefix), commit, None)
            if ref.startswith(f"{prefix}-") and not holder.session.writer.carry(holder.session.actor, deletion):
                holder.location.arbiter.push([deletion])
            holder.repository.run("update-ref", "-d", ref)


def empty_worktree(run: Run, worktree: Worktree) -> None:
    """Once the remote has the snapshot, the worktree's edits are no only copy."""
    if run.kept and run.kept_ref:
        worktree.repository.run("reset", "--quiet", "--hard", run.kept)
        worktree.drop_unstaged()


def worktree_of(run: Run, location: LedgerLocation) -> Worktree | None:
    if run.worktree is None:
        return None
    return Checkouts(location, "work").open(Path(run.worktree), with_hooks=run.state == "unsettled")


def _snapshot(holder: Holder, worktree: Worktree, run: Run) -> str | None:
    """`None` if the run has nothing to add to what it began with."""
    clone, git = holder.repository, worktree.repository
    if run.step is Phase.AGENT or (run.work is None and run.round):
        worktree.stage()
        run.work = worktree.snapshot(str(run.head))
    if run.work is None:
        return None
    work = kept_refs.read(git, run.work)
    worktree.send(work.commit)
    if _is_nothing_new(holder, run, work):
        return None
    turn = "Polaris-Turn: finished" if run.turn_finished else kept_refs.UNFINISHED
    message = f"Work on {run.task}\n\nPolaris-Fence: {run.fence}\n{turn}\n"
    commit = commit_tree(clone, work.tree, list(filter(None, [work.parent, work.merging])), message, "git polaris")
    clone.update_refs({f"{local_prefix(holder.location, str(run.task))}/{run.fence}": commit})
    return commit


def _is_nothing_new(holder: Holder, run: Run, work: Work) -> bool:
    clone, prefix = holder.repository, local_prefix(holder.location, str(run.task))
    if run.turn_finished or work.merging or work.tree != kept_refs.read(clone, work.parent).tree:
        return False
    is_pushed = not clone.run("rev-list", "--max-count=1", work.parent, "--not", f"--glob={COPIES}/*").text
    return is_pushed and not clone.refs(f"{prefix}-*", f"{prefix}/")


def _leaks_in(holder: Holder, run: Run) -> list[scan.Finding]:
    """In the snapshot, and in the commits under it that the remote lacks."""
    clone = holder.repository
    base = clone.commit_of(f"{COPIES}/{holder.known_policy().base}") or holder.base_commit()
    return scan.Scanner(clone, base).in_commits(str(run.kept), clone.commit_of(f"{COPIES}/{run.branch}"))


def _hooks_accept(holder: Holder, worktree: Worktree, run: Run, update: Update) -> bool:
    """They may be what keeps a secret from the remote. They see the work staged, as they would at a commit."""
    git = worktree.repository
    if not user_hooks.has_any(git, "pre-commit", "pre-push"):
        return True
    work, env = kept_refs.read(git, str(run.kept)), {"POLARIS_AGENT": run.agent, "POLARIS_FENCE": str(run.fence)}
    (git.git_dir / "index.lock").unlink(missing_ok=True)
    git.run("update-ref", "HEAD", work.parent)
    worktree.restore(work.tree, work.merging)
    refusal = user_hooks.run(git, "pre-commit", env=env) or user_hooks.before_push(
        git, holder.location.arbiter, update, env
    )
    own_git.require_plain(worktree.path)
    return refusal is None


def _publish(holder: Holder, task: str, update: Update) -> bool:
    session = holder.session
    try:
        if not session.writer.carry(session.actor, update):
            with effects.turn(
                session.tickets, f"keep-{task}", partial(effects.look_at_push, holder.repository)
            ) as turn:
                effects.push(turn, holder.location.arbiter, [update], f"keep the work of {task}")
    except Failed as failure:
        if failure.code != "push_declined":
            raise
        return False
    copy = local_prefix(holder.location, task) + update.ref.removeprefix(remote_prefix(holder.location, task))
    holder.repository.update_refs({copy: str(update.new)})
    return True


def _in_the_last_worktree(pool: JobPool, task: Task, known: list[Work]) -> list[Work]:
    """The edits that the last run here left in its worktree, unless a snapshot has them. A person may add some."""
    earlier = [each for each in pool.records.all() if (each.task, each.branch) == (task.id, task.branch) and each.round]
    if not earlier:
        return []
    last = earlier[-1]
    if last.code in _SUSPECT or last.state not in ("parked", "released", "lost") or last.step is Phase.MERGE:
        return []
    if last.code == "killed" and last.work:
        return []  # It may have been in the middle of a git command.
    location = pool.holder().location
    with contextlib.suppress(PolarisError, OSError), contextlib.ExitStack() as stack:
        if worktree := worktree_of(last, location):
            stack.callback(Checkouts(location, "work").close, worktree.path)
            worktree.stage()
            work = kept_refs.read(worktree.repository, worktree.snapshot(str(last.head)))
            if not any((each.fence, each.tree) == (last.fence, work.tree) for each in known):
                worktree.send(work.commit)
                return [work._replace(fence=last.fence or 0, turn_finished=False)]
    return []
