"""Reading a user's text file, however their editor saved it."""

import codecs
import re
import sys
import unicodedata
from pathlib import Path

from gitledger.errors import InputError

MAX_BYTES = 64 * 1024 * 1024
# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_CONTAINERS = {
    b"PK\x03\x04": "a workbook or a ZIP archive",
    b"\xd0\xcf\x11\xe0": "a workbook",
    b"SQLite format 3\0": "a database",
}
_FENCED = re.compile(r"(\s*)(`{3,}|~{3,})[\w+-]*[ \t]*(\n.*\n)[ \t]*\2\s*", re.DOTALL)
_DECOMPOSED = re.compile(".[\u0300-\u036f\u1160-\u11ff\u3099\u309a]+")


def read_text(path: str | Path, encoding: str | None = None) -> str:
    """The file's text with `\\n` line ends. The path `-` is standard input. A byte-order mark overrules `encoding`."""
    content = _read(path)
    if kind := next((kind for start, kind in _CONTAINERS.items() if content.startswith(start)), None):
        raise InputError("bad_file", f"{path} is {kind}, not text", "save or export it as text, such as CSV in UTF-8")
    encoding = encoding_of(content, encoding)
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content[: error.start].decode(encoding, "replace").count("\n") + 1
        message = f"{path}, line {line}: the text is not {encoding.upper()}"
        raise InputError("bad_encoding", message, "save the file as UTF-8", details={"line": line}) from None
    except (LookupError, ValueError):
        raise InputError("bad_encoding", f"there is no encoding named {encoding}", "try cp1252 or cp932") from None
    # Old DOS tools end a file with Ctrl-Z.
    return text.lstrip("\ufeff").removesuffix("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def encoding_of(content: bytes, stated: str | None = None) -> str:
    """An encoding that decodes a byte-order mark as a character, so that writing the text back keeps it."""
    if marked := next((name for mark, name in _MARKS if content.startswith(mark)), stated):
        return marked
    if len(content) >= 4 and b"\0" in content[:2]:
        return "utf-16-be" if content[0] == 0 else "utf-16-le"
    return "utf-8"


def unfenced(text: str) -> str:
    """Text without the code fence that it was copied with, from a chat or a README. Lines keep their numbers."""
    fenced = _FENCED.fullmatch(text)
    return fenced[1] + fenced[3] if fenced else text


def composed(text: str) -> str:
    """Letters joined with their accents, which macOS stores apart. Full NFC would also replace kanji used in names."""
    return text if text.isascii() else _DECOMPOSED.sub(lambda found: unicodedata.normalize("NFC", found[0]), text)


def _read(path: str | Path) -> bytes:
    try:
        if str(path) == "-":
            content = sys.stdin.buffer.read(MAX_BYTES + 1)
        else:
            with open(path, "rb") as file:
                content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError("bad_file", f"cannot read {path}: {error.strerror}", "check the file's name") from None
    if len(content) > MAX_BYTES:
        raise InputError("too_large", f"{path} is over the limit of {MAX_BYTES >> 20} MiB", "split it")
    return content
