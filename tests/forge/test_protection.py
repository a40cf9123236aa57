"""A protected base, as GitHub really guards it. The product's token is an administrator's."""

import shlex
import ssl
import subprocess

import pytest
import yaml

from gitledger.forge.github.client import Call, Client, NoReply
from gitledger.format.policy import Policy
from gitledger.hooks import workflow
from tests.forge.hosts import StandInHost, error_of, verdict
from tests.forge.standin.hub import Protection
from tests.forge.standin.server import Answer, Server
from tests.support.tools import program
from tests.support.world import git


def head_of(hub, task):
    return git(hub.remote, "rev-parse", task.branch)


def push_to_base(github, files):
    github.clone.git("fetch", "--quiet")
    github.clone.git("switch", "--quiet", "--detach", "origin/main")
    github.clone.commit(files)
    github.clone.git("push", "--quiet", "origin", "HEAD:main")


def integrate(github, task):
    return github.person.merge(task.id, integrate=True)


def test_what_the_forge_calls_blocked_is_not_merged_though_the_token_could(github, hub):
    task = github.in_review()
    hub.protection = Protection(checks=("ci",))
    for state, is_passing in ((None, True), ("pending", True), ("failure", False)):
        hub.checks[head_of(hub, task)] = {"ci": state} if state else {}
        error = error_of(integrate, github, task)
        assert (error.code, error.is_passing) == ("merge_declined", is_passing)
    hub.checks[head_of(hub, task)] = {"ci": "success"}
    hub.protection.approvals = 1
    assert "approving review" in error_of(integrate, github, task).message
    assert hub.seen("/merge$") == []

    github.approve_head(task)
    assert integrate(github, task).state == "done"


def test_an_approval_ends_with_a_force_push_though_the_forge_moves_it_to_the_new_head(github, hub):
    github.require_review()
    task = github.in_review()
    github.approve_head(task)
    github.clone.git("reset", "--quiet", "--hard", "HEAD^")
    head = github.work(task)
    github.push()
    assert verdict(integrate, github, task) == (1, 7, "review_needed")
    assert [review["commit_id"] for review in hub.threads[task.pr].pull.reviews] == [head]

    github.approve_head(task)
    assert integrate(github, task).state == "done"


@pytest.mark.slow
@pytest.mark.parametrize("where", ["on the forge", "in the ledger"])
def test_a_branch_that_must_be_up_to_date_is_updated_and_keeps_its_review(github, hub, where):
    github.require_review()
    task, hub.protection = github.in_review(), Protection(up_to_date=True)
    github.approve_head(task) if where == "on the forge" else github.person.review(task.id)
    push_to_base(github, {"other.py": ""})
    assert verdict(integrate, github, task) == (1, 7, "branch_updated")
    assert git(hub.remote, "rev-parse", f"{task.branch}^2") == github.base()
    assert integrate(github, task).state == "done"
    assert github.person.verify_forge() == []


def test_a_change_hidden_in_a_merge_of_the_base_ends_the_approval(github, hub):
    github.require_review()
    task = github.in_review()
    github.approve_head(task)
    push_to_base(github, {"other.py": ""})
    github.clone.git("switch", "--quiet", task.branch)
    github.clone.git("merge", "--quiet", "--no-commit", "origin/main")
    github.work(task, "hidden.py")
    github.push()
    assert verdict(integrate, github, task) == (1, 7, "review_needed")


@pytest.mark.slow
def test_changelog_entries_that_the_forge_calls_a_conflict_are_joined_without_an_agent(github, hub):
    github.person.set_policy("shared_paths", "CHANGELOG.md")
    push_to_base(github, {"CHANGELOG.md": "# Changes\n"})
    task = github.start()
    github.clone.commit({"CHANGELOG.md": "# Changes\n- Ours\n"})
    task = github.agent.pr(task.id, create=True)
    push_to_base(github, {"CHANGELOG.md": "# Changes\n- Theirs\n"})
    assert verdict(integrate, github, task) == (1, 7, "branch_updated")
    assert integrate(github, task).state == "done"
    assert set(git(hub.remote, "show", "main:CHANGELOG.md").splitlines()) == {"# Changes", "- Ours", "- Theirs"}


