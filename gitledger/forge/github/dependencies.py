"""Reading "depends on #N" and "blocked by #N" from an issue's text."""

import re
import unicodedata

# Code, quotations, struck-out text and a template's comments state nothing.
_NOT_STATED = re.compile(
    r"^ *(`{3,}|~{3,}).*?(?:^ *\1|\Z)|<!--.*?(?:-->|\Z)|`[^`\n]*`|~~[^\n]*?~~|^ *>[^\n]*", re.MULTILINE | re.DOTALL
)
_LINK = re.compile(r"\[[^\[\]\n]*\]\((https?://[^\s()]+)\)")
_PHRASE = re.compile(
    r"((?:\bnot|\bnever|\bno longer|n['’]t)[ *_]+)?(?<![a-z])(?:depends?[ -]on|blocked[ -]by)(?![a-z])"
)
_REFERENCE = re.compile(
    r"(?:[\s,:&*_+-]|\band\b|\bissues?\b|\[[ x]\])*"
    r"(?:(?P<short>[\w.-]+/[\w.-]+)?#|https?://[^/\s]+/(?:[^/\s]+/)*?(?P<long>[^/\s]+/[^/\s]+)/(?:issues|pulls?)/)"
    r"(?P<number>[0-9]{1,9})(?![0-9a-z])"
    # In a list, the rest of the item is its title.
    r"(?P<title>[^\n#]*(?=\n *[-*+] ))?"
)


def named_in(text: str, repo: str) -> list[int]:
    """The numbers, in order. Another repository's issues are left out."""
    text = unicodedata.normalize("NFKC", text).replace("\r\n", "\n").lower()
    text = _LINK.sub(r"\1", _NOT_STATED.sub(".", text))
    numbers = []
    for phrase in _PHRASE.finditer(text):
        at = phrase.end()
        while not phrase[1] and (found := _REFERENCE.match(text, at)):
            if (found["short"] or found["long"] or repo).lower() == repo.lower():
                numbers.append(int(found["number"]))
            at = found.end() if "\n" in text[phrase.end() : found.start("number")] else found.end("number")
            if _starts_other_text(text, phrase.end(), at):
                break
    return [number for number in dict.fromkeys(numbers) if number]


def _starts_other_text(text: str, start: int, at: int) -> bool:
    """References that began on the phrase's own line end with that line; a list below it ends at a blank line."""
    rest = text[at : at + 200].lstrip(" \t")
    return rest.startswith("\n\n" if "\n" in text[start:at] else "\n")
