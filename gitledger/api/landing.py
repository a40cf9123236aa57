"""The steps of a landing that run no command: merging tasks into a chain, and pushing it with gates 7 and 8."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from gitledger.api import diffs
from gitledger.api.session import Session
from gitledger.errors import Refused
from gitledger.forge import chain
from gitledger.forge.branches import Branches
from gitledger.forge.landing import Landing
from gitledger.format import events, gates, pause, risk
from gitledger.format.events import Action, Event
from gitledger.format.facts import ChecksFact, MergeFact
from gitledger.format.landing import CheckBase
from gitledger.format.leases import Leases
from gitledger.format.models import Diff, Task
from gitledger.format.state import State
from gitledger.git import submodules
from gitledger.git.remote import Update
from gitledger.ledger.queue import RidersRefused
from gitledger.tickets import effects
from gitledger.wording import refusals


def require_may_land(state: State, task: Task, head: MergeFact, leases: Leases, *, is_checked: bool) -> None:
    """The one place that says whether we may put a task's unmerged head on the base."""
    pause.require_running(state, gate=7)
    gates.head_may_land(state, task, head, leases)
    if state.policy.require_checks and not is_checked:
        message = f"policy has require_checks, and no check is set for landing {task.id}"
        hint = f"git polaris land {task.id} --check CMD, or set check under [run] in .polaris.toml on the base"
        raise Refused("checks_required", message, hint, gate=7)


class Link(NamedTuple):
    """One task's commit in a chain."""

    task: Task
    commit: str
    fact: MergeFact
    """What gate 7 will find once the commit is on the base."""


class Chains:
    """The base and the tasks' branches as one fetch found them. Nothing is merged or proven twice."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._facts: dict[tuple[str, str, str], MergeFact] = {}
        self._commits: dict[tuple[str, str, str], str] = {}
        self._diffs: dict[tuple[object, ...], Diff | None] = {}
        self._is_atomic = True
        self.base = ""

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

    def link(self, task: Task, head: str, onto: str) -> Link:
        """Refuses a conflict, and a head whose merge gate 7 would not count."""
        session, policy, key = self._session, self._state.policy, (task.id, onto, head)
        if key not in self._commits:
            submodules.require_published(self._branches.remote, self.base, head, gate=7)
            self._commits[key] = chain.merge_commit(session.repository, policy, task, onto, head, session.actor.agent)
        commit = self._commits[key]
        fact = self._prove(task, commit, head)
        if fact.commit is None:
            raise Refused("not_merged", *refusals.not_merged(task, fact, policy), gate=7)
        # What is ahead of it in the chain may use a definition that it changes.
        fact = replace(fact, diff=self._diff(task, head, onto))
        if onto == self.base and self._is_weighed_in_the_chain(task, head):
            diffs.recorded(session, self._state, task, fact)
        gates.diff_is_harmless_or_approved(self._state, task, fact)
        return Link(task, commit, fact)

    def push(self, links: Sequence[Link], checked: ChecksFact | None, riders: Sequence[Update]) -> bool:
        """Move the base from where it was fetched to the chain's tip. `False` if something has moved meanwhile.

        Returns `True` only when gates 7 and 8 went with it, as do the `riders`. After a push of the base alone the
        tasks are merged like any others, and the caller's next look records that.
        """
        session, tip = self._session, links[-1].commit
        chain.require_base_is_movable(self._branches.remote, self._branches.base, links[0].task)
        names = [link.task.id for link in links]
        final = chain.marked(session.repository, tip, names, checked, session.actor.agent) if checked else tip
        update = Update(f"refs/heads/{self._branches.base}", self.base, final)
        # The first release may lead this clone's pushes to a format 1 ledger, and would leave the base behind.
        if self._is_atomic and self._state.version >= 2:
            steps = [step for link in links for step in self._gates(link, {tip: final}, checked)]
            try:
                session.writer.submit(steps, riders=[update, *riders])
                return True
            except RidersRefused as refusal:
                if refusal.has_moved:
                    return False
                self._is_atomic = False
        with effects.turn(session.tickets, "land", partial(effects.look_at_push, session.repository)) as turn:
            effects.push(turn, self._branches.remote, [update], f"land {', '.join(names)}")
        return False

    def _gates(self, link: Link, remade: dict[str, str], checked: ChecksFact | None) -> list[Event[Action]]:
        session, task = self._session, link.task
        assert task.claim and link.fact.commit
        fact = replace(link.fact, commit=remade.get(link.fact.commit, link.fact.commit))
        merged = events.Merge(fact, task.claim.fence, checked=checked)
        done = events.Done(session.forge(self._state.policy).close_issue(task))
        return [session.propose(merged, task), session.propose(done, task)]

    def _weighed(self, task: Task, fact: MergeFact) -> MergeFact:
        if fact.commit or not fact.paths:
            return fact
        if self._is_weighed_in_the_chain(task, fact.head):
            return replace(fact, diff=task.diff)
        return diffs.recorded(
            self._session, self._state, task, replace(fact, diff=self._diff(task, fact.head, self.base))
        )

    def _is_weighed_in_the_chain(self, task: Task, head: str) -> bool:
        """`link` weighs every head where it would land. One that may land by its record needs no weighing before."""
        if self._state.policy.forge_traits.keeps_pulls or task.diff is None:
            return False
        return task.diff.head == head and not risk.diff_wants_approval(task)

    def _diff(self, task: Task, head: str, onto: str) -> Diff | None:
        key = (task.id, onto, head, task.diff, self._state.policy.revision)
        if key not in self._diffs:
            self._diffs[key] = diffs.weigh(self._session, self._state.policy, task, head, onto)
        return self._diffs[key]

    def _prove(self, task: Task, base: str, head: str) -> MergeFact:
        assert task.pr
        key = (task.id, base, head)
        if key not in self._facts:
            shared = self._state.policy.shared_paths
            self._facts[key] = Landing(self._session.repository, base, task.pr, task.files, shared).of(head)
        return self._facts[key]


def checks_on_record(session: Session, state: State, task: Task, merged: MergeFact) -> ChecksFact | None:
    """Those of a landing that pushed the base alone. Format 1 has no room for them."""
    if state.version < 2 or not merged.commit or not session.repository.commit_of(merged.commit):
        return None
    base = Branches(session.location.arbiter, state.policy.base).last_seen_base()
    return chain.checks_of(session.repository, base or merged.commit, merged.commit, task.id)


def record_base(session: Session, commit: str, checks: str, failure: str | None) -> None:
    """Tell every machine that the base fails by itself, or passes again. Format 1 has no room for it."""
    seen, state = CheckBase(commit, checks, failure), session.snapshot(fetch=False).state
    if state.version >= 2 and not seen.is_in_effect(state, None):
        session.writer.submit([session.propose(seen)])