def test_the_merge_queue_is_not_bypassed_and_what_it_drops_goes_back_with_a_note(github, hub):
    task, hub.graph.queue = github.in_review(), []
    assert error_of(integrate, github, task).is_passing
    hub.graph.drop(task.pr)
    assert verdict(integrate, github, task) == (1, 7, "queue_dropped")
    assert (hub.seen("/merge$"), len(hub.seen("Enqueue"))) == ([], 1)

    assert [note.code for note in github.person.sync(mirror=False).changes] == ["returned"]
    assert "dropped #2: failed_checks" in github.person.status(task.id).notes[-1].text


def test_init_takes_a_merge_method_that_is_allowed_and_a_later_change_names_the_remedy(world, hub, monkeypatch):
    monkeypatch.setenv("GH_ENTERPRISE_TOKEN", "secret-of-owner")
    hub.merge_methods = ("squash", "rebase")
    github = StandInHost(world.clone("mac"), hub)
    assert github.person.policy().merge_method == "squash"

    hub.merge_methods = ("rebase",)
    error = error_of(integrate, github, github.in_review())
    assert (error.is_passing, error.hint) == (False, "git polaris policy set merge_method rebase")


def test_a_long_list_is_read_by_its_cursors(github, hub):
    hub.page_limit, hub.last_numbered_page = 2, 1
    wanted = [hub.add("alice", "Work", "What to do.", ["agent"]).number for _ in range(5)]
    assert [task.issue for task in github.person.register_label("agent")] == wanted


def test_a_page_that_has_not_changed_does_not_hide_a_new_one_after_it(github, hub):
    for _ in range(100):
        hub.add("alice", "Other work")
    forge = github.person.session.forge(github.person.policy())
    assert len(forge.survey([], None)) == 100
    hub.add("alice", "One more")
    assert len(forge.survey([], None)) == 101


def test_a_merge_that_closes_its_issue_in_the_middle_of_a_sync_is_no_disagreement(github, hub):
    task, hub.closes_by_keyword = github.in_review(), True
    hub.intercept("GET .*/issues$", lambda serve: hub.land(hub.threads[task.pr]) or serve())
    result = github.person.sync(mirror=False)
    assert ([note.code for note in result.changes], result.unreconciled) == (["done"], [])


def test_the_workflow_runs_in_a_merge_queue_and_check_judges_the_queues_branch_as_its_tasks(github):
    # YAML reads the key `on` as true.
    assert "merge_group" in yaml.safe_load(workflow.workflow_text(Policy(), "refs/polaris/ledger", None))[True]
    task, parent = github.in_review(), github.base()

    def check(number):
        return github.person.check(base=parent, branch=f"refs/heads/gh-readonly-queue/main/pr-{number}-{parent}")

    assert check(task.pr).task_id == task.id
    github.clone.git("switch", "--quiet", "--detach")
    github.work(task, "more.py")
    assert verdict(check, 99) == (1, 4, "lock_conflict")
    github.clone.commit({"unlocked.py": ""})
    assert verdict(check, task.pr) == (1, 4, "path_not_locked")


def test_a_private_authority_is_trusted_through_ssl_cert_file(tmp_path, monkeypatch):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    options = shlex.split("req -x509 -newkey rsa:2048 -nodes -subj /CN=forge -addext subjectAltName=IP:127.0.0.1")
    subprocess.run([program("openssl"), *options, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with Server(lambda request: Answer(200, {}), tls=context) as server:
        with pytest.raises(NoReply, match="certificate verify failed"):
            Client(server.url, "token", 30).send(Call("GET", "/"))
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert Client(server.url, "token", 30).send(Call("GET", "/")).status == 200
