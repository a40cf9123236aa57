"""Go: `go test`, with or without testify."""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from gitledger.impact.languages.go import GO
from gitledger.impact.syntax import Parsed, field, folders_above, joined, text
from gitledger.reading import bodies, tools
from gitledger.reading.bodies import Body, Dialect, Line, Mark, Tokens, callee, heading, parts, tokens
from gitledger.reading.conventions import (
    PUBLISHED,
    Change,
    Context,
    Conventions,
    Dependency,
    Setting,
    Suite,
    Test,
    local_source,
)
from gitledger.reading.tree import Tree, name_of

if TYPE_CHECKING:
    from tree_sitter import Node

_T = r"(?:t\w?|b|f|c|test|\w+\.t|\w+\.T\(\))"
_FAILS = re.compile(_T + r"\.(?:Errorf?|Fatalf?|Fail|FailNow)|panic")
_ASSERTS = re.compile(
    r"(?:assert|require|is|qt|\w+\.(?:Assert|Require)\(\))\.(?!New$)\w+|(?:s|suite)\.(?:Equal|NoError|True)"
)
_TEST_NAME = re.compile(r"(?:Test|Fuzz|Example)(?![a-z]).*")
_CONSTRAINT = re.compile(rb"^//(?:go:build| *\+build) +(.*?)\r?$", re.MULTILINE)
_OUTPUT = re.compile(r"//\s*(?:unordered )?output:((?:.*\n\s*//)*.*)", re.IGNORECASE)
_PLATFORM = re.compile(
    r"_(aix|android|darwin|dragonfly|freebsd|hurd|illumos|ios|js|linux|nacl|netbsd|openbsd|plan9|solaris|wasip1|windows"
    r"|zos|386|amd64|arm|arm64|loong64|mips\w*|ppc64(?:le)?|riscv64|s390x?|sparc64|wasm)_test\.go$"
)
_DIRECTIVES = {
    "module",
    "go",
    "toolchain",
    "godebug",
    "require",
    "replace",
    "exclude",
    "retract",
    "tool",
    "ignore",
    "use",
}


def _operands(node: "Node") -> Sequence[Tokens] | None:
    if node.type != "call_expression":
        return None
    name = callee(node)
    if _FAILS.fullmatch(name):
        return []
    if _ASSERTS.fullmatch(name):
        return [key for key in map(tokens, bodies.arguments(node)) if key != ("t",)]
    return None


_DIALECT = Dialect(
    _operands,
    skips=re.compile(_T + r"\.Skip(?:f|Now)?\(|runtime\.Goexit\("),
    subtests=re.compile(r'\w+\.Run\(\s*"[^"]*"\s*,'),
)


def _read(path: str, parsed: Parsed, project: Context) -> Suite:
    suite = Suite()
    package = next((node for node in parts(parsed.root) if node.type == "package_clause"), parsed.root)
    shared = Body()
    for found in _CONSTRAINT.finditer(parsed.source[: package.start_byte]):
        key = tuple(re.findall(r"!?[\w.]+", found[1].decode("utf-8", "replace")))
        shared.marks.append(Mark("gets a build constraint", key, found[0].decode("utf-8", "replace")))
    for node in parts(parsed.root):
        if node.type in ("function_declaration", "method_declaration"):
            _function(path, node, shared, suite, is_suite=b"Suite" in parsed.source)
        elif node.type == "var_declaration":
            specs = [spec for child in parts(node) for spec in (child, *parts(child))]
            for name, value in filter(None, map(bodies.binding, specs)):
                suite.helpers.append(Test(path, (), name, f"var {name} = {heading(value)}", _body(value)))
    return suite


def _function(path: str, node: "Node", shared: Body, suite: Suite, is_suite: bool) -> None:
    name, code = field(node, "name"), node.child_by_field_name("body")
    body = _body(code)
    scope = tuple(re.findall(r"(\w+)\)", field(node, "receiver")))
    if name == "TestMain":
        if not _hands_on_result(text(code)):
            suite.controls.append(bodies.line(node))
        return
    steers = r"\bflag\.(?:Set|Lookup)\(\s*\"test\.|os\.Args *="
    if name == "init" and re.search(r"\b(?:os|syscall)\.Exit\(0\)|" + steers, text(code)):
        suite.controls.append(bodies.line(node))
    if not _TEST_NAME.fullmatch(name):
        suite.helpers.append(Test(path, scope, name, heading(node), body))
        return
    if scope and not is_suite:
        body.marks.append(Mark("becomes a method, which `go test` does not run", (), heading(node)))
    if name.startswith("Example"):
        output = _OUTPUT.search(text(code))
        if not output:
            # It is compiled, and never run.
            return
        body.assertions.append(Line(tuple(output[1].replace("//", " ").split()), output[0]))
        body.key += body.assertions[-1].key
    suite.tests.append(Test(path, scope, name, heading(node), body.within(shared)))


