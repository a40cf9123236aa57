"""Promoting a memo. Each way is safe to repeat, so one that was cut short is finished by running it again."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

from gitledger.api.client import LedgerClient
from gitledger.api.spelling import PathResolver
from gitledger.errors import InputError, Refused
from gitledger.format import paths
from gitledger.format.models import FINISHED
from gitledger.git.command import complaint
from gitledger.git.repository import Repository
from gitledger.memory.notebook import Memo, Notebook, check_no_link
from gitledger.system.filelock import locked
from gitledger.system.files import read_bytes, write_atomically
from gitledger.system.textfile import encoded_like, encoding_of, read_text

# Adding to a file under `docs/` with a commit that holds nothing else.


class Document:
    def __init__(self, repository: Repository, typed: str, author: str) -> None:
        self._repository = repository
        self._author = author
        self.name = _name(typed, repository)
        self._path = repository.root / self.name
        self._pathspec = f":(literal){self.name}"
        check_no_link(self._path, repository.root)
        if self._path.is_dir():
            raise InputError("bad_path", f"{self.name} is a folder", f"name a file, such as {self.name}/notes.md")

    def append_once(self, label: str, text: str, subject: str) -> str | None:
        """The new commit; `None` if the committed file has the label already."""
        if self._repository.current_branch() is None:
            raise Refused("detached_head", "HEAD is on no branch, so the commit would be lost", "git switch BRANCH")
        shown = self._repository.run("cat-file", "--filters", f"HEAD:{self.name}", check=False)
        committed = shown.stdout if shown.ok else None
        if committed and label.encode(encoding_of(committed)) in committed:
            return None
        before = read_bytes(self._path) if self._path.exists() else None
        # The file is as we would leave it when an earlier run was killed before its commit.
        if before != self._extended(committed, label, text):
            self._check_unchanged(committed, before)
            self._write(self._extended(before, label, text))
        else:
            before = committed
        try:
            return self._commit(subject, is_new=committed is None)
        except Refused:
            self._restore(before)
            raise

    def _extended(self, content: bytes | None, label: str, text: str) -> bytes:
        content = content or f"# {PurePosixPath(self.name).stem.replace('-', ' ').capitalize()}\n".encode()
        encoding = encoding_of(content)
        newline = "\r\n" if "\r\n".encode(encoding) in content else "\n"
        gap = "\n" if content.endswith("\n".encode(encoding)) else "\n\n"
        return content + encoded_like(content, f"{gap}{label}\n{text}\n".replace("\n", newline), self.name)

    def _check_unchanged(self, committed: bytes | None, present: bytes | None) -> None:
        changes = self._repository.run("status", "--porcelain", "--untracked-files=all", "--", self._pathspec).text
        if changes or (committed is None) != (present is None):
            message = f"{self.name} has changes that are not committed, and they would go in with the memo"
            raise Refused("uncommitted_changes", message, "commit or stash them, or name another file with --to")

    def _commit(self, subject: str, *, is_new: bool) -> str:
        """`--only` builds the commit from HEAD and this file, so whatever else is staged stays staged."""
        steps = [["add", "--intent-to-add"]] * is_new + [["commit", "--quiet", "--only", "--message", subject]]
        for step in steps:
            environment = self._repository.author_environment(self._author)
            done = self._repository.run(*step, "--", self._pathspec, env=environment, check=False)
            if not done.ok:
                message = f"git did not commit {self.name}: {complaint(done)}"
                raise Refused("commit_refused", message, "mend that and promote again; the file is as it was")
        return self._repository.run("rev-parse", "HEAD").text

    def _restore(self, before: bytes | None) -> None:
        if before is not None:
            self._write(before)
            return
        self._repository.run(
            "rm", "--cached", "--force", "--quiet", "--ignore-unmatch", "--", self._pathspec, check=False
        )
        self._path.unlink(missing_ok=True)
        with suppress(OSError):
            os.rmdir(self._path.parent)

    def _write(self, content: bytes) -> None:
        write_atomically(self._path, content, mode=self._path.stat().st_mode & 0o777 if self._path.exists() else 0o666)


def _name(typed: str, repository: Repository) -> str:
    """Paths start at the repository's root. A folder stands for its `notes.md`."""
    name = PathResolver(repository, from_root=True).lock(typed)
    name = "docs/" if name.lower() == "docs" else name
    if not name.lower().startswith("docs/") or paths.is_glob(name):
        raise InputError("bad_path", f"{typed!r} is not a file under docs/", "give issue, docs, or docs/NAME.md")
    name += "notes.md" if name.endswith("/") else "" if PurePosixPath(name).suffix else ".md"
    if PurePosixPath(name).suffix.lower() not in (".md", ".markdown", ".txt"):
        raise InputError("bad_path", f"{name} is not Markdown or plain text", "name a file that ends in .md")
    return name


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
    view = polaris.session.find(polaris.snapshot().state, about)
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
