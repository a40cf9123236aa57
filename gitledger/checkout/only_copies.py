"""The work that exists only in a checkout, and would be lost with it."""

import contextlib
import os
import re
import shutil
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from gitledger.checkout.worktree import Worktree
from gitledger.errors import PolarisError, Refused
from gitledger.git.repository import Repository
from gitledger.impact.analysis import listed
from gitledger.system.files import read_note, write_note

_AGENTS_OWN = "polaris/nested-work.json"
_FIRST_TURN = "polaris/first-turn"
SUBMODULE = re.compile(r"\x00160000 [^\t]+\t([^\0]+)")
"""In `git ls-files --stage -z`, with a NUL put before it."""
_CACHES = {"__pycache__", "node_modules"}
_CACHE_MARKS = ("CACHEDIR.TAG", "pyvenv.cfg")
"""pytest, mypy, ruff, cargo and uv mark their folders, and so does a virtual environment."""


class Piece(NamedTuple):
    """An uncommitted edit or an unpushed commit, in a repository inside the worktree."""

    folder: str
    what: str
    version: tuple[int, ...] = ()
    """Tells a second edit of a file from the first."""


def work_in(worktree: Worktree | None, clone: Repository, saved_as: str | None) -> list[str]:
    """In words, and without ignored files. `saved_as` is a commit that is known to hold the checkout's edits."""
    with contextlib.suppress(PolarisError, OSError):
        if worktree:
            repository, saved = worktree.repository, list(clone.refs().values())
            if saved_as:
                own = read_note(repository.git_dir / _AGENTS_OWN)
                return [*_commits(repository, [*saved, saved_as]), *own]
            worktree.overlooked.sort_out()
            nested = sorted(piece.what for piece in nested_work(repository))
            return [*_edits(repository), *_commits(repository, saved), *nested]
    return ["all its files, of which git can tell nothing"]


def mark_first_turn(repository: Repository) -> None:
    """An ignored file that is older is `setup`'s."""
    with contextlib.suppress(FileExistsError):
        (repository.git_dir / _FIRST_TURN).touch(exist_ok=False)


def ignored_results(repository: Repository) -> list[str]:
    """The files that the agent wrote and git ignores, caches apart. No commit holds them."""
    path = repository.root
    if not (repository.git_dir / _FIRST_TURN).exists():
        return []
    since = (repository.git_dir / _FIRST_TURN).stat().st_mtime_ns
    listing = repository.run("ls-files", "--others", "--ignored", "--exclude-standard", "-z").stdout
    caches: set[PurePosixPath] = set()
    found = []
    for name in map(os.fsdecode, filter(None, listing.split(b"\0"))):
        if _is_in_a_cache(path, name, caches):
            continue
        status = os.lstat(path / name)
        if stat.S_ISREG(status.st_mode) and max(status.st_mtime_ns, status.st_ctime_ns) >= since:
            found.append(name)
    return found


def move_out(path: Path, names: Iterable[str], folder: Path) -> None:
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(path / name, folder / name)


def _is_in_a_cache(root: Path, name: str, caches: set[PurePosixPath]) -> bool:
    """`caches` gains each that is found."""
    for folder in reversed(PurePosixPath(name).parents[:-1]):
        if folder in caches:
            return True
        if folder.name in _CACHES or any((root / folder / mark).exists() for mark in _CACHE_MARKS):
            caches.add(folder)
            return True
    return False


def nested_work(outer: Repository) -> set[Piece]:
    """In submodules and any other nested repositories. No commit of the outer one can hold it."""
    found = set()
    for inner in _nested_repositories(outer):
        folder = inner.root.relative_to(outer.root).as_posix()
        found |= {_edited(outer, folder, inner.root / name) for name in _edits(inner)}
        saved = [*_fetched(inner), *filter(None, [outer.commit_of("HEAD")])]
        found |= {Piece(folder, f"{commit} in {folder}") for commit in _commits(inner, saved)}
    # Git says nothing of files in the folder of a submodule that is not checked out.
    for folder in SUBMODULE.findall("\0" + outer.run("ls-files", "--stage", "-z").text):
        if not (outer.root / folder / ".git").exists():
            found |= {_edited(outer, folder, path) for path in (outer.root / folder).rglob("*") if path.is_file()}
    return found


def require_none_since(before: set[Piece], outer: Repository) -> None:
    """After an agent's turn. Work in a folder that git ignores is no part of the task, and only keeps the worktree."""
    made = nested_work(outer) - before
    if not made:
        return
    remember(outer, (piece.what for piece in sorted(made)))
    folders = b"".join(os.fsencode(folder) + b"\0" for folder in {piece.folder for piece in made})
    ignored = outer.run("check-ignore", "--stdin", "-z", stdin=folders, check=False).text.split("\0")
    if lost := sorted(piece.what for piece in made if piece.folder not in ignored):
        message = f"the task's branch cannot carry work inside a submodule or nested repository: {listed(lost)}"
        raise Refused("nested_work", message, gate=6, details={"work": lost})


def remember(outer: Repository, pieces: Iterable[str]) -> None:
    """Work of the agent's that no commit holds, for which the worktree is kept."""
    note = outer.git_dir / _AGENTS_OWN
    write_note(note, read_note(note) | dict.fromkeys(pieces, True))


def _repository_at(path: Path) -> Repository | None:
    with contextlib.suppress(PolarisError, OSError):
        if (found := Repository(path)).work_tree == path.resolve():
            return found
    return None


def _nested_repositories(outer: Repository) -> Iterator[Repository]:
    for folder, folders, files in os.walk(outer.root):
        if ".git" in (*folders, *files):
            folders[:] = [name for name in folders if name != ".git"]
            if Path(folder) != outer.root and (inner := _repository_at(Path(folder))):
                yield inner


def _edits(repository: Repository) -> list[str]:
    options = ("--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=all")
    return [entry[3:] for entry in repository.run("status", *options).text.split("\0") if entry]


def _edited(outer: Repository, folder: str, path: Path) -> Piece:
    piece = Piece(folder, path.relative_to(outer.root).as_posix())
    with contextlib.suppress(OSError):
        return piece._replace(version=(path.lstat().st_mtime_ns, path.lstat().st_size))
    return piece


def _commits(repository: Repository, saved: Iterable[str]) -> list[str]:
    """Checked out, or on any branch or stash, and neither on a remote's branch nor before a saved commit."""
    own = ("--exclude=refs/polaris*", "--exclude=refs/tags/*", "--all", "--not", "--remotes")
    options = ("--ignore-missing", "--stdin", "--no-commit-header", "--format=commit %h (%s)")
    known = "".join(f"^{commit}\n" for commit in saved).encode()
    return repository.run("rev-list", *options, *own, "--", stdin=known).text.splitlines()


def _fetched(repository: Repository) -> list[str]:
    """The commits that came from a remote on no branch: by their id, or as a tag."""
    with contextlib.suppress(FileNotFoundError):
        return [line.split()[0].decode() for line in (repository.git_dir / "FETCH_HEAD").read_bytes().splitlines()]
    return []
