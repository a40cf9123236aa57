"""A repository as seen from one of its worktrees: where it is, its config and its refs."""

import contextlib
import os
import subprocess
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from gitledger.errors import Failed, InputError
from gitledger.git.command import (
    LOCAL_TIMEOUT,
    REPOSITORY_VARIABLES,
    Cause,
    cause_of,
    complaint,
    git_environment,
    run_git,
)
from gitledger.system.process import Finished, on_path
from gitledger.text import argument

# A pre-receive hook sees the pushed objects only through these.
_QUARANTINE = ("GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_QUARANTINE_PATH")


def trusting(path: Path) -> str:
    return f"if you trust it: git config --global --add safe.directory {argument(path.as_posix())}"


class Repository:
    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        """Find the repository around `path`; without one, the one that git itself would use here."""
        self.cwd = Path(os.path.realpath(os.getcwd() if path is None else path))
        if not self.cwd.is_dir():
            raise InputError("not_a_repository", f"{self.cwd} is not a folder", "name a folder of a git repository")
        ambient = {} if path is not None else {n: v for n, v in os.environ.items() if n in REPOSITORY_VARIABLES}
        question = ["--git-dir", "--git-common-dir", "--show-object-format", "--show-toplevel"]
        done = run_git(["rev-parse", "--path-format=absolute", *question], cwd=self.cwd, env=ambient, check=False)
        answers = done.text.split("\n")
        if not done.ok and cause_of(done) is Cause.DUBIOUS_OWNERSHIP:
            root = next((each for each in (self.cwd, *self.cwd.parents) if (each / ".git").exists()), self.cwd)
            message = f"git does not trust the repository at {root}, which another user owns"
            raise InputError("not_a_repository", message, trusting(root))
        if len(answers) < 3:
            raise InputError(
                "not_a_repository",
                f"{self.cwd} is not in a git repository ({complaint(done)})",
                "change to a clone of your repository, or run git init",
            )
        if answers[0].startswith("--"):
            raise InputError("git_too_old", "this git is older than 2.39", "install git 2.39 or newer")
        self.git_dir = Path(answers[0])
        self.common_dir = Path(answers[1])
        self.object_format = answers[2]
        self.work_tree = Path(answers[3]) if done.ok else None
        """The root of this worktree; `None` in a bare repository."""
        self.quarantine = {name: ambient[name] for name in _QUARANTINE if name in ambient}
        self.offline = False
        """When set, no git that is started here can reach a remote, not even to fill a partial clone."""

    @property
    def environment(self) -> dict[str, str]:
        """The variables that every git started for this repository gets."""
        if self.offline:
            return {**self.quarantine, "GIT_ALLOW_PROTOCOL": "none", "GIT_NO_LAZY_FETCH": "1"}
        return self.quarantine

    def require_online(self, what: str) -> None:
        if self.offline:
            raise InputError("offline", f"this needs {what}", "run it without --offline")

    @property
    def home(self) -> Path:
        """Where git polaris keeps this clone's files. All worktrees share it."""
        return self.common_dir / "polaris"

    @property
    def root(self) -> Path:
        return self.work_tree or self.git_dir

    @property
    def location(self) -> list[str]:
        """The options that pin a git command to this worktree."""
        return [f"--git-dir={self.git_dir}", *([f"--work-tree={self.work_tree}"] if self.work_tree else [])]

    def run(
        self,
        *arguments: str,
        env: Mapping[str, str] | None = None,
        stdin: bytes = b"",
        timeout: float = LOCAL_TIMEOUT,
        check: bool = True,
    ) -> Finished:
        """Run git at the root of this worktree."""
        env = {**self.environment, **(env or {})}
        return run_git([*self.location, *arguments], cwd=self.root, env=env, stdin=stdin, timeout=timeout, check=check)

    @cached_property
    def _config(self) -> dict[str, list[str]]:
        values: dict[str, list[str]] = {}
        for entry in filter(None, self.run("config", "--list", "-z").text.split("\0")):
            key, has_value, value = entry.partition("\n")
            values.setdefault(key, []).append(value if has_value else "true")
        return values

    def config(self, key: str) -> str | None:
        """The value that git would use. Give the section and the name in lower case."""
        values = self.config_values(key)
        return values[-1] if values else None

    def config_values(self, key: str) -> list[str]:
        return self._config.get(key, [])

    def config_truth(self, key: str, default: bool = False) -> bool:
        value = self.config(key)
        return default if value is None else value.lower() not in ("false", "no", "off", "0", "")

    def config_keys(self) -> list[str]:
        return list(self._config)

    def set_config(self, key: str, value: str) -> None:
        self.run("config", "--local", "--", key, value)
        self.__dict__.pop("_config", None)

    def remotes(self) -> list[str]:
        return [key[7:-4] for key in self._config if key.startswith("remote.") and key.endswith(".url")]

    @property
    def is_partial(self) -> bool:
        return any(key.endswith(".promisor") or key == "extensions.partialclone" for key in self._config)

    def refs(self, *prefixes: str) -> dict[str, str]:
        lines = self.run("for-each-ref", "--format=%(refname) %(objectname)", *prefixes).text.split("\n")
        return {name: oid for name, _, oid in (line.partition(" ") for line in lines if line)}

    def update_refs(self, targets: Mapping[str, str | None]) -> None:
        """Point refs at objects in one transaction; `None` deletes."""
        lines = [f"update {ref} {oid}\n" if oid else f"delete {ref}\n" for ref, oid in targets.items()]
        self.run("update-ref", "--stdin", stdin="".join(lines).encode())

    def commit_of(self, revision: str) -> str | None:
        done = self.run("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}", check=False)
        return done.text if done.ok else None

    def tree_of(self, revision: str) -> str:
        return self.run("rev-parse", f"{revision}^{{tree}}").text

    def current_branch(self) -> str | None:
        done = self.run("symbolic-ref", "--quiet", "HEAD", check=False)
        return done.text.removeprefix("refs/heads/") if done.ok else None

    def checked_out_branches(self) -> set[str]:
        fields = self.run("worktree", "list", "--porcelain", "-z").text.split("\0")
        return {field.removeprefix("branch refs/heads/") for field in fields if field.startswith("branch ")}

    def shallow_commits(self) -> set[str]:
        """The commits whose parents a shallow clone lacks."""
        try:
            return set((self.common_dir / "shallow").read_text().split())
        except FileNotFoundError:
            return set()

    def author_environment(self, name: str) -> dict[str, str]:
        """Variables that let git commit when the user has no identity. One that they have is kept."""
        fallback = {"NAME": name, "EMAIL": "polaris@localhost"}
        return {
            f"GIT_{role}_{part}": value
            for role in ("AUTHOR", "COMMITTER")
            for part, value in fallback.items()
            if not self.config(f"user.{part.lower()}") and not os.environ.get(f"GIT_{role}_{part}")
        }


