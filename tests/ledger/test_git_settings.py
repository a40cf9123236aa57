"""Settings of a person's git that every command must honour."""

import os
import stat

import pytest

from gitledger.errors import InputError
from tests.support.world import Clone, git


@pytest.mark.parametrize("is_supported", [True, False])
def test_push_options_go_with_branches_where_the_remote_takes_them(world, mac, is_supported):
    world.git("config", "receive.advertisePushOptions", str(is_supported))
    world.hook("pre-receive", 'read -r _ _ ref; [ -z "$GIT_PUSH_OPTION_0" ] || echo "$ref $GIT_PUSH_OPTION_0" >> seen')
    (world.remote / "seen").touch()
    mac.git("config", "push.pushOption", "ci.skip")
    task = mac.start_task("a")
    mac.commit({"a": "new"})

    assert mac.api().pr(task.id, create=True).state == "reviewing"
    assert (world.remote / "seen").read_text() == f"refs/heads/{task.branch} ci.skip\n" * is_supported


def test_another_users_clone_gets_the_command_that_trusts_it(mac, monkeypatch):
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    with pytest.raises(InputError) as caught:
        Clone(mac.path / "src").api().status()
    assert caught.value.hint.endswith(f"safe.directory {mac.path.resolve()}")


@pytest.mark.parametrize(("sharing", "umask"), [("group", 0o022), ("0660", 0o077)])
def test_a_shared_clone_stays_open_to_its_group(world, mac, sharing, umask):
    before = os.umask(umask)
    try:
        git(world.path, "init", f"--shared={sharing}", "team")
        team = Clone(world.path / "team")
        team.git("remote", "add", "origin", world.remote)
        team.git("pull", "origin", "main")
        team.api().assign(team.ready_task("a"))
    finally:
        os.umask(before)

    made = [path for name in ("objects", "polaris") for path in (team.path / ".git" / name).rglob("*")]
    modes = {path: path.stat().st_mode for path in made}
    assert [path for path, mode in modes.items() if mode & stat.S_IRWXG != (mode & stat.S_IRWXU) >> 3] == []


@pytest.mark.parametrize("maintenance", [True, False])
def test_the_clone_is_packed_when_git_would_pack_it(mac, maintenance):
    settings = {"gc.auto": "1k", "gc.autoPackLimit": 1, "gc.autoDetach": False, "maintenance.auto": maintenance}
    for _ in range(2):
        mac.ready_task("a")
        mac.git("repack", "-d")
    mac.ready_task("a")
    for key, value in settings.items():
        mac.git("config", key, value)

    assert mac.api().status("task-003").state == "ready"
    assert (len(list(mac.path.glob(".git/objects/pack/*.pack"))) == 1) == maintenance


def test_many_objects_that_nothing_reaches_are_packed_too(mac, tmp_path):
    mac.ready_task("a")
    lost = [tmp_path / f"lost-{number}" for number in range(1500)]
    for path in lost:
        path.write_text(f"{path.name}\n")
    first, *_ = mac.git("hash-object", "-w", "--stdin-paths", input="\n".join(map(str, lost))).split()
    mac.git("config", "gc.auto", 100)
    mac.git("config", "maintenance.auto", True)
    mac.git("config", "gc.autoDetach", False)

    # A newer git deletes the loose copies only in its next round.
    mac.api().status("task-001")
    mac.api().status("task-001")

    assert mac.git("count-objects").startswith("0 objects")
    assert mac.git("cat-file", "blob", first) == "lost-0"
