"""Fetching and compare-and-swap pushing, with an honest account of how a push ended."""

import contextlib
import os
import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum
from pathlib import Path
from typing import NamedTuple, TypeVar

from gitledger.errors import Failed, InputError, Unavailable
from gitledger.git.command import Cause, Locked, Rejection, cause_of, complaint, rejection_in
from gitledger.git.repository import Repository, trusting
from gitledger.system.process import Finished
from gitledger.text import redact

T = TypeVar("T")
SELF = "."
"""The remote of a repository that is its own arbiter."""

_LISTING = rb'"event":"region_%s"[^\n]*"label":"get_refs_list"'
_READ_FAILURES: dict[Cause | None, type[Failed]] = {Cause.LOCK_FILE: Locked, Cause.CREDENTIALS: Failed}
_FOR_A_PERSON: dict[Cause | None, str] = {
    Cause.SSH_KEY: (
        "check that the host knows your key. Nothing here can ask for its passphrase: "
        "load it into ssh-agent with ssh-add, and pass SSH_AUTH_SOCK on to this process"
    ),
    Cause.SSH_HOST: "run git fetch once in a terminal, and check the host's key that ssh shows",
}
_STALE_LOCK_SECONDS = 3
# Git falls back on this desktop dialog for an HTTP password. GIT_ASKPASS stays: that is how CI hands over a token.
NO_DIALOG = {"SSH_ASKPASS": ""}
_TRACE = {"GIT_TRACE2_EVENT": "2", "GIT_TRACE2_EVENT_BRIEF": "1", "GIT_TRACE2_EVENT_NESTING": "2"}


class Update(NamedTuple):
    """Move `ref` to `new` (`None` deletes it), only if it is at `old` (`None`: only if it does not exist)."""

    ref: str
    old: str | None
    new: str | None


class PushStatus(Enum):
    APPLIED = "applied"
    LOST_RACE = "lost_race"
    DECLINED = "declined"
    NOT_SENT = "not_sent"
    UNKNOWN = "unknown"


class Pushed(NamedTuple):
    status: PushStatus
    detail: str = ""
    may_be_echo: bool = False
    """When an HTTP connection dies, curl silently posts again; the refusal may be of that copy of an applied push."""
    cause: Cause | None = None
    stale: tuple[str, ...] = ()
    """The refs that the remote showed to be other than expected."""


def seconds_setting(repository: Repository, name: str, default: float) -> float:
    """`POLARIS_<NAME>`, else git config `polaris.<name>`, else the default."""
    variable = f"POLARIS_{name.upper()}"
    given = os.environ.get(variable) or repository.config(f"polaris.{name}")
    if not given:
        return default
    if not re.fullmatch(r"\d{1,6}(\.\d+)?", given) or float(given) == 0:
        message = f"{variable} or polaris.{name} must be a number of seconds above 0, not {given!r}"
        raise InputError("bad_config", message, f"git config polaris.{name} {default:g}")
    return float(given)


def without_credentials(url: str) -> str:
    return re.sub(r"^(https?://)[^/]*@", r"\1", url)


