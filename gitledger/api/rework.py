"""Notes, and returning a task from review to the queue."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from gitledger.advice import returns
from gitledger.api import conversation, corrections
from gitledger.api.session import Session
from gitledger.api.steering import for_a_worker
from gitledger.api.views import TaskView
from gitledger.errors import Refused
from gitledger.forge import holds
from gitledger.forge.interface import Standing
from gitledger.format import comments, delivery, gates, notes, risk
from gitledger.format.models import Note, NoteKind, Task
from gitledger.format.notes import AddNote, NewNote, Rework
from gitledger.text import printable, redact, safe_lines, shorten


def note(session: Session, task: str, text: str) -> TaskView:
    """Add a note, which whoever works on the task gets in its context."""
    return session.change_task(task, lambda _, found: session.propose(AddNote(text), found))


def rework(session: Session, task: str, note: str, *, fresh: bool = False) -> TaskView:
    """Send a task in review back to the queue, with its branch and its pull request; or, `fresh`, with neither.

    Its agent is also given the comments that hold it. A person's `rework` settles them.
    """
    state = session.snapshot().state
    found = session.find(state, task)
    gates.is_unmerged(found)
    if found.pr is None:
        message = f"{found.id} is not in review, so it cannot be sent back"
        raise Refused("not_in_review", message, f"git polaris note {found.id} TEXT", gate=7)
    delivery.in_review(state, found)
    pull = corrections.unmerged_pull(session, state, found)
    session.learn_secrets()
    if state.policy.forge_traits.keeps_pulls:
        found = conversation.listen(session, found)
    said = [NewNote("rework", session.identity.agent, redact(note))]
    said += [NewNote("review", comment.by, comment.text) for comment in found.comments]
    action = replace(_rework(found, pull.head, said), fresh=fresh)
    proposal = session.propose(action, found)
    # Whoever cannot prove to be a person still returns it, and the comments hold it again afterwards.
    with contextlib.suppress(Refused):
        settling = replace(action, settles=comments.sources(found.comments))
        proposal = session.as_person(session.propose(settling, found), state)
    if fresh:
        answer = corrections.start_afresh(session, state, [found], [proposal])
    else:
        answer = session.writer.submit([proposal])
    corrections.stop_merge(session, found)
    conversation.try_to_show(session, found.id)
    return for_a_worker(session, session.views(answer)[0])


def follow(session: Session, task: Task) -> TaskView | None:
    """Ask the forge about a task in review, and return the task if there is something to mend."""
    state = session.snapshot(fetch=False).state
    feedback = session.forge(state.policy).feedback(task)
    if feedback.notes:
        return _send_back(session, task, feedback.notes, feedback.head)
    if feedback.red_on_base:
        base, check = state.policy.base, shorten(feedback.red_on_base[0])
        message = f"the check {check} fails, but it fails on {base} too"
        raise Refused("base_red", message, f"make it pass on {base}, then git polaris sync", gate=7)
    return None


def send_back(session: Session, task: Task, kind: NoteKind, text: str, head: str) -> TaskView:
    """Return a task for what this process found at that head. `task` is as it was before it looked.

    The text's first line is the reason that lists show. Refused if the task has left that review since.
    """
    return _send_back(session, task, [NewNote(kind, session.identity.agent, text)], head)


def _send_back(session: Session, task: Task, found: Sequence[NewNote], head: str) -> TaskView:
    session.learn_secrets()
    fitted = [replace(each, text=_fitted(each.text)) for each in found[: notes.KEPT // 2]]
    answer = session.writer.submit([session.propose(_rework(task, head, fitted), task)])
    conversation.try_to_show(session, task.id)
    return session.views(answer)[0]


def _rework(task: Task, head: str, found: Sequence[NewNote]) -> Rework:
    assert task.claim and task.pr
    why = headline(found)
    parks = returns.goes_to_a_person(task)
    reason = f"returned: {why}"
    if parks:
        reason = f"returned {returns.next_count(task)} times, last because: {why}"
    return Rework(task.claim.fence, task.pr.head, head, reason, tuple(found), parks)


def headline(found: Sequence[NewNote | Note]) -> str:
    """Why these notes returned a task, in one line."""
    return shorten(printable(found[0].text.strip().partition("\n")[0].rstrip()), 200)


def _fitted(text: str) -> str:
    """A program's output, as a note can hold it. What went wrong is mostly at its two ends."""
    text = safe_lines(text)
    if len(text) <= notes.LENGTH:
        return text
    gap, head = "\n(the middle is left out)\n", notes.LENGTH // 3
    return text[:head] + gap + text[head + len(gap) - notes.LENGTH :]


# Acting on how a pull request stands on the forge.

_DROPPED = "The queue tests the branch together with the base, and with the pull requests that are ahead of it."


def failed_for_want_of_approval(task: Task, standing: Standing) -> bool:
    """`check` fails in CI until a dangerous diff is approved, and says so until it is run again."""
    diff = task.diff
    if standing.checks != "failed" or diff is None or diff.head != standing.head:
        return False
    return bool(risk.holds_of(diff)) or diff.held_without_trial


def return_if_objected(session: Session, task: Task, standing: Standing | None) -> TaskView | None:
    """Return a task in review to the queue, if its agent has something to mend. Asks nothing when all is well."""
    if standing and failed_for_want_of_approval(task, standing):
        standing = standing._replace(checks="pending")
    if standing and not standing.has_objection:
        return None
    if returned := follow(session, task):
        return returned
    if standing is None or standing.dropped_for is None:
        return None
    refusal = holds.dropped(task, standing)
    return send_back(session, task, "checks", f"{refusal.message}\n{_DROPPED}", standing.head)
