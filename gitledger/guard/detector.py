"""`Guard`: take a snapshot, let the agent work, and judge what changed."""

import contextlib
import json
import os
import re
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path

from gitledger.errors import Failed, InputError, Refused
from gitledger.git.command import Cause, cause_of, complaint, scrubbed_environment
from gitledger.git.repository import Repository
from gitledger.guard import gitstate, refs, runner_commits, settings
from gitledger.guard.gitstate import GitPaths, GitState, common_dirs_around, digest, real
from gitledger.guard.trace import Trace, tracing_environment
from gitledger.guard.turn import Change, GuardedTurn, Verdict
from gitledger.sandbox.child import Child, Stream
from gitledger.system.backoff import Backoff
from gitledger.system.files import read_bytes, read_note, write_atomically, write_note
from gitledger.system.process import Finished
from gitledger.system.sharing import make_folder

# Where a guarded run keeps its snapshot and its trace, and what runs know of each other.

KEPT_SECONDS = 7 * 86400
_COARSEST_FILE_TIME = 2


class RunFiles:
    """The folder is named by a digest of the run's id: the agent sees the trace's path, and must not learn the id."""

    def __init__(self, home: Path, run: str) -> None:
        self._run = run
        self._root = home / "guard"
        self._name = digest(run, "folder")[:20]
        self.folder = self._root / "runs" / self._name
        self.trace = self.folder / "trace"
        self._snapshot = self.folder / "snapshot"
        self._ended = self._root / "ended" / self._name

    @property
    def is_live(self) -> bool:
        return os.path.isdir(self.folder) and not self.has_ended

    @property
    def has_ended(self) -> bool:
        return os.path.exists(self._ended)

    def create(self, snapshot: GitState) -> None:
        self._prune()
        make_folder(self.folder.parent)
        self.folder.mkdir(mode=0o700)
        self.trace.touch(mode=0o600)
        write_note(self.folder / "branch", {"ref": snapshot.head_ref})
        content = json.dumps(asdict(snapshot)).encode()
        write_atomically(self._snapshot, digest(self._run, content).encode() + b"\n" + content, mode=0o400)

    def snapshot(self) -> GitState | None:
        """`None` when it is gone, or is not the one that this run sealed."""
        try:
            seal, _, content = read_bytes(self._snapshot).partition(b"\n")
        except OSError:
            return None
        return GitState(**json.loads(content)) if seal == digest(self._run, content).encode() else None

    def close(self) -> None:
        # With the repository deleted there is nothing to keep, and no folder should be made in its place.
        if self._root.is_dir():
            with contextlib.suppress(OSError):
                write_note(self._ended, {**read_note(self.folder / "branch"), "time": time.time()})
        _remove(self.folder)

    def sibling_branches(self, since: float) -> set[str]:
        """The branches of the other runs that were live at any time since then."""
        # A run is noted as ended before its folder goes, so in this order none is missed.
        live = [read_note(folder / "branch") for folder in self._root.glob("runs/*") if folder != self.folder]
        recent = [path for path in self._root.glob("ended/*") if _modified(path) >= since - _COARSEST_FILE_TIME]
        ended = [note for note in map(read_note, recent) if note.get("time", 0) >= since]
        return {note["ref"] for note in live + ended if note.get("ref")}

    def _prune(self) -> None:
        """A run that was never ended leaves its trace behind, and that can hold secrets."""
        limit = time.time() - KEPT_SECONDS
        for path in self._root.glob("*/*"):
            if 0 < _modified(path) < limit and _modified(path / "trace") < limit:
                _remove(path)


def _modified(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:
        return 0


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):
        # Windows will not delete a read-only file.
        (path / "snapshot").chmod(0o600)
    with contextlib.suppress(OSError):
        path.unlink()
    shutil.rmtree(path, ignore_errors=True)


# The guard itself.

