"""What a correction does to work that has begun: sending the task back, and starting it again from the base."""

from dataclasses import replace

from gitledger.format import limits, unicode
from gitledger.format.events import Action, Edit, Event
from gitledger.format.lifecycle import without_claim
from gitledger.format.models import Note, Returned, Task

_LONGEST_ACCOUNT = 8_000


def after_edit(before: Task, task: Task, event: Event[Edit]) -> Task:
    """`task` has the edit's description and acceptance tests. If those are new, work on the old ones does not land."""
    has_new_text = _lines(before.description) != _lines(task.description)
    has_new_tests = before.acceptance != task.acceptance
    if before.claim is None and before.last_claim is None:
        return task
    if not has_new_tests and (not has_new_text or _holder_knows(task, event)):
        return task
    parts, details = [], []
    if has_new_text:
        parts.append("description")
        details += _changed_lines(before.description, task.description)
    if has_new_tests:
        parts.append("acceptance tests")
        details += _changed_tests(before, task)
    if task.diff:
        task = replace(task, outdated_change=task.diff.change, diff_approval=None)
    return sent_back(task, event, f"{event.actor.agent} changed its {' and '.join(parts)}", details)


def sent_back(task: Task, event: Event[Action], why: str, details: list[str]) -> Task:
    """The task with a note that its next agent must read, and with no claim. It keeps its branch."""
    text = "\n".join([why, *details])
    if len(text) > _LONGEST_ACCOUNT:
        text = f"{text[:_LONGEST_ACCOUNT]}\n(the rest is left out)"
    notes = (*task.notes, Note("edit", event.actor.agent, text, event.time))
    task = replace(task, notes=notes[-limits.NOTES_KEPT :], corrected_at=event.seq)
    if task.claim is None:
        return task
    if task.pr:
        earlier = task.returned or Returned(task.pr, 0)
        pull = replace(task.pr, paths=(), stall=None)
        task = replace(task, returned=Returned(pull, earlier.count + 1, earlier.sources, is_correction=True))
    return replace(without_claim(task, "sent_back", str(event.actor)), reason=f"sent back: {why}")


def restarted(task: Task, event: Event[Action]) -> Task:
    """The task with no branch and no kept work, so that its next run starts from the base."""
    if task.returned:
        task = replace(task, returned=replace(task.returned, pull=replace(task.returned.pull, summary=None)))
    return replace(task, branch=None, kept=None, restarted_at=event.seq)


def _holder_knows(task: Task, event: Event[Edit]) -> bool:
    """Its own words are no news to it. In review that holds only for an added memo, since the work is finished."""
    claim, actor = task.claim, event.actor
    if claim is None or (claim.agent, claim.clone) != (actor.agent, actor.clone):
        return False
    return task.pr is None or event.data.description is None


def _lines(description: str) -> list[str]:
    """Without what an editor or a forge changes by itself: line ends, and blanks at the end of a line or the text."""
    return [line.rstrip(unicode.SPACES) for line in description.strip(unicode.SPACES).split("\n")]


def _changed_lines(old: str, new: str) -> list[str]:
    """Not by difflib, whose answer may change with Python's version. Replay must get the same one."""
    before, after = _lines(old), _lines(new)
    in_both = {"", *set(before).intersection(after)}
    removed = [f"- {line}" for line in before if line not in in_both]
    added = [f"+ {line}" for line in after if line not in in_both]
    return [*removed, *added] or ["The same lines stand in another arrangement."]


def _changed_tests(before: Task, after: Task) -> list[str]:
    kept = {each.path for each in after.acceptance}
    removed = [f"no longer a test to pass: {each.path}" for each in before.acceptance if each.path not in kept]
    given = [f"new or changed test: {each.path}" for each in after.acceptance if each not in before.acceptance]
    return [*removed, *given]