# Git's automatic housekeeping, which `git commit` and `git fetch` start, and our plumbing never would.

_PATIENCE_SECONDS = 20
_MOST_LOOSE = 6700


def pack_if_due(repository: Repository) -> None:
    """Git goes on in the background. Where it does not, we wait only so long: a lease may need renewing."""
    if repository.quarantine or not _may_be_due(repository) or not repository.config_truth("maintenance.auto", True):
        return
    # Each lost race leaves objects that nothing reaches. Git would keep them loose, and then stop packing for a day.
    wanted = {
        "maintenance.loose-objects.enabled": "true",
        "maintenance.loose-objects.auto": str(_limit(repository, "gc.auto", _MOST_LOOSE) // 2),
        "gc.cruftpacks": "true",
    }
    settings = [word for key in wanted if repository.config(key) is None for word in ("-c", f"{key}={wanted[key]}")]
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        subprocess.Popen(
            [on_path("git"), *repository.location, *settings, "maintenance", "run", "--auto", "--quiet"],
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
    most_loose = _limit(repository, "gc.auto", _MOST_LOOSE)
    most_packs = _limit(repository, "gc.autopacklimit", 50)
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


# Making a commit without a work tree, signed as `git commit` would sign it. `commit-tree` ignores that setting.

CANNOT_SIGN = "signing_failed"
_SIGNING_SECONDS = 120


def commit_tree(
    repository: Repository,
    tree: str,
    parents: Sequence[str],
    message: str,
    author: str,
    env: Mapping[str, str] | None = None,
) -> str:
    """`author` stands in for a user who has no identity."""
    arguments = ["commit-tree", *(word for parent in parents for word in ("-p", parent)), tree]
    env = {**repository.author_environment(author), **(env or {})}
    if not repository.config_truth("commit.gpgsign"):
        return repository.run(*arguments, stdin=os.fsencode(message), env=env).text
    done = repository.run(*arguments, "-S", stdin=os.fsencode(message), env=env, timeout=_SIGNING_SECONDS, check=False)
    if not done.ok:
        hint = (
            "nothing here can ask for a passphrase: unlock the key with ssh-add or gpg-agent, or mend user.signingKey"
        )
        raise Failed(CANNOT_SIGN, f"commit.gpgSign is set, and git cannot sign: {complaint(done)}", hint)
    return done.text


def signed_copy(repository: Repository, commit: str, parents: Sequence[str]) -> str:
    """The commit with these parents and our signature. One that has both already is itself."""
    headers = repository.run("cat-file", "commit", commit).text.partition("\n\n")[0]
    shown = "--format=%T%x00%P%x00%an%x00%ae%x00%ad%x00%B"
    fields = repository.run("rev-list", "--max-count=1", "--no-commit-header", "--date=raw", shown, commit, "--").text
    tree, old_parents, name, email, date, message = fields.split("\0", 5)
    if "\ngpgsig" in headers and old_parents.split() == list(parents):
        return commit
    env = {"GIT_AUTHOR_NAME": name, "GIT_AUTHOR_EMAIL": email, "GIT_AUTHOR_DATE": date}
    return commit_tree(repository, tree, parents, message, name, env)


def require_able_to_sign(repository: Repository) -> None:
    if repository.config_truth("commit.gpgsign"):
        commit_tree(repository, repository.run("mktree").text, [], "A trial of the signing key\n", "git polaris")
