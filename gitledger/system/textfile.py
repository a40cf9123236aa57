"""Reading a user's text file, however their editor saved it."""

import codecs
import sys
from pathlib import Path

from gitledger.errors import InputError

MAX_BYTES = 64 * 1024 * 1024
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: str | Path, encoding: str | None = None) -> str:
    """The file's text with `\\n` line ends. The path `-` is standard input."""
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
    encoding = next((name for mark, name in _MARKS if content.startswith(mark)), encoding or _unmarked(content))
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        message = f"{path}, line {line}: the text is not {encoding.upper()}"
        raise InputError("bad_encoding", message, "save the file as UTF-8", details={"line": line}) from None
    except LookupError:
        raise InputError("bad_encoding", f"there is no encoding named {encoding}", "try cp1252 or cp932") from None
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _unmarked(content: bytes) -> str:
    if len(content) >= 4 and b"\0" in content[:2]:
        return "utf-16-be" if content[0] == 0 else "utf-16-le"
    return "utf-8"
