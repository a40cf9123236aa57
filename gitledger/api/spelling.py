"""Turning a path as it was typed into a lock, with what the work tree knows about it."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from gitledger.errors import InputError
from gitledger.git.repository import Repository
from gitledger.rules import limits, paths


class Speller:
    def __init__(self, repository: Repository, *, from_root: bool = False) -> None:
        """Relative paths start at the caller's directory; with `from_root`, as in a file of tasks, at the root."""
        self.root = Path(os.path.realpath(repository.root))
        inside = repository.work_tree and not from_root and repository.cwd.is_relative_to(self.root)
        self.folder = "/".join(repository.cwd.relative_to(self.root).parts) if inside else ""
        self._listings: dict[Path, dict[str, str]] = {}

    def locks(self, typed: Sequence[str]) -> tuple[str, ...]:
        typed = [typed] if isinstance(typed, str) else typed
        limits.check_path_count(typed)
        return paths.distinct(map(self.lock, typed))

    def lock(self, typed: str) -> str:
        text = typed.strip("\r\n\ufeff").replace("\\", "/")
        if text.startswith("~/"):
            text = os.path.expanduser(text).replace("\\", "/")
        if re.match("/|[A-Za-z]:/", text) and "\0" not in text:
            lock = paths.normalise(self._relative(text, typed))
        else:
            lock = paths.normalise(text, self.folder)
        self._refuse_a_list(text)
        return self._as_on_disk(lock, typed)

    def _relative(self, text: str, typed: str) -> str:
        """The part of an absolute path below the root, through whatever links lead to that root."""
        path = Path(os.path.normpath(text))
        for folder in reversed([path, *path.parents]) if path.is_absolute() else ():
            if os.path.exists(folder) and os.path.samefile(folder, self.root):
                return path.relative_to(folder).as_posix() + ("/" if text.endswith("/") else "")
        raise paths.outside(typed)

    def _as_on_disk(self, lock: str, typed: str) -> str:
        """Follow linked directories, so that one file has one name, and mark a directory with a slash."""
        names, place = lock.split("/"), self.root
        for index, name in enumerate(names):
            real = self._listing(place).get(paths.fold(name))
            if real is None:
                return lock
            place = place / (name if os.path.lexists(place / name) else real)
            if place.is_symlink() and index + 1 < len(names):
                target = Path(os.path.realpath(place))
                if not target.is_relative_to(self.root):
                    raise paths.outside(typed)
                if target != place:
                    rest = "/".join(names[index + 1 :]) or "."
                    return self._as_on_disk(paths.normalise(rest, target.relative_to(self.root).as_posix()), typed)
        return lock + "/" if place.is_dir() and not place.is_symlink() else lock

    def _listing(self, folder: Path) -> dict[str, str]:
        if folder not in self._listings:
            try:
                self._listings[folder] = {paths.fold(name): name for name in os.listdir(folder)}
            except OSError:
                self._listings[folder] = {}
        return self._listings[folder]

    def _refuse_a_list(self, text: str) -> None:
        """`a.py,b.py` would lock one file that will never exist, and leave both real ones free."""
        here = self.root / self.folder
        parts = [part.strip() for part in text.split(",")]
        are_paths = (re.search(r"\.\w+$|/", part) or (part and os.path.lexists(here / part)) for part in parts)
        if len(parts) > 1 and not os.path.lexists(here / text) and all(are_paths):
            message = f"{text!r} could be one path or several"
            raise InputError("ambiguous_path", message, "give each path by itself; for a comma in a name, write ?")
        if re.search(r"\{[^{}]*,[^{}]*\}", text) and not os.path.lexists(here / text):
            message = f"{text!r} looks like a brace pattern, but braces are literal in a lock"
            raise InputError("ambiguous_path", message, "give each alternative by itself")
