"""Proving from git objects alone that a branch's head is in the base."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from gitledger.forge.work import NO_CHANGE, Work, loss_on_the_way
from gitledger.format import paths
from gitledger.format.facts import MergeFact
from gitledger.format.models import PullRequest, Task
from gitledger.git import history
from gitledger.git.merges import Merged, merge_commits
from gitledger.git.repository import Repository

_POSITION = re.compile(rb"^(@@ .*|index [0-9a-f]+\.\.[0-9a-f]+.*(?=\n--- ))$", re.MULTILINE)
_TRAILER = re.compile(r"^Polaris-Task: *(\S+)", re.MULTILINE)
_MADE_HERE = ("commit:", "commit (amend):", "cherry-pick:", "revert:", "am:")


def fingerprint(repository: Repository, old: str, new: str) -> str | None:
    """A digest of the lines that change, wherever they stand. Unlike a patch id, it minds white space."""
    options = ("-p", "-U0", "--full-index", "--no-ext-diff", "--no-textconv")
    settings = ("-c", "core.quotePath=true", "-c", "diff.indentHeuristic=true")
    patch = repository.run(*settings, *history.DIFF_TREE, *options, old, new).stdout
    return hashlib.sha256(_POSITION.sub(b"", patch)).hexdigest() if patch else None


def entry_point(repository: Repository, base: str, head: str) -> str:
    """The merge commit that brought an ancestor into the base; or itself, when it is on the base's own line."""
    parent = history.first_parents(repository, "--ancestry-path", f"{head}..{base}")
    entry = base
    while entry != head and (parent[entry] == head or parent[entry] in parent):
        entry = parent[entry]
    return entry


def tasks_named_by(repository: Repository, commit: str) -> set[str]:
    """In its trailers."""
    return set(_TRAILER.findall(history.messages(repository, "-1", commit)[commit]))


def came_from_its_branch(repository: Repository, task: Task, entry: str, head: str) -> bool:
    """Whether the merge `entry` took the head from the task's branch.

    Someone's `git pull` of the base makes a merge of the very same shape, so it takes a sign: a merge on the way names
    the branch or the task, or this clone made one of the merged commits on that branch. A head that says it is
    another task's never did.
    """
    if tasks_named_by(repository, head) - {task.id}:
        return False
    merges = history.messages(repository, "--merges", "--ancestry-path", f"{head}..{entry}")
    names = re.compile(rf"(?<![\w-])({re.escape(task.branch or task.id)}|{task.id})(?![\w/-])")
    if any(map(names.search, merges.values())):
        return True
    options = ("--walk-reflogs", "--no-show-signature", "--format=%H %gs")
    reflog = repository.run("log", *options, f"refs/heads/{task.branch}", "--", check=False).text
    steps = (line.partition(" ") for line in reflog.splitlines())
    made = {commit for commit, _, action in steps if action.startswith(_MADE_HERE)}
    return not made.isdisjoint(history.commits(repository, head, f"^{entry}^1"))


