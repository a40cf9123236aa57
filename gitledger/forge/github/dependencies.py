"""Reading "depends on #N" and "blocked by #N" from an issue's text."""

import re
import unicodedata
from collections.abc import Iterator

# Code, quotations, struck-out text and a template's comments state nothing.
_NOT_STATED = re.compile(
    r"^ *(`{3,}|~{3,}).*?(?:^ *\1|\Z)|<!--.*?(?:-->|\Z)|`[^`\n]*`|~~[^\n]*?~~|^ *>[^\n]*", re.MULTILINE | re.DOTALL
)
_LINK = re.compile(r"\[[^\[\]\n]*\]\((https?://[^\s()]+)\)")
_PHRASE = re.compile(
    r"(?P<negation>(?:\bnot|\bnever|\bno longer|n['’]t)[ *_]+)?(?<![a-z])(?:depends?[ -]on|blocked[ -]by)(?![a-z])"
    r"(?P<list>[ \t:*_]*\n\s*(?:[-*+] .*(?:\n *|\Z))+)?"
)
_REFERENCE = re.compile(
    r"(?:(?:[,:&]|\band)[ *_]*\n|[ \t,:&*_+-]|\band\b|\bissues?\b|\[[ x]\]|\([^()\n]*\)){0,40}"
    r"(?:(?P<short>[\w.-]+/[\w.-]+)?#|https?://[^/\s]+/(?:[^/\s]+/)*?(?P<long>[^/\s]+/[^/\s]+)/(?:issues|pulls?)/)"
    r"(?P<number>[0-9]{1,9})(?![0-9a-z])"
)


def named_in(text: str, repo: str) -> list[int]:
    """The numbers after the phrase, or at the start of each item of a list below it. Only this repository's count."""
    text = unicodedata.normalize("NFKC", text).replace("\r\n", "\n").lower()
    text = _LINK.sub(r"\1", _NOT_STATED.sub(".", text))
    references: list[re.Match[str]] = []
    for phrase in _PHRASE.finditer(text):
        if phrase["list"] and not phrase["negation"]:
            references += (found for item in phrase["list"].split("\n") for found in _in_a_row(item, 0))
        elif not phrase["negation"]:
            references += _in_a_row(text, phrase.end())
    ours = (found for found in references if (found["short"] or found["long"] or repo).lower() == repo.lower())
    return list(dict.fromkeys(int(found["number"]) for found in ours))


def _in_a_row(text: str, start: int) -> Iterator[re.Match[str]]:
    while found := _REFERENCE.match(text, start):
        yield found
        start = found.end()
