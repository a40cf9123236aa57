"""The file that a JavaScript or TypeScript specifier stands for, as Node, `tsc` and bundlers find it."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from gitledger.git.commit_files import CommitFiles
from gitledger.impact.syntax import EVERYTHING, Import, Summary, Target, folder_of, folders_above, is_test, joined
from gitledger.system.jsonfile import json_settings
from gitledger.system.textfile import decoded

SUFFIXES = (".ts", ".tsx", ".mts", ".cts", ".js", ".jsx", ".mjs", ".cjs")
MANIFEST = re.compile(r"(?:^|/)(?:package|[tj]sconfig[^/]*)\.json$")
TOOL_CONFIG = re.compile(
    r"(?:^|/)(?:[^/]+\.(?:config|conf)(?:\.(?!test\.|spec\.)\w+)?|(?:webpack|rollup|vitest|jest)\.[\w.-]+|\.\w+rc"
    r"|[gG]ulpfile|Gruntfile|setupTests|\.storybook/\w+)\.[cm]?[jt]s$"
)
_LITERAL = re.compile(r"""["'`](?:<rootDir>/)?([\w./@-]+)["'`]""")
# `name: resolve(__dirname, "src", "lib")` and `{find: "name", replacement: "./src/lib"}`; Jest's `"^name/(.*)$"` too.
_ALIAS = re.compile(
    r"""(?:\bfind:\s*)?["']?\^?([\w@~#$][\w@~#$./-]*?)(?:/?\(\.[*+]\))?\$?["']?"""
    r"""(?::|,\s*replacement:)\s*((?:(?:new )?[\w.]+\(\s*)+[^()]*|["'`][^\n,]*)"""
)
_PLACE = re.compile(r"""["'`](?:<rootDir>|\$\{\w+\})?([\w./@-]+?)(?:/\$1)?["'`]""")
_IMPLIED = (*SUFFIXES, ".d.ts", ".json", ".vue", ".ios.tsx", ".android.tsx", ".ios.js", ".android.js")
_COMPILED = re.compile(r"(?:\.d)?\.[cm]?[jt]sx?$")
_BUILT_IN = {
    "assert", "buffer", "child_process", "cluster", "constants", "crypto", "dns", "events", "fs", "http", "http2",
    "https", "module", "net", "os", "path", "perf_hooks", "process", "querystring", "readline", "stream", "timers",
    "tls", "tty", "url", "util", "vm", "worker_threads", "zlib",
}  # fmt: skip
_BUILD_FOLDER = re.compile(r"^(?:\./)?(?:(?:dist|build|lib|out|esm?|cjs|types)/)+")


class _Lost(NamedTuple):
    users: set[str]
    names: set[str]
    """All that they take from it."""


class NodeModules:
    def __init__(self, snapshot: CommitFiles, summaries: Mapping[str, Summary]) -> None:
        self.unreadable: list[str] = []
        self._files = {*snapshot.files, *summaries}
        self._manifests: dict[str, dict[str, Any]] = {}
        self._packages: dict[str, list[str]] = defaultdict(list)
        self._configs: dict[str, list[str]] = defaultdict(list)
        self._known: dict[tuple[str, str], list[str]] = {}
        paths = [path for path in snapshot.files if MANIFEST.search(path) and "node_modules/" not in path]
        self._snapshot = snapshot
        self._summaries = summaries
        for path, content in snapshot.read_many(paths):
            manifest = self._remember(path, content)
            if not path.endswith("package.json"):
                self._configs[folder_of(path)].append(path)
            elif isinstance(name := manifest.get("name"), str):
                self._packages[name].append(folder_of(path))

    def _remember(self, path: str, content: bytes) -> dict[str, Any]:
        try:
            manifest = json_settings(decoded(content))
        except (ValueError, RecursionError):
            manifest = None
        if not isinstance(manifest, dict):
            self.unreadable.append(path)
        return self._manifests.setdefault(path, _object(manifest))

    def targets(self, path: str, imported: Import) -> list[Target]:
        name = "" if imported.name == EVERYTHING else imported.name
        if not imported.module:
            return [Target(path, name)]
        return [Target(file, name) for file in self._found(path, imported) or self._in_bundle(imported)]

    def may_import(self, path: str, offered: Collection[str]) -> set[str]:
        """The files with an import that leads nowhere, and that ends as the path does or takes only what it offers."""
        place = "/" + _COMPILED.sub("", path).removesuffix("/index")
        users: set[str] = set()
        for (ending, within), lost in self._lost.items():
            fits = place.endswith(ending) or (lost.names and all(name in offered for name in lost.names))
            if fits and within in folders_above(path):
                users |= lost.users
        return users - {path}

    @cached_property
    def named_by_tools(self) -> dict[str, str]:
        """The files that a tool's config names, such as a test's set-up, each with that config."""
        return {
            file: config
            for config, source in self._tool_configs.items()
            for literal in _LITERAL.findall(source)
            if "/" in literal or _COMPILED.search(literal)
            for file in self._files_at(joined(folder_of(config), literal), as_package=False)
        }

    def _found(self, path: str, imported: Import) -> list[str]:
        key = (folder_of(path), imported.module)
        if key not in self._known:
            self._known[key] = self._resolve(path, imported.module.partition("?")[0].rpartition("!")[2])
        return self._known[key]

    def _resolve(self, path: str, specifier: str) -> list[str]:
        if specifier in (".", "..") or specifier.startswith(("./", "../")):
            return self._files_at(joined(folder_of(path), specifier))
        for folder in folders_above(path):
            for place in self._aliased(folder, specifier):
                if found := self._files_at(place):
                    return found
            imports = self._manifests.get(joined(folder, "package.json"), {}).get("imports")
            if found := self._built_from(folder, list(_mapped(imports, specifier))):
                return found
        return (
            self._in_workspace(specifier) or self._by_bundler(path, specifier) or self._by_convention(path, specifier)
        )

    def _files_at(self, place: str, *, as_package: bool = True) -> list[str]:
        if "*" in place:
            pattern = re.compile("[^/]*".join(map(re.escape, _COMPILED.sub("", place).split("*"))) + r"(/index)?[.\w]*")
            return sorted(filter(pattern.fullmatch, self._files))
        # TypeScript sources import each other by the names that they will have once compiled.
        stems = {place, _COMPILED.sub("", place)}
        names = {place, *(stem + suffix for stem in stems for suffix in _IMPLIED)}
        if found := sorted(names & self._files):
            return found
        if as_package and joined(place, "package.json") in self._manifests:
            return self._entry(place, "")
        return sorted({joined(place, "index") + suffix for suffix in _IMPLIED} & self._files)

    def _aliased(self, folder: str, specifier: str) -> Iterator[str]:
        for config in self._configs.get(folder, ()):
            options = self._options(config, ())
            paths, paths_folder = options.get("paths", (None, ""))
            base_url, base_folder = options.get("baseUrl", (None, ""))
            base = joined(base_folder, base_url) if isinstance(base_url, str) else None
            for place in _mapped(paths, specifier):
                start = folder if "${configDir}" in place else paths_folder if base is None else base
                yield joined(start, place.replace("${configDir}", "."))
            if base is not None:
                yield joined(base, specifier)

    def _options(self, config: str, seen: tuple[str, ...]) -> dict[str, tuple[Any, str]]:
        """The compiler options with those that it inherits, each with the folder of the file that sets it."""
        if config in seen or config not in self._snapshot.files:
            return {}
        if config not in self._manifests:
            self._remember(config, self._snapshot.read(config))
        manifest, folder = self._manifests[config], folder_of(config)
        options: dict[str, tuple[Any, str]] = {}
        for parent in _strings(manifest.get("extends")):
            name, rest = _package_and_rest(parent)
            shared = [joined(package, rest or "tsconfig") for package in self._packages.get(name, ())]
            for place in (joined(folder, parent), *shared):
                options |= self._options(place.removesuffix(".json") + ".json", (*seen, config))
        own = _object(manifest.get("compilerOptions"))
        return options | {key: (own[key], folder) for key in ("paths", "baseUrl") if key in own}

    def _in_workspace(self, specifier: str) -> list[str]:
        name, rest = _package_and_rest(specifier)
        return [file for package in self._packages.get(name, ()) for file in self._entry(package, rest)]

    def _entry(self, package: str, rest: str) -> list[str]:
        manifest = self._manifests[joined(package, "package.json")]
        exports = manifest.get("exports")
        if not any(key.startswith(".") for key in _object(exports)):
            exports = {".": exports}
        stated = list(_mapped(exports, f"./{rest}" if rest else "."))
        if not rest:
            stated += _strings([manifest.get(key) for key in ("source", "module", "main", "types")])
        return self._built_from(package, stated) or self._built_from(package, [rest or "index"])

    def _built_from(self, package: str, entries: list[str]) -> list[str]:
        """A package names what its build writes, which is seldom committed: look for the sources as well."""
        found: list[str] = []
        for entry in entries:
            source = _BUILD_FOLDER.sub("", entry)
            for place in (entry, f"src/{source}", source):
                found += self._files_at(joined(package, place), as_package=False)
        return sorted(set(found))

    def _in_bundle(self, imported: Import) -> list[str]:
        """A workspace's export that is built from a file of another name. Any of the package's roots may be that."""
        name = _package_and_rest(imported.module)[0]
        if name not in self._packages or imported.module.endswith((".css", ".json")):
            return []
        return [file for package in self._packages[name] for file in self._roots.get(package, ())]

    @cached_property
    def _roots(self) -> dict[str, list[str]]:
        """For each package, the sources that its build config names, and those that none of its own imports."""
        sources = [path for path in self._summaries if not is_test(path) and not TOOL_CONFIG.search(path)]
        imported = {
            file
            for path in sources
            for each in self._summaries[path].imports
            for file in (self._found(path, each) if each.module.startswith(".") else ())
        }
        roots: dict[str, list[str]] = defaultdict(list)
        for path in sources:
            if path in self.named_by_tools or (path not in imported and not self._summaries[path].role):
                roots[self._package_of(path)].append(path)
        return roots

    @cached_property
    def _lost(self) -> dict[tuple[str, str], _Lost]:
        """Specifiers that are neither a file nor a dependency: by what follows the alias, and where it must lie."""
        declared = {"", *_BUILT_IN, *self._packages}
        for manifest in self._manifests.values():
            lists = (_object(manifest[key]) for key in manifest if key.lower().endswith("dependencies"))
            declared.update(name.removeprefix("@types/") for names in lists for name in names)
        found: dict[tuple[str, str], _Lost] = defaultdict(lambda: _Lost(set(), set()))
        for path, summary in self._summaries.items():
            for imported in summary.imports:
                is_known = _package_and_rest(imported.module)[0] in declared or ":" in imported.module
                if is_known or imported.module.startswith(".") or self._found(path, imported):
                    continue
                alias, _, rest = _COMPILED.sub("", imported.module).removesuffix("/index").partition("/")
                within = self._package_of(path) if alias in ("@", "~") else ""
                lost = found["/" + (rest or alias.lstrip("@~#$")), within]
                lost.users.add(path)
                if imported.name not in ("", "default", EVERYTHING):
                    lost.names.add(imported.name)
        return found

    @cached_property
    def _tool_configs(self) -> dict[str, str]:
        paths = [path for path in self._summaries if TOOL_CONFIG.search(path) and path in self._snapshot.files]
        return {path: decoded(content) for path, content in self._snapshot.read_many(paths)}

    @cached_property
    def _bundler_aliases(self) -> dict[str, dict[str, list[str]]]:
        """By folder, as tsconfig's `paths` would put them. A config is a program, so only literals can be read."""
        aliases: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for config, source in self._tool_configs.items():
            start = re.search(r"(?i)alias|moduleNameMapper", source)
            for name, value in _ALIAS.findall(source[start.end() :]) if start else ():
                if place := "/".join(_PLACE.findall(value)):
                    home = folder_of(config)
                    # One in `config/` or `.storybook/` serves the package around it.
                    for folder in {home, self._package_of(config)}:
                        aliases[folder][name.rstrip("/")].append(joined(home, place))
                        aliases[folder][name.rstrip("/") + "/*"].append(joined(home, place + "/*"))
        return aliases

    def _package_of(self, path: str) -> str:
        return next((each for each in folders_above(path) if joined(each, "package.json") in self._manifests), "")

    def _by_bundler(self, path: str, specifier: str) -> list[str]:
        for folder in folders_above(path):
            for place in _mapped(self._bundler_aliases.get(folder), specifier):
                if found := self._files_at(place):
                    return found
        return []

    def _by_convention(self, path: str, specifier: str) -> list[str]:
        """Aliases that a framework sets by itself."""
        head, _, rest = specifier.partition("/")
        inner = {"@": rest, "~": rest, "": rest, "$lib": f"lib/{rest}", "src": rest}.get(head)
        for folder in folders_above(path) if inner else ():
            if found := self._files_at(joined(folder, f"src/{inner}")):
                return found
            if joined(folder, "package.json") in self._manifests:
                return self._files_at(joined(folder, inner or ""))
        return []


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _strings(value: Any) -> list[str]:
    """Every string in a value, under whatever conditions it stands."""
    if isinstance(value, str):
        return [value]
    items = value if isinstance(value, list) else _object(value).values()
    return [string for item in items for string in _strings(item)]


def _mapped(patterns: Any, specifier: str) -> Iterator[str]:
    """What `paths`, `exports` or `imports` make of a specifier, the most exact pattern first."""
    for pattern in sorted(_object(patterns), key=lambda key: ("*" in key, -key.find("*"))):
        before, star, after = pattern.partition("*")
        if pattern == specifier or (star and specifier.startswith(before) and specifier.endswith(after)):
            middle = specifier[len(before) : len(specifier) - len(after)]
            yield from (place.replace("*", middle) for place in _strings(patterns[pattern]))


def _package_and_rest(specifier: str) -> tuple[str, str]:
    names = specifier.split("/")
    length = 2 if specifier.startswith("@") else 1
    return "/".join(names[:length]), "/".join(names[length:])
