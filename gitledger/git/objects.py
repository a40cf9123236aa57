"""Reading and writing raw git objects."""

import os
import re
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import ModuleType
from typing import Literal, NamedTuple, Protocol

from gitledger import lazy
from gitledger.errors import Failed, InputError
from gitledger.git.command import git_environment
from gitledger.git.repository import Repository
from gitledger.system import sharing
from gitledger.system.process import on_path

with lazy.imports():
    import hashlib


Kind = Literal["commit", "tree", "blob"]
FILE, FOLDER = b"100644", b"40000"
EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
_MEBIBYTE = 1 << 20
# So many fit in the smallest pipe, of 4 KiB. Asking for more could block while git waits for us to read.
_OIDS_PER_PIPE = 60
_TREE_ENTRY = re.compile(rb"(\d+) ([^\0]+)\0(.{20})", re.DOTALL)


class MissingObject(Failed):
    def __init__(self, oid: str) -> None:
        super().__init__("object_missing", f"this clone lacks the git object {oid}", "git polaris verify --full")


class Reader(Protocol):
    def read(self, oid: str) -> bytes: ...

    def read_many(self, oids: Sequence[str]) -> Iterator[bytes]: ...


class Commit(NamedTuple):
    oid: str
    tree: str
    parents: tuple[str, ...]
    message: str


def read_commit(reader: Reader, oid: str) -> Commit:
    head, _, message = reader.read(oid).partition(b"\n\n")
    lines = head.split(b"\n")
    parents = tuple(line[7:].decode() for line in lines if line.startswith(b"parent "))
    return Commit(oid, lines[0][5:].decode("ascii", "replace"), parents, message.decode("utf-8", "replace"))


def commit_bytes(tree: str, parents: tuple[str, ...], name: str, email: str, seconds: float, message: str) -> bytes:
    name, email = (re.sub(r"[<>\x00-\x1f]", "", part).strip() or "unknown" for part in (name, email))
    who = f"{name} <{email}> {max(0, int(seconds))} +0000"
    lines = [f"tree {tree}", *(f"parent {parent}" for parent in parents), f"author {who}", f"committer {who}"]
    return ("\n".join(lines) + "\n\n" + message).encode("utf-8", "replace")


def parse_tree(content: bytes) -> dict[bytes, tuple[bytes, bytes]]:
    """Each name with its mode and its binary object id."""
    return {name: (mode, oid) for mode, name, oid in _TREE_ENTRY.findall(content)}


def tree_bytes(entries: Mapping[bytes, tuple[bytes, bytes]]) -> bytes:
    # Git sorts a folder as if its name ended in a slash.
    ordered = sorted(entries.items(), key=lambda entry: entry[0] + b"/" if entry[1][0] == FOLDER else entry[0])
    return b"".join([mode + b" " + name + b"\0" + oid for name, (mode, oid) in ordered])


def object_id(kind: Kind, content: bytes) -> str:
    return hashlib.sha1(b"%s %d\0%s" % (kind.encode(), len(content), content), usedforsecurity=False).hexdigest()


def require_sha1(repository: Repository) -> None:
    if repository.object_format != "sha1":
        raise InputError(
            "unsupported_repository",
            "this repository uses SHA-256 object ids, and git polaris supports only SHA-1 repositories",
            "use a repository made with git init --object-format=sha1",
        )


