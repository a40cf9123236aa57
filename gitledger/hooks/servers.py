"""Our MCP server, as a coding agent's settings name it. What the user has set there is kept."""

import json
from collections.abc import Callable, MutableMapping
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from gitledger import lazy
from gitledger.errors import Failed, InputError
from gitledger.hooks import shipped
from gitledger.system.textfile import read_text

with lazy.imports():
    import tomlkit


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


def without_claudes(root: Path) -> Registered:
    path = root / ".mcp.json"
    settings = _parsed(path, lambda text: json.loads(text.strip() or "{}"))
    if not _remove(path, settings, "mcpServers"):
        return Registered(path, shipped.content_of(path))
    return Registered(path, shipped.as_json(path, settings) if settings else b"")


def without_codexs(root: Path) -> Registered:
    path = root / ".codex" / "config.toml"
    settings = _parsed(path, tomlkit.parse)
    if not _remove(path, settings, "mcp_servers"):
        return Registered(path, shipped.content_of(path))
    text = tomlkit.dumps(settings).rstrip()
    return Registered(path, shipped.with_its_line_ends(path, f"{text}\n") if text else b"")


FOR_AGENT = {"claude": for_claude, "codex": for_codex}
WITHOUT_OURS = {"claude": without_claudes, "codex": without_codexs}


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


def _remove(path: Path, settings: Any, key: str) -> bool:
    """Returns whether our server had an entry."""
    servers = _table(path, _table(path, settings).get(key, {}))
    if NAME not in servers:
        return False
    del servers[NAME]
    if not servers:
        del settings[key]
    return True


def _table(path: Path, value: Any) -> MutableMapping[str, Any]:
    if not isinstance(value, MutableMapping):
        raise _unreadable(path, "its MCP servers are not a table of tables")
    return value


def _unreadable(path: Path, why: str) -> InputError:
    return InputError("bad_settings", f"{path} cannot be read: {why}", "mend the file, then run this again")
