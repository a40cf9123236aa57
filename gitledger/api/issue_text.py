"""What a task takes from its issue's text: the paths that it names, and its later edits."""

import hashlib
import re
from collections.abc import Collection, Iterator
from urllib.parse import unquote

from gitledger.forge.interface import Issue
from gitledger.format import limits
from gitledger.format.events import Edit
from gitledger.format.extra import Extra
from gitledger.format.models import FINISHED, Task

_KEY = "issue_text"
_ADDED = "\n\nThe issue was edited, and now says:\n\n"
_MOST_PATHS = 50
_TEMPLATE_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_WORD = re.compile(r"`([^`\n]+)`|([^\s`\"'<>()\[\],;*|]+)")
_BLOB_URL = re.compile(r"https?://[^/]+/(?:[^/]+/)*?([^/]+/[^/]+)/(?:blob|src/branch|src/commit)/[^/]+/([^?#]+)")
_PLACE = re.compile(r"(?:::|#|:\d).*|[.:!?]+$")
_NEW_FILE = re.compile(r"[\w./-]+/[\w-][\w.-]*\.[A-Za-z]\w*")


def fingerprint(issue: Issue) -> Extra:
    """For the open map. It tells a later edit of the issue from a task that was given a text of its own."""
    return {_KEY: [_digest(issue.title), _digest(issue.body)]}


def is_followed(task: Task) -> bool:
    return _KEY in (task.extra or {})


def revision(task: Task, issue: Issue) -> Edit | None:
    """The edit that brings the task up to its issue. A text of the task's own is kept, and added to."""
    known, now = (task.extra or {}).get(_KEY), fingerprint(issue)
    if issue.fact.state != "open" or task.state in ("merged", *FINISHED):
        return None
    if not isinstance(known, list) or len(known) != 2 or known == now[_KEY]:
        return None
    title = issue.title if _digest(task.title) == known[0] else None
    is_too_long = len(task.description) + len(issue.body) + len(_ADDED) > limits.DESCRIPTION
    if is_too_long or _digest(issue.body) in (known[1], _digest(task.description), _digest("")):
        return Edit(title, extra=now)
    if _digest(task.description) == known[1] or not task.description.strip():
        return Edit(title, issue.body, extra=now)
    return Edit(title, task.description.rstrip() + _ADDED + issue.body, extra=now)


class PathFinder:
    def __init__(self, files: Collection[str], repo: str) -> None:
        self.repo = repo
        self.files = set(files)
        self.folders = {path[: slash.end()] for path in files for slash in re.finditer("/", path)}
        self.by_name: dict[str, list[str]] = {}
        for path in files:
            self.by_name.setdefault(path.rpartition("/")[2], []).append(path)

    def named_in(self, issue: Issue) -> list[str]:
        text = _TEMPLATE_COMMENT.sub(" ", f"{issue.title}\n{issue.body}")
        found = filter(None, map(self._meant_by, self._words(text)))
        return list(dict.fromkeys(found))[:_MOST_PATHS]

    def _words(self, text: str) -> Iterator[str]:
        for quoted, plain in _WORD.findall(text):
            link = _BLOB_URL.match(plain)
            if link and link[1].lower() == self.repo.lower():
                yield unquote(link[2])
            else:
                yield _PLACE.sub("", quoted or plain).replace("\\", "/").removeprefix("./")

    def _meant_by(self, word: str) -> str | None:
        """A plain word such as `docs` or `build` is prose, even where something has that name."""
        if "/" not in word:
            same_name = self.by_name.get(word, []) if "." in word else []
            if len(same_name) == 1:
                return same_name[0]
            return word if word in same_name else None
        if word in self.files:
            return word
        if (folder := word.rstrip("/") + "/") in self.folders:
            return folder
        is_new_file = _NEW_FILE.fullmatch(word) and word.rpartition("/")[0] + "/" in self.folders
        return word if is_new_file else None


def _digest(text: str) -> str:
    plain = "\n".join(text.strip().splitlines())
    return hashlib.sha256(plain.encode("utf-8", "backslashreplace")).hexdigest()[:16]
