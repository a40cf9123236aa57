"""A branch as a pull request, described from git objects alone."""

from gitledger.errors import Refused
from gitledger.forge.landing import came_from_its_branch, entry_point, fingerprint
from gitledger.format.facts import PullFact
from gitledger.format.models import Task
from gitledger.format.policy import Policy
from gitledger.format.times import seconds_of
from gitledger.git import history
from gitledger.git.repository import Repository


def branch_as_pull(repository: Repository, policy: Policy, task: Task, base: str, head: str) -> PullFact:
    """What gate 6 finds where the task's branch is at `head`."""
    assert task.branch
    base = _base_before(repository, task, base, head)
    fork = history.merge_base(repository, base, head)
    if fork is None:
        message = f"{task.branch} shares no history with {policy.base}"
        raise Refused("unrelated_branch", message, f"rebase it on {policy.base}, and push it", gate=6)
    return PullFact(
        task.branch,
        policy.base,
        head,
        commits=len(history.commits(repository, head, f"^{base}")),
        paths=tuple(sorted(history.paths_of_branch(repository, base, head))),
        base_commit=base,
        fingerprint=fingerprint(repository, fork, head),
    )


def _base_before(repository: Repository, task: Task, base: str, head: str) -> str:
    """For a branch that was merged before gate 6 saw it, the base as its merge commit found it."""
    if not history.is_ancestor(repository, head, base):
        return base
    entry = entry_point(repository, base, head)
    # A merge from before the task existed is someone else's.
    registered = seconds_of(task.created_at) - (task.claim.grace_seconds if task.claim else 0)
    if entry == head or history.committed_at(repository, entry) < int(registered):
        return base
    if not came_from_its_branch(repository, task, entry, head):
        return base
    return repository.commit_of(f"{entry}^1") or base
