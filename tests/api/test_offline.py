"""`offline=True` reaches neither the remote nor the forge, whatever is asked of it."""

import contextlib
import json

import pytest

from gitledger import InputError, Polaris, PolarisError
from tests.forge.conftest import github, hub  # noqa: F401
from tests.support.world import git

TASK = "task-001"
READS = {
    "base_commit": [], "check": [], "context": [TASK], "dag": [], "dispatchable": [], "doctor": [], "export_tasks": [],
    "has_branch": ["main"], "locks": [], "log": [], "memo_list": [], "memo_review": [], "policy": [], "runs": [],
    "snapshot": [], "stats": [], "status": [TASK], "tasks": [], "tickets": [], "verify": [],
}  # fmt: skip


@contextlib.contextmanager
def no_transport(monkeypatch, tmp_path):
    """Git's own trace shows each transport that it starts."""
    trace = tmp_path / "trace.jsonl"
    with monkeypatch.context() as patch:
        patch.setenv("GIT_TRACE2_EVENT", str(trace))
        yield
    events = [json.loads(line) for line in trace.read_text(encoding="utf-8").splitlines()]
    assert events
    started = [each for each in events if each["event"] == "child_start"]
    assert [each["argv"] for each in started if each["child_class"].startswith(("transport", "remote-"))] == []


def test_every_read_is_answered_from_what_the_clone_knows(mac, monkeypatch, tmp_path):
    mac.ready_task("src/auth.py")
    offline = mac.api(offline=True)
    with no_transport(monkeypatch, tmp_path):
        answers = {name: getattr(offline, name)(*arguments) for name, arguments in READS.items()}
        mac.git("branch", "only-here")
        assert not offline.has_branch("only-here")
    assert answers["has_branch"]
    assert answers["status"].state == "ready"


def test_the_trace_shows_a_read_that_is_not_offline(mac, monkeypatch, tmp_path):
    with pytest.raises(AssertionError, match="upload-pack"), no_transport(monkeypatch, tmp_path):
        mac.api().has_branch("main")


def test_what_needs_the_forge_is_refused_without_asking_it(github, hub, monkeypatch, tmp_path):  # noqa: F811
    github.register("src/auth.py")
    offline, asked = github.clone.api(offline=True), len(hub.requests)
    calls = [
        ("issue", 1), ("verify_forge",), ("sync",), ("register_label", "bug"), ("impact_auto", TASK), ("assign",),
        ("merge", TASK), ("init",), ("repair",), ("follow_remote",),
    ]  # fmt: skip
    with no_transport(monkeypatch, tmp_path):
        for name, *arguments in calls:
            with pytest.raises(InputError) as raised:
                getattr(offline, name)(*arguments)
            assert raised.value.code == "offline", name
        for name, arguments in READS.items():
            getattr(offline, name)(*arguments)
    assert len(hub.requests) == asked


def test_a_partial_clone_is_not_filled(world, mac, monkeypatch, tmp_path):
    mac.ready_task("src/auth.py")
    world.git("config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "--quiet", "--filter=blob:none", "--no-checkout", world.remote.as_uri(), "partial")
    polaris = Polaris(tmp_path / "partial")
    polaris.tasks()
    polaris.offline = True
    with no_transport(monkeypatch, tmp_path):
        assert polaris.status(TASK).state == "ready"
        with pytest.raises(InputError, match="partial clone"):
            polaris.context(TASK)
        with pytest.raises(PolarisError):
            polaris.repository.run("cat-file", "blob", "HEAD:src/auth.py")
