"""CI's results, comments on lines, and the links between issues. Importing this adds their routes to the hub."""

from tests.forge.standin import shapes
from tests.forge.standin.hub import refuse, route
from tests.forge.standin.server import Answer


def _named(hub, ref, kind):
    """The commit, and its checks of one kind with what was said of each. One with no details is a check run."""
    sha = hub._tips().get(ref, ref)
    found = [(name, state, hub.check_details.get((sha, name), {})) for name, state in hub.checks.get(sha, {}).items()]
    return sha, [each for each in found if each[2].get("kind", "run") == kind]


def _record(hub, sha, name, state, **details):
    hub.checks.setdefault(sha, {})[name] = state
    details = hub.check_details[sha, name] = {"id": next(hub._identities), **details}
    return details


def _status(name, state, details):
    said = {"context": name, "state": state, "description": details["summary"], "target_url": details["url"]}
    return shapes._identity("SC", details["id"]) | {"url": shapes.WEB, "avatar_url": None} | said


def _run(sha, name, state, details):
    output = {"title": None, "summary": details.get("summary"), "text": None, "annotations_url": shapes.WEB}
    progress = {"status": "completed", "conclusion": state}
    if state == "pending":
        progress = {"status": "in_progress", "conclusion": None}
    return (
        dict.fromkeys(["started_at", "completed_at", "external_id", "app"])
        | {"check_suite": {"id": details["suite"]} if "suite" in details else None}
        | {"id": details.get("id", 0), "node_id": "CR_1", "url": shapes.WEB, "html_url": shapes.WEB}
        | {"name": name, "head_sha": sha, "details_url": details.get("url"), "pull_requests": []}
        | {"output": output | {"annotations_count": len(details.get("annotations", ()))}}
        | progress
    )


@route("POST", "/statuses/(.+)")
def post_status(hub, request, sha):
    body = request.body
    said = {"kind": "status", "summary": body.get("description"), "url": body.get("target_url")}
    details = _record(hub, sha, body["context"], body["state"], **said)
    return Answer(201, _status(body["context"], body["state"], details) | {"creator": None})


@route("GET", "/commits/(.+)/status")
def combined_status(hub, request, ref):
    sha, found = _named(hub, ref, "status")
    states = {state for _, state, _ in found}
    # With no status at all, GitHub says that the commit is pending.
    state = "failure" if states & {"failure", "error"} else "success" if states == {"success"} else "pending"
    page = hub._page(request, found, lambda each: _status(*each))
    whole = {"state": state, "sha": sha, "total_count": len(found), "url": shapes.WEB, "commit_url": shapes.WEB}
    return page._replace(body=whole | {"statuses": page.body, "repository": shapes.repository(hub.repo)})


def add_check_run(hub, sha, name, state, summary=None, url=None, annotations=()):
    """Only an app can make one. Each annotation is a path, a line and a message."""
    _record(hub, sha, name, state, summary=summary, url=url, annotations=annotations)


@route("GET", "/commits/(.+)/check-runs")
def check_runs(hub, request, ref):
    if "checks" in hub.withheld:
        return refuse(403, "Resource not accessible by personal access token")
    sha, found = _named(hub, ref, "run")
    for run in (run for run in hub.runs if run.sha == sha):
        found += [(job.name, job.state, {"id": job.id, "suite": run.id}) for job in run.jobs]
    page = hub._page(request, found, lambda each: _run(sha, *each))
    return page._replace(body={"total_count": len(found), "check_runs": page.body})


@route("GET", r"/check-runs/(\d+)/annotations")
def annotations(hub, request, identity):
    def render(annotation):
        path, line, message = annotation
        place = {"path": path, "start_line": line, "end_line": line, "blob_href": shapes.WEB}
        rest = dict.fromkeys(["start_column", "end_column", "title", "raw_details"])
        return place | rest | {"annotation_level": "failure", "message": message}

    [details] = (each for each in hub.check_details.values() if each["id"] == int(identity))
    return hub._page(request, details["annotations"], render)


@route("GET", "/pulls/N/comments")
def line_comments(hub, request, thread):
    def render(pair):
        review, comment = pair
        links = {name: {"href": shapes.WEB} for name in ("self", "html", "pull_request")}
        commits = dict.fromkeys(["commit_id", "original_commit_id"], review["commit_id"])
        author = {name: review[name] for name in ("user", "author_association")}
        place = {"diff_hunk": "@@", "position": 1, "pull_request_review_id": review["id"], "_links": links}
        return shapes._urls("pull_request") | shapes._identity("PRRC", 1) | commits | author | place | comment

    return hub._page(request, thread.pull.line_comments, render)


def _issues(hub, request, numbers):
    return hub._page(request, numbers, lambda number: shapes.issue(hub.repo, hub.threads[number]))


@route("GET", "/issues/N/dependencies/blocked_by")
def blocked_by(hub, request, thread):
    return _issues(hub, request, thread.blocked_by)


@route("GET", "/issues/N/sub_issues")
def sub_issues(hub, request, thread):
    return _issues(hub, request, thread.sub_issues)
