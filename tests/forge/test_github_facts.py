"""Each way in which GitHub's API gives a wrong answer silently."""

import time

import pytest

from gitledger.forge.github import client
from tests.forge.hosts import error_of, verdict
from tests.forge.standin.hub import Pull
from tests.forge.standin.server import Answer


def test_a_deleted_or_transferred_issue_is_refused_with_that_cause(github, hub):
    deleted, moved = hub.add("alice", "Deleted"), hub.add("alice", "Moved")
    deleted.fate, moved.fate = "deleted", "transferred"
    assert verdict(github.person.register, issue=deleted.number) == (1, 0, "issue_deleted")
    refusal = error_of(github.person.register, issue=moved.number)
    assert refusal.code == "issue_transferred"
    assert "owner/elsewhere" in refusal.message


def test_a_404_or_410_about_the_whole_repository_is_a_failure_and_not_a_missing_issue(github, hub, monkeypatch):
    number = github.open_issue()
    hub.has_issues = False
    assert verdict(github.person.register, issue=number) == (4, None, "issues_disabled")
    monkeypatch.setenv("GH_ENTERPRISE_TOKEN", "secret-of-outsider")
    assert verdict(github.person.register, issue=number) == (4, None, "repository_unreadable")


def test_a_renamed_repository_is_not_taken_for_a_transfer(github, hub):
    issue = github.open_issue()
    hub.repo, hub.old_names = "acme/store", ["owner/shop"]
    github.new_issue = lambda: {"issue": issue}
    assert github.person.merge(github.in_review().id, integrate=True).state == "done"
    assert hub.threads[issue].state == "closed"


def test_a_list_of_issues_has_pull_requests_in_it_and_comes_in_pages(github, hub):
    hub.page_limit = 2
    wanted = [hub.add("alice", "Work", "What to do.", ["a,b", "Agent"]).number for _ in range(5)]
    hub.add("alice", "A pull request", labels=["Agent"], pull=Pull("main", "main"))
    assert [task.issue for task in github.person.register_label("agent")] == wanted
    late = hub.add("alice", "No text", labels=["a,b"]).number
    assert [(task.issue, task.state) for task in github.person.register_label("a,b")] == [(late, "draft")]


def test_a_dependency_on_an_open_issue_without_a_task_stops_the_whole_label(github, hub):
    outside = hub.add("alice", "Not labelled").number
    hub.add("alice", "Fine", labels=["agent"])
    hub.add("alice", "Waits", f"depends on #{outside}", ["agent"])
    error = error_of(github.person.register_label, "agent")
    assert (error.exit_code, error.message) == (2, "issue #3 depends on #1, which has no task and is not closed")
    assert github.person.tasks() == []


def test_a_pull_request_must_come_from_the_tasks_branch_here_and_go_to_the_base(github, hub):
    task = github.start()
    head = github.work(task)
    github.clone.git("push", "--quiet", "origin", "HEAD", "HEAD:refs/heads/other", "origin/main:refs/heads/release")
    fork = hub.add("mallory", "Fork", pull=Pull(task.branch, "main", "mallory/shop", head)).number
    assert verdict(github.agent.pr, task.id) == (1, 6, "no_pull_request")
    for number, code in (
        (fork, "pull_from_fork"),
        (github.open_pull("other"), "wrong_branch"),
        (github.open_pull(task.branch, "release"), "wrong_base"),
        (task.issue, "no_pull_request"),
    ):
        assert verdict(github.agent.pr, task.id, number) == (1, 6, code)


def test_a_path_on_the_last_page_or_past_the_3000_that_are_listed_is_still_judged(github, hub):
    task = github.start()
    github.work(task)
    github.work(task, "b.py")
    github.clone.commit({"zz.py": ""})
    github.push()
    number, hub.page_limit = github.open_pull(task.branch), 1
    assert error_of(github.agent.pr, task.id, number).details["unlocked"] == ["zz.py"]

    blob, hub.page_limit = github.clone.git("rev-parse", "HEAD:zz.py"), 100
    entries = "".join(f"100644 {blob}\t{task.files[0]}{n}\0" for n in range(3000))
    github.clone.git("update-index", "-z", "--index-info", input=entries)
    github.clone.git("commit", "--quiet", "--message", "Many")
    github.push()
    assert error_of(github.agent.pr, task.id, number).details["unlocked"] == ["zz.py"]


