"""GitHub Actions: workflow runs, their jobs, and logs that lie on another host. Importing this adds the routes."""

from dataclasses import dataclass, field

from tests.forge.standin import shapes
from tests.forge.standin.hub import refuse, route
from tests.forge.standin.server import Answer


@dataclass
class Job:
    id: int
    name: str
    state: str
    """`pending`, or a conclusion."""
    log_url: str | None = None
    failed_step: str = "Test"


@dataclass
class Run:
    """Until it has jobs it is queued, and shows in no rollup."""

    id: int
    sha: str
    workflow: str
    event: str
    jobs: list = field(default_factory=list)
    attempt: int = 1
    conclusion: str | None = None
    """Of one that ended without jobs."""

    @property
    def progress(self):
        states = {job.state for job in self.jobs}
        if self.conclusion:
            return {"status": "completed", "conclusion": self.conclusion}
        if not states or "pending" in states:
            return {"status": "in_progress" if states else "queued", "conclusion": None}
        worst = next((state for state in ("failure", "cancelled") if state in states), "success")
        return {"status": "completed", "conclusion": worst}


def queue_run(hub, sha, workflow="tests", event="pull_request", **jobs):
    """Each keyword is a job, with its state."""
    run = Run(next(hub._identities), sha, workflow, event)
    hub.runs.append(run)
    for name, state in jobs.items():
        add_job(hub, run, name, state)
    return run


def add_job(hub, run, name, state, **details):
    run.jobs.append(Job(next(hub._identities), name, state, **details))
    return run.jobs[-1]


def _run(hub, run):
    urls = shapes._urls("jobs logs check_suite cancel rerun artifacts workflow")
    repositories = dict.fromkeys(["repository", "head_repository"], shapes.repository(hub.repo))
    workflow = {"name": run.workflow, "path": f".github/workflows/{run.workflow}.yml", "display_title": run.workflow}
    numbers = {"workflow_id": sum(run.workflow.encode()), "check_suite_id": run.id, "run_attempt": run.attempt}
    head = {"head_sha": run.sha, "head_branch": None, "head_commit": None, "pull_requests": [], "event": run.event}
    return (
        shapes._identity("WFR", run.id)
        | urls
        | repositories
        | workflow
        | numbers
        | head
        | run.progress
        | {"run_number": 1}
    )


def _job(run, job):
    progress = {"status": "completed", "conclusion": job.state}
    if job.state == "pending":
        progress = {"status": "in_progress", "conclusion": None}
    unset = "workflow_name head_branch completed_at runner_id runner_name runner_group_id runner_group_name"
    said = {"name": job.name, "run_id": run.id, "head_sha": run.sha, "started_at": shapes.LONG_AGO, "labels": []}
    steps = {"steps": [{"name": job.failed_step, "number": 1, **progress}]}
    return (
        shapes._identity("CR", job.id)
        | shapes._urls("run check_run")
        | dict.fromkeys(unset.split())
        | said
        | progress
        | steps
    )


def _forbidden(hub, permission):
    return permission in hub.withheld and refuse(403, "Resource not accessible by personal access token")


def _find(hub, identity):
    return next(run for run in hub.runs if run.id == int(identity))


@route("GET", "/actions/runs")
def runs(hub, request):
    found = [run for run in reversed(hub.runs) if run.sha == request.query["head_sha"]]
    page = hub._page(request, found, lambda run: _run(hub, run))
    return _forbidden(hub, "actions") or page._replace(body={"total_count": len(found), "workflow_runs": page.body})


@route("GET", r"/actions/runs/(\d+)")
def one_run(hub, request, identity):
    return Answer(200, _run(hub, _find(hub, identity)))


@route("GET", r"/actions/runs/(\d+)/jobs")
def jobs(hub, request, identity):
    run = _find(hub, identity)
    page = hub._page(request, run.jobs, lambda job: _job(run, job))
    return page._replace(body={"total_count": len(run.jobs), "jobs": page.body})


@route("GET", r"/actions/jobs/(\d+)/logs")
def log(hub, request, identity):
    [job] = (job for run in hub.runs for job in run.jobs if job.id == int(identity))
    return Answer(302, None, (("Location", job.log_url),)) if job.log_url else refuse(410, "The log has expired")


@route("POST", r"/actions/runs/(\d+)/rerun")
def rerun(hub, request, identity):
    run = _find(hub, identity)
    if run.progress["status"] != "completed":
        return refuse(403, "This workflow is already running")
    if refusal := _forbidden(hub, "actions: write"):
        return refusal
    run.attempt, run.jobs, run.conclusion = run.attempt + 1, [], None
    return Answer(201, {})
