"""A branch's conflict with the base, as a note for its agent."""

from gitledger.forge.branches import Branches
from gitledger.format.models import Task
from gitledger.format.notes import NewNote
from gitledger.format.policy import Policy
from gitledger.git.merges import merge_commits
from gitledger.text import count


def conflict_notes(branches: Branches, policy: Policy, task: Task, head: str) -> list[NewNote]:
    """Git decides. A forge names no files, and may only mean that it has not looked yet."""
    base, pushed = branches.fetch(task.branch)
    if pushed != head:
        return []
    paths = merge_commits(branches.repository, base, head, policy.shared_paths).conflicts
    if not paths:
        return []
    headline = f"the branch conflicts with {policy.base} in {count(len(paths), 'file')}"
    return [NewNote("conflict", "git", "\n".join([headline, *paths]))]