_READ_FROM_FILES = (refs.broken_heads, settings.config_changes, settings.file_changes, refs.push_changes)
_ASKED_OF_GIT = (
    refs.head_changes, settings.global_config_changes, settings.index_changes,
    refs.worktree_changes, refs.ref_changes, refs.stash_changes,
)  # fmt: skip
_QUOTED_VALUE = re.compile(r"value.*'")
_COMMIT_SUMMARY = re.compile(r"^\[.*? ([0-9a-f]{4,64})\] ", re.MULTILINE)


@dataclass(frozen=True)
class Run:
    id: str = field(repr=False)
    """Makes runner commits and ends the run. Do not give it to the agent."""
    env: Mapping[str, str]
    """The variables to add to the agent's environment."""

    def environment(self) -> dict[str, str]:
        """The agent's whole environment: this process's, without git's repository variables, and with `env`."""
        return {**scrubbed_environment(), **self.env}


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    status: int
    """The child's own exit status; minus the signal's number if one ended it."""


class Guard:
    """The detector for one worktree. Threads can share it, as long as one run is judged by one thread at a time."""

    def __init__(self, where: Repository | str | os.PathLike[str] | None = None, *, private: bool = False) -> None:
        """Starts no git, so that it can be made in a repository that is too damaged to open.

        `private` says that nobody else uses the repository. `allow_commits` then covers new branches and worktrees.
        """
        self._is_private = private
        self._given_refs: set[str] | None = None
        self._folder = (
            where.cwd if isinstance(where, Repository) else real(os.getcwd() if where is None else Path(where))
        )
        self._files: dict[str, RunFiles] = {}
        self._traces: dict[str, Trace] = {}

    def begin(self) -> Run:
        """Take the snapshot. Make the agent's worktree and branch first."""
        run = os.urandom(12).hex()
        before = gitstate.take(self._site, run)
        if before.failure:
            raise Failed("git_failed", f"cannot take a snapshot: {before.failure}", "mend the repository first")
        if self._is_private and self._given_refs is None:
            self._given_refs = set(before.refs)
        files = RunFiles(self._site.home, run)
        with _writing():
            files.create(before)
        self._files[run] = files
        return Run(run, tracing_environment(files.trace))

    def commit(
        self,
        run: Run | str,
        message: str,
        *,
        allow_empty: bool = False,
        all_edits: bool = False,
        env: Mapping[str, str] | None = None,
    ) -> str:
        """Make a runner commit of what is staged in this worktree, and return its id. The user's hooks run.

        `all_edits` first stages every edit and every new file. The run may be any worktree's, and may have ended.
        `env` adds to the hooks' environment.
        """
        self._find(run)
        if not message.strip():
            raise InputError("empty_message", "a commit needs a message", "give one with -m")
        repository, site = self._repository, self._site
        if all_edits and not (added := _despite_the_agent(repository, "add", "--all")).ok:
            raise Failed("git_failed", f"git add failed: {complaint(added)}", site.advice("status"))
        if not allow_empty and repository.run("diff", "--cached", "--quiet", "--no-ext-diff", check=False).ok:
            raise Refused(
                "nothing_to_commit", "nothing is staged", "git add the changes, or give --all or --allow-empty"
            )
        with _writing(), runner_commits.committing(site.home) as trailer:
            options = ("--file=-", "--cleanup=whitespace", "--allow-empty", f"--trailer={trailer}")
            done = _despite_the_agent(
                repository, "commit", *options, stdin=os.fsencode(message.rstrip() + "\n"), env=env
            )
            # HEAD may already be the agent's next commit. Git's summary names the one that it made.
            made = _COMMIT_SUMMARY.search(done.text)
            if not made or not (oid := repository.commit_of(made[1])):
                raise Refused("commit_refused", f"git commit failed: {complaint(done)}", site.advice("status"))
            runner_commits.record(site.home, oid, site.git_dir)
        return oid

    def check(self, run: Run | str, *, allow_commits: bool = False) -> Verdict:
        """Judge the turn so far. What ordinary work sets aside for a while, such as a stash, is only a note."""
        return self._judge(_id_of(run), allow_commits, final=False)

    def end(self, run: Run | str, *, allow_commits: bool = False) -> Verdict:
        """Judge the turn, and delete the snapshot and the trace. Nothing is undone."""
        verdict = self._judge(_id_of(run), allow_commits, final=True)
        self._close(_id_of(run))
        return verdict

    def run(self, command: Sequence[str], *, allow_commits: bool = False, stdout: Stream = None) -> Outcome:
        """Run a command as one turn, with this process's input, output and signals."""
        run = self.begin()
        try:
            with Child(command, cwd=self._folder, env=run.environment(), stdout=stdout, foreground=True) as child:
                status = child.finish()
            return Outcome(self._judge(run.id, allow_commits, final=True), status)
        finally:
            self._close(run.id)

    @cached_property
    def _repository(self) -> Repository:
        # By the folder, never by a GIT_DIR that may have leaked into this process too.
        return Repository(self._folder)

    @cached_property
    def _site(self) -> GitPaths:
        return GitPaths.of(self._repository)

    def _find(self, run: Run | str) -> RunFiles:
        name = _id_of(run)
        if name in self._files:
            return self._files[name]
        for common_dir in common_dirs_around(self._folder):
            files = RunFiles(common_dir / "polaris", name)
            if files.is_live or files.has_ended:
                return files
        raise InputError(
            "unknown_run",
            f"the repository at {self._folder} has no such run: the id is wrong, or its snapshot was deleted",
            "in a worktree of the same clone, give the id that git polaris guard begin printed",
        )

    def _close(self, run: str) -> None:
        self._find(run).close()
        self._traces.pop(run, None)

    def _judge(self, run: str, allow_commits: bool, final: bool) -> Verdict:
        files = self._find(run)
        if files.has_ended:
            raise InputError("run_ended", "this run has ended already", "git polaris guard begin")
        if (before := files.snapshot()) is None:
            return Verdict((_tampered(f"the snapshot in {files.folder} was changed or deleted"),))
        after = gitstate.take(before.site, run, before.hooks_dir)
        trace = self._traces.setdefault(run, Trace(files.trace))
        try:
            # After the snapshot, so that every command which shaped it is in the trace.
            commands, found = trace.read(), []
        except OSError:
            commands, found = [], [_tampered(f"the trace in {files.folder} was deleted")]
        siblings = files.sibling_branches(before.time)
        found += _compare(GuardedTurn(before, after, commands, siblings, run, allow_commits, final, self._given_refs))
        changes, notes = ([change for change in found if change.stops is stops] for stops in (True, False))
        return Verdict(tuple(sorted(changes, key=lambda change: change.field != "HEAD")), tuple(notes), trace.seen)


