"""Commands for what a task's agent is given to read."""

import click

from gitledger.cli.frame import Command, Invocation, Output, note, pass_invocation
from gitledger.cli.offer import tool
from gitledger.cli.render import changed
from gitledger.system.terminal import Line
from gitledger.text import count


@tool(
    "changes", "Add to a task's context: `files` as PATH, PATH:FROM-TO or PATH::SYMBOL, and `sections` as FILE#HEADING."
)
@click.command(cls=Command)
@click.argument("task")
@click.option("--file", "files", multiple=True, metavar="PATH[:FROM-TO|::SYMBOL]", help="A file, or a part of one.")
@click.option("--section", "sections", multiple=True, metavar="FILE#HEADING", help="A section of a document.")
@click.option("--url", "urls", multiple=True, metavar="URL", help="A link. It is listed, and never fetched.")
@pass_invocation
def attach(
    call: Invocation, task: str, files: tuple[str, ...], sections: tuple[str, ...], urls: tuple[str, ...]
) -> Output:
    """Add references to a task's context."""
    found = call.polaris.attach(task, files=files, sections=sections, urls=urls)
    return changed(found, f"{found.id} has {count(len(found.attachments), 'attachment')}")


@tool("changes")
@click.command(cls=Command)
@click.argument("task")
@click.argument("source")
@pass_invocation
def detach(call: Invocation, task: str, source: str) -> Output:
    """Remove a task's references to a path or a URL."""
    found = call.polaris.detach(task, source)
    return changed(found, f"{found.id} has {count(len(found.attachments), 'attachment')} left")


@tool("reads")
@click.command(cls=Command)
@click.argument("task")
@click.option("--lines", type=int, default=200, show_default=True, metavar="N", help="The most lines that it may have.")
@click.option("--at", metavar="REV", help="Read files at this commit, not at the tip of the base branch.")
@pass_invocation
def context(call: Invocation, task: str, lines: int, at: str | None) -> Output:
    """Print what an agent needs to do a task."""
    built = call.polaris.context(task, lines=lines, at=at)
    # Standard output is the context and nothing else, so the age of an offline read goes to standard error.
    payload, age, _ = call.read({"context": built}, ())
    for line in age:
        note(line)
    return Output(payload, map(Line, built.text.splitlines()))
