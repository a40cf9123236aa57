"""Merging in a bare repository, by each of the three methods."""

from tests.support.world import git


class Conflict(Exception):
    pass


class CannotRebase(Conflict):
    pass


def land(remote, base, head, method, message="Land"):
    """Bring `head` into the branch `base`, and return the branch's new tip."""
    old = tip = git(remote, "rev-parse", base)
    merged = git(remote, "merge-tree", "--write-tree", old, head, check=False)
    if merged.returncode:
        raise Conflict
    if method == "rebase":
        index = {"GIT_INDEX_FILE": str(remote / "rebase.index")}
        for commit in git(remote, "rev-list", "--reverse", "--no-merges", head, f"^{old}").split():
            git(remote, "read-tree", tip, env=index)
            git(remote, "read-tree", "-i", "-m", "--aggressive", f"{commit}^", tip, commit, env=index)
            if git(remote, "ls-files", "--unmerged", env=index):
                raise CannotRebase
            tip = git(remote, "commit-tree", "-p", tip, "-m", f"Rebased {commit}", git(remote, "write-tree", env=index))
    else:
        parents = ["-p", old, *(["-p", head] if method == "merge" else [])]
        tip = git(remote, "commit-tree", *parents, "-m", message, merged.stdout.strip())
    git(remote, "update-ref", f"refs/heads/{base}", tip, old)
    return tip
