"""Text for a terminal. Whatever passes through here cannot act on it."""

import os
import sys
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import TextIO

from gitledger import lazy
from gitledger.text import printable

with lazy.imports():
    from wcwidth import wcswidth


_STYLES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36"}


class Line(str):
    """Text that is already safe, and may hold our own colours."""


def use_utf8() -> None:
    """Pipes on Windows, and the C locale, default to encodings that cannot hold every title."""
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(encoding="utf-8", errors="backslashreplace")


def has_colour(stream: TextIO) -> bool:
    capable = os.environ.get("TERM") != "dumb" and (sys.platform != "win32" or "WT_SESSION" in os.environ)
    return stream.isatty() and capable and not os.environ.get("NO_COLOR")


def styled(text: str, style: str | None, stream: TextIO | None = None) -> Line:
    safe = text if isinstance(text, Line) else printable(text)
    return Line(f"\x1b[{_STYLES[style]}m{safe}\x1b[0m" if style and has_colour(stream or sys.stdout) else safe)


def width(text: str) -> int:
    if text.isascii():
        return len(text)

    columns: int = wcswidth(text)
    return columns if columns >= 0 else len(text)


def table(
    rows: Iterable[Sequence[object]], header: Sequence[str] = (), styles: dict[str, str] | None = None
) -> list[Line]:
    """Aligned columns. `styles` colours the cells that hold exactly one of its keys."""
    body = [["-" if cell is None else printable(str(cell)) for cell in row] for row in rows]
    cells = [list(header), *body] if header else body
    columns = zip_longest(*(row[:-1] for row in cells), fillvalue="")
    widths = [max(map(width, column)) + 2 for column in columns]
    colours = styles if styles and has_colour(sys.stdout) else {}

    def line(row: list[str]) -> Line:
        text = ""
        for cell, room in zip(row, [*widths[: len(row) - 1], 0], strict=False):
            text += styled(Line(cell), colours[cell]) if cell in colours else cell
            text += " " * (room - width(cell))
        return Line(text.rstrip())

    lines = list(map(line, cells))
    return [styled(lines[0], "bold"), *lines[1:]] if header else lines


def indented(lines: Iterable[str]) -> list[Line]:
    return [Line("  " + styled(line, None)) for line in lines]


def paragraphs(text: str) -> list[str]:
    """A user's text of several lines, for `show`."""
    return text.replace("\r\n", "\n").expandtabs(4).rstrip("\n").split("\n")


def show(lines: Iterable[str], stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    stream.write("".join(f"{styled(line, None)}\n" for line in lines))
    stream.flush()
