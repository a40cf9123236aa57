"""Where snapshots of unfinished work are, and reading them. The runner makes them."""

import re
from typing import NamedTuple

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


def remote_prefix(location: LedgerLocation, task: str) -> str:
    return f"{location.heartbeats.removesuffix('heartbeats/')}kept/{task}"


def local_prefix(location: LedgerLocation, task: str) -> str:
    """With `-` after it, a copy of the remote's ref. With `/`, a snapshot that was made here."""
    return f"{location.seen}/kept/{task}"


def fetch(location: LedgerLocation, task: str) -> None:
    location.arbiter.fetch([f"+{remote_prefix(location, task)}-*:{local_prefix(location, task)}-*"])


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
