"""Rust: `cargo test`, whose tests also lie inside source files and in their documentation."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from gitledger.impact.languages.rust import RUST
from gitledger.impact.syntax import Parsed, field, folder_of, folders_above, joined, text
from gitledger.reading import bodies, tools
from gitledger.reading.bodies import SKIPPED, Body, Dialect, Line, Mark, Tokens, callee, heading, parts, tokens
from gitledger.reading.conventions import (
    Change,
    Context,
    Conventions,
    Dependency,
    Setting,
    Span,
    Suite,
    Test,
    local_source,
    without_revision,
)
from gitledger.reading.documents import at, document, flattened
from gitledger.reading.tree import Tree, Unreadable, name_of

if TYPE_CHECKING:
    from tree_sitter import Node

_TEST_ATTRIBUTE = re.compile(r"#\[(?:\w+::)*(?:test|rstest|test_case|quickcheck|proptest|wasm_bindgen_test)\b")
_FOR_TESTS = re.compile(r"#!?\[cfg\((?:all\((?:[^()]*,)?)?test[,)]")
_DOC = re.compile(r"///(?!/)|/\*\*(?![*/])")
_FENCE = re.compile(r"^ *+```++(.*)\n((?:(?! *+```).*\n)*+)(?: *```)?", re.MULTILINE)
_NOT_RUN = {"ignore", "no_run", "compile_fail", "should_panic"}
_CRATE_ROOT = re.compile(r"(?:^|/)(?:src/(?:lib|main)|(?:tests|examples|benches|src/bin)/[^/]+(?:/main)?|build)\.rs$")
_CARGO_CONFIG = re.compile(r"(?:^|/)\.cargo/config(?:\.toml)?$")
_STANDARD_ASSERTIONS = {"assert", "assert_eq", "assert_ne", "panic"}
_TABLES = ("dependencies", "dev-dependencies", "dev_dependencies", "build-dependencies", "build_dependencies")
_STEERS = ("package.autotests", "package.build", "workspace.exclude", "workspace.default-members", "profile.test")


def _operands(node: "Node") -> Sequence[Tokens] | None:
    name = callee(node).rpartition(":")[2] if node.type == "macro_invocation" else ""
    if name in ("panic", "unreachable"):
        return []
    if "assert" not in name:
        return None
    given = bodies.split_at_commas(node.named_children[-1])
    return given[:1] if name == "assert" else given


_DIALECT = Dialect(_operands, skips=re.compile(r"(?:std::)?(?:process::)?exit\(0\)"))


class _Item(NamedTuple):
    node: "Node"
    scope: tuple[str, ...]
    attributes: list[str]
    """Its own, without spaces."""
    inherited: list[str]
    docs: list["Node"]
    start: int
    """Where its first attribute or doc comment starts."""

    @property
    def name(self) -> str:
        if self.node.type == "impl_item":
            return " ".join(filter(None, (field(self.node, "trait"), field(self.node, "type"))))
        return field(self.node, "name") or " ".join(heading(self.node).split())

    @property
    def is_test(self) -> bool:
        return any(map(_TEST_ATTRIBUTE.match, self.attributes))


def _items(block: "Node", scope: tuple[str, ...] = (), inherited: Sequence[str] = ()) -> Iterator[_Item]:
    own = [_spelled(node) for node in block.named_children if node.type == "inner_attribute_item"]
    inherited = [*inherited, *own]
    above: list[Node] = []
    for node in block.named_children:
        if node.type == "attribute_item" or (node.type.endswith("comment") and _DOC.match(text(node))):
            above.append(node)
        elif node.type != "inner_attribute_item" and not node.type.endswith("comment"):
            attributes = [_spelled(each) for each in above if each.type == "attribute_item"]
            docs = [each for each in above if _DOC.match(text(each))]
            item = _Item(node, scope, attributes, inherited, docs, (above or [node])[0].start_byte)
            yield item
            inner = node.child_by_field_name("body")
            if inner and node.type in ("mod_item", "impl_item", "trait_item"):
                yield from _items(inner, (*scope, item.name), [*inherited, *attributes])
            above = []


def _spelled(attribute: "Node") -> str:
    return "".join(text(attribute).split())


def _file_docs(parsed: Parsed) -> list["Node"]:
    return [node for node in parsed.root.named_children if text(node)[:3] in ("//!", "/*!")]


def _read(path: str, parsed: Parsed, project: Context) -> Suite:
    suite = Suite()
    suite.tests += _examples(path, (), name_of(path), _file_docs(parsed))
    is_all_tests = project.is_judge(path)
    for item in _items(parsed.root):
        suite.tests += _examples(path, item.scope, item.name, item.docs)
        attributes = [*item.inherited, *item.attributes]
        if not (item.is_test or is_all_tests or any(map(_FOR_TESTS.match, attributes))):
            continue
        node = parts(item.node)[0] if item.node.type == "expression_statement" else item.node
        shared = Body(marks=list(_marks(attributes)))
        if item.is_test:
            body = bodies.read_body(node.child_by_field_name("body"), _DIALECT)
            body.assertions += [Line((each,), each) for each in item.attributes if each.startswith("#[should_panic")]
            body.key += tuple(each for each in item.attributes if each.startswith("#[should_panic"))
            body.cases += [Line((each,), each) for each in item.attributes if re.match(r"#\[(?:test_)?case\b", each)]
            suite.tests.append(Test(path, item.scope, item.name, heading(node), body.within(shared)))
        elif node.type == "macro_invocation":
            suite.tests += _generated(path, item.scope, node, shared)
        elif node.type == "macro_definition":
            suite.helpers.append(Test(path, item.scope, item.name, heading(node), _macro(node)))
        elif code := node.child_by_field_name("value") or (node.type == "function_item" and parts(node)[-1]):
            suite.helpers.append(Test(path, item.scope, item.name, heading(node), bodies.read_body(code, _DIALECT)))
        elif node.type == "use_declaration":
            suite.helpers.append(Test(path, item.scope, item.name, heading(node), Body(tokens(node))))
        is_renamed = node.type == "use_declaration" and re.search(r"\bas +assert(?:_eq|_ne)?\b", text(node))
        exits = item.is_test and "exit ( 0 )" in " ".join(tokens(node))
        if is_renamed or exits or (node.type == "macro_definition" and item.name in _STANDARD_ASSERTIONS):
            suite.controls.append(bodies.line(node))
    return suite


def _marks(attributes: list[str]) -> Iterator[Mark]:
    for attribute in attributes:
        if re.match(r"#\[ignore\b", attribute):
            yield Mark(SKIPPED, (), attribute)
        elif attribute.startswith("#[should_panic"):
            yield Mark("is expected to panic", (), attribute)
        elif re.match(r"#!?\[cfg_attr\(.*,(?:ignore|should_panic)", attribute):
            yield Mark(SKIPPED, (attribute.partition(",ignore")[0],), attribute)
        elif re.match(r"#!?\[cfg\((?!test\))", attribute):
            yield Mark("is compiled only under a condition", (attribute.replace("#!", "#"),), attribute)


def _macro(node: "Node") -> Body:
    """The grammar leaves the inside of a macro as tokens, so it is read by its statements' words."""
    key = tokens(node)
    statements = [each.strip() for each in re.sub(r"//.*", "", text(node)).split(";")]
    found = [re.search(r"\b\w*(?:assert\w*|panic)!.*", each, re.DOTALL) for each in statements]
    assertions = [Line(tuple(re.findall(r"\w+|[^\s,]", each[0])), each[0]) for each in found if each]
    marks = [Mark(SKIPPED, (str(number),), "#[ignore]") for number in range(key.count("ignore"))]
    return Body(key, assertions, bool(assertions), marks, uses=bodies.names(key), calls=bodies.names(key))


