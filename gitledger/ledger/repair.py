"""`repair`: bringing back a ledger that vanished, was rewound, forked or replaced, or has an invalid tip.

Every repair is a fast-forward of what the remote has, so nothing that it holds becomes unreachable.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from gitledger.errors import Failed, InputError, Refused
from gitledger.format import events, limits, upkeep, versions
from gitledger.format.apply import apply, evidence_for
from gitledger.format.events import A, Action, Event, Repair, Upgrade, propose, validate_event
from gitledger.format.leases import Leases
from gitledger.format.models import Actor, Counters, task_id, task_number
from gitledger.format.state import COUNTERS, EVENT, Changes, NextState, Overlay, State
from gitledger.format.times import stamp
from gitledger.git import history
from gitledger.git.objects import MissingObject
from gitledger.git.remote import Update
from gitledger.ledger import commits, heartbeats, proposals, start
from gitledger.ledger.audit import Audit
from gitledger.ledger.replay import Problem
from gitledger.ledger.replica import Replica
from gitledger.ledger.snapshot import Revision, snapshot_from
from gitledger.ledger.tree import Damaged
from gitledger.ledger.writer import Writer
from gitledger.tickets import effects
from gitledger.tickets.store import new_operation_id


@dataclass(frozen=True)
class SideCommit:
    """A commit that the remote once accepted, and that the repaired history does not run through."""

    commit: str
    event: Event[Action] | None
    tasks: tuple[str, ...] = ()
    again: Event[Action] | None = None
    """The event that repeats it."""
    renamed: tuple[str, ...] = ()
    """The ids that its tasks have from now on."""
    why_not: str | None = None
    """With neither this nor `again`, the repaired ledger already is as the event made it."""


def side_commits(replica: Replica, oids: Sequence[str]) -> list[SideCommit]:
    found = []
    for oid in oids:
        try:
            revision = Revision.at(replica.objects, oid)
            event = validate_event(revision.tree.content(EVENT) or b"")
            found.append(SideCommit(oid, event, tuple(commits.tasks_of(revision, event))))
        except (Failed, ValueError, TypeError, RecursionError):
            found.append(SideCommit(oid, None, why_not="it holds no readable event"))
    return found


def carry(state: State, missing: Sequence[SideCommit], fork: Revision, now: float) -> list[SideCommit]:
    """Judge the lost side's events again. After the `fork`, one task id or issue number can mean two tasks."""
    changes: Changes = {}
    names: dict[str, str] = {}

    def rename(reference: str) -> str:
        if reference.startswith("#"):
            meant = Revision.at(fork.tree.reader, side_commit.commit).state.task_of_issue(int(reference[1:]))
            reference = meant.id if meant else reference
        inside = (
            side_commit.event and isinstance(side_commit.event.data, events.Register) and reference in side_commit.tasks
        )
        if inside:
            return f"entry:{side_commit.tasks.index(reference)}"
        if not reference.startswith("task-") or task_number(reference) < fork.state.counters.next_task:
            return reference
        if reference not in names:
            raise Refused("not_carried", f"{reference} itself was not carried over")
        return names[reference]

    result = []
    for side_commit in missing:
        current = State(Overlay(state.records, changes))
        first = current.counters.next_task
        try:
            event = proposals.resolve(current, _proposal(side_commit, rename), Leases(now, {}))
            if event is None:
                result.append(side_commit)
                continue
            changes.update(apply(current, event))
        except (Refused, InputError) as refusal:
            result.append(replace(side_commit, why_not=refusal.message))
            continue
        if isinstance(event.data, events.Register):
            names.update({old: task_id(first + index) for index, old in enumerate(side_commit.tasks)})
        result.append(
            replace(side_commit, again=event, renamed=tuple(names.get(old, old) for old in side_commit.tasks))
        )
    return result


def _proposal(side_commit: SideCommit, rename: Callable[[str], str]) -> Event[Action]:
    event = side_commit.event
    if event is None or not event.data.traits.carried_over:
        raise Refused(
            "not_carried", side_commit.why_not or "claims, and what was done under them, are not carried over"
        )
    data, task = event.data, event.task and rename(event.task)
    if event.proof and task != event.task:
        raise Refused("not_carried", "it was signed for the task's old id")
    data = data.renamed(rename)
    if isinstance(data, events.Cancel | events.Park) and not event.proof:
        data = replace(data, fence=None, forced=False)
    return replace(event, data=data, task=task)


