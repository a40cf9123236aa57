"""`revert`: a person's order, and the task that takes git's inverse of a done task to review."""

import time
from dataclasses import replace

from gitledger.api import claims, corrections, delivery, queries, reverts
from gitledger.api.session import Session
from gitledger.api.views import TaskView
from gitledger.errors import PolarisError, Refused
from gitledger.forge.branches import Branches
from gitledger.forge.chain import subject_of
from gitledger.forge.diffs import ChangeFinder
from gitledger.forge.inverse import Inverse, inverse, start_of
from gitledger.format import events, fleet, gates, limits, paths
from gitledger.format.events import Action, Event, NewTask
from gitledger.format.models import Task, Undoing, task_id
from gitledger.format.record import Record, record
from gitledger.format.reverts import (
    OrderRevert,
    RecordRevert,
    TakeOrder,
    known_reverts,
    order_for,
    require_done,
    stored,
)
from gitledger.format.state import State
from gitledger.git import history
from gitledger.git.repository import commit_tree
from gitledger.text import count, redact
from gitledger.wording import steps

_MOST_TRIES = 5


@record
class Reverted(Record):
    task: TaskView
    """The one that was undone."""
    through: TaskView | None
    """The task that undid it. `None` if its work was off the base already."""
    done_dependants: list[str]
    """They were built on it, directly or through others, and stay on the base."""
    waiting: list[str]
    """The open tasks that depend on it."""
    left: list[str]
    """The changelogs that keep its entry."""


