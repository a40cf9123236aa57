"""The table of commands. A command's module is imported only when it runs."""

import click

from gitledger import __version__, lazy
from gitledger.cli.frame import Command, EarlyExit, Group, Output, help_output

with lazy.imports():
    from difflib import get_close_matches


_BY_MODULE = {
    "board": "board stats",
    "claims": "start assign lock unlock heartbeat release attach detach context",
    "delivery": "branch pr review merge reopen sync",
    "guard": "guard",
    "hooks": "hooks check connect mcp skill",
    "integrity": "doctor verify repair upgrade tickets recover",
    "landing": "land revert",
    "main": "help",
    "manual": "completion man",
    "memo": "memo",
    "planning": "register edit impact diff approve park unpark split cancel reject",
    "queries": "status dispatchable locks dag log",
    "runner": "run work runs",
    "setup": "demo init policy",
    "steering": "report inbox answer pause resume note rework ask",
    "transfer": "import prepare export",
}
_MODULES = {name: module for module, names in _BY_MODULE.items() for name in names.split()}

_EVERYDAY = {
    "Set up": "demo init doctor",
    "Plan": "register import edit cancel",
    "Run agents": "work land",
    "Follow": "status report inbox",
    "Decide": "diff approve reject answer rework unpark",
}
SECTIONS = {
    "Start": "demo init policy hooks doctor",
    "Plan": "register edit impact diff approve park unpark split cancel attach detach import prepare export",
    "Work": "start assign lock unlock heartbeat release context branch pr review reject merge reopen land "
    "note rework ask memo",
    "Look": "status dispatchable locks dag log board stats",
    "Steer": "report inbox answer revert pause resume",
    "Run agents": "run work runs guard connect mcp skill",
    "Check and mend": "check sync verify repair upgrade tickets recover",
    "Help": "help completion man",
}


class _Root(Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return " ".join(SECTIONS.values()).split()

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        members = vars(lazy.load(f"gitledger.cli.{_MODULES[cmd_name]}")).values()
        return next(each for each in members if isinstance(each, click.Command) and each.name == cmd_name)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _MODULES and not ctx.resilient_parsing:
            near = get_close_matches(args[0].lower(), _MODULES, n=1)
            ctx.fail(f"there is no command {args[0]!r}" + (f"; did you mean {near[0]}?" if near else ""))
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        shows_all = ctx.meta.get("all commands")
        for title, names in (SECTIONS if shows_all else _EVERYDAY).items():
            commands = [(name, self.get_command(ctx, name)) for name in names.split()]
            with formatter.section(title):
                formatter.write_dl([(f"{name:12}", each.get_short_help_str(90)) for name, each in commands if each])
        if not shows_all:
            formatter.write_paragraph()
            formatter.write_text("git polaris help --all lists every command. COMMAND -h explains one.")


def _show_version(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted and not context.resilient_parsing:
        raise EarlyExit(Output({"version": __version__}, [f"git polaris {__version__}"]))


@click.group("git polaris", cls=_Root, hide_common=False, context_settings={"max_content_width": 110})
@click.option(
    "--version", is_flag=True, is_eager=True, expose_value=False, callback=_show_version, help="Show the version."
)
def root() -> None:
    """Tasks, file locks and gates for fleets of coding agents, kept in your git remote.

    The options below work before or after any command. Exit codes: 0 done, 1 refused, 2 input error, 3 outcome unknown
    (run recover), 4 failed with nothing changed.
    """


@click.command("help", cls=Command)
@click.argument("command", nargs=-1)
@click.option("--all", "shows_all", is_flag=True, help="List every command, not only the everyday ones.")
@click.pass_context
def help_command(context: click.Context, command: tuple[str, ...], shows_all: bool) -> Output:
    """Show a command's help, or list the commands."""
    context = context.find_root()
    context.meta["all commands"] = shows_all
    for name in command:
        group = context.command
        found = group.resolve_command(context, [name])[1] if isinstance(group, click.Group) else None
        if found is None:
            context.fail(f"{group.name} has no command {name!r}")
        context = click.Context(found, context, name)
    return help_output(context)
