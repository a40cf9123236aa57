"""Tasks, issues, risks, times and paths as people type them."""

import os
import re
import unicodedata
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from pathlib import Path, PurePosixPath

from gitledger.errors import InputError
from gitledger.format import limits, paths
from gitledger.format.models import RISKS, Risk, task_id
from gitledger.format.state import State
from gitledger.git.history import path_text, split_paths
from gitledger.git.repository import Repository
from gitledger.ledger.location import remote_name
from gitledger.text import shorten

_TASK = re.compile(r"task[-_ ]?([0-9]{1,9})")
_NUMBER = re.compile(r"#?([0-9]{1,9})")
_URL = re.compile(r"https?://[^/\s]+/(?:\S*/)?([^/\s]+/[^/\s]+)/(?:issues|pulls?)/([0-9]{1,9})(?:[/?#]\S*)?")


def tidy(typed: str | int) -> str:
    return unicodedata.normalize("NFKC", str(typed)).strip().lower()


def as_task_id(typed: str | int) -> str | None:
    found = _TASK.fullmatch(tidy(typed))
    return task_id(int(found[1])) if found else None


def as_number(typed: str | int, repo: str | None = None) -> int | None:
    """The number in `45`, `#45` or a URL. With `repo`, the URL must be that repository's."""
    if found := _NUMBER.fullmatch(tidy(typed)):
        return int(found[1])
    if found := _URL.fullmatch(tidy(typed)):
        if repo and found[1] != repo.lower():
            raise InputError(
                "bad_issue", f"that URL is of {found[1]}, and this ledger is for {repo}", f"use one of {repo}"
            )
        return int(found[2])
    return None


def number(typed: str | int, repo: str | None = None, what: str = "an issue") -> int:
    found = as_number(typed, repo)
    if not found:
        raise InputError("bad_issue", f"{shorten(str(typed))!r} is not {what}", "give 45, '#45' or its URL")
    return found


def refuse_ambiguous(state: State, typed: str | int) -> None:
    """A bare number stands for an issue, unless it is also the number of a different task."""
    bare = as_number(typed) if tidy(typed).isdigit() else None
    task = state.task_of_issue(bare) if bare else None
    if bare and task and task.id != task_id(bare) and state.find(task_id(bare)):
        message = f"{bare} could mean {task_id(bare)}, or issue #{bare}, which is {task.id}"
        raise InputError("ambiguous_task", message, f"write {task_id(bare)} or {task.id}")


def dependencies(state: State, typed: Sequence[str | int]) -> tuple[str, ...]:
    """Task ids, and issues as `#45`."""
    return tuple(_dependency(state, each) for each in ([typed] if isinstance(typed, str | int) else typed))


def _dependency(state: State, typed: str | int) -> str:
    refuse_ambiguous(state, typed)
    if task := as_task_id(typed):
        return task
    if issue := as_number(typed, state.policy.repo):
        return f"#{issue}"
    message = f"the dependency {shorten(str(typed))!r} is neither a task nor an issue"
    raise InputError("no_such_task", message, "give task-001, or '#45'")


def risk(typed: str) -> Risk:
    for known in RISKS:
        if known.lower() == tidy(typed):
            return known
    raise InputError("bad_risk", f"{shorten(typed)!r} is not a risk", f"give one of {', '.join(RISKS)}")


# The moment that `--since` names.

_UNITS = {
    spelling: seconds
    for seconds, spellings in {
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
        604800: "w week weeks",
    }.items()
    for spelling in spellings.split()
}
_PART = re.compile(r"([0-9]{1,12}(?:\.[0-9]+)?) *([a-z]+) *")


def since_moment(since: str, now: float) -> float:
    """`since` is an age, such as `1h30m`, or an ISO 8601 date or time. One that names no zone is local."""
    age = since.strip().lower().removesuffix("ago")
    parts = _PART.findall(age)
    if parts and not _PART.sub("", age) and all(unit in _UNITS for _, unit in parts):
        return max(0, now - sum(float(number) * _UNITS[unit] for number, unit in parts))
    try:
        return max(0, datetime.fromisoformat(since.strip().upper()).timestamp())
    except (ValueError, OverflowError, OSError):
        message = f"{shorten(since)!r} is neither an age nor a time"
        raise InputError("bad_since", message, "give --since 90m, 12h, 3d or 2026-01-31T18:00") from None


# Turning a path as it was typed into a lock, with what the work tree knows about it.

Paths = Sequence[str | os.PathLike[str]] | str | os.PathLike[str]


class Resolved(str):
    """A lock that was made from a typed path elsewhere: in a run's checkout, whose files are not this work tree's."""


