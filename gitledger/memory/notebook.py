"""The memos of one clone, in `memory/YYYY-MM-DD.md`."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from gitledger.api import names
from gitledger.api.client import LedgerClient
from gitledger.errors import InputError
from gitledger.format import limits
from gitledger.git.repository import Repository
from gitledger.memory.page import Memo, Page
from gitledger.system.filelock import locked
from gitledger.system.files import read_bytes, write_atomically
from gitledger.system.sharing import appending, make_folder
from gitledger.text import shorten

_PAGE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[-_ ].*)?\.md", re.IGNORECASE)
_MOST_CHARACTERS = 50_000
_LOCK_WAIT_SECONDS = 120


class Notebook:
    """All of a clone's worktrees write in the main one: a task's worktree is removed, and its branch holds no memo."""

    def __init__(self, polaris: LedgerClient) -> None:
        self._polaris = polaris
        # A run works in a repository of its own, whose config names the clone that started it.
        clone = polaris.repository.config("polaris.clone")
        self._repository = Repository(clone) if clone else polaris.repository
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
            name, by = os.urandom(4).hex(), self._polaris.identity.agent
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
