"""Holding what the ledger's events say of the forge against what the forge says now."""

import re
from collections.abc import Iterator
from functools import cache, partial

from gitledger.errors import Refused
from gitledger.forge.github import comments, issues
from gitledger.forge.github.pulls import Pulls
from gitledger.format import authority, events
from gitledger.format.acceptance import Accept
from gitledger.format.events import Action, Event
from gitledger.format.facts import IssueFact, MergeFact, Proof, PullFact
from gitledger.format.models import Task
from gitledger.format.state import State


class EvidenceChecker:
    """Only what cannot have changed in good faith is held against an event: a head moves, and an issue is closed."""

    def __init__(self, pulls: Pulls) -> None:
        self.pulls = pulls
        self._issue = cache(partial(issues.read, pulls.site))
        self._comments = cache(partial(comments.on_issue, pulls.site))
        self._pull = cache(pulls.site.pull)

    def objections(self, event: Event[Action], state: State) -> Iterator[str]:
        """`state` is the ledger just after the event."""
        action = event.data
        if event.proof and event.proof.kind == "forge":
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
        number, pulls = task.pr.number if task.pr else None, self.pulls
        pull = self._pull(number) if number else None
        if pull is None or not pull.merged:
            yield f"pull request #{number} is not merged"
            return
        if (pull.merge_commit_sha, pull.head.sha) != (fact.commit, fact.head):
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
        if comments.first_for(self._comments(task.issue), issues.audit_key(task)) is None:
            yield f"issue #{task.issue} has no audit comment for {task.id}"

    def _to_proof(self, proof: Proof, digest: str) -> Iterator[str]:
        place = re.search(r"/(?:issues|pulls?)/([0-9]{1,9})#", proof.value)
        found = comments.approvals(self._comments(int(place[1])), digest) if place else []
        if not any(login.lower() == proof.by.lower() for login, _ in found):
            yield f"{proof.value} is no unedited comment in which @{proof.by} approves {digest}"
