"""One repository on GitHub: reading it, and spelling the calls that change it."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from gitledger.errors import Failed
from gitledger.forge.github import replies, standings
from gitledger.forge.github.client import Call, Client, Reply, ReplyCache, declined
from gitledger.forge.github.replies import Label, Pull, ReviewReply, S, Shape, parse
from gitledger.format.models import Task

_FORCE_PUSHES = """query ForcePushes($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    timelineItems(last: 1, itemTypes: [HEAD_REF_FORCE_PUSHED_EVENT]) {
      nodes { __typename ... on HeadRefForcePushedEvent { createdAt } }
    }
  } }
}"""


_UPDATE_RULE = """query UpdateRule($owner: String!, $name: String!, $base: String!, $ref: String!) {
  repository(owner: $owner, name: $name) {
    mergeQueue(branch: $base) { id }
    ref(qualifiedName: $ref) {
      refUpdateRule {
        requiredApprovingReviewCount requiresCodeOwnerReviews requiresConversationResolution requiresLinearHistory
      }
    }
  }
}"""


class UpdateRule(Shape, frozen=True):
    """What GitHub's older kind of protection demands of this token. Over REST only an administrator may read that."""

    requiredApprovingReviewCount: int | None = None
    requiresCodeOwnerReviews: bool = False
    requiresConversationResolution: bool = False
    requiresLinearHistory: bool = False
    has_queue: bool = False


class _ForcePush(Shape, frozen=True):
    createdAt: datetime


class _ForcePushes(Shape, frozen=True):
    timelineItems: standings.Nodes[_ForcePush]


