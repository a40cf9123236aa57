"""One view of the clone for all of a runner's threads. Most of a run's CPU time goes to starting git."""

import re
import time
from collections.abc import Mapping
from pathlib import Path

from gitledger.git import ref_files
from gitledger.git.command import LOCAL_TIMEOUT
from gitledger.git.in_process import InProcess, OpenRepository
from gitledger.system.process import Finished

_KEPT_SECONDS = 30
_ID = re.compile(r"[0-9a-f]{40}")
_REVISION = rf"\^?{_ID.pattern}(\^\d|\^\{{commit\}}|\^\{{tree\}}|\.\.{_ID.pattern}(\^\d)?|:\.polaris\.toml)?"
_OPTION = (
    r"-r|-z|-c|--|--cc|--is-ancestor|--verify|--quiet|--end-of-options|--parents|--ancestry-path|--reverse|--topo-order"
    r"|--no-renames|--ignore-submodules=none|--name-only|--full-tree|--stdin|--root|--raw|--no-abbrev|--no-commit-id"
    r"|--no-commit-header|--format=%x00%H %B|--batch-check=%\(objectname\) %\(objectsize\)"
    r"|\.polaris\.toml|\*\.gitattributes"
)
_ABOUT_IDS = re.compile(
    rf"(merge-base|rev-parse|rev-list|diff-tree|ls-tree|cat-file( blob)?)( ({_OPTION}|{_REVISION}))+\n[0-9a-f \n]*"
)
"""The arguments, and after them the input."""


class RecallingRepository(OpenRepository):
    """It reads refs and objects itself, and does not ask git again what cannot have changed.

    The config it reads anew every half minute.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._forget()

    def run(
        self,
        *arguments: str,
        env: Mapping[str, str] | None = None,
        stdin: bytes = b"",
        timeout: float = LOCAL_TIMEOUT,
        check: bool = True,
    ) -> Finished:
        self._forget_if_due()
        question = f"{' '.join(arguments)}\n{stdin.decode('latin-1')}"
        if known := self._answers.get(question):
            return known
        is_lasting = _ABOUT_IDS.fullmatch(question) and self._has_all_of(question)
        done = super().run(*arguments, env=env, stdin=stdin, timeout=timeout, check=check)
        if is_lasting and done.ok:
            self._answers[question] = done
        return done

    def refs(self, *prefixes: str) -> dict[str, str]:
        self._forget_if_due()
        found = ref_files.read(self.common_dir, prefixes)
        return super().refs(*prefixes) if found is None else found

    def commit_of(self, revision: str) -> str | None:
        if revision.startswith("refs/") and (found := ref_files.read(self.common_dir, [revision])) is not None:
            return super().commit_of(found[revision]) if revision in found else None
        return super().commit_of(revision)

    def _has_all_of(self, question: str) -> bool:
        """An object that is missing may yet arrive, and so may the rest of a shallow clone's history."""
        return all(map(self.in_process.has, _ID.findall(question))) and not self.shallow_commits()

    def _forget_if_due(self) -> None:
        if time.monotonic() - self._since > _KEPT_SECONDS:
            self._forget()

    def _forget(self) -> None:
        self._since = time.monotonic()
        self._answers: dict[str, Finished] = {}
        vars(self).pop("_config", None)
        # It keeps the packs that it has seen open, though git has since replaced them.
        self.in_process = InProcess(self)
