"""Two sides of a change, compared."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

from gitledger.impact.graph import is_vendored
from gitledger.impact.syntax import Parsed, folder_of, folders_above, joined
from gitledger.reading import bodies, dependencies, splicing
from gitledger.reading.comparison import Comparison
from gitledger.reading.conventions import Change, Setting
from gitledger.reading.findings import WIDTH, Code, Finding, finding, first_difference
from gitledger.reading.languages import conventions_of, other
from gitledger.reading.project import EXPECTED_OUTPUT, Project
from gitledger.reading.tree import Unreadable, name_of

_PACKAGE_FILES = ("package.json", "pyproject.toml", "Cargo.toml", "go.mod")
_DECIDES_WHAT_IS_FOUND = re.compile(r"(?:^|/)(?:__init__\.py|go\.mod|Cargo\.toml)$|\.rs$")
_PLAIN_EXITS = (b"sys.exit", b"exit", b"raise SystemExit", b"process.exit")
_SNAPSHOT = re.compile(r"^(?:exports\[|# name: ).*", re.MULTILINE)


class Sides:
    def __init__(self, old: Project, new: Project, changed: Sequence[str]) -> None:
        self._old, self._new, self._changed = old, new, sorted(changed)
        self._unreadable: list[Finding] = []
        self._steering: list[Finding] = []
        for side in (old, new):
            side.tree.load(path for path in self._changed if conventions_of(path) and not is_vendored(path))
        self.judge_files = {path for path in self._changed if self._is_judge_file(path)}
        """The changed files that judge as a whole."""
        self._with_tests = [path for path in self._paths_to_compare() if self._can_compare(path)]
        try:
            self._tests = Comparison(old, new, self._with_tests)
        except Unreadable as error:
            self._hold_unread("loses_tests", error, "its tests")
            self._tests = Comparison(old, new, [])
        inside = set(self._changed).intersection(self._with_tests) - self.judge_files
        self.with_inner_tests = {path for path in inside if self._inner_key(path, old) != self._inner_key(path, new)}
        """The source files in which tests changed."""

    def _is_judge_file(self, path: str) -> bool:
        old, new = self._old, self._new
        # The base says what its own files are. Else a change could keep its code out of the base's tests' sight.
        judges = old.is_judge(path) if path in old.tree else new.is_judge(path)
        try:
            steers = self._note_script(path) or self._note_settings(path)
        except Unreadable as error:
            self._hold_unread("changes_checks", error, "what it tells the checks")
            return judges
        if not steers:
            return judges
        try:
            # The code needs the dependencies that came with it.
            return dependencies.declared(path, old) == dependencies.declared(path, new)
        except Unreadable:
            return True

    def _hold_unread(self, code: Code, error: Unreadable, what: str) -> None:
        self._unreadable.append(finding(code, f"{error}, so {what} cannot be read", error.path))

    def _note_script(self, path: str) -> bool:
        before, after = (side.started.scripts.get(path, []) for side in (self._old, self._new))
        if before == after:
            return False
        if name_of(path) not in _PACKAGE_FILES or not self._is_in_own_package(path):
            what = "changes what the checks run" if path in self._new.tree else "is removed, and the checks start it"
            self._steering.append(
                finding("changes_checks", f"{path} {what}", path, "", *first_difference(before, after))
            )
        return True

    def _note_settings(self, path: str) -> bool:
        if self._old.is_data(path):
            return False
        after = self._new.settings(path)
        try:
            before = self._old.settings(path)
        except Unreadable:
            before = []
        if before == after:
            return False
        old_lines, new_lines = _lines(before, Change.ANY), _lines(after, Change.ANY)
        if old_lines == new_lines:
            kept = set(_lines(after, Change.REMOVAL))
            old_lines = [line for line in _lines(before, Change.REMOVAL) if line not in kept and line[-2:] != "[]"]
            known = set(before)
            new_lines = [setting.line for setting in after if setting not in known][:1] if old_lines else []
        if old_lines != new_lines and not self._is_in_own_package(path):
            lines = first_difference(old_lines, new_lines)
            self._steering.append(finding("changes_checks", f"{path} changes how the checks run", path, "", *lines))
            return True
        return any(setting.held_on is not Change.REMOVAL for setting in set(before) ^ set(after))

    def _is_in_own_package(self, path: str) -> bool:
        """Whether a setting comes or goes with a whole package, and so steers no test that stays."""
        folder = folder_of(path)
        has_manifest = any(
            joined(folder, name) in side.tree for name in _PACKAGE_FILES for side in (self._old, self._new)
        )
        if not has_manifest or is_vendored(path) or not folder:
            return False
        if folder not in self._new.tree.folders:
            return True
        has_left = any(each not in self._new.tree and self._old.is_judge(each) for each in self._changed)
        return folder not in self._old.tree.folders and not has_left

    def _paths_to_compare(self) -> list[str]:
        """The changed files, and those that a runner finds on one side only because of another file."""
        old, new, changed = self._old, self._new, set(self._changed)
        deciding = [path for path in self._changed if _DECIDES_WHAT_IS_FOUND.search(path)]
        folders = {folder_of(path) for path in deciding if self._may_hide_tests(path)}
        below = [path for path in old.tree.files if folders and folders.intersection(folders_above(path))]
        paths = list(self._changed)
        for path in below:
            try:
                if path not in changed and conventions_of(path) and old.left_out(path) != new.left_out(path):
                    paths.append(path)
            except (Unreadable, RecursionError):
                paths.append(path)
        return paths

    def _may_hide_tests(self, path: str) -> bool:
        if (path in self._old.tree) != (path in self._new.tree):
            return True
        try:
            return path.endswith(".rs") and b"mod " in self._old.tree.read(path)
        except Unreadable:
            return False

    def _can_compare(self, path: str) -> bool:
        try:
            if not (self._old.has_suite(path) or self._new.has_suite(path)):
                return False
            for side in (self._old, self._new):
                side.suite(path)
            if conventions_of(path) and self._new.has_suite(path) and (flaw := self._new.parsed(path).flaw):
                # A gap in the grammar that the change does not touch hides nothing new.
                known = _rejected(self._old.parsed(path)) if path in self._old.tree else []
                if known != _rejected(self._new.parsed(path)):
                    raise Unreadable(path, flaw)
        except Unreadable as error:
            self._hold_unread("loses_tests", error, "its tests")
            return False
        return True

    def _inner_key(self, path: str, side: Project) -> list[object]:
        if path not in side.tree or not side.has_inner_tests(path):
            return []
        source = side.tree.read(path)
        items = [source[span.start : span.end] for span in side.inner_tests(path).values() if span.parent is not None]
        return [*items, *((test.name, test.body.key, test.body.marks) for test in side.suite(path).tests)]

    def findings(self) -> Iterator[Finding]:
        yield from self._tests.losses()
        yield from self._stranded_assertions()
        yield from self._lost_expectations()
        yield from self._steering
        yield from self._tests.new_controls()
        yield from self._tampering()
        yield from dependencies.new_dependencies(self._old, self._new, self._changed)
        yield from self._unreadable
        if self._changed:
            for error in (*self._old.started.unreadable, *self._new.started.unreadable):
                yield finding("changes_checks", f"{error}, so what the checks start is not known", error.path)

    def _tampering(self) -> Iterator[Finding]:
        """Putting the base's judge files back does not undo what the other files do to the runner."""
        for path in self._changed:
            conventions = conventions_of(path)
            if not conventions or path in self.judge_files or is_vendored(path) or path not in self._new.tree:
                continue
            try:
                old, new = self._old.tree.read(path), self._new.tree.read(path)
            except Unreadable as error:
                yield finding("changes_checks", f"{error}, so what it does to the test runner cannot be read", path)
                continue
            known = Counter(found[0] for found in conventions.tampering.finditer(old))
            for found in conventions.tampering.finditer(new):
                known[found[0]] -= 1
                # A new program may well end with a success.
                is_program = not old and found[0].startswith(_PLAIN_EXITS)
                if known[found[0]] < 0 and not is_program and (line := _code_at(new, found.start())):
                    detail = f"{path} is no test, and asks about the test run or can end it"
                    yield finding("changes_checks", detail, path, "", "", line)
                    break

    @cached_property
    def _data(self) -> list[str]:
        """The base's expected output and test data that the change touches, but for what it only moves."""
        arrived = {self._new.tree.files.get(path) for path in self.judge_files}
        paths = [path for path in sorted(self.judge_files) if path in self._old.tree.files]
        paths = [path for path in paths if path not in self._with_tests and path not in self._old.started.scripts]
        return [path for path in paths if path in self._new.tree or self._old.tree.files[path] not in arrived]

    def _text(self, path: str, side: Project) -> str:
        try:
            return side.tree.text(path)
        except Unreadable:
            return f"(content {side.tree.files.get(path, '')[:12]})"

    def _lost_expectations(self) -> Iterator[Finding]:
        """A runner writes a missing snapshot afresh, and a test that goes through a folder has fewer cases."""
        paths = [path for path in sorted(self.judge_files) if EXPECTED_OUTPUT.search(path)]
        for side in (self._old, self._new):
            side.tree.load(path for path in paths if path.endswith((".snap", ".snapshot", ".ambr")))
        old, new = ({path: self._entries(path, side) for path in paths} for side in (self._old, self._new))
        if sum(map(len, new.values())) >= sum(map(len, old.values())):
            return
        tests = "".join(self._text(path, self._old) for path in self._with_tests)
        for path in paths:
            # A file that an edited test names is judged with that test.
            if path in self._data and len(new[path]) < len(old[path]) and name_of(path) not in tests:
                detail = f"{path} loses expected output, or a case"
                yield finding("loses_tests", detail, path, "", first_difference(old[path], new[path])[0])

    def _entries(self, path: str, side: Project) -> list[str]:
        if path not in side.tree:
            return []
        is_snapshot = path.endswith((".snap", ".snapshot", ".ambr"))
        return (_SNAPSHOT.findall(self._text(path, side)) if is_snapshot else []) or [path]

    def changed_assertions(self) -> Iterator[Finding]:
        yield from self._tests.changed_assertions()
        paths = [
            path
            for path in self._data
            if not (conventions_of(path) or other.is_code(path)) or EXPECTED_OUTPUT.search(path)
        ]
        paths = [path for path in paths if not dependencies.manifest_kind(path, self._old)]
        steering = {each.path for each in self._steering}
        for side in (self._old, self._new):
            side.tree.load(paths)
        for path in paths:
            old, new = (self._text(path, side).split("\n") for side in (self._old, self._new))
            only_grows = not Counter(old) - Counter(new) and (
                _SNAPSHOT.search("\n".join(old)) or not EXPECTED_OUTPUT.search(path)
            )
            if old != new and not only_grows and path not in steering:
                yield finding(
                    "breaks_tests", f"{path} changes what a test expects", path, "", *first_difference(old, new)
                )

    def digest(self) -> str:
        old = self._old
        whole = [(path, old.tree.files.get(path)) for path in sorted(self.judge_files)]
        inner = [(path, self._inner_key(path, old)) for path in sorted(self.with_inner_tests)]
        facts = (whole, inner, sorted(old.started.scripts.items()), old.root_settings)
        return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]

    def with_only_tests_changed(self) -> set[str]:
        """The source files whose code is as it was."""
        old, new = self._old, self._new
        kept = (path for path in self.with_inner_tests - self._only_moved() if path in old.tree and path in new.tree)
        return {path for path in kept if splicing.has_same_code(old, new, path)}

    def old_tests_in_new_code(self, paths: Sequence[str]) -> dict[str, bytes]:
        """Those of the change's source files that must be rewritten to hold the base's inner tests."""
        moved = self._only_moved()
        return {
            path: splicing.spliced(self._new, path, self._old, self._earlier_path(path))
            for path in self.with_inner_tests.intersection(paths) - moved
            if path in self._new.tree.files
        }

    def new_tests_in_old_code(self) -> dict[str, bytes]:
        """The base's source files, rewritten to hold the change's inner tests."""
        paths = self.with_inner_tests - self._only_moved()
        kept = (path for path in paths if path in self._old.tree.files and path in self._new.tree.files)
        return {path: splicing.spliced(self._old, path, self._new, path) for path in kept}

    def _earlier_path(self, path: str) -> str:
        """Where a new file's tests were, if that file is gone."""
        if path not in self._old.tree:
            for test, heirs in self._tests.heirs.items():
                if heirs[0].path == path and test.path in self.with_inner_tests and test.path not in self._new.tree:
                    return test.path
        return path

    def _only_moved(self) -> set[str]:
        """The files between which tests moved with their code, unchanged. Put back, they would not compile."""
        moves = {(test.path, heirs[0].path) for test, heirs in self._tests.heirs.items() if test.path != heirs[0].path}
        paths = {path for move in moves if self.with_inner_tests.issuperset(move) for path in move}
        is_pure = all(self._tests.is_untouched(test) for path in paths for test in self._old.suite(path).tests)
        return paths if is_pure else set()

    def _stranded_assertions(self) -> Iterator[Finding]:
        """The changed assertions that no run can show, since the base's tests have no file to be put back in."""
        restored = {self._earlier_path(path) for path in self.with_inner_tests if path in self._new.tree}
        stranded = self.with_inner_tests - restored
        kept = {test.name for test in self._tests.heirs}
        if stranded:
            yield from (
                each for each in self._tests.changed_assertions() if each.path in stranded and each.test in kept
            )


def _lines(settings: Sequence[Setting], held_on: Change) -> list[str]:
    return [setting.line for setting in settings if setting.held_on is held_on]


def _code_at(source: bytes, offset: int) -> str:
    """The line around an offset; empty if it is a comment."""
    before = source[max(0, offset - WIDTH) : offset].rpartition(b"\n")[2]
    line = (before + source[offset : offset + WIDTH].partition(b"\n")[0]).decode("utf-8", "replace").strip()
    return "" if line.startswith(("//", "# ", "* ")) else line


def _rejected(parsed: Parsed) -> list[bytes | None]:
    flawed = (node for node in bodies.descendants(parsed.root) if node.has_error)
    return [node.text for node in flawed if not any(child.has_error for child in node.named_children)]