class Landing:
    """How a task's pull request stands to the base branch's tip."""

    def __init__(
        self, repository: Repository, base: str, pull: PullRequest, locks: tuple[str, ...], shared: tuple[str, ...]
    ) -> None:
        self.repository = repository
        self.base = base
        self.pull = pull
        self.locks = locks
        self.shared = shared

    def of(self, head: str) -> MergeFact:
        if history.is_ancestor(self.repository, head, self.base):
            entry = entry_point(self.repository, self.base, head)
            return self._fast_forwarded(head) if entry == head else self._merged_by(entry, head)
        fact = self._rewritten(head)
        if head == self.pull.head or not self.repository.commit_of(self.pull.head):
            return fact
        earlier = self.of(self.pull.head)
        # A newer commit that undoes part of the branch can make it look like a prefix of what was merged.
        if not earlier.commit or (fact.commit and history.is_ancestor(self.repository, earlier.commit, fact.commit)):
            return fact
        if self._only_merged_the_base(head):
            return earlier
        return MergeFact(head, fact.paths, note=f"it has commits newer than {self.pull.head[:12]}, which was merged")

    def of_deleted_branch(self) -> MergeFact:
        """By the head that gate 6 saw; or by a later one, where a merge commit shows that the branch had grown."""
        if not self.repository.commit_of(self.pull.head):
            return self._by_fingerprint()
        fact = self.of(self.pull.head)
        if fact.method != "merge":
            return fact
        line = history.commits(self.repository, "--first-parent", f"{fact.commit}^2", f"^{fact.commit}^1")
        newer = line[: line.index(fact.head)] if fact.head in line else []
        changed = history.paths_of_commits(self.repository, newer).union(fact.paths)
        return MergeFact([*newer, fact.head][0], _sorted(changed), fact.commit, "merge")

    def _merged_by(self, entry: str, head: str) -> MergeFact:
        before = f"{entry}^1"
        changed = history.paths_of_branch(self.repository, self._later_base(before, head), head)
        if not history.is_ancestor(self.repository, self.pull.head, head):
            # A branch that was reset to someone else's commit is in the base too, without any work of its own.
            ours = list(filter(paths.index_of(self.locks).covers, self.pull.paths))
            is_old = history.is_ancestor(self.repository, head, self.pull.base_commit or self.pull.head)
            if is_old or changed.isdisjoint(ours or self.pull.paths):
                return self._not_its_own(head)
        fact = MergeFact(head, _sorted(changed), entry, "merge")
        seen = self.pull.head
        if seen != head and history.is_ancestor(self.repository, seen, before):
            # Merging a branch again does not bring back what an earlier merge of it threw away.
            first = entry_point(self.repository, self.base, seen)
            if self._loss(seen, first, self.pull.base_commit):
                fact = self._if_kept(fact, seen, self.pull.base_commit, entry)
        return self._if_kept(fact, head, self.pull.base_commit)

    def _fast_forwarded(self, head: str) -> MergeFact:
        """A fast-forward leaves no mark of where the base stood, so gate 6's commits must show which are its own."""
        pull = self.pull
        since = self._not(pull.base_commit)
        line = history.commits(self.repository, "--first-parent", "--reverse", head, *since)
        if pull.head == head or pull.head in line:
            newer = line[line.index(pull.head) + 1 :] if pull.head != head else []
            changed = history.paths_of_commits(self.repository, newer).union(pull.paths)
            return self._if_kept(MergeFact(head, _sorted(changed), head, "fast-forward"), head, pull.base_commit)
        if history.is_ancestor(self.repository, pull.head, head):
            return self.of(pull.head)
        # A rebase or an amend keeps a commit's author, date and subject.
        is_here = self.repository.commit_of(pull.head)
        seen = history.authorships(self.repository, pull.head, f"^{head}") if is_here else {}
        landed = history.authorships(self.repository, head, *since)
        first = next((index for index, commit in enumerate(line) if landed[commit] in seen.values()), None)
        if first is None:
            return self._not_its_own(head)
        changed = history.paths_of_commits(self.repository, line[first:])
        return self._if_kept(MergeFact(head, _sorted(changed), head, "fast-forward"), head, f"{line[first]}^")

    def _rewritten(self, head: str) -> MergeFact:
        """By a squash or a rebase: some run of commits on the base does exactly what merging the head there would."""
        fork = history.merge_base(self.repository, self.base, head)
        net = history.paths_between(self.repository, fork, head) if fork else set()
        if fork is None or not net:
            return MergeFact(head, note=NO_CHANGE)
        own = history.commits(self.repository, head, f"^{self.base}")
        changed = _sorted(history.paths_of_commits(self.repository, own) | net)
        fact = MergeFact(head, changed)
        for before, commit, length in self._spans(head, net, len(own)):
            merged = self._merge(before, head)
            strayed = history.paths_between(self.repository, merged.tree, commit)
            if merged.conflicts or not strayed <= net.intersection(merged.joined):
                continue
            # Entries that we would have joined, a person may have put in another order.
            if not strayed or Work(self.repository, fork, head).is_in(commit, strayed):
                fact = self._if_kept(MergeFact(head, changed, commit, _rewrite(length)), commit, before)
            if fact.commit:
                break
        return fact

    def _by_fingerprint(self) -> MergeFact:
        """With the branch's commits gone, the fingerprint that gate 6 recorded still proves a squash."""
        pull = self.pull
        fact = MergeFact(pull.head, pull.paths, note="the branch is gone, and no commit there makes its change")
        for before, commit, length in self._spans(pull.base_commit, set(pull.paths), pull.commits or 1):
            if pull.fingerprint and fingerprint(self.repository, before, commit) == pull.fingerprint:
                fact = self._if_kept(MergeFact(pull.head, pull.paths, commit, _rewrite(length)), commit, before)
            if fact.commit:
                break
        return fact

    def _if_kept(self, fact: MergeFact, tip: str, since: str | None, end: str | None = None) -> MergeFact:
        """The fact, if the work from `since` to `tip` was still there when it reached the base."""
        loss = self._loss(tip, end or entry_point(self.repository, self.base, tip), since)
        return replace(fact, commit=None, method=None, note=loss) if loss else fact

    def _loss(self, tip: str, end: str, since: str | None) -> str | None:
        return loss_on_the_way(self.repository, tip, end, [since], self.shared, self.pull.head)

    def _later_base(self, before: str, head: str) -> str:
        """After someone's `git pull`, the base's first parents skip commits that gate 6 saw on it."""
        seen = self.pull.base_commit
        if seen and history.is_ancestor(self.repository, seen, head):
            return before if history.is_ancestor(self.repository, seen, before) else seen
        return before

    def _spans(self, since: str | None, wanted: set[str], longest: int) -> Iterator[tuple[str, str, int]]:
        """Runs of base commits that change something, and only wanted paths: each as start, end and length."""
        if not wanted:
            return
        parent = history.first_parents(self.repository, "--reverse", "--topo-order", self.base, *self._not(since))
        touched = history.paths_by_commit(self.repository, parent)
        for commit in (each for each in parent if touched.get(each, set()) & wanted):
            starts = [parent[commit]]
            while len(starts) < longest and starts[-1] in parent:
                starts.append(parent[starts[-1]])
            # Longest first: a rebase's last commit alone would pass for a squash.
            for length, before in reversed(list(enumerate(starts, 1))):
                changed = touched[commit] if length == 1 else history.paths_between(self.repository, before, commit)
                if changed and changed <= wanted:
                    yield before, commit, length

    def _only_merged_the_base(self, head: str) -> bool:
        newer = (head, f"^{self.base}", f"^{self.pull.head}")
        if history.commits(self.repository, "--no-merges", *newer):
            return False
        return not history.paths_between(self.repository, self.base, self._merge(self.base, head).tree)

    def _not_its_own(self, head: str) -> MergeFact:
        """The branch points at other people's work, so only what gate 6 saw can count."""
        recorded = self.of_deleted_branch()
        return recorded if recorded.commit else MergeFact(head, note="it has no commits of its own any more")

    def _merge(self, base: str, head: str) -> Merged:
        return merge_commits(self.repository, base, head, self.shared)

    def _not(self, commit: str | None) -> list[str]:
        """The commit's exclusion for `rev-list`, if this clone has it."""
        return [f"^{commit}"] if commit and self.repository.commit_of(commit) else []


def _rewrite(commits: int) -> Literal["squash", "rebase"]:
    return "squash" if commits == 1 else "rebase"


def _sorted(changed: set[str]) -> tuple[str, ...]:
    return tuple(sorted(changed))
