"""One repository's REST API, over a real bare repository."""

import hashlib
import re
import time
from dataclasses import dataclass, field
from itertools import count
from urllib.parse import unquote, urlencode

from tests.forge.landing import CannotRebase, Conflict, land
from tests.forge.standin import shapes
from tests.forge.standin.graph import Graph
from tests.forge.standin.server import Answer, Server
from tests.support.world import git

ROOT = "/api/v3"
MEMBERS = ("owner", "alice", "bob")
_STATUSES = {"A": "added", "D": "removed", "M": "modified", "R": "renamed"}
_ROUTES = []


def route(verb, pattern):
    return lambda method: _ROUTES.append((verb, pattern, method)) or method


def refuse(status, message):
    return Answer(status, {"message": message, "documentation_url": shapes.WEB})


@dataclass
class Pull:
    branch: str
    base: str
    fork: str | None = None
    head: str = ""
    base_commit: str = ""
    merge_commit: str | None = None
    merged_at: str | None = None
    reviews: list = field(default_factory=list)
    line_comments: list = field(default_factory=list)
    timeline: list = field(default_factory=list)
    """Its pushes, and its removals from the merge queue, as GraphQL gives them."""
    is_draft: bool = False
    _times: dict = field(default_factory=dict)

    def updated_at(self, version):
        return self._times.setdefault(version, shapes.now())


@dataclass
class Protection:
    """The rules of the base branch. As on GitHub they do not bind an administrator, and `owner` is one."""

    checks: tuple = ()
    up_to_date: bool = False
    approvals: int = 0
    last_push_approval: bool = False
    """Any push then ends the approvals."""


@dataclass
class Thread:
    """An issue or a pull request: they share their numbers."""

    number: int
    author: str
    title: str
    body: str | None = None
    labels: list = field(default_factory=list)
    state: str = "open"
    comments: list = field(default_factory=list)
    pull: Pull | None = None
    closed_by: str | None = None
    fate: str | None = None
    """`deleted` or `transferred`."""
    blocked_by: list = field(default_factory=list)
    sub_issues: list = field(default_factory=list)


