"""Checking the ledger, repairing it, and moving it to the newest format."""

from functools import cache, partial
from typing import TYPE_CHECKING

from gitledger import lazy
from gitledger.api import names
from gitledger.api.issues import issue_tracker
from gitledger.api.queries import history_of
from gitledger.api.session import Session
from gitledger.errors import Refused
from gitledger.format import events, versions
from gitledger.format.events import Merge
from gitledger.format.record import Record, record
from gitledger.git import history
from gitledger.ledger import commits
from gitledger.ledger.replay import Progress
from gitledger.ledger.snapshot import Revision

with lazy.imports():
    from gitledger.forge.branches import Branches
    from gitledger.ledger import repair as repairs
    from gitledger.ledger.audit import audit


if TYPE_CHECKING:
    from gitledger.ledger.repair import SideCommit


@record
class ProblemView(Record):
    commit: str
    code: str
    message: str


@record
class Verification(Record):
    tip: str | None
    checked: int
    """How many commits this call replayed. Without `full`, those that this clone verified before are not counted."""
    problems: list[ProblemView]
    voided: list[str]
    """Invalid commits that a repair has voided."""
    lost: list[str]
    """Commits of a fork's other side that a repair could not carry over."""


@record
class SideCommitView(Record):
    commit: str
    seq: int | None
    type: str | None
    operation: str | None
    tasks: tuple[str, ...]
    now: tuple[str, ...]
    """The ids that those tasks have after the repair."""
    reason: str | None


@record
class Repaired(Record):
    applied: bool
    problems: list[ProblemView]
    restores: str | None
    kept: str | None
    voided: list[SideCommitView]
    carried: list[SideCommitView]
    lost: list[SideCommitView]
    ended_claims: list[str]
    tip: str | None = None
    """What the remote had when the plan was made."""
    upgrades_to: int | None = None
    """The newest format, where repairing a fork upgrades the ledger."""


@record
class Upgraded(Record):
    applied: bool
    """Whether this call moved the ledger on."""
    format: int
    """The format that the ledger has now."""
    previous: int
    newest: int
    gains: list[str]
    """What the formats after `previous` bring."""
    claims: list[str]
    """The claimed tasks. They stay claimed, but only a machine with this release can go on with them."""
    nodes: list[str]
    """The machines that hold those claims."""


def verify(
    session: Session, *, full: bool = False, expect: str | None = None, progress: Progress = iter
) -> Verification:
    """Replay the ledger. `expect` is a tip that was verified before, which the ledger must still contain."""
    found = audit(session.replica, full=full, offline=session.offline, expect=expect, progress=progress)
    return Verification(
        found.tip,
        found.replay.checked if found.replay else 0,
        [ProblemView(*problem) for problem in found.problems],
        [commit for repair in found.repairs for commit in repair.voids],
        [commit for repair in found.repairs for commit in repair.lost],
    )


def repair(
    session: Session,
    *,
    apply: bool = False,
    issue: int | str | None = None,
    progress: Progress = iter,
    agreed: Repaired | None = None,
) -> Repaired:
    """What a repair would do; with `apply`, do it. It is refused unless it still is the `agreed` one."""
    writer, where = session.writer, None if issue is None else names.number(issue)
    plan = repairs.plan(session.replica, audit(session.replica, progress=progress), session.actor)
    if agreed and plan.problems and (agreed.tip, agreed.restores) != (plan.remote_tip, plan.base and plan.base.commit):
        raise Refused("ledger_changed", "the ledger has changed since that plan was shown", "git polaris repair")
    applied = apply and plan.base is not None
    if applied:
        repairs.perform(writer, plan, session.actor, lambda event, state: session.as_person(event, state, where))
    return Repaired(
        applied,
        [ProblemView(*problem) for problem in plan.problems],
        plan.base.commit if plan.base else None,
        plan.repair.kept if plan.repair else None,
        [_side_commit_view(side_commit) for side_commit in plan.voided],
        [_side_commit_view(side_commit) for side_commit in plan.carried],
        [_side_commit_view(side_commit) for side_commit in plan.lost],
        plan.ended_claims,
        plan.remote_tip,
        plan.upgrade.format if plan.upgrade else None,
    )


def upgrade(session: Session, *, apply: bool = True, issue: int | str | None = None) -> Upgraded:
    """Move the ledger to the newest format, as a person. With `apply=False`, only say what that would do."""
    before, newest = session.snapshot().state, versions.NEWEST
    after, applied = before, False
    if apply and before.version < newest:
        where = None if issue is None else names.number(issue, before.policy.repo)
        proposal = session.propose(events.Upgrade(newest))
        answer = session.change(lambda state: session.as_person(proposal, state, where))
        after, applied = answer.revision.state, answer.changed
    holdings = after.holdings()
    return Upgraded(
        applied=applied,
        format=after.version,
        previous=before.version,
        newest=newest,
        gains=[gain for version, gains in versions.GAINS.items() if version > before.version for gain in gains],
        claims=[holding.task for holding in holdings],
        nodes=sorted({holding.claim.node for holding in holdings}),
    )


def follow_remote(session: Session) -> str | None:
    """Give up this clone's ledger for the remote's. Returns the tip that it had, which stays reachable."""
    return repairs.follow(session.writer.replica)


def _side_commit_view(side_commit: "SideCommit") -> SideCommitView:
    event = side_commit.event
    seq, kind, operation = (event.seq, event.type, event.operation) if event else (None, None, None)
    return SideCommitView(
        side_commit.commit, seq, kind, operation, side_commit.tasks, side_commit.renamed, side_commit.why_not
    )


# Checking the evidence that the ledger has recorded against the forge.


def verify_forge(session: Session) -> list[ProblemView]:
    """Each event, oldest first, that the forge does not bear out. Raises `Failed` if the forge cannot be asked."""
    snapshot = session.snapshot()
    policy = snapshot.state.policy
    if policy.forge_traits.keeps_issues:
        forge = issue_tracker(session, policy, "verify --forge")
    else:
        forge = session.forge(policy)
    problems, base = [], cache(partial(_whole_base, session))
    for view in reversed(list(history_of(snapshot))):
        revision = Revision.at(snapshot.tree.reader, view.commit)
        event, state = commits.event_of(revision), revision.state
        objections = forge.objections(event, state)
        # Only git can bear out a merge whose pull request is not on today's forge.
        has_pull = policy.forge_traits.keeps_pulls and state.policy.forge_traits.keeps_pulls
        if isinstance(event.data, Merge) and not has_pull:
            commit = event.data.fact.commit or ""
            if not history.is_ancestor(session.repository, commit, base()):
                objections.append(f"its merge commit {commit[:12]} is not on {policy.base}")
        subject = " ".join(filter(None, [event.type, event.task]))
        problems += [ProblemView(view.commit, "forge_disagrees", f"{subject}: {each}") for each in objections]
    return problems


def _whole_base(session: Session) -> str:
    if session.offline or not session.repository.shallow_commits():
        return session.base_commit()
    return Branches(session.location.arbiter, session.snapshot(fetch=False).state.policy.base).fetch(deepen=True)[0]
