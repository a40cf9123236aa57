"""Giving a checkout a `.git` of its own, and the clone's untracked files that it needs.

Linked worktrees share one config, one set of hooks and one stash, so one agent's `git config core.bare true` would
damage the user's clone and every other run. This repository borrows the clone's objects and includes its config; what
an agent writes stays here.
"""

import contextlib
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from gitledger.git import lfs
from gitledger.git.command import run_git
from gitledger.git.repository import Repository
from gitledger.ledger.location import SEEN, LedgerLocation
from gitledger.sandbox import user_hooks

_SHAPES_A_COMMIT = (
    "user.", "author.", "committer.", "commit.", "gpg.", "filter.", "i18n.", "core.hookspath", "core.autocrlf",
    "core.eol", "core.attributesfile", "core.excludesfile",
)  # fmt: skip


def create(location: LedgerLocation, path: Path, branch: str, commit: str, author: str) -> Repository:
    """With `branch` at `commit`, and no file checked out."""
    clone, git_dir = location.repository, path / ".git"
    options = ("--quiet", "--template=", f"--object-format={clone.object_format}", f"--initial-branch={branch}")
    run_git(["init", *options, "--", str(path)], cwd=path.parent)
    (git_dir / "objects/info/alternates").write_bytes(os.fsencode((clone.common_dir / "objects").as_posix()) + b"\n")
    # With the clone's id, `git polaris` in here knows the run's claim as its own.
    (git_dir / "polaris").mkdir()
    (git_dir / "polaris/clone").write_text(location.clone)
    for name in ("hooks", "hooks.polaris"):
        _copy_hooks(clone.common_dir / name, git_dir / name)
    for keys in {clone.common_dir / "git-crypt", clone.git_dir / "git-crypt"}:
        if keys.is_dir():
            shutil.copytree(keys, git_dir / "git-crypt", dirs_exist_ok=True)
    (git_dir / "info").mkdir()
    for name in ("info/exclude", "info/attributes", "shallow", "polaris/launcher"):
        with contextlib.suppress(FileNotFoundError):
            shutil.copy(clone.common_dir / name, git_dir / name)
    (git_dir / "info/exclude").touch()
    # In this order, what `git init` wrote overrules a `core.bare` of the clone's. The clone's config can hold a token,
    # so it is included and not copied.
    included = _entry("include", "path", (clone.common_dir / "config").as_posix())
    own = b"".join(_entry(*each) for each in _config(location, author))
    (git_dir / "config").write_bytes(included + (git_dir / "config").read_bytes() + own)
    repository = Repository(path)
    repository.update_refs({**clone.refs("refs/tags/", location.known_ref), f"refs/heads/{branch}": commit})
    return repository


def show_base(location: LedgerLocation, repository: Repository, name: str, commit: str) -> None:
    """Put the base branch wherever an agent or a hook would look for it."""
    refs = [f"refs/heads/{name}", f"{SEEN}/branches/{name}"]
    refs += [f"refs/remotes/{each}/{name}" for each in location.repository.remotes() if each == location.remote_name]
    repository.update_refs(dict.fromkeys(refs, commit))


def copy_untracked(clone: Repository, root: Path, patterns: Sequence[str]) -> list[str]:
    """The hooks' own files, and those that `patterns` name. It replaces no file, and returns those that it made."""
    if clone.work_tree is None:
        return []
    hooks = _untracked(clone, [f":(literal){name}" for name in _hook_folders(clone)])
    wanted = _untracked(clone, [f":(glob){pattern}" for pattern in patterns])
    return [name for name in (*hooks, *wanted) if _copy(clone.root / name, root, name, name in hooks)]


def _copy_hooks(source: Path, target: Path) -> None:
    """A link is kept as a link to the same file, which a hook may use to find its neighbours."""
    target.mkdir()
    for hook in source.iterdir() if source.is_dir() else ():
        if hook.is_symlink():
            (target / hook.name).symlink_to(os.path.realpath(hook))
        elif hook.is_dir():
            shutil.copytree(hook, target / hook.name, ignore_dangling_symlinks=True)
        elif hook.suffix != ".sample":
            shutil.copy(hook, target)


