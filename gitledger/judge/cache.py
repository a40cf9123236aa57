"""The package cache of one checkout for checks. Only code that has landed leaves anything in it.

Commands use a *live* folder. Out of their reach is a *kept* copy of it, as a run of the base left it.
Before each run, the live folder is made equal to that copy again. A file that nothing has touched is known by its inode
and its change time, which no program can set back, so it is neither read nor written.
"""

import contextlib
import filecmp
import hashlib
import os
import shutil
import stat
import time
from pathlib import Path

from gitledger.checkout.store import remove
from gitledger.errors import Failed
from gitledger.sandbox.toolchains import BUILDS, DOWNLOADS
from gitledger.system.filelock import FileLock, locked
from gitledger.system.files import read_note, write_atomically, write_note

_HOUR, _DAY = 3600, 86400
_LIFE_SECONDS = 30 * _DAY
"""Then it starts empty, so that it does not grow for ever."""
_FEW_BYTES = 256 * 1024
_STAMP_BYTES = 12
_LOCK_SECONDS = 3600


class Cache:
    """For whoever holds the checkout's lock, while no command runs there."""

    def __init__(self, folder: Path) -> None:
        self._parts = (
            _Part(folder / DOWNLOADS, folder.with_name("kept-downloads")),
            _Part(folder / BUILDS, folder / "kept-builds"),
        )
        self.filling = FileLock(folder.with_name("filling.lock"))
        """One job's run of the base may well serve the others."""

    def reset(self) -> bool:
        """Undo the last run. Returns whether it lacked enough for the base to be run, to fill the cache."""
        lacking = [part.reset() for part in self._parts]
        return any(lacking)

    def keep(self) -> None:
        """After a `reset`, and then a run of nothing but the base."""
        for part in self._parts:
            part.keep()


class _Part:
    """Several live folders may have one kept copy."""

    def __init__(self, live: Path, kept: Path) -> None:
        self._live = live
        self._kept = kept
        self._stamps = live.with_suffix(".stamps")
        self._note = kept.with_suffix(".json")
        self._lock = kept.with_suffix(".lock")

    def reset(self) -> bool:
        with locked(self._lock, _LOCK_SECONDS):
            note = read_note(self._note)
            if time.time() - note.get("began_at", 0) > _LIFE_SECONDS:
                self._forget()
                note = {}
            try:
                mirror = self._mirror(self._kept, self._live, note)
            except OSError:
                self._forget()
                if remove(self._live):
                    return False
                raise Failed("cannot_start", f"cannot empty the cache {self._live}", "delete that folder") from None
        if mirror.has_written:
            self._write_stamps(mirror, note)
        # A tool may write something new in every run, which must not cost a run of the base for each task.
        pause = _HOUR if mirror.dropped_bytes > mirror.bytes / 10 else _DAY
        return mirror.dropped_bytes > _FEW_BYTES and bool(time.time() - note.get("kept_at", 0) > pause)

    def keep(self) -> None:
        with locked(self._lock, _LOCK_SECONDS), contextlib.suppress(OSError):
            note = read_note(self._note)
            # A copy that is cut short has no note, and is never used.
            self._note.unlink(missing_ok=True)
            mirror = self._mirror(self._live, self._kept, note)
            note = {"began_at": note.get("began_at", time.time()), "kept_at": time.time()}
            self._write_stamps(mirror, note)
            write_note(self._note, note)

    def _forget(self) -> None:
        self._note.unlink(missing_ok=True)
        remove(self._kept)

    def _mirror(self, source: Path, target: Path, note: dict[str, float]) -> "_Mirror":
        source.mkdir(parents=True, exist_ok=True)
        target.mkdir(parents=True, exist_ok=True)
        text, written_at = b"", 0
        with contextlib.suppress(FileNotFoundError):
            text, written_at = self._stamps.read_bytes(), self._stamps.stat().st_mtime_ns
        version, _, stamps = text.partition(b"\n")
        known = set()
        if version == _version(note):
            known = {stamps[at : at + _STAMP_BYTES] for at in range(0, len(stamps), _STAMP_BYTES)}
        mirror = _Mirror(known, written_at, self._live, to_live=target == self._live)
        mirror.folder(str(source), str(target))
        return mirror

    def _write_stamps(self, mirror: "_Mirror", note: dict[str, float]) -> None:
        write_atomically(self._stamps, _version(note) + b"\n" + b"".join(mirror.stamps))


