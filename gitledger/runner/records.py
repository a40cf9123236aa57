"""What is remembered of a run: its record in this clone, and its summary in the ledger.

A run holds a lock while its process lives.
"""

import contextlib
import itertools
import os
import platform
import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import Any, Literal, NamedTuple

from gitledger.advice.summaries import KEY, MOST_DENIED, RUN_NAME
from gitledger.agents.roster import UNAVAILABLE
from gitledger.format.events import Action, Barrier, OpenPull, Park, Release
from gitledger.format.extra import Extra
from gitledger.format.times import seconds_of, stamp
from gitledger.system.filelock import FileLock, is_held
from gitledger.system.files import read_note, write_note
from gitledger.system.sharing import make_folder

VERSION = 1
RunState = Literal["running", "killed", "done", "reviewing", "parked", "released", "lost", "unsettled"]
"""`killed` is never stored: it is `running` with no process. `unsettled` has ended, and could not tell the ledger."""
CUT_OFF = ("killed", "lease_ended")
"""The machine's failures that say nothing of its next run."""
_KEPT_SECONDS = 30 * 86400
MOST_OF_DONE_TASKS = 100
_QUOTED_CHARACTERS = 240


class Phase(StrEnum):
    """In their order. An objection leads back to the agent."""

    CLAIM = "claim"
    CHECKOUT = "checkout"
    SETUP = "setup"
    AGENT = "agent"
    VETTING = "vetting"
    CHECKS = "checks"
    COMMIT = "commit"
    PUSH = "push"
    REVIEWER = "reviewer"
    UPDATE = "update"
    OBJECTION = "objection"
    PULL_REQUEST = "pull request"
    MERGE = "merge"


class Fault(StrEnum):
    """Whose failure ended a run. Only the task's parks it."""

    TASK = "task"
    MACHINE = "machine"
    SERVICE = "service"
    NOBODY = "nobody"


class Ending(NamedTuple):
    code: str
    reason: str
    fault: Fault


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
    step: Phase = Phase.CLAIM
    """It is stored before the phase begins."""
    round: int = 0
    worktree: str | None = None
    """`None` once it has been removed."""
    head: str | None = None
    """The last commit in the worktree that the runner has vouched for."""
    turn_finished: bool = False
    """The agent has ended its last turn. It needs another only if its work meets an objection.

    It is stored when the turn ends and cleared when the next begins, never inferred from the phase.
    """
    work: str | None = None
    """A snapshot of the work, as it was after the last turn. During a turn the worktree's files are newer."""
    kept: str | None = None
    """The snapshot that it left for the next run."""
    kept_ref: str | None = None
    """Where the remote has that."""
    ended_at: str | None = None
    code: str | None = None
    reason: str | None = None
    fault: Fault | None = None
    parks: bool = False
    findings: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    version: int = VERSION
    program: str | None = None
    """The agent that took the last turn, or would have taken the first."""
    tokens: int | None = None
    cost_usd: float | None = None
    """With `tokens`, of the agent and the reviewer together. `None` if neither said."""
    sandbox: str | None = None
    """What confined its commands, or `off`."""
    was_given_back: bool = False
    """By the agent itself."""
    denied: list[str] = field(default_factory=list)
    """The commands and tools that the agent's own permissions refused it, in any turn."""
    agents_summary: str | None = None
    """What it said at the end of its finished turns, for the pull request and the commit."""
    last_words: str | None = None
    """Of the agent's last turn: its error, else its final message, else the end of its output."""
    first_turn_at: str | None = None
    output: str | None = None
    """The end of what the failing command printed."""

    @property
    def folder(self) -> Path:
        return Path(self.log).parent

    @property
    def results(self) -> Path:
        """Where the agent's files that git ignores go when the worktree does."""
        return self.folder / "ignored"

    def end_with(self, ending: Ending | None) -> None:
        self.code, self.reason, self.fault = ending or (None, None, None)
        self.parks = self.fault is Fault.TASK and self.step is not Phase.MERGE

    @property
    def explanation(self) -> str:
        """The reason, with what the agent was denied and the end of the output, in one line."""
        reason = str(self.reason)
        if self.fault not in (Fault.TASK, Fault.MACHINE) or not self._may_quote:
            return reason
        if self.denied:
            reason += f"; the agent was denied permission for: {', '.join(self.denied[:MOST_DENIED])}"
        if self.last_words and not self.output:
            return f"{reason}; the agent's words end: {_last_of(self.last_words)}"
        return with_output(reason, self.output)

    @property
    def _counted_rounds(self) -> int:
        """A turn that the machine could not take is none."""
        is_void = self.fault is Fault.MACHINE and self.step is Phase.AGENT and self.code not in CUT_OFF
        return max(0, self.round - is_void)

    @property
    def _may_quote(self) -> bool:
        """A service's words stay out of the ledger: they can name an account."""
        return self.code != UNAVAILABLE

    def summary_for(self, action: Action) -> Extra | None:
        """What the event that ends the run carries."""
        outcomes = {OpenPull: "reviewing", Release: "released", Park: "parked", Barrier: self.state}
        if type(action) not in outcomes:
            return None
        ended = seconds_of(self.ended_at) if self.ended_at else time.time()
        summary = {
            "id": self.id,
            "agent": self.program,
            "rounds": self._counted_rounds,
            "seconds": round(ended - seconds_of(self.started_at), 1),
            "outcome": outcomes[type(action)],
            "code": self.code,
            "tokens": self.tokens,
            "cost_usd": self.cost_usd,
            "sandbox": self.sandbox,
            "kept_ref": self.kept_ref,
            "fault": self.fault and self.fault.value,
            "denied": self.denied[:MOST_DENIED] or None,
        }
        if self._may_quote:
            summary |= {"last_words": self.last_words, "output": self.output}
        return {KEY: {key: value for key, value in summary.items() if value is not None}}


