"""What stands against an open pull request: failed checks, requested changes and conflicts."""

from collections.abc import Collection, Iterator
from urllib.parse import quote

from gitledger.forge.chain import conflict_notes
from gitledger.forge.github import ci
from gitledger.forge.github.client import Declined
from gitledger.forge.github.pulls import Pulls
from gitledger.forge.github.replies import LineComment, Permission, Pull, Shape, User
from gitledger.forge.github.rules import BaseRules
from gitledger.forge.github.site import Site
from gitledger.forge.interface import Feedback
from gitledger.format.models import Task
from gitledger.format.notes import NewNote

_REQUESTS = ("CHANGES_REQUESTED", "REQUEST_CHANGES")
_COMMENTS = ("COMMENTED", "COMMENT")
_SETTLED = ("APPROVED", "DISMISSED")


class _Review(Shape, frozen=True):
    id: int
    user: User | None
    state: str
    body: str | None = None
    dismissed: bool = False
    official: bool = False


def feedback_on(pulls: Pulls, task: Task, pull: Pull) -> Feedback:
    site, head = pulls.site, pull.head.sha
    if pull.state != "open":
        return Feedback(head)
    rules = BaseRules(site, pulls.policy.base)
    found = ci.that_count(ci.Reports(site, head).checks, rules.required_checks)
    failed = [check for check in found if check.outcome == "failed"]
    on_base = ci.Reports(site, rules.branch.commit).checks if failed else []
    red_on_base = {check.name for check in on_base if check.outcome == "failed"}
    notes = [
        *_requested_changes(pulls, pull, task.returned.sources if task.returned else ()),
        *(conflict_notes(pulls.branches, pulls.policy, task, head) if pull.mergeable is False else ()),
        *ci.notes_on(site, [check for check in failed if check.name not in red_on_base]),
    ]
    pending = tuple(check.name for check in found if check.outcome == "pending")
    return Feedback(head, tuple(notes), pending, tuple(check.name for check in failed if check.name in red_on_base))


def may_instruct(pulls: Pulls, login: str) -> bool:
    """Whether policy lists this person, or they may write. To be a member or a collaborator is not enough."""
    if login.lower() in pulls.policy.approver_logins:
        return True
    return bool(may_write(pulls.site, login))


def may_write(site: Site, login: str) -> bool | None:
    """`None` if the forge will not say. Gitea tells only an administrator."""
    try:
        found = site.get(Permission, f"/collaborators/{quote(login)}/permission")
    except Declined as error:
        if error.is_passing or error.reply.status != 403:
            raise
        return None
    return found is not None and found.may_write


def _requested_changes(pulls: Pulls, pull: Pull, noted: Collection[str]) -> Iterator[NewNote]:
    for login, reviews in _unanswered(pulls.site, pull, noted).items():
        if any(review.official for review in reviews) or may_instruct(pulls, login):
            said = [review.body for review in reviews if review.body]
            lines = [f"@{login} asked for changes", *said, *_line_comments(pulls.site, pull, reviews)]
            yield NewNote("review", f"@{login}", "\n".join(lines), _source(reviews[-1]))


def _unanswered(site: Site, pull: Pull, noted: Collection[str]) -> dict[str, list[_Review]]:
    """By author, each new request for changes with their comments around it: people often send those one by one."""
    by_author: dict[str, list[_Review]] = {}
    for review in sorted(site.pages(_Review, f"/pulls/{pull.number}/reviews"), key=lambda review: review.id):
        if review.user is None:
            continue
        theirs = by_author.setdefault(review.user.login, [])
        if review.state in _SETTLED or review.dismissed or _source(review) in noted:
            theirs.clear()
        elif review.state in (*_REQUESTS, *_COMMENTS):
            theirs.append(review)
    return {login: theirs for login, theirs in by_author.items() if any(each.state in _REQUESTS for each in theirs)}


def _line_comments(site: Site, pull: Pull, reviews: list[_Review]) -> Iterator[str]:
    ids = [review.id for review in reviews]
    for path in site.line_comment_paths(pull.number, ids):
        for comment in site.pages(LineComment, path):
            if comment.pull_request_review_id in ids:
                yield f"{comment.place(site.position_is_line)}: {comment.body}"


def _source(review: _Review) -> str:
    return f"review:{review.id}"
