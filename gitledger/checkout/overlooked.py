"""What is in a worktree and is not the agent's: what `setup` made, and files that are dirty from the checkout alone.

Git is told to overlook them, so they stay and are never staged. One that the agent changes becomes its work.
"""

import hashlib
import os
import re
import stat
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gitledger.git import history
from gitledger.git.repository import Repository
from gitledger.system.files import read_note, write_note

_MOST_NAMED = 100
"""A new folder with more files holds dependencies, and is overlooked as a whole. In others, a new file is work."""


class Overlooked:
    def __init__(self, repository: Repository) -> None:
        self._git, self._root = repository, repository.root
        self._note = repository.git_dir / "polaris/furnishings.json"
        self._exclude = repository.git_dir / "info/exclude"
        note = read_note(self._note)
        self._tracked: dict[str, str] = note.get("tracked", {})
        self._untracked: dict[str, str] = note.get("untracked", {})
        self._empty_folders: list[str] = note.get("empty_folders", [])

    def exclude(self, names: Iterable[str]) -> None:
        with open(self._exclude, "ab") as file:
            file.write(b"\n" + b"".join(map(_pattern, names)))

    def take_stock(self, is_held: Callable[[str], bool]) -> None:
        """Before the first turn. An untracked file can become work only if the task holds it."""
        self._overlook(self._modified("MDT"))
        names = []
        for name in self._list("ls-files", "--others", "--exclude-standard", "--directory"):
            names += self._contents(name) if name.endswith("/") else [name]
        self.exclude(names)
        self._untracked |= {name: self._look(name) for name in names if is_held(history.path_text(os.fsencode(name)))}
        self._save()

    def sort_out(self) -> None:
        """Before staging: show git what has changed since, and hide what differs from its commit by a filter only."""
        self._reveal([name for name, seen in (self._tracked | self._untracked).items() if self._look(name) != seen])
        if not (modified := self._modified("M")):
            return
        with tempfile.TemporaryDirectory(dir=self._git.git_dir) as fresh:
            self._feed(modified, "checkout-index", f"--prefix={Path(fresh).as_posix()}/")
            self._overlook([name for name in modified if _signature(Path(fresh, name)) == self._look(name)])

    def accept_changes(self) -> None:
        """After a check or a reviewer, whose changes are not the agent's either."""
        for name in self._empty_folders:
            with suppress(OSError):
                (self._root / name).mkdir(parents=True)
        for known in (self._tracked, self._untracked):
            known.update({name: self._look(name) for name in known})
        self._save()

    @contextmanager
    def giving_way(self, changing: Callable[[], Collection[str]]) -> Iterator[None]:
        """Git would refuse to replace such a file. Afterwards it is as the index has it."""
        self.sort_out()
        known = self._tracked.keys() | self._untracked.keys()
        names = sorted(known.intersection(map(history.path_on_disk, changing()))) if known else []
        self._reveal(names)
        for name in names:
            with suppress(OSError):
                (self._root / name).unlink()
        try:
            yield
        finally:
            self._feed(names, "checkout-index", "--quiet")

    def _contents(self, folder: str) -> list[str]:
        names = self._list("--literal-pathspecs", "ls-files", "--others", "--exclude-standard", under=folder)
        if len(names) > _MOST_NAMED:
            return [folder]
        for inner, folders, files in os.walk(self._root / folder):
            if not folders and not files and len(self._empty_folders) < _MOST_NAMED:
                self._empty_folders.append(os.path.relpath(inner, self._root))
        return names

    def _modified(self, kinds: str) -> list[str]:
        """Without the paths in conflict."""
        diff = ("-c", "diff.autoRefreshIndex=true", "diff", "--name-only", "--no-renames", "--ignore-submodules=all")
        return self._list(*diff, "-0", f"--diff-filter={kinds}")

    def _overlook(self, names: list[str]) -> None:
        self._tracked |= {name: self._look(name) for name in names}
        self._save()
        self._feed(names, "update-index", "--skip-worktree")

    def _reveal(self, names: list[str]) -> None:
        if not names:
            return
        self._feed([name for name in names if name in self._tracked], "update-index", "--no-skip-worktree")
        patterns, lines = set(map(_pattern, names)), self._exclude.read_bytes().splitlines(keepends=True)
        self._exclude.write_bytes(b"".join(line for line in lines if line not in patterns))
        for name in names:
            self._tracked.pop(name, None)
            self._untracked.pop(name, None)
        self._save()

    def _list(self, *arguments: str, under: str = ".") -> list[str]:
        listed = self._git.run(*arguments, "-z", "--", under).stdout
        return [os.fsdecode(name) for name in listed.split(b"\0") if name]

    def _feed(self, names: list[str], *arguments: str) -> None:
        if names:
            listed = b"".join(os.fsencode(name) + b"\0" for name in names)
            self._git.run(*arguments, "-z", "--stdin", stdin=listed, check=arguments[0] == "update-index")

    def _look(self, name: str) -> str:
        return _signature(self._root / name)

    def _save(self) -> None:
        note = {"tracked": self._tracked, "untracked": self._untracked, "empty_folders": self._empty_folders}
        if any(note.values()) or self._note.exists():
            write_note(self._note, note)


def _pattern(name: str) -> bytes:
    escaped = re.sub(r"[*?\[\\ ]", r"\\\g<0>", name)
    return os.fsencode("/" + re.sub(r"[\r\n]", "?", escaped) + "\n")


def _signature(path: Path) -> str:
    if path.is_symlink():
        return f"link {os.readlink(path)}"
    if not path.is_file():
        return "no file"
    with open(path, "rb") as file:
        return f"{path.stat().st_mode & stat.S_IXUSR} {hashlib.file_digest(file, 'sha256').hexdigest()}"