def test_files_that_were_listed_while_the_head_moved_are_listed_again(github, hub):
    task = github.in_review()
    github.clone.commit({"late.py": ""})

    def push_just_after(serve):
        answer = serve()
        github.push()
        return answer

    hub.intercept("/files$", push_just_after)
    assert verdict(github.agent.pr, task.id) == (1, 6, "path_not_locked")


def test_a_test_merge_is_no_merge_and_every_call_pins_the_version_that_has_the_real_one(github, hub):
    task = github.in_review()
    assert github.call("GET", f"/pulls/{task.pr}")["merge_commit_sha"] == github.base()
    assert verdict(github.person.merge, task.id) == (1, 7, "not_merged")
    assert {each.headers["x-github-api-version"] for each in hub.seen("")} == {"2022-11-28"}


def test_a_pull_request_that_was_turned_to_another_base_is_neither_merged_nor_counted(github, hub):
    task = github.in_review()
    github.clone.git("push", "--quiet", "origin", "origin/main:refs/heads/release")
    hub.threads[task.pr].pull.base = "release"
    assert "targets release" in error_of(github.person.merge, task.id, integrate=True).message
    assert hub.seen("/merge$") == []

    github.merge_by_hand(task)
    assert "is not on the base" in error_of(github.person.merge, task.id).message


def test_a_push_between_the_check_and_the_merge_is_not_merged(github, hub):
    task, base = github.in_review(), github.base()
    github.clone.commit({"late.py": ""})
    hub.intercept("PUT .*/merge", lambda serve: github.push() or serve())
    assert verdict(github.person.merge, task.id, integrate=True) == (1, 7, "head_changed")
    assert github.base() == base


def test_a_merge_that_lost_to_another_is_asked_for_again_and_one_that_a_rule_forbids_is_refused(github, hub):
    github.person.set_policy("merge_method", "squash")
    task = github.in_review()
    hub.answer("/merge$", 405, {"message": 'Required status check "ci" is expected.'})
    assert "Required status check" in error_of(github.person.merge, task.id, integrate=True).message
    hub.answer("/merge$", 405, {"message": "Base branch was modified. Review and try the merge again."})
    assert github.person.merge(task.id, integrate=True).state == "done"
    assert hub.seen("/merge$")[-1].body["merge_method"] == "squash"


def test_a_read_that_lags_behind_the_merge_is_waited_out(github, hub):
    task = github.in_review()
    unmerged = github.call("GET", f"/pulls/{task.pr}")
    hub.intercept("/merge$", lambda serve: hub.answer("/pulls/2$", 200, unmerged) or serve())
    assert github.person.merge(task.id, integrate=True).state == "done"


def test_accepted_by_a_merge_queue_is_not_merged(github, hub):
    task, hub.graph.queue = github.in_review(), []
    reply = github.clone.run("merge", task.id, "--integrate", exit=1)
    assert (reply.error["gate"], reply["operation"]["state"], reply["effect_dispatched"]) == (7, "ADMITTED", True)
    assert "queued" in error_of(github.person.merge, task.id, integrate=True).message
    assert (len(hub.seen("Enqueue")), github.state(task)) == (1, "reviewing")

    hub.graph.queue.clear()
    assert [ticket.state for ticket in github.person.recover()] == ["REJECTED"]
    hub.answer("/merge$", 202)
    assert "queued" in error_of(github.person.merge, task.id, integrate=True).message
    hub.land(hub.threads[task.pr])
    assert github.person.merge(task.id).state == "done"
    assert all(ticket.is_settled for ticket in github.person.tickets())


def test_the_author_a_stranger_and_a_changed_mind_do_not_make_a_review(github, hub):
    github.require_review()
    task = github.in_review()
    for login, event in (("owner", "APPROVE"), ("stranger", "APPROVE"), ("bob", "APPROVE"), ("bob", "REQUEST_CHANGES")):
        github.approve_head(task, login, event)
    assert verdict(github.person.merge, task.id, integrate=True) == (1, 7, "review_needed")

    hub.private_members.append("carol")
    github.approve_head(task, "carol")
    github.approve_head(task, "carol", "COMMENT")
    assert verdict(github.person.merge, task.id, integrate=True) == (1, 7, "merge_declined")
    github.merge_by_hand(task)
    assert github.person.merge(task.id).pull_request.reviewed_by == "@carol"


