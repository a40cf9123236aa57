"""JSON as people keep it: one value, one a line, or an array; perhaps with comments and commas left over."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from gitledger.errors import InputError
from gitledger.system.textfile import unfenced
from gitledger.text import shorten

_SPACE = re.compile(r"[\s\ufeff\x1a]*")
_STRING = r'("(?:[^"\\\n]++|\\.)*+"?)'
_COMMENT = re.compile(_STRING + r"|//[^\n]*|/\*(?s:.*?)(?:\*/|(?P<unclosed>\Z))|^[ \t]*#[^\n]*", re.MULTILINE)
_LAST_COMMA = re.compile(_STRING + r"|,(?=\s*[\]}])")
_CONFLICT = re.compile(r"^<{7} ", re.MULTILINE)
_ADVICE = {
    "Invalid \\": "write a path with /, or double each backslash",
    "Invalid control": "close the quotes, or write a line break as \\n",
    "Expecting property name": 'put names in straight double quotes ("title")',
}


def looks_like_json(text: str) -> bool:
    start = _COMMENT.sub(_blank, unfenced(text)[:10_000])
    return bool(re.match(r"[\s\ufeff]*(\{|\[\s*([\[{\]]|\Z))", start) or _CONFLICT.match(text))


def json_values(text: str, name: str) -> Iterator[tuple[int, Any]]:
    """Each top-level value, or each item of the one top-level array, with the line on which it starts."""
    if conflict := _CONFLICT.search(text):
        line = text.count("\n", 0, conflict.start()) + 1
        raise bad_line(name, line, "a merge conflict is left in the file", "resolve it")
    try:
        yield from _values(_LAST_COMMA.sub(_blank, _COMMENT.sub(_blank, unfenced(text))))
    except json.JSONDecodeError as error:
        advice = next((advice for start, advice in _ADVICE.items() if error.msg.startswith(start)), "mend that line")
        raise bad_line(name, error.lineno, f"not valid JSON ({error.msg})", advice) from None


def bad_line(name: str, line: int, problem: str, advice: str = "mend that line") -> InputError:
    return InputError(
        "bad_line", f"{name}, line {line}: {problem}", f"{advice}; nothing was registered", details={"line": line}
    )


def field_name(typed: str) -> str:
    """`depends_on`, from `dependsOn`, `Depends on` or `depends-on`."""
    return re.sub(r"[-\s]+|(?<=[a-z])(?=[A-Z])", "_", typed.strip()).lower()


def _blank(found: re.Match[str]) -> str:
    """A string stays. Anything else becomes its line breaks, so that lines keep their numbers."""
    return found[0] if found.lastindex else " " + "\n" * found[0].count("\n")


class _Repeated(ValueError):
    pass


def _object(members: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(members)
    if len(found) < len(members):
        raise _Repeated(f"{shorten(Counter(name for name, _ in members).most_common(1)[0][0])} is given twice")
    return found


def _values(text: str) -> Iterator[tuple[int, Any]]:
    decoder = json.JSONDecoder(object_pairs_hook=_object)
    at = _skip(text, 0)
    in_array = text.startswith("[", at)
    at, line, counted = _skip(text, at + 1) if in_array else at, 1, 0
    while at < len(text) and not (in_array and text[at] == "]"):
        line, counted = line + text.count("\n", counted, at), at
        try:
            value, end = decoder.raw_decode(text, at)
        except json.JSONDecodeError as error:
            raise json.JSONDecodeError(
                error.msg, text, error.pos if in_array else _fault(text, at, error.pos)
            ) from None
        except (ValueError, RecursionError) as error:
            raise json.JSONDecodeError(str(error) if isinstance(error, _Repeated) else "too large", text, at) from None
        yield line, value
        at = _skip(text, end)
        at = _skip(text, at + 1) if text.startswith(",", at) else at
    if in_array and (at == len(text) or _skip(text, at + 1) < len(text)):
        raise json.JSONDecodeError("the array must be closed, and nothing may follow it", text, at)


def _fault(text: str, start: int, noticed: int) -> int:
    """In JSON Lines, an unfinished object is noticed only on a later line. Indented JSON begins with a lone `{`."""
    return noticed if re.compile(r"\{[ \t]*\n").match(text, start) else start


def _skip(text: str, at: int) -> int:
    found = _SPACE.match(text, at)
    return found.end() if found else at
