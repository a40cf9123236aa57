"""Git LFS uploads from the pre-push hook, which our pushes do not run. So we ask it ourselves, before the refs move."""

from collections.abc import Sequence
from pathlib import Path

from gitledger.errors import Failed
from gitledger.git.command import complaint
from gitledger.git.remote import NO_DIALOG, SELF, Remote, Update
from gitledger.git.repository import Repository
from gitledger.system.process import Finished

_UPLOAD_SECONDS = 6 * 3600
"""Files can be huge, and git-lfs itself gives up on a connection that stalls."""


def storage(repository: Repository) -> Path:
    return repository.common_dir / (repository.config("lfs.storage") or "lfs")


def _holds_files(ref: str) -> bool:
    """A branch, or a snapshot of unfinished work."""
    return ref.startswith("refs/heads/") or "/kept/" in ref


def upload(remote: Remote, updates: Sequence[Update]) -> None:
    """Send the large files that the branches' new commits point at."""
    repository = remote.repository
    commits = [each.new for each in updates if each.new and _holds_files(each.ref)]
    if not commits or remote.name == SELF or not any((storage(repository) / "objects").glob("??/??/*")):
        return
    repository.require_online("the remote")

    def lfs(*words: str) -> Finished:
        return repository.run(*words, remote.name, *commits, env=NO_DIALOG, timeout=_UPLOAD_SECONDS, check=False)

    done = lfs("lfs", "push")
    # For a remote that is a folder, git-lfs wants even the files that another clone has put there.
    if not done.ok and lfs("lfs", "fetch").ok:
        done = lfs("-c", "lfs.allowincompletepush=true", "lfs", "push")
    if not done.ok:
        message = f"cannot upload the Git LFS files to {remote.label}, so no branch was pushed: {complaint(done)}"
        raise Failed("lfs_upload_failed", message, "git lfs env shows whether it is installed, and where it uploads")
