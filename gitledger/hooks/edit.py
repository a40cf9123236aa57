"""A coding agent's pre-edit hook: stop the edit of a path that another task holds, or lock a free one."""

import json
import os
import re
import time
from pathlib import Path
from typing import NamedTuple

from gitledger import lazy
from gitledger.errors import Failed, InputError, PolarisError, Refused
from gitledger.format import gates
from gitledger.format.gates import Trespass
from gitledger.format.models import Holding
from gitledger.git.history import path_on_disk, path_text
from gitledger.git.objects import CatFile
from gitledger.git.repository import Repository
from gitledger.hooks.commit import branch_in_hand
from gitledger.hooks.judgement import Judge
from gitledger.ledger.identity import identify, is_another_sessions, marks_of, marks_of_claim, remember_session
from gitledger.ledger.location import LedgerLocation
from gitledger.ledger.snapshot import Snapshot, known_snapshot
from gitledger.system import files, mailbox
from gitledger.text import argument

with lazy.imports():
    from gitledger.hooks import contact


TOOLS = ("Edit", "MultiEdit", "NotebookEdit", "Write")
PATCH_TOOL = "apply_patch"
_PATCHED = re.compile(r"^[ \t]*\*\*\* (?:Add File|Update File|Delete File|Move to): (.+)$", re.MULTILINE)
_FRESH_SECONDS = 30


class _Event(NamedTuple):
    cwd: Path
    files: list[Path]
    marks: list[str]
    """Of the agent's session that edits."""


def check_edit(text: str) -> None:
    """`text` is the JSON that Claude Code and Codex give a `PreToolUse` hook."""
    event = _read_event(text)
    for file in event.files:
        repository = _repository_around(file)
        if repository and repository.work_tree and _has_a_ledger(repository, event.cwd):
            path = Path(os.path.relpath(file, repository.work_tree)).as_posix()
            _check_path(repository, path_text(os.fsencode(path)), event.marks)


def _check_path(repository: Repository, path: str, marks: list[str]) -> None:
    location = LedgerLocation(repository)
    with CatFile(repository) as reader:
        snapshot = known_snapshot(location, reader)
        if snapshot is None or _held_by_others(snapshot, path, marks) or _is_due_a_fetch(snapshot):
            snapshot = _freshest(location, snapshot)
        if holding := _locks_by_itself(snapshot, marks):
            _lock(snapshot, holding, path)
        elif found := _held_by_others(snapshot, path, marks):
            raise _refusal(snapshot, found)
        _adopt(snapshot, path, marks)


def _refusal(snapshot: Snapshot, found: list[Trespass]) -> Refused:
    refusal = gates.trespass_refusal("this edit", None, found, snapshot.leases(time.time()), gate=4)
    refusal.hint = "leave this file alone, by any tool, until git polaris locks shows it free"
    holder = found[0].holder
    if holder and marks_of_claim(snapshot.location, holder.task, holder.claim):
        resume = f"git polaris start {holder.task} --agent {argument(holder.claim.agent)}"
        refusal.hint += f". Only if a person tells you to go on with that other session's task: {resume}"
    return refusal


def _adopt(snapshot: Snapshot, path: str, marks: list[str]) -> None:
    """A claim that a person made in a terminal belongs to the first session that edits one of its paths."""
    for holder in (each.holder for each in gates.trespasses(snapshot.state, None, [path])):
        if holder and not marks_of_claim(snapshot.location, holder.task, holder.claim):
            remember_session(snapshot.location, holder.task, holder.claim, marks)


def _own_holdings(judge: Judge, marks: list[str]) -> list[Holding]:
    """The session's own claims. One that has none in hand may take up a claim that no session has."""
    location, held = judge.snapshot.location, judge.own_holdings()
    held = [each for each in held if not is_another_sessions(location, each.task, each.claim, marks)]
    own = [each for each in held if marks_of_claim(location, each.task, each.claim)]
    is_busy = bool(marks) and any(not each.in_review for each in own)
    return own if is_busy else held


def _locks_by_itself(snapshot: Snapshot, marks: list[str]) -> Holding | None:
    """Under `auto_lock`, the task that this edit is for: the branch's, or else the only one that is being worked on."""
    if not snapshot.state.policy.auto_lock:
        return None
    repository = snapshot.location.repository
    judge = Judge(snapshot, identify(repository))
    own = _own_holdings(judge, marks)
    if on_branch := judge.holding_named_by(branch_in_hand(repository)):
        return on_branch if on_branch in own else None
    in_hand = [each for each in own if not each.in_review]
    return in_hand[0] if len(in_hand) == 1 else None


