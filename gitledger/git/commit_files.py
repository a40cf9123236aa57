"""The files of one commit, read from git's objects and never from a work tree."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from functools import cached_property, lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

from gitledger.errors import Failed
from gitledger.git import in_process
from gitledger.git.command import complaint
from gitledger.git.history import path_on_disk, path_text
from gitledger.git.objects import EMPTY_TREE, MissingObject, sizes_of
from gitledger.git.repository import Repository

_NOT_FILES = {"120000": "a symbolic link", "160000": "a submodule"}


class _Listing(NamedTuple):
    tree: str
    files: dict[str, str]
    links: dict[str, str]
    submodules: set[str]
    executables: set[str]

    def changed(self, tree: str, entries: Iterable[tuple[str, str, str]], gone: Set[str] = frozenset()) -> "_Listing":
        """Without the paths that are gone, and then with each entry: a path, a mode and an id."""
        files, links = dict(self.files), dict(self.links)
        submodules, executables = self.submodules - gone, self.executables - gone
        for path in gone:
            del (files if path in files else links)[path]
        for path, mode, oid in entries:
            if mode in _NOT_FILES:
                links[path] = _NOT_FILES[mode]
            else:
                files[path] = oid
            if mode == "160000":
                submodules.add(path)
            elif mode == "100755":
                executables.add(path)
        return _Listing(tree, dict(sorted(files.items())), dict(sorted(links.items())), submodules, executables)


_last: WeakKeyDictionary[Repository, _Listing] = WeakKeyDictionary()


@lru_cache(maxsize=4)
def _list(repository: Repository, tree: str) -> _Listing:
    """A task's context, its proof and its impact all read the same two trees, and the next task's differ little."""
    own, last = in_process.of(repository), _last.get(repository)
    if own and last and (changes := own.changes(last.tree, tree)) is not None:
        entries = [(path_text(name), *now) for name, _, now in changes if now]
        listing = last.changed(tree, entries, {path_text(name) for name, was, _ in changes if was})
    else:
        listing = _Listing(EMPTY_TREE, {}, {}, set(), set()).changed(tree, _entries(repository, tree))
    _last[repository] = listing
    return listing


def _entries(repository: Repository, tree: str) -> Iterator[tuple[str, str, str]]:
    for entry in path_text(repository.run("ls-tree", "-r", "-z", "--full-tree", tree).stdout).split("\0")[:-1]:
        head, _, path = entry.partition("\t")
        mode, _, oid = head.split(" ")
        yield path, mode, oid


class CommitFiles:
    def __init__(self, repository: Repository, commit: str) -> None:
        listing = _list(repository, repository.tree_of(commit))
        self._repository = repository
        self.commit = commit
        self.files: Mapping[str, str] = listing.files
        """Each regular file's blob id, in the order of their paths."""
        self.links: Mapping[str, str] = listing.links
        """Symbolic links and submodules, each with what it is. They may lead out of the commit, so none is followed."""
        self.submodules: Set[str] = listing.submodules
        self.executables: Set[str] = listing.executables

    def link_target(self, path: str) -> str:
        return self._repository.run("cat-file", "blob", f"{self.commit}:{path_on_disk(path)}").text

    def read(self, path: str) -> bytes:
        return dict(self.read_many([path]))[path]

    def read_many(self, paths: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        wanted = list(paths)
        self.fetch(wanted)
        if not wanted:
            return
        with in_process.reading(self._repository) as git:
            yield from zip(wanted, git.read_many([self.files[path] for path in wanted]), strict=True)

    def sizes(self, paths: Sequence[str]) -> list[int]:
        """In bytes, without reading the files."""
        self.fetch(paths)
        oids = [self.files[path] for path in paths]
        sizes = sizes_of(self._repository, oids)
        if absent := next((oid for oid in oids if oid not in sizes), None):
            raise MissingObject(absent)
        return [sizes[oid] for oid in oids]

    def fetch(self, paths: Iterable[str]) -> None:
        """Left to itself, git would fill a partial clone with one round trip per blob."""
        oids = {self.files[path] for path in paths}
        if not (oids and self._promisor and (absent := oids & self._absent)):
            return
        self._repository.require_online("files that this partial clone has not fetched yet")
        options = ("--no-tags", "--no-write-fetch-head", "--recurse-submodules=no", "--filter=blob:none", "--stdin")
        done = self._repository.run(
            "-c", "fetch.negotiationAlgorithm=noop", "fetch", "--no-auto-gc", *options, "--", self._promisor,
            stdin="".join(f"{oid}\n" for oid in sorted(absent)).encode(), check=False,
        )  # fmt: skip
        if not done.ok:
            message = f"this partial clone lacks files of {self.commit[:12]} and cannot fetch them: {complaint(done)}"
            raise Failed("object_missing", message, "try again when the remote can be reached")
        self._absent.difference_update(absent)

    @cached_property
    def _promisor(self) -> str | None:
        config = self._repository.config
        promisors = (name for name in self._repository.remotes() if config(f"remote.{name}.promisor") == "true")
        return next(promisors, config("extensions.partialclone"))

    @cached_property
    def _absent(self) -> set[str]:
        options = ("--objects", "--no-object-names", "--missing=print")
        listing = self._repository.run("rev-list", *options, f"{self.commit}^{{tree}}", "--").text
        return {line[1:] for line in listing.split() if line.startswith("?")}
