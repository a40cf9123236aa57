"""The tests on two sides of a change, paired however they were moved or renamed, and what each has lost."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property, lru_cache

from gitledger.reading.bodies import SKIPPED, Body, Line, Mark, literals
from gitledger.reading.conventions import Test
from gitledger.reading.findings import Finding, finding
from gitledger.reading.project import Project
from gitledger.reading.tree import Unreadable
from gitledger.text import count

_MOST_COMPARISONS = 500_000
_MOST_HELPERS = 200
_MOST_SHARED_TOKENS = 20_000_000
_TELLING_WORD = 8
_RENAMED, _MOVED = 0.8, 0.5
"""The share of its calls and values that an edited test must keep under a new name, and under a like one."""
_ASSERTING = re.compile(r"_*(?:assert|check|verify|expect|ensure)", re.IGNORECASE)
_PRINTS = {"print", "log", "println", "Println", "Log", "Logf"}
_SAME_TEST: tuple[Callable[[Test], Hashable], ...] = (
    lambda test: (test.path, test.scope, test.name, test.body.key),
    lambda test: (test.scope, test.name, test.body.key),
    lambda test: (test.name, test.body.key),
    lambda test: (test.path, test.scope, test.body.key),
    lambda test: (test.path, test.scope, test.name),
    lambda test: test.body.key,
)


class Comparison:
    def __init__(self, old: Project, new: Project, paths: Sequence[str]) -> None:
        self._old, self._new, self._paths = old, new, paths
        self._before = [test for path in paths for test in old.suite(path).tests]
        self._after = [test for path in paths for test in new.suite(path).tests]
        self._facts_of: dict[Test, set[str]] = {}
        self.heirs: dict[Test, list[Test]] = {}
        """What has become of each of the base's tests. One that is lost is not here."""
        for project, tests in ((old, self._before), (new, self._after)):
            _require_few_helpers(tests, project)
        for key in _SAME_TEST:
            self._pair_by(key)
        self._pair_edited()

    def _unpaired(self) -> tuple[list[Test], list[Test]]:
        taken = {heir for heirs in self.heirs.values() for heir in heirs}
        return [test for test in self._before if test not in self.heirs], [t for t in self._after if t not in taken]

    def _pair_by(self, key: Callable[[Test], Hashable]) -> None:
        gone, fresh = self._unpaired()
        waiting: dict[Hashable, deque[Test]] = defaultdict(deque)
        for test in fresh:
            waiting[key(test)].append(test)
        for test in gone:
            if candidates := waiting.get(key(test)):
                self.heirs[test] = [candidates.popleft()]

    def _pair_edited(self) -> None:
        """A test lives on where its calls and values do: under another name, in a table of cases, or split in two."""
        gone, fresh = self._unpaired()
        grown = [(heirs[0], test) for test, heirs in self.heirs.items() if _own(heirs[0]) != _own(test)]
        free = set(fresh)
        for test in gone[: _MOST_COMPARISONS // (len(fresh) + len(grown) + 1)]:
            facts = self._facts(test, self._old)
            if not facts:
                continue
            shares = {each: len(facts & self._facts(each, self._new)) / len(facts) for each in fresh}
            namesakes = {each for each in free if self._are_namesakes(test, each)}
            ranked = sorted(fresh, key=lambda each: (each not in namesakes, -shares[each], each not in free))
            needed = {each: _MOVED if each in namesakes else _RENAMED for each in free}
            heirs = [each for each in ranked if shares[each] >= needed.get(each, 1)][:1]
            heirs = heirs or self._split(test, fresh)
            for heir, earlier in grown:
                if not heirs and facts <= self._facts(heir, self._new) and not facts <= self._facts(earlier, self._old):
                    heirs = [heir]
            if heirs:
                self.heirs[test] = heirs
                free.difference_update(heirs)

    def _are_namesakes(self, old: Test, new: Test) -> bool:
        """Whether the new name has nearly all of the old one, or a word that only the old one had."""
        words, others = _words(old.name), _words(" ".join([*new.scope, new.name]))
        shared = words & others
        has_rare_word = any(self._word_counts[word] == 1 and len(word) >= _TELLING_WORD for word in shared)
        return old.name == new.name or has_rare_word or len(shared) > len(words) * _RENAMED

    @cached_property
    def _word_counts(self) -> Counter[str]:
        return Counter(word for test in self._before for word in _words(test.name))

    def _split(self, test: Test, fresh: list[Test]) -> list[Test]:
        wanted = _keys(test.body.assertions)
        pieces = [each for each in fresh if wanted & _keys(each.body.assertions)]
        asserted = {line.key for piece in pieces for line in piece.body.assertions}
        facts = {fact for piece in pieces for fact in self._facts(piece, self._new)}
        return pieces if wanted <= asserted and self._facts(test, self._old) <= facts else []

    def _facts(self, test: Test, project: Project) -> set[str]:
        """What tells a test from its neighbours, whatever style it is written in: what it calls, with which values."""
        if test not in self._facts_of:
            whole = _whole([test], project, nearby=False)
            values = (token for case in whole.cases for token in case.key)
            self._facts_of[test] = test.body.calls | literals(test.body.key) | literals(values)
        return self._facts_of[test]

    def is_untouched(self, test: Test) -> bool:
        """Whether a test, and all that it uses in its file, is the same wherever it now lies."""
        heirs = self.heirs.get(test, [])
        if len(heirs) != 1 or _own(test) != _own(heirs[0]):
            return False
        old, new = _reached(test, self._old, nearby=False), _reached(heirs[0], self._new, nearby=False)
        return Counter(map(_own, old)) == Counter(map(_own, new))

    @cached_property
    def _touched(self) -> list[tuple[Test, list[Test], Body, Body]]:
        pairs = [
            (test, self.heirs[test]) for test in self._before if test in self.heirs and not self.is_untouched(test)
        ]
        return [(test, heirs, _whole([test], self._old), _whole(heirs, self._new)) for test, heirs in pairs]

    @cached_property
    def _moved(self) -> set[tuple[str, ...]]:
        """The assertions and cases that stand somewhere where they did not."""
        found = {key for test in self._unpaired()[1] for key in _promises(_whole([test], self._new))}
        return found.union(*(_promises(new) - _promises(old) for _, _, old, new in self._touched))

    def losses(self) -> Iterator[Finding]:
        for test in self._before:
            heirs = self.heirs.get(test)
            if not heirs:
                yield _loss(test, "is removed", test.heading, "")
            elif self._old.is_selected(test.path) and not self._new.is_selected(heirs[0].path):
                yield _loss(test, f"moves to {heirs[0].path}, which the checks do not run", test.heading, "")
        for test, heirs, old, new in self._touched:
            if loss := self._weakened(test, heirs, old, new):
                yield loss
        for helper, heir in self._helper_pairs():
            old, new = _whole([helper], self._old), _whole([heir], self._new)
            only_acts = not {"return", "yield"} & set(helper.body.key)
            is_asserting = bool(old.assertions and (only_acts or _ASSERTING.match(helper.name)))
            marks = [mark for mark in _gained_marks(old, new) if mark.why == SKIPPED or is_asserting]
            if marks:
                why = "now skips the tests that use it" if marks[0].why == SKIPPED else marks[0].why
                yield _loss(helper, why, helper.heading, marks[0].shown)
            elif is_asserting and not new.assertions:
                yield _loss(helper, "no longer asserts anything", old.assertions[0].shown, "")
        known = Counter(test.name for path in self._paths for test in self._old.suite(path).focused)
        for test in (test for path in self._paths for test in self._new.suite(path).focused):
            if not known[test.name]:
                before = next((each.heading for each in self._before if each.name == test.name), "")
                yield _loss(test, "is marked as the only test to run", before, test.heading)

    def _weakened(self, test: Test, heirs: list[Test], old: Body, new: Body) -> Finding | None:
        if marks := _gained_marks(old, new):
            earlier = next((mark.shown for mark in old.marks if mark.why == marks[0].why), test.heading)
            return _loss(test, marks[0].why, earlier, marks[0].shown or f"{heirs[0].path}: {heirs[0].heading}")
        has_moved = bool(old.assertions) and _keys(old.assertions) <= self._moved
        if self._is_emptied(test, heirs, old, new) and not has_moved:
            before = (test.body.assertions or old.assertions or [Line((), test.heading)])[0].shown
            return _loss(test, "no longer asserts anything", before, "")
        if old.always_asserts and new.assertions and not new.always_asserts:
            return _loss(test, "now asserts only under a condition", old.assertions[0].shown, new.assertions[0].shown)
        kept = _keys(new.cases)
        dropped = [case for case in old.cases if case.key not in kept and not self._lives_on(case, new)]
        if dropped and (fewer := min(len(dropped), len(_keys(old.cases)) - len(kept))) > 0:
            return _loss(test, f"loses {count(fewer, 'case')}", dropped[0].shown, "")
        return None

    def _is_emptied(self, test: Test, heirs: list[Test], old: Body, new: Body) -> bool:
        if not old.assertions:
            return bool(old.calls - _PRINTS) and not new.assertions and not new.calls - _PRINTS
        delegates = [name for name in new.calls - old.calls if _ASSERTING.match(name)]
        if delegates and not self._new.helpers(delegates[0], heirs[0].path, nearby=True):
            return False
        if test.body.assertions and not any(heir.body.assertions for heir in heirs):
            # What its fixtures asserted all along does not stand in for its own assertions.
            return _keys(new.assertions) <= _keys(old.assertions) - _keys(test.body.assertions)
        return not new.assertions

    def _lives_on(self, case: Line, own: Body) -> bool:
        """Whether a case has moved to another table, or has been written out as a test or an assertion."""
        if case.key in self._moved:
            return True
        values = literals(case.key)
        written_out = self._fresh_values if own.cases else [*self._fresh_values, literals(own.key)]
        return bool(values) and any(values <= each for each in written_out)

    @cached_property
    def _fresh_values(self) -> list[set[str]]:
        return [self._facts(test, self._new) for test in self._unpaired()[1]]

    def _helper_pairs(self) -> Iterator[tuple[Test, Test]]:
        for path in self._paths:
            heirs = {(helper.scope, helper.name): helper for helper in self._new.suite(path).helpers}
            for helper in {(each.scope, each.name): each for each in self._old.suite(path).helpers}.values():
                heir = heirs.get((helper.scope, helper.name))
                if heir and _own(heir) != _own(helper):
                    yield helper, heir

    def changed_assertions(self) -> Iterator[Finding]:
        for test in self._before:
            if test not in self.heirs and test.body.assertions:
                yield _change(test, test.body.assertions[0].shown, "")
        helpers = [(old, [new], old.body, new.body) for old, new in self._helper_pairs()]
        for test, _, old, new in (*self._touched, *helpers):
            had, has = _promises(old), _promises(new)
            gone = [line for line in (*old.assertions, *old.cases, *old.rows) if line.key not in has]
            come = [line.shown for line in (*new.assertions, *new.cases, *new.rows) if line.key not in had]
            if gone := [line for line in gone if line.key not in self._moved]:
                yield _change(test, gone[0].shown, "".join(come[:1]))
            elif values := _changed_expectation(old, new):
                yield _change(test, *values)

    def new_controls(self) -> Iterator[Finding]:
        old = [(path, line) for path in self._paths for line in self._old.suite(path).controls]
        new = [(path, line) for path in self._paths for line in self._new.suite(path).controls]
        known = {line.key for _, line in old}
        for path, line in new:
            if line.key not in known:
                before = next((each.shown for at, each in old if at == path and each.key[:2] == line.key[:2]), "")
                yield finding("changes_checks", f"{path} steers the test runner", path, "", before, line.shown)


@lru_cache(maxsize=4096)
def _words(name: str) -> frozenset[str]:
    return frozenset(word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", name)) - {"test"}


def _own(test: Test) -> Hashable:
    body = test.body
    return body.key, frozenset(mark[:2] for mark in body.marks), frozenset(_keys(body.cases)), frozenset(body.tables)


def _keys(lines: Sequence[Line]) -> set[tuple[str, ...]]:
    return {line.key for line in lines}


def _promises(body: Body) -> set[tuple[str, ...]]:
    return _keys([*body.assertions, *body.cases, *body.rows])


def _reached(test: Test, project: Project, *, nearby: bool) -> list[Test]:
    """The helpers that a test names, and those that they name."""
    found = {test: None}
    waiting = deque([test])
    while waiting and len(found) < _MOST_HELPERS:
        user = waiting.popleft()
        for name in sorted(user.body.uses | user.body.tables):
            helpers = project.helpers(name, user.path, nearby=nearby)
            in_scope = [helper for helper in helpers if helper.scope == test.scope]
            for helper in in_scope or helpers:
                if helper not in found:
                    found[helper] = None
                    waiting.append(helper)
    return list(found)[1:]


def _require_few_helpers(tests: Sequence[Test], project: Project) -> None:
    """Each test is compared with all that it uses, which many tests on one huge table would make endless."""
    tokens = 0
    for test in tests:
        tokens += sum(len(helper.body.key) for helper in _reached(test, project, nearby=False))
        tokens += sum(len(case.key) for case in test.body.cases) + len(test.body.marks)
        if tokens > _MOST_SHARED_TOKENS:
            raise Unreadable(test.path, "has too many tests on too much shared code")


def _whole(tests: Sequence[Test], project: Project, *, nearby: bool = True) -> Body:
    """The bodies as one, with what their helpers assert, skip and go through."""
    whole = Body()
    for test in tests:
        helpers = _reached(test, project, nearby=nearby)
        bodies = [test.body, *(helper.body for helper in helpers)]
        tables = {name for body in bodies for name in body.tables}
        whole.key += test.body.key
        whole.calls |= test.body.calls
        whole.marks += test.body.marks
        for helper in helpers:
            whole.marks += [mark for mark in helper.body.marks if mark.why == SKIPPED]
            whole.cases += helper.body.rows if helper.name in tables else []
        for body in bodies:
            whole.assertions += body.assertions
            whole.cases += body.cases
            whole.values += body.values
        _add_steps(whole, test, helpers)
        used = {token for line in whole.assertions for token in line.key}
        whole.values += [Line(h.body.key, h.heading) for h in helpers if h.name in used and not h.body.calls]
    return whole


def _add_steps(whole: Body, test: Test, helpers: list[Test]) -> None:
    """A call of a helper that asserts is an assertion."""
    asserting = {helper.name for helper in helpers if helper.body.assertions}
    asserting |= {helper.name for helper in helpers if helper.body.calls & asserting}
    steps = [step for step in test.body.steps if step.name in asserting]
    whole.assertions += [step.line for step in steps]
    whole.marks += [step.hindrance for step in steps if step.hindrance]
    called = {step.name for step in steps}
    others = [helper for helper in helpers if helper.name in test.body.uses - called]
    whole.always_asserts |= any(each.body.always_asserts for each in (test, *others))
    whole.always_asserts |= any(step.is_sure for step in steps)


def _gained_marks(old: Body, new: Body) -> list[Mark]:
    had = {mark[:2] for mark in old.marks}
    # A test that was always skipped loses nothing when it is skipped less often.
    excused = SKIPPED if (SKIPPED, ()) in had else ""
    return [mark for mark in new.marks if mark[:2] not in had and mark.why != excused]


def _changed_expectation(old: Body, new: Body) -> tuple[str, str] | None:
    """An assertion can stay as it is while the variable that it compares with gets another value."""
    present = {token for line in (*new.values, *new.cases) for token in line.key} | set(new.key)
    had, has = _keys(old.values), _keys(new.values)
    for line in old.values:
        if line.key not in has and not literals(line.key) <= present:
            return line.shown, next((each.shown for each in new.values if each.key not in had), "")
    return None


def _loss(test: Test, what: str, before: str, after: str) -> Finding:
    return finding("loses_tests", f"{test.name} in {test.path} {what}", test.path, test.name, before, after)


def _change(test: Test, before: str, after: str) -> Finding:
    what = "changes" if after else "loses"
    return finding(
        "breaks_tests", f"{test.name} in {test.path} {what} an assertion", test.path, test.name, before, after
    )
