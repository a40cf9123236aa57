"""Giving a checkout a `.git` of its own, and the clone's untracked files that it needs.

Linked worktrees share one config, one set of hooks and one stash, so one agent's `git config core.bare true` would
damage the user's clone and every other run. This repository borrows the clone's objects; what an agent writes stays
here. In the sandbox it gets a copy of those settings that shape a commit, and none that could hold a credential.
"""

import contextlib
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from gitledger.checkout.transfer import Submodule, mirrors_folder
from gitledger.git import lfs
from gitledger.git.command import run_git
from gitledger.git.remote import without_credentials
from gitledger.git.repository import Repository
from gitledger.guard import Change, Verdict
from gitledger.ledger.location import SEEN, LedgerLocation
from gitledger.sandbox import user_hooks
from gitledger.sandbox.walls import Walls
from gitledger.sandbox.walls import is_on as walls_are_on
from gitledger.system.sharing import make_folder

_COPIED_SETTINGS = (
    "user.name", "user.email", "user.useconfigonly", "author.", "committer.", "commit.cleanup", "trailer.", "i18n.",
    "filter.", "diff.", "merge.", "init.defaultbranch", "protocol.", "pack.", "lfs.fetchinclude", "lfs.fetchexclude",
    "core.autocrlf", "core.eol", "core.safecrlf", "core.whitespace", "core.commentchar", "core.longpaths",
    "core.fsync", "core.sharedrepository", "hook.", "hooks.", "secrets.", "polaris.node",
)  # fmt: skip
"""`hooks.` and `secrets.` are where hooks, git-secrets among them, keep their own."""
_REPEATED_SETTINGS = ("hook.", "hooks.", "secrets.", "url.")
_USERS_FILES = {"core.excludesfile": "ignore", "core.attributesfile": "attributes"}
_INCLUDE = b"[include]"

Entry = tuple[str, str]


def create(location: LedgerLocation, walls: Walls, branch: str, commit: str, settings: Sequence[Entry]) -> Repository:
    """With `branch` at `commit`, and no file checked out."""
    clone, git_dir = location.repository, walls.checkout / ".git"
    options = ("--quiet", "--template=", f"--object-format={clone.object_format}", f"--initial-branch={branch}")
    init = ["init", *options, "--", str(walls.checkout)]
    run_git(init, cwd=walls.checkout.parent, env={"GIT_DEFAULT_REF_FORMAT": "files"})
    alternates = b"".join(os.fsencode(folder.as_posix()) + b"\n" for folder in _object_folders(clone))
    (git_dir / "objects/info/alternates").write_bytes(alternates)
    # With the clone's id, our hooks in here know the run's claim as its own.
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
    # The clone's config can hold a token, so it is never copied whole. What `git init` wrote overrules its `core.bare`.
    included = [] if walls.is_on else [("include.path", (clone.common_dir / "config").as_posix())]
    own = [*_copied_settings(clone), *_own_settings(location), *settings]
    (git_dir / "config").write_bytes(as_config(included) + (git_dir / "config").read_bytes() + as_config(own))
    if walls.is_on:
        # For the other repositories that a command makes, such as submodules and those of tests.
        (walls.home / ".gitconfig").write_bytes(as_config([*_copied_settings(clone), *settings]))
    # `git update-ref` would write a file for each of thousands of tags.
    packed = clone.run("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags/", location.known_ref).stdout
    (git_dir / "packed-refs").write_bytes(b"# pack-refs with: sorted \n" + packed)
    repository = Repository(walls.checkout)
    repository.update_refs({f"refs/heads/{branch}": commit})
    return repository


def identity(clone: Repository, author: str) -> list[Entry]:
    """`author` stands in for a user who has none."""
    return [
        ("user.name", clone.config("user.name") or author),
        ("user.email", clone.config("user.email") or "polaris@localhost"),
    ]


def was_made_unconfined(checkout: Path) -> bool:
    """With the sandbox off, or by a release that had none. Its config includes the clone's, which the sandbox hides."""
    with open(checkout / ".git/config", "rb") as config:
        return config.read(len(_INCLUDE)) == _INCLUDE


def settings_in_the_sandbox(location: LedgerLocation) -> list[Entry]:
    clone = location.repository
    return [*_copied_settings(clone), *_own_settings(location), *identity(clone, "git polaris")]


def settings_after_a_run(location: LedgerLocation) -> list[Entry]:
    """With no hook, since a hook would run the checkout's code."""
    entries = settings_in_the_sandbox(location)
    return [(key, value) for key, value in entries if not key.lower().startswith(("hook.", "core.hookspath"))]


def submodule_settings(submodules: Sequence[Submodule]) -> list[Entry]:
    """With these, `git submodule update --init` clones from the mirrors."""
    entries = [("protocol.file.allow", "always")] if submodules else []
    for each in submodules:
        entries.append((f"url.{each.mirror.as_posix()}.insteadOf", each.url))
        if each.depth == 1 and ":" not in each.url:
            # Git looks into a folder before it rewrites its address.
            entries.append((f"submodule.{each.name}.url", each.mirror.as_posix()))
    return entries


