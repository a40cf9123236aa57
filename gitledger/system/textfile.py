"""Reading a user's text file, however their editor saved it."""

import json
import re
import sys
import unicodedata
from pathlib import Path

from gitledger.errors import InputError

MAX_BYTES = 64 * 1024 * 1024
_MARKED = ("utf-8-sig", "utf-16", "utf-32")
_FENCED = re.compile(r"(\s*)(`{3,}|~{3,})[\w+-]*[ \t]*(\n.*\n)[ \t]*\2\s*", re.DOTALL)
_DECOMPOSED = re.compile(".[\u0300-\u036f\u1160-\u11ff\u3099\u309a]+")


def read_text(path: str | Path, encoding: str | None = None) -> str:
    """The file's text with `\\n` line ends. The path `-` is standard input. A byte-order mark overrules `encoding`."""
    content = _read(path)
    encoding = encoding_of(content, encoding)
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        if encoding == "utf-8" and b"\0" in content:
            raise _not_text(path) from None
        raise _undecodable(path, content, encoding, error) from None
    except (LookupError, ValueError):
        raise InputError("bad_encoding", f"there is no encoding named {encoding}", "try cp1252 or cp932") from None
    # Binary formats begin with a short name and small numbers, and these can pass for text in any 8-bit encoding.
    if "\0" in text[:16]:
        raise _not_text(path)
    # Old DOS tools end a file with Ctrl-Z.
    return text.lstrip("\ufeff").removesuffix("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def encoding_of(content: bytes, stated: str | None = None) -> str:
    """An encoding that decodes a byte-order mark as a character, so that writing the text back keeps it."""
    found = json.detect_encoding(content)
    if found not in _MARKED:
        return stated or found
    if found == "utf-8-sig":
        return "utf-8"
    # Without its byte order, Python would write the text back in this machine's.
    return f"{found}-le" if content[0] == 0xFF else f"{found}-be"


def decoded(content: bytes) -> str:
    """Text that is only looked through, such as source code. A byte that cannot be read becomes U+FFFD."""
    return content.decode(json.detect_encoding(content), "replace").replace("\r\n", "\n")


def encoded_like(content: bytes, addition: str, name: str) -> bytes:
    """The addition as bytes that can follow the content. ASCII alone suits a file in an unknown 8-bit encoding."""
    encoding = encoding_of(content)
    try:
        content.decode(encoding)
    except UnicodeDecodeError as error:
        if encoding != "utf-8" or b"\0" in content or not addition.isascii():
            raise _undecodable(name, content, encoding, error) from None
    return addition.encode(encoding)


def unfenced(text: str) -> str:
    """Text without the code fence that it was copied with, from a chat or a README. Lines keep their numbers."""
    fenced = _FENCED.fullmatch(text)
    return fenced[1] + fenced[3] if fenced else text


def composed(text: str) -> str:
    """Letters joined with their accents, which macOS stores apart. Full NFC would also replace kanji used in names."""
    if text.isascii():
        return text
    return _DECOMPOSED.sub(lambda found: unicodedata.normalize("NFC", found[0]), text)


def _undecodable(path: str | Path, content: bytes, encoding: str, error: UnicodeDecodeError) -> InputError:
    line = content[: error.start].decode(encoding, "replace").count("\n") + 1
    message = f"{path}, line {line}: the text is not {encoding.upper()}"
    return InputError("bad_encoding", message, "save the file as UTF-8", details={"line": line})


def _not_text(path: str | Path) -> InputError:
    message = f"{path} is not text: it may be a workbook, an archive or a database"
    return InputError("bad_file", message, "save or export it as text, such as CSV in UTF-8")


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
