"""Proving from git objects alone that a branch's head is in the base."""

import hashlib
import re
from collections.abc import Iterator

from gitledger.git import history
from gitledger.git.repository import Repository
from gitledger.rules import paths
from gitledger.rules.facts import MergeFact
from gitledger.rules.models import PullRequest

_POSITION = re.compile(rb"^(@@ .*|index [0-9a-f]+\.\.[0-9a-f]+.*(?=\n--- ))$", re.MULTILINE)


def fingerprint(repository: Repository, old: str, new: str) -> str | None:
    """A digest of the lines that change, wherever they stand. Unlike a patch id, it minds white space."""
    options = ("-r", "-p", "-U0", "--no-renames", "--full-index", "--no-ext-diff", "--no-textconv")
    settings = ("-c", "core.quotePath=true", "-c", "diff.indentHeuristic=true")
    patch = repository.run(*settings, "diff-tree", *options, old, new).stdout
    return hashlib.sha256(_POSITION.sub(b"", patch)).hexdigest() if patch else None


class Landing:
    """How a task's pull request stands to the base branch's tip."""

    def __init__(self, repository: Repository, base: str, pull: PullRequest, locks: tuple[str, ...]) -> None:
        self.repository = repository
        self.base = base
        self.pull = pull
        self.locks = locks

    def of(self, head: str) -> MergeFact:
        if history.is_ancestor(self.repository, head, self.base):
            return self._of_ancestor(head)
        fact = self._of_rewritten(head)
        if head == self.pull.head or not self.repository.commit_of(self.pull.head):
            return fact
        # A newer commit that undoes part of the branch can make it look like a prefix of what was merged.
        earlier = self.of(self.pull.head).commit
        if earlier and not (fact.commit and history.is_ancestor(self.repository, earlier, fact.commit)):
            return MergeFact(
                head, fact.paths, note=f"it has commits newer than {self.pull.head[:12]}, which was merged"
            )
        return fact

    def of_lost_head(self) -> MergeFact:
        """With the branch's commits gone, the fingerprint that gate 6 recorded still proves a squash."""
        pull = self.pull
        since = pull.base_commit if pull.base_commit and self.repository.commit_of(pull.base_commit) else None
        for before, commit, length in self._spans(since, set(pull.paths), pull.commits or 1):
            if pull.fingerprint and fingerprint(self.repository, before, commit) == pull.fingerprint:
                return MergeFact(pull.head, pull.paths, commit, "squash" if length == 1 else "rebase")
        return MergeFact(pull.head, pull.paths, note="the branch is gone, and no commit there makes its change")

    def _of_ancestor(self, head: str) -> MergeFact:
        """By a merge commit or a fast-forward."""
        entry = self._entry_point(head)
        if entry != head:
            if not self._is_the_tasks(head, history.commits(self.repository, head, f"^{entry}^1")):
                return self._not_its_own(head)
            return MergeFact(
                head, _sorted(history.paths_of_branch(self.repository, f"{entry}^1", head)), entry, "merge"
            )
        if head == self.pull.head:
            return MergeFact(head, self.pull.paths, head, "fast-forward")
        # The branch moved after gate 6, and a fast-forward leaves no mark of where the base stood.
        line = history.commits(self.repository, "--first-parent", "--reverse", head, *self._not(self.pull.base_commit))
        if self.pull.head in line:
            own, recorded = line[line.index(self.pull.head) + 1 :], set(self.pull.paths)
        elif history.is_ancestor(self.repository, self.pull.head, head):
            return self._of_ancestor(self.pull.head)
        else:
            first = next((index for index, commit in enumerate(line) if self._touches_its_paths([commit])), None)
            if first is None:
                return self._not_its_own(head)
            own, recorded = line[first:], set()
        return MergeFact(head, _sorted(recorded | history.paths_of_commits(self.repository, own)), head, "fast-forward")

    def _of_rewritten(self, head: str) -> MergeFact:
        """By a squash or a rebase: some run of commits on the base does exactly what merging the head there would."""
        changed = _sorted(history.paths_of_branch(self.repository, self.base, head))
        fork = history.merge_base(self.repository, self.base, head)
        net = history.paths_between(self.repository, fork, head) if fork else set()
        length = len(history.commits(self.repository, head, f"^{self.base}"))
        for before, commit, span in self._spans(head, net, length):
            merged = history.merge_trees(self.repository, before, head)
            if not merged.conflicts and not history.paths_between(self.repository, merged.tree, commit):
                return MergeFact(head, changed, commit, "squash" if span == 1 else "rebase")
        return MergeFact(head, changed)

    def _spans(self, since: str | None, wanted: set[str], longest: int) -> Iterator[tuple[str, str, int]]:
        """Runs of base commits that change something, and only wanted paths: each as start, end and length."""
        if not wanted:
            return
        listing = self.repository.run(
            "rev-list", "--parents", "--reverse", "--topo-order", self.base, *self._not(since)
        )
        parent = {words[0]: words[1] for words in map(str.split, listing.text.splitlines()) if len(words) > 1}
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

    def _entry_point(self, head: str) -> str:
        """The merge commit that brought the head in; or the head itself, when it is on the base's own line."""
        descendants = self.repository.run("rev-list", "--parents", "--ancestry-path", f"{head}..{self.base}").text
        parent = {words[0]: words[1] for words in map(str.split, descendants.splitlines())}
        entry = self.base
        while entry != head and (parent[entry] == head or parent[entry] in parent):
            entry = parent[entry]
        return entry

    def _is_the_tasks(self, head: str, own: list[str]) -> bool:
        """A branch that was reset to someone else's commit is in the base too, without any work of its own."""
        return history.is_ancestor(self.repository, self.pull.head, head) or self._touches_its_paths(own)

    def _touches_its_paths(self, commits: list[str]) -> bool:
        ours = [path for path in self.pull.paths if any(paths.covers(lock, path) for lock in self.locks)]
        return not history.paths_of_commits(self.repository, commits).isdisjoint(ours or self.pull.paths)

    def _not_its_own(self, head: str) -> MergeFact:
        """The branch points at other people's work, so only what gate 6 saw can count."""
        recorded = self._of_rewritten(self.pull.head) if self.repository.commit_of(self.pull.head) else None
        return (
            recorded if recorded and recorded.commit else MergeFact(head, note="it has no commits of its own any more")
        )

    def _not(self, commit: str | None) -> list[str]:
        return [f"^{commit}"] if commit and self.repository.commit_of(commit) else []


def _sorted(changed: set[str]) -> tuple[str, ...]:
    return tuple(sorted(changed))
