"""Commands that tell a task's next agent something."""

import click

from gitledger.cli.frame import Command, Invocation, Output, pass_invocation
from gitledger.cli.offer import tool
from gitledger.cli.render import changed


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
@pass_invocation
def rework(call: Invocation, task: str, note: str) -> Output:
    """Send a task in review back to the queue.

    It keeps its branch and its pull request, and needs a new commit to go to review again.
    """
    found = call.polaris.rework(task, note)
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
    return changed(found, f"answered {found.id}")
