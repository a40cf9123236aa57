"""`mcp` and `skill`."""

from importlib import metadata
from importlib.resources import files as package
from pathlib import Path

import click

from gitledger.cli.frame import Command, Invocation, MultiValueOption, Output, pass_invocation
from gitledger.cli.render import verbatim
from gitledger.errors import Failed, InputError, Refused
from gitledger.git.repository import Repository
from gitledger.system import files

_SKILL_FOLDERS = {"claude": ".claude/skills", "codex": ".agents/skills", "openclaw": ".agents/skills"}


@click.command(cls=Command)
@pass_invocation
def mcp(call: Invocation) -> Output:
    """Serve the operations to an agent over MCP, on standard input and output.

    It needs the mcp extra. It always acts as an agent, and has no tool for what only a person may do. It renews the
    leases of the tasks that it claims for as long as it runs.
    """
    if call.offline or "key" in call.who:
        raise click.UsageError("the MCP server takes neither --offline nor --key", click.get_current_context())
    _require_sdk()
    from gitledger.mcp.server import serve

    serve(call.polaris)
    return Output({})


def _require_sdk() -> None:
    try:
        version = metadata.version("mcp")
    except metadata.PackageNotFoundError:
        version = None
    if version is None or version.startswith(("0.", "1.")):
        found = f"{version} is installed" if version else "it is not installed"
        hint = "install git polaris with its mcp extra, or run pip install 'mcp>=2,<3' in its environment"
        raise Failed("mcp_missing", f"git polaris mcp needs version 2 of the MCP SDK, and {found}", hint)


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
    text = (package("gitledger.cli") / "assets" / "SKILL.md").read_text("utf-8")
    if not agents:
        if user or force:
            raise click.UsageError("--user and --force go with --install", click.get_current_context())
        return verbatim("skill", text)
    top = Path.home() if user else Repository().work_tree
    if top is None:
        raise InputError("no_work_tree", "this repository has no work tree", "run it in a worktree, or add --user")
    paths = list(dict.fromkeys(top / _SKILL_FOLDERS[agent] / "git-polaris" / "SKILL.md" for agent in agents))
    for path in paths:
        if not user and not path.resolve().is_relative_to(top.resolve()):
            raise InputError(
                "outside_repository", f"{path} leads out of the repository", "add --user, or remove the link"
            )
        if not force and path.exists() and files.read_bytes(path).replace(b"\r\n", b"\n") != text.encode():
            raise Refused("skill_differs", f"{path} is there already, and differs", "add --force to replace it")
    for path in paths:
        files.write_atomically(path.resolve(), text.encode())
    return Output({"paths": paths}, [f"wrote {path}" for path in paths])
