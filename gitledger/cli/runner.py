"""`run`, `work` and `runs`."""

import contextlib
import shlex
import sys
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click

from gitledger import lazy
from gitledger.agents.presets import ACP, PREFIX, PRESETS
from gitledger.api.names import as_task_id
from gitledger.cli.frame import Command, Invocation, Output, has_option, note, pass_invocation
from gitledger.cli.render import next_step, run_ending, spending
from gitledger.errors import Failed, InputError
from gitledger.format.times import seconds_of
from gitledger.settings import DECLARED, Declared
from gitledger.system.terminal import indented, styled, table
from gitledger.text import argument, count, duration, printable, redact, shorten

with lazy.imports():
    from gitledger.api.queries import views_of
    from gitledger.runner.progress import Progress

if TYPE_CHECKING:
    from gitledger.advice.summaries import RunSummary
    from gitledger.api.views import TaskView
    from gitledger.runner import Run, Settings, WorkResult
    from gitledger.runner.operations import Cleaned

Handler = Callable[..., Output]
_COLOURS = {"running": "cyan", "done": "green", "parked": "red", "killed": "red", "unsettled": "yellow"}
_OUTCOMES = {
    "done": "merged",
    "reviewing": "in review",
    "released": "given back",
    "sent_back": "sent back",
    "cancelled": "cancelled",
}
_LISTED_RUNS = 30
_LOG_LINES = 30


def setting_options(*, for_landing: bool = False) -> Callable[[Handler], Handler]:
    """A flag for each setting that has one."""

    def decorate(function: Handler) -> Handler:
        for declared in reversed(DECLARED.values()):
            if declared.help and (declared.for_landing or not for_landing):
                function = _option_for(declared)(function)
        return function

    return decorate


def _option_for(declared: Declared) -> Callable[[Handler], Handler]:
    if declared.metavar is None:
        return click.option(declared.flag, is_flag=True, help=declared.help)
    text = str(declared.help)
    if declared.repeats:
        text += " Repeats."
    elif declared.default is not None:
        text += f"  [default: {declared.default}]"
    return click.option(declared.flag, multiple=declared.repeats, metavar=declared.metavar, help=text)


def _runner_options(function: Handler) -> Handler:
    options = [
        click.option("--preset", metavar="NAME", help=f"{', '.join(PRESETS)} or {ACP}:CMD. Its options go after --."),
        click.option("--merge", is_flag=True, help="Land finished work, unless it must wait for a person."),
        setting_options(),
        click.argument("command", nargs=-1, metavar="[-- CMD...]"),
    ]
    for option in reversed(options):
        function = option(function)
    return function


@click.command(cls=Command)
@click.argument("task")
@_runner_options
@pass_invocation
def run(call: Invocation, /, task: str, merge: bool, **flags: Any) -> Output:
    """Have an agent do one task: claim, check, commit, push, review and merge.

    CMD gets the task's context on standard input and in the file POLARIS_CONTEXT. What the flags leave out comes from
    git config polaris.run.*, then from .polaris.toml on the base branch. The checks of all three count.
    """
    call.mentions_approvals()
    settings = _settings(call, **flags)
    with Progress(sys.stderr if call.json else sys.stdout, raw=call.json) as progress:
        worked = call.polaris.run(task, settings, merge=merge, watcher=progress)
    ended = worked.runs[0]
    view = _last_known(call, str(ended.task))
    text = [*_findings(ended)] if worked.error else [f"{view.id} is {view.state}", *next_step(view)]
    return Output({"task": view, "run": ended}, text, worked.error)


@click.command(cls=Command)
@click.option("-j", "--jobs", type=click.IntRange(1, 1000), default=1, metavar="N", help="How many agents run at once.")
@click.option("--until-empty", is_flag=True, help="End when only a person could add work.")
@click.option(
    "--max-failures",
    type=click.IntRange(0),
    default=10,
    metavar="N",
    help="Stop after so many failed runs in a row; 0 never does.  [default: 10]",
)
@click.option("--budget-usd", type=float, metavar="N", help="Start no turn once the agents have reported this cost.")
@click.option("--budget-tokens", type=int, metavar="N", help="The same in tokens, for agents that report no cost.")
@click.option("--notify", metavar="CMD", help="Gets each new inbox item as JSON on standard input, once for the fleet.")
@click.option("-v", "--verbose", is_flag=True, help="Show what the agents print. It is in their logs too.")
@has_option
@_runner_options
@pass_invocation
def work(
    call: Invocation,
    /,
    jobs: int,
    until_empty: bool,
    max_failures: int,
    budget_usd: float | None,
    budget_tokens: int | None,
    notify: str | None,
    verbose: bool,
    merge: bool,
    has: tuple[str, ...],
    **flags: Any,
) -> Output:
    """Run agents on whatever becomes dispatchable, beside any other machines.

    It also computes missing impacts, finishes tasks that are in review, and says what waits for a person. Ctrl-C stops
    the agents and hands their tasks back.
    """
    call.mentions_approvals()
    settings = _settings(call, **flags)
    with Progress(sys.stderr if verbose else None, labelled=True, raw=call.json) as progress:
        progress.event(None, f"working with {count(jobs, 'job')} of {settings.agent.name}; Ctrl-C stops")
        worked = call.polaris.work(
            settings, jobs=jobs, until_empty=until_empty, merge=merge, max_failures=max_failures,
            watcher=progress, has=has, budget_usd=budget_usd, budget_tokens=budget_tokens, notify=notify,
        )  # fmt: skip
    parked = [each.task for each in worked.runs if each.state == "parked"]
    payload = {"runs": worked.runs, "merged": worked.merged, "parked": parked, "waiting": worked.waiting}
    return Output({**payload, "interrupted": worked.interrupted}, _summary(worked), worked.error)


