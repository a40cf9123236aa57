"""Where one clone keeps its ledger: the arbiter, the refs and the folder."""

import contextlib
import os
import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from gitledger import lazy
from gitledger.errors import Failed, InputError
from gitledger.format.branches import is_valid_name
from gitledger.git.objects import require_sha1
from gitledger.git.remote import SELF, Remote, Update, clear_stale_locks
from gitledger.git.repository import Repository
from gitledger.system import files

with lazy.imports():
    import hashlib


DEFAULT_REF = "refs/polaris/ledger"
SEEN = "refs/polaris-seen"
"""Our copies of the remote's refs. Under their own names, a stale `push --mirror` would rewind the remote."""


def full_ref(name: str) -> str:
    ref = name if name.startswith("refs/") else f"refs/heads/{name}"
    if not is_valid_name(ref) or ref.count("/") < 2 or ref.startswith(SEEN + "/"):
        raise InputError(
            "bad_config", f"polaris.ref: {name!r} is not a ref name", f"git config polaris.ref {DEFAULT_REF}"
        )
    return ref


def heartbeat_prefix(ref: str) -> str:
    folder, _, name = ref.rpartition("/")
    return f"{folder}/heartbeats/" if name == "ledger" and folder != "refs/heads" else f"{ref}-heartbeats/"


class LedgerLocation:
    def __init__(self, repository: Repository) -> None:
        require_sha1(repository)
        self.repository = repository
        self.remote_name = remote_name(repository)
        self.ref = full_ref(repository.config("polaris.ref") or DEFAULT_REF)
        self.heartbeats = heartbeat_prefix(self.ref)
        key = "default" if self.ref == DEFAULT_REF else hashlib.sha256(self.ref.encode()).hexdigest()[:12]
        self.home = repository.home / key
        self.seen = f"{SEEN}/{key}"
        self.known_ref = f"{self.seen}/known"
        """The last tip that this clone has checked."""
        self.audited_ref = f"{self.seen}/audited"
        """The last tip up to which it has replayed every event from the first."""
        self.fetched_ref = f"{self.seen}/fetched/ledger"
        self.seen_heartbeats = f"{self.seen}/heartbeats/"

    def copy_of(self, ref: str) -> str:
        """Our name for the arbiter's ledger ref, or for one of its heartbeat refs."""
        return self.known_ref if ref == self.ref else self.seen_heartbeats + ref.removeprefix(self.heartbeats)

    @property
    def is_local(self) -> bool:
        """Only `init` decides this, so a remote that goes missing can never turn a clone into its own arbiter."""
        return (self.home / "local").exists()

    def set_local(self, local: bool) -> None:
        if local:
            files.write_atomically(self.home / "local", b"This repository is its own ledger's arbiter.\n", sync=True)
        else:
            (self.home / "local").unlink(missing_ok=True)

    @property
    def has_remote(self) -> bool:
        return self.remote_name in self.repository.remotes() or bool(re.search(r"[:/\\]", self.remote_name))

    @property
    def arbiter(self) -> Remote:
        if self.is_local:
            return Remote(self.repository, SELF)
        if not self.has_remote:
            raise self.no_remote()
        return Remote(self.repository, self.remote_name)

    def clear_stale_locks(self, updates: Iterable[Update]) -> bool:
        """A repository that is its own arbiter has no administrator to clear up after a git that was killed."""
        locks = (self.repository.common_dir / f"{update.ref}.lock" for update in updates)
        return self.is_local and clear_stale_locks(locks)

    def no_remote(self) -> Failed:
        others = self.repository.remotes()
        if not others and not self.repository.refs(self.known_ref):
            return no_ledger("this repository has no ledger yet")
        hint = f"git config polaris.remote {others[0]}" if others else f"git remote add {self.remote_name} <URL>"
        return Failed("remote_missing", f"the ledger's remote, {self.remote_name}, is not configured here", hint)

    @cached_property
    def clone(self) -> str:
        """A random name for this clone, which all of its worktrees share. A copy of a clone takes another."""
        home = self.repository.home
        path, place = home / "clone", files.read_note(home / "place.json").get("home")
        if not path.exists():
            with contextlib.suppress(FileExistsError):
                files.write_atomically(path, os.urandom(8).hex().encode(), sync=True, exclusive=True)
        name = files.read_bytes(path).decode("ascii", "replace").strip()
        if not re.fullmatch("[0-9a-f]{16}", name):
            raise Failed("clone_damaged", f"{path} does not hold a clone id", "delete that file; a new id will be made")
        if place != str(home):
            if isinstance(place, str) and _is_original(Path(place, "clone"), path, name):
                # Not random, so that processes that notice together agree.
                name = hashlib.sha256(os.fsencode(f"{name} {home}")).hexdigest()[:16]
                files.write_atomically(path, name.encode(), sync=True)
            with contextlib.suppress(OSError):
                files.write_note(home / "place.json", {"home": str(home)})
        return name


def _is_original(other: Path, own: Path, name: str) -> bool:
    """A clone that was only moved has left nothing behind."""
    with contextlib.suppress(OSError):
        return not other.samefile(own) and files.read_bytes(other).strip() == name.encode()
    return False


def remote_name(repository: Repository) -> str:
    return repository.config("polaris.remote") or "origin"


def no_ledger(message: str) -> Failed:
    return Failed("no_ledger", message, "git polaris init")
