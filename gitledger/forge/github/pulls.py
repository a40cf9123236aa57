"""Pull requests: finding or opening a task's, and reading what it changes and who approved it."""

from collections.abc import Sequence
from typing import Literal

from gitledger.errors import Refused, Unavailable
from gitledger.forge.batches import commit_that_merged
from gitledger.forge.branches import Branches
from gitledger.forge.chain import heads_before_updates
from gitledger.forge.github import pull_text
from gitledger.forge.github.changes import Changes, carries, mark, seen
from gitledger.forge.github.client import Call, Declined, Reply
from gitledger.forge.github.replies import File, Pull, ReviewReply, parse
from gitledger.forge.github.site import Site
from gitledger.forge.interface import PullClosed
from gitledger.forge.merged import NO_CHANGE, entry_point, loss_on_the_way
from gitledger.format.models import MergeFact, PullFact, PullRequest, Task
from gitledger.format.policy import Policy
from gitledger.format.times import seconds_of
from gitledger.git import history
from gitledger.system.backoff import Backoff
from gitledger.text import argument
from gitledger.tickets.ticket import Finding, Ticket

OPEN = "open-pull"
_MOST_FILES_LISTED = 3000
_VERDICTS = ("APPROVED", "CHANGES_REQUESTED", "REQUEST_CHANGES", "DISMISSED")