class Revert:
    """The steps of one revert. Each is skipped if an earlier attempt has taken it."""

    def __init__(self, session: Session, task: str, reason: str) -> None:
        limits.check_reason(reason)
        self._session, self._reason = session, reason
        self._task = session.find(session.snapshot().state, task)
        session.require_newest_format()
        require_done(self._task)
        self._left: tuple[str, ...] = ()

    @property
    def _state(self) -> State:
        return self._session.snapshot(fetch=False).state

    def order(self) -> None:
        """Record the order, with a claimed task that carries it out unless there is nothing left to undo."""
        for tries_left in reversed(range(_MOST_TRIES)):
            state = self._state
            if order_for(state, self._task.id):
                return
            try:
                self._session.writer.submit(self._ordering(state))
            except Refused as refusal:
                if refusal.code != "revert_outdated" or not tries_left:
                    raise
                continue
            corrections.stop_merges(self._session, state)
            return

    def to_review(self) -> str | None:
        """Returns the task that is left to land, if any."""
        session, carrier = self._session, self._carrier()
        if carrier is None or carrier.state == "done":
            return None
        if carrier.pr:
            return carrier.id
        if carrier.returned:
            message = f"{carrier.id}, which reverts {self._task.id}, is left to an agent: {carrier.reason}"
            raise Refused("returned", message, f"git polaris status {carrier.id}", gate=7)
        policy = self._state.policy
        if not (carrier.claim and session.identity.holds(carrier.claim, session.location.clone)):
            claims.assign(session, carrier.id)
        name = carrier.branch or steps.branch_name(policy.branch_patterns, carrier.issue, f"undo {carrier.id}")
        delivery.branch(session, carrier.id, name)
        base, pushed = self._branches().fetch(name)
        if pushed is None:
            assert carrier.undoes
            tree = self._inverse(carrier.undoes.start, base).tree
            message = f"{self._title}\n\nThis reverts commit {self._task.merge_commit}.\n\nPolaris-Task: {carrier.id}\n"
            commit = commit_tree(session.repository, tree, [base], message, session.identity.agent)
            delivery.push_branch(session, carrier.id, commit=commit)
        return delivery.to_review(session, carrier.id, create=True).id

    def not_landed(self, carrier: str, error: PolarisError) -> PolarisError:
        """The landing's error, with what a person must know to go on or to take the order back."""
        built_on_it = self.done_dependants()
        error.message = f"{self._task.id} is not reverted yet: {error.message}"
        if built_on_it:
            error.message += f"; these done tasks depend on it: {', '.join(built_on_it)}"
        giving_up = f"to keep {self._task.id} after all, git polaris cancel {carrier} --reason TEXT"
        error.hint = "; ".join(filter(None, [error.hint, giving_up]))
        error.details |= {"through": carrier, "done_dependants": built_on_it}
        return error

    def result(self) -> Reverted:
        session, name = self._session, self._task.id
        task = queries.status(session, name)
        state, carrier = self._state, self._carrier()
        return Reverted(
            task=task,
            through=queries.status(session, carrier.id) if carrier else None,
            done_dependants=self.done_dependants(),
            waiting=[other.id for other in state.open_tasks() if name in other.waiting_on],
            left=list(self._left),
        )

    def done_dependants(self) -> list[str]:
        state = self._state
        gone = known_reverts(state)
        done = [task for task in state.finished_tasks() if task.state == "done" and task.id not in gone]
        reached = {self._task.id}
        while more := {task.id for task in done if not reached.isdisjoint(task.depends_on)} - reached:
            reached |= more
        return [task.id for task in done if task.id in reached and task.id != self._task.id]

    def _carrier(self) -> Task | None:
        order = order_for(self._state, self._task.id)
        return self._state.task(order.through) if order and order.through else None

    @property
    def _title(self) -> str:
        return f"Revert {self._task.id}: {subject_of(self._task.title)}"

    def _branches(self) -> Branches:
        return Branches(self._session.location.arbiter, self._state.policy.base)

    def _ordering(self, state: State) -> list[Event[Action]]:
        """Whatever can be refused is refused here, before an issue is opened that could not be taken back."""
        session, task = self._session, self._task
        order = session.as_person(session.propose(OrderRevert(stored(state).revision + 1, self._reason), task), state)
        base, _ = self._branches().fetch(deepen=bool(session.repository.shallow_commits()))
        start = self._start(base)
        by_hand = {each.task.id: each.commit for each in reverts.reverted(session, state, base, None)}
        undone_by = known_reverts(state).get(task.id) or by_hand.get(task.id)
        try:
            changed = history.paths_between(session.repository, base, self._inverse(start, base).tree)
        except Refused:
            # Whoever reverted it by hand has resolved that conflict.
            if undone_by is None:
                raise
            changed = set()
        if not changed:
            return [order, session.propose(RecordRevert(undone_by or base), task)]
        fleet.require_running(state, gate=4)
        locks = tuple(paths.as_lock(path) for path in sorted(changed))
        self._require_free(state, locks)
        assert task.merge_commit
        undoes = Undoing(task.id, start, task.merge_commit, task.diff.impact.risk if task.diff else None)
        carrier = task_id(state.counters.next_task)
        return [
            order,
            session.propose(events.Register((self._entry(state, undoes, locks),))),
            # In the same push, so that no worker hands it to an agent.
            replace(session.propose(TakeOrder(undoes)), task=carrier),
            replace(session.propose(events.Assign()), task=carrier),
        ]

    def _start(self, base: str) -> str:
        task, repository, policy = self._task, self._session.repository, self._state.policy
        commit = task.merge_commit and repository.commit_of(task.merge_commit)
        start = None
        if commit and history.is_ancestor(repository, commit, base):
            start = start_of(ChangeFinder(self._branches(), policy.shared_paths), task)
        if start is None:
            message = f"no commit on {policy.base} is known to hold the work of {task.id}"
            raise Refused("no_commits", message, "find its commits with git log, and use git revert", gate=7)
        return start

    def _inverse(self, start: str, base: str) -> Inverse:
        found = inverse(self._session.repository, self._task, start, base, self._state.policy.shared_paths)
        if found.conflicts:
            raise self._conflict(base, list(found.conflicts))
        self._left = found.left
        return found

    def _conflict(self, base: str, files: list[str]) -> Refused:
        task, repository = self._task, self._session.repository
        parents = history.first_parents(repository, "--first-parent", f"{task.merge_commit}..{base}")
        touched = history.paths_by_commit(repository, parents)
        by_merge = {each.merge_commit: each.id for each in self._state.finished_tasks()}
        later = [by_merge[each] for each in parents if each in by_merge and touched.get(each, set()) & set(files)]
        message = f"later changes to {count(len(files), 'file')} stand on the work of {task.id}: {', '.join(files[:5])}"
        hint = "use git revert, resolve the conflict and push; or register a task for it"
        if later:
            message += f"; they are from {', '.join(later[:10])}"
            hint = f"undo those first, newest first: git polaris revert {later[0]} --reason TEXT"
        details = {"files": files, "tasks": later, "done_dependants": self.done_dependants()}
        return Refused("merge_conflict", message, hint, gate=7, details=details)

    def _require_free(self, state: State, locks: tuple[str, ...]) -> None:
        """The order ends the claims of the task's dependants, and a lapsed lease is taken over."""
        leases = self._session.snapshot(fetch=False).leases(time.time())
        held = [
            (path, holding)
            for path, holding in gates.obstacles(state, replace(self._task, files=locks))
            if self._task.id not in state.task(holding.task).depends_on and not leases.has_lapsed(holding)
        ]
        if held:
            holdings = list({holding.task: holding for _, holding in held}.values())
            message = f"reverting {self._task.id} needs {steps.held_paths(len({path for path, _ in held}), holdings)}"
            hint = f"wait for it, or git polaris park {holdings[0].task} --reason TEXT"
            raise Refused("lock_conflict", message, hint, gate=4, rows=[leases.row(*each) for each in held])

    def _entry(self, state: State, undoes: Undoing, locks: tuple[str, ...]) -> NewTask:
        description = (
            f"Undo what {undoes.task} landed, and nothing else: git diff {undoes.start} {undoes.commit} shows it.\n\n"
            f"Why: {redact(self._reason)}"
        )
        entry = NewTask(self._title, description, files=locks, extra={"priority": 0})
        if not state.policy.forge_traits.keeps_issues:
            return entry
        issue = self._session.forge(state.policy).create_issue(entry.title, description)
        return replace(entry, issue=issue.fact.number, fact=issue.fact)
