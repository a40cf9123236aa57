"""Acceptance tests in git: taking them from a person's work tree, and putting them on a commit or into a checkout."""

import os
import stat
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gitledger.api.names import PathResolver, Paths
from gitledger.api.session import Session
from gitledger.errors import InputError, Refused
from gitledger.format import acceptance, paths
from gitledger.format.models import AcceptanceFile, GivenFile, Task
from gitledger.git import history
from gitledger.git.commit_files import CommitFiles
from gitledger.git.objects import CatFile, object_id
from gitledger.git.repository import Repository
from gitledger.git.scratch import scratch_commit_with
from gitledger.leaks import scan, sources
from gitledger.text import printable


def take(session: Session, resolver: PathResolver, typed: Paths) -> tuple[GivenFile, ...]:
    """The files as `git add` would store them, so that their line ends are the same from every system."""
    locks, repository = resolver.locks(typed), session.repository
    if not locks:
        return ()
    if repository.work_tree is None:
        raise InputError("no_work_tree", "this repository has no work tree", "run it in a worktree")
    names = _files_named(repository, locks)
    acceptance.check_count(len(names))
    acceptance.check_bytes(sum(_size(resolver.root, name) for name in names))
    _refuse_filtered(repository, names)
    base = session.base_commit()
    seen = CommitFiles(repository, history.merge_base(repository, base, "HEAD") or base)
    on_disk = [history.path_on_disk(name) for name in names]
    blobs = repository.run("-c", "core.safecrlf=false", "hash-object", "-w", "--", *on_disk).text.split()
    with CatFile(repository) as git:
        files = tuple(
            acceptance.given_file(
                name, content, executable=_is_executable(repository, name, seen), replaces=seen.files.get(name)
            )
            for name, content in zip(names, git.read_many(blobs), strict=True)
        )
    require_no_secret(session, base, files)
    return files


def require_no_secret(session: Session, base: str, files: Sequence[GivenFile]) -> None:
    """The ledger would keep it for good, and masking it would change the test."""
    acceptance.check(files)
    repository = session.repository
    if found := scan.Scanner(repository, base).in_change(base, _on_top(repository, base, files)):
        hint = f"take it out, or name a test's key under {scan.TEST_KEYS} in {sources.SETTINGS_FILE} on the base"
        raise Refused("secret_found", f"the acceptance tests were not stored: {scan.summary(found)}", hint)


def _files_named(repository: Repository, locks: Sequence[str]) -> list[str]:
    listing = repository.run("ls-files", "-z", "--cached", "--others", "--exclude-standard").stdout
    known, names = history.split_paths(listing), set()
    for lock in locks:
        covered = filter(paths.index_of([lock]).covers, known)
        present = [name for name in covered if os.path.lexists(repository.root / history.path_on_disk(name))]
        if not present:
            raise _unfit(lock, "is not in the working tree, or git ignores it", "name a file that git add would take")
        names.update(present)
    return sorted(names)


def _size(root: Path, name: str) -> int:
    file = root / history.path_on_disk(name)
    if not file.is_file() or Path(os.path.realpath(file)) != file:
        raise _unfit(name, "is a link, a submodule or lies behind one", "name a regular file by its real path")
    return file.stat().st_size


def _refuse_filtered(repository: Repository, names: Sequence[str]) -> None:
    """Only a pointer would travel, or a form in which no secret can be found."""
    answers = repository.run("check-attr", "--stdin", "-z", "filter", stdin=_listed(names)).stdout.split(b"\0")
    for name, value in zip(names, answers[2::3], strict=True):
        if value not in (b"unspecified", b"unset"):
            raise _unfit(name, "goes through a git filter, such as Git LFS", "commit it to the base first")


def _is_executable(repository: Repository, name: str, seen: CommitFiles) -> bool:
    if not repository.config_truth("core.filemode", True):
        return name in seen.executables
    return bool((repository.root / history.path_on_disk(name)).stat().st_mode & stat.S_IXUSR)


