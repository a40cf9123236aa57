"""Offering a command to agents. Its MCP tool gets the command's own arguments, code and payload."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, TypeVar

import click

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
