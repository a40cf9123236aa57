"""The `Forge` protocol, answered by the API."""

import re
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial

from gitledger.errors import Refused
from gitledger.forge.branches import Branches
from gitledger.forge.github import batches, ci, conversation, issues, merging, mirror, pulls, readiness
from gitledger.forge.github.changes import Changes, Search
from gitledger.forge.github.checks import feedback_on, may_instruct
from gitledger.forge.github.client import client_for, is_gitea, token_for, trusted_api_url
from gitledger.forge.github.conversation import Conversation
from gitledger.forge.github.gitea import GiteaSite
from gitledger.forge.github.pulls import Pulls
from gitledger.forge.github.rules import BaseRules
from gitledger.forge.github.site import Site
from gitledger.forge.interface import Feedback, Heard, Issue, Mirror, Remark, Standing
from gitledger.format import authority, events
from gitledger.format.delivery import Accept
from gitledger.format.events import Action, Event
from gitledger.format.models import ClosingFact, IssueFact, MergeFact, Proof, PullFact, Task
from gitledger.format.policy import Policy
from gitledger.format.state import State
from gitledger.git.remote import Remote, seconds_setting
from gitledger.tickets.store import Tickets
from gitledger.tickets.ticket import Finding, Ticket

# Holding what the ledger's events say of the forge against what the forge says now.


class EvidenceChecker:
    """Only what cannot have changed in good faith is held against an event: a head moves, and an issue is closed."""

    def __init__(self, pulls: Pulls) -> None:
        self.pulls = pulls
        self._issue = cache(partial(issues.read, pulls.site))
        self._comments = cache(partial(issues.comments_on, pulls.site))
        self._pull = cache(pulls.site.pull)

    def objections(self, event: Event[Action], state: State) -> Iterator[str]:
        """`state` is the ledger just after the event."""
        action = event.data
        if event.proof and event.proof.kind == "forge" and not self._is_on_its_pull(event, state):
            yield from self._to_proof(event.proof, authority.statement_digest(state.format.ledger, event))
        if not state.policy.forge_traits.keeps_issues:
            return
        if isinstance(action, events.Register):
            for entry in action.tasks:
                yield from self._to_issue(entry.fact)
        elif isinstance(action, events.Edit):
            yield from self._to_issue(action.fact)
        elif isinstance(action, events.OpenPull | events.ClosePull):
            yield from self._to_pull(action.fact)
        elif isinstance(action, events.Merge):
            yield from self._to_merge(action.fact, state.task(event.task), state.policy.base)
        elif isinstance(action, Accept) and not self._is_on_base(action.commit, state.policy.base):
            yield f"the accepted commit {action.commit[:12]} is not on {state.policy.base}"
        elif isinstance(action, events.Done):
            yield from self._to_closing(state.task(event.task))

    def _to_issue(self, fact: IssueFact | None) -> Iterator[str]:
        if fact and fact.state == "open" and self._issue(fact.number).fact.state in ("missing", "pull_request"):
            yield f"the forge has no issue #{fact.number}"

    def _to_pull(self, fact: PullFact) -> Iterator[str]:
        pull = self._pull(fact.number) if fact.number else None
        if pull is None:
            yield f"the forge has no pull request #{fact.number}"
        elif pull.from_fork or pull.head.ref != fact.branch:
            yield f"pull request #{pull.number} does not come from {fact.branch} in this repository"

    def _to_merge(self, fact: MergeFact, task: Task, base: str) -> Iterator[str]:
        pulls = self.pulls
        number = task.pr.number if task.pr else None
        pull = self._pull(number) if number else None
        is_as_recorded = pull and pull.merged and (pull.merge_commit_sha, pull.head.sha) == (fact.commit, fact.head)
        if pull and not is_as_recorded and pull.head.sha == fact.head:
            is_as_recorded = fact.commit is not None and pulls.batch_commit(fact.head) == fact.commit
        if pull is None or not (pull.merged or is_as_recorded):
            yield f"pull request #{number} is not merged"
            return
        if not is_as_recorded:
            yield f"#{number} was merged from {pull.head.sha[:12]} as {(pull.merge_commit_sha or '')[:12]}"
            return
        if not self._is_on_base(fact.commit or "", base):
            yield f"the merge commit of #{number} is not on {base}"
        is_recorded = fact.reviewed_by == pulls.recorded_reviewer(pull, task.pr)
        if fact.reviewed_by and not is_recorded and fact.reviewed_by.lstrip("@").lower() not in pulls.approvals(pull):
            yield f"#{number} has no approving review of its head by {fact.reviewed_by}"
        try:
            if hidden := sorted(pulls.paths(pull, 7) - set(fact.paths)):
                yield f"#{number} also changed {', '.join(hidden[:5])}"
        except Refused as refusal:
            yield refusal.message

    def _is_on_base(self, commit: str, base_then: str) -> bool:
        return any(self.pulls.is_on(name, commit) for name in {base_then, self.pulls.policy.base})

    def _to_closing(self, task: Task) -> Iterator[str]:
        """The audit comment outlasts a reopening."""
        if not task.issue or self._issue(task.issue).fact.state not in ("open", "closed"):
            return
        if issues.comment_for(self._comments(task.issue), issues.audit_key(task)) is None:
            yield f"issue #{task.issue} has no audit comment for {task.id}"

    def _is_on_its_pull(self, event: Event[Action], state: State) -> bool:
        """A diff can be approved on its pull request, without naming the digest."""
        if not isinstance(event.data, events.ApproveDiff) or event.proof is None:
            return False
        return Conversation(self.pulls, pull_number(state.task(event.task))).has_approval(event.proof)

    def _to_proof(self, proof: Proof, digest: str) -> Iterator[str]:
        place = re.search(r"/(?:issues|pulls?)/([0-9]{1,9})#", proof.value)
        found = issues.approvals(self._comments(int(place[1])), digest) if place else []
        if not any(login.lower() == proof.by.lower() for login, _ in found):
            yield f"{proof.value} is no unedited comment in which @{proof.by} approves {digest}"


