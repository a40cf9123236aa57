"""The sections of a Markdown or reStructuredText document."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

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
