"""Memos: what agents and people note during a day, kept out of every gate and context until someone promotes it."""

import hashlib
import os
import re
import string
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Literal
from urllib.parse import quote, unquote

from gitledger.api import names
from gitledger.api.client import LedgerClient
from gitledger.api.names import PathResolver
from gitledger.errors import InputError, Refused
from gitledger.format import limits, paths
from gitledger.format.models import FINISHED
from gitledger.git.command import complaint
from gitledger.git.repository import Repository
from gitledger.system.filelock import locked
from gitledger.system.files import read_bytes, write_atomically
from gitledger.system.sharing import appending, make_folder
from gitledger.system.textfile import encoded_like, encoding_of, read_text
from gitledger.text import shorten

__all__ = ["Memo", "Notebook", "Promotion", "promote_to_docs", "promote_to_issue"]

# One day's file. People edit it, so each top-level list item or paragraph is a memo, and the rest is left as it is.

MemoState = Literal["undecided", "promoted", "archived"]

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_BULLET = re.compile(r"(?:[-*+]|[0-9]{1,9}[.)])(?:[ \t]|$)")
_STRUCTURE = re.compile(r"#{1,6}(?:[ \t]|$)|(?:-{3,}|([*_=])(?: *\1){2,}) *$|<!--.*--> *$|(?:<{7}|>{7}|\|{7})(?: |$)")
_FENCE = re.compile("`{3,}|~{3,}")
_LABEL = re.compile(r"<!-- memo((?: +\w+=\S*)+) *-->[ \t]*$")
_OPENING = re.compile(r"<(\\*)!-- memo")
_STATES: dict[str, MemoState] = {"promoted": "promoted", "archived": "archived"}


@dataclass(frozen=True)
class Memo:
    id: str
    text: str
    date: str
    time: str | None
    """`HH:MM` in UTC. A memo that was typed into the file has no time and no author."""
    by: str | None
    task: str | None
    state: MemoState
    promoted_to: str | None
    path: Path
    line: int


class Page:
    def __init__(self, path: Path, content: bytes) -> None:
        self.path = path
        self._content = content
        self._encoding = encoding_of(content)
        text = content.decode(self._encoding, "surrogateescape" if self._encoding == "utf-8" else "replace")
        self._is_unicode = not re.search("[\udc80-\udcff]", text)
        self._mark = "\ufeff" if text.startswith("\ufeff") else ""
        self._lines: list[str] = _LINE.findall(text[len(self._mark) :])
        self._bare = [line.rstrip("\r\n") for line in self._lines]
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._spans: dict[str, range] = {}
        self.memos = list(self._read())

    def addition(self, memo: Memo) -> bytes:
        """The bytes to append for a new memo."""
        first, *rest = _OPENING.sub(r"<\\\1!-- memo", memo.text).split("\n")
        lines = [f"- {first}", *(f"  {line}" if line else "" for line in rest), f"  {_label(memo)}", ""]
        if not self._lines:
            lines = [f"# {memo.date}", "", *lines]
        elif self._lines[-1] == self._bare[-1]:
            lines = ["", *lines]
        return encoded_like(self._content, self._newline.join(lines), self.path.name)

    def relabelled(self, memos: list[Memo]) -> bytes:
        """The whole file, with nothing changed but these memos' labels."""
        # Refuses a damaged UTF-16 file, whose bytes could not be written back.
        encoded_like(self._content, "", self.path.name)
        lines = list(self._lines)
        for memo in memos:
            span = self._spans[memo.id]
            label = _label(memo)
            if not self._is_unicode:
                label = quote(label, safe=string.punctuation + " ")
            index = next((index for index in span if _LABEL.search(self._bare[index])), None)
            if index is None:
                index = span[-1]
                changed = f"{self._bare[index]}{self._newline}  {label}"
            else:
                changed = _LABEL.sub("", self._bare[index]) + label
            lines[index] = changed + self._lines[index][len(self._bare[index]) :]
        return (self._mark + "".join(lines)).encode(self._encoding, "surrogateescape")

    def _read(self) -> Iterator[Memo]:
        for span in _blocks(self._bare):
            lines = [self._bare[index] for index in span]
            found = next(filter(None, map(_LABEL.search, lines)), None)
            label = {key: unquote(value) for key, value in re.findall(r"(\w+)=(\S*)", found[1] if found else "")}
            if text := _text(lines):
                name = next(each for each in self._names(label.get("id", ""), text) if each not in self._spans)
                self._spans[name] = span
                yield Memo(
                    name, text, self.path.stem, label.get("at"), label.get("by"), label.get("task"),
                    _STATES.get(label.get("state", "").lower(), "undecided"), label.get("to"), self.path, span[0] + 1,
                )  # fmt: skip

    def _names(self, labelled: str, text: str) -> Iterator[str]:
        """Reading writes nothing, so a memo with no id of its own gets one from its day and its words."""
        if re.fullmatch("[0-9a-f]{8}", labelled):
            yield labelled
        for number in count():
            yield hashlib.sha256(f"{self.path.stem} {number} {text}".encode()).hexdigest()[:8]


