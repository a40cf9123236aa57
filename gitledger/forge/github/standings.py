"""How many pull requests stand on GitHub, in one GraphQL query for each fifty."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any, Generic, Literal, NamedTuple

from gitledger.forge.github.replies import MARK, S, Shape, User, parse
from gitledger.forge.interface import Checks, Hold, Standing
from gitledger.format.comments import DEQUEUED
from gitledger.format.models import Comment, Task
from gitledger.format.times import stamp

BATCH = 50
"""GitHub works out each merge state on demand, and ends a query after ten seconds."""

_FRAGMENT = """fragment standing on PullRequest {
  state headRefOid updatedAt isDraft mergeStateStatus reviewDecision isMergeQueueEnabled isInMergeQueue
  commits(last: 1) { nodes { commit { oid statusCheckRollup { state } } } }
  comments(last: 1) { totalCount nodes { body viewerDidAuthor } } reviews { totalCount }
  latestOpinionatedReviews(last: 30) { nodes { state authorCanPushToRepository author { __typename login } } }
  timelineItems(
    last: 1, itemTypes: [REMOVED_FROM_MERGE_QUEUE_EVENT, PULL_REQUEST_COMMIT, HEAD_REF_FORCE_PUSHED_EVENT]
  ) { nodes { __typename ... on RemovedFromMergeQueueEvent {
    reason removedAt: createdAt actor { __typename login }
  } } }
}"""
_USUAL = """base: ref(qualifiedName: $base) { target { __typename ... on Commit { oid statusCheckRollup { state } } } }
  merged: pullRequests(states: [MERGED], last: 1) {
    nodes { commits(last: 1) { nodes { commit { oid statusCheckRollup { state } } } } }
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


class Glance(NamedTuple):
    standings: dict[str, Standing]
    has_rollups: bool = True
    """Whether each has GitHub's one word for all its checks. Otherwise it says `none`."""
    precedent: str | None = None
    """Shows what CI does for a pull request: the head of the last merged one, else the base. `None`: nothing."""
    base_may_have_checks: bool = True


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


class _Merged(Shape, frozen=True):
    commits: Nodes[_Listed]


class _Usual(Shape, frozen=True):
    base: _Base | None
    merged: Nodes[_Merged]


class _Verdict(Shape, frozen=True):
    state: str
    authorCanPushToRepository: bool
    author: User | None


class _Count(Shape, frozen=True):
    totalCount: int


class _Said(Shape, frozen=True):
    body: str
    viewerDidAuthor: bool


class _Comments(_Count, frozen=True):
    nodes: tuple[_Said, ...]

    @property
    def only_ours(self) -> str | None:
        """The text below the mark, if there is one comment and we wrote it."""
        for said in self.nodes:
            if self.totalCount == 1 and said.viewerDidAuthor and said.body.startswith(MARK):
                return said.body.partition("\n")[2]
        return None


class _Happening(Shape, frozen=True):
    reason: str | None = ""
    """Only a removal from the merge queue has this field, and there it may be null."""
    removedAt: datetime | None = None
    actor: User | None = None

    @property
    def is_a_persons(self) -> bool:
        """GitHub does not list its reasons. Where it gives none, only the queue's own account tells."""
        if self.removedAt is None or self.actor is None:
            return False
        if self.reason:
            return self.reason.lower() == "manual"
        return not self.actor.login.startswith("github-merge-queue")


class _Pull(Shape, frozen=True):
    state: Literal["OPEN", "CLOSED", "MERGED"]
    headRefOid: str
    updatedAt: datetime
    isDraft: bool
    mergeStateStatus: str
    reviewDecision: str | None
    isMergeQueueEnabled: bool
    isInMergeQueue: bool
    commits: Nodes[_Listed]
    comments: _Comments
    reviews: _Count
    latestOpinionatedReviews: Nodes[_Verdict]
    timelineItems: Nodes[_Happening]


def query_for(tasks: Sequence[Task], base: str) -> tuple[str, dict[str, Any]]:
    """The query and its variables. The answer for the task at index N is called `tN`."""
    declared = ["$owner: String!", "$name: String!", "$base: String!"]
    fields = [_USUAL]
    variables: dict[str, Any] = {"base": f"refs/heads/{base}"}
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
        removal=_removal(pull),
        may_have_comments=_has_others_comments(pull),
        notice=pull.comments.only_ours,
    )


def glance_at(answers: dict[str, Any], found: dict[str, Standing], *, has_rollups: bool) -> Glance:
    usual = parse(_Usual, answers)
    base = usual.base.target if usual.base else _Commit()
    precedent = next((each.commit for pull in usual.merged.nodes for each in pull.commits.nodes), base)
    if not has_rollups:
        return Glance(found, False, precedent.oid)
    return Glance(found, True, precedent.oid if precedent.statusCheckRollup else None, bool(base.statusCheckRollup))


def withholds_checks(error: dict[str, Any]) -> bool:
    """A fine-grained token may be refused this part of the answer."""
    return error.get("type") == "FORBIDDEN" and "statusCheckRollup" in (error.get("path") or ())


def _checks(pull: _Pull) -> Checks:
    for commit in (each.commit for each in pull.commits.nodes):
        if commit.oid == pull.headRefOid and commit.statusCheckRollup:
            return _CHECKS.get(commit.statusCheckRollup.state, "pending")
    return "none"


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
        if "reason" in last.model_fields_set and not last.is_a_persons:
            return last.reason or "it gave no reason"
    return None


def _has_others_comments(pull: _Pull) -> bool:
    if pull.reviews.totalCount:
        return True
    return pull.comments.totalCount > 0 and pull.comments.only_ours is None


def _removal(pull: _Pull) -> Comment | None:
    if pull.state != "OPEN" or pull.isInMergeQueue:
        return None
    for last in pull.timelineItems.nodes:
        if last.is_a_persons and last.actor and last.removedAt:
            time = stamp(last.removedAt.timestamp())
            return Comment(f"{DEQUEUED}{time}", f"@{last.actor.login}", "(took it out of the merge queue)", time)
    return None
