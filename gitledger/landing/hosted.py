"""The pull requests in review on a hosted forge, as a lander sees them.

One query says how they all stand. Anything more costs calls for each, so it is asked only of one that has changed.
"""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar, cast

from gitledger.api.diffs import weighed
from gitledger.api.session import Session
from gitledger.api.standings import failed_for_want_of_approval, heed
from gitledger.api.sync import approve_by_comment
from gitledger.errors import Pending, Refused
from gitledger.forge import chain, holds, updating
from gitledger.forge.branches import Branches
from gitledger.forge.interface import Standing
from gitledger.format import events, gates, pause
from gitledger.format.facts import ChecksFact, MergeFact
from gitledger.format.models import Task
from gitledger.format.state import State
from gitledger.git import history
from gitledger.wording import refusals

T = TypeVar("T")
_FIRST_PAUSE_WHILE_PENDING = 2
_FIRST_PAUSE = 60
_LONGEST_PAUSE = 1800
_LONGEST_PAUSE_FOR_COMMENTS = 300
"""One on the issue does not show in how the pull request stands."""


class _Answer(NamedTuple):
    about: tuple[object, ...]
    value: object
    pause: float
    until: float


class Merged(NamedTuple):
    surprise: str | None = None
    """The merge commit, if it differs from the expected one."""
    gate_7: Sequence[events.Event[events.Action]] = ()
    """Its event, with the checks that the merged tree has passed."""


