"""Notes on a task, and the return of a task from review to the queue. No gate reads a note."""

from dataclasses import replace

from gitledger.errors import InputError, Refused
from gitledger.format import delivery, gates, limits, unicode
from gitledger.format.events import Action, Event, Traits
from gitledger.format.lifecycle import save, without_claim
from gitledger.format.models import Note, NoteKind, Returned, Task
from gitledger.format.record import Record, record
from gitledger.format.state import NextState
from gitledger.wording import refusals

KEPT = 30
"""A task keeps its newest notes. The older ones stay in the log."""
LENGTH = 10_000
SOURCES_KEPT = 200


@record
class NewNote(Record):
    kind: NoteKind
    by: str
    text: str
    source: str | None = None
    """Names what it came from on the forge, such as one review, so that this returns the task once."""


@record
class AddNote(Action, name="note"):
    traits = Traits(since=2, person=None, evidence=(), carried_over=True)
    text: str


@record
class Rework(Action, name="rework"):
    """It only closes gates, so anyone may propose it."""

    traits = Traits(since=2, person=None, evidence=(), carried_over=False)
    fence: int
    recorded: str
    """The head that had passed gate 6. With the fence, it keeps old news from returning newer work."""
    head: str
    """The head that the notes are about."""
    reason: str
    notes: tuple[NewNote, ...]
    parks: bool = False


def add_note(state: NextState, event: Event[AddNote]) -> None:
    task = state.task(event.task)
    gates.is_unfinished(task)
    note = NewNote("note", event.actor.agent, event.data.text)
    save(state, with_notes(task, (note,), event.time), event.time)


def rework(state: NextState, event: Event[Rework]) -> None:
    task, action = state.task(event.task), event.data
    pull = delivery.in_review(state, task)
    if task.claim is None or (task.claim.fence, pull.head) != (action.fence, action.recorded):
        raise Refused("head_changed", *refusals.in_review_anew(task), gate=7)
    if not action.notes:
        raise InputError("bad_event", "it returns a task, and has no note that says why")
    limits.check_reason(action.reason)
    limits.check_text("head", action.head, limits.NAME)

    earlier = task.returned or Returned(pull, 0)
    sources = (*earlier.sources, *(note.source for note in action.notes if note.source))
    returned = Returned(
        replace(pull, head=action.head, paths=(), stall=None), earlier.count + 1, sources[-SOURCES_KEPT:]
    )
    task = with_notes(task, action.notes, event.time)
    task = without_claim(task, "released", str(event.actor))
    task = replace(task, returned=returned, reason=action.reason)
    if action.parks:
        task = replace(task, state="parked", parked_for="returns")
    save(state, task, event.time)


def with_notes(task: Task, notes: tuple[NewNote, ...], time: str) -> Task:
    limits.check_size("notes in one event", notes, KEPT)
    for note in notes:
        limits.check_text("note", note.text, LENGTH)
        limits.check_text("note's author", note.by, limits.NAME)
        limits.check_text("note's source", note.source or "", limits.NAME)
        if unicode.is_blank(note.text):
            raise InputError("bad_text", "the note is blank", "say what the next agent should know")
    added = (Note(note.kind, note.by, note.text, time) for note in notes)
    return replace(task, notes=(*task.notes, *added)[-KEPT:])
