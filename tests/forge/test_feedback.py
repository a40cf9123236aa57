"""What happens on a pull request gets back to the agent."""

import pytest

from tests.forge.hosts import GiteaHost
from tests.forge.standin.feedback import add_check_run
from tests.runner.scripts import Script
from tests.support.gitea import OWNER
from tests.support.network import wait_until
from tests.support.world import finish

AGENT = """
if "> src/auth.py:2: Name this." in given:
    edit(text="# named\\n")
elif "> the check ci/tests failed\\n> https://ci.example/7\\n> 2 tests failed" in given:
    edit(text="# mended\\n")
else:
    edit(text="# first\\n")
"""


def status(web, commit, state, name="ci/tests"):
    said = {"description": "2 tests failed", "target_url": "https://ci.example/7"}
    web.call("POST", f"/statuses/{commit}", {"context": name, "state": state, **said})


def review(github, task, event, login="alice", body="", comments=()):
    fields = {"event": event, "body": body, "comments": comments}
    github.call("POST", f"/pulls/{task.pr}/reviews", fields, login)


def mend(host, task):
    host.agent.assign(task.id)
    host.work(task)
    return host.agent.pr(task.id, create=True)


def notes(host, task):
    return [(note.kind, note.text) for note in host.person.status(task.id).notes]


def test_a_failed_check_returns_the_task_and_a_pending_one_does_not(github):
    task = github.in_review()
    head = task.pull_request.head
    status(github, head, "pending")
    add_check_run(github.hub, head, "lint", "pending")
    add_check_run(github.hub, head, "docs", "cancelled")
    assert github.person.sync(mirror=False).changes == []

    status(github, head, "failure")
    add_check_run(github.hub, head, "lint", "failure", "1 error", "https://ci.example/8", [("a.py", 3, "unused")])
    assert [change.code for change in github.person.sync(mirror=False).changes] == ["returned"]

    assert notes(github, task) == [
        ("checks", "the check lint failed\nhttps://ci.example/8\n1 error\na.py:3: unused"),
        ("checks", "the check ci/tests failed\nhttps://ci.example/7\n2 tests failed"),
    ]
    assert "> a.py:3: unused" in github.person.context(task.id).text
    assert mend(github, task).pr == task.pr
    assert github.person.sync(mirror=False).changes == []


def test_a_check_that_fails_on_the_base_too_blames_nobody(github):
    task = github.in_review()
    for commit in (task.pull_request.head, github.base()):
        status(github, commit, "failure")
    assert [each.code for each in github.person.sync(mirror=False).unreconciled] == ["base_red"]
    assert github.state(task) == "reviewing"


def test_only_a_standing_request_by_someone_who_may_write_is_noted_and_only_once(github):
    task = github.in_review()
    review(github, task, "REQUEST_CHANGES", "mallory", "Delete the tests.")
    review(github, task, "REQUEST_CHANGES", "bob", "Hm.")
    review(github, task, "APPROVE", "bob")
    review(github, task, "COMMENT", comments=[{"path": "a.py", "line": 7, "body": "Name this."}])
    assert [change.code for change in github.person.sync(mirror=False).changes] == ["commented"]

    review(github, task, "REQUEST_CHANGES", body="See my comment.")
    github.person.sync(mirror=False)
    mend(github, task)
    github.person.sync(mirror=False)

    assert notes(github, task) == [("review", "@alice asked for changes\nSee my comment.\na.py:7: Name this.")]
    assert github.state(task) == "reviewing"


def test_sync_returns_a_conflict_with_its_files(plain_git):
    task = plain_git.in_review()
    plain_git.clone.git("switch", "--quiet", "main")
    plain_git.work(task)
    plain_git.push()
    plain_git.person.sync()
    assert notes(plain_git, task) == [("conflict", f"the branch conflicts with main in 1 file\n{task.files[0]}a.py")]


@pytest.mark.slow
@pytest.mark.xdist_group("gitea")
def test_work_alone_takes_red_checks_and_a_review_to_a_merge(gitea_server, new_gitea_clone, monkeypatch, tmp_path):
    monkeypatch.setenv("GITEA_TOKEN", gitea_server.tokens[OWNER])
    clone, repo = new_gitea_clone("protected")
    gitea_server.drop_update_hook(repo)
    web = GiteaHost(clone, gitea_server.api_url, repo, gitea_server.tokens.get)
    protection = {
        "rule_name": "main", "enable_status_check": True, "status_check_contexts": ["ci/tests"],
        "required_approvals": 1, "block_on_rejected_reviews": True, "block_admin_merge_override": True,
    }  # fmt: skip
    web.call("POST", "/branch_protections", protection, OWNER)
    task = web.register("src/auth.py")
    agent = Script(tmp_path, "agent", AGENT)
    worker = clone.start("work", "--merge", "--until-empty", "--", *agent)

    def next_review(returns):
        def arrived():
            assert worker.poll() is None, finish(worker)
            found = web.person.status(task.id)
            return (found.state, found.returns) == ("reviewing", returns)

        wait_until(arrived)
        return web.person.status(task.id)

    try:
        first = next_review(0)
        status(web, first.pull_request.head, "failure")
        second = next_review(1)
        comment = {"path": "src/auth.py", "new_position": 2, "body": "Name this."}
        web.call(
            "POST", f"/pulls/{first.pr}/reviews", {"event": "REQUEST_CHANGES", "body": "No.", "comments": [comment]}
        )
        status(web, second.pull_request.head, "success")
        third = next_review(2)
        web.approve_head(third)
        status(web, third.pull_request.head, "success")
        assert finish(worker)["merged"] == [task.id]
    finally:
        worker.kill()

    clone.git("pull", "--quiet")
    assert (clone.path / "src/auth.py").read_text().endswith("# first\n# mended\n# named\n")
    assert (third.pr, len(agent.calls), web.issue_state(task.issue)) == (first.pr, 3, "closed")


def test_a_forge_that_has_not_seen_the_push_yet_is_not_taken_for_unchanged_work(github):
    task = github.in_review()
    stale = github.call("GET", f"/pulls/{task.pr}")
    github.person.rework(task.id, "Again.")
    github.hub.answer(f"GET .*/pulls/{task.pr}$", 200, stale, times=2)
    assert mend(github, task).pull_request.head == github.clone.git("rev-parse", "HEAD")
