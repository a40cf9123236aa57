"""The back end for a plain git remote: one push moves the base, passes gates 7 and 8, and removes the branches."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from gitledger.advice.waits import waits_for
from gitledger.api import landing
from gitledger.errors import Failed, Pending, Refused
from gitledger.forge import chain
from gitledger.format import events
from gitledger.format.delivery import in_review
from gitledger.format.events import Action, Event
from gitledger.format.fleet import red_base
from gitledger.format.models import ChecksFact, MergeFact, Task
from gitledger.git.remote import Update
from gitledger.landing.back_end import Batch, Moved, Shared
from gitledger.landing.chains import Link, require_may_land
from gitledger.landing.checks import rests_on_the_forge
from gitledger.landing.planner import next_to_offer
from gitledger.ledger.heartbeats import PUSHING, LandingLease, holder_of
from gitledger.ledger.queue import RidersRefused
from gitledger.ledger.snapshot import Snapshot
from gitledger.tickets import effects

_CHAIN_WORTH_A_LEASE = 2


class PushTheBase:
    def __init__(self, shared: Shared, *, expects_rivals: bool) -> None:
        self._session, self._queue, self._chains, self._lease, self._judge, self._trials = shared
        self._expects_rivals = expects_rivals
        self.forget_refusals()

    def forget_refusals(self) -> None:
        """The remote may have declined a push for a reason that has passed."""
        self._takes_deletions = True
        self._takes_ledger = True
        self._suspects: list[str] = []
        """The remote may decline the commit of one of these."""

    def batches(self, snapshot: Snapshot, tasks: Sequence[Task]) -> Iterator[Batch]:
        """All that may land, as one; or half of what the remote has declined. What may not land leaves the queue."""
        self._snapshot, self._state = snapshot, snapshot.state
        if not self._may_build(self._count_unhindered(tasks)):
            return
        self._chains.fetch(self._state, tasks)
        self._must_look_again = False
        admitted = [(task, fact) for task in tasks if (fact := self._admit(task))]
        self._admitted = [task.id for task, _ in admitted]
        offered = next_to_offer(self._admitted, self._suspects)
        if offered and not self._must_look_again and self._may_build(len(offered)):
            yield Batch([(task, fact) for task, fact in admitted if task.id in offered], self)

    def move(self, links: Sequence[Link], checked: ChecksFact | None) -> Moved:
        session, remote = self._session, self._session.location.arbiter
        holder, _ = holder_of(session.snapshot(fetch=False), time.time())
        if holder not in (None, session.actor.clone):
            # Another machine has taken the lease meanwhile, and this push would spoil what it is checking.
            return Moved()
        chain.require_base_is_movable(remote, self._state.policy.base, links[0].task)
        names, tip = [link.task.id for link in links], links[-1].commit
        if checked:
            tip = chain.marked(session.repository, tip, names, checked, session.actor.agent)
        update = Update(f"refs/heads/{self._state.policy.base}", self._chains.base, tip)
        if self._takes_ledger:
            return self._push_with_ledger(links, checked, update)
        # Nothing judges this push. So we take a lease and then read the ledger, and a correction does the reverse.
        pushing = LandingLease(session.replica, session.actor, PUSHING)
        try:
            pushing.respect(session.snapshot(fetch=False))
            return self._push_alone(links, update) if pushing.take() else Moved()
        except Pending:
            return Moved()
        finally:
            pushing.give_up()

    def _push_alone(self, links: Sequence[Link], update: Update) -> Moved:
        """The tasks are then merged like any others, and the next look records that."""
        session, names = self._session, [link.task.id for link in links]
        state = session.snapshot().state
        if any(state.task(link.task.id).claim != link.task.claim for link in links):
            return Moved()
        look = partial(effects.look_at_push, session.repository)
        try:
            with effects.turn(session.tickets, chain.BASE_TARGET, look) as turn:
                is_pushed = effects.push(turn, session.location.arbiter, [update], f"land {', '.join(names)}")
        except Failed as failure:
            if failure.code != "push_declined":
                raise
            self._narrow_down(names, failure)
            return Moved()
        return Moved(update.new if is_pushed else None)

    def _narrow_down(self, declined: list[str], why: Failed) -> None:
        """A task that the remote declines by itself stays in review, and the others go on."""
        if len(declined) > 1:
            self._suspects = declined
            return
        self._queue.hold(declined[0], why)
        # The remote may decline every push. One more task shows that for less than halving all the rest.
        self._suspects = [task for task in self._admitted if task in self._queue.tasks][:1]

    def _push_with_ledger(self, links: Sequence[Link], checked: ChecksFact | None, update: Update) -> Moved:
        """A remote that declines this is asked for less the next time: no deletions, and then the base alone."""
        session, heads = self._session, {link.task.id: link.fact.head for link in links}
        remade = {links[-1].commit: str(update.new)}
        steps = [step for link in links for step in self._gates(link, remade, checked)]
        deletions = landing.deletions(session, self._state, heads) if self._takes_deletions else []
        lease_ending = self._lease.ending() if len(links) == len(self._queue.tasks) else []
        try:
            session.writer.submit(steps, riders=[update, *deletions, *lease_ending])
        except RidersRefused as refusal:
            if not refusal.has_moved:
                self._takes_ledger = bool(deletions)
                self._takes_deletions = False
            return Moved()
        except Refused:
            # The ledger judges the events once more. If it has changed, the next look finds whom that concerns.
            if session.snapshot(fetch=False).commit == self._snapshot.commit:
                raise
            return Moved()
        if lease_ending:
            self._lease.is_ours = False
        landing.remove_local_refs(session, list(heads))
        for task in heads:
            self._queue.landed(task)
        return Moved(update.new)

    def _gates(self, link: Link, remade: dict[str, str], checked: ChecksFact | None) -> list[Event[Action]]:
        session, task = self._session, link.task
        assert task.claim and link.fact.commit
        fact = replace(link.fact, commit=remade.get(link.fact.commit, link.fact.commit))
        merged = events.Merge(fact, task.claim.fence, checked=checked)
        done = events.Done(session.forge(self._state.policy).close_issue(task))
        return [session.propose(merged, task), session.propose(done, task)]

    def _admit(self, task: Task) -> MergeFact | None:
        """The branch as it stands, if it may be merged. Any other task leaves the queue, or has just had its trial."""
        try:
            if task.state != "merged":
                in_review(self._state, task)
                fact = self._chains.status(task)
                if self._trials.run_if_due(task, fact, self._chains.base):
                    self._must_look_again = True
                    return None
                if fact.commit is None:
                    require_may_land(self._snapshot, task, fact)
                    rests_on_the_forge(self._state, self._judge.settings_on(self._chains.base))
                    return fact
            self._queue.record(task)
        except Refused as refusal:
            # Another machine may have landed it, and removed its branch, since the ledger was fetched.
            is_done = refusal.code == "not_pushed" and self._session.snapshot().state.task(task.id).state == "done"
            if not is_done:
                self._queue.turn_down(task, refusal)
        return None

    def _may_build(self, length: int) -> bool:
        """Machines that build the same long chain waste all of that work but one's. The lease costs only a push."""
        clones = {holding.claim.clone for holding in self._state.holdings()}
        has_rivals = self._expects_rivals or len(clones) > 1
        is_worth_it = has_rivals and length >= _CHAIN_WORTH_A_LEASE and not red_base(self._state)
        return not is_worth_it or self._lease.take()

    def _count_unhindered(self, tasks: Sequence[Task]) -> int:
        """From the ledger alone."""
        leases = self._snapshot.leases(time.time())
        steps = (waits_for(task, self._state, leases) for task in tasks if task.state == "reviewing")
        return sum(not step.needs_person for step in steps if step)
