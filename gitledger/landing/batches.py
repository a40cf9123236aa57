"""The back end for a hosted forge that has CI and no merge queue: one pull request for the whole chain.

CI takes long, so no landing waits here. One look opens the batch, and a later one, on any machine, acts on its result.
A batch that fails is halved. A half of one task lands by its own pull request, whose CI decides whether it goes back.
"""

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

from gitledger.api import delivery
from gitledger.api.conversation import last_look
from gitledger.errors import Pending, Refused, Unavailable
from gitledger.forge import batches, chain, holds
from gitledger.forge.batches import BatchBranch, BatchPull, Member, Obstacle
from gitledger.forge.branches import Branches
from gitledger.forge.interface import HostedForge, Standing
from gitledger.forge.merged import entry_point
from gitledger.format import events, risk
from gitledger.format.fleet import paused, red_base
from gitledger.format.models import ChecksFact, MergeFact, PullRequest, Task
from gitledger.git import history
from gitledger.git.remote import PushStatus, Update
from gitledger.landing.back_end import Batch, Moved, Shared
from gitledger.landing.chains import Link, require_may_land
from gitledger.landing.planner import next_to_offer
from gitledger.landing.queue import MOST_RUNS_OVERTAKEN
from gitledger.ledger.snapshot import Snapshot
from gitledger.system.backoff import Backoff
from gitledger.text import count

_RECENT_COMMITS = 5000
_SECONDS_TO_GATHER = 30
"""How long tasks that are ready wait for others whose own CI is still running."""
_SECONDS_TO_SETTLE = 90
"""How long a batch whose CI has ended may stay unmerged: for the forge to catch up, or for its lander to come back."""
_SECONDS_BETWEEN_READINGS_OF_RULES = 600
_SECONDS_WITHOUT_BATCHES = 3600
"""After the forge has turned one down for a reason that its settings did not show."""


class _Passed(NamedTuple):
    batch: BatchBranch
    number: int