def readable(clone: Repository) -> list[Path]:
    """What git in a checkout reads outside it."""
    paths = [*_object_folders(clone), lfs.storage(clone) / "objects", mirrors_folder(clone)]
    paths += _users_files(clone).values()
    paths += _alternates_of(clone.common_dir / "objects")
    hooks = user_hooks.folder(clone)
    if not _is_in_the_work_tree(clone, hooks):
        paths += [hooks, Path(f"{hooks}.polaris")]
    for hook in (*hooks.glob("*"), *Path(f"{hooks}.polaris").glob("*")):
        if hook.is_symlink():
            # It may use the scripts that lie beside its target.
            target = hook.resolve()
            paths.append(target.parent if clone.root in target.parent.parents else target)
    return paths


def require_plain(checkout: Path) -> None:
    """After foreign code has run. The runner writes some files in `.git` itself, and must not be led elsewhere."""
    git_dir = checkout / ".git"
    if odd := next(_odd_entries(git_dir), None):
        what = f"{odd.relative_to(checkout).as_posix()} is not what git would have made there"
        raise Verdict((Change("repository", what, None, "look at that worktree by hand"),)).refusal()


def _odd_entries(git_dir: Path) -> Iterator[Path]:
    if git_dir.is_symlink() or git_dir.is_file():
        yield git_dir
    if os.path.lexists(git_dir / "commondir"):
        yield git_dir / "commondir"
    for folder, folders, files in os.walk(git_dir):
        for path in (Path(folder, name) for name in (*folders, *files)):
            if path.name != "hooks" and (path.is_symlink() or not (path.is_file() or path.is_dir())):
                yield path
        if Path(folder) == git_dir:
            folders[:] = [name for name in folders if name in ("info", "polaris")]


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


def _object_folders(clone: Repository) -> list[Path]:
    """Git LFS borrows from a folder `lfs` beside each. For a store of the user's choice, we make such a pair."""
    folders = [clone.common_dir / "objects"]
    if lfs.storage(clone) != clone.common_dir / "lfs":
        folders.append(clone.home / "lfs-store/objects")
        make_folder(folders[-1])
        with contextlib.suppress(OSError):
            folders[-1].with_name("lfs").symlink_to(lfs.storage(clone))
    return folders


def _alternates_of(objects: Path) -> list[Path]:
    """For a clone that itself borrows objects."""
    with contextlib.suppress(FileNotFoundError):
        lines = os.fsdecode((objects / "info/alternates").read_bytes()).splitlines()
        return [objects / line for line in lines if line and not line.startswith("#")]
    return []


def _users_files(clone: Repository) -> dict[str, Path]:
    """The user's global ignore and attributes files, which git would look for in the new home."""
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git")
    return {
        key: clone.root / os.path.expanduser(clone.config(key) or folder / name) for key, name in _USERS_FILES.items()
    }


def _copied_settings(clone: Repository) -> list[Entry]:
    keys = [key for key in clone.config_keys() if key.startswith(_COPIED_SETTINGS)]
    entries = [(key, value) for key in keys for value in clone.config_values(key)]
    return entries + [(key, path.as_posix()) for key, path in _users_files(clone).items()]


def _own_settings(location: LedgerLocation) -> list[Entry]:
    clone = location.repository
    entries = [
        ("core.sparseCheckout", "false"),
        ("core.fsmonitor", "false"),
        ("commit.gpgSign", "false"),
        ("polaris.ref", location.ref),
        ("gc.auto", "0"),
        ("maintenance.auto", "false"),
    ]
    if given := clone.config("core.hookspath"):
        hooks = user_hooks.folder(clone)
        entries.append(("core.hooksPath", given if _is_in_the_work_tree(clone, hooks) else hooks.as_posix()))
    address = location.arbiter.url or location.remote_name
    if location.is_local:
        entries.append(("polaris.remote", clone.common_dir.as_posix()))
        return entries
    entries.append(("polaris.remote", without_credentials(location.remote_name)))
    if ":" not in address and not os.path.isabs(address):
        whole = (clone.root / address).resolve().as_posix()
        entries.append((f"url.{whole}.insteadOf", address))
    if location.arbiter.url and walls_are_on(clone):
        entries.append((f"remote.{location.remote_name}.url", without_credentials(address)))
    return entries


def _is_in_the_work_tree(clone: Repository, hooks: Path) -> bool:
    """Then each checkout has hooks of its own at that place."""
    is_relative = not os.path.isabs(os.path.expanduser(clone.config("core.hookspath") or ""))
    is_inside = hooks.is_relative_to(clone.root) and not hooks.is_relative_to(clone.common_dir)
    return is_relative and is_inside and not hooks.is_symlink()


def as_config(entries: Sequence[Entry]) -> bytes:
    """Of a key that has one value, only the last entry is written: `git config KEY VALUE` refuses to replace two."""
    repeated = [(key, value) for key, value in entries if key.startswith(_REPEATED_SETTINGS)]
    single = {key: value for key, value in entries if not key.startswith(_REPEATED_SETTINGS)}
    text = ""
    for key, value in (*single.items(), *repeated):
        section, _, rest = key.partition(".")
        subsection, _, name = rest.rpartition(".")
        if subsection:
            section += f" {_quoted(subsection)}"
        text += f"[{section}]\n\t{name} = {_quoted(value)}\n"
    return os.fsencode(text)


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
