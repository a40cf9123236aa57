"""Reading a few refs from git's files, for a process that asks all the time.

pygit2 lists either one ref or all of them, and a clone can have thousands of tags.
"""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from gitledger.system.files import read_bytes

_PLAIN_NAME = re.compile(r"refs/(heads|remotes|polaris[\w-]*)(/\w+([.-]\w+)*)*/?", re.ASCII)
_ID = re.compile(rb"([0-9a-f]{40})\n")


def read(common_dir: Path, prefixes: Sequence[str]) -> dict[str, str] | None:
    """As `git for-each-ref`. `None` leaves it to git: a pattern, a symbolic or damaged ref, or another storage."""
    if not prefixes or not all(map(_PLAIN_NAME.fullmatch, prefixes)) or os.path.exists(f"{common_dir}/reftable"):
        return None
    try:
        # In git's own order: it packs a ref before it deletes the ref's file.
        loose = {name: _ID.fullmatch(text) for each in prefixes for name, text in _loose(common_dir, each.rstrip("/"))}
        packed = read_bytes(common_dir / "packed-refs") if (common_dir / "packed-refs").exists() else b""
    except OSError:
        return None
    if not all(loose.values()):
        return None
    found = {name: oid for prefix in prefixes for name, oid in _packed(packed, prefix.rstrip("/"))}
    found |= {name: match[1].decode() for name, match in loose.items() if match}
    wanted = (name for name in found if any(_is_under(name, prefix) for prefix in prefixes))
    return {name: found[name] for name in sorted(wanted)}


def _is_under(name: str, prefix: str) -> bool:
    return name == prefix or name.startswith(prefix.rstrip("/") + "/")


def _loose(common_dir: Path, name: str, *, is_given: bool = True) -> Iterator[tuple[str, bytes]]:
    path = f"{common_dir}/{name}"
    if os.path.isdir(path):
        for entry in os.listdir(path):
            if not entry.startswith(".") and not entry.endswith(".lock"):
                yield from _loose(common_dir, f"{name}/{entry}", is_given=False)
    elif os.path.lexists(path):
        if is_given and os.path.basename(path) not in os.listdir(os.path.dirname(path)):
            raise OSError("the file system ignores letter case")
        yield name, read_bytes(Path(path))


def _packed(listing: bytes, start: str) -> Iterator[tuple[str, str]]:
    """Each ref whose name starts so."""
    wanted, end = b" " + start.encode(), 0
    while (space := listing.find(wanted, end)) >= 0 and (end := listing.find(b"\n", space)) >= 0:
        yield listing[space + 1 : end].decode("utf-8", "surrogateescape"), listing[space - 40 : space].decode("latin-1")