Prove = Callable[[Event[Action], State], Event[Action]]
"""Adds a person's proof to an event, as the state's policy asks."""
_OFF_THE_LINE = "it is no part of the line of history that goes on"


@dataclass
class RepairPlan:
    """What a repair will do."""

    problems: list[Problem]
    remote_tip: str | None
    base: Revision | None = None
    """The valid revision that the repaired ledger continues from; `None` when nothing is wrong."""
    repair: Repair | None = None
    """`None` when pushing `base` is all that it takes."""
    voided: list[SideCommit] = field(default_factory=list)
    carried: list[SideCommit] = field(default_factory=list)
    lost: list[SideCommit] = field(default_factory=list)
    ended_claims: list[str] = field(default_factory=list)
    upgrade: Upgrade | None = None
    """Follows the repair of an older ledger's fork, since what is carried over is written in the newest format."""


def plan(replica: Replica, found: Audit, actor: Actor) -> RepairPlan:
    done = found.replay
    if not found.problems:
        return RepairPlan([], found.tip)
    if done and done.has_newer_format:
        newer = next(problem for problem in done.problems if problem.code == "newer_format")
        raise Failed(newer.code, f"{newer.message}; a newer format is never repaired", "upgrade git polaris")
    kind = found.divergence.code if found.divergence else None
    if kind in ("ledger_vanished", "ledger_rewound", "ledger_replaced") or (not kind and _is_bypassed(replica, found)):
        assert found.known
        result = RepairPlan(found.problems, found.tip, Revision.at(replica.objects, found.known))
        if kind in ("ledger_vanished", "ledger_rewound"):
            return result
        return _join(replica, result, found.tip, None)
    if done is None or done.good is None:
        hint = "run git polaris repair in a clone that has seen the real ledger"
        raise Failed("ledger_damaged", "not even the ledger's first commit is valid", hint)
    voids = tuple(problem.commit for problem in done.problems)
    # An invalid merge can have brought in commits that were the ledger's tip in their day.
    merged_in = [oid for oid in _only_in(replica, found.tip, done.good.commit) if oid not in voids]
    result = RepairPlan(found.problems, found.tip, done.good, voided=side_commits(replica, voids))
    result.lost = [replace(each, why_not=_OFF_THE_LINE) for each in side_commits(replica, merged_in) if each.event]
    lost = tuple(side_commit.commit for side_commit in result.lost)
    result.repair = Repair(done.good.commit, _counters(replica, done.good, (*voids, *lost)), voids, lost=lost)
    return _join(replica, result, found.known, actor) if kind else result


def perform(writer: Writer, intended: RepairPlan, actor: Actor, prove: Prove) -> None:
    replica, location = writer.replica, writer.replica.location
    head = intended.base
    assert head
    if intended.repair:
        event = prove(propose(intended.repair, actor), head.state)
        head = commits.append(
            replica.objects, head, _stamped(event, intended.repair.counters.seq, head.state), replica.email
        )
        if intended.upgrade:
            event = prove(propose(intended.upgrade, actor), head.state)
            event = _stamped(event, head.state.counters.seq + 1, head.state)
            head = commits.append(replica.objects, head, event, replica.email)
        for side_commit in intended.carried:
            assert side_commit.again
            head = commits.append(replica.objects, head, side_commit.again, replica.email)
    refs = {**location.repository.refs(location.seen_heartbeats), location.known_ref: head.commit}
    restored = snapshot_from(location, replica.objects, refs, head)
    assert restored
    updates = [Update(location.ref, intended.remote_tip, head.commit)]
    updates += heartbeats.extensions(replica, restored, new_operation_id())
    with effects.turn(writer.tickets, start.TARGET, partial(effects.look_at_push, location.repository)) as turn:
        if not effects.push(turn, location.arbiter, updates, "repair"):
            raise Refused("ledger_changed", "the remote's ledger changed meanwhile", "git polaris repair")
    with replica.sole_access():
        replica.set_refs({location.copy_of(update.ref): update.new for update in updates})


