"""The files that an agent writes and git ignores. No commit will hold them.

Most are caches and build output, so they cannot keep a worktree as other work does. A copy goes beside the run's log.
"""

import contextlib
import os
import shutil
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from gitledger.git.repository import Repository
from gitledger.impact.analysis import listed
from gitledger.runner.committer import MESSAGE_FILE
from gitledger.runner.records import Run
from gitledger.text import printable

_CACHES = {"__pycache__", "node_modules"}
_MOST_COPIED = 100


class IgnoredFiles:
    """As they are before a turn."""

    def __init__(self, repository: Repository) -> None:
        self._git = repository
        self._before = self._survey()

    def touched(self) -> set[str]:
        """Made, changed or deleted since."""
        return {name for name, _ in self._before.items() ^ self._survey().items()} - {MESSAGE_FILE}

    def _survey(self) -> dict[str, tuple[int, int]]:
        found = {}
        listing = self._git.run("ls-files", "--others", "--ignored", "--exclude-standard", "-z").stdout
        for name in map(os.fsdecode, filter(None, listing.split(b"\0"))):
            with contextlib.suppress(OSError):
                status = os.lstat(os.path.join(self._git.root, name))
                found[name] = status.st_mtime_ns, status.st_size
        return found


def keep_copies(run: Run, root: Path, names: Iterable[str], megabytes: int) -> list[str]:
    """The smallest first, as many as there is room for. Returns the notes that name them all."""
    caches: set[PurePosixPath] = set()
    written = [name for name in names if not _is_in_a_cache(root, name, caches) and _is_plain_file(root / name)]
    folder, room = Path(run.log).with_name("ignored"), megabytes * 1_000_000
    copied: list[str] = []
    for size, name in sorted(((root / name).stat().st_size, name) for name in written)[:_MOST_COPIED]:
        room -= size
        if room < 0:
            break
        with contextlib.suppress(OSError):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(root / name, folder / name)
            copied.append(name)
    fates = {f"a copy is in {folder}": copied, "no copy is kept": set(written).difference(copied)}
    return [
        printable(f"the agent wrote {listed(sorted(found))}, which git ignores; {fate}")
        for fate, found in fates.items()
        if found
    ]


def _is_in_a_cache(root: Path, name: str, caches: set[PurePosixPath]) -> bool:
    """pytest, mypy, ruff, cargo and uv mark their folders. `caches` gains each that is found."""
    for folder in reversed(PurePosixPath(name).parents[:-1]):
        if folder in caches or folder.name in _CACHES or (root / folder / "CACHEDIR.TAG").exists():
            caches.add(folder)
            return True
    return False


def _is_plain_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()
