"""The ledger's git tree as records. An update shares all that it does not change, decoded records included."""

import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from gitledger.errors import Failed
from gitledger.format import codec
from gitledger.format.state import Changes
from gitledger.git.objects import FILE, FOLDER, Kind, Reader, parse_tree, tree_bytes

T = TypeVar("T")
Write = Callable[[Kind, bytes], str]


class Damaged(Failed):
    def __init__(self, message: str) -> None:
        super().__init__("ledger_damaged", message, "git polaris verify, then git polaris repair")


class Tree:
    def __init__(self, reader: Reader, oid: str | None) -> None:
        self.reader = reader
        self.oid = oid
        self._parsed: dict[bytes, tuple[bytes, bytes]] | None = None if oid else {}
        self._folders: dict[bytes, Tree] = {}
        self._records: dict[bytes, Any] = {}
        self._at_path: dict[str, Any] = {}
        self._everything: dict[str, Any] | None = None

    @property
    def entries(self) -> dict[bytes, tuple[bytes, bytes]]:
        if self._parsed is None:
            self._parsed = parse_tree(self.reader.read(self.oid or ""))
        return self._parsed

    def get(self, path: str, kind: type[T]) -> T | None:
        if path not in self._at_path:
            folder, name = self._locate(path)
            self._at_path[path] = folder._record(name, kind) if name in folder.entries else None
        record: T | None = self._at_path[path]
        return record

    def under(self, folder: str, kind: type[T]) -> Mapping[str, T]:
        return self._folder(folder.encode())._all(kind)

    def content(self, path: str) -> bytes | None:
        folder, name = self._locate(path)
        mode, oid = folder.entries.get(name, (b"", b""))
        return self.reader.read(oid.hex()) if mode == FILE else None

    def updated(self, changes: Changes, write: Write, encoded: Mapping[str, bytes | None] | None = None) -> "Tree":
        """A new tree. `write` stores each new object, or only names it. `encoded` has bytes known to be canonical."""
        tree = Tree(self.reader, None)
        entries = tree._parsed = dict(self.entries)
        tree._folders, tree._records = dict(self._folders), dict(self._records)
        nested: dict[bytes, Changes] = {}
        for path, record in changes.items():
            first, _, rest = path.partition("/")
            name = first.encode()
            if rest:
                nested.setdefault(name, {})[rest] = record
            elif record is None:
                entries.pop(name, None)
                tree._records.pop(name, None)
            elif record is not self._records.get(name) and record != self._records.get(name):
                content = (encoded and encoded.get(path)) or codec.canonical(record)
                entries[name] = (FILE, bytes.fromhex(write("blob", content)))
                tree._records[name] = record
        for name, inner in nested.items():
            folder = tree._folders[name] = self._folder(name).updated(inner, write)
            if folder.oid:
                entries[name] = (FOLDER, bytes.fromhex(folder.oid))
            else:
                entries.pop(name, None)
        tree.oid = write("tree", tree_bytes(entries)) if entries else None
        return tree

    def differences(self, other: "Tree", prefix: str = "") -> Iterator[str]:
        for name in sorted(self.entries.keys() | other.entries.keys()):
            ours, theirs = self.entries.get(name), other.entries.get(name)
            path = prefix + name.decode("utf-8", "backslashreplace")
            if ours == theirs:
                continue
            if path.count("/") < 8 and all(entry[0] == FOLDER for entry in (ours, theirs) if entry):
                yield from self._folder(name).differences(other._folder(name), path + "/")
            else:
                yield path

    def _locate(self, path: str) -> tuple["Tree", bytes]:
        *folders, name = path.encode().split(b"/")
        tree = self
        for folder in folders:
            tree = tree._folder(folder)
        return tree, name

    def _folder(self, name: bytes) -> "Tree":
        if name not in self._folders:
            mode, oid = self.entries.get(name, (b"", b""))
            self._folders[name] = Tree(self.reader, oid.hex() if mode == FOLDER else None)
        return self._folders[name]

    def _record(self, name: bytes, kind: type[T]) -> T:
        if name not in self._records:
            self._records[name] = _revived(name, kind, self.reader.read(self.entries[name][1].hex()))
        record: T = self._records[name]
        return record

    def _all(self, kind: type[T]) -> dict[str, T]:
        if self._everything is None:
            self._read_records(kind)
            found = {}
            for name, (mode, _) in self.entries.items():
                if mode == FOLDER:
                    found.update(self._folder(name)._all(kind))
                else:
                    found[name.decode("utf-8", "replace")] = self._records[name]
            self._everything = found
        return self._everything

    def _read_records(self, kind: type[T]) -> None:
        unread = [name for name, (mode, _) in self.entries.items() if mode != FOLDER and name not in self._records]
        contents = self.reader.read_many([self.entries[name][1].hex() for name in unread])
        for name, content in zip(unread, contents, strict=True):
            self._records[name] = _revived(name, kind, content)


def _revived(name: bytes, kind: type[T], content: bytes) -> T:
    try:
        return codec.revive(kind, json.loads(content))
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise Damaged(f"the ledger's {name.decode('utf-8', 'replace')} cannot be read: {error}") from None
