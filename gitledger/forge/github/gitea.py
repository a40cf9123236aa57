"""Where Gitea's API differs from GitHub's."""

import time
from collections.abc import Collection, Sequence
from datetime import datetime
from itertools import islice
from typing import Any

from gitledger.errors import Failed, Unavailable
from gitledger.forge.github.client import Call, Reply
from gitledger.forge.github.replies import (
    CommitReply,
    Label,
    Pull,
    Ref,
    Repo,
    ReviewReply,
    Shape,
    User,
    parse,
    unexpected,
)
from gitledger.forge.github.rules import Branch, branch_of
from gitledger.forge.github.site import Site, UpdateRule
from gitledger.forge.github.standings import Glance
from gitledger.forge.interface import Hold, Standing
from gitledger.format.models import Task

_CLOSED_PULLS_SEARCHED = 200
_CATCH_UP_SECONDS = 0.5


class _Happening(Shape, frozen=True):
    type: str
    user: User | None = None


class GiteaSite(Site):
    page_size = ("limit", 50)
    # It takes a label that does not exist with status 200, and adds nothing.
    creates_labels_on_use = False
    has_actions = False
    has_rulesets = False
    tells_of_blocks = False
    # It keeps an approval for as long as the diff stays the same, whoever pushes.
    updates_branches = False
    notices_merges = False
    position_is_line = True
    awaited_issues = ("dependencies",)

    def pull(self, number: int) -> Pull | None:
        """`head.sha` follows the branch, even after the merge. Files and merges go by the pull request's own ref."""
        deadline = time.monotonic() + self.client.timeout
        while pull := super().pull(number):
            head = self._own_head(number)
            # That ref is updated a moment after a push.
            if pull.state == "closed" or pull.head.sha in (head, ""):
                commits = sum(
                    1 for _ in self.pages(CommitReply, f"/pulls/{number}/commits", files="false", stat="false")
                )
                changes = {"head": pull.head.model_copy(update={"sha": head, "ref": _branch(pull)}), "commits": commits}
                return pull.model_copy(update={**changes, "changed_files": None})
            if time.monotonic() > deadline:
                message = f"Gitea has not yet taken in the last push to #{number}"
                raise Unavailable("forge_lagging", message, "try again")
            time.sleep(_CATCH_UP_SECONDS)
        return None

    def pulls_from(self, branch: str, state: str) -> list[Pull]:
        """It cannot filter by branch."""
        found = self.pages(Pull, "/pulls", state=state, sort="recentupdate")
        recent = islice(found, None if state == "open" else _CLOSED_PULLS_SEARCHED)
        ours = [pull for pull in recent if _branch(pull) == branch and not pull.from_fork]
        return sorted(ours, key=lambda pull: -pull.number)

    def glance(self, tasks: Sequence[Task], base: str, approvers: Collection[str]) -> Glance:
        """It has no batched query, and no hourly limit either."""
        found = self._merged_unrecorded([task for task in tasks if task.pr is None])
        recorded = [(task, task.pr.number) for task in tasks if task.pr and task.pr.number]
        if not recorded:
            return Glance(found, has_rollups=False)
        rules = branch_of(self, base)
        for task, number in recorded:
            if pull := super().pull(number):
                standing = _outline(pull)
                if standing.state == "open":
                    standing = self._with_reviews(standing, pull, rules, approvers)
                found[task.id] = standing
        return Glance(found, has_rollups=False, precedent=self._last_merged_head() or rules.commit)

    def closer(self, number: int) -> str | None:
        """Without a page, it sends the whole timeline. With one, it does not say if there are more."""
        path = f"/issues/{number}/timeline"
        events = [parse(_Happening, each) for each in self.accepted(self.ask(path), path) or ()]
        return next((each.user.login for each in reversed(events) if each.type == "close" and each.user), None)

    def last_force_push(self, number: int) -> datetime | None:
        """A review stays with the commit that it was given for."""
        return None

    def update_rule(self, base: str) -> UpdateRule:
        """The branch itself shows all its rules."""
        return UpdateRule()

    def method_for_a_batch(self) -> str:
        """A fast-forward gives the base the very commit that was tested, and fails if the base has moved."""
        found = self.get(Repo, "")
        return "fast-forward-only" if found and found.allow_fast_forward_only_merge else "merge"

    def has_more(self, reply: Reply, seen: int) -> bool:
        """Some lists have no `Link` header."""
        total = reply.headers.get("x-total-count", "")
        return super().has_more(reply, seen) or (total.isdecimal() and seen < int(total))

    def review_counts(self, review: ReviewReply, login: str) -> bool:
        return review.official

    def line_comment_paths(self, number: int, reviews: list[int]) -> list[str]:
        return [f"/pulls/{number}/reviews/{review}/comments" for review in reviews]

    def merge(self, number: int, head: str, method: str, message: str) -> Call:
        body = {"head_commit_id": head, "Do": method, "MergeMessageField": message}
        return self.call("POST", f"/pulls/{number}/merge", body)

    def remove_label(self, issue: int, label: Label) -> Call:
        return self.call("DELETE", f"/issues/{issue}/labels/{label.id}")

    def graphql(self, query: str, **variables: Any) -> Call:
        raise Failed("no_projects", "Gitea has no API for projects", "git polaris policy set project none")

    def _merged_unrecorded(self, tasks: Sequence[Task]) -> dict[str, Standing]:
        if not tasks:
            return {}
        recent = islice(self.pages(Pull, "/pulls", state="closed", sort="recentupdate"), _CLOSED_PULLS_SEARCHED)
        merged = {_branch(pull): _outline(pull) for pull in recent if pull.merged}
        return {task.id: merged[task.branch] for task in tasks if task.branch in merged}

    def _last_merged_head(self) -> str | None:
        latest = self.accepted(self.ask("/pulls", state="closed", sort="recentupdate", limit=3), "/pulls")
        return next((pull.head.sha for pull in (parse(Pull, each) for each in latest) if pull.merged), None)

    def _with_reviews(self, standing: Standing, pull: Pull, rules: Branch, approvers: Collection[str]) -> Standing:
        last = {
            review.user.login.lower(): review
            for review in self.pages(ReviewReply, f"/pulls/{pull.number}/reviews")
            if review.user and review.state in ("APPROVED", "REQUEST_CHANGES") and not review.dismissed
        }
        verdicts = [review.state for login, review in last.items() if review.official or login in approvers]
        hold: Hold | None = None
        if pull.draft:
            hold = "draft"
        elif not pull.mergeable:
            hold = "conflict"
        elif verdicts.count("APPROVED") < rules.required_approvals:
            hold = "review"
        wants_changes = "REQUEST_CHANGES" in verdicts
        return standing._replace(hold=hold, is_approved="APPROVED" in verdicts, wants_changes=wants_changes)

    def _own_head(self, number: int) -> str:
        name = f"refs/pull/{number}/head"
        found = self.accepted(self.ask(f"/git/{name}"), f"/git/{name}")
        for ref in (parse(Ref, each) for each in (found if isinstance(found, list) else [found])):
            if ref.ref == name:
                return ref.object.sha
        raise unexpected(f"there is no {name}")


def _outline(pull: Pull) -> Standing:
    changed_at = pull.updated_at.timestamp() if pull.updated_at else 0
    return Standing(pull.head.sha, "merged" if pull.merged else pull.state, changed_at)


def _branch(pull: Pull) -> str:
    """Once the branch is deleted, only the label names it."""
    return pull.head.label or pull.head.ref
