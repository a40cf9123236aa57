"""A lock that the operating system frees when its holder dies, so that none is ever left over."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gitledger.errors import Unavailable
from gitledger.system.backoff import Backoff
from gitledger.system.files import despite_open_files
from gitledger.system.sharing import make_folder, share

if sys.platform == "win32":
    import msvcrt

    def _take(descriptor: int) -> bool:
        try:
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        except OSError:
            return False
        return True

    def _give_back(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _take(descriptor: int) -> bool:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def _give_back(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_UN)


class FileLock:
    """Excludes other processes, and other `FileLock` objects of this one. Not re-entrant."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor: int | None = None

    def try_acquire(self) -> bool:
        make_folder(self.path.parent)
        descriptor = despite_open_files(lambda: os.open(self.path, os.O_RDWR | os.O_CREAT, 0o666))
        share(self.path, 0o666)
        if not _take(descriptor) or not self._is_current(descriptor):
            os.close(descriptor)
            return False
        self._descriptor = descriptor
        return True

    def release(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is None:
            return
        # POSIX must remove the file while it is still held. Windows can only afterwards, and only if nobody waits.
        if sys.platform != "win32":
            self._remove()
        _give_back(descriptor)
        os.close(descriptor)
        if sys.platform == "win32":
            self._remove()

    def _remove(self) -> None:
        with suppress(OSError):
            self.path.unlink()

    def _is_current(self, descriptor: int) -> bool:
        """The last holder may have removed the file between our opening it and locking it."""
        try:
            return os.path.samestat(os.fstat(descriptor), os.stat(self.path))
        except FileNotFoundError:
            return False


def hold_until_closed(descriptor: int) -> None:
    """Lock a new file, which nobody else has open, so that `is_held` shows whether this process lives."""
    if not _take(descriptor):
        raise BlockingIOError("the file is locked already")


def is_held(path: Path) -> bool:
    """Whether somebody holds the lock. Two who ask at the same instant can each see the other as its holder."""
    try:
        descriptor = despite_open_files(lambda: os.open(path, os.O_RDWR))
    except FileNotFoundError:
        return False
    try:
        if not _take(descriptor):
            return True
        _give_back(descriptor)
        return False
    finally:
        os.close(descriptor)


def polling() -> Backoff:
    """Dozens of processes that poll briskly for long would starve the one that they wait for."""
    return Backoff(0.01, 0.1, factor=1.1)


@contextmanager
def locked(path: Path, timeout: float) -> Iterator[None]:
    lock = FileLock(path)
    deadline = time.monotonic() + timeout
    backoff = polling()
    while not lock.try_acquire():
        if time.monotonic() > deadline:
            raise Unavailable(
                "clone_busy",
                f"another process has held {path} for over {timeout:g} seconds",
                "resume or end the suspended git polaris process in this clone, then try again",
            )
        backoff.sleep()
    try:
        yield
    finally:
        lock.release()
