"""A run's use of the judge: the checks on its work, whose fault a failure is, and the work's trial."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from gitledger.advice.summaries import end_of
from gitledger.agents.prompts import Objection
from gitledger.api import acceptance, diffs
from gitledger.errors import Refused
from gitledger.forge import chain
from gitledger.format import proof, risk
from gitledger.format.fleet import red_base
from gitledger.format.models import Diff, Hold
from gitledger.git import history
from gitledger.judge.checks import Caller, Failure, Judge
from gitledger.judge.proof import Prover, is_due, opens_a_gate
from gitledger.runner import endings
from gitledger.runner.job import Job
from gitledger.runner.records import Phase, with_output
from gitledger.sandbox.commands import Program
from gitledger.settings import Settings
from gitledger.text import shorten
from gitledger.wording import steps

_IN_A_CLEAN_CHECKOUT = "It ran in a clean checkout of your work, with no empty folder and no file that git ignores."
_UNDO_OR_KEEP = (
    "If the task does not call for this, undo it. If it does, change nothing and exit with status 0: "
    "that is no failure, and a person will decide."
)


class Judging:
    """Each `fork` is the commit of the base that the work contains. `variables` are for the checks."""

    def __init__(self, job: Job, variables: Callable[[], Mapping[str, str]]) -> None:
        self._job = job
        self._clone = job.holder.repository
        caller = Caller(job.number, Path(job.run.log), variables, job.renewer.expiry, self._announce)
        self._judge = Judge(job.holder.session, job.pool.settings, job.pool.watcher.output, caller)
        self._heard = set(risk.hold_names(job.known_task.diff) or ())
        self._is_held = False
        self.has_told = False
        """Whether this run's agent was told of a hold."""
        self.passed: tuple[Program, ...] = ()
        """The checks that the work has passed."""
        self.diff: Diff | None = None
        """What is known of the work, for gate 6 to record."""

    def settings_on(self, base: str) -> Settings:
        return self._judge.settings_on(base)

    def check(self, fork: str, work: str, *, is_last_round: bool) -> None:
        """`work` is a commit in the clone. The checks run in a checkout of their own."""
        job = self._job
        self.passed, checks = (), self.settings_on(fork).checks
        if not checks:
            job.pool.health.note_working("base")
            return
        job.enter(Phase.CHECKS)
        verdict = self._judge.known(fork, work)
        if verdict is None or verdict.failure:
            verdict = self._judge.check(fork, work, job.task, job.must_go_on)
        for name in verdict.flaky:
            job.note(f"{name} is flaky: it failed, and then passed")
        failure = verdict.failure
        if failure is None:
            self.passed = checks
            job.pool.health.note_working("base")
            return
        job.run.output = end_of(failure.output)
        is_last = is_last_round or failure.refusal is not None or job.pool.health.failing == "base"
        if self.base_fails_too(failure, fork, is_last=is_last):
            red = self.red_base(failure)
            job.say(red.message)
            # A landing holds the work until it passes. With none to follow, the work must not reach review. Nor where
            # the check is this machine's alone, which would tell the whole fleet that a good base is red.
            if not job.pool.merge or self._is_unproven(failure.command, fork):
                raise red
            job.pool.health.note_failure(job.run, "base", reason=with_output(red.message, job.run.output))
        elif failure.refusal:
            raise failure.refusal
        else:
            advice = f"Make this pass: {failure.command}\n{_IN_A_CLEAN_CHECKOUT}"
            raise Objection("check_failed", failure.message, advice, failure.output)

    def base_fails_too(self, failure: Failure, base: str, *, is_last: bool) -> bool:
        """Now, and in the same command.

        A check that has never passed may be what the task is there to meet. The agent then gets its rounds, and only
        after the last is the base asked. One that is given to a single run, and fails on the base's parent too, is
        taken for that task's own test. A worker's checks meet every task, so they are never one task's.
        """
        if failure.refusal and failure.refusal.code != "timed_out":
            return False
        job, parent = self._job, None
        if not is_last and not self._has_passed_before(base):
            return False
        is_a_single_runs_check = failure.command.role == "check" and not job.pool.health.is_a_workers
        if is_a_single_runs_check and self._is_unproven(failure.command, base):
            parent = self._clone.commit_of(f"{base}^")
            if parent is None:
                return False
        found = job.retrying(lambda: self._judge.check(base, base, None, job.must_go_on)).failure
        if found is None or found.command != failure.command:
            return False
        return parent is None or not self._judge.check(base, parent, None, job.must_go_on).failure

    def red_base(self, failure: Failure) -> Refused:
        return Refused(endings.RED_BASE, f"{self._job.holder.known_policy().base} fails by itself: {failure.message}")

    def prove(self, fork: str, head: str, *, may_tell: bool) -> None:
        """Try the work. The agent is told of a hold once, and only if it has a round left to undo it."""
        job, state = self._job, self._job.holder.snapshot(fetch=False).state
        task, policy = job.known_task, state.policy
        read = diffs.read(job.holder.session, policy, task, head, fork, known=self.diff)
        if read is None:
            return
        diff = replace(read.diff, passed=bool(self.passed))
        if self.passed and is_due(diff.trial, self._judge, fork):
            diff = replace(diff, trial=self._prover(fork, head).trial())
        self.diff = diff
        holds = proof.holds(task, diff, history.paths_between(self._clone, fork, head), policy)
        names, self._is_held = set(map(proof.name_of, holds)), bool(holds)
        if names <= self._heard or not may_tell:
            return
        self._heard |= names
        self.has_told = True
        raise _objection(holds)

    def would_ask_twice(self, base: str, head: str) -> bool:
        """Whether the work is held, and needs a new trial on this base. A person might be asked before and after."""
        if not self._is_held:
            return False
        holder = self._job.holder
        read = diffs.read(holder.session, holder.known_policy(), self._job.known_task, head, base, known=self.diff)
        return read is not None and proof.awaits_trial(read.diff)

    def require_acceptance_tests_to_fail(self, base: str) -> None:
        """Before an agent is paid for."""
        job, tests = self._job, self._job.known_task.acceptance
        if not tests:
            return
        found = job.retrying(lambda: self._prover(base, base).acceptance_on_the_base)
        if found == "pass":
            paths = proof.named([each.path for each in tests])
            message = f"the acceptance tests pass on the base already, or no check runs them: {paths}"
            hint = f"git polaris edit {job.task} --acceptance PATH, then git polaris unpark {job.task}"
            raise Refused("acceptance_passes", message, hint)
        if found == "unknown":
            job.note("the acceptance tests show nothing on the base, which has no checks that run and pass")

    def _prover(self, fork: str, head: str) -> Prover:
        job = self._job
        return Prover(
            self._judge,
            self._clone,
            fork,
            head,
            task=job.task,
            tests=acceptance.on_base(job.holder.session, job.known_task, fork),
            is_red=red_base(job.holder.snapshot(fetch=False).state) is not None,
            confirms=head != fork and opens_a_gate(job.holder.known_policy()),
            must_go_on=job.must_go_on,
            say=lambda text: job.enter(Phase.CHECKS, text),
        )

    def _is_unproven(self, command: Program, base: str) -> bool:
        """Whether only this machine names it, and it has never passed."""
        return not self.settings_on(base).is_named_by_the_base(command) and not self._has_passed_before(base)

    def _has_passed_before(self, base: str) -> bool:
        red, digest = red_base(self._job.holder.snapshot(fetch=False).state), self._judge.digest(base)
        if red and red.checks == digest:
            return True
        return self._judge.has_ever_passed(base, base) or chain.has_passed_before(self._clone, base, digest)

    def _announce(self, command: Program) -> None:
        self._job.say(f"{command.role}: {command}")


def _objection(holds: tuple[Hold, ...]) -> Objection:
    codes = ", ".join(dict.fromkeys(hold.code for hold in holds))
    message = f"this work will wait for a person ({codes}): {shorten(holds[0].detail, 200)}"
    return Objection("held", message, _UNDO_OR_KEEP, "\n".join(steps.hold_lines(holds)), gate=7)
