"""Making a commit without a work tree, signed as `git commit` would sign it. `commit-tree` ignores that setting."""

from collections.abc import Sequence

from gitledger.errors import Failed
from gitledger.git.command import complaint
from gitledger.git.repository import Repository

CANNOT_SIGN = "signing_failed"
_SIGNING_SECONDS = 120


def commit_tree(repository: Repository, tree: str, parents: Sequence[str], message: str, author: str) -> str:
    """`author` stands in for a user who has no identity."""
    arguments = ["commit-tree", *(word for parent in parents for word in ("-p", parent)), tree]
    env = repository.author_environment(author)
    if not repository.config_truth("commit.gpgsign"):
        return repository.run(*arguments, stdin=message.encode(), env=env).text
    done = repository.run(*arguments, "-S", stdin=message.encode(), env=env, timeout=_SIGNING_SECONDS, check=False)
    if not done.ok:
        hint = (
            "nothing here can ask for a passphrase: unlock the key with ssh-add or gpg-agent, or mend user.signingKey"
        )
        raise Failed(CANNOT_SIGN, f"commit.gpgSign is set, and git cannot sign: {complaint(done)}", hint)
    return done.text


def require_able_to_sign(repository: Repository) -> None:
    if repository.config_truth("commit.gpgsign"):
        commit_tree(repository, repository.run("mktree").text, [], "A trial of the signing key\n", "git polaris")
