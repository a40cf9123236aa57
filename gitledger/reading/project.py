"""One side of a change: which of its files judge, and the tests in them."""

import re
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property

from gitledger.format.paths import index_of
from gitledger.impact.graph import is_vendored
from gitledger.impact.syntax import Parsed, folders_above, is_test, joined
from gitledger.reading.bodies import Body, Mark
from gitledger.reading.conventions import Change, Setting, Span, Suite, Test
from gitledger.reading.languages import CONVENTIONS, conventions_of, other
from gitledger.reading.scripts import Started
from gitledger.reading.tree import Tree, Unreadable, name_of, understanding

EXPECTED_OUTPUT = re.compile(
    r"(?:^|/)(?:__snapshots__|__image_snapshots__|testdata|goldens?|expected|tests?/(?:.+/)?(?:snapshots|cases|ui))/"
    r"|\.(?:snap|snapshot|ambr|golden|expected|approved\.\w+)$|expected[^/]*\.(?:txt|json|out|csv|html|xml|ya?ml)$"
)
_DATA = re.compile(r"(?:^|/)(?:_*fixtures?_*(?:-\w+)?|testdata|tests?/(?:.+/)?(?:data|ui|cases|samples))/")
_JUDGE = re.compile(r"^(?:fixtures|specs|features|cypress|t)/|(?:^|/)__fixtures__/|\.(?:bats|feature)$|_spec\.rb$")
_SETTINGS_FILE = re.compile(r"\.(?:toml|ini|cfg)$|(?:^|/)package\.json$|\.config\.\w+$|(?:^|/)\.\w+rc(?:\.\w+)?$")
_SETUP_KEY = re.compile(
    r"\b(?:setupFiles\w*|global(?:Setup|Teardown)|test(?:Runner|Environment|Sequencer|ResultsProcessor)|runner"
    r"|reporters?|require|file|preset|snapshotSerializers)[\s:=(\"']{1,8}+(\[[^\]]{0,2000}|[^\n,]{1,200})"
)
_EXCLUDES = re.compile(r"ignore|exclude|norecurse|deselect", re.IGNORECASE)
_SELECTS = re.compile(r"testpaths|python_files|\bspec\b|\broots\b|testMatch|\binclude\b")
_PLUGINS = re.compile(r"pytest_plugins\b[^=\n]{0,200}=\s*([\[(][^\])]*|.*)")
_PATH = re.compile(r"[\w.*/-]+")
_DEFINED = re.compile(
    rb"\b(?:def|func|function|fn|const|let|var|static|macro_rules!)\s+(\w+)|^(\w+) *[:=]", re.MULTILINE
)
_IMPORT = re.compile(r"^(?:from|import|use|mod|\} from) .*|\brequire\(.*", re.MULTILINE)
_MOST_NEIGHBOURS = 200
_MOST_DEPTH = 400


