"""Keeping both of two entries that were added at one place of a changelog."""

import re
from itertools import takewhile

MARKER_SIZE = 61
"""Longer than any marker that a file quotes."""

_CONFLICT = re.compile(
    rb"^<{%d} [^\n]*\n(.*?)^\|{%d} [^\n]*\n(.*?)^={%d}\r?\n(.*?)^>{%d} [^\n]*\n" % ((MARKER_SIZE,) * 4),
    re.MULTILINE | re.DOTALL,
)
_PROSE = re.compile(
    r".*\.(md|mdx|markdown|rst|adoc|asciidoc|org|rdoc|textile)"
    r"|(?!.*(requirements|constraints|cmakelists|lock)).*\.txt"
    r"|(.*/)?(change-?log|changes|history|news|release[-_]?notes|releases|authors|contributors|thanks)",
    re.IGNORECASE,
)
_HEADING = re.compile(rb"^(#+ |=+ \S|[-=~^]{3,}\r?$)", re.MULTILINE)
_ITEM = re.compile(rb"[-*+][ \t]")


def is_prose(path: str) -> bool:
    """Whether only people read it. In a file that a program reads, two good additions can make a bad whole."""
    return bool(_PROSE.fullmatch(path))


def with_last_line_ended(text: bytes) -> bytes:
    """Otherwise adding a line at the end would count as an edit of the last one."""
    if not text or text.endswith(b"\n"):
        return text
    return text + (b"\r\n" if b"\r\n" in text else b"\n")


def join(marked: bytes, *, keep_rival_edits: bool) -> bytes | None:
    """Resolve the output of `git merge-file --diff3`. `None` if the sides did more than add at one place."""
    if not keep_rival_edits and any(old.strip() for _, old, _ in _CONFLICT.findall(marked)):
        return None
    return _CONFLICT.sub(lambda conflict: _both(conflict[1], conflict[3]), marked)


def _both(first: bytes, second: bytes) -> bytes:
    if b"\n" + second in b"\n" + first:
        return first
    if second.startswith(first):
        return second
    heading = _common_heading(first, second)
    ours = first.removeprefix(heading)
    theirs = second.removeprefix(heading)
    if heading and _HEADING.match(ours) and _HEADING.match(theirs):
        return first + theirs
    if heading and _ITEM.match(ours) and _ITEM.match(theirs) and not _HEADING.search(ours):
        # One list, with no gap in it.
        return re.sub(rb"(?<=\n)(\r?\n)+\Z", b"", first) + theirs
    return first + second


def _common_heading(first: bytes, second: bytes) -> bytes:
    """The lines that both begin with, above their first item, if there is a heading among them."""
    pairs = zip(first.splitlines(keepends=True), second.splitlines(keepends=True), strict=False)
    alike = takewhile(lambda pair: pair[0] == pair[1] and not _ITEM.match(pair[0]), pairs)
    common = b"".join(line for line, _ in alike)
    return common if _HEADING.search(common) else b""