def _is_bypassed(replica: Replica, found: Audit) -> bool:
    """Whether what this clone has seen is in the remote's history only as the second parent of an invalid merge."""
    good = found.replay.good if found.replay else None
    if found.known is None or any(problem.commit == found.known for problem in found.problems):
        return False
    return good is None or not history.is_ancestor(replica.repository, found.known, good.commit)


def _join(replica: Replica, result: RepairPlan, other: str | None, carrier: Actor | None) -> RepairPlan:
    """Make the plan keep the other side of a fork reachable. With a `carrier`, that side is valid, and is carried."""
    assert other and result.base
    base, voids = result.base, result.repair.voids if result.repair else ()
    ours = voids[-1] if voids else base.commit
    only_there = _only_in(replica, other, ours)
    dropped = (*voids, *only_there, *(side_commit.commit for side_commit in result.lost))
    repair = Repair(base.commit, _counters(replica, base, dropped), voids, other)
    missing = [
        replace(side_commit, why_not=side_commit.why_not or _OFF_THE_LINE)
        for side_commit in side_commits(replica, only_there)
    ]
    if carrier and (fork := _fork_point(replica, base.commit, other)):
        line = side_commits(replica, _only_in(replica, other, ours, "--first-parent"))
        upgrade = Upgrade(versions.NEWEST)
        if not upgrade.is_in_effect(base.state, None):
            result.upgrade = upgrade
        trial = _after(base.state, repair, result.upgrade, carrier)
        judged = {each.commit: each for each in carry(trial, line, Revision.at(replica.objects, fork), time.time())}
        missing = [judged.get(side_commit.commit, side_commit) for side_commit in missing]
    result.carried = [side_commit for side_commit in missing if side_commit.again]
    result.lost += [side_commit for side_commit in missing if side_commit.why_not]
    result.ended_claims = [holding.task for holding in base.state.holdings()]
    result.repair = replace(repair, lost=tuple(side_commit.commit for side_commit in result.lost))
    return result


def _only_in(replica: Replica, tip: str | None, other: str, *options: str) -> list[str]:
    assert tip
    return history.commits(replica.repository, "--topo-order", "--reverse", *options, tip, f"^{other}")


def _fork_point(replica: Replica, one: str, other: str) -> str | None:
    """The last commit on both lines. Git's merge base would be later, if a repair has joined the two before."""
    line = set(history.commits(replica.repository, "--first-parent", one))
    return next((commit.oid for commit in commits.walk(replica.objects, other) if commit.oid in line), None)


def _after(state: State, repair: Repair, upgrade: Upgrade | None, actor: Actor) -> State:
    """The state after a repair, for planning: the person's proof is asked for only when it is made."""
    after = NextState(state)
    upkeep.repair(after, _stamped(propose(repair, actor), repair.counters.seq, state))
    if upgrade:
        upkeep.upgrade(after, propose(upgrade, actor))
        after.changes[COUNTERS] = replace(after.counters, seq=after.counters.seq + 1)
    return after


def _stamped(event: Event[A], seq: int, state: State) -> Event[A]:
    event = replace(event, operation=new_operation_id(), seq=seq, time=stamp(time.time()))
    return replace(event, evidence=evidence_for(event, state.policy))


def _counters(replica: Replica, base: Revision, dropped: tuple[str, ...]) -> Counters:
    """Past every task id and fence that a dropped commit may have handed out."""
    highest = dict(vars(base.state.counters))
    for commit in dropped:
        try:
            theirs = Revision.at(replica.objects, commit).state.counters
        except (Damaged, MissingObject, ValueError):
            continue
        for name, number in vars(theirs).items():
            if type(number) is int and number < limits.ISSUE // 2:
                highest[name] = max(highest[name], number)
    return Counters(**{**highest, "seq": highest["seq"] + 1})


def follow(replica: Replica) -> str | None:
    """Forget what this clone has seen, and follow the remote. Returns the forgotten tip, which stays reachable."""
    location = replica.location
    if not location.has_remote:
        hint = f"git remote add {location.remote_name} <URL>"
        raise InputError("remote_missing", "there is no remote to follow", hint)
    with replica.sole_access():
        known = replica.repository.refs(location.known_ref).get(location.known_ref)
        keep = {f"{location.seen}/forgotten/{known}": known} if known else {}
        replica.set_refs({location.known_ref: None, location.audited_ref: None, **keep})
        location.set_local(False)
    return known
