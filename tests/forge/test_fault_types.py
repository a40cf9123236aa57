"""A fault's type says whether it may pass, whatever the host, the branch or the check is called."""

import json
import time

import pytest

from gitledger.errors import Failed, InputError, OutcomeUnknown, Pending, PolarisError, Refused, Unavailable
from gitledger.forge.github.client import NoReply, Obstacle, Reply, declined
from gitledger.git.command import Locked
from gitledger.git.remote import Remote, despite_stale_locks
from tests.forge.hosts import error_of


@pytest.mark.parametrize("kind", [Refused, Pending, InputError, OutcomeUnknown, Failed, Unavailable])
def test_an_error_keeps_its_type_through_a_ticket_that_the_first_release_can_read(kind):
    error = kind("code", "message", "hint", gate=7, details={"retry_after": 5}, rows=[["a", "b"]])
    packed = json.loads(json.dumps(error.pack()))
    again = PolarisError.unpack(packed)
    assert (type(again), vars(again), again.retry_after) == (kind, vars(error), 5)
    assert again.as_json().get("passing", False) == kind.is_passing
    assert set(packed) == {"exit_code", "code", "message", "hint", "gate", "details", "rows"}


@pytest.mark.parametrize(
    ("error", "code", "kind", "wait"),
    [
        (NoReply("host", "status 502"), "forge_unreachable", Unavailable, None),
        (declined("host", Reply(403, {"retry-after": "9"}, {}), "a read"), "rate_limited", Unavailable, 9),
        (declined("host", Reply(401, {}, {}), "a read"), "bad_token", Failed, None),
        (declined("host", Reply(403, {}, {"message": 'No "rate limit"'}), "a read"), "forge_forbidden", Failed, None),
    ],
)
def test_an_outage_and_a_rate_limit_pass_and_a_bad_token_lasts(error, code, kind, wait):
    again = PolarisError.unpack(error.pack())
    assert (again.code, type(again), again.retry_after) == (code, kind, wait)


@pytest.mark.parametrize(
    ("complaint", "obstacle"),
    [
        ('Required status check "code review" is expected.', Obstacle.CHECKS),
        ('Required status check "merge queue" is in progress.', Obstacle.CHECKS),
        ("At least 1 approving review is required by reviewers with write access.", Obstacle.PERSON),
        ("Pull Request is still a draft", Obstacle.PERSON),
        ("Base branch was modified. Review and try the merge again.", Obstacle.BUSY),
        ("Changes must be made through the merge queue", Obstacle.QUEUE),
    ],
)
def test_a_checks_name_does_not_change_why_a_merge_was_declined(complaint, obstacle):
    assert Reply(405, {}, {"message": complaint}).obstacle is obstacle


@pytest.mark.slow
def test_a_merge_is_pending_on_checks_and_not_on_a_review_even_on_a_host_named_codereview(github, hub, monkeypatch):
    monkeypatch.setattr(github.person.session.forge(github.person.policy()).site.client, "host", "codereview.example")
    task = github.in_review()
    for complaint, kind in (('Required status check "ci" is expected.', Pending), ("1 review is required", Refused)):
        hub.answer("/merge$", 405, {"message": complaint})
        error = error_of(github.person.merge, task.id, integrate=True)
        assert (type(error), error.code) == (kind, "merge_declined")
        assert "codereview.example" in error.message
    hub.graph.queue = []
    error = error_of(github.person.merge, task.id, integrate=True)
    assert (type(error), error.code) == (Pending, "not_merged")


@pytest.mark.parametrize("name", ["git.lockheed", "cannot lock ref", "Permission denied (publickey)"])
def test_a_missing_remote_is_an_outage_whatever_its_name(world, monkeypatch, name):
    repository = world.clone("mac").api().repository
    remote, tries = Remote(repository, str(world.remote.parent / name)), []
    monkeypatch.setattr(time, "sleep", lambda _: None)
    error = error_of(despite_stale_locks, repository, "refs", lambda: tries.append(1) or remote.list_refs())
    assert (type(error), error.code, len(tries)) == (Unavailable, "remote_unreachable", 1)


def test_a_lock_file_in_the_way_passes_and_a_refused_key_lasts(world, monkeypatch):
    repository = world.clone("mac").api().repository
    (repository.common_dir / "refs/heads/held.lock").touch()
    error = error_of(repository.update_refs, {"refs/heads/held": repository.commit_of("HEAD")})
    assert (type(error), error.code) == (Locked, "git_failed")

    monkeypatch.setenv("GIT_SSH_COMMAND", "echo 'git@host: Permission denied (publickey).' >&2; false")
    error = error_of(Remote(repository, "git@host.invalid:a/b").list_refs)
    assert (type(error), error.code) == (Failed, "remote_unreachable")
