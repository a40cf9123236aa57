"""The runner's own git work in a run's worktree. All of it is confined, and happens between guarded turns."""

import contextlib
import os
from collections.abc import Iterable, Sequence

from gitledger.checkout import own_git, transfer
from gitledger.checkout.overlooked import Overlooked
from gitledger.git import history, merges
from gitledger.git.command import run_git
from gitledger.git.repository import Repository
from gitledger.ledger.location import LedgerLocation
from gitledger.sandbox.walls import Walls

_MERGE = ("merge", "--quiet", "--no-verify-signatures", "--no-autostash", "--no-squash", "--no-rerere-autoupdate")
_STAGED = ("diff-index", "--cached", "--ignore-submodules=none")
_DIFF = (*_STAGED, "--patch", "--no-ext-diff", "--no-textconv")


class Worktree:
    def __init__(
        self, repository: Repository, walls: Walls, location: LedgerLocation, *, has_mirrors: bool = False
    ) -> None:
        self.repository = repository
        self.walls = walls
        self._location = location
        self._has_mirrors = has_mirrors
        self._sent: set[str] = set()
        self.path = repository.root
        self.overlooked = Overlooked(repository)

    @property
    def head(self) -> str:
        return self.repository.run("rev-parse", "HEAD").text

    @property
    def is_merging(self) -> bool:
        return (self.repository.git_dir / "MERGE_HEAD").exists()

    @property
    def has_staged_edits(self) -> bool:
        return not self.repository.run(*_STAGED, "--quiet", "HEAD", "--", check=False).ok

    @property
    def has_unstaged_edits(self) -> bool:
        return not self.repository.run("diff", "--quiet", "--no-ext-diff", "--ignore-submodules", check=False).ok

    @property
    def staged_tree(self) -> str:
        return self.repository.run("write-tree").text

    def stage(self) -> None:
        # Whatever could have held the index has been stopped, and one that was killed leaves its lock.
        (self.repository.git_dir / "index.lock").unlink(missing_ok=True)
        self.overlooked.sort_out()
        self.repository.run("add", "--all")

    def unstage(self) -> None:
        """So that `git restore` and `git diff` do what an agent expects. It would end a merge."""
        if not self.is_merging:
            self.repository.run("reset", "--quiet")

    def drop_unstaged(self) -> None:
        """What a check or a reviewer leaves behind is no part of the work. Ignored files stay."""
        self.repository.run("checkout", "--quiet", "--", ":/", check=False)
        self.repository.run("clean", "--quiet", "-d", "--force")
        self.overlooked.accept_changes()

    def making_room_for(self, commit: str) -> contextlib.AbstractContextManager[None]:
        """Round a step that brings in the commit's changes."""
        return self.overlooked.giving_way(lambda: history.paths_between(self.repository, self.fork(commit), commit))

    def fork(self, base: str) -> str:
        """The last commit of the base that the work here contains."""
        return self.repository.run("merge-base", base, "HEAD", *(["MERGE_HEAD"] if self.is_merging else [])).text

    def staged_since(self, commit: str) -> set[str]:
        options = ("--no-renames", "--name-only", "-z")
        return history.split_paths(self.repository.run(*_STAGED, *options, commit, "--").stdout)

    def diff(self, since: str) -> str:
        return self.repository.run(*_DIFF, "--find-renames", since, "--").stdout.decode("utf-8", "replace")

    def snapshot(self, parent: str) -> str:
        """A commit of what is staged, which moves no branch and runs no hook."""
        parents = ["-p", parent, *(["-p", "MERGE_HEAD"] if self.is_merging else [])]
        arguments = ("commit-tree", "--no-gpg-sign", *parents, "-m", "Work in progress", self.staged_tree)
        return self.repository.run(*arguments).text

    def restore(self, tree: str, merging: str | None) -> None:
        """Stage the tree in place of HEAD's. `merging` is the other side of a merge that was under way."""
        with self.overlooked.giving_way(lambda: history.paths_between(self.repository, self.head, tree)):
            self.repository.run("read-tree", "--reset", "-u", tree)
        if merging:
            (self.repository.git_dir / "MERGE_HEAD").write_bytes(f"{merging}\n".encode())

    def undo(self, paths: Iterable[str]) -> None:
        """Make the paths as HEAD has them."""
        names = b"".join(os.fsencode(history.path_on_disk(path)) + b"\0" for path in paths)
        options = ("--source=HEAD", "--staged", "--worktree", "--pathspec-from-file=-", "--pathspec-file-nul")
        self.repository.run("--literal-pathspecs", "restore", *options, stdin=names)

    def fast_forward(self, base: str) -> bool:
        """Possible while the branch has no commits, and the base has changed none of the edited files."""
        transfer.fetch_files(self._location, base)
        with self.making_room_for(base):
            has_moved = self.repository.run(*_MERGE, "--ff-only", base, check=False).ok
            own_git.require_plain(self.path)
        self._update_submodules(base)
        return has_moved

    def begin_merge(self, base: str, shared: Sequence[str]) -> list[str]:
        """Leaves the merge uncommitted, and returns the paths in conflict."""
        head = self.head
        self.send(head)
        transfer.fetch_files(self._location, base)
        merged = merges.merge_commits(self._location.repository, base, head, shared)
        with self.making_room_for(base):
            merges.begin_merge(self.repository, base, merged)
        self._update_submodules(base)
        return list(merged.conflicts)

    def _update_submodules(self, base: str) -> None:
        """A merge leaves them behind, and the next `stage` would then undo the base's move of them."""
        if (self.repository.git_dir / "modules").is_dir():
            if self._has_mirrors:
                transfer.mirror_submodules(self._location, base, refresh=False)
            run_git(["submodule", "update", "--quiet", "--checkout", "--recursive"], cwd=self.path, check=False)

    def send(self, commit: str) -> None:
        """Copy the commit into the clone."""
        if commit not in self._sent:
            transfer.send(self.repository, commit, self._location.repository)
            self._sent.add(commit)
