"""Weighing a task's finished diff, for gates 6 and 7 and for the person who approves it."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from gitledger import lazy
from gitledger.api import shown
from gitledger.api.session import Session
from gitledger.errors import Refused
from gitledger.format import events, gates, proof, risk
from gitledger.format.models import Assurance, Diff, Hold, Impact, MergeFact, Task
from gitledger.format.policy import Policy
from gitledger.format.state import State
from gitledger.git import history

with lazy.imports():
    from gitledger.api import acceptance, readings
    from gitledger.api.report import last_run_of
    from gitledger.forge import branches
    from gitledger.forge.diffs import ChangeFinder
    from gitledger.forge.inverse import inverse
    from gitledger.impact.diff import analyse_diff
    from gitledger.ledger import kept_refs


if TYPE_CHECKING:
    from gitledger.advice.summaries import RunSummary
    from gitledger.forge.diffs import Change
    from gitledger.impact.diff import DiffImpact


@dataclass(frozen=True)
class TaskDiff:
    """The diff that is on record for a task, or its work so far."""

    task_id: str
    digest: str | None
    """What an approval names. `None` for work that has not been to review."""
    needs_approval: bool
    impact: "DiffImpact"
    patch: str
    holds: tuple[Hold, ...]
    """Also those that a person has settled."""
    proof: Assurance
    last_run: "RunSummary | None" = None


def diff(session: Session, task: str) -> TaskDiff:
    """What `approve` would approve: the recorded diff, the definitions that it changes and who uses them.

    For a task that is parked or was given back, it is the work so far, which no gate has seen.
    """
    snapshot = session.snapshot()
    state = snapshot.state
    found, finder = session.find(state, task), _finder(session, state.policy)
    base, head = _tips(session, finder, found)
    last_run = last_run_of(snapshot, found)
    work = _work_so_far(session, finder, found, base, head)
    if work and work.fork and not (found.diff and found.diff.tip == work.tip):
        impact, patch = _shown(session, state.policy, base, work.fork, work.tip)
        return TaskDiff(found.id, None, False, impact, patch, (), Assurance("unchecked"), last_run)
    if found.diff is None:
        message = f"the remote has no work on {found.id}, and no diff of it is on record"
        if found.claim:
            message = f"no diff of {found.id} is on record; gate 6 records one"
        raise Refused("no_diff", message, f"git polaris status {found.id}", gate=6)
    fork, tip = found.diff.fork, found.diff.tip
    if fork is None or not finder.branches.obtain(tip):
        raise Refused("no_diff", f"the remote no longer has the diff of {found.id}", f"git polaris status {found.id}")
    impact, patch = _shown(session, state.policy, base, fork, tip)
    digest = risk.diff_digest(found)
    shown.note(session, found, digest)
    holds, level = risk.comment_holds(found) + risk.holds_of(found.diff), Assurance(proof.level_of(found))
    return TaskDiff(found.id, digest, risk.is_held(found), impact, patch, holds, level, last_run)


def _tips(session: Session, finder: "ChangeFinder", task: Task) -> tuple[str, str | None]:
    """Of the base and of the task's branch; offline, as last seen."""
    if not session.offline:
        return finder.branches.fetch(task.branch)
    return session.base_commit(), task.branch and session.repository.commit_of(f"{branches.COPIES}/{task.branch}")


def _work_so_far(session: Session, finder: "ChangeFinder", task: Task, base: str, head: str | None) -> "Change | None":
    """What the next run would go on from: the newest snapshot on top of the branch, or else the branch."""
    if task.claim or task.state in ("merged", "done"):
        return None
    repository, location = session.repository, session.location
    if not session.offline:
        kept_refs.fetch(location, task.id)
    commits = repository.refs(f"{kept_refs.local_prefix(location, task.id)}-*").values()
    snapshots = [kept_refs.read(repository, commit) for commit in commits]
    if work := kept_refs.newest(repository, snapshots, task, head):
        head = work.commit
    if head is None:
        return None
    if not session.offline and finder.branches.is_cut_short(base, head):
        finder.branches.fetch(deepen=True)
    change = finder.waiting(base, head)
    return change if change and change.fork != change.tip else None


