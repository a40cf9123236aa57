"""JavaScript and TypeScript: node's own runner, jest, vitest and mocha."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from gitledger.impact.languages.javascript import JAVASCRIPT
from gitledger.impact.syntax import Parsed, field, text
from gitledger.reading import bodies, tools
from gitledger.reading.bodies import SKIPPED, Body, Dialect, Line, Mark, Tokens, callee, heading, parts, tokens
from gitledger.reading.conventions import (
    LOCAL,
    PUBLISHED,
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
from gitledger.reading.documents import at, document, flattened, strings
from gitledger.reading.tree import Tree, name_of

if TYPE_CHECKING:
    from tree_sitter import Node

_TEST_FILES = re.compile(r"(?:(?:^|/)test(?:-[^/]*)?|[._-]test|\.spec|\.test-d)\.[cm]?[jt]sx?$")
_TESTS = {"test", "it", "specify", "xit", "xtest", "xspecify", "fit"}
_SUITES = {"describe", "suite", "context", "xdescribe", "xcontext", "fdescribe"}
_HOOKS = {"before", "beforeEach", "beforeAll", "after", "afterEach", "afterAll", "setup", "suiteSetup"}
_SKIPS = {"skip", "todo", "failing", "fails", "skipIf", "runIf", "expectFailure"}
_ASSERTS = re.compile(
    r"(?:\w+\.)?(?:assert|expect)\w*[.(<]|t\.(?:is|not|ok|true|false|throws|deepEqual|equal|same)\w*\("
    r"|(?:strictEqual|deepStrictEqual|deepEqual|equal|ok|throws|rejects)\("
)
_PATCHES_RUNNER = re.compile(
    r"(?:assert|expect|chai)(?:\.\w+)*|(?:global|globalThis|window)\.(?:expect|assert|it|test|describe)"
)
_RUNNERS = ("jest", "vitest", "mocha", "ava", "jasmine", "karma", "playwright", "cypress")
_CHECKERS = ("eslint", "prettier", "biome", "stylelint", "c8", "nyc", "tsd", "xo", "standard")
_ALSO_READS = {"tsc": "ts", "jest": "babel", "vitest": "vite"}
_INSTALLER_FILES = (".npmrc", ".yarnrc", ".yarnrc.yml", ".pnpmfile.cjs", "bunfig.toml")
_STEERS_INSTALLER = re.compile(r"shell|node-?options|scripts|registry|yarn-?path|plugins|preload|hooks|workspace", re.I)
_DEPENDENCY_KEYS = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")
_TIME = r"(?: \(?[\d.]+ ?m?s\)?)?"


def _operands(node: "Node") -> Sequence[Tokens] | None:
    if node.type == "throw_statement":
        return [] if node.parent and node.parent.parent and node.parent.parent.type == "if_statement" else None
    is_property = node.type == "member_expression" and node.parent and node.parent.type == "expression_statement"
    if node.type != "call_expression" and not is_property:
        return None
    start = "".join(text(node)[:100].split())
    if not _ASSERTS.match(start) and ".should." not in (callee(node) or text(node))[-60:]:
        return None
    if re.match(r"(?:assert|expect)\.fail\(", start):
        return []
    lacks_matcher = callee(node) == "expect" or (is_property and not re.search(r"\.(?:to|should)\.", text(node)))
    if lacks_matcher or re.match(r"expect\.(?!soft|poll)", start):
        return None
    given: list[Tokens] = []
    link: Node | None = node
    while link:
        given = [tokens(argument) for argument in bodies.arguments(link)] + given
        link = link.child_by_field_name("function") or link.child_by_field_name("object")
    return given if given and _ASSERTS.match(start) else [tokens(node)]


def _swallowed(node: "Node") -> "Node | None":
    if node.type == "call_expression" and callee(node) in ("setTimeout", "setImmediate"):
        # With no `done` or `resolve` to call, the test is over before the timer fires.
        holder = node.parent
        while holder and holder.type not in bodies.FUNCTIONS:
            holder = holder.parent
        return node.child_by_field_name("arguments") if holder and field(holder, "parameters") == "()" else None
    if node.type == "try_statement" and (handler := node.child_by_field_name("handler")):
        reports = re.search(r"\b(?:throw|assert|expect|fail|done|reject)|[^=!]=[^=>]", text(handler))
        return None if reports else node.child_by_field_name("body")
    return None


_DIALECT = Dialect(
    _operands,
    skips=re.compile(r"(?:(?:this|t|ctx|context|test)\.(?:skip|todo)|skip|pending)\("),
    subtests=re.compile(r"""t\.test\(\s*["']"""),
    swallowed=_swallowed,
)