def _compare(turn: GuardedTurn) -> list[Change]:
    found = [change for watch in _READ_FROM_FILES for change in watch(turn)]
    if not (failure := turn.after.failure):
        try:
            return found + [change for watch in _ASKED_OF_GIT for change in watch(turn)]
        except Failed as error:
            failure = error.message
    explained = any(change.stops for change in found)
    # Git's complaint about a bad config entry quotes its value.
    cause = "" if explained else f" ({_QUOTED_VALUE.sub('value', failure)})"
    what = f"git can no longer read the repository{cause}, so its refs and its index were not compared"
    change = Change("repository", what, None, f"see what {turn.site.advice('fsck')} says")
    return [*found, change.as_note() if explained else change]


def _id_of(run: Run | str) -> str:
    return run.id if isinstance(run, Run) else run.strip().lower().encode("ascii", "replace").decode()


def _tampered(what: str) -> Change:
    return Change("snapshot", f"{what}, so the turn cannot be vouched for", None, "check the repository by hand")


def _despite_the_agent(
    repository: Repository, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None
) -> Finished:
    """Wait out the agent's own `git add` or `git status`, which holds the index for a moment."""
    env = {**repository.author_environment("git polaris"), **(env or {})}
    for _ in Backoff(0.05).tries(7):
        done = repository.run(*arguments, env=env, stdin=stdin, check=False)
        if done.ok or cause_of(done) is not Cause.LOCK_FILE:
            break
    return done


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        hint = "free some disk space, or check the permissions of the git folder"
        raise Failed("disk_error", f"cannot write the detector's files: {error}", hint) from error
