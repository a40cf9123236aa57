"""Finding the lines that a reference stands for at a commit."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple
from urllib.parse import unquote

from gitledger import lazy
from gitledger.api.names import PathResolver
from gitledger.errors import InputError
from gitledger.format.models import Attachment
from gitledger.format.paths import fold
from gitledger.git.commit_files import CommitFiles
from gitledger.impact.analysis import listed, not_understood
from gitledger.impact.graph import MAX_BYTES, matching, spans
from gitledger.system.textfile import decoded
from gitledger.text import printable, redact

with lazy.imports():
    from difflib import get_close_matches


# The sections of a Markdown or reStructuredText document.

SEPARATOR = " > "
_HASHED = re.compile(r" {0,3}(#{1,6})[ \t]+(\S.*)")
_UNDERLINE = re.compile(r" {0,3}(=+|-{2,}|~{3,}|\^{3,})[ \t]*")
_FENCE = re.compile(r"\s*(`{3,}(?=[^`]*$)|~{3,})(.*)")
_NO_TITLE = re.compile(r"\s*$| {4}|\s*([-*+>|]\s|\d+[.)]\s|#)")


class Section(NamedTuple):
    trail: tuple[str, ...]
    """Its heading, after those of the sections that it lies in."""
    first: int
    own_last: int
    """The last line before its first subsection."""
    last: int


def sections_of(lines: Sequence[str]) -> list[Section]:
    headings = list(_headings(lines))
    found: list[Section] = []
    above: list[tuple[int, str]] = []
    for index, (number, level, title) in enumerate(headings):
        above = [*(entry for entry in above if entry[0] < level), (level, title)]
        later = range(index + 1, len(headings))
        own_last = next((headings[at][0] - 1 for at in later), len(lines))
        last = next((headings[at][0] - 1 for at in later if headings[at][1] <= level), len(lines))
        while not lines[last - 1].strip():
            last -= 1
        found.append(Section(tuple(name for _, name in above), number, min(own_last, last), last))
    return found


def named(typed: str, sections: Sequence[Section]) -> list[Section]:
    """The sections that a heading can mean: as written, as a link's anchor, or as `Outer > Inner`."""
    wanted = re.sub(r"^#*\s*", "", typed.strip())
    for spelling in (str.strip, _anchor):
        for parts in ([wanted], wanted.split(SEPARATOR)):
            ending = [*map(spelling, parts)]
            found = [each for each in sections if [*map(spelling, each.trail[-len(ending) :])] == ending]
            if found and all(ending):
                return [each for each in found if len(each.trail) == len(ending)] or found
    return []


def name_of(section: Section, sections: Sequence[Section]) -> str:
    """The shortest name that means this section alone, if there is one."""
    names = [SEPARATOR.join(section.trail[start:]) for start in reversed(range(len(section.trail)))]
    return next((name for name in names if named(name, sections) == [section]), names[-1])


