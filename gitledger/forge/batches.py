"""A batch on a hosted forge: one branch that merges several tasks onto the base, so that CI runs once for them all.

The branch itself says what is in it. So any machine can finish a batch that another began.
"""

import re
import secrets
from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

from gitledger.forge.branches import COPIES, Branches
from gitledger.format.models import Task
from gitledger.format.state import State
from gitledger.git import history
from gitledger.git.repository import Repository, commit_tree

MOST_TASKS = 40
_BATCH = re.compile(r"^Polaris-Batch: (\S+)$", re.MULTILINE)
_TASK = re.compile(r"^Polaris-Task: (\S+)$", re.MULTILINE)


class Member(NamedTuple):
    """One task's merge commit in a batch."""

    task: str
    head: str
    onto: str
    commit: str
    tree: str


class BatchBranch(NamedTuple):
    name: str
    tip: str
    members: tuple[Member, ...]
    """Empty if someone has pushed other commits to it."""

    @property
    def base(self) -> str | None:
        return self.members[0].onto if self.members else None

    @property
    def tasks(self) -> list[str]:
        return [member.task for member in self.members]


class BatchPull(NamedTuple):
    number: int
    state: Literal["open", "merged", "withdrawn", "closed"]
    """We withdraw one. A person closes one."""


class Obstacle(NamedTuple):
    why: str
    remedy: str


class BatchPulls(Protocol):
    """The pull requests of batches. Each change raises `Refused` if the forge's rules forbid it."""

    def obstacle(self) -> Obstacle | None:
        """Why tasks must land one at a time, as far as the repository's settings show."""

    def has_queue(self) -> bool:
        """A merge queue makes its own batches."""

    def find(self, batch: BatchBranch) -> BatchPull | None: ...

    def open(self, batch: BatchBranch, tasks: Sequence[Task]) -> int: ...

    def merge(self, batch: BatchBranch, number: int, trailers: str) -> None:
        """Keep its commits as they are. Having returned proves nothing: look at the base."""

    def withdraw(self, number: int, why: str) -> None: ...


def is_batch_branch(state: State, name: str) -> bool:
    return re.fullmatch(rf"{re.escape(_prefix(state))}[0-9a-f]{{8}}", name) is not None


def on_the_remote(branches: Branches, state: State) -> tuple[str, list[BatchBranch]]:
    """The base's tip, and this ledger's batches."""
    # A fetch of a name brings every branch that begins with it.
    base, _ = branches.fetch_all([_prefix(state)])
    copies = branches.repository.refs(f"{COPIES}/{_prefix(state)}*")
    tips = {ref.removeprefix(f"{COPIES}/"): tip for ref, tip in copies.items()}
    return base, [read(branches.repository, name, tip) for name, tip in tips.items() if is_batch_branch(state, name)]


def build(repository: Repository, state: State, chain: Sequence[str], author: str) -> tuple[str, str]:
    """A new branch's name and tip. Its commits are those of the chain, made again with a trailer that names it."""
    name = _prefix(state) + secrets.token_hex(4)
    tip = f"{chain[0]}^1"
    for commit in chain:
        message = history.messages(repository, "-1", commit)[commit].strip()
        parents = [tip, f"{commit}^2"]
        tip = commit_tree(repository, f"{commit}^{{tree}}", parents, f"{message}\nPolaris-Batch: {name}\n", author)
    return name, tip


def read(repository: Repository, name: str, tip: str) -> BatchBranch:
    """Anyone may have pushed the branch, so this is only what it claims to be."""
    options = ("--first-parent", f"--max-count={MOST_TASKS}", "--no-commit-header", "--format=%H %T %P%n%B%x00")
    members: list[Member] = []
    for entry in repository.run("rev-list", *options, tip, "--").text.split("\0")[:-1]:
        ids, _, message = entry.strip().partition("\n")
        commit, tree, *parents = ids.split()
        task = _TASK.search(message)
        if len(parents) != 2 or task is None or name not in _BATCH.findall(message):
            break
        members.insert(0, Member(task[1], parents[1], parents[0], commit, tree))
    return BatchBranch(name, tip, tuple(members))


def commit_that_merged(repository: Repository, base: str, head: str) -> str | None:
    """The commit of a batch that brought the head onto the base. The forge knows only the batch's own merge."""
    if not repository.commit_of(head):
        return None
    options = ("--merges", "--parents", "--reverse", "--ancestry-path", "--grep=^Polaris-Batch: ")
    for line in repository.run("rev-list", *options, f"{head}..{base}", "--").text.splitlines():
        commit, _, *merged = line.split()
        if merged == [head]:
            return commit
    return None


def branch_named_by(repository: Repository, commit: str) -> str | None:
    """The batch that this commit was made for."""
    found = _BATCH.search(history.messages(repository, "-1", commit)[commit])
    return found[1] if found else None


def _prefix(state: State) -> str:
    return f"polaris-batch-{state.format.ledger[:8]}-"
