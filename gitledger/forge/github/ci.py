"""What CI says of a commit. GitHub has workflow runs, check runs and commit statuses; Gitea has only statuses."""

import re
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import islice
from typing import Literal, NamedTuple

from pydantic import AliasChoices, AliasPath, Field

from gitledger.forge.github import logs
from gitledger.forge.github.changes import Changes, seen
from gitledger.forge.github.client import Declined
from gitledger.forge.github.replies import Shape, parse
from gitledger.forge.github.site import Site
from gitledger.forge.interface import OUR_WORKFLOW, STEP_THAT_JUDGES, Checks, is_our_job
from gitledger.format.notes import NewNote
from gitledger.text import shorten
from gitledger.tickets.ticket import Finding, Ticket

Outcome = Literal["passed", "skipped", "pending", "failed", "stopped"]
"""One that was cancelled, or waits for a person, is `stopped`: it says nothing about the change."""

_OUTCOMES: dict[str | None, Outcome] = {
    None: "pending",
    "pending": "pending",
    "success": "passed",
    "neutral": "passed",
    "skipped": "skipped",
    "failure": "failed",
    "error": "failed",
    "timed_out": "failed",
    "startup_failure": "failed",
}
_JOB_ON_GITEA = re.compile(r"(/actions/runs/\d+)/jobs/\d+$")
RERUN = "rerun-workflow"
_MOST_ATTEMPTS = 3
_ANNOTATIONS = 20
_MOST_LOGS = 3
"""The jobs of a matrix mostly fail alike, and each log takes time."""


class Run(Shape, frozen=True):
    """Of a workflow."""

    id: int
    workflow_id: int
    event: str
    path: str
    html_url: str
    status: str | None
    conclusion: str | None
    name: str | None = None
    check_suite_id: int | None = None
    run_attempt: int = 1

    @property
    def outcome(self) -> Outcome:
        return _OUTCOMES.get(self.conclusion, "stopped") if self.status == "completed" else "pending"


class Check(NamedTuple):
    name: str
    outcome: Outcome
    url: str | None = None
    summary: str = ""
    run: Run | None = None
    job: int | None = None
    """The id of its check run, which for a job of Actions is also the job's."""
    has_annotations: bool = False
    may_be_any: bool = False
    """It stands for jobs whose names are not known, so it may be a required one."""

    @property
    def is_of_actions(self) -> bool:
        """GitHub's or Gitea's."""
        return self.run is not None or _JOB_ON_GITEA.search(self.url or "") is not None

    @property
    def is_reported(self) -> bool:
        """Whether it is a check of that name, and does not only stand for a workflow."""
        return self.job is not None or not (self.run or self.may_be_any)


class _Output(Shape, frozen=True):
    title: str | None = None
    summary: str | None = None
    text: str | None = None
    annotations_count: int = 0


class _Step(Shape, frozen=True):
    name: str
    conclusion: str | None


class _Job(Shape, frozen=True):
    """A check run, or a job as Actions lists it."""

    id: int
    name: str
    conclusion: str | None = None
    suite: int | None = Field(None, validation_alias=AliasPath("check_suite", "id"))
    output: _Output = Field(default_factory=_Output)
    steps: tuple[_Step, ...] | None = None
    details_url: str | None = None
    html_url: str | None = None


class _GiteaRun(Shape, frozen=True):
    id: int
    html_url: str


class _Status(Shape, frozen=True):
    context: str
    state: str = Field(validation_alias=AliasChoices("state", "status"))
    description: str | None = None
    target_url: str | None = None


class _Annotation(Shape, frozen=True):
    path: str
    start_line: int
    annotation_level: str | None
    message: str | None


