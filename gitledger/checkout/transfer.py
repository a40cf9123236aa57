"""What passes between the clone and a checkout. Only the clone has credentials, so it fetches for the checkout."""

import contextlib
import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gitledger.errors import PolarisError
from gitledger.forge.branches import COPIES
from gitledger.git import lfs
from gitledger.git.command import run_git
from gitledger.git.commit_files import CommitFiles
from gitledger.git.remote import NO_DIALOG, SELF, without_credentials
from gitledger.git.repository import Repository
from gitledger.ledger.location import LedgerLocation
from gitledger.system.filelock import locked
from gitledger.system.sharing import make_folder

_FETCH_SECONDS = 3600
_DEEPEST_SUBMODULE = 5


class Submodule(NamedTuple):
    name: str
    url: str
    """Without a credential."""
    mirror: Path
    depth: int


def fetch_files(location: LedgerLocation, commit: str) -> None:
    """Bring into the clone what git would otherwise fetch while it checks the commit out."""
    clone = location.repository
    if clone.is_partial:
        files = CommitFiles(clone, commit)
        files.fetch(files.files)
    if location.remote_name == SELF or not clone.config("filter.lfs.clean") or clone.config("lfs.fetchexclude") == "*":
        return
    if clone.run("grep", "--quiet", "filter=lfs", commit, "--", ":(top,glob)**/.gitattributes", check=False).ok:
        # If this fails and a file is missing, the checkout says so.
        clone.run("lfs", "fetch", location.remote_name, commit, env=NO_DIALOG, timeout=_FETCH_SECONDS, check=False)


def send(checkout: Repository, commit: str, clone: Repository) -> None:
    """Copy the commit's objects into the clone, and move none of its refs. The clone gets bytes, and checks them."""
    known = "".join(f"^{tip}\n" for tip in set(clone.refs(f"{COPIES}/").values()))
    wanted = f"{commit}\n{known}".encode()
    options = ("--revs", "--local", "--missing=allow-any", "--window=0", "--stdout", "--quiet")
    clone.run("unpack-objects", "-q", stdin=checkout.run("pack-objects", *options, stdin=wanted).stdout)
    clone.run("rev-list", "--objects", "--quiet", "--stdin", stdin=wanted)
    for path in checkout.git_dir.glob("lfs/objects/??/??/*"):
        _take_large_file(path, lfs.storage(clone))


def _take_large_file(path: Path, storage: Path) -> None:
    """Its name must be its digest, so a link cannot lead us to copy a file that the agent could not read."""
    target = storage / "objects" / path.name[:2] / path.name[2:4] / path.name
    if target.exists() or path.is_symlink() or not path.is_file():
        return
    make_folder(target.parent)
    copy = storage / f"{os.urandom(8).hex()}.tmp"
    try:
        shutil.copyfile(path, copy)
        with open(copy, "rb") as file:
            is_whole = hashlib.file_digest(file, "sha256").hexdigest() == path.name
        if is_whole:
            copy.replace(target)
    finally:
        copy.unlink(missing_ok=True)


def mirrors_folder(clone: Repository) -> Path:
    return clone.home / "submodules"


def mirror_submodules(location: LedgerLocation, base: str, *, refresh: bool) -> list[Submodule]:
    """Those that the base names, and theirs. Without `refresh`, one is fetched only if its commit is missing."""
    clone = location.repository
    url = location.arbiter.url or str(clone.root)
    if ":" not in url:
        url = os.path.normpath(clone.root / url)
    return list(_mirror_all(clone, clone, base, url, refresh, 1))


def _mirror_all(
    clone: Repository, parent: Repository, commit: str, parents_url: str, refresh: bool, depth: int
) -> Iterator[Submodule]:
    listed = parent.run("config", "--blob", f"{commit}:.gitmodules", "--list", "-z", check=False).text
    entries = {key: value for key, _, value in (entry.partition("\n") for entry in listed.split("\0"))}
    for key, path in entries.items():
        name = key.removeprefix("submodule.").removesuffix(".path")
        url = entries.get(f"submodule.{name}.url")
        wanted = parent.run("rev-parse", "--verify", "--quiet", f"{commit}:{path}", check=False).text if url else ""
        if not url or not wanted:
            continue
        url = _resolved(url, parents_url)
        # A submodule that cannot be fetched is for `setup` to complain of, if it needs it.
        with contextlib.suppress(PolarisError):
            if mirror := _mirror(clone, url, wanted, refresh):
                yield Submodule(name, without_credentials(url), mirror.root, depth)
                if depth < _DEEPEST_SUBMODULE:
                    yield from _mirror_all(clone, mirror, wanted, url, refresh, depth + 1)


def _mirror(clone: Repository, url: str, wanted: str, refresh: bool) -> Repository | None:
    """A repository that lacks the commit is not that submodule, and no command gets to read it."""
    path = mirrors_folder(clone) / hashlib.sha256(os.fsencode(without_credentials(url))).hexdigest()[:16]
    with locked(path.with_suffix(".lock"), _FETCH_SECONDS):
        is_new = not path.exists()
        if is_new:
            run_git(["init", "--quiet", "--bare", "--template=", str(path)], cwd=path.parent)
        mirror = Repository(path)
        if refresh or not mirror.commit_of(wanted):
            # From the clone, whose config knows how to log in.
            settings = ("-c", f"include.path={clone.common_dir / 'config'}", "-c", "core.bare=true")
            refspecs = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*", "+HEAD:refs/heads/polaris-head")
            options = ("--quiet", "--no-auto-gc", "--recurse-submodules=no", "--", url)
            mirror.run(*settings, "fetch", *options, *refspecs, env=NO_DIALOG, timeout=_FETCH_SECONDS, check=False)
            mirror.run("symbolic-ref", "HEAD", "refs/heads/polaris-head")
        if mirror.commit_of(wanted):
            return mirror
        if is_new:
            shutil.rmtree(path, ignore_errors=True)
    return None


def _resolved(url: str, parents_url: str) -> str:
    """As git does it: each `../` takes the last part off the parent's address."""
    if not url.startswith(("./", "../")):
        return url
    start = parents_url.rstrip("/") + "/"
    while url.startswith(("./", "../")):
        step, _, url = url.partition("/")
        if step == "..":
            start = re.sub(r"[^/:]*/$", "", start)
    return start + url
