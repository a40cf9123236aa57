"""The forge's issues: registering them, commenting on them, and what a task takes from their text."""

import hashlib
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from urllib.parse import unquote

from gitledger.api.session import Session
from gitledger.api.views import TaskView
from gitledger.errors import Failed, InputError, Refused
from gitledger.forge.interface import Forge, Issue, no_issues
from gitledger.format import events, limits, paths
from gitledger.format.events import Edit, NewTask
from gitledger.format.extra import Extra
from gitledger.format.models import FINISHED, Task
from gitledger.format.notes import AddNote
from gitledger.format.policy import Policy
from gitledger.format.state import State
from gitledger.git.commit_files import CommitFiles

# What a task takes from its issue's text: the paths that it names, and its later edits.

_KEY = "issue_text"
_ADDED = "\n\nThe issue was edited, and now says:\n\n"
_MOST_PATHS = 50
_TEMPLATE_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_WORD = re.compile(r"`([^`\n]+)`|([^\s`\"'<>()\[\],;*|]+)")
_BLOB_URL = re.compile(r"https?://[^/]+/(?:[^/]+/)*?([^/]+/[^/]+)/(?:blob|src/branch|src/commit)/[^/]+/([^?#]+)")
_PLACE = re.compile(r"(?:::|#|:\d).*|[.:!?]+$")
_NEW_FILE = re.compile(r"[\w./-]+/[\w-][\w.-]*\.[A-Za-z]\w*")


def fingerprint(issue: Issue) -> Extra:
    """For the open map. It tells a later edit of the issue from a task that was given a text of its own."""
    return {_KEY: [_digest(issue.title), _digest(issue.body)]}


def is_followed(task: Task) -> bool:
    return _KEY in (task.extra or {})


def revision(task: Task, issue: Issue) -> Edit | None:
    """The edit that brings the task up to its issue. A text of the task's own is kept, and added to."""
    known, now = (task.extra or {}).get(_KEY), fingerprint(issue)
    if issue.fact.state != "open" or task.state in ("merged", *FINISHED):
        return None
    if not isinstance(known, list) or len(known) != 2 or known == now[_KEY]:
        return None
    title = issue.title if _digest(task.title) == known[0] else None
    is_too_long = len(task.description) + len(issue.body) + len(_ADDED) > limits.DESCRIPTION
    if is_too_long or _digest(issue.body) in (known[1], _digest(task.description), _digest("")):
        return Edit(title, extra=now)
    if _digest(task.description) == known[1] or not task.description.strip():
        return Edit(title, issue.body, extra=now)
    return Edit(title, task.description.rstrip() + _ADDED + issue.body, extra=now)


class PathFinder:
    def __init__(self, files: Collection[str], repo: str) -> None:
        self.repo = repo
        self.files = set(files)
        self.folders = {path[: slash.end()] for path in files for slash in re.finditer("/", path)}
        self.by_name: dict[str, list[str]] = {}
        for path in files:
            self.by_name.setdefault(path.rpartition("/")[2], []).append(path)

    def named_in(self, issue: Issue) -> list[str]:
        text = _TEMPLATE_COMMENT.sub(" ", f"{issue.title}\n{issue.body}")
        found = filter(None, map(self._meant_by, self._words(text)))
        return list(dict.fromkeys(found))[:_MOST_PATHS]

    def _words(self, text: str) -> Iterator[str]:
        for quoted, plain in _WORD.findall(text):
            link = _BLOB_URL.match(plain)
            if link and link[1].lower() == self.repo.lower():
                yield unquote(link[2])
            else:
                yield _PLACE.sub("", quoted or plain).replace("\\", "/").removeprefix("./")

    def _meant_by(self, word: str) -> str | None:
        """A plain word such as `docs` or `build` is prose, even where something has that name."""
        if "/" not in word:
            same_name = self.by_name.get(word, []) if "." in word else []
            if len(same_name) == 1:
                return same_name[0]
            return word if word in same_name else None
        if word in self.files:
            return word
        if (folder := word.rstrip("/") + "/") in self.folders:
            return folder
        is_new_file = _NEW_FILE.fullmatch(word) and word.rpartition("/")[0] + "/" in self.folders
        return word if is_new_file else None


def _digest(text: str) -> str:
    plain = "\n".join(text.strip().splitlines())
    return hashlib.sha256(plain.encode("utf-8", "backslashreplace")).hexdigest()[:16]


# Registering the issues that have a label, and commenting on one.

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


def as_edited(session: Session, policy: Policy, task: Task) -> Task:
    """The task with what has changed in its issue since the last `sync`, if the forge can be asked."""
    if session.offline or task.issue is None or not is_followed(task):
        return task
    try:
        forge = session.forge(policy)
        issue = forge.issue(task.issue)
        edit = issue and revision(task, issue)
        if issue and edit and is_trusted(forge, issue):
            return replace(task, title=edit.title or task.title, description=edit.description or task.description)
    except Failed:
        pass
    return task


def follow_edit(session: Session, forge: Forge, task: Task, issue: Issue) -> str | None:
    """Record a later edit of the task's issue. Returns what was done, if anything."""
    edit = revision(task, issue)
    if edit is None:
        return None
    if is_trusted(forge, issue):
        session.writer.submit([session.propose(edit, task)])
        return f"issue #{task.issue} was edited; the task has its new text"
    said = f"issue #{task.issue} was edited, but its author has no write access; the task keeps its text"
    session.writer.submit([session.propose(each, task) for each in (events.Edit(extra=edit.extra), AddNote(said))])
    return said


def is_trusted(forge: Forge, issue: Issue) -> bool:
    """Only its author and those who may write can edit an issue, and the forge does not say which of them did."""
    return issue.author is not None and forge.may_instruct(issue.author)


def issue_tracker(session: Session, policy: Policy, what: str) -> Forge:
    """The forge, for something that cannot be done without asking it about issues."""
    if not policy.forge_traits.keeps_issues:
        raise no_issues(what, policy.forge)
    return session.forge(policy)


def _register_label(session: Session, label: str) -> list[TaskView]:
    state = session.snapshot().state
    forge = issue_tracker(session, state.policy, "register --label")
    new = {issue.fact.number: issue for issue in forge.labelled(label) if _wants_task(state, issue.fact.number)}
    if not new:
        return []
    files = CommitFiles(session.repository, session.base_commit()).files
    finder = PathFinder(files, state.policy.repo or "")
    entries = tuple(_entry(forge, state, issue, new, finder.named_in(issue)) for issue in new.values())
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


def _entry(forge: Forge, state: State, issue: Issue, new: Collection[int], named: list[str]) -> NewTask:
    depends_on = []
    for number in forge.dependencies(issue):
        if number in new or state.task_of_issue(number):
            depends_on.append(f"#{number}")
        elif not forge.is_closed(number):
            message = f"issue #{issue.fact.number} depends on #{number}, which has no task and is not closed"
            hint = f"git polaris register --issue {number}, or give it the label too"
            raise InputError("no_such_task", message, hint)
    files = paths.distinct(map(paths.normalise, named))
    extra = fingerprint(issue)
    return NewTask(issue.title, issue.body, issue.fact.number, issue.fact, files, tuple(depends_on), extra=extra)