class Reports:
    """Each list is read when it is first needed."""

    def __init__(self, site: Site, commit: str) -> None:
        self._site = site
        self._commit = commit

    @cached_property
    def all_runs(self) -> list[Run] | None:
        """`None` if the token may not read them."""
        if not self._site.has_actions:
            return []
        found = self._site.optional_list("/actions/runs", "workflow_runs", head_sha=self._commit)
        return None if found is None else sorted((parse(Run, each) for each in found), key=lambda run: run.id)

    @property
    def runs(self) -> list[Run]:
        """The latest for each workflow and event."""
        return list({(run.workflow_id, run.event): run for run in self.all_runs or ()}.values())

    @property
    def shows_every_check(self) -> bool:
        """A fine-grained token cannot read check runs, so it misses those of other apps than Actions."""
        return self._check_runs is not None

    @cached_property
    def checks(self) -> list[Check]:
        found = [check for run in self.runs for check in self._of_run(run)]
        suites = {run.check_suite_id for run in self.all_runs or ()}
        found += _of_other_apps([job for job in self._check_runs or () if job.suite is None or job.suite not in suites])
        statuses = self._site.optional_list(f"/commits/{self._commit}/status", "statuses")
        found += [self._with_its_job(_of_status(parse(_Status, each))) for each in statuses or ()]
        if self.all_runs is None and self._check_runs is None:
            why = "the token may not read it, and needs the permission Actions"
            found.append(Check("GitHub Actions", "stopped", summary=why, may_be_any=True))
        return found

    @cached_property
    def _check_runs(self) -> list[_Job] | None:
        if not self._site.has_actions:
            return []
        found = self._site.optional_list(f"/commits/{self._commit}/check-runs", "check_runs")
        return None if found is None else sorted((parse(_Job, each) for each in found), key=lambda job: job.id)

    def _with_its_job(self, check: Check) -> Check:
        """Gitea's own CI reports by statuses, and calls a cancelled job a failure. Only their links name the jobs."""
        link = _JOB_ON_GITEA.search(check.url or "")
        if self._site.has_actions or check.outcome != "failed" or link is None:
            return check
        runs = self._site.optional_list("/actions/runs", "workflow_runs", head_sha=self._commit)
        for run in (parse(_GiteaRun, each) for each in runs or ()):
            for job in self._jobs_of(run.id) if run.html_url.endswith(link[1]) else ():
                if (job.html_url or "").endswith(link[0]):
                    outcome: Outcome = "stopped" if job.conclusion == "cancelled" else "failed"
                    return check._replace(outcome=outcome, url=job.html_url, job=job.id)
        return check

    def _jobs_of(self, run: int) -> list[_Job]:
        return [parse(_Job, each) for each in self._site.optional_list(f"/actions/runs/{run}/jobs", "jobs") or ()]

    def _of_run(self, run: Run) -> Iterator[Check]:
        is_ours = run.path.partition("@")[0] == OUR_WORKFLOW
        if self._check_runs is None or (is_ours and run.outcome == "failed"):
            jobs = self._jobs_of(run.id)
        else:
            jobs = [job for job in self._check_runs if job.suite == run.check_suite_id]
        for job in {job.name: job for job in jobs}.values():
            check = _of_job(job, run)
            if is_ours:
                check = _without_blame_for_its_setup(check, job)
            if check.outcome == "stopped" and run.outcome == "pending":
                check = check._replace(outcome="pending")
            yield check
        # A queued run has no jobs yet, nor has one whose file is invalid. A running one may get more.
        if not jobs or run.outcome == "pending":
            yield Check(run.name or run.path, run.outcome, run.html_url, run.conclusion or "", run, may_be_any=not jobs)


def _of_other_apps(jobs: Sequence[_Job]) -> Iterator[Check]:
    """Two apps can use one name. A check that was cancelled gives way to any later one of its name."""
    last_of_name = {job.name: job for job in jobs}
    for job in {(job.suite, job.name): job for job in jobs}.values():
        check = _of_job(job, None)
        if check.outcome != "stopped" or last_of_name[job.name] is job:
            yield check


def _of_job(job: _Job, run: Run | None) -> Check:
    output = job.output
    outcome = _OUTCOMES.get(job.conclusion, "stopped")
    summary = "\n".join(filter(None, [output.title, output.summary, output.text]))
    if outcome == "stopped":
        summary = job.conclusion or ""
    return Check(job.name, outcome, job.details_url or job.html_url, summary, run, job.id, output.annotations_count > 0)


def _without_blame_for_its_setup(check: Check, job: _Job) -> Check:
    """Only one step of our own workflow looks at the change. An agent can mend none of the others."""
    for step in job.steps or ():
        if step.conclusion == "failure" and step.name != STEP_THAT_JUDGES:
            return check._replace(outcome="stopped", summary=f'its step "{step.name}" failed')
    return check


