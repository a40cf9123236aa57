"""Commands that bring tasks in from other tools, and write them out."""

import contextlib
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

from gitledger.cli.frame import Command, Invocation, Output, note, pass_invocation
from gitledger.errors import InputError
from gitledger.system.files import write_atomically
from gitledger.system.terminal import indented, paragraphs, show, table
from gitledger.text import count, shorten

if TYPE_CHECKING:
    from gitledger.importers import Imported

_MOST_ROWS = 50


@click.command("import", cls=Command)
@click.argument("path", type=click.Path(allow_dash=True, readable=False))
@click.option(
    "--format", metavar="FORMAT", help="mergegate, beads, backlog, taskmaster, csv or polaris. By default, detected."
)
@click.option("--dry-run", is_flag=True, help="Show what would be added, and change nothing.")
@click.option("--prefix", metavar="NAME", help="Keep these ids apart from those of another list in the same format.")
@click.option("--encoding", metavar="NAME", help="For a file that is not Unicode, such as cp1252 or cp932.")
@click.option("--column", "columns", multiple=True, metavar="FIELD=HEADING", help="CSV: the column that holds a field.")
@click.option("--tag", "tags", multiple=True, metavar="TAG", help="Task Master: only this tag's tasks.")
@pass_invocation
def import_command(call: Invocation, /, path: str, columns: tuple[str, ...], **options: Any) -> Output:
    """Bring in the tasks of another tool, or of a spreadsheet.

    PATH is a file, a project's folder, or - for standard input. All tasks go in one push, and a second run adds none.
    """
    from gitledger.system.jsonfile import field_name

    pairs = [each.partition("=") for each in columns]
    if not all(heading for _, _, heading in pairs):
        raise click.UsageError("--column takes FIELD=HEADING, such as title=Résumé", click.get_current_context())
    done = call.polaris.import_tasks(path, columns={field_name(name): heading for name, _, heading in pairs}, **options)
    return call.read(vars(done), _summary(done))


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
        raise click.UsageError("give PATH or --output, not both", click.get_current_context())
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
        yield from indented(f"{loss.what} ({_some(loss.ids)}): {loss.why}" for loss in done.not_carried)
    before = f"; {len(done.existing):,} already in the ledger" if done.existing else ""
    yield f"{'would import' if done.dry_run else 'imported'} {count(len(rows), 'task')} from {done.format}{before}"
    early = Counter(task.next.code for task in done.tasks if task.next and task.next.gate in (0, 1))
    for code, part, option in (
        ("no_issue", "an issue", "--issue N"),
        ("blank_description", "a title or a description", "--description TEXT"),
    ):
        if early[code]:
            yield f"{count(early[code], 'task')} cannot start without {part}: git polaris edit TASK {option}"
    if rows:
        yield "next: run it again without --dry-run" if done.dry_run else "next: git polaris status"


def _some(ids: tuple[str, ...]) -> str:
    return ", ".join(shorten(each, 40) for each in ids[:5]) + (f" and {len(ids) - 5:,} more" if len(ids) > 5 else "")
