"""A checkout's commands, each watched by the detector for changes to git's state."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from gitledger import guard
from gitledger.checkout.own_git import require_plain
from gitledger.git.repository import Repository
from gitledger.guard import Change, Verdict
from gitledger.guard.gitstate import real
from gitledger.guard.trace import Trace, TracedCall, edits_worktree, refs_named, writes_config
from gitledger.guard.turn import places_of
from gitledger.sandbox.box import Sandbox
from gitledger.sandbox.commands import Exit, Program
from gitledger.sandbox.log import Log


class Commands:
    """`note` gets what the detector saw and does not hold against the command."""

    def __init__(
        self, sandbox: Sandbox, clone: Repository, note: Callable[[str], None], *, allow_commits: bool = False
    ) -> None:
        self.sandbox = sandbox
        self.is_intact = True
        """Whether the last command left git's state alone, though it was cut short."""
        self._clone = clone
        self._note = note
        self._allow_commits = allow_commits
        self._guard = guard.Guard(sandbox.checkout, private=True)
        self._last: guard.Run | None = None

    def run(
        self, command: Program, variables: Mapping[str, str], *, stdin: Path | None = None, answer: Log | None = None
    ) -> Exit:
        """Raises `Refused` for a time-out, and for a change to git's state."""
        if command.role == "setup":
            # Installing hooks and submodules is its job, and it runs before any agent has.
            ended = self.sandbox.run(command, variables)
            require_plain(self.sandbox.checkout)
            return ended
        turn = self._last = self._guard.begin()
        trace = Trace(Path(turn.env["GIT_TRACE2_EVENT"]))
        may_commit = command.role == "agent" and self._allow_commits

        def judge(ask: Callable[..., Verdict]) -> Verdict:
            require_plain(self.sandbox.checkout)
            reached = _reaching_into(self._clone, trace)
            return _fitted(ask(turn, allow_commits=may_commit), reached)

        def look() -> None:
            self._accept(command, judge(self._guard.check))

        try:
            ended = self.sandbox.run(command, {**variables, **turn.env}, stdin=stdin, answer=answer, look=look)
        finally:
            self.is_intact = False
            verdict = judge(self._guard.end)
            self.is_intact = verdict.ok
        self._accept(command, verdict)
        return ended

    def commit(self, message: str, variables: Mapping[str, str]) -> str:
        """A runner commit of what is staged. The user's hooks run."""
        if self._last is None:
            self._last = self._guard.begin()
            self._guard.end(self._last)
        try:
            return self._guard.commit(self._last, message, allow_empty=True, env=variables)
        finally:
            require_plain(self.sandbox.checkout)

    def _accept(self, command: Program, verdict: Verdict) -> None:
        for change in verdict.notes:
            self._note(f"in the clone's config, {change.what}")
        if not verdict.ok:
            refusal = verdict.refusal()
            refusal.message = f"while the {command.role} ran, {refusal.message}"
            raise refusal


def _reaching_into(clone: Repository, trace: Trace) -> list[Change]:
    """The traced commands that changed the clone itself. The detector takes it for somebody else's repository."""
    with contextlib.suppress(OSError):  # The detector reports a trace that is gone.
        return [
            Change("clone", f"the agent ran {command} on {clone.root}", str(command), "look at that clone by hand")
            for command in trace.read()
            if command.status == 0 and _changes(command, clone)
        ]
    return []


def _fitted(verdict: Verdict, reached: list[Change]) -> Verdict:
    """The included config is the clone's. A person may change it at any time, and that is no task's fault."""
    own = [change for change in verdict.changes if change.field != "included-config"]
    others = [change.as_note() for change in verdict.changes if change.field == "included-config"]
    return replace(verdict, changes=(*own, *reached), notes=tuple(others))


def _changes(command: TracedCall, clone: Repository) -> bool:
    if file := writes_config(command) and command.value("--file", "-f"):
        return real(Path(command.work_tree or "", file)) == real(clone.common_dir / "config")
    places = {real(place) for place in (command.work_tree, *places_of(command)) if place}
    is_there = not places.isdisjoint(map(real, (clone.root, clone.common_dir)))
    return is_there and bool(writes_config(command) or edits_worktree(command) or refs_named(command))
