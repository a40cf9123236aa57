"""The git state of one worktree at one moment. File contents and config values are kept only as keyed digests."""

import hmac
import os
import re
import shlex
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypedDict

from gitledger.errors import Failed, InputError
from gitledger.git.command import run_git
from gitledger.git.repository import Repository
from gitledger.system.backoff import Backoff
from gitledger.system.process import Finished
from gitledger.text import redact

# A worktree, addressed so that it can still be looked at when git no longer finds it.


class GitPaths(NamedTuple):
    work_tree: Path
    git_dir: Path
    common_dir: Path

    @classmethod
    def of(cls, repository: Repository) -> "GitPaths":
        if repository.work_tree is None:
            raise InputError(
                "no_work_tree",
                f"git sees no work tree at {repository.cwd}",
                "change to a worktree; if this is one, check git config core.bare",
            )
        return cls(real(repository.work_tree), real(repository.git_dir), real(repository.common_dir))

    @property
    def home(self) -> Path:
        return self.common_dir / "polaris"

    def git(self, *arguments: str, stdin: str = "", check: bool = True) -> Finished:
        # Naming the work tree outright overrules a damaged `core.bare` or `core.worktree`.
        location = [f"--git-dir={self.git_dir}", f"--work-tree={self.work_tree}", "-c", "core.fsmonitor=false"]
        return run_git([*location, *arguments], cwd=self.work_tree, stdin=os.fsencode(stdin), check=check)

    def advice(self, *arguments: str) -> str:
        """A git command for a person to run on this worktree."""
        return shlex.join(["git", "-C", str(self.work_tree), *arguments])


def real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def follow(pointer: Path, prefix: str = "") -> Path | None:
    """The path that one of git's one-line files names: `.git`, `gitdir` or `commondir`."""
    try:
        return real(pointer.parent / os.fsdecode(pointer.read_bytes()).strip().removeprefix(prefix))
    except (OSError, ValueError):
        return None


def common_dirs_around(folder: Path) -> list[Path]:
    """What could be the common git dir of `folder`, nearest first, found without asking git."""
    found = []
    for parent in (folder, *folder.parents):
        git_dir = follow(parent / ".git", "gitdir: ") or parent / ".git"
        found += [follow(git_dir / "commondir") or git_dir, parent]
    return found


# Its state.

REFLOG_ANCHOR = 5
_INCLUDE = re.compile(r"include\.path|includeif\..*\.path")
_TYPE_IF_HEAD = "%(if)%(HEAD)%(then)%(objecttype)%(end)"
_FLAGGED = re.compile(r"\0([^HM\0]) ([^\0]+)")
# `git gc` writes info/refs, by way of a temporary file.
_WRITTEN_BY_GC = re.compile(r"refs(_\w{6})?")


class ConfigFile(TypedDict):
    field: str
    entries: list[list[str]] | None
    """Key and digest of each entry, in order. `None` when git cannot parse the file."""


class WorktreeState(TypedDict):
    path: str
    ref: str | None
    commit: str | None


class Move(NamedTuple):
    """One entry of a reflog."""

    oid: str
    time: int
    subject: str

    @property
    def mark(self) -> str:
        return f"{self.oid} {self.time} {self.subject.partition(':')[0]}"


@dataclass
class GitState:
    place: list[str]
    time: float
    configs: dict[str, ConfigFile] = field(default_factory=dict)
    files: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each field, the digest of each of its files."""
    hooks_dir: str = ""
    failure: str | None = None
    """Why git could not read the repository. Then the fields below are empty."""
    global_config: list[list[str]] = field(default_factory=list)
    head_ref: str | None = None
    head: str | None = None
    reflog: list[str] = field(default_factory=list)
    refs: dict[str, str] = field(default_factory=dict)
    stash: dict[str, str] = field(default_factory=dict)
    """Each stash entry's commit, with the branch that it was made on."""
    worktrees: dict[str, WorktreeState] = field(default_factory=dict)
    """By git dir."""
    index_flags: dict[str, str] | None = None

    @property
    def site(self) -> GitPaths:
        return GitPaths(*map(Path, self.place))


