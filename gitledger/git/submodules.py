"""Whether the commits that a branch's submodules point at can be had by anyone who checks it out."""

import re
import tempfile
from pathlib import Path

from gitledger.errors import Pending, Refused
from gitledger.git import history
from gitledger.git.command import complaint, run_git
from gitledger.git.remote import NO_DIALOG, Remote
from gitledger.git.repository import Repository
from gitledger.text import argument, redact

_GITLINK = "160000"


def require_published(remote: Remote, base: str, head: str, *, gate: int) -> None:
    """Refuses a head that would point the base at a commit which the submodule's own remote lacks."""
    repository = remote.repository
    moved = _moved(repository, base, head)
    if moved and (fork := history.merge_base(repository, base, head)):
        moved = {path: commit for path, commit in _moved(repository, fork, head).items() if path in moved}
    for path, commit in moved.items():
        name, address = _declared(repository, head).get(path, ("", ""))
        if not address:
            message = f"{path} is a nested repository with no address in .gitmodules, so nobody could check it out"
            hint = f"git rm --cached {argument(path)}; then commit its files, or add it with git submodule add"
            raise Refused("submodule_unpublished", message, hint, gate=gate)
        # An address that only the branch names gets the caution that `git submodule` has.
        is_trusted = (name, address) in _declared(repository, base).values()
        if is_trusted:
            address = repository.config(f"submodule.{name}.url") or address
        if not _has(remote, _resolved(remote, address), commit, is_trusted):
            message = f"the submodule {path} points at {commit[:12]}, which {redact(address)} does not have"
            hint = f"push that commit from inside {argument(path)}, then try again"
            raise Refused("submodule_unpublished", message, hint, gate=gate)


def _moved(repository: Repository, old: str, new: str) -> dict[str, str]:
    changes = history.changes_between(repository, old, new)
    return {path: entry.oid for path, (_, entry) in changes.items() if entry and entry.mode == _GITLINK}


def _declared(repository: Repository, commit: str) -> dict[str, tuple[str, str]]:
    """Each submodule's name and address, by its path."""
    listing = repository.run("config", "--no-includes", f"--blob={commit}:.gitmodules", "--list", "-z", check=False)
    values = dict(entry.partition("\n")[::2] for entry in listing.text.split("\0"))
    names = {path: found[1] for key, path in values.items() if (found := re.fullmatch(r"submodule\.(.+)\.path", key))}
    return {path: (name, values.get(f"submodule.{name}.url", "")) for path, name in names.items()}


def _resolved(remote: Remote, address: str) -> str:
    """An address that begins with a dot goes on from the outer repository's."""
    if not address.startswith(("./", "../")):
        return address
    outer = (remote.url or remote.name).rstrip("/")
    joint = "/"
    if ":" not in outer:
        outer = (remote.repository.root / outer).resolve().as_posix()
    while address.startswith(("./", "../")):
        step, _, address = address.partition("/")
        if step == ".." and (cut := max(map(outer.rfind, "/\\:"))) >= 0:
            outer, joint = outer[:cut], outer[cut]
    return outer + joint + address


def _has(remote: Remote, address: str, commit: str, is_trusted: bool) -> bool:
    """Asked from an empty repository, since git does not ask for a commit that it has. It gets the clone's config."""
    remote.repository.require_online("the submodule's remote")
    env = {**NO_DIALOG, **({} if is_trusted else {"GIT_PROTOCOL_FROM_USER": "0"})}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        run_git(["init", "--quiet", "--bare", "--template=", "."], cwd=Path(name))
        git = ["--git-dir=.", "-c", f"include.path={(remote.repository.common_dir / 'config').as_posix()}"]
        fetch = [*git, "fetch", "--quiet", "--no-tags", "--no-auto-gc", "--recurse-submodules=no"]
        by_id = [*fetch, "--depth=1", "--", address, commit]
        if run_git(by_id, cwd=Path(name), env=env, check=False).ok:
            return True
        # Some servers hand out only the tips of their refs.
        whole = [*fetch, "--", address, "refs/heads/*:refs/theirs/*", "refs/tags/*:refs/tags/*"]
        if not (done := run_git(whole, cwd=Path(name), env=env, check=False)).ok:
            message = f"cannot ask {redact(address)} for the submodule's commit {commit[:12]}: {complaint(done)}"
            raise Pending("submodule_unreachable", message, "check the network and your credentials, then try again")
        return run_git([*git, "cat-file", "-e", commit], cwd=Path(name), check=False).ok