def with_output(reason: str, output: str | None) -> str:
    return f"{reason}; the output ends: {_last_of(output)}" if output else reason


def _last_of(text: str) -> str:
    """Rules and underlines, which test runners draw, would fill the room."""
    line = " ".join(word for word in text.split() if len(word) < 4 or word.strip("-=_~^*"))
    return line if len(line) <= _QUOTED_CHARACTERS else "…" + line[1 - _QUOTED_CHARACTERS :]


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
        write_note(self.folder(run.id) / "run.json", asdict(run))

    def find(self, name: str) -> Run | None:
        """A record that is damaged, or of a later version, is left alone: its lease lapses like any other.

        So is one that came with a copy of the clone: the run and its worktree are the original's.
        """
        note = read_note(self.folder(name) / "run.json")
        try:
            if note["version"] != VERSION or note["id"] != name or self._is_copy(name, note):
                return None
            # Release 0.2.0 kept some fields in a second file.
            run = Run(**read_note(self.folder(name) / "more.json") | note)
            return replace(run, step=Phase(run.step), fault=Fault(run.fault) if run.fault else None)
        except (TypeError, KeyError, ValueError):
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

    def prune(self, is_done: Callable[[str | None], bool]) -> None:
        """Forget old runs, and all but the newest of those whose task is done. The ledger keeps their summaries."""
        oldest = stamp(time.time() - _KEPT_SECONDS)
        ended = [run for run in self.all() if run.ended_at and run.state != "unsettled"]
        spare = [run for run in ended if not run.worktree and not run.results.exists()]
        # A record that names no sandbox is an earlier release's, which kept each for the whole time.
        of_done_tasks = [run for run in spare if run.sandbox and is_done(run.task)]
        for run in [*of_done_tasks[:-MOST_OF_DONE_TASKS], *(run for run in spare if str(run.ended_at) < oldest)]:
            self.forget(run)

    @contextlib.contextmanager
    def job_number(self) -> Iterator[int]:
        """The lowest that no live run of this clone has. Its commands can choose ports and database names by it."""
        for number in itertools.count(1):
            lock = FileLock(self._root.with_name("jobs") / f"{number}.lock")
            if lock.try_acquire():
                break
        try:
            yield number
        finally:
            lock.release()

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
