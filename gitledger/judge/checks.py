"""Running a base's checks on a tree, in a clean checkout, and remembering the answers."""

import contextlib
import hashlib
import math
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from gitledger.api.session import Session
from gitledger.checkout import own_git
from gitledger.checkout.broker import Broker
from gitledger.checkout.commands import Commands
from gitledger.checkout.store import Checkouts
from gitledger.checkout.worktree import Worktree
from gitledger.errors import InputError, Refused
from gitledger.forge.branches import Branches
from gitledger.format import codec
from gitledger.judge.cache import Cache
from gitledger.sandbox.box import Sandbox, kill_commands
from gitledger.sandbox.commands import Denial, Program
from gitledger.sandbox.denials import require_no_copy
from gitledger.sandbox.log import Log
from gitledger.settings import Settings
from gitledger.system import files
from gitledger.system.filelock import FileLock

_PASS_KEPT_SECONDS = 7 * 86400
_MOST_PASSES = 200
_MOST_REMEMBERED = 1000


class Failure(NamedTuple):
    message: str
    """It names the program without its arguments, which can be secret: this may go into the ledger."""
    command: Program
    output: str
    refusal: Refused | None = None
    """Why the command was stopped: it ran out of time, or changed git's state."""
    denial: Denial | None = None
    status: int | None = None


def failure_of(commands: Commands, command: Program, name: str, variables: Mapping[str, str]) -> Failure | None:
    """Run a check or a setup command. `name` is what a message calls it."""
    try:
        ended = commands.run(command, variables)
    except Refused as refusal:
        if refusal.code not in ("timed_out", "git_state_changed"):
            raise
        return Failure(refusal.message, command, commands.sandbox.answer(), refusal)
    if ended.status:
        return Failure(f"{name} {ended}", command, ended.output, denial=ended.denial, status=ended.status)
    return None


class Verdict(NamedTuple):
    tree: str
    digest: str
    """Of the setup and check commands."""
    failure: Failure | None
    flaky: tuple[str, ...]
    """The checks that failed, and then passed."""
    began_at: float
    ended_at: float


@dataclass(frozen=True)
class Caller:
    """The run for which the checks are run. The defaults are a landing's, of which a clone has one at a time."""

    job: int = 0
    log: Path | None = None
    variables: Callable[[], Mapping[str, str]] = dict
    lease_end: Callable[[], float] = lambda: math.inf
    starting: Callable[[Program], None] = lambda _: None


