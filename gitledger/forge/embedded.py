"""The `git` forge, which needs only the remote.

The ledger is the issue tracker, a pull request is a pushed branch that is ahead of the base, and a merge is proven
from git objects.
"""

from collections.abc import Iterable, Sequence
from typing import Literal

from gitledger.errors import InputError, Refused
from gitledger.forge import chain
from gitledger.forge.branches import Branches
from gitledger.forge.chain import conflict_notes
from gitledger.forge.interface import Feedback, Issue, Mirror, Remark, Standing, no_issues
from gitledger.forge.merged import MergeFinder, branch_as_pull
from gitledger.format.events import Action, Event
from gitledger.format.models import ClosingFact, MergeFact, Proof, PullFact, Task
from gitledger.format.policy import Policy
from gitledger.format.state import State
from gitledger.git.remote import Remote
from gitledger.text import argument
from gitledger.tickets import effects
from gitledger.tickets.store import Tickets
from gitledger.tickets.ticket import Finding, Ticket


class GitForge:
    def __init__(self, remote: Remote, tickets: Tickets, policy: Policy) -> None:
        self.remote = remote
        self.repository = remote.repository
        self.tickets = tickets
        self.policy = policy
        self.branches = Branches(remote, policy.base)

    def issue(self, number: int) -> Issue | None:
        return None

    def create_issue(self, title: str, body: str) -> Issue:
        raise no_issues("opening an issue", self.policy.forge)

    def may_instruct(self, login: str) -> bool:
        return False

    def labelled(self, label: str) -> list[Issue]:
        return []

    def survey(self, wanted: Iterable[int], since: float | None) -> dict[int, Issue]:
        return {}

    def dependencies(self, issue: Issue) -> list[int]:
        return []

    def is_closed(self, number: int) -> bool:
        return False

    def comment(self, issue: int, text: str, once: str) -> str:
        raise no_issues("a comment", self.policy.forge)

    def replies(self, issue: int, once: str) -> list[Remark] | None:
        return None

    def confirmation(self, issue: int, digest: str) -> Proof | None:
        return None

    def close_issue(self, task: Task) -> ClosingFact:
        return ClosingFact(issue_closed=True)

    def reopen_issue(self, number: int) -> None:
        return None

    def mirrors(self) -> list[Mirror]:
        return []

    def open_pull(self, task: Task, checks: Sequence[str] = (), summary: str | None = None) -> str | None:
        return None

    def close_pull(self, task: Task, why: str | None = None) -> None:
        return None

    def pull_request(self, task: Task, number: int | None, create: bool) -> PullFact:
        assert task.branch
        if number is not None:
            raise InputError("bad_pull", "on the git forge a pull request has no number", f"git polaris pr {task.id}")
        base, head = self.branches.fetch(task.branch)
        if head is None:
            message = f"{self.remote.label} has no branch {task.branch}"
            is_here = self.repository.commit_of(f"refs/heads/{task.branch}")
            hint = f"git push {self.remote.label} " if is_here else "commit your work after git switch -c "
            raise Refused("not_pushed", message, hint + argument(task.branch), gate=6)
        return branch_as_pull(self.repository, self.policy, task, base, head)

    def recorded_pull(self, task: Task) -> PullFact:
        assert task.pr and task.branch
        merge = self.merge_status(task)
        state: Literal["merged", "open"] = "merged" if merge.commit else "open"
        return PullFact(task.branch, self.policy.base, merge.head, task.pr.commits or 0, state)

    def feedback(self, task: Task) -> Feedback:
        merge = self.merge_status(task)
        if merge.commit:
            return Feedback(merge.head)
        return Feedback(merge.head, tuple(conflict_notes(self.branches, self.policy, task, merge.head)))

    def standings(self, tasks: Sequence[Task]) -> dict[str, Standing] | None:
        return None

    def merge_methods(self) -> tuple[str, ...]:
        return self.policy.forge_traits.merge_methods

    def merged_pull(self, task: Task) -> int | None:
        return None

    def merge_status(self, task: Task) -> MergeFact:
        assert task.pr and task.branch
        for ticket in self.tickets.open(chain.BASE_TARGET):
            with effects.target_lock(self.tickets, ticket.target):
                effects.settle(self.tickets, ticket, self.look)
        base, head = self.branches.fetch(task.branch)
        if self.branches.is_cut_short(base, task.pr.head):
            base, head = self.branches.fetch(task.branch, deepen=True)
        landing = MergeFinder(self.repository, base, task.pr, task.files, self.policy.shared_paths)
        self.branches.obtain(task.pr.head)
        if head:
            return landing.of(head)
        fact = landing.of_deleted_branch()
        # The branch may have grown after gate 6 and before it was squashed and deleted; this clone may know how.
        for ref in (f"refs/remotes/{self.remote.name}/{task.branch}", f"refs/heads/{task.branch}"):
            local = self.repository.commit_of(ref)
            if local and local not in (task.pr.head, fact.head) and (later := landing.of(local)).commit:
                return later
        return fact

    def is_queued(self, task: Task) -> bool:
        return False

    def objections(self, event: Event[Action], state: State) -> list[str]:
        """It keeps no records but git's own."""
        return []

    def look(self, ticket: Ticket) -> Finding:
        return effects.look_at_push(self.repository, ticket)
