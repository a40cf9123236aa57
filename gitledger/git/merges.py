"""Merging two commits, with one answer in every clone.

Git's own answer depends on the clone's config, and on the attributes of whatever is checked out. So the merge runs in
a scratch repository that has the clone's objects, the base commit's attributes, and nothing else.
"""

import os
import re
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

from gitledger.errors import Failed
from gitledger.format.paths import index_of
from gitledger.git import changelogs, history, in_process
from gitledger.git.command import complaint, run_git
from gitledger.git.objects import EMPTY_TREE, CatFile
from gitledger.git.repository import Repository
from gitledger.system.process import Finished

_MERGE_TREE = ("merge-tree", "--write-tree", "--no-messages", "-z")
_FORK, _BASE, _HEAD = b"1", b"2", b"3"
_REGULAR = (b"100644", b"100755")
# Git's union writes a line that two entries share only once, which tears them. Under a name that it does not know,
# it reports the conflict instead.
_OUR_UNION = b"polaris-union"
_NO_SETTINGS = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_COUNT": "0",
    "GIT_CONFIG_PARAMETERS": "",
    "GIT_ATTR_NOSYSTEM": "1",
}


class Version(NamedTuple):
    """One side of a file in conflict, as the index lists it."""

    mode: bytes
    oid: bytes
    stage: bytes
    path: bytes


class Merged(NamedTuple):
    tree: str
    """It has markers in the files that are in conflict."""
    conflicts: tuple[str, ...]
    joined: tuple[str, ...] = ()
    """The files in which both sides wrote at one place, and both were kept."""
    unmerged: tuple[Version, ...] = ()


_made: WeakKeyDictionary[in_process.InProcess, dict[tuple[str, ...], Merged]] = WeakKeyDictionary()
"""A landing weighs a merge, and then makes it."""


def merge_commits(repository: Repository, base: str, head: str, shared: Sequence[str] = ()) -> Merged:
    """Merge `head` into `base`, touching no work tree and no ref. `shared` is policy's `shared_paths`."""
    base, head = _commit(repository, base), _commit(repository, head)
    own = in_process.of(repository)
    if own is None or repository.shallow_commits():
        return _merge(repository, base, head, shared)
    if own.is_ancestor(base, head):
        return Merged(repository.tree_of(head), ())
    known = _made.setdefault(own, {})
    if (key := (base, head, *shared)) not in known:
        tree = own.plain_merge(base, head)
        known[key] = Merged(tree, ()) if tree else _merge(repository, base, head, shared)
    return known[key]


def _commit(repository: Repository, revision: str) -> str:
    """If there is none, git says why."""
    return repository.commit_of(revision) or repository.run("rev-parse", f"{revision}^{{commit}}").text


def _merge(repository: Repository, base: str, head: str, shared: Sequence[str]) -> Merged:
    with tempfile.TemporaryDirectory(prefix="polaris-merge-") as folder:
        scratch = _Scratch(repository, Path(folder), base, head)
        done = scratch.run(*_MERGE_TREE, "base", "branch", check=False)
        if repository.is_partial and not done.ok:
            # Only the clone itself can fetch the files that it lacks.
            repository.run(*_MERGE_TREE, base, head, check=False)
            done = scratch.run(*_MERGE_TREE, "base", "branch", check=False)
        tree, *rows = done.stdout.rstrip(b"\0").split(b"\0")
        if done.status not in (0, 1) or not tree:
            raise Failed("git_failed", f"git merge-tree failed: {complaint(done)}", "git polaris doctor")
        if not rows:
            return Merged(tree.decode(), () if done.ok else ("(a folder rename)",))
        versions = [Version(*re.split(rb"[ \t]", row, maxsplit=3)) for row in rows]
        return _join_entries(scratch, tree.decode(), versions, shared)


def begin_merge(repository: Repository, base: str, merged: Merged) -> None:
    """Leave the work tree as `git merge --no-commit base` would, with our answer."""
    repository.run("update-index", "-q", "--refresh", check=False)
    repository.run("read-tree", "-m", "-u", "HEAD", merged.tree)
    # To whoever resolves it here, "ours" is the branch.
    stage = {_FORK: _FORK, _BASE: _HEAD, _HEAD: _BASE}
    removed = [Version(b"0", each.oid, b"0", each.path) for each in merged.unmerged]
    sides = [each._replace(stage=stage[each.stage]) for each in merged.unmerged]
    repository.run("update-index", "-z", "--index-info", stdin=_index_info([*removed, *sides]))
    (repository.git_dir / "MERGE_MODE").write_bytes(b"no-ff")
    (repository.git_dir / "MERGE_HEAD").write_bytes(f"{repository.commit_of(base)}\n".encode())


def attribute_values(repository: Repository, commit: str, name: str, paths: Sequence[bytes]) -> dict[bytes, bytes]:
    """By path, as that commit's `.gitattributes` have it, whatever this clone has checked out or configured."""
    with tempfile.TemporaryDirectory(prefix="polaris-merge-") as folder:
        scratch = _Scratch(repository, Path(folder), commit, commit)
        listed = b"".join(path + b"\0" for path in paths)
        answers = scratch.run("check-attr", "--stdin", "-z", name, stdin=listed).stdout.split(b"\0")
    return dict(zip(answers[::3], answers[2::3], strict=False))


