"""Merging tasks onto the base, one after another, in commits that no ref names yet."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from gitledger.api import diffs
from gitledger.api.session import Session
from gitledger.errors import Refused
from gitledger.forge import chain
from gitledger.forge.branches import Branches
from gitledger.forge.merged import MergeFinder
from gitledger.format import fleet, gates, proof, risk
from gitledger.format.models import Diff, MergeFact, Task
from gitledger.format.state import State
from gitledger.git import submodules
from gitledger.judge import markers
from gitledger.ledger.snapshot import Snapshot
from gitledger.wording import refusals

CheckedBy = Literal["us", "the forge", "nothing"]
TRIAL_DUE = "trial_due"


def require_may_land(snapshot: Snapshot, task: Task, head: MergeFact) -> None:
    fleet.require_running(snapshot.state, gate=7)
    if head.commit is None and not head.paths and head.note:
        raise Refused("not_merged", *refusals.not_merged(task, head, snapshot.state.policy), gate=7)
    gates.head_may_land(snapshot.state, task, head, snapshot.leases(time.time()))


class Link(NamedTuple):
    """One task's commit in a chain."""

    task: Task
    """With the level of proof that it has once the chain has passed."""
    commit: str
    fact: MergeFact
    """What gate 7 will find once the commit is on the base."""


class Chains:
    """The base and the tasks' branches as one fetch found them. Nothing is merged or proven twice."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._facts: dict[tuple[str, str, str], MergeFact] = {}
        self._commits: dict[tuple[object, ...], str] = {}
        self._diffs: dict[tuple[object, ...], Diff] = {}
        self.base = ""

    def forget(self) -> None:
        """A worker would otherwise keep them for as long as it runs."""
        self._facts.clear()
        self._commits.clear()
        self._diffs.clear()

    def fetch(self, state: State, tasks: Sequence[Task]) -> None:
        self._state = state
        self._branches = Branches(self._session.location.arbiter, state.policy.base)
        self.base, self._heads = self._branches.fetch_all([task.branch for task in tasks if task.branch])

    def status(self, task: Task) -> MergeFact:
        """As the forge's `merge_status`, which on the git forge needs no fetch for each task."""
        assert task.pr and task.branch
        head, repository = self._heads.get(task.branch), self._session.repository
        is_plain = not self._state.policy.forge_traits.keeps_pulls and not repository.shallow_commits()
        if head and is_plain and repository.commit_of(task.pr.head):
            return self._weighed(task, self._prove(task, self.base, head))
        fact = self._session.forge(self._state.policy).merge_status(task)
        if head is None and fact.commit is None:
            message = f"{self._branches.remote.label} has no branch {task.branch}"
            raise Refused("not_pushed", message, f"push it again, then git polaris land {task.id}", gate=7)
        return self._weighed(task, fact)

    def link(self, task: Task, head: str, onto: str, checked_by: CheckedBy) -> Link:
        """Refuses a conflict, its markers, and a head whose merge gate 7 would not count."""
        session, policy = self._session, self._state.policy
        # What is ahead of it in the chain may use a definition that it changes.
        diff = self._diff(task, head, onto)
        if checked_by != "nothing":
            diff = replace(diff, passed=True)
        landed = replace(task, proof=proof.with_level(replace(task, diff=diff)).proof)
        key = (task.id, onto, head, landed.proof)
        if key not in self._commits:
            submodules.require_published(self._branches.remote, self.base, head, gate=7)
            merge = chain.merge_commit(session.repository, policy, landed, onto, head, session.actor.agent)
            markers.require_none(session.repository, onto, merge)
            self._commits[key] = merge
        commit = self._commits[key]
        fact = self._prove(task, commit, head)
        if fact.commit is None:
            raise Refused("not_merged", *refusals.not_merged(task, fact, policy), gate=7)
        fact = replace(fact, diff=self._diff(task, head, onto))
        needs_trial = checked_by == "us" and proof.awaits_trial(diff)
        if onto == self.base and (needs_trial or self._is_weighed_in_the_chain(task, head)):
            diffs.recorded(session, self._state, task, fact)
        if needs_trial:
            message = f"the tests that {task.id} changes have changed on {policy.base} too"
            raise Refused(TRIAL_DUE, message, f"git polaris land {task.id}", gate=7)
        gates.diff_is_harmless_or_approved(self._state, task, fact)
        return Link(landed, commit, replace(fact, diff=diff))

    def _weighed(self, task: Task, fact: MergeFact) -> MergeFact:
        if fact.commit or not fact.paths:
            return fact
        if self._is_weighed_in_the_chain(task, fact.head):
            on_record = replace(fact, diff=task.diff)
            # A change of policy can hold the same diff, and then the inbox must say so.
            if not risk.diff_wants_approval(gates.with_weighed_diff(self._state, task, on_record, gate=7)):
                return on_record
        return diffs.recorded(
            self._session, self._state, task, replace(fact, diff=self._diff(task, fact.head, self.base))
        )

    def _is_weighed_in_the_chain(self, task: Task, head: str) -> bool:
        """`link` weighs every head where it would land. One that may land by its record needs no weighing before."""
        if self._state.policy.forge_traits.keeps_pulls or task.diff is None:
            return False
        return task.diff.head == head and not risk.diff_wants_approval(task)

    def _diff(self, task: Task, head: str, onto: str) -> Diff:
        key = (task.id, onto, head, task.diff, self._state.policy.revision)
        if key not in self._diffs:
            self._diffs[key] = diffs.weigh(self._session, self._state.policy, task, head, onto)
        return self._diffs[key]

    def _prove(self, task: Task, base: str, head: str) -> MergeFact:
        assert task.pr
        key = (task.id, base, head)
        if key not in self._facts:
            shared = self._state.policy.shared_paths
            self._facts[key] = MergeFinder(self._session.repository, base, task.pr, task.files, shared).of(head)
        return self._facts[key]
