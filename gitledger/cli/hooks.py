"""`hooks` and `check`."""

from collections.abc import Iterator
from dataclasses import replace

import click

from gitledger.cli.frame import Command, Group, Invocation, Output, pass_invocation
from gitledger.errors import Failed
from gitledger.git.repository import Repository
from gitledger.hooks.agents import AGENTS
from gitledger.hooks.installation import HookReport, Installation
from gitledger.system.terminal import indented, paragraphs, table
from gitledger.text import count

_server = click.option("--server", is_flag=True, help="The pre-receive hook, in the repository that is pushed to.")
_AGENTS = click.Choice(list(AGENTS), case_sensitive=False)


@click.group(cls=Group)
def hooks() -> None:
    """Enforce the branch-name gate and the lock gate at every commit and push."""


@hooks.command()
@click.option("--agent", type=_AGENTS, help="Also stop this agent's edits of held paths, before they happen.")
@_server
@pass_invocation
def install(call: Invocation, agent: str | None, server: bool) -> Output:
    """Install the commit-msg and pre-push hooks. Hooks that are there keep running."""
    report = _installation(agent, server).install(agent=agent)
    if not server:
        report = replace(report, notes=[*first_look(call), *report.notes])
    return _shown(report, "installed" if report.changed else "already installed; nothing changed")


@hooks.command()
@click.option("--agent", type=_AGENTS, help="Remove only this agent's pre-edit hook.")
@_server
def uninstall(agent: str | None, server: bool) -> Output:
    """Remove the hooks, and put back what was there before."""
    report = _installation(agent, server).uninstall(only_agent=agent)
    return _shown(report, "removed" if report.changed else "there was nothing to remove")


@hooks.command()
@_server
def status(server: bool) -> Output:
    """Show which hooks are installed, and whether they can run."""
    repository = Repository()
    server = server or repository.work_tree is None
    report = Installation(repository, server=server).status()
    sound = all(hook.state == "installed" for hook in report.hooks)
    if sound:
        return _shown(report, None)
    agents = [hook for hook in report.hooks if hook.through in AGENTS]
    worst = min(agents, key=lambda hook: hook.state == "installed", default=None)
    agent = f" --agent {worst.through}" if worst else ""
    return _shown(report, f"next: git polaris hooks install{' --server' if server else agent}")


@click.command(cls=Command)
@click.option("--base", metavar="REV", help="What the branch would land on. By default, the remote's base branch.")
@click.option("--head", metavar="REV", help="The branch's last commit. By default, HEAD.")
@click.option("--branch", metavar="NAME", help="The branch's name. By default, the current one.")
@pass_invocation
def check(call: Invocation, base: str | None, head: str | None, branch: str | None) -> Output:
    """Judge a branch's name and paths as the hooks do, for CI."""
    checked = call.polaris.check(base=base, head=head, branch=branch)
    owner = f" ({checked.task_id})" if checked.task_id else ""
    verdict = f"{checked.branch}{owner} passes gates 4 and 5; it changes {count(len(checked.paths), 'path')}"
    return call.read(vars(checked), [verdict])


def _installation(agent: str | None, server: bool) -> Installation:
    if agent and server:
        raise click.UsageError("--agent and --server do not go together", click.get_current_context())
    return Installation(Repository(), server=server)


def first_look(call: Invocation) -> list[str]:
    """Have a ledger at hand, so that even this clone's first commit needs no network."""
    try:
        call.polaris.snapshot(fetch=False)
    except Failed as failure:
        return [f"commits and pushes will be refused until the ledger can be read: {failure.message} ({failure.hint})"]
    return []


def _shown(report: HookReport, last: str | None) -> Output:
    installed = all(hook.state == "installed" for hook in report.hooks)
    return Output({**vars(report), "installed": installed}, _lines(report, last))


def _lines(report: HookReport, last: str | None) -> Iterator[str]:
    rows = [
        [
            hook.name,
            hook.state,
            hook.path,
            f"through {hook.through}" if hook.through else "",
            f"with {hook.earlier.name}" if hook.earlier else "",
        ]
        for hook in report.hooks
    ]
    yield from table(rows, styles={"installed": "green", "outdated": "yellow", "broken": "red"})
    if report.program is None and any(hook.state == "broken" for hook in report.hooks):
        yield "the program that the hooks start is gone, so they refuse everything"
    yield from report.notes
    yield from indented(paragraphs(report.lines_to_add) if report.lines_to_add else [])
    yield from filter(None, [last])
