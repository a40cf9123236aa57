"""Merging exactly the head that was checked, directly or through a merge queue."""

import contextlib
import time
from enum import Enum, auto

from gitledger.errors import Failed, Pending, Refused
from gitledger.forge.github.changes import seen
from gitledger.forge.github.client import Declined, Reply
from gitledger.forge.github.pulls import Pulls
from gitledger.forge.github.replies import Pull, Shape, parse
from gitledger.forge.github.site import Site
from gitledger.format.models import Task
from gitledger.git.merges import merge_commits
from gitledger.text import count
from gitledger.tickets.effects import Turn
from gitledger.tickets.ticket import Finding, Ticket

MERGE, ENQUEUE = "merge-pull", "enqueue-pull"
QUEUED = Finding("ADMITTED", "the forge has queued it, which is not yet a merge")
_PAUSES = (0.5, 0.5, 1, 1, 2, 2, 4, 4, 8, 8, 16)

_STANDING = """query Standing($id: ID!) {
  node(id: $id) { __typename ... on PullRequest { merged isInMergeQueue } }
}"""
_ENQUEUE = """mutation Enqueue($input: EnqueuePullRequestInput!) {
  enqueuePullRequest(input: $input) { mergeQueueEntry { id } }
}"""


class Obstacle(Enum):
    """Why the forge declined a merge. Its status is the same for all, so only its words can tell."""

    BUSY = auto()
    """On GitHub another merge came first; Gitea is working out whether it can merge."""
    QUEUE = auto()
    PERSON = auto()
    CHECKS = auto()
    """Or anything else that may clear by itself."""


def obstacle_in(reply: Reply) -> Obstacle:
    if reply.says("merge queue"):
        return Obstacle.QUEUE
    if reply.says("base branch was modified", "try again later"):
        return Obstacle.BUSY
    if reply.says("review", "approval", "draft", "work in progress"):
        return Obstacle.PERSON
    return Obstacle.CHECKS


class _Standing(Shape, frozen=True):
    merged: bool
    isInMergeQueue: bool


class _StandingReply(Shape, frozen=True):
    node: _Standing


class Merger:
    def __init__(self, pulls: Pulls, task: Task, head: str) -> None:
        assert task.pr and task.pr.number
        self.pulls = pulls
        self.changes = pulls.changes
        self.site = pulls.site
        self.task = task
        self.number = task.pr.number
        self.head = head

    def merge(self) -> None:
        """Only a call that the forge has plainly declined is followed by another."""
        with self.changes.turn(target(self.task)) as turn:
            if any(ticket.state == "ADMITTED" for ticket in turn.unsettled):
                return
            for pause in (*_PAUSES, None):
                if self._waiting() is None or not (declined := self._try(turn)):
                    return
                if (pull := self._waiting()) is None:
                    return
                obstacle = obstacle_in(declined.reply)
                if obstacle is Obstacle.QUEUE:
                    self._enqueue(turn, pull)
                    return
                self._require_no_conflict()
                if pause is None or obstacle is not Obstacle.BUSY:
                    raise self._declined(declined)
                time.sleep(pause)

    def _waiting(self) -> Pull | None:
        """The pull request, if it is open to the base with the checked head. Otherwise gate 7 will say what it is."""
        pull = self.pulls.read(self.number, 7)
        if pull.state == "closed" or pull.base.ref != self.pulls.policy.base:
            return None
        if pull.head.sha != self.head:
            message = f"#{self.number} moved from {self.head[:12]}, which was checked, to {pull.head.sha[:12]}"
            raise Refused("head_changed", message, f"git polaris merge {self.task.id} --integrate", gate=7)
        return pull

    def _try(self, turn: Turn) -> Declined | None:
        call = self.site.merge(self.number, self.head, self.pulls.policy.merge_method, f"Polaris-Task: {self.task.id}")
        try:
            ticket = self.changes.send(turn, MERGE, f"merging #{self.number}", self._intent, call, _merged)
        except Declined as error:
            if error.reply.status not in (405, 409, 422):
                raise
            return error
        if ticket.state == "SUCCEEDED":
            self._await_sight_of_merge()
        return None

    def _await_sight_of_merge(self) -> None:
        """A read can lag behind the merge, and gate 7 goes only by what it reads."""
        for pause in _PAUSES[:5]:
            if self.pulls.read(self.number, 7).merged:
                return
            time.sleep(pause)

    def _enqueue(self, turn: Turn, pull: Pull) -> None:
        if _standing(self.site, pull).isInMergeQueue:
            message = f"#{self.number} is in the merge queue, which is not yet a merge"
            raise Pending("not_merged", message, self._hint, gate=7)
        call = self.site.graphql(_ENQUEUE, input={"pullRequestId": pull.node_id, "expectedHeadOid": self.head})
        try:
            self.changes.send(turn, ENQUEUE, f"queueing #{self.number}", self._intent, call, lambda _: QUEUED)
        except Declined as error:
            if not any(each.get("type") == "UNPROCESSABLE" for each in error.reply.errors):
                raise
            raise self._declined(error) from None

    def _require_no_conflict(self) -> None:
        """The forge does not name the files, and Gitea does not even say that it is a conflict."""
        branches, conflicts = self.pulls.branches, []
        with contextlib.suppress(Failed):
            base, _ = branches.fetch(self.task.branch)
            merged = merge_commits(branches.repository, base, self.head)
            # The forge joins nothing.
            conflicts = sorted([*merged.conflicts, *merged.joined])
        if conflicts:
            raise Refused(
                "merge_conflict",
                f"#{self.number} conflicts with {branches.base} in {count(len(conflicts), 'file')}",
                f"merge {branches.base} into the branch and push it, then git polaris merge {self.task.id} --integrate",
                gate=7,
                details={"files": conflicts},
                rows=[[path, "conflict"] for path in conflicts],
            )

    @property
    def _intent(self) -> dict[str, int | str]:
        return {"pull": self.number, "head": self.head}

    @property
    def _hint(self) -> str:
        return f"see #{self.number} on the forge, then git polaris merge {self.task.id} --integrate"

    def _declined(self, error: Declined) -> Refused:
        kind = Refused if obstacle_in(error.reply) is Obstacle.PERSON else Pending
        return kind("merge_declined", error.message, self._hint, gate=7)


def target(task: Task) -> str:
    return f"merge-{task.id}"


def search_merge(site: Site, ticket: Ticket) -> Finding | None:
    """The head is the mark: the call names it, and the forge merges no other."""
    pull = site.pull(ticket.intent["pull"])
    if pull is None or pull.head.sha != ticket.intent["head"]:
        return Finding("REJECTED", "the pull request no longer has the head that was to be merged")
    if pull.merged:
        return Finding("SUCCEEDED", f"it is merged as {pull.merge_commit_sha}")
    if pull.state == "closed":
        return Finding("REJECTED", "the pull request was closed without being merged")
    if ticket.kind == MERGE:
        return QUEUED if ticket.state == "ADMITTED" else None
    standing = _standing(site, pull)
    if standing.isInMergeQueue or standing.merged:
        return QUEUED
    return Finding("REJECTED", "the merge queue has dropped it") if ticket.state == "ADMITTED" else None


def _standing(site: Site, pull: Pull) -> _Standing:
    return parse(_StandingReply, site.query(_STANDING, id=pull.node_id)).node


def _merged(reply: Reply) -> Finding | None:
    if reply.status == 202:
        return QUEUED
    # Gitea's reply is empty.
    return seen(reply.data is None or (isinstance(reply.data, dict) and reply.data.get("merged")), "it is merged")