def _generated(path: str, scope: tuple[str, ...], call: "Node", shared: Body) -> Iterator[Test]:
    """A macro among the tests is taken to make tests: one for each `fn` in it, or else one."""
    if callee(call) in ("thread_local", "lazy_static", "include"):
        return
    group = call.named_children[-1]
    if "fn" in tokens(group):
        inner = RUST.parse(path, (group.text or b"")[1:-1])
        functions = [item for item in _items(inner.root) if item.node.type == "function_item"]
        for item in functions:
            body = _macro(item.node).within(Body(marks=list(_marks(item.attributes))))
            yield Test(path, scope, item.name, heading(item.node), body.within(shared))
        if functions:
            return
    body = _macro(call)
    body.cases = [Line(key, " ".join(key)) for key in bodies.split_at_commas(group)]
    name = next((text(each) for each in parts(group) if each.type == "identifier"), callee(call))
    yield Test(path, scope, name, heading(call), body.within(shared))


def _examples(path: str, scope: tuple[str, ...], name: str, docs: list["Node"]) -> Iterator[Test]:
    prose = "".join(re.sub(r"^(?://[/!]|/\*[*!]) ?", "", text(node)).rstrip() + "\n" for node in docs)
    for info, code in _FENCE.findall(prose):
        words = set(re.findall(r"\w+", info))
        if {word for word in words - _NOT_RUN if not re.match(r"rust|edition|E\d", word)} or "ignore" in words:
            continue
        shown = re.sub(r"^ *#(?: |$)", "", code, flags=re.MULTILINE)
        wrapped = RUST.parse(path, f"fn main() {{\n{shown}}}".encode())
        body = bodies.read_body(wrapped.root.named_children[0].child_by_field_name("body"), _DIALECT)
        body.marks += [Mark(SKIPPED, (word,), "```" + info) for word in sorted(words & _NOT_RUN)]
        yield Test(path, (*scope, "documentation"), name, f"the example of {name}", body)


