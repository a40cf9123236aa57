"""Lending an agent's login file to its confined turns, and carrying a refreshed token back to the user's own.

A refresh token may work only once. So all the turns on this machine share one copy, and with it the agent's own lock.
The copy is kept beside the real file while a turn runs. After a crash it stays, and the next turn carries it back.
"""

import contextlib
import json
import os
import re
import shutil
import stat
import sys
import threading
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from gitledger import masking
from gitledger.errors import Failed
from gitledger.leaks import values
from gitledger.system.filelock import FileLock, is_held, locked
from gitledger.system.files import read_note, write_atomically

_TOKEN = re.compile(r"[\w.~+/=:-]+", re.ASCII)
_SECRET_FIELD = re.compile(r"access|refresh|.*(?:token|key|secret)", re.IGNORECASE)
_MOST_BYTES = 1024 * 1024
_POLL_SECONDS = 0.1
_LOCK_SECONDS = 30

Content = dict[str, Any]


class Loan:
    """Only the `refreshed` fields go back. Others can name a server or a command, which would later run unconfined."""

    def __init__(self, real: Path, refreshed: Collection[str]) -> None:
        self._real = real
        self._refreshed = refreshed
        self._folder = real.with_name(".polaris-login")
        self._lock = real.with_name(".polaris-login.lock")
        self._agreed = self._folder / "agreed.json"
        self.writable = self._folder / "shared"
        # Claude Code makes a lock beside its login's folder too.
        self.copy = self.writable / "login" / real.name

    @property
    def is_needed(self) -> bool:
        return self._real.exists() or self._folder.exists()

    @contextlib.contextmanager
    def lent(self) -> Iterator[None]:
        borrower = FileLock(self._folder / f"{os.urandom(8).hex()}.borrower")
        ended = threading.Event()
        follower = threading.Thread(target=self._follow, args=[ended], daemon=True)
        with self._alone():
            self._folder.mkdir(mode=0o700, exist_ok=True)
            self.writable.mkdir(exist_ok=True)
            self._exchange(is_starting=True)
            borrower.try_acquire()
        follower.start()
        try:
            yield
        finally:
            ended.set()
            follower.join()
            borrower.release()
            with self._alone():
                self._exchange()
                if not any(map(is_held, self._folder.glob("*.borrower"))):
                    shutil.rmtree(self._folder, ignore_errors=True)

    @contextlib.contextmanager
    def _alone(self) -> Iterator[None]:
        try:
            with locked(self._lock, _LOCK_SECONDS):
                yield
        except OSError as error:
            hint = f"make {self._real.parent} and all in it writable, or give the agent a key in a variable instead"
            raise Failed("cannot_start", f"cannot lend {self._real} to the agent: {error.strerror}", hint) from None

    def _follow(self, ended: threading.Event) -> None:
        seen = None
        while not ended.wait(_POLL_SECONDS):
            # What fails is tried again, and reported when the turn ends.
            with contextlib.suppress(Exception):
                if (now := (read_note(self._real), self._read_copy())) != seen:
                    with self._alone():
                        self._exchange()
                    seen = now

    def _exchange(self, *, is_starting: bool = False) -> None:
        """Where both have changed a field, the user's file wins."""
        real, agreed, copy = read_note(self._real), read_note(self._agreed), self._read_copy()
        if not real and self._real.exists() and not is_starting:
            return  # It is being written.
        merged = self._merged(real, agreed, copy)
        self._keep_secret(merged)
        if merged != real:
            _write(self._real.resolve(), merged)
        if merged != copy and (is_starting or real != agreed):
            self._write_copy(merged)
        if merged != agreed and self._folder.exists():
            _write(self._agreed, merged)

    def _merged(self, real: Content, agreed: object, copy: object) -> Content:
        if not isinstance(agreed, dict) or not isinstance(copy, dict):
            return real
        merged = dict(real)
        for key, value in real.items():
            if isinstance(value, dict):
                merged[key] = self._merged(value, agreed.get(key), copy.get(key))
            elif key in self._refreshed and value == agreed.get(key) and _can_replace(value, copy.get(key)):
                merged[key] = copy[key]
        return merged

    def _keep_secret(self, content: Content) -> None:
        for key, value in content.items():
            if isinstance(value, dict):
                self._keep_secret(value)
            elif isinstance(value, str) and _SECRET_FIELD.fullmatch(key):
                masking.remember(dict.fromkeys(values.in_value("key", value), "a value from the agent's login"))

    def _read_copy(self) -> object:
        """The agent may have made it a link, a FIFO or nonsense."""
        with (
            contextlib.suppress(OSError, ValueError, RecursionError),
            self._folder_of_the_copy() as folder,
            _opened(self.copy.name, folder) as descriptor,
        ):
            if stat.S_ISREG(os.fstat(descriptor).st_mode):
                return json.loads(os.read(descriptor, _MOST_BYTES))
        return None

    def _write_copy(self, content: Content) -> None:
        fresh = self._folder / "fresh.json"
        _write(fresh, content)
        with _opened(self.writable) as shared:
            name = self.copy.parent.name
            with contextlib.suppress(OSError):
                os.unlink(name, dir_fd=shared)  # It succeeds only on what is no folder.
            with contextlib.suppress(FileExistsError):
                os.mkdir(name, dir_fd=shared)
        with self._folder_of_the_copy() as folder:
            with contextlib.suppress(OSError):
                if stat.S_ISDIR(os.lstat(self.copy.name, dir_fd=folder).st_mode):
                    shutil.rmtree(self.copy.name, dir_fd=folder)
            os.rename(fresh, self.copy.name, dst_dir_fd=folder)

    @contextlib.contextmanager
    def _folder_of_the_copy(self) -> Iterator[int]:
        with _opened(self.writable) as shared, _opened(self.copy.parent.name, shared) as folder:
            yield folder


@contextlib.contextmanager
def _opened(path: Path | str, parent: int | None = None) -> Iterator[int]:
    """Never through a link, and without waiting for a FIFO."""
    flags = os.O_RDONLY
    if sys.platform != "win32":
        flags |= os.O_NOFOLLOW | os.O_NONBLOCK
    descriptor = os.open(path, flags, dir_fd=parent)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _can_replace(old: object, new: object) -> bool:
    """A token or a time. An agent whose refresh has failed empties them, which must not log the user out."""
    if isinstance(new, str):
        return isinstance(old, str) and bool(_TOKEN.fullmatch(new))
    return type(new) is int and isinstance(old, int) and new > 0


def _write(path: Path, content: Content) -> None:
    write_atomically(path, json.dumps(content, indent=2).encode(), sync=True, mode=0o600)
