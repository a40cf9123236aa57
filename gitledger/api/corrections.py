"""What goes with a correction or a pause outside the ledger: stopping the forge's merge, and putting old work aside."""

import contextlib
import time
from dataclasses import replace

from gitledger.api import conversation
from gitledger.api.session import Session
from gitledger.errors import Failed, Refused
from gitledger.forge import batches
from gitledger.forge.branches import Branches
from gitledger.format.events import Action, Event
from gitledger.format.models import PullFact, Task
from gitledger.format.notes import AddNote
from gitledger.format.state import State
from gitledger.git.remote import Update
from gitledger.git.repository import commit_tree
from gitledger.ledger import kept_refs
from gitledger.ledger.heartbeats import PUSHING, holder_of
from gitledger.ledger.writer import Answer
from gitledger.system.backoff import Backoff


def require_unmerged(session: Session, state: State, task: Task) -> None:
    """The ledger may not know of a merge yet. A forge that is down must not keep a person from correcting a task."""
    with contextlib.suppress(Failed):
        if task.state == "reviewing":
            unmerged_pull(session, state, task)


def unmerged_pull(session: Session, state: State, task: Task) -> PullFact:
    """Of a task in review."""
    pull = session.forge(state.policy).recorded_pull(task)
    if pull.state == "merged":
        message = f"the work of {task.id} is on {state.policy.base} already"
        raise Refused("merged", message, f"git polaris merge {task.id}", gate=7)
    return pull


def stop_merges(session: Session, since: State) -> None:
    """Of the tasks that were sent back after that state."""
    for task in session.snapshot(fetch=False).state.open_tasks():
        if task.corrected_at > since.counters.seq and task.claim is None and task.latest_pull:
            stop_merge(session, replace(task, pr=task.latest_pull))


def stop_merge(session: Session, task: Task) -> None:
    """For a task that has just left review, given as it was there.

    A landing takes the lease and then reads the ledger once more, and we have written the ledger before we read the
    lease. So either it sees the correction, or we see its lease.
    """
    assert task.pr
    policy = session.snapshot(fetch=False).state.policy
    if not policy.forge_traits.keeps_pulls:
        require_not_pushed(session, task)
        return
    snapshot = session.snapshot()
    pull = f"#{task.pr.number}"
    try:
        standing = conversation.find_standing(session, task)
        if standing and standing.state == "open" and not standing.is_queued and holder_of(snapshot, time.time())[0]:
            _move_heads(session, snapshot.state, task)
            standing = conversation.find_standing(session, task)
        if standing and standing.is_queued:
            conversation.withdraw(session, task)
            standing = conversation.find_standing(session, task)
    except Failed as failure:
        message = f"{task.id} has left review, but the forge may still merge {pull}: {failure.message}"
        raise Refused("pull_open", message, f"see that {pull} is in no merge queue", gate=7) from None
    if standing and standing.is_queued:
        message = f"{task.id} has left review, but the forge would not take {pull} out of its merge queue"
        raise Refused("pull_open", message, f"take {pull} out on the forge", gate=7)
    if standing and standing.state == "merged":
        raise _too_late(task, f"the forge had just merged {pull}")


def require_not_pushed(session: Session, task: Task) -> None:
    """For a task that has just left review. A push of the base alone cannot be stopped, so see what it brings."""
    snapshot = session.snapshot()
    policy = snapshot.state.policy
    if PUSHING not in snapshot.heartbeat_refs:
        return
    for _ in Backoff(0.5, factor=1.4).tries(10):
        if holder_of(snapshot, time.time(), PUSHING)[0] is None:
            break
        snapshot = session.snapshot()
    else:
        raise _too_late(task, f"a landing is pushing to {policy.base}, and may bring its work")
    if session.forge(policy).recorded_pull(task).state == "merged":
        raise _too_late(task, f"its work had just reached {policy.base}")


