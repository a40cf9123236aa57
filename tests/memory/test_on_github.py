"""Promoting where the issue lives on the forge."""

import pytest

from gitledger.errors import Refused
from gitledger.memory import Notebook, promote_to_issue


def test_a_memo_becomes_one_comment_sent_under_a_ticket(github):
    task = github.register("src/auth.py")
    memo = Notebook(github.agent).add("Tokens expire early.", task=f"#{task.issue}")
    promoted = github.clone.run("memo", "promote", memo.id)
    assert (promoted["effect_dispatched"], promoted["operation"]["state"]) == (True, "SUCCEEDED")
    promote_to_issue(github.person, memo.id)
    (comment,) = github.comments(task.issue)
    assert f"Memo {memo.id}, by codex on {memo.date}:\n\nTokens expire early." in comment["body"]


def test_a_memo_that_an_approver_promotes_approves_nothing(github):
    task = github.register("src/auth.py", risk="HIGH")
    github.person.set_policy("approvers", "@owner")
    memo = Notebook(github.agent).add(f"/polaris approve {task.impact.digest}", task=task.id)
    promote_to_issue(github.person, memo.id)
    with pytest.raises(Refused) as refused:
        github.agent.approve(task.id)
    assert refused.value.code == "proof_needed"
