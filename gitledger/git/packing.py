"""Git's automatic housekeeping, which `git commit` and `git fetch` start, and our plumbing never would."""

import contextlib
import subprocess

from gitledger.git.command import git_environment
from gitledger.git.repository import Repository
from gitledger.system.process import on_path

_PATIENCE_SECONDS = 20


def pack_if_due(repository: Repository) -> None:
    """Git goes on in the background. Where it does not, we wait only so long: a lease may need renewing."""
    if repository.quarantine or not _may_be_due(repository) or not repository.config_truth("maintenance.auto", True):
        return
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        subprocess.Popen(
            [on_path("git"), *repository.location, "maintenance", "run", "--auto", "--quiet"],
            cwd=repository.root, env=git_environment(), start_new_session=True,
            stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
        ).wait(_PATIENCE_SECONDS)  # fmt: skip


def pack_between(repository: Repository, old: str, new: str) -> None:
    """Copy what `new` adds into one pack, as a fetch would. Git reads loose objects seven times more slowly."""
    target = str(repository.common_dir / "objects" / "pack" / "pack")
    revisions = f"{new}\n^{old}\n".encode()
    repository.run("pack-objects", "--revs", "--window=0", "--quiet", target, stdin=revisions, check=False)


def _may_be_due(repository: Repository) -> bool:
    """Git's own estimate, from one of the 256 folders of loose objects. It spares most commands a process."""
    most_loose, most_packs = _limit(repository, "gc.auto", 6700), _limit(repository, "gc.autopacklimit", 50)
    objects = repository.common_dir / "objects"
    loose, packs = (len(list(objects.glob(pattern))) for pattern in ("17/*", "pack/*.pack"))
    return most_loose > 0 and (256 * loose > most_loose or packs > most_packs > 0)


def _limit(repository: Repository, key: str, default: int) -> int:
    if repository.config(key) is None:
        return default
    with contextlib.suppress(ValueError):
        return int(repository.config(key) or "")
    # It has a unit, as in 10k.
    return int(repository.run("config", "--type=int", key, check=False).text or 0)
