"""Making other people's text safe to show, and numbers pleasant to read."""

import re
import shlex
from collections.abc import Sequence

from gitledger.masking import mask

# C0 and C1 controls, line separators, bidirectional overrides and lone surrogates. Wide ranges are slow to compile.
_UNSAFE = "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
_MISREAD = rf"{_UNSAFE}|[\\,\U0010fffc\U0010fffd]|^[\s~:\"'`]|(?<=^\w):|\s\Z"
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_URL_SECRET = re.compile(r"(?<=://)[^/\s]+@")
_TOKEN = re.compile(r"\b(?:gh[pousr]_|github_pat_|glpat-)[\w-]{16,}")


def printable(text: str) -> str:
    """One line in which every control character is spelled out, so that it cannot act on a terminal."""
    if text.isascii() and text.isprintable():
        return text
    return re.sub(_UNSAFE, lambda found: found[0].encode("unicode_escape").decode(), text)


def redact(text: str) -> str:
    """Mask every secret, and also what only may be one: whatever stands before a URL's host, or is half a token."""
    return _TOKEN.sub("***", _URL_SECRET.sub("***@", mask(text)))


def uncoloured(text: str) -> str:
    return _COLOUR.sub("", text)


def safe_lines(text: str) -> str:
    """Text of several lines as it may be stored or posted: secrets masked, and each line printable."""
    return "\n".join(printable(line.expandtabs(4)) for line in redact(text).strip().splitlines())


def shorten(text: str, width: int = 60) -> str:
    """Half of a secret could no longer be found, so a text that is cut is masked first."""
    if len(text) > width:
        text = mask(text)
    return text if len(text) <= width else text[: width - 1] + "…"


def one_line(text: str, width: int) -> str:
    """With one space for each run of blanks, cut to the width, and printable."""
    return printable(shorten(" ".join(text.split()), width))


def argument(text: str) -> str:
    """A path as it must be typed in a suggested command."""
    return shlex.quote("./" + text if text.startswith("-") else text)


def lock_arguments(paths: Sequence[str]) -> str:
    """The first of these locks, as a suggested command must name them. `?` stands for what would be misread."""
    return " ".join(argument(re.sub(_MISREAD, "?", path)) for path in paths[:20])


def fenced(text: str) -> str:
    """Markdown that shows the text as it is."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}text\n{text}\n{fence}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    """The two largest units: `3m 12s`, `2d 4h`."""
    whole = max(0, round(seconds))
    for size, unit, small_size, small_unit in ((86400, "d", 3600, "h"), (3600, "h", 60, "m"), (60, "m", 1, "s")):
        if whole >= size:
            return f"{whole // size}{unit} {whole % size // small_size}{small_unit}"
    return f"{whole}s"
