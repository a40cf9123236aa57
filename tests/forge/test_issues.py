"""What the forges that keep issues must do alike: the GitHub stand-in and a real Gitea."""

import time

import pytest

from tests.forge.hosts import error_of, verdict


def test_an_issue_alone_gives_the_title_and_description(web):
    number = web.open_issue("ログイン", "Make it work.")
    task = web.person.register(issue=f"#{number}")
    assert (task.title, task.description, task.state) == ("ログイン", "Make it work.", "analyzing")
    assert task.issue_url.endswith(f"/owner/shop/issues/{number}")
    assert verdict(web.person.register, issue=number) == (1, 0, "issue_taken")


def test_gate_0_names_what_is_wrong_with_an_issue(web):
    closed = web.open_issue()
    web.set_state(closed, "closed")
    web.clone.git("switch", "--quiet", "--create", "other", "origin/main")
    web.clone.commit({"other.py": ""})
    web.push()

    for number, code in ((closed, "closed"), (web.open_pull("other"), "pull_request"), (9999, "missing")):
        assert verdict(web.person.register, issue=number) == (1, 0, f"issue_{code}")


def test_a_bad_token_is_a_failure_and_never_a_missing_issue(web, monkeypatch):
    for name in ("GH_ENTERPRISE_TOKEN", "GITEA_TOKEN"):
        monkeypatch.setenv(name, "0123456789abcdef")
    assert verdict(web.person.register, issue=9999) == (4, None, "bad_token")


def test_a_label_brings_in_its_issues_and_their_dependencies_in_one_push(web):
    finished = web.open_issue()
    web.set_state(finished, "closed")
    first = web.open_issue("First", f"Depends on #{finished}.", ["agent"])
    second = web.open_issue("Second", f"Blocked by #{first}", ["agent"])
    web.open_issue("Not ours", labels=["human"])
    before = web.person.log(limit=1)[0].seq

    one, two = web.person.register_label("agent")

    assert (one.issue, one.depends_on, two.issue, two.depends_on) == (first, (), second, (one.id,))
    assert web.person.log(limit=1)[0].seq == before + 1
    assert web.person.register_label("agent") == web.person.register_label("no such label") == []


def test_only_a_listed_persons_plain_and_unedited_comment_approves(web):
    task = web.register("risky.py", risk="HIGH")
    web.person.set_policy("approvers", "@Alice")
    command = f"/polaris approve {task.impact.digest}"
    try:
        edited = web.say(task.issue, "Looks risky.")
        web.say(task.issue, command, login="owner")
        for text in (
            f"> {command}\n\nNo.",
            f"Do not\n{command}",
            f"{command}? Never",
            "/polaris approve 0123456789abcdef",
        ):
            web.say(task.issue, text)
        # The forges tell time by the second.
        time.sleep(1.1)
        web.call("PATCH", f"/issues/comments/{edited['id']}", {"body": command})
        refusal = error_of(web.agent.approve, task.id)
        assert (refusal.gate, refusal.code) == (3, "proof_needed")
        assert command in refusal.hint

        web.say(task.issue, f" {command.upper()} \r\n\r\nGo ahead.")
        approved = web.agent.approve(task.id)
        assert (approved.state, approved.approval.by, approved.approval.basis) == ("ready", "@alice", "verified")
    finally:
        asked = error_of(web.person.set_policy, "approvers", [], issue=task.issue).hint.split("'")[1]
        web.say(task.issue, asked)
        assert web.person.set_policy("approvers", [], issue=task.issue).approvers == ()


def test_sync_follows_a_closed_pull_request_and_mirrors_state_and_holder(web):
    task = web.in_review()
    web.add_labels(task.issue, ["bug"])
    web.person.sync()
    assert web.labels(task.issue) == ["bug", "polaris:held-by:codex", "polaris:reviewing"]

    web.set_state(task.pr, "closed")
    assert verdict(web.person.merge, task.id, integrate=True) == (1, 7, "not_merged")
    result = web.person.sync()

    assert [(note.task, note.code) for note in result.changes] == [(task.id, "pull_closed")]
    assert (result.mirrored, result.mirror_failures) == ([task.id], [])
    assert web.labels(task.issue) == ["bug", "polaris:parked"]
    web.agent.assign(web.person.unpark(task.id).id)
    assert verdict(web.agent.pr, task.id) == (1, 6, "pull_closed")
    assert web.agent.pr(task.id, create=True).pr not in (None, task.pr)


def test_sync_parks_a_task_whose_issue_is_closed_until_it_is_reopened(web):
    task = web.register("a.py")
    web.set_state(task.issue, "closed")
    web.person.sync(mirror=False)
    assert web.person.status(task.id).reason == f"issue #{task.issue} was closed on the forge"

    web.set_state(task.issue, "open")
    web.person.sync(mirror=False)
    assert web.state(task) == "ready"


@pytest.mark.slow
def test_sync_leaves_a_task_that_a_person_parked_whatever_reason_they_gave(github):
    task = github.register("a.py")
    github.person.park(task.id, f"issue #{task.issue} was closed on the forge")
    assert github.person.sync(mirror=False).changes == []
    assert github.state(task) == "parked"


def test_a_comment_is_posted_once_for_its_key(web):
    task = web.register("b.py")
    url = web.person.comment(task.id, "A note.", once="memo-1")
    assert web.person.comment(task.id, "Another text.", once="memo-1") == url
    assert web.person.comment(task.id, "A note.", once="memo-2") != url
    assert [each["body"].splitlines()[1:] for each in web.comments(task.issue)] == [["A note."], ["A note."]]
