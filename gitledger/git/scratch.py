"""Trees and commits that no ref names, made without a checkout."""

import tempfile
from pathlib import Path

from gitledger.git import in_process
from gitledger.git.objects import commit_bytes
from gitledger.git.repository import Repository


def tree_with(repository: Repository, start: str, index_info: bytes) -> str:
    """The tree of `start`, changed by these rows for `git update-index -z --index-info`."""
    with tempfile.TemporaryDirectory(prefix="polaris-index-") as folder:
        env = {"GIT_INDEX_FILE": str(Path(folder, "index"))}
        plain = ("-c", "core.splitIndex=false", "-c", "index.sparse=false")
        repository.run(*plain, "read-tree", start, env=env)
        repository.run(*plain, "update-index", "-z", "--index-info", stdin=index_info, env=env)
        return repository.run(*plain, "write-tree", "--missing-ok", env=env).text


def scratch_commit_with(repository: Repository, commit: str, index_info: bytes) -> str:
    return scratch_commit(repository, tree_with(repository, commit, index_info), commit)


def scratch_commit(repository: Repository, tree: str, parent: str) -> str:
    """Both are ids. The same tree and parent always give the same commit."""
    content = commit_bytes(tree, (parent,), "polaris", "polaris@localhost", 1, "trial\n")
    if own := in_process.of(repository):
        return own.write("commit", content)
    return repository.run("hash-object", "-t", "commit", "-w", "--stdin", stdin=content).text
