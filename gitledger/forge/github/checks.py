"""What CI and reviewers say of a change. GitHub has check runs and commit statuses; Gitea has only statuses."""

from collections.abc import Collection, Iterator
from itertools import count, islice
from typing import Any, Literal, NamedTuple
from urllib.parse import quote

from pydantic import AliasChoices, Field

from gitledger.forge.chain import conflict_notes
from gitledger.forge.github.client import Declined
from gitledger.forge.github.pulls import Pulls
from gitledger.forge.github.replies import Permission, Pull, Shape, User
from gitledger.forge.github.site import Site
from gitledger.forge.interface import Feedback
from gitledger.format.models import Task
from gitledger.format.notes import NewNote

Outcome = Literal["passed", "pending", "failed", "undecided"]
"""One that was cancelled, or waits for a person, is `undecided`: it says nothing about the change."""

_OUTCOMES: dict[str | None, Outcome] = {
    None: "pending",
    "pending": "pending",
    "success": "passed",
    "neutral": "passed",
    "skipped": "passed",
    "failure": "failed",
    "error": "failed",
    "timed_out": "failed",
}
_ANNOTATIONS = 20


class Check(NamedTuple):
    name: str
    outcome: Outcome
    url: str | None
    summary: str
    annotated_run: int | None = None


class _Output(Shape, frozen=True):
    title: str | None = None
    summary: str | None = None
    text: str | None = None
    annotations_count: int = 0


class _Run(Shape, frozen=True):
    id: int
    name: str
    conclusion: str | None
    output: _Output
    details_url: str | None = None
    html_url: str | None = None


class _Status(Shape, frozen=True):
    context: str
    state: str = Field(validation_alias=AliasChoices("state", "status"))
    description: str | None = None
    target_url: str | None = None


class _Page(Shape, frozen=True):
    total_count: int
    check_runs: tuple[_Run, ...] = ()
    statuses: tuple[_Status, ...] | None = None


class _Annotation(Shape, frozen=True):
    path: str
    start_line: int
    annotation_level: str | None
    message: str | None


def of_commit(site: Site, commit: str) -> list[Check]:
    """The latest of each name. `commit` may be a branch."""
    path = f"/commits/{quote(commit, safe='')}"
    runs = _listed(site, f"{path}/check-runs") if site.has_check_runs else []
    latest = {run.name: run for run in sorted(runs, key=lambda run: run.id)}
    return [*map(_of_run, latest.values()), *map(_of_status, _listed(site, f"{path}/status"))]


def failing_lines(site: Site, check: Check) -> Iterator[str]:
    """GitHub Actions leaves the summary empty, and says what failed in annotations."""
    if check.annotated_run is None:
        return
    found = site.pages(_Annotation, f"/check-runs/{check.annotated_run}/annotations")
    for each in islice((each for each in found if each.annotation_level == "failure"), _ANNOTATIONS):
        yield f"{each.path}:{each.start_line}: {each.message or ''}"


def _listed(site: Site, path: str) -> list[Any]:
    found: list[Any] = []
    name, size = site.page_size
    for number in count(1):
        try:
            page = site.get(_Page, path, **{name: size}, page=number)
        except Declined as error:
            # A fine-grained token may be unable to read checks. The forge's own rules still hold up the merge.
            if error.is_passing or error.reply.status != 403:
                raise
            break
        items = [*page.check_runs, *(page.statuses or ())] if page else []
        found += items
        if len(items) < size:
            break
    return found


def _of_run(run: _Run) -> Check:
    output = run.output
    summary = "\n".join(filter(None, [output.title, output.summary, output.text]))
    outcome = _OUTCOMES.get(run.conclusion, "undecided")
    annotated = run.id if output.annotations_count else None
    return Check(run.name, outcome, run.details_url or run.html_url, summary, annotated)


def _of_status(status: _Status) -> Check:
    outcome = _OUTCOMES.get(status.state, "undecided")
    return Check(status.context, outcome, status.target_url, status.description or "")


# What stands against an open pull request: failed checks, requested changes and conflicts.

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


class _LineComment(Shape, frozen=True):
    pull_request_review_id: int | None
    path: str
    body: str
    line: int | None = None
    original_line: int | None = None
    position: int | None = None
    """On Gitea, the line. On GitHub, a place in the diff."""


def feedback_on(pulls: Pulls, task: Task, pull: Pull) -> Feedback:
    site, head = pulls.site, pull.head.sha
    if pull.state != "open":
        return Feedback(head)
    found = of_commit(site, head)
    failed = [check for check in found if check.outcome == "failed"]
    on_base = of_commit(site, pulls.policy.base) if failed else []
    red_on_base = {check.name for check in on_base if check.outcome == "failed"}
    notes = [
        *_requested_changes(pulls, pull, task.returned.sources if task.returned else ()),
        *(conflict_notes(pulls.branches, pulls.policy, task, head) if pull.mergeable is False else ()),
        *(_failure(site, check) for check in failed if check.name not in red_on_base),
    ]
    pending = tuple(check.name for check in found if check.outcome == "pending")
    return Feedback(head, tuple(notes), pending, tuple(check.name for check in failed if check.name in red_on_base))


def may_instruct(pulls: Pulls, login: str) -> bool:
    """Whether policy lists this person, or they may write. To be a member or a collaborator is not enough."""
    if login.lower() in pulls.policy.approver_logins:
        return True
    try:
        found = pulls.site.get(Permission, f"/collaborators/{quote(login)}/permission")
    except Declined as error:
        # Gitea tells only an administrator.
        if error.is_passing or error.reply.status != 403:
            raise
        return False
    return found is not None and found.permission in ("owner", "admin", "write")


def _failure(site: Site, check: Check) -> NewNote:
    lines = [f"the check {check.name} failed", check.url, check.summary, *failing_lines(site, check)]
    return NewNote("checks", "CI", "\n".join(filter(None, lines)))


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
        for comment in site.pages(_LineComment, path):
            if comment.pull_request_review_id in ids:
                line = comment.position if site.position_is_line else comment.line or comment.original_line
                place = f"{comment.path}:{line}" if line else comment.path
                yield f"{place}: {comment.body}"


def _source(review: _Review) -> str:
    return f"review:{review.id}"
