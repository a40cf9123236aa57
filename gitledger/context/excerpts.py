"""Finding the lines that a reference stands for at a commit."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gitledger import lazy
from gitledger.context.sections import name_of, named, sections_of
from gitledger.errors import InputError
from gitledger.format.models import Attachment
from gitledger.format.paths import fold
from gitledger.git.commit_files import CommitFiles
from gitledger.impact.analysis import listed
from gitledger.impact.reading import MAX_BYTES, matching, spans
from gitledger.impact.scope import not_understood
from gitledger.system.textfile import decoded

with lazy.imports():
    from difflib import get_close_matches


_RANGE_HINT = "attach a range of lines, as PATH:FROM-TO"


class Excerpt(NamedTuple):
    selector: str | None
    """The reference's selector, spelled as the source spells it."""
    lines: dict[int, str]
    """By line number."""

    @property
    def digest(self) -> str:
        return _digest(self.lines.values())


def is_memo(path: str) -> bool:
    return fold(path).startswith("memory/")


def lines_of(snapshot: CommitFiles, path: str) -> list[str]:
    """Every file that enters a context is read here, and so from the commit alone."""
    if is_memo(path):
        message = f"{path} holds memos, which enter no context until they are promoted"
        raise InputError("memo_not_promoted", message, "git polaris memo review")
    if link := next((link for link in snapshot.links if f"{path}/".startswith(f"{link}/")), None):
        message = f"{link} is {snapshot.links[link]}, which is never followed"
        raise InputError("not_a_file", message, "name a file of this repository by its real path")
    if path not in snapshot.files:
        if any(file.startswith(path.rstrip("/") + "/") for file in snapshot.files):
            raise InputError("not_a_file", f"{path} is a directory", "name a file in it")
        hint = "check the name; a new file must first be merged, so that every machine can read it"
        raise InputError("no_such_file", f"{path} is not on the base branch", hint)
    content = snapshot.read(path)
    if len(content) > MAX_BYTES or "\0" in (text := decoded(content)):
        raise InputError("not_text", f"{path} is not a text file of up to 2 MB", "attach it by --url")
    return text.removesuffix("\n").split("\n") if text else []


def select(reference: Attachment, lines: list[str]) -> Excerpt:
    """Raises `InputError` when the reference means nothing in these lines, or more than one thing."""
    path, selector = reference.source, reference.selector or ""
    if reference.kind == "file":
        return _excerpt(None, lines, [(1, len(lines))])
    choose = {"lines": _range, "symbol": _symbol, "section": _section}[reference.kind]
    return choose(path, selector, lines)


def moved(reference: Attachment, lines: list[str]) -> Excerpt | None:
    """The very lines that were attached, where edits above them have left them."""
    first, last = _bounds(reference.selector or "")
    size = last - first + 1
    starts = sorted(range(len(lines) - size + 1) if first else (), key=lambda start: abs(start + 1 - first))
    opening = (reference.digest or "")[:4]
    for start in starts:
        if _hash(lines[start])[:4] == opening and _digest(lines[start : start + size]) == reference.digest:
            return _excerpt(f"{start + 1}-{start + size}", lines, [(start + 1, start + size)])
    return None


def _bounds(selector: str) -> tuple[int, int]:
    first, _, last = selector.partition("-")
    is_range = first.isdecimal() and last.isdecimal() and len(selector) < 20 and 1 <= int(first) <= int(last)
    return (int(first), int(last)) if is_range else (0, 0)


def _range(path: str, selector: str, lines: list[str]) -> Excerpt:
    first, last = _bounds(selector)
    if not first:
        raise InputError("bad_range", f"{selector} is no range of lines", "write FROM-TO, counting from 1: 10-40")
    if first > len(lines):
        raise InputError("bad_range", f"{path} ends at line {len(lines)}, before line {first}", _RANGE_HINT)
    last = min(last, len(lines))
    return _excerpt(f"{first}-{last}", lines, [(first, last)])


def _symbol(path: str, selector: str, lines: list[str]) -> Excerpt:
    found = spans(path, "\n".join(lines))
    if found is None:
        raise InputError("no_such_symbol", not_understood(path), _RANGE_HINT)
    names = matching(selector, [span.name for span in found])
    if len(names) > 1:
        message = f"{selector} is ambiguous in {path}: {listed(names)}"
        raise InputError("ambiguous_symbol", message, f"name one of them, as {path}::{names[0]}")
    if not names:
        hint = _nearest(selector, [span.name for span in found]) or _RANGE_HINT
        raise InputError("no_such_symbol", f"{path} defines no {selector or 'symbol without a name'}", hint)
    return _excerpt(names[0], lines, [(span.first, span.last) for span in found if span.name == names[0]])


def _section(path: str, selector: str, lines: list[str]) -> Excerpt:
    sections = sections_of(lines)
    found = named(selector, sections)
    if len(found) > 1:
        places = listed(f"{name_of(each, sections)} (line {each.first})" for each in found)
        message = f"the heading {selector} is ambiguous in {path}: {places}"
        raise InputError("ambiguous_section", message, f"name one of them, or {_RANGE_HINT}")
    if not found:
        hint = _nearest(selector, [each.trail[-1] for each in sections]) or _RANGE_HINT
        raise InputError("no_such_section", f"{path} has no heading {selector!r}", hint)
    return _excerpt(name_of(found[0], sections), lines, [(found[0].first, found[0].last)])


def _nearest(typed: str, names: list[str]) -> str:
    close = get_close_matches(typed, names, cutoff=0)
    return f"name one that it has, such as {listed(close)}" if close else ""


def _excerpt(selector: str | None, lines: list[str], ranges: Sequence[tuple[int, int]]) -> Excerpt:
    return Excerpt(selector, {at: lines[at - 1] for first, last in ranges for at in range(first, last + 1)})


def _digest(lines: Iterable[str]) -> str:
    """It opens with a hash of the first line alone, so that a search for moved lines seldom hashes the rest."""
    text = "\n".join(lines)
    return _hash(text.partition("\n")[0])[:4] + _hash(text)[:28]


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
