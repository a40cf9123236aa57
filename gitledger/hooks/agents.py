"""Registering the pre-edit hook in a coding agent's project settings."""

import hashlib
import json
import os
from contextlib import suppress
from typing import Any, NamedTuple

from gitledger.errors import InputError
from gitledger.git.repository import Repository
from gitledger.hooks import shipped
from gitledger.hooks.edit import PATCH_TOOL, TOOLS
from gitledger.hooks.shipped import Hook, content_of
from gitledger.system import files
from gitledger.system.textfile import read_text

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
        registered = self._is_registered()
        had_script = shipped.is_shim(self.script)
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
