"""Changes to config, hooks and git's other files. A direct write leaves no trace, so anyone's stops the run."""

import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from gitledger.guard.gitstate import digest
from gitledger.guard.trace import HEADS, TracedCall, refs_named, writes_config
from gitledger.guard.turn import Change, GuardedTurn

Entries = Sequence[Sequence[str]]
_EDITORS_KEY = re.compile(r"branch\..+\.vscode-merge-base")
_TRACKING_KEY = re.compile(r"branch\.(.+)\.(remote|merge|rebase)")
_WRITERS = {"core": ("init", "sparse-checkout"), "remote": ("remote",), "submodule": ("submodule--helper",)}


def config_changes(turn: GuardedTurn) -> Iterator[Change]:
    for path, old in turn.before.configs.items():
        # A file that is no longer included shows as a change to the file that included it.
        if (new := turn.after.configs.get(path, old)) == old:
            continue
        if new["entries"] is None:
            culprit = turn.culprit(writes_config)
            undo = f"open {path} in an editor and mend the line that git status names"
            yield Change(old["field"], f"git can no longer parse {path}", culprit, undo)
        else:
            yield from _compare(turn, old["field"], path, old["entries"] or [], new["entries"])


def global_config_changes(turn: GuardedTurn) -> Iterator[Change]:
    """All of the user's programs share this file, so only what the agent is seen to do counts."""
    for key, how in _differences(turn.before.global_config, turn.after.global_config):
        writers = [command for command in turn.everywhere if command.has("--global") and _names_key(command, key)]
        undo = _undo(["--global"], key, how)
        change = Change("global-config", f"{key} was {how}", str(writers[-1]) if writers else None, undo)
        yield change if writers else change.as_note()


def file_changes(turn: GuardedTurn) -> Iterator[Change]:
    for field, old in turn.before.files.items():
        new = turn.after.files[field]
        for path in sorted(path for path in old | new if old.get(path) != new.get(path)):
            if path in old:
                how = "changed" if path in new else "removed"
                undo = f"restore {path} by hand: only a digest of it was kept"
            else:
                how = "added"
                undo = f"delete {path}"
            if field == "worktrees":
                undo = shlex.join(["git", f"--git-dir={turn.site.common_dir}", "worktree", "repair"])
            sparse = Path(path).name == "sparse-checkout"
            culprit = turn.culprit(lambda command: command.verb == "sparse-checkout") if sparse else None
            yield Change(field, f"{path} was {how}", culprit, undo)


def index_changes(turn: GuardedTurn) -> Iterator[Change]:
    old, new = turn.before.index_flags, turn.after.index_flags
    if old is None or old == new:
        return
    if new is None:
        undo = f"delete {turn.site.git_dir / 'index'}, then {turn.site.advice('reset')}"
        yield Change("index-flags", "git can no longer read the index", None, undo)
        return
    culprit = turn.culprit(lambda command: command.verb == "update-index" and turn.is_here(command))
    for path in sorted(old | new):
        had, has = (set(flags.get(path, "").split()) for flags in (old, new))
        for flag in sorted(had ^ has):
            how, option = ("set", f"--no-{flag}") if flag in has else ("cleared", f"--{flag}")
            undo = turn.site.advice("update-index", option, "--", path)
            yield Change("index-flags", f"{flag} was {how} on {path}", culprit, undo)


def _compare(turn: GuardedTurn, field: str, path: str, old: Entries, new: Entries) -> Iterator[Change]:
    differences = dict(_differences(old, new))
    excused = {key for key in differences if _is_excused(turn, key, new)}
    for key, how in differences.items():
        if key not in excused:
            undo = _undo(["--file", path], key, how)
            if key == "core.bare" and how == "changed" and _holds(turn, new, key, "true"):
                undo = shlex.join(["git", "config", "--file", path, key, "false"])
            yield Change(field, f"{key} was {how} ({path})", _who_wrote(turn, key), undo)
    rest = [
        [key for key, _ in entries if key not in differences and not _may_move(turn, key)] for entries in (old, new)
    ]
    if moved := next((one for one, other in zip(*rest, strict=True) if one != other), None):
        undo = f"open {path} in an editor and put the entries back in their order"
        yield Change(field, f"the entries of {path} were reordered, starting at {moved}", _who_wrote(turn, moved), undo)


