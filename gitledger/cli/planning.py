"""Commands up to gate 3."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import click

from gitledger.api.drafts import TASK_FIELDS, parse_drafts
from gitledger.api.views import TaskView
from gitledger.cli.frame import Command, InTool, Invocation, MultiValueOption, Output, Withheld, pass_invocation, tool
from gitledger.cli.render import changed, run_ending, task_table
from gitledger.system.terminal import indented, paragraphs, table
from gitledger.text import count
from gitledger.wording import steps

if TYPE_CHECKING:
    from gitledger.impact.diff import Change, DiffImpact

_ROWS, _USERS = 20, 3


def diff_report(impact: "DiffImpact") -> Iterator[str]:
    reach = f"{count(impact.direct, 'direct dependant')}, {impact.symbols:,} in all"
    yield f"the impact of {impact.base[:8]}...{impact.head[:8]} is {impact.risk}: {reach}"
    yield from indented(impact.notes)
    rows = [[str(change), change.how, change.direct, _users(change)] for change in impact.changes[:_ROWS]]
    if rows:
        yield from table(rows, ["DEFINITION", "HOW", "USERS", "USED BY"])
    else:
        yield "it changes no existing definition outside the tests"
    if len(impact.changes) > _ROWS:
        yield f"and {len(impact.changes) - _ROWS:,} more, which --json lists"


def _users(change: "Change") -> str | None:
    more = ", ..." if change.direct > _USERS else ""
    return ", ".join(change.users[:_USERS]) + more or None


F = TypeVar("F", bound=Callable[..., Any])
_reason = click.option("--reason", required=True, metavar="TEXT", help="Why; it is kept in the ledger.")
_LISTS = {name: field.items for name, field in TASK_FIELDS.items() if field.items}


def _task_fields(command: F) -> F:
    for name, field in reversed(TASK_FIELDS.items()):
        kind = MultiValueOption if field.items else click.Option
        typed = str if str in field.kinds else int
        command = click.option(_flag(name), cls=kind, type=typed, metavar=field.metavar, help=field.help)(command)
    return command


def _clearing_flags(command: F) -> F:
    for name, items in reversed(_LISTS.items()):
        command = click.option(_flag(f"no_{name}"), is_flag=True, help=f"Remove all of its {items}.")(command)
    return command


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _when_empty(name: str) -> Withheld:
    """A tool can be given an empty list, so it needs no flag for one."""
    return Withheld(lambda given: given[name] == [])


@tool(
    "changes",
    "Register a task. On GitHub, give an open `issue`, whose title and text are the defaults.",
    source=Withheld(),
    label=Withheld(),
    acceptance=Withheld(),
)
@click.command(cls=Command)
@_task_fields
@click.option(
    "--from", "source", metavar="FILE", help="Many tasks, as JSON Lines or a JSON array; - is standard input."
)
@click.option("--label", metavar="LABEL", help="Every open issue on the forge that has this label.")
@click.option("--create-issue", is_flag=True, help="Open its issue on the forge, from the title and description.")
@pass_invocation
def register(call: Invocation, /, source: str | None, label: str | None, create_issue: bool, **fields: Any) -> Output:
    """Register a task, or many in one push."""
    if source is None and label is None:
        task = call.polaris.register(create_issue=create_issue, **fields)
        return changed(task, f"registered {task.id} for issue #{task.issue}: {task.title}")
    if create_issue or any(value not in (None, ()) for value in fields.values()) or None not in (source, label):
        raise click.UsageError("--from and --label each take no other option")
    tasks = call.polaris.register_file(source) if source is not None else call.polaris.register_label(str(label))
    return _several("registered", tasks)


_WITHHELD_FROM_EDIT = {
    **{f"no_{name}": _when_empty(name) for name in _LISTS},
    "acceptance": Withheld(),
    "no_acceptance": Withheld(),
}


@tool("changes", lists_tasks=False, **_WITHHELD_FROM_EDIT)
@click.command(cls=Command)
@click.argument("task")
@_task_fields
@_clearing_flags
@pass_invocation
def edit(call: Invocation, /, task: str, **fields: Any) -> Output:
    """Change a task. What you give replaces what it had.

    A new description or new acceptance tests send back a task that is running or in review.
    """
    for name in _LISTS:
        if not fields.pop(f"no_{name}") and not fields[name]:
            fields[name] = None
    edited = call.polaris.edit(task, **fields)
    return changed(
        edited, f"edited {edited.id}; it is {edited.state}" + (f" ({edited.reason})" if edited.reason else "")
    )


@tool(
    "changes",
    "Record how far a task's change reaches (gate 3). It is computed from the source unless you state a `risk`.",
    named=InTool("start_from", "Without risk: symbols, as NAME or PATH::NAME."),
    auto=Withheld(lambda given: given["risk"] is None and not given["diff"]),
    source=Withheld(),
    diff=InTool(help="Instead of a task: two revisions, base and head. Judges their diff and records nothing."),
)
@click.command(cls=Command)
@click.argument("task", required=False)
@click.option("--risk", metavar="RISK", help="State it: LOW, MEDIUM, HIGH or CRITICAL.")
@click.option(
    "--symbols", type=click.IntRange(0, 10**9), metavar="N", help="With --risk: how many symbols are affected."
)
@click.option("--auto", is_flag=True, help="Compute it from what depends on the task's files.")
@click.option(
    "--symbol", "named", multiple=True, metavar="NAME", help="With --auto: start from NAME or PATH::NAME instead."
)
@click.option("--from", "source", metavar="FILE", help="Read the JSON of gitnexus impact.")
@click.option("--diff", nargs=2, metavar="BASE HEAD", help="With no task: judge this diff, and record nothing.")
@pass_invocation
def impact(
    call: Invocation,
    task: str | None,
    risk: str | None,
    symbols: int | None,
    auto: bool,
    named: tuple[str, ...],
    source: str | None,
    diff: tuple[str, ...] | None,
) -> Output:
    """Record how far a task's change reaches (gate 3), or show how far a diff does."""
    is_alone = (task, risk, symbols, source) == (None,) * 4 and not (auto or named)
    if diff and len(diff) == 2 and is_alone:
        judged = call.polaris.impact_diff(*diff)
        return Output({"impact": judged}, diff_report(judged))
    if diff or task is None:
        raise click.UsageError("give either a TASK, or only --diff BASE HEAD")
    if (risk is not None) + (auto or bool(named)) + (source is not None) != 1 or (symbols is not None and risk is None):
        raise click.UsageError("give exactly one of --risk [--symbols N], --auto and --from")
    if risk is not None:
        found = call.polaris.impact(task, risk, symbols)
    else:
        found = call.polaris.impact_auto(task, named) if source is None else call.polaris.impact_from(task, source)
    seen = found.impact
    assert seen
    reach = "" if seen.direct is None else f": {count(seen.direct, 'direct dependant')}, {seen.symbols or 0:,} in all"
    if seen.note and seen.source == "auto" and seen.risk not in ("LOW", "UNKNOWN"):
        reach += f" ({seen.note})"
    return changed(found, f"the impact of {found.id} is {seen.risk}{reach}")