class Judge:
    """For one thread. A pass is remembered by the clone, and a failure only by this object.

    `output` gets a task and the lines that a command has printed.
    """

    def __init__(
        self,
        session: Session,
        settings: Settings,
        output: Callable[[str, Sequence[str]], None],
        caller: Caller | None = None,
    ) -> None:
        self._session = session
        self._clone = session.repository
        self._settings = settings
        self._output = output
        self._caller = caller or Caller()
        self._checkouts = Checkouts(session.location, "checks")
        self._folder = self._clone.home / "checks"
        self._by_base: dict[str, Settings] = {}
        self._trees: dict[str, str] = {}
        self._failures: dict[Path, Verdict] = {}
        self.log = self._caller.log or self._folder / "output.log"
        self.runs = 0

    def settings_on(self, base: str) -> Settings:
        if base not in self._by_base:
            self._by_base[base] = self._settings.on_base(self._clone, base)
        return self._by_base[base]

    def digest(self, base: str) -> str:
        settings = self.settings_on(base)
        commands = [[each.role, *each.words] for each in settings.commands]
        return hashlib.sha256(codec.canonical(commands)).hexdigest()[:16]

    def known(self, base: str, commit: str) -> Verdict | None:
        """The last answer of the base's checks on the commit's tree."""
        path = self._note(base, commit)
        note, failed = files.read_note(path), self._failures.get(path)
        if "flaky" not in note or (failed and failed.ended_at >= note["ended_at"]):
            return failed
        flaky = tuple(note["flaky"])
        return Verdict(self._tree_of(commit), self.digest(base), None, flaky, note["began_at"], note["ended_at"])

    def has_ever_passed(self, base: str, commit: str) -> bool:
        """In this clone, though it may have failed since."""
        return self._note(base, commit).exists()

    def check(self, base: str, commit: str, task: str | None, must_go_on: Callable[[], None]) -> Verdict:
        """Run the base's checks on the commit's tree now. `task` is the last one in it."""
        self._forget_if_full()
        require_no_copy(self._clone.root, self.settings_on(base).checks)
        with self._own_place(base, must_go_on) as path:
            cache = Cache(self._checkouts.caches_of(path))
            if cache.reset() and (tip := self._tip()) and tip != commit:
                self._fill(cache, path, tip, must_go_on)
            verdict = self._verdict(path, base, commit, task, must_go_on)
            if commit == base and commit == self._tip():
                cache.keep()
        self._remember(self._note(base, commit), verdict)
        return verdict

    def _verdict(self, path: Path, base: str, commit: str, task: str | None, must_go_on: Callable[[], None]) -> Verdict:
        with self._checkout(path, base, commit) as worktree:
            self.runs += 1
            began_at = time.time()
            failure, flaky = self._run(worktree, base, task, must_go_on)
        if failure:
            # The agent works in another folder, and a hold's name must not depend on the job or the machine.
            failure = failure._replace(output=failure.output.replace(f"{worktree.path}{os.sep}", ""))
        return Verdict(self._tree_of(commit), self.digest(base), failure, flaky, began_at, time.time())

    @contextlib.contextmanager
    def _own_place(self, base: str, must_go_on: Callable[[], None]) -> Iterator[Path]:
        """Where this job's checkout goes, with nothing left there."""
        location, settings, job = self._session.location, self.settings_on(base), self._caller.job
        path = self._checkouts.folder(settings.worktrees) / f"checks-{location.clone[:8]}-{job}"
        lock, owner = FileLock(self._folder / f"{job}.lock"), self._folder / f"{job}.json"
        while not lock.try_acquire():
            must_go_on()
            time.sleep(0.1)
        try:
            if path.exists():
                # Its last user was killed.
                kill_commands([Path(files.read_note(owner).get("folder", self.log.parent))])
                self._checkouts.give_back(path)
            files.write_note(owner, {"folder": str(self.log.parent)})
            yield path
        finally:
            lock.release()

    @contextlib.contextmanager
    def _checkout(self, path: Path, base: str, commit: str) -> Iterator[Worktree]:
        location, author = self._session.location, self._session.identity.agent
        try:
            worktree = self._checkouts.create(path, "polaris-checks", commit, base, author, self.settings_on(base))
            own_git.show_base(location, worktree.repository, self._base_name(), base)
            with contextlib.closing(Broker(self._session, path, self.log.parent)):
                yield worktree
        finally:
            self._checkouts.give_back(path)

    def _fill(self, cache: Cache, path: Path, tip: str, must_go_on: Callable[[], None]) -> None:
        """From a run of the base, of which only a pass counts."""
        if not cache.filling.try_acquire():
            return
        try:
            self._output("landing", [f"running {self._base_name()} by itself, to fill the package cache"])
            # The tip may name a program that this machine lacks.
            with contextlib.suppress(InputError):
                if (verdict := self._verdict(path, tip, tip, None, must_go_on)).failure is None:
                    self._remember(self._note(tip, tip), verdict)
            cache.keep()
        finally:
            cache.filling.release()

    def _tip(self) -> str | None:
        """Of the base. An earlier commit may be one that a task made on its way, and that nobody judged."""
        return Branches(self._session.location.arbiter, self._base_name()).last_seen_base()

    def _run(
        self, worktree: Worktree, base: str, task: str | None, must_go_on: Callable[[], None]
    ) -> tuple[Failure | None, tuple[str, ...]]:
        """`setup`, and then the checks in their order, up to the first that fails every try."""
        settings = self.settings_on(base)
        sandbox = Sandbox(
            worktree.walls,
            settings.access_for,
            Log(self.log, settings.log_megabytes),
            settings.timeout,
            lambda lines: self._output(task or "landing", lines),
            must_go_on,
            self._caller.lease_end,
        )
        commands = Commands(sandbox, self._clone, lambda _: None)
        for command in settings.setup:
            if failure := self._try(commands, command, f"the setup command {command.name}", base, task):
                return failure, ()
        if settings.setup:
            worktree.overlooked.take_stock(lambda _: False)
        flaky = []
        for number, command in enumerate(settings.checks, 1):
            name = f"check {number} ({command.name})"
            for attempt in range(settings.check_retries + 1):
                if attempt or number > 1:
                    worktree.drop_unstaged()
                failure = self._try(commands, command, name, base, task)
                if failure is None or failure.refusal:
                    break
            if failure:
                return failure, ()
            if attempt:
                flaky.append(name)
        return None, tuple(flaky)

    def _try(self, commands: Commands, command: Program, name: str, base: str, task: str | None) -> Failure | None:
        identity = self._session.identity
        variables = {
            "POLARIS_AGENT": f"{identity.agent}/{command.role}",
            "POLARIS_NODE": identity.node,
            "POLARIS_TASK": task or "",
            "POLARIS_BRANCH": self._base_name(),
            "POLARIS_ROUND": "0",
            "POLARIS_JOB": str(self._caller.job),
            "POLARIS_BASE": base,
        }
        self._caller.starting(command)
        return failure_of(commands, command, name, {**variables, **self._caller.variables()})

    def _remember(self, path: Path, verdict: Verdict) -> None:
        if verdict.failure:
            self._failures[path] = verdict
            if path.exists():
                files.write_note(path, {})
            return
        files.write_note(path, {"flaky": verdict.flaky, "began_at": verdict.began_at, "ended_at": verdict.ended_at})
        passes = list(path.parent.glob("*.json"))
        files.prune(passes, _PASS_KEPT_SECONDS)
        files.prune(passes, 0, keep=_MOST_PASSES)

    def _forget_if_full(self) -> None:
        """A worker lives for weeks."""
        for memory in (self._by_base, self._trees, self._failures):
            while len(memory) > _MOST_REMEMBERED:
                del memory[next(iter(memory))]  # type: ignore[arg-type]

    def _base_name(self) -> str:
        return self._session.snapshot(fetch=False).state.policy.base

    def _tree_of(self, commit: str) -> str:
        if commit not in self._trees:
            self._trees[commit] = self._clone.tree_of(commit)
        return self._trees[commit]

    def _note(self, base: str, commit: str) -> Path:
        return self._folder / "passes" / f"{self.digest(base)}-{self._tree_of(commit)}.json"
