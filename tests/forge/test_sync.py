"""`sync`, its mirrors, and `verify --forge`."""

from dataclasses import replace

import pytest

from gitledger.forge.github.forge import GitHubForge
from gitledger.forge.github.issues import literal
from gitledger.forge.github.pulls import Pulls
from gitledger.forge.interface import Issue
from gitledger.format.models import ClosingFact, IssueFact, MergeFact, Proof
from tests.forge.hosts import verdict


def codes(notes):
    return [(note.task, note.code) for note in notes]


def test_sync_reports_what_it_cannot_reconcile_and_still_does_the_rest(github, hub):
    reopened, abandoned, unchecked = github.in_review(), github.start(), github.start()
    github.work(unchecked)
    github.push()
    hub.land(hub.threads[github.open_pull(unchecked.branch)])
    github.person.merge(reopened.id, integrate=True)
    github.set_state(reopened.issue, "open")
    github.set_state(abandoned.issue, "closed")
    deleted, set_aside = github.register(), github.person.park(github.register().id, "Not now.")
    hub.threads[deleted.issue].fate = "deleted"

    reply = github.clone.run("sync", exit=1)

    assert sorted((note["task"], note["code"]) for note in reply["unreconciled"]) == [
        (reopened.id, "issue_reopened"),
        (abandoned.id, "issue_closed"),
        (unchecked.id, "merged_unchecked"),
    ]
    assert [(note["task"], note["code"]) for note in reply["changes"]] == [(deleted.id, "parked")]
    assert (reply["effect_dispatched"], github.state(set_aside)) == (True, "parked")
    assert github.agent.pr(unchecked.id, create=True).pr == 5


def test_sync_records_an_approval_and_a_second_run_changes_nothing(github, hub, world):
    task = github.register("a.py", risk="HIGH")
    github.person.set_policy("approvers", "@owner")
    github.person.comment(task.id, f"/polaris approve {task.impact.digest}", once="an agent's memo")
    assert github.person.sync().changes == []
    github.say(task.issue, f"/polaris approve {task.impact.digest}", login="owner")
    assert codes(github.person.sync().changes) == [(task.id, "approved")]
    assert github.labels(task.issue) == ["polaris:ready"]

    tip, hub.requests[:] = world.tip(), []
    assert github.clone.text("sync").stdout == "the ledger agrees with the forge\n"
    assert (world.tip(), [request.verb for request in hub.requests]) == (tip, ["GET", "GET"])
    assert github.person.verify_forge() == []


def test_an_issue_that_takes_no_comment_holds_up_only_its_own_task(github, hub):
    locked, other = github.in_review(), github.in_review()
    github.merge_by_hand(locked)
    github.merge_by_hand(other)
    hub.answer("POST .*/comments", 403, {"message": "Unable to create comment because issue is locked."})
    result = github.person.sync(mirror=False)
    assert (codes(result.unreconciled), codes(result.changes)) == (
        [(locked.id, "forge_forbidden")],
        [(other.id, "done")],
    )
    assert codes(github.person.sync(mirror=False).changes) == [(locked.id, "done")]


def test_a_failed_mirror_blocks_no_gate(github, hub):
    github.person.set_policy("project", "owner/8")
    task = github.in_review()
    hub.lose_request("POST .*/labels")
    assert codes(github.person.sync().mirror_failures) == [(task.id, "outcome_unknown"), (task.id, "forge_declined")]
    assert github.person.merge(task.id, integrate=True).state == "done"


@pytest.mark.parametrize("project", ["owner/7", "https://github.example/orgs/owner/projects/7/views/1"])
def test_a_project_shows_the_state_by_its_own_name_or_by_the_nearest_option(github, hub, project):
    github.person.set_policy("project", project)
    github.person.set_policy("mirror_labels", False)
    hub.page_limit, hub.graph.options = 1, ["🅿 Parked", "Todo", "Done"]
    held = github.agent.assign(github.register().id)
    github.register()
    github.person.park(github.register().id, "Not now.")

    assert codes(github.person.sync().mirror_failures) == [(held.id, "no_such_option")]
    assert hub.graph.items == {"I_2": "Todo", "I_3": "🅿 Parked"}
    assert (github.person.sync().mirrored, hub.seen("labels")) == ([], [])


def test_an_agents_name_stays_text_in_a_label_and_a_comment(github):
    task = github.register()
    github.clone.api(agent="a,b/ @everyone `x` " + "長" * 60).assign(task.id)
    assert github.person.sync().mirror_failures == []
    assert github.labels(task.issue)[0] == ("polaris:held-by:a-b-@everyone-x-" + "長" * 60)[:49] + "…"
    assert literal("@all ``x``\n# y") == "``` @all ``x``\\n# y ```"


def test_the_git_forge_has_no_labels_or_comments(plain_git):
    assert verdict(plain_git.person.register_label, "agent") == (2, None, "no_issues")
    assert verdict(plain_git.person.comment, plain_git.register().id, "Hello", once="a") == (2, None, "no_issues")


def test_verify_forge_catches_evidence_that_a_lying_client_recorded(github, hub, monkeypatch):
    """Each event follows the rules, so that replay alone accepts it."""
    risky, unmerged, understated = github.register(risk="HIGH"), github.in_review(), github.in_review()
    github.clone.commit({"smuggled.py": ""})
    github.push()
    github.merge_by_hand(understated)
    github.person.set_policy("approvers", "@alice")
    honest = Pulls.merge_fact
    with monkeypatch.context() as lie:
        lie.setattr(GitHubForge, "issue", lambda _, number: Issue(IssueFact(number, "open"), "Made up", "Made up."))
        github.person.register(issue=99)
        lie.setattr(
            GitHubForge, "confirmation", lambda *_: Proof("forge", "alice", f"{risky.issue_url}#issuecomment-1")
        )
        github.agent.approve(risky.id)
        lie.setattr(Pulls, "merge_fact", lambda *asked: replace(honest(*asked), paths=(), reviewed_by="@bob"))
        github.agent.merge(understated.id)
        lie.setattr(Pulls, "merge_fact", lambda *_: MergeFact(unmerged.pull_request.head, commit=github.base()))
        lie.setattr(GitHubForge, "close_issue", lambda *_: ClosingFact(True))
        github.agent.merge(unmerged.id)
    assert github.person.verify(full=True).problems == []

    problems = github.clone.run("verify", "--forge", exit=1)["problems"]

    expected = ["no issue #99", "@alice approves", "review of its head by @bob", "also changed smuggled.py"]
    expected += [f"#{unmerged.pr} is not merged", "no audit comment"]
    assert [words in problem["message"] for words, problem in zip(expected, problems, strict=True)] == [True] * 6
    assert problems[-1]["commit"] == github.person.log(limit=1)[0].commit


@pytest.mark.parametrize("forge", ["plain_git", "github"])
def test_verify_forge_notices_a_merge_that_was_forced_off_the_base(request, world, forge):
    host = request.getfixturevalue(forge)
    before = host.base()
    host.person.merge(host.in_review().id, integrate=True)
    world.git("update-ref", "refs/heads/main", before)
    [problem] = host.person.verify_forge()
    assert problem.message.endswith("is not on main")
