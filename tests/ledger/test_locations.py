"""The same story from every kind of clone, and over every transport."""

import pytest

from gitledger import Failed, Refused
from tests.support.servers import git_daemon, smart_http, sshd
from tests.support.world import FILES, LEDGER, Clone, git


def deliver(world, clone, path="src/auth.py"):
    """Take a task to done in the clone, while the base moves on elsewhere."""
    polaris = clone.api(agent="codex")
    task = polaris.assign(clone.ready_task(path))
    branch = polaris.branch(task.id, f"fix/issue-{task.issue}-x").branch
    clone.git("switch", "--create", branch)
    clone.commit({path: f"by {task.id}\n"})
    other = world.clone(f"during-{clone.path.name}-{task.id}")
    other.commit({"docs/guide.md": f"moved on during {task.id}\n"})
    other.git("push", world.remote, "main")
    polaris.pr(task.id, create=True)
    assert polaris.merge(task.id, integrate=True).state == "done"
    assert world.git("show", f"main:{path}") == f"by {task.id}"
    assert polaris.verify(full=True).problems == []


@pytest.mark.parametrize("on_a_branch", [False, True])
@pytest.mark.parametrize("option", ["--depth=1", "--filter=blob:none", "--filter=tree:0"])
def test_a_shallow_or_partial_clone_delivers(world, option, on_a_branch):
    world.git("config", "uploadpack.allowFilter", "true")
    config = ["--config", "polaris.ref=refs/heads/polaris-ledger"] if on_a_branch else []
    first = world.clone("first", *config)
    first.api().init()
    deliver(world, first, "src/cart.py")
    thin = world.clone("thin", option, "--no-single-branch", *config, url=world.remote.as_uri())
    deliver(world, thin)
    first.ready_task("later")
    thin.git("fetch")
    assert [task.files for task in thin.api().tasks()] == [("later",)]
    assert bool(world.git("for-each-ref", "refs/polaris")) != on_a_branch


def test_a_shallow_clone_proves_a_merge_that_lies_beyond_its_history(world, mac):
    task = mac.start_task("src/auth.py")
    mac.commit({"src/auth.py": "new\n"})
    mac.api().pr(task.id, create=True)
    mac.git("switch", "main")
    mac.git("merge", "--no-ff", "--no-edit", task.branch)
    merge = mac.git("rev-parse", "HEAD")
    mac.commit({"README.md": "later\n"})
    mac.git("push", "origin", "main", f":{task.branch}")
    assert world.clone("ci", "--depth=1", url=world.remote.as_uri()).api().merge(task.id).merge_commit == merge


@pytest.mark.parametrize("server", [git_daemon, smart_http, pytest.param(sshd, marks=pytest.mark.slow)])
def test_it_works_over_the_network(world, mac, server):
    with server(world.path) as url:
        clone = world.clone("far", url=f"{url}/remote.git")
        deliver(world, clone)
        task = mac.ready_task("a")
        assert clone.api().status(task).state == "ready"
        mac.api(agent="claude").assign(task)
        with pytest.raises(Refused, match="claude"):
            clone.api().assign(task)


def test_a_linked_worktree_shares_its_clones_claims(world, mac):
    mac.git("worktree", "add", "--detach", world.path / "linked")
    linked = Clone(world.path / "linked")
    deliver(world, linked)
    task = mac.api(agent="codex").assign(mac.ready_task("a")).id
    assert linked.api().release(task).state == "ready"


def test_paths_start_at_the_callers_directory(mac):
    typed = ["auth.py", "..\\docs", "./new/", str(mac.path / "README.md"), "*.md"]
    task = Clone(mac.path / "src").run("register", "--title", "T", "--files", *typed)["task"]
    assert task["files"] == ["src/auth.py", "docs/", "src/new/", "README.md", "src/*.md"]


@pytest.mark.parametrize("option", ["--sparse", "--bare"])
def test_a_directory_that_is_not_on_disk_is_still_a_directory(world, mac, option):
    task = world.clone("thin", option).api().register(title="T", files=["docs", "hooks", "src/auth.py"])
    assert task.files == ("docs/", "hooks", "src/auth.py")


def test_a_linked_directory_is_locked_under_its_real_name(mac):
    (mac.path / "alias").symlink_to("src", target_is_directory=True)
    assert mac.api().register(title="T", files=["alias/auth.py", "alias"]).files == ("src/auth.py", "alias")


def test_a_repository_with_no_remote_is_its_own_arbiter_until_init_publishes(world, tmp_path):
    git(tmp_path, "init", "solo")
    solo = Clone(tmp_path / "solo")
    solo.commit(FILES)
    assert solo.run("init")["remote"] is None
    polaris = solo.api(agent="codex")
    task = polaris.assign(solo.ready_task("src/auth.py")).id
    polaris.branch(task, "fix/issue-1-x")
    solo.git("worktree", "add", "-b", "fix/issue-1-x", tmp_path / "work")
    Clone(tmp_path / "work").commit({"src/auth.py": "new\n"})
    polaris.pr(task)
    with pytest.raises(Refused, match="checked out"):
        polaris.merge(task, integrate=True)
    solo.git("switch", "--detach")
    assert polaris.merge(task, integrate=True).state == "done"

    solo.git("remote", "add", "origin", world.remote)
    assert solo.run("init")["remote"] == "origin"
    assert world.clone("joiner").api().status(task).state == "done"
    solo.git("remote", "remove", "origin")
    for command in (solo.api().tasks, solo.api().init):
        with pytest.raises(Failed, match="not configured"):
            command()


def test_the_users_git_settings_and_hooks_do_not_reach_ledger_traffic(world, mac, linux):
    settings = [
        "push.followTags",
        "push.gpgSign",
        "commit.gpgSign",
        "fetch.prune",
        "fetch.pruneTags",
        "remote.origin.mirror",
    ]
    for key in settings:
        linux.git("config", key, "true")
    linux.git("tag", "--annotate", "--message", "Mine", "private")
    hook = linux.path / ".git/hooks/pre-push"
    hook.write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    linux.run("register", "--title", "T", env={"LANG": "ja_JP.UTF-8", "SSL_CERT_FILE": "/nowhere"})
    assert world.git("for-each-ref", "--format=%(refname)").split() == ["refs/heads/main", LEDGER]
    assert linux.git("tag") == "private"
    assert not (linux.path / ".git/FETCH_HEAD").exists()


def test_an_offline_read_says_how_old_it_is_and_an_offline_change_is_refused(world, mac):
    mac.ready_task("a")
    world.remote.rename(world.path / "away.git")
    reply = mac.run("status", "--offline")
    assert len(reply["tasks"]) == 1 and reply["age_seconds"] >= 0 and reply["as_of"].endswith("Z")
    assert mac.run("status", exit=4).error["code"] == "remote_unreachable"
    assert mac.run("assign", "task-001", "--offline", exit=2)["effect_dispatched"] is False


def test_a_sha256_repository_is_refused_clearly(tmp_path):
    git(tmp_path, "init", "--object-format=sha256", "new")
    assert "SHA-256" in Clone(tmp_path / "new").run("init", exit=2).error["message"]
