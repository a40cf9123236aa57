"""A checkout that is reused is equal to a new one."""

import os
import random
import shutil
import socket
import sys
from pathlib import Path

import pytest

from gitledger.checkout.store import Checkouts
from gitledger.settings import Settings
from tests.support.world import git

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it makes links, sockets and modes")


def contents(root):
    found = {}
    for folder, folders, files in os.walk(root):
        if Path(folder) == root:
            folders.remove(".git")
        for path in (Path(folder, name) for name in (*folders, *files)):
            what = os.readlink(path) if path.is_symlink() else path.read_bytes() if path.is_file() else None
            found[str(path.relative_to(root))] = (path.lstat().st_mode, what)
    return found


def same_size_and_time(root):
    path = root / "README.md"
    before = path.stat()
    path.write_bytes(b"x" * before.st_size)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def hidden_from_git(root):
    git(root, "update-index", "--skip-worktree", "src/cart.py")
    (root / "src/cart.py").write_text("hidden")


def a_socket(root):
    with socket.socket(socket.AF_UNIX) as listener, pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        listener.bind("src/socket")


def a_link_for_a_folder(root):
    shutil.rmtree(root / "docs")
    (root / "docs").symlink_to(root.parent.parent / "outside")


DAMAGE = [
    same_size_and_time,
    hidden_from_git,
    a_socket,
    a_link_for_a_folder,
    lambda root: (root / "empty/folder").mkdir(parents=True),
    lambda root: git(root / "src", "init", "--quiet"),
    lambda root: (root / "src/auth.py").chmod(0o400),
    lambda root: (root / "src").chmod(0o700),
    lambda root: git(root, "config", "core.autocrlf", "true"),
    lambda root: (root / ".git/info/exclude").write_text("*"),
]


def test_whatever_was_done_in_it(mac, tmp_path):
    checkouts, chance = Checkouts(mac.api().session.location, "checks"), random.Random(1)
    folder = checkouts.folder(None)
    outside = folder.parent / "outside"
    outside.mkdir()
    (outside / "thesis").write_text("mine")
    changes = [{"new/file": "1"}, {"src/auth.py": "changed\n"}, {".gitattributes": "*.md eol=crlf\n"}, {"z": "1"}]
    commits = [mac.git("rev-parse", "HEAD"), *map(mac.commit, changes)]

    for number, damage in enumerate([DAMAGE, *(chance.sample(DAMAGE, 3) for _ in range(9))]):
        commit, path = chance.choice(commits), folder / f"used-{number}"
        checkouts.create(path, "work", commit, commit, "tester", Settings())
        fresh = tmp_path / f"fresh-{number}"
        git(tmp_path, "clone", "--quiet", "--no-checkout", mac.path, fresh)
        git(fresh, "checkout", "--quiet", commit)
        assert contents(path) == contents(fresh)
        assert "autocrlf" not in (path / ".git/config").read_text()
        for each in damage:
            each(path)
        assert checkouts.give_back(path)

    assert os.listdir(outside) == ["thesis"]


def test_a_second_task_writes_no_file_that_it_does_not_change(mac, script, run):
    look = "edit(outside / {!r}, str(os.stat('src/cart.py').st_ctime_ns) + ' ')"
    agent, check = script(look.format("agent") + "; edit()"), script(look.format("check"))
    for _ in range(2):
        assert run(mac, mac.ready_task("src/auth.py"), agent, check=[check]).state == "done"

    outside = Path(agent[-1]).parent
    agents, checks = (set((outside / name).read_text().split()) for name in ("agent", "check"))
    assert (len(agents), len(checks), agents & checks) == (1, 1, set())
    mac.run("runs", "--clean")
    assert os.listdir(Path(agent.calls[0]["cwd"]).parent) == []
