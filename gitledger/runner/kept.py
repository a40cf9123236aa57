"""The work of a task that waits for a path, kept on the remote so that any worker can go on from it.

It is a snapshot under a ref of its own. The task's branch gets only what `git commit` made, with the user's hooks.
"""

import contextlib
from functools import partial

from gitledger.errors import Failed, PolarisError
from gitledger.git import user_hooks
from gitledger.git.remote import Update
from gitledger.git.repository import commit_tree
from gitledger.runner.holder import Holder
from gitledger.runner.worktree import Worktree
from gitledger.tickets import effects

WAITS = "waits_for_paths"
"""The code of a run that ended so. It is no failure."""


def store(holder: Holder, worktree: Worktree, task: str) -> str:
    """Snapshot what is staged. If the remote or `pre-push` declines it, only this clone can go on from there."""
    clone, location, git = holder.repository, holder.location, worktree.repository
    parents = ["HEAD", *(["MERGE_HEAD"] if worktree.is_merging else [])]
    commit = commit_tree(git, worktree.staged_tree, parents, f"Work on {task}\n", "git polaris")
    worktree.send(commit, clone)
    theirs, ours = _refs(holder, task, commit)
    clone.update_refs({ours: commit})
    if user_hooks.before_push(git, location.arbiter, Update(theirs, None, commit), {}):
        return commit
    update = Update(theirs, None, commit)
    if holder.session.writer.carry(holder.session.actor, update):
        return commit
    try:
        with effects.turn(holder.session.tickets, f"keep-{task}", partial(effects.look_at_push, clone)) as turn:
            effects.push(turn, location.arbiter, [update], f"keep the work of {task}")
    except Failed as failure:
        if failure.code != "push_declined":
            raise
    return commit


def fetch(holder: Holder, task: str, commit: str) -> bool:
    """Whether the clone has the snapshot now."""
    theirs, ours = _refs(holder, task, commit)
    if not holder.repository.commit_of(commit):
        # With a `*`, a missing ref is no error.
        holder.location.arbiter.fetch([f"+{theirs}*:{ours}*"])
    return holder.repository.commit_of(commit) is not None


def restore(worktree: Worktree, commit: str) -> None:
    """Stage the snapshot in a worktree that is at its first parent."""
    git = worktree.repository
    git.run("read-tree", "--reset", "-u", commit)
    if merged := git.commit_of(f"{commit}^2"):
        (git.git_dir / "MERGE_HEAD").write_bytes(f"{merged}\n".encode())


def drop(holder: Holder, task: str, commit: str) -> None:
    """For a snapshot that the branch, or a later snapshot, has replaced. One that stays behind does no harm."""
    theirs, ours = _refs(holder, task, commit)
    with contextlib.suppress(PolarisError):
        if not holder.session.writer.carry(holder.session.actor, deletion := Update(theirs, commit, None)):
            holder.location.arbiter.push([deletion])
        holder.repository.run("update-ref", "-d", ours)


def _refs(holder: Holder, task: str, commit: str) -> tuple[str, str]:
    """On the remote, beside the heartbeats; and in this clone."""
    location, name = holder.location, f"kept/{task}-{commit[:12]}"
    return location.heartbeats.removesuffix("heartbeats/") + name, f"{location.seen}/{name}"
