"""What every forge answers. A forge reports facts and performs changes; only the gates judge."""

from typing import NamedTuple, Protocol

from gitledger.format.facts import ClosingFact, IssueFact, MergeFact, Proof, PullFact
from gitledger.format.models import Task
from gitledger.tickets.ticket import Finding, Ticket


class Issue(NamedTuple):
    fact: IssueFact
    title: str
    body: str


class Forge(Protocol):
    """Any method raises `Failed` when the forge cannot be asked. That is never a fact."""

    keeps_issues: bool
    """Whether issues live on the forge, so that gate 8 has something to do there."""

    def issue(self, number: int) -> Issue | None:
        """`None` where the ledger itself is the issue tracker."""

    def pull_request(self, task: Task, number: int | None, create: bool) -> PullFact:
        """The numbered pull request, else the one from the task's branch. Refuses at gate 6 when there is none."""

    def merge_status(self, task: Task) -> MergeFact:
        """Whether the pull request's current head is on the base branch, and what it changes."""

    def integrate(self, task: Task, head: str) -> None:
        """Merge exactly this head. Having returned proves nothing: ask `merge_status`."""

    def close_issue(self, task: Task) -> ClosingFact:
        """Close the issue and leave the audit comment, where that is not yet done."""

    def confirmation(self, issue: int, digest: str) -> Proof | None:
        """A listed person's comment on the issue that approves the digest."""

    def look(self, ticket: Ticket) -> Finding:
        """What became of one of this forge's changes."""
