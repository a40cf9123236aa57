"""Go: a file depends on those files, of its own package and of the imported ones, whose names it uses."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from gitledger.git.commit_files import CommitFiles
from gitledger.impact.syntax import (
    MEMBER,
    Definition,
    Grammar,
    Import,
    Language,
    Parsed,
    Summary,
    Target,
    define,
    field,
    folder_of,
    folders_above,
    inside,
    joined,
    text,
    words,
)
from gitledger.system.textfile import decoded

_GRAMMAR = Grammar(
    "tree_sitter_go",
    "language",
    """[(comment) (interpreted_string_literal) (raw_string_literal)] @inert
    (import_spec) @import (package_clause (package_identifier) @package)""",
)
_MODULE = re.compile(r'^\s*module\s+\(?\s*"?([^\s"]+)', re.MULTILINE)
_REPLACE = re.compile(r"(\S+)(?:[ \t]+v\S+)?[ \t]*=>[ \t]*(\.\S*)")
_QUALIFIED = re.compile(r"(?<![\w.])\w+\.[^\Wa-z_]\w*")
_OWN_PACKAGE = "."


def _imports(parsed: Parsed) -> Iterator[Import]:
    """The first is always the file's own package, by name."""
    yield Import(_OWN_PACKAGE, next(map(text, parsed.captured("package")), ""))
    for spec in parsed.captured("import"):
        yield Import(field(spec, "path")[1:-1], field(spec, "name"))


def _used(parsed: Parsed) -> set[str]:
    return words(parsed.code) | set(_QUALIFIED.findall(parsed.code.decode("utf-8", "replace")))


def _definitions(parsed: Parsed) -> Iterator[Definition]:
    for node in parsed.root.named_children:
        if node.type == "function_declaration":
            yield define(field(node, "name"), node, parsed.source)
        elif node.type == "method_declaration":
            receiver = "".join(field(parameter, "type") for parameter in inside(node, "receiver"))
            owner = receiver.partition("[")[0].strip("*() ")
            yield define(f"{owner}.{field(node, 'name')}", node, parsed.source)
        elif node.type in ("type_declaration", "const_declaration", "var_declaration"):
            children = node.named_children
            specs = [spec for child in children for spec in (child.named_children if "list" in child.type else [child])]
            for spec in specs:
                names = filter(str.isidentifier, map(text, spec.children_by_field_name("name")))
                yield from (define(name, spec if len(specs) > 1 else node, parsed.source) for name in names)


class _Package:
    def __init__(self) -> None:
        self.files: list[str] = []
        self.names: dict[str, list[Target]] = defaultdict(list)
        self.initialisers: list[Target] = []

    def add(self, path: str, summary: Summary) -> None:
        self.files.append(path)
        for name in summary.defines:
            owner, _, method = name.partition(".")
            if name in ("init", "_"):
                self.initialisers.append(Target(path))
            # Whoever holds a type can run its methods through an interface, without naming them.
            elif Target(path, owner) not in self.names[owner]:
                self.names[owner].append(Target(path, owner))
            if method:
                self.names[MEMBER + method].append(Target(path, name))


class _Modules:
    def __init__(self, snapshot: CommitFiles, summaries: Mapping[str, Summary]) -> None:
        self.unreadable: list[str] = []
        self._summaries = summaries
        self._modules: dict[str, list[str]] = defaultdict(list)
        for path, content in snapshot.read_many(p for p in snapshot.files if p.rpartition("/")[2] == "go.mod"):
            if module := _MODULE.search(manifest := decoded(content)):
                self._modules[module[1]].append(folder_of(path))
            else:
                self.unreadable.append(path)
            for name, place in _REPLACE.findall(manifest):
                self._modules[name].append(joined(folder_of(path), place))
        self._folders: dict[str, dict[str, _Package]] = defaultdict(lambda: defaultdict(_Package))
        for path, summary in summaries.items():
            if summary.imports:
                self._folders[folder_of(path)][summary.imports[0].name].add(path, summary)
        self._words: tuple[str, set[str]] = ("", set())

    def targets(self, path: str, imported: Import) -> list[Target]:
        if self._words[0] != path:
            self._words = path, set(self._summaries[path].words.split())
        if imported.module == _OWN_PACKAGE:
            found = self._used_in(self._folders[folder_of(path)][imported.name], "")
        else:
            found = [
                target
                for folder in self._folders_of(imported.module)
                for name, package in self._folders[folder].items()
                for target in self._imported_from(package, imported.name or name)
            ]
        sees_tests = path.endswith("_test.go")
        return [
            t for t in found if not t.path.endswith("_test.go") or (sees_tests and folder_of(t.path) == folder_of(path))
        ]

    def _imported_from(self, package: _Package, alias: str) -> list[Target]:
        if alias == "_":
            return [Target(file) for file in package.files]
        return self._used_in(package, "" if alias == "." else alias + ".") + package.initialisers

    def _used_in(self, package: _Package, qualifier: str) -> list[Target]:
        used = self._words[1]
        names = (name for name in package.names if (name if name[0] == MEMBER else qualifier + name) in used)
        return [target for name in names for target in package.names[name]]

    def _folders_of(self, module: str) -> list[str]:
        prefixes = [module, *folders_above(module)]
        for prefix in prefixes:
            if prefix in self._modules:
                places = {joined(root, module[len(prefix) :]) for root in self._modules[prefix]}
                return sorted(places & self._folders.keys())
        # Without a go.mod, a package lies at the end of its import path.
        endings = [] if self._modules else [module[len(prefix) :].lstrip("/") for prefix in reversed(prefixes[1:])]
        return [place for place in (f"vendor/{module}", *endings) if place in self._folders][:1]


GO = Language("go", lambda _, source: Parsed(_GRAMMAR, source), _imports, _definitions, _Modules, _used)
