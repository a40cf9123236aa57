"""Making a checkout that a run has left safe for a person's own git, which is not confined.

Whatever could make git start a program, or write elsewhere, is renamed to `NAME~run`, in every repository there.
Objects, refs and the files of the work stay as they are.
"""

import contextlib
import os
import re
import stat
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from gitledger.checkout.own_git import Entry, as_config
from gitledger.git.command import run_git

_ASIDE = "~run"
_OBEYED = ("hooks", "config.worktree", "rebase-merge", "rebase-apply", "sequencer", "remotes", "branches")
"""An unfinished rebase has commands to run, and the last two name remotes."""
_OF_THE_FORMAT = (
    "core.repositoryformatversion", "core.filemode", "core.symlinks", "core.ignorecase", "core.precomposeunicode",
    "extensions.objectformat", "extensions.refstorage",
)  # fmt: skip
_NO_HOOKS = ("core.hookspath", os.devnull)
"""A person's own settings may name a folder of the work tree."""
_LEADS_OUT = re.compile(r"(?i)\0/|[\0/](\.\.|\.git)[\0/]")
"""In an index's list of names. Git would write such a file."""
_LONGEST_POINTER = 5000


def disarm(checkout: Path, settings: Sequence[Entry]) -> None:
    """No command may be running there. `settings` are for the outermost repository."""
    git_dirs, pointers = [], []
    for folder, entries in _walk(checkout):
        is_gits = ".git" in folder.relative_to(checkout).parts
        for entry in entries:
            if is_gits and not (entry.is_file(follow_symlinks=False) or entry.is_dir(follow_symlinks=False)):
                _set_aside(Path(entry))
        if os.path.islink(folder / ".git") or not os.path.isdir(folder / ".git"):
            pointers.append((folder / ".git", "gitdir: "))
        if is_gits and (folder.name == ".git" or _looks_like_a_repository(folder)):
            git_dirs.append(folder)
            pointers.append((folder / "commondir", ""))
            for name in _OBEYED:
                _set_aside(folder / name)
        elif _looks_like_a_repository(folder):
            # Git takes any such folder for a bare repository. It may be a test's data, so its files are not rewritten.
            _set_aside(folder / "HEAD")
    for path, prefix in pointers:
        if os.path.lexists(path) and not _leads_to(path, prefix, git_dirs):
            _set_aside(path)
    for folder in git_dirs:
        own = settings if folder == checkout / ".git" else ()
        replace_config(folder, [*own, _NO_HOOKS])
    for folder in git_dirs:
        if _LEADS_OUT.search("\0" + _ask_git("-c", "core.fsmonitor=false", f"--git-dir={folder}", "ls-files", "-z")):
            _set_aside(folder / "index")


def restore_files(checkout: Path) -> None:
    """Those of the work, before our own confined git reads it."""
    for folder, _ in _walk(checkout):
        if not os.path.lexists(folder / "HEAD"):
            _put_back(folder / "HEAD")


def restore_hooks(checkout: Path) -> None:
    """For a run that has yet to push its work, which they must see first."""
    git_dir = checkout / ".git"
    if not git_dir.is_symlink() and not os.path.lexists(git_dir / "hooks"):
        _put_back(git_dir / "hooks")
        _put_back(git_dir / "config")


def _walk(checkout: Path) -> Iterator[tuple[Path, list["os.DirEntry[str]"]]]:
    """Also into a folder that git could enter and we could not list. `os.walk` would fail on a very deep tree."""
    waiting = [checkout]
    while waiting:
        folder = waiting.pop()
        try:
            if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
                folder.chmod(stat.S_IRWXU)
            entries = list(os.scandir(folder))
        except OSError:
            continue
        yield folder, entries
        waiting += [Path(entry) for entry in entries if entry.is_dir(follow_symlinks=False)]


def _looks_like_a_repository(folder: Path) -> bool:
    def has(name: str) -> bool:
        return os.path.lexists(folder / name)

    return has("HEAD") and (has("commondir") or (has("objects") and has("refs")))


def _leads_to(pointer: Path, prefix: str, git_dirs: Collection[Path]) -> bool:
    """Whether it is a file that names one of them, just as git would write it."""
    with contextlib.suppress(OSError, ValueError):
        status = pointer.lstat()
        if stat.S_ISREG(status.st_mode) and status.st_nlink == 1 and status.st_size < _LONGEST_POINTER:
            named = os.fsdecode(pointer.read_bytes()).removeprefix(prefix).removesuffix("\n")
            target = os.path.normpath(pointer.parent / named)
            return Path(target) in git_dirs and named in (target, os.path.relpath(target, pointer.parent))
    return False


def replace_config(git_dir: Path, settings: Sequence[Entry]) -> None:
    """Of what it held, only the repository's format stays."""
    config = git_dir / "config"
    listed = _ask_git("config", "--no-includes", f"--file={config}", "--list", "-z")
    found = [(key, value) for key, _, value in (entry.partition("\n") for entry in listed.split("\0"))]
    wanted = as_config([*(entry for entry in found if entry[0] in _OF_THE_FORMAT), *settings])
    with contextlib.suppress(OSError):
        status = config.stat()
        if (status.st_size, status.st_nlink) == (len(wanted), 1) and config.read_bytes() == wanted:
            return
    _set_aside(config)
    with contextlib.suppress(OSError), open(config, "xb") as file:
        file.write(wanted)


def _ask_git(*arguments: str) -> str:
    return run_git(arguments, cwd=Path(os.path.abspath(os.sep)), check=False).text


def _set_aside(path: Path) -> None:
    if not os.path.lexists(path):
        return
    aside = f"{path}{_ASIDE}"
    if os.path.lexists(aside):
        aside += f"-{os.urandom(4).hex()}"
    try:
        path.rename(aside)
    except OSError:
        # Its name would be too long.
        with contextlib.suppress(OSError):
            path.unlink()


def _put_back(path: Path) -> None:
    with contextlib.suppress(OSError):
        os.rename(f"{path}{_ASIDE}", path)
