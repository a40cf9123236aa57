"""An agent's turn: the state before and after it, and the agent's git commands on this repository."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from gitledger.errors import Refused
from gitledger.guard.gitstate import GitPaths, GitState, WorktreeState, follow, real
from gitledger.guard.trace import HEADS, TracedCall, is_rehearsal, qualified, switches_to
from gitledger.text import count, printable, redact


@dataclass
class GuardedTurn:
    before: GitState
    after: GitState
    everywhere: Sequence[TracedCall]
    """The agent's commands on any repository, its tests' scratch ones too."""
    sibling_branches: set[str]
    secret: str
    allow_commits: bool
    final: bool
    """False while the agent still runs, and may yet put back what it has set aside."""
    given_refs: Collection[str] | None = None
    """In a repository that the agent has to itself: the refs that it was given."""

    @property
    def allows_side_work(self) -> bool:
        """Whether the agent may have branches and worktrees of its own."""
        return self.allow_commits and self.given_refs is not None

    def is_side_branch(self, ref: str | None) -> bool:
        return self.allows_side_work and str(ref).startswith(HEADS) and ref not in (self.given_refs or ())

    @cached_property
    def has_branched_off(self) -> bool:
        """HEAD is on a branch of the agent's own, to which its given branch can be brought with no commit lost."""
        given = self.after.refs.get(self.before.head_ref or "")
        if (
            given is None
            or not self.is_side_branch(self.after.head_ref)
            or not self.is_ancestor(self.before.head, given)
        ):
            return False
        return not self.final or self.is_ancestor(given, self.after.head)

    @cached_property
    def site(self) -> GitPaths:
        return self.before.site

    @cached_property
    def worktrees(self) -> dict[str, WorktreeState]:
        return {**self.after.worktrees, **self.before.worktrees}

    @cached_property
    def commands(self) -> list[TracedCall]:
        """The agent's commands on this repository, each with its worktree and the branch that it ran on."""
        git_dirs = {Path(worktree["path"]): Path(git_dir) for git_dir, worktree in self.worktrees.items()}
        git_dirs[self.site.work_tree] = self.site.git_dir
        resolve = cache(_resolve)
        ours = []
        for command in self.everywhere:
            for path in map(resolve, places_of(command)):
                git_dir = git_dirs.get(path, path)
                if self.site.common_dir == git_dir or self.site.common_dir / "worktrees" == git_dir.parent:
                    command.git_dir = str(git_dir)
                    ours.append(command)
                    break
        self._follow_switches(ours)
        return [command for command in ours if not is_rehearsal(command)]

    def is_here(self, command: TracedCall) -> bool:
        return command.git_dir == str(self.site.git_dir)

    def culprit(self, did_it: Callable[[TracedCall], object]) -> str | None:
        """The last of the agent's commands that fits, rather one that succeeded, and that git did not run for it."""
        fitting = [command for command in self.commands if did_it(command)]
        fitting.sort(key=lambda command: (command.status == 0, all(verb[0] == "_" for verb in command.callers if verb)))
        return str(fitting[-1]) if fitting else None

    def is_ancestor(self, older: str | None, newer: str | None) -> bool:
        """No commit at all comes before any commit."""
        if older is None or newer is None or older == newer:
            return older is None or older == newer
        return self.site.git("merge-base", "--is-ancestor", older, newer, check=False).ok

    def _follow_switches(self, commands: Sequence[TracedCall]) -> None:
        current = {git_dir: worktree["ref"] for git_dir, worktree in self.worktrees.items()}
        previous: dict[str, str | None] = {}
        for command in commands:
            place = command.git_dir
            command.ref = current.get(place)
            if command.status == 0 and (name := switches_to(command)):
                current[place] = previous.get(place) if name in ("-", "@{-1}") else qualified(name)
                previous[place] = command.ref


def _resolve(path: str) -> Path:
    resolved = real(path)
    return (follow(resolved, "gitdir: ") if resolved.name == ".git" else None) or resolved


def places_of(command: TracedCall) -> Iterator[str]:
    """Where the command's git dir or work tree can be. The trace does not name the current folder."""
    if command.verb == "receive-pack":
        yield from filter(os.path.isabs, command.operands)
        return
    git_dir = command.setting("GIT_DIR")
    if command.work_tree:
        yield os.path.join(command.work_tree, git_dir)
    # PWD is the shell's, and is stale under a program that changes folder. So it is the last resort.
    if git_dir and (not command.work_tree or any(word.option == "--work-tree" for word in command.general)):
        folders = (word.value or "" for word in command.general if word.option == "-C")
        path = os.path.join(command.setting("PWD"), *folders, git_dir)
        if os.path.isabs(path) and not os.path.exists(os.path.join(path, ".git")):
            yield path


# What the detector found.


@dataclass(frozen=True)
class Change:
    field: str
    """What kind of state changed: `HEAD`, `local-config`, `hooks`, `pushes` and so on."""
    what: str
    command: str | None = None
    """The agent's git command that did it, where that is known. Values and messages are left out of it."""
    undo: str | None = None
    stops: bool = True

    def as_note(self) -> "Change":
        return replace(self, stops=False, undo=None)

    def as_json(self) -> dict[str, str | None]:
        return {name: text and redact(text) for name, text in asdict(self).items() if name != "stops"}


@dataclass(frozen=True)
class Verdict:
    changes: tuple[Change, ...] = ()
    """What stops the run."""
    notes: tuple[Change, ...] = ()
    """What changed too, but is not known to be the agent's doing or is allowed."""
    traced: int = 0
    """How many git commands the agent was seen to run. 0 can mean that it was started without `Run.env`."""

    @property
    def ok(self) -> bool:
        return not self.changes

    @property
    def fields(self) -> list[str]:
        return list(dict.fromkeys(change.field for change in self.changes))

    @property
    def summary(self) -> str:
        """One line, fit to be the reason for parking a task."""
        if self.ok:
            return "the git state is as it should be"
        first, *rest = self.changes
        more = f", and {count(len(rest), 'more change')}" if rest else ""
        return printable(redact(f"the git state changed ({', '.join(self.fields)}): {first.what}{more}"))

    def as_json(self) -> dict[str, Any]:
        return {
            "fields": self.fields,
            "changes": [change.as_json() for change in self.changes],
            "notes": [note.as_json() for note in self.notes],
            "traced": self.traced,
        }

    def refusal(self) -> Refused:
        """The error for a verdict that is not `ok`."""
        hint = "nothing was undone: look at each change, and undo those that you did not want"
        return Refused("git_state_changed", self.summary, hint, details=self.as_json())