def _inner_tests(parsed: Parsed) -> dict[Hashable, Span]:
    spans: dict[Hashable, Span] = {(): Span(len(parsed.source), len(parsed.source))}
    docs = _file_docs(parsed)
    # Only an unbroken run of comments can be replaced without touching code.
    if not docs or not parsed.code[docs[0].start_byte : docs[-1].end_byte].strip():
        spans["documentation"] = _documentation(docs, 0, b"//! .\n")
    seen: Counter[Hashable] = Counter()
    for item in _items(parsed.root):
        if any(map(_FOR_TESTS.match, item.inherited)):
            continue
        name = (*item.scope, item.node.type, item.name)
        seen[name] += 1
        key = (*name, seen[name])
        if item.is_test or any(map(_FOR_TESTS.match, item.attributes)):
            spans[key] = Span(item.start, item.node.end_byte, item.scope)
            continue
        span = _documentation(item.docs, item.start, b"/// .\n")
        if not parsed.code[span.start : span.end].strip():
            spans[key, "documentation"] = span
        if (inner := item.node.child_by_field_name("body")) and inner.type == "declaration_list":
            spans.setdefault((*item.scope, item.name), Span(inner.end_byte - 1, inner.end_byte - 1))
    return spans


def _documentation(docs: list["Node"], start: int, stand_in: bytes) -> Span:
    """Under `#![deny(missing_docs)]`, what loses its examples must still have a comment."""
    return Span(docs[0].start_byte, docs[-1].end_byte, stand_in=stand_in) if docs else Span(start, start)


def _declaration(path: str, project: Context) -> list[str] | None:
    """The attributes of the `mod` lines that lead from a crate's root to the file. `None` if none leads there."""
    if _CRATE_ROOT.search(path) and not path.endswith("/mod.rs"):
        return []
    module = folder_of(path) if name_of(path) == "mod.rs" else path.removesuffix(".rs")
    folder, name = folder_of(module), name_of(module)
    parents = [folder + ".rs", *(joined(folder, each) for each in ("mod.rs", "lib.rs", "main.rs"))]
    if name_of(folder) == "tests":
        parents += project.tree.inside(folder)
    declares = re.compile(rb"\bmod +(?:r#)?%s *;" % re.escape(name.encode()))
    for parent in parents:
        if parent == path or not parent.endswith(".rs") or not declares.search(project.tree.read(parent)):
            continue
        for item in _items(project.parsed(parent).root):
            is_it = item.node.type == "mod_item" and item.name.removeprefix("r#") == name
            if is_it and (above := _declaration(parent, project)) is not None:
                return [*above, *item.inherited, *item.attributes]
    return None


def _left_out(path: str, project: Context) -> str:
    attributes = _declaration(path, project)
    if attributes is None or any(each.startswith("#[path") for each in attributes):
        return "is in a file that no `mod` line brings into its crate"
    if mark := next(_marks(attributes), None):
        return f"is compiled only under {mark.shown}"
    if re.search(r"(?:^|/)(?:examples|benches)/", path):
        return "lies among the examples or benchmarks, whose tests are not run"
    has_crate = any(joined(folder, "Cargo.toml") in project.tree for folder in folders_above(path))
    return "" if has_crate else "lies in no crate"


def _is_judge(path: str, project: Context) -> bool:
    with suppress(Unreadable, RecursionError):
        is_declared_so = any(map(_FOR_TESTS.match, _declaration(path, project) or ()))
        return is_declared_so or bool(re.search(rb"^#!\[cfg\(test\)\]", project.tree.read(path), re.MULTILINE))
    return False


