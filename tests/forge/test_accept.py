"""`merge --accept`, reverts and `reopen`, on each forge."""

import re
import shlex

import pytest

from tests.forge.hosts import error_of, verdict

pytestmark = pytest.mark.slow


@pytest.fixture(params=["plain_git", "github"])
def host(request):
    return request.getfixturevalue(request.param)


def follow(host, hint, **blanks):
    """Run the last command of a hint."""
    command = re.findall(r"git polaris ([^;,]+)", hint)[-1]
    host.clone.run(*(blanks.get(word, word) for word in shlex.split(command)))


def on_the_base(host, *commands):
    host.clone.git("fetch", "--quiet")
    host.clone.git("switch", "--quiet", "--detach", "origin/main")
    for command in commands:
        host.clone.git(*command.split())
    host.clone.git("push", "--quiet", "origin", "HEAD:main")
    return host.base()


def test_a_reviewers_commit_in_one_more_file_is_accepted_by_the_hinted_command(host):
    task = host.in_review()
    host.clone.commit({"README.md": "a reviewer's fix\n"})
    host.push()
    host.merge_by_hand(task)
    [note] = host.person.sync().unreconciled
    assert note.code == "path_not_locked"

    follow(host, note.hint, TEXT="my own fix")

    done = host.person.status(task.id)
    assert (done.state, done.merge_commit, host.person.locks()) == ("done", host.base(), [])
    assert done.reason.endswith(": my own fix")
    assert host.person.sync().unreconciled == []
    host.clone.run("verify", "--forge")


def test_a_reviewers_commit_in_one_more_file_can_still_land_by_the_hinted_command(plain_git):
    host, task = plain_git, plain_git.in_review()
    host.clone.commit({"README.md": "a reviewer's fix\n"})
    host.push()

    follow(host, host.person.land([task.id]).error.hint.partition(";")[0])

    assert host.person.land().landed == [task.id]


def test_a_colleagues_pull_request_finishes_the_task_once_it_is_merged(github):
    task = github.start()
    waiting = github.register("other/", depends_on=[task.id])
    github.clone.git("switch", "--quiet", "--create", "colleague")
    github.work(task)
    github.push()
    number = github.open_pull("colleague")
    assert verdict(github.person.merge, task.id, accept=True, reason="r", pr=number) == (1, 7, "not_merged")
    github.call("PUT", f"/pulls/{number}/merge", {"merge_method": "squash"})

    follow(github, error_of(github.agent.pr, task.id, number).hint, TEXT="a colleague did it")

    done = github.person.status(task.id)
    assert (done.state, done.pr, done.merge_commit) == ("done", number, github.base())
    assert (github.issue_state(task.issue), github.state(waiting)) == ("closed", "ready")


def test_accepting_other_work_closes_the_tasks_own_pull_request_and_keeps_its_branch(web):
    task = web.in_review()

    web.person.merge(task.id, accept=True, reason="solved already", commit=web.base())

    pull = web.call("GET", f"/pulls/{task.pr}")
    assert (pull["state"], pull["merged"], web.state(task)) == ("closed", False, "done")
    assert web.clone.git("ls-remote", "origin", task.branch)


def test_only_a_person_accepts_and_only_what_is_on_the_base(host):
    task = host.in_review()
    unclaimed = host.register("other/")
    assert verdict(host.person.merge, task.id, accept=True, reason="r") == (1, 7, "not_merged")
    assert verdict(host.person.merge, task.id, accept=True, reason="r", commit="HEAD") == (1, 7, "not_merged")
    assert verdict(host.person.merge, unclaimed.id, accept=True, reason="r") == (1, 7, "not_merged")
    assert error_of(host.person.merge, task.id, accept=True, reason="r", commit="nothing").code == "bad_commit"
    for options in ({"accept": True}, {"reason": "r"}, {"accept": True, "reason": "r", "pr": 1, "commit": "HEAD"}):
        assert error_of(host.person.merge, task.id, **options).code == "usage"
    accept = {"accept": True, "reason": "r", "commit": host.base()[:8]}
    assert error_of(host.agent.merge, unclaimed.id, **accept).code == "agent_not_allowed"
    assert host.person.merge(unclaimed.id, **accept).merge_commit == host.base()


def test_the_forge_calls_merged_what_a_pushed_merge_threw_away(github, hub):
    task = github.in_review()
    github.merge_by_hand(task)
    # The stand-in does not notice a pushed merge, so its record is pointed at one.
    github.clone.git("switch", "--quiet", "--detach", "origin/main")
    github.clone.git("merge", "--no-ff", "--no-edit", "--strategy=ours", task.branch)
    github.clone.git("push", "--quiet", "--force", "origin", "HEAD:main")
    hub.threads[task.pr].pull.merge_commit = github.base()
    assert "discarded" in error_of(github.person.merge, task.id).message


def test_a_pull_request_that_changes_nothing_finishes_no_task(host):
    task = host.start()
    host.clone.git("commit", "--allow-empty", "--message", "Nothing")
    task = host.agent.pr(task.id, create=True)
    assert "changes nothing" in error_of(host.person.merge, task.id, integrate=True).message
    host.merge_by_hand(task)
    assert "changes nothing" in error_of(host.person.merge, task.id).message


@pytest.mark.parametrize(
    ("host", "method", "revert"),
    [
        ("github", "merge", ["revert --no-edit -m 1 HEAD"]),
        ("plain_git", "merge", ["revert --no-edit HEAD^2"]),
        ("plain_git", "squash", ["revert --no-commit HEAD", "commit --message Undo"]),
    ],
    indirect=["host"],
)
def test_sync_notices_a_revert_and_reopen_follows_it_up(host, method, revert):
    task = host.in_review()
    waiting = host.register("other/", depends_on=[task.id])
    host.merge_by_hand(task, method)
    assert host.person.sync().unreconciled == []
    commit = on_the_base(host, *revert)
    [note] = host.person.sync().unreconciled
    assert (note.task, note.code, commit[:12] in note.message) == (task.id, "reverted", True)

    follow(host, note.hint, TEXT="it broke the login")

    new = host.person.status(f"#{task.issue}")
    assert (new.state, new.title, new.files) == ("ready", task.title, task.files)
    assert "it broke the login" in new.description
    assert (host.state(task), host.state(waiting)) == ("done", "blocked")
    assert host.person.sync().unreconciled == []
    assert error_of(host.person.reopen, task.id, "again").code == "issue_taken"
    assert error_of(host.person.reopen, new.id, "again").code == "not_done"


def test_a_revert_marks_each_task_that_the_commit_finished(plain_git):
    host = plain_git
    first, second = host.in_review(), host.register("other/")
    host.merge_by_hand(first)
    host.person.sync()
    host.person.merge(second.id, accept=True, reason="the same change did it", commit=host.base())

    commit = on_the_base(host, "revert --no-edit -m 1 HEAD")
    host.person.sync()

    assert [host.person.status(task.id).reverted for task in (first, second)] == [commit, commit]


def test_no_revert_is_seen_in_a_branchs_own_history_a_rename_or_a_revert_that_was_reverted(plain_git):
    host = plain_git
    task = host.start()
    host.work(task, "attempt.py")
    host.clone.git("revert", "--no-edit", "HEAD")
    host.work(task)
    host.person.merge(host.agent.pr(task.id, create=True).id, integrate=True)
    on_the_base(host, "revert --no-edit -m 1 HEAD", "revert --no-edit HEAD")
    on_the_base(host, f"mv {task.files[0]} moved", "commit --message Move")
    assert host.person.sync().unreconciled == []
