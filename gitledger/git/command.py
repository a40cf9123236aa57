"""Starting git, in an environment that neither leaks into it nor lets it prompt."""

import os
import re
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from functools import lru_cache
from pathlib import Path

from gitledger.errors import Failed, Unavailable
from gitledger.system import process
from gitledger.system.process import Finished
from gitledger.text import redact

# Why git failed. This is the one place that reads the words of its complaints.


class Cause(Enum):
    LOCK_FILE = auto()
    """Another git holds a lock file here, or a killed one left it."""
    CREDENTIALS = auto()
    SSH_KEY = auto()
    SSH_HOST = auto()
    DUBIOUS_OWNERSHIP = auto()
    NOT_ATOMIC = auto()
    NO_PUSH_OPTIONS = auto()
    NAME_CONFLICT = auto()
    """One ref's name is a folder of another's."""
    SERVER_FAULT = auto()
    """The host failed, or asks for a pause. Its rules have nothing against the change."""


# Git quotes paths and addresses. What it leaves bare, hosts and refs, holds no space, and each phrase has one.
_QUOTED = re.compile(r"'.*'")
_PHRASES = {
    Cause.NOT_ATOMIC: r"^fatal: the receiving end does not support --atomic push",
    Cause.NO_PUSH_OPTIONS: r"^fatal: the receiving end does not support push options",
    Cause.DUBIOUS_OWNERSHIP: r"^fatal: detected dubious ownership",
    Cause.NAME_CONFLICT: r"\(refname conflict\)$",
    Cause.LOCK_FILE: r"^(error|fatal): .*(cannot lock ref|'': File exists)",
    Cause.CREDENTIALS: r"^fatal: (Authentication failed|could not read (Username|Password))|returned error: 40[13]$",
    Cause.SSH_KEY: r"Permission denied \(",
    Cause.SSH_HOST: r"^Host key verification failed",
    Cause.SERVER_FAULT: (
        r"(?i)fatal error in commit_refs|internal server error|service unavailable|too many requests"
        r"|rate limit exceeded|try again later|unpacker error|unable to migrate objects"
    ),
}


def cause_of(done: Finished) -> Cause | None:
    said = (done.stderr + b"\n" + done.stdout).decode("utf-8", "replace")
    lines = [_QUOTED.sub("''", line) for line in said.splitlines() if '{"event":' not in line]
    for cause, phrase in _PHRASES.items():
        if any(re.search(phrase, line) for line in lines):
            return cause
    return None


class Rejection(Enum):
    """Why a push left one ref as it was."""

    STALE = auto()
    """The remote showed it to be other than expected."""
    LOST_RACE = auto()
    DECLINED = auto()


_LOST_RACE = re.compile(
    r"fetch first|cannot lock|failed to (lock|update ref)|atomic (push|transaction) fail"
    r"|incorrect old value|reference already exists|reference does not exist"
    r"|TF401028"  # Azure DevOps
)


def rejection_in(summary: str) -> Rejection | None:
    """From a ref's line in `git push --porcelain`. `None` if that is no rejection."""
    if not summary.startswith(("[rejected]", "[remote rejected]")):
        return None
    if "stale info" in summary:
        return Rejection.STALE
    if _LOST_RACE.search(summary):
        return Rejection.LOST_RACE
    return Rejection.DECLINED


# Starting git.

# Even a local command can reach the network: a partial clone fetches objects as it needs them.
LOCAL_TIMEOUT = 600.0

REPOSITORY_VARIABLES = frozenset({
    "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_ATTR_SOURCE", "GIT_COMMON_DIR", "GIT_CONFIG", "GIT_DIR", "GIT_GRAFT_FILE",
    "GIT_IMPLICIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_INTERNAL_SUPER_PREFIX", "GIT_NAMESPACE", "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX", "GIT_QUARANTINE_PATH", "GIT_REPLACE_REF_BASE", "GIT_SHALLOW_FILE", "GIT_WORK_TREE",
})  # fmt: skip

_NEUTRAL = {
    "LC_ALL": "C",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
}


CONFINED: dict[Path, process.Confinement] = {}
"""By its real path, each folder that an agent's code can write. Any git that we start under one is confined too."""


class Locked(Unavailable):
    """Git found a lock file in its way."""


def scrubbed_environment() -> dict[str, str]:
    """This process's environment without the variables that would point a child's git at our repository."""
    return {name: value for name, value in os.environ.items() if name not in REPOSITORY_VARIABLES}


def run_git(
    arguments: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str] | None = None,
    stdin: bytes = b"",
    timeout: float = LOCAL_TIMEOUT,
    check: bool = True,
) -> Finished:
    """Run git in `cwd`. `env` adds to the scrubbed environment."""
    try:
        within = _confinement_of(cwd)
        env = {**within.environment(), **_NEUTRAL, **(env or {})} if within else git_environment(env)
        words = [_git_on(env.get("PATH")), *arguments]
        done = process.run(words, cwd=cwd, env=env, stdin=stdin, timeout=timeout, within=within)
    except FileNotFoundError as error:
        _git_on.cache_clear()
        if not cwd.is_dir():
            raise Failed("git_failed", f"the folder {cwd} is gone", "change to a folder of the repository") from error
        raise Failed("git_missing", "git is not on PATH", "install git 2.39 or newer") from error
    if check and not done.ok:
        verb = next((word for word in arguments if not word.startswith("-") and "=" not in word), "")
        kind = Locked if cause_of(done) is Cause.LOCK_FILE else Failed
        raise kind("git_failed", f"git {verb} failed: {complaint(done)}", "git polaris doctor")
    return done


def _confinement_of(cwd: Path) -> process.Confinement | None:
    if not CONFINED:
        return None
    return next(filter(None, map(CONFINED.get, (cwd, *cwd.parents))), None)


@lru_cache(maxsize=1)
def _git_on(path: str | None) -> str:
    return process.on_path("git", {} if path is None else {"PATH": path})


def git_environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    return {**scrubbed_environment(), **_NEUTRAL, **(extra or {})}


def complaint(done: Finished) -> str:
    """What git said went wrong, on one line, without its trace, its advice or any credential."""
    if done.timed_out:
        return "no answer within the time limit"
    lines = [line.strip() for line in done.stderr.decode("utf-8", "replace").splitlines()]
    said = [line for line in lines if line and '{"event":' not in line and not line.startswith("hint:")]
    return redact("; ".join(said[:8]))[:1000] or f"exit status {done.status}"
