"""What the commands in one checkout may reach. Only the machine's owner widens it, in git config."""

import contextlib
import fnmatch
import os
import re
import stat
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from gitledger.errors import InputError, Refused
from gitledger.git.command import scrubbed_environment
from gitledger.git.repository import Repository
from gitledger.sandbox import confine
from gitledger.sandbox.rules import Rules

_KEYS = ("enabled", "read", "write", "env")
_SYSTEM = (
    "/bin", "/sbin", "/usr", "/lib", "/lib32", "/lib64", "/libx32", "/opt", "/proc", "/sys", "/nix", "/gnu",
    "/snap", "/run/systemd/resolve", "/run/resolvconf", "/run/NetworkManager", "/run/current-system",
    "/mnt/wsl/resolv.conf", "/var/lib/ca-certificates", "/var/cache/fontconfig", "/dev/random", "/dev/urandom",
    "/System/Library", "/System/Cryptexes", "/Library", "/Applications", "/private/var/db/timezone",
    "/private/var/db/dyld", "/private/var/select",
)  # fmt: skip
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx")
_SETTINGS = Path("/etc")
_RUNS_HOOKS = frozenset({"commit", "merge", "checkout", "submodule", "polaris-hook"})
"""Those of our git commands in which the user's hooks have real work to do."""


@dataclass(frozen=True)
class Access:
    """Grants. A path stands for all that is under it."""

    read: tuple[Path, ...] = ()
    write: tuple[Path, ...] = ()
    variables: tuple[str, ...] = ()
    """The names or globs of those of our variables that are passed on."""
    values: Mapping[str, str] = field(default_factory=dict)
    """Variables that are set."""

    def __or__(self, other: "Access") -> "Access":
        return Access(
            self.read + other.read,
            self.write + other.write,
            self.variables + other.variables,
            {**self.values, **other.values},
        )


NOTHING = Access()


def is_on(clone: Repository) -> bool:
    return clone.config_truth("polaris.sandbox.enabled", True)


def require_sandbox(clone: Repository) -> None:
    """Before any task is claimed. Raises for a mistaken setting too."""
    for key in clone.config_keys():
        if key.startswith("polaris.sandbox.") and key.rpartition(".")[2] not in _KEYS:
            hint = f"the keys under polaris.sandbox are {', '.join(_KEYS)}"
            raise InputError("bad_config", f"git config has the unknown key {key!r}", hint)
    if is_on(clone) and (why := confine.why_missing()):
        hint = "to let agents and checks run as you, with all your files: git config polaris.sandbox.enabled false"
        raise Refused("no_sandbox", f"agents and checks cannot be confined here: {why}", hint)


def granted_by_the_owner(clone: Repository) -> Access:
    """A relative path starts at the clone."""

    def paths(key: str) -> tuple[Path, ...]:
        values = filter(None, clone.config_values(f"polaris.sandbox.{key}"))
        return tuple(clone.root / os.path.expanduser(value) for value in values)

    return Access(paths("read"), paths("write"), tuple(clone.config_values("polaris.sandbox.env")))


def without(paths: Iterable[Path], hidden: Sequence[Path]) -> Iterator[Path]:
    """The paths, less the hidden ones inside them. The kernel can only allow, so their neighbours are named instead."""
    for path in map(_real, paths):
        if path in hidden:
            continue
        if not any(each.is_relative_to(path) for each in hidden):
            yield path
            continue
        with contextlib.suppress(OSError):
            yield from without([each for each in path.iterdir() if not each.is_symlink()], hidden)


class Walls:
    """`scratch` is a private folder, for a new home and for temporary files.

    `usual` is what the commands get without being asked for, and gives no way into the `hidden` folders. `given` is
    granted as it is.
    """

    def __init__(
        self, checkout: Path, scratch: Path, *, is_on: bool, usual: Access, given: Access, hidden: Sequence[Path]
    ) -> None:
        self.checkout = checkout
        self.is_on = is_on
        self.home = scratch / "home"
        self.tmp = scratch / "tmp"
        self.hidden = [_real(each) for each in hidden]
        """The clone first."""
        self.private = scratch / "private"
        """For what only some of the commands are granted."""
        self._hidden = [_real(each) for each in (*hidden, Path.home(), Path(tempfile.gettempdir()), checkout.parent)]
        read = tuple(without([*filter(Path.exists, map(Path, _SYSTEM)), *usual.read], self._hidden))
        read += _public_parts(_SETTINGS, *(each for each in self._hidden if each.is_relative_to(_real(_SETTINGS))))
        write = (*map(Path, _DEVICES), checkout, self.home, self.tmp, *usual.write)
        self.access = Access(read, write, usual.variables, usual.values) | given
        for folder in (self.home, self.tmp):
            folder.mkdir(exist_ok=True)

    def link_into_home(self) -> None:
        """So that a program finds a granted file where it looks for it. Do it before any command has run."""
        real_home = _real(Path.home())
        for path in sorted({*self.access.read, *self.access.write}):
            if real_home not in path.parents or not path.exists():
                continue
            link = self.home / path.relative_to(real_home)
            folders = [each for each in link.parents if self.home in each.parents]
            if not os.path.lexists(link) and not any(each.is_symlink() for each in folders):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(path)

    def rules(self, more: Access = NOTHING) -> Rules | None:
        if not self.is_on:
            return None
        access = self.access | more
        read, write = tuple(map(str, access.read)), tuple(map(str, access.write))
        return Rules(read, write, (str(_SETTINGS),), confine.can_have_own_mounts())

    def environment(self, more: Access = NOTHING) -> dict[str, str]:
        ours = scrubbed_environment()
        if not self.is_on:
            return ours
        access = self.access | more
        is_granted = _any_of(access.variables).match
        passed = {name: value for name, value in ours.items() if is_granted(name)}
        # Git dies of a system config that it may not read, and the checkout has a copy of what matters in it.
        ours = {"HOME": str(self.home), "TMPDIR": str(self.tmp), "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}
        return {**ours, **access.values, **passed, **more.values}

    def start(self, words: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
        """For the runner's own git in the checkout, which obeys whatever a command has written there."""
        rules = self._for_git
        if rules and not _RUNS_HOOKS.isdisjoint(words):
            rules = rules._replace(use="hooks")
        return confine.start(rules, words, **options)

    def clear_up(self, child: "subprocess.Popen[bytes]") -> None:
        if self.is_on:
            confine.clear_up(child)

    @cached_property
    def _for_git(self) -> Rules | None:
        if (rules := self.rules()) is None:
            return None
        # Plumbing stays in our session, so this would be the person's terminal.
        return rules._replace(write=tuple(each for each in rules.write if each != "/dev/tty"), use="plumbing")


@cache
def _public_parts(folder: Path, *hidden: Path) -> tuple[Path, ...]:
    """All but what we can read and other users cannot. For root, that is passwords and the machine's keys."""

    def parts(path: str) -> list[str]:
        with contextlib.suppress(OSError):
            mode = os.lstat(path).st_mode
            if path in names or (not mode & stat.S_IROTH and os.access(path, os.R_OK)):
                return []
            if stat.S_ISDIR(mode):
                inner = [entry.path for entry in os.scandir(path) if not entry.is_symlink()]
                if (public := [part for each in inner for part in parts(each)]) != inner:
                    return public
        return [path]

    names = set(map(str, hidden))
    return tuple(map(Path, parts(os.path.realpath(folder))))


@cache
def _any_of(globs: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, ("", *globs))))


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
