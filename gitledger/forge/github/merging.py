"""Merging exactly the head that was checked, directly or through a merge queue."""

from functools import partial

from gitledger.errors import Pending, Refused
from gitledger.forge import chain, holds
from gitledger.forge.github import readiness
from gitledger.forge.github.changes import Changes, seen
from gitledger.forge.github.client import Declined, Obstacle, Reply
from gitledger.forge.github.conversation import Conversation
from gitledger.forge.github.pulls import Pulls
from gitledger.forge.github.replies import Pull, Shape, parse
from gitledger.forge.github.site import Site
from gitledger.forge.interface import Standing
from gitledger.forge.quoting import summary_for_commit
from gitledger.format.models import Task
from gitledger.git import history
from gitledger.git.remote import Update
from gitledger.git.repository import commit_tree
from gitledger.system.backoff import Backoff
from gitledger.tickets import effects
from gitledger.tickets.effects import Turn
from gitledger.tickets.ticket import Finding, Ticket

MERGE, ENQUEUE, UPDATE = "merge-pull", "enqueue-pull", "update-pull"
DEQUEUE = "dequeue-pull"
QUEUED = Finding("ADMITTED", "the forge has queued it, which is not yet a merge")

_STANDING = """query Standing($id: ID!) {
  node(id: $id) { __typename ... on PullRequest { merged isInMergeQueue } }
}"""
_DEQUEUE = """mutation Dequeue($input: DequeuePullRequestInput!) {
  dequeuePullRequest(input: $input) { mergeQueueEntry { id } }
}"""
_ENQUEUE = """mutation Enqueue($input: EnqueuePullRequestInput!) {
  enqueuePullRequest(input: $input) { mergeQueueEntry { id } }
}"""


class _Standing(Shape, frozen=True):
    merged: bool
    isInMergeQueue: bool


class _StandingReply(Shape, frozen=True):
    node: _Standing


