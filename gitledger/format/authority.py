"""Who may do what: the holder of a claim, and the people whom policy lists."""

import hashlib

from gitledger.errors import Refused
from gitledger.format import codec, gates, unicode, versions
from gitledger.format.events import Abandon, Action, Approve, ApproveDiff, Barrier, Event, Repair, Upgrade
from gitledger.format.models import AGAINST_THE_HOLDER, Basis, Claim, Task
from gitledger.format.policy import Policy
from gitledger.format.state import State
from gitledger.wording import refusals


def holder(task: Task, agent: str, fence: int | None, policy: Policy) -> Claim:
    """The task's claim, if this agent and this fence hold it."""
    claim, last = task.claim, task.last_claim
    if claim and (claim.agent, claim.fence) == (agent, fence):
        return claim
    by_name = fence is None and not (claim and claim.agent == agent)
    was_holder = last and (last.claim.fence == fence or (by_name and last.claim.agent == agent))
    details = {"holder": claim and {"task": task.id, "agent": claim.agent, "node": claim.node}}
    if last and was_holder and (claim or last.how in AGAINST_THE_HOLDER):
        raise Refused("claim_lost", *refusals.claim_ended(task, last), gate=4, details=details)
    if claim is None:
        gates.is_unmerged(task)
        gates.has_reached(task, 5, policy)
    if claim and claim.agent == agent and fence is None:
        raise Refused("not_holder", *refusals.held_in_another_clone(task), gate=4, details=details)
    if claim and claim.agent == agent:
        raise Refused("claim_lost", *refusals.wrong_fence(task, fence), gate=4, details=details)
    raise Refused("not_holder", *refusals.held_by_another(task, agent), gate=4, details=details)


def require_writable(state: State, action: Action) -> None:
    """An older ledger takes its upgrade, and the events that mend it or settle tickets so that it can get there."""
    if not isinstance(action, Upgrade | Repair | Barrier | Abandon):
        versions.require_newest(state.version)


def needs_person(action: Action) -> bool:
    person = action.traits.person
    return person is not None and person.when(action)


def gate_of(action: Action) -> int | None:
    """The gate that a person's word opens."""
    person = action.traits.person
    return person.gate if person else None


def check_proof(event: Event[Action], policy: Policy) -> None:
    """That the proof names a listed person. The ledger checks an SSH signature's bytes, and the forge a comment."""
    proof = event.proof
    if proof is None and not (policy.approvers and needs_person(event.data)):
        return
    if proof and proof.kind == "ssh" and proof.by in policy.approver_keys:
        return
    logins = policy.approver_logins if policy.forge_traits.checks_logins else ()
    if proof and proof.kind == "forge" and unicode.ascii_lower(proof.by) in logins:
        return
    raise proof_refusal(event.data, "it has no proof" if proof is None else "its proof is by someone else")


def proof_refusal(action: Action, why: str, hint: str | None = None) -> Refused:
    return Refused("proof_needed", *refusals.proof_needed(action.name, why, hint), gate=gate_of(action))


def person(event: Event[Action], policy: Policy) -> str:
    """Who stands behind the event: the owner of its proof, else whoever says that they do."""
    if event.proof is None:
        return event.actor.agent
    return policy.approver_keys[event.proof.by] if event.proof.kind == "ssh" else f"@{event.proof.by}"


def basis_of(event: Event[Action]) -> Basis:
    return "verified" if event.proof else "asserted"


def statement(ledger: str, event: Event[Action]) -> bytes:
    """What a person signs. A digest, fence, head or revision in the data keeps it from being used again."""
    return codec.canonical({"ledger": ledger, "type": event.type, "task": event.task, "data": event.data})


def statement_digest(ledger: str, event: Event[Action]) -> str:
    """What a person names in a comment on the forge, in place of a signature."""
    if isinstance(event.data, Approve | ApproveDiff):
        return event.data.digest
    return hashlib.sha256(statement(ledger, event)).hexdigest()[:16]
