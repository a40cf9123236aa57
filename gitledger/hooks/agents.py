"""Registering the pre-edit hook in a coding agent's project settings."""

import hashlib
import json
import os
from collections.abc import Callable, MutableMapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from gitledger import lazy
from gitledger.errors import Failed, InputError
from gitledger.git.repository import Repository
from gitledger.hooks import shipped
from gitledger.hooks.edit import PATCH_TOOL, TOOLS
from gitledger.hooks.shipped import Hook, content_of
from gitledger.system import files
from gitledger.system.textfile import read_text

with lazy.imports():
    import tomlkit


_SCRIPT = "hooks/polaris-pre-edit"


class HookedAgent(NamedTuple):
    title: str
    folder: str
    settings: str
    project: str
    """The project's root, as its hook's shell finds it."""
    tools: tuple[str, ...]


AGENTS = {
    "claude": HookedAgent("Claude Code", ".claude", "settings.json", "${CLAUDE_PROJECT_DIR:-.}", TOOLS),
    "codex": HookedAgent("Codex", ".codex", "hooks.json", "$(git rev-parse --show-toplevel)", (PATCH_TOOL,)),
}


class AgentSettings:
    name = "pre-edit"

    def __init__(self, repository: Repository, agent: str) -> None:
        self.through, self.agent = agent, AGENTS[agent]
        self.path = repository.root / self.agent.folder / self.agent.settings
        self.script = repository.root / self.agent.folder / _SCRIPT
        settings = f"{self.agent.folder}/{self.agent.settings}"
        self._shim = shipped.shim(self.name).replace(b".claude/settings.json", settings.encode())
        key = hashlib.sha256(os.fsencode(self.path)).hexdigest()[:12]
        self._original = repository.home / f"{agent}-settings-{key}"

    def status(self) -> Hook:
        state = shipped.state_of(self.script, self._shim)
        if not self._is_registered():
            state = "missing"
        elif state == "missing":
            state = "broken"
        return Hook(self.name, state, self.path, self.through)

    def require_room(self) -> None:
        self._read()

    def install(self) -> bool:
        settings = self._read()
        changed = shipped.put_script(self.script, self._shim)
        if self._is_registered():
            return changed
        if self.path.exists():
            files.write_atomically(self._original, content_of(self.path), mode=0o600)
        # A script that is gone must stop the edit too, and only status 2 does.
        command = f'sh "{self.agent.project}/{self.agent.folder}/{_SCRIPT}" || exit 2'
        entry = {"matcher": "|".join(self.agent.tools), "hooks": [{"type": "command", "command": command}]}
        settings.setdefault("hooks", {}).setdefault("PreToolUse", []).append(entry)
        shipped.rewrite(self.path, shipped.as_json(self.path, settings))
        return True

    def uninstall(self) -> bool:
        registered, had_script = self._is_registered(), shipped.is_shim(self.script)
        if registered:
            self._restore(_without_ours(self._read()))
        if had_script:
            self.script.unlink()
            with suppress(OSError):
                self.script.parent.rmdir()
                self.path.parent.rmdir()
        return registered or had_script

    def _restore(self, settings: dict[str, Any]) -> None:
        if self._original.exists() and _without_ours(_parse(read_text(self._original))) == settings:
            shipped.rewrite(self.path, content_of(self._original))
        elif settings or self.path.is_symlink():
            shipped.rewrite(self.path, shipped.as_json(self.path, settings))
        else:
            self.path.unlink()
        self._original.unlink(missing_ok=True)

    def _is_registered(self) -> bool:
        return b"polaris-pre-edit" in content_of(self.path)

    def _read(self) -> dict[str, Any]:
        try:
            return _parse(read_text(self.path) if self.path.exists() else "")
        except ValueError as error:
            message = f"{self.path} cannot be read as {self.agent.title}'s settings: {error}"
            raise InputError("bad_settings", message, "mend the file, then run this again") from None


def _parse(text: str) -> dict[str, Any]:
    settings = json.loads(text.strip() or "{}")
    if not isinstance(settings, dict):
        raise ValueError("it is not a JSON object")
    hooks = settings.get("hooks", {})
    if not isinstance(hooks, dict) or not isinstance(hooks.get("PreToolUse", []), list):
        raise ValueError("hooks must be an object, and hooks.PreToolUse a list")
    return settings


