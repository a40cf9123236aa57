"""What every forge must do alike: the git forge, the GitHub stand-in and a real Gitea."""

import contextlib
from dataclasses import replace

import pytest

from gitledger import Failed, InputError, Refused
from gitledger.forge.interface import Feedback, Forge, HostedForge, Issue
from gitledger.forge.registry import forge_for
from gitledger.format import events
from gitledger.format.models import IssueFact
from gitledger.git.remote import Remote
from gitledger.tickets.store import Tickets
from tests.forge.hosts import WebHost, error_of, verdict


def tickets_of(host):
    return Tickets(host.person.repository.home / "tickets")


def forge_of(host):
    return forge_for(host.person.policy(), Remote(host.person.repository, "origin"), tickets_of(host))


class Recording:
    """A forge that notes which of its methods were used."""

    def __init__(self, forge):
        self.forge, self.used = forge, set()

    def __getattr__(self, name):
        self.used.add(name)
        return getattr(self.forge, name)


def check_issues(host, forge, task):
    blocker = host.open_issue()
    number = forge.create_issue("Next", f"Depends on #{blocker}.").fact.number
    host.set_state(blocker, "closed")
    issue = forge.issue(number)
    assert (issue.title, issue.fact.state, forge.dependencies(issue)) == ("Next", "open", [blocker])
    assert (forge.is_closed(blocker), forge.is_closed(number)) == (True, False)
    assert forge.comment(number, "Hello", "key") == forge.comment(number, "Hello", "key")
    assert len(host.comments(number)) == 1
    host.say(number, "Hello to you")
    assert (forge.replies(number, "key"), forge.replies(number, "other")) == ([("alice", "Hello to you")], None)

    [labels] = forge.mirrors()
    assert labels.show(task, forge.issue(task.issue))
    seen = forge.survey([blocker, 9999], None)
    assert [seen[each].fact.state for each in (number, blocker, 9999)] == ["open", "closed", "missing"]
    assert not labels.show(task, seen[task.issue])
    assert task.issue in [each.fact.number for each in forge.labelled("polaris:implementing")]


def check_no_issues(forge, task):
    assert (forge.issue(task.issue), forge.is_closed(task.issue)) == (None, False)
    assert forge.dependencies(Issue(IssueFact(2, "open"), "Next", "Depends on #1.")) == []
    assert (forge.labelled("bug"), forge.survey([task.issue], None), forge.mirrors()) == ([], {}, [])
    assert forge.replies(task.issue, "key") is None
    with pytest.raises(InputError, match="needs issues"):
        forge.comment(task.issue, "Hello", "key")
    with pytest.raises(InputError, match="needs issues"):
        forge.create_issue("Title", "Text")


@pytest.mark.slow
def test_every_method_of_the_protocol_answers_as_the_traits_say(host):
    view = host.start()
    head = host.work(view)
    host.agent.push_branch(view.id)
    state = host.person.snapshot().state
    forge, task, traits = Recording(forge_of(host)), state.task(view.id), state.policy.forge_traits
    if traits.keeps_issues:
        check_issues(host, forge, task)
    else:
        check_no_issues(forge, task)
    assert forge.confirmation(task.issue, "0" * 12) is None

    url = forge.open_pull(task)
    pull = forge.pull_request(task, None, False)
    assert (pull.head, pull.url, bool(url)) == (head, url, traits.keeps_pulls)
    host.agent.pr(task.id)
    task = host.person.snapshot().state.task(task.id)
    assert (forge.recorded_pull(task).state, forge.merged_pull(task)) == ("open", None)
    assert forge.merge_status(task).commit is None
    assert forge.feedback(task) == Feedback(head)
    assert forge.merge_methods() == traits.merge_methods
    standings = forge.standings([task])
    assert (standings and standings[task.id][:2]) == ((head, "open") if traits.keeps_pulls else None)
    assert forge.may_instruct("alice") == traits.checks_logins

    if traits.keeps_pulls:
        assert forge.reported_checks(head) == []
        assert (forge.rerun(head), forge.update_pull(task, head)) == (False, False)
        assert not forge.batch_pulls().has_queue()
        host.say(task.pr.number, "Wait.")
        [comment] = forge.heard(task, forge.standings([task])[task.id]).comments
        forge.show(replace(task, comments=(comment,)), task.pr.number)
        assert (comment.by, host.labels(task.pr.number)) == ("@alice", ["polaris:needs-a-person"])
        host.say(task.pr.number, "/polaris approve")
        assert forge.closing(task.pr.number) is None
        with pytest.raises(Failed):
            forge.dequeue(task)
        forge.integrate(task, head)
    else:
        host.merge_by_hand(task)
    assert (forge.merge_status(task).commit, forge.is_queued(task)) == (host.base(), False)
    assert (forge.recorded_pull(task).state, forge.merged_pull(task)) == ("merged", pull.number)
    target = f"merge-{task.id}" if traits.keeps_pulls else f"push-{task.id}"
    sent = [ticket for ticket in (*host.agent.tickets(), *tickets_of(host).all()) if ticket.target == target]
    assert forge.look(sent[-1]).state == "SUCCEEDED"

    host.person.merge(task.id)
    state = host.person.snapshot().state
    assert forge.close_issue(state.task(task.id)).issue_closed
    forge.reopen_issue(task.issue)
    assert not forge.is_closed(task.issue)
    forge.close_issue(state.task(task.id))
    forge.close_pull(state.task(task.id))
    lie = host.person.session.propose(events.OpenPull(replace(pull, number=9999), None), task)
    assert bool(forge.objections(lie, state)) == traits.keeps_pulls
    methods = {*vars(Forge), *(vars(HostedForge) if traits.keeps_pulls else ())}
    assert forge.used == {name for name in methods if not name.startswith("_")}