# The forge.

_SEARCHES: dict[str, Search] = {
    pulls.OPEN: pulls.search_open,
    batches.MERGE: batches.search_merge,
    merging.MERGE: merging.search_merge,
    merging.ENQUEUE: merging.search_merge,
    merging.UPDATE: merging.search_update,
    ci.RERUN: ci.search_rerun,
    merging.DEQUEUE: merging.search_dequeue,
    conversation.EDIT: conversation.search_edit,
    issues.CREATE: issues.search_create,
    issues.CLOSE: issues.search_close,
    issues.REOPEN: issues.search_reopen,
    issues.COMMENT: issues.search_comment,
    issues.WITHDRAW: issues.search_withdraw,
    mirror.ADD_LABELS: mirror.search_added_labels,
    mirror.REMOVE_LABEL: mirror.search_removed_label,
    mirror.CREATE_LABEL: mirror.search_created_label,
    mirror.ADD_TO_PROJECT: mirror.search_project_item,
    mirror.SET_FIELD: mirror.search_project_field,
}
# GitHub ends a request after ten seconds.
_SETTLE_SECONDS = 30


class GitHubForge:
    def __init__(self, remote: Remote, tickets: Tickets, policy: Policy) -> None:
        url = trusted_api_url(remote, policy)
        client = client_for(url, token_for(url), remote.timeout)
        self.policy = policy
        cache = remote.repository.home / "forge-replies"
        kind = GiteaSite if is_gitea(url) else Site
        self.site = kind(client, policy.repo or "", cache)
        settle_seconds = seconds_setting(remote.repository, "settle", _SETTLE_SECONDS)
        self.changes = Changes(self.site, tickets, _SEARCHES, settle_seconds)
        self.pulls = Pulls(self.changes, Branches(remote, policy.base), policy)
        self._checker = EvidenceChecker(self.pulls)

    def issue(self, number: int) -> Issue:
        return issues.read(self.site, number).as_issue()

    def create_issue(self, title: str, body: str) -> Issue:
        return self.issue(issues.create(self.changes, title, body))

    def may_instruct(self, login: str) -> bool:
        return may_instruct(self.pulls, login)

    def open_pull(self, task: Task, checks: Sequence[str] = (), summary: str | None = None) -> str | None:
        return self.pulls.read(self.pulls.find_or_open(task, checks, summary), 6).html_url

    def close_pull(self, task: Task, why: str | None = None) -> None:
        if task.branch and (pull := self.pulls.find(task)) and pull.state == "open":
            if why:
                issues.post_comment(self.changes, pull.number, why, f"closed {task.id}")
            issues.close_pull(self.changes, pull.number)

    def pull_request(self, task: Task, number: int | None, create: bool) -> PullFact:
        if number is None and create:
            number = self.pulls.find_or_open(task)
        elif number is None and (found := self.pulls.find(task)):
            number = found.number
        elif number is None:
            message = f"{self.site.repo} has no pull request from {task.branch}"
            raise Refused("no_pull_request", message, f"git polaris pr {task.id} --create", gate=6)
        self.pulls.await_push(task, number)
        return pulls.pull_fact(*self.pulls.with_paths(number, 6))

    def recorded_pull(self, task: Task) -> PullFact:
        return pulls.pull_fact(self.pulls.read(pull_number(task)))

    def feedback(self, task: Task) -> Feedback:
        return feedback_on(self.pulls, task, self.pulls.read(pull_number(task)))

    def standings(self, tasks: Sequence[Task]) -> dict[str, Standing]:
        return readiness.standings(self.pulls, [task for task in tasks if task.branch])

    def merge_methods(self) -> tuple[str, ...]:
        return self.site.merge_methods()

    def merged_pull(self, task: Task) -> int | None:
        pull = self.pulls.find(task)
        return pull.number if pull and pull.merged_at else None

    def merge_status(self, task: Task) -> MergeFact:
        with self.changes.turn(merging.target(task)):
            return self.pulls.merge_fact(pull_number(task), task.pr)

    def is_queued(self, task: Task) -> bool:
        return any(ticket.state == "ADMITTED" for ticket in self.changes.tickets.open(merging.target(task)))

    def reported_checks(self, commit: str) -> list[str]:
        return [check.name for check in ci.Reports(self.site, commit).checks if check.is_reported]

    def rerun(self, commit: str) -> bool:
        required = BaseRules(self.site, self.policy.base).required_checks
        return ci.rerun(self.changes, ci.that_count(ci.Reports(self.site, commit).checks, required))

    def update_pull(self, task: Task, head: str) -> bool:
        return merging.update(self.changes, task, head)

    def heard(self, task: Task, standing: Standing) -> Heard:
        return Conversation(self.pulls, pull_number(task)).heard(task, standing)

    def closing(self, number: int) -> Remark | None:
        return Conversation(self.pulls, number).closing()

    def show(self, task: Task, number: int, standing: Standing | None = None) -> None:
        Conversation(self.pulls, number).show(task, standing.notice if standing else None)

    def dequeue(self, task: Task) -> None:
        merging.dequeue(self.pulls, pull_number(task))

    def integrate(self, task: Task, head: str, onto: str | None = None) -> None:
        merging.Merger(self.pulls, task, head, onto).merge()

    def batch_pulls(self) -> batches.GitHubBatchPulls:
        return batches.GitHubBatchPulls(self.pulls)

    def close_issue(self, task: Task) -> ClosingFact:
        self.batch_pulls().close_landed(task)
        return issues.close(self.changes, task)

    def reopen_issue(self, number: int) -> None:
        issues.reopen(self.changes, number)

    def confirmation(self, issue: int, digest: str) -> Proof | None:
        for login, comment in issues.approvals(issues.comments_on(self.site, issue), digest):
            if login.lower() in self.policy.approver_logins:
                return Proof("forge", login, comment.html_url)
        return None

    def look(self, ticket: Ticket) -> Finding:
        return self.changes.look(ticket)

    def comment(self, issue: int, text: str, once: str) -> str:
        return issues.post_comment(self.changes, issue, text, once)

    def replies(self, issue: int, once: str) -> list[Remark] | None:
        found = issues.remarks_after(issues.comments_on(self.site, issue), once)
        trusted = set(filter(self.may_instruct, {remark.login for remark in found or ()}))
        return found and [remark for remark in found if remark.login in trusted]

    def labelled(self, label: str) -> list[Issue]:
        return [issues.sighting(issue).as_issue() for issue in issues.labelled(self.site, label)]

    def dependencies(self, issue: Issue) -> list[int]:
        numbers = [*issues.dependencies_in(issue.body, self.policy.repo or ""), *issues.linked(self.site, issue.fact)]
        return [number for number in dict.fromkeys(numbers) if number != issue.fact.number]

    def is_closed(self, number: int) -> bool:
        issue = issues.read(self.site, number).issue
        return issue is not None and issue.state == "closed"

    def survey(self, wanted: Iterable[int], since: float | None) -> dict[int, Issue]:
        """Oldest first, and from midnight on, so that a page mostly stays as it was and is not counted."""
        recent = {} if since is None else {"since": time.strftime("%Y-%m-%dT00:00:00Z", time.gmtime(since))}
        found = [
            *issues.listed(self.site, state="open", direction="asc"),
            *issues.listed(self.site, state="closed", direction="asc", **recent),
        ]
        seen = {issue.number: issues.sighting(issue).as_issue() for issue in found}
        return seen | {number: self.issue(number) for number in wanted if number not in seen}

    def mirrors(self) -> list[Mirror]:
        mirrors: list[Mirror] = []
        if self.policy.mirror_labels:
            mirrors.append(mirror.Labels(self.changes))
        if self.policy.project:
            mirrors.append(mirror.Project(self.changes, self.policy.project, self.policy.project_field))
        return mirrors

    def objections(self, event: Event[Action], state: State) -> list[str]:
        return list(self._checker.objections(event, state))


def pull_number(task: Task) -> int:
    if task.pr is None or task.pr.number is None:
        message = f"{task.id} went into review on the git forge, so it has no pull request here"
        raise Refused("no_pull_request", message, f"git polaris pr {task.id} --create", gate=6)
    return task.pr.number