@click.command(cls=Command)
@click.argument("which", required=False, metavar="[RUN|TASK]")
@click.option("--all", "every", is_flag=True, help=f"List them all, not the last {_LISTED_RUNS}.")
@click.option("--log", "whole_log", is_flag=True, help="Print the run's whole log.")
@click.option("--clean", is_flag=True, help="Delete the worktrees and logs of runs that have ended.")
@click.option("--force", is_flag=True, help="With --clean: also those that have the only copy of some work.")
@pass_invocation
def runs(call: Invocation, which: str | None, every: bool, whole_log: bool, clean: bool, force: bool) -> Output:
    """List this clone's runs with their state and logs, or show one. Of another machine's, show the summary."""
    if clean:
        cleaned = call.polaris.clean_runs(which, force=force)
        payload = {"removed": list(cleaned), "kept": cleaned.kept, "only_copies": cleaned.only_copies}
        return Output(payload, _cleaning(cleaned))
    if force:
        raise InputError("usage", "--force goes with --clean", "git polaris runs --clean")
    try:
        found = call.polaris.runs(which)
    except InputError as error:
        if error.code != "no_such_run" or not (summaries := _summaries(call, str(which))):
            raise
        return call.read({"runs": [], "summaries": summaries}, _summary_lines(summaries))
    if not found:
        return Output({"runs": []}, ["no runs in this clone", "next: git polaris work -h"])
    if which is None and not whole_log:
        return Output({"runs": found}, _run_table(found, len(found) if every else _LISTED_RUNS))
    log = _log_lines(found[-1], None if whole_log else _LOG_LINES)
    shown = {"runs": found, "run": found[-1], "log": log}
    if whole_log:
        return Output(shown, log)
    summaries = _summaries(call, str(which)) if as_task_id(str(which)) else []
    elsewhere = [each for each in summaries if each.id not in {run.id for run in found}]
    return Output({**shown, "summaries": summaries}, [*_details(found, log), *_summary_lines(elsewhere)])


def _summaries(call: Invocation, which: str) -> "list[RunSummary]":
    """This clone's own runs must stay readable while the remote is down."""
    try:
        return call.polaris.run_summaries(which)
    except InputError:
        return []
    except Failed as error:
        note(f"the runs of other machines are not known: {error.message}")
        return []


def _summary_lines(summaries: Sequence["RunSummary"]) -> Iterator[str]:
    for each in summaries:
        outcome = f"{each.outcome} ({each.code})" if each.code else each.outcome
        facts = {
            "ended": f"{outcome}, {_age(each.ended_at)} ago",
            "agent": f"{each.agent}, {count(each.rounds, 'round')} in {duration(each.seconds)}",
            "used": spending(each.tokens, each.cost_usd),
            "kept": each.kept_ref and f"{each.kept_ref}; to read it: git polaris diff {each.task}",
            "denied": ", ".join(each.denied),
            "log": f"on {each.node}, unless it was cleaned: git polaris runs {argument(each.id)} --log",
        }
        yield styled(printable(f"run {each.id}  {each.task}"), "bold")
        yield from indented(table([name, value] for name, value in facts.items() if value))
        if each is summaries[-1]:
            yield from run_ending(each.last_words, each.output)