def _lock(snapshot: Snapshot, holding: Holding, path: str) -> None:
    repository, found = snapshot.location.repository, gates.trespasses(snapshot.state, holding.task, [path])
    if not found or path.startswith(".git/"):
        return
    # Without the dot, git would read a leading colon as the start of a pathspec's options.
    if repository.run("check-ignore", "-q", "--", f"./{path_on_disk(path)}", check=False).ok:
        return

    contact.be_brief(snapshot.location)
    try:
        contact.lock(snapshot.location, holding, [path])
    except PolarisError as error:
        # A run's worktree is its own, and the runner keeps the whole turn's work until the path is free.
        is_in_a_run = mailbox.of(repository.common_dir) is not None
        is_a_wait = isinstance(error, Refused) and error.code in ("lock_conflict", "approval_needed")
        is_free_when_last_seen = not isinstance(error, Refused) and found[0].holder is None
        if not ((is_in_a_run and is_a_wait) or is_free_when_last_seen):
            raise
        contact.warn(f"{path} is not locked yet: {error.message}")


def _read_event(text: str) -> _Event:
    try:
        fields = json.loads(text)
        cwd = Path(fields.get("cwd") or os.getcwd())
        names = _edited(fields.get("tool_name", TOOLS[0]), fields["tool_input"])
        paths = [Path(os.path.realpath(cwd / os.path.expanduser(name))) for name in names]
    except (ValueError, KeyError, TypeError, AttributeError):
        message = "the pre-edit hook's input is not a PreToolUse event that names a file"
        raise InputError("bad_event", message, "give it tool_input.file_path, as Claude Code does") from None
    # A name given to the whole agent says who it is in every session, as in a run's later rounds.
    is_named = bool(os.environ.get("POLARIS_AGENT"))
    return _Event(cwd, paths, [] if is_named else marks_of(fields.get("session_id")))


def _edited(tool: str, given: dict[str, str]) -> list[str]:
    if tool == PATCH_TOOL:
        return [name.strip() for name in _PATCHED.findall(given["command"])]
    if tool in TOOLS:
        return [given.get("file_path") or given["notebook_path"]]
    return []


def _repository_around(path: Path) -> Repository | None:
    try:
        return Repository(next(folder for folder in (path, *path.parents) if folder.is_dir()))
    except InputError as error:
        # A repository that git cannot open is not the same as none.
        if error.code != "not_a_repository" or any((folder / ".git").exists() for folder in path.parents):
            raise
        return None


def _has_a_ledger(repository: Repository, cwd: Path) -> bool:
    """The agent's own project is taken to have one, even in a clone that has not seen it yet."""
    if repository.home.exists():
        return True
    project = _repository_around(Path(os.environ.get("CLAUDE_PROJECT_DIR") or cwd).absolute())
    return project is not None and project.common_dir == repository.common_dir


def _held_by_others(snapshot: Snapshot, path: str, marks: list[str]) -> list[Trespass]:
    repository = snapshot.location.repository
    judge = Judge(snapshot, identify(repository))
    found = judge.trespasses(None, [path])
    if not found:
        return []
    on_branch = judge.holding_named_by(branch_in_hand(repository))
    own = [each for each in _own_holdings(judge, marks) if on_branch in (None, each)]
    return [each for each in found if each.holder not in own]


def _is_due_a_fetch(snapshot: Snapshot) -> bool:
    """Attempts count too, so that an agent without a network does not wait at every edit."""
    note = snapshot.location.home / "pre-edit.json"
    times = (snapshot.seen_at, files.read_note(note).get("at"))
    if any(isinstance(at, float) and 0 <= time.time() - at < _FRESH_SECONDS for at in times):
        return False
    files.write_note(note, {"at": time.time()})
    return True


def _freshest(location: LedgerLocation, known: Snapshot | None) -> Snapshot:
    contact.be_brief(location)
    try:
        return contact.fresh_snapshot(location)
    except Failed as trouble:
        if known is None:
            raise
        contact.warn(f"judging by the last known ledger: {trouble.message}")
        return known
