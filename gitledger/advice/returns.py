"""When a task that keeps coming back from review goes to a person."""

from itertools import takewhile

from gitledger.format.models import Note, Task

MOST_IN_A_ROW = 3
CAUSES = ("checks", "review", "conflict", "rework")


def next_count(task: Task) -> int:
    return task.returned.count + 1 if task.returned else 1


def goes_to_a_person(task: Task) -> bool:
    """Whether the next return parks the task. Unparking it gives as many again."""
    return next_count(task) % (MOST_IN_A_ROW + 1) == 0


def to_mend(task: Task) -> list[Note]:
    """The notes of the last return, and of the corrections since, until the task is in review again."""
    if task.pr or not task.notes:
        return []
    found = [note for note in task.notes if note.kind in (*CAUSES, "edit")]
    corrections = list(takewhile(lambda note: note.kind == "edit", reversed(found)))[::-1]
    causes = [note for note in found if note.kind != "edit"]
    if task.returned and task.returned.is_correction:
        return corrections
    return [*(note for note in causes if note.time == causes[-1].time), *corrections]


def has_new_notes(task: Task) -> bool:
    """Whether its last holder may not have read them all."""
    last = task.last_claim
    return last is not None and any(note.time > last.claim.claimed_at for note in task.notes)


def was_asked_for(task: Task) -> bool:
    """Whether someone wants a change, and not only a program."""
    return any(note.kind in ("review", "rework") for note in to_mend(task))
