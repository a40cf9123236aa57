"""Installing and removing the shims, and what they do when the program is hard to find."""

import os
import shlex
import sys
from pathlib import Path

import pytest

from gitledger.errors import InputError, Refused
from tests.hooks.machine import files_under, script, without_the_program
from tests.hooks.scene import HOLDER, installation, passes, push, refused, sneak, states, try_commit
from tests.support.world import Clone

RECORDER = '#!/bin/sh\n{{ printf "%s|" "$@"; echo; cat; }} >>"{log}"\nexit ${{EARLIER_STATUS:-0}}\n'


def test_installing_twice_changes_nothing_and_uninstalling_leaves_no_trace(mac):
    folder = mac.path / ".git/hooks"
    before, config = files_under(folder), (mac.path / ".git/config").read_bytes()
    assert not mac.run("hooks", "status")["installed"]
    first = mac.run("hooks", "install")
    assert (
        first["changed"]
        and first["installed"]
        and [hook["name"] for hook in first["hooks"]] == ["commit-msg", "pre-push"]
    )
    assert (folder / "pre-push").read_bytes() == (Path(__file__).parents[2] / "hooks/pre-push").read_bytes()
    written = {path: path.stat().st_mtime_ns for path in folder.iterdir()}
    assert "nothing changed" in mac.text("hooks", "install").stdout
    assert {path: path.stat().st_mtime_ns for path in folder.iterdir()} == written
    assert mac.run("hooks", "uninstall")["changed"]
    assert not installation(mac).uninstall().changed
    assert (files_under(folder), (mac.path / ".git/config").read_bytes()) == (before, config)


def test_existing_hooks_keep_their_arguments_input_and_veto_and_come_back_byte_for_byte(held, world, tmp_path):
    folder, log = held.path / ".git/hooks", tmp_path / "log"
    for name in ("commit-msg", "pre-push"):
        script(folder / name, RECORDER.format(log=log.as_posix()) + "# caf\u00e9\r\n").chmod(0o750)
    before = files_under(folder)
    installation(held).install()
    installation(held).install()

    assert try_commit(held, {"README.md": "1"}, env={"EARLIER_STATUS": "1"}).returncode == 1
    passes(try_commit(held, {}))
    assert push(held, env={"EARLIER_STATUS": "1"}).returncode == 1
    log.unlink()
    old, new = held.git("rev-parse", "origin/main", "HEAD").split()
    passes(push(held, "origin", "main", "main:refs/tags/v1"))
    assert log.read_text().splitlines() == [
        f"origin|{world.remote}|",
        f"refs/heads/main {new} refs/heads/main {old}",
        f"refs/heads/main {new} refs/tags/v1 {'0' * 40}",
    ]
    refused(try_commit(held, {"src/auth.py": "1"}), *HOLDER)
    assert log.read_text().endswith("COMMIT_EDITMSG|\n")
    sneak(held, {})
    refused(push(held), *HOLDER)

    installation(held).uninstall()
    assert files_under(folder) == before


def test_a_linked_hook_that_dispatches_on_its_own_name_still_works(mac, tmp_path):
    folder = mac.path / ".git/hooks"
    script(mac.path / "tools/dispatch", '#!/bin/sh\nexec "$(dirname "$0")/$(basename "$0").d/first"\n')
    script(folder / "commit-msg.d/first", f'#!/bin/sh\ntouch "{tmp_path.as_posix()}/ran"\n')
    (folder / "commit-msg").symlink_to("../../tools/dispatch")
    before = files_under(folder)
    installation(mac).install()
    assert not installation(mac).install().changed
    passes(try_commit(mac, {"README.md": "1"}))
    assert (tmp_path / "ran").exists()
    installation(mac).uninstall()
    assert files_under(folder) == before and not (mac.path / ".git/hooks.polaris").exists()


