"""The change that undoes a landed task, worked out from git objects, however the task was merged."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from gitledger.forge.diffs import ChangeFinder
from gitledger.forge.merged import fingerprint
from gitledger.format.models import MergeFact, Task
from gitledger.format.paths import index_of
from gitledger.git import changelogs, history
from gitledger.git.history import Entry
from gitledger.git.merges import Merged, merge_commits
from gitledger.git.repository import Repository
from gitledger.git.scratch import scratch_commit_with


class Inverse(NamedTuple):
    tree: str
    """The base's, without the task's work."""
    conflicts: tuple[str, ...]
    left: tuple[str, ...]
    """The changelogs that stay as they are, since later entries stand against the task's."""


def start_of(finder: ChangeFinder, task: Task) -> str | None:
    """The base as it was before the task's work. `None` if that work is the first commit."""
    assert task.pr and task.merge_commit
    repository, commit, pull = finder.repository, task.merge_commit, task.pr
    if task.diff and task.diff.tip == commit and task.diff.fork:
        return task.diff.fork
    parent = repository.commit_of(f"{commit}^1")
    if finder.branches.obtain(pull.head):
        change = finder.landed(replace(task, diff=None), MergeFact(pull.head, commit=commit))
        return change.fork if change else parent
    # The branch is gone, so it was squashed or rebased.
    earlier = history.commits(repository, "--first-parent", f"-{(pull.commits or 1) + 1}", commit)[1:]
    fitting = (start for start in earlier if fingerprint(repository, start, commit) == pull.fingerprint)
    return next(fitting, parent)


def inverse(repository: Repository, task: Task, start: str, base: str, shared: Sequence[str]) -> Inverse:
    """Undo on `base` what the task changed between `start` and its merge commit."""
    assert task.pr and task.merge_commit
    commit, changes = task.merge_commit, history.changes_between(repository, start, task.merge_commit)
    has_passed_gate_6 = task.pr.commits is not None
    if has_passed_gate_6:
        # After a fast-forward, others' commits can lie in between. Gate 7 let the task change only these paths.
        is_its_own = index_of([*task.files, *shared]).covers
        changes = {path: change for path, change in changes.items() if is_its_own(path)}
    entries = {path: old for path, (old, _) in changes.items()}
    merged = _put_back(repository, commit, entries, base)
    is_shared = index_of(shared).covers
    left = tuple(path for path in merged.conflicts if is_shared(path) and changelogs.is_prose(path))
    if left:
        merged = _put_back(repository, commit, _without(entries, left), base)
    return Inverse(merged.tree, merged.conflicts, left)


def _without(entries: Mapping[str, Entry | None], paths: Collection[str]) -> dict[str, Entry | None]:
    return {path: entry for path, entry in entries.items() if path not in paths}


def _put_back(repository: Repository, commit: str, entries: Mapping[str, Entry | None], base: str) -> Merged:
    """Give the commit's files these entries, and merge that into the base, as `git revert` does."""
    removed = [f"0 {'0' * len(commit)}\t{history.path_on_disk(path)}" for path in entries if entries[path] is None]
    restored = [f"{old.mode} {old.oid}\t{history.path_on_disk(path)}" for path, old in entries.items() if old]
    rows = os.fsencode("".join(f"{row}\0" for row in (*removed, *restored)))
    return merge_commits(repository, base, scratch_commit_with(repository, commit, rows))
