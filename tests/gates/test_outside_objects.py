"""What a commit only points at, in LFS or in a submodule, is published before the base can point at it."""

import pytest

from gitledger.errors import Failed, Refused
from tests.support import tools

pytestmark = pytest.mark.slow


@pytest.fixture
def lfs(world, mac):
    tools.program("git-lfs")
    mac.git("lfs", "install", "--local")
    mac.git("remote", "set-url", "origin", world.remote.as_uri())
    mac.commit({".gitattributes": "*.bin filter=lfs -text\n"})
    mac.git("push")


def stored(git_dir):
    return sorted(path.read_text() for path in (git_dir / "lfs/objects").glob("*/*/*"))


def test_large_files_go_with_the_branch_and_another_clone_can_land_it(world, mac, lfs):
    other = world.clone("other", "--single-branch", url=world.remote.as_uri())
    other.git("lfs", "install", "--local")
    other.commit({"own.bin": "not for this push"})
    task = mac.start_task("model.bin")
    for text in ("first", "second"):
        mac.commit({"model.bin": text})

    mac.api().pr(task.id, create=True)

    assert other.run("land")["landed"] == [task.id]
    assert stored(world.remote) == ["first", "second"]


def test_no_pointer_is_pushed_whose_file_exists_nowhere(world, mac, lfs):
    task = mac.start_task("model.bin")
    mac.commit({"kept.txt": "", "model.bin": "weights"})
    mac.api().lock(task.id, ["kept.txt"])
    (found,) = (mac.path / ".git/lfs/objects").glob("*/*/*")
    found.rename(found.with_name("0" * 64))
    (mac.path / "model.bin").unlink()

    with pytest.raises(Failed, match="LFS"):
        mac.api().pr(task.id, create=True)
    assert world.git("branch", "--format=%(refname:short)") == "main"


def commit_inside(clone):
    clone.git("-C", "lib", "commit", "--allow-empty", "--message", "Patch")
    clone.git("commit", "--all", "--message", "Move the submodule")


def test_gate_6_waits_for_a_submodules_commit_to_be_pushed(mac, library):
    task = mac.start_task("lib")
    commit_inside(mac)

    assert mac.run("pr", task.id, "--create", exit=1).error["code"] == "submodule_unpublished"
    mac.git("-C", "lib", "push", "origin", "HEAD:refs/heads/patched")
    mac.api().pr(task.id)
    mac.api().approve(task.id)
    assert mac.api().merge(task.id, integrate=True).state == "done"


@pytest.mark.parametrize("command", [["land"], ["merge", "--integrate"]])
def test_one_that_is_added_after_gate_6_does_not_land(world, mac, linux, library, command):
    task = mac.start_task("lib", "a.txt")
    mac.commit({"a.txt": "a"})
    mac.api().pr(task.id, create=True)
    commit_inside(mac)
    mac.git("push", "origin", "HEAD")
    before = world.git("rev-parse", "main")

    assert linux.run(*command, task.id, exit=1).error["code"] == "approval_needed"
    linux.api().approve(task.id)
    said = linux.text(*command, task.id)

    assert "does not have" in said.stdout + said.stderr
    assert world.git("rev-parse", "main") == before


def test_a_nested_repository_with_no_address_is_refused(mac):
    task = mac.start_task("inner")
    mac.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},inner")
    mac.git("commit", "--message", "Add a repository")

    with pytest.raises(Refused, match="no address"):
        mac.api().pr(task.id, create=True)
