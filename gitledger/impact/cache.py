"""What was read from each blob, kept so that only changed files are parsed again.

Shards are replaced whole, so processes need no lock: the loser of a race only parses its files once more.
"""

import contextlib
import json
import threading
import zlib
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any

from gitledger.git.commit_files import CommitFiles
from gitledger.impact.languages import suffix_of
from gitledger.system.files import read_bytes, write_atomically

_SPARE_ENTRIES = 500
_PARSING = threading.Lock()
"""A worker's jobs begin together. One parses the repository, and the others find what it has saved."""
_GRAMMARS = ("python", "javascript", "typescript", "go", "rust", "java", "c_sharp", "c", "cpp", "ruby", "php")


class BlobCache:
    def __init__(self, folder: Path, snapshot: CommitFiles, compute: Callable[[str, bytes], Any]) -> None:
        self._folder = folder
        self._snapshot = snapshot
        self._compute = compute
        self._shards: dict[str, dict[str, Any]] = {}

    def get(self, paths: Iterable[str]) -> dict[str, Any]:
        """The facts for each path, as plain JSON values."""
        keys = {path: self._snapshot.files[path] + suffix_of(path) for path in paths}
        with _PARSING:
            absent = {key: path for path, key in keys.items() if key not in self._shard(key[0])}
            for path, content in self._snapshot.read_many(absent.values()):
                self._shard(keys[path][0])[keys[path]] = self._compute(path, content)
            for name in {key[0] for key in absent}:
                self._save(name)
        return {path: self._shards[key[0]][key] for path, key in keys.items()}

    def _shard(self, name: str) -> dict[str, Any]:
        if name not in self._shards:
            try:
                # zlib's checksum finds any damage, and the stamp any other reader's facts.
                stamp, _, entries = zlib.decompress(read_bytes(self._folder / name)).partition(b"\n")
                self._shards[name] = json.loads(entries) if stamp == _stamp() else {}
            except (OSError, zlib.error, ValueError):
                self._shards[name] = {}
        return self._shards[name]

    def _save(self, name: str) -> None:
        live = set(self._snapshot.files.values())
        entries = self._shards[name]
        stale = set([key for key in entries if key.partition(".")[0] not in live][:-_SPARE_ENTRIES])
        kept = json.dumps({key: facts for key, facts in entries.items() if key not in stale}, separators=(",", ":"))
        # A full or read-only disk makes the next analysis slower, and no less right.
        with contextlib.suppress(OSError):
            write_atomically(self._folder / name, zlib.compress(_stamp() + b"\n" + kept.encode(), 1))


@cache
def _stamp() -> bytes:
    """Changes whenever this package's code or a grammar does."""
    from importlib.util import find_spec

    grammars = (find_spec(f"tree_sitter_{name}") for name in _GRAMMARS)
    folders = [Path(spec.origin).parent for spec in grammars if spec and spec.origin]
    sizes = sorted(file.stat().st_size for folder in folders for file in folder.glob("_binding*"))
    code = b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.rglob("*.py")))
    return b"%d %d" % (zlib.crc32(code), zlib.crc32(repr(sizes).encode()))
