"""Files in a repository that a group shares.

Git marks such a repository's folders as writable by the group and setgid. What we make in one gets the folder's
permissions, whatever the umask.
"""

import contextlib
import stat
from pathlib import Path
from typing import BinaryIO

_MARK = stat.S_ISGID | stat.S_IWGRP


def shared_mode(folder: Path) -> int | None:
    """The folder's mode, if it is shared."""
    mode = stat.S_IMODE(folder.stat().st_mode)
    return mode if mode & (_MARK | stat.S_ISVTX) == _MARK else None


def share(path: Path, most: int = 0o7777) -> None:
    """One that another member made is shared already, and not ours to change."""
    with contextlib.suppress(OSError):
        if mode := shared_mode(path.parent):
            path.chmod(mode & most)


def appending(path: Path) -> BinaryIO:
    """The file, opened without a buffer."""
    file = path.open("ab", buffering=0)
    share(path, 0o666)
    return file


def make_folder(path: Path) -> None:
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(exist_ok=True)
        share(path)