def _too_late(task: Task, why: str) -> Refused:
    message = f"{task.id} has left review, but {why}"
    return Refused("merged_unchecked", message, f"git polaris status {task.id}", gate=7)


def empty_the_queue(session: Session, state: State) -> None:
    """A merge queue knows nothing of a pause. The tasks stay in review, and a landing queues them again."""
    waiting = [task for task in state.open_tasks() if task.state == "reviewing"]
    if not waiting or not state.policy.forge_traits.keeps_pulls:
        return
    forge, hint = session.forge(state.policy), "see that the forge's merge queue has none of the fleet's pull requests"
    try:
        standings = forge.standings(waiting) or {}
        queued = [task for task in waiting if task.id in standings and standings[task.id].is_queued]
        for task in queued:
            conversation.withdraw(session, task)
        if queued:
            standings = forge.standings(queued) or {}
    except Failed as failure:
        message = f"the fleet is paused, but a merge queue may still merge its tasks: {failure.message}"
        raise Refused("pull_open", message, hint, gate=7) from None
    if left := [name for name, standing in standings.items() if standing.is_queued]:
        message = f"the fleet is paused, but the forge would not take {', '.join(left)} out of its merge queue"
        raise Refused("pull_open", message, hint, gate=7)


def _move_heads(session: Session, state: State, task: Task) -> None:
    """Of its branch, and of a batch that has it.

    A merge call names the head that was checked, so an empty commit makes the forge refuse one that is on its way.
    """
    branches = Branches(session.location.arbiter, state.policy.base)
    _, heads = branches.fetch_all([str(task.branch)])
    _, found = batches.on_the_remote(branches, state)
    heads |= {batch.name: batch.tip for batch in found if task.id in batch.tasks}
    message = f"Send {task.id} back\n\nPolaris-Task: {task.id}\n"
    for name, head in heads.items():
        commit = commit_tree(session.repository, f"{head}^{{tree}}", [head], message, "git polaris")
        branches.remote.push([Update(f"refs/heads/{name}", head, commit)])


def start_afresh(session: Session, state: State, tasks: list[Task], steps: list[Event[Action]]) -> Answer:
    """Submit the events that restart these tasks. Their branches stay, and their kept work gets a lasting name."""
    notes, copies = [], []
    for task in tasks:
        saved = _lasting_copies(session, task)
        copies += saved
        places = [*filter(None, [task.branch]), *(each.ref for each in saved)]
        if places:
            text = f"It starts again from {state.policy.base}. Do not go on from the old work: {', '.join(places)}"
            notes.append(session.propose(AddNote(text), task))
    answer = session.writer.submit([*steps, *notes], riders=copies)
    for task in tasks:
        try:
            session.forge(state.policy).close_pull(task, f"{task.id} starts again from {state.policy.base}.")
        except Failed as failure:
            message = f"{task.id} starts again, but a pull request from {task.branch} is still open: {failure.message}"
            raise Refused("pull_open", message, "close it on the forge") from None
    return answer._replace(tasks=[task.id for task in tasks])


def _lasting_copies(session: Session, task: Task) -> list[Update]:
    """The next run, and the landing, delete a task's kept work."""
    location = session.location
    here = session.repository.refs(f"{kept_refs.local_prefix(location, task.id)}/")
    if here:
        # Work that holds a secret, or that the remote declined, is only in this clone.
        session.repository.update_refs({ref.replace("/kept/", "/former/", 1): tip for ref, tip in here.items()})
    prefix = location.heartbeats.removesuffix("heartbeats/")
    kept, former = f"{kept_refs.remote_prefix(location, task.id)}-", f"{prefix}former/{task.id}-"
    found = location.arbiter.list_refs(f"{kept}*", f"{former}*")
    wanted = {former + ref.removeprefix(kept): tip for ref, tip in found.items() if ref.startswith(kept)}
    if wanted:
        kept_refs.fetch(location, task.id)
    return [Update(ref, None, tip) for ref, tip in wanted.items() if ref not in found]
