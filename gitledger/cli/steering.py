"""Commands that steer the fleet, and tell a task's next agent something."""

from collections.abc import Iterator
from dataclasses import fields
from typing import TYPE_CHECKING

import click

from gitledger.advice.waits import InboxItem
from gitledger.cli.frame import Command, Invocation, Output, pass_invocation, tool
from gitledger.cli.render import changed, spending
from gitledger.system.terminal import indented, table
from gitledger.text import count, duration, shorten

if TYPE_CHECKING:
    from gitledger.api.report import Report

_issue = click.option("--issue", metavar="N", help="The issue on which a listed person confirmed this.")


@tool("reads")
@click.command(cls=Command)
@click.option("--since", default="12h", show_default=True, metavar="WHEN", help="An age, or a date or time.")
@pass_invocation
def report(call: Invocation, since: str) -> Output:
    """Show what all machines have done, what it cost, and what waits for a person."""
    found = call.polaris.report(since=since)
    return call.read({each.name: getattr(found, each.name) for each in fields(found)}, _report_lines(found))


@tool("reads")
@click.command(cls=Command)
@pass_invocation
def inbox(call: Invocation) -> Output:
    """List all that waits for a person, each with its command."""
    items = call.polaris.inbox()
    lines = [line for item in items for line in _item_lines(item)]
    return call.read({"items": items}, lines or ["nothing waits for a person"])


@click.command(cls=Command)
@click.option("--reason", required=True, metavar="TEXT", help="Why. Every machine shows it.")
@click.option("--now", is_flag=True, help="Also stop running agents, at their next heartbeat. Their work is kept.")
@_issue
@pass_invocation
def pause(call: Invocation, reason: str, now: bool, issue: str | None) -> Output:
    """Let nothing be claimed or landed, on any machine, until resume."""
    found = call.polaris.pause(reason, now=now, issue=issue)
    running = "stop at their next heartbeat" if now else "finish their tasks; --now stops them"
    lines = ["paused: nothing is claimed or landed", f"running agents {running}", "next: git polaris resume"]
    return Output({"paused": found}, lines)


@click.command(cls=Command)
@_issue
@pass_invocation
def resume(call: Invocation, issue: str | None) -> Output:
    """End a pause."""
    call.polaris.resume(issue=issue)
    return Output({"paused": None}, ["tasks can be claimed and landed"])


def _report_lines(found: "Report") -> Iterator[str]:
    counts = f"{len(found.done)} done, {len(found.returned)} returned, {len(found.inbox)} waiting for a person"
    yield f"since {found.since[:16]}Z: {counts}"
    if found.runs:
        is_partial = found.cost_usd is not None and found.runs_without_cost
        unknown = f", without {count(found.runs_without_cost, 'run')} whose cost is not known" if is_partial else ""
        yield f"{count(found.runs, 'run')}: {spending(found.tokens, found.cost_usd)}{unknown}"
        rows = [
            [each.agent, each.node, each.runs, duration(each.seconds), spending(each.tokens, each.cost_usd)]
            for each in found.agents
        ]
        yield from indented(table(rows, ["AGENT", "MACHINE", "RUNS", "TIME", "USED"]))
    if found.done:
        done = table([name, found.proof[name], shorten(found.titles[name], 90)] for name in found.done)
        yield from ["", "done:", *indented(done)]
    if found.reverted:
        reverted = table([name, shorten(found.titles[name], 90)] for name in found.reverted)
        yield from ["", "reverted:", *indented(reverted)]
    if found.returned:
        reasons = table([name, shorten(reason, 90)] for name, reason in found.reasons.items())
        yield from ["", "returned from review:", *indented(reasons)]
    if found.inbox:
        yield from ["", "waiting for a person:", *indented(line for item in found.inbox for line in _item_lines(item))]


def _item_lines(item: InboxItem) -> Iterator[str]:
    yield f"{item.task} {item.reason}" if item.task else item.reason
    yield f"  next: {item.command}"


@tool("changes")
@click.command(cls=Command)
@click.argument("task")
@click.argument("text")
@pass_invocation
def note(call: Invocation, task: str, text: str) -> Output:
    """Add a note to a task, for whoever works on it."""
    found = call.polaris.note(task, text)
    return changed(found, f"noted on {found.id}")


@tool("changes")
@click.command(cls=Command)
@click.argument("task")
@click.option("--note", required=True, metavar="TEXT", help="What must change.")
@click.option("--fresh", is_flag=True, help="Start again from the base, on a new branch. The old work stays fetchable.")
@pass_invocation
def rework(call: Invocation, task: str, note: str, fresh: bool) -> Output:
    """Send a task in review back to the queue.

    Without --fresh it keeps its branch and its pull request, and needs a new commit to go to review again.
    """
    found = call.polaris.rework(task, note, fresh=fresh)
    if found.state == "parked":
        return changed(found, f"{found.id} is parked: {found.reason}")
    return changed(found, f"{found.id} is back in the queue")


@tool("changes")
@click.command(cls=Command)
@click.argument("task")
@click.argument("text")
@pass_invocation
def ask(call: Invocation, task: str, text: str) -> Output:
    """Ask a person a question, and set the task aside until it is answered.

    This ends your claim, so push what you have first. Under the runner, just exit: it keeps your edits.
    """
    found = call.polaris.ask(task, text)
    return Output({"task": found}, [f"{found.id} waits for a person's answer; stop work on it"])


@click.command(cls=Command)
@click.argument("task")
@click.argument("text")
@pass_invocation
def answer(call: Invocation, task: str, text: str) -> Output:
    """Answer a task's question, which puts it back in the queue."""
    found = call.polaris.answer(task, text)
    return changed(found, f"answered {found.id}; it is {found.state}")