class _File:
    def __init__(self, path: str, parsed: Parsed) -> None:
        self._path = path
        self._values: dict[str, Node] = {}
        self._calls: dict[str, list[Line]] = {}
        self.suite: Suite = Suite()
        for node in bodies.descendants(parsed.root):
            if node.type == "call_expression" and (name := callee(node)).isidentifier():
                self._calls.setdefault(name, []).append(Line((str(len(self._calls.get(name, ()))),), heading(node)))
            self._note_control(node)
        self._mentions = Counter(re.findall(r"[\w$]+", parsed.code.decode("utf-8", "replace")))
        self._block(parsed.root, (), Body())

    def _note_control(self, node: "Node") -> None:
        start = heading(node) if node.type in ("call_expression", "assignment_expression") else ""
        patches = node.type == "assignment_expression" and _PATCHES_RUNNER.fullmatch(field(node, "left"))
        mocks = re.match(r"""(?:jest|vi)\.mock\(\s*["'](?:node:)?(?:assert|chai)|.*mock\.method\(\s*assert\b""", start)
        overrides = start.startswith("expect.extend(") and {"toBe", "toEqual", "toThrow"} & set(tokens(node))
        exits = re.match(r"process\.(?:exit|reallyExit)\(0?\)|process\.(?:on|once)\(.(?:exit|uncaught)", start)
        if patches or mocks or overrides or exits:
            self.suite.controls.append(bodies.line(node))

    def _block(self, block: "Node", scope: tuple[str, ...], outer: Body) -> None:
        """The hooks of a suite serve all its tests, wherever they stand."""
        shared = Body().within(outer)
        loose = Body()
        for statement in parts(block):
            call = next(iter(parts(statement)), statement)
            if callee(call) in _HOOKS:
                name = f"{callee(call)} of {' '.join(scope) or 'the file'}"
                self._helper(name, call, next(reversed(bodies.arguments(call)), call), scope)
                shared.uses.add(name)
        for statement in parts(block):
            known = len(self.suite.tests) + len(self.suite.helpers)
            self._visit(statement, scope, shared)
            if block.type == "program" and known == len(self.suite.tests) + len(self.suite.helpers):
                found = bodies.read_body(statement, _DIALECT)
                loose.key += found.key if found.assertions else ()
                loose.assertions += found.assertions
                loose.calls |= found.calls
            if exit := _exit_in(statement):
                shared = Body(marks=[Mark("comes after a return", exit.key, exit.shown)]).within(shared)
        if loose.assertions:
            # A file that node runs as it is may assert with no test around it.
            self.suite.tests.append(Test(self._path, (), name_of(self._path), loose.assertions[0].shown, loose))

    def _visit(self, node: "Node", scope: tuple[str, ...], outer: Body) -> None:
        if node.type == "call_expression" and self._declaration(node, scope, outer):
            return
        bound = bodies.binding(node)
        if node.type == "function_declaration":
            bound = field(node, "name"), node
        if bound:
            self._values[bound[0]] = bound[1]
            outer = self._definition(node, *bound, scope).within(outer)
        elif table := bodies.iterated(node):
            outer = Body().within(outer)
            outer.take_cases(table)
        elif node.type in ("if_statement", "ternary_expression") or field(node, "operator") in ("&&", "||"):
            key = tokens(node.child_by_field_name("condition") or node.child_by_field_name("left"))
            if "vitest" not in key:
                outer = Body(marks=[Mark("is defined only under a condition", key, heading(node))]).within(outer)
        if node.type == "statement_block":
            self._block(node, scope, outer)
            return
        for child in node.named_children:
            self._visit(child, scope, outer)

    def _definition(self, node: "Node", name: str, value: "Node", scope: tuple[str, ...]) -> Body:
        """A function that declares tests does so once for each call of it."""
        self._helper(name, node, value, scope)
        if value.type not in bodies.FUNCTIONS:
            return Body()
        if self._mentions[name] == 1 and not (node.parent and node.parent.type == "export_statement"):
            return Body(marks=[Mark("is in a function that nothing calls", (), heading(node))])
        calls = self._calls.get(name, [])
        return Body(cases=calls if len(calls) > 1 else [])

    def _helper(self, name: str, node: "Node", value: "Node", scope: tuple[str, ...]) -> None:
        code = value.child_by_field_name("body") if value.type in bodies.FUNCTIONS else value
        self.suite.helpers.append(Test(self._path, scope, name, heading(node), bodies.read_body(code, _DIALECT)))

    def _declaration(self, call: "Node", scope: tuple[str, ...], outer: Body) -> bool:
        """Reads the call if it declares a test or a suite."""
        chain, links = _chain(call)
        value = self._values.get(chain[0])
        alias = tokens(value) if value and value.type not in bodies.FUNCTIONS else ()
        kinds = {chain[0], *alias} & (_TESTS | _SUITES)
        given = bodies.arguments(call)
        is_a_setting = {"extend", "configure", "use", "before", "after", "beforeEach", "afterEach"} & set(chain)
        callback = next((each for each in given[1:] if each.type in bodies.FUNCTIONS), None)
        if not kinds or not given or is_a_setting or (chain[0] not in kinds and not callback):
            return False
        name = text(given[0]).strip("\"'`") if given[0].type not in bodies.FUNCTIONS else "(no name)"
        own = self._modifiers(call, [*(each for each in chain if each != "each"), *alias], links).within(outer)
        if value and value.type in bodies.FUNCTIONS:
            own.marks.append(Mark(f"is handed to the file's own `{chain[0]}`", tokens(value), heading(value)))
        code = callback.child_by_field_name("body") if callback else given[-1]
        is_suite = bool(kinds & _SUITES or "describe" in chain)
        body = Body() if is_suite else bodies.read_body(code if callback or given[1:] else None, _DIALECT)
        test = Test(self._path, scope, name, heading(call), body.within(own))
        if {"only", "fit", "fdescribe"} & {*chain, *alias} or _option(call, "only"):
            self.suite.focused.append(test)
        if not is_suite:
            self.suite.tests.append(test)
        elif code:
            self._visit(code, (*scope, name), own)
        return True

    def _modifiers(self, call: "Node", words: list[str], links: list["Node"]) -> Body:
        found = Body()
        conditions: Tokens = ()
        for link in links:
            table = link.child_by_field_name("arguments")
            if callee(link).endswith((".each", ".for")):
                found.take_cases(table if table and table.type == "template_string" else next(iter(parts(table)), None))
            else:
                conditions += tokens(table)
        if _SKIPS & set(words) or (words[0] in (_TESTS | _SUITES) and words[0].startswith("x")):
            choice = tuple(word for word in words[1:] if word not in _TESTS | _SUITES) if "?" in words else ()
            found.marks.append(Mark(SKIPPED, conditions + choice, heading(call)))
        for name in ("skip", "todo", "fails", "expectFailure"):
            if key := _option(call, name):
                is_always = key == ("true",) or (len(key) == 1 and key[0].startswith('"'))
                value = tuple(token for each in key for token in tokens(self._values.get(each)))
                found.marks.append(Mark(SKIPPED, () if is_always else key + value, heading(call)))
        return found


