"""What the operations return. Each has the fields of the JSON that the command line prints."""

from collections.abc import Sequence
from typing import Any

from gitledger.advice.fields import values_of
from gitledger.advice.waits import Next as Next
from gitledger.advice.waits import is_long_review, waits_for
from gitledger.format import proof, reverts, risk
from gitledger.format.events import Evidence
from gitledger.format.leases import Leases
from gitledger.format.models import (
    AcceptanceFile,
    Approval,
    Assurance,
    Attachment,
    Basis,
    ChecksFact,
    Hold,
    Holding,
    Impact,
    Note,
    Origin,
    PullRequest,
    Risk,
    Task,
    TaskState,
)
from gitledger.format.record import Record, record
from gitledger.format.state import State

_UNCHECKED = Assurance("unchecked")


@record
class ImpactView(Record):
    risk: Risk
    symbols: int | None
    direct: int | None
    source: str
    basis: Basis
    dependants: tuple[str, ...]
    targets: tuple[str, ...]
    commit: str | None
    note: str | None
    digest: str | None
    """What an approval names."""


@record
class DiffView(Record):
    head: str
    fork: str | None
    impact: ImpactView
    """Its `targets` are the changed definitions."""
    is_approved: bool = False


@record
class ClaimView(Record):
    agent: str
    node: str
    fence: int
    expires_at: str | None
    """`None` in review, when the lease does not run."""
    claimed_at: str
    stale: bool
    lease: str
    """The lease's standing, in words."""


@record
class TaskView(Record):
    id: str
    issue: int | None
    title: str
    description: str
    state: TaskState
    depends_on: tuple[str, ...]
    files: tuple[str, ...]
    impact: ImpactView | None
    claim: ClaimView | None
    branch: str | None
    pr: int | None
    """The pull request's number. The git forge has none: see `pull_request`."""
    merge_commit: str | None
    next: Next | None
    issue_url: str | None
    waiting_on: tuple[str, ...]
    approval: Approval | None
    pull_request: PullRequest | None
    long_review: bool
    reason: str | None
    attachments: tuple[Attachment, ...]
    origin: Origin | None
    created_at: str
    updated_at: str
    priority: int = 2
    needs: tuple[str, ...] = ()
    notes: tuple[Note, ...] = ()
    returns: int = 0
    """How often it was sent back from review."""
    checked: ChecksFact | None = None
    """With a `merge_commit`, `None` says that it landed unchecked, or on a format 1 ledger."""
    diff: DiffView | None = None
    diff_approval: Approval | None = None
    holds: tuple[Hold, ...] = ()
    """Why a person must see its diff. `approve` settles them."""
    acceptance: tuple[AcceptanceFile, ...] = ()
    proof: Assurance = _UNCHECKED
    reverted: str | None = None
    """The commit that took a done task's work off the base again."""
    undoes: str | None = None
    """The task that this one reverts."""


@record
class LockView(Record):
    path: str
    task: str
    agent: str
    node: str
    expires_at: str | None
    stale: bool
    lease: str


@record
class EventView(Record):
    seq: int
    type: str
    task: str | None
    tasks: tuple[str, ...]
    operation: str
    actor: str
    node: str
    time: str
    commit: str
    evidence: tuple[Evidence, ...]
    data: dict[str, Any]
    extra: dict[str, Any] | None = None


@record
class Dispatchable(Record):
    tasks: list[TaskView]
    needs_impact: list[TaskView]
    needs_approval: list[TaskView]
    needs_tags: Sequence[TaskView] = ()
    """Free, but offered only with tags that `has` lacks."""


@record
class Heartbeat(Record):
    tasks: list[TaskView]
    published: bool
    """Whether this beat went to the remote. Otherwise the published renewals were still young."""


def task_view(task: Task, state: State, leases: Leases) -> TaskView:
    pull = task.latest_pull
    return TaskView(
        id=task.id,
        issue=task.issue,
        title=task.title,
        description=task.description,
        state=task.state,
        depends_on=task.depends_on,
        files=task.files,
        impact=_impact_view(task.impact, risk.digest(task)) if task.impact else None,
        diff=_diff_view(task),
        diff_approval=task.diff_approval,
        holds=risk.open_holds(task) if task.pr else (),
        proof=Assurance(proof.level_of(task)),
        claim=_claim_view(task, leases),
        branch=task.branch,
        pr=pull.number if pull else None,
        merge_commit=task.merge_commit,
        checked=task.checked,
        next=waits_for(task, state, leases),
        issue_url=task.issue_url,
        waiting_on=task.waiting_on,
        approval=task.approval,
        pull_request=pull,
        long_review=is_long_review(task, state, leases),
        reason=task.reason,
        attachments=task.attachments,
        acceptance=task.acceptance,
        origin=task.origin,
        created_at=task.created_at,
        updated_at=task.updated_at,
        notes=task.notes,
        returns=task.returned.count if task.returned else 0,
        reverted=reverts.known_reverts(state).get(task.id) if task.state == "done" else None,
        undoes=task.undoes.task if task.undoes else None,
        **values_of(task),
    )


def lock_views(holding: Holding, leases: Leases) -> list[LockView]:
    standing = (leases.expires_at(holding), leases.is_stale(holding), leases.describe(holding))
    return [LockView(path, holding.task, holding.claim.agent, holding.claim.node, *standing) for path in holding.files]


def _diff_view(task: Task) -> DiffView | None:
    if task.diff is None:
        return None
    impact = _impact_view(task.diff.impact, risk.diff_digest(task))
    return DiffView(task.diff.head, task.diff.fork, impact, risk.diff_is_approved(task))


def _impact_view(impact: Impact, digest: str | None) -> ImpactView:
    return ImpactView(
        impact.risk, impact.symbols, impact.direct, impact.source, impact.basis,
        impact.dependants, impact.targets, impact.commit, impact.note, digest,
    )  # fmt: skip


def _claim_view(task: Task, leases: Leases) -> ClaimView | None:
    if task.claim is None:
        return None
    claim, holding = task.claim, Holding(task.id, task.claim, in_review=task.pr is not None)
    return ClaimView(
        claim.agent, claim.node, claim.fence, leases.expires_at(holding), claim.claimed_at,
        leases.is_stale(holding), leases.describe(holding),
    )  # fmt: skip
