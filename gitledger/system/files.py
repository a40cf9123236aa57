"""Files that readers see whole or not at all."""

import contextlib
import json
import os
import stat
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from gitledger.system.sharing import make_folder, share

T = TypeVar("T")


def write_atomically(
    path: Path, content: bytes, *, sync: bool = False, exclusive: bool = False, mode: int = 0o666
) -> None:
    """Replace the file in one step. With `exclusive`, raise `FileExistsError` rather than replace."""
    make_folder(path.parent)
    temporary = path.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)
            if sync:
                file.flush()
                os.fsync(file.fileno())
        if mode & stat.S_IWGRP:
            share(temporary, mode)
        if exclusive:
            _publish_exclusively(temporary, path)
        else:
            move(temporary, path)
        if sync:
            _sync_folder(path.parent)
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def move(source: Path, target: Path) -> None:
    despite_open_files(lambda: os.replace(source, target))


def read_bytes(path: Path) -> bytes:
    return despite_open_files(path.read_bytes)


def read_note(path: Path) -> dict[str, Any]:
    """A JSON object that is only a cache or a hint: when it is missing or broken, it is empty."""
    try:
        note = json.loads(read_bytes(path))
    except (OSError, ValueError):
        return {}
    return note if isinstance(note, dict) else {}


def write_note(path: Path, note: dict[str, Any]) -> None:
    write_atomically(path, json.dumps(note).encode())


def prune(paths: Iterable[Path], seconds: float, keep: int = 0) -> None:
    """Delete the files that are older than `seconds`, but for the newest `keep` of all."""
    ages = {}
    for path in paths:
        with contextlib.suppress(OSError):
            ages[path] = time.time() - path.stat().st_mtime
    for path in sorted(ages, key=ages.__getitem__)[keep:]:
        if ages[path] > seconds:
            with contextlib.suppress(OSError):
                path.unlink()


def _publish_exclusively(temporary: Path, path: Path) -> None:
    try:
        os.link(temporary, path)
    except OSError:
        # Some file systems have no hard links.
        if path.exists():
            raise FileExistsError(path) from None
        os.rename(temporary, path)


def _sync_folder(folder: Path) -> None:
    if sys.platform != "win32":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def despite_open_files(step: Callable[[], T]) -> T:
    """Windows refuses to replace a file that is open, and to open one that is being replaced or deleted."""
    for _ in range(100 if sys.platform == "win32" else 0):
        try:
            return step()
        except PermissionError:
            time.sleep(0.01)
    return step()
