"""Fitting the detector's verdict to a run's own repository, which sees the user's clone from outside."""

import contextlib
from dataclasses import replace
from pathlib import Path

from gitledger.git.repository import Repository
from gitledger.guard import Change, Verdict
from gitledger.guard.gitstate import real
from gitledger.guard.trace import Trace, TracedCall, edits_worktree, refs_named, writes_config
from gitledger.guard.turn import places_of


def reaching_into(clone: Repository, trace: Trace) -> list[Change]:
    """The traced commands that changed the clone itself. The detector takes it for somebody else's repository."""
    with contextlib.suppress(OSError):  # The detector reports a trace that is gone.
        return [
            Change("clone", f"the agent ran {command} on {clone.root}", str(command), "look at that clone by hand")
            for command in trace.read()
            if command.status == 0 and _changes(command, clone)
        ]
    return []


def fitted(verdict: Verdict, reached: list[Change]) -> Verdict:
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
