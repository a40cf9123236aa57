"""`guard begin`, `commit`, `check`, `end` and `run`."""

import shlex
import signal
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import click

from gitledger.cli.frame import Group, Invocation, Output, pass_invocation
from gitledger.git.command import REPOSITORY_VARIABLES
from gitledger.guard import Change, Guard, Verdict
from gitledger.system.terminal import show
from gitledger.text import redact

_MOST_SHOWN = 20
_allow_commits = click.option(
    "--allow-commits", is_flag=True, help="Allow new commits on the agent's own branch, and pushing it."
)


@click.group(cls=Group)
def guard() -> None:
    """Detect what an agent's turn did to the git state. Nothing is undone."""


@guard.command()
def begin() -> Output:
    """Take a snapshot of this worktree, before the agent starts."""
    run = Guard().begin()
    unset = sorted(REPOSITORY_VARIABLES)
    text = [
        f"run {run.id} has begun; keep its id from the agent, and start that with:",
        *(f"  export {name}={shlex.quote(value)}" for name, value in run.env.items()),
        f"  unset {' '.join(unset)}",
        f"next: git polaris guard end {run.id}",
    ]
    return Output({"run": run.id, "env": dict(run.env), "unset": unset}, text)


@guard.command()
@click.option("--run", required=True, metavar="ID", help="The id that guard begin printed.")
@click.option("-m", "--message", required=True, multiple=True, help="The message. Repeat it for more paragraphs.")
@click.option("-a", "--all", "all_edits", is_flag=True, help="First stage every edit and every new file.")
@click.option("--allow-empty", is_flag=True, help="Commit even when nothing is staged.")
def commit(run: str, message: tuple[str, ...], all_edits: bool, allow_empty: bool) -> Output:
    """Commit what is staged here as the runner, which stops no run."""
    oid = Guard().commit(run, "\n\n".join(message), allow_empty=allow_empty, all_edits=all_edits)
    return Output({"effect_dispatched": True, "commit": oid}, [f"made the runner commit {oid[:12]}"])


@guard.command()
@click.argument("run", metavar="ID")
@_allow_commits
def check(run: str, allow_commits: bool) -> Output:
    """Judge the turn so far, and keep the run open."""
    return _report(Guard().check(run, allow_commits=allow_commits))


@guard.command()
@click.argument("run", metavar="ID")
@_allow_commits
def end(run: str, allow_commits: bool) -> Output:
    """Judge the turn, and delete its snapshot. Exits 1 if the git state changed."""
    return _report(Guard().end(run, allow_commits=allow_commits))


@guard.command("run", context_settings={"allow_interspersed_args": False})
@_allow_commits
@click.argument("command", nargs=-1, required=True, metavar="-- CMD...")
@pass_invocation
def run_guarded(call: Invocation, command: tuple[str, ...], allow_commits: bool) -> Output:
    """Run a command as one guarded turn.

    The exit code is the detector's verdict. The command's own is reported apart from it.
    """
    outcome = Guard().run(command, allow_commits=allow_commits, stdout=sys.stderr if call.json else None)
    child = _child(outcome.status)
    report = _report(outcome.verdict)
    if not call.json:
        ending = f"was ended by {child['signal']}" if child["signal"] else f"exited with status {outcome.status}"
        # Standard output is the command's alone.
        show([*([f"the command {ending}"] if outcome.status else []), *report.text], sys.stderr)
    return Output({**report.payload, "child": child}, (), report.error)


def _child(status: int) -> dict[str, Any]:
    if status >= 0:
        return {"exit_code": status, "signal": None}
    names = {number.value: number.name for number in signal.Signals}
    return {"exit_code": None, "signal": names.get(-status, f"signal {-status}")}


def _report(verdict: Verdict) -> Output:
    text = [*_described(verdict.changes, ""), *_described(verdict.notes, "note: ")]
    if verdict.notes and not verdict.traced:
        text.append("note: no git command was traced; an agent started without the run's env is taken for someone else")
    if verdict.ok:
        return Output(verdict.as_json(), [*text, verdict.summary])
    return Output(verdict.as_json(), text, verdict.refusal())


def _described(changes: Sequence[Change], prefix: str) -> Iterator[str]:
    for change in changes[:_MOST_SHOWN]:
        yield redact(f"{prefix}{change.field}: {change.what}")
        if change.command:
            yield f"  by:   {change.command}"
        if change.undo:
            yield redact(f"  undo: {change.undo}")
    if len(changes) > _MOST_SHOWN:
        yield f"{prefix}and {len(changes) - _MOST_SHOWN:,} more; --json lists them"
