"""What a forge saw. A forge only reports; the gates judge, and the event keeps the fact as its evidence."""

from typing import Literal

from gitledger.format.models import ChecksFact as ChecksFact
from gitledger.format.models import Diff
from gitledger.format.record import Record, record
from gitledger.format.versions import since


@record
class IssueFact(Record):
    number: int
    state: Literal["open", "closed", "missing", "deleted", "transferred", "pull_request"]
    url: str | None = None


@record
class PullFact(Record):
    branch: str
    base: str
    head: str
    commits: int
    """How many commits the head has that the base lacks."""
    state: Literal["open", "closed", "merged"] = "open"
    from_fork: bool = False
    paths: tuple[str, ...] = ()
    number: int | None = None
    url: str | None = None
    base_commit: str | None = None
    fingerprint: str | None = None
    diff: Diff | None = since(2, default=None)


@record
class MergeFact(Record):
    head: str
    """The head that was merged; or, with no `commit`, the one that waits to be."""
    paths: tuple[str, ...] = ()
    commit: str | None = None
    """The commit on the base branch that brought the head in."""
    method: Literal["merge", "fast-forward", "squash", "rebase"] | None = None
    reviewed_by: str | None = None
    """Someone other than the author who approved this very head on the forge."""
    note: str | None = None
    """Why it does not count as merged."""
    diff: Diff | None = since(2, default=None)


@record
class ClosingFact(Record):
    issue_closed: bool
    comment_url: str | None = None


@record
class Proof(Record):
    """That a listed person stands behind an event."""

    kind: Literal["ssh", "forge"]
    by: str
    """The public key, or the login."""
    value: str
    """The signature, or the comment's URL."""
