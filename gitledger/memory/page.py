"""One day's file. People edit it, so each top-level list item or paragraph is a memo, and the rest is left as it is."""

import hashlib
import re
import string
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Literal
from urllib.parse import quote, unquote

from gitledger.system.textfile import encoded_like, encoding_of

MemoState = Literal["undecided", "promoted", "archived"]

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_BULLET = re.compile(r"(?:[-*+]|[0-9]{1,9}[.)])(?:[ \t]|$)")
_STRUCTURE = re.compile(r"#{1,6}(?:[ \t]|$)|(?:-{3,}|([*_=])(?: *\1){2,}) *$|<!--.*--> *$|(?:<{7}|>{7}|\|{7})(?: |$)")
_FENCE = re.compile("`{3,}|~{3,}")
_LABEL = re.compile(r"<!-- memo((?: +\w+=\S*)+) *-->[ \t]*$")
_OPENING = re.compile(r"<(\\*)!-- memo")
_STATES: dict[str, MemoState] = {"promoted": "promoted", "archived": "archived"}


@dataclass(frozen=True)
class Memo:
    id: str
    text: str
    date: str
    time: str | None
    """`HH:MM` in UTC. A memo that was typed into the file has no time and no author."""
    by: str | None
    task: str | None
    state: MemoState
    promoted_to: str | None
    path: Path
    line: int


class Page:
    def __init__(self, path: Path, content: bytes) -> None:
        self.path = path
        self._content = content
        self._encoding = encoding_of(content)
        text = content.decode(self._encoding, "surrogateescape" if self._encoding == "utf-8" else "replace")
        self._is_unicode = not re.search("[\udc80-\udcff]", text)
        self._mark = "\ufeff" if text.startswith("\ufeff") else ""
        self._lines: list[str] = _LINE.findall(text[len(self._mark) :])
        self._bare = [line.rstrip("\r\n") for line in self._lines]
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._spans: dict[str, range] = {}
        self.memos = list(self._read())

    def addition(self, memo: Memo) -> bytes:
        """The bytes to append for a new memo."""
        first, *rest = _OPENING.sub(r"<\\\1!-- memo", memo.text).split("\n")
        lines = [f"- {first}", *(f"  {line}" if line else "" for line in rest), f"  {_label(memo)}", ""]
        if not self._lines:
            lines = [f"# {memo.date}", "", *lines]
        elif self._lines[-1] == self._bare[-1]:
            lines = ["", *lines]
        return encoded_like(self._content, self._newline.join(lines), self.path.name)

    def relabelled(self, memos: list[Memo]) -> bytes:
        """The whole file, with nothing changed but these memos' labels."""
        # Refuses a damaged UTF-16 file, whose bytes could not be written back.
        encoded_like(self._content, "", self.path.name)
        lines = list(self._lines)
        for memo in memos:
            span = self._spans[memo.id]
            label = _label(memo)
            if not self._is_unicode:
                label = quote(label, safe=string.punctuation + " ")
            index = next((index for index in span if _LABEL.search(self._bare[index])), None)
            if index is None:
                index = span[-1]
                changed = f"{self._bare[index]}{self._newline}  {label}"
            else:
                changed = _LABEL.sub("", self._bare[index]) + label
            lines[index] = changed + self._lines[index][len(self._bare[index]) :]
        return (self._mark + "".join(lines)).encode(self._encoding, "surrogateescape")

    def _read(self) -> Iterator[Memo]:
        for span in _blocks(self._bare):
            lines = [self._bare[index] for index in span]
            found = next(filter(None, map(_LABEL.search, lines)), None)
            label = {key: unquote(value) for key, value in re.findall(r"(\w+)=(\S*)", found[1] if found else "")}
            if text := _text(lines):
                name = next(each for each in self._names(label.get("id", ""), text) if each not in self._spans)
                self._spans[name] = span
                yield Memo(
                    name, text, self.path.stem, label.get("at"), label.get("by"), label.get("task"),
                    _STATES.get(label.get("state", "").lower(), "undecided"), label.get("to"), self.path, span[0] + 1,
                )  # fmt: skip

    def _names(self, labelled: str, text: str) -> Iterator[str]:
        """Reading writes nothing, so a memo with no id of its own gets one from its day and its words."""
        if re.fullmatch("[0-9a-f]{8}", labelled):
            yield labelled
        for number in count():
            yield hashlib.sha256(f"{self.path.stem} {number} {text}".encode()).hexdigest()[:8]


def _label(memo: Memo) -> str:
    state = None if memo.state == "undecided" else memo.state
    fields = {"id": memo.id, "at": memo.time, "by": memo.by, "task": memo.task, "state": state, "to": memo.promoted_to}
    return f"<!-- memo {' '.join(f'{key}={_quoted(value)}' for key, value in fields.items() if value)} -->"


def _quoted(value: str) -> str:
    return re.sub(r"[\s%<>\0-\x1f\ud800-\udfff]", lambda found: quote(found[0], errors="replace"), value)


def _text(lines: list[str]) -> str:
    first, *rest = (_LABEL.sub("", line).rstrip() if _LABEL.search(line) else line for line in lines)
    if bullet := _BULLET.match(first):
        first = first[bullet.end() :]
        rest = [re.sub(rf"^(?: {{1,{bullet.end()}}}|\t)", "", line) for line in rest]
    text = "\n".join([first, *rest]).strip()
    text = _OPENING.sub(lambda found: f"<{found[1][1:]}!-- memo", text)
    return re.sub("[\0\ud800-\udfff]", "\ufffd", text)


def _blocks(lines: list[str]) -> Iterator[range]:
    start = 0
    while start < len(lines):
        if not lines[start].strip() or _is_structure(lines[start]):
            start += 1
        else:
            end = _end_of_block(lines, start)
            yield range(start, end)
            start = end


def _is_structure(line: str) -> bool:
    """A heading, a rule, a comment or a merge conflict's marker."""
    return bool(_STRUCTURE.match(line)) and not _LABEL.search(line)


def _end_of_block(lines: list[str], start: int) -> int:
    end = index = _past(lines, start)
    while index < len(lines):
        line = lines[index]
        if not line.strip():
            index += 1
            continue
        is_closed = bool(_LABEL.search(lines[end - 1]))
        follows_on = not is_closed and (index == end or _FENCE.match(line) or _LABEL.match(line))
        if line[0] not in " \t" and (_BULLET.match(line) or _is_structure(line) or not follows_on):
            break
        end = index = _past(lines, index)
    return end


def _past(lines: list[str], index: int) -> int:
    """The next line, or the one after a code block. A fence that nobody closed must not swallow the later memos."""
    if fence := _FENCE.match(lines[index]):
        for later in range(index + 1, len(lines)):
            if _LABEL.search(lines[later]):
                break
            if lines[later].startswith(fence[0]):
                return later + 1
    return index + 1
