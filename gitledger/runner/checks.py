"""Running the checks on a tree, and remembering which trees have passed them."""

import contextlib
import hashlib
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from gitledger.api.landing import record_base
from gitledger.errors import InputError, Refused
from gitledger.forge import chain
from gitledger.format import codec
from gitledger.format.facts import ChecksFact
from gitledger.format.landing import red_base
from gitledger.format.times import stamp
from gitledger.runner import copies, endings, isolation
from gitledger.runner.commands import Program
from gitledger.runner.holder import Holder
from gitledger.runner.pool import JobPool
from gitledger.runner.records import Run
from gitledger.runner.settings import Settings
from gitledger.runner.turns import Exit, Turns
from gitledger.runner.worktree import Worktree
from gitledger.system import files
from gitledger.system.filelock import FileLock

_PASS_KEPT_SECONDS = 7 * 86400
FRESH_SECONDS = 900
"""A check can fail for a reason outside the tree. An older answer is no ground for holding or blaming a task."""


class Failure(NamedTuple):
    message: str
    """It names the program without its arguments, which can be secret: this may go into the ledger."""
    command: Program
    output: str


class Result(NamedTuple):
    failure: Failure | None
    flaky: tuple[str, ...] = ()
    """The checks that failed, and then passed."""


def run_checks(settings: Settings, worktree: Worktree, take: Callable[[Program], Exit]) -> Result:
    """In their order, up to the first that fails every try."""
    flaky = []
    for number, command in enumerate(settings.checks, 1):
        name = f"check {number} ({command.name})"
        for tries in range(settings.check_retries + 1):
            ended = take(command)
            worktree.drop_unstaged()
            if ended.status == 0:
                if tries:
                    flaky.append(name)
                break
        else:
            return Result(Failure(f"{name} {ended}", command, ended.output))
    return Result(None, tuple(flaky))


