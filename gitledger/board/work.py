"""A task's work as the page shows it: its holds, and its diff by file."""

import ast
import re
from typing import Any

from gitledger.api.polaris import Polaris
from gitledger.errors import PolarisError
from gitledger.format.models import Hold
from gitledger.text import printable

CHARACTERS = 5_000_000
"""Of one diff. Past that, its largest files are only named."""
_USERS_NAMED = 5
_DEFINITIONS_NAMED = 20
# No line of a file can pass for these, since git begins each with a sign or a space.
_FILE = re.compile(r"^diff --git ", re.MULTILINE)
_HUNK = re.compile(r"^@@ ", re.MULTILINE)


def work_of(polaris: Polaris, task: str, characters: int = CHARACTERS) -> dict[str, Any]:
    """All from one reading, so that the digest names exactly these holds and these lines."""
    try:
        diff = polaris.diff(task)
    except PolarisError as error:
        return {"trouble": printable(error.message)}
    used = [change for change in diff.impact.changes if change.direct][:_DEFINITIONS_NAMED]
    return {
        "digest": diff.digest,
        "head": diff.impact.head,
        "holds": list(map(hold_of, diff.holds)),
        "used": [
            {
                "name": printable(str(change)),
                "direct": change.direct,
                "users": list(map(printable, change.users[:_USERS_NAMED])),
            }
            for change in used
        ],
        "files": files_in(diff.patch, characters),
    }


def hold_of(hold: Hold) -> dict[str, str | None]:
    return {name: value and _line(value) for name, value in vars(hold).items()}


def files_in(patch: str, characters: int = CHARACTERS) -> list[dict[str, Any]]:
    """A file that is left out has `None` for its `text`. The small come first, so that padding hides none of them."""
    sections = _FILE.split(patch)[1:]
    fitting = set()
    for place in sorted(range(len(sections)), key=lambda place: len(sections[place])):
        characters -= len(sections[place])
        if characters >= 0:
            fitting.add(place)
    return [_file(section, place in fitting) for place, section in enumerate(sections)]


def _file(section: str, fits: bool) -> dict[str, Any]:
    first_hunk = _HUNK.search(section)
    start = first_hunk.start() if first_hunk else len(section)
    names, *header = section[:start].rstrip("\n").split("\n")
    hunks = section[start:].removesuffix("\n")
    return {
        "path": printable(_path(names, header)),
        "facts": [printable(line) for line in header if not line.startswith(("index ", "--- ", "+++ ", "rename to "))],
        "added": hunks.count("\n+"),
        "removed": hunks.count("\n-"),
        "is_binary": "\0" in hunks,
        "text": "\n".join(map(_line, hunks.split("\n"))) if fits else None,
    }


def _path(names: str, header: list[str]) -> str:
    """`names` is `a/PATH b/PATH`. Only a rename makes the two differ."""
    for line in header:
        if line.startswith("rename to "):
            return _unquoted(line.removeprefix("rename to "))
    return _unquoted(names[len(names) // 2 + 1 :]).removeprefix("b/")


def _unquoted(name: str) -> str:
    """Git quotes an unusual name as C would, and so as Python would."""
    if not name.startswith('"'):
        return name
    one_character_a_byte = ast.literal_eval(name.encode().decode("latin-1"))
    return str(one_character_a_byte).encode("latin-1").decode("utf-8", "replace")


def _line(text: str) -> str:
    """Tabs stay. Any other control character is spelled out, so that it cannot reorder or hide code."""
    return "\t".join(map(printable, text.replace("\r", "\u240d").split("\t")))
