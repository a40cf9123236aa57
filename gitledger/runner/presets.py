"""The coding agents that we know by name, and how each is started. `replies` reads what they print."""

import json
import re
import shlex
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gitledger.hooks import servers

_IMPLEMENT = "Do the task that standard input describes, and follow its rules."
_REVIEW = "Review the change that standard input describes, and end with the verdict line that it asks for."
_GRANTED = ("lock", "ask", "note", "release", "park")
_USE_TOOLS = (
    f"In place of git polaris {', '.join(_GRANTED)}, call the {servers.NAME} MCP server's tools of those names."
)


class Launch(NamedTuple):
    """What a preset's command line depends on."""

    reviews: bool
    arguments: Sequence[str] = ()
    """The user's own, such as a model."""
    session: str | None = None
    """The agent's session of the round before, to go on with."""
    timeout: int = 3600
    checks: Sequence[Sequence[str]] = ()

    @property
    def prompt(self) -> str:
        if self.reviews:
            return _REVIEW
        if not self.checks:
            return _IMPLEMENT
        return f"{_IMPLEMENT} You can run its checks, each by itself: {'; '.join(map(shlex.join, self.checks))}."


def _claude(launch: Launch) -> list[str]:
    words = ["claude", "-p", launch.prompt, "--output-format", "json"]
    if not launch.reviews:
        words += ["--permission-mode", "acceptEdits"]
        words += _claude_grants(launch.checks)
    if launch.session:
        words += ["--resume", launch.session]
    return [*words, *launch.arguments]


def _claude_grants(checks: Sequence[Sequence[str]]) -> list[str]:
    rules = [_claude_rule(("git", "polaris", name)) for name in _GRANTED]
    rules += [f"mcp__{servers.NAME}__{name}" for name in _GRANTED]
    rules += map(_claude_rule, checks)
    # --allowedTools takes a rule's first `)` for its end. --settings does not, but the user may want it for their own.
    awkward = [rule for rule in rules if rule.count(")") > 1]
    words = ["--allowedTools", *(rule for rule in rules if rule not in awkward)]
    if awkward:
        words += ["--settings", json.dumps({"permissions": {"allow": awkward}})]
    return words


def _claude_rule(command: Sequence[str]) -> str:
    """Admits the command, with any more arguments."""
    escaped = re.sub(r"[\\()]", r"\\\g<0>", shlex.join(command))
    return f"Bash({escaped}:*)"


def _codex(launch: Launch) -> list[str]:
    sandbox = "read-only" if launch.reviews else "workspace-write"
    words = ["codex", "exec", "--json", "--sandbox", sandbox]
    # A login shell would lose the PATH on which the checks are found.
    settings: dict[str, object] = {"allow_login_shell": False}
    prompt = launch.prompt
    if not launch.reviews and not servers.missing_sdk():
        settings |= {f"mcp_servers.{servers.NAME}.{key}": value for key, value in _codex_server().items()}
        prompt += f" {_USE_TOOLS}"
    for key, value in settings.items():
        words += ["--config", f"{key}={json.dumps(value, ensure_ascii=False)}"]
    words += launch.arguments
    if launch.session:
        return [*words, "resume", launch.session, "-"]
    return [*words, prompt]


def _codex_server() -> dict[str, object]:
    """Codex's sandbox keeps a command from `.git` and the network, and it reads no rule from an untrusted folder."""
    # With -P, nothing is imported from the worktree, which the agent can write.
    start = {"command": sys.executable, "args": ["-P", "-m", "gitledger", "mcp"]}
    return {**servers.FOR_CODEX, **start, "enabled_tools": _GRANTED}


def _openclaw(launch: Launch) -> list[str]:
    # Its own limit is 600 seconds.
    words = ["openclaw", "agent", "exec", "--message-file", "-", "--cwd", ".", "--json"]
    return [*words, "--timeout", str(launch.timeout), *launch.arguments]


def _opencode(launch: Launch) -> list[str]:
    words = ["opencode", "run", launch.prompt, "--format", "json"]
    if launch.reviews:
        words += ["--agent", "plan"]
    if launch.session:
        words += ["--session", launch.session]
    return [*words, *launch.arguments]


def shortfall(preset: str) -> str | None:
    """What an agent cannot do under its preset on this machine."""
    missing = servers.missing_sdk() if preset == "codex" else None
    if missing is None:
        return None
    return f"Codex cannot {', '.join(_GRANTED)} from its sandbox: {missing.hint}"


PRESETS: dict[str, Callable[[Launch], list[str]]] = {
    "claude": _claude,
    "codex": _codex,
    "openclaw": _openclaw,
    "opencode": _opencode,
}
