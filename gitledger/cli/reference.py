"""The command reference, made from the commands themselves: as a man page, and as Markdown."""

import inspect
import re
from collections.abc import Iterator
from typing import NamedTuple

import click

from gitledger import __version__
from gitledger.cli.main import SECTIONS, root
from gitledger.display import GATE_NAMES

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
        title: [entry for name in names for entry in _entries(name, root.get_command(context, name))]
        for title, names in SECTIONS.items()
    }


def _entries(name: str, command: click.Command | None) -> Iterator[_Entry]:
    if command is None or command.hidden:
        return
    options, members = _options(command), command.commands if isinstance(command, click.Group) else {}
    arguments = [_argument(each) for each in command.params if isinstance(each, click.Argument)]
    usage = ["git polaris", name, *(["[OPTIONS]"] if options else []), *arguments, *(["[COMMAND]"] if members else [])]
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
    return "|".join(map(str, parameter.type.choices)) if isinstance(parameter.type, click.Choice) else ""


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
