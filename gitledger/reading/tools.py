"""Where a test runner, a linter or a type checker keeps its settings."""

import re
from collections.abc import Iterable, Iterator
from functools import cache

from gitledger.reading.conventions import Setting
from gitledger.reading.documents import document, flattened
from gitledger.reading.scripts import significant_lines
from gitledger.reading.tree import Tree, name_of

_TOKEN = re.compile(r"""//.*|/\*(?s:.*?)(?:\*/|\Z)|"(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])*'?|\\.|[\w$.]+|\S""")


def is_settings_file(path: str, tools: Iterable[str]) -> bool:
    """Whether it is named as tools name theirs: `.mocharc.yml`, `jest.config.js`, `ruff.toml`, `.flake8`."""
    return any(_file_names(tool).fullmatch(name_of(path)) for tool in tools)


@cache
def _file_names(tool: str) -> re.Pattern[str]:
    data = r"\.(?:toml|ini|cfg|ya?ml|jsonc?)"
    endings = r"rc(?:\.\w+)?|ignore|(?:\.\w+)?\.(?:config|workspace|projects|conf)(?:\.\w+){1,2}|\.opts"
    return re.compile(rf"\.{tool}|\.?{tool}(?:{endings}|(?:config(?:\.\w+)?)?{data})", re.IGNORECASE)


def whole_file(path: str, tree: Tree) -> Iterator[Setting]:
    """Even an empty file has a say, since a tool reads only the first that it finds."""
    if path.endswith(".toml"):
        lines = [line.removeprefix(".") for line in flattened("", document(tree, path))]
    elif re.search(r"\.(?:[cm]?[jt]s|jsonc?)$", path):
        lines = _entries(tree.text(path))
    else:
        lines = significant_lines(path, tree.text(path))
    yield from (Setting(line.strip()) for line in lines)
    yield Setting(f"{name_of(path)} exists")


def _entries(code: str) -> list[str]:
    """JavaScript or JSON, with a line for each key: the same whatever its layout, comments and kind of quotes."""
    entries: list[list[str]] = [[]]
    in_list = False
    for token in _TOKEN.findall(code):
        if token in ("{", "}"):
            entries += [[token], []]
        elif token in (",", ";"):
            entries += [] if in_list else [[]]
        elif not token.startswith(("//", "/*")):
            entries[-1].append(token.replace("'", '"'))
        if token in ("[", "]", "{"):
            in_list = token == "["
    return [" ".join(entry).replace(" : ", ": ") for entry in entries if entry]
