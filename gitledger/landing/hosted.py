"""Following the pull requests on a hosted forge until a back end can merge each, and the two that merge one by itself.

One query says how they all stand. Anything more costs calls for each, so it is asked only of one that has changed.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar, cast

from gitledger.advice import returns
from gitledger.api import conversation, delivery
from gitledger.api.diffs import recorded, weighed
from gitledger.api.rework import failed_for_want_of_approval, headline, return_if_objected
from gitledger.api.sync import approve_by_comment
from gitledger.errors import Pending, Refused
from gitledger.forge import chain, holds
from gitledger.forge.branches import Branches
from gitledger.forge.interface import HostedForge, Standing
from gitledger.format import events, fleet, gates, proof
from gitledger.format.models import ChecksFact, MergeFact, Task
from gitledger.git import history
from gitledger.landing import checks
from gitledger.landing.back_end import Batch, Moved, Shared
from gitledger.landing.batches import OnePullRequest
from gitledger.landing.chains import Link, require_may_land
from gitledger.landing.queue import MOST_RUNS_OVERTAKEN
from gitledger.ledger.snapshot import Snapshot
from gitledger.system.backoff import Backoff
from gitledger.wording import refusals

T = TypeVar("T")
_FIRST_PAUSE_WHILE_PENDING = 2
_FIRST_PAUSE = 60
_LONGEST_PAUSE = 1800
_LONGEST_PAUSE_FOR_COMMENTS = 300
"""One on the issue, or an edit, does not show in how the pull request stands."""
_SECONDS_FOR_CI_TO_START = 90


class _Answer(NamedTuple):
    about: tuple[object, ...]
    value: object
    backoff: Backoff
    until: float


class PullRequests:
    """`timeout` is how long the forge's checks of one head may keep the others waiting.

    Without `merges`, it only records what others merge and returns what the forge objects to.
    """

    def __init__(self, shared: Shared, timeout: float, *, merges: bool) -> None:
        self._session, self._queue, self._chains, self._lease, self._judge, self._trials = shared
        self._timeout = timeout
        self._merges = merges
        self._answers: dict[str, dict[str, _Answer]] = {}
        self._excused: set[str] = set()
        """The heads whose checks failed while the base was red."""
        self._front: Task | None = None
        """The task that the others wait behind."""
        self._together = OnePullRequest(shared, timeout)
        self._updates: Counter[str] = Counter()
        """How often the base has been merged into each task's branch."""
        self._is_moving = False

    @property
    def is_moving(self) -> bool:
        """Whether the last look found checks or a merge queue to wait for."""
        return self._is_moving or self._together.is_moving

    def batches(self, snapshot: Snapshot, tasks: Sequence[Task]) -> Iterator[Batch]:
        """The tasks that land by their own pull requests, and then a batch. What may not land leaves the queue."""
        self._snapshot, self._state, self._policy = snapshot, snapshot.state, snapshot.state.policy
        self._forge = cast(HostedForge, self._session.forge(self._policy))
        self._branches = Branches(self._session.location.arbiter, self._policy.base)
        self._standings = self._forge.standings([task for task in tasks if task.state == "reviewing"]) or {}
        self._answers = {task.id: self._answers.get(task.id, {}) for task in tasks}
        self._updates = Counter({task.id: self._updates[task.id] for task in tasks})
        self._front, self._is_moving = None, False
        if self._merges:
            self._together.look(snapshot, self._standings)
        for task in tasks:
            try:
                batch = self._follow(task)
            except Refused as refusal:
                self._queue.turn_down(task, refusal)
                continue
            if batch and not self._together.takes(batch, self._standings[task.id]):
                yield batch
        if not self._merges:
            return
        if not self._front:
            yield from self._together.batches(self._fresh_status)
        if self._front:
            self._together.put_in_line(self._front)

    def remove_stray_batches(self, snapshot: Snapshot) -> None:
        """For a landing that has no task to follow."""
        if self._merges:
            self._together.look(snapshot, {})

    def _follow(self, task: Task) -> Batch | None:
        standing = self._standings.get(task.id)
        if standing and self._merges and self._together.has_landed(standing.head):
            self._queue.record(task)
            return None
        if standing and standing.state == "closed" and self._queue.returns:
            raise conversation.park(self._session, task)
        if standing and standing.state == "open":
            task = self._heard(task, standing)
            if standing.checks == "stopped" and self._cached(task, "rerun", partial(self._forge.rerun, standing.head)):
                standing = standing._replace(checks="pending")
            if self._queue.returns and (why := self._objection(task, standing)):
                self._queue.returned_for_the_forge(task, why)
                return None
            if self._merges:
                return self._admit(task, standing)
        if self._queue.records_side_by_side(task):
            self._queue.record(task)
        else:
            self._cached(task, "gate 7", partial(delivery.merge, self._session, task.id))
            self._queue.landed(task.id)
        return None

    def _heard(self, task: Task, standing: Standing) -> Task:
        """The task once the ledger has what people said of it. Its pull request then shows why it waits."""
        session = self._session
        listen = partial(conversation.listen, session, task, standing)
        task = self._cached(task, "comments", listen, _LONGEST_PAUSE_FOR_COMMENTS)
        self._cached(task, "notice", partial(conversation.try_to_show, session, task.id, standing))
        return task

    def _objection(self, task: Task, standing: Standing) -> Refused | None:
        """Returns the task to its agent, and says why, if the forge has something to mend."""
        approve = partial(approve_by_comment, self._session, self._forge, self._policy, task)
        self._cached(task, "approval", approve, _LONGEST_PAUSE_FOR_COMMENTS)
        if standing.checks == "failed" and standing.base_is_red:
            self._excused.add(standing.head)
        elif standing.head in self._excused and standing.hold != "conflict":
            self.update_branch(task, standing)
            self._excused.remove(standing.head)
        returned = self._cached(task, "feedback", lambda: return_if_objected(self._session, task, standing))
        if returned is None:
            return None
        causes = returns.to_mend(self._session.snapshot(fetch=False).state.task(task.id))
        return Refused("returned", headline(causes) if causes else str(returned.reason), gate=7)

    def _admit(self, task: Task, standing: Standing) -> Batch | None:
        """`None` if it has had its trial now. That comes first, since the forge's checks may wait for it."""
        if proof.awaits_trial(task.diff) and self._has_own_checks() and self._tried(task):
            return None
        self._require_its_turn(task, standing)
        fact = self._status(task)
        if not fact.paths:
            raise Refused("not_merged", *refusals.not_merged(task, fact, self._policy), gate=7)
        if self._tried(task):
            return None
        require_may_land(self._snapshot, task, fact)
        # The forge takes a push in a moment later than git does.
        if fact.head != standing.head or not self._branches.obtain(standing.head):
            raise self._awaiting(task, standing, holds.checking(task))
        if checks.rests_on_the_forge(self._state, self._judge.settings_on(self._chains.base)):
            self._require_ci(task, standing)
        back_end = MergeQueue if standing.has_queue else MergeOnTheForge
        return Batch([(task, fact)], back_end(self, standing))

    def _has_own_checks(self) -> bool:
        base = self._branches.last_seen_base()
        return base is None or bool(self._judge.settings_on(base).checks)

    def _tried(self, task: Task) -> bool:
        fact = self._status(task)
        self._chains.fetch(self._state, [task])
        if not self._trials.run_if_due(task, fact, self._chains.base):
            return False
        del self._answers[task.id]["status"]
        return True

    def _require_its_turn(self, task: Task, standing: Standing) -> None:
        """Refuses what can be told without another call."""
        assert task.pr
        if standing.is_queued:
            raise self._awaiting(task, standing, holds.queued(task))
        if standing.dropped_for:
            raise holds.dropped(task, standing)
        if failed_for_want_of_approval(task, standing):
            gates.diff_is_harmless_or_approved(self._state, task, self._status(task))
            self.update_branch(task, standing, even_if_current=True)
        if self._policy.require_review and not (standing.is_approved or task.pr.reviewed_head):
            raise Refused("review_needed", *refusals.review_needed(task, standing.head, self._policy), gate=7)
        if self._policy.require_review and (standing.hold == "review" or standing.wants_changes):
            require_may_land(self._snapshot, task, self._status(task))
        is_blocked = standing.hold == "blocked" and standing.checks != "pending" and not standing.has_queue
        if standing.hold in ("draft", "review") or standing.wants_changes or is_blocked:
            raise holds.held(task, standing)
        if standing.checks in ("failed", "stopped") or standing.restriction:
            raise holds.held(task, standing)
        self._together.require_turn(task, standing)
        if self._front:
            raise holds.in_line(task, self._front)

    def _require_ci(self, task: Task, standing: Standing) -> None:
        """With no check of our own, the head lands only after the forge's."""
        if standing.checks == "pending":
            return
        has_ci = partial(checks.has_ci, self._session, self._state)
        if standing.checks == "passed" and self._cached(task, "ci", partial(has_ci, standing.head)):
            return
        if time.time() - standing.changed_at < _SECONDS_FOR_CI_TO_START and has_ci(self._chains.base):
            raise self._awaiting(task, standing, holds.checking(task))
        raise checks.none_set(self._policy)

    def update_branch(self, task: Task, standing: Standing, *, even_if_current: bool = False) -> None:
        """Merge the base into a branch that lacks it. Raises `Pending` if the forge's word is then on an older head."""
        base, head = self._branches.fetch(task.branch)
        if head == standing.head and (even_if_current or not history.is_ancestor(self._session.repository, base, head)):
            fleet.require_running(self._state, gate=7)
            merged = chain.clean_merge(self._session.repository, self._policy, task, base, head)
            # The forge cannot join a changelog.
            is_for_the_forge = standing.is_approved and not merged.joined
            if not (is_for_the_forge and self._forge.update_pull(task, head)):
                carry = partial(self._session.writer.carry, self._session.actor)
                chain.update_branch(self._branches, self._session.tickets, task, base, head, merged.tree, carry)
            self._updates[task.id] += 1
            if self._updates[task.id] > MOST_RUNS_OVERTAKEN:
                self._queue.report_busy_base([task.id])
        elif head in (standing.head, None):
            return
        raise self._awaiting(task, standing._replace(changed_at=time.time()), holds.updated(task, self._policy.base))

    def merge(self, link: Link, standing: Standing, checked: ChecksFact | None) -> Moved:
        """Hand the head to the forge, once its checks have ended. Only the lease keeps the base still meanwhile."""
        task = link.task
        if standing.checks == "pending":
            raise self._awaiting(task, standing, holds.checking(task))
        if not self._lease.take():
            return Moved()
        require_may_land(self._snapshot, task, self._fresh_status(task))
        is_unchecked = checked is None and standing.checks == "none"
        onto = None if is_unchecked else self._chains.base
        try:
            self._cached(task, "merge", partial(self._integrate, task, standing.head, onto))
        except Pending as why:
            if why.code == "base_moved":
                del self._answers[task.id]["merge"]
                return Moved()
            raise self._awaiting(task, standing, why) if why.code == "branch_updated" else why from None
        if standing.has_queue:
            self._is_moving = True
            # Whoever records the merge later will not know that it passed.
            recorded(self._session, self._state, task, link.fact)
        if is_unchecked:
            self._queue.record(task)
            return Moved()
        return self._record_merge(link, checked)

    def _integrate(self, task: Task, head: str, onto: str | None) -> None:
        conversation.last_look(self._session, task, head)
        self._forge.integrate(task, head, onto)

    def _record_merge(self, link: Link, checked: ChecksFact | None) -> Moved:
        """The forge's merge call cannot name the base, so it counts as checked only if it made the same tree."""
        task, fact = link.task, self._weighed(link.task)
        if fact.commit is None:
            self._queue.record(task)
            return Moved()
        self._branches.fetch()
        assert task.claim and fact.diff and link.fact.diff
        is_tested = not history.paths_between(self._session.repository, link.commit, fact.commit)
        fact = replace(fact, diff=replace(fact.diff, passed=is_tested and link.fact.diff.passed))
        merged = events.Merge(fact, task.claim.fence, checked=checked if is_tested else None)
        self._queue.record(task, [self._session.propose(merged, task)])
        return Moved(fact.commit) if is_tested else Moved(unchecked=fact.commit)

    def _status(self, task: Task) -> MergeFact:
        return self._cached(task, "status", lambda: self._weighed(task))

    def _fresh_status(self, task: Task) -> MergeFact:
        self._answers[task.id].pop("status", None)
        return self._status(task)

    def _weighed(self, task: Task) -> MergeFact:
        return weighed(self._session, self._state, task, self._forge.merge_status(task))

    def _awaiting(self, task: Task, standing: Standing, why: Pending) -> Pending:
        """Without a queue the others wait behind it: each merge before it would make its checks stale."""
        if time.time() - standing.changed_at < self._timeout:
            self._is_moving = True
            if not standing.has_queue:
                self._front = self._front or task
        return why

    def _cached(self, task: Task, question: str, ask: Callable[[], T], longest: float = _LONGEST_PAUSE) -> T:
        """While the task, its pull request and the policy stay as they are, the same is asked ever more seldom."""
        about = (task.state, task.updated_at, task.pr, self._policy.revision, self._standings.get(task.id))
        known = self._answers[task.id].get(question)
        if known is None or known.about != about or time.monotonic() >= known.until:
            try:
                value: object = ask()
            except Refused as refusal:
                value = refusal
            first_pause = _FIRST_PAUSE_WHILE_PENDING if isinstance(value, Pending) else _FIRST_PAUSE
            backoff = known.backoff if known and known.about == about else Backoff(first_pause, longest, factor=4)
            known = _Answer(about, value, backoff, time.monotonic() + backoff.next_pause())
            self._answers[task.id][question] = known
        if isinstance(known.value, Refused):
            raise known.value.with_traceback(None)
        return cast(T, known.value)


class MergeOnTheForge(NamedTuple):
    """The forge's checks, if it has any, must have seen the head together with the base."""

    pulls: PullRequests
    standing: Standing

    def move(self, links: Sequence[Link], checked: ChecksFact | None) -> Moved:
        if self.standing.checks != "none" or self.standing.hold == "behind":
            self.pulls.update_branch(links[0].task, self.standing)
        return self.pulls.merge(links[0], self.standing, checked)


class MergeQueue(NamedTuple):
    """The forge's queue tests the head together with the base, and merges it later. A later look records that."""

    pulls: PullRequests
    standing: Standing

    def move(self, links: Sequence[Link], checked: ChecksFact | None) -> Moved:
        return self.pulls.merge(links[0], self.standing, checked)
