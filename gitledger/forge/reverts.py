"""Finding, from git objects alone, the commits of the base branch that were reverted and still are."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gitledger.forge.merged import Work, entry_point, tasks_named_by
from gitledger.format.models import Task
from gitledger.format.paths import index_of
from gitledger.git import history
from gitledger.git.repository import Repository

_NAMED = re.compile(r"This reverts\s+commit\s+([0-9a-f]{7,64})\b")


class Revert(NamedTuple):
    commit: str
    undone: str


def standing_reverts(repository: Repository, base: str, since: float | None, shared: Sequence[str]) -> list[Revert]:
    """Those made since then, newest first. One counts if its message says so, or if it is a commit's exact inverse."""
    recent = [base] if since is None else [f"--max-age={int(since)}", base]
    messages = history.messages(repository, "--topo-order", *recent)
    inverses = _inverses(repository, history.first_parents(repository, "--first-parent", *recent), shared)
    found: list[Revert] = []
    for commit, message in messages.items():
        if any(commit == each.undone for each in found):
            continue
        named = filter(None, map(repository.commit_of, _NAMED.findall(message)))
        undone = [each for each in named if history.is_ancestor(repository, each, commit)]
        found += [Revert(commit, each) for each in dict.fromkeys([*undone, *inverses.get(commit, [])])]
    return [each for each in found if not _is_back(repository, each.undone, base, shared)]


def reverted_tasks(repository: Repository, base: str, revert: Revert, merged: Sequence[Task]) -> list[Task]:
    """Those whose work it undoes, after that work had landed. One commit can hold the work of several."""
    tasks = [task for task in merged if task.merge_commit == revert.undone]
    if not tasks:
        entry = entry_point(repository, base, revert.undone)
        tasks = [task for task in merged if task.merge_commit == entry]
    if not tasks:
        # After a rebase or a fast-forward, only a task's last commit is on record.
        named = tasks_named_by(repository, revert.undone)
        tasks = [task for task in merged if task.id in named]
    return [task for task in tasks if not history.is_ancestor(repository, revert.commit, str(task.merge_commit))]


def _inverses(repository: Repository, parents: Mapping[str, str], shared: Sequence[str]) -> dict[str, list[str]]:
    """Each commit that undoes an earlier one line for line, with that one. `parents` is newest first."""
    is_shared = index_of(shared).covers
    touched = history.paths_by_commit(repository, parents)
    own = {commit: frozenset(path for path in paths if not is_shared(path)) for commit, paths in touched.items()}
    times = Counter(own.values())
    alike = [commit for commit, paths in own.items() if paths and times[paths] > 1]
    if not alike:
        return {}
    left_out = {path for commit in alike for path in touched[commit] - own[commit]}
    forwards = dict(_patch_ids(repository, {commit: parents[commit] for commit in alike}, left_out))
    backwards = dict(_patch_ids(repository, {parents[commit]: commit for commit in alike}, left_out))
    latest: dict[str, str] = {}
    found = {}
    for commit in reversed(alike):
        if undone := latest.get(backwards.get(parents[commit], "")):
            found[commit] = [undone]
        if commit in forwards:
            latest[forwards[commit]] = commit
    return found


def _patch_ids(repository: Repository, parents: Mapping[str, str], left_out: set[str]) -> Iterator[tuple[str, str]]:
    pairs = "".join(f"{commit} {parent}\n" for commit, parent in parents.items())
    options = ("--stdin", "-p", "-U0", "--full-index", "--no-ext-diff", "--no-textconv")
    excluded = [f":(top,literal,exclude){history.path_on_disk(path)}" for path in left_out]
    patches = repository.run(*history.DIFF_TREE, *options, "--", *excluded, stdin=pairs.encode()).stdout
    for line in repository.run("patch-id", "--stable", stdin=patches).text.splitlines():
        patch_id, commit = line.split()
        yield commit, patch_id


def is_undone(repository: Repository, commit: str, base: str, shared: Sequence[str]) -> bool:
    """Whether the base is as if the commit had never been made. It must have a parent."""
    work = Work(repository, f"{commit}^", commit)
    return bool(work.changes) and work.is_undone_in(base, _own_paths(work, shared))


def _own_paths(work: Work, shared: Sequence[str]) -> list[str]:
    is_shared = index_of(shared).covers
    return [path for path in work.changes if not is_shared(path)] or list(work.changes)


def _is_back(repository: Repository, commit: str, base: str, shared: Sequence[str]) -> bool:
    parent = repository.commit_of(f"{commit}^")
    if parent is None:
        return True
    work = Work(repository, parent, commit)
    return work.is_in(base, _own_paths(work, shared))
