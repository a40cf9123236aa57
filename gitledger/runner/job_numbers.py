"""A number for each live run of a clone, from which its commands can choose ports and database names."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gitledger.system.filelock import FileLock

LANDING = 0
"""A clone checks one landing at a time."""


@contextmanager
def lowest_free(home: Path) -> Iterator[int]:
    number = 1
    while not (lock := FileLock(home / "jobs" / f"{number}.lock")).try_acquire():
        number += 1
    try:
        yield number
    finally:
        lock.release()