def _of_status(status: _Status) -> Check:
    return Check(status.context, _OUTCOMES.get(status.state, "stopped"), status.target_url, status.description or "")


# Which checks count, and what they come to.


class Ci(NamedTuple):
    state: Checks
    why: str = ""


def names_the_tests(required: Collection[str]) -> bool:
    """Whether the base's rules say which checks matter. Our own jobs test none of the code."""
    return not all(map(is_our_job, required))


def that_count(checks: Sequence[Check], required: Collection[str]) -> list[Check]:
    """The required ones, or all where none is. So does a failed job for which a required one may not have run."""
    if not names_the_tests(required):
        return list(checks)
    named = [check for check in checks if any(_fits(check, name) for name in required)]
    cut_short = [check.run for check in named if check.run and check.outcome in ("skipped", "stopped")]
    is_one_missing = bool(missing(checks, required))

    def counts(check: Check) -> bool:
        if check in named:
            return True
        if check.may_be_any:
            return check.outcome == "pending" or is_one_missing
        return check.outcome == "failed" and check.run in cut_short

    return list(filter(counts, checks))


def missing(checks: Sequence[Check], required: Collection[str]) -> list[str]:
    return [name for name in required if not any(_fits(check, name) for check in checks)]


def verdict(checks: Sequence[Check], required: Collection[str]) -> Ci:
    first = {check.outcome: check for check in reversed(that_count(checks, required))}
    if failed := first.get("failed"):
        return Ci("failed", f"{shorten(failed.name)} failed")
    if running := first.get("pending"):
        return Ci("pending", f"{shorten(running.name)} has not ended")
    if stopped := first.get("stopped"):
        return Ci("stopped", f"{shorten(stopped.name)}: {shorten(stopped.summary, 120) or 'it was stopped'}")
    if absent := missing(checks, required):
        return Ci("pending", f"the required check {shorten(absent[0])} has not reported")
    return Ci("passed" if first else "none")


def _fits(check: Check, required: str) -> bool:
    """Gitea's are patterns. A workflow's own name is no check's."""
    if not check.is_reported:
        return required == "*"
    return check.name == required or fnmatchcase(check.name, required)


# Telling an agent what failed.


def notes_on(site: Site, failed: Sequence[Check]) -> list[NewNote]:
    notes = []
    for index, check in enumerate(failed):
        lines = [f"the check {check.name} failed", check.url, check.summary, *_annotations(site, check)]
        if check.is_of_actions and check.job and index < _MOST_LOGS:
            lines.append(logs.of_job(site, check.job))
        notes.append(NewNote("checks", "CI", "\n".join(filter(None, lines))))
    return notes


def _annotations(site: Site, check: Check) -> Iterator[str]:
    if not check.has_annotations:
        return
    found = site.pages(_Annotation, f"/check-runs/{check.job}/annotations")
    for each in islice((each for each in found if each.annotation_level == "failure"), _ANNOTATIONS):
        yield f"{each.path}:{each.start_line}: {each.message or ''}"


# Starting a cancelled run again.


def rerun(changes: Changes, checks: Sequence[Check]) -> bool:
    """Returns whether any was started. The forge counts the attempts, so the limit holds for the whole fleet."""
    runs = {check.run.id: check.run for check in checks if check.run and check.outcome == "stopped"}
    due = [run for run in runs.values() if run.conclusion == "cancelled" and run.run_attempt < _MOST_ATTEMPTS]
    started = [run for run in due if _start_again(changes, run)]
    return bool(started)


def _start_again(changes: Changes, run: Run) -> bool:
    call = changes.site.call("POST", f"/actions/runs/{run.id}/rerun")
    intent = {"run": run.id, "attempt": run.run_attempt}
    with changes.turn(f"rerun-{run.id}") as turn:
        try:
            changes.send(turn, RERUN, f"starting workflow run {run.id} again", intent, call)
        except Declined as error:
            if error.is_passing or error.reply.status != 403:
                raise
            return False
    return True


def search_rerun(site: Site, ticket: Ticket) -> Finding | None:
    run = site.get(Run, f"/actions/runs/{ticket.intent['run']}")
    return seen(run and run.run_attempt > ticket.intent["attempt"], "it was started again")