def _body(node: "Node | None") -> Body:
    return bodies.read_body(node, _DIALECT)


def _hands_on_result(code: str) -> bool:
    """Whether a `TestMain` runs the tests, and ends with their result and no other."""
    code = re.sub(r"//.*", "", code)
    run = re.search(
        r"^\t?(?:(\w+) *:?= *|os\.Exit\()?\w+\.Run\(\)|\{ *os\.Exit\(\w+\.Run\(\)\)|VerifyTestMain", code, re.M
    )
    if not run or re.search(r"\breturn\b|\"test\.|os\.Args", code[: run.start()]):
        return False
    result = run[1] or "no result"
    is_overwritten = re.search(rf"\b{result} *[-*&]?=(?!=) *(?![1-9 ])", code[run.end() :])
    exits = re.findall(r"\.Exit\((.*)\)", code)
    return not is_overwritten and all(re.fullmatch(rf"{result}|[1-9]|\w+\.Run\(\)", each) for each in exits)


def _left_out(path: str, project: Context) -> str:
    if not path.endswith("_test.go"):
        return "is in a file whose name does not end in _test.go"
    if re.search(r"(?:^|/)(?:[._]|testdata/|vendor/)", path):
        return "lies where `go test` does not look"
    if platform := _PLATFORM.search(name_of(path)):
        return f"is built only for {platform[1]}"
    modules = [folder for folder in folders_above(path) if joined(folder, "go.mod") in project.tree]
    return f"belongs to the separate module in {modules[0]}" if len(modules) > 1 else ""


def _directives(path: str, tree: Tree) -> Iterator[tuple[str, list[str]]]:
    """Each directive of a `go.mod` or `go.work` with its words, also where a block holds several."""
    block = ""
    for number, line in enumerate(tree.text(path).split("\n"), 1):
        words = re.findall(r'=>|[()]|(?:(?!=>)[^\s()"`])+', line.partition("//")[0])
        if words == [")"]:
            block = ""
        elif words and not block and words[0] not in _DIRECTIVES:
            raise ValueError(f"line {number} has no directive")
        elif words[1:] == ["("]:
            block = words[0]
        elif words[1:] != ["(", ")"] and words:
            yield (block, words) if block else (words[0], words[1:])


def _settings(path: str, project: Context) -> Iterator[Setting]:
    if name_of(path) in ("go.mod", "go.work"):
        if name_of(path) == "go.work":
            yield Setting("go.work exists")
        for directive, words in _directives(path, project.tree):
            if directive in ("ignore", "use"):
                yield Setting(" ".join([directive, *words]), Change.REMOVAL if directive == "use" else Change.ANY)
    elif tools.is_settings_file(path, {tool.removesuffix("-lint") for tool in project.started.tools} & {"golangci"}):
        yield from tools.whole_file(path, project.tree)


def _dependencies(path: str, tree: Tree) -> Iterator[Dependency]:
    directives = list(_directives(path, tree))
    replaced = {}
    for directive, words in directives:
        if directive == "module":
            yield Dependency(_module(words[0]), PUBLISHED, "")
        elif directive == "replace":
            target = words[words.index("=>") + 1]
            source = local_source(path, target) if target.startswith((".", "/")) else _module(target)
            name = _module(words[0])
            replaced[name] = Dependency(name, "" if source == name else source, "replace " + " ".join(words))
            yield replaced[name]
    for directive, words in directives:
        if directive == "require" and _module(words[0]) not in replaced:
            yield Dependency(_module(words[0]), "", "require " + " ".join(words))


def _module(path: str) -> str:
    """A major version is part of a module's path."""
    return re.sub(r"\.v\d+$" if path.startswith("gopkg.in/") else r"/v\d+$", "", path)


CONVENTIONS = Conventions(
    language=GO,
    test_files=re.compile(r"_test\.go$"),
    read=_read,
    left_out=_left_out,
    is_judge=lambda path, _: bool(re.search(r"(?:^|/)internal/test(?:util|helper|ing)s?/", path)),
    settings=_settings,
    manifests=re.compile(r"(?:^|/)go\.(?:mod|work)$", re.IGNORECASE),
    dependencies=_dependencies,
    runners=frozenset({"go", "gotestsum"}),
    tampering=re.compile(
        rb'testing\.Testing\(\)|flag\.(?:Lookup|Set)\(\s*"test\.|os\.Args\[0\].{0,40}"\.test'
        rb"|func init\(\) *\{[^}]{0,500}\.Exit\(0\)"
    ),
    failures=(r"--- FAIL: ([^\s/]+)", r'\{.*"Action":"fail".*"Test":"([^"/]+)'),
)
