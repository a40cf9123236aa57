"""Weighing a task's finished diff, for gates 6 and 7 and for the person who approves it."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from gitledger import lazy
from gitledger.api import shown
from gitledger.api.session import Session
from gitledger.errors import Refused
from gitledger.format import events, gates, risk
from gitledger.format.models import Diff, Impact, MergeFact, Task
from gitledger.format.policy import Policy
from gitledger.format.state import State

with lazy.imports():
    from gitledger.forge.branches import Branches
    from gitledger.forge.diffs import ChangeFinder
    from gitledger.impact.diff import analyse_diff


if TYPE_CHECKING:
    from gitledger.impact.diff import DiffImpact


@dataclass(frozen=True)
class TaskDiff:
    """The diff that is on record for a task."""

    task_id: str
    digest: str
    """What an approval names."""
    needs_approval: bool
    impact: "DiffImpact"
    patch: str


def diff(session: Session, task: str) -> TaskDiff:
    """What `approve` would approve: the recorded diff, the definitions that it changes and who uses them."""
    state = session.snapshot().state
    found, finder = session.find(state, task), _finder(session, state.policy)
    if found.diff is None:
        message = f"no diff of {found.id} is on record; gate 6 records one"
        raise Refused("no_diff", message, f"git polaris status {found.id}", gate=6)
    base, fork, tip = session.base_commit(), found.diff.fork, found.diff.tip
    if found.branch and not session.offline:
        finder.branches.fetch(found.branch)
    if fork is None or not finder.branches.obtain(tip):
        raise Refused("no_diff", f"the remote no longer has the diff of {found.id}", f"git polaris status {found.id}")
    change = finder.waiting(base, tip)
    before, after = finder.result(change) if change and change.fork != tip else (fork, tip)
    impact = replace(analyse_diff(session.repository, before, after, state.policy), base=fork, head=tip)
    # With `--text`, the branch's own attributes cannot hide source from the approver as binary.
    options = ("--patch", "--find-renames", "--text", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none")
    patch = session.repository.run("diff-tree", *options, fork, tip).stdout.decode("utf-8", "replace")
    shown.note(session, found, risk.diff_digest(found))
    return TaskDiff(found.id, risk.diff_digest(found), risk.diff_wants_approval(found), impact, patch)


def weigh(
    session: Session, policy: Policy, task: Task, head: str, base: str | None = None, merge: MergeFact | None = None
) -> Diff:
    """What `head` would bring to the base, or what `merge` did bring."""
    finder = _finder(session, policy)
    base = base or finder.branches.fetch(task.branch)[0]
    change = finder.landed(task, merge) if merge and merge.commit else finder.waiting(base, head)
    if change is None or change.fork == change.tip:
        if task.diff and task.diff.head == head:
            return task.diff
        unseen = Impact("UNKNOWN", "auto", commit=head, note="git cannot show what it changes")
        return Diff(head, head, None, head[:32], unseen)
    impact = analyse_diff(session.repository, *finder.result(change), policy).recorded()
    name = finder.name(change, head, task.diff)
    return Diff(head, change.tip, change.fork, name, replace(impact, commit=change.tip))


def weighed(session: Session, state: State, task: Task, fact: MergeFact) -> MergeFact:
    """The fact with its diff, as gate 7 wants it."""
    if not fact.paths and fact.commit is None:
        return replace(fact, diff=task.diff)
    return recorded(session, state, task, replace(fact, diff=weigh(session, state.policy, task, fact.head, None, fact)))


def recorded(session: Session, state: State, task: Task, fact: MergeFact) -> MergeFact:
    """The same fact. If its diff changes what a person must see, the ledger is told, so that every machine says so."""
    after = gates.with_weighed_diff(state, task, fact, gate=7)
    is_for_a_person = risk.diff_wants_approval(after) or risk.diff_wants_approval(task)
    if after.diff and is_for_a_person and risk.waits_differently(task, after):
        follows = task.diff.change if task.diff else None
        session.writer.submit([session.propose(events.RecordDiff(after.diff, follows), task)])
    return fact


def _finder(session: Session, policy: Policy) -> "ChangeFinder":
    return ChangeFinder(Branches(session.location.arbiter, policy.base), policy.shared_paths)
