"""What all commands share: the common options, and the form of a result."""

import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice
from typing import Any, Literal, NamedTuple, TypeVar

import click

from gitledger import lazy
from gitledger.cli.blanks import require_filled_in
from gitledger.errors import PolarisError
from gitledger.format.times import stamp
from gitledger.system.terminal import paragraphs, show
from gitledger.text import duration

with lazy.imports():
    from gitledger.api import shown
    from gitledger.api.polaris import Polaris


class Output(NamedTuple):
    """What a command returns. The boundary prints one of the two forms."""

    payload: dict[str, Any]
    """The JSON fields. Dataclasses and paths may stand in it as they are."""
    text: Iterable[str] = ()
    """The lines for a person. A generator costs nothing under `--json`."""
    error: PolarisError | None = None
    """A verdict that comes with a payload, such as the problems that `verify` found."""


class EarlyExit(Exception):
    """Ends parsing early, with help or the version as the result."""

    def __init__(self, output: Output) -> None:
        self.output = output


@dataclass
class Invocation:
    """The common options, which may come before or after the subcommand."""

    json: bool = False
    offline: bool = False
    who: dict[str, Any] = field(default_factory=dict)
    looks_once: bool = False
    """Set by a command that only reads the newest state, before it uses `polaris`."""
    through_runner: Callable[..., Any] | None = None
    """Set in a run's checkout."""

    def carry_out(self, name: str, command: click.Command, values: Mapping[str, Any]) -> Any:
        """Every parsed command and every tool's call passes here."""
        assert command.callback
        require_filled_in({**self.who, **values})
        here = partial(command.callback, **values)
        if self.through_runner:
            return self.through_runner(self, name, command, values, here)
        return here()

    @cached_property
    def polaris(self) -> "Polaris":
        polaris = Polaris(offline=self.offline, **self.who)
        if self.looks_once:
            click.get_current_context().with_resource(polaris.session.replica.reading_through_git())
        return polaris

    def mentions_approvals(self) -> None:
        """For a command that may end by naming a diff to approve."""
        click.get_current_context().call_on_close(partial(shown.in_passing, self.polaris.session))

    def read(self, payload: dict[str, Any], text: Iterable[str]) -> Output:
        """The result of a read, which says how old it is when it was made offline."""
        if not self.offline:
            return Output(payload, text)
        seen_at = (self.polaris.session.replica.last_snapshot() or self.polaris.snapshot()).seen_at
        age = None if seen_at is None else round(max(0, time.time() - seen_at), 1)
        facts = {"offline": True, "as_of": None if seen_at is None else stamp(seen_at), "age_seconds": age}
        when = "at an unknown time" if age is None else f"{duration(age)} ago"
        return Output({**payload, **facts}, _followed_by(text, f"offline: this is the ledger as it was seen {when}"))


pass_invocation = click.make_pass_decorator(Invocation)


def note(message: str) -> None:
    """Progress goes to standard error."""
    show([message], sys.stderr)


def progress_bar(label: str) -> Callable[[Sequence[Any]], Iterator[Any]]:
    """Wraps a long list in a bar, when a person is watching."""

    def wrap(items: Sequence[Any]) -> Iterator[Any]:
        hidden = len(items) < 500 or not sys.stderr.isatty()
        with click.progressbar(items, label=label, file=sys.stderr, hidden=hidden, update_min_steps=50) as bar:
            yield from bar

    return wrap


def _followed_by(lines: Iterable[str], last: str) -> Iterator[str]:
    yield from lines
    yield last


def _remember(context: click.Context, option: click.Parameter, value: Any) -> None:
    if context.resilient_parsing or value is None or value is False:
        return
    invocation = context.ensure_object(Invocation)
    if option.name in ("json", "offline"):
        setattr(invocation, option.name, True)
    else:
        invocation.who[str(option.name)] = value


def help_output(context: click.Context) -> Output:
    text = context.get_help()
    return Output({"help": text}, paragraphs(text))


def _show_help(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted and not context.resilient_parsing:
        raise EarlyExit(help_output(context))


def common_options(taken: Iterable[str], hidden: bool) -> list[click.Parameter]:
    shared: dict[str, Any] = {"expose_value": False, "callback": _remember, "hidden": hidden}
    options = [
        click.Option(["--json"], is_flag=True, is_eager=True, help="Print one JSON object.", **shared),
        click.Option(["--offline"], is_flag=True, help="Read the last known state, without fetching.", **shared),
        click.Option(["--agent"], metavar="NAME", help="Who is acting [POLARIS_AGENT].", **shared),
        click.Option(["--node"], metavar="NAME", help="On which machine [POLARIS_NODE].", **shared),
        click.Option(["--fence"], type=int, metavar="N", help="The fence of the claim [POLARIS_FENCE].", **shared),
        click.Option(["--key"], metavar="PATH", help="The SSH key that a listed approver signs with.", **shared),
        click.Option(
            ["-h", "--help"],
            is_flag=True,
            is_eager=True,
            expose_value=False,
            callback=_show_help,
            help="Show this help.",
        ),
    ]
    return [option for option in options if option.opts[-1] not in taken]


class MultiValueOption(click.Option):
    """An option that repeats, and also takes several values in a row."""

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **{**settings, "multiple": True})