class Checks:
    """The settings' checks, for one thread. A pass is remembered by the clone, and a failure only by this object."""

    def __init__(self, pool: JobPool, holder: Holder) -> None:
        self._pool, self._holder, self._clone = pool, holder, holder.repository
        commands = [[each.role, *each.words] for each in (*pool.settings.setup, *pool.settings.checks)]
        self.digest = hashlib.sha256(codec.canonical(commands)).hexdigest()[:16]
        self._folder = self._clone.home / "checks"
        self.log = self._folder / "output.log"
        self._failures: dict[str, Failure] = {}
        self._failed_at = 0.0
        self._trees: dict[str, str] = {}
        self.runs = 0

    def passed(self, commit: str) -> ChecksFact | None:
        tree = self._tree_of(commit)
        flaky = files.read_note(self._note(tree)).get("flaky")
        if not isinstance(flaky, list):
            return None
        return ChecksFact(tree, self.digest, self._pool.node, tuple(map(str, flaky)))

    def failed(self, commit: str) -> Failure | None:
        if self.passed(commit):
            return None
        return self._failures.get(self._tree_of(commit))

    def forget_old_failures(self) -> None:
        """All at once, and never during a search: with slow checks that would not end."""
        if time.monotonic() - self._failed_at > FRESH_SECONDS:
            self._failures.clear()
            self._trees.clear()

    def forget_old_pass(self, commit: str) -> None:
        _remove_if_older(self._note(self._tree_of(commit)), FRESH_SECONDS)

    def is_known(self, commit: str) -> bool:
        return bool(self.passed(commit) or self.failed(commit))

    def remember(self, tree: str, flaky: Sequence[str]) -> None:
        files.write_note(self._note(tree), {"flaky": list(flaky)})
        for path in self._folder.glob("passed/*"):
            _remove_if_older(path, _PASS_KEPT_SECONDS)

    def judge(self, commit: str, base: str, task: str | None, must_go_on: Callable[[], None]) -> Failure | None:
        """Check the commit's tree in a fresh checkout, unless the answer is known. `task` is the last one in it."""
        lock = FileLock(self._folder / "lock")
        while not lock.try_acquire():
            must_go_on()
            time.sleep(0.1)
        try:
            if self.is_known(commit):
                return self.failed(commit)
            self.runs += 1
            failure, flaky = self._run(commit, base, task, must_go_on)
            if failure:
                self._failures[self._tree_of(commit)] = failure
                self._failed_at = time.monotonic()
            else:
                self.remember(self._tree_of(commit), flaky)
            return failure
        finally:
            lock.release()

    def judge_base(self, base: str, must_go_on: Callable[[], None]) -> Failure | None:
        """Check the base by itself, and keep the ledger's word on it true."""
        failure = self.judge(base, base, None, must_go_on)
        record_base(self._holder.session, base, self.digest, failure and failure.message)
        return failure

    def breakage(self, base: str, must_go_on: Callable[[], None], *, try_parent: bool) -> Failure | None:
        """How the base fails, if it once passed. A check that never has may be what a task is there to meet."""
        self.forget_old_pass(base)
        red = red_base(self._holder.snapshot(fetch=False).state)
        if (red and red.checks == self.digest) or chain.has_passed_before(self._clone, base, self.digest):
            return self.judge_base(base, must_go_on)
        parent = self._clone.commit_of(f"{base}^") if try_parent else None
        if parent and self.judge(base, base, None, must_go_on) and not self.judge(parent, parent, None, must_go_on):
            return self.judge_base(base, must_go_on)
        return None

    def _run(self, commit: str, base: str, task: str | None, must_go_on: Callable[[], None]) -> Result:
        pool, location = self._pool, self._holder.location
        path = isolation.parent_folder(self._clone, pool.settings.worktrees) / f"landing-{location.clone[:8]}"
        self._clear_up(path)
        base_name = self._holder.known_policy().base
        run = Run("landing", pool.name, pool.node, stamp(time.time()), str(self.log), task=task, branch=base_name)
        try:
            worktree = Worktree(isolation.create(location, path, "polaris-landing", commit, pool.name))
            isolation.show_base(location, worktree.repository, base_name, base)
            copies.bring(self._clone, worktree, pool.settings.copy)
            turns = Turns(pool, run, self._clone, path, must_go_on)
            return self._set_up_and_check(worktree, turns, base)
        finally:
            isolation.remove(path)

    def _set_up_and_check(self, worktree: Worktree, turns: Turns, base: str) -> Result:
        settings = self._pool.settings
        command = settings.checks[0]

        def take(each: Program) -> Exit:
            nonlocal command
            command = each
            try:
                return turns.take(each, env={"POLARIS_BASE": base})
            except InputError as error:
                if error.code != "cannot_start":
                    raise
                return Exit(127, error.message, "")

        try:
            for each in settings.setup:
                if (ended := take(each)).status:
                    return Result(Failure(f"the setup command {each.name} {ended}", each, ended.output))
            worktree.furnishings.take_stock(lambda _: False)
            return run_checks(settings, worktree, take)
        except Refused as refusal:
            if refusal.code not in ("timed_out", "git_state_changed"):
                raise
            return Result(Failure(refusal.message, command, ""))

    def _clear_up(self, path: Path) -> None:
        """After a lander that was killed. The lock is ours, so nothing here has a living owner."""
        if path.exists():
            endings.kill_commands_of({str(self._folder)})
            isolation.remove(path)

    def _tree_of(self, commit: str) -> str:
        if commit not in self._trees:
            self._trees[commit] = self._clone.run("rev-parse", f"{commit}^{{tree}}").text
        return self._trees[commit]

    def _note(self, tree: str) -> Path:
        return self._folder / "passed" / f"{self.digest}-{tree}.json"


def _remove_if_older(path: Path, seconds: float) -> None:
    with contextlib.suppress(OSError):
        if time.time() - path.stat().st_mtime > seconds:
            path.unlink()
