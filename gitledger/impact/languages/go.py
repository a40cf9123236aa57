"""Go: a file depends on those files, of whichever package, that define the names, fields and methods that it uses."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase

from gitledger.git.commit_files import CommitFiles
from gitledger.impact.languages.go_terms import Facts, definitions, facts
from gitledger.impact.languages.go_types import Package, Types
from gitledger.impact.syntax import (
    Grammar,
    Import,
    Language,
    Parsed,
    Role,
    Summary,
    Target,
    field,
    folder_of,
    folders_above,
    joined,
    text,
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
_MAIN = re.compile(rb"^func main\(", re.MULTILINE)
_EMBED = re.compile(rb"^[ \t]*//go:embed[ \t](.*)", re.MULTILINE)
_PATTERN = re.compile(r'["`]([^"`]+)["`]|(\S+)')
_OWN_PACKAGE, _EMBEDDED = ".", "go:embed"


def _imports(parsed: Parsed) -> Iterator[Import]:
    """The first is always the file's own package, by name."""
    yield Import(_OWN_PACKAGE, next(map(text, parsed.captured("package")), ""))
    for spec in parsed.captured("import"):
        yield Import(field(spec, "path")[1:-1], field(spec, "name"))
    for line in _EMBED.findall(parsed.source):
        for quoted, bare in _PATTERN.findall(line.decode()):
            yield Import(_EMBEDDED, (quoted or bare).removeprefix("all:"))


def _role(parsed: Parsed) -> Role:
    return "program" if _MAIN.search(parsed.code) else ""


class _Modules:
    def __init__(self, snapshot: CommitFiles, summaries: Mapping[str, Summary]) -> None:
        self.unreadable: list[str] = []
        self._snapshot = snapshot
        self._summaries = summaries
        self._modules: dict[str, list[str]] = defaultdict(list)
        for path, content in snapshot.read_many(p for p in snapshot.files if p.rpartition("/")[2] == "go.mod"):
            if module := _MODULE.search(manifest := decoded(content)):
                self._modules[module[1]].append(folder_of(path))
            else:
                self.unreadable.append(path)
            for name, place in _REPLACE.findall(manifest):
                self._modules[name].append(joined(folder_of(path), place))
        self._folders: dict[str, dict[str, Package]] = defaultdict(lambda: defaultdict(Package))
        self._facts = {path: Facts(*summary.facts) for path, summary in summaries.items() if summary.facts}
        packages = {path: self._add(path) for path in self._facts}
        self._known: dict[str, dict[str, list[Package]]] = {}
        self._types = Types(self._facts, packages, lambda path, name: self._imported(path).get(name, []))

    def _add(self, path: str) -> Package:
        package = self._folders[folder_of(path)][self._summaries[path].imports[0].name]
        package.files.append(path)
        for name in (*self._facts[path].types, *self._facts[path].values):
            owner, _, method = name.partition(".")
            (package.methods if method else package.names)[owner].append(Target(path, name))
        return package

    def targets(self, path: str, imported: Import) -> list[Target]:
        """What an import brings about though none of its names is used."""
        if imported.module == _EMBEDDED:
            return [Target(file) for file in self._embedded(joined(folder_of(path), imported.name))]
        packages = self._packages_of(imported).values()
        if imported.name == "_":
            files = [file for package in packages for file in package.files]
        else:
            files = [target.path for package in packages for target in package.names.get("init", ())]
        return [Target(file) for file in files if not file.endswith("_test.go")]

    def uses(self, path: str) -> Iterator[tuple[str, Target]]:
        if path not in self._facts:
            return
        sees_tests = path.endswith("_test.go")
        for definition, target in self._types.uses(path):
            is_beside = sees_tests and folder_of(target.path) == folder_of(path)
            if target.name != "_" and (is_beside or not target.path.endswith("_test.go")):
                yield definition, target

    def _embedded(self, pattern: str) -> Iterator[str]:
        """A pattern that matches a folder takes all that is below it."""
        wanted = pattern.split("/")
        for file in self._snapshot.files:
            names = file.split("/")
            if len(names) >= len(wanted) and all(map(fnmatchcase, names, wanted)):
                yield file

    def _imported(self, path: str) -> dict[str, list[Package]]:
        """The repository's packages that a file imports, by the name that it gives them."""
        if path not in self._known:
            known = self._known[path] = {}
            for imported in self._summaries[path].imports:
                for (_, name), package in self._packages_of(imported).items():
                    known.setdefault(imported.name or name, []).append(package)
        return self._known[path]

    def _packages_of(self, imported: Import) -> dict[tuple[str, str], Package]:
        if imported.module in (_OWN_PACKAGE, _EMBEDDED):
            return {}
        folders = self._folders_of(imported.module)
        return {(folder, name): package for folder in folders for name, package in self._folders[folder].items()}

    def _folders_of(self, module: str) -> list[str]:
        prefixes = [module, *folders_above(module)]
        for prefix in prefixes:
            if prefix in self._modules:
                places = {joined(root, module[len(prefix) :]) for root in self._modules[prefix]}
                return sorted(places & self._folders.keys())
        # Without a go.mod, a package lies at the end of its import path.
        endings = [] if self._modules else [module[len(prefix) :].lstrip("/") for prefix in reversed(prefixes[1:])]
        return [place for place in endings if place in self._folders][:1]


GO = Language(
    "go", lambda _, source: Parsed(_GRAMMAR, source), _imports, definitions, _Modules, facts=facts, role=_role
)