class Site:
    """The methods from `pull` on are those that Gitea answers differently."""

    page_size: tuple[str, int] = ("per_page", 100)
    creates_labels_on_use = True
    has_actions = True
    has_rulesets = True
    tells_of_blocks = True
    """It says when its rules forbid a merge."""
    updates_branches = True
    notices_merges = True
    """It calls a pull request merged soon after the base has its head."""
    position_is_line = False
    awaited_issues: tuple[str, ...] = ("dependencies/blocked_by", "sub_issues")
    """Below an issue, the lists of those that it waits for."""

    def __init__(self, client: Client, repo: str, cache: Path) -> None:
        self.client = client
        self._cache = ReplyCache(client, cache)
        self.repo = repo

    def call(self, verb: str, path: str, body: dict[str, Any] | None = None) -> Call:
        return Call(verb, f"{self.client.root}/repos/{self.repo}{path}", body)

    def ask(self, path: str, **query: str | int) -> Reply:
        """A 404 or a redirect from here is about the path: the repository itself is there, and readable."""
        path = path + (f"?{urlencode(query)}" if query else "")
        name = self.repo
        reply = self._cache.read(self.call("GET", path))
        if reply.is_redirect or reply.status in (404, 410):
            self._find_repository(needs_issues=path.startswith("/issues"))
        return reply if self.repo == name else self._cache.read(self.call("GET", path))

    def get(self, shape: type[S], path: str, **query: str | int) -> S | None:
        reply = self.ask(path, **query)
        return None if reply.status == 404 else parse(shape, self.accepted(reply, path))

    def pages(self, shape: type[S], path: str, **query: str | int) -> Iterator[S]:
        """Every page. GitHub refuses a high page number that comes without the cursor from the page before."""
        seen = 0
        place = dict[str, str]()
        for page in count(1):
            reply = self.ask(path, **{**query, **dict([self.page_size]), "page": page, **place})
            place = reply.next_query or {}
            items = self.accepted(reply, path)
            if not isinstance(items, list):
                raise replies.unexpected(f"{path} is not a list")
            yield from (parse(shape, item) for item in items)
            seen += len(items)
            if not items or not self.has_more(reply, seen):
                return

    def optional_list(self, path: str, key: str | None = None, **query: str) -> list[Any] | None:
        """Every page of the list, which may stand under a key. `None` if the token or the plan does not cover it."""
        found: list[Any] = []
        name, size = self.page_size
        for page in count(1):
            reply = self.ask(path, **query, **{name: size}, page=page)
            if reply.status == 403:
                return None
            if reply.status == 404:
                break
            data = self.accepted(reply, path)
            items = (data[key] or []) if isinstance(data, dict) and key in data else data
            if not isinstance(items, list):
                raise replies.unexpected(f"{path} is not a list")
            found += items
            if len(items) < size and reply.next_query is None:
                break
        return found

    def accepted(self, reply: Reply, path: str) -> Any:
        if reply.status != 200:
            raise declined(self.client.host, reply, f"a read of {self.repo}{path}")
        return reply.data

    def query(self, query: str, **variables: Any) -> Any:
        reply = self.client.read(self.graphql(query, **variables))
        if reply.status != 200 or reply.errors or not isinstance(reply.data, dict):
            raise declined(self.client.host, reply, "a GraphQL query")
        return reply.data.get("data")

    def _about_repository(self, query: str, **variables: Any) -> dict[str, Any]:
        return self._partly_about_repository(query, **variables)[0]

    def _partly_about_repository(self, query: str, **variables: Any) -> tuple[dict[str, Any], bool]:
        """A part that is not found is null, and spoils none of the others. Also says if the checks were withheld."""
        owner, _, name = self.repo.partition("/")
        reply = self.client.read(self.graphql(query, owner=owner, name=name, **variables))
        errors = [each for each in reply.errors if not standings.withholds_checks(each)]
        data = reply.data.get("data") if isinstance(reply.data, dict) else None
        found = data.get("repository") if isinstance(data, dict) else None
        if isinstance(found, dict) and all(each.get("type") == "NOT_FOUND" for each in errors):
            return found, errors != reply.errors
        self._find_repository(needs_issues=False)
        raise declined(self.client.host, reply, "a GraphQL query")

    def merge_methods(self) -> tuple[str, ...]:
        allowed = self.get(replies.MergeSettings, "") or replies.MergeSettings.model_validate({})
        return tuple(method for method, is_allowed in allowed if is_allowed)

    def commits_ahead(self, base: str, head: str) -> int | None:
        """How many commits `head` has that `base` lacks; `None` when one of the two is unknown."""
        found = self.get(replies.Comparison, f"/compare/{quote(base)}...{quote(head)}", per_page=1)
        return found.total_commits if found else None

    def _find_repository(self, needs_issues: bool) -> None:
        """A private repository answers a stranger with 404, and a renamed one redirects."""
        reply = self.client.follow(self.client.read(self.call("GET", "")))
        if reply.status == 404:
            message = f"{self.client.origin}{self.client.root} has no repository {self.repo} that the token can see"
            hint = "check the token's access, and policy repo and api_url (Gitea's ends in /api/v1)"
            raise Failed("repository_unreadable", message, hint)
        found = parse(replies.Repo, self.accepted(reply, ""))
        if needs_issues and not found.has_issues:
            raise Failed("issues_disabled", f"{self.repo} has issues turned off", "turn them on in its settings")
        if found.full_name.lower() != self.repo.lower():
            self.repo = quote(found.full_name)

    def pull(self, number: int) -> Pull | None:
        return self.get(Pull, f"/pulls/{number}")

    def pulls_from(self, branch: str, state: str) -> list[Pull]:
        """Newest first."""
        found = self.pages(Pull, "/pulls", state=state, head=f"{self.repo.partition('/')[0]}:{branch}")
        return [pull for pull in found if pull.head.ref == branch and not pull.from_fork]

    def glance(self, tasks: Sequence[Task], base: str, approvers: Collection[str]) -> standings.Glance:
        glance = standings.Glance({})
        for start in range(0, len(tasks), standings.BATCH):
            batch = tasks[start : start + standings.BATCH]
            query, variables = standings.query_for(batch, base)
            answers, is_withheld = self._partly_about_repository(query, **variables)
            glance = standings.glance_at(answers, glance.standings, has_rollups=glance.has_rollups and not is_withheld)
            for index, task in enumerate(batch):
                if standing := standings.standing_in(answers.get(f"t{index}"), approvers):
                    glance.standings[task.id] = standing
        return glance

    def closer(self, number: int) -> str | None:
        """The login of whoever closed the issue or the pull request."""
        found = self.get(replies.IssueReply, f"/issues/{number}")
        return found.closed_by.login if found and found.closed_by else None

    def last_force_push(self, number: int) -> datetime | None:
        """After a rebase, GitHub can show an old approval as one of the new head."""
        found = parse(_ForcePushes, self._about_repository(_FORCE_PUSHES, number=number).get("pullRequest"))
        return next((each.createdAt for each in found.timelineItems.nodes), None)

    def update_rule(self, base: str) -> UpdateRule:
        found = self._about_repository(_UPDATE_RULE, base=base, ref=f"refs/heads/{base}")
        rule = (found.get("ref") or {}).get("refUpdateRule") or {}
        return parse(UpdateRule, {**rule, "has_queue": bool(found.get("mergeQueue"))})

    def method_for_a_batch(self) -> str:
        return "merge"

    def has_more(self, reply: Reply, seen: int) -> bool:
        return reply.next_query is not None

    def review_counts(self, review: ReviewReply, login: str) -> bool:
        """Anyone at all can approve a public repository's pull request."""
        if review.author_association in ("OWNER", "MEMBER", "COLLABORATOR"):
            return True
        # A token that cannot see an organisation's private members is told that they are strangers.
        found = self.get(replies.Permission, f"/collaborators/{quote(login)}/permission")
        return found is not None and found.permission in ("admin", "write")

    def line_comment_paths(self, number: int, reviews: list[int]) -> list[str]:
        """A review's own list gives no line numbers."""
        return [f"/pulls/{number}/comments"]

    def merge(self, number: int, head: str, method: str, message: str) -> Call:
        body = {"sha": head, "merge_method": method, "commit_message": message}
        return self.call("PUT", f"/pulls/{number}/merge", body)

    def remove_label(self, issue: int, label: Label) -> Call:
        return self.call("DELETE", f"/issues/{issue}/labels/{quote(label.name, safe='')}")

    def graphql(self, query: str, **variables: Any) -> Call:
        return Call("POST", f"{self.client.root.removesuffix('/v3')}/graphql", {"query": query, "variables": variables})
