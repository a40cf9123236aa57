"""Commands for what a task's agent is given to read."""

import click

from gitledger.cli.claims import has_option
from gitledger.cli.frame import Command, Invocation, MultiValueOption, Output, note, pass_invocation
from gitledger.cli.offer import InTool, tool
from gitledger.cli.render import changed
from gitledger.system.terminal import Line
from gitledger.text import count

_lines = click.option(
    "--lines", type=int, default=200, show_default=True, metavar="N", help="The most lines that the context may have."
)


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
@_lines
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


@tool("changes", wait=InTool(most=45))
@click.command(cls=Command)
@click.argument("task", required=False)
@click.option("--files", cls=MultiValueOption, metavar="PATH...", help="Paths to lock besides the registered ones.")
@click.option("--wait", type=click.FloatRange(0), default=0, metavar="SECONDS", help="Keep trying for this long.")
@has_option
@_lines
@pass_invocation
def start(
    call: Invocation, task: str | None, files: tuple[str, ...], wait: float, has: tuple[str, ...], lines: int
) -> Output:
    """Claim a task, switch to its branch and print its context.

    With no task, it takes the best free one. A new branch starts from the remote's base. Repeat it to come back to a
    task that you hold.
    """
    if not wait >= 0:
        raise click.UsageError("--wait takes a number of seconds", click.get_current_context())
    begun = call.polaris.start(task, files=files, wait=wait, has=has, lines=lines)
    claim = begun.task.claim
    assert claim
    headline = f"{claim.agent}@{claim.node} holds {begun.task.id}, on {begun.task.branch}; {claim.lease}"
    return Output(vars(begun), [headline, "", *map(Line, begun.context.text.splitlines())])