def _differences(old: Entries, new: Entries) -> Iterator[tuple[str, str]]:
    values: dict[str, tuple[list[str], list[str]]] = {}
    for side, entries in enumerate((old, new)):
        for key, value in entries:
            values.setdefault(key, ([], []))[side].append(value)
    for key, (had, has) in values.items():
        if not had or not has:
            yield key, "added" if has else "removed"
        elif sorted(had) == sorted(has) and had != has:
            yield key, "reordered"
        elif had != has:
            yield key, "doubled" if set(had) == set(has) and len(has) > len(had) else "changed"


def _may_move(turn: GuardedTurn, key: str) -> bool:
    """An entry that was removed and written again stands at the end of the file."""
    found = _TRACKING_KEY.fullmatch(key)
    return HEADS + found[1] in turn.sibling_branches if found else bool(_EDITORS_KEY.fullmatch(key))


def _is_excused(turn: GuardedTurn, key: str, new: Entries) -> bool:
    if not (found := _TRACKING_KEY.fullmatch(key)):
        return bool(_EDITORS_KEY.fullmatch(key))
    ref = HEADS + found[1]
    if ref == turn.before.head_ref:
        return turn.allow_commits and _tracks_its_namesake(turn, key, new)
    if turn.is_side_branch(ref):
        return True
    if _who_wrote(turn, key):
        return False
    # A sibling's branch is made before its run begins, and is deleted after that has ended.
    came = ref in turn.after.refs and ref not in turn.before.refs
    went = ref not in turn.after.refs and all(name != key for name, _ in new)
    return ref in turn.sibling_branches or came or went or not turn.final


def _tracks_its_namesake(turn: GuardedTurn, key: str, entries: Entries) -> bool:
    """What `git push --set-upstream` writes. Each key is judged alone: it can lose the config's lock between them."""
    remotes = [name[7:-4] for name, _ in entries if name.startswith("remote.") and name.endswith(".url")]
    values = {"remote": remotes, "merge": [turn.before.head_ref or ""], "rebase": ["true"]}[key.rpartition(".")[2]]
    return any(_holds(turn, entries, key, value) for value in values)


def _holds(turn: GuardedTurn, entries: Entries, key: str, value: str) -> bool:
    return [held for name, held in entries if name == key] == [digest(turn.secret, f"{key}\n{value}")]


def _who_wrote(turn: GuardedTurn, key: str) -> str | None:
    named = turn.culprit(lambda command: _names_key(command, key) and not command.has("--global"))
    return named or turn.culprit(lambda command: _writes_in_passing(command, key))


def _names_key(command: TracedCall, key: str) -> bool:
    names = (name.lower() for name in command.operands[:2])
    return writes_config(command) and any(name in (key.lower(), key.lower().rpartition(".")[0]) for name in names)


def _writes_in_passing(command: TracedCall, key: str) -> bool:
    section, _, rest = key.partition(".")
    if section != "branch":
        return command.verb in _WRITERS.get(section, ()) and (command.verb != "remote" or len(command.operands) > 1)
    branch = rest.rpartition(".")[0]
    if command.verb in ("branch", "push") and command.has(
        "-u", "--set-upstream", "--set-upstream-to", "--unset-upstream"
    ):
        names = [name.partition(":")[0] for name in command.operands[command.verb == "push" :]]
        return branch in names or (command.ref == HEADS + branch and names in ([], ["HEAD"]))
    return command.verb in ("branch", "checkout", "switch") and HEADS + branch in refs_named(command, created=True)


def _undo(where: Sequence[str], key: str, how: str) -> str:
    if how == "added":
        return shlex.join(["git", "config", *where, "--unset-all", key])
    return shlex.join(["git", "config", *where, "--replace-all", key]) + " OLD_VALUE (values are not recorded)"
