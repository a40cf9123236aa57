"""Who is running the command, and in which of a coding agent's sessions.

Two sessions in one clone have the same git config and environment. So a session is known by its marks: the id that its
agent gave it and, since Claude Code's `/clear` changes that id without telling the MCP server, the agent's process.
"""

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from gitledger import lazy
from gitledger.errors import InputError
from gitledger.format import limits
from gitledger.format.models import Claim
from gitledger.format.record import Record, record
from gitledger.git.repository import Repository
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


def remember_session(location: LedgerLocation, task: str, claim: Claim, marks: Sequence[str]) -> None:
    if marks:
        files.write_note(_note(location, task), {"fence": claim.fence, "marks": list(marks)})


def marks_of_claim(location: LedgerLocation, task: str, claim: Claim) -> list[str]:
    """Empty for a claim that was made outside any session."""
    note = files.read_note(_note(location, task))
    return note.get("marks", []) if note.get("fence") == claim.fence else []


def is_another_sessions(location: LedgerLocation, task: str, claim: Claim, marks: Sequence[str]) -> bool:
    theirs = set(marks_of_claim(location, task, claim))
    return bool(marks) and bool(theirs) and theirs.isdisjoint(marks)


def _note(location: LedgerLocation, task: str) -> Path:
    return location.home / "sessions" / f"{task}.json"


@record
class Identity(Record):
    agent: str
    node: str
    fence: int | None
    is_explicit: bool
    """The agent was given to this very process, by a flag or the environment."""
    is_named: bool
    """The agent has a name of its own, which the git user is not: many processes share that."""
    marks: tuple[str, ...] = ()
    """Of the coding agent's session that it runs in."""

    @property
    def runs_as_agent(self) -> bool:
        return self.is_explicit or bool(os.environ.get("POLARIS_TASK"))

    def speaking_for(self, claim: Claim | None, clone: str) -> tuple[str, int | None]:
        """The agent and the fence to present. A clone remembers the claims made in it, and fills in the rest."""
        if claim is None or claim.clone != clone:
            return self.agent, self.fence
        if self.is_explicit and self.agent != claim.agent:
            return self.agent, self.fence
        if self.fence is None:
            return claim.agent, claim.fence
        return claim.agent, self.fence

    def holds(self, claim: Claim | None, clone: str) -> bool:
        return claim is not None and self.speaking_for(claim, clone) == (claim.agent, claim.fence)


def identify(
    repository: Repository, agent: str | None = None, node: str | None = None, fence: int | None = None
) -> Identity:
    explicit = _name("agent", agent) or _name("agent", os.environ.get("POLARIS_AGENT") or None)
    named = explicit or _name("agent", repository.config("polaris.agent") or None)
    user = repository.config("user.name") or os.environ.get("USER") or os.environ.get("USERNAME") or "someone"
    node = _name("node", node) or _name(
        "node", os.environ.get("POLARIS_NODE") or repository.config("polaris.node") or None
    )
    if fence is None and (given := os.environ.get("POLARIS_FENCE", "").strip()):
        if not re.fullmatch("[0-9]{1,12}", given):
            raise InputError("bad_fence", f"POLARIS_FENCE is {given!r}, not a number", "set it to the claim's fence")
        fence = int(given)
    marks = tuple(marks_of_this_process())
    return Identity(named or user, node or _host_name(), fence, explicit is not None, named is not None, marks)


def _name(what: str, given: str | None) -> str | None:
    if given is None:
        return None
    limits.check_text(f"{what} name", given, limits.NAME)
    if not given.strip():
        raise InputError("bad_name", f"the {what} name is blank", f"give one with --{what}")
    return given.strip()


def _host_name() -> str:
    if sys.platform == "win32":
        return os.environ.get("COMPUTERNAME") or "localhost"
    return os.uname().nodename or "localhost"
