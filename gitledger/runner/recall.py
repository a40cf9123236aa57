"""One view of the clone for all of a runner's threads. Most of a run's CPU time goes to starting git."""

import re
import time
from collections.abc import Mapping
from pathlib import Path

from gitledger.git.command import LOCAL_TIMEOUT
from gitledger.git.repository import Repository
from gitledger.ledger.location import LedgerLocation
from gitledger.system import files
from gitledger.system.process import Finished

_KEPT_SECONDS = 30
_ID = r"[0-9a-f]{40}(\^\d|\^\{commit\}|\^\{tree\})?"
_OPTION = (
    r"-r|-z|--|--is-ancestor|--verify|--quiet|--end-of-options|--parents|--ancestry-path"
    r"|--no-renames|--ignore-submodules=none|--name-only|--full-tree|\.polaris\.toml"
)
_ABOUT_IDS = re.compile(
    rf"(merge-base|rev-parse|rev-list|diff-tree|ls-tree)( ({_OPTION}|\^?{_ID}|{_ID}\.\.{_ID}))+"
    rf"|cat-file blob {_ID}:\.polaris\.toml"
)


class RecallingRepository(Repository):
    """It does not ask git again what cannot have changed. The config it reads anew every half minute."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._since = time.monotonic()
        self._answers: dict[tuple[str, ...], Finished] = {}
        self._seen: tuple[object, dict[str, str]] = None, {}
        self._ledger = LedgerLocation(self)

    def run(
        self,
        *arguments: str,
        env: Mapping[str, str] | None = None,
        stdin: bytes = b"",
        timeout: float = LOCAL_TIMEOUT,
        check: bool = True,
    ) -> Finished:
        if time.monotonic() - self._since > _KEPT_SECONDS:
            self._forget()
        if known := self._answers.get(arguments):
            return known
        is_lasting = _ABOUT_IDS.fullmatch(" ".join(arguments)) and not self.shallow_commits()
        done = super().run(*arguments, env=env, stdin=stdin, timeout=timeout, check=check)
        # An object that is missing may yet arrive.
        if is_lasting and done.ok:
            self._answers[arguments] = done
        return done

    def refs(self, *prefixes: str) -> dict[str, str]:
        """Whichever process moves the clone's copy of the ledger notes the contact afterwards."""
        if prefixes != (self._ledger.known_ref, self._ledger.seen_heartbeats):
            return super().refs(*prefixes)
        contact, (then, refs) = files.read_note(self._ledger.home / "contact.json"), self._seen
        if not contact or contact != then:
            refs = super().refs(*prefixes)
            self._seen = contact, refs
        return refs

    def _forget(self) -> None:
        self._since = time.monotonic()
        self._answers, self._seen = {}, (None, {})
        vars(self).pop("_config", None)
