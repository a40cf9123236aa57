"""Python: its imports, its definitions, and the folders that stand on its import path."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING

from gitledger.git.commit_files import CommitFiles
from gitledger.impact.syntax import (
    EVERYTHING,
    MEMBER,
    Definition,
    Grammar,
    Import,
    Language,
    Parsed,
    Role,
    Summary,
    Target,
    define,
    field,
    folder_of,
    folders_above,
    inside,
    joined,
    members,
    text,
    words,
)

if TYPE_CHECKING:
    from tree_sitter import Node

_GRAMMAR = Grammar(
    "tree_sitter_python",
    "language",
    "[(comment) (string_content)] @inert [(import_statement) (import_from_statement)] @import",
)
_BY_NAME = re.compile(rb"""(import_module|__import__|importorskip)\(\s*["'](\.*\w[\w.]*)["']\s*[,)]""")
_IMPORTING = re.compile(rb"(?:\bfrom\b.*)?\bimport\s*\([^)]*|\b(?:from|import|import_module)\b(?:.*\\\r?\n)*.*")
_ALL = re.compile(rb"""^__all__\b[^=\n]*=\s*[\[(]([\s"',]*)[\])][ \t\r]*$""", re.MULTILINE)
_PLUGINS = re.compile(rb"\npytest_plugins\b[^=\n]*=\s*([\[(][^\])]*|.*)")
_MAIN = re.compile(rb"""\nif __name__ == ["']__main__["']""")
_BLOCKS = ("block", "_clause", "if_statement", "try_statement", "with_statement")
_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "manage.py")


def _imports(parsed: Parsed) -> Iterator[Import]:
    """Each import as one dotted path: only the files can tell whether `from a import b` names a module."""
    bound: dict[str, str] = {}
    for statement in parsed.captured("import"):
        package = "".join(field(statement, "module_name").split())
        if any(child.type == "wildcard_import" for child in statement.named_children):
            yield Import(package, EVERYTHING)
        for item in statement.children_by_field_name("name"):
            name, alias = field(item, "name") or text(item), field(item, "alias")
            dotted = package + name if not package.strip(".") else f"{package}.{name}"
            head = name.partition(".")[0]
            bound[alias or head] = dotted if package or alias else head
            yield Import(dotted, alias=alias or name)
    for holder, rest in members(parsed.code, (name for name in bound if not name[:1].isupper())):
        yield Import(f"{bound[holder]}.{rest}", alias=MEMBER)
    for call in _BY_NAME.finditer(parsed.source):
        if parsed.code.startswith(call[1], call.start()):
            yield Import(call[2].decode())
    for plugins in _PLUGINS.findall(b"\n" + parsed.source):
        yield from (Import(name.decode()) for name in re.findall(rb"""["']([\w.]+)["']""", plugins))


def _exports(parsed: Parsed) -> list[str] | None:
    """`__all__`, if it is a plain list that nothing adds to."""
    listed = parsed.code.count(b"__all__") == 1 and _ALL.search(parsed.code)
    if not listed:
        return None
    return sorted(words(parsed.source[listed.start(1) : listed.end(1)]))


def _role(parsed: Parsed) -> Role:
    return "program" if _MAIN.search(parsed.source) else ""


def _definitions(parsed: Parsed) -> Iterator[Definition]:
    return _definitions_in(parsed.root.named_children, "", parsed.source)


def _definitions_in(nodes: list["Node"], owner: str, source: bytes) -> Iterator[Definition]:
    for node in nodes:
        inner = node.child_by_field_name("definition") or node
        if inner.type in ("function_definition", "class_definition"):
            name = owner + field(inner, "name")
            yield define(name, node, source)
            if inner.type == "class_definition":
                yield from _definitions_in(inside(inner, "body"), name + ".", source)
        elif node.type.endswith(_BLOCKS):
            yield from _definitions_in(node.named_children, owner, source)
        elif not owner and node.type in ("expression_statement", "type_alias_statement"):
            assignment = node.named_children[0] if node.type == "expression_statement" else node
            if assignment.type in ("assignment", "type_alias_statement"):
                left = field(assignment, "left") if assignment is not node else field(node, "left").partition("[")[0]
                names = (name.strip("() \n") for name in left.split(","))
                yield from (define(name, node, source) for name in names if name.isidentifier())


class _ImportPath:
    """Which folders a project puts on `sys.path` is decided when it runs, so any that is no package may be one."""

    def __init__(self, snapshot: CommitFiles, summaries: Mapping[str, Summary]) -> None:
        self.unreadable: list[str] = []
        self._modules: dict[str, list[str]] = defaultdict(list)
        packages = set()
        for path in summaries:
            module = path.rpartition(".")[0]
            if module.rpartition("/")[2] == "__init__":
                module = folder_of(module)
                packages.add(module)
            self._modules[module].append(path)
        projects = {folder_of(path) for path in snapshot.files if path.rpartition("/")[2] in _PROJECT_FILES}
        self._roots: dict[str, list[str]] = defaultdict(list)
        for module in sorted({*self._modules, *(folder for path in summaries for folder in folders_above(path))}):
            root, _, name = module.rpartition("/")
            if not root or root not in packages or root in projects or root.rpartition("/")[2] == "src":
                self._roots[name].append(root)
        self._best: dict[str, dict[str, list[Target]]] = {}

    def targets(self, path: str, imported: Import) -> list[Target]:
        dotted = imported.module
        top = dotted.partition(".")[0]
        if not top:
            return self._relative(folder_of(path), dotted)
        if top not in self._roots:
            return []
        fitting = self._best.get(dotted) or self._best.setdefault(dotted, self._best_roots(dotted.split(".")))
        is_standard = top in sys.stdlib_module_names
        if len(fitting) > 1 or is_standard:
            for root in _roots_near(folder_of(path)):
                if root in fitting:
                    return fitting[root]
        if is_standard:
            return []
        return [target for targets in fitting.values() for target in targets]

    def _relative(self, folder: str, dotted: str) -> list[Target]:
        rest = dotted.lstrip(".")
        package = joined(folder, "../" * (len(dotted) - len(rest) - 1))
        return self._deepest(package, rest.split(".") if rest else [], shortest=0)[1]

    def _best_roots(self, names: list[str]) -> dict[str, list[Target]]:
        found = {root: self._deepest(root, names, shortest=1) for root in self._roots[names[0]]}
        best = max(depth for depth, _ in found.values())
        return {root: targets for root, (depth, targets) in found.items() if depth == best}

    def _deepest(self, root: str, names: list[str], shortest: int) -> tuple[int, list[Target]]:
        """The module that the most of the names lead to, and the name that is then looked up in it."""
        prefix = [root] if root else []
        for depth in range(len(names), shortest - 1, -1):
            if files := self._modules.get("/".join(prefix + names[:depth])):
                return depth, [Target(file, names[depth] if depth < len(names) else "") for file in files]
        return 0, []


@lru_cache(maxsize=1024)
def _roots_near(folder: str) -> list[str]:
    return [root for above in (folder, *folders_above(folder)) for root in (above, joined(above, "src"))]


PYTHON = Language(
    "python",
    lambda _, source: Parsed(_GRAMMAR, source),
    _imports,
    _definitions,
    _ImportPath,
    exports=_exports,
    importing=_IMPORTING,
    role=_role,
)
