"""Where a guarded run keeps its snapshot and its trace, and what runs know of each other."""

import contextlib
import json
import os
import shutil
import time
from dataclasses import asdict
from pathlib import Path

from gitledger.guard.gitstate import GitState, digest
from gitledger.system.files import read_bytes, read_note, write_atomically, write_note
from gitledger.system.sharing import make_folder

KEPT_SECONDS = 7 * 86400
_COARSEST_FILE_TIME = 2


class RunFiles:
    """The folder is named by a digest of the run's id: the agent sees the trace's path, and must not learn the id."""

    def __init__(self, home: Path, run: str) -> None:
        self._run = run
        self._root = home / "guard"
        self._name = digest(run, "folder")[:20]
        self.folder = self._root / "runs" / self._name
        self.trace = self.folder / "trace"
        self._snapshot = self.folder / "snapshot"
        self._ended = self._root / "ended" / self._name

    @property
    def is_live(self) -> bool:
        return os.path.isdir(self.folder) and not self.has_ended

    @property
    def has_ended(self) -> bool:
        return os.path.exists(self._ended)

    def create(self, snapshot: GitState) -> None:
        self._prune()
        make_folder(self.folder.parent)
        self.folder.mkdir(mode=0o700)
        self.trace.touch(mode=0o600)
        write_note(self.folder / "branch", {"ref": snapshot.head_ref})
        content = json.dumps(asdict(snapshot)).encode()
        write_atomically(self._snapshot, digest(self._run, content).encode() + b"\n" + content, mode=0o400)

    def snapshot(self) -> GitState | None:
        """`None` when it is gone, or is not the one that this run sealed."""
        try:
            seal, _, content = read_bytes(self._snapshot).partition(b"\n")
        except OSError:
            return None
        return GitState(**json.loads(content)) if seal == digest(self._run, content).encode() else None

    def close(self) -> None:
        # With the repository deleted there is nothing to keep, and no folder should be made in its place.
        if self._root.is_dir():
            with contextlib.suppress(OSError):
                write_note(self._ended, {**read_note(self.folder / "branch"), "time": time.time()})
        _remove(self.folder)

    def sibling_branches(self, since: float) -> set[str]:
        """The branches of the other runs that were live at any time since then."""
        # A run is noted as ended before its folder goes, so in this order none is missed.
        live = [read_note(folder / "branch") for folder in self._root.glob("runs/*") if folder != self.folder]
        recent = [path for path in self._root.glob("ended/*") if _modified(path) >= since - _COARSEST_FILE_TIME]
        ended = [note for note in map(read_note, recent) if note.get("time", 0) >= since]
        return {note["ref"] for note in live + ended if note.get("ref")}

    def _prune(self) -> None:
        """A run that was never ended leaves its trace behind, and that can hold secrets."""
        limit = time.time() - KEPT_SECONDS
        for path in self._root.glob("*/*"):
            if 0 < _modified(path) < limit and _modified(path / "trace") < limit:
                _remove(path)


def _modified(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:
        return 0


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):
        # Windows will not delete a read-only file.
        (path / "snapshot").chmod(0o600)
    with contextlib.suppress(OSError):
        path.unlink()
    shutil.rmtree(path, ignore_errors=True)