class Merger:
    def __init__(self, pulls: Pulls, task: Task, head: str, onto: str | None) -> None:
        assert task.pr and task.pr.number
        self.pulls = pulls
        self.changes = pulls.changes
        self.site = pulls.site
        self.task = task
        self.number = task.pr.number
        self.head = head
        self.onto = onto

    def merge(self) -> None:
        """Only a call that the forge has plainly declined is followed by another."""
        with self.changes.turn(target(self.task)) as turn:
            if any(ticket.state == "ADMITTED" for ticket in turn.unsettled):
                return
            busy = None
            for _ in Backoff(0.5, factor=1.4).tries(12):
                if busy and self._was_commented_on():
                    break
                if (pull := self._waiting()) is None or not (busy := self._attempt(turn, pull)):
                    return
            assert busy
            raise busy

    def _was_commented_on(self) -> bool:
        """A busy forge can take a minute, which is long after the landing's last look."""
        standing = Standing(self.head, "open", changed_at=0)
        return bool(Conversation(self.pulls, self.number).heard(self.task, standing).comments)

    def _attempt(self, turn: Turn, pull: Pull) -> Refused | None:
        """Returns why not, if it is worth asking again in a moment."""
        standing = readiness.standings(self.pulls, [self.task]).get(self.task.id)
        if standing is None or standing.head != self.head or standing.hold in ("unknown", "conflict"):
            self._update_if(is_required=False)
            return Pending("merge_declined", f"the forge cannot say yet if #{self.number} merges", self._hint, gate=7)
        self._respect(standing)
        if standing.has_queue:
            self._enqueue(turn, pull)
            return None
        declined = self._try(turn, self.pulls.policy.merge_method)
        if declined and declined.reply.obstacle is Obstacle.REBASE:
            declined = self._squash(turn)
        if not declined or self._waiting() is None:
            return None
        obstacle = declined.reply.obstacle
        if obstacle is Obstacle.QUEUE:
            self._enqueue(turn, pull)
            return None
        self._update_if(is_required=obstacle is Obstacle.BEHIND)
        if obstacle is not Obstacle.BUSY:
            raise self._declined(declined)
        return self._declined(declined)

    def _respect(self, standing: Standing) -> None:
        """The merge call would let an administrator's token pass all of these."""
        if standing.dropped_for:
            raise holds.dropped(self.task, standing)
        if standing.hold in ("draft", "review"):
            raise holds.held(self.task, standing)
        # A queue tests the merge with the base itself, and takes nothing that its rules forbid.
        if standing.hold and not standing.has_queue:
            self._update_if(is_required=standing.hold == "behind")
            raise holds.held(self.task, standing)
        # GitHub itself would merge past a check that it does not require.
        if standing.checks not in ("none", "passed"):
            raise holds.held(self.task, standing)

    def _waiting(self) -> Pull | None:
        """The pull request, if it is open to the base with the checked head. Otherwise gate 7 will say what it is."""
        pull = self.pulls.read(self.number, 7)
        if pull.state == "closed" or pull.base.ref != self.pulls.policy.base:
            return None
        if pull.head.sha != self.head:
            message = f"#{self.number} moved from {self.head[:12]}, which was checked, to {pull.head.sha[:12]}"
            raise Refused("head_changed", message, f"git polaris merge {self.task.id} --integrate", gate=7)
        return pull

    def _try(self, turn: Turn, method: str) -> Declined | None:
        message = summary_for_commit(self.task) + chain.trailers_of(self.task)
        call = self.site.merge(self.number, self.head, method, message)
        self._require_the_checked_base()
        try:
            ticket = self.changes.send(turn, MERGE, f"merging #{self.number}", self._intent, call, _merged)
        except Declined as error:
            if error.reply.status not in (405, 409, 422):
                raise
            return error
        if ticket.state == "SUCCEEDED":
            self._await_sight_of_merge()
        return None

    def _require_the_checked_base(self) -> None:
        """The merge call cannot name the base, so nothing comes between this look and that call."""
        branches = self.pulls.branches
        if self.onto and branches.fetch()[0] != self.onto:
            raise Pending("base_moved", f"{branches.base} has moved since the checks", self._hint, gate=7)

    def _squash(self, turn: Turn) -> Declined | None:
        """A rebase drops the merge commit that settled a conflict. One commit has the same tree, and is as linear."""
        declined = self._try(turn, "squash")
        if declined and declined.reply.obstacle is Obstacle.METHOD:
            self._flatten()
            raise holds.flattened(self.task, self.pulls.policy.base)
        return declined

    def _flatten(self) -> None:
        """Replace the branch by one commit on the base, with the messages of all that it had."""
        branches, repository = self.pulls.branches, self.pulls.branches.repository
        base, head = branches.fetch(self.task.branch)
        if head != self.head:
            return
        tree = chain.clean_merge(repository, self.pulls.policy, self.task, base, head).tree
        options = ("--reverse", "--no-merges", "--no-commit-header", "--encoding=UTF-8", "--format=%B")
        messages = repository.run("rev-list", *options, head, "--not", base, "--").text
        commit = commit_tree(repository, tree, [base], f"{messages.strip()}\n", "git polaris")
        look = partial(effects.look_at_push, repository)
        with effects.turn(self.changes.tickets, f"push-{self.task.id}", look) as turn:
            update = Update(f"refs/heads/{self.task.branch}", head, commit)
            effects.push(turn, branches.remote, [update], f"flatten {self.task.branch}")

    def _await_sight_of_merge(self) -> None:
        """A read can lag behind the merge, and gate 7 goes only by what it reads."""
        for _ in Backoff(0.5, factor=1.4).tries(6):
            if self.pulls.read(self.number, 7).merged:
                return

    def _enqueue(self, turn: Turn, pull: Pull) -> None:
        if _standing(self.site, pull).isInMergeQueue:
            raise holds.queued(self.task)
        call = self.site.graphql(_ENQUEUE, input={"pullRequestId": pull.node_id, "expectedHeadOid": self.head})
        try:
            self.changes.send(turn, ENQUEUE, f"queueing #{self.number}", self._intent, call, lambda _: QUEUED)
        except Declined as error:
            if not any(each.get("type") == "UNPROCESSABLE" for each in error.reply.errors):
                raise
            raise self._declined(error) from None

    def _update_if(self, is_required: bool) -> None:
        """Refuses a conflict. What only git polaris can join, such as a changelog, is a conflict to the forge."""
        branches = self.pulls.branches
        base, head = branches.fetch(self.task.branch)
        if head != self.head or history.is_ancestor(branches.repository, base, head):
            return
        merged = chain.clean_merge(branches.repository, self.pulls.policy, self.task, base, head)
        if is_required or merged.joined:
            chain.update_branch(branches, self.changes.tickets, self.task, base, head, merged.tree)
            raise holds.updated(self.task, branches.base)

    @property
    def _intent(self) -> dict[str, int | str]:
        return {"pull": self.number, "head": self.head}

    @property
    def _hint(self) -> str:
        return holds.hint(self.task)

    def _declined(self, error: Declined) -> Refused:
        obstacle = error.reply.obstacle
        if obstacle is Obstacle.METHOD:
            others = [each for each in self.site.merge_methods() if each != self.pulls.policy.merge_method]
            hint = f"git polaris policy set merge_method {others[0]}" if others else self._hint
            return Refused("merge_declined", error.message, hint, gate=7)
        kind = Refused if obstacle is Obstacle.PERSON else Pending
        return kind("merge_declined", error.message, self._hint, gate=7)


