"""Finding from git objects what a task changes on the base, and whether that is still the change that was recorded."""

import hashlib
from typing import NamedTuple

from gitledger.forge.branches import Branches
from gitledger.format.models import Diff, MergeFact, Task
from gitledger.git import history
from gitledger.git.merges import merge_commits
from gitledger.git.scratch import scratch_commit


class Change(NamedTuple):
    """What `tip` brings to `base`. The two parted at `fork`."""

    base: str
    fork: str
    tip: str


class ChangeFinder:
    def __init__(self, branches: Branches, shared: tuple[str, ...]) -> None:
        self.branches = branches
        self.repository = branches.repository
        self.shared = shared

    def waiting(self, base: str, head: str) -> Change | None:
        """`None` when git cannot show it."""
        fork = self.branches.obtain(head) and history.merge_base(self.repository, base, head)
        return Change(base, fork, head) if fork else None

    def landed(self, task: Task, merge: MergeFact) -> Change | None:
        """What the base really gained, with whatever was done in the merge itself."""
        assert merge.commit
        before = self.branches.obtain(merge.commit) and self._base_before(task, merge, merge.commit)
        return Change(before, before, merge.commit) if before and before != merge.commit else None

    def name(self, change: Change, head: str, recorded: Diff | None) -> str:
        """The recorded name, if nothing but the base has been merged in since."""
        if recorded and self._continues(change, head, recorded):
            return recorded.change
        return hashlib.sha256(f"{change.fork} {change.tip}".encode()).hexdigest()[:32]

    def result(self, change: Change) -> tuple[str, str]:
        """The commits before and after landing it. What conflicts is compared with its fork."""
        if change.base == change.fork:
            return change.base, change.tip
        merged = merge_commits(self.repository, change.base, change.tip, self.shared)
        if merged.conflicts:
            return change.fork, change.tip
        return change.base, scratch_commit(self.repository, merged.tree, change.base)

    def _continues(self, change: Change, head: str, recorded: Diff) -> bool:
        """Trees are compared, since two patches can hold the same lines and put them in different places."""
        if recorded.fork is None or not history.is_ancestor(self.repository, recorded.fork, change.fork):
            return False
        if not self.branches.obtain(recorded.tip):
            # Only a squash or a rebase leaves the head behind, and the forge has shown that it was this one.
            return head == recorded.head
        due = merge_commits(self.repository, change.fork, recorded.tip, self.shared)
        strayed = history.paths_between(self.repository, due.tree, change.tip)
        if due.conflicts or not strayed <= set(due.joined):
            return False
        return all(self._lines(due.tree, path) == self._lines(change.tip, path) for path in strayed)

    def _lines(self, tree: str, path: str) -> list[bytes]:
        """Two entries of a changelog may be joined in either order."""
        text = self.repository.run("cat-file", "blob", f"{tree}:{history.path_on_disk(path)}", check=False).stdout
        return sorted(filter(bytes.strip, text.splitlines()))

    def _base_before(self, task: Task, merge: MergeFact, commit: str) -> str | None:
        assert task.pr
        if commit == merge.head:
            # A fast-forward leaves no mark of where the base stood, so all since it was last seen counts.
            seen = task.diff.fork if task.diff else task.pr.base_commit
            return seen and history.merge_base(self.repository, seen, commit)
        first = self.repository.commit_of(f"{commit}^1")
        if merge.method == "squash" or self.repository.commit_of(f"{commit}^2"):
            return first
        if not self.branches.obtain(merge.head):
            return self.repository.commit_of(f"{commit}~{task.pr.commits or 1}")
        # A hosted forge does not say whether it squashed or rebased. A rebase's last commit would pass for a squash.
        length = len(history.commits(self.repository, merge.head, f"^{commit}"))
        starts = history.commits(self.repository, "--first-parent", "--reverse", f"-{length + 1}", commit)[:-1]
        fitting = (start for start in starts if self._gives(start, merge.head, commit))
        return next(fitting, starts[0] if starts else first)

    def _gives(self, base: str, head: str, commit: str) -> bool:
        fork = history.merge_base(self.repository, head, commit)
        if fork is None or not history.is_ancestor(self.repository, fork, base):
            return False
        merged = merge_commits(self.repository, base, head, self.shared)
        return not history.paths_between(self.repository, merged.tree, commit)
