"""One event is one commit: making them, and walking them."""

import json
from collections.abc import Iterator

from gitledger.format.apply import apply
from gitledger.format.events import Action, Event, Register, Repair, revive_event
from gitledger.format.models import task_id
from gitledger.format.state import EVENT
from gitledger.format.times import seconds_of
from gitledger.git.objects import Commit, ObjectStore, Reader, commit_bytes, read_commit
from gitledger.ledger.snapshot import Revision
from gitledger.ledger.tree import Damaged, Tree
from gitledger.text import count, printable

TRAILER = "Polaris-Operation: "


def append(objects: ObjectStore, before: Revision | None, event: Event[Action], email: str) -> Revision:
    """Judge the event and write its commit. Nothing points at that commit yet."""
    changes = apply(before.state if before else None, event)
    tree = (before.tree if before else Tree(objects, None)).updated(changes, objects.write)
    assert tree.oid
    parents = parents_of(event, before.commit if before else None)
    content = commit_bytes(tree.oid, parents, event.actor.agent, email, seconds_of(event.time), _message(event))
    return Revision(objects.write("commit", content), tree)


def parents_of(event: Event[Action], previous: str | None) -> tuple[str, ...]:
    """The commit before; for a repair, the last one that it voids, and the other side of a fork."""
    if isinstance(event.data, Repair):
        repair = event.data
        last = repair.voids[-1] if repair.voids else repair.restores
        return (last, repair.kept) if repair.kept else (last,)
    return (previous,) if previous else ()


def walk(reader: Reader, tip: str, stop: str | None = None) -> Iterator[Commit]:
    """From the tip back along first parents, up to but without `stop`."""
    oid: str | None = tip
    while oid and oid != stop:
        commit = read_commit(reader, oid)
        yield commit
        oid = commit.parents[0] if commit.parents else None


def operation_of(commit: Commit) -> str | None:
    last_line = commit.message.rstrip("\n").rpartition("\n")[2]
    return last_line.removeprefix(TRAILER) if last_line.startswith(TRAILER) else None


def event_of(revision: Revision) -> Event[Action]:
    try:
        return revive_event(json.loads(revision.tree.content(EVENT) or b""))
    except (ValueError, KeyError, TypeError, AttributeError):
        raise Damaged(f"the ledger's commit {revision.commit} holds no readable event") from None


def tasks_of(revision: Revision, event: Event[Action]) -> list[str]:
    """The tasks that the revision's event is about."""
    if isinstance(event.data, Register):
        end = revision.state.counters.next_task
        return [task_id(number) for number in range(end - len(event.data.tasks), end)]
    return [event.task] if event.task else []


def _message(event: Event[Action]) -> str:
    """The agent's name is the only user text in it, and stays on the subject line, where it can forge no trailer."""
    what = count(len(event.data.tasks), "task") if isinstance(event.data, Register) else event.task
    subject = " ".join(filter(None, [event.type, what, f"by {printable(str(event.actor))}"]))
    return f"{subject}\n\n{TRAILER}{event.operation}\n"
