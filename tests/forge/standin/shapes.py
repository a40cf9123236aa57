"""GitHub's objects, with every field that its description requires."""

import time

WEB = "https://github.example"
LONG_AGO = "2020-01-01T00:00:00Z"


def now():
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def _urls(names):
    return {"url": WEB, "html_url": WEB} | {f"{name}_url": f"{WEB}/{name}" for name in names.split()}


def _identity(kind, number):
    return {"id": number, "node_id": f"{kind}_{number}", "created_at": LONG_AGO, "updated_at": LONG_AGO}


def user(login):
    urls = _urls("avatar events followers following gists organizations received_events repos starred subscriptions")
    return urls | {"login": login, "id": 1, "node_id": "U_1", "gravatar_id": "", "site_admin": False, "type": "User"}


def repository(full_name, has_issues=True):
    owner, name = full_name.split("/")
    urls = _urls(
        "archive assignees blobs branches collaborators comments commits compare contents contributors deployments "
        "downloads events forks git_commits git_refs git_tags hooks issue_comment issue_events issues keys labels "
        "languages merges milestones notifications pulls releases stargazers statuses subscribers subscription tags "
        "teams trees clone git ssh svn"
    )
    counts = "forks forks_count open_issues open_issues_count size stargazers_count watchers watchers_count"
    flags = "fork has_downloads has_projects has_wiki has_pages has_discussions archived disabled"
    return (
        urls
        | _identity("R", 1)
        | dict.fromkeys([*counts.split(), "network_count", "subscribers_count"], 0)
        | dict.fromkeys(flags.split(), False)
        | dict.fromkeys(["description", "homepage", "language", "license", "mirror_url"])
        | {"name": name, "full_name": full_name, "owner": user(owner), "private": True, "has_issues": has_issues}
        | {"default_branch": "main", "pushed_at": LONG_AGO}
    )


def label(name):
    plain = {"id": 1, "node_id": "LA_1", "url": WEB, "color": "ededed", "default": False}
    return plain | dict.fromkeys(["archived_at", "archived_by"]) | {"name": name, "description": ""}


def _thread(repo, kind, record):
    return {
        "number": record.number, "state": record.state, "title": record.title, "body": record.body,
        "user": user(record.author), "labels": [label(name) for name in record.labels], "locked": False,
        "assignee": None, "milestone": None, "closed_at": None, "author_association": "MEMBER",
        "html_url": f"{WEB}/{repo}/{kind}/{record.number}", "comments": len(record.comments),
    }  # fmt: skip


def issue(repo, record):
    link = {"pull_request": _urls("diff patch")} if record.pull else {}
    thread = _thread(repo, "pull" if record.pull else "issues", record)
    return _urls("comments events labels repository") | _identity("I", record.number) | thread | link


def comment(repo, number, identity, login, body):
    where = {"html_url": f"{WEB}/{repo}/issues/{number}#issuecomment-{identity}", "updated_at": LONG_AGO}
    return _urls("issue") | _identity("IC", identity) | where | {"user": user(login), "body": body}


def listed_pull(repo, record):
    def end(ref, sha, name):
        return {
            "label": f"{name.split('/')[0]}:{ref}",
            "ref": ref,
            "sha": sha,
            "repo": repository(name),
            "user": user("x"),
        }

    pull, links = record.pull, "comments commits statuses html issue review_comments review_comment self"
    return (
        _urls("comments commits diff issue patch review_comment review_comments statuses")
        | _identity("PR", record.number)
        | {name: value for name, value in _thread(repo, "pull", record).items() if name != "comments"}
        | {"head": end(pull.branch, pull.head, pull.fork or repo), "base": end(pull.base, pull.base_commit, repo)}
        | {"_links": {name: {"href": WEB} for name in links.split()}, "auto_merge": None, "merged_at": pull.merged_at}
        # Before the merge this is a test merge. The base's own tip is the one most likely to fool a careless reader.
        | {"merge_commit_sha": pull.merge_commit or pull.base_commit}
    )


def whole_pull(repo, record, commits, files):
    merged = record.pull.merged_at is not None
    return (
        listed_pull(repo, record)
        | dict.fromkeys(["additions", "deletions", "comments", "review_comments"], 0)
        | {"commits": commits, "changed_files": files, "merged": merged, "merged_by": user("x") if merged else None}
        | {"mergeable": None, "mergeable_state": "unknown", "maintainer_can_modify": False}
    )


def file(status, name, previous=None):
    plain = _urls("blob contents raw") | dict.fromkeys(["additions", "deletions", "changes"], 0) | {"sha": "0" * 40}
    return plain | {"status": status, "filename": name} | ({"previous_filename": previous} if previous else {})


def review(identity, login, state, commit, association):
    links = {"_links": {"html": {"href": WEB}, "pull_request": {"href": WEB}}}
    said = {"user": user(login), "body": "", "state": state, "commit_id": commit, "author_association": association}
    return _urls("pull_request") | _identity("PRR", identity) | links | said


def commit(sha):
    inner = {"url": WEB, "author": None, "committer": None, "message": "", "comment_count": 0}
    outer = {"sha": sha, "node_id": "C_1", "author": None, "committer": None, "parents": []}
    return _urls("comments") | outer | {"commit": inner | {"tree": {"sha": sha, "url": WEB}}}


def comparison(base, behind, ahead):
    status = {(0, 0): "identical", (0, 1): "ahead", (1, 0): "behind", (1, 1): "diverged"}[bool(behind), bool(ahead)]
    counts = {"status": status, "ahead_by": ahead, "behind_by": behind, "total_commits": ahead}
    commits = {"base_commit": commit(base), "merge_base_commit": commit(base), "commits": []}
    return _urls("permalink diff patch") | counts | commits
