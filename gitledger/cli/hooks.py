"""Commands that set up a clone for git and for agents: `hooks`, `check`, `mcp`, `skill` and `connect`."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from importlib.resources import files as package
from pathlib import Path

import click

from gitledger import lazy
from gitledger.cli.frame import Command, Group, Invocation, MultiValueOption, Output, pass_invocation
from gitledger.cli.render import verbatim
from gitledger.errors import Failed, InputError, Refused
from gitledger.git.repository import Repository
from gitledger.hooks import servers, shipped
from gitledger.hooks.agents import AGENTS, AgentSettings
from gitledger.hooks.installation import HookReport, Installation
from gitledger.system import files
from gitledger.system.terminal import indented, paragraphs, table
from gitledger.text import count

with lazy.imports():
    from gitledger.mcp.server import serve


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
        raise click.UsageError("--agent and --server do not go together")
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


_SKILL_FOLDERS = {"claude": ".claude/skills", "codex": ".agents/skills", "openclaw": ".agents/skills"}
_TRUST = {
    "claude": "start claude here, trust the folder, and approve the polaris server",
    "codex": "start codex here, trust the project, and trust the hook in /hooks: until then Codex skips it",
}


@click.command(cls=Command)
@click.option("--full", is_flag=True, help="List every field of each task, unless a call says otherwise.")
@pass_invocation
def mcp(call: Invocation, full: bool) -> Output:
    """Serve the operations to an agent over MCP, on standard input and output.

    It needs the mcp extra. It always acts as an agent, and has no tool for what only a person may do. It renews the
    leases of the tasks that it claims for as long as it runs.
    """
    if call.offline or "key" in call.who:
        raise click.UsageError("the MCP server takes neither --offline nor --key")
    _require_sdk()
    serve(call.polaris, full=full)
    return Output({})


def _require_sdk() -> None:
    if missing := servers.missing_sdk():
        raise missing


@click.command(cls=Command)
@click.option(
    "--install",
    "agents",
    cls=MultiValueOption,
    type=click.Choice(list(_SKILL_FOLDERS), case_sensitive=False),
    help="Write it where these agents look for skills, in this worktree.",
)
@click.option("--user", is_flag=True, help="With --install: in your home folder instead, for every repository.")
@click.option("--force", is_flag=True, help="With --install: replace a file that differs.")
def skill(agents: tuple[str, ...], user: bool, force: bool) -> Output:
    """Print or install a SKILL.md that teaches an agent to work with the ledger."""
    if not agents:
        if user or force:
            raise click.UsageError("--user and --force go with --install")
        return verbatim("skill", _skill_text())
    top = Path.home() if user else Repository().work_tree
    if top is None:
        raise InputError("no_work_tree", "this repository has no work tree", "run it in a worktree, or add --user")
    paths = list(dict.fromkeys(_skill_path(top, agent) for agent in agents))
    for path in paths:
        if not user:
            _require_inside(top, path, "add --user, or remove the link")
        _require_no_other_skill(path, force)
    for path in paths:
        files.write_atomically(path.resolve(), _skill_text().encode())
    return Output({"paths": paths}, [f"wrote {path}" for path in paths])


@click.command(cls=Command)
@click.argument("name", metavar="{claude|codex}", type=click.Choice(list(AGENTS), case_sensitive=False))
@click.option("--force", is_flag=True, help="Replace a SKILL.md that differs; with --remove, delete it.")
@click.option("--remove", is_flag=True, help="Take out the skill, the server and the agent's hook. Git's hooks stay.")
@pass_invocation
def connect(call: Invocation, name: str, force: bool, remove: bool) -> Output:
    """Install the skill, the MCP server and the hooks for Claude Code or Codex.

    It writes to this worktree, and keeps the settings that are there. A repeat changes nothing.
    """
    repository = Repository()
    top = repository.work_tree
    if top is None:
        raise InputError("no_work_tree", "this repository has no work tree", "run it in a worktree")
    if remove:
        return _disconnect(repository, top, name, force)
    _require_sdk()
    skill_path = _skill_path(top, name)
    server = servers.FOR_AGENT[name](top)
    hook = AgentSettings(repository, name)
    paths = [skill_path, server.path, hook.path, hook.script]
    for path in paths:
        _require_inside(top, path, "remove the link")
    _require_no_other_skill(skill_path, force)
    report = Installation(repository).install(agent=name)
    wanted = {skill_path: _skill_text().encode(), server.path: server.content}
    changes = {path: content for path, content in wanted.items() if shipped.content_of(path) != content}
    for path, content in changes.items():
        shipped.rewrite(path, content)
    changed = report.changed or bool(changes)
    notes = [*first_look(call), *Installation(repository).status().notes]
    notes += paragraphs(report.lines_to_add) if report.lines_to_add else []
    lines = [
        f"connected {hook.agent.title}:" if changed else f"{hook.agent.title} is already connected:",
        *indented(path.relative_to(top).as_posix() for path in paths),
        *notes,
        f"next: commit these files. Then {_TRUST[name]}",
    ]
    return Output({"paths": paths, "changed": changed, "hooks": report.hooks, "notes": [*notes, _TRUST[name]]}, lines)


def _disconnect(repository: Repository, top: Path, name: str, force: bool) -> Output:
    """A skill that differs may hold the user's own words, so it stays."""
    skill_path, server = _skill_path(top, name), servers.WITHOUT_OURS[name](top)
    wanted, notes = {server.path: server.content}, []
    if force or not _skill_differs(skill_path):
        wanted[skill_path] = b""
    else:
        notes.append(f"{skill_path.relative_to(top).as_posix()} differs from ours, so it stays; --force deletes it")
    changes = {path: content for path, content in wanted.items() if shipped.content_of(path) != content}
    for path in changes:
        _require_inside(top, path, "remove the link")
    report = Installation(repository).uninstall(only_agent=name)
    for path, content in changes.items():
        if content:
            shipped.rewrite(path, content)
            continue
        path.unlink()
        with suppress(OSError):
            os.removedirs(path.parent)
    changed = report.changed or bool(changes)
    last = "removed; next: commit that" if changed else "there was nothing to remove"
    return Output({"paths": list(changes), "changed": changed, "hooks": report.hooks, "notes": notes}, [*notes, last])


def _skill_text() -> str:
    return (package("gitledger.cli") / "assets" / "SKILL.md").read_text("utf-8")


def _skill_path(top: Path, agent: str) -> Path:
    return top / _SKILL_FOLDERS[agent] / "git-polaris" / "SKILL.md"


def _require_inside(top: Path, path: Path, hint: str) -> None:
    if not path.resolve().is_relative_to(top.resolve()):
        raise InputError("outside_repository", f"{path} leads out of the repository", hint)


def _skill_differs(path: Path) -> bool:
    return path.exists() and files.read_bytes(path).replace(b"\r\n", b"\n") != _skill_text().encode()


def _require_no_other_skill(path: Path, force: bool) -> None:
    if not force and _skill_differs(path):
        raise Refused("skill_differs", f"{path} is there already, and differs", "add --force to replace it")
