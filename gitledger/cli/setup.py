"""`init`, `policy` and `demo`."""

import contextlib
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from gitledger import lazy
from gitledger.cli.frame import Command, Group, Invocation, Output, note, pass_invocation, tool
from gitledger.errors import Failed
from gitledger.format.policy import FORGES, Policy
from gitledger.system.terminal import indented, show, table
from gitledger.text import argument

with lazy.imports():
    from gitledger.api import setup as api_setup
    from gitledger.demo import play
    from gitledger.hooks.workflow import install_source, write_workflow

if TYPE_CHECKING:
    from gitledger.api.settings_file import ProposedSettings
    from gitledger.api.setup import Started


@click.command(cls=Command)
@click.option(
    "--forge", type=click.Choice(list(FORGES), case_sensitive=False), help="By default, from the remote's URL."
)
@click.option("--repo", metavar="OWNER/NAME", help="The repository on the forge.")
@click.option("--api-url", metavar="URL", help="The forge's API. This clone then trusts it with your token.")
@click.option("--base", metavar="BRANCH", help="The branch that tasks merge into.")
@click.option("--ci", is_flag=True, help="Also write a GitHub Actions workflow that checks the ledger.")
@click.option("--unattended", is_flag=True, help="Ask a person only about dangerous diffs. Tasks then need no paths.")
@click.option("--issue", metavar="N", help="With --unattended: the issue on which a listed person confirmed it.")
@pass_invocation
def init(
    call: Invocation, forge: str | None, repo: str | None, api_url: str | None, base: str | None, ci: bool,
    unattended: bool, issue: str | None,
) -> Output:  # fmt: skip
    """Create the ledger, or join the one that is there.

    Where there is no .polaris.toml, it writes one with the agent, setup and checks that suit the project.
    Safe to repeat and to race. With no remote, the repository is its own arbiter until a later init publishes it.
    """
    started = call.polaris.init(forge=forge, repo=repo, api_url=api_url, base=base, unattended=unattended, issue=issue)
    where = f"{started.ref} on {started.remote or 'this repository (it has no remote)'}"
    lines = [f"{'created' if started.created else 'found'} the ledger at {where}"]
    lines.append(f"forge {started.policy.forge}, base {started.policy.base}")
    if pace := started.policy.push_interval_seconds:
        lines.append(f"pushes are {pace} s apart, so a command may wait; policy push_interval_seconds sets that")
    if unattended:
        lines += [f"{key} is {_shown(started.policy, key)}" for key in api_setup.UNATTENDED_KEYS]
    payload = dict(vars(started))
    if base:
        _warn_of_a_missing_base(call, started.policy)
    if ci:
        payload["workflow"] = path = write_workflow(call.polaris.repository, started.policy, started.ref)
        lines.append(f"the workflow is in {path}; commit it")
        if install_source() is None:
            lines.append("its check fails until the repository variable POLARIS_SOURCE says where git polaris is")
    payload["settings"] = proposed = call.polaris.propose_settings()
    if proposed:
        lines += _proposal_lines(proposed, started)
    return Output(payload, [*lines, "next: git polaris register -h, and git polaris hooks install"])


def _proposal_lines(proposed: "ProposedSettings", started: "Started") -> Iterator[str]:
    base = started.policy.base
    if proposed.path is None:
        yield f"found no tests to run; name your checks in .polaris.toml on {base}, under [run], as check = [COMMAND]"
        yield "if there are none, say so there with check = []"
        return
    yield f"wrote {proposed.path}"
    rows = [["agent", proposed.agent if proposed.agent_is_installed else f"{proposed.agent} (not installed here)"]]
    rows += [["setup", command] for command in proposed.setup]
    rows += [["check", command] for command in proposed.check]
    yield from indented(table(rows))
    if proposed.not_ignored:
        yield f"these commands make {', '.join(proposed.not_ignored)}; add that to .gitignore"
    yield f"the file counts only once it is on {base}, so read it, and then on that branch:"
    push = " && git push" if started.remote else ""
    yield f'  git add :/.polaris.toml && git commit -m "Say how agents work here"{push}'


@tool("reads", "Show the settings that every machine judges by: the base branch, branch patterns, lease times.")
@click.group(cls=Group)
@click.pass_context
def policy(context: click.Context) -> Output | None:
    """Show or change the settings that every machine judges by."""
    if context.invoked_subcommand:
        return None
    call = context.ensure_object(Invocation)
    current = call.polaris.policy()
    return call.read({"policy": current}, table([key, _shown(current, key)] for key in vars(current)))


def _add_change_command(how: Literal["set", "add", "remove"], summary: str) -> None:
    @policy.command(how, help=summary, context_settings={"ignore_unknown_options": True})
    @click.argument("name", metavar="KEY")
    @click.argument("value", nargs=-1, required=True)
    @click.option("--issue", metavar="N", help="The issue on which a listed person confirmed this change.")
    @pass_invocation
    def change(call: Invocation, name: str, value: tuple[str, ...], issue: str | None) -> Output:
        changed = call.polaris.set_policy(name, value, how=how, issue=issue)
        key = name.strip().lower().replace("-", "_")
        if key == "base":
            _warn_of_a_missing_base(call, changed)
        return Output({"policy": changed}, [f"{key} is {_shown(changed, key)}"])


def _warn_of_a_missing_base(call: Invocation, current: Policy) -> None:
    with contextlib.suppress(Failed):
        if not call.polaris.has_branch(current.base):
            note(f"warning: there is no branch {current.base} yet; push it, or git polaris policy set base BRANCH")


def _shown(current: Policy, key: str) -> str:
    return json.dumps(getattr(current, key, None), ensure_ascii=False)


_add_change_command("set", "Set a key. A list is given as several values, with commas, or as JSON.")
_add_change_command("add", "Add entries to a list.")
_add_change_command("remove", "Remove entries from a list.")


@click.command(cls=Command)
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(path_type=Path))
@click.option("--long", is_flag=True, help="Go through each gate and guard instead, with races and refusals.")
@pass_invocation
def demo(call: Invocation, folder: Path | None, long: bool) -> Output:
    """Watch two machines work through a backlog alone, and see a cheat being held.

    It runs offline, in under a minute. With DIR, a new or empty folder, the remote and the clones are kept there.
    """

    steps = play(folder, lambda lines: show(lines, sys.stderr if call.json else sys.stdout), long=long)
    kept = folder.resolve() if folder else None
    lines = ["", f"the remote and its clones are in {kept}"] if kept else []
    if kept and not long:
        lines.append(f"next, to decide on the cheat: git -C {argument(str(kept / 'mac'))} polaris board --serve --open")
    return Output({"path": kept, "steps": steps}, lines)