class Pulls:
    def __init__(self, changes: Changes, branches: Branches, policy: Policy) -> None:
        self.changes = changes
        self.site = changes.site
        self.branches = branches
        self.policy = policy

    def read(self, number: int, gate: int | None = None) -> Pull:
        pull = self.site.pull(number)
        if pull is None:
            message = f"{self.site.repo} has no pull request #{number}"
            raise Refused("no_pull_request", message, "git polaris pr TASK --create", gate=gate)
        return pull

    def with_paths(self, number: int, gate: int) -> tuple[Pull, tuple[str, ...]]:
        """The list of files names no head, so it counts only if the head is the same before and after."""
        before = self.read(number, gate)
        for _ in range(5):
            paths = self.paths(before, gate)
            after = before if before.merged else self.read(number, gate)
            if (after.head.sha, after.base.ref) == (before.head.sha, before.base.ref):
                return after, tuple(sorted(paths))
            before = after
        raise Unavailable(
            "contention", f"pull request #{number} keeps changing", "try again when the pushes have ended"
        )

    def await_push(self, task: Task, number: int) -> None:
        """For a moment after a push, a pull request still shows the head that was returned from review."""
        returned = task.returned and task.returned.pull.head
        for _ in Backoff(0.25).tries(6):
            if not returned or self.read(number, 6).head.sha != returned:
                return
            if self.branches.fetch(task.branch)[1] in (returned, None):
                return
        message = f"#{number} does not show the last push to {task.branch} yet"
        raise Unavailable("contention", message, f"git polaris pr {task.id}")

    def merge_fact(self, number: int, recorded: PullRequest | None) -> MergeFact:
        pull, paths = self.with_paths(number, 7)
        commit = pull.merge_commit_sha if pull.merged else None
        note = None
        if in_a_batch := self.batch_commit(pull.head.sha):
            paths, note = self._work_in_a_batch(pull.head.sha, in_a_batch)
            commit = None if note else in_a_batch
        elif pull.merged and not (commit and self.is_on(self.policy.base, commit)):
            commit, note = None, f"#{number} was merged into {pull.base.ref}, but its merge commit is not on the base"
        elif commit and (note := self._loss(pull, paths)):
            commit = None
        elif not pull.merged and pull.state == "closed":
            note = f"#{number} was closed without being merged"
        elif not pull.merged and pull.base.ref != self.policy.base:
            note = f"#{number} targets {pull.base.ref} now"
        elif not paths:
            note = NO_CHANGE
        reviewer = self._reviewer(pull) or self.recorded_reviewer(pull, recorded)
        return MergeFact(pull.head.sha, paths, commit, reviewed_by=reviewer, note=note)

    def batch_commit(self, head: str) -> str | None:
        """The commit that merged this head, if a batch brought it onto the base."""
        return commit_that_merged(self.branches.repository, self.branches.fetch()[0], head)

    def _work_in_a_batch(self, head: str, commit: str) -> tuple[tuple[str, ...], str | None]:
        """Its paths, and why they did not reach the base. A forge may list none once the base has the head."""
        repository, before = self.branches.repository, f"{commit}^1"
        base, _ = self.branches.fetch(deepen=bool(repository.shallow_commits()))
        fork = history.merge_base(repository, before, head) or before
        paths = tuple(sorted(history.paths_between(repository, fork, head)))
        entry = entry_point(repository, base, head)
        return paths, loss_on_the_way(repository, head, entry, [before], self.policy.shared_paths)

    def _loss(self, pull: Pull, paths: Sequence[str]) -> str | None:
        """A forge calls a pull request merged once the base has its head, whatever a pushed merge kept of it."""
        if not paths:
            return NO_CHANGE
        repository, head = self.branches.repository, pull.head.sha
        base, _ = self.branches.fetch()
        if not history.is_ancestor(repository, head, base):
            return None
        if self.branches.is_cut_short(base, pull.base.sha):
            base, _ = self.branches.fetch(deepen=True)
        entry = entry_point(repository, base, head)
        if entry == head:
            return None
        return loss_on_the_way(repository, head, entry, [pull.base.sha], self.policy.shared_paths)

    def is_on(self, branch: str, commit: str) -> bool:
        return self.site.commits_ahead(branch, commit) == 0

    def approvals(self, pull: Pull) -> dict[str, ReviewReply]:
        """By login in lower case: those, other than the author, whose last verdict approves this head's change."""
        reviews = self.site.pages(ReviewReply, f"/pulls/{pull.number}/reviews")
        last = {review.user.login.lower(): review for review in reviews if review.user and review.state in _VERDICTS}
        approving = {
            login: review
            for login, review in last.items()
            if review.state == "APPROVED"
            and not review.dismissed
            and not (pull.user and pull.user.login.lower() == login)
            and self.is_same_change(pull, review.commit_id)
        }
        forced_at = self.site.last_force_push(pull.number) if approving else None
        if forced_at is None:
            return approving
        return {login: each for login, each in approving.items() if each.submitted_at and each.submitted_at > forced_at}

    def recorded_reviewer(self, pull: Pull, recorded: PullRequest | None) -> str | None:
        """Whose `git polaris review` was of a head into which only the base has been merged since."""
        if recorded is None or recorded.reviewed_head in (None, pull.head.sha):
            return None
        return recorded.reviewed_by if self.is_same_change(pull, recorded.reviewed_head) else None

    def is_same_change(self, pull: Pull, reviewed: str | None) -> bool:
        head = pull.head.sha
        return reviewed == head or reviewed in heads_before_updates(self.branches, self.policy, pull.head.ref, head)

    def _reviewer(self, pull: Pull) -> str | None:
        for login, review in self.approvals(pull).items():
            if login in self.policy.approver_logins or self.site.review_counts(review, login):
                return f"@{login}"
        return None

    def find(self, task: Task) -> Pull | None:
        """The open pull request from the task's branch; else the latest that is not some earlier task's."""
        assert task.branch
        if found := self.site.pulls_from(task.branch, "open"):
            return min(found, key=lambda pull: pull.base.ref != self.policy.base)
        began = int(seconds_of(task.created_at))
        closed = self.site.pulls_from(task.branch, "closed")
        return next((pull for pull in closed if not pull.merged_at or pull.merged_at.timestamp() >= began), None)

    def find_or_open(self, task: Task, checks: Sequence[str] = (), summary: str | None = None) -> int:
        with self.changes.turn(f"pull-{task.id}") as turn:
            if (found := self.find(task)) and self._serves(found, task):
                return found.number
            if found and _was_closed_on(task, found):
                raise PullClosed(pull_fact(self.read(found.number, 6)))
            self._require_commits(task)
            account = pull_text.body(task, self.branches, checks, summary)
            try:
                ticket = self.changes.send(
                    turn, OPEN, f"opening a pull request for {task.id}", {"branch": task.branch},
                    lambda operation: self._opening(task, account, operation), _opened,
                )  # fmt: skip
            except Declined as error:
                if error.reply.status not in (409, 422):
                    raise
                if (found := self.find(task)) and found.state == "open":
                    return found.number
                raise Refused("pull_declined", error.message, f"git polaris pr {task.id} --create", gate=6) from None
            return int(ticket.result["number"])

    def _serves(self, pull: Pull, task: Task) -> bool:
        """A merged pull request does, unless the branch has gone on since."""
        if pull.state == "open" or not pull.merged_at:
            return pull.state == "open"
        return not self.site.commits_ahead(self.read(pull.number).head.sha, task.branch or "")

    def _require_commits(self, task: Task) -> None:
        branch, base = task.branch or "", self.policy.base
        ahead = self.site.commits_ahead(base, branch)
        if ahead is None:
            message = f"{self.site.repo} has no branch {branch} that shares history with {base}"
            raise Refused("not_pushed", message, f"git push {self.branches.remote.label} {argument(branch)}", gate=6)
        if ahead == 0:
            hint = f"commit to {branch}, then git polaris pr {task.id} --create"
            raise Refused("no_commits", f"{branch} has no commits of its own: {base} has them all", hint, gate=6)

    def _opening(self, task: Task, account: str, operation: str) -> Call:
        body = f"{mark(operation)}\nCloses #{task.issue}.\n\n{account}\n\nPolaris-Task: {task.id}\n"
        fields = {"title": pull_text.title(task), "head": task.branch, "base": self.policy.base}
        return self.site.call("POST", "/pulls", {**fields, "body": body})

    def paths(self, pull: Pull, gate: int) -> set[str]:
        files = list(self.site.pages(File, f"/pulls/{pull.number}/files"))
        paths = {file.filename for file in files}
        paths |= {file.previous_filename for file in files if file.previous_filename and file.status != "copied"}
        # JSON cannot carry every name, so a forge quotes or mangles some. Git has them as they are.
        if unsure := {path for path in paths if "\\" in path or "\ufffd" in path}:
            return (paths - unsure) | self._paths_from_git(pull, gate)
        if len(files) < (pull.changed_files or 0) or len(files) == _MOST_FILES_LISTED:
            paths |= self._paths_from_git(pull, gate)
        return paths

    def _paths_from_git(self, pull: Pull, gate: int) -> set[str]:
        repository, head = self.branches.repository, pull.head.sha
        base, _ = self.branches.fetch(pull.head.ref, deepen=bool(repository.shallow_commits()))
        # After a merge commit the base has the head, so the change is measured from where the base stood before.
        base = pull.base.sha if pull.merged else base
        fork = self.branches.obtain(head) and self.branches.obtain(base) and history.merge_base(repository, base, head)
        if not fork or fork == head:
            message = f"the forge lists only some files of #{pull.number}, and git cannot supply the rest"
            raise Refused("too_many_files", message, "split it into smaller pull requests", gate=gate)
        return history.paths_between(repository, fork, head)


