"""What is said about a task: notes, returns from review, and questions for a person. No gate reads a note."""

from dataclasses import replace

from gitledger.errors import InputError, Refused
from gitledger.format import authority, comments, corrections, delivery, gates, limits, unicode
from gitledger.format.events import Action, Event, Person, Traits
from gitledger.format.lifecycle import save, without_claim
from gitledger.format.models import Note, NoteKind, Question, Returned, Stall, Task
from gitledger.format.record import Record, record
from gitledger.format.state import NextState, State
from gitledger.format.versions import choices_since, since
from gitledger.wording import refusals

KEPT = limits.NOTES_KEPT
"""A task keeps its newest notes. The older ones stay in the log."""
LENGTH = 10_000
SOURCES_KEPT = 200


@record
class NewNote(Record):
    kind: NoteKind = choices_since({"edit": 3})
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
    """It only closes gates, so anyone may propose it. But to settle comments with it is a person's decision."""

    traits = Traits(since=2, person=Person(when=lambda action: bool(action.settles)), evidence=(), carried_over=False)
    fence: int
    recorded: str
    """The head that had passed gate 6. With the fence, it keeps old news from returning newer work."""
    head: str
    """The head that the notes are about."""
    reason: str
    notes: tuple[NewNote, ...]
    parks: bool = False
    settles: tuple[str, ...] = since(3, default=())
    """The sources of comments."""
    fresh: bool = since(3, default=False)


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
    task = comments.settle(task, action.settles)
    task = without_claim(task, "released", str(event.actor))
    task = replace(task, returned=returned, reason=action.reason)
    if action.fresh:
        task = corrections.restarted(task, event)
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


# What is put to a person: an agent's question, and a task in review that no worker can land.


@record
class Ask(Action, name="ask"):
    traits = Traits(since=2, person=None, evidence=(), carried_over=False)
    text: str
    fence: int | None = None
    keeps_claim: bool = False
    """So that a runner can push the work first. The task is parked when the claim ends."""

    def is_in_effect(self, state: State, task: str | None) -> bool:
        question = state.task(task).question
        return question is not None and question.text == self.text


@record
class Answer(Action, name="answer"):
    """Anyone may pass on an answer from the issue. Like a note, it opens no gate."""

    traits = Traits(since=2, person=Person(when=lambda action: action.login is None), evidence=(), carried_over=False)
    question: int
    text: str
    login: str | None = None
    """Who gave it on the issue."""


@record
class RecordStall(Action, name="stall"):
    traits = Traits(since=2, person=None, evidence=(), carried_over=False)
    head: str
    stall: Stall

    def is_in_effect(self, state: State, task: str | None) -> bool:
        """So is old news of a review that has ended."""
        pull = state.task(task).pr
        return pull is None or pull.head != self.head or pull.stall == self.stall


def ask(state: NextState, event: Event[Ask]) -> None:
    task, action = state.task(event.task), event.data
    gates.is_unmerged(task)
    require_no_question(task)
    if task.claim or action.fence is not None:
        authority.holder(task, event.actor.agent, action.fence, state.policy)
    task = with_notes(task, (NewNote("question", event.actor.agent, action.text),), event.time)
    if not action.keeps_claim:
        task = without_claim(task, "parked", str(event.actor))
    save(state, replace(task, question=Question(event.seq, action.text)), event.time)


def answer(state: NextState, event: Event[Answer]) -> None:
    """A task that was also parked for something else stays parked."""
    task, action = state.task(event.task), event.data
    if open_question(task).seq != action.question:
        raise Refused("question_changed", *refusals.question_changed(task))
    by = f"@{action.login}" if action.login else authority.person(event, state.policy)
    task = replace(with_notes(task, (NewNote("answer", by, action.text),), event.time), question=None)
    if task.parked_for == "question":
        task = replace(task, state="ready", parked_for=None, reason=None)
    save(state, task, event.time)


def record_stall(state: NextState, event: Event[RecordStall]) -> None:
    """It leaves `updated_at` alone, which tells workers when to try again."""
    task, stall = state.task(event.task), event.data.stall
    pull = delivery.in_review(state, task)
    if pull.head != event.data.head:
        raise Refused("head_changed", *refusals.in_review_anew(task), gate=7)
    limits.check_text("code", stall.code, limits.NAME)
    limits.check_text("node name", stall.node, limits.NAME)
    limits.check_reason(stall.reason)
    state.put(replace(task, pr=replace(pull, stall=stall)))


def open_question(task: Task) -> Question:
    gates.is_unfinished(task)
    if task.question is None:
        raise Refused("no_question", *refusals.no_question(task))
    return task.question


def require_no_question(task: Task) -> None:
    if task.question:
        raise Refused("question", *refusals.question_is_open(task))
