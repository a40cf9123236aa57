"""husky and lefthook, which write git's hook files anew whenever they like."""

import re
from pathlib import Path

from gitledger.hooks import shipped
from gitledger.hooks.shipped import Hook, content_of

_HUSKY_LINES = {
    "commit-msg": 'sh "${0%/*}/polaris-commit-msg" "$@" || exit\n',
    "pre-push": """\
polaris_refs=$(cat)
printf '%s\\n' "$polaris_refs" | sh "${0%/*}/polaris-pre-push" "$@" || exit
[ -z "$polaris_refs" ] || exec <<END
$polaris_refs
END
""",
}
_BLOCK = re.compile(rb"# git polaris: begin(?P<made> \(it made this file\))?\r?\n.*?# git polaris: end\r?\n", re.DOTALL)
_LEFTHOOK_CONFIG = re.compile(r"\.?lefthook(-local)?\.(ya?ml|toml|jsonc?)")
LEFTHOOK_LINES = """\
commit-msg:
  commands:
    polaris:
      run: git polaris hook commit-msg {1}
pre-push:
  commands:
    polaris:
      # Without a file to name, lefthook skips a push that changes none.
      files: echo lefthook.yml
      run: "git polaris hook pre-push {1} {2} # {files}"
      use_stdin: true
"""


def is_huskys(folder: Path) -> bool:
    return folder.name == "_" and (folder / "h").is_file()


class HuskyScript:
    """A block at the top of the user's own script in `.husky`, which runs a copy of the shim beside it."""

    def __init__(self, folder: Path, name: str) -> None:
        self.name = name
        self.path = folder.parent / name
        self.copy = folder.parent / f"polaris-{name}"

    def status(self) -> Hook:
        state = shipped.state_of(self.copy, shipped.shim(self.name))
        if not _BLOCK.search(content_of(self.path)):
            state = "missing"
        elif state == "missing":
            state = "broken"
        return Hook(self.name, state, self.path, "husky")

    def require_room(self) -> None:
        """The block goes beside anything."""

    def install(self) -> bool:
        changed = shipped.put_script(self.copy, shipped.shim(self.name))
        script = content_of(self.path)
        if _BLOCK.search(script):
            return changed
        made = "" if self.path.exists() else " (it made this file)"
        block = f"# git polaris: begin{made}\n{_HUSKY_LINES[self.name]}# git polaris: end\n".encode()
        start = script.find(b"\n") + 1 if script.startswith(b"#!") else 0
        shipped.rewrite(self.path, script[:start] + block + script[start:])
        return True

    def uninstall(self) -> bool:
        script, had_copy = content_of(self.path), shipped.is_shim(self.copy)
        if block := _BLOCK.search(script):
            rest = script[: block.start()] + script[block.end() :]
            if block["made"] and not rest:
                self.path.unlink()
            else:
                shipped.rewrite(self.path, rest)
        if had_copy:
            self.copy.unlink()
        return had_copy or block is not None


def lefthook_configs(root: Path) -> list[Path]:
    return sorted(
        path
        for folder in (root, root / ".config")
        for path in folder.glob("*lefthook*")
        if _LEFTHOOK_CONFIG.fullmatch(path.name)
    )


def hook_by_manager(root: Path, hook_file: Path) -> Hook | None:
    """The hook as lefthook or pre-commit runs it, when the user has put it in that manager's own config."""
    name, script = hook_file.name, content_of(hook_file)
    candidates = [(path, "lefthook", f"polaris hook {name}") for path in lefthook_configs(root)]
    candidates.append((root / ".pre-commit-config.yaml", "pre-commit", f"polaris-{name}"))
    for config, manager, entry in candidates:
        in_use = manager.encode() in script and not shipped.is_shim(hook_file)
        if in_use and re.search(rf"^[^#\n]*{entry}".encode(), content_of(config), re.MULTILINE):
            return Hook(name, "installed", config, manager)
    return None