class PathResolver:
    def __init__(self, repository: Repository, *, from_root: bool = False) -> None:
        """Relative paths start at the caller's directory; with `from_root`, as in a file of tasks, at the root."""
        self.root = Path(os.path.realpath(repository.root))
        inside = repository.work_tree and not from_root and repository.cwd.is_relative_to(self.root)
        self.folder = "/".join(repository.cwd.relative_to(self.root).parts) if inside else ""
        self._repository = repository
        self._listings: dict[Path, dict[str, str]] = {}

    def locks(self, typed: Paths) -> tuple[str, ...]:
        several = [typed] if isinstance(typed, str | os.PathLike) else typed
        limits.check_path_count(several)
        return paths.distinct(self.lock(os.fspath(each)) for each in several)

    def lock(self, typed: str) -> str:
        if isinstance(typed, Resolved):
            return paths.normalise(str(typed))
        if odd := self._oddly_named(typed):
            return odd
        text = typed if self._exists(typed) else typed.strip().strip("\ufeff")
        self._refuse_a_lookalike(text)
        text = text.replace("\\", "/")
        if text.startswith("~/"):
            text = os.path.expanduser(text).replace("\\", "/")
        if text.startswith(":/"):
            lock = paths.normalise(text[2:] or ".")
        elif re.match("/|[A-Za-z]:/", text) and "\0" not in text:
            lock = paths.normalise(self._relative(text, typed))
        else:
            lock = paths.normalise(text, self.folder)
        lock = self._as_on_disk(lock, typed) if self._repository.work_tree else lock
        return lock + "/" if self._is_absent_directory(lock) else lock

    def _oddly_named(self, typed: str) -> str | None:
        """The lock for what exists under a name that would otherwise be misread or refused."""
        has_backslash = "\\" in typed and os.sep == "/"
        is_not_utf8 = re.search("[\udc80-\udcff]", typed)
        if not (has_backslash or is_not_utf8 or typed.isspace()):
            return None
        file = self.root / self.folder / typed
        if not os.path.lexists(file):
            return None
        file = Path(os.path.normpath(Path(os.path.realpath(file.parent), file.name)))
        if not file.is_relative_to(self.root):
            raise paths.outside(typed)
        name = path_text(os.fsencode(file.relative_to(self.root).as_posix()))
        is_folder = file.is_dir() and not file.is_symlink()
        return paths.as_lock(name + "/" if is_folder else name)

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
            if index + 1 < len(names) and self._is_nested_worktree(place):
                return self._as_on_disk(paths.normalise("/".join(names[index + 1 :]) or "."), typed)
            if place.is_symlink() and index + 1 < len(names):
                target = Path(os.path.realpath(place))
                if not target.is_relative_to(self.root):
                    raise paths.outside(typed)
                if target != place:
                    rest = "/".join(names[index + 1 :]) or "."
                    return self._as_on_disk(paths.normalise(rest, target.relative_to(self.root).as_posix()), typed)
        return lock + "/" if place.is_dir() and not place.is_symlink() else lock

    def _is_nested_worktree(self, folder: Path) -> bool:
        """Agents often work in a linked worktree inside the checkout, and name its files by their full paths."""
        link = folder / ".git"
        return os.path.isfile(link) and b"/worktrees/" in link.read_bytes()

    def _is_absent_directory(self, lock: str) -> bool:
        """A sparse, bare or outdated clone lacks directories that the project has."""
        repository = self._repository
        if lock.endswith("/") or paths.is_glob(lock) or (repository.work_tree and os.path.lexists(self.root / lock)):
            return False
        is_whole = repository.work_tree and repository.config("core.sparsecheckout") != "true"
        return not (is_whole and PurePosixPath(lock).suffix) and paths.fold(lock) in self._tracked_directories

    @cached_property
    def _tracked_directories(self) -> set[str]:
        found: set[str] = set()
        for revision in ("HEAD", f"refs/remotes/{remote_name(self._repository)}/HEAD"):
            listing = self._repository.run("ls-tree", "-r", "-d", "--name-only", "-z", revision, check=False)
            found.update(map(paths.fold, split_paths(listing.stdout)))
        return found

    def _listing(self, folder: Path) -> dict[str, str]:
        if folder not in self._listings:
            try:
                self._listings[folder] = {paths.fold(name): name for name in os.listdir(folder)}
            except OSError:
                self._listings[folder] = {}
        return self._listings[folder]

    def _exists(self, text: str) -> bool:
        return bool(text) and os.path.lexists(self.root / self.folder / text.replace("\\", "/"))

    def _refuse_a_lookalike(self, text: str) -> None:
        """`a.py,b.py` and its kind would lock a file that will never exist, and leave the real ones free."""
        if len(text) > paths.MAX_PATH_LENGTH or self._exists(text):
            return
        listed, words = [part.strip() for part in text.split(",")], text.split()
        suffix = re.fullmatch(r"(.+?)(::.+|:\d+([-:]\d+)?|#L\d+.*)", text)
        if len(listed) > 1 and all(re.search(r"\.\w+$|/", part) or self._exists(part) for part in listed):
            problem, hint = "could be one path or several", "give each path by itself; for a comma in a name, write ?"
        elif len(words) > 1 and (all(map(self._exists, words)) or all(re.search(r"/.*\.\w+$", w) for w in words)):
            problem, hint = "could be one path or several", "give each path by itself; for a space in a name, write ?"
        elif re.search(r"\{[^{}]*,[^{}]*\}", text):
            problem, hint = "looks like a brace pattern, but braces are literal in a lock", "give each alternative"
        elif len(text) > 2 and text[0] == text[-1] and text[0] in "\"'`":
            problem, hint = "still has its quotes", "give the plain name; git prints it so with -z"
        elif suffix and self._exists(suffix[1]):
            problem, hint = "names a part of a file, but a lock is on the whole", f"give {suffix[1]}"
        else:
            return
        raise InputError("ambiguous_path", f"{text!r} {problem}", hint)