def test_a_task_lands_and_frees_its_dependant(host):
    task = host.in_review()
    dependant = host.register("later.py", depends_on=[task.id])
    assert (task.state, dependant.state) == ("reviewing", "blocked")
    assert host.agent.pr(task.id, create=True).pull_request == task.pull_request
    assert verdict(host.person.merge, task.id) == (1, 7, "not_merged")

    done = host.person.merge(task.id, integrate=True)

    assert (done.state, done.merge_commit, host.state(dependant)) == ("done", host.base(), "ready")
    assert host.person.merge(task.id, integrate=True) == done
    assert host.person.verify_forge() == []
    assert all(ticket.is_settled for ticket in host.person.tickets())
    if isinstance(host, WebHost):
        [comment] = host.comments(task.issue)
        assert done.merge_commit in comment["body"]
        assert host.issue_state(task.issue) == "closed"


@pytest.mark.parametrize("method", ["merge", "squash", "rebase"])
def test_a_merge_by_someone_else_is_recognised_after_the_branch_is_deleted(host, method):
    task = host.start()
    host.work(task)
    head = host.work(task, "b.py")
    task = host.agent.pr(task.id, create=True)
    host.merge_by_hand(task, method)
    host.clone.git("push", "--quiet", "origin", "--delete", task.branch)

    changes = host.person.sync(mirror=False).changes

    done = host.person.status(task.id)
    assert (task.id, "done") in [(note.task, note.code) for note in changes]
    assert (done.state, done.merge_commit, done.pull_request.head) == ("done", host.base(), head)


def test_gate_6_wants_pushed_commits_that_stay_within_the_locks_on_both_sides_of_a_rename(host):
    task = host.start()
    assert verdict(host.agent.pr, task.id)[:2] == (1, 6)
    assert verdict(host.agent.pr, task.id, create=True) == (1, 6, "no_commits")

    (host.clone.path / task.files[0]).mkdir()
    host.clone.git("mv", "docs/guide.md", task.files[0])
    host.clone.commit({"stray.py": "x = 1\n"})
    host.push()

    refusal = error_of(host.agent.pr, task.id, create=True)
    assert (refusal.gate, refusal.details["unlocked"]) == (6, ["docs/guide.md", "stray.py"])
    assert host.state(task) == "implementing"


def test_gate_7_judges_the_head_that_lands_and_not_the_one_that_passed_gate_6(host):
    task, base = host.in_review(), host.base()
    checked = host.person.snapshot().state.task(task.id)
    host.clone.commit({"smuggled.py": "x = 1\n"})
    host.push()

    assert verdict(host.person.merge, task.id, integrate=True) == (1, 7, "path_not_locked")
    if host.person.policy().forge_traits.keeps_pulls:
        with contextlib.suppress(Refused):
            forge_of(host).integrate(checked, checked.pr.head)
    assert host.base() == base

    host.merge_by_hand(task, "squash")
    assert verdict(host.person.merge, task.id) == (1, 7, "path_not_locked")
    host.agent.lock(task.id, ["smuggled.py"])
    assert host.person.merge(task.id).state == "done"


def test_a_required_review_must_be_of_the_very_head(host):
    host.require_review()
    task = host.in_review()
    assert verdict(host.person.merge, task.id, integrate=True) == (1, 7, "review_needed")
    host.approve_head(task)
    host.work(task)
    host.push()
    assert verdict(host.person.merge, task.id, integrate=True) == (1, 7, "review_needed")

    host.approve_head(task)

    assert host.person.merge(task.id, integrate=True).pull_request.reviewed_by in ("@alice", "Tester")


def test_a_conflict_is_refused_with_its_files(host):
    task = host.in_review()
    host.clone.git("fetch", "--quiet")
    host.clone.git("switch", "--quiet", "--detach", "origin/main")
    base = host.work(task)
    host.clone.git("push", "--quiet", "origin", "HEAD:main")

    refusal = error_of(host.person.merge, task.id, integrate=True)

    assert (refusal.gate, refusal.code, refusal.details["files"]) == (7, "merge_conflict", [task.files[0] + "a.py"])
    assert (host.base(), host.state(task)) == (base, "reviewing")