class OnePullRequest:
    """Each look calls `look`, then `require_turn` and `takes` for each task, and then `batches`.

    `timeout` is how long the CI of one batch may take.
    """

    def __init__(self, shared: Shared, timeout: float) -> None:
        self._session, self._queue, self._chains, self._lease, _, _ = shared
        self._timeout = timeout
        self._obstacle: Obstacle | None = None
        self._obstacle_holds_until = 0.0
        self._suspects: dict[str, str] = {}
        """The tasks of the last batch that failed, each with the head that passed gate 6."""
        self._gathering_since: float | None = None
        self._ended_at: dict[str, float] = {}
        self._undeletable: set[str] = set()
        self._overtaken = 0
        self.is_moving = False
        """Whether the last look left tasks waiting for CI."""

    def look(self, snapshot: Snapshot, standings: Mapping[str, Standing]) -> None:
        """Learn what became of the open batch, and remove any that is of no more use."""
        self._snapshot, self._state, self._standings = snapshot, snapshot.state, standings
        self._branches = Branches(self._session.location.arbiter, self._state.policy.base)
        self._ready: dict[str, Batch] = {}
        self._passed: _Passed | None = None
        self._wait: Pending | None = None
        """Why no task may land now."""
        self._stopped: dict[str, Refused] = {}
        self.is_moving = False

        self._base, found = batches.on_the_remote(self._branches, self._state)
        if found or standings:
            self._forge = cast(HostedForge, self._session.forge(self._state.policy))
            self._pulls = self._forge.batch_pulls()
        self._on_the_base = set(history.commits(self._session.repository, f"-{_RECENT_COMMITS}", self._base))
        self._ended_at = {each.name: self._ended_at[each.name] for each in found if each.name in self._ended_at}
        for batch in found:
            if batch.name not in self._undeletable:
                self._follow(batch)
        if any(self._has_gone_back(task, head) for task, head in self._suspects.items()):
            self._suspects = {}
        self._is_in_use = self._passed is not None or (self._wait is None and self._may_begin())
        if self._is_in_use and self._passed is None:
            self._gather()

    def has_landed(self, head: str) -> bool:
        """Gitea leaves a task's own pull request open, so after a crash only git can tell."""
        if head not in self._on_the_base:
            return False
        return batches.commit_that_merged(self._session.repository, self._base, head) is not None

    def require_turn(self, task: Task, standing: Standing) -> None:
        """Refuses a task that must wait for a batch, or for its own CI before it can join one."""
        if task.id in self._stopped:
            raise self._stopped[task.id]
        if self._wait:
            raise self._waiting(self._wait)
        if self._passed and task.id not in self._passed.batch.tasks:
            raise self._waiting(_in_line(self._passed.number))
        if self._is_in_use and self._is_being_checked(standing) and not self._was_updated(task, standing):
            raise self._waiting(holds.checking(task))

    def takes(self, alone: Batch, standing: Standing) -> bool:
        """Whether a task that may land by itself is kept for `batches` instead."""
        [(task, fact)] = alone.tasks
        if not self._is_in_use or standing.checks != "passed" or fact.note:
            return False
        if self._passed is None and self._was_updated(task, standing):
            return False
        self._ready[task.id] = alone
        return True

    def batches(self, status: Callable[[Task], MergeFact]) -> Iterator[Batch]:
        """What to land next, of the tasks that it took. `status` asks the forge afresh."""
        self._status = status
        if self._passed and self._ready.keys() != set(self._passed.batch.tasks):
            self._withdraw(*self._passed, "one of its tasks may not land now")
            self._passed = None
        if self._passed:
            names = self._passed.batch.tasks
        else:
            names = next_to_offer(list(self._ready), self._suspects)[: batches.MOST_TASKS]
        if len(names) == 1 and self._passed is None:
            yield self._ready[names[0]]
        elif names:
            yield Batch([self._ready[name].tasks[0] for name in names], self)

    def put_in_line(self, front: Task) -> None:
        """The forge is checking one task with the base, and a batch would spoil that."""
        for name, alone in self._ready.items():
            if name in self._queue.tasks:
                self._queue.hold(name, holds.in_line(alone.tasks[0][0], front))
        self._ready = {}

    def move(self, links: Sequence[Link], checked: ChecksFact | None) -> Moved:
        """Merge the batch if CI has passed on this very chain. Otherwise open one for it."""
        if not self._lease.take():
            return Moved()
        passed = self._passed
        if passed and not self._is_made_of(passed.batch, links):
            self._withdraw(*passed, "its tasks no longer merge to the same commits")
            passed = None
        facts = self._last_look(links)
        if facts is None:
            if passed:
                self._withdraw(*passed, "one of its tasks may not land now")
            return Moved()
        try:
            if passed:
                return self._merge(passed, facts, checked)
            why = _in_line(self._open(links, checked))
        except Pending as pending:
            why = pending
        except Refused as refusal:
            self._give_up(refusal.message)
            if passed:
                self._withdraw(*passed, refusal.message)
            return Moved()
        for name in self._ready:
            if name in self._queue.tasks:
                self._queue.hold(name, self._waiting(why))
        return Moved()

    # Following a batch that is on the remote

    def _follow(self, batch: BatchBranch) -> None:
        pull = self._pulls.find(batch)
        if pull is None or pull.state in ("merged", "withdrawn"):
            self._delete(batch)
            return
        waiting = [self._state.task(member.task) for member in batch.members if self._still_waits(member)]
        if not waiting or self._passed or self._wait:
            self._withdraw(batch, pull.number, "it is no longer needed")
            return
        as_task = _as_task(batch, pull.number, waiting[0])
        standing = (self._forge.standings([as_task]) or {}).get(as_task.id)
        is_running = standing is None or standing.head != batch.tip or standing.checks in ("pending", "none")
        is_whole = len(waiting) == len(batch.members)
        is_current = batch.base == self._base
        # On a busy base, beginning again at each push would open a pull request at each look.
        is_worth_finishing = is_current or self._overtaken >= MOST_RUNS_OVERTAKEN
        age = time.time() - history.committed_at(self._session.repository, batch.tip)
        if why := self._stop_by_a_person(as_task, pull, standing):
            self._stopped |= dict.fromkeys((task.id for task in waiting), why)
        elif standing and standing.hold == "review":
            self._give_up(f"the forge wants an approving review of the batch #{pull.number}")
            self._withdraw(batch, pull.number, "it would need an approving review of its own")
        elif is_running and is_whole and is_worth_finishing and age < self._timeout:
            self._wait = _in_line(pull.number)
        elif not is_whole:
            self._withdraw(batch, pull.number, "one of its tasks has changed, or may not land now")
        elif not is_current:
            self._begin_again(batch, pull.number)
        elif standing is None or is_running:
            self._give_up(f"CI gave no result for #{pull.number}")
            self._withdraw(batch, pull.number, "CI gave no result")
        else:
            self._act_on_result(batch, pull.number, standing, may_wait=age < self._timeout)

    def _act_on_result(self, batch: BatchBranch, number: int, standing: Standing, *, may_wait: bool) -> None:
        ended_at = self._ended_at.setdefault(batch.name, time.monotonic())
        may_wait = may_wait and time.monotonic() - ended_at < _SECONDS_TO_SETTLE
        is_ours = {*self._queue.tasks, *self._queue.outcome.held}.issuperset(batch.tasks)
        is_blocked = standing.checks == "passed" and standing.hold is not None
        if standing.checks == "stopped" and self._forge.rerun(batch.tip):
            del self._ended_at[batch.name]
            self._wait = _in_line(number)
        elif may_wait and (is_blocked or not is_ours):
            self._wait = _in_line(number)
        elif not is_ours:
            self._withdraw(batch, number, "the landing that opened it has not come back")
        elif standing.checks == "failed":
            self._suspects = {task.id: task.pr.head for task in map(self._state.task, batch.tasks) if task.pr}
            self._withdraw(batch, number, "CI failed, so its tasks are tried in smaller batches")
        elif is_blocked or standing.checks != "passed":
            self._give_up(f"the forge will not merge #{number}")
            self._withdraw(batch, number, "the forge will not merge it")
        else:
            self._passed = _Passed(batch, number)

    def _stop_by_a_person(self, as_task: Task, pull: BatchPull, standing: Standing | None) -> Refused | None:
        """Its branch stays meanwhile, which tells every machine."""
        if pull.state == "closed":
            what, remedy = "a person closed it", "reopen it"
        elif standing and (standing.wants_changes or standing.hold == "draft"):
            what, remedy = "a person asked for changes to it, or made it a draft", "undo that"
        elif standing and (said := self._forge.heard(as_task, standing).comments):
            what, remedy = f"{said[0].by} commented on it", "approve it"
        else:
            return None
        message = f"it is in the batch #{pull.number}, and {what}"
        hint = f"reject the tasks that must not land; for the others, {remedy}, or delete the branch {as_task.branch}"
        return Refused("batch_stopped", message, hint, gate=7)

    def _begin_again(self, batch: BatchBranch, number: int) -> None:
        self._withdraw(batch, number, f"{self._state.policy.base} has moved")
        self._overtaken += 1
        if self._overtaken >= MOST_RUNS_OVERTAKEN:
            self._queue.report_busy_base(batch.tasks)

    def _still_waits(self, member: Member) -> bool:
        holding, standing = self._state.holding(member.task), self._standings.get(member.task)
        if holding is None or not holding.in_review or risk.is_held(self._state.task(member.task)):
            return False
        if standing and standing.head != member.head:
            return False
        return member.head not in self._on_the_base

    def _has_gone_back(self, name: str, head: str) -> bool:
        task = self._state.task(name)
        return task.state not in ("merged", "done") and (task.pr is None or task.pr.head != head)

    # Whether to begin one

    def _may_begin(self) -> bool:
        standings = [each for each in self._standings.values() if each.state == "open" and each.checks != "none"]
        if len(standings) < 2 or red_base(self._state) or any(each.has_queue or each.base_is_red for each in standings):
            return False
        if time.monotonic() >= self._obstacle_holds_until:
            self._obstacle = self._pulls.obstacle()
            self._obstacle_holds_until = time.monotonic() + _SECONDS_BETWEEN_READINGS_OF_RULES
        return self._obstacle is None and self._state.policy.merge_method == "merge"

    def _gather(self) -> None:
        standings = self._standings.values()
        has_company = any(map(self._is_being_checked, standings)) and any(each.checks == "passed" for each in standings)
        if not has_company or self._suspects:
            self._gathering_since = None
            return
        if self._gathering_since is None:
            self._gathering_since = time.monotonic()
        if time.monotonic() - self._gathering_since < _SECONDS_TO_GATHER:
            message = "the forge is checking pull requests that can then land together"
            self._wait = Pending("in_line", message, "git polaris land", gate=7)

    def _is_being_checked(self, standing: Standing) -> bool:
        """A forge may run no CI on what it calls a conflict, until the base is merged into the branch."""
        is_overdue = time.time() - standing.changed_at >= self._timeout
        return standing.checks == "pending" and standing.hold != "conflict" and not is_overdue

    def _was_updated(self, task: Task, standing: Standing) -> bool:
        """Its own CI then tests it with the base, and it needs no batch."""
        assert task.pr
        if standing.head == task.pr.head or not self._branches.obtain(standing.head):
            return False
        return history.is_ancestor(self._session.repository, self._base, standing.head)

    def _give_up(self, why: str) -> None:
        self._obstacle = Obstacle(why, "")
        self._obstacle_holds_until = time.monotonic() + _SECONDS_WITHOUT_BATCHES
        self._queue.listener.event(None, f"landing one task at a time for the next hour: {why}")

    def _waiting(self, why: Pending) -> Pending:
        self.is_moving = True
        return why

    # Opening, merging and removing one

    def _last_look(self, links: Sequence[Link]) -> list[tuple[Task, MergeFact]] | None:
        """Merging the batch asks nothing of the tasks' own pull requests. `None` if one of them has left the queue."""
        facts = []
        for link in links:
            task, head = link.task, link.fact.head
            try:
                fact = self._status(task) if self._passed else self._ready[task.id].tasks[0][1]
                require_may_land(self._snapshot, task, fact)
                last_look(self._session, task, head)
                if fact.note or fact.head != head:
                    raise Pending("head_changed", f"the pull request of {task.id} has changed", holds.hint(task))
                facts.append((task, replace(fact, diff=link.fact.diff)))
            except Refused as refusal:
                self._queue.turn_down(task, refusal)
        return facts if len(facts) == len(links) else None

    def _is_made_of(self, batch: BatchBranch, links: Sequence[Link]) -> bool:
        trees = self._session.repository.run("rev-parse", *(f"{link.commit}^{{tree}}" for link in links)).text.split()
        wanted = [(link.task.id, link.fact.head, tree) for link, tree in zip(links, trees, strict=True)]
        found = [(member.task, member.head, member.tree) for member in batch.members]
        return batch.base == self._chains.base and found == wanted

    def _open(self, links: Sequence[Link], checked: ChecksFact | None) -> int:
        session, repository = self._session, self._session.repository
        name, tip = batches.build(repository, self._state, [link.commit for link in links], session.actor.agent)
        if checked:
            tip = chain.marked(repository, tip, [link.task.id for link in links], checked, session.actor.agent)
        batch = batches.read(repository, name, tip)
        # This needs no ticket: whatever becomes of the push, the next look removes a branch with no pull request.
        pushed = self._branches.remote.push([Update(f"refs/heads/{name}", None, tip)])
        if pushed.status is PushStatus.DECLINED:
            raise Refused("push_declined", f"the remote declined the branch {name}: {pushed.detail}")
        if pushed.status is not PushStatus.APPLIED:
            raise Unavailable("remote_unreachable", f"cannot push {name}: {pushed.detail}", "git polaris land")
        try:
            number = self._pulls.open(batch, [link.task for link in links])
        except Refused:
            self._delete(batch)
            raise
        self._gathering_since = None
        self._queue.listener.event(None, f"opened #{number} for {count(len(links), 'task')}")
        return number

    def _merge(self, passed: _Passed, facts: Sequence[tuple[Task, MergeFact]], checked: ChecksFact | None) -> Moved:
        session, batch = self._session, passed.batch
        if not self._are_unchanged([task for task, _ in facts]) or self._branches.fetch()[0] != batch.base:
            return Moved()
        self._pulls.merge(batch, passed.number, chain.checked_trailers(batch.tasks, checked) if checked else "")
        landed = self._await_on_base(passed)
        self._overtaken = 0
        self._delete(batch)
        # A merge call cannot name the base, so a person's push may have come just before it.
        is_tested = not history.paths_between(session.repository, batch.tip, landed)
        if is_tested:
            self._record_together(batch, facts, checked)
        else:
            self._record_together(batch, [(task, _untested(fact)) for task, fact in facts], None)
        for task in (task for task, _ in facts if task.id in self._queue.tasks):
            try:
                self._queue.record(task)
            except Refused as refusal:
                self._queue.turn_down(task, refusal)
        return Moved(landed) if is_tested else Moved(unchecked=landed)

    def _are_unchanged(self, tasks: Sequence[Task]) -> bool:
        """In the ledger. The last look at many tasks takes a while."""
        state = self._session.snapshot().state
        for task in tasks:
            now = state.task(task.id)
            if now.state != "reviewing" or now.claim != task.claim or risk.is_held(now):
                return False
        return paused(state) is None

    def _await_on_base(self, passed: _Passed) -> str:
        """The commit that brought the batch onto the base."""
        repository, tip = self._session.repository, passed.batch.tip
        for _ in Backoff(0.5, factor=1.4).tries(6):
            base, _ = self._branches.fetch()
            if history.is_ancestor(repository, tip, base):
                return entry_point(repository, base, tip)
        raise Pending("not_merged", f"the forge has not merged the batch #{passed.number} yet", "git polaris land")

    def _record_together(
        self, batch: BatchBranch, facts: Sequence[tuple[Task, MergeFact]], checked: ChecksFact | None
    ) -> None:
        """One push for gate 7, and one for gate 8."""
        steps = []
        for member, (task, fact) in zip(batch.members, facts, strict=True):
            assert task.claim
            merged = replace(fact, commit=member.commit, method="merge")
            steps.append(self._session.propose(events.Merge(merged, task.claim.fence, checked=checked), task))
        # Each is then recorded by itself, which shows whom the refusal concerns.
        with contextlib.suppress(Refused):
            self._session.writer.submit(steps)
            delivery.finish_together(self._session, batch.tasks)
            for name in batch.tasks:
                self._queue.landed(name)

    def _withdraw(self, batch: BatchBranch, number: int, why: str) -> None:
        if self._lease.take():
            self._pulls.withdraw(number, why)
            self._queue.listener.event(None, f"closed the batch #{number}: {why}")
            self._delete(batch)

    def _delete(self, batch: BatchBranch) -> None:
        """Only with the lease: another machine may be between its push and its pull request."""
        if not self._lease.take():
            return
        pushed = self._branches.remote.push([Update(f"refs/heads/{batch.name}", batch.tip, None)])
        if pushed.status is PushStatus.DECLINED:
            self._undeletable.add(batch.name)
            self._give_up(f"the remote keeps the branch {batch.name}, which could not be deleted")


def _as_task(batch: BatchBranch, number: int, member: Task) -> Task:
    """A forge is asked about a pull request through its task. This stands in for one, and is never recorded."""
    pull = PullRequest(batch.tip, member.updated_at, number)
    return replace(member, branch=batch.name, pr=pull, diff=None, returned=None, comments=())


def _untested(fact: MergeFact) -> MergeFact:
    assert fact.diff
    return replace(fact, diff=replace(fact.diff, passed=False))


def _in_line(number: int) -> Pending:
    return Pending("in_line", f"the forge is checking the batch #{number}", "git polaris land", gate=7)
