"""Branch names: which are valid, and which issue a name stands for."""

import re
from collections.abc import Sequence
from functools import lru_cache

from gitledger.format import unicode

_FORBIDDEN = re.compile(r"[\x00-\x20\x7f~^:?*\[\\\ud800-\udfff]|\.\.|@\{|//|(^|/)\.|\.lock(/|$)|^[-/]|[/.]$")


def is_valid_name(name: str) -> bool:
    """git's rules for a branch name, which also keep it from being read as an option."""
    return 0 < len(name) <= 255 and name not in ("@", "HEAD") and not _FORBIDDEN.search(name)


def matches(patterns: Sequence[str], name: str) -> bool:
    return any(_match(pattern, name) for pattern in patterns)


def issue_in(patterns: Sequence[str], name: str) -> int | None:
    """The issue number that the name carries. A pattern without `{issue}` admits names that carry none."""
    for pattern in patterns:
        if "{issue}" in pattern and (found := _match(pattern, name)):
            return int(found["issue"])
    return None


def _match(pattern: str, name: str) -> re.Match[str] | None:
    return _compiled(pattern, unicode.word_characters(name)).fullmatch(name)


@lru_cache(maxsize=4096)
def _compiled(pattern: str, word: str) -> re.Pattern[str]:
    placeholders = {"{issue}": "(?P<issue>[1-9][0-9]{0,8})", "{slug}": f"[{word}][{word}.-]*", "*": ".*"}
    parts = re.split(r"(\{issue\}|\{slug\}|\*)", pattern)
    return re.compile("".join(placeholders.get(part) or re.escape(part) for part in parts))
