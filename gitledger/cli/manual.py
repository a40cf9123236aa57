"""`completion` and `man`, and the reference and the suggestions that they print."""

import inspect
import os
import re
from collections.abc import Iterator, Sequence
from importlib.resources import files as package
from pathlib import Path
from typing import NamedTuple

import click

from gitledger import __version__, lazy
from gitledger.cli.frame import Command, MultiValueOption, Output
from gitledger.cli.main import SECTIONS, root
from gitledger.cli.render import verbatim
from gitledger.display import GATE_NAMES
from gitledger.errors import PolarisError
from gitledger.format.models import RISKS
from gitledger.format.policy import Policy
from gitledger.system import files
from gitledger.system.terminal import Line
from gitledger.text import printable, shorten

with lazy.imports():
    from gitledger.api.polaris import Polaris


@click.command(cls=Command, context_settings={"allow_extra_args": True})
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
@click.option("--suggest", "suggesting", is_flag=True, hidden=True)
@click.pass_context
def completion(context: click.Context, shell: str, suggesting: bool) -> Output:
    """Print the script that completes commands, options and task ids.

    In ~/.bashrc, or in ~/.zshrc after compinit, with the shell's name: eval "$(git polaris completion bash)".

    In fish's config.fish: git polaris completion fish | source.
    """
    if suggesting:
        found = suggest(context.find_root(), context.args)
        return Output({"suggestions": found}, [Line(f"{word}\t{about}".strip()) for word, about in found.items()])
    if context.args:
        context.fail(f"give one shell, not also {context.args[0]!r}")
    return verbatim("script", (package("gitledger.cli") / "assets" / f"completion.{shell}").read_text("utf-8"))


