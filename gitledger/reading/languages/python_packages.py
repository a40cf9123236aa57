"""The packages that a Python project asks for."""

import ast
import re
from collections.abc import Iterator
from typing import Any

from gitledger.impact.syntax import folder_of, joined
from gitledger.reading.conventions import Dependency, local_source, without_revision
from gitledger.reading.documents import at, document, flattened, strings
from gitledger.reading.tree import Tree, Unreadable, name_of

MANIFESTS = re.compile(
    r"(?:^|/)(?:pyproject\.toml|uv\.toml|setup\.(?:py|cfg)|tox\.ini"
    r"|[^/]*(?:requirements|constraints)[^/]*\.(?:txt|in)|requirements/.*\.(?:txt|in))$",
    re.IGNORECASE,
)
_LISTS = (
    "project.dependencies", "project.optional-dependencies", "build-system.requires", "tool.uv.dev-dependencies",
    "tool.uv.override-dependencies", "tool.pdm.dev-dependencies", "tool.rye.dev-dependencies",
)  # fmt: skip
_INDEXES = (
    "tool.uv.index", "tool.uv.index-url", "tool.uv.extra-index-url", "tool.uv.find-links", "tool.poetry.source",
    "tool.pdm.source", "index", "index-url", "extra-index-url", "find-links",
)  # fmt: skip
_SETUP_KEYS = ("install_requires", "extras_require", "tests_require", "setup_requires")
_INDEX_OPTION = re.compile(r"(?:--(?:extra-)?index-url|--find-links|--trusted-host|-[if])[ =]*(\S+)")
_INCLUDE = re.compile(r"(?:--requirement|--constraint|-[rc])[ =]*(\S+)")
_NAMED = re.compile(r"([A-Za-z0-9][\w.-]*)\s*(?:\[[^\]]*\])?\s*(?:@\s*(\S+)|[=<>!~;(].*|--.*|$)")
_MOST_INCLUDES = 100
_LONGEST_LINE = 2000


def dependencies(path: str, tree: Tree) -> Iterator[Dependency]:
    name = name_of(path).lower()
    if name.endswith(".toml"):
        yield from _in_toml(path, tree)
    elif name == "setup.py":
        keywords = (node for node in ast.walk(ast.parse(tree.read(path))) if isinstance(node, ast.keyword))
        lists: dict[ast.AST, None] = {}
        for node in keywords:
            if node.arg in _SETUP_KEYS and node not in lists:
                lists |= dict.fromkeys(ast.walk(node))
        items = [item for each in lists if isinstance(each, ast.List | ast.Tuple) for item in each.elts]
        yield from _listed([item.value for item in items if isinstance(item, ast.Constant)], path, tree)
    elif name in ("setup.cfg", "tox.ini"):
        table = document(tree, path)
        values = [section.get(key) for section in table.values() for key in (*_SETUP_KEYS, "deps")]
        lines = "\n".join(strings([values, table.get("options.extras_require")]))
        # In tox, a line may start with the environments that it is for.
        yield from _listed(re.sub(r"^[\w,{}!-]+: +|^\{.*", "", lines, flags=re.MULTILINE), path, tree)
    else:
        yield from _listed(tree.text(path), path, tree)


def _in_toml(path: str, tree: Tree) -> Iterator[Dependency]:
    table = document(tree, path)
    grouped = [item for group in at(table, "dependency-groups").values() for item in group if isinstance(item, str)]
    environments = at(table, "tool.hatch.envs").values()
    in_hatch = [at(each, key) for each in environments for key in ("dependencies", "extra-dependencies")]
    files = [f"-r {file}" for key, value in at(table, "tool.setuptools.dynamic").items() if "dependencies" in key
             for file in strings(value)]  # fmt: skip
    own = _normalised(str(at(table, "project.name")))
    for dependency in _listed([[at(table, key) for key in _LISTS], grouped, in_hatch, files], path, tree):
        if dependency.name != own or dependency.source:
            yield dependency
    for key in _INDEXES:
        urls = (value for value in strings(at(table, key)) if "/" in value)
        yield from (Dependency("", url, f"{key} = {url}") for url in urls)
    poetry = at(table, "tool.poetry")
    groups = [at(group, "dependencies") for group in at(poetry, "group").values()]
    for listed in (at(poetry, "dependencies"), at(poetry, "dev-dependencies"), *groups, at(table, "tool.uv.sources")):
        for name, value in listed.items():
            for choice in value if isinstance(value, list) else [value]:
                if name != "python":
                    yield Dependency(_normalised(name), _source(choice, path), ", ".join(flattened(name, choice)))


def _source(value: Any, path: str) -> str:
    if not isinstance(value, dict):
        return ""
    if "path" in value or value.get("workspace"):
        return local_source(path, value.get("path", "."))
    return without_revision(next((value[key] for key in ("git", "url", "source", "index") if key in value), ""))


def _listed(value: Any, path: str, tree: Tree) -> Iterator[Dependency]:
    """Lines as pip reads them, and those of the files that they include."""
    texts, seen = [(path, text) for text in strings(value)], {path}
    for home, text in texts:
        for line in dict.fromkeys(text.replace("\\\n", " ").split("\n")):
            line = " ".join(re.split(r"(?:^|\s)(?:#|--hash\b)", line, maxsplit=1)[0].split())
            if len(line) > _LONGEST_LINE:
                raise Unreadable(home, f"has a line of more than {_LONGEST_LINE:,} characters")
            included = _INCLUDE.match(line)
            if included and "://" not in included[1]:
                target = joined(folder_of(home), included[1].removeprefix("{toxinidir}/"))
                if target not in seen and len(seen) < _MOST_INCLUDES:
                    seen.add(target)
                    texts.append((target, tree.text(target)))
            elif index := included or _INDEX_OPTION.match(line):
                yield Dependency("", index[1].rstrip("/"), line)
            elif (wanted := re.sub(r"^(?:-e|--editable)[ =]*", "", line)) and not wanted.startswith("-"):
                yield _requirement(wanted, line, home)


def _requirement(wanted: str, line: str, path: str) -> Dependency:
    named = _NAMED.fullmatch(wanted)
    if named and not named[1].endswith((".whl", ".zip", ".gz")):
        name, place = _normalised(named[1]), named[2] or ""
    else:
        place = wanted.split()[0]
        egg = re.search(r"egg=([\w.-]+)", place)
        name = _normalised(egg[1]) if egg else without_revision(place).partition("[")[0]
    is_local = place and not re.match(r"(?!file:)[\w+]+:|\w+@", place)
    return Dependency(name, local_source(path, place) if is_local else without_revision(place), line)


def _normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
