"""Reading one change in a repository, and writing the two trees that mix its sides."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from gitledger.git import history
from gitledger.git.commit_files import CommitFiles
from gitledger.git.history import Entry
from gitledger.git.repository import Repository
from gitledger.git.scratch import tree_with
from gitledger.reading.findings import Finding
from gitledger.reading.project import Project
from gitledger.reading.sides import Sides
from gitledger.reading.tree import Tree

_ABSENT = Entry("0", "0" * 40)


class Reading:
    def __init__(
        self,
        repository: Repository,
        before: str,
        changes: Mapping[str, tuple[Entry | None, Entry | None]],
        sides: Sides,
    ) -> None:
        self._repository, self._before, self._changes, self._sides = repository, before, changes, sides
        self.judge_paths = tuple(sorted(sides.judge_files | sides.with_inner_tests))
        """The changed judge files, and the source files whose inner tests changed."""
        self.other_paths = tuple(sorted(changes.keys() - sides.judge_files - sides.with_only_tests_changed()))
        """A source file in which both the code and the tests changed is in both."""
        self.findings = tuple(dict.fromkeys(sides.findings()))

    @cached_property
    def changed_assertions(self) -> tuple[Finding, ...]:
        return tuple(dict.fromkeys(self._sides.changed_assertions()))

    @cached_property
    def judge_digest(self) -> str:
        """Of the base's side of the changed judge files, and of the base's scripts and test settings."""
        return self._sides.digest()

    def with_old_judge(self) -> str:
        """The tree of the change's other files with the base's judge files."""
        return self._mixed(self.other_paths, self._sides.old_tests_in_new_code(self.other_paths))

    def with_old_code(self) -> str:
        """The tree of the change's judge files on the base's other files."""
        return self._mixed(self._sides.judge_files, self._sides.new_tests_in_old_code())

    def _mixed(self, taken: Iterable[str], rewritten: Mapping[str, bytes]) -> str:
        """The base, with the change's side of the paths that are taken."""
        run = self._repository.run
        entries = {path: self._changes[path][1] or _ABSENT for path in taken}
        for path, content in rewritten.items():
            entries[path] = Entry("100644", run("hash-object", "-w", "--no-filters", "--stdin", stdin=content).text)
        # A file must be gone before a folder can take its name.
        ordered = sorted(entries.items(), key=lambda item: item[1] != _ABSENT)
        rows = "".join(f"{mode} {oid}\t{history.path_on_disk(path)}\0" for path, (mode, oid) in ordered)
        return tree_with(self._repository, self._before, os.fsencode(rows))


def read_change(
    repository: Repository, before: str, after: str, *, commands: Sequence[Sequence[str]], judge_files: Sequence[str]
) -> Reading:
    """`before` is the base and `after` the base with the change merged; each is a commit or a tree."""
    changes = history.changes_between(repository, before, after)
    blobs: dict[str, bytes] = {}
    old, new = (Project(Tree(CommitFiles(repository, side), blobs), commands, judge_files) for side in (before, after))
    return Reading(repository, before, changes, Sides(old, new, list(changes)))
