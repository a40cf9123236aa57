"""Carrying the events of a fork's lost side over to the side that goes on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from gitledger.errors import Failed, InputError, Refused
from gitledger.format import events
from gitledger.format.apply import apply
from gitledger.format.events import Action, Event, validate_event
from gitledger.format.leases import Leases
from gitledger.format.models import task_id, task_number
from gitledger.format.state import EVENT, Changes, Overlay, State
from gitledger.ledger import commits, proposals
from gitledger.ledger.replica import Replica
from gitledger.ledger.snapshot import Revision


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
    """Judge each event again. After the `fork`, one task id or issue number can mean two different tasks."""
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
