"""The pull request of a batch, and closing those that a batch has landed."""

from collections.abc import Sequence

from gitledger.errors import Pending, Refused
from gitledger.forge.batches import BatchBranch, BatchPull, Obstacle, branch_named_by
from gitledger.forge.github import client, issues, pulls, rules
from gitledger.forge.github.changes import carries, mark, seen
from gitledger.forge.github.client import Call, Declined, Reply
from gitledger.forge.github.replies import Pull, parse
from gitledger.forge.github.site import Site
from gitledger.format.models import Task
from gitledger.system.backoff import Backoff
from gitledger.text import count
from gitledger.tickets.ticket import Finding, Ticket

MERGE = "merge-batch"
_WITHDRAWN = "withdrawn"
_EXPLANATION = """\
git polaris opened this so that CI runs once for these pull requests, and will merge it when CI passes.
To stop one of them, comment on it or close it. A comment here, or closing this, stops them all."""


class GitHubBatchPulls:
    def __init__(self, pulls: pulls.Pulls) -> None:
        self._pulls = pulls
        self._changes = pulls.changes
        self._site = pulls.site
        self._policy = pulls.policy

    def obstacle(self) -> Obstacle | None:
        base = self._policy.base
        of_base, older = rules.BaseRules(self._site, base), self._site.update_rule(base)
        found = of_base.summary()
        if found.approvals or older.requiredApprovingReviewCount or older.requiresCodeOwnerReviews:
            why = f"{base} requires an approving review, which the pull request of a batch would not have"
            return Obstacle(why, "git polaris policy set require_review true, and drop that rule on the forge")
        if of_base.requires_resolved_threads or older.requiresConversationResolution:
            why = f"{base} requires resolved conversations, and a batch could land a pull request that has open ones"
            return Obstacle(why, "drop that rule on the forge; a comment by anyone who may write still holds its task")
        if "required_linear_history" in found.kinds or older.requiresLinearHistory:
            why = f"{base} requires a linear history, and a batch is made of merge commits"
            return Obstacle(why, "drop that rule on the forge, and git polaris policy set merge_method merge")
        if "merge" not in found.merge_methods or "merge" not in self._site.merge_methods():
            why = "the repository does not allow merge commits, and a batch is made of them"
            return Obstacle(why, "allow them on the forge, and git polaris policy set merge_method merge")
        if self._policy.merge_method != "merge":
            why = f"policy's merge_method is {self._policy.merge_method}, and a batch is made of merge commits"
            return Obstacle(why, "git polaris policy set merge_method merge")
        return None

    def has_queue(self) -> bool:
        return self._site.update_rule(self._policy.base).has_queue

    def find(self, batch: BatchBranch) -> BatchPull | None:
        pull = self._pull_from(batch.name)
        if pull is None:
            return None
        if pull.merged_at:
            return BatchPull(pull.number, "merged")
        if pull.state == "closed" and carries(pull.body, _WITHDRAWN):
            return BatchPull(pull.number, "withdrawn")
        return BatchPull(pull.number, pull.state)

    def open(self, batch: BatchBranch, tasks: Sequence[Task]) -> int:
        listed = "\n".join(f"- #{task.pr.number} ({task.id})" for task in tasks if task.pr)
        title = f"Land {count(len(tasks), 'task')} together"

        def call(operation: str) -> Call:
            body = f"{mark(operation)}\n{_EXPLANATION}\n\n{listed}\n"
            fields = {"title": title, "head": batch.name, "base": self._policy.base, "body": body}
            return self._site.call("POST", "/pulls", fields)

        with self._changes.turn("open-batch") as turn:
            try:
                summary, intent = f"opening a pull request for {batch.name}", {"branch": batch.name}
                return int(self._changes.send(turn, pulls.OPEN, summary, intent, call, _opened).result["number"])
            except Declined as error:
                if error.reply.status not in (409, 422):
                    raise
                raise Refused("pull_declined", error.message, gate=7) from None

    def merge(self, batch: BatchBranch, number: int, trailers: str) -> None:
        call = self._site.merge(number, batch.tip, self._site.method_for_a_batch(), trailers)
        intent = {"pull": number, "head": batch.tip, "base": batch.base}
        with self._changes.turn(MERGE) as turn:
            try:
                self._changes.send(turn, MERGE, f"merging #{number}", intent, call)
            except Declined as error:
                if error.reply.status not in (405, 409, 422):
                    raise
                may_pass = error.reply.obstacle in (client.Obstacle.BUSY, client.Obstacle.BEHIND)
                kind = Pending if may_pass or error.reply.status == 409 else Refused
                raise kind("merge_declined", error.message, "git polaris land", gate=7) from None

    def withdraw(self, number: int, why: str) -> None:
        """One call closes it and marks it, so that it is never taken for one that a person closed."""
        pull = self._site.get(Pull, f"/pulls/{number}")
        if pull is None or pull.state != "open":
            return
        earlier = (pull.body or "").partition("\n")[2]

        def call(operation: str) -> Call:
            body = f"{mark(operation, _WITHDRAWN)}\n**Closed by git polaris:** {issues.literal(why)}\n\n{earlier}"
            return self._site.call("PATCH", f"/issues/{number}", {"state": "closed", "body": body})

        with self._changes.turn("close-batch") as turn:
            self._changes.send(turn, issues.CLOSE, f"closing pull request #{number}", {"issue": number}, call)

    def close_landed(self, task: Task) -> None:
        """Close a task's own pull request if a batch landed it, and the forge does not call it merged."""
        branches, number, commit = self._pulls.branches, task.pr and task.pr.number, task.merge_commit
        if not (number and commit and branches.obtain(commit)):
            return
        name = branch_named_by(branches.repository, commit)
        if name is None or not self._stays_open(number):
            return
        batch = self._pull_from(name)
        where = f"the batch #{batch.number}" if batch else "a batch"
        issues.post_comment(self._changes, number, f"git polaris: this landed in {where}, as {commit}.", f"in {name}")
        issues.close_pull(self._changes, number)

    def _stays_open(self, number: int) -> bool:
        for _ in Backoff(0.5, factor=1.4).tries(4 if self._site.notices_merges else 1):
            pull = self._site.get(Pull, f"/pulls/{number}")
            if pull is None or pull.state != "open":
                return False
        return True

    def _pull_from(self, branch: str) -> Pull | None:
        found = self._site.pulls_from(branch, "open") or self._site.pulls_from(branch, "closed")
        return next((pull for pull in found if pull.base.ref == self._policy.base), None)


def search_merge(site: Site, ticket: Ticket) -> Finding | None:
    """Gitea answers a fast-forward onto a base that has moved with an empty server error."""
    pull = site.get(Pull, f"/pulls/{ticket.intent['pull']}")
    if pull and pull.merged:
        return Finding("SUCCEEDED", f"it is merged as {pull.merge_commit_sha}")
    if pull is None or pull.state == "closed":
        return Finding("REJECTED", "the pull request was closed without being merged")
    has_moved = pull.base.sha != ticket.intent["base"]
    if has_moved and site.commits_ahead(pull.base.sha, ticket.intent["head"]):
        return Finding("REJECTED", "the base has moved on without it")
    return None


def _opened(reply: Reply) -> Finding | None:
    pull = parse(Pull, reply.data)
    return seen(pull, f"it is {pull.html_url}", {"number": pull.number})