def _label(memo: Memo) -> str:
    state = None if memo.state == "undecided" else memo.state
    fields = {"id": memo.id, "at": memo.time, "by": memo.by, "task": memo.task, "state": state, "to": memo.promoted_to}
    return f"<!-- memo {' '.join(f'{key}={_quoted(value)}' for key, value in fields.items() if value)} -->"


def _quoted(value: str) -> str:
    return re.sub(r"[\s%<>\0-\x1f\ud800-\udfff]", lambda found: quote(found[0], errors="replace"), value)


def _text(lines: list[str]) -> str:
    first, *rest = (_LABEL.sub("", line).rstrip() if _LABEL.search(line) else line for line in lines)
    if bullet := _BULLET.match(first):
        first = first[bullet.end() :]
        rest = [re.sub(rf"^(?: {{1,{bullet.end()}}}|\t)", "", line) for line in rest]
    text = "\n".join([first, *rest]).strip()
    text = _OPENING.sub(lambda found: f"<{found[1][1:]}!-- memo", text)
    return re.sub("[\0\ud800-\udfff]", "\ufffd", text)


def _blocks(lines: list[str]) -> Iterator[range]:
    start = 0
    while start < len(lines):
        if not lines[start].strip() or _is_structure(lines[start]):
            start += 1
        else:
            end = _end_of_block(lines, start)
            yield range(start, end)
            start = end


def _is_structure(line: str) -> bool:
    """A heading, a rule, a comment or a merge conflict's marker."""
    return bool(_STRUCTURE.match(line)) and not _LABEL.search(line)


def _end_of_block(lines: list[str], start: int) -> int:
    end = index = _past(lines, start)
    while index < len(lines):
        line = lines[index]
        if not line.strip():
            index += 1
            continue
        is_closed = bool(_LABEL.search(lines[end - 1]))
        follows_on = not is_closed and (index == end or _FENCE.match(line) or _LABEL.match(line))
        if line[0] not in " \t" and (_BULLET.match(line) or _is_structure(line) or not follows_on):
            break
        end = index = _past(lines, index)
    return end


def _past(lines: list[str], index: int) -> int:
    """The next line, or the one after a code block. A fence that nobody closed must not swallow the later memos."""
    if fence := _FENCE.match(lines[index]):
        for later in range(index + 1, len(lines)):
            if _LABEL.search(lines[later]):
                break
            if lines[later].startswith(fence[0]):
                return later + 1
    return index + 1


# The memos of one clone, in `memory/YYYY-MM-DD.md`.


_PAGE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[-_ ].*)?\.md", re.IGNORECASE)
_MOST_CHARACTERS = 50_000
_LOCK_WAIT_SECONDS = 120


