"""Which commits are the runner's. A trailer can be typed or copied, so it counts only together with a record.

The commit-msg hook imports this module: keep it light. `home` is `Repository.home`.
"""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gitledger.system.filelock import is_held, locked
from gitledger.system.files import read_note, write_note

TRAILER = "Polaris-Runner"
_TRAILER_LINE = re.compile(rf"^{TRAILER}[ \t]*:[ \t]*(\S*)", re.IGNORECASE | re.MULTILINE)
_NONCE = re.compile(r"[0-9a-f]{16}")


def has_runner_trailer(message: str) -> bool:
    return _TRAILER_LINE.search(message) is not None


def runner_is_committing(home: Path, message: str) -> bool:
    """Whether the runner is inside `git commit` with this very message at this moment."""
    nonces = filter(_NONCE.fullmatch, _TRAILER_LINE.findall(message))
    return any(is_held(home / "guard" / "committing" / nonce) for nonce in nonces)


@contextmanager
def committing(home: Path) -> Iterator[str]:
    """Yield a trailer that is good until the block ends or this process dies."""
    nonce = os.urandom(8).hex()
    path = home / "guard" / "committing" / nonce
    try:
        with locked(path, timeout=10):
            yield f"{TRAILER}: {nonce}"
    finally:
        with suppress(OSError):
            path.unlink()


def record(home: Path, oid: str, git_dir: Path) -> None:
    write_note(home / "guard" / "commits" / oid, {"git_dir": str(git_dir), "time": time.time()})


def is_recorded(home: Path, oid: str, git_dir: Path, since: float) -> bool:
    """Moving HEAD onto a commit that the runner made elsewhere, or earlier, is not the runner's doing."""
    note = read_note(home / "guard" / "commits" / oid)
    return note.get("git_dir") == str(git_dir) and note.get("time", 0) >= since
