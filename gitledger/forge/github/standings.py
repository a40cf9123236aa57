"""How many pull requests stand on GitHub, in one GraphQL query for each fifty."""

import time
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any, Generic, Literal

from gitledger.forge.github.replies import S, Shape, User, parse
from gitledger.forge.interface import Checks, Hold, Standing
from gitledger.format.models import Task

BATCH = 50
"""GitHub works out each merge state on demand, and ends a query after ten seconds."""
_CHECKS_START_SECONDS = 90

_FRAGMENT = """fragment standing on PullRequest {
  state headRefOid updatedAt isDraft mergeStateStatus reviewDecision isMergeQueueEnabled isInMergeQueue
  baseRef { target { __typename ... on Commit { statusCheckRollup { state } } } }
  commits(last: 5) { nodes { commit { oid statusCheckRollup { state } } } }
  latestOpinionatedReviews(last: 30) { nodes { state authorCanPushToRepository author { __typename login } } }
  timelineItems(
    last: 1, itemTypes: [REMOVED_FROM_MERGE_QUEUE_EVENT, PULL_REQUEST_COMMIT, HEAD_REF_FORCE_PUSHED_EVENT]
  ) { nodes { __typename ... on RemovedFromMergeQueueEvent { reason } } }
}"""
_CHECKS: dict[str, Checks] = {"SUCCESS": "passed", "FAILURE": "failed", "ERROR": "failed"}
_HOLDS: dict[str, Hold | None] = {
    "CLEAN": None,
    "HAS_HOOKS": None,
    "UNSTABLE": None,
    "BEHIND": "behind",
    "DIRTY": "conflict",
    "UNKNOWN": "unknown",
}
_STATES: dict[str, Literal["open", "closed", "merged"]] = {"OPEN": "open", "CLOSED": "closed", "MERGED": "merged"}


class Nodes(Shape, Generic[S], frozen=True):
    nodes: tuple[S, ...]


class _Rollup(Shape, frozen=True):
    state: str


class _Commit(Shape, frozen=True):
    oid: str = ""
    statusCheckRollup: _Rollup | None = None


class _Listed(Shape, frozen=True):
    commit: _Commit


class _Base(Shape, frozen=True):
    target: _Commit


class _Verdict(Shape, frozen=True):
    state: str
    authorCanPushToRepository: bool
    author: User | None


class _Happening(Shape, frozen=True):
    reason: str | None = ""
    """Only a removal from the merge queue has this field, and there it may be null."""


class _Pull(Shape, frozen=True):
    state: Literal["OPEN", "CLOSED", "MERGED"]
    headRefOid: str
    updatedAt: datetime
    isDraft: bool
    mergeStateStatus: str
    reviewDecision: str | None
    isMergeQueueEnabled: bool
    isInMergeQueue: bool
    baseRef: _Base | None
    commits: Nodes[_Listed]
    latestOpinionatedReviews: Nodes[_Verdict]
    timelineItems: Nodes[_Happening]


def query_for(tasks: Sequence[Task]) -> tuple[str, dict[str, Any]]:
    """The query and its variables. The answer for the task at index N is called `tN`."""
    declared = ["$owner: String!", "$name: String!"]
    fields = []
    variables = dict[str, Any]()
    for index, task in enumerate(tasks):
        name, number = f"t{index}", task.pr and task.pr.number
        variables[name] = number or task.branch
        if number:
            declared.append(f"${name}: Int!")
            fields.append(f"{name}: pullRequest(number: ${name}) {{ ...standing }}")
        else:
            declared.append(f"${name}: String!")
            fields.append(f"{name}: pullRequests(headRefName: ${name}, last: 1) {{ nodes {{ ...standing }} }}")
    body = f"repository(owner: $owner, name: $name) {{ {' '.join(fields)} }}"
    return f"query Standings({', '.join(declared)}) {{ {body} }}\n{_FRAGMENT}", variables


def standing_in(answer: Any, approvers: Collection[str]) -> Standing | None:
    if isinstance(answer, dict) and "nodes" in answer:
        answer = next(iter(answer["nodes"]), None)
    if answer is None:
        return None
    pull = parse(_Pull, answer)
    verdicts = {
        each.state
        for each in pull.latestOpinionatedReviews.nodes
        if each.authorCanPushToRepository or (each.author and each.author.login.lower() in approvers)
    }
    return Standing(
        pull.headRefOid,
        _STATES[pull.state],
        pull.updatedAt.timestamp(),
        _checks(pull),
        _hold(pull),
        is_approved="APPROVED" in verdicts,
        wants_changes="CHANGES_REQUESTED" in verdicts,
        has_queue=pull.isMergeQueueEnabled,
        is_queued=pull.isInMergeQueue,
        dropped_for=_dropped_for(pull),
        base_is_red=pull.baseRef is not None and _outcome(pull.baseRef.target) == "failed",
    )


def unreported_checks(are_usual: bool, changed_at: float) -> Checks:
    """For a moment after a push no check has reported, and that looks the same as having none."""
    if are_usual and time.time() - changed_at < _CHECKS_START_SECONDS:
        return "pending"
    return "none"


def _checks(pull: _Pull) -> Checks:
    commits = [each.commit for each in pull.commits.nodes]
    for commit in commits:
        if commit.oid == pull.headRefOid and commit.statusCheckRollup:
            return _outcome(commit)
    if pull.baseRef:
        commits.append(pull.baseRef.target)
    return unreported_checks(any(each.statusCheckRollup for each in commits), pull.updatedAt.timestamp())


def _outcome(commit: _Commit) -> Checks:
    if commit.statusCheckRollup is None:
        return "none"
    return _CHECKS.get(commit.statusCheckRollup.state, "pending")


def _hold(pull: _Pull) -> Hold | None:
    """A state that GitHub adds later counts as blocked."""
    hold = _HOLDS.get(pull.mergeStateStatus, "blocked")
    if hold == "conflict":
        return hold
    if pull.isDraft:
        return "draft"
    if pull.reviewDecision in ("REVIEW_REQUIRED", "CHANGES_REQUESTED"):
        return "review"
    return hold


def _dropped_for(pull: _Pull) -> str | None:
    if pull.state != "OPEN" or pull.isInMergeQueue:
        return None
    for last in pull.timelineItems.nodes:
        if "reason" in last.model_fields_set:
            return last.reason or "it gave no reason"
    return None