def digest(secret: str, *parts: str | bytes) -> str:
    """Keyed, so that a short value cannot be found by trying them all."""
    return hmac.new(secret.encode(), b"\0".join(map(os.fsencode, parts)), "sha256").hexdigest()[:32]


def take(site: GitPaths, secret: str, hooks_dir: str = "") -> GitState:
    """Never fails on a damaged repository: see `GitState.failure`."""
    snapshot = GitState([str(path) for path in site], time.time(), hooks_dir=hooks_dir)
    _read_config(snapshot, site.common_dir / "config", "local-config", secret)
    for git_dir in (site.common_dir, site.git_dir):
        _read_config(snapshot, git_dir / "config.worktree", "worktree-config", secret)
    # Git dies when it meets a worktree that someone is half way through adding or removing.
    for _ in Backoff(0.02, factor=4).tries(4):
        try:
            _ask_git(snapshot, secret)
        except Failed as error:
            snapshot.failure = error.message
        else:
            snapshot.failure = None
            break
    snapshot.files = {name: _digests(paths, secret) for name, paths in _watched_files(site, snapshot.hooks_dir).items()}
    return snapshot


def read_reflog(site: GitPaths, ref: str, limit: int = -1) -> list[Move]:
    """Newest first."""
    options = ("--walk-reflogs", "--no-show-signature", "--date=unix", "--format=%H %gd %gs", f"--max-count={limit}")
    lines = site.git("log", *options, ref, "--", check=False).text
    return [Move(oid, int(at), why) for oid, at, why in re.findall(r"^(\w+) \S*@\{(\d+)\} ?(.*)$", lines, re.MULTILINE)]


def _read_config(snapshot: GitState, path: Path, name: str, secret: str) -> None:
    """Read one file, and then whatever it could include, whether or not the condition holds now."""
    if str(path) in snapshot.configs:
        return
    file = snapshot.configs[str(path)] = ConfigFile(field=name, entries=[])
    if not os.path.exists(path):
        return
    # With no repository to set up, git does not first die of the repository's own config.
    arguments = ["config", "--file", str(path), "--no-includes", "--list", "-z"]
    done = run_git(arguments, cwd=path.parent, env={"GIT_DIR": os.devnull}, check=False)
    entries = done.text.split("\0")[:-1]
    file["entries"] = _conceal(entries, secret) if done.ok else None
    for key, _, value in (entry.partition("\n") for entry in entries):
        if value and _INCLUDE.fullmatch(key):
            _read_config(snapshot, real(path.parent / os.path.expanduser(value)), "included-config", secret)


def _conceal(entries: Iterable[str], secret: str) -> list[list[str]]:
    # A key can hold a credential too: `url.https://TOKEN@host/.insteadOf`.
    return [[redact(entry.partition("\n")[0]), digest(secret, entry)] for entry in entries]


def _ask_git(snapshot: GitState, secret: str) -> None:
    site = snapshot.site
    lines = site.git("for-each-ref", f"--format=%(refname) %(objectname) {_TYPE_IF_HEAD}").text.split("\n")
    rows = [line.split(" ") for line in lines if line]
    snapshot.refs = {name: oid for name, oid, _ in rows}
    if head_ref := next((name for name, _, kind in rows if kind == "commit"), None):
        snapshot.head_ref, snapshot.head = head_ref, snapshot.refs[head_ref]
    else:
        snapshot.head_ref = site.git("symbolic-ref", "--quiet", "HEAD", check=False).text or None
        snapshot.head = site.git("rev-parse", "--quiet", "--verify", "HEAD^{commit}", check=False).text or None
    snapshot.reflog = [move.mark for move in read_reflog(site, "HEAD", REFLOG_ANCHOR)]
    stash = read_reflog(site, "refs/stash") if "refs/stash" in snapshot.refs else []
    snapshot.stash = {move.oid: _stashed_on(move.subject) for move in stash}
    snapshot.worktrees = _read_worktrees(site)
    hooks_dir = snapshot.hooks_dir or site.git("rev-parse", "--git-path", "hooks").text
    snapshot.hooks_dir = str(real(site.work_tree / hooks_dir))
    words = site.git("config", "--list", "--show-scope", "-z").text.split("\0")
    scoped = list(zip(words[::2], words[1::2], strict=False))
    snapshot.global_config = _conceal((entry for scope, entry in scoped if scope == "global"), secret)
    sparse = [entry for _, entry in scoped if entry.partition("\n")[0] == "core.sparsecheckout"]
    snapshot.index_flags = _read_index_flags(site, sparse=sparse[-1:] == ["core.sparsecheckout\ntrue"])


