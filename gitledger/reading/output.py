"""The names of the failed tests in what a test runner printed."""

import re

from gitledger.reading.findings import WIDTH
from gitledger.reading.languages import CONVENTIONS
from gitledger.text import printable, shorten, uncoloured

_MOST_NAMES = 50
_LONGEST_LINE = 1000


def failed_tests(output: str) -> list[str]:
    """Each name once, as `Finding.test` spells it: without its file, class, suite or parameters."""
    text = "\n".join(uncoloured(line[:_LONGEST_LINE]).strip() for line in output.splitlines())
    patterns = [pattern for conventions in CONVENTIONS for pattern in conventions.failures]
    matches = [found for pattern in patterns for found in re.finditer("^" + pattern, text, re.MULTILINE)]
    names = dict.fromkeys(found[1] for found in sorted(matches, key=lambda found: found.start()))
    return [shorten(printable(name), WIDTH) for name in list(names)[:_MOST_NAMES]]
