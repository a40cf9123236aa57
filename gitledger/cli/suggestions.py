"""What can follow the words typed so far. It reads the last known state, and never the network."""

from collections.abc import Sequence

import click

from gitledger import lazy
from gitledger.cli.frame import MultiValueOption
from gitledger.errors import PolarisError
from gitledger.format.models import RISKS
from gitledger.format.policy import Policy
from gitledger.text import printable, shorten

with lazy.imports():
    from gitledger.api.polaris import Polaris


PATHS = ":paths"
"""Asks the shell to complete a path itself."""
Suggestions = dict[str, str]
"""Each word with its description."""

_TASK_STATES = {
    "assign": ("ready", "implementing"),
    "unpark": ("parked",),
    **dict.fromkeys(["lock", "unlock", "heartbeat", "release", "branch", "pr"], ("implementing", "reviewing")),
    **dict.fromkeys(["review", "merge"], ("reviewing", "merged")),
}


def suggest(root: click.Context, words: Sequence[str]) -> Suggestions:
    """The last word is the one being typed, and may be empty."""
    # Bash makes three words of `--format=dot`.
    *typed, current = [word for word in words[:-1] if word != "="] + [(words[-1] if words else "").removeprefix("=")]
    if "--" in typed:
        return {PATHS: ""}
    if current.startswith("--") and "=" in current:
        name, _, current = current.partition("=")
        typed.append(name)
    command, parameter = _position(root, typed)
    if current.startswith("-"):
        found = _options(command)
    elif parameter is not None:
        found = _values(command, parameter)
    else:
        found = _subcommands(root, command) if isinstance(command, click.Group) else _options(command)
    return {word: about for word, about in found.items() if word == PATHS or word.lower().startswith(current.lower())}


def _position(root: click.Context, typed: list[str]) -> tuple[click.Command, click.Parameter | None]:
    """The command that the words have reached, and the parameter that the next word would fill."""
    command, given = root.command, 0
    waiting: click.Option | None = None
    for word in typed:
        if word.startswith("-"):
            options = (each for each in command.params if isinstance(each, click.Option) and not each.is_flag)
            waiting = next((each for each in options if word in each.opts), None)
        elif waiting:
            waiting = waiting if isinstance(waiting, MultiValueOption) else None
        elif isinstance(command, click.Group):
            command = root.command if word == "help" else command.get_command(root, word) or click.Command(word)
        else:
            given += 1
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    remaining = arguments[given:] or [each for each in arguments if each.nargs == -1]
    return command, waiting or next(iter(remaining), None)


def _subcommands(root: click.Context, group: click.Group) -> Suggestions:
    commands = {name: group.get_command(root, name) for name in group.list_commands(root)}
    return {name: each.get_short_help_str(70) for name, each in commands.items() if each and not each.hidden}


def _options(command: click.Command) -> Suggestions:
    # The common options are hidden only to keep each command's help short.
    options = [each for each in command.params if isinstance(each, click.Option) and each.help]
    return {
        name: each.help or "" for each in options for name in each.opts + each.secondary_opts if name.startswith("--")
    }


def _values(command: click.Command, parameter: click.Parameter) -> Suggestions:
    meaning = (parameter.metavar or parameter.name or "").upper().lstrip("[")
    if isinstance(parameter.type, click.Choice):
        return dict.fromkeys(map(str, parameter.type.choices), "")
    if meaning.startswith("TASK"):
        return _tasks(_TASK_STATES.get(command.name or "") if isinstance(parameter, click.Argument) else None)
    if meaning == "RISK":
        return dict.fromkeys(RISKS, "")
    if meaning == "KEY":
        return dict.fromkeys((key for key in vars(Policy()) if key != "revision"), "")
    is_path = isinstance(parameter.type, click.Path) or meaning.startswith(("PATH", "FILE", "DIR", "SOURCE"))
    return {PATHS: ""} if is_path else {}


def _tasks(states: Sequence[str] | None) -> Suggestions:
    try:
        tasks = Polaris(offline=True).snapshot().state.open_tasks()
    except PolarisError:
        return {}
    wanted = (task for task in tasks if states is None or task.state in states)
    return {task.id: printable(f"{task.state}: {shorten(task.title)}") for task in wanted}
