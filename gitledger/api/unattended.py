"""The policy that `init --unattended` sets."""

import posixpath
import re
from dataclasses import replace

from gitledger.format import paths
from gitledger.format.models import Risk
from gitledger.format.policy import STEERING_FILES, Policy
from gitledger.git import changelogs, history
from gitledger.git.commit_files import CommitFiles
from gitledger.git.repository import Repository

KEYS = ("approve_at", "auto_lock", "locks_in_review", "risk_floors", "shared_paths", "exempt_branches")
_SETTINGS = ".polaris.toml"
_SCRIPTS = (".sh", ".bash", ".ps1", ".bat", ".cmd", ".py", ".js", ".mjs", ".rb")
_CHANGELOG = re.compile(
    r"(docs?/)?(change-?log|changes|history|news|release[-_]?notes|releases)(\.\w+)?", re.IGNORECASE
)


def with_unattended(policy: Policy, logs: list[str], scripts: list[str]) -> Policy:
    """What the user had set stays: their own floors, shared paths and exempt branches."""
    floors: dict[str, Risk] = dict.fromkeys([*STEERING_FILES, *scripts], "HIGH")
    return replace(
        policy,
        approve_at="landing",
        auto_lock=True,
        locks_in_review="free",
        risk_floors=floors | policy.risk_floors,
        shared_paths=tuple(dict.fromkeys([*policy.shared_paths, *logs])),
        exempt_branches=tuple(dict.fromkeys([*policy.exempt_branches, "*"])),
    )


def changelogs_of(repository: Repository, commit: str) -> list[str]:
    listing = repository.run("ls-tree", "-r", "--full-tree", "--name-only", "-z", commit).stdout
    found = (name for name in history.split_paths(listing) if _CHANGELOG.fullmatch(name))
    return sorted(paths.as_lock(name) for name in found if changelogs.is_prose(name))


def scripts_of(repository: Repository, commit: str) -> list[str]:
    """The project's own scripts that the runner's settings name. Whoever changes one decides what passes."""
    tree = CommitFiles(repository, commit)
    if _SETTINGS not in tree.files:
        return []
    words = re.findall(r"[\w./-]+", tree.read(_SETTINGS).decode("utf-8", "replace"))
    named = {posixpath.normpath(word) for word in words} & tree.files.keys()
    return sorted(paths.as_lock(name) for name in named if name in tree.executables or name.endswith(_SCRIPTS))
