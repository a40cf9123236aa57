"""The table of commands. A command's module is imported only when it runs."""

import click

from gitledger import __version__, lazy
from gitledger.cli.frame import Command, EarlyExit, Group, Output, help_output

with lazy.imports():
    from difflib import get_close_matches


SECTIONS: dict[str, dict[str, str]] = {
    "Start": {"demo": "demo", "init": "setup", "policy": "setup", "hooks": "hooks", "doctor": "doctor"},
    "Plan": {
        **dict.fromkeys(
            ["register", "edit", "impact", "diff", "approve", "park", "unpark", "split", "cancel"], "planning"
        ),
        **dict.fromkeys(["attach", "detach"], "context"),
        **dict.fromkeys(["import", "prepare", "export"], "transfer"),
    },
    "Work": {
        "start": "context",
        **dict.fromkeys(["assign", "lock", "unlock", "heartbeat", "release"], "claims"),
        "context": "context",
        **dict.fromkeys(["branch", "pr", "review", "merge", "reopen"], "delivery"),
        "land": "landing",
        **dict.fromkeys(["note", "rework", "ask"], "notes"),
        "memo": "memo",
    },
    "Look": {
        **dict.fromkeys(["status", "dispatchable", "locks", "dag", "log"], "queries"),
        **dict.fromkeys(["board", "stats"], "board"),
    },
    "Steer": {"report": "steering", "inbox": "steering", "answer": "notes", "pause": "steering", "resume": "steering"},
    "Run agents": {
        **dict.fromkeys(["run", "work", "runs"], "runner"),
        "guard": "guard",
        **dict.fromkeys(["connect", "mcp", "skill"], "agents"),
    },
    "Check and mend": {
        "check": "hooks",
        "sync": "sync",
        **dict.fromkeys(["verify", "repair", "upgrade"], "integrity"),
        **dict.fromkeys(["tickets", "recover"], "recovery"),
    },
    "Help": {"help": "main", "completion": "manual", "man": "manual"},
}
"""Each command with its module in `gitledger.cli`."""
_MODULES = {name: module for section in SECTIONS.values() for name, module in section.items()}


class _Root(Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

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
        for title, section in SECTIONS.items():
            commands = [(name, self.get_command(ctx, name)) for name in section]
            with formatter.section(title):
                formatter.write_dl([(f"{name:12}", each.get_short_help_str(90)) for name, each in commands if each])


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
@click.pass_context
def help_command(context: click.Context, command: tuple[str, ...]) -> Output:
    """Show a command's help."""
    context = context.find_root()
    for name in command:
        group = context.command
        found = group.resolve_command(context, [name])[1] if isinstance(group, click.Group) else None
        if found is None:
            context.fail(f"{group.name} has no command {name!r}")
        context = click.Context(found, context, name)
    return help_output(context)
