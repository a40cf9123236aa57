"""Making checkouts, and keeping used ones as spares so that a large tree is not written again for each task.

A spare is made equal to a new checkout before it is used. Its `.git` and every file that git did not write are deleted.
Git then rewrites each file that differs from the index which it made at the last checkout. That index is kept in the
clone, out of reach of the commands that ran here, and it holds each file's change time, which no program can set back.
"""

import contextlib
import hashlib
import os
import shutil
import stat
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from gitledger.checkout import own_git
from gitledger.checkout.worktree import Worktree
from gitledger.ledger.location import LedgerLocation
from gitledger.system.sharing import make_folder

Use = Literal["work", "checks"]
"""A folder in which an agent has worked never serves for checks."""

_EXACT = ("core.trustctime=true", "core.checkStat=default", "core.ignoreStat=false", "core.fsmonitor=false")
_CONVERTS_FILES = ("core.autocrlf", "core.eol", "core.symlinks", "core.attributesfile", "filter.", "lfs.")
_SUBMODULE = b"160000"


class Checkouts:
    def __init__(self, location: LedgerLocation, use: Use) -> None:
        self._location = location
        self._clone = location.repository
        self._use = use
        self._indexes = self._clone.home / "checkouts"

    def folder(self, wanted: Path | None) -> Path:
        """Beside the clone by default: coding agents refuse to edit under `.git`, and test runners skip it."""
        main = self._clone.common_dir
        if main.name == ".git":
            main = main.parent
        folder = wanted or main.with_name(f"{main.name}.runs")
        if not wanted and not os.access(folder if folder.exists() else folder.parent, os.W_OK):
            folder = self._clone.home / "worktrees"
        make_folder(folder)
        return folder

    def create(self, path: Path, branch: str, commit: str, author: str, copy: Sequence[str]) -> Worktree:
        """`copy` has globs for the clone's untracked files."""
        index = self._index_of(path)
        is_reused = self._take_spare(path, commit)
        repository = own_git.create(self._location, path, branch, commit, author)
        if is_reused:
            # With its time, from which git knows the files that it must compare by content.
            shutil.copy2(index, repository.git_dir / "index")
        settings = [word for each in (*_EXACT, "core.splitIndex=false") for word in ("-c", each)]
        repository.run(*settings, "reset", "--quiet", "--hard")
        make_folder(self._indexes)
        shutil.copy2(repository.git_dir / "index", index)
        worktree = Worktree(repository)
        worktree.overlooked.exclude(own_git.copy_untracked(self._clone, path, copy))
        return worktree

    def give_back(self, path: Path) -> bool:
        """Whatever is in it is lost. Returns whether the path is free."""
        index = self._index_of(path)
        spare = self._spares(path.parent) / os.urandom(6).hex()
        with contextlib.suppress(OSError):
            if index.exists() and not path.is_symlink():
                self._keep_only_tracked(path, index)
                make_folder(spare.parent)
                index.rename(self._index_of(spare))
                path.rename(spare)
        return self._remove(path)

    def remove_spares(self, folder: Path) -> None:
        for spare in self._spares(folder).glob("*"):
            taken = folder / f".{spare.name}"
            with contextlib.suppress(OSError):
                spare.rename(taken)
                self._remove(taken)
                self._remove(spare)
        with contextlib.suppress(OSError):
            self._spares(folder).rmdir()

    def _take_spare(self, path: Path, commit: str) -> bool:
        for spare in self._spares(path.parent).glob("*"):
            try:
                spare.rename(path)
            except OSError:
                continue  # Another job was quicker.
            with contextlib.suppress(OSError):
                index = self._index_of(spare).replace(self._index_of(path))
                if self._has_same_attributes(index, commit):
                    self._keep_only_tracked(path, index)
                    return True
            self._remove(spare)
            self._remove(path)
        return False

    def _spares(self, folder: Path) -> Path:
        return folder / f".spare-{self._use}-{self._location.clone[:8]}"

    def _index_of(self, path: Path) -> Path:
        """Under other settings git would write other bytes for the same file, so the index then counts as missing."""
        keys = sorted(key for key in self._clone.config_keys() if key.startswith(_CONVERTS_FILES))
        settings: list[object] = [(key, self._clone.config(key)) for key in keys]
        with contextlib.suppress(FileNotFoundError):
            settings.append((self._clone.common_dir / "info/attributes").read_bytes())
        return self._indexes / f"{path.name}.{hashlib.sha256(repr(settings).encode()).hexdigest()[:12]}"

    def _has_same_attributes(self, index: Path, commit: str) -> bool:
        arguments = ("diff-index", "--cached", "--quiet", commit, "--", ":(top,glob)**/.gitattributes")
        return self._clone.run(*arguments, env={"GIT_INDEX_FILE": str(index)}, check=False).ok

    def _keep_only_tracked(self, path: Path, index: Path) -> None:
        """`git clean` would leave sockets, whatever is named `.git`, and the contents of submodules."""
        listing = self._clone.run("ls-files", "--stage", "-z", env={"GIT_INDEX_FILE": str(index)}, check=False).stdout
        files, folders = set(), set()
        for entry in filter(None, listing.split(b"\0")):
            name = os.fsdecode(entry.partition(b"\t")[2])
            if not entry.startswith(_SUBMODULE):
                files.add(name)
            while (name := name.rpartition("/")[0]) and name not in folders:
                folders.add(name)
        _prune(path, "", files, folders, _mode_of_a_new_folder(path.parent))

    def _remove(self, path: Path) -> bool:
        for index in self._indexes.glob(f"{path.name}.*"):
            index.unlink(missing_ok=True)
        return remove(path)


def remove(path: Path) -> bool:
    """Returns whether it is gone."""
    shutil.rmtree(path, ignore_errors=True)
    # Windows will not delete git's read-only objects, nor any system the contents of a read-only folder.
    if path.is_dir() and not path.is_symlink():
        _make_removable(path)
        for folder, folders, files in os.walk(path):
            for name in (*folders, *files):
                _make_removable(Path(folder, name))
        shutil.rmtree(path, ignore_errors=True)
    return not path.exists()


def _make_removable(path: Path) -> None:
    with contextlib.suppress(OSError):
        if not path.is_symlink():
            path.chmod(stat.S_IRWXU)


def _mode_of_a_new_folder(parent: Path) -> int:
    trial = parent / f".{os.urandom(6).hex()}"
    trial.mkdir()
    try:
        return stat.S_IMODE(trial.stat().st_mode)
    finally:
        trial.rmdir()


def _has_odd_mode(entry: "os.DirEntry[str]", folder_mode: int) -> bool:
    """Git compares only whether a file is executable."""
    if entry.is_symlink():
        return False
    return stat.S_IMODE(entry.stat().st_mode) not in (folder_mode & 0o777, folder_mode & 0o666)


def _prune(folder: Path, prefix: str, files: set[str], folders: set[str], mode: int) -> None:
    """Raises `OSError` if something cannot be deleted."""
    if stat.S_IMODE(folder.stat().st_mode) != mode:
        folder.chmod(mode)
    for entry in list(os.scandir(folder)):
        name = prefix + entry.name
        if not entry.is_dir(follow_symlinks=False):
            if name not in files or _has_odd_mode(entry, mode):
                os.unlink(entry)
        elif name in folders:
            _prune(Path(entry), f"{name}/", files, folders, mode)
        elif not remove(Path(entry)):
            raise OSError(f"cannot delete {entry.path}")