def _version(note: dict[str, float]) -> bytes:
    """Of a kept copy."""
    return str(note.get("kept_at")).encode()


class _Mirror:
    """One copying, in either direction. A stamp says that a live file was equal to the kept one at `known_at`."""

    def __init__(self, known: set[bytes], known_at: int, live: Path, *, to_live: bool) -> None:
        self._known = known
        self._known_at = known_at
        self._live = live
        self._to_live = to_live
        self.stamps: set[bytes] = set()
        self.has_written = False
        """Or has had to compare a file. Its stamps are then worth saving."""
        self.bytes = 0
        self.dropped_bytes = 0

    def folder(self, source: str, target: str) -> None:
        # Go makes its folders read-only, and does not mind if they are not.
        mode = stat.S_IMODE(os.stat(source).st_mode) | stat.S_IRWXU
        with contextlib.suppress(FileExistsError):
            os.mkdir(target)
        if stat.S_IMODE(os.stat(target).st_mode) != mode:
            os.chmod(target, mode)
        wanted = {entry.name: entry for entry in os.scandir(source)}
        present = set()
        for entry in list(os.scandir(target)):
            if entry.name in wanted and _kind(entry) == _kind(wanted[entry.name]):
                present.add(entry.name)
            else:
                self._drop(entry)
        for name, entry in wanted.items():
            copy, kind = f"{target}{os.sep}{name}", _kind(entry)
            if kind == "folder":
                self.folder(entry.path, copy)
            elif kind != "other":
                self._file(entry.path, copy, is_present=name in present)

    def _file(self, source: str, target: str, *, is_present: bool) -> None:
        live = target if self._to_live else source
        if is_present:
            status = os.lstat(live)
            # A change in the same tick of the clock would leave the time as it was.
            if (stamp := _stamp(live, status)) in self._known and status.st_ctime_ns < self._known_at:
                self.stamps.add(stamp)
                self.bytes += status.st_size
                return
        self.has_written = True
        if not is_present or not _is_the_same(source, target):
            self._copy(source, target)
        status = os.lstat(live)
        self.stamps.add(_stamp(live, status))
        self.bytes += status.st_size

    def _copy(self, source: str, target: str) -> None:
        Path(target).unlink(missing_ok=True)
        if os.path.islink(source) and Path(os.readlink(source)).is_relative_to(self._live):
            # Older versions of uv make such links, which must lead into each job's own folder.
            os.symlink(os.path.relpath(os.readlink(source), os.path.dirname(source)), target)
        else:
            shutil.copy2(source, target, follow_symlinks=False)

    def _drop(self, entry: "os.DirEntry[str]") -> None:
        if _kind(entry) != "folder":
            self.dropped_bytes += entry.stat(follow_symlinks=False).st_size
            os.unlink(entry)
            return
        for folder, _, files in os.walk(entry):
            self.dropped_bytes += sum(os.lstat(os.path.join(folder, name)).st_size for name in files)
        if not remove(Path(entry)):
            raise OSError(f"cannot delete {entry.path}")


def _kind(entry: "os.DirEntry[str]") -> str:
    if entry.is_symlink():
        return "link"
    if entry.is_dir():
        return "folder"
    return "file" if entry.is_file() else "other"


def _stamp(path: str, status: os.stat_result) -> bytes:
    facts = os.fsencode(f"{status.st_ino} {status.st_ctime_ns} {path}")
    return hashlib.blake2b(facts, digest_size=_STAMP_BYTES).digest()


def _is_the_same(source: str, target: str) -> bool:
    """uv and pnpm link to the files that they install, which changes only their change time."""
    ours, theirs = os.lstat(source), os.lstat(target)
    if not stat.S_ISREG(ours.st_mode) or theirs.st_nlink > 1:
        return False
    if (ours.st_mode, ours.st_mtime_ns) != (theirs.st_mode, theirs.st_mtime_ns):
        return False
    # It remembers its answers by size and time, which a command can forge.
    filecmp.clear_cache()
    return filecmp.cmp(source, target, shallow=False)