has_option = click.option(
    "--has",
    cls=MultiValueOption,
    metavar="TAG...",
    help="What this machine has. A task is offered only if these meet all of its needs.",
)


def takes_several(parameter: click.Parameter) -> bool:
    return parameter.multiple or parameter.nargs != 1


def default_of(parameter: click.Parameter) -> object:
    """What the command gets when the parameter is left out."""
    return () if takes_several(parameter) else parameter.to_info_dict()["default"]


class _CarriedOut(click.Command):
    def invoke(self, ctx: click.Context) -> Any:
        if ctx.invoked_subcommand:
            return super().invoke(ctx)
        name = ctx.command_path.removeprefix(ctx.find_root().command_path).strip()
        return ctx.ensure_object(Invocation).carry_out(name, self, ctx.params)


class Command(_CarriedOut):
    """Use as `@click.command(cls=Command)`."""

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **{**settings, "add_help_option": False})
        self.params += common_options([name for each in self.params for name in each.opts], hidden=True)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, self._spread(args))

    def _spread(self, arguments: list[str]) -> list[str]:
        """`--files a b` becomes `--files a --files b`. A task id ends a list of paths, since it is the argument."""
        valued = {
            name: each
            for each in self.params
            if isinstance(each, click.Option) and not each.is_flag
            for name in each.opts
        }
        spread: list[str] = []
        words = iter(arguments)
        repeating = None
        for word in words:
            name = word.partition("=")[0]
            if word == "--":
                return [*spread, word, *words]
            if name in valued:
                repeating = name if isinstance(valued[name], MultiValueOption) else None
                spread += [word] if "=" in word else [word, *islice(words, 1)]
            elif repeating and not word.startswith("-") and not self._is_the_task(word, repeating):
                spread += [repeating, word]
            else:
                repeating = None
                spread.append(word)
        return spread

    def _is_the_task(self, word: str, option: str) -> bool:
        takes_task = any(isinstance(each, click.Argument) for each in self.params)
        return takes_task and option == "--files" and bool(re.fullmatch(r"task-\d+", word, re.IGNORECASE))


class Group(click.Group, _CarriedOut):
    """Use as `@click.group(cls=Group)`. Its commands are `Command`s, and with none it shows its help."""

    command_class = Command

    def __init__(self, *arguments: Any, hide_common: bool = True, **settings: Any) -> None:
        settings.update(invoke_without_command=True, add_help_option=False)
        super().__init__(*arguments, **settings)
        self.params += common_options([name for each in self.params for name in each.opts], hide_common)

    def invoke(self, ctx: click.Context) -> Any:
        output = super().invoke(ctx)
        return help_output(ctx) if output is None else output


# Offering a command to agents. Its MCP tool gets the command's own arguments, code and payload.

C = TypeVar("C", bound=click.Command)
Effect = Literal["reads", "changes", "is final"]


class InTool(NamedTuple):
    """How a parameter differs in the tool. What is `None` is as in the command."""

    name: str | None = None
    help: str | None = None
    kind: type | None = None
    default: object = None
    most: float | None = None


class Withheld(NamedTuple):
    """A parameter that the tool lacks: a person's, or one that needs a terminal, a file or standard input."""

    value: Callable[[Mapping[str, Any]], object] | None = None
    """Works it out from the tool's arguments. Without it, the parameter has its default."""


class Offer(NamedTuple):
    effect: Effect
    help: str | None
    lists_tasks: bool
    differences: Mapping[str, InTool | Withheld]


OFFERS: dict[click.Command, Offer] = {}


def tool(
    effect: Effect,
    help: str | None = None,
    /,
    *,
    lists_tasks: bool = False,
    **differences: InTool | Withheld,
) -> Callable[[C], C]:
    """Put it above `@click.command`. `help` replaces the command's.

    `lists_tasks` adds a `limit`, and makes a long list brief unless the call has `full`.
    """

    def offer(command: C) -> C:
        OFFERS[command] = Offer(effect, help, lists_tasks, differences)
        return command

    return offer
