"""Promoting a memo. Each way is safe to repeat, so one that was cut short is finished by running it again."""

from dataclasses import dataclass

from gitledger.api.client import LedgerClient
from gitledger.errors import InputError, Refused
from gitledger.format.models import FINISHED
from gitledger.memory.documents import Document
from gitledger.memory.notebook import Notebook
from gitledger.memory.page import Memo
from gitledger.system.filelock import locked
from gitledger.system.textfile import read_text

DEFAULT_DOCUMENT = "docs/notes.md"


@dataclass(frozen=True)
class Promotion:
    memo: Memo
    task: str | None = None
    path: str | None = None
    commit: str | None = None
    """`None` when the memo went to an issue, or was in the document already."""


def promote(polaris: LedgerClient, memo: str, to: str, task: str | None) -> Promotion:
    if to.strip().lower() == "issue":
        return promote_to_issue(polaris, memo, task=task)
    if task:
        raise InputError("usage", "--task goes with --to issue", "git polaris memo promote -h")
    return promote_to_docs(polaris, memo, path=to)


def promote_to_issue(polaris: LedgerClient, memo: str, *, task: str | None = None) -> Promotion:
    """A comment on the task's issue. On the git forge, where the task is the issue, a paragraph of its description."""
    notebook = Notebook(polaris)
    found = _readable(notebook.find(memo))
    if not (about := task or found.task):
        hint = f"git polaris memo promote {found.id} --task TASK, or --to docs"
        raise InputError("no_task", f"memo {found.id} is about no task, so it has no issue to go to", hint)
    view = polaris.status(about)
    credit = _credit(found)
    if polaris.snapshot(fetch=False).state.policy.forge_traits.keeps_issues:
        polaris.comment(view.id, f"{credit}\n\n{found.text}", once=f"memo-{found.id}")
    elif f"Memo {found.id}, " not in view.description:
        if view.state in (*FINISHED, "merged"):
            message = f"{view.id} is {view.state}, and its description is final"
            raise Refused("finished", message, f"git polaris memo promote {found.id} --to docs")
        if not view.description.strip():
            message = f"{view.id} has no description, and a memo cannot stand in for one"
            raise Refused("blank_description", message, f"git polaris edit {view.id} --description TEXT", gate=1)
        polaris.append_description(view.id, f"{credit}\n\n{found.text}")
    return Promotion(notebook.mark_promoted(found, view.id), task=view.id)


def promote_to_docs(polaris: LedgerClient, memo: str, *, path: str = DEFAULT_DOCUMENT) -> Promotion:
    """Append the memo to a file under `docs/`, and commit that file alone on the current branch."""
    notebook = Notebook(polaris)
    found = _readable(notebook.find(memo))
    document = Document(polaris.repository, path, polaris.identity.agent)
    with locked(polaris.repository.home / "memory-docs.lock", 600):
        commit = document.append_once(f"<!-- from memo {found.id} -->", found.text, f"Add memo {found.id} to the docs")
    return Promotion(notebook.mark_promoted(found, document.name), path=document.name, commit=commit)


def _readable(memo: Memo) -> Memo:
    """What could not be decoded is listed as U+FFFD, and must not be published so."""
    if "\ufffd" in memo.text:
        read_text(memo.path)
    return memo


def _credit(memo: Memo) -> str:
    return f"Memo {memo.id}, {f'by {memo.by} ' if memo.by else ''}on {memo.date}:"
