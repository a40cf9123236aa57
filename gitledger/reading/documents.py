"""TOML, JSON and INI files as nested tables, and their values as lines that can be compared."""

import configparser
import json
import re
import tomllib
from collections.abc import Iterator
from typing import Any

from gitledger.reading.tree import Tree, understanding

Table = dict[str, Any]
# Past these limits, the time or memory of the standard library's parsers grows with the square of a file's size.
_LONG_DOTTED_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){40}""")
_LONG_GAP = re.compile(r"\S[^\S\n]{200}")
_MOST_INI_LINES = 10_000
_MOST_INHERITED = 100_000
_LONGEST_KEY = 500


def document(tree: Tree, path: str) -> Table:
    """Empty where there is no such file."""
    text = tree.text(path)
    if not text.strip():
        return {}
    with understanding(path):
        if path.lower().endswith(".toml"):
            return _toml(text)
        if path.lower().endswith(".json"):
            return {**json.loads(text)}
        return _ini(text)


def _toml(text: str) -> Table:
    if _LONG_DOTTED_KEY.search(text):
        raise ValueError("a key has more than 40 parts")
    return tomllib.loads(text)


def _ini(text: str) -> Table:
    if text.count("\n") > _MOST_INI_LINES:
        raise ValueError(f"it has more than {_MOST_INI_LINES:,} lines")
    if _LONG_GAP.search(text):
        raise ValueError("a line has 200 blanks in a row")
    parser = configparser.ConfigParser(interpolation=None, strict=False, allow_no_value=True)
    try:
        parser.read_string(text)
    except configparser.Error as error:
        raise ValueError(error.message.partition("\n")[0]) from error
    if len(parser.defaults()) * len(parser.sections()) > _MOST_INHERITED:
        raise ValueError("too many sections inherit too many defaults")
    return {name: dict(parser[name]) for name in parser.sections()}


def at(table: Any, dotted: str) -> Any:
    """The value under a key such as `tool.pytest`; an empty table where there is none."""
    for key in dotted.split("."):
        table = table.get(key, {}) if isinstance(table, dict) else {}
    return table


def flattened(key: str, value: Any) -> Iterator[str]:
    """A line `key = value` for each value, whatever the file's layout and the order of its keys."""
    if len(key) > _LONGEST_KEY:
        raise ValueError(f"a key has more than {_LONGEST_KEY} characters")
    if isinstance(value, dict):
        for name in sorted(value):
            yield from flattened(f"{key}.{name}", value[name])
    elif isinstance(value, list) and value:
        for item in value:
            yield from flattened(key, item)
    else:
        yield from (f"{key} = {line.strip()}" for line in str(value).strip().split("\n"))


def strings(value: Any) -> Iterator[str]:
    """All the text in a value, at any depth."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings(item)