def test_an_earlier_tasks_merged_pull_request_does_not_stand_in_for_new_work(github, hub):
    task = github.in_review()
    github.merge_by_hand(task)
    hub.threads[task.pr].pull.merged_at = "2020-01-01T00:00:00Z"
    assert verdict(github.agent.pr, task.id) == (1, 6, "no_pull_request")


@pytest.mark.parametrize("status", [301, 307])
def test_a_redirect_is_not_a_closed_issue_and_the_change_does_not_follow_it(github, hub, status):
    task, other = github.in_review(), hub.add("alice", "Another")
    location = (("Location", f"{github.api_url}/repos/owner/shop/issues/{other.number}"),)
    hub.answer("PATCH", status, headers=location)
    assert verdict(github.person.merge, task.id, integrate=True) == (4, None, "forge_redirected")
    assert (other.state, github.state(task), github.person.locks()) == ("open", "merged", [])


def test_gate_8_waits_for_a_transferred_issue_and_passes_a_deleted_one(github, hub):
    task = github.in_review()
    hub.threads[task.issue].fate = "transferred"
    assert verdict(github.person.merge, task.id, integrate=True) == (1, 8, "issue_transferred")
    hub.threads[task.issue].fate = "deleted"
    assert github.person.merge(task.id).state == "done"
    assert hub.seen("PATCH|POST .*/comments") == []


def test_an_issue_that_a_closing_keyword_closed_only_gets_its_comment(github, hub):
    task = github.in_review()
    assert f"Closes #{task.issue}" in hub.threads[task.pr].body
    github.set_state(task.issue, "closed")
    github.person.merge(task.id, integrate=True)
    assert (hub.seen("PATCH"), len(github.comments(task.issue))) == ([], 1)


@pytest.fixture
def waits(monkeypatch):
    """The pauses between the tries of a read, which are not really taken."""
    taken = []
    clock = type("Clock", (), {"sleep": taken.append, "monotonic": time.monotonic, "time": time.time})
    monkeypatch.setattr(client, "time", clock)
    return taken


def test_a_read_waits_out_a_rate_limit_in_either_spelling(github, hub, waits):
    number = github.open_issue()
    hub.answer("/issues/1$", 429, headers=[("Retry-After", 7)])
    spent = lambda: [("X-RateLimit-Remaining", 0), ("X-RateLimit-Reset", int(time.time()) + 40)]  # noqa: E731
    hub.intercept("/issues/1$", lambda serve: Answer(403, {"message": "API rate limit exceeded"}, spent()))
    assert github.person.register(issue=number).issue == number
    assert waits == [7, pytest.approx(35, abs=5)]


@pytest.mark.parametrize("kind", ["RATE_LIMITED", "RATE_LIMIT"])
def test_a_query_waits_out_a_rate_limit_that_comes_with_status_200(github, hub, waits, kind):
    task = github.in_review()
    hub.answer("query ", 200, {"errors": [{"type": kind, "message": "Exceeded"}]}, [("Retry-After", 9)])
    assert (github.person.merge(task.id, integrate=True).state, waits) == ("done", [9])


def test_a_long_rate_limit_ends_the_command_and_a_limited_change_is_not_sent_again(github, hub, waits):
    task = github.register()
    hub.answer("GET .*/comments", 403, headers=[("Retry-After", 3600)])
    assert error_of(github.person.comment, task.id, "Hello", once="a").details == {"retry_after": 3600}
    hub.answer("POST .*/comments", 429, headers=[("Retry-After", 1)])
    assert verdict(github.person.comment, task.id, "Hello", once="a") == (4, None, "rate_limited")
    assert (waits, len(hub.seen("POST"))) == ([], 1)


def test_a_read_is_tried_again_and_an_outage_opens_no_gate(github, hub, waits):
    task = github.in_review()
    github.merge_by_hand(task)
    for fault in (Answer(503), None, Answer(200, b"<html>Sign in"), Answer(200, {"merged": True}), Answer(403)):
        hub.faults[:] = [["", lambda serve, fault=fault: fault, 100]]
        assert verdict(github.person.merge, task.id)[:2] == (4, None)
        assert verdict(github.person.register, issue=99)[:2] == (4, None)
        assert verdict(github.person.verify_forge)[:2] == (4, None)

    hub.faults.clear()
    hub.answer("/pulls/2$", 502)
    hub.lose_reply("/files$")
    assert github.person.merge(task.id).state == "done"