@click.command(cls=Command)
@click.argument("task")
@click.argument("more", nargs=-1, metavar="[TASK]...")
@click.option("--files", cls=MultiValueOption, metavar="PATH...", help="Also approve paths that it wants to add.")
@click.option("--digest", metavar="DIGEST", help="Approve only if what is approved still has this digest.")
@pass_invocation
def approve(call: Invocation, task: str, more: tuple[str, ...], files: tuple[str, ...], digest: str | None) -> Output:
    """As a person, approve a task's impact and paths (gate 3); or, in review, its diff (gate 7)."""
    if more and (files or digest):
        raise click.UsageError("--files and --digest go with one task")
    if more:
        return _several("approved", call.polaris.approve_many([task, *more]))
    found = call.polaris.approve(task, files=files, digest=digest)
    if found.pull_request and found.diff and (given := found.diff_approval) and not files:
        return changed(found, f"{given.by} approved the {given.risk} diff of {found.id} ({given.basis})")
    given = found.approval
    assert given
    return changed(
        found, f"{given.by} approved {found.id}: {given.risk} risk, {count(len(given.files), 'path')} ({given.basis})"
    )


@tool("reads")
@click.command(cls=Command)
@click.argument("task")
@pass_invocation
def diff(call: Invocation, task: str) -> Output:
    """Show a task's holds, its recorded diff, the definitions that it changes and who uses them.

    For a parked task, it shows the work so far. It ends with the agent's last words, and any failing output.
    """
    found = call.polaris.diff(task)
    lines = [*steps.hold_lines(found.holds), ""] if found.holds else []
    lines += [*indented(paragraphs(found.patch)), "", *diff_report(found.impact)]
    if found.last_run:
        lines += ["", *run_ending(found.last_run.last_words, found.last_run.output)]
    lines.append(f"it is {found.proof.level}: {steps.LEVELS[found.proof.level]}")
    if found.needs_approval:
        lines.append(f"next: git polaris approve {found.task_id} --digest {found.digest}")
    return call.read(dict(vars(found)), lines)


