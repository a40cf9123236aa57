"""Operations on the forge's issues: registering those with a label, and commenting on one."""

from collections.abc import Collection

from gitledger.api.session import Session
from gitledger.api.views import TaskView
from gitledger.errors import InputError, Refused
from gitledger.forge.interface import Forge, Issue, no_issues
from gitledger.format import events, limits
from gitledger.format.events import NewTask
from gitledger.format.policy import Policy
from gitledger.format.state import State

_LONGEST_COMMENT = 65_000
_RACES = 3


def register_label(session: Session, label: str) -> list[TaskView]:
    """Register, in one push, each open issue with this label that has no live or cancelled task yet."""
    limits.check_text("label", label, limits.TITLE)
    if not label.strip():
        raise InputError("bad_text", "the label is blank", "git polaris register --label LABEL")
    for _ in range(_RACES):
        try:
            return _register_label(session, label.strip())
        except Refused as refusal:
            if refusal.code != "issue_taken":
                raise
    return _register_label(session, label.strip())


def comment(session: Session, task: str, text: str, *, once: str) -> str:
    """Post Markdown on the task's issue, never twice for the same `once`. Returns the comment's URL."""
    limits.check_text("comment", text, _LONGEST_COMMENT)
    if not text.strip():
        raise InputError("bad_text", "the comment is blank", "give it some text")
    state = session.snapshot().state
    found, forge = session.find(state, task), issue_tracker(session, state.policy, "a comment")
    if found.issue is None:
        raise InputError("no_issue", f"{found.id} has no issue", f"git polaris edit {found.id} --issue NUMBER")
    return forge.comment(found.issue, text, f"comment {once}")


def issue_tracker(session: Session, policy: Policy, what: str) -> Forge:
    """The forge, for something that cannot be done without asking it about issues."""
    if not policy.forge_traits.keeps_issues:
        raise no_issues(what, policy.forge)
    return session.forge(policy)


def _register_label(session: Session, label: str) -> list[TaskView]:
    state = session.snapshot().state
    forge = issue_tracker(session, state.policy, "register --label")
    new = {issue.fact.number: issue for issue in forge.labelled(label) if _wants_task(state, issue.fact.number)}
    entries = tuple(_entry(forge, state, issue, new) for issue in new.values())
    if not entries:
        return []
    try:
        return session.views(session.writer.submit([session.propose(events.Register(entries))]))
    except InputError as error:
        if "entry" in error.details:
            error.message = f"issue #{entries[error.details.pop('entry')].issue}: {error.message}"
        raise


def _wants_task(state: State, issue: int) -> bool:
    """An open issue whose task is done was reopened. One whose task was cancelled must not come back by itself."""
    task = state.task_of_issue(issue)
    return task is None or task.state == "done"


def _entry(forge: Forge, state: State, issue: Issue, new: Collection[int]) -> NewTask:
    depends_on = []
    for number in forge.dependencies(issue):
        if number in new or state.task_of_issue(number):
            depends_on.append(f"#{number}")
        elif not forge.is_closed(number):
            message = f"issue #{issue.fact.number} depends on #{number}, which has no task and is not closed"
            hint = f"git polaris register --issue {number}, or give it the label too"
            raise InputError("no_such_task", message, hint)
    return NewTask(issue.title, issue.body, issue.fact.number, issue.fact, (), tuple(depends_on))
