"""A branch's own work, and whether a later commit still has it. That the branch is an ancestor does not say."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache

from gitledger.git import history
from gitledger.git.history import Entry
from gitledger.git.merges import merge_commits
from gitledger.git.repository import Repository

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
