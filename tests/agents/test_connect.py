import json
import tomllib

import pytest

from tests.support.world import Clone


def test_for_claude_it_adds_to_the_settings_that_are_there(mac):
    theirs = {"db": {"command": "db-server"}}
    mac.write({".mcp.json": "\ufeff" + json.dumps({"mcpServers": theirs}), ".claude/settings.json": '{"model": "x"}'})
    assert Clone(mac.path / "src").run("connect", "Claude")["changed"]
    servers = json.loads((mac.path / ".mcp.json").read_bytes())["mcpServers"]
    assert servers == {**theirs, "polaris": {"command": "git", "args": ["polaris", "mcp"]}}
    assert json.loads((mac.path / ".claude/settings.json").read_bytes()).keys() == {"model", "hooks"}
    assert (mac.path / ".claude/skills/git-polaris/SKILL.md").is_file()
    assert not mac.run("connect", "claude")["changed"]


def test_for_codex_it_completes_an_entry_and_keeps_comments_and_line_ends(mac):
    before = b'# Ours.\r\n[mcp_servers.polaris]\r\ncommand = "wrapper"\r\nrequired = false\r\n\r\n[tui]\r\nx = 1\r\n'
    mac.write({".codex/config.toml": before})
    hooks = mac.run("connect", "codex")["hooks"]
    assert (hooks[-1]["through"], hooks[-1]["state"]) == ("codex", "installed")
    after = (mac.path / ".codex/config.toml").read_bytes()
    assert set(before.split(b"\r\n")) <= set(after.split(b"\r\n"))
    entry = tomllib.loads(after.decode())["mcp_servers"]["polaris"]
    assert (entry["command"], entry["required"], "args" in entry) == ("wrapper", False, False)
    assert "SSH_AUTH_SOCK" in entry["env_vars"]
    mac.run("hooks", "uninstall", "--agent", "codex")
    assert [each.name for each in (mac.path / ".codex").iterdir()] == ["config.toml"]


@pytest.mark.parametrize(
    ("agent", "name", "content"),
    [
        ("claude", ".mcp.json", '{"mcpServers": []}'),
        ("codex", ".codex/config.toml", "[a]\nb = 1\nb = 2\n"),
        ("codex", ".codex/hooks.json", "{"),
    ],
)
def test_settings_that_cannot_be_read_stop_it_before_it_writes(mac, agent, name, content):
    mac.commit({name: content})
    assert mac.run("connect", agent, exit=2).error["code"] == "bad_settings"
    assert mac.git("status", "--porcelain") == ""
