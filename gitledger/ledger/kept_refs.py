"""Where snapshots of unfinished work are, and reading them. The runner makes them."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from gitledger.format.models import Task
from gitledger.git import history
from gitledger.git.repository import Repository
from gitledger.ledger.location import LedgerLocation

UNFINISHED = "Polaris-Turn: unfinished"
_FENCE = re.compile(r"^Polaris-Fence: (\d{1,15})$", re.MULTILINE)


class Work(NamedTuple):
    """What a snapshot holds."""

    commit: str
    tree: str
    parent: str
    merging: str | None
    """The base's commit, if a merge of it was under way."""
    fence: int
    turn_finished: bool


def remote_prefix(location: LedgerLocation, task: str = "") -> str:
    """With no task, of all tasks."""
    return f"{location.heartbeats.removesuffix('heartbeats/')}kept/{task}"


def local_prefix(location: LedgerLocation, task: str = "") -> str:
    """With `-` after it, a copy of the remote's ref. With `/`, a snapshot that was made here."""
    return f"{location.seen}/kept/{task}"


def fetch(location: LedgerLocation, task: str) -> None:
    location.arbiter.fetch([f"+{remote_prefix(location, task)}-*:{local_prefix(location, task)}-*"])


def newest(repository: Repository, found: Iterable[Work], task: Task, tip: str | None) -> Work | None:
    """Of those that go on from `tip`, the task's branch, and were made since it was last started afresh."""
    recent = (each for each in found if each.fence > task.restarted_at)
    usable = (each for each in recent if tip is None or history.is_ancestor(repository, tip, each.parent))
    return max(usable, key=lambda each: each.fence, default=None)


def read(repository: Repository, commit: str) -> Work:
    """With no trailer its fence is 0."""
    shown = repository.run("rev-list", "--max-count=1", "--no-commit-header", "--format=%T %P%n%B", commit, "--").text
    first_line, _, message = shown.partition("\n")
    tree, *parents = first_line.split()
    fence = _FENCE.search(message)
    return Work(
        commit=commit,
        tree=tree,
        parent=parents[0] if parents else commit,
        merging=parents[1] if len(parents) > 1 else None,
        fence=int(fence[1]) if fence else 0,
        turn_finished=UNFINISHED not in message,
    )
