"""Making checkouts, and keeping used ones as spares so that a large tree is not written again for each task.

A spare is made equal to a new checkout before it is used. Its `.git` and every file that git did not write are deleted.
Git then rewrites each file that differs from the index which it made at the last checkout. That index is kept in the
clone, out of reach of the commands that ran here, and it holds each file's change time, which no program can set back.
"""

import contextlib
import hashlib
import os
import re
import shutil
import stat
import tempfile
from pathlib import Path
from typing import Literal

from gitledger.checkout import disarming, own_git, transfer
from gitledger.checkout.only_copies import SUBMODULE
from gitledger.checkout.worktree import Worktree
from gitledger.errors import PolarisError
from gitledger.git.command import CONFINED
from gitledger.git.repository import Repository
from gitledger.leaks import sources
from gitledger.ledger.location import LedgerLocation
from gitledger.sandbox import toolchains, walls
from gitledger.sandbox.walls import Access, Walls
from gitledger.settings import Settings
from gitledger.system.files import read_note, write_note
from gitledger.system.sharing import make_folder

Use = Literal["work", "checks"]
"""A folder in which an agent has worked never serves for checks."""

_EXACT = ("core.trustctime=true", "core.checkStat=default", "core.ignoreStat=false", "core.fsmonitor=false")
_CONVERTS_FILES = ("core.autocrlf", "core.eol", "core.symlinks", "core.attributesfile", "filter.", "lfs.")
_NAME = re.compile(r"\0[^\t]+\t([^\0]+)")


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
        return folder.resolve()

    def caches_of(self, path: Path) -> Path:
        """Agents share theirs. Each place for checks has its own, which the judge resets."""
        return self._clone.home / "caches" / ("work" if self._use == "work" else path.name)

    def create(self, path: Path, branch: str, commit: str, base: str, author: str, settings: Settings) -> Worktree:
        """It is confined before git writes a file, since a filter can be a script of the commit's."""
        walls.require_sandbox(self._clone)
        sources.learn_copied(self._clone, settings.copy)
        index = self._index_of(path)
        is_reused = self._take_spare(path, commit)
        path.mkdir(exist_ok=True)
        transfer.fetch_files(self._location, commit)
        entries = own_git.identity(self._clone, author)
        has_mirrors = bool(settings.setup) and walls.is_on(self._clone)
        if has_mirrors:
            mirrors = transfer.mirror_submodules(self._location, base, refresh=self._use == "work")
            entries += own_git.submodule_settings(mirrors)
        confined = self._confine(path)
        repository = own_git.create(self._location, confined, branch, commit, entries)
        if is_reused:
            # With its time, from which git knows the files that it must compare by content.
            shutil.move(index, repository.git_dir / "index")
        exact = [word for each in (*_EXACT, "core.splitIndex=false") for word in ("-c", each)]
        repository.run(*exact, "reset", "--quiet", "--hard")
        own_git.require_plain(path)
        shutil.copy2(repository.git_dir / "index", index)
        worktree = Worktree(repository, confined, self._location, has_mirrors=has_mirrors)
        worktree.overlooked.exclude(own_git.copy_untracked(self._clone, path, settings.copy))
        return worktree

    def open(self, path: Path, *, with_hooks: bool = False) -> Worktree | None:
        """One that a run has left, to be closed again. `None` if it is gone, or git can tell nothing of it."""
        if not path.is_dir():
            return None
        path = path.resolve()
        confined = CONFINED.get(path)
        if not isinstance(confined, Walls):
            confined = self._confine(path)
            disarming.restore_files(path)
            if with_hooks:
                disarming.restore_hooks(path)
        with contextlib.suppress(PolarisError, OSError):
            own_git.require_plain(path)
            if confined.is_on and own_git.was_made_unconfined(path):
                disarming.replace_config(path / ".git", own_git.settings_in_the_sandbox(self._location))
            repository = Repository(path)
            if (repository.work_tree, repository.git_dir) == (path, path / ".git"):
                return Worktree(repository, confined, self._location)
        self.close(path)
        return None

    def close(self, path: Path) -> None:
        """The checkout stays, and a person's own git obeys nothing that its commands wrote."""
        if self._scratch_note(path).exists():
            self._disarm(path)
        self._drop_scratch(path)

    def _disarm(self, path: Path) -> None:
        if walls.is_on(self._clone):
            disarming.disarm(path, own_git.settings_after_a_run(self._location))

    def _scratch_note(self, path: Path) -> Path:
        """It exists from before the checkout's first command until the checkout is closed."""
        return self._indexes / f"{path.name}.scratch"

    def _drop_scratch(self, path: Path) -> None:
        """The home and the temporary files of its commands."""
        CONFINED.pop(path, None)
        note = self._scratch_note(path)
        if scratch := read_note(note).get("folder"):
            remove(Path(scratch))
        note.unlink(missing_ok=True)

    def _confine(self, path: Path) -> Walls:
        self._drop_scratch(path)
        clone = self._clone
        scratch = Path(tempfile.mkdtemp(prefix="polaris-")).resolve()
        write_note(self._scratch_note(path), {"folder": str(scratch)})
        hidden = [clone.root, clone.common_dir]
        if self._location.arbiter.url:
            hidden.append(clone.root / self._location.arbiter.url.removeprefix("file://"))
        caches = self.caches_of(path)
        usual = toolchains.access(caches, path, clone) | Access(tuple(own_git.readable(clone)))
        given = walls.granted_by_the_owner(clone)
        confined = Walls(path, scratch, is_on=walls.is_on(clone), usual=usual, given=given, hidden=hidden)
        if confined.is_on:
            confined.link_into_home()
            toolchains.fill_home(confined.home, caches, clone)
        CONFINED[path] = confined
        return confined

    def give_back(self, path: Path) -> bool:
        """Whatever is in it is lost. Returns whether the path is free."""
        self._drop_scratch(path)
        index = self._index_of(path)
        spare = self._spares(path.parent) / os.urandom(6).hex()
        with contextlib.suppress(OSError):
            if index.exists() and not path.is_symlink():
                self._keep_only_tracked(path, index)
                make_folder(spare.parent)
                index.rename(self._index_of(spare))
                path.rename(spare)
        is_free = self._remove(path)
        if not is_free:
            self._disarm(path)
        return is_free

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
                    self._keep_only_tracked(path, index, _mode_of_a_new_folder(path.parent))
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

    def _keep_only_tracked(self, path: Path, index: Path, folder_mode: int | None = None) -> None:
        """`git clean` would leave sockets, whatever is named `.git`, and the contents of submodules.

        With `folder_mode`, that of a new folder, it also deletes each file whose mode a new one would not have.
        """
        listing = self._clone.run("ls-files", "--stage", "-z", env={"GIT_INDEX_FILE": str(index)}, check=False).stdout
        entries = "\0" + os.fsdecode(listing)
        names = set(_NAME.findall(entries))
        folders: set[str] = set()
        for folder in {name.rpartition("/")[0] for name in names}:
            while folder and folder not in folders:
                folders.add(folder)
                folder = folder.rpartition("/")[0]
        _prune(str(path), "", names.difference(SUBMODULE.findall(entries)), folders, folder_mode)

    def _remove(self, path: Path) -> bool:
        for index in self._indexes.glob("*"):
            if index.stem == path.name:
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


def _prune(folder: str, prefix: str, files: set[str], folders: set[str], mode: int | None) -> None:
    """Raises `OSError` if something cannot be deleted."""
    if mode and stat.S_IMODE(os.stat(folder).st_mode) != mode:
        os.chmod(folder, mode)
    for entry in list(os.scandir(folder)):
        name = prefix + entry.name
        if not entry.is_dir(follow_symlinks=False):
            if name not in files or (mode and _has_odd_mode(entry, mode)):
                os.unlink(entry)
        elif name in folders:
            _prune(entry.path, f"{name}/", files, folders, mode)
        elif not remove(Path(entry)):
            raise OSError(f"cannot delete {entry.path}")
