"""A change's trial: the base's judge files on its code, and its judge files on the base's code."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Literal

from gitledger.api import readings
from gitledger.api.acceptance import OnBase
from gitledger.forge import chain
from gitledger.format.models import Hold, Trial
from gitledger.format.policy import Policy
from gitledger.git.repository import Repository
from gitledger.git.scratch import scratch_commit
from gitledger.judge.checks import Failure, Judge
from gitledger.reading import Finding, Reading, failed_tests
from gitledger.text import redact

_COULD_NOT_START = (126, 127, 9009)
"""The statuses by which `sh` and `cmd` say so."""


def is_due(trial: Trial | None, judge: Judge, base: str) -> bool:
    """One that left the matter open is run again on another base, or with other checks."""
    if trial is None:
        return True
    return not trial.is_conclusive and (trial.base, trial.checks) != (base, judge.digest(base))


def opens_a_gate(policy: Policy) -> bool:
    """Whether proof can spare a change the wait for a person."""
    return policy.trust_proof or bool(policy.require_proof)


class Prover:
    """For one change. `after` is `base` with it merged, and `say` is told of each run before it begins.

    With `is_red`, some machine has seen the base fail, so no earlier pass of it counts.
    With `confirms`, a failure that would be proof is run once more.
    """

    def __init__(
        self,
        judge: Judge,
        repository: Repository,
        base: str,
        after: str,
        *,
        task: str | None = None,
        tests: OnBase | None = None,
        is_red: bool = False,
        confirms: bool = False,
        must_go_on: Callable[[], None] = lambda: None,
        say: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._judge = judge
        self._repository = repository
        self._base = base
        self._after = after
        self._task = task
        self._tests = tests
        self._is_red = is_red
        self._confirms = confirms
        self._must_go_on = must_go_on
        self._say = say
        self._settings = judge.settings_on(base)
        self._files_naming = cache(self._search)

    @cached_property
    def reading(self) -> Reading:
        before = self._tests.judge if self._tests else self._base
        own = [each.words for each in self._settings.own_commands]
        return readings.read(self._repository, before, self._after, own)

    @property
    def has_trial(self) -> bool:
        return bool(self._tests or self.reading.judge_paths)

    @property
    def needs_runs(self) -> bool:
        return bool(
            self._settings.checks and (self._tests or self.reading.other_paths or self.reading.changed_assertions)
        )

    def trial(self) -> Trial | None:
        """`None` for a change that touches no judge file, and whose task has no acceptance tests."""
        if not self.has_trial:
            return None
        if self.reading.judge_paths:
            trial = self._trial_of_judge_files()
        else:
            trial = Trial(self._base, self._judge.digest(self._base), self.acceptance_on_the_base != "unknown")
        return replace(trial, acceptance_fails=self.acceptance_on_the_base == "fail")

    @cached_property
    def acceptance_on_the_base(self) -> Literal["fail", "pass", "unknown"]:
        """A red base, or a check that cannot start, shows nothing."""
        if self._tests is None or not self._settings.checks:
            return "unknown"
        failure = self._failure_as_proof(self._tests.whole, "the acceptance tests on the base")
        if failure is None:
            return "pass"
        return "fail" if _is_a_tests_failure(failure) and not self._base_fails else "unknown"

    def _trial_of_judge_files(self) -> Trial:
        digest = self._judge.digest(self._base)
        # This machine's own checks may start scripts of which the base says nothing.
        holds = readings.as_holds(each for each in self.reading.findings if each.code == "changes_checks")
        if not self.needs_runs:
            return Trial(self._base, digest, bool(self._settings.checks), holds)
        if not self.reading.other_paths and not self._tests:
            # The two trees are the base's and the change's own. On a red base, it may bend the test that fails.
            return Trial(self._base, digest, not self._base_fails, holds)
        broken = self._broken_tests()
        if broken is None:
            return Trial(self._base, digest, False, holds)
        if broken:
            # A test that was bent to fit wrong code fails on the base too, so that would show nothing.
            return Trial(self._base, digest, True, broken + holds)
        shows_the_change = self.acceptance_on_the_base == "fail" or self._fails_on_the_old_code()
        return Trial(self._base, digest, True, holds, shows_the_change)

    def _broken_tests(self) -> tuple[Hold, ...] | None:
        """`None` if the failure may be another's: the base fails too, or the change fails with its own tests."""
        commit = scratch_commit(self._repository, self.reading.with_old_judge(), self._base)
        failure = self._outcome(commit, "the base's tests on the change")
        if failure is None:
            return ()
        if self._base_fails or self._fails_twice(self._after, "the change by itself"):
            return None
        again = self._run(commit, "the base's tests on the change, once more")
        if again is None:
            return ()
        return self._holds(again, failed_tests(again.output))

    def _holds(self, failure: Failure, names: Sequence[str]) -> tuple[Hold, ...]:
        """With the lines that changed. Where the output names no test, those are the best guess."""
        changed = self.reading.changed_assertions
        found = [each for each in changed if each.test in names]
        if not names:
            found = list(changed)
        for name in names:
            if all(each.test != name for each in changed):
                detail = f"{name}, as the base has it, fails with this change"
                found.append(Finding("breaks_tests", detail, test=redact(name)))
        if not found:
            found = [Finding("breaks_tests", f"with the base's tests, {failure.message}")]
        return readings.as_holds(found)

    def _fails_on_the_old_code(self) -> bool:
        commit = scratch_commit(self._repository, self.reading.with_old_code(), self._base)
        failure = self._failure_as_proof(commit, "the change's tests on the base")
        if failure is None or not _is_a_tests_failure(failure):
            return False
        names = failed_tests(failure.output)
        if names and not self._confirms and all(map(self._is_untouched, names)):
            return False
        is_known = self._is_red or self._judge.known(self._base, self._base) is not None
        if not is_known and names and all(map(self._is_new, names)):
            return True
        return not self._base_fails

    def _is_new(self, test: str) -> bool:
        """A failure of tests that only the change has is not the base's own, which saves a run of the base."""
        return bool(self._files_naming(test, self._after)) and not self._files_naming(test, self._base)

    def _is_untouched(self, test: str) -> bool:
        """Whether it is an old test, in no file that the change edits. One failure of such a test may be by chance."""
        files = self._files_naming(test, self._after)
        return bool(files) and files.isdisjoint(self.reading.judge_paths)

    def _search(self, test: str, commit: str) -> set[str]:
        """The files of the commit that name the test."""
        if not re.search(r"\w", test):
            return set()
        listing = ("--files-with-matches", "--full-name", "-z", "--no-color", "--no-recurse-submodules")
        search = ("grep", *listing, "--fixed-strings", "--word-regexp", "-e", test, commit, "--", ":/")
        found = self._repository.run(*search, check=False).text.split("\0")
        return {each.partition(":")[2] for each in found if each}

    def _failure_as_proof(self, commit: str, what: str) -> Failure | None:
        failure = self._outcome(commit, what)
        if failure and self._confirms and _is_a_tests_failure(failure):
            return self._run(commit, f"{what}, once more")
        return failure

    @cached_property
    def _base_fails(self) -> bool:
        if self._is_red:
            return self._run(self._base, "the base by itself") is not None
        was_landed = chain.has_passed(self._repository, self._base, self._judge.digest(self._base))
        if was_landed and self._judge.known(self._base, self._base) is None:
            return False
        return self._fails_twice(self._base, "the base by itself")

    def _fails_twice(self, commit: str, what: str) -> bool:
        """One flaky failure must not excuse a change from its trial."""
        return bool(self._outcome(commit, what) and self._run(commit, f"{what}, once more"))

    def _outcome(self, commit: str, what: str) -> Failure | None:
        known = self._judge.known(self._base, commit)
        return known.failure if known else self._run(commit, what)

    def _run(self, commit: str, what: str) -> Failure | None:
        self._say(f"proof: {what}")
        return self._judge.check(self._base, commit, self._task, self._must_go_on).failure


def _is_a_tests_failure(failure: Failure) -> bool:
    if failure.command.role != "check" or failure.denial or failure.status in _COULD_NOT_START:
        return False
    return failure.refusal is None or failure.refusal.code == "timed_out"
