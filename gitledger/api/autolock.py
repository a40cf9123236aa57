"""Locking paths as they are edited, and giving a task back to wait for those that are held."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from gitledger.advice.waits import ahead_of
from gitledger.api.session import Session
from gitledger.api.views import TaskView
from gitledger.errors import Refused
from gitledger.format import events, gates, paths
from gitledger.format.events import Action, Event
from gitledger.format.models import Task
from gitledger.format.state import State
from gitledger.system import files
from gitledger.text import argument, lock_arguments
from gitledger.wording import steps

_WANTED = "wanted.json"


def lock_edited(session: Session, task: str, changed: Iterable[str]) -> None:
    """Under `auto_lock`, lock those of these files that the task lacks: all of them, or none."""
    state, changed = session.snapshot(fetch=False).state, list(changed)
    if not state.policy.auto_lock or not (lacking := _lacking(state, task, changed)):
        return

    def build(state: State, found: Task) -> Event[Action]:
        more = _lacking(state, task, changed)
        if ahead := ahead_of(found, more, state):
            raise Refused("lock_conflict", f"{task} {steps.gives_way(ahead).reason}", gate=4)
        impact = session.impact_with(state, found, found.files + more)
        return session.as_holder(found, lambda fence: events.Lock(more, fence, impact))

    try:
        session.change_task(task, build)
    except Refused as refusal:
        note_refusal(session, task, lacking, refusal)
        raise


def wait_for(
    session: Session, task: str, more: tuple[str, ...], reason: str | None, work: str | None = None
) -> TaskView:
    """Give the task back with these paths added. `work` is a snapshot for the next holder to go on from."""

    def build(state: State, found: Task) -> Event[Action]:
        impact = session.impact_with(state, found, found.files + more)
        return session.as_holder(
            found, lambda fence: events.Release(reason, fence, files=more, impact=impact, work=work)
        )

    return session.change_task(task, build)


def note_refusal(session: Session, task: str, more: Sequence[str], refusal: Refused) -> None:
    """Name the way to wait. The note lets a runner take that way for an agent that only gives up."""
    if refusal.code == "lock_conflict" and session.snapshot(fetch=False).state.policy.auto_lock:
        if session.run_folder:
            files.write_note(session.run_folder / _WANTED, {"paths": [*more]})
        typed = lock_arguments(more)
        refusal.hint = f"go on without that, or wait for it: git polaris release {argument(task)} --files {typed}"


def last_refused(run_folder: Path) -> tuple[str, ...]:
    noted = files.read_note(run_folder / _WANTED).get("paths")
    return tuple(map(str, noted)) if isinstance(noted, list) else ()


def _lacking(state: State, task: str, changed: Iterable[str]) -> tuple[str, ...]:
    return tuple(paths.as_lock(each.path) for each in gates.trespasses(state, task, changed))