class Remote:
    def __init__(self, repository: Repository, name: str) -> None:
        self.repository = repository
        self.name = name
        self.timeout = seconds_setting(repository, "timeout", 60)

    @property
    def label(self) -> str:
        return "this repository" if self.name == SELF else redact(self.name)

    @property
    def url(self) -> str | None:
        """As configured, so it can hold a credential: redact it before showing it."""
        urls = self.repository.config_values(f"remote.{self.name}.url")
        return urls[0] if urls else None

    def list_refs(self, *patterns: str) -> dict[str, str]:
        lines = self._read("ls-remote", "--", self.name, *patterns).text.split("\n")
        return {name: oid for oid, _, name in (line.partition("\t") for line in lines if line)}

    def default_branch(self) -> str | None:
        found = re.match(
            r"ref: refs/heads/(\S+)\tHEAD", self._read("ls-remote", "--symref", "--", self.name, "HEAD").text
        )
        return found[1] if found else None

    def fetch(self, refspecs: Sequence[str], *options: str) -> None:
        """Fetch exactly these refspecs. One with a `*` may match nothing, and prunes what the remote no longer has."""
        self._read(
            "-c", "fetch.pruneTags=false", "-c", f"remote.{self.name}.pruneTags=false",
            "-c", "fetch.writeCommitGraph=false",
            "fetch", "--quiet", "--prune", "--no-tags", "--refmap=", "--no-write-fetch-head", "--no-auto-gc",
            "--recurse-submodules=no", "--no-show-forced-updates", *options, "--", self.name, *refspecs,
        )  # fmt: skip

    def push(self, updates: Sequence[Update], *options: str) -> Pushed:
        """Apply all of the updates or none. The user's hooks play no part; their push options go with branches."""
        self.repository.require_online("the remote")
        if all(update.ref.startswith("refs/heads/") for update in updates):
            pushed = self._push(updates, options)
            if pushed.cause is not Cause.NO_PUSH_OPTIONS:
                return pushed
        return self._push(updates, options, "-c", "push.pushOption=")

    def _push(self, updates: Sequence[Update], options: Sequence[str], *settings: str) -> Pushed:
        done = self.repository.run(
            "-c", f"remote.{self.name}.mirror=false", "-c", "push.negotiate=false", *settings,
            "push", "--porcelain", "--no-verify", "--no-follow-tags", "--no-signed", "--recurse-submodules=no",
            *(["--atomic"] if len(updates) > 1 else []), *options,
            *(f"--force-with-lease={update.ref}:{update.old or ''}" for update in updates),
            "--", self._push_target(), *(f"{update.new or ''}:{update.ref}" for update in updates),
            env=NO_DIALOG | _TRACE, timeout=self.timeout, check=False,
        )  # fmt: skip
        return _judge_push(done, updates)

    def failure(self, pushed: Pushed) -> Failed:
        """The error for a push that provably changed nothing."""
        if pushed.status is PushStatus.NOT_SENT or pushed.cause is Cause.SERVER_FAULT:
            return self._unreachable(pushed.detail, pushed.cause)
        message = f"{self.label} declined the push: {pushed.detail}"
        return Failed("push_declined", message, "git polaris doctor shows what the remote accepts")

    def _push_target(self) -> str:
        # A remote with several push addresses would give several answers. Only the one that we fetch from decides.
        values = self.repository.config_values
        addresses = values(f"remote.{self.name}.pushurl") or values(f"remote.{self.name}.url")
        return (self.url or self.name) if len(addresses) > 1 else self.name

    def _read(self, *arguments: str) -> Finished:
        self.repository.require_online("the remote")
        done = self.repository.run(*arguments, env=NO_DIALOG, timeout=self.timeout, check=False)
        if not done.ok:
            raise self._unreachable(complaint(done), cause_of(done))
        return done

    def _unreachable(self, detail: str, cause: Cause | None) -> Failed:
        hint = "check the network, your credentials and the disk, then try again; git polaris doctor can help"
        kind = _READ_FAILURES.get(cause, Unavailable)
        if cause in _FOR_A_PERSON:
            kind, hint = Failed, _FOR_A_PERSON[cause]
        if cause is Cause.DUBIOUS_OWNERSHIP:
            path = self.repository.root / (self.url or self.name).removeprefix("file://")
            git_dir = next((each for each in (path / ".git", Path(f"{path}.git")) if each.is_dir()), path)
            kind = Failed
            hint = trusting(git_dir.resolve())
        return kind("remote_unreachable", f"cannot exchange data with {self.label}: {detail}", hint)


def _judge_push(done: Finished, updates: Sequence[Update]) -> Pushed:
    statuses = _statuses(done.text)
    ours = [statuses[update.ref] for update in updates if update.ref in statuses]
    if len(ours) == len(updates) and all(flag != "!" for flag, _ in ours):
        return Pushed(PushStatus.APPLIED)
    cause = cause_of(done)
    rejections = {ref: rejection_in(summary) for ref, (_, summary) in statuses.items()}
    refusals = [rejections.get(update.ref) for update in updates]
    if None not in refusals:
        status = PushStatus.DECLINED if Rejection.DECLINED in refusals else PushStatus.LOST_RACE
        summary = ours[0][1]
        posted = bool(re.search("^To https?://", done.text, re.MULTILINE)) and summary.startswith("[remote")
        stale = tuple(ref for ref, rejection in rejections.items() if rejection is Rejection.STALE)
        return Pushed(status, f"{summary}: {complaint(done)}", posted, cause, stale)
    # An unreachable remote and a lost reply look alike. Only git's own trace can show that it got nowhere.
    began, ended = (re.search(_LISTING % edge, done.stderr) for edge in (b"enter", b"leave"))
    if began and not ended:
        return Pushed(PushStatus.NOT_SENT, complaint(done), cause=cause)
    if cause is Cause.NOT_ATOMIC:
        return Pushed(PushStatus.DECLINED, "it does not support atomic pushes", cause=cause)
    if cause is Cause.NO_PUSH_OPTIONS:
        return Pushed(PushStatus.DECLINED, "it does not support push options", cause=cause)
    return Pushed(PushStatus.UNKNOWN, complaint(done))


def _statuses(porcelain: str) -> Mapping[str, tuple[str, str]]:
    rows = [line.split("\t") for line in porcelain.split("\n")]
    return {row[1].partition(":")[2]: (row[0], row[2]) for row in rows if len(row) == 3}


def despite_stale_locks(repository: Repository, namespace: str, step: Callable[[], T]) -> T:
    """Run a step that writes refs under `namespace`, clearing the lock files that a killed git left there.

    Call it only while holding the lock that makes you the namespace's one writer.
    """
    for _ in range(8):
        with contextlib.suppress(Locked):
            return step()
        if not clear_stale_locks((repository.common_dir / namespace).rglob("*.lock")):
            time.sleep(0.5)
    return step()


def clear_stale_locks(paths: Iterable[Path]) -> bool:
    """Git holds a ref's lock file for milliseconds, so an old one has lost its owner."""
    cleared = False
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            if abs(time.time() - path.stat().st_mtime) > _STALE_LOCK_SECONDS:
                path.unlink()
                cleared = True
    return cleared
