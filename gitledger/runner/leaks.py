"""Sending a secret or a large file back to the agent, and taking it out of the commits that are not pushed yet."""

from collections.abc import Sequence

from gitledger.agents.prompts import Objection
from gitledger.checkout.worktree import Worktree
from gitledger.git import history
from gitledger.git.repository import Repository
from gitledger.leaks import scan
from gitledger.leaks.scan import Finding

_ADVICE = (
    "Take each out of the work. Read a secret from a variable, or from a file that git ignores, and have a test make"
    " its keys when it runs. Leave a large file out, or have Git LFS take it."
)


def objection(found: Sequence[Finding]) -> Objection:
    message = f"the work cannot be pushed: {scan.summary(found)}"
    return Objection(scan.code_of(found), message, _ADVICE, "\n".join(map(str, found[:100])), gate=6)


def undo_commits(
    worktree: Worktree, clone: Repository, found: Sequence[Finding], base: str, pushed: str | None
) -> None:
    """From the first one with a finding on. Their changes stay staged, and so does any merge of the base among them."""
    head, fork = worktree.head, worktree.fork(base)
    known = [f"^{commit}" for commit in (base, pushed) if commit]
    listing = clone.run("rev-list", "--parents", "--topo-order", "--reverse", head, *known, "--").text
    parents = {commit: rest for commit, *rest in map(str.split, listing.splitlines())}
    tainted = {each.commit for each in found}
    for commit, its_parents in parents.items():
        if tainted.intersection(its_parents):
            tainted.add(commit)

    start = head
    while start in tainted:
        start = parents[start][0] if parents[start] else fork
    if pushed and not history.is_ancestor(clone, pushed, start):
        start = pushed
    if history.is_ancestor(clone, start, fork):
        start = fork
    worktree.repository.run("update-ref", "HEAD", start)
    if not history.is_ancestor(clone, fork, start):
        worktree.restore(worktree.staged_tree, fork)
