"""Commands that read the ledger."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence

import click

from gitledger import lazy
from gitledger.advice.fields import tags
from gitledger.api.views import Dispatchable, EventView, TaskView
from gitledger.cli.frame import Command, InTool, Invocation, Output, Withheld, has_option, pass_invocation, tool
from gitledger.cli.render import task_details, task_table
from gitledger.format.dag import levels
from gitledger.system.terminal import indented, table
from gitledger.text import printable, shorten

with lazy.imports():
    from gitledger.api.queries import tasks_of, views_of
    from gitledger.cli import board


# The dependency graph as text, Mermaid and Graphviz. A title stays a label in each.

Levels = list[list[str]]
Tasks = Mapping[str, TaskView]


def _text(levels: Levels, tasks: Tasks) -> Iterator[str]:
    if not levels:
        yield "no open task"
    for depth, level in enumerate(levels):
        yield f"level {depth}"
        rows = [
            [task.id, task.state, shorten(task.title), f"after {', '.join(task.depends_on)}" if task.depends_on else ""]
            for task in (tasks[name] for name in level)
        ]
        yield from indented(table(rows))


def _mermaid(levels: Levels, tasks: Tasks) -> Iterator[str]:
    yield "flowchart LR"
    for task in tasks.values():
        label = re.sub(r"[^\w .,-]", lambda found: f"#{ord(found[0])};", _label(task))
        yield f'  {task.id}["{label}"]'
    yield from (f"  {before} --> {after}" for before, after in _edges(tasks))


def _dot(levels: Levels, tasks: Tasks) -> Iterator[str]:
    yield from ("digraph tasks {", "  rankdir=LR;", "  node [shape=box];")
    for task in tasks.values():
        label = _label(task).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
        yield f'  "{task.id}" [label="{label}"];'
    yield from (f'  "{before}" -> "{after}";' for before, after in _edges(tasks))
    yield "}"


def _label(task: TaskView) -> str:
    return printable(f"{task.id} {shorten(task.title, 40)} - {task.state}")


def _edges(tasks: Tasks) -> Iterator[tuple[str, str]]:
    return ((before, task.id) for task in tasks.values() for before in task.depends_on if before in tasks)


FORMATS: dict[str, Callable[[Levels, Tasks], Iterator[str]]] = {"text": _text, "mermaid": _mermaid, "dot": _dot}


# The commands.

_finished = click.option("--all", "finished", is_flag=True, help="Include done and cancelled tasks.")


@tool(
    "reads",
    "Show one task, with the gate that it waits at in `next`; or list the open tasks.",
    lists_tasks=True,
    finished=InTool("all"),
    watch=Withheld(),
    interval=Withheld(),
)
@click.command(cls=Command)
@click.argument("task", required=False)
@_finished
@click.option("--watch", is_flag=True, help="Keep it up to date, until Ctrl-C.")
@click.option("--interval", type=float, metavar="SECONDS", help="With --watch: the pause between fetches (5).")
@pass_invocation
def status(call: Invocation, task: str | None, finished: bool, watch: bool, interval: float | None) -> Output:
    """List the open tasks, or show one."""
    if watch:
        return board.watch(call, task, finished, interval)
    if interval is not None:
        raise click.UsageError("--interval goes with --watch")
    call.looks_once = True
    if task is not None:
        found = call.polaris.status(task)
        waits = found.next is not None and found.next.needs_person
        last_run = call.polaris.last_run(found.id, fetch=False) if waits else None
        return call.read({"task": found, "last_run": last_run}, task_details(found, last_run))
    tasks = call.polaris.tasks(finished=finished)
    return call.read(
        {"tasks": tasks}, task_table(tasks) if tasks else ["no open task", "next: git polaris register -h"]
    )


@tool("reads", lists_tasks=True)
@click.command(cls=Command)
@has_option
@pass_invocation
def dispatchable(call: Invocation, has: tuple[str, ...]) -> Output:
    """List the tasks that assign would accept now, by priority and then by longest dependent chain."""
    call.looks_once = True
    found = call.polaris.dispatchable(has=has)
    held_up = {
        "needs_impact": _ids(found.needs_impact),
        "needs_approval": _ids(found.needs_approval),
        "needs_tags": _ids(found.needs_tags),
    }
    return call.read({"tasks": found.tasks, **held_up}, _dispatchable_text(found, tags(has)))


@tool("reads")
@click.command(cls=Command)
@pass_invocation
def locks(call: Invocation) -> Output:
    """List the locked paths, with who holds each."""
    call.looks_once = True
    found = call.polaris.locks()
    rows = [[each.path, each.task, f"{each.agent}@{each.node}", each.lease] for each in found]
    return call.read(
        {"locks": found}, table(rows, ["PATH", "TASK", "HOLDER", "LEASE"]) if rows else ["no path is locked"]
    )


@tool(
    "reads",
    "Show the dependency graph as levels of task ids. Each level depends only on those before it.",
    finished=InTool("all"),
    form=Withheld(),
)
@click.command(cls=Command)
@click.option(
    "--format", "form", type=click.Choice(list(FORMATS), case_sensitive=False), default="text", help="How to draw it."
)
@_finished
@pass_invocation
def dag(call: Invocation, form: str, finished: bool) -> Output:
    """Show the dependency graph, level by level."""
    call.looks_once = True
    snapshot = call.polaris.snapshot()
    tasks = {task.id: task for task in views_of(snapshot, tasks_of(snapshot, finished))}
    found = levels({name: task.depends_on for name, task in tasks.items()})
    lines = list(FORMATS[form](found, tasks))
    result = call.read({"levels": found} | ({} if form == "text" else {"graph": "\n".join(lines)}), lines)
    return result if form == "text" else result._replace(text=lines)


@tool("reads", limit=InTool(default=50))
@click.command(cls=Command)
@click.argument("task", required=False)
@click.option("-n", "--limit", type=click.IntRange(1, 10**9), metavar="N", help="Only the latest N events.")
@click.option("--since", metavar="WHEN", help="An age, such as 12h, or a date or time.")
@pass_invocation
def log(call: Invocation, task: str | None, limit: int | None, since: str | None) -> Output:
    """List the ledger's events, oldest first."""
    events = call.polaris.log(task, limit=limit, since=since)
    rows = (
        [
            each.seq,
            each.time[:19] + "Z",
            each.type,
            each.task or shorten(", ".join(each.tasks), 30) or None,
            f"{each.actor}@{each.node}",
            ", ".join(f"{'' if e.gate is None else f'gate {e.gate} '}{e.basis}" for e in each.evidence),
            _reason(each),
        ]
        for each in events
    )
    return call.read(
        {"events": events},
        () if call.json else table(rows, ["SEQ", "TIME", "EVENT", "TASK", "BY", "EVIDENCE", "REASON"]),
    )


def _reason(event: EventView) -> str:
    said = event.data.get("stall", event.data)
    return shorten(" ".join(str(said.get("reason") or said.get("text") or said.get("failure") or "").split()), 200)


def _ids(tasks: Sequence[TaskView]) -> list[str]:
    return [task.id for task in tasks]


def _dispatchable_text(found: Dispatchable, has: Sequence[str]) -> Iterator[str]:
    yield from task_table(found.tasks) if found.tasks else ["no task can be claimed now"]
    held_up = {
        "an impact": found.needs_impact,
        "an approval": found.needs_approval,
        "a machine that meets its needs (--has)": found.needs_tags,
    }
    for what, tasks in held_up.items():
        if tasks:
            yield f"waiting for {what}: {shorten(', '.join(_ids(tasks)), 200)}"
    if found.tasks:
        yield "next: git polaris assign --next" + "".join(f" --has {tag}" for tag in has)