@click.command(cls=Command)
@click.option("--install", is_flag=True, help="Put it in ~/.local/share/man, for git polaris --help to find.")
@click.option(
    "--dir",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Install it under this folder of the man path instead.",
)
def man(install: bool, folder: Path | None) -> Output:
    """Print the man page's source, or install it."""
    if not install and folder is None:
        return verbatim("man", man_page())
    top = (folder or Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share") / "man").expanduser().absolute()
    top = top.parent if top.name == "man1" else top
    path = top / "man1" / "git-polaris.1"
    files.write_atomically(path, man_page().encode())
    return Output(
        {"path": path}, [f"wrote {path}", f"next: git polaris --help; if man cannot find it, add {top} to MANPATH"]
    )


# The command reference, made from the commands themselves: as a man page, and as Markdown.

Rows = list[tuple[str, str]]

_ABOUT = (
    "Each command takes the common options, before or after its name. TASK is a task's id, such as task-001, or its"
    " issue: 45, #45 or its URL. A task passes nine gates in order, and none can be skipped: "
    + ", ".join(f"{number} {name}" for number, name in enumerate(GATE_NAMES))
    + "."
)
_EXITS = [
    ("0", "Done."),
    ("1", "Refused: a closed gate, a lost claim, or a check that found something."),
    ("2", "Input error."),
    ("3", "Outcome unknown: run git polaris recover."),
    ("4", "Failed, and nothing changed."),
]
_SETTINGS = [
    ("polaris.remote", "The remote that holds the ledger. The default is origin."),
    ("polaris.ref", "The ledger's ref. The default is refs/polaris/ledger."),
    ("polaris.agent", "Who is acting, without --agent or POLARIS_AGENT. The default is the git user."),
    ("polaris.node", "On which machine, without --node or POLARIS_NODE. The default is the host name."),
]
_WORTH_SHARING = 3


class _Entry(NamedTuple):
    name: str
    usage: str
    paragraphs: list[str]
    options: Rows


def man_page() -> str:
    summary = root.get_short_help_str(200).removesuffix(".")
    lines = [f'.TH GIT-POLARIS 1 "" "git polaris {__version__}" "Git Polaris Manual"', ".nh", ".ad l"]
    lines += [".SH NAME", f"git\\-polaris \\- {_roff(summary)}"]
    lines += [".SH SYNOPSIS", ".B git polaris", "[OPTIONS] COMMAND [ARGUMENTS]", ".SH DESCRIPTION", _roff(_ABOUT)]
    lines += [".SH COMMON OPTIONS", *_roff_rows(_options(root))]
    for title, entries in _sections().items():
        lines.append(f'.SH "COMMANDS: {title.upper()}"')
        for entry in entries:
            lines.append(f'.SS "{_roff(entry.usage)}"')
            lines += ["\n.PP\n".join(map(_roff, entry.paragraphs)), *_roff_rows(entry.options)]
    lines += [".SH EXIT STATUS", *_roff_rows(_EXITS), ".SH GIT CONFIG", *_roff_rows(_SETTINGS)]
    return "\n".join([*filter(None, lines), ".SH SEE ALSO", ".BR git (1)", ""])


def markdown(notice: str) -> str:
    """Exit codes and git config are left to the manual's own pages."""
    blocks = ["# Commands", notice, _plain(_ABOUT), "## Common options", _terms(_options(root))]
    earlier: list[_Entry] = []
    for title, entries in _sections().items():
        blocks.append(f"## {title}")
        for entry in entries:
            blocks += [f"### `{entry.usage.replace(' [OPTIONS]', '')}`", *map(_plain, entry.paragraphs)]
            blocks += _option_blocks(entry, earlier)
            earlier.append(entry)
    return "\n\n".join(filter(None, blocks)) + "\n"


def _option_blocks(entry: _Entry, earlier: list[_Entry]) -> list[str]:
    """Options that it has in common with an earlier command are only named."""
    for other in earlier:
        shared = [row for row in entry.options if row in other.options]
        if len(shared) >= _WORTH_SHARING:
            names = ", ".join(f"`{term.split()[0]}`" for term, _ in shared)
            own = [row for row in entry.options if row not in shared]
            return [_terms(own), f"As for `{other.name}`: {names}."]
    return [_terms(entry.options)]


def _sections() -> dict[str, list[_Entry]]:
    context = click.Context(root)
    return {
        title: [entry for name in names.split() for entry in _entries(name, root.get_command(context, name))]
        for title, names in SECTIONS.items()
    }


def _entries(name: str, command: click.Command | None) -> Iterator[_Entry]:
    if command is None or command.hidden:
        return
    options = _options(command)
    members = command.commands if isinstance(command, click.Group) else {}
    arguments = [_argument(each) for each in command.params if isinstance(each, click.Argument)]
    usage = ["git polaris", name]
    if options:
        usage.append("[OPTIONS]")
    usage += arguments
    if members:
        usage.append("[COMMAND]")
    text = inspect.cleandoc(command.help or "").replace("\b", "")
    yield _Entry(name, " ".join(usage), [" ".join(part.split()) for part in text.split("\n\n")], options)
    for member, each in members.items():
        yield from _entries(f"{name} {member}", each)


# Click's own wording of these changes between its releases, and the reference must not.
def _argument(argument: click.Argument) -> str:
    word = argument.metavar or (_choices(argument) or str(argument.name).upper()) + "..." * (argument.nargs == -1)
    return word if argument.required or word.startswith("[") else f"[{word}]"


def _options(command: click.Command) -> Rows:
    rows = []
    for option in command.params:
        if isinstance(option, click.Option) and not option.hidden and (command is root or option.name != "help"):
            value = "" if option.is_flag else option.metavar or _choices(option) or str(option.name).upper()
            notes = [option.help, option.required and "Required."]
            notes.append(option.multiple and "Repeat" not in (option.help or "") and "Repeats.")
            notes.append(bool(option.show_default) and f"The default is {option.default}.")
            names = ", ".join(option.opts + option.secondary_opts)
            rows.append((f"{names} {value}".strip(), " ".join(note for note in notes if isinstance(note, str))))
    return rows


def _choices(parameter: click.Parameter) -> str:
    if isinstance(parameter.type, click.Choice):
        return "|".join(map(str, parameter.type.choices))
    return ""


def _roff(text: str) -> str:
    special = {"\\": r"\e", "-": r"\-", "'": r"\(aq", '"': r"\(dq", "`": r"\(ga", "~": r"\(ti", "^": r"\(ha"}
    escaped = "".join(special.get(each) or (each if each.isascii() else f"\\[u{ord(each):04X}]") for each in text)
    return r"\&" + escaped if escaped.startswith(".") else escaped


def _roff_rows(rows: Rows) -> list[str]:
    return [line for term, meaning in rows for line in (".TP", f"\\fB{_roff(term)}\\fR", _roff(meaning))]


def _plain(text: str) -> str:
    """Help text is not Markdown. Options are set as code, and what would be markup is escaped."""
    parts = re.split(r"(`[^`]+`|(?<![\w-])--[a-z][\w-]*)", text)
    return "".join(
        f"`{part.strip('`')}`" if index % 2 else re.sub(r"[\\*<]", r"\\\g<0>", part) for index, part in enumerate(parts)
    )


def _terms(rows: Rows) -> str:
    return "\n".join(f"- `{term}`: {_plain(meaning)}" for term, meaning in rows)


# What can follow the words typed so far. It reads the last known state, and never the network.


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
        found = _option_words(command)
    elif parameter is not None:
        found = _values(command, parameter)
    else:
        found = _subcommands(root, command) if isinstance(command, click.Group) else _option_words(command)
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


def _option_words(command: click.Command) -> Suggestions:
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
