"""The hooks' judgement of a whole branch, for CI."""

import re
from dataclasses import dataclass, replace

from gitledger.api import diffs
from gitledger.api.client import LedgerClient
from gitledger.errors import InputError, Refused
from gitledger.forge import batches
from gitledger.format import gates
from gitledger.format.models import MergeFact, Task
from gitledger.format.state import State
from gitledger.git import history
from gitledger.git.merges import merge_commits
from gitledger.git.repository import Repository
from gitledger.hooks.judgement import Judge
from gitledger.hooks.landing import require_none_unapproved, without_landings
from gitledger.text import shorten

_QUEUED = re.compile(r"gh-readonly-queue/.+/pr-(?P<pull>[0-9]{1,9})-[0-9a-f]{40,64}")


@dataclass(frozen=True)
class Checked:
    branch: str
    task_id: str | None
    base: str
    head: str
    paths: list[str]


def check_branch(polaris: LedgerClient, base: str | None, head: str | None, branch: str | None) -> Checked:
    """Raises `Refused` at gate 4, 5 or 7. Who made the commits cannot be known here, and is not judged."""
    repository = polaris.repository
    name = _branch_name(repository, branch, head)
    tip = _commit(repository, "--head", head or "HEAD")
    start = _commit(repository, "--base", base) if base is not None else None
    judge = Judge(polaris.snapshot(), None)
    if queued := _QUEUED.fullmatch(name):
        name = _branch_of_pull(judge.state, int(queued["pull"]))
    start = start or polaris.base_commit()
    if repository.shallow_commits().intersection(history.commits(repository, tip, f"^{start}")):
        message = "this clone is shallow, and its history ends before the branch meets the base"
        raise InputError("shallow_clone", message, "git fetch --unshallow; in GitHub Actions, set fetch-depth: 0")
    if batches.is_batch_branch(judge.state, name):
        return _check_batch(polaris, judge, batches.read(repository, name, tip), start)
    return _check(polaris, judge, name, start, tip)


def _check_batch(polaris: LedgerClient, judge: Judge, batch: batches.BatchBranch, start: str) -> Checked:
    """It must hold nothing but clean merges of tasks' branches, and each is judged as that branch."""
    repository, state = polaris.repository, judge.state
    stray = Refused("not_a_batch", f"{batch.name} holds more than merges of tasks in review", "delete it", gate=5)
    if batch.base is None or not history.is_ancestor(repository, batch.base, start):
        raise stray
    in_review = {each.task: each.branch for each in state.holdings() if each.in_review}
    paths: set[str] = set()
    for member in batch.members:
        merged = merge_commits(repository, member.onto, member.head, state.policy.shared_paths)
        branch = in_review.get(member.task)
        if branch is None or merged.conflicts or merged.tree != member.tree:
            raise stray
        paths.update(_check(polaris, judge, branch, start, member.head).paths)
    return Checked(batch.name, None, start, batch.tip, sorted(paths))


def _check(polaris: LedgerClient, judge: Judge, name: str, start: str, tip: str) -> Checked:
    repository = polaris.repository
    holding = judge.admit(name)
    paths = history.paths_of_branch(repository, start, tip)
    found = judge.trespasses(holding, paths)
    if holding is None:
        require_none_unapproved(judge.snapshot, start, tip)
        found = without_landings(judge.snapshot, found, start, tip)
    judge.require_none(f"the branch {name}", holding, found)
    if holding and paths:
        _require_approval(polaris, judge.state, judge.state.task(holding.task), start, MergeFact(tip, tuple(paths)))
    return Checked(name, holding.task if holding else None, start, tip, sorted(paths))


def _require_approval(polaris: LedgerClient, state: State, task: Task, base: str, fact: MergeFact) -> None:
    """With this check required, the forge's own merge button waits for gate 7 too. It records nothing."""
    diff = diffs.weigh(polaris.session, state.policy, task, fact.head, base)
    gates.diff_is_harmless_or_approved(state, task, replace(fact, diff=diff))


def _branch_of_pull(state: State, number: int) -> str:
    """A merge queue's own branch stands for a pull request. One that is no task's is judged as the base would be."""
    ours = (task.branch for task in state.open_tasks() if task.pr and task.pr.number == number)
    return next(ours, None) or state.policy.base


def _branch_name(repository: Repository, branch: str | None, head: str | None) -> str:
    if branch is None and head in (None, "HEAD"):
        branch = repository.current_branch()
    elif branch is None and repository.commit_of(f"refs/heads/{head}"):
        branch = head
    if not branch:
        raise InputError("no_branch", "there is no branch name to judge", "name it with --branch NAME")
    return branch.removeprefix("refs/heads/")


def _commit(repository: Repository, option: str, revision: str) -> str:
    commit = repository.commit_of(revision)
    if commit is None:
        message = f"{option}: this clone has no commit {shorten(revision)!r}"
        raise InputError("bad_revision", message, "fetch it first; in GitHub Actions, set fetch-depth: 0")
    return commit
