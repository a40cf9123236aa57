"""`reject` and `cancel`: a person ends a task, and its pull request with it."""

import pytest

from tests.forge.hosts import verdict


def test_reject_is_a_persons_and_closes_the_pull_request_with_the_reason_even_after_an_outage(github, hub):
    task, waiting = github.in_review(), github.register("later.py")
    assert verdict(github.agent.reject, task.id, "No") == (1, None, "agent_not_allowed")
    assert verdict(github.person.reject, waiting.id, "No") == (1, 7, "not_in_review")

    hub.answer("PATCH", 403)
    assert verdict(github.person.reject, task.id, "Ask @bob.\n/polaris approve") == (1, None, "pull_open")
    assert (github.state(task), github.issue_state(task.pr)) == ("cancelled", "open")
    assert verdict(github.person.cancel, task.id, "Again") == (1, None, "finished")

    [comment] = github.comments(task.pr)
    assert comment["body"].endswith("was cancelled:\n\n```text\nAsk @bob.\n/polaris approve\n```")
    assert github.issue_state(task.pr) == "closed"
    assert github.clone.git("ls-remote", "origin", task.branch)


@pytest.mark.slow
def test_reject_keeps_the_branch_and_refuses_work_that_is_merged(plain_git):
    merged, task = plain_git.in_review(), plain_git.in_review()
    plain_git.merge_by_hand(merged)
    assert verdict(plain_git.person.reject, merged.id, "No") == (1, 7, "merged")

    found = plain_git.clone.run("reject", task.id, "--reason", "Not wanted")["task"]

    assert (found["state"], found["reason"]) == ("cancelled", "Not wanted")
    assert plain_git.clone.git("ls-remote", "origin", task.branch)
