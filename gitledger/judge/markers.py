"""Finding the markers of a conflict that nobody resolved.

A file that must hold markers, such as a test's data, needs a longer `conflict-marker-size` in the base's
`.gitattributes`. Git then writes longer markers there, and only those count.
"""

import codecs
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from gitledger.errors import Refused
from gitledger.git import history, in_process, merges
from gitledger.git.repository import Repository
from gitledger.text import count

_USUAL_SIZE = 7
_SIGNS = "<<<|>>>|[|]{3}"
"""Git and Python read it alike."""
_FILE_MODES = (b"100644", b"100755")
_BYTES_THAT_TELL_BINARY = 8000


class Marker(NamedTuple):
    path: str
    line: int

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"


class _Edit(NamedTuple):
    path: bytes
    old_blob: str | None
    new_blob: str


def find(repository: Repository, base: str, head: str) -> list[Marker]:
    """The markers that `head`, a commit or a tree, would bring to the base."""
    fork = history.merge_base(repository, base, head) or base
    edits = list(_edits_that_may_matter(repository, fork, head))
    if not edits:
        return []
    sizes = merges.attribute_values(repository, base, "conflict-marker-size", [edit.path for edit in edits])
    found = []
    with in_process.reading(repository) as git:
        for edit in edits:
            size = _size(sizes[edit.path])
            old_text = git.read(edit.old_blob) if edit.old_blob else b""
            there_before = Counter(line for _, line in _markers_in(old_text, size))
            for number, line in _markers_in(git.read(edit.new_blob), size):
                there_before[line] -= 1
                if there_before[line] < 0:
                    found.append(Marker(history.path_text(edit.path), number))
    return found


def require_none(repository: Repository, base: str, head: str) -> None:
    found = find(repository, base, head)
    if not found:
        return
    places = ", ".join(map(str, found[:10]))
    raise Refused(
        "conflict_markers",
        f"the change has {count(len(found), 'unresolved conflict marker')}: {places}",
        "resolve the conflict; if a file must hold markers, give it conflict-marker-size=32 in the base's"
        " .gitattributes",
        gate=7,
        details={"files": sorted({marker.path for marker in found})},
        rows=[[str(marker), "conflict marker"] for marker in found[:100]],
    )


def _edits_that_may_matter(repository: Repository, old: str, new: str) -> Iterator[_Edit]:
    """With `--text`, no attribute can hide a file. A renamed file is compared with what it was."""
    if _has_no_signs(repository, old, new):
        return
    options = ("-r", "-z", "--find-renames", "--text", "--no-textconv", "--diff-filter=d", f"-G{_SIGNS}")
    fields = iter(repository.run("diff-tree", *options, old, new).stdout.split(b"\0")[:-1])
    for row in fields:
        old_mode, new_mode, old_blob, new_blob, status = row.removeprefix(b":").split()
        path = next(fields)
        if status.startswith(b"R"):
            path = next(fields)
        if new_mode in _FILE_MODES:
            yield _Edit(path, old_blob.decode() if old_mode in _FILE_MODES else None, new_blob.decode())


def _has_no_signs(repository: Repository, old: str, new: str) -> bool:
    """Whether that can be told without starting git, as it can of most small changes."""
    own = None if repository.is_partial else in_process.of(repository)
    if own is None or (changes := own.changes(old, new)) is None:
        return False
    texts = (own.read(now[1]) for _, _, now in changes if now and now[0].encode() in _FILE_MODES)
    return not any(re.search(_SIGNS.encode(), text) for text in texts)


def _size(attribute: bytes) -> int:
    if re.fullmatch(rb"[1-9]\d{0,3}", attribute):
        return int(attribute)
    return _USUAL_SIZE


def _markers_in(text: bytes, size: int) -> list[tuple[int, bytes]]:
    """Git puts a label after a marker. One without is a heading's underline, unless it is part of a whole conflict."""
    if b"\0" in text[:_BYTES_THAT_TELL_BINARY]:
        return []
    # Git makes them longer by one for some renames, and by two for a conflict inside another.
    marker = re.compile(rb"([<|=>])\1{%d,%d}( .+)?" % (size - 1, size + 1))
    lines = (line.rstrip() for line in text.removeprefix(codecs.BOM_UTF8).split(b"\n"))
    matches = [(number, match) for number, line in enumerate(lines, 1) if (match := marker.fullmatch(line))]
    signs = b"".join(match[1] for _, match in matches)
    in_a_conflict = {place for whole in re.finditer(rb"<\|?=>", signs) for place in range(*whole.span())}
    return [
        (number, match[0])
        for place, (number, match) in enumerate(matches)
        if match[1] != b"=" and (match[2] or place in in_a_conflict)
    ]
