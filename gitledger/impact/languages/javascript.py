"""JavaScript and TypeScript: ES modules, CommonJS, and the file that a specifier stands for."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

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
    is_test,
    joined,
    members,
    text,
)
from gitledger.system.jsonfile import json_settings
from gitledger.system.textfile import decoded

if TYPE_CHECKING:
    from tree_sitter import Node

# The file that a JavaScript or TypeScript specifier stands for, as Node, `tsc` and bundlers find it.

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
                start = paths_folder if base is None else base
                if "${configDir}" in place:
                    start = folder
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


# The imports and definitions of one file.

COMPONENTS = (".vue", ".svelte", ".astro")
"""Only their scripts are read. That finds what they import, but not the templates that use them."""

_QUERY = """
[(comment) (string_fragment) (regex_pattern)] @inert
[(import_statement) (export_statement)] @statement
(call_expression function: (import)) @load
(call_expression function: (identifier) @function (#eq? @function "require")) @load
"""
_JAVASCRIPT = Grammar("tree_sitter_javascript", "language", _QUERY + "(jsx_text) @inert")
_TYPESCRIPT = Grammar("tree_sitter_typescript", "language_typescript", _QUERY)
_TSX = Grammar("tree_sitter_typescript", "language_tsx", _QUERY + "(jsx_text) @inert")
_SCRIPT = re.compile(rb"""<script\b(?:[^>"']|"[^"]*"|'[^']*')*>(.*?)</script>|\A---\n(.*?)\n---""", re.DOTALL)
_TAKES_NAMES = re.compile(r"\w+\s*(?:type\s*)?\{\s*[\w$]")
_IMPORTING = re.compile(
    rb"""\b(?:import|export)\b[\w\s{},*$]*\bfrom\b.*|\b(?:from|import|require)\s*\(?\s*["'`].*|^\s*import\b.*""",
    re.MULTILINE,
)
_AMBIENT = re.compile(r"""declare\s+(?:global\b|module\s*["'])""")
_SHARED_OBJECT = re.compile(r"(?:globalThis|global|(?:Array|Date|Function|Number|Object|Promise|String)\.prototype)\.")
_LONE_AMPERSAND = re.compile(rb"(?<!&)&(?![&=])")
_GENERIC_SIGNATURE = re.compile(rb"""(?<=[\w\])>}'"])[ \t\r]*\n\s*(?=[ \t]<)""")
_BY_NAME = re.compile(
    rb"""(require\.resolve|(?:jest|vi)\.(?:mock|requireActual|importActual)|new URL)\(\s*["']([^"'\n]+)["']"""
)
_REFERENCE = re.compile(rb"""^///\s*<reference\s+path=["']([^"'\n]+)["']""", re.MULTILINE)
_EXPORTED = re.compile(r"(?:module\.)?exports\.([\w$]+)|([\w$]+)\.prototype(\.[\w$]+)")
_METHODS = ("method_definition", "method_signature", "abstract_method_signature", "field_definition")
_NAME = re.compile(r"[\w$]+")


def _parse(path: str, source: bytes) -> Parsed:
    name = path.lower()
    if name.endswith(COMPONENTS):
        return Parsed(_TYPESCRIPT, b"\n".join(script or front for script, front in _SCRIPT.findall(source)))
    if name.endswith((".ts", ".mts", ".cts")):
        # The grammar does not know `export type *`; for dependants it is the same as `export *`.
        return _parsed(_TYPESCRIPT, source.replace(b"export type *", b"export      *"))
    if name.endswith(".tsx"):
        return _parsed(_TSX, source)
    plain = _parsed(_JAVASCRIPT, source)
    # Most of Flow's annotations read as TypeScript.
    return typed if plain.flaw and not (typed := _parsed(_TSX, source)).flaw else plain


def _parsed(grammar: Grammar, source: bytes) -> Parsed:
    """Two common things that the grammars wrongly reject are respelled, with every byte still in its place."""
    parsed = Parsed(grammar, source)
    if not parsed.flaw:
        return parsed
    respelled = bytearray(source)
    if grammar is _TYPESCRIPT:
        # An overload that starts with `<T>` needs a semicolon before it.
        for gap in _GENERIC_SIGNATURE.finditer(parsed.code):
            respelled[gap.end()] = ord(";")
    else:
        # In JSX, a `&` is taken for the start of an entity.
        for found in _LONE_AMPERSAND.finditer(source):
            if _is_rejected(parsed.root.descendant_for_byte_range(*found.span())):
                respelled[found.start()] = ord("|")
    again = Parsed(grammar, bytes(respelled))
    return parsed if again.flaw else again


def _is_rejected(node: "Node | None") -> bool:
    return bool(node and (node.is_error or (node.parent and node.parent.is_error)))


def _exports(parsed: Parsed) -> list[str] | None:
    """`None` for CommonJS, whose exports are made as it runs."""
    statements = [node for node in parsed.root.named_children if node.type == "export_statement"]
    if not statements or parsed.flaw:
        return None
    names: list[str] = []
    for statement in statements:
        if statement.child_by_field_name("declaration"):
            if all(child.type != "default" for child in statement.children):
                names += [definition.name for definition in _declared(statement, parsed.source)]
        else:
            names += [imported.alias for imported in _of_statement(statement)]
    return sorted({name for name in names if name and MEMBER not in name})


def _role(parsed: Parsed) -> Role:
    if any(node.type == "ambient_declaration" and _AMBIENT.match(text(node)) for node in parsed.root.named_children):
        return "global"
    if any(_SHARED_OBJECT.match(left) for _, left, _ in _assignments(parsed.root)):
        return "global"
    return "program" if parsed.source.startswith(b"#!") else ""


def _imports(parsed: Parsed) -> Iterator[Import]:
    stated = [imported for node in parsed.captured("statement") for imported in _of_statement(node)]
    stated += [imported for node in parsed.captured("load") for imported in _of_call(node)]
    stated += _commonjs_exports(parsed.root)
    yield from stated
    holders = {imported.alias: imported.module for imported in stated if imported.alias and not imported.name}
    for holder, rest in members(parsed.code, holders):
        yield Import(holders[holder], rest.partition(".")[0], MEMBER)
    for call in _BY_NAME.finditer(parsed.source):
        if parsed.code.startswith(call[1], call.start()):
            yield Import(call[2].decode())
    yield from (Import("./" + path.decode()) for path in _REFERENCE.findall(parsed.source))


def _of_statement(statement: "Node") -> Iterator[Import]:
    module = field(statement, "source")[1:-1]
    kinds = [child.type for child in statement.children]
    if module and "*" in kinds:
        yield Import(module, EVERYTHING)
    elif module and not _TAKES_NAMES.match(text(statement)):
        yield Import(module)
    if "default" in kinds:
        value = statement.child_by_field_name("declaration") or statement.child_by_field_name("value")
        yield from _as_default(value)
    elif "=" in kinds:
        yield from _as_default(statement.named_children[0])
    for clause in statement.named_children:
        for part in clause.named_children if clause.type == "import_clause" else [clause]:
            if part.type == "identifier" and module:
                yield from _whole(module, text(part))
            elif part.type in ("namespace_import", "namespace_export"):
                yield Import(module, alias=text(part.children[-1]))
            elif part.type == "import_require_clause":
                yield from _whole(field(part, "source")[1:-1], text(part.named_children[0]))
            elif part.type in ("named_imports", "export_clause"):
                names = ((field(item, "name"), field(item, "alias")) for item in part.named_children)
                yield from (Import(module, name, alias or name) for name, alias in names if name)


def _whole(module: str, alias: str) -> Iterator[Import]:
    """Across ES modules and CommonJS, one name can stand for the default export or for all exports."""
    yield Import(module, "default", alias)
    yield Import(module, alias=alias)


def _as_default(value: "Node | None") -> Iterator[Import]:
    if value and (name := text(value) if value.type == "identifier" else field(value, "name")):
        yield Import("", name, "default")


def _of_call(call: "Node") -> Iterator[Import]:
    argument = next((node for node in inside(call, "arguments") if node.type != "comment"), None)
    if not argument or argument.type not in ("string", "template_string") or not (module := text(argument)[1:-1]):
        return
    module = re.sub(r"\$\{[^}]*\}", "*", module)
    user, pattern = call.parent, None
    if user and user.type == "await_expression":
        user = user.parent
    if user and user.type == "variable_declarator":
        pattern = user.child_by_field_name("name")
    if pattern and pattern.type == "identifier":
        yield from _whole(module, text(pattern))
    elif pattern and pattern.named_children:
        for item in pattern.named_children:
            name = field(item, "key") or field(item, "left") or text(item)
            if _NAME.fullmatch(name):
                yield Import(module, name, field(item, "value") or name)
            else:
                yield Import(module)
    elif user and user.type == "assignment_expression" and field(user, "left") == "module.exports":
        yield Import(module, EVERYTHING)
        yield Import(module, "default", "default")
    else:
        yield Import(module)


def _assignments(root: "Node") -> Iterator[tuple["Node", str, "Node"]]:
    for statement in root.named_children:
        if statement.type == "expression_statement" and statement.named_children:
            assignment = statement.named_children[0]
            if assignment.type == "assignment_expression" and (value := assignment.child_by_field_name("right")):
                yield statement, field(assignment, "left"), value


def _commonjs_exports(root: "Node") -> Iterator[Import]:
    for _, left, value in _assignments(root):
        if left == "module.exports":
            yield from _as_default(value)
            pairs = ((field(item, "value"), field(item, "key")) for item in value.named_children if item.type == "pair")
            yield from (Import("", name, key) for name, key in pairs if _NAME.fullmatch(name))
        elif (exported := _EXPORTED.fullmatch(left)) and exported[1] and value.type == "identifier":
            yield Import("", text(value), exported[1])


def _definitions(parsed: Parsed) -> Iterator[Definition]:
    source = parsed.source
    for statement in parsed.root.named_children:
        yield from _declared(statement, source)
    for statement, left, value in _assignments(parsed.root):
        if left == "module.exports" and value.type == "object":
            for item in value.named_children:
                if (name := field(item, "name") or field(item, "key")) and not _NAME.fullmatch(field(item, "value")):
                    yield define(name, item, source)
        elif left == "module.exports" and value.type != "identifier":
            yield from _with_members(field(value, "name") or "default", statement, value, source)
        elif (exported := _EXPORTED.fullmatch(left)) and value.type != "identifier":
            yield define(exported[1] or exported[2] + exported[3], statement, source)


def _declared(statement: "Node", source: bytes) -> Iterator[Definition]:
    node = statement.child_by_field_name("declaration") or statement
    if node.type == "ambient_declaration" and node.named_children:
        node = node.named_children[0]
    if node.type == "expression_statement" and text(node).startswith("namespace "):
        node = node.named_children[0]
    if node.type in ("lexical_declaration", "variable_declaration"):
        for declarator in node.named_children:
            is_import = field(declarator, "value").startswith(("require(", "await import("))
            if is_import:
                continue
            for name in _bound(declarator.child_by_field_name("name")):
                yield from _with_members(name, statement, declarator.child_by_field_name("value") or node, source)
    elif node.type == "export_statement":
        if (value := node.child_by_field_name("value")) and value.type != "identifier":
            yield from _with_members(field(value, "name") or "default", statement, value, source)
    elif name := field(node, "name"):
        yield from _with_members(name, statement, node, source)


def _bound(pattern: "Node | None") -> Iterator[str]:
    """The names that a declaration binds: `a` and `c` for `{a, b: c = 1}`."""
    if not pattern:
        return
    if pattern.type in ("identifier", "shorthand_property_identifier_pattern"):
        yield text(pattern)
    elif inner := pattern.child_by_field_name("left") or pattern.child_by_field_name("value"):
        yield from _bound(inner)
    else:
        for part in pattern.named_children:
            yield from _bound(part)


def _with_members(name: str, statement: "Node", value: "Node", source: bytes) -> Iterator[Definition]:
    yield define(name, statement, source)
    for member in value.named_children if value.type == "object" else inside(value, "body"):
        if member.type.endswith(_METHODS):
            yield define(
                f"{name}.{field(member, 'name') or field(member, 'property')}".replace("#", ""), member, source
            )
        elif value.type == "internal_module":
            yield from (inner._replace(name=f"{name}.{inner.name}") for inner in _declared(member, source))


JAVASCRIPT = Language(
    "javascript", _parse, _imports, _definitions, NodeModules, exports=_exports, importing=_IMPORTING, role=_role
)