def _without_ours(settings: dict[str, Any]) -> dict[str, Any]:
    """Also without the containers that only our entry filled."""
    hooks = settings.get("hooks", {})
    for entry in list(hooks.get("PreToolUse", [])):
        if isinstance(entry, dict) and isinstance(entry.get("hooks"), list) and _SCRIPT in json.dumps(entry):
            entry["hooks"] = [each for each in entry["hooks"] if _SCRIPT not in json.dumps(each)]
            if not entry["hooks"]:
                hooks["PreToolUse"].remove(entry)
    if not hooks.get("PreToolUse"):
        hooks.pop("PreToolUse", None)
    if not hooks:
        settings.pop("hooks", None)
    return settings


# Our MCP server, as a coding agent's settings name it. What the user has set there is kept.


NAME = "polaris"
_START = {"command": "git", "args": ["polaris", "mcp"]}
_VARIABLES = """
    POLARIS_AGENT POLARIS_NODE POLARIS_FENCE POLARIS_TASK POLARIS_RUN POLARIS_TIMEOUT
    GH_TOKEN GITHUB_TOKEN GH_ENTERPRISE_TOKEN GITHUB_ENTERPRISE_TOKEN GH_CONFIG_DIR GITEA_TOKEN
    SSH_AUTH_SOCK GIT_SSH GIT_SSH_COMMAND GIT_ASKPASS GIT_CONFIG_GLOBAL GIT_CONFIG_NOSYSTEM GNUPGHOME
    XDG_CONFIG_HOME XDG_RUNTIME_DIR DBUS_SESSION_BUS_ADDRESS
    HTTPS_PROXY https_proxy http_proxy NO_PROXY no_proxy SSL_CERT_FILE SSL_CERT_DIR GIT_SSL_CAINFO
"""
FOR_CODEX: dict[str, Any] = {
    **_START,
    # Without these, `codex exec` begins before the server has, and refuses every call that changes anything.
    "required": True,
    "startup_timeout_sec": 60,
    "default_tools_approval_mode": "approve",
    "tool_timeout_sec": 600,
    # Codex gives a server only the variables that are named.
    "env_vars": _VARIABLES.split(),
}


def missing_sdk() -> Failed | None:
    """Why the server cannot start here, if it cannot."""
    try:
        version = metadata.version("mcp")
    except metadata.PackageNotFoundError:
        version = None
    if version and not version.startswith(("0.", "1.")):
        return None
    found = f"{version} is installed" if version else "it is not installed"
    hint = "install git polaris with its mcp extra, or run pip install 'mcp>=2,<3' in its environment"
    return Failed("mcp_missing", f"git polaris mcp needs version 2 of the MCP SDK, and {found}", hint)


class Registered(NamedTuple):
    path: Path
    content: bytes
    """What the file is to hold."""


def for_claude(root: Path) -> Registered:
    path = root / ".mcp.json"
    settings = _parsed(path, lambda text: json.loads(text.strip() or "{}"))
    if not _complete(path, settings, "mcpServers", _START):
        return Registered(path, shipped.content_of(path))
    return Registered(path, shipped.as_json(path, settings))


def for_codex(root: Path) -> Registered:
    path = root / ".codex" / "config.toml"
    settings = _parsed(path, tomlkit.parse)
    if not _complete(path, settings, "mcp_servers", FOR_CODEX):
        return Registered(path, shipped.content_of(path))
    return Registered(path, shipped.with_its_line_ends(path, tomlkit.dumps(settings)))


FOR_AGENT = {"claude": for_claude, "codex": for_codex}


def _parsed(path: Path, parse: Callable[[str], Any]) -> Any:
    try:
        return parse(read_text(path) if path.exists() else "")
    except ValueError as error:
        raise _unreadable(path, str(error)) from None


def _complete(path: Path, settings: Any, key: str, wanted: dict[str, Any]) -> bool:
    """Add the keys that our server's entry lacks. Returns whether there were any."""
    servers = _table(path, settings).get(key, {})
    entry = _table(path, _table(path, servers).get(NAME, {}))
    # Our arguments would not fit a command of the user's own.
    missing = [each for each in wanted if each not in entry and not (each in _START and "command" in entry)]
    added = {each: wanted[each] for each in missing}
    if key not in settings:
        settings[key] = {NAME: added}
    elif NAME not in servers:
        servers[NAME] = added
    else:
        entry.update(added)
    return bool(added)


def _table(path: Path, value: Any) -> MutableMapping[str, Any]:
    if not isinstance(value, MutableMapping):
        raise _unreadable(path, "its MCP servers are not a table of tables")
    return value


def _unreadable(path: Path, why: str) -> InputError:
    return InputError("bad_settings", f"{path} cannot be read: {why}", "mend the file, then run this again")
