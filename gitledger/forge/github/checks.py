"""What CI says of a commit. GitHub has check runs and commit statuses; Gitea has only statuses."""

from collections.abc import Iterator
from itertools import count, islice
from typing import Any, Literal, NamedTuple
from urllib.parse import quote

from pydantic import AliasChoices, Field

from gitledger.forge.github.client import Declined
from gitledger.forge.github.replies import Shape
from gitledger.forge.github.site import Site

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
