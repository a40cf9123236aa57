"""Telling a reviewed task's landing from a change to its paths by someone else."""

from gitledger.errors import Refused
from gitledger.forge.branches import COPIES
from gitledger.format.gates import Trespass, ledger_holds_reviews
from gitledger.format.models import Task
from gitledger.format.risk import diff_digest, diff_wants_approval
from gitledger.git import history
from gitledger.git.merges import merge_commits
from gitledger.ledger.location import LedgerLocation
from gitledger.ledger.snapshot import Snapshot
from gitledger.wording import refusals


def without_landings(snapshot: Snapshot, found: list[Trespass], before: str, after: str) -> list[Trespass]:
    """Drop the paths that `after`, a commit or a tree, has just as merging their task into `before` leaves them.

    Comparing contents makes a merge, a squash and a rebase all count. A conflict may be resolved in any way.
    Where policy requires checks, no landing by hand counts.
    """
    if snapshot.state.policy.require_checks:
        return found
    repository = snapshot.location.repository
    for name in {each.holder.task for each in found if each.holder and each.holder.in_review}:
        for head in _heads(snapshot, snapshot.state.task(name)):
            if history.merge_base(repository, before, head):
                merged = merge_commits(repository, before, head, snapshot.state.policy.shared_paths)
                strayed = history.paths_between(repository, merged.tree, after) - {*merged.conflicts, *merged.joined}
                found = [each for each in found if each.path in strayed or not each.holder or each.holder.task != name]
    return found


def require_none_unapproved(snapshot: Snapshot, before: str, after: str) -> None:
    """A diff that waits for a person does not reach the base under another branch's name, or by a plain push."""
    repository = snapshot.location.repository
    waiting = {task.diff.tip: task for task in snapshot.state.open_tasks() if task.diff and diff_wants_approval(task)}
    brought = history.commits(repository, after, f"^{before}") if waiting else []
    for task in filter(None, map(waiting.get, brought)):
        if task.pr:
            words = refusals.not_approved(task, diff_digest(task), snapshot.state.policy)
        else:
            words = f"this holds a diff of {task.id} that needed approval", f"git polaris status {task.id}"
        raise Refused("approval_needed", *words, gate=7)


def published_tips(location: LedgerLocation, branch: str) -> list[str]:
    """Where this clone has seen the branch on the arbiter, by its own fetches and by the user's."""
    names = [f"{COPIES}/{branch}", f"refs/remotes/{location.remote_name}/{branch}"]
    names = [f"refs/heads/{branch}"] if location.is_local else names
    return [oid for name, oid in location.repository.refs(*names).items() if name in names]


def _heads(snapshot: Snapshot, task: Task) -> set[str]:
    assert task.pr and task.branch
    policy, repository = snapshot.state.policy, snapshot.location.repository
    names = [task.pr.head, f"refs/heads/{task.branch}", *published_tips(snapshot.location, task.branch)]
    if ledger_holds_reviews(policy):
        names = [task.pr.reviewed_head] if task.pr.reviewed_head else []
    return set(filter(None, map(repository.commit_of, names)))