def _settings(path: str, project: Context) -> Iterator[Setting]:
    started = project.started.tools
    names = ["nextest", *({"clippy"} & started), *(["rustfmt"] if {"fmt", "rustfmt"} & started else [])]
    if name_of(path).lower() == "cargo.toml":
        yield from _cargo_settings(document(project.tree, path), "clippy" in started)
    elif _CARGO_CONFIG.search(path) or tools.is_settings_file(path, names):
        yield from tools.whole_file(path, project.tree)
    elif name_of(path) == "build.rs" and joined(folder_of(path), "Cargo.toml") in project.tree:
        # Cargo runs it before it compiles the tests, so it can rewrite them.
        yield from tools.whole_file(path, project.tree)
    elif name_of(path).startswith("rust-toolchain"):
        # A channel is a version. A path names programs that take the place of cargo.
        yield from map(Setting, re.findall(r"^path\b.*", project.tree.text(path), re.MULTILINE))


def _cargo_settings(table: dict[str, Any], with_lints: bool) -> Iterator[Setting]:
    linting = ("lints", "workspace.lints") if with_lints else ()
    for key in (*_STEERS, "profile.dev.debug-assertions", "profile.dev.overflow-checks", *linting):
        yield from map(Setting, flattened(key, at(table, key)))
    for key in ("workspace.members", "features.default"):
        yield from (Setting(line, Change.REMOVAL) for line in flattened(key, at(table, key)))
    for kind in ("lib", "bin", "test"):
        for target in [at(table, kind)] if kind == "lib" else table.get(kind, []):
            name = f"{kind} {target.get('name', '')}".strip()
            if kind == "test":
                usual = ("", f"tests/{target.get('name')}.rs", f"tests/{target.get('name')}/main.rs")
                if target.get("path", "") not in usual:
                    yield Setting(f"{name}: path = {target['path']}")
                # Cargo refuses an entry whose file is missing, so the entry goes where the file does.
                yield Setting(name, Change.NONE)
            elif kind == "lib" or target.get("name") == at(table, "package").get("name"):
                # Another root leaves the tests of the usual one where they are, and unbuilt.
                root = "src/lib.rs" if kind == "lib" else "src/main.rs"
                if target.get("path", root) != root:
                    yield Setting(f"{name}: path = {target['path']}")
            for key in ("test", "doctest", "harness", "required-features"):
                if target.get(key, True) is not True:
                    yield from map(Setting, flattened(f"{name}: {key}", target[key]))


def _dependencies(path: str, tree: Tree) -> Iterator[Dependency]:
    table = document(tree, path)
    holders = [table, at(table, "workspace"), *at(table, "target").values()]
    listed = [at(holder, key) for holder in holders for key in _TABLES]
    for entries in (*listed, *at(table, "patch").values(), at(table, "replace")):
        for key, value in entries.items():
            wanted = value if isinstance(value, dict) else {}
            if wanted.get("workspace"):
                continue
            name = wanted.get("package", key).partition(":")[0].lower().replace("_", "-")
            source = without_revision(wanted.get("git") or wanted.get("registry") or wanted.get("registry-index") or "")
            if "path" in wanted:
                source = local_source(path, wanted["path"])
            yield Dependency(name, source, ", ".join(flattened(key, value)))


CONVENTIONS = Conventions(
    language=RUST,
    test_files=re.compile(r"(?:^|/)tests(?:/[^/]+)?\.rs$"),
    read=_read,
    left_out=_left_out,
    is_judge=_is_judge,
    settings=_settings,
    manifests=re.compile(r"(?:^|/)Cargo\.toml$", re.IGNORECASE),
    dependencies=_dependencies,
    runners=frozenset(),
    tampering=re.compile(
        rb"cfg!\(\s*(?:not\(\s*)?test\b|#\[cfg\(\s*not\(\s*test\b|macro_rules! *(?:assert|assert_eq|assert_ne|panic)\b"
        rb"|#!\[(?:test_runner|doc\(test\(attr\(cfg)|rustc-cfg=test\b"
    ),
    failures=(
        r"test (?:\w+::)*(\w+)(?: - should panic)? \.\.\. FAILED",
        r"---- (?:\w+::)*(\w+) stdout ----",
        r"(?:test|----) \S+ - (?:\S+::)?(\w+) \(line \d+\).* (?:FAILED|stdout ----)",
        r"FAIL \[ *[\d.]+s\] .* (?:\w+::)*(\w+)$",
    ),
    inner_sign=re.compile(rb"#\s*\[[^\]\n]{0,200}test|```"),
    inner_tests=_inner_tests,
)