def _was_closed_on(task: Task, pull: Pull) -> bool:
    """Whether this task's own pull request was closed unmerged, and the task has not been parked for that yet."""
    if pull.merged_at or pull.number == task.closed_pull:
        return False
    is_recorded = task.latest_pull is not None and task.latest_pull.number == pull.number
    return is_recorded or f"Polaris-Task: {task.id}" in (pull.body or "").splitlines()


def pull_fact(pull: Pull, paths: tuple[str, ...] = ()) -> PullFact:
    state: Literal["open", "closed", "merged"] = "merged" if pull.merged else pull.state
    return PullFact(
        pull.head.ref, pull.base.ref, pull.head.sha, pull.commits or 0, state, pull.from_fork, paths,
        pull.number, pull.html_url,
    )  # fmt: skip


def search_open(site: Site, ticket: Ticket) -> Finding | None:
    for state in ("open", "closed"):
        for pull in site.pulls_from(ticket.intent["branch"], state):
            if carries(pull.body, f"operation:{ticket.id}"):
                return _found(pull)
    return None


def _opened(reply: Reply) -> Finding | None:
    return _found(parse(Pull, reply.data))


def _found(pull: Pull) -> Finding | None:
    return seen(pull, f"it is {pull.html_url}", {"number": pull.number})
