"""Reading one change."""

import hashlib
import os
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from gitledger.format.paths import index_of
from gitledger.git import history
from gitledger.git.repository import Repository
from gitledger.impact.syntax import is_test
from gitledger.reading.findings import Finding


@dataclass(frozen=True)
class Reading:
    judge_paths: tuple[str, ...]
    """The changed judge files, and the source files whose inner tests changed."""
    other_paths: tuple[str, ...]
    findings: tuple[Finding, ...]
    changed_assertions: tuple[Finding, ...]
    judge_digest: str
    _repository: Repository
    _before: str
    _after: str

    def with_old_judge(self) -> str:
        """The tree of the change's other files with the base's judge files."""
        return self._mixed(self.other_paths)

    def with_old_code(self) -> str:
        """The tree of the change's judge files on the base's other files."""
        return self._mixed(self.judge_paths)

    def _mixed(self, paths: Iterable[str]) -> str:
        changes = history.changes_between(self._repository, self._before, self._after)
        rows = [" ".join(changes[path][1] or ("0", "0" * 40)) + f"\t{history.path_on_disk(path)}\0" for path in paths]
        with tempfile.TemporaryDirectory(prefix="polaris-tree-") as folder:
            env = {"GIT_INDEX_FILE": os.path.join(folder, "index")}
            self._repository.run("read-tree", self._before, env=env)
            self._repository.run("update-index", "-z", "--index-info", stdin=os.fsencode("".join(rows)), env=env)
            return self._repository.run("write-tree", env=env).text


def read_change(
    repository: Repository, before: str, after: str, *, commands: Sequence[Sequence[str]], judge_files: Sequence[str]
) -> Reading:
    """`before` is the base and `after` the base with the change merged; each is a commit or a tree."""
    changes, named = history.changes_between(repository, before, after), index_of(judge_files)
    judging = sorted(path for path in changes if is_test(path) or named.covers(path))
    digest = hashlib.sha256(repr([(path, changes[path][0]) for path in judging]).encode()).hexdigest()[:32]
    others = sorted(changes.keys() - set(judging))
    return Reading(tuple(judging), tuple(others), (), (), digest, repository, before, after)
