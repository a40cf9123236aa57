"""Private copies of the arbiter's branches, with enough history to reason about."""

import contextlib
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gitledger.errors import Failed
from gitledger.git import history, submodules
from gitledger.git.remote import Remote, despite_stale_locks
from gitledger.system.filelock import locked

COPIES = "refs/polaris-seen/branches"
_ALL_HISTORY = "--depth=2147483646"


@dataclass
class _Fetch:
    """What the threads that wait for a clone's next fetch want, and then what it found."""

    names: set[str] = field(default_factory=set)
    tips: dict[str, str] | None = None


_next_fetch: dict[tuple[Path, str, bool], _Fetch] = {}
_joining = threading.Lock()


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
        tips = self._fetch_together([self.base, *branches], deepen)
        base = tips.get(f"{COPIES}/{self.base}")
        if base is None:
            message = f"{self.remote.label} has no branch {self.base}, which policy names as the base"
            raise Failed("base_missing", message, f"push {self.base}, or git polaris policy set base BRANCH")
        return base, {name: tip for name in branches if (tip := tips.get(f"{COPIES}/{name}"))}

    def _fetch_together(self, names: Sequence[str], deepen: bool) -> dict[str, str]:
        """One fetch serves all the threads that were waiting when it began."""
        key = (self.repository.common_dir, self.remote.name, deepen)
        with _joining:
            shared = _next_fetch.setdefault(key, _Fetch())
            shared.names.update(names)
        with self._lock():
            if shared.tips is None:
                with _joining:
                    if _next_fetch.get(key) is shared:
                        del _next_fetch[key]
                # With a `*`, a missing branch is no error.
                refspecs = [f"+refs/heads/{name}*:{COPIES}/{name}*" for name in sorted(shared.names)]
                options = [_ALL_HISTORY] if deepen else []
                despite_stale_locks(self.repository, COPIES, lambda: self.remote.fetch(refspecs, *options))
                shared.tips = self.repository.refs(*(f"{COPIES}/{name}" for name in shared.names))
            return shared.tips

    def drop_copies(self, *, but: Sequence[str]) -> None:
        """Of all branches but these, and those that a fetch of these would bring again."""
        wanted = tuple(f"{COPIES}/{name}" for name in but)
        with self._lock():
            if unwanted := [ref for ref in self.repository.refs(COPIES) if not ref.startswith(wanted)]:
                self.repository.update_refs(dict.fromkeys(unwanted))

    def _lock(self) -> contextlib.AbstractContextManager[object]:
        return locked(self.repository.home / "branches.lock", max(300, 5 * self.remote.timeout))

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