def _chain(call: "Node") -> tuple[list[str], list["Node"]]:
    """The names in `test.skip.each(table)(…)`, and the calls on the way."""
    words: list[str] = []
    links: list[Node] = []
    node = call.child_by_field_name("function")
    while node and node.type in ("call_expression", "member_expression", "subscript_expression"):
        if node.type == "call_expression":
            links.append(node)
        else:
            words.insert(0, field(node, "property") or field(node, "index").strip("\"'`"))
        node = node.child_by_field_name("function") or node.child_by_field_name("object")
    return [text(node) if node and node.type == "identifier" else "", *words], links


def _option(call: "Node", name: str) -> Tokens:
    """The value of `skip` in `test("name", {skip: true}, …)`. Empty if it is absent or false."""
    for pair in (pair for each in bodies.arguments(call) if each.type == "object" for pair in parts(each)):
        if (field(pair, "key") or text(pair)).strip("\"'") == name:
            key = tokens(pair.child_by_field_name("value") or pair)
            return () if bodies.is_never_true(key) else key
    return ()


def _exit_in(statement: "Node") -> Line | None:
    taken = statement.child_by_field_name("consequence") or statement
    if "return_statement" not in (taken.type, *(each.type for each in parts(taken) if taken != statement)):
        return None
    return Line(tokens(statement.child_by_field_name("condition")), heading(statement))


def _inner_tests(parsed: Parsed) -> dict[Hashable, Span]:
    """vitest runs what a source file has under `if (import.meta.vitest)`."""
    blocks = [node for node in parts(parsed.root) if "import.meta.vitest" in field(node, "condition")]
    spans: dict[Hashable, Span] = {number: Span(*node.byte_range, "end") for number, node in enumerate(blocks)}
    return {**spans, "end": Span(len(parsed.source), len(parsed.source))}


def _left_out(path: str, project: Context) -> str:
    if re.search(r"(?:^|/)(?:node_modules|dist|\.[^/]+)/", path):
        return "lies in a folder that the runner passes over"
    started = project.started.tools
    if "mocha" in started and not re.search(r"\*|recursive", project.options):
        is_found = bool(re.fullmatch(r"(?:.*/)?(?:test|spec)/[^/]+", path))
    elif "mocha" in started:
        is_found = bool(_TEST_FILES.search(path)) or not re.search(r"\*\.(?:test|spec)", project.options)
    elif {"jest", "vitest"} & started:
        is_found = bool(re.search(r"[./](?:test|spec)\.\w+$", "/" + path)) or (
            "jest" in started and "__tests__/" in path
        )
    else:
        is_found = bool(_TEST_FILES.search(path) or re.search(r"(?:^|/)(?:test|__tests__)/", path))
    return "" if is_found or project.has_inner_tests(path) else "is in a file that the runner does not collect"


