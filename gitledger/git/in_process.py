"""The common questions about commits and trees, answered without starting git.

Each method gives git's answer or `None`, which leaves the question to git: for any name but an id, an object that is
missing or oddly made, and wherever git could choose among several answers.
"""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from gitledger.git.objects import (
    EMPTY_TREE,
    FOLDER,
    CatFile,
    ObjectStore,
    Reader,
    import_pygit2,
    parse_tree,
    tree_bytes,
)
from gitledger.git.repository import Repository

_ID_OR_PARENT = re.compile(r"([0-9a-f]{40})(?:\^([1-9]))?")
_USUAL_MODES = {FOLDER, b"100644", b"100755", b"120000", b"160000"}
# Beyond these, git is quicker.
_MOST_COMMITS, _MOST_TREE_BYTES, _MOST_CHANGES = 200, 20_000, 200

Side = tuple[str, str] | None
"""A mode and an id."""
Change = tuple[bytes, Side, Side]


class InProcess(ObjectStore):
    def __init__(self, repository: Repository) -> None:
        super().__init__(repository)
        pygit2 = import_pygit2()
        self._graph = pygit2.Repository()
        self._graph.set_odb(self._database)
        self._commit_type, self._tree_type = pygit2.Commit, pygit2.Tree
        self._newest_first = pygit2.enums.SortMode.TOPOLOGICAL

    def has(self, oid: str) -> bool:
        return oid == EMPTY_TREE or bool(self._database.exists(oid))

    def commit_of(self, revision: str) -> str | None:
        commit = self._commit(revision)
        return None if commit is None else str(commit.id)

    def tree_of(self, revision: str) -> str | None:
        found = self._object(revision)
        if isinstance(found, self._tree_type):
            return revision
        return str(found.tree_id) if isinstance(found, self._commit_type) else None

    def parents(self, revision: str) -> list[str] | None:
        commit = self._commit(revision)
        return None if commit is None or self._is_history_altered() else list(map(str, commit.parent_ids))

    def is_ancestor(self, older: str, newer: str) -> bool | None:
        with self._leaving_errors_to_git():
            if ids := self._ids([newer, older]):
                return ids[0] == ids[1] or bool(self._graph.descendant_of(*ids))
        return None

    def line(self, tip: str, excluded: Sequence[str]) -> list[str] | None:
        """`git rev-list TIP --not EXCLUDED`, if the commits follow one another."""
        found = self._between(tip, excluded)
        if found is None or any(len(found.keys() & parents) > 1 for parents in found.values()):
            return None
        return list(found)

    def only_step(self, start: str, end: str) -> dict[str, list[str]] | None:
        """As `history.descendants`, if `end` is a child of `start` and no other way leads there."""
        parents = self.parents(end) or []
        if start in parents and all(self.is_ancestor(start, each) is False for each in parents if each != start):
            return {str(self.commit_of(end)): parents}
        return None

    def merge_base(self, one: str, others: Sequence[str]) -> str | None:
        """If every way from `one` meets the others' history at the same commit."""
        found = self._between(one, others)
        if found is None:
            return None
        met = {parent for parents in found.values() for parent in parents}.difference(found)
        with self._leaving_errors_to_git():
            base = str(self._graph.merge_base_many(self._ids([one, *others])))
            if met == {base} or (not found and base == self.commit_of(one)):
                return base
        return None

    def changes(self, old: str, new: str) -> list[Change] | None:
        """Each path that differs, in git's order."""
        before, after = self.tree_of(old), self.tree_of(new)
        with self._leaving_errors_to_git():
            if before and after:
                found = list(islice(self._differences(b"", before, after), _MOST_CHANGES))
                return found if len(found) < _MOST_CHANGES else None
        return None

    def plain_merge(self, one: str, other: str) -> str | None:
        """The merged tree, if no file was changed by both, and neither removed a folder in which the other worked."""
        trees = [self.tree_of(commit or "") for commit in (self.merge_base(one, [other]), one, other)]
        with self._leaving_errors_to_git():
            if None not in trees:
                return self._joined(*trees)
        return None

    def _joined(self, fork: str | None, one: str | None, other: str | None) -> str:
        before, ours, theirs = map(self._entries, (fork, one, other))
        joined = dict(ours)
        for name in {name for name, _ in before.items() ^ theirs.items()}:
            is_only_theirs = ours.get(name) == before.get(name)
            if is_only_theirs and name in theirs:
                joined[name] = theirs[name]
            elif is_only_theirs:
                del joined[name]
            elif name.endswith(b"/") and name in ours and name in theirs:
                inner = [side[name][1].hex() if name in side else None for side in (before, ours, theirs)]
                joined[name] = (FOLDER, bytes.fromhex(self._joined(*inner)))
            else:
                raise ValueError("both changed it")
        entries = {name.removesuffix(b"/"): entry for name, entry in joined.items()}
        if not entries or len(entries) < len(joined):
            raise ValueError("a folder is left empty, or has the name of a file")
        return self.write("tree", tree_bytes(entries))

    def _differences(self, folder: bytes, old: str | None, new: str | None) -> Iterator[Change]:
        if old == new:
            return
        before, after = self._entries(old), self._entries(new)
        for name in sorted({name for name, _ in before.items() ^ after.items()}):
            was, now = _side(before.get(name)), _side(after.get(name))
            if name.endswith(b"/"):
                yield from self._differences(folder + name, was and was[1], now and now[1])
            else:
                yield folder + name, was, now

    def _entries(self, tree: str | None) -> dict[bytes, tuple[bytes, bytes]]:
        """A folder's name ends in a slash, as it does when git sorts."""
        if tree is None:
            return {}
        kind, content = self._database.read(tree)
        if kind != self._kinds["tree"] or len(content) > _MOST_TREE_BYTES:
            raise ValueError("left to git")
        entries = parse_tree(content)
        if (
            tree_bytes(entries) != content
            or b"/" in b"".join(entries)
            or {m for m, _ in entries.values()} - _USUAL_MODES
        ):
            raise ValueError("git would not have written this tree")
        return {name + b"/" if entry[0] == FOLDER else name: entry for name, entry in entries.items()}

    def _between(self, tip: str, excluded: Sequence[str]) -> dict[str, list[str]] | None:
        """Each commit with its parents, and before them."""
        with self._leaving_errors_to_git():
            if ids := self._ids([tip, *excluded]):
                walker = self._graph.walk(ids[0], self._newest_first)
                for each in ids[1:]:
                    walker.hide(each)
                found = {str(each.id): list(map(str, each.parent_ids)) for each in islice(walker, _MOST_COMMITS)}
                return found if len(found) < _MOST_COMMITS else None
        return None

    def _ids(self, revisions: Sequence[str]) -> list[Any]:
        """Empty unless all are commits, with the history that they name."""
        commits = list(map(self._commit, revisions))
        if self._is_history_altered() or any(commit is None for commit in commits):
            return []
        return [commit.id for commit in commits]

    def _commit(self, revision: str) -> Any:
        found = self._object(revision)
        return found if isinstance(found, self._commit_type) else None

    def _object(self, revision: str) -> Any:
        with self._leaving_errors_to_git():
            if named := _ID_OR_PARENT.fullmatch(revision):
                if not named[2]:
                    return self._graph[revision]
                return self._graph[(self.parents(named[1]) or [])[int(named[2]) - 1]]
        return None

    def _is_history_altered(self) -> bool:
        """The object database would not know."""
        return any(os.path.exists(f"{self._repository.common_dir}/{name}") for name in ("shallow", "info/grafts"))

    def _leaving_errors_to_git(self) -> contextlib.suppress:
        return contextlib.suppress(LookupError, ValueError, RecursionError, *self._errors)


def _side(entry: tuple[bytes, bytes] | None) -> Side:
    return entry and (entry[0].decode(), entry[1].hex())


class OpenRepository(Repository):
    """For a process that lasts long enough to repay pygit2's import. Never a checkout, which only git may read."""

    in_process: InProcess

    def commit_of(self, revision: str) -> str | None:
        return self.in_process.commit_of(revision) or super().commit_of(revision)

    def tree_of(self, revision: str) -> str:
        return self.in_process.tree_of(revision) or super().tree_of(revision)


def of(repository: Repository) -> InProcess | None:
    return repository.in_process if isinstance(repository, OpenRepository) else None


def reading(repository: Repository) -> contextlib.AbstractContextManager[Reader]:
    """For objects that are named by their ids."""
    own = of(repository)
    return contextlib.nullcontext(own) if own and not repository.is_partial else CatFile(repository)
