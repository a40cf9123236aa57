"""What each person in this clone was last shown of a task, so that `approve` covers that and nothing newer."""

import contextlib
import hashlib
from collections.abc import Iterable
from pathlib import Path

from gitledger import lazy
from gitledger.advice.waits import InboxItem
from gitledger.api.session import Session
from gitledger.api.views import TaskView
from gitledger.errors import Refused
from gitledger.format import gates, risk
from gitledger.format.models import FINISHED, Task
from gitledger.format.state import State
from gitledger.ledger.snapshot import Revision
from gitledger.system import files

with lazy.imports():
    from gitledger.ledger import commits


def remember(session: Session, state: State, tasks: Iterable[Task], *, replacing: bool = True) -> None:
    """Note what these tasks ask a person to approve.

    What renews itself, or only mentions a task in passing, may have gone unread. It replaces no earlier note.
    """
    for task in tasks:
        digest = _digest_on_offer(task, state)
        if digest is None:
            continue
        if replacing or _noted(session, task) is None:
            note(session, task, digest)


def remember_one(session: Session, state: State, task: Task) -> None:
    """A look at the task alone renews the note even when nothing waits, so that a refusal can always be got past."""
    if _noted(session, task) and (digest := risk.digest(task)) and _digest_on_offer(task, state) is None:
        note(session, task, digest)
    remember(session, state, [task])


def remember_inbox(session: Session, state: State, items: Iterable[InboxItem]) -> None:
    asking = [state.task(item.task) for item in items if item.task and item.code == "approval_needed"]
    remember(session, state, asking)


def own_change(session: Session, view: TaskView) -> TaskView:
    """Whoever changes a task's impact, paths or diff is shown the result."""
    state = session.snapshot(fetch=False).state
    remember_one(session, state, state.task(view.id))
    return view


def in_passing(session: Session) -> None:
    """Note what waits now, where nothing was noted before. For a command that has printed the next steps."""
    if known := session.replica.known():
        waiting = filter(risk.is_held, known.state.open_tasks())
        remember(session, known.state, waiting, replacing=False)


def note(session: Session, task: Task, digest: str) -> None:
    if session.run_folder:
        return  # No person is looking through a run's agent.
    file = _files(session, task)[0]
    # A clone that cannot be written to can still be read, and nothing can be approved from it.
    with contextlib.suppress(OSError):
        if files.read_note(file) != {"digest": digest}:
            files.write_note(file, {"digest": digest})


def forget(session: Session, task: Task) -> None:
    for file in _files(session, task):
        file.unlink(missing_ok=True)


def require_unchanged(session: Session, task: Task, digest: str | None, *, gate: int) -> None:
    """Refuse if this person was last shown the task with another digest, or may have been so elsewhere."""
    noted = _noted(session, task)
    if digest is None or noted == digest:
        return
    if noted is None:
        if gate == 7 and _has_offered_another_diff(session, task):
            message = f"{task.id} has waited with another diff before, and you have not been shown this one here"
            raise Refused("approval_outdated", message, f"git polaris diff {task.id}", gate=7)
        return
    if gate == 7:
        message, command = f"the diff of {task.id} is not what you were last shown", "diff"
    else:
        message, command = f"the impact or the paths of {task.id} are not what you were last shown", "status"
    raise Refused("approval_outdated", message, f"git polaris {command} {task.id}", gate=gate)


def _has_offered_another_diff(session: Session, task: Task) -> bool:
    """A notification, or the inbox on another machine, may have told of that one."""
    snapshot = session.snapshot(fetch=False)
    reader, digest = snapshot.tree.reader, risk.diff_digest(task)
    for commit in commits.walk(reader, snapshot.commit):
        earlier = Revision.at(reader, commit.oid).state.find(task.id)
        if earlier is None or earlier.diff is None:
            return False
        if earlier.pr and risk.is_held(earlier) and risk.diff_digest(earlier) != digest:
            return True
    return False


def _digest_on_offer(task: Task, state: State) -> str | None:
    if task.state in FINISHED:
        return None
    if task.diff and (closed := gates.closed_gate(task, state.policy)) and closed.gate == 7:
        return risk.diff_digest(task)
    if risk.wants_approval(task, state.policy):
        return risk.digest(task)
    return None


def _noted(session: Session, task: Task) -> str | None:
    for file in _files(session, task):
        if digest := files.read_note(file).get("digest"):
            return str(digest)
    return None


def _files(session: Session, task: Task) -> list[Path]:
    """The viewer's own note first. What an agent was shown counts for a person who has only looked through one.

    Each task has its own file, so that two commands at once cannot undo each other's notes.
    """
    folder, name = session.location.home / "shown", f"{task.id}.json"
    through_an_agent = folder / "agents" / name
    if session.identity.runs_as_agent:
        return [through_an_agent]
    person = hashlib.sha256(session.identity.agent.encode("utf-8", "replace")).hexdigest()[:16]
    return [folder / person / name, through_an_agent]
