"""The pre-edit hook, run as Claude Code's settings say to run it."""

import json
import os
import subprocess

import pytest

from gitledger.errors import InputError
from tests.hooks.machine import clock_off_by, unplug, without_the_program, worktree
from tests.hooks.scene import HOLDER, hold, installation

SETTINGS = ".claude/settings.json"


@pytest.fixture
def agent(hooked):
    installation(hooked).install(agent="claude")

    def edit(path, tool="Edit", key="file_path", event=None, **env):
        entry = json.loads((hooked.path / SETTINGS).read_text())["hooks"]["PreToolUse"][-1]
        assert tool in entry["matcher"].split("|")
        fields = {"hook_event_name": "PreToolUse", "cwd": str(hooked.path), "tool_name": tool}
        return subprocess.run(
            ["sh", "-c", entry["hooks"][0]["command"]], cwd=hooked.path / "src", capture_output=True, encoding="utf-8",
            input=event or json.dumps({**fields, "tool_input": {key: str(path)}}),
            env={**os.environ, **without_the_program(), "CLAUDE_PROJECT_DIR": str(hooked.path), **env},
        )  # fmt: skip

    return edit


def blocked(done, *words):
    assert done.returncode == 2 and "Traceback" not in done.stderr, done.stderr
    assert all(word in done.stderr for word in words), done.stderr


def test_an_edit_of_a_held_path_is_stopped_however_it_is_named(hooked, task, agent):
    (hooked.path / "alias").symlink_to("src")
    blocked(agent(hooked.path / "src/auth.py"), *HOLDER)
    blocked(agent("docs/../alias/AUTH.py", "Write"), "task-001")
    blocked(agent(hooked.path / "src/auth.py", "NotebookEdit", "notebook_path"), *HOLDER)


def test_own_free_and_outside_paths_may_be_edited(hooked, task, agent, tmp_path):
    for path in ("lib/new/deep.py", "README.md", tmp_path / "elsewhere.txt", tmp_path / "seed/src/auth.py"):
        done = agent(path)
        assert (done.returncode, done.stdout, done.stderr) == (0, "", ""), path


def test_before_it_has_a_branch_an_agent_is_known_by_its_name(hooked, agent):
    assert agent("src/auth.py", POLARIS_AGENT="claude").returncode == 0
    blocked(agent("src/auth.py", POLARIS_AGENT="codex"), *HOLDER)


def test_a_file_in_a_linked_worktree_is_judged_by_that_worktree(hooked, task, agent):
    linked = worktree(hooked, "linked", "-b", "fix/issue-1-login", "main")
    assert agent(linked.path / "src/auth.py").returncode == 0
    blocked(agent(linked.path / "src/cart.py"), task.id)


def test_a_lock_taken_on_another_machine_is_seen_once_the_known_state_is_old(hooked, linux, agent):
    with clock_off_by(-60):
        hooked.api().snapshot()
    hold(linux, "README.md", agent="gemini")
    blocked(agent("README.md"), "gemini@linux")
    unplug(hooked)
    blocked(agent("README.md"), "last known ledger", "gemini@linux")


def test_whatever_goes_wrong_stops_the_edit(hooked, agent):
    blocked(agent("README.md", event="{not json"), "not a PreToolUse event")
    (hooked.path / ".git/polaris/launcher").unlink()
    blocked(agent("README.md"), "cannot be run")
    (hooked.path / ".claude/hooks/polaris-pre-edit").unlink()
    blocked(agent("README.md"))


def test_the_users_settings_are_kept_and_come_back_byte_for_byte(mac):
    theirs = {"matcher": "Bash", "hooks": [{"type": "command", "command": "echo 日本語"}]}
    original = b"\xef\xbb\xbf" + json.dumps({"model": "x", "hooks": {"PreToolUse": [theirs]}}).encode() + b"\r\n"
    mac.write({SETTINGS: original})
    assert mac.run("hooks", "install", "--agent", "Claude")["hooks"][-1]["state"] == "installed"
    assert not installation(mac).install(agent="claude").changed
    settings = json.loads((mac.path / SETTINGS).read_bytes())
    assert settings["model"] == "x" and settings["hooks"]["PreToolUse"][0] == theirs
    assert mac.run("hooks", "uninstall", "--agent", "claude")["installed"]
    assert (mac.path / SETTINGS).read_bytes() == original


def test_uninstalling_keeps_later_settings_and_otherwise_leaves_nothing(mac):
    installation(mac).install(agent="claude")
    installation(mac).uninstall()
    assert not (mac.path / ".claude").exists()
    installation(mac).install(agent="claude")
    mac.write({SETTINGS: json.dumps({**json.loads((mac.path / SETTINGS).read_text()), "model": "x"})})
    installation(mac).uninstall()
    assert json.loads((mac.path / SETTINGS).read_text()) == {"model": "x"}


@pytest.mark.parametrize("content", ["{broken", "[]", '{"hooks": {"PreToolUse": "x"}}'])
def test_settings_that_cannot_be_read_stop_the_install_before_it_changes_anything(world, content):
    clone = world.clone("clone")
    clone.write({SETTINGS: content})
    with pytest.raises(InputError, match="cannot be read as Claude"):
        installation(clone).install(agent="claude")
    assert (clone.path / SETTINGS).read_text() == content and not (clone.path / ".git/hooks/commit-msg").exists()


def event_of(session, tool, **given):
    return json.dumps({"session_id": session, "tool_name": tool, "tool_input": given})


@pytest.mark.slow
def test_two_sessions_in_one_clone_are_told_apart(mac):
    installation(mac).install(agent="claude")
    first, second, by_hand = (mac.ready_task(path) for path in ("src/auth.py", "src/cart.py", "README.md"))
    mac.run("assign", first, "--agent", "one", env={"CLAUDE_CODE_SESSION_ID": "a", "CLAUDE_PID": "71"})
    mac.run("assign", second, "--agent", "two", env={"CODEX_SESSION_ID": "b"})
    mac.api().assign(by_hand)

    def edit(session, path, **env):
        return mac.text("hook", "pre-edit", input=event_of(session, "Edit", file_path=path), env=env)

    assert edit("a", "src/auth.py").returncode == edit("b", "src/cart.py").returncode == 0
    assert edit("a, after /clear", "src/auth.py", CLAUDE_PID="71").returncode == 0
    blocked(edit("a", "src/cart.py", CLAUDE_PID="71"), "two@mac")
    blocked(edit("b", "README.md"), by_hand)
    assert edit("c", "README.md").returncode == 0
    blocked(edit("d", "README.md"), by_hand)

    refused = edit("d", "src/auth.py")
    blocked(refused, "one@mac")
    mac.run(*refused.stderr.rpartition(": git polaris ")[2].split(), env={"CLAUDE_CODE_SESSION_ID": "d"})
    assert edit("d", "src/auth.py").returncode == 0
    blocked(edit("a", "src/auth.py"), first)


@pytest.mark.parametrize("header", ["Add File", "Update File", "Delete File", "Move to"])
def test_every_path_of_a_patch_is_judged(hooked, task, header):
    patch = f"*** Begin Patch\r\n*** Update File: README.md\r\n*** {header}: src/auth.py \r\n*** End Patch"
    blocked(hooked.text("hook", "pre-edit", input=event_of("a", "apply_patch", command=patch)), *HOLDER)
