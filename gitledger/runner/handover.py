"""Where a run starts: on the task's branch, with what the last run in this clone left unfinished."""

import contextlib
from pathlib import Path
from typing import NamedTuple

from gitledger.errors import PolarisError
from gitledger.format.models import Task
from gitledger.git import history
from gitledger.git.repository import Repository
from gitledger.runner.records import Run, RunStore
from gitledger.runner.worktree import Worktree

# Such a run's edits stay where they are, for a person to look at.
_SUSPECT = ("git_state_changed", "agent_failed", "timed_out")
_NOT_THE_WORKS_FAULT = ("commit_message_refused", "hook_cannot_run")
_AFTER_THE_TURN = ("vetting", "checks", "commit", "push", "reviewer", "update", "pull request")


class Start(NamedTuple):
    commit: str
    patch: bytes = b""
    """Uncommitted edits."""
    paths: frozenset[str] = frozenset()
    is_finished: bool = False
    """The agent has had its turn. It needs another only if its work meets an objection."""
    snapshot: str | None = None
    """The work that was kept while the task waited for paths. `commit` is its parent."""


def starting_point(clone: Repository, records: RunStore, run: Run, base: str, pushed: str | None, task: Task) -> Start:
    """What is pushed always counts. Unpushed work counts where it goes on from that."""
    local = clone.commit_of(f"refs/heads/{run.branch}")
    tip = local if local and _goes_on_from(clone, local, pushed) else pushed
    earlier = [each for each in records.all() if (each.task, each.branch) == (run.task, run.branch) and each.head]
    if (kept := task.kept) and kept.commit and (parent := clone.commit_of(f"{kept.commit}^1")):
        has_newer = any(each.worktree and (each.fence or 0) > kept.fence for each in earlier[-1:])
        if not has_newer and _goes_on_from(clone, parent, tip):
            return Start(parent, is_finished=True, snapshot=kept.commit)
    if earlier and (last := earlier[-1]).worktree and last.code not in _SUSPECT and last.state != "running":
        with contextlib.suppress(PolarisError, OSError):
            if (left := _left_by(last, clone, base)) and _goes_on_from(clone, left.commit, tip):
                is_sound = not last.parks or last.code in _NOT_THE_WORKS_FAULT
                return left._replace(is_finished=last.step in _AFTER_THE_TURN and is_sound)
    # Format 1 has no note for what a landing's check printed, so the agent gets that from the run's own check.
    was_returned = bool(earlier) and (earlier[-1].step, earlier[-1].code) == ("merge", "check_failed")
    awaits_review = bool(earlier) and earlier[-1].awaits_review and earlier[-1].head == tip
    return Start(tip or base, is_finished=awaits_review or (was_returned and not task.notes))


def _goes_on_from(clone: Repository, commit: str, earlier: str | None) -> bool:
    return earlier is None or history.is_ancestor(clone, earlier, commit)


def _left_by(run: Run, clone: Repository, base: str) -> Start | None:
    path = Path(str(run.worktree)).resolve()
    worktree = Worktree(Repository(path))
    if worktree.repository.git_dir != path / ".git":
        return None
    # It may have been killed between following the base and noting that it had.
    head = worktree.head if history.is_ancestor(clone, worktree.head, base) else str(run.head)
    worktree.send(head, clone)
    if worktree.is_merging:
        return Start(head)
    worktree.stage()
    return Start(head, worktree.patch(head), frozenset(worktree.staged_since(head)))