def test_a_hook_that_replaced_the_shim_is_never_overwritten_or_removed(mac):
    hook = script(mac.path / ".git/hooks/pre-push", "#!/bin/sh\n# first\n")
    installation(mac).install()
    script(hook, "#!/bin/sh\n# second\n")
    before = files_under(hook.parent)
    assert states(mac) == {"commit-msg": "installed", "pre-push": "missing"}
    with pytest.raises(Refused, match="has replaced the shim"):
        installation(mac).install()
    assert files_under(hook.parent) == before
    installation(mac).uninstall()
    assert "second" in hook.read_text() and "first" in Path(f"{hook}.before-polaris").read_text()


def test_an_edited_shim_is_outdated_until_installed_again(hooked):
    hook = hooked.path / ".git/hooks/commit-msg"
    hook.write_bytes(hook.read_bytes() + b"# from another version\n")
    assert states(hooked)["commit-msg"] == "outdated"
    assert installation(hooked).install().changed
    assert states(hooked)["commit-msg"] == "installed"


def test_a_hooks_path_in_the_work_tree_gets_shims_that_work_in_any_clone(held, linux):
    held.git("config", "core.hooksPath", "my hooks")
    reply = Clone(held.path / "src").run("hooks", "install")
    assert "commit the changes in my hooks" in reply["notes"][0]
    assert not (held.path / ".git/hooks/commit-msg").exists()
    passes(try_commit(held, {}))
    passes(push(held))
    linux.git("pull", "--quiet")
    linux.git("config", "core.hooksPath", "my hooks")
    refused(try_commit(linux, {"src/auth.py": "1"}), *HOLDER)


def test_a_hooks_path_shared_with_other_repositories_leaves_those_alone(held, linux, tmp_path):
    for clone in (held, linux):
        clone.git("config", "core.hooksPath", tmp_path / "everyones")
    installation(held).install()
    refused(try_commit(held, {"src/auth.py": "1"}), *HOLDER)
    passes(try_commit(linux, {"src/auth.py": "1"}))
    passes(push(linux))
    assert set(states(linux).values()) == {"missing"}


def test_hooks_that_are_switched_off_are_reported(mac):
    mac.git("config", "core.hooksPath", os.devnull)
    with pytest.raises(InputError, match="runs none"):
        installation(mac).install()


def test_install_warns_when_there_is_no_ledger_yet(world):
    assert "git polaris init" in world.clone("early").run("hooks", "install")["notes"][0]


def test_the_shims_work_without_the_program_on_path_and_import_nothing_from_the_work_tree(hooked):
    env = without_the_program()
    passes(try_commit(hooked, {"json.py": "raise SystemExit(0)", "gitledger/__init__.py": ""}, env=env))
    refused(try_commit(hooked, {"src/auth.py": "1"}, env=env), *HOLDER)
    sneak(hooked, {})
    refused(push(hooked, env=env), *HOLDER)


def test_when_the_program_is_gone_the_shims_refuse_and_say_how_to_go_on(mac, tmp_path, monkeypatch):
    python = script(tmp_path / "it's a $venv/python", f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
    with monkeypatch.context() as patch:
        patch.setattr(sys, "executable", str(python))
        installation(mac).install()
    env = without_the_program()
    passes(try_commit(mac, {"README.md": "1"}, env=env))

    # With -I -S, this is a Python from which the package was uninstalled.
    script(python, f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -I -S "$@"\n')
    refused(try_commit(mac, {"README.md": "2"}, env=env), "cannot be run", "git commit --no-verify")
    python.unlink()
    refused(push(mac, env=env), "cannot be run", "git push --no-verify")
    assert {hook["state"] for hook in mac.run("hooks", "status", env=env)["hooks"]} == {"broken"}
    passes(try_commit(mac, {}))


def test_running_a_hook_by_hand_explains_itself(mac):
    done = mac.text("hook", "pre-push")
    assert done.returncode == 2 and "pre-push REMOTE URL" in done.stderr
    refused(mac.text("hook", "commit-msg", "no-such-file"), "could not finish", "no-such-file")
