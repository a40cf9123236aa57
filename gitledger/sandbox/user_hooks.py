"""Running the user's own hooks where git would not, and learning which of them refused a commit."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from gitledger.errors import Refused
from gitledger.git.command import LOCAL_TIMEOUT, run_git
from gitledger.git.remote import SELF, Remote, Update, without_credentials
from gitledger.git.repository import Repository
from gitledger.system.process import Finished
from gitledger.text import redact

PUSH_REFUSED = "pre_push_refused"
SHIM_MARK = b"# git polaris shim"
# `git hook run` has no standard input before 2.40. An alias gets git's own shell and PATH, on Windows too.
_THROUGH_GIT = ("-c", 'alias.polaris-hook=!run() { "$@"; }; run', "polaris-hook")


class Refusal(NamedTuple):
    hook: str
    status: int
    output: str = ""

    @property
    def cannot_run(self) -> bool:
        """A shell's statuses for a program that is missing, or not executable."""
        return self.status in (126, 127, -1)


def folder(repository: Repository) -> Path:
    if repository.config("core.hookspath") is None:
        return repository.common_dir / "hooks"
    return Path(os.path.normpath(repository.root / repository.run("rev-parse", "--git-path", "hooks").text))


def has_any(repository: Repository, *names: str) -> bool:
    return any(_find(repository, name) for name in names)


def run(
    repository: Repository,
    name: str,
    *arguments: str,
    env: Mapping[str, str],
    stdin: bytes = b"",
    timeout: float = LOCAL_TIMEOUT,
) -> Refusal | None:
    if (hook := _find(repository, name)) is None:
        return None
    command = [*_THROUGH_GIT, hook.as_posix(), *arguments]
    done = run_git(command, cwd=repository.root, env=env, stdin=stdin, timeout=timeout, check=False)
    return None if done.ok else Refusal(name, 1 if done.timed_out else done.status, _said(done))


def before_push(
    repository: Repository, remote: Remote, update: Update, env: Mapping[str, str], timeout: float = LOCAL_TIMEOUT
) -> Refusal | None:
    """Ask `pre-push`, in the work tree of `repository`. We upload for Git LFS ourselves."""
    if remote.name == SELF:
        return None
    line = f"{update.ref} {update.new} {update.ref} {update.old or '0' * len(str(update.new))}\n"
    where, env = (remote.name, without_credentials(remote.url or remote.name)), {**env, "GIT_LFS_SKIP_PUSH": "1"}
    return run(repository, "pre-push", *where, env=env, stdin=os.fsencode(line), timeout=timeout)


def push_refused(refusal: Refusal, branch: str) -> Refused:
    rows = [[line] for line in refusal.output.splitlines()[-20:]]
    message = f"the repository's pre-push hook refused {branch}"
    return Refused(PUSH_REFUSED, message, "mend what it says, then run this again", rows=rows)


def refusal_in(trace: bytes) -> Refusal | None:
    """The hook that failed, by the trace of a git command. Its exit status is the same for every cause."""
    hooks: dict[int, str] = {}
    for line in trace.splitlines():
        # The sessions of the commands that a hook starts have a `/` in their names.
        if line.startswith(b'{"event":"child_') and "/" not in (event := json.loads(line))["sid"]:
            if "hook_name" in event:
                hooks[event["child_id"]] = event["hook_name"]
            elif event.get("code") and event["child_id"] in hooks:
                return Refusal(hooks[event["child_id"]], event["code"])
    return None


def _find(repository: Repository, name: str) -> Path | None:
    """Behind our shim, whose check the callers have made already."""
    hooks = folder(repository)
    for path in (hooks / name, Path(f"{hooks}.polaris", name), hooks / f"{name}.before-polaris"):
        if path.is_file() and os.access(path, os.X_OK):
            if SHIM_MARK not in path.read_bytes()[:200]:
                return path
        elif path == hooks / name:
            break
    return None


def _said(done: Finished) -> str:
    text = redact((done.stdout + done.stderr).decode("utf-8", "replace")).strip()
    return f"{text}\nIt did not end within the time limit." if done.timed_out else text
