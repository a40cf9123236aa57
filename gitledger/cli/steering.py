"""The commands of the person who runs the fleet."""

from collections.abc import Iterator

import click

from gitledger.advice.waits import InboxItem
from gitledger.cli.frame import Command, Invocation, Output, pass_invocation
from gitledger.cli.offer import tool

_issue = click.option("--issue", metavar="N", help="The issue on which a listed person confirmed this.")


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


def _item_lines(item: InboxItem) -> Iterator[str]:
    yield f"{item.task} {item.reason}" if item.task else item.reason
    yield f"  next: {item.command}"