class _Scratch:
    def __init__(self, repository: Repository, folder: Path, base: str, head: str) -> None:
        self.repository = repository
        self.folder = folder
        self.work_tree = folder / "tree"
        self.work_tree.mkdir()
        (folder / "refs" / "heads").mkdir(parents=True)
        (folder / "HEAD").write_bytes(b"ref: refs/heads/unborn\n")
        (folder / "refs" / "heads" / "base").write_bytes(f"{base}\n".encode())
        (folder / "refs" / "heads" / "branch").write_bytes(f"{head}\n".encode())
        self._copy_attributes(base)

    def run(self, *arguments: str, stdin: bytes = b"", check: bool = True) -> Finished:
        clone = self.repository
        env = {
            **_NO_SETTINGS,
            "GIT_DIR": str(self.folder),
            "GIT_WORK_TREE": str(self.work_tree),
            "GIT_OBJECT_DIRECTORY": str(clone.common_dir / "objects"),
            "GIT_SHALLOW_FILE": str(clone.common_dir / "shallow"),
            **clone.environment,
        }
        permissions = f"core.sharedRepository={clone.config('core.sharedrepository') or 'umask'}"
        settings = ("-c", f"core.attributesFile={os.devnull}", "-c", permissions)
        return run_git([*settings, *arguments], cwd=self.work_tree, env=env, stdin=stdin, check=check)

    def _copy_attributes(self, commit: str) -> None:
        listing = self.repository.run(*history.DIFF_TREE, "-z", EMPTY_TREE, commit, "--", "*.gitattributes")
        fields = listing.stdout.split(b"\0")
        for row, name in zip(fields[::2], fields[1::2], strict=False):
            _, mode, _, oid, _ = row.split()
            file = Path(os.path.normpath(self.work_tree / os.fsdecode(name)))
            if mode in _REGULAR and file.name == ".gitattributes" and file.is_relative_to(self.work_tree):
                text = self.repository.run("cat-file", "blob", oid.decode()).stdout
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(re.sub(rb"(?<=\smerge=)union(?!\S)", _OUR_UNION, text))


def _join_entries(scratch: _Scratch, tree: str, versions: list[Version], shared: Sequence[str]) -> Merged:
    names = b"".join(path + b"\0" for path in {each.path for each in versions})
    answers = scratch.run("check-attr", "--stdin", "-z", "merge", stdin=names).stdout.split(b"\0")
    is_shared = index_of(shared).covers
    joined = []
    for path, driver in zip(answers[::3], answers[2::3], strict=False):
        name = history.path_text(path)
        is_union = driver == _OUR_UNION
        may_join = driver not in (b"unset", b"binary") and is_shared(name) and changelogs.is_prose(name)
        sides = {each.stage: each for each in versions if each.path == path}
        if (is_union or may_join) and (version := _join_file(scratch, sides, is_union)):
            joined.append(version)
    if joined:
        scratch.run("read-tree", tree)
        scratch.run("update-index", "-z", "--index-info", stdin=_index_info(joined))
        tree = scratch.run("write-tree", "--missing-ok").text
    settled = {each.path for each in joined}
    left = tuple(each for each in versions if each.path not in settled)
    return Merged(tree, _names(left), _names(joined), left)


def _join_file(scratch: _Scratch, sides: dict[bytes, Version], is_union: bool) -> Version | None:
    modes = {each.mode for each in sides.values()}
    if not {_BASE, _HEAD} <= sides.keys() or len(modes) > 1 or modes.isdisjoint(_REGULAR):
        return None
    with CatFile(scratch.repository) as git:
        texts = {stage: git.read(each.oid.decode()) for stage, each in sides.items()}
    files = []
    for stage in (_BASE, _FORK, _HEAD):
        files.append(scratch.folder / f"side-{stage.decode()}")
        files[-1].write_bytes(changelogs.with_last_line_ended(texts.get(stage, b"")))
    options = ("--stdout", "--diff3", f"--marker-size={changelogs.MARKER_SIZE}")
    marked = scratch.run("merge-file", *options, *map(str, files), check=False)
    # The status counts the conflicts, up to 127. A binary file gives an error.
    if not 0 <= marked.status <= 127:
        return None
    text = changelogs.join(marked.stdout, keep_rival_edits=is_union)
    if text is None:
        return None
    oid = scratch.run("hash-object", "-w", "--stdin", stdin=text).stdout.strip()
    return sides[_BASE]._replace(oid=oid, stage=b"0")


def _index_info(versions: Iterable[Version]) -> bytes:
    return b"".join(b"%s %s %s\t%s\0" % each for each in versions)


def _names(versions: Iterable[Version]) -> tuple[str, ...]:
    return tuple(sorted({history.path_text(each.path) for each in versions}))