def _shown(session: Session, policy: Policy, base: str, fork: str, tip: str) -> tuple["DiffImpact", str]:
    finder = _finder(session, policy)
    change = finder.waiting(base, tip)
    before, after = finder.result(change) if change and change.fork != tip else (fork, tip)
    impact = replace(analyse_diff(session.repository, before, after, policy), base=fork, head=tip)
    # With `--text`, the branch's own attributes cannot hide source from the approver as binary.
    options = ("--patch", "--find-renames", "--text", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none")
    return impact, session.repository.run("diff-tree", *options, fork, tip).stdout.decode("utf-8", "replace")


class Read(NamedTuple):
    """A diff whose impact has yet to be analysed, and the commits before and after its landing."""

    diff: Diff
    before: str
    after: str


def read(
    session: Session,
    policy: Policy,
    task: Task,
    head: str,
    base: str | None = None,
    merge: MergeFact | None = None,
    *,
    known: Diff | None = None,
) -> Read | None:
    """What `head` would bring to the base, or what `merge` did bring. `None` if git cannot show it.

    What runs have shown of the same change is carried over, from `known` or else from the record.
    """
    finder, repository = _finder(session, policy), session.repository
    base = base or finder.branches.fetch(task.branch)[0]
    change = finder.landed(task, merge) if merge and merge.commit else finder.waiting(base, head)
    if change is None or change.fork == change.tip:
        return None
    before, after = finder.result(change)
    tests = acceptance.on_base(session, task, before)
    reading = readings.read(repository, tests.judge if tests else before, after)
    name = finder.name(change, head, task.diff)
    same = [known] if known and finder.name(change, head, known) == known.change else []
    if task.diff and task.diff.change == name:
        same.append(task.diff)
    judge = readings.judge_digest(repository, before, reading, task.acceptance)
    trials = [each.trial for each in same if each.trial and each.judge == judge]
    found = Diff(
        head,
        change.tip,
        change.fork,
        name,
        Impact("UNKNOWN", "auto"),
        findings=readings.as_holds([*reading.changed_assertions, *reading.findings]),
        judge=judge,
        trial=trials[0] if trials else None,
        passed=any(each.passed for each in same),
        acceptance=acceptance.found_in(repository, after, task),
        is_inverse=_is_inverse(session, policy, task, before, after),
    )
    return Read(found, before, after)


def _is_inverse(session: Session, policy: Policy, task: Task, before: str, after: str) -> bool:
    repository = session.repository
    if task.undoes is None or not repository.commit_of(task.undoes.start):
        return False
    original = session.snapshot(fetch=False).state.task(task.undoes.task)
    due = inverse(repository, original, task.undoes.start, before, policy.shared_paths)
    return not due.conflicts and not history.paths_between(repository, due.tree, after)


def weigh(
    session: Session,
    policy: Policy,
    task: Task,
    head: str,
    base: str | None = None,
    merge: MergeFact | None = None,
    *,
    known: Diff | None = None,
) -> Diff:
    """As `read`, with the impact."""
    found = read(session, policy, task, head, base, merge, known=known)
    if found is None:
        if task.diff and task.diff.head == head:
            return task.diff
        unseen = Impact("UNKNOWN", "auto", commit=head, note="git cannot show what it changes")
        return Diff(head, head, None, head[:32], unseen)
    impact = analyse_diff(session.repository, found.before, found.after, policy).recorded()
    return replace(found.diff, impact=replace(impact, commit=found.diff.tip))


def weighed(session: Session, state: State, task: Task, fact: MergeFact) -> MergeFact:
    """The fact with its diff, as gate 7 wants it."""
    if not fact.paths and fact.commit is None:
        return replace(fact, diff=task.diff)
    return recorded(session, state, task, replace(fact, diff=weigh(session, state.policy, task, fact.head, None, fact)))


def recorded(session: Session, state: State, task: Task, fact: MergeFact) -> MergeFact:
    """The same fact. The ledger is told if its diff changes what a person must see, or what runs have shown of it."""
    after = gates.with_weighed_diff(state, task, fact, gate=7)
    is_for_a_person = risk.diff_wants_approval(after) or risk.diff_wants_approval(task)
    waits_differently = is_for_a_person and risk.waits_differently(task, after)
    if after.diff and (waits_differently or _has_other_proof(task.diff, after.diff)):
        follows = task.diff.change if task.diff else None
        session.writer.submit([session.propose(events.RecordDiff(after.diff, follows), task)])
    return fact


def _has_other_proof(old: Diff | None, new: Diff) -> bool:
    if old and old.change == new.change:
        return (old.judge, old.trial, old.passed) != (new.judge, new.trial, new.passed)
    return bool(new.judge or new.trial or new.passed or (old and old.passed))


def _finder(session: Session, policy: Policy) -> "ChangeFinder":
    return ChangeFinder(branches.Branches(session.location.arbiter, policy.base), policy.shared_paths)