class Notebook:
    """All of a clone's worktrees write in the main one: a task's worktree is removed, and its branch holds no memo."""

    def __init__(self, polaris: LedgerClient) -> None:
        self._polaris = polaris
        self._repository = polaris.repository
        self._root = _main_worktree(self._repository)
        self.folder = self._root / "memory"

    def add(self, text: str, *, task: str | None = None) -> Memo:
        """Needs neither the ledger nor the network."""
        text = text.replace("\r\n", "\n").replace("\r", "\n").strip()
        limits.check_text("memo", text, _MOST_CHARACTERS)
        if not text:
            raise InputError("bad_text", "the memo is blank", 'git polaris memo add "What you found"')
        about = task_name(task) if task else None
        with self._turn():
            now = datetime.now(UTC)
            path = self.folder / f"{now:%Y-%m-%d}.md"
            name = os.urandom(4).hex()
            by = self._polaris.identity.agent
            memo = Memo(name, text, path.stem, f"{now:%H:%M}", by, about, "undecided", None, path, line=0)
            addition = self._page(path).addition(memo)
            make_folder(self.folder)
            # Appending cannot undo what an editor, which takes no lock, has just saved.
            with appending(path) as file:
                file.write(addition)
            return next((each for each in self._page(path).memos if each.id == name), memo)

    def memos(self, *, task: str | None = None, archived: bool = False) -> list[Memo]:
        """Oldest first; with `archived`, those too."""
        about = task and task_name(task)
        with self._turn():
            memos = [memo for page in self._pages() for memo in page.memos]
        return [memo for memo in memos if (archived or memo.state != "archived") and about in (None, memo.task)]

    def undecided(self, *, task: str | None = None) -> list[Memo]:
        return [memo for memo in self.memos(task=task) if memo.state == "undecided"]

    def find(self, typed: str) -> Memo:
        """By its id, or by four or more of its first characters."""
        return _named(typed, self.memos(archived=True))[0]

    def archive(self, ids: Sequence[str]) -> list[Memo]:
        """Drop memos from view. Their text stays in the file."""
        with self._turn():
            pages = self._pages()
            memos = [memo for page in pages for memo in page.memos]
            chosen = {memo: replace(memo, state="archived") for typed in ids for memo in _named(typed, memos)}
            _save(pages, list(chosen.values()))
        return list(chosen.values())

    def mark_promoted(self, memo: Memo, to: str) -> Memo:
        """If someone has reworded or removed the memo meanwhile, their edit stands."""
        marked = replace(memo, state="promoted", promoted_to=to)
        with self._turn():
            pages = self._pages()
            found = [each for page in pages for each in page.memos if (each.id, each.text) == (memo.id, memo.text)]
            _save(pages, [replace(marked, path=each.path) for each in found])
        return marked

    @contextmanager
    def _turn(self) -> Iterator[None]:
        with locked(self._repository.home / "memory.lock", _LOCK_WAIT_SECONDS):
            yield

    def _pages(self) -> list[Page]:
        paths = sorted(self.folder.iterdir()) if self.folder.is_dir() else []
        return [self._page(path) for path in paths if _PAGE.fullmatch(path.name) and path.is_file()]

    def _page(self, path: Path) -> Page:
        check_no_link(path, self._root)
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError("bad_path", f"{self.folder} is a file, and memos need a folder of that name", "move it")
        return Page(path, read_bytes(path) if path.exists() else b"")


def task_name(typed: str) -> str:
    if name := names.as_task_id(typed):
        return name
    if issue := names.as_number(typed):
        return f"#{issue}"
    raise InputError("no_such_task", f"{shorten(typed)!r} is neither a task nor an issue", "give task-001, or '#45'")


def check_no_link(path: Path, root: Path) -> None:
    """Anyone who can push can make `memory/` or `docs/` a link to a place where a line of text does harm."""
    for place in [path, *path.parents[: len(path.relative_to(root).parts) - 1]]:
        if place.is_symlink():
            raise InputError("bad_path", f"{place} is a symbolic link", "replace it with a real file or folder")


def _main_worktree(repository: Repository) -> Path:
    if repository.work_tree is None:
        raise InputError("no_work_tree", "memos are files of a work tree, and there is none here", "change to a clone")
    if repository.git_dir == repository.common_dir:
        return repository.work_tree
    first = Path(repository.run("worktree", "list", "--porcelain", "-z").text.split("\0")[0].removeprefix("worktree "))
    return first if (first / ".git").exists() else repository.work_tree


def _named(typed: str, memos: list[Memo]) -> list[Memo]:
    """Several, only when one memo was copied whole to another day."""
    start = names.tidy(typed)
    found = [memo for memo in memos if len(start) >= 4 and memo.id.startswith(start)]
    if not found:
        message = f"there is no memo {shorten(typed)!r}; one that was typed into the file gets a new id when reworded"
        raise InputError("no_such_memo", message, "git polaris memo list --all")
    if len({(memo.id, memo.text) for memo in found}) > 1:
        places = ", ".join(f"{memo.id} ({memo.path.name}, line {memo.line})" for memo in found[:5])
        hint = "give the whole id; where two have the same one, remove the <!-- memo --> line of the copy"
        raise InputError("ambiguous_memo", f"{typed} could mean {places}", hint)
    return found


def _save(pages: list[Page], memos: list[Memo]) -> None:
    for page in pages:
        if changed := [memo for memo in memos if memo.path == page.path]:
            write_atomically(page.path, page.relabelled(changed), mode=page.path.stat().st_mode & 0o777)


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
    if name.endswith("/"):
        name += "notes.md"
    elif not PurePosixPath(name).suffix:
        name += ".md"
    if PurePosixPath(name).suffix.lower() not in (".md", ".markdown", ".txt"):
        raise InputError("bad_path", f"{name} is not Markdown or plain text", "name a file that ends in .md")
    return name


DEFAULT_DOCUMENT = "docs/notes.md"


# Promoting a memo. Each way is safe to repeat, so one that was cut short is finished by running it again.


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
