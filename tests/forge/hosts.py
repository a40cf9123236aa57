"""Three forges behind one face: a clone with a ledger, and what people do in the browser."""

import json
import time
import urllib.error
import urllib.request
from itertools import count

import pytest

from gitledger import PolarisError
from tests.forge.landing import land
from tests.forge.standin.hub import ROOT

_names = count(1)


def error_of(operation, *arguments, **options):
    with pytest.raises(PolarisError) as caught:
        operation(*arguments, **options)
    return caught.value


def verdict(operation, *arguments, **options):
    """The exit code, the gate and the code of the error that the operation must end in."""
    error = error_of(operation, *arguments, **options)
    return error.exit_code, error.gate, error.code


class Host:
    """Tests on Gitea share one repository, so each task works in a folder of its own."""

    def __init__(self, clone, **forge):
        self.clone = clone
        self.person = clone.api()
        self.person.init(**forge)
        self.agent = clone.api(agent="codex")

    def register(self, *files, **fields):
        return self.person.register(files=files, **{"risk": "LOW", **self.new_issue(), **fields})

    def start(self, *more):
        """A claimed task whose branch is checked out. Its folder is its first path."""
        task = self.agent.assign(self.register(f"work{next(_names)}/", *more).id)
        task = self.agent.branch(task.id, f"feature/issue-{task.issue}-work")
        self.clone.git("switch", "--quiet", "--create", task.branch, "--no-track", "origin/main")
        return task

    def work(self, task, name="a.py"):
        return self.clone.commit({task.files[0] + name: f"# {next(_names)}\n"})

    def push(self):
        self.clone.git("push", "--quiet", "--force", "origin", "HEAD")

    def in_review(self, *more):
        task = self.start(*more)
        self.work(task)
        return self.agent.pr(task.id, create=True)

    def base(self):
        return self.clone.git("ls-remote", "origin", "refs/heads/main").split()[0]

    def state(self, task):
        return self.person.status(task.id).state

    def require_review(self):
        self.person.set_policy("require_review", True)


class GitHost(Host):
    def __init__(self, clone, remote):
        super().__init__(clone)
        self.remote = remote

    def new_issue(self):
        return {"title": "Work", "description": "What to do."}

    def merge_by_hand(self, task, method="merge"):
        land(self.remote, "main", task.branch, method)

    def approve_head(self, task):
        self.person.review(task.id)


class WebHost(Host):
    """The product acts as `owner`; people are `alice` and `bob`."""

    def __init__(self, clone, api_url, repo, tokens):
        self.api_url, self.repo, self.tokens = api_url, repo, tokens
        super().__init__(clone, forge="github", repo=repo, api_url=api_url)

    def call(self, verb, path, body=None, login="alice"):
        headers = {"Authorization": f"token {self.tokens(login)}", "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"{self.api_url}/repos/{self.repo}{path}", data, headers, method=verb)
        with urllib.request.urlopen(request, timeout=120) as reply:
            return json.loads(reply.read() or "null")

    def open_issue(self, title="Work", body="What to do.", labels=()):
        number = self.call("POST", "/issues", {"title": title, "body": body})["number"]
        if labels:
            self.add_labels(number, labels)
        return number

    def add_labels(self, number, labels):
        self.call("POST", f"/issues/{number}/labels", {"labels": list(labels)})

    def new_issue(self):
        return {"issue": self.open_issue()}

    def open_pull(self, branch, base="main"):
        return self.call("POST", "/pulls", {"title": "By hand", "head": branch, "base": base})["number"]

    def set_state(self, number, state):
        self.call("PATCH", f"/issues/{number}", {"state": state})

    def say(self, number, text, login="alice"):
        return self.call("POST", f"/issues/{number}/comments", {"body": text}, login)

    def issue_state(self, number):
        return self.call("GET", f"/issues/{number}")["state"]

    def labels(self, number):
        return sorted(label["name"] for label in self.call("GET", f"/issues/{number}")["labels"])

    def comments(self, number):
        return self.call("GET", f"/issues/{number}/comments")


class StandInHost(WebHost):
    def __init__(self, clone, hub):
        self.hub = hub
        super().__init__(clone, hub.url + ROOT, hub.repo, "secret-of-{}".format)

    def merge_by_hand(self, task, method="merge"):
        self.call("PUT", f"/pulls/{task.pr}/merge", {"merge_method": method})

    def approve_head(self, task, login="alice", event="APPROVE"):
        self.call("POST", f"/pulls/{task.pr}/reviews", {"event": event}, login)


class GiteaHost(WebHost):
    def add_labels(self, number, labels):
        for name in set(labels) - {label["name"] for label in self.call("GET", "/labels?limit=50")}:
            self.call("POST", "/labels", {"name": name, "color": "#ededed"})
        super().add_labels(number, labels)

    def merge_by_hand(self, task, method="merge"):
        self._catch_up(task)
        for _ in range(240):
            try:
                return self.call("POST", f"/pulls/{task.pr}/merge", {"Do": method})
            except urllib.error.HTTPError as error:
                assert b"try again later" in error.read()
                time.sleep(0.5)
        raise AssertionError("Gitea never got ready to merge")

    def approve_head(self, task):
        self._catch_up(task)
        self.call("POST", f"/pulls/{task.pr}/reviews", {"event": "APPROVED"})

    def _catch_up(self, task):
        """Gitea takes a push into the pull request a moment later."""
        while len({ref["object"]["sha"] for ref in self._refs(task)}) > 1:
            time.sleep(0.2)

    def _refs(self, task):
        for name in (f"pull/{task.pr}/head", f"heads/{task.branch}"):
            found = self.call("GET", f"/git/refs/{name}")
            yield from found if isinstance(found, list) else [found]