def _stashed_on(subject: str) -> str:
    found = re.match(r"(?:WIP on|On) (\S+):", subject)
    return f"refs/heads/{found[1]}" if found else ""


def _read_worktrees(site: GitPaths) -> dict[str, WorktreeState]:
    blocks = site.git("worktree", "list", "--porcelain", "-z").text.split("\0\0")[:-1]
    pointers = (folder / "gitdir" for folder in _entries(site.common_dir / "worktrees"))
    git_dirs = {link.parent: pointer.parent for pointer in pointers if (link := follow(pointer))}
    worktrees = {}
    for number, block in enumerate(blocks):
        facts = {name: value for name, _, value in (line.partition(" ") for line in block.split("\0"))}
        path = real(facts["worktree"])
        if git_dir := git_dirs.get(path) if number else site.common_dir:
            worktrees[str(git_dir)] = WorktreeState(path=str(path), ref=facts.get("branch"), commit=facts.get("HEAD"))
    return worktrees


def _read_index_flags(site: GitPaths, sparse: bool) -> dict[str, str] | None:
    done = site.git("ls-files", "-v", "-z", check=False)
    if not done.ok:
        return None
    # In a sparse checkout git sets and clears skip-worktree itself, and the patterns are watched instead.
    skipped = () if sparse else ("skip-worktree",)
    names = {"S": skipped, "s": ("assume-unchanged", *skipped)}
    flags = ((path, names.get(tag, ("assume-unchanged",))) for tag, path in _FLAGGED.findall("\0" + done.text))
    return {path: " ".join(held) for path, held in flags if held}


def _watched_files(site: GitPaths, hooks_dir: str) -> dict[str, list[Path]]:
    info = [*_walk(site.common_dir / "info"), *_walk(site.git_dir / "info")]
    # `core.hooksPath` can name any folder, so only what could be a hook is watched there.
    elsewhere = [path for path in _entries(Path(hooks_dir)) if "." not in path.name] if hooks_dir else []
    return {
        "hooks": [path for path in (*_walk(site.common_dir / "hooks"), *elsewhere) if path.suffix != ".sample"],
        "info": [path for path in info if not _WRITTEN_BY_GC.fullmatch(path.name)],
        "alternates": [site.common_dir / "objects" / "info" / name for name in ("alternates", "http-alternates")],
        "worktrees": [site.work_tree / ".git", site.git_dir / "commondir"],
    }


def _entries(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except OSError:
        return []


def _walk(folder: Path) -> Iterator[Path]:
    for path in _entries(folder):
        if path.is_symlink() or not path.is_dir():
            yield path
        elif path.name != "__pycache__":
            yield from _walk(path)


def _digests(paths: Iterable[Path], secret: str) -> dict[str, str]:
    return {str(path): _digest_of_file(path, secret) for path in paths if os.path.isfile(path) or os.path.islink(path)}


def _digest_of_file(path: Path, secret: str) -> str:
    link = os.readlink(path) if path.is_symlink() else ""
    try:
        return digest(secret, link, str(path.stat().st_mode & 0o111), path.read_bytes() if path.is_file() else b"")
    except OSError:
        return digest(secret, link, "unreadable")