def _settings(call: Invocation, command: tuple[str, ...], preset: str | None, **flags: Any) -> "Settings":
    agent: str | tuple[str, ...] | None = command or None
    if preset and preset.strip().lower().startswith(f"{ACP}:"):
        agent = f"{preset} {shlex.join(command)}"
    elif preset is not None:
        if command and not command[0].startswith("-"):
            raise InputError("bad_preset", "--preset takes no CMD, only the agent's options", "git polaris run -h")
        agent = f"{PREFIX}{preset.strip().removeprefix(PREFIX)} {shlex.join(command)}"
    given = {key: value for key, value in flags.items() if value not in ((), False)}
    return call.polaris.run_settings(agent=agent, **given)


def _last_known(call: Invocation, task: str) -> "TaskView":
    known = call.polaris.snapshot(fetch=False)
    return views_of(known, [known.state.task(task)])[0]


def _summary(worked: "WorkResult") -> Iterator[str]:
    yield _totals(worked)
    if worked.waiting:
        yield f"waiting for a person ({len(worked.waiting)}):"
    for each in worked.waiting:
        subject = each.task or "all"
        yield f"  {subject}  {each.reason}"
        if each.command:
            yield f"  {' ' * len(subject)}  next: {each.command}"


def _totals(worked: "WorkResult") -> str:
    """Each run counts once, so the parts add up."""
    ends = Counter({"merged": 0})
    ends.update(map(_outcome, worked.runs))
    line = f"{count(len(worked.runs), 'run')}: " + ", ".join(f"{number} {words}" for words, number in ends.items())
    if others := set(worked.merged) - {each.task for each in worked.runs if each.state == "done"}:
        line += f"; also merged {count(len(others), 'task')} of other runs"
    return line


def _outcome(ended: "Run") -> str:
    if ended.code in ("sent_back", "cancelled"):
        return _OUTCOMES[ended.code]
    if ended.state == "released" and ended.step == "merge":
        return _OUTCOMES["sent_back"]
    return _OUTCOMES.get(ended.state, ended.state)


def _cleaning(cleaned: "Cleaned") -> Iterator[str]:
    yield f"removed {count(len(cleaned), 'run')}"
    for run in (*cleaned, *cleaned.kept):
        if work := cleaned.only_copies.get(run.id):
            where = f"kept in {run.worktree or run.results}" if run in cleaned.kept else "deleted"
            yield f"run {run.id} ({run.task}): {where}, the only copy of:"
            yield from (f"  {piece}" for piece in work)
        elif run.worktree:
            yield f"run {run.id} ({run.task}): cannot delete {run.worktree}"
    if held := [run.id for run in cleaned.kept if run.id in cleaned.only_copies]:
        yield f"next: save what you need, then git polaris runs --clean --force {held[0]}"


def _run_table(found: Sequence["Run"], most: int) -> Iterator[str]:
    rows = [
        [each.id, each.task, each.state, f"{_age(each.started_at)} ago", shorten(each.reason or _step(each), 70)]
        for each in found[-most:]
    ]
    yield from table(rows, ["RUN", "TASK", "STATE", "STARTED", "STEP OR REASON"], _COLOURS)
    if len(found) > most:
        yield f"and {len(found) - most:,} earlier; --all lists them"
    yield "next: git polaris runs RUN shows one, with its log"


def _details(found: Sequence["Run"], log: Sequence[str]) -> Iterator[str]:
    last = found[-1]
    facts = {
        "state": last.state + (f" ({last.reason})" if last.reason else ""),
        "step": _step(last),
        "agent": f"{last.agent}@{last.node}",
        "used": (last.tokens or last.cost_usd) and spending(last.tokens, last.cost_usd),
        "started": f"{last.started_at} ({_age(last.started_at)} ago)",
        "branch": last.branch,
        "worktree": last.worktree,
        "kept": last.kept_ref or last.kept,
        "log": last.log,
        "earlier": ", ".join(each.id for each in found[:-1]),
    }
    yield styled(f"run {last.id}  {last.task or ''}", "bold")
    yield from indented(table([name, value] for name, value in facts.items() if value))
    yield from [*_findings(last), *(f"note: {each}" for each in last.notes)]
    yield from run_ending(last.last_words, last.output)
    if log:
        yield from indented(["the end of its log:", *(f"| {line}" for line in log)])


def _findings(ended: "Run") -> Iterator[str]:
    for change in ended.findings[:20]:
        yield f"{change['field']}: {change['what']}"
        if change["command"]:
            yield f"  by: {change['command']}"


def _log_lines(of: "Run", most: int | None) -> list[str]:
    with contextlib.suppress(FileNotFoundError), open(of.log, encoding="utf-8", errors="replace") as log:
        return [redact(line.rstrip("\n").expandtabs(4)) for line in deque(log, most)]
    return []


def _step(of: "Run") -> str:
    return f"{of.step}, round {of.round}" if of.round > 1 else of.step


def _age(since: str) -> str:
    return duration(time.time() - seconds_of(since))
