"""Merging the base into a pull request's branch, and knowing such a merge afterwards."""

from collections.abc import Callable
from functools import partial

from gitledger.forge.branches import Branches
from gitledger.format.models import Task
from gitledger.format.policy import Policy
from gitledger.git import history
from gitledger.git.merges import merge_commits
from gitledger.git.remote import Update
from gitledger.git.repository import commit_tree
from gitledger.tickets import effects
from gitledger.tickets.store import Tickets

_MOST_UPDATES = 100


def update_branch(
    branches: Branches,
    tickets: Tickets,
    task: Task,
    base: str,
    head: str,
    tree: str,
    carry: Callable[[Update], bool] = lambda update: False,
) -> None:
    """Push a merge of the base onto the head, unless `carry` does. A branch that has moved is left as it is."""
    repository = branches.repository
    message = f"Merge {branches.base} into {task.branch}\n\nPolaris-Task: {task.id}\n"
    commit = commit_tree(repository, tree, [head, base], message, "git polaris")
    with effects.turn(tickets, f"push-{task.id}", partial(effects.look_at_push, repository)) as turn:
        update = Update(f"refs/heads/{task.branch}", head, commit)
        if turn.unsettled or not carry(update):
            effects.push(turn, branches.remote, [update], f"update {task.branch}")


def heads_before_updates(branches: Branches, policy: Policy, branch: str, head: str) -> set[str]:
    """The earlier heads from which this one differs only by merges of the base that nobody edited."""
    repository, found = branches.repository, set[str]()
    base, _ = branches.fetch(branch)
    if not branches.obtain(head):
        return found
    for _ in range(_MOST_UPDATES):
        tree, *parents = repository.run("rev-list", "-1", "--no-commit-header", "--format=%T %P", head).text.split()
        if len(parents) != 2 or not history.is_ancestor(repository, parents[1], base):
            break
        merged = merge_commits(repository, parents[1], parents[0], policy.shared_paths)
        if merged.conflicts or merged.tree != tree:
            break
        head = parents[0]
        found.add(head)
    return found
