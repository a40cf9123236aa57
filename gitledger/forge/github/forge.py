"""The `Forge` protocol, answered by the API."""

import time
from collections.abc import Iterable
from dataclasses import replace

from gitledger.errors import Refused
from gitledger.forge.branches import Branches
from gitledger.forge.github import access, comments, issues, labels, merging, projects, pulls, replies
from gitledger.forge.github.changes import Changes, Search
from gitledger.forge.github.client import client_for
from gitledger.forge.github.gitea import GiteaSite
from gitledger.forge.github.site import Site
from gitledger.forge.interface import Issue
from gitledger.format.facts import ClosingFact, MergeFact, Proof, PullFact
from gitledger.format.models import Task
from gitledger.format.policy import Policy
from gitledger.git.remote import Remote, seconds_setting
from gitledger.tickets.store import Tickets
from gitledger.tickets.ticket import Finding, Ticket

_SEARCHES: dict[str, Search] = {
    pulls.OPEN: pulls.search_open,
    merging.MERGE: merging.search_merge,
    merging.ENQUEUE: merging.search_merge,
    issues.CLOSE: issues.search_close,
    comments.POST: comments.search_post,
    comments.WITHDRAW: comments.search_withdraw,
    labels.ADD: labels.search_add,
    labels.REMOVE: labels.search_remove,
    labels.CREATE: labels.search_create,
    projects.ADD: projects.search_add,
    projects.SET: projects.search_set,
}
# GitHub ends a request after ten seconds.
_SETTLE_SECONDS = 30


class GitHubForge:
    keeps_issues = True

    def __init__(self, remote: Remote, tickets: Tickets, policy: Policy) -> None:
        url = access.trusted_api_url(remote, policy)
        client = client_for(url, access.token_for(url), remote.timeout)
        self.policy = policy
        self.site = (GiteaSite if access.is_gitea(url) else Site)(client, policy.repo or "")
        settle_seconds = seconds_setting(remote.repository, "settle", _SETTLE_SECONDS)
        self.changes = Changes(self.site, tickets, _SEARCHES, settle_seconds)
        self.pulls = pulls.Pulls(self.changes, Branches(remote, policy.base), policy)

    def issue(self, number: int) -> Issue:
        fact, issue = issues.read(self.site, number)
        return Issue(fact, issue.title, issue.body or "") if issue else Issue(fact, "", "")

    def pull_request(self, task: Task, number: int | None, create: bool) -> PullFact:
        if number is None and create:
            number = self.pulls.find_or_open(task)
        elif number is None and (found := self.pulls.find(task)):
            number = found.number
        elif number is None:
            message = f"{self.site.repo} has no pull request from {task.branch}"
            raise Refused("no_pull_request", message, f"git polaris pr {task.id} --create", gate=6)
        return pulls.pull_fact(*self.pulls.with_paths(number, 6))

    def merge_status(self, task: Task) -> MergeFact:
        with self.changes.turn(merging.target(task)) as turn:
            fact = self.pulls.merge_fact(pull_number(task))
        is_queued = fact.commit is None and any(ticket.state == "ADMITTED" for ticket in turn.unsettled)
        return replace(fact, note=merging.QUEUED.evidence) if is_queued else fact

    def integrate(self, task: Task, head: str) -> None:
        merging.Merger(self.pulls, task, head).merge()

    def close_issue(self, task: Task) -> ClosingFact:
        return issues.close(self.changes, task)

    def confirmation(self, issue: int, digest: str) -> Proof | None:
        for login, comment in comments.approvals(comments.on_issue(self.site, issue), digest):
            if login.lower() in self.policy.approver_logins:
                return Proof("forge", login, comment.html_url)
        return None

    def look(self, ticket: Ticket) -> Finding:
        return self.changes.look(ticket)

    def comment(self, issue: int, text: str, once: str) -> str:
        return comments.post(self.changes, issue, text, once)

    def labelled(self, label: str) -> list[replies.Issue]:
        return issues.labelled(self.site, label)

    def is_closed(self, number: int) -> bool:
        """Of an issue, wherever it has moved, or of a pull request."""
        issue = issues.read(self.site, number).issue
        return issue is not None and issue.state == "closed"

    def recorded_pull(self, task: Task) -> PullFact:
        """How the task's pull request stands, without its paths."""
        return pulls.pull_fact(self.pulls.read(pull_number(task)))

    def survey(self, wanted: Iterable[int], since: float | None) -> dict[int, issues.Sighting]:
        """The wanted issues, every open one, and the closed ones touched since then: a call for each hundred."""
        recent = {} if since is None else {"since": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(since))}
        found = [*issues.listed(self.site, state="open"), *issues.listed(self.site, state="closed", **recent)]
        seen = {issue.number: issues.sighting(issue) for issue in found}
        return seen | {number: issues.read(self.site, number) for number in wanted if number not in seen}

    def mirrors(self) -> list[labels.Labels | projects.Project]:
        project, field = self.policy.project, self.policy.project_field
        return [
            *([labels.Labels(self.changes)] if self.policy.mirror_labels else []),
            *([projects.Project(self.changes, project, field)] if project else []),
        ]


def pull_number(task: Task) -> int:
    if task.pr is None or task.pr.number is None:
        message = f"{task.id} went into review on the git forge, so it has no pull request here"
        raise Refused("no_pull_request", message, f"git polaris pr {task.id} --create", gate=6)
    return task.pr.number
