"""What is put to a person: an agent's question, and a task in review that no worker can land."""

from dataclasses import replace

from gitledger.errors import Refused
from gitledger.format import authority, delivery, gates, limits
from gitledger.format.events import Action, Event, Person, Traits
from gitledger.format.lifecycle import save, without_claim
from gitledger.format.models import Question, Stall, Task
from gitledger.format.notes import NewNote, with_notes
from gitledger.format.record import record
from gitledger.format.state import NextState, State
from gitledger.wording import refusals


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
