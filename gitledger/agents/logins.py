"""What a coding agent gets in the sandbox, and no other command does: its settings, its login and its variables.

Its real folder holds hooks and servers that later run unconfined. So it works in a private folder, which lasts as long
as the checkout, and has a copy of its settings and its sessions. Nothing there is carried back.
"""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gitledger import masking
from gitledger.agents.tokens import Loan
from gitledger.leaks import values
from gitledger.sandbox.walls import Access, Walls
from gitledger.system.files import write_atomically


@dataclass(frozen=True)
class Folder:
    """One of an agent's folders."""

    variable: str
    """It moves the folder."""
    default: str
    """The variable's value when it is not set, from the home folder."""
    settings: Sequence[str] = ()
    """Globs. A file is copied, and a folder can be read."""
    inner: str = ""
    """The folder's name, where the variable names its parent."""
    in_the_home: Sequence[str] = ()
    """Settings that are in the home folder itself, unless the variable is set."""
    login: str | None = None
    """A JSON file."""
    refreshed: Sequence[str] = ()
    """The login's fields that a refresh changes."""
    login_variable: str | None = None
    """It moves the login alone. Without one, the agent must write its login through a link."""

    @property
    def real(self) -> Path:
        return _place(self.variable, Path.home() / self.default) / self.inner

    def real_settings(self) -> list[Path]:
        found = [path for glob in self.settings for path in self.real.glob(glob)]
        if not os.environ.get(self.variable):
            found += [Path.home() / name for name in self.in_the_home]
        return list(filter(Path.exists, found))


@dataclass(frozen=True)
class Needs:
    folders: Sequence[Folder]
    variables: Sequence[str]
    """The names or globs of its keys, and of what chooses its service."""
    key_setting: str | None = None
    """A pattern for where the user's settings name one more variable as a provider's key."""
    values: Mapping[str, str] = field(default_factory=dict)
    """`{tmp}` is the temporary folder."""


@contextlib.contextmanager
def provided(needs: Needs, walls: Walls, name: str) -> Iterator[Access]:
    """For one turn. Turns of one `name` have the same private folder, so a session can be resumed."""
    private = walls.private / name
    is_new = not private.exists()
    private.mkdir(parents=True, exist_ok=True)
    named = list(_named_keys(needs))
    _keep_secret(named)
    given = {key: value.format(tmp=walls.tmp) for key, value in needs.values.items()}
    access = Access(write=(private,), variables=(*needs.variables, *named), values=given)
    with contextlib.ExitStack() as stack:
        for folder in needs.folders:
            _link_into_home(folder, walls)
            if folder.real in walls.access.write:
                # The owner has granted this very folder, so it is used as it is.
                access |= Access(variables=(folder.variable,))
                continue
            ours = private / folder.variable.lower()
            settings = folder.real_settings()
            loan = _loan(folder)
            if is_new:
                _fill(ours / folder.inner, settings, None if folder.login_variable else loan)
            access |= Access(read=tuple(filter(Path.is_dir, settings)), values={folder.variable: str(ours)})
            if loan and loan.is_needed:
                stack.enter_context(loan.lent())
                moved = {folder.login_variable: str(loan.copy.parent)} if folder.login_variable else {}
                access |= Access(write=(loan.writable,), values=moved)
        yield access


def _place(variable: str | None, default: Path) -> Path:
    given = os.environ.get(variable) if variable else None
    return Path(given).expanduser().absolute() if given else default


def _loan(folder: Folder) -> Loan | None:
    if folder.login is None:
        return None
    return Loan(_place(folder.login_variable, folder.real) / folder.login, folder.refreshed)


def _fill(private: Path, settings: Sequence[Path], loan: Loan | None) -> None:
    """Only before the first turn: afterwards any name there may be the agent's link."""
    private.mkdir(parents=True)
    for path in settings:
        if path.is_dir():
            (private / path.name).symlink_to(path)
        elif path.is_file():
            write_atomically(private / path.name, path.read_bytes(), mode=0o700)
    if loan:
        (private / loan.copy.name).symlink_to(loan.copy)


def _link_into_home(folder: Folder, walls: Walls) -> None:
    """Settings name scripts such as `~/.claude/hooks/guard.sh`. The link grants nothing."""
    if folder.real.parent == Path.home() and folder.real.exists():
        with contextlib.suppress(OSError):
            (walls.home / folder.real.name).symlink_to(folder.real)


def _named_keys(needs: Needs) -> Iterator[str]:
    """Only in the user's own files: a repository must not be able to ask for a variable."""
    if needs.key_setting is None:
        return
    for folder in needs.folders:
        for path in filter(Path.is_file, folder.real_settings()):
            if path.suffix != ".md":
                yield from re.findall(needs.key_setting, path.read_text("utf-8", "replace"), re.MULTILINE)


def _keep_secret(names: Sequence[str]) -> None:
    """The presets' own keys need none of this: `leaks.sources` knows a key by the form of its name."""
    for name in names:
        masking.remember(dict.fromkeys(values.in_value("key", os.environ.get(name, "")), f"the value of {name}"))