class Hub(Server):
    def __init__(self, remote, repo="owner/shop"):
        super().__init__(self._route)
        self.remote = remote
        self.repo = repo
        self.old_names = []
        self.has_issues = True
        self.page_limit = 100
        self.private_members = []
        self.threads = {}
        self.check_details = {}
        self.checks = {}
        self.runs = []
        self.protection = Protection()
        self.rulesets = []
        self.withheld = set()
        """What the token or the plan lacks: `checks`, `rollup`, `actions`, `actions: write`, `rulesets`."""
        self.merge_methods = ("merge", "squash", "rebase")
        self.closes_by_keyword = False
        self.last_numbered_page = 100
        self._seconds = count()
        self.graph = Graph(self)
        self._identities = count(1)
        self._answers = {}

    def add(self, author, title, body=None, labels=(), pull=None):
        number = len(self.threads) + 1
        self.threads[number] = Thread(number, author, title, body, list(labels), pull=pull)
        return self.threads[number]

    def moment(self):
        """Each is later than the last, however quickly a test runs."""
        return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + next(self._seconds)))

    def counted(self, login="owner"):
        """The calls that come off a token's hourly allowance."""
        return [each for each in self.seen("", login) if not (each.answer and each.answer.status == 304)]

    def refresh(self, thread, tips=None):
        """A pull request follows its branch until it is closed."""
        pull = thread.pull
        if thread.state == "open":
            tips, old = tips or self._tips(), pull.head
            pull.head, pull.base_commit = tips.get(pull.branch, pull.head), tips[pull.base]
            if old and old != pull.head:
                self._note_push(pull, old)
        return pull

    def _note_push(self, pull, old):
        if self.protection.last_push_approval:
            pull.reviews[:] = [review for review in pull.reviews if review["state"] != "APPROVED"]
        if not self._apart(old, pull.head)[0]:
            pull.timeline.append({"__typename": "PullRequestCommit"})
            return
        pull.timeline.append({"__typename": "HeadRefForcePushedEvent", "createdAt": self.moment()})
        for review in pull.reviews:
            review["commit_id"] = pull.head

    def verdicts(self, pull):
        return {each["user"]["login"]: each["state"] for each in pull.reviews if each["state"] != "COMMENTED"}

    def review_decision(self, pull):
        verdicts = [state for login, state in self.verdicts(pull).items() if login in MEMBERS]
        if not self.protection.approvals:
            return None
        if "CHANGES_REQUESTED" in verdicts:
            return "CHANGES_REQUESTED"
        return "APPROVED" if verdicts.count("APPROVED") >= self.protection.approvals else "REVIEW_REQUIRED"

    def merge_state(self, pull):
        is_behind, checks = self._apart(pull.base_commit, pull.head)[0], dict(self.reported(pull.head))
        if is_behind and "CONFLICT" in self._about_commits("merge-tree", "--write-tree", pull.base_commit, pull.head):
            return "DIRTY"
        if is_behind and any(rules.up_to_date for rules in (self.protection, *self.rulesets)):
            return "BEHIND"
        has_passed = all(checks.get(name) in ("success", "skipped") for name in self.protection.checks)
        if any(self.breaks(ruleset, pull) for ruleset in self.rulesets):
            return "BLOCKED"
        if not has_passed or self.review_decision(pull) not in (None, "APPROVED"):
            return "BLOCKED"
        return "UNSTABLE" if set(checks.values()) - {"success", "skipped"} else "CLEAN"

    def reported(self, commit):
        """The name and state of each status, check run and job."""
        jobs = [(job.name, job.state) for run in self.runs if run.sha == commit for job in run.jobs]
        return [*self.checks.get(commit, {}).items(), *jobs]

    def breaks(self, ruleset, pull):
        checks = dict(self.reported(pull.head))
        has_passed = all(checks.get(name) in ("success", "skipped") for name in ruleset.checks)
        return not has_passed or bool({"update", "required_signatures"} & set(ruleset.kinds))

    def land(self, thread, method="merge", message="Land"):
        pull = self.refresh(thread)
        pull.merge_commit = land(self.remote, pull.base, pull.head, method, message)
        pull.merged_at, thread.state = shapes.now(), "closed"
        # GitHub calls a pull request merged once the base has its head, whatever its own rules say.
        for other in (each for each in self.threads.values() if each.pull and each.state == "open"):
            is_in_the_base = other.pull.head and not self._apart(pull.merge_commit, other.pull.head)[1]
            if is_in_the_base and other.pull.base == pull.base:
                other.pull.merge_commit, other.pull.merged_at, other.state = pull.merge_commit, pull.merged_at, "closed"
        for number in re.findall(r"Closes #(\d+)", thread.body or "") if self.closes_by_keyword else ():
            self.threads[int(number)].state = "closed"

    def _route(self, request):
        answer = self._answer(request)
        if request.verb != "GET" or answer.status != 200:
            return answer
        etag = ("ETag", f'W/"{hashlib.sha256(repr(answer.body).encode()).hexdigest()}"')
        if request.headers.get("if-none-match") == etag[1]:
            return Answer(304, None, (etag,))
        return answer._replace(headers=(*answer.headers, etag))

    def _answer(self, request):
        if "secret-of-" not in request.headers.get("authorization", ""):
            return refuse(401, "Bad credentials")
        if request.path == "/api/graphql":
            return Answer(200, self.graph.answer(request))
        found = re.fullmatch(rf"{ROOT}/(?:repos/([^/]+/[^/]+)|repositories/(\d+))(.*)", request.path)
        if not found or request.login == "outsider":
            return refuse(404, "Not Found")
        name, identity, path = found.groups()
        if identity == "2":
            return Answer(
                200, shapes.issue("owner/elsewhere", self.threads[int(path.split("/")[2]) - 100]) | {"number": 101}
            )
        if name in self.old_names:
            return self._moved(request, f"1{path}")
        if name and name.lower() != self.repo.lower():
            return refuse(404, "Not Found")
        return self._within(request, path)

    def _within(self, request, path):
        if path.startswith("/issues") and not self.has_issues:
            return refuse(410, "Issues are disabled for this repo")
        threads = []
        if numbered := re.match(r"/(issues|pulls)/(\d+)", path):
            thread = self.threads.get(int(numbered[2]))
            if thread is None or (numbered[1] == "pulls" and not thread.pull):
                return refuse(404, "Not Found")
            if thread.fate == "deleted":
                return refuse(410, "This issue was deleted")
            if thread.fate == "transferred":
                return self._moved(request, f"2/issues/{thread.number + 100}{path[numbered.end() :]}")
            threads, path = [thread], f"/{numbered[1]}/N{path[numbered.end() :]}"
        for verb, pattern, method in _ROUTES:
            if verb == request.verb and (found := re.fullmatch(pattern, path)):
                return method(self, request, *threads, *map(unquote, found.groups()))
        return refuse(404, "Not Found")

    def _moved(self, request, tail):
        location = f"{self.url}{ROOT}/repositories/{tail}"
        return Answer(301 if request.verb == "GET" else 307, {"message": "Moved"}, (("Location", location),))

    def _page(self, request, items, render=lambda item: item):
        size, page = min(int(request.query.get("per_page", 30)), self.page_limit), int(request.query.get("page", 1))
        following = {**request.query, "page": page + 1}
        if request.path.endswith("/issues"):
            if page > self.last_numbered_page and request.query.get("after") != f"cursor={page}":
                return refuse(422, "Pagination with the page parameter is not supported for large datasets")
            following["after"] = f"cursor={page + 1}"
        link = (("Link", f'<{self.url}{request.path}?{urlencode(following)}>; rel="next"'),)
        body = [render(item) for item in items[(page - 1) * size : page * size]]
        return Answer(200, body, link if page * size < len(items) else ())

    def _tips(self):
        lines = git(self.remote, "for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads")
        return dict(map(str.split, lines.splitlines()))

    def _about_commits(self, *arguments):
        if arguments not in self._answers:
            self._answers[arguments] = git(self.remote, *arguments, check=False).stdout
        return self._answers[arguments]

    def _apart(self, base, head):
        return [int(n) for n in self._about_commits("rev-list", "--count", "--left-right", f"{base}...{head}").split()]

    def _files(self, pull):
        listing = self._about_commits("diff", "--name-status", "-M", "-z", f"{pull.base_commit}...{pull.head}")
        fields, files = iter(listing.split("\0")[:-1]), []
        for status in fields:
            names = [next(fields), *([next(fields)] if status[0] == "R" else [])]
            files.append((_STATUSES[status[0]], *reversed(names)))
        return files

    @route("GET", "")
    def _repository(self, request):
        flags = {"merge": "allow_merge_commit", "squash": "allow_squash_merge", "rebase": "allow_rebase_merge"}
        allowed = {flag: method in self.merge_methods for method, flag in flags.items()}
        return Answer(200, shapes.repository(self.repo, self.has_issues) | allowed)

    @route("GET", "/collaborators/(.+)/permission")
    def _permission(self, request, login):
        level = "write" if login in (*MEMBERS, *self.private_members) else "read"
        return Answer(200, {"permission": level, "role_name": level, "user": None})

    @route("GET", r"/compare/(.+)\.\.\.(.+)")
    def _compare(self, request, *ends):
        tips = self._tips()
        base, head = (tips.get(end, end) for end in ends)
        apart = self._apart(base, head)
        return Answer(200, shapes.comparison(base, *apart)) if apart else refuse(404, "Not Found")

    @route("GET", "/issues")
    def _issues(self, request):
        wanted = set(filter(None, request.query.get("labels", "").lower().split(",")))
        found = [
            each
            for each in reversed(self.threads.values())
            if not each.fate and each.state == request.query["state"] and wanted <= set(map(str.lower, each.labels))
        ]
        if request.query.get("direction") == "asc":
            found.reverse()
        return self._page(request, found, lambda each: shapes.issue(self.repo, each))

    @route("POST", "/issues")
    def _open_issue(self, request):
        return Answer(201, shapes.issue(self.repo, self.add(request.login, **request.body)))

    @route("GET", "/issues/N")
    def _issue(self, request, thread):
        closer = shapes.user(thread.closed_by) if thread.closed_by and thread.state == "closed" else None
        return Answer(200, shapes.issue(self.repo, thread) | {"closed_by": closer})

    @route("PATCH", "/issues/N")
    def _edit_issue(self, request, thread):
        thread.body = request.body.get("body", thread.body)
        thread.state, thread.closed_by = request.body["state"], request.login
        return self._issue(request, thread)

    @route("GET", "/issues/N/comments")
    def _comments(self, request, thread):
        return self._page(request, thread.comments)

    @route("POST", "/issues/N/comments")
    def _comment(self, request, thread):
        comment = shapes.comment(self.repo, thread.number, next(self._identities), request.login, request.body["body"])
        comment["created_at"] = comment["updated_at"] = self.moment()
        thread.comments.append(comment)
        return Answer(201, dict(comment))

    @route("PATCH", r"/issues/comments/(\d+)")
    def _edit_comment(self, request, identity):
        [comment] = (c for thread in self.threads.values() for c in thread.comments if c["id"] == int(identity))
        comment.update(body=request.body["body"], updated_at=self.moment())
        return Answer(200, comment)

    @route("DELETE", r"/issues/comments/(\d+)")
    def _delete_comment(self, request, identity):
        for thread in self.threads.values():
            thread.comments = [comment for comment in thread.comments if comment["id"] != int(identity)]
        return Answer(204)

    @route("POST", "/issues/N/labels")
    def _label(self, request, thread):
        if any(len(name) > 50 for name in request.body["labels"]):
            return refuse(422, "Validation Failed")
        thread.labels = list(dict.fromkeys([*thread.labels, *request.body["labels"]]))
        return Answer(200, [shapes.label(name) for name in thread.labels])

    @route("DELETE", "/issues/N/labels/(.+)")
    def _unlabel(self, request, thread, name):
        thread.labels.remove(name)
        return Answer(200, [shapes.label(name) for name in thread.labels])

    @route("GET", "/pulls")
    def _pulls(self, request):
        found = [
            each
            for each in reversed(self.threads.values())
            if each.pull
            and each.state == request.query["state"]
            and request.query["head"] == f"{(each.pull.fork or self.repo).split('/')[0]}:{self.refresh(each).branch}"
        ]
        return self._page(request, found, lambda each: shapes.listed_pull(self.repo, each))

    @route("POST", "/pulls")
    def _open_pull(self, request):
        body = request.body
        ends = [(t.pull.branch, t.pull.base) for t in self.threads.values() if t.pull and t.state == "open"]
        if (body["head"], body["base"]) in ends or body["head"] not in self._tips():
            return refuse(422, "Validation Failed")
        thread = self.add(request.login, body["title"], body.get("body"), pull=Pull(body["head"], body["base"]))
        return self._pull(request, thread)._replace(status=201)

    @route("GET", "/pulls/N")
    def _pull(self, request, thread):
        pull = self.refresh(thread)
        commits = self._apart(pull.base_commit, pull.head)[1]
        return Answer(200, shapes.whole_pull(self.repo, thread, commits, len(self._files(pull))))

    @route("PATCH", "/pulls/N")
    def _edit_pull(self, request, thread):
        thread.body = request.body["body"]
        return self._pull(request, thread)

    @route("GET", "/pulls/N/files")
    def _pull_files(self, request, thread):
        return self._page(request, self._files(self.refresh(thread))[:3000], lambda each: shapes.file(*each))

    @route("GET", "/pulls/N/reviews")
    def _reviews(self, request, thread):
        return self._page(request, thread.pull.reviews)

    @route("POST", "/pulls/N/reviews")
    def _review(self, request, thread):
        state = {"APPROVE": "APPROVED", "REQUEST_CHANGES": "CHANGES_REQUESTED"}.get(request.body["event"], "COMMENTED")
        association = "MEMBER" if request.login in MEMBERS else "NONE"
        review = shapes.review(next(self._identities), request.login, state, self.refresh(thread).head, association)
        review["submitted_at"] = self.moment()
        review["body"] = request.body.get("body", "")
        thread.pull.reviews.append(review)
        review["html_url"] = f"{shapes.WEB}/{self.repo}/pull/{thread.number}#pullrequestreview-{review['id']}"
        times = dict.fromkeys(["created_at", "updated_at"], review["submitted_at"])
        for comment in request.body.get("comments", ()):
            thread.pull.line_comments.append((review, comment | times | {"id": next(self._identities)}))
        return Answer(200, review)

    @route("PUT", "/pulls/N/merge")
    def _merge(self, request, thread):
        is_admin = request.login == "owner"
        if request.body["merge_method"] not in self.merge_methods:
            return refuse(405, "Merge commits are not allowed on this repository.")
        if not is_admin and self.merge_state(self.refresh(thread)) in ("BLOCKED", "BEHIND"):
            return refuse(405, "Required status checks are expected.")
        if any(each.bypass == "never" and self.breaks(each, self.refresh(thread)) for each in self.rulesets):
            return refuse(405, "Repository rule violations found")
        if not is_admin and self.graph.queue is not None:
            return refuse(405, "Repository rule violations found\n\nChanges must be made through the merge queue")
        head = self.refresh(thread).head
        if request.body.get("sha", head) != head:
            return refuse(409, "Head branch was modified. Review and try the merge again.")
        try:
            if thread.state != "open":
                raise Conflict
            self.land(thread, request.body["merge_method"], request.body.get("commit_message", "Land"))
        except CannotRebase:
            return refuse(405, "This branch can't be rebased")
        except Conflict:
            return refuse(405, "Pull Request is not mergeable")
        return Answer(200, {"merged": True, "sha": thread.pull.merge_commit, "message": "Merged"})
