"""Registering the pre-edit hook in Claude Code's project settings."""

import hashlib
import json
import os
import re
from contextlib import suppress
from typing import Any

from gitledger.errors import InputError
from gitledger.git.repository import Repository
from gitledger.hooks import shipped
from gitledger.hooks.edit import TOOLS
from gitledger.hooks.shipped import Hook, content_of
from gitledger.system import files
from gitledger.system.textfile import read_text

_SCRIPT = ".claude/hooks/polaris-pre-edit"
# A script that is gone must stop the edit too, and only status 2 does.
_COMMAND = f'sh "${{CLAUDE_PROJECT_DIR:-.}}/{_SCRIPT}" || exit 2'


class ClaudeSettings:
    name = "pre-edit"

    def __init__(self, repository: Repository) -> None:
        self.path = repository.root / ".claude" / "settings.json"
        self.script = repository.root / _SCRIPT
        key = hashlib.sha256(os.fsencode(self.path)).hexdigest()[:12]
        self._original = repository.home / f"claude-settings-{key}"

    def status(self) -> Hook:
        state = shipped.state_of(self.script, shipped.shim(self.name))
        if not self._is_registered():
            state = "missing"
        elif state == "missing":
            state = "broken"
        return Hook(self.name, state, self.path, "claude")

    def require_room(self) -> None:
        self._read()

    def install(self) -> bool:
        settings = self._read()
        changed = shipped.put_script(self.script, shipped.shim(self.name))
        if self._is_registered():
            return changed
        if self.path.exists():
            files.write_atomically(self._original, content_of(self.path), mode=0o600)
        entry = {"matcher": "|".join(TOOLS), "hooks": [{"type": "command", "command": _COMMAND}]}
        settings.setdefault("hooks", {}).setdefault("PreToolUse", []).append(entry)
        self._write(settings)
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
            self._write(settings)
        else:
            self.path.unlink()
        self._original.unlink(missing_ok=True)

    def _is_registered(self) -> bool:
        return b"polaris-pre-edit" in content_of(self.path)

    def _read(self) -> dict[str, Any]:
        try:
            return _parse(read_text(self.path) if self.path.exists() else "")
        except ValueError as error:
            message = f"{self.path} cannot be read as Claude Code's settings: {error}"
            raise InputError("bad_settings", message, "mend the file, then run this again") from None

    def _write(self, settings: dict[str, Any]) -> None:
        before = content_of(self.path)
        indent = re.search(rb'^([ \t]+)"', before, re.MULTILINE)
        text = json.dumps(settings, indent=indent[1].decode() if indent else 2, ensure_ascii=False) + "\n"
        text = text.replace("\n", "\r\n") if b"\r\n" in before else text
        shipped.rewrite(self.path, text.encode("utf-8", "backslashreplace"))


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