def _anchor(title: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", title).casefold()))


def _headings(lines: Sequence[str]) -> Iterator[tuple[int, int, str]]:
    has_front_matter = lines[:1] == ["---"] and "---" in lines[1:]
    fence, title = "", ""
    for index in range(lines.index("---", 1) + 1 if has_front_matter else 0, len(lines)):
        line, above, title = lines[index], title, ""
        marker = _FENCE.fullmatch(line)
        underline = _UNDERLINE.fullmatch(line)
        if fence:
            fence = "" if marker and marker[1].startswith(fence) and not marker[2].strip() else fence
        elif above and underline and (not marker or len(underline[1]) >= len(above)):
            yield index, "=-~^".index(underline[1][0]) + 1, above
        elif marker:
            fence = marker[1]
        elif hashed := _HASHED.fullmatch(line.rstrip()):
            bare = hashed[2].rstrip("#")
            yield index + 1, len(hashed[1]), bare.strip() if bare.endswith(" ") else hashed[2]
        elif not underline and not _NO_TITLE.match(line):
            title = line.strip()


# The lines that a reference stands for.

_RANGE_HINT = "attach a range of lines, as PATH:FROM-TO"


class Excerpt(NamedTuple):
    selector: str | None
    """The reference's selector, spelled as the source spells it."""
    lines: dict[int, str]
    """By line number."""

    @property
    def digest(self) -> str:
        return _digest(self.lines.values())


class Unreadable(InputError):
    """`path` is something that no context can show; `what` says what, as in "a directory"."""

    def __init__(self, code: str, path: str, what: str, hint: str) -> None:
        super().__init__(code, f"{path} is {what}", hint)
        self.path = path
        self.what = what


def is_memo(path: str) -> bool:
    return fold(path).startswith("memory/")


def lines_of(snapshot: CommitFiles, path: str) -> list[str]:
    """Every file that enters a context is read here, and so from the commit alone."""
    if is_memo(path):
        message = f"{path} holds memos, which enter no context until they are promoted"
        raise InputError("memo_not_promoted", message, "git polaris memo review")
    if link := next((link for link in snapshot.links if f"{path}/".startswith(f"{link}/")), None):
        what = f"{snapshot.links[link]}, which is never followed"
        raise Unreadable("not_a_file", link, what, "name a file of this repository by its real path")
    if path not in snapshot.files:
        if any(file.startswith(path.rstrip("/") + "/") for file in snapshot.files):
            raise Unreadable("not_a_file", path, "a directory", "name a file in it")
        hint = "check the name; a new file must first be merged, so that every machine can read it"
        raise Unreadable("no_such_file", path, "not on the base branch", hint)
    content = snapshot.read(path)
    if len(content) > MAX_BYTES or "\0" in (text := decoded(content)):
        raise Unreadable("not_text", path, "not a text file of up to 2 MB", "attach it by --url")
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


# Turning what was typed after `attach` into references that are pinned to a commit.

_RANGE = re.compile(r"(.+?)(?::|#(?=L))L?(\d{1,9})(?:\s*(?:[-–,:]|\.\.)\s*L?(\d{1,9}))?", re.IGNORECASE)
_SECTION = re.compile(r"(.*?\.\w+)#(.*)|([^#]+)#(.*)", re.DOTALL)
_URL = re.compile(r"https?://[^\s/?#]+\S*", re.IGNORECASE)
_MAX_URL = 390


def file_reference(typed: str, resolver: PathResolver, snapshot: CommitFiles) -> Attachment:
    """`PATH`, `PATH:FROM-TO` or `PATH::SYMBOL`."""
    typed = typed.strip()
    path, has_symbol, symbol = typed.partition("::")
    if typed in snapshot.files:
        reference = Attachment("file", typed)
    elif has_symbol:
        reference = Attachment("symbol", path, symbol)
    elif lines := _RANGE.fullmatch(typed):
        reference = Attachment("lines", lines[1], f"{int(lines[2])}-{int(lines[3] or lines[2])}")
    else:
        reference = Attachment("file", typed)
    try:
        return _pinned(reference, resolver, snapshot)
    except InputError as error:
        if error.code == "no_such_file" and reference.kind == "file" and re.search(r"\.\w+[:#]", typed):
            error.hint = "write PATH:FROM-TO or PATH::SYMBOL, or for a heading --section FILE#HEADING"
        raise


def section_reference(typed: str, resolver: PathResolver, snapshot: CommitFiles) -> Attachment:
    parts = _SECTION.fullmatch(typed.strip())
    if not parts:
        raise InputError("no_such_section", f"{typed!r} names no heading", "write --section 'FILE#HEADING'")
    return _pinned(Attachment("section", parts[1] or parts[3], unquote(parts[2] or parts[4] or "")), resolver, snapshot)


def url_reference(typed: str) -> Attachment:
    url = typed.strip()
    # The messages do not repeat the URL: it may hold a secret.
    if redact(url) != url:
        message = "the URL holds a password or a token, and the ledger would keep it for ever"
        raise InputError("bad_url", message, "attach it without the credential")
    if not _URL.fullmatch(url) or printable(url) != url or len(url) > _MAX_URL:
        message = f"a URL must start with http:// or https://, hold no spaces, and have at most {_MAX_URL} characters"
        raise InputError("bad_url", message, "for a file of this repository, use --file")
    return Attachment("url", url)


def _pinned(reference: Attachment, resolver: PathResolver, snapshot: CommitFiles) -> Attachment:
    reference = replace(reference, source=_as_committed(resolver.lock(reference.source), snapshot))
    excerpt = select(reference, lines_of(snapshot, reference.source))
    return replace(reference, selector=excerpt.selector, commit=snapshot.commit, digest=excerpt.digest)


def _as_committed(path: str, snapshot: CommitFiles) -> str:
    alike = [path] if path in snapshot.files else [file for file in snapshot.files if fold(file) == fold(path)]
    if len(alike) > 1:
        raise InputError("ambiguous_path", f"{path} could be {listed(alike, ' or ')}", "write it as git spells it")
    return alike[0] if alike else path
