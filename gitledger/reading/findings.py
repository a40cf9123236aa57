"""One reason for a person to look at a change."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal

from gitledger.text import printable, redact, shorten

WIDTH = 200
_MOST_COMPARED = 20_000
Code = Literal["breaks_tests", "loses_tests", "changes_checks", "new_dependency"]


@dataclass(frozen=True)
class Finding:
    """Each text is one short, printable line, and empty where there is none."""

    code: Code
    detail: str
    """A sentence that stands alone: it names the file, and the test if there is one."""
    path: str = ""
    test: str = ""
    """The test's own name, without its class or suite."""
    before: str = ""
    """The line as it was."""
    after: str = ""
    """The line as it is."""


def finding(code: Code, detail: str, path: str = "", test: str = "", before: str = "", after: str = "") -> Finding:
    """A finding from the project's own text, which may be long, or hold a secret or control characters."""
    before, after = (redact(" ".join(line[:_MOST_COMPARED].split())) for line in (before, after))
    shared = next((at for at, (old, new) in enumerate(zip_longest(before, after)) if old != new), 0)
    if shared > WIDTH // 2 and max(len(before), len(after)) > WIDTH:
        # Two long lines that are cut must still show where they differ.
        before, after = ("…" + line[shared - WIDTH // 4 :] for line in (before, after))
    lines = (shorten(printable(text), WIDTH) for text in (test, before, after))
    return Finding(code, shorten(printable(redact(detail)), 2 * WIDTH), printable(path), *lines)


def first_difference(old: Sequence[str], new: Sequence[str]) -> tuple[str, str]:
    """The first line that only the old has, and the first that only the new has. Failing both, the first that moved."""
    in_old, in_new = set(old), set(new)
    gone = next((line for line in old if line not in in_new), "")
    come = next((line for line in new if line not in in_old), "")
    if gone or come:
        return gone, come
    return next((pair for pair in zip_longest(old, new, fillvalue="") if pair[0] != pair[1]), ("", ""))