def _settings(path: str, project: Context) -> Iterator[Setting]:
    name, started = name_of(path).lower(), project.started.tools
    names = [*_RUNNERS, *(tool for tool in _CHECKERS if tool in started)]
    names += [other for tool, other in _ALSO_READS.items() if tool in started]
    if "node_modules/" in path:
        if "/.bin/" in path or name == "package.json":
            yield Setting(
                f"{path}, which takes the place of what is installed ({project.tree.files.get(path, '')[:8]})"
            )
    elif name == "package.json":
        table = document(project.tree, path)
        for key in (*names, "scripts.test", "config", *(["eslintConfig"] if "eslint" in names else [])):
            yield from map(Setting, flattened(key, at(table, key)))
        yield from (Setting(line, Change.REMOVAL) for line in flattened("workspaces", at(table, "workspaces")))
    elif name in _INSTALLER_FILES:
        yield from (each for each in tools.whole_file(path, project.tree) if _STEERS_INSTALLER.search(each.line))
    elif tools.is_settings_file(path, names) or name == "node.config.json":
        yield from tools.whole_file(path, project.tree)


def _dependencies(path: str, tree: Tree) -> Iterator[Dependency]:
    table = document(tree, path)
    if not table.get("private") and "name" in table:
        yield Dependency(table["name"], PUBLISHED, "")
    for key in _DEPENDENCY_KEYS:
        for name, wanted in (table.get(key) or {}).items():
            yield Dependency(name, _source(name, wanted, path), f'"{name}": "{wanted}"')
    for key in ("overrides", "resolutions", "pnpm.overrides"):
        yield from _overrides(at(table, key), path)


def _overrides(table: Any, path: str) -> Iterator[Dependency]:
    """An override that only sets a version brings no new name."""
    for name, value in table.items():
        for wanted in strings(value):
            if source := _source(name, wanted, path):
                yield Dependency(name, wanted if source == LOCAL else source, f'"{name}": "{wanted}"')


def _source(name: str, wanted: str, path: str) -> str:
    if alias := re.match(r"npm:(@?[^@]+)", wanted):
        return "" if alias[1] == name else alias[0]
    if wanted.startswith("workspace:"):
        return local_source(path, ".")
    if re.match(r"file:|link:|portal:|\.\.?(?:/|$)|~?/", wanted) or re.fullmatch(r"[^:]*\.(?:tgz|gz)", wanted):
        return local_source(path, wanted)
    return without_revision(wanted) if re.search("[:/]", wanted) and not wanted.startswith("catalog:") else ""


CONVENTIONS = Conventions(
    language=JAVASCRIPT,
    test_files=_TEST_FILES,
    read=lambda path, parsed, _: _File(path, parsed).suite,
    left_out=_left_out,
    is_judge=lambda path, _: bool(re.match(r"(?:(?:jest|vitest)[.-]setup|setupTests)\.", name_of(path))),
    settings=_settings,
    manifests=re.compile(r"(?:^|/)package\.json$", re.IGNORECASE),
    dependencies=_dependencies,
    runners=frozenset({*_RUNNERS, "--test"}),
    tampering=re.compile(
        rb"JEST_WORKER_ID|NODE_TEST_CONTEXT|env\.VITEST|typeof (?:jest|it|describe)\b|^process\.exit\(0?\)"
        rb"|process\.(?:on|once)\(.exit.[^;]{0,200}exit(?:Code *= *0|\(0\))|\b(?:assert|expect)\.\w+ *=(?![=>])",
        re.MULTILINE,
    ),
    failures=(
        r"not ok \d+ (?:- )?(?!.* # (?:TODO|SKIP))(.+)$(?!(?:\n(?!\.\.\.).*){0,6}?subtestsFailed)",
        rf"(?:test at .*\n✖|[✕×]) (?:.* > )?(.+?){_TIME}$",
        r"● (?!Console$|Test suite failed to run)(?:.* › )?(.+)",
        r"FAIL +\S+ > (?:.* > )?(.+)",
        # mocha gives a failure's suites and then its name a line each.
        r"\d+\) (?:(?!\d+\) ).+\n){0,10}?(?!\d+\) )(.+):$",
    ),
    inner_sign=re.compile(rb"import\.meta\.vitest"),
    inner_tests=_inner_tests,
)
