"""Where Gitea's API differs from GitHub's."""

import time
from itertools import islice
from typing import Any

from gitledger.errors import Failed, Unavailable
from gitledger.forge.github.client import Call, Reply
from gitledger.forge.github.replies import CommitReply, Label, Pull, Ref, ReviewReply, parse, unexpected
from gitledger.forge.github.site import Site

_CLOSED_PULLS_SEARCHED = 200
_CATCH_UP_SECONDS = 0.5


class GiteaSite(Site):
    page_size = ("limit", 50)
    # It takes a label that does not exist with status 200, and adds nothing.
    creates_labels_on_use = False
    has_check_runs = False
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

    def _own_head(self, number: int) -> str:
        name = f"refs/pull/{number}/head"
        found = self.accepted(self.ask(f"/git/{name}"), f"/git/{name}")
        for ref in (parse(Ref, each) for each in (found if isinstance(found, list) else [found])):
            if ref.ref == name:
                return ref.object.sha
        raise unexpected(f"there is no {name}")


def _branch(pull: Pull) -> str:
    """Once the branch is deleted, only the label names it."""
    return pull.head.label or pull.head.ref
