"""Commands that bring tasks in from other tools, and write them out."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

from gitledger import lazy
from gitledger.cli.frame import Command, Invocation, Output, note, pass_invocation
from gitledger.errors import InputError
from gitledger.system.files import write_atomically
from gitledger.system.terminal import indented, paragraphs, show, table
from gitledger.text import count, shorten

with lazy.imports():
    from gitledger.system.jsonfile import field_name


if TYPE_CHECKING:
    from gitledger.advice.dispatch import HeldUp
    from gitledger.importers import Imported, Loss

_MOST_ROWS = 50
_MOST_ALIKE = 5


@click.command("import", cls=Command)
@click.argument("path", type=click.Path(allow_dash=True, readable=False))
@click.option(
    "--format",
    metavar="FORMAT",
    help="beads, backlog, taskmaster, mergegate, trello, speckit, kiro, openspec, ralph, todo, csv or polaris. "
    "By default, detected.",
)
@click.option("--dry-run", is_flag=True, help="Show what would be added, and change nothing.")
@click.option("--prefix", metavar="NAME", help="Keep these ids apart from those of another list in the same format.")
@click.option("--encoding", metavar="NAME", help="For a file that is not Unicode, such as cp1252 or cp932.")
@click.option("--column", "columns", multiple=True, metavar="FIELD=HEADING", help="CSV: the column that holds a field.")
@click.option("--tag", "tags", multiple=True, metavar="TAG", help="Task Master: only this tag's tasks.")
@click.option(
    "--state",
    "states",
    multiple=True,
    metavar="WORD=STATE",
    help="What a word of the source means: open, started, blocked, parked, done or cancelled.",
)
@pass_invocation
def import_command(
    call: Invocation, /, path: str, columns: tuple[str, ...], states: tuple[str, ...], **options: Any
) -> Output:
    """Bring in the tasks of another tool, a checklist or a spreadsheet.

    PATH is a file, a project's folder, or - for standard input. All tasks go in one push, and a second run adds none.
    """

    headings = _pairs(columns, "--column takes FIELD=HEADING, such as title=Résumé")
    done = call.polaris.import_tasks(
        path,
        columns={field_name(name): heading for name, heading in headings.items()},
        states=_pairs(states, "--state takes WORD=STATE, such as Erledigt=done"),
        **options,
    )
    return call.read(vars(done), _summary(done))


@click.command(cls=Command)
@click.option("--titles", is_flag=True, help="Take the title for a missing description, and the reverse.")
@click.option("--issues", is_flag=True, help="Open an issue on the forge for each that has none.")
@click.option("--drop-cancelled", is_flag=True, help="Stop waiting for cancelled tasks.")
@click.option("--impacts", is_flag=True, help="Compute a missing impact from the task's paths.")
@pass_invocation
def prepare(call: Invocation, /, **options: bool) -> Output:
    """Give all waiting tasks what they lack, and say what still holds them up.

    With no option it changes nothing. Claimed and parked tasks are left alone.
    """
    done = call.polaris.prepare(**options, progress=note)
    changed = [f"changed {count(len(done.tasks), 'task')}"] if any(options.values()) else []
    return Output(vars(done), [*changed, *_outlook(done.can_start, done.held_up)])


@click.command(cls=Command)
@click.argument("path", required=False, type=click.Path(allow_dash=True, readable=False))
@click.option(
    "--format",
    type=click.Choice(["json", "csv"], case_sensitive=False),
    help="By default, csv for a PATH that ends in .csv, else json.",
)
@click.option("--output", "-o", metavar="PATH", help="The same as PATH.")
@click.option("--open", "only_open", is_flag=True, help="Only the open tasks, and those that they depend on.")
@pass_invocation
def export(
    call: Invocation, path: str | None, format: Literal["json", "csv"] | None, output: str | None, only_open: bool
) -> Output:
    """Write the tasks as JSON or CSV, which import reads back.

    Without PATH, they go to standard output.
    """
    if path and output:
        raise click.UsageError("give PATH or --output, not both")
    path = path or output or "-"
    format = format or ("csv" if path.lower().endswith(".csv") else "json")
    exported = call.polaris.export_tasks(finished=not only_open)
    if path != "-":
        _save(Path(path), exported.text(format).encode())
        number = len(exported.document["tasks"])
        return call.read(
            {"path": path, "format": format, "count": number}, [f"wrote {count(number, 'task')} to {path}"]
        )
    payload, age, _ = call.read({**exported.document, **({"csv": exported.text("csv")} if format == "csv" else {})}, ())
    if not call.json:
        _print_file(exported.text(format))
        for line in age:
            note(line)
    return Output(payload)


def _save(path: Path, content: bytes) -> None:
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(content)
        else:
            write_atomically(path.resolve(), content)
    except OSError as error:
        raise InputError(
            "bad_file", f"cannot write {path}: {error.strerror}", "name a file that you may write"
        ) from None


def _print_file(text: str) -> None:
    """A pipe gets the exact bytes. A terminal gets nothing that could act on it."""
    if sys.stdout.isatty():
        show(paragraphs(text.lstrip("\ufeff")))
        return
    with contextlib.suppress(BrokenPipeError):
        sys.stdout.buffer.write(text.encode())
        sys.stdout.buffer.flush()


def _summary(done: "Imported") -> Iterator[str]:
    rows = [
        [task.id, task.origin and shorten(task.origin.id, 30), task.state, shorten(task.title)] for task in done.tasks
    ]
    yield from table(rows[:_MOST_ROWS], ["TASK", "FROM", "STATE", "TITLE"]) if rows else ()
    if len(rows) > _MOST_ROWS:
        yield f"and {len(rows) - _MOST_ROWS:,} more; --json lists them"
    if done.not_carried:
        yield "not carried:"
        yield from indented(_losses(done.not_carried))
    before = f"; {len(done.existing):,} already in the ledger" if done.existing else ""
    yield f"{'would import' if done.dry_run else 'imported'} {count(len(rows), 'task')} from {done.format}{before}"
    yield from _outlook(done.can_start, done.held_up)
    if rows:
        yield "next: run it again without --dry-run" if done.dry_run else "next: git polaris status"


def _losses(losses: Sequence["Loss"]) -> Iterator[str]:
    """A tracker's export has dozens of columns that mean nothing here. They share a line."""
    for why in dict.fromkeys(loss.why for loss in losses):
        alike = [loss for loss in losses if loss.why == why]
        if len(alike) > _MOST_ALIKE:
            yield f"{', '.join(loss.what for loss in alike)}: {why}"
        else:
            yield from (f"{loss.what} ({_some(loss.ids)}): {why}" for loss in alike)


def _outlook(can_start: Sequence[str], held_up: Sequence["HeldUp"]) -> Iterator[str]:
    yield f"{count(len(can_start), 'task')} can start" + ("; what holds up the rest:" if held_up else "")
    yield from indented(f"{count(len(each.tasks), 'task')}: {each.reason}: {each.command}" for each in held_up)


def _pairs(given: Sequence[str], usage: str) -> dict[str, str]:
    pairs = [each.partition("=") for each in given]
    if not all(value for _, _, value in pairs):
        raise click.UsageError(usage)
    return {name: value for name, _, value in pairs}


def _some(ids: tuple[str, ...]) -> str:
    return ", ".join(shorten(each, 40) for each in ids[:5]) + (f" and {len(ids) - 5:,} more" if len(ids) > 5 else "")
