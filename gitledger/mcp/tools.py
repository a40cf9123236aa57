"""The tools: every command that is marked with `@tool`, under its name. `memo add` is `memo_add`."""

from collections.abc import Iterator

import click

from gitledger.cli.main import root
from gitledger.cli.offer import OFFERS
from gitledger.mcp.tool import Tool


def commands(group: click.Group = root, prefix: str = "") -> Iterator[tuple[str, click.Command]]:
    context = click.Context(group)
    for word in group.list_commands(context):
        command = group.get_command(context, word)
        assert command
        yield prefix + word, command
        if isinstance(command, click.Group):
            yield from commands(command, f"{prefix}{word}_")


TOOLS = {name: Tool(name, command, OFFERS[command]) for name, command in commands() if command in OFFERS}
