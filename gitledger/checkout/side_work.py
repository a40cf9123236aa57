"""The branches and worktrees that an agent made for itself, where it may commit."""

from pathlib import Path

from gitledger.agents.prompts import Objection
from gitledger.checkout import only_copies
from gitledger.checkout.worktree import Worktree
from gitledger.git import history
from gitledger.git.repository import Repository


def tidy(worktree: Worktree, branch: str) -> None:
    """After any turn: go back to the task's branch, with the work, and remove the worktrees that have no edits."""
    repository, own = worktree.repository, f"refs/heads/{branch}"
    if repository.run("symbolic-ref", "--quiet", "HEAD", check=False).text != own:
        # The detector has seen that this loses no commit.
        repository.run("update-ref", own, worktree.head)
        repository.run("symbolic-ref", "HEAD", own)
    for path, head in _other_worktrees(repository).items():
        _remove(worktree, path, head)


def gather(worktree: Worktree, branch: str, base_name: str, began_at: str) -> None:
    """After a finished turn that began at that commit: bring in the work, if all of it was done elsewhere.

    If the agent worked on the task's branch too, the rest was an experiment, which stays in the run's repository.
    """
    repository, own = worktree.repository, f"refs/heads/{branch}"
    unfinished = [str(path) for path in _other_worktrees(repository)]
    others = repository.refs("refs/heads/")
    tips = {tip for ref, tip in others.items() if ref not in (own, f"refs/heads/{base_name}")}
    tips = {tip for tip in tips if not history.is_ancestor(repository, tip, worktree.head)}
    if not tips and not unfinished:
        return
    if worktree.head != began_at or repository.run("status", "--porcelain").text:
        only_copies.remember(repository, (f"the edits in {path}" for path in unfinished))
        return
    latest = repository.run("merge-base", "--independent", *tips).text.split() if tips else []
    if unfinished or len(latest) > 1 or not worktree.fast_forward(latest[0]):
        advice = f"Commit it there, and merge it into {branch} in this folder."
        raise Objection("side_work", "the work is in another branch or worktree", advice, "\n".join(unfinished))


def _other_worktrees(repository: Repository) -> dict[Path, str]:
    """Each with its HEAD."""
    repository.run("worktree", "prune")
    found = {}
    for block in repository.run("worktree", "list", "--porcelain", "-z").text.split("\0\0")[1:-1]:
        facts = {name: value for name, _, value in (line.partition(" ") for line in block.split("\0"))}
        found[Path(facts["worktree"])] = facts.get("HEAD", "")
    return found


def _remove(worktree: Worktree, path: Path, head: str) -> None:
    """Git refuses if it has edits. It must then not be staged as a submodule."""
    repository = worktree.repository
    if repository.commit_of(head):
        # Its HEAD may be detached.
        repository.run("update-ref", f"refs/heads/side-{head[:12]}", head)
    if repository.run("worktree", "remove", "--", str(path), check=False).ok:
        return
    if path.is_relative_to(repository.root):
        worktree.overlooked.exclude([f"{path.relative_to(repository.root).as_posix()}/"])
