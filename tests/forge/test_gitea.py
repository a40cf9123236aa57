"""A real Gitea: the whole story, and what it does differently."""

import pytest
import requests

from tests.forge.hosts import GiteaHost, error_of
from tests.support.gitea import OWNER
from tests.support.world import LEDGER

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("gitea")]


def test_the_whole_story_through_the_command_line(gitea_server, new_gitea_clone, monkeypatch):
    monkeypatch.setenv("GITEA_TOKEN", gitea_server.tokens[OWNER])
    clone, repo = new_gitea_clone("story")
    assert clone.run("init", "--api-url", gitea_server.api_url)["policy"]["repo"] == repo
    web = GiteaHost(clone, gitea_server.api_url, repo, gitea_server.tokens.get)
    # The API is on the remote's own host, which is trust enough.
    clone.git("config", "--unset", "polaris.apiUrl")
    clone.run("hooks", "install")
    clone.run("policy", "set", "require_review", "true")
    clone.run("policy", "set", "approvers", "@alice")
    login, cart = web.open_issue("Check passwords"), web.open_issue("Log in before paying")

    assert clone.run("register", "--issue", login, "--files", "src/auth.py")["task"]["title"] == "Check passwords"
    assert (
        clone.run("register", "--issue", cart, "--depends-on", "task-001", "--risk", "LOW")["task"]["state"]
        == "blocked"
    )
    digest = clone.run("impact", "task-001", "--risk", "HIGH")["task"]["impact"]["digest"]
    assert clone.run("approve", "task-001", exit=1).error["gate"] == 3
    web.say(login, f"/polaris approve {digest}")
    clone.run("approve", "task-001")
    clone.run("assign", "task-001", "--agent", "codex")
    clone.run("branch", "task-001", "feature/issue-1-passwords")

    clone.git("switch", "--quiet", "--create", "feature/issue-1-passwords")
    clone.write({"src/cart.py": "# not locked\n"})
    clone.git("commit", "--all", "--no-verify", "--message", "SideCommit")
    assert "src/cart.py" in clone.git("push", "origin", "HEAD", check=False).stderr
    clone.git("reset", "--quiet", "--hard", "origin/main")
    clone.commit({"src/auth.py": "def login(user, password):\n    return password == user.password\n"})
    clone.git("push", "--quiet", "origin", "HEAD")

    assert clone.run("pr", "task-001", "--create")["task"]["pr"] == 3
    assert clone.run("merge", "task-001", "--integrate", exit=1).error["code"] == "review_needed"
    web.approve_head(web.person.status("task-001"))
    done = clone.run("merge", "task-001", "--integrate")["task"]

    assert (done["state"], done["merge_commit"]) == ("done", web.base())
    assert (web.issue_state(login), len(web.comments(login))) == ("closed", 2)
    assert [task["id"] for task in clone.run("dispatchable")["tasks"]] == ["task-002"]
    assert clone.run("verify", "--full", "--forge")["tip"] == clone.git("ls-remote", "origin", LEDGER).split()[0]


def test_a_second_page_lost_replies_and_a_push_after_the_merge(gitea, monkeypatch):
    sent, send = [], requests.Session.send

    def lose_the_reply_to_each_change(session, request, **options):
        reply = send(session, request, **options)
        if request.method != "GET":
            sent.append((request.method, request.url, request.body))
            raise requests.ConnectionError("cut")
        return reply

    monkeypatch.setattr(requests.Session, "send", lose_the_reply_to_each_change)
    task = gitea.start()
    merged = gitea.clone.commit({"zz.py": "z\n", **{f"{task.files[0]}{n}": f"{n}\n" for n in range(60)}})
    gitea.push()
    assert error_of(gitea.agent.pr, task.id, create=True).details["unlocked"] == ["zz.py"]
    gitea.agent.lock(task.id, ["zz.py"])
    task = gitea.agent.pr(task.id)
    assert gitea.person.sync().mirror_failures == []
    gitea.merge_by_hand(task, "squash")
    # Gitea goes on reporting the branch's tip as the pull request's head.
    gitea.work(task)
    gitea.push()

    assert gitea.person.sync().mirror_failures == []

    assert gitea.person.status(task.id).pull_request.head == merged
    assert (gitea.labels(task.issue), len(gitea.comments(task.issue))) == (["polaris:done"], 1)
    assert len(set(sent)) == len(sent) >= 7
