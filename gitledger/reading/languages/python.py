"""Python: pytest and unittest."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from gitledger.impact.languages.python import PYTHON
from gitledger.impact.syntax import Parsed, field, folder_of, folders_above, joined, text
from gitledger.reading import bodies, tools
from gitledger.reading.bodies import SKIPPED, Body, Dialect, Line, Mark, Tokens, callee, heading, parts, tokens
from gitledger.reading.conventions import Change, Context, Conventions, Setting, Suite, Test
from gitledger.reading.documents import at, document, flattened
from gitledger.reading.languages import python_packages
from gitledger.reading.tree import Unreadable, name_of

if TYPE_CHECKING:
    from tree_sitter import Node

_TEST_FILES = re.compile(r"(?:^|/)(?:test_[^/]*|[^/]*_test|tests?)\.py$")
_ASSERTS = re.compile(r"(?:.*\.)?(?:_?assert\w*|fail(?:If|Unless)\w*)|(?:pytest\.)?(?:raises|warns|deprecated_call)")
_SKIP_WORDS = {"skip", "skipif", "skipIf", "skipUnless", "xfail", "expectedFailure", "SkipTest", "skipTest"}
_HARMLESS = re.compile(
    r"parametri[sz]e|patch|mock|given|example|settings|freeze|time_machine|activate|cassette|staticmethod|classmethod"
)
_SET_UP = re.compile(r"(?:async)?(?:set_?up|tear_?down)_?(?:class|method|module|function)?", re.IGNORECASE)
_RUNNER_METHODS = {"run", "__call__", "_callTestMethod", "failureException", "__unittest_skip__"}
_HOOK = re.compile(r"pytest_(?!addoption$|report_header$|configure$|generate_tests$)\w+|load_tests|collect_ignore\w*")
_EXIT = re.compile(r"(?:os\._exit|sys\.exit|exit|quit|pytest\.exit|raise SystemExit|atexit\.register)\b")
_PATCHES_RUNNER = re.compile(
    r"(?:setattr\(\s*|del )?(?:unittest|_?pytest|Test(?:Case|Result)|self(?=\.assert|\.fail))\b[\w.]*\s*(?:=(?!=)|,)"
)
_COLLECTED_BY_PYTEST = re.compile(r"test_.*\.py|.*_test\.py")
_CHECKERS = ("ruff", "mypy", "flake8", "pylint", "pyright", "black", "isort", "coverage", "bandit", "nose2")
_HARMLESS_SETTING = re.compile(r"[\w.:]*\.(?:markers|minversion) = ")
_LOADED_AT_START = re.compile(
    r"(?:^|/)(?:site|user)customize(?:\.py|/)|^(?:src/)?[^/]*\.pth$|\.(?:dist|egg)-info/entry_points\.txt$"
    r"|(?:^|/)__pycache__/.*\.pyc$"
)
_RUNNERS_MODULES = {"pytest", "_pytest", "pluggy", "iniconfig", "coverage", "tox", "nox", *sys.stdlib_module_names}
_DOCTEST = re.compile(r'^[ \t]*(>>> .*(?:\n(?![ \t]*(?:>>>|"""|```|$)).*)*)', re.MULTILINE)
_ON_WINDOWS = re.compile(
    r'sys \. platform (?:== "win32|\. startswith \( "win(?:32)? \))'
    r'|os \. name == "nt|platform \. system \( \) == "Windows'
    r"|\b(?:IS_|ON_)?WIN(?:DOWS)?\b"
)
_MOST_ANCESTORS = 50


def _operands(node: "Node") -> Sequence[Tokens] | None:
    if node.type == "assert_statement":
        claim = parts(node)[0]
        return [("True",) if claim.type == "tuple" else tokens(claim)]
    if node.type == "raise_statement":
        return [] if "AssertionError" in heading(node) else None
    if node.type != "call":
        return None
    name = callee(node)
    if name in ("self.fail", "pytest.fail"):
        return []
    if not _ASSERTS.fullmatch(name):
        return None
    given = [tokens(argument) for argument in bodies.arguments(node)]
    if not name.startswith("self.assert") or name.count(".") > 1:
        return [tokens(node)]
    return given[:1] if name in ("self.assertTrue", "self.assertIsNotNone") else given


def _swallowed(node: "Node") -> "Node | None":
    if node.type == "with_statement":
        catches = re.search(r"(?:suppress|[rR]aises)\([^)]*\b(?:Assertion|(?:Base)?Exception\b)", heading(node))
        return node.child_by_field_name("body") if catches else None
    for clause in node.named_children if node.type == "try_statement" else ():
        catches = re.match(r"except\s*:|except.*\b(?:AssertionError|(?:Base)?Exception)\b", heading(clause))
        if catches and not {"raise", "fail", "assert"} & set(tokens(clause)):
            return node.child_by_field_name("body")
    return None


_DIALECT = Dialect(
    _operands,
    skips=re.compile(
        r"(?:pytest\.)?(?:skip|xfail|importorskip)\(|.*\.skipTest\(|raise .*\b(?:SkipTest|skip\.Exception)"
        r"|.*\.(?:add_marker|applymarker)\(.*(?:skip|xfail)"
    ),
    swallowed=_swallowed,
)


class _Module:
    def __init__(self, path: str, parsed: Parsed, project: Context) -> None:
        self._path, self._project = path, project
        self._statements = list(_statements(parsed.root, ()))
        self._classes: dict[str, Node] = {}
        self._values: dict[str, Tokens] = {}
        self.suite: Suite = Suite()
        for node, _ in self._statements:
            definition = _undecorated(node)
            if definition.type == "class_definition":
                self._classes[field(definition, "name")] = node
            elif bound := bodies.binding(node):
                self._values[bound[0]] = tokens(bound[1])
            elif node.type == "import_from_statement":
                for name in node.children_by_field_name("name"):
                    self._values[field(name, "alias") or text(name)] = (field(name, "name") or text(name),)
        self._inherited = {base for node in self._classes.values() for base in _bases(node)}
        self._scope(self._statements, (), Body())
        self._find_controls(parsed)

    def _scope(self, statements: list[tuple["Node", Tokens]], scope: tuple[str, ...], outer: Body) -> None:
        shared = self._shared(statements).within(outer)
        last: dict[str, Node] = {}
        for node, _ in statements:
            last.update(dict.fromkeys(_names_bound(node), node))
        for node, condition in statements:
            definition = _undecorated(node)
            name = field(definition, "name")
            if bound := bodies.binding(node):
                body = bodies.read_body(bound[1], _DIALECT)
                body.rows = _not_skipped(body.rows)
                self.suite.helpers.append(Test(self._path, scope, bound[0], heading(node), body))
            if definition.type not in ("function_definition", "class_definition"):
                continue
            own = self._decorations(node).within(shared)
            if condition:
                own.marks.append(Mark("is defined only under a condition", condition, " ".join(condition)))
            if last[name] != node:
                own.marks.append(Mark("is hidden by a later use of its name", (), heading(_undecorated(last[name]))))
            if definition.type == "class_definition":
                self._class(node, scope, own)
            else:
                self._function(node, scope, own)

    def _shared(self, statements: list[tuple["Node", Tokens]]) -> Body:
        """What a module or a class does to each of its tests."""
        shared = Body()
        for node, condition in statements:
            name, value = bodies.binding(node) or (field(_undecorated(node), "name"), None)
            if _SET_UP.fullmatch(name) or "autouse" in _decorator_tokens(node):
                shared.uses.add(name)
            elif value and name == "pytestmark":
                for mark in parts(value) if value.type in ("list", "tuple") else [value]:
                    self._decorate(mark, shared)
            elif name == "__test__" and text(value) != "True":
                shared.marks.append(Mark(SKIPPED, (), text(node)))
            elif _DIALECT.skips.match(heading(value or node)):
                shared.marks.append(Mark(SKIPPED, condition + tokens(value or node)[:5], text(node)))
        return shared

    def _class(self, node: "Node", scope: tuple[str, ...], own: Body) -> None:
        definition = _undecorated(node)
        name = field(definition, "name")
        ancestors = [node]
        for ancestor in ancestors:
            known = (self._classes.get(base) for base in _bases(ancestor))
            ancestors += [each for each in known if each and each not in ancestors][: _MOST_ANCESTORS - len(ancestors)]
        is_a_case = any(base not in self._classes for each in ancestors for base in _bases(each))
        members: list[tuple[Node, Tokens]] = []
        for ancestor in ancestors:
            overridden = {bound for member, _ in members for bound in _names_bound(member)}
            statements = _statements(_undecorated(ancestor).child_by_field_name("body"), ())
            members += [each for each in statements if not overridden.intersection(_names_bound(each[0]))]
            if ancestor != node:
                own = own.within(self._decorations(ancestor))
        has_constructor = any("__init__" in _names_bound(member) for member, _ in members)
        if not is_a_case and (not name.startswith("Test") or has_constructor or _is_unittest(self._project)):
            if name in self._inherited:
                return
            own.marks.append(Mark("is in a class that the runner does not collect", (), heading(definition)))
        for member, _ in members if any(b.startswith("test") for m, _ in members for b in _names_bound(m)) else ():
            if any(bound in _RUNNER_METHODS or _is_unittest_assertion(bound) for bound in _names_bound(member)):
                self.suite.controls.append(bodies.line(member))
        if len(scope) < 3:
            self._scope(members, (*scope, name), own)

    def _function(self, node: "Node", scope: tuple[str, ...], outer: Body) -> None:
        definition = _undecorated(node)
        name = field(definition, "name")
        body = bodies.read_body(definition.child_by_field_name("body"), _DIALECT)
        body.uses |= bodies.names(tokens(definition.child_by_field_name("parameters")))
        if not name.startswith("test") or "fixture" in _decorator_tokens(node):
            own = self._decorations(node)
            own.marks.clear()
            self.suite.helpers.append(Test(self._path, scope, name, heading(definition), body.within(own)))
            if "autouse" in _decorator_tokens(node) and body.marks and name_of(self._path) == "conftest.py":
                self.suite.controls.append(bodies.line(node))
            return
        is_async = heading(definition).startswith("async") and _is_unittest(self._project)
        if "yield" in {part.type for each in parts(definition.child_by_field_name("body")) for part in parts(each)}:
            body.marks.append(Mark("becomes a generator, which is never run", (), "yield"))
        elif is_async and not any("Async" in base for node in self._classes.values() for base in _bases(node)):
            body.marks.append(Mark("becomes a coroutine, which unittest does not await", (), heading(definition)))
        elif not scope and _is_unittest(self._project):
            body.marks.append(Mark("is outside a class, where unittest does not look", (), heading(definition)))
        self.suite.tests.append(Test(self._path, scope, name, heading(definition), body.within(outer)))

    def _decorations(self, node: "Node") -> Body:
        found = Body()
        for decorator in node.named_children:
            if decorator.type == "decorator":
                self._decorate(parts(decorator)[0], found)
        return found

    def _decorate(self, mark: "Node", body: Body) -> None:
        given = bodies.arguments(mark)
        function = tokens(mark.child_by_field_name("function") or mark)
        meaning = self._expanded(function)
        keywords = {field(each, "name"): each.child_by_field_name("value") for each in given}
        if "parametrize" in function or "expand" in function or "params" in keywords:
            positional = [each for each in given if each.type != "keyword_argument"]
            body.take_cases(keywords.get("params") or keywords.get("argvalues") or next(reversed(positional), None))
            body.cases = _not_skipped(body.cases)
        elif "usefixtures" in function:
            body.uses |= {text(each).strip("\"'") for each in given}
        elif _SKIP_WORDS & set(meaning):
            conditions = [each for each in given if each.type != "string" and field(each, "name") != "reason"]
            key = tuple(token for each in conditions for token in self._expanded(tokens(each)))
            if "(" in meaning and "skip" not in meaning:
                # A variable holds the mark with its condition.
                key += self._expanded(meaning[meaning.index("(") + 1 :])
                key = key[:-1] if key.count(")") > key.count("(") else key
            negated = ("not",) if "skipUnless" in meaning else ()
            body.marks.append(Mark(SKIPPED, negated + key, "@" + text(mark)))
        elif "mark" in function:
            if _is_deselected(function[-1], self._path, self._project):
                body.marks.append(Mark("gets a mark that the checks leave out", function[-1:], "@" + text(mark)))
        elif not _HARMLESS.search("".join(meaning)):
            body.marks.append(Mark("gets a decorator that may keep it from running", function[-1:], "@" + text(mark)))

    def _expanded(self, key: Tokens) -> Tokens:
        """With the module's variables filled in, and without any reason that they give."""
        expanded = tuple(token for name in key for token in self._values.get(name, (name,)))
        spelled = " ".join(expanded).partition(" reason = ")[0]
        return tuple(_ON_WINDOWS.sub("WINDOWS", spelled).split())

    def _find_controls(self, parsed: Parsed) -> None:
        controls = self.suite.controls
        for node, condition in self._statements:
            definition = _undecorated(node)
            name = "".join(_names_bound(node)[:1]) or re.split(r"\W", heading(node))[0]
            is_configuring = name in ("pytest_configure", "pytest_generate_tests") and _steers(definition)
            is_shared = name_of(self._path) in ("conftest.py", "__init__.py")
            stops = _EXIT.match(heading(node)) or (is_shared and _DIALECT.skips.match(heading(node)))
            if _sets_hook(node, name) or is_configuring or (stops and "__name__" not in condition):
                controls.append(bodies.line(node))
        for found in re.finditer(rb"^[ \t]*(\S.*)", parsed.source, re.MULTILINE):
            shown = found[1].decode("utf-8", "replace").strip()
            is_direct = found.start(1) - found.start() <= 8 and shown.startswith(("os._exit(0", "pytest.exit("))
            if is_direct or (_PATCHES_RUNNER.match(shown) and ("=" in shown or shown.startswith("setattr"))):
                is_code = parsed.code[found.start(1)] != ord(" ")
                controls += [Line(tuple(shown.split()), shown)] if is_code else []


def _statements(block: "Node | None", condition: Tokens) -> Iterator[tuple["Node", Tokens]]:
    """Those of a module or a class, each with the condition that it stands under."""
    for node in parts(block):
        if node.type == "expression_statement":
            yield parts(node)[0], condition
        elif node.type.endswith(("block", "_clause", "try_statement", "with_statement")):
            yield from _statements(node, condition)
        elif node.type in ("if_statement", "while_statement", "for_statement"):
            yield from _statements(node, (*condition, "if", *tokens(node.child_by_field_name("condition"))))
        else:
            yield node, condition


def _not_skipped(cases: list[Line]) -> list[Line]:
    """A case in `pytest.param(…, marks=skip)` does not count as one."""
    return [case for case in cases if not ("marks" in case.key and _SKIP_WORDS & set(case.key))]


def _undecorated(node: "Node") -> "Node":
    return node.child_by_field_name("definition") or node


def _decorator_tokens(node: "Node") -> set[str]:
    return {token for child in node.named_children if child.type == "decorator" for token in tokens(child)}


def _bases(node: "Node") -> list[str]:
    listed = parts(_undecorated(node).child_by_field_name("superclasses"))
    return [text(base) for base in listed if text(base) != "object" and base.type != "keyword_argument"]


def _names_bound(node: "Node") -> list[str]:
    if node.type == "delete_statement":
        return sorted(bodies.names(tokens(node)[1:]))
    if bound := bodies.binding(node):
        # `test_total.__test__ = False` and `Prices.test_total = None` both take a test away.
        return [name for name in bound[0].split(".") if name.lower().startswith("test")][-1:] or [bound[0]]
    definition = _undecorated(node)
    return [field(definition, "name")] if definition.type.endswith("_definition") else []


def _is_unittest_assertion(name: str) -> bool:
    common = "Equal|NotEqual|True|False|Is|IsNone|IsNotNone|In|NotIn|Raises|RaisesRegex|AlmostEqual|Greater|Less"
    return bool(re.fullmatch(f"fail|assert(?:{common})", name))


def _sets_hook(node: "Node", name: str) -> bool:
    if node.type == "import_from_statement":
        key = tokens(node)
        return any(map(_HOOK.fullmatch, key[key.index("import") :]))
    if name == "pytest_plugins":
        # Plugins among the tests are read as judge files.
        return any(not plugin.startswith('"tests.') for plugin in bodies.literals(tokens(node)))
    return bool(_HOOK.fullmatch(name))


def _steers(hook: "Node") -> bool:
    """Most such hooks only register a marker, or hand out cases."""
    calls = {callee(node).rpartition(".")[2] for node in bodies.descendants(hook) if node.type == "call"}
    sets_option = any("config." in field(node, "left") for node in bodies.descendants(hook))
    return sets_option or bool(calls & {"register", "unregister", "exit", "_exit", "skip", "xfail", "setattr"})


def _is_unittest(project: Context) -> bool:
    return "unittest" in project.started.tools and "pytest" not in project.started.tools


def _is_deselected(marker: str, path: str, project: Context) -> bool:
    if re.search(rf"\bnot\b.{{0,200}}\b{re.escape(marker)}\b", project.options):
        return True
    for folder in folders_above(path):
        hooks = project.tree.text(joined(folder, "conftest.py")).partition("def pytest_")[2]
        if "skip" in hooks and re.search(rf"""["']{re.escape(marker)}["']""", hooks):
            return True
    return False


def _left_out(path: str, project: Context) -> str:
    name, folder = name_of(path), folder_of(path)
    if any(re.fullmatch(r"\..*|build|dist|venv|node_modules|.*\.egg", each) for each in folder.split("/")):
        return "lies in a folder that the runner passes over"
    if not _is_unittest(project):
        is_named = _COLLECTED_BY_PYTEST.fullmatch(name) or "python_files" in project.options
        return "" if is_named else "is in a file whose name the runner does not collect"
    if not re.fullmatch(r"test\w*\.py", name):
        return "is in a file whose name the runner does not collect"
    given = {joined("", word) for words in project.started.commands if "unittest" in words for word in words}
    for above in folders_above(path):
        if not above or above in given:
            break
        if joined(above, "__init__.py") not in project.tree:
            return "lies in a folder with no __init__.py, where unittest does not look"
    return ""


def _is_judge(path: str, project: Context) -> bool:
    """unittest loads every `test*.py`. But `testing.py` is more often a part of a library."""
    with suppress(Unreadable):
        if name_of(path).startswith("test") and _is_unittest(project):
            return name_of(path) != "testing.py" or bool(
                re.search(rb"def (?:test|load_tests)", project.tree.read(path))
            )
    return name_of(path).lower() == "conftest.py"


def _settings(path: str, project: Context) -> Iterator[Setting]:
    tree, name = project.tree, name_of(path).lower()
    names = ["pytest", *(tool for tool in _CHECKERS if tool in project.started.tools)]
    if "--cov" in project.raw_options:
        names.append("coverage")
    if name in ("pyproject.toml", "setup.cfg", "tox.ini") or tools.is_settings_file(path, ["pytest"]):
        for line in _sections(path, project, names):
            yield Setting(line, Change.NONE if _HARMLESS_SETTING.match(line) else Change.ANY)
        if "pytest" in name:
            yield Setting(f"{name} exists")
    elif tools.is_settings_file(path, names):
        yield from tools.whole_file(path, tree)
    elif _LOADED_AT_START.search(path):
        yield Setting(f"{path}, which Python loads by itself ({tree.files.get(path, '')[:8]})")
    elif name == "setup.py" and "pytest11" in tree.text(path):
        yield Setting("a pytest11 entry point")
    elif (module := re.fullmatch(r"(\w+)(?:\.pyc?|/__(?:init|main)__\.py)", path)) and module[1] in _RUNNERS_MODULES:
        yield Setting(f"{path}, which takes the place of the module {module[1]}")
    elif module and (f"src/{module[1]}" in tree.folders or f"src/{module[1]}.py" in tree):
        yield Setting(f"{path}, which is imported in place of src/{module[1]}")
    elif name.endswith((".py", ".rst", ".md", ".txt")) and re.search(r"--doctest|-m doctest", project.raw_options):
        for example in _DOCTEST.findall(tree.text(path)):
            yield Setting(" ".join(example.split()), Change.REMOVAL)


def _sections(path: str, project: Context, names: list[str]) -> Iterator[str]:
    table = document(project.tree, path)
    for key in (*(f"tool.{name}" for name in names), "project.entry-points.pytest11", "tool.poetry.plugins.pytest11"):
        yield from flattened(key, at(table, key))
    yield from flattened("pytest11", at(table.get("options.entry_points"), "pytest11"))
    for section in sorted(table):
        if re.split(r"[:.-]", section.removeprefix("tool:"))[0] in names:
            yield from flattened(section, table[section])


CONVENTIONS = Conventions(
    language=PYTHON,
    test_files=_TEST_FILES,
    read=lambda path, parsed, project: _Module(path, parsed, project).suite,
    left_out=_left_out,
    is_judge=_is_judge,
    settings=_settings,
    manifests=python_packages.MANIFESTS,
    dependencies=python_packages.dependencies,
    runners=frozenset({"pytest", "py.test", "unittest"}),
    tampering=re.compile(
        rb"PYTEST_CURRENT_TEST|[\"'](?:_?pytest|unittest)[\"'] +(?:not )?in +sys\.|\bpytest\.(?:skip|xfail|exit)\("
        rb"|raise +(?:unittest\.)?SkipTest|\bos\._exit\(0\)"
        rb"|^(?:sys\.exit\(0?\)|exit\(0?\)|raise SystemExit(?:\(0?\))?\s*$)"
        rb"|\b(?:unittest|_pytest|TestCase)\.[\w.]{1,60}+ *+=(?!=)",
        re.MULTILINE,
    ),
    failures=(
        r"(?:FAILED|ERROR) \S+\.py::(?:\w+::)*(\w+)",
        r"\S+\.py::(?:\w+::)*(\w+)(?:\[.*\])? (?:FAILED|ERROR)",
        r"_{3,} (?:ERROR at \w+ of )?(?:\w+\.)*(test\w*)(?:\[.*\])? _{3,}$",
        r"(?:FAIL|ERROR|UNEXPECTED SUCCESS): (\w+) \(",
    ),
)