@tool("changes")
@click.command(cls=Command)
@click.argument("task")
@_reason
@pass_invocation
def park(call: Invocation, task: str, reason: str) -> Output:
    """Set a task aside. It keeps its branch and frees its locks."""
    found = call.polaris.park(task, reason)
    return changed(found, f"parked {found.id}")


@tool("changes", "Let a parked task be dispatched again.", more=Withheld(), every=Withheld())
@click.command(cls=Command)
@click.argument("task", required=False)
@click.argument("more", nargs=-1, metavar="[TASK]...")
@click.option("--all", "every", is_flag=True, help="Every parked task.")
@click.option("--fresh", is_flag=True, help="Start again from the base, on a new branch. The old work stays fetchable.")
@pass_invocation
def unpark(call: Invocation, task: str | None, more: tuple[str, ...], every: bool, fresh: bool) -> Output:
    """Let parked tasks be dispatched again, in one push."""
    if every == (task is not None):
        raise click.UsageError("name the tasks, or give --all")
    if task is not None and not more:
        found = call.polaris.unpark(task, fresh=fresh)
        return changed(found, f"{found.id} is {found.state} again")
    return _several("unparked", call.polaris.unpark_many(None if task is None else [task, *more], fresh=fresh))


@tool(
    "is final",
    "Replace a task that is too large by smaller ones. What depended on it waits for all of them.",
    source=Withheld(),
    parts=InTool(help='Each a JSON object, like {"title": "…", "description": "…", "files": ["…"]}.'),
)
@click.command(cls=Command)
@click.argument("task")
@click.option("--from", "source", metavar="FILE", help="The parts, as for register --from.")
@click.option("--part", "parts", multiple=True, metavar="JSON", help="One part, in place of a file. Repeat it.")
@pass_invocation
def split(call: Invocation, task: str, source: str | None, parts: tuple[str, ...]) -> Output:
    """Replace a task by its parts, in one push.

    The task is cancelled. The parts wait for what it waited for, and its dependants wait for all of the parts.
    """
    if (source is None) != bool(parts):
        raise click.UsageError("give --from FILE, or --part JSON")
    given = parse_drafts("\n".join(parts), "the parts") if source is None else source
    return _several(f"split {task} into", call.polaris.split(task, given))


def _several(done: str, tasks: Sequence[TaskView]) -> Output:
    return Output({"tasks": tasks}, [*(task_table(tasks) if tasks else ()), f"{done} {count(len(tasks), 'task')}"])


@tool("is final")
@click.command(cls=Command)
@click.argument("task")
@_reason
@pass_invocation
def cancel(call: Invocation, task: str, reason: str) -> Output:
    """End a task for good. What depends on it stays blocked, and its pull request is closed."""
    found = call.polaris.cancel(task, reason)
    return changed(found, f"cancelled {found.id}")


@click.command(cls=Command)
@click.argument("task")
@_reason
@pass_invocation
def reject(call: Invocation, task: str, reason: str) -> Output:
    """As a person, turn down a task in review for good.

    The task is cancelled, and its pull request is closed with the reason. Its branch stays.
    """
    found = call.polaris.reject(task, reason)
    return changed(found, f"rejected {found.id}; its branch {found.branch} stays")
