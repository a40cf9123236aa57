"""What this clone remembers of its runs. A run holds a lock while its process lives."""

import contextlib
import os
import platform
import shutil
import time
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal

from gitledger.advice.summaries import RUN_NAME
from gitledger.format.times import stamp
from gitledger.system.filelock import FileLock, is_held
from gitledger.system.files import read_note, write_note
from gitledger.system.sharing import make_folder

VERSION = 1
RunState = Literal["running", "killed", "done", "reviewing", "parked", "released", "lost", "unsettled"]
"""`killed` is never stored: it is `running` with no process. `unsettled` has ended, and could not tell the ledger."""
_KEPT_SECONDS = 30 * 86400


@dataclass
class Run:
    id: str
    agent: str
    node: str
    started_at: str
    log: str
    state: RunState = "running"
    task: str | None = None
    fence: int | None = None
    branch: str | None = None
    step: str = "claim"
    round: int = 0
    worktree: str | None = None
    """`None` once it has been removed."""
    head: str | None = None
    """The last commit in the worktree that the runner has vouched for."""
    ended_at: str | None = None
    code: str | None = None
    reason: str | None = None
    parks: bool = False
    """Whether the ending is the task's own fault."""
    findings: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    version: int = VERSION
    program: str | None = None
    """The agent that took the last turn, or would have taken the first."""
    tokens: int | None = None
    cost_usd: float | None = None
    """With `tokens`, of the agent and the reviewer together. `None` if neither said."""
    was_given_back: bool = False
    """By the agent itself."""

    @property
    def awaits_review(self) -> bool:
        """It ended with its work done and pushed, through no fault of that work."""
        return self.step == "reviewer" and self.code is not None and not self.parks


_FIELDS = [each.name for each in fields(Run)]
_LATER_FIELDS = _FIELDS[_FIELDS.index("version") + 1 :]
"""Stored apart, since the first release ignores a record that has a field which it does not know."""


def run_of(agent: str) -> str | None:
    """The id of the run that an agent's name belongs to, on whichever machine."""
    found = RUN_NAME.fullmatch(agent)
    return found["run"] if found else None


class RunStore:
    def __init__(self, home: Path) -> None:
        self._root = home / "runs"

    def folder(self, run: str) -> Path:
        return self._root / run

    def lock(self, run: str) -> FileLock:
        return FileLock(self.folder(run) / "lock")

    def begin(self, agent: str, node: str) -> tuple[Run, FileLock]:
        """Written before the claim, so that the claim of a killed run can always be found by its agent's name."""
        name = os.urandom(4).hex()
        make_folder(self._root)
        # An agent's output can hold secrets.
        self.folder(name).mkdir(mode=0o700)
        lock = self.lock(name)
        lock.try_acquire()
        write_note(self.folder(name) / "origin.json", self._origin(name))
        run = Run(name, f"{agent[:150]}/run-{name}", node, stamp(time.time()), str(self.folder(name) / "output.log"))
        self.save(run)
        return run, lock

    def save(self, run: Run) -> None:
        note = asdict(run)
        write_note(self.folder(run.id) / "more.json", {name: note.pop(name) for name in _LATER_FIELDS})
        write_note(self.folder(run.id) / "run.json", note)

    def find(self, name: str) -> Run | None:
        """A record that is damaged, or of another version, is left alone: its lease lapses like any other.

        So is one that came with a copy of the clone: the run and its worktree are the original's.
        """
        note = read_note(self.folder(name) / "run.json")
        try:
            is_ours = (note.get("version"), note.get("id")) == (VERSION, name) and not self._is_copy(name, note)
            return Run(**note, **read_note(self.folder(name) / "more.json")) if is_ours else None
        except (TypeError, KeyError):
            return None

    def began_here(self, run: Run) -> bool:
        """Whether this is the very folder, on the very machine, whose lock its runner took."""
        return read_note(self.folder(run.id) / "origin.json") in ({}, self._origin(run.id))

    def all(self) -> list[Run]:
        """Oldest first."""
        found = filter(None, (self.find(path.name) for path in self._root.glob("*")))
        return sorted(map(self._as_it_stands, found), key=lambda run: str(run.started_at))

    def forget(self, run: Run) -> None:
        shutil.rmtree(self.folder(run.id), ignore_errors=True)

    def prune(self) -> None:
        oldest = stamp(time.time() - _KEPT_SECONDS)
        for run in self.all():
            if run.ended_at and run.ended_at < oldest and not run.worktree and run.state != "unsettled":
                self.forget(run)

    def _origin(self, name: str) -> dict[str, Any]:
        return {"host": platform.node(), "inode": self.folder(name).stat().st_ino}

    def _is_copy(self, name: str, note: dict[str, Any]) -> bool:
        with contextlib.suppress(OSError):
            return not Path(note["log"]).parent.samefile(self.folder(name))
        return False

    def _as_it_stands(self, run: Run) -> Run:
        if run.state != "running" or is_held(self.lock(run.id).path):
            return run
        # It may have ended between the reading of its record and the look at its lock.
        run = self.find(run.id) or run
        return replace(run, state="killed") if run.state == "running" else run
