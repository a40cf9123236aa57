"""Which of a coding agent's sessions made a claim. Two in one clone have the same git config and environment.

A session is known by its marks: the id that its agent gave it and, since Claude Code's `/clear` changes that id
without telling the MCP server, the agent's process.
"""

import os
from collections.abc import Sequence
from pathlib import Path

from gitledger import lazy
from gitledger.format.models import Claim
from gitledger.ledger.location import LedgerLocation
from gitledger.system import files

with lazy.imports():
    import psutil


def marks_of_this_process() -> list[str]:
    """Empty, unless an agent started it."""
    return [mark for name in ("CLAUDE_CODE_SESSION_ID", "CODEX_SESSION_ID") for mark in marks_of(os.environ.get(name))]


def marks_of_a_server() -> list[str]:
    """Claude Code does not tell an MCP server its process id. It is that of the nearest parent that is not ours."""
    session_id = os.environ.get("CLAUDE_CODE_SESSION_ID")
    if not session_id:
        return []

    parents = [each for each in psutil.Process().parents() if not each.name().startswith(("git", "python"))]
    return [session_id, *(str(each.pid) for each in parents[:1])]


def marks_of(session_id: str | None) -> list[str]:
    if not session_id:
        return []
    return list(filter(None, [session_id, os.environ.get("CLAUDE_PID")]))


def remember(location: LedgerLocation, task: str, claim: Claim, marks: Sequence[str]) -> None:
    if marks:
        files.write_note(_note(location, task), {"fence": claim.fence, "marks": list(marks)})


def marks_of_claim(location: LedgerLocation, task: str, claim: Claim) -> list[str]:
    """Empty for a claim that was made outside any session."""
    note = files.read_note(_note(location, task))
    return note.get("marks", []) if note.get("fence") == claim.fence else []


def is_anothers(location: LedgerLocation, task: str, claim: Claim, marks: Sequence[str]) -> bool:
    theirs = set(marks_of_claim(location, task, claim))
    return bool(marks) and bool(theirs) and theirs.isdisjoint(marks)


def _note(location: LedgerLocation, task: str) -> Path:
    return location.home / "sessions" / f"{task}.json"