def _config(location: LedgerLocation, author: str) -> list[tuple[str, str, str]]:
    clone = location.repository
    entries = [
        *_as_in_the_clone(clone),
        ("core", "sparseCheckout", "false"),
        ("polaris", "clone", clone.root.as_posix()),
        ("gc", "auto", "0"),
        ("maintenance", "auto", "false"),
        ("lfs", "storage", lfs.storage(clone).as_posix()),
        ("user", "name", clone.config("user.name") or author),
        ("user", "email", clone.config("user.email") or "polaris@localhost"),
    ]
    address = location.arbiter.url or location.remote_name
    if location.is_local:
        entries.append(("polaris", "remote", clone.common_dir.as_posix()))
    elif ":" not in address and not os.path.isabs(address):
        entries.append((f"url {_quoted((clone.root / address).resolve().as_posix())}", "insteadOf", address))
    return entries


def _as_in_the_clone(clone: Repository) -> list[tuple[str, str, str]]:
    """What an include would not bring: settings that depend on the clone's place, and paths that start from it."""
    values = {}
    if any(key.startswith("includeif.") or key == "extensions.worktreeconfig" for key in clone.config_keys()):
        values["commit.gpgsign"] = "false"
        values |= {key: str(clone.config(key)) for key in clone.config_keys() if key.startswith(_SHAPES_A_COMMIT)}
    for key in clone.config_keys():
        value = str(clone.config(key))
        is_program = key.startswith("gpg.") and key.endswith(".program") and "/" in value
        is_key = key == "user.signingkey" and clone.config("gpg.format") == "ssh"
        if (is_program or is_key) and os.path.isfile(clone.root / value):
            values[key] = (clone.root / value).as_posix()
    hooks = user_hooks.folder(clone)
    is_in_work_tree = hooks.is_relative_to(clone.root) and not hooks.is_relative_to(clone.common_dir)
    if hooks != clone.common_dir / "hooks" and (not is_in_work_tree or hooks.is_symlink()):
        values["core.hookspath"] = hooks.as_posix()
    return [(*_section_and_name(key), value) for key, value in values.items()]


def _section_and_name(key: str) -> tuple[str, str]:
    section, _, rest = key.partition(".")
    subsection, _, name = rest.rpartition(".")
    return f"{section} {_quoted(subsection)}" if subsection else section, name


def _entry(section: str, key: str, value: str) -> bytes:
    return os.fsencode(f"[{section}]\n\t{key} = {_quoted(value)}\n")


def _quoted(value: str) -> str:
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def _hook_folders(clone: Repository) -> list[str]:
    """Git looks for a relative `core.hooksPath` in each work tree, and husky keeps its part of it out of git."""
    folder = user_hooks.folder(clone)
    if clone.root not in folder.parents or folder.is_relative_to(clone.common_dir):
        return []
    if folder.name == "_" and folder.parent != clone.root:
        folder = folder.parent
    name = folder.relative_to(clone.root).as_posix()
    return [name, f"{name}.polaris"]


def _untracked(clone: Repository, pathspecs: list[str]) -> list[str]:
    listed = clone.run("ls-files", "--others", "-z", "--", *pathspecs).stdout if pathspecs else b""
    return [os.fsdecode(name).rstrip("/") for name in listed.split(b"\0") if name]


def _copy(source: Path, root: Path, name: str, is_hook: bool) -> bool:
    target = root / name
    # The branch can have a link, or a file, where the clone has a folder.
    is_blocked = any(each.is_symlink() or each.is_file() for each in target.parents if root in each.parents)
    if is_blocked or os.path.lexists(target):
        return False
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_symlink() and (is_hook or not source.is_file()):
        target.symlink_to(os.path.realpath(source))
    elif source.is_dir():
        shutil.copytree(source, target, symlinks=True)
    else:
        shutil.copy(source, target)
    return True
