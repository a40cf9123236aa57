"""JSON as people keep it: one value, one a line, or an array; perhaps with comments and commas left over."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from itertools import chain, islice
from typing import Any

from gitledger import lazy
from gitledger.errors import InputError
from gitledger.system.textfile import unfenced
from gitledger.text import shorten

with lazy.imports():
    import rapidjson


_TOKEN = re.compile(r'//.*|/\*(?s:.*?)\*/|("(?:[^"\\\n]++|\\.)*+"?|/\*(?s:.*)|[^\s\ufeff\x1a,"/\[\]{}]+|[/\[\]{}])')
_NESTING = {"[": 1, "{": 1, "]": -1, "}": -1}
_MOST_OBJECTS = 1_000_000
"""And lists, in one value. That is 50 for each of the most tasks that a file may have."""
_HASH_COMMENT = re.compile(r"^[ \t]*#", re.MULTILINE)
_HALF_PAIR = re.compile(r"(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f][0-9a-f]{2}", re.IGNORECASE)
_CONFLICT = re.compile(r"^<{7} ", re.MULTILINE)
_COMPLAINT = re.compile(r"Parse error at offset (\d+): (.*?)\.?")


def looks_like_json(text: str) -> bool:
    first, *rest = [token[0] for token in islice(_tokens(_prepared(text)[:10_000]), 2)] or [""]
    is_array = first == "[" and rest in ([], ["["], ["{"], ["]"])
    return first == "{" or is_array or bool(_CONFLICT.match(text))


def json_settings(text: str) -> Any:
    """One value, as in `tsconfig.json`: a name may be repeated, and a file may hold nothing. Raises `ValueError`."""
    return _parser(dict)(text.strip()) if any(_tokens(text)) else {}


def json_values(text: str, name: str) -> Iterator[tuple[int, Any]]:
    """Each top-level value, or each item of the one top-level array, with the line on which it starts."""
    if conflict := _CONFLICT.search(text):
        raise bad_line(name, _line_at(text, conflict.start()), "a merge conflict is left in the file", "resolve it")
    text = _prepared(text)
    parse = _parser(_without_repeats)
    line, counted = 1, 0
    for start, end, in_array in _records(text, name):
        line += text.count("\n", counted, start)
        counted = start
        try:
            value = parse(text[start:end])
        except (ValueError, RecursionError) as error:
            raise _explained(error, text[start:end], name, line, in_array) from None
        yield line, value


def bad_line(name: str, line: int, problem: str, advice: str = "mend that line") -> InputError:
    return InputError(
        "bad_line", f"{name}, line {line}: {problem}", f"{advice}; nothing was registered", details={"line": line}
    )


def field_name(typed: str) -> str:
    """`depends_on`, from `dependsOn`, `Depends on` or `depends-on`."""
    return re.sub(r"[-\s]+|(?<=[a-z])(?=[A-Z])", "_", typed.strip()).lower()


@cache
def _parser(make_object: Callable[[list[tuple[str, Any]]], dict[str, Any]]) -> Callable[[str], Any]:
    """Not a JSON5 parser, which would read the path "src\\auth.py" as "srcauth.py"."""

    class Parser(rapidjson.Decoder):
        def start_object(self) -> list[tuple[str, Any]]:
            return []

        def end_object(self, members: list[tuple[str, Any]]) -> dict[str, Any]:
            return make_object(members)

    return Parser(parse_mode=rapidjson.PM_COMMENTS | rapidjson.PM_TRAILING_COMMAS)


def _prepared(text: str) -> str:
    """JavaScript writes half a surrogate pair when it cuts an emoji. The parser refuses that, so it becomes U+FFFD."""
    text = _HASH_COMMENT.sub("//", unfenced(text))
    return _HALF_PAIR.sub(lambda found: found[1] or r"\ufffd", text)


def _tokens(text: str) -> Iterator[re.Match[str]]:
    return (token for token in _TOKEN.finditer(text) if token[1])


def _records(text: str, name: str) -> Iterator[tuple[int, int, bool]]:
    """Each record's start and end, and whether it is in an array. The parser takes one value, and tells no lines."""
    tokens = _tokens(text)
    first = next(tokens, None)
    if first is None:
        return
    in_array = first[0] == "["
    depth = start = objects = 0
    for token in tokens if in_array else chain([first], tokens):
        if token[0].startswith("/*"):
            raise bad_line(name, _line_at(text, token.start()), "not valid JSON (a comment is never closed)")
        if depth == 0:
            start, objects = token.start(), 0
            if in_array and token[0] == "]":
                if next(tokens, None):
                    raise bad_line(name, _line_at(text, start), "not valid JSON (nothing may follow the array)")
                return
        nesting = _NESTING.get(token[0], 0)
        objects += nesting > 0
        if objects > _MOST_OBJECTS:
            message = f"{name} has a value with more than {_MOST_OBJECTS:,} objects and lists in it"
            raise InputError("too_large", message, "split it into several files")
        depth = max(0, depth + nesting)
        if depth == 0:
            yield start, token.end(), in_array
    if depth:
        yield start, len(text), in_array
    if in_array:
        raise bad_line(name, _line_at(text, len(text)), "not valid JSON (the array must be closed)")


class _Repeated(ValueError):
    pass


def _without_repeats(members: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(members)
    if len(found) < len(members):
        raise _Repeated(f"{shorten(Counter(name for name, _ in members).most_common(1)[0][0])} is given twice")
    return found


def _explained(error: Exception, record: str, name: str, line: int, in_array: bool) -> InputError:
    if isinstance(error, _Repeated):
        return bad_line(name, line, f"not valid JSON ({error})")
    complaint = _COMPLAINT.fullmatch(str(error))
    if complaint is None or isinstance(error, RecursionError):
        return bad_line(name, line, "not valid JSON (too large)")
    content = record.encode()
    offset = int(complaint[1])
    # In JSON Lines, an unfinished object is noticed only on a later line. Indented JSON begins with a lone `{`.
    if in_array or re.match(r"\{[ \t]*[\n/]", record):
        line += content.count(b"\n", 0, offset)
    cause, advice = complaint[2], "mend that line"
    culprit = content[offset:].decode("utf-8", "replace")[:1]
    if culprit == "\\":
        cause, advice = "Invalid \\escape", "write a path with /, or double each backslash"
    elif culprit and culprit < " ":
        cause, advice = "Invalid control character", "close the quotes, or write a line break as \\n"
    elif culprit.isalpha() or culprit in ("'", "\u201c"):
        advice = 'put names and text in straight double quotes ("title")'
    return bad_line(name, line, f"not valid JSON ({cause})", advice)


def _line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1
