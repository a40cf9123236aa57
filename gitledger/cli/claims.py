"""Commands that claim a task (gate 4), and give its agent a context to read."""

import click

from gitledger.cli.frame import (
    Command,
    InTool,
    Invocation,
    MultiValueOption,
    Output,
    Withheld,
    has_option,
    note,
    pass_invocation,
    tool,
)
from gitledger.cli.render import changed
from gitledger.system.terminal import Line
from gitledger.text import count

_PATHS = InTool("files", "Files, directories or globs, from the repository's root.")
_more_files = click.option(
    "--files", cls=MultiValueOption, metavar="PATH...", help="Paths to lock besides the registered ones."
)
_wait = click.option(
    "--wait", type=click.FloatRange(0), default=0, metavar="SECONDS", help="Keep trying for this long."
)


@tool(
    "changes",
    "Claim a task and lock all of its paths, and any more `files` (gate 4). With no task, claim the best free one. "
    "Change no file before this succeeds.",
    best=Withheld(lambda given: given["task"] is None),
    wait=InTool(most=45),
)
@click.command(cls=Command)
@click.argument("task", required=False)
@click.option("--next", "best", is_flag=True, help="Take the first task that dispatchable would list.")
@_more_files
@_wait
@has_option
@pass_invocation
def assign(
    call: Invocation, task: str | None, best: bool, files: tuple[str, ...], wait: float, has: tuple[str, ...]
) -> Output:
    """Claim a task and lock all of its paths, or none (gate 4).

    Name the claimant with --agent and --node. A lease that has lapsed is taken over.
    """
    if best == (task is not None):
        raise click.UsageError("give either a task or --next")
    if not wait >= 0:
        raise click.UsageError("--wait takes a number of seconds")
    found = call.polaris.assign(task, files=files, wait=wait, has=has)
    claim = found.claim
    assert claim
    held = f"{claim.agent}@{claim.node} holds {found.id} and {count(len(found.files), 'path')}"
    return changed(found, f"{held}; fence {claim.fence}, {claim.lease}")


@tool("changes", paths=_PATHS)
@click.command(cls=Command)
@click.argument("task")
@click.argument("paths", nargs=-1, required=True)
@pass_invocation
def lock(call: Invocation, task: str, paths: tuple[str, ...]) -> Output:
    """Lock more paths for a task that you hold. It never waits."""
    found = call.polaris.lock(task, paths)
    return changed(found, f"{found.id} holds {count(len(found.files), 'path')}")


@tool("changes", paths=_PATHS)
@click.command(cls=Command)
@click.argument("task")
@click.argument("paths", nargs=-1, required=True)
@pass_invocation
def unlock(call: Invocation, task: str, paths: tuple[str, ...]) -> Output:
    """Free some of the paths of a task that you hold."""
    found = call.polaris.unlock(task, paths)
    return changed(found, f"{found.id} holds {count(len(found.files), 'path')}")


@tool(
    "changes",
    "Check that you still hold a task, or all of yours, and renew the lease. This server also renews it by itself.",
    watch=Withheld(),
)
@click.command(cls=Command)
@click.argument("task", required=False)
@click.option(
    "--watch", type=click.IntRange(1, 2**31 - 1), metavar="PID", help="Keep renewing while this process lives."
)
@click.option("--publish", is_flag=True, help="Push the renewal even if the published one is still young.")
@pass_invocation
def heartbeat(call: Invocation, task: str | None, watch: int | None, publish: bool) -> Output:
    """Renew a task's lease, or all that you hold in this clone."""
    if watch is None:
        beat = call.polaris.heartbeat(task, publish=publish)
    else:
        beat = call.polaris.keep_alive(task, watch, note)
    payload: dict[str, object] = {"tasks": beat.tasks, "published": beat.published}
    if task:
        payload["task"] = beat.tasks[0]
    return Output(payload, [f"{each.id}: {each.claim.lease}" for each in beat.tasks if each.claim])


@tool("changes", force=Withheld())
@click.command(cls=Command)
@click.argument("task")
@click.option("--force", is_flag=True, help="As a person, end someone else's claim. Needs --reason.")
@click.option("--reason", metavar="TEXT", help="Why; it is kept in the ledger.")
@click.option(
    "--files", cls=MultiValueOption, metavar="PATH...", help="Add these paths; it goes on when they are free."
)
@pass_invocation
def release(call: Invocation, task: str, force: bool, reason: str | None, files: tuple[str, ...]) -> Output:
    """Give a task back, and free its locks."""
    found = call.polaris.release(task, force=force, reason=reason, files=files)
    return changed(found, f"released {found.id}")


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
@_more_files
@_wait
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
        raise click.UsageError("--wait takes a number of seconds")
    begun = call.polaris.start(task, files=files, wait=wait, has=has, lines=lines)
    claim = begun.task.claim
    assert claim
    headline = f"{claim.agent}@{claim.node} holds {begun.task.id}, on {begun.task.branch}; {claim.lease}"
    return Output(vars(begun), [headline, "", *map(Line, begun.context.text.splitlines())])
