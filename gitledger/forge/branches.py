"""Private copies of the arbiter's branches, with enough history to reason about."""

import contextlib
from collections.abc import Sequence

from gitledger.errors import Failed
from gitledger.git import history, submodules
from gitledger.git.remote import Remote, despite_stale_locks
from gitledger.system.filelock import locked

COPIES = "refs/polaris-seen/branches"
_ALL_HISTORY = "--depth=2147483646"


class Branches:
    """The user's remote-tracking refs are left alone."""

    def __init__(self, remote: Remote, base: str) -> None:
        self.remote = remote
        self.repository = remote.repository
        self.base = base

    def fetch(self, branch: str | None = None, *, deepen: bool = False) -> tuple[str, str | None]:
        """The tips of the base and of the branch, which may not exist."""
        base, heads = self.fetch_all([branch] if branch else [], deepen=deepen)
        head = heads.get(branch or "")
        if head and not deepen and self.is_cut_short(base, head):
            return self.fetch(branch, deepen=True)
        return base, head

    def fetch_all(self, branches: Sequence[str], *, deepen: bool = False) -> tuple[str, dict[str, str]]:
        """The tips of the base, and of those branches that exist."""
        names = [self.base, *branches]
        # With a `*`, a missing branch is no error.
        refspecs = [f"+refs/heads/{name}*:{COPIES}/{name}*" for name in names]
        with locked(self.repository.home / "branches.lock", max(300, 5 * self.remote.timeout)):
            options = [_ALL_HISTORY] if deepen else []
            despite_stale_locks(self.repository, COPIES, lambda: self.remote.fetch(refspecs, *options))
            tips = self.repository.refs(*(f"{COPIES}/{name}" for name in names))
        base = tips.get(f"{COPIES}/{self.base}")
        if base is None:
            message = f"{self.remote.label} has no branch {self.base}, which policy names as the base"
            raise Failed("base_missing", message, f"push {self.base}, or git polaris policy set base BRANCH")
        return base, {name: tip for name in branches if (tip := tips.get(f"{COPIES}/{name}"))}

    def last_seen_base(self) -> str | None:
        names = (f"{COPIES}/{self.base}", f"refs/remotes/{self.remote.name}/{self.base}", f"refs/heads/{self.base}")
        return next(filter(None, map(self.repository.commit_of, names)), None)

    def require_published_submodules(self, head: str, *, gate: int) -> None:
        """A head that only a hosted forge has is fetched for this only if the base has submodules."""
        base = self.last_seen_base() or self.fetch()[0]
        is_here = self.repository.commit_of(head)
        if is_here or (self.repository.run("ls-tree", base, ".gitmodules").text and self.obtain(head)):
            submodules.require_published(self.remote, base, head, gate=gate)

    def is_cut_short(self, one: str, other: str) -> bool:
        """Whether a shallow clone's history ends between the two commits."""
        cut = self.repository.shallow_commits()
        if cut and not (self.repository.commit_of(one) and self.repository.commit_of(other)):
            return True
        return bool(cut) and not cut.isdisjoint(history.commits(self.repository, f"{one}...{other}"))

    def obtain(self, commit: str) -> bool:
        """Whether we have the commit, after asking for it by its id; a remote may hold what no branch does."""
        if not self.repository.commit_of(commit):
            with contextlib.suppress(Failed):
                self.remote.fetch([commit])
        return self.repository.commit_of(commit) is not None