def update(changes: Changes, task: Task, head: str) -> bool:
    """A merge of the base that we push counts as a new push, which can end an approval. GitHub's own does not."""
    assert task.pr and task.pr.number
    site, number = changes.site, task.pr.number
    if not site.updates_branches:
        return False
    call = site.call("PUT", f"/pulls/{number}/update-branch", {"expected_head_sha": head})
    with changes.turn(f"update-{task.id}") as turn:
        try:
            ticket = changes.send(turn, UPDATE, f"updating #{number}", {"pull": number, "head": head}, call)
        except Declined as error:
            if error.is_passing or error.reply.status not in (403, 422):
                raise
            return False
    # It only promises the merge. A look that came too soon would ask again.
    for _ in Backoff(0.5).tries(5):
        if search_update(site, ticket):
            break
    return True


def search_update(site: Site, ticket: Ticket) -> Finding | None:
    pull = site.pull(ticket.intent["pull"])
    return seen(pull and pull.head.sha != ticket.intent["head"], "the branch has moved")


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
    if ticket.state == "ADMITTED":
        return Finding("REJECTED", "the merge queue has dropped it")
    return None


def dequeue(pulls: Pulls, number: int) -> None:
    call = pulls.site.graphql(_DEQUEUE, input={"id": pulls.read(number).node_id})
    with pulls.changes.turn(f"dequeue-{number}") as turn:
        pulls.changes.send(turn, DEQUEUE, f"taking #{number} out of the merge queue", {"pull": number}, call)


def search_dequeue(site: Site, ticket: Ticket) -> Finding | None:
    pull = site.pull(ticket.intent["pull"])
    return seen(pull is None or not _standing(site, pull).isInMergeQueue, "it is not in the queue")


def _standing(site: Site, pull: Pull) -> _Standing:
    return parse(_StandingReply, site.query(_STANDING, id=pull.node_id)).node


def _merged(reply: Reply) -> Finding | None:
    if reply.status == 202:
        return QUEUED
    # Gitea's reply is empty.
    return seen(reply.data is None or (isinstance(reply.data, dict) and reply.data.get("merged")), "it is merged")