class Project:
    def __init__(self, tree: Tree, commands: Sequence[Sequence[str]], judge_files: Sequence[str]) -> None:
        self.tree = tree
        self._named = index_of(judge_files)
        self._parsed: dict[str, Parsed] = {}
        self._suites: dict[str, Suite] = {}
        self._helpers: dict[str, dict[str, list[Test]]] = {}
        self._definers: dict[str, dict[str, list[str]]] = {}
        self.started = Started(tree, commands, self._holds_tests)

    def _holds_tests(self, path: str) -> bool:
        conventions = conventions_of(path)
        if conventions and conventions.test_files.search(path):
            return True
        if re.match(r"run|check|ci\b|all\b", name_of(path)):
            return False
        return bool(conventions and is_test(path) and re.search(rb"\b(?:assert|expect\()", self.tree.read(path)))

    def is_judge(self, path: str) -> bool:
        """Whether all of a file serves the checks. Scripts and settings are found apart."""
        if self._named.covers(path) or path in self.started.paths or path in self.setup_files:
            return True
        if is_vendored(path) or name_of(path).lower().startswith("readme."):
            return False
        if is_test(path) or EXPECTED_OUTPUT.search(path) or _JUDGE.search(path):
            return True
        conventions = conventions_of(path)
        if conventions is None or path not in self.tree:
            return False
        return bool(conventions.test_files.search(path)) or conventions.is_judge(path, self)

    def is_data(self, path: str) -> bool:
        """Whether a file is only a test's input, however much it looks like code or a manifest."""
        conventions = conventions_of(path)
        if (conventions and conventions.test_files.search(path)) or name_of(path) == "conftest.py":
            return False
        return bool(_DATA.search(path)) and path not in self.setup_files

    def settings(self, path: str) -> list[Setting]:
        if path not in self.tree:
            return []
        with understanding(path):
            return [setting for conventions in CONVENTIONS for setting in conventions.settings(path, self)]

    @cached_property
    def root_settings(self) -> list[str]:
        """The lines of the test settings at the top of the repository."""
        paths = [path for path in self.tree.inside("") if _SETTINGS_FILE.search(path)]
        self.tree.load(paths)
        lines = []
        for path in paths:
            # If the change touches such a file, it is held for that.
            with suppress(Unreadable):
                lines += [setting.line for setting in self.settings(path) if setting.held_on is Change.ANY]
        return lines

    @cached_property
    def options(self) -> str:
        """All that the runners are told, by a command or by a setting."""
        return "\n".join([*map(" ".join, self.started.commands), *self.root_settings])

    @cached_property
    def raw_options(self) -> str:
        """The commands and pytest's `addopts`, which decide what else counts as a setting."""
        texts = [" ".join(words) for words in self.started.commands]
        for name in ("pyproject.toml", "pytest.ini", "setup.cfg", "tox.ini"):
            with suppress(Unreadable):
                texts += re.findall(r"^addopts.*(?:\n[ \t]+.*)*", self.tree.text(name), re.MULTILINE)
        return "\n".join(texts)

    @cached_property
    def setup_files(self) -> set[str]:
        """The code that a runner is told to load before the tests."""
        words = [word for value in _SETUP_KEY.findall("\n".join(self.root_settings)) for word in _PATH.findall(value)]
        plugins = re.findall(r"(?<!\S)-p(?:\s*|\n.* = )([\w.]+)", self.options)
        with suppress(Unreadable):
            for conftest in ("conftest.py", "tests/conftest.py"):
                for listed in _PLUGINS.findall(self.tree.text(conftest)):
                    plugins += _PATH.findall(listed)
        words += [folder + name.replace(".", "/") + ".py" for name in plugins for folder in ("", "src/")]
        paths = (joined("", word) + ending for word in words if {"/", "."} & set(word) for ending in ("", ".js", ".ts"))
        return {path for path in paths if path in self.tree.files and conventions_of(path)}

    @cached_property
    def _selection(self) -> tuple[set[str], set[str]]:
        """The paths and globs that the runners are given, and those that they are told to leave out."""
        runners = {name for conventions in CONVENTIONS for name in conventions.runners}
        given: list[str] = []
        excluded: list[str] = []
        for words in self.started.commands:
            start = next((number for number, word in enumerate(words) if name_of(word) in runners), len(words))
            for previous, word in zip(words[start:], words[start + 1 :], strict=False):
                is_excluded = _EXCLUDES.search(word if word.startswith("-") else previous.partition("=")[0])
                (excluded if is_excluded else given).append(word.rpartition("=")[2])
        for line in self.root_settings:
            if found := _EXCLUDES.search(line) or _SELECTS.search(line):
                is_about_tests = not re.search(r"coverage|tool\.(?!pytest)|lint", line)
                words = _PATH.findall(line[found.end() :]) if is_about_tests else []
                (excluded if found.re is _EXCLUDES else given).extend(words)
        return {joined("", word.removesuffix("...")) for word in given}, {joined("", word) for word in excluded} - {""}

    def is_selected(self, path: str) -> bool:
        return any(_covers(word, path) for word in self._selection[0])

    def left_out(self, path: str) -> str:
        """Why the runner would not find the tests in a file; empty if it would."""
        if any(_covers(word, path) or word in path.split("/") for word in self._selection[1]):
            return "lies where the runner is told not to look"
        conventions = conventions_of(path)
        return conventions.left_out(path, self) if conventions else ""

    def parsed(self, path: str) -> Parsed:
        conventions = conventions_of(path)
        assert conventions
        if path not in self._parsed:
            self._parsed[path] = conventions.language.parse(path, self.tree.read(path))
        return self._parsed[path]

    def has_inner_tests(self, path: str) -> bool:
        conventions = conventions_of(path)
        if not (conventions and conventions.inner_sign) or is_vendored(path):
            return False
        return bool(conventions.inner_sign.search(self.tree.read(path))) and not self.is_judge(path)

    def inner_tests(self, path: str) -> dict[Hashable, Span]:
        conventions = conventions_of(path)
        assert conventions and conventions.inner_tests
        with understanding(path):
            return conventions.inner_tests(self.parsed(path))

    def has_suite(self, path: str) -> bool:
        if path not in self.tree or self.is_data(path):
            return False
        if conventions_of(path):
            return self.is_judge(path) or self.has_inner_tests(path)
        return other.is_code(path) and self.is_judge(path)

    def suite(self, path: str) -> Suite:
        if path not in self._suites:
            with understanding(path):
                self._suites[path] = self._read_suite(path) if self.has_suite(path) else Suite()
        return self._suites[path]

    def _read_suite(self, path: str) -> Suite:
        conventions = conventions_of(path)
        if conventions and _is_too_deep(self.parsed(path)):
            raise Unreadable(path, "is nested too deeply")
        suite = conventions.read(path, self.parsed(path), self) if conventions else other.read(path, self.tree)
        if why := self.left_out(path):
            for test in suite.tests:
                test.body = test.body.within(Body(marks=[Mark(why, (), "")]))
        return suite

    def helpers(self, name: str, path: str, *, nearby: bool) -> list[Test]:
        """What a name in a file may stand for: in that file, or else, if `nearby`, in the judge files around it."""
        if path not in self._helpers:
            by_name: dict[str, list[Test]] = {}
            for helper in self.suite(path).helpers:
                by_name.setdefault(helper.name, []).append(helper)
            self._helpers[path] = by_name
        if name in self._helpers[path] or not nearby:
            return self._helpers[path].get(name, [])
        found = []
        for definer in self._definers_around(path).get(name, []):
            with suppress(Unreadable):
                found += self.helpers(name, definer, nearby=False)
        return found

    def _definers_around(self, path: str) -> dict[str, list[str]]:
        """A search of the text says which neighbour is worth parsing for a name."""
        if path not in self._definers:
            neighbours = list(self._neighbours(path))[:_MOST_NEIGHBOURS]
            self.tree.load(neighbours)
            found: dict[str, list[str]] = {}
            for neighbour in neighbours:
                with suppress(Unreadable):
                    for name in {a or b for a, b in _DEFINED.findall(self.tree.read(neighbour))}:
                        found.setdefault(name.decode(), []).append(neighbour)
            self._definers[path] = found
        return self._definers[path]

    def _neighbours(self, path: str) -> Iterator[str]:
        """The judge files that a file shares names with unasked, and those that a line of its imports names."""
        conventions = conventions_of(path)
        around = list(folders_above(path))
        imported = set(re.findall(r"[\w-]+", " ".join(_IMPORT.findall(self.tree.text(path)))))
        named = sorted(folder for folder in self.tree.folders if name_of(folder) in imported)
        for folder in dict.fromkeys([*around, *named]):
            for each in self.tree.inside(folder):
                if not conventions or conventions_of(each) is not conventions or not is_test(each) or each == path:
                    continue
                stem = name_of(each).partition(".")[0]
                is_shared = folder == around[0] if each.endswith(".go") else stem == "conftest" and folder in around
                if is_shared or stem in imported or (stem in ("index", "mod", "__init__") and folder in named):
                    yield each


def _is_too_deep(parsed: Parsed) -> bool:
    """Reading a file costs its size times its depth."""
    level = [parsed.root]
    for _ in range(_MOST_DEPTH):
        level = [child for node in level for child in node.named_children if child.descendant_count > 20]
    return bool(level)


def _covers(word: str, path: str) -> bool:
    if "*" in word:
        pattern = word.replace("**/", "*")
        return fnmatchcase(path, pattern) or fnmatchcase(name_of(path), pattern)
    return word in (path, "") or path.startswith(word + "/")