class ObjectStore:
    """pygit2's object database alone: unlike its `Repository`, that opens whatever the ref storage is."""

    def __init__(self, repository: Repository) -> None:
        require_sha1(repository)
        pygit2 = import_pygit2()
        # Left alone, libgit2 keeps every pack that it touches in memory, and a replay touches all of the history.
        pygit2.settings.mwindow_size, pygit2.settings.mwindow_mapped_limit = 8 * _MEBIBYTE, 64 * _MEBIBYTE
        pygit2.settings.cache_max_size(16 * _MEBIBYTE)
        self._repository = repository
        self._kinds = {kind: pygit2.enums.ObjectType[kind.upper()] for kind in ("commit", "tree", "blob")}
        self._errors = (pygit2.GitError, OSError)
        self._database = pygit2.Odb(str(repository.common_dir / "objects"))
        self._is_shared = sharing.shared_mode(repository.common_dir / "objects") is not None
        if incoming := repository.quarantine.get("GIT_OBJECT_DIRECTORY"):
            self._database.add_disk_alternate(os.path.abspath(incoming))

    def read(self, oid: str) -> bytes:
        try:
            content: bytes = self._database.read(oid)[1]
        except KeyError:
            return self._read_promised(oid)
        except self._errors as error:
            raise Failed("object_unreadable", f"cannot read the git object {oid}: {error}", "git fsck") from error
        return content

    def read_many(self, oids: Sequence[str]) -> Iterator[bytes]:
        return map(self.read, oids)

    def write(self, kind: Kind, content: bytes) -> str:
        try:
            oid = str(self._database.write(self._kinds[kind], content))
        except self._errors as error:
            hint = "free some disk space, or check the permissions of .git/objects"
            raise Failed("disk_error", f"cannot write a git object: {error}", hint) from error
        if self._is_shared:
            # This database knows nothing of core.sharedRepository.
            folder = self._repository.common_dir / "objects" / oid[:2]
            sharing.share(folder)
            sharing.share(folder / oid[2:], 0o444)
        return oid

    def _read_promised(self, oid: str) -> bytes:
        """pygit2 fetches nothing that a partial clone lacks; git does."""
        if not self._repository.is_partial:
            raise MissingObject(oid)
        with CatFile(self._repository) as git:
            return git.read(oid)


class CatFile:
    """Reads objects through one `git cat-file` process, which starts far faster than pygit2 imports.

    Takes any object name, and fetches what a partial clone lacks.
    """

    def __init__(self, repository: Repository) -> None:
        self._child = subprocess.Popen(
            [on_path("git"), *repository.location, "cat-file", "--batch"],
            cwd=repository.root, env=git_environment(repository.environment),
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL,
        )  # fmt: skip

    def read(self, oid: str) -> bytes:
        return self._read_batch([oid])[0]

    def read_many(self, oids: Sequence[str]) -> Iterator[bytes]:
        for start in range(0, len(oids), _OIDS_PER_PIPE):
            yield from self._read_batch(oids[start : start + _OIDS_PER_PIPE])

    def _read_batch(self, oids: Sequence[str]) -> list[bytes]:
        assert self._child.stdin
        self._child.stdin.write(b"".join(os.fsencode(oid) + b"\n" for oid in oids))
        self._child.stdin.flush()
        return [self._receive(oid) for oid in oids]

    def _receive(self, oid: str) -> bytes:
        assert self._child.stdout
        size = self._child.stdout.readline().rpartition(b" ")[2].strip()
        if not size.isdigit():
            raise MissingObject(oid)
        content = self._child.stdout.read(int(size))
        if self._child.stdout.read(1) != b"\n":
            raise Failed("object_unreadable", f"git stopped while reading the object {oid}", "git fsck")
        return content

    def __enter__(self) -> "CatFile":
        return self

    def __exit__(self, *_: object) -> None:
        self._child.communicate()


def sizes_of(repository: Repository, oids: Iterable[str]) -> dict[str, int]:
    """In bytes, without reading them. One that is missing is left out."""
    asked = "".join(f"{oid}\n" for oid in sorted(oids)).encode()
    listing = repository.run("cat-file", "--batch-check=%(objectname) %(objectsize)", stdin=asked).text
    return {oid: int(size) for oid, size in map(str.split, listing.splitlines()) if size.isdigit()}


def import_pygit2() -> ModuleType:
    # The import raises when a certificate variable points nowhere. We never use pygit2's TLS.
    names = [name for name in ("SSL_CERT_FILE", "SSL_CERT_DIR") if name in os.environ]
    hidden = {name: os.environ.pop(name) for name in names if not os.path.exists(os.environ[name])}
    try:
        import pygit2
    finally:
        os.environ.update(hidden)
    return pygit2