class PullRequests:
    def __init__(self, session: Session, patience: float) -> None:
        """`patience` is for how many seconds the forge's checks of one head may keep the others waiting."""
        self._session, self._patience = session, patience
        self._answers: dict[str, dict[str, _Answer]] = {}
        self._excused: set[str] = set()
        """The heads whose checks failed while the base was red."""
        self.is_moving = False
        """Whether the last look found checks or a merge queue to wait for."""

    def look(self, state: State, tasks: Sequence[Task]) -> None:
        self._state, self._policy = state, state.policy
        self._forge = self._session.forge(state.policy)
        self._branches = Branches(self._session.location.arbiter, state.policy.base)
        self._standings = self._forge.standings([task for task in tasks if task.state == "reviewing"]) or {}
        self._answers = {task.id: self._answers.get(task.id, {}) for task in tasks}
        self._front: Task | None = None
        self.is_moving = False

    def open_standing(self, task: Task) -> Standing | None:
        standing = self._standings.get(task.id)
        return standing if standing and standing.state == "open" else None

    def sparingly(self, task: Task, question: str, ask: Callable[[], T], longest: float = _LONGEST_PAUSE) -> T:
        """While the task, its pull request and the policy stay as they are, the same is asked ever more seldom."""
        about = (task.state, task.updated_at, self._policy.revision, self._standings.get(task.id))
        known = self._answers[task.id].get(question)
        if known is None or known.about != about or time.monotonic() >= known.until:
            try:
                value: object = ask()
            except Refused as refusal:
                value = refusal
            wait: float = _FIRST_PAUSE_WHILE_PENDING if isinstance(value, Pending) else _FIRST_PAUSE
            if known and known.about == about:
                wait = min(4 * known.pause, longest)
            known = self._answers[task.id][question] = _Answer(about, value, wait, time.monotonic() + wait)
        if isinstance(known.value, Refused):
            raise known.value.with_traceback(None)
        return cast(T, known.value)

    def objection(self, task: Task, standing: Standing) -> Refused | None:
        """Returns the task to its agent, and says why, if the forge has something to mend."""
        if self._state.version < 2:
            return None
        approve = partial(approve_by_comment, self._session, self._forge, self._policy, task)
        self.sparingly(task, "approval", approve, _LONGEST_PAUSE_FOR_COMMENTS)
        if standing.checks == "failed" and standing.base_is_red:
            self._excused.add(standing.head)
        elif standing.head in self._excused and standing.hold != "conflict":
            self._update(task, standing)
            self._excused.remove(standing.head)
        returned = self.sparingly(task, "feedback", lambda: heed(self._session, task, standing))
        return Refused("returned", str(returned.reason).removeprefix("returned: "), gate=7) if returned else None

    def status(self, task: Task, *, afresh: bool = False) -> MergeFact:
        if afresh:
            self._answers[task.id].pop("status", None)
        return self.sparingly(task, "status", lambda: self._weighed(task))

    def require_its_turn(self, task: Task, standing: Standing) -> None:
        """Refuses what can be told without another call."""
        assert task.pr
        if standing.is_queued:
            raise self._awaiting(task, standing, holds.queued(task))
        if standing.dropped_for:
            raise holds.dropped(task, standing)
        if failed_for_want_of_approval(task, standing):
            gates.diff_is_harmless_or_approved(self._state, task, self.status(task))
            self._update(task, standing, even_if_current=True)
        is_blocked = standing.hold == "blocked" and standing.checks != "pending" and not standing.has_queue
        if standing.hold in ("draft", "review") or standing.wants_changes or standing.checks == "failed" or is_blocked:
            raise holds.held(task, standing)
        if self._policy.require_review and not (standing.is_approved or task.pr.reviewed_head):
            raise Refused("review_needed", *refusals.review_needed(task, standing.head, self._policy), gate=7)
        if self._front:
            raise holds.in_line(task, self._front)

    def require_head(self, task: Task, standing: Standing) -> None:
        """The branch has just been fetched, and the forge takes a push in a moment later."""
        if self.status(task).head != standing.head or not self._branches.obtain(standing.head):
            raise self._awaiting(task, standing, holds.checking(task))

    def require_checked(self, task: Task, standing: Standing) -> None:
        """That the forge's checks, if it has any, have seen the head together with the base. A queue sees to that."""
        if not standing.has_queue and (standing.checks != "none" or standing.hold == "behind"):
            self._update(task, standing)
        if standing.checks == "pending":
            raise self._awaiting(task, standing, holds.checking(task))

    def _update(self, task: Task, standing: Standing, *, even_if_current: bool = False) -> None:
        """Merge the base into a branch that lacks it. Raises `Pending` if the forge's word is then on an older head."""
        base, head = self._branches.fetch(task.branch)
        if head == standing.head and (even_if_current or not history.is_ancestor(self._session.repository, base, head)):
            pause.require_running(self._state, gate=7)
            tree = chain.clean_merge(self._session.repository, self._policy, task, base, head).tree
            carry = partial(self._session.writer.carry, self._session.actor)
            updating.update_branch(self._branches, self._session.tickets, task, base, head, tree, carry)
        elif head in (standing.head, None):
            return
        raise self._awaiting(task, standing._replace(changed_at=time.time()), holds.updated(task, self._policy.base))

    def merge(self, task: Task, standing: Standing, expected: str, checked: ChecksFact | None) -> Merged:
        """Have the forge merge the head."""
        session = self._session
        try:
            self.sparingly(task, "merge", lambda: self._forge.integrate(task, standing.head))
        except Pending as why:
            raise self._awaiting(task, standing, why) if why.code == "branch_updated" else why from None
        self.is_moving |= standing.has_queue
        if not checked and standing.checks == "none":
            return Merged()
        fact = self._weighed(task)
        if fact.commit is None:
            return Merged()
        self._branches.fetch()
        if history.paths_between(session.repository, expected, fact.commit):
            return Merged(fact.commit)
        if checked and task.claim and self._state.version >= 2:
            return Merged(None, [session.propose(events.Merge(fact, task.claim.fence, checked=checked), task)])
        return Merged()

    def _weighed(self, task: Task) -> MergeFact:
        return weighed(self._session, self._state, task, self._forge.merge_status(task))

    def _awaiting(self, task: Task, standing: Standing, why: Pending) -> Pending:
        """Without a queue the others wait behind it: each merge before it would make its checks stale."""
        if time.time() - standing.changed_at < self._patience:
            self.is_moving = True
            self._front = None if standing.has_queue else self._front or task
        return why