def _unfit(name: str, why: str, hint: str) -> InputError:
    return InputError("bad_acceptance", f"the acceptance test {printable(name)} {why}", hint)


def files_of(session: Session, task: Task) -> tuple[GivenFile, ...]:
    return acceptance.given_files(session.snapshot(fetch=False).state, task)


def found_in(repository: Repository, commit: str, task: Task) -> tuple[AcceptanceFile, ...]:
    """Those of the task's acceptance tests that the commit has byte for byte."""
    if not task.acceptance:
        return ()
    tree = CommitFiles(repository, commit)
    return tuple(
        each
        for each in task.acceptance
        if tree.files.get(each.path) == each.blob and (each.path in tree.executables) == each.executable
    )


def undone(session: Session, task: Task) -> tuple[GivenFile, ...]:
    """Those of a landed task's tests that a revert has taken from the base again."""
    now = CommitFiles(session.repository, session.base_commit()).files
    return tuple(each for each in files_of(session, task) if now.get(each.path) == each.replaces != _blob(each))


class OnBase(NamedTuple):
    """Commits that put a task's acceptance tests on the base."""

    whole: str
    judge: str
    """What the change is compared with, so that the person's files are no part of it.

    A file that the base has changed since the person saw it is left out. It would undo that change unseen.
    """


def on_base(session: Session, task: Task, base: str) -> OnBase | None:
    """`None` for a task that has none."""
    if not task.acceptance:
        return None
    repository, files = session.repository, files_of(session, task)
    now = CommitFiles(repository, base).files
    current = [each for each in files if now.get(each.path) == each.replaces]
    whole = _on_top(repository, base, files)
    return OnBase(whole, whole if len(current) == len(files) else _on_top(repository, base, current))


def _on_top(repository: Repository, commit: str, files: Sequence[GivenFile]) -> str:
    store(repository, files)
    return scratch_commit_with(repository, commit, _index_info(files))


def store(repository: Repository, files: Sequence[GivenFile]) -> None:
    for each in files:
        repository.run("hash-object", "-w", "--stdin", stdin=acceptance.content_of(each))


def put_into(repository: Repository, files: Sequence[GivenFile]) -> bool:
    """Stage files that `store` has written, and check them out. Returns whether the work tree had them already."""
    repository.run("update-index", "-z", "--index-info", stdin=_index_info(files))
    names = [each.path for each in files]
    options = ("--quiet", "--no-ext-diff", "--ignore-cr-at-eol", "--", *map(history.path_on_disk, names))
    had_them = repository.run("--literal-pathspecs", "diff", *options, check=False).ok
    repository.run("checkout-index", "--force", "--index", "-z", "--stdin", stdin=_listed(names))
    return had_them


def hand_out(session: Session, task: Task) -> None:
    """Into the caller's own work tree. A file with uncommitted edits is left alone."""
    repository = session.repository
    files = [each for each in files_of(session, task) if not _would_lose_edits(repository, each)]
    if files:
        store(repository, files)
        put_into(repository, files)


def _would_lose_edits(repository: Repository, file: GivenFile) -> bool:
    name = history.path_on_disk(file.path)
    if not os.path.lexists(repository.root / name):
        return False
    if repository.run("hash-object", "--", name, check=False).text == _blob(file):
        return False
    return bool(repository.run("--literal-pathspecs", "status", "--porcelain", "--ignored", "-uall", "--", name).stdout)


def _blob(file: GivenFile) -> str:
    return object_id("blob", acceptance.content_of(file))


def _index_info(files: Sequence[GivenFile]) -> bytes:
    return _listed([f"{'100755' if each.executable else '100644'} {_blob(each)}\t{each.path}" for each in files])


def _listed(names: Sequence[str]) -> bytes:
    return b"".join(os.fsencode(history.path_on_disk(name)) + b"\0" for name in names)
