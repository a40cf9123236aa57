"""A worktree, addressed so that it can still be looked at when git no longer finds it."""

import os
import shlex
from pathlib import Path
from typing import NamedTuple

from gitledger.errors import InputError
from gitledger.git.command import run_git
from gitledger.git.repository import Repository
from gitledger.system.process import Finished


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
