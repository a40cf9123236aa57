"""The clone's untracked files that a worktree needs: its hooks' own, and those that the `copy` setting names."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from gitledger.git import user_hooks
from gitledger.git.repository import Repository
from gitledger.runner.worktree import Worktree


def bring(clone: Repository, worktree: Worktree, patterns: Sequence[str]) -> None:
    """A file that the branch has is never replaced, and no copy is ever committed."""
    if clone.work_tree is None:
        return
    hooks = _untracked(clone, [f":(literal){name}" for name in _hook_folders(clone)])
    wanted = _untracked(clone, [f":(glob){pattern}" for pattern in patterns])
    copied = [name for name in (*hooks, *wanted) if _copy(clone.root / name, worktree.path, name, name in hooks)]
    worktree.furnishings.exclude(copied)


def _hook_folders(clone: Repository) -> list[str]:
    """Git looks for a relative `core.hooksPath` in each work tree, and husky keeps its part of it out of git."""
    folder = user_hooks.folder(clone)
    if clone.root not in folder.parents or folder.is_relative_to(clone.common_dir):
        return []
    if folder.name == "_" and folder.parent != clone.root:
        folder = folder.parent
    name = folder.relative_to(clone.root).as_posix()
    return [name, f"{name}.polaris"]


def _untracked(clone: Repository, pathspecs: list[str]) -> list[str]:
    listed = clone.run("ls-files", "--others", "-z", "--", *pathspecs).stdout if pathspecs else b""
    return [os.fsdecode(name).rstrip("/") for name in listed.split(b"\0") if name]


def _copy(source: Path, root: Path, name: str, is_hook: bool) -> bool:
    target = root / name
    # The branch can have a link, or a file, where the clone has a folder.
    is_blocked = any(each.is_symlink() or each.is_file() for each in target.parents if root in each.parents)
    if is_blocked or os.path.lexists(target):
        return False
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_symlink() and (is_hook or not source.is_file()):
        target.symlink_to(os.path.realpath(source))
    elif source.is_dir():
        shutil.copytree(source, target, symlinks=True)
    else:
        shutil.copy(source, target)
    return True
