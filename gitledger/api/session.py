"""What every operation stands on: the repository, the ledger, the forge, and who is asking."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from gitledger import lazy
from gitledger.api import names
from gitledger.api.names import PathResolver, Paths
from gitledger.api.views import TaskView, task_view
from gitledger.errors import Failed, InputError, Refused
from gitledger.format import authority, risk, versions
from gitledger.format.events import Action, Event, propose
from gitledger.format.extra import Extra
from gitledger.format.models import Actor, Impact, Task
from gitledger.format.policy import Policy
from gitledger.format.state import State
from gitledger.git.repository import Repository
from gitledger.ledger.identity import identify
from gitledger.ledger.location import LedgerLocation
from gitledger.ledger.replica import Replica
from gitledger.ledger.snapshot import Snapshot
from gitledger.text import shorten
from gitledger.tickets.store import Tickets

with lazy.imports():
    from gitledger.forge.branches import Branches
    from gitledger.forge.registry import forge_for
    from gitledger.impact.analysis import analyse
    from gitledger.leaks import sources
    from gitledger.leaks.events import masked
    from gitledger.ledger import signatures
    from gitledger.ledger.writer import Writer


if TYPE_CHECKING:
    from gitledger.forge.interface import Forge
    from gitledger.ledger.writer import Answer

# Refusals that say only that the proposal was built on old state.
_OUTDATED = ("impact_outdated", "claim_changed", "policy_changed", "proof_needed", "acceptance_outdated")


class Session:
    def __init__(
        self, repository: Repository, *, agent: str | None, node: str | None, fence: int | None, key: str | None
    ) -> None:
        self.repository = repository
        self.identity = identify(self.repository, agent, node, fence)
        self._key = key
        self.location = LedgerLocation(self.repository)
        self.replica = Replica(self.location)
        self.tickets = Tickets(self.location.home / "tickets")
        self.extra_for: Callable[[Action], Extra | None] = lambda action: None
        """What rides on this session's events, in their open map."""
        self.run_folder: Path | None = None
        """Set while a runner answers a call from that run's checkout."""

    @property
    def offline(self) -> bool:
        return self.repository.offline

    def snapshot(self, *, fetch: bool = True) -> Snapshot:
        """The whole ledger, for several reads of one state. Without `fetch`, the last known one will do."""
        known = self.replica.known() if self.offline or not fetch else None
        if known is None and self.offline:
            hint = "run it once without --offline, or git polaris init"
            raise Failed("no_ledger", "this clone has not seen a ledger yet", hint)
        return known or self.replica.refresh()

    def require_newest_format(self) -> None:
        """Call it before an effect outside the ledger, such as a push or an agent's start, that a write must follow."""
        try:
            versions.require_newest(self.snapshot(fetch=False).state.version)
        except versions.OlderFormat:
            versions.require_newest(self.snapshot().state.version)

    def base_commit(self) -> str:
        """The tip of the base branch on the arbiter; offline, as last seen."""
        branches = Branches(self.location.arbiter, self.snapshot(fetch=False).state.policy.base)
        commit = branches.last_seen_base() if self.offline else branches.fetch()[0]
        if commit is None:
            raise Failed("base_missing", f"this clone has not seen {branches.base}", "run it once without --offline")
        return commit

    @cached_property
    def writer(self) -> "Writer":
        if self.offline:
            raise InputError("offline", "a change needs the remote, which decides it", "run it without --offline")
        return Writer(self.replica, self.tickets)

    @property
    def actor(self) -> Actor:
        return Actor(self.identity.agent, self.identity.node, self.location.clone)

    def forge(self, policy: Policy) -> "Forge":
        if policy.forge_traits.keeps_issues:
            self.learn_secrets()
        return forge_for(policy, self.location.arbiter, self.tickets)

    def learn_secrets(self) -> None:
        """From now on, the values in this clone's copied files and granted variables are masked."""
        base = None
        if last := self.replica.last_read():
            base = Branches(self.location.arbiter, last.state.policy.base).last_seen_base()
        sources.learn(self.repository, base)

    def find(self, state: State, typed: str | int) -> Task:
        """A task by its id, or by its issue."""
        if name := names.as_task_id(typed):
            return state.task(name)
        number = names.as_number(typed, state.policy.repo)
        names.refuse_ambiguous(state, typed)
        task = state.task_of_issue(number) if number else None
        if task is None:
            raise state.no_such_task(shorten(str(typed)))
        return task

    def resolve_paths(self, typed: Paths) -> tuple[str, ...]:
        return PathResolver(self.repository).locks(typed)

    def change(
        self,
        build: Callable[[State], Event[Action]],
        *,
        may_repeat: bool = False,
        has: Sequence[str] = (),
        branches: Mapping[str, str] | None = None,
    ) -> "Answer":
        """Submit a proposal built on the last known state; if that state proves too old, on a fresh one."""
        submit = partial(self.writer.submit, may_repeat=may_repeat, has=has, branches=branches)
        known = self.replica.known()
        try:
            proposal = build(known.state) if known else None
        except (Refused, InputError):
            proposal = None
        for _ in range(5):
            if proposal:
                try:
                    return submit([proposal])
                except Refused as refusal:
                    if refusal.code not in _OUTDATED:
                        raise
            proposal = build(self.replica.refresh().state)
        assert proposal
        return submit([proposal])

    def change_task(self, typed: str | int, build: Callable[[State, Task], Event[Action]]) -> TaskView:
        return self.views(self.change(lambda state: build(state, self.find(state, typed))))[0]

    def views(self, answer: "Answer") -> list[TaskView]:
        state = answer.revision.state
        leases = self.snapshot(fetch=False).leases(time.time(), state)
        return [task_view(state.task(name), state, leases) for name in answer.tasks]

    def propose(self, action: Action, task: Task | None = None) -> Event[Action]:
        return self._proposal(action, self.actor, task)

    def as_holder(self, task: Task, action: Callable[[int | None], Action]) -> Event[Action]:
        """A proposal in the name of the task's holder, as far as we can speak for it."""
        actor, fence = self._credentials(task)
        return self._proposal(action(fence), actor, task)

    def _proposal(self, action: Action, actor: Actor, task: Task | None) -> Event[Action]:
        """It is masked here, before a person signs it and before a ticket stores it."""
        return masked(propose(action, actor, task.id if task else None, self.extra_for(action)), self.learn_secrets)

    def _credentials(self, task: Task) -> tuple[Actor, int | None]:
        ours = [claim for claim in (task.claim, task.last_claim and task.last_claim.claim) if claim]
        claim = next((claim for claim in ours if claim.clone == self.location.clone), None)
        agent, fence = self.identity.speaking_for(claim, self.location.clone)
        node = claim.node if claim and (claim.agent, claim.fence) == (agent, fence) else self.identity.node
        return Actor(agent, node, self.location.clone), fence

    def require_holder(self, state: State, task: Task) -> None:
        actor, fence = self._credentials(task)
        authority.holder(task, actor.agent, fence, state.policy)

    def as_person(self, event: Event[Action], state: State, issue: int | None = None) -> Event[Action]:
        """Add the proof that policy asks of a person."""
        policy, action = state.policy, event.data
        if not authority.needs_person(action):
            return event
        # Nobody is asked to sign or confirm what could not be written.
        authority.require_writable(state, action)
        if not policy.approvers:
            if self.identity.runs_as_agent:
                message = f"only a person may do this ({action.name}), and this process runs as an agent"
                raise Refused("agent_not_allowed", message, "ask a person to run it", gate=authority.gate_of(action))
            return event
        if key := self._signing_key(policy):
            signed = replace(event, proof=signatures.sign(authority.statement(state.format.ledger, event), key))
            if self._key or not policy.approver_logins or (signed.proof and signed.proof.by in policy.approver_keys):
                authority.check_proof(signed, policy)
                return signed
        if not policy.forge_traits.checks_logins or not policy.approver_logins:
            raise authority.proof_refusal(action, "no key was given")
        issue = issue or (state.task(event.task).issue if event.task else None)
        digest = authority.statement_digest(state.format.ledger, event)
        proof = self.forge(policy).confirmation(issue, digest) if issue else None
        if proof is None:
            where = f"issue #{issue}, then run this again" if issue else "an issue, then run this again with --issue N"
            hint = f"have an approver comment '/polaris approve {digest}' on {where}"
            raise authority.proof_refusal(action, "none has confirmed it", hint)
        return replace(event, proof=proof)

    def _signing_key(self, policy: Policy) -> str | None:
        # An agent on an approver's machine must not sign with the key that it happens to find there.
        if self._key or self.identity.runs_as_agent or not policy.approver_keys:
            return self._key
        config = self.repository.config
        return config("polaris.signingkey") or (config("user.signingkey") if config("gpg.format") == "ssh" else None)

    def analyse(self, policy: Policy, locks: Sequence[str], symbols: Sequence[str]) -> Impact:
        return analyse(self.repository, self.base_commit(), locks, symbols, policy)

    def impact_with(self, state: State, task: Task, files: tuple[str, ...]) -> Impact | None:
        """A computed impact is computed anew when the task's paths widen."""
        if task.impact is None or not risk.is_computed(task) or risk.all_within(files, task.files):
            return None
        if risk.widens_freely(task, state.policy):
            return None
        return self.analyse(state.policy, files, task.impact.targets)
