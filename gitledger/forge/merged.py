"""Telling from git objects alone whether a branch is merged, and whether the merge kept its work."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Literal

from gitledger.errors import Refused
from gitledger.format import paths
from gitledger.format.models import MergeFact, PullFact, PullRequest, Task
from gitledger.format.policy import Policy
from gitledger.format.times import seconds_of
from gitledger.git import history
from gitledger.git.history import Entry
from gitledger.git.merges import Merged, merge_commits
from gitledger.git.repository import Repository

# A branch's own work, and whether a later commit still has it. That the branch is an ancestor does not say.

NO_CHANGE = "it changes nothing of its own"


class Work:
    """The change from `fork` to `head`."""

    def __init__(self, repository: Repository, fork: str, head: str) -> None:
        self.repository = repository
        self.head = head
        self.changes = history.changes_between(repository, fork, head)
        self._since_head = cache(lambda commit: history.changes_between(repository, head, commit))
        self._lines = cache(self._read_lines)

    def is_in(self, commit: str, paths: Iterable[str]) -> bool:
        """Whether the commit has the whole change to these paths."""
        return all(self._has(self._entry(commit, path), *self.changes[path]) for path in paths)

    def is_undone_in(self, commit: str, paths: Iterable[str]) -> bool:
        """Whether the commit has these paths as if the change had never been made."""
        return all(self._has(self._entry(commit, path), *self.changes[path][::-1]) for path in paths)

    def loss(self, end: str, shared: Sequence[str]) -> str | None:
        """Why the work did not reach `end`, a descendant of the head. An ordinary commit on the way may edit it."""
        if not self.changes:
            return NO_CHANGE
        if self.is_in(end, self.changes):
            return None
        way = history.descendants(self.repository, self.head, end)
        losses: dict[str, str | None] = {self.head: None}
        for commit, parents in way.items():
            losses[commit] = self._loss_at(commit, parents, losses, shared)
        before = way[end][0]
        is_direct = len(way) == 1
        if losses[end] or is_direct or before in losses:
            return losses[end]
        if history.paths_between(self.repository, before, end).isdisjoint(self.changes):
            return f"its changes were undone before {end[:12]} brought it in"
        return None

    def _loss_at(
        self, commit: str, parents: list[str], losses: dict[str, str | None], shared: Sequence[str]
    ) -> str | None:
        keepers = [parent for parent in parents if parent in losses and not losses[parent]]
        if keepers == parents or self.is_in(commit, self.changes):
            return None
        if not keepers:
            return next(losses[parent] for parent in parents if parent in losses)
        for other in (parent for parent in parents if parent not in keepers):
            if dropped := self._dropped(commit, keepers[0], other, other in losses, shared):
                return f"the merge {commit[:12]} discarded its changes to {', '.join(dropped[:5])}"
        return None

    def _dropped(self, merge: str, keeper: str, other: str, has_lost_it: bool, shared: Sequence[str]) -> list[str]:
        """The paths in which the merge took the other side instead of the work."""
        due, conflicts = keeper, set[str]()
        # Git itself drops the work when the other side has merged it before, and thrown it away.
        if not has_lost_it and history.merge_base(self.repository, other, keeper):
            merged = merge_commits(self.repository, other, keeper, shared)
            due, conflicts = merged.tree, set(merged.conflicts)
        strayed = history.paths_between(self.repository, due, merge) | conflicts
        dropped = [path for path in strayed & self.changes.keys() if self._drops(path, merge, due, other)]
        # Where the other side renamed a file, the work was due under the new name.
        if any(self._entry(due, path) is None and new for path, (_, new) in self.changes.items()):
            renamed = (path for path in strayed - self.changes.keys() if self._entry(keeper, path) is None)
            dropped += [path for path in renamed if self._entry(merge, path) == self._entry(other, path)]
        return sorted(dropped)

    def _drops(self, path: str, merge: str, due: str, other: str) -> bool:
        if self.is_in(merge, [path]):
            return False
        if self._entry(merge, path) == self._entry(other, path):
            return True
        made, wanted, theirs = (self._lines(self._entry(each, path)) for each in (merge, due, other))
        if made.keys() - wanted.keys() - theirs.keys():
            # Lines that neither side had: someone combined the two by hand.
            return False
        old, new = map(self._lines, self.changes[path])
        return bool((new - old) & (wanted - made) or (old - new) & (made - wanted))

    def _has(self, found: Entry | None, old: Entry | None, new: Entry | None) -> bool:
        if found in (new, old) or found is None or new is None:
            return found == new
        if old and old.mode != new.mode and found.mode != new.mode:
            return False
        here, before, after = map(self._lines, (found, old, new))
        if before == after:
            return old is not None and old.oid == new.oid
        has_added = all(here[line] >= after[line] for line in after - before)
        return has_added and all(here[line] <= after[line] for line in before - after)

    def _entry(self, commit: str, path: str) -> Entry | None:
        """`None` also for a path outside the work that is as the head has it."""
        _, entry = self._since_head(commit).get(path) or self.changes.get(path) or (None, None)
        return entry

    def _read_lines(self, entry: Entry | None) -> Counter[bytes]:
        if entry is None:
            return Counter()
        if entry.mode == "160000":
            return Counter([entry.oid.encode()])
        content = self.repository.run("cat-file", "blob", entry.oid).stdout
        return Counter([content] if b"\0" in content else filter(bytes.strip, content.splitlines()))


def loss_on_the_way(
    repository: Repository, head: str, end: str, since: Iterable[str | None], shared: Sequence[str], seen: str = ""
) -> str | None:
    """Why the head's own work is not in `end`, or `None` if it is.

    What is not its own is told by `since`, commits that the base has had, and by each side that met the branch after
    `seen`, an earlier head.
    """
    start = seen if seen and history.is_ancestor(repository, seen, head) else head
    way = history.descendants(repository, start, end)
    others = {parent for parents in way.values() for parent in parents} - {start, *way}
    known = filter(None, (repository.commit_of(commit) for commit in since if commit))
    others.update(commit for commit in known if not history.is_ancestor(repository, head, commit))
    fork = history.merge_base(repository, head, *sorted(others)) if others else None
    return Work(repository, fork or f"{head}^", head).loss(end, shared)


# Proving from git objects alone that a branch's head is in the base.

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
    parent = {commit: parents[0] for commit, parents in history.descendants(repository, head, base).items()}
    entry = base
    while entry != head and (parent[entry] == head or parent[entry] in parent):
        entry = parent[entry]
    return entry


def empty_squash_trailer(head: str) -> str:
    """A squash changes nothing if the base has the work already. Only this line ties it to the branch."""
    return f"Polaris-Squashed: {head}"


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


class MergeFinder:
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
            if not strayed and not history.paths_between(self.repository, before, commit):
                if empty_squash_trailer(head) in history.messages(self.repository, "-1", commit)[commit]:
                    return MergeFact(head, changed, commit, "squash")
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
        """Runs of base commits that change only wanted paths, as start, end and length. Empty commits come last."""
        if not wanted or (since and history.is_ancestor(self.repository, self.base, since)):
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
        for commit in parent:
            if commit not in touched:
                yield parent[commit], commit, 1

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


# A branch as a pull request, described from git objects alone.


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
